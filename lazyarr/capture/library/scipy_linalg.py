"""The implementations of the rows of `scipy.linalg`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture.context import current, refuse
from lazyarr.capture.library.row_format import LibraryCall
from lazyarr.capture.values import numbers
from lazyarr.ops.linalg import lu as pivoting
from lazyarr.ops.terms import Term

_PAIRS = ("c_and_lower", "lu_and_piv")
_DEFINITE = ("pos", "positive definite")
# How many diagonals are read below the main one, and above it.
_BANDS = {
    "diagonal": (0, 0),
    "tridiagonal": (1, 1),
    "upper triangular": (0, None),
    "lower triangular": (None, 0),
}


def _checked(call: LibraryCall) -> dict[str, Any]:
    """Return the arguments that lazyarr's function takes, having made SciPy's checks."""
    named = {name: x for name, x in call.named.items() if not name.startswith("overwrite")}
    if any(call.named[name] for name in call.named.keys() - named.keys()):
        refuse(f"it lets `{call.name}` overwrite its arguments")
    if named.pop("check_finite", True):
        for name in named.keys() & {"a", "b", *_PAIRS} if not current().is_transformed else ():
            x = operands.as_array(named[name][0] if name in _PAIRS else named[name])
            if x.dtype.kind in "fc":
                numbers.check(np.isfinite(x))
    return named


def linalg(call: LibraryCall) -> Any:
    named = _checked(call)
    arrays = [named.pop(name) for name in ("a", "c_and_lower", "b") if name in named]
    return getattr(dispatch.namespace().linalg, call.name)(*arrays, **named)


def matrix_exponential(call: LibraryCall) -> Any:
    numbers.check(np.isfinite(a := operands.as_array(call.named["A"])))
    return dispatch.namespace().linalg.expm(a)


def cholesky(call: LibraryCall) -> Any:
    named = _checked(call)
    return dispatch.namespace().linalg.cholesky(named["a"], upper=not named.get("lower"))


def cho_factor(call: LibraryCall) -> Any:
    """Some versions of SciPy leave the input in the other triangle."""
    factor, lower = linalg(call)
    if not call.function(np.eye(2) + 1)[0][1, 0]:
        return factor, lower
    triangle = np.tri(factor.shape[-1], dtype=bool)
    return np.where(triangle if lower else triangle.T, factor, call.named["a"]), lower


def determinant(call: LibraryCall) -> Any:
    """SciPy's is in double precision, lest it overflow."""
    a = operands.as_array(_checked(call)["a"])
    return np.linalg.det(a.astype(np.result_type(a.dtype, float)))


def inverse(call: LibraryCall) -> Any:
    a = operands.as_array(_checked(call)["a"])
    if a.dtype.kind not in "fc":  # SciPy inverts its converted copy in place, which can crash it
        refuse("it gives SciPy's `inv` no floats")
    found = np.linalg.inv(a)
    _check_condition(a, found, 2)
    return found


def _from_triangle(a: Array, is_lower: bool, *, conjugates: bool = True) -> Any:
    """Return the symmetric or Hermitian matrix that one triangle stands for."""
    is_read = np.tri(a.shape[-1], dtype=bool)
    return np.where(is_read if is_lower else is_read.T, a, a.mT.conj() if conjugates else a.mT)


def _as_assumed(a: Any, structure: str | None, is_lower: bool) -> Any:
    """Return the matrix that `solve` makes of `a`, of which it reads only a part."""
    if structure in (None, "gen", "general", "banded"):
        return a
    if structure in ("sym", "symmetric"):
        return _from_triangle(a, is_lower, conjugates=False)
    if structure in (*_DEFINITE, "her", "hermitian") and a.dtype.kind != "c":
        return _from_triangle(a, is_lower)
    if structure not in _BANDS:
        refuse(f"`solve` is not compiled with `assume_a={structure!r}` for {a.dtype}")
    below, above = _BANDS[structure]
    a = a if below is None else np.triu(a, -below)
    return a if above is None else np.tril(a, above)


def solve(call: LibraryCall) -> Any:
    """One more right-hand side, of arbitrary numbers, estimates the norm of the inverse."""
    from lazyarr.api.linalg import factorisations
    from lazyarr.api.linalg.triangular import cho_solve

    named = _checked(call)
    a, b, structure = (
        operands.as_array(named["a"]),
        operands.as_array(named["b"]),
        named.get("assume_a"),
    )
    a = _as_assumed(a, structure, named.get("lower", False))
    a = a.mT if named.get("transposed") else a

    def divide(right: Any) -> Any:
        if structure not in _DEFINITE:
            return np.linalg.solve(a, right)
        return cho_solve((factorisations.cholesky(a), True), right)

    if current().is_transformed or not b.size or a.ndim < 2 or not b.ndim:
        return divide(b)
    columns = b[:, None] if b.ndim == 1 else b
    probe = np.sin(np.arange(1.0, a.shape[-1] + 1) ** 2)[:, None]
    dtype = b.dtype if b.dtype.kind in "fc" else np.dtype(float)
    probe = np.broadcast_to((probe / abs(probe).sum()).astype(dtype), (*columns.shape[:-1], 1))
    found = divide(np.concatenate([columns, probe], -1))
    _check_condition(a, found[..., -1:], 100 * a.shape[-1])
    return found[..., 0] if b.ndim == 1 else found[..., :-1]


def _check_condition(a: Array, inverted: Any, margin: int) -> None:
    """Leave to Python a matrix that SciPy may warn is ill-conditioned."""
    if a.size and not current().is_transformed:
        first, second = (abs(x).sum(-2).max(-1) for x in (a, inverted))
        numbers.check(first * second < 1 / (margin * float(np.finfo(inverted.dtype).eps)))


def lu_factor(call: LibraryCall) -> Any:
    packed, pivots = map(wrap, _pivoted(call))
    numbers.check(np.diagonal(packed, 0, -2, -1) != 0)  # or SciPy warns
    return packed, pivots


def _pivoted(call: LibraryCall) -> Any:
    from lazyarr.api.linalg.matrices import matrices, raises

    a = operands.as_array(_checked(call)["a"])
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        refuse(f"`{call.name}` is compiled only for one square matrix")
    return pivoting.LU.results(matrices(a), raises=raises())


def lu(call: LibraryCall) -> Any:
    order, lower, upper = (wrap(x.node) for x in pivoting.factors(*map(Term, _pivoted(call))))
    return (order @ lower, upper) if call.named.get("permute_l") else (order.real, lower, upper)


def lu_solve(call: LibraryCall) -> Any:
    from lazyarr.api.linalg.triangular import solve_triangular

    named = _checked(call)
    (packed, pivots), b = map(operands.as_array, named["lu_and_piv"]), operands.as_array(named["b"])
    trans = named.get("trans", 0)
    if packed.ndim != 2 or b.ndim > 2 or pivots.shape != packed.shape[:1]:
        refuse("`lu_solve` is compiled only for one matrix")
    order = wrap(pivoting.ROW_ORDER(pivots._node))
    if not trans:
        half = solve_triangular(packed, b[order], lower=True, unit_diagonal=True)
        return solve_triangular(packed, half)
    half = solve_triangular(packed, b, trans)
    return solve_triangular(packed, half, trans, lower=True, unit_diagonal=True)[np.argsort(order)]


def block_diag(call: LibraryCall) -> Any:
    blocks = [np.atleast_2d(operands.as_array(x)) for x in call.args]
    if not blocks or any(block.ndim > 2 for block in blocks):
        refuse("it gives `block_diag` stacks of matrices, or nothing")
    widths = [block.shape[1] for block in blocks]
    margins = [((0, 0), (sum(widths[:i]), sum(widths[i + 1 :]))) for i in range(len(blocks))]
    return np.concatenate([*map(np.pad, blocks, margins)])


def by_diagonals(call: LibraryCall) -> Any:
    """`toeplitz`, `hankel` and `circulant`, whose elements are picked from one vector."""
    column, row = operands.as_array(call.named["c"]), call.named.get("r")
    if row is not None:
        row = operands.as_array(row)
    elif call.name == "circulant" and column.ndim == 1:
        row = np.roll(column[::-1], 1)
    else:
        row = column.conj() if call.name == "toeplitz" else np.zeros_like(column)
    if column.ndim != 1 or row.ndim != 1 or not column.size * row.size:
        refuse(f"`{call.name}` is compiled only for vectors that have elements")
    is_hankel = call.name == "hankel"
    line = np.concatenate([column if is_hankel else column[::-1], row[1:]])
    windows = np.lib.stride_tricks.sliding_window_view(line, row.size)
    return (windows if is_hankel else windows[::-1]).copy()


def like_numpy(call: LibraryCall) -> Any:
    """Those that NumPy has too, by other LAPACK routines, whose vectors may differ in sign."""
    from lazyarr.api.linalg import factorisations, systems

    named = _checked(call)
    a = operands.as_array(named.pop("a"))
    if call.name == "qr":
        mode = {"full": "complete", "economic": "reduced"}.get(named.get("mode", "full"))
        return tuple(factorisations.qr(a, mode or refuse("`qr` is not compiled in this mode")))
    if call.name == "pinv":
        return systems.pinv(a, rtol=named.get("rtol"))
    found = getattr(np.linalg, call.name)(a, **named)
    return tuple(found) if isinstance(found, tuple) else found


def eigh(call: LibraryCall) -> Any:
    """A second matrix is brought into the first by its Cholesky factor."""
    from lazyarr.api.linalg import factorisations
    from lazyarr.api.linalg.triangular import solve_triangular

    named = _checked(call)
    a = _from_triangle(operands.as_array(named["a"]), named.get("lower", True))
    if (b := named.get("b")) is not None:
        root = factorisations.cholesky(
            _from_triangle(operands.as_array(b), named.get("lower", True))
        )
        a = solve_triangular(root, solve_triangular(root, a, lower=True).mT.conj(), lower=True)
    if call.name == "eigvalsh" or named.get("eigvals_only"):
        return np.linalg.eigvalsh(a)
    values, vectors = factorisations.eigh(a)
    return values, vectors if b is None else solve_triangular(root, vectors, "C", lower=True)

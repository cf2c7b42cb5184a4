"""Square linear systems, and the Cholesky factor, which makes them triangular."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray
from lazyarr.ir.node import Node, Op
from lazyarr.ops.elementwise import CAST, CONJ
from lazyarr.ops.linalg import small
from lazyarr.ops.linalg.stacks import diagonals, hermitian, on_matrices, on_systems, triangle
from lazyarr.ops.movement import BROADCAST, PERMUTE, RESHAPE
from lazyarr.ops.terms import Term, identity_like, total, where

# NumPy has no triangular solver. Blocks of this size go to its general one.
_BLOCK = 64
# A smaller matrix does not repay importing SciPy, or a call of its own in a stack.
_MIN_FOR_SCIPY = 32


def solve(a: Term, b: Term, *, raises: bool) -> Term:
    upper = _is_upper_factor(a.node)
    if upper is not None:
        return solve_triangular(a, b, upper=upper, raises=False)
    return Term(SOLVE(a.node, b.node, raises=raises))


def solve_triangular(a: Term, b: Term, *, upper: bool, raises: bool) -> Term:
    return Term(SOLVE_TRIANGULAR(a.node, b.node, upper=upper, raises=raises))


def invert(a: Term, *, raises: bool) -> Term:
    return solve(a, identity_like(a, a.shape[-1]), raises=raises)


def _is_upper_factor(a: Node) -> bool | None:
    """Return which triangle `a` fills if it is a Cholesky factor or its transpose, else None."""
    transposed = False
    while True:
        op, inputs, params = a.op, a.inputs, a.params
        if op is CHOLESKY:
            return bool(params["upper"] != transposed)
        if op is PERMUTE and sorted(params["axes"][-2:]) == [a.ndim - 2, a.ndim - 1]:
            transposed ^= params["axes"][-1] != a.ndim - 1
        elif (
            op not in (CAST, CONJ, RESHAPE, BROADCAST)
            or inputs[0].shape[-2:] != a.shape[-2:]
            or not np.can_cast(inputs[0].dtype, a.dtype)
        ):
            return None
        (a,) = inputs


def _singular(a: Node, b: Node, **_: bool) -> Exception:
    return np.linalg.LinAlgError(small.SINGULAR)


def _solve_jvp(tangents: Sequence[Term | None], x: Term, a: Term, b: Term, *, raises: bool) -> Term:
    da, db = tangents
    return solve(a, total(db, da and -(da @ x)), raises=raises)


SOLVE: Op = on_systems(
    "solve",
    numpy=np.linalg.solve,
    expand=small.solve,
    error=_singular,
    jvp=_solve_jvp,
    transpose=lambda cotangent, linear, a, b, *, raises: [
        None,
        SOLVE(Term(a).T.node, cotangent, raises=raises),
    ],
)


@functools.cache
def _trtrs(dtype: DType) -> Callable[..., tuple[NDArray, int]] | None:
    """Return LAPACK's triangular solver, if SciPy is installed."""
    try:
        from scipy.linalg import get_lapack_funcs
    except ImportError:
        return None
    return get_lapack_funcs("trtrs", dtype=dtype)  # type: ignore[no-any-return]


def _solve_triangular(a: NDArray, b: NDArray, *, upper: bool) -> NDArray:
    if a.shape[-1] < _MIN_FOR_SCIPY or not b.size or (trtrs := _trtrs(a.dtype)) is None:
        return _solve_by_blocks(a, b, upper=upper)
    x = np.empty(b.shape, b.dtype)
    for index in np.ndindex(a.shape[:-2]):
        matrix = a[index]
        turned = not matrix.flags.f_contiguous  # LAPACK reads C order as the transpose
        x[index], info = trtrs(
            matrix.T if turned else matrix, b[index], lower=upper == turned, trans=turned
        )
        if info:
            raise np.linalg.LinAlgError(small.SINGULAR)
    return x


@functools.cache
def _upper_part(size: int) -> NDArray:
    return np.tri(size, dtype=bool).T


def _solve_by_blocks(a: NDArray, b: NDArray, *, upper: bool) -> NDArray:
    x = np.array(b, order="C")

    def substitute(start: int, stop: int) -> None:
        if stop - start <= _BLOCK:
            # Turned to be upper triangular, so that nothing pivots.
            rows, turn = slice(start, stop), slice(None, None, 1 if upper else -1)
            block, right = a[..., rows, rows][..., turn, turn], x[..., rows, :][..., turn, :]
            right[...] = np.linalg.solve(np.where(_upper_part(stop - start), block, 0), right)
            return
        middle = (start + stop) // 2
        halves = [slice(start, middle), slice(middle, stop)]
        first, second = halves[::-1] if upper else halves
        substitute(first.start, first.stop)
        x[..., second, :] -= a[..., second, first] @ x[..., first, :]
        substitute(second.start, second.stop)

    substitute(0, a.shape[-1])
    return x


def _triangular_jvp(
    tangents: Sequence[Term | None], x: Term, a: Term, b: Term, *, upper: bool, raises: bool
) -> Term:
    da, db = tangents
    right = total(db, da and -(triangle(da, upper=upper) @ x))
    return solve_triangular(a, right, upper=upper, raises=raises)


SOLVE_TRIANGULAR: Op = on_systems(
    "solve_triangular",
    numpy=_solve_triangular,
    expand=small.solve_triangular,
    error=_singular,
    jvp=_triangular_jvp,
    transpose=lambda cotangent, linear, a, b, *, upper, raises: [
        None,
        SOLVE_TRIANGULAR(Term(a).T.node, cotangent, upper=not upper, raises=raises),
    ],
)


def _cholesky_jvp(
    tangents: Sequence[Term], out: Term, a: Term, *, upper: bool, raises: bool
) -> Term:
    lower, k = out.H if upper else out, diagonals(a)
    half = solve_triangular(lower, hermitian(tangents[0], upper=upper), upper=False, raises=False)
    change = solve_triangular(lower, half.H, upper=False, raises=False)
    tangent = lower @ where(k < 0, change, where(k.equals(0), change * 0.5, 0))
    return tangent.H if upper else tangent


CHOLESKY: Op = on_matrices(
    Op,
    "cholesky",
    infer=lambda a, **_: (a.shape, a.dtype),
    numpy=np.linalg.cholesky,
    expand=small.cholesky,
    error=lambda a, **_: np.linalg.LinAlgError(small.INDEFINITE),
    jvp=_cholesky_jvp,
)

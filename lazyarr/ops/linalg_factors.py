"""Factorisations of stacks of floating-point matrices.

Each derivative is that of the function as it is computed: a triangle that is not read has no
slope. Where a factor is not unique, it turns as little as it can.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray, real_dtype
from lazyarr.ir.node import MultiOp, Node, Op, Spec
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import MAXIMUM, MINIMUM
from lazyarr.ops.linalg import invert, solve, stack_axes
from lazyarr.ops.reductions import reduce
from lazyarr.ops.terms import Term, count, diagonal_number, on_terms, where


def _diagonals(x: Term) -> Term:
    return diagonal_number(*x.shape[-2:])


def _diagonal(x: Term) -> Term:
    return where(_diagonals(x).equals(0), x, 0).sum(-1)


def _hermitian(x: Term, *, upper: bool) -> Term:
    """Return the Hermitian matrix that one triangle of `x` stands for."""
    k = _diagonals(x)
    return where(k.equals(0), x.real(), where(k > 0 if upper else k < 0, x, x.H))


def _mixing(change: Term, values: Term) -> Term:
    """Return `change[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    diagonal = _diagonals(change).equals(0)
    gap = where(diagonal, 1, values.row() - values.column())
    return where(diagonal, 0, change) / gap


def _staying_real(vectors: Term, tangent: Term, chosen: Term) -> Term:
    """Turn the phase of each column's tangent so that its `chosen` element stays real."""
    if vectors.dtype.kind != "c":
        return tangent
    value = where(chosen, vectors.real(), 0).sum(-2, keepdims=True)
    drift = where(chosen, tangent - tangent.real(), 0).sum(-2, keepdims=True)
    return tangent - vectors * (drift * where(value.equals(0), 0, 1 / value))


def _extended(basis: Term, tangent: Term) -> Term:
    """Return the tangent of a unitary `basis`, given that of its first columns."""
    known, size = tangent.shape[-1], basis.shape[-1]
    if known == size:
        return tangent
    rest = -(basis.part(-1, 0, known) @ (tangent.H @ basis.part(-1, known, size)))
    return Term(concat([tangent.node, rest.node], len(basis.shape) - 1))


def _cholesky_jvp(tangents: Sequence[Term], out: Term, a: Term, *, upper: bool) -> Term:
    lower, k = out.H if upper else out, _diagonals(a)
    inverted = invert(lower)
    change = inverted @ _hermitian(tangents[0], upper=upper) @ inverted.H
    tangent = lower @ where(k < 0, change, where(k.equals(0), change * 0.5, 0))
    return tangent.H if upper else tangent


CHOLESKY: Op = Op(
    name="cholesky",
    infer=lambda a, *, upper: a.spec,
    numpy=np.linalg.cholesky,
    jvp=on_terms(_cholesky_jvp),
    batch=lambda batched, a, *, upper: CHOLESKY(a, upper=upper),
    fallible=True,
    mapped_axes=stack_axes,
)


def _factorisation(name: str, infer: Any, numpy: Any, jvp: Any) -> MultiOp:
    op: MultiOp = MultiOp(
        name=name,
        infer=infer,
        numpy=numpy,
        jvp=on_terms(jvp),
        batch=lambda batched, a, **params: op.results(a, **params),
        fallible=True,
        mapped_axes=stack_axes,
    )
    return op


def _factors(op: MultiOp, a: Term, **params: Any) -> list[Term]:
    return [Term(node) for node in op.results(a.node, **params)]


def _eigh(a: NDArray, *, upper: bool, vectors: bool) -> Sequence[NDArray]:
    triangle: Any = "U" if upper else "L"
    return np.linalg.eigh(a, triangle) if vectors else [np.linalg.eigvalsh(a, triangle)]


def _eigh_jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, upper: bool, vectors: bool
) -> list[Term]:
    w, v = out if vectors else _factors(EIGH, a, upper=upper, vectors=True)
    moved = _hermitian(tangents[0], upper=upper) @ v
    dw = (v.conj() * moved).sum(-2).real()
    if not vectors:
        return [dw]
    n = a.shape[-1]
    real_row = count(n).column().equals(n - 1 if upper else 0)  # as LAPACK leaves it
    return [dw, _staying_real(v, v @ _mixing(v.H @ moved, w), real_row)]


# The eigenvalues, then the eigenvectors if `vectors`. EIG is the same, and always complex.
EIGH = _factorisation(
    "eigh",
    lambda a, *, upper, vectors: [(a.shape[:-1], real_dtype(a.dtype)), a.spec][: 1 + vectors],
    _eigh,
    _eigh_jvp,
)


def _eig_specs(a: Node, *, vectors: bool) -> list[Spec]:
    dtype = np.result_type(a.dtype, 1j)
    return [Spec(a.shape[:-1], dtype), Spec(a.shape, dtype)][: 1 + vectors]


def _eig(a: NDArray, *, vectors: bool) -> list[NDArray]:
    parts = np.linalg.eig(a) if vectors else [np.linalg.eigvals(a)]
    return [part.astype(np.result_type(a.dtype, 1j), copy=False) for part in parts]


def _eig_jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, vectors: bool
) -> list[Term] | list[None]:
    if not a.node.size:
        return [None] * len(out)
    w, v = out if vectors else _factors(EIG, a, vectors=True)
    change = solve(v, tangents[0].astype(v.dtype) @ v)
    if not vectors:
        return [_in_order(out[0], w, _diagonal(change))]
    dv = v @ _mixing(change, w)
    dv = dv - v * (v.conj() * dv).real().sum(-2, keepdims=True)
    # LAPACK's eigenvectors have unit length, and their largest element is real.
    size = where(v.equals(v.real()), abs(v), 0)
    largest = Term(reduce(size.node, [len(a.shape) - 2], MAXIMUM, keepdims=True))
    return [_diagonal(change), _staying_real(v, dv, size.equals(largest))]


def _in_order(wanted: Term, values: Term, tangent: Term) -> Term:
    """Reorder the tangent of `values` to go with `wanted`, which LAPACK found in another run."""
    distance = abs(wanted.column() - values.row())
    least = Term(reduce(distance.node, [len(wanted.shape)], MINIMUM, keepdims=True))
    nearest = distance.equals(least).astype(distance.dtype)
    return (tangent.row() * (nearest / nearest.sum(-1, keepdims=True))).sum(-1)


EIG = _factorisation("eig", _eig_specs, _eig, _eig_jvp)


def _svd_specs(a: Node, *, mode: str) -> list[Spec]:
    *stack, m, n = a.shape
    k = min(m, n)
    values = Spec((*stack, k), real_dtype(a.dtype))
    if mode == "values":
        return [values]
    left, right = (m, n) if mode == "complete" else (k, k)
    return [Spec((*stack, m, left), a.dtype), values, Spec((*stack, right, n), a.dtype)]


def _svd(a: NDArray, *, mode: str) -> Sequence[NDArray]:
    return [np.linalg.svdvals(a)] if mode == "values" else np.linalg.svd(a, mode == "complete")


def _svd_jvp(tangents: Sequence[Term], out: Sequence[Term], a: Term, *, mode: str) -> list[Term]:
    (da,), (m, n), k = tangents, a.shape[-2:], min(a.shape[-2:])
    all_u, s, all_vh = _factors(SVD, a, mode="reduced") if mode == "values" else out
    u, v = all_u.part(-1, 0, k), all_vh.H.part(-1, 0, k)
    moved = da @ v
    ds = (u.conj() * moved).sum(-2).real()
    if mode == "values":
        return [ds]
    change = u.H @ moved
    together = _mixing((change + change.H) * 0.5, s)
    apart = (change - change.H) / (2 * (s.row() + s.column()))
    du, dv = u @ (together + apart), v @ (together - apart)
    if m > k:
        du = du + (moved - u @ change) / s.row()
    if n > k:
        dv = dv + (da.H @ u - v @ change.H) / s.row()
    return [_extended(all_u, du), ds, _extended(all_vh.H, dv).H]


# `mode` is "complete" or "reduced" for (U, S, Vh), and "values" for S alone.
SVD = _factorisation("svd", _svd_specs, _svd, _svd_jvp)


def _qr_specs(a: Node, *, mode: str) -> list[Spec]:
    *stack, m, n = a.shape
    k = m if mode == "complete" else min(m, n)
    return [Spec((*stack, m, k), a.dtype), Spec((*stack, k, n), a.dtype)][mode == "r" :]


def _qr_jvp(tangents: Sequence[Term], out: Sequence[Term], a: Term, *, mode: str) -> list[Term]:
    (da,), k = tangents, min(a.shape[-2:])
    all_q, r = _factors(QR, a, mode="reduced") if mode == "r" else out
    q, square = all_q.part(-1, 0, k), r.part(-2, 0, k).part(-1, 0, k)
    moved = solve(square.T, da.part(-1, 0, k).T).T
    change, side = q.H @ moved, _diagonals(square)
    turn = where(side < 0, change, where(side > 0, -change.H, change - change.real()))
    dq = _extended(all_q, q @ (turn - change) + moved)
    dr = where(_diagonals(r) >= 0, all_q.H @ (da - dq @ r), 0)
    return [dq, dr][mode == "r" :]


# `mode` is "complete" or "reduced" for (Q, R), and "r" for R alone.
QR = _factorisation(
    "qr",
    _qr_specs,
    lambda a, *, mode: [np.linalg.qr(a, "r")] if mode == "r" else np.linalg.qr(a, mode),
    _qr_jvp,
)

"""Linear systems and determinants, on stacks of floating-point matrices with equal leading axes."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray, real_dtype
from lazyarr.ir.node import MultiOp, Node, Op
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.movement import all_batched, broadcast, inverse, move_axis, permute, reshape
from lazyarr.ops.terms import Term, count, identity_like, on_terms, total, where

# Up to this size, higher derivatives of `det` expand by minors, which is right for singular
# matrices too. The cost of that grows as the fifth power of the size.
_MAX_EXPANDED = 5


def solve(a: Term, b: Term) -> Term:
    return Term(SOLVE(a.node, b.node))


def invert(a: Term) -> Term:
    return solve(a, identity_like(a, a.shape[-1]))


def stack_axes(call: Node, position: int | None) -> Sequence[int]:
    return range(call.inputs[0].ndim - 2)


def _system_axes(call: Node, position: int | None) -> Sequence[int]:
    """Each right-hand side stands alone too."""
    return [*stack_axes(call, position), *[call.ndim - 1] * (position in (None, 1))]


def _system_batch(op: Op, batched: Sequence[bool], a: Node, b: Node, *rest: Node) -> Node:
    if batched[0] or any(batched[2:]):
        return op(*all_batched(batched, (a, b, *rest)))
    # One factorisation serves the whole batch, laid out as more columns.
    size, *stack, rows, columns = b.shape
    wide = reshape(move_axis(b, 0, b.ndim - 2), (*stack, rows, size * columns))
    solution = reshape(op(a, wide, *rest), (*stack, a.shape[-1], size, columns))
    return move_axis(solution, b.ndim - 2, 0)


def _solve_jvp(tangents: Sequence[Term | None], x: Term, a: Term, b: Term) -> Term:
    da, db = tangents
    return solve(a, total(db, da and -(da @ x)))


SOLVE: Op = Op(
    name="solve",
    infer=lambda a, b: b.spec,
    numpy=np.linalg.solve,
    jvp=on_terms(_solve_jvp),
    transpose=lambda cotangent, linear, a, b: [None, SOLVE(Term(a).T.node, cotangent)],
    batch=lambda batched, a, b: _system_batch(SOLVE, batched, a, b),
    fallible=True,
    mapped_axes=_system_axes,
)


def _least_squares(a: NDArray, b: NDArray, rtol: NDArray) -> NDArray:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    kept = s > rtol[..., None] * s[..., :1]
    coefficients = np.where(kept[..., None], (u.conj().mT @ b) / s[..., None], 0)
    solution: NDArray = vh.conj().mT @ coefficients
    return solution


def _least_squares_jvp(
    tangents: Sequence[Term | None], x: Term, a: Term, b: Term, rtol: Term
) -> Term | None:
    """Differentiate at constant rank (Golub and Pereyra), so equal singular values do no harm."""

    def divide(matrix: Term, right: Term) -> Term:
        return Term(LEAST_SQUARES(matrix.node, right.node, rtol.node))

    da, db, _ = tangents
    if da is None:
        return db and divide(a, db)
    turn = da.H @ divide(a.H, x)
    misfit = divide(a.H, da.H @ (b - a @ x))
    return turn + divide(a, total(db, misfit - da @ x - a @ turn))


# `pinv(a) @ b`, where singular values up to `rtol` times the largest count as zero.
LEAST_SQUARES: Op = Op(
    name="least_squares",
    infer=lambda a, b, rtol: ((*a.shape[:-2], a.shape[-1], b.shape[-1]), a.dtype),
    numpy=_least_squares,
    jvp=on_terms(_least_squares_jvp),
    transpose=lambda cotangent, linear, a, b, rtol: [
        None,
        LEAST_SQUARES(Term(a).T.node, cotangent, rtol),
        None,
    ],
    batch=lambda batched, *inputs: _system_batch(LEAST_SQUARES, batched, *inputs),
    fallible=True,
    mapped_axes=_system_axes,
)


def _inner(a: Term, b: Term) -> Term:
    return (a * b).sum(-1).sum(-1)


def _slogdet_jvp(tangents: Sequence[Term], out: Sequence[Term], a: Term) -> list[Term | None]:
    change = _inner(invert(a).T, tangents[0])
    return [out[0] * (change - change.real()) if a.dtype.kind == "c" else None, change.real()]


SLOGDET: MultiOp = MultiOp(
    name="slogdet",
    infer=lambda a: [(a.shape[:-2], a.dtype), (a.shape[:-2], real_dtype(a.dtype))],
    numpy=lambda a: [np.asarray(part) for part in np.linalg.slogdet(a)],
    jvp=on_terms(_slogdet_jvp),
    batch=lambda batched, a: SLOGDET.results(a),
    mapped_axes=stack_axes,
)

DET: Op = Op(
    name="det",
    infer=lambda a: (a.shape[:-2], a.dtype),
    numpy=np.linalg.det,
    jvp=on_terms(lambda tangents, out, a: _inner(Term(COFACTORS(a.node)), tangents[0])),
    batch=lambda batched, a: DET(a),
    mapped_axes=stack_axes,
)


def _cofactors(a: NDArray) -> Any:
    determinant = np.linalg.det(a)
    if (abs(determinant) >= np.finfo(a.dtype).tiny).all():
        with contextlib.suppress(np.linalg.LinAlgError):
            cofactors = np.linalg.inv(a).mT * determinant[..., None, None]
            if np.isfinite(cofactors).all():
                return cofactors
    # Some matrix is singular, or nearly. Each singular value gives way to the others' product.
    finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(axis=-1)
    phase = np.linalg.det(u @ vh)[..., None, None]
    return np.where(finite, phase * ((u * others[..., None, :]) @ vh).conj(), math.nan)


def _minors(a: Term) -> Term:
    """Return, at `[..., i, j]`, the matrix without row i and column j."""
    n, ndim = a.shape[-1], len(a.shape)
    kept = count(n - 1).row() + (count(n - 1).row() >= count(n).column())
    shape = (n, n, n - 1, n - 1)
    rows = broadcast(reshape(kept.node, (n, 1, n - 1, 1)), shape)
    columns = broadcast(reshape(kept.node, (1, n, 1, n - 1)), shape)
    picked = GATHER(permute(a.node, (ndim - 2, ndim - 1, *range(ndim - 2))), rows, columns)
    return Term(permute(picked, inverse([*range(ndim - 2, ndim + 2), *range(ndim - 2)])))


def _cofactors_jvp(tangents: Sequence[Term], cofactors: Term, a: Term) -> Term | None:
    (da,), n = tangents, a.shape[-1]
    if n < 2:
        return None
    if n > _MAX_EXPANDED:
        inverted = invert(a).T
        return _inner(inverted, da).column().column() * cofactors - cofactors @ da.T @ inverted
    change = _inner(Term(COFACTORS(_minors(a).node)), _minors(da))
    return where(((count(n).row() + count(n).column()) & 1).equals(0), change, -change)


COFACTORS: Op = Op(
    name="cofactors",
    infer=lambda a: a.spec,
    numpy=_cofactors,
    jvp=on_terms(_cofactors_jvp),
    batch=lambda batched, a: COFACTORS(a),
    mapped_axes=stack_axes,
)

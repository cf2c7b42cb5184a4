"""Least squares, where singular values up to `rtol` times the largest count as zero.

Only the gaps between the kept and the dropped singular values enter a derivative, so equal
values on one side of the cut do no harm.
"""

from collections.abc import Sequence

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.node import Op
from lazyarr.ops.linalg.stacks import on_matrices, on_systems
from lazyarr.ops.terms import Term, total


def _kept(s: NDArray, rtol: NDArray) -> NDArray:
    return s > rtol[..., None] * s[..., :1]


def _least_squares(a: NDArray, b: NDArray, rtol: NDArray) -> NDArray:
    if (
        a.ndim == 2
        and a.size
        and b.size
        and 0 < rtol < 1
        and all(np.isfinite(x).all() for x in (a, b))
    ):
        return np.linalg.lstsq(a, b, float(rtol))[0]  # which forms no singular vectors
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    coefficients = np.where(_kept(s, rtol)[..., None], (u.conj().mT @ b) / s[..., None], 0)
    solution: NDArray = vh.conj().mT @ coefficients
    return solution


def _least_squares_jvp(
    tangents: Sequence[Term | None], x: Term, a: Term, b: Term, rtol: Term, *, raises: bool
) -> Term | None:
    """Differentiate the truncated matrix, whose rank is constant (Golub and Pereyra)."""

    def divide(matrix: Term, right: Term) -> Term:
        return Term(LEAST_SQUARES(matrix.node, right.node, rtol.node, raises=raises))

    da, db, _ = tangents
    if da is None:
        return db and divide(a, db)
    if a.shape[-2] >= a.shape[-1]:
        da = _truncated_tangent(a, da, rtol, raises)
    else:
        da = _truncated_tangent(a.H, da.H, rtol, raises).H
    turn = da.H @ divide(a.H, x)
    misfit = divide(a.H, da.H @ (b - a @ x))
    return turn + divide(a, total(db, misfit - da @ x - a @ turn))


# `pinv(a) @ b`.
LEAST_SQUARES: Op = on_systems(
    "least_squares",
    numpy=_least_squares,
    jvp=_least_squares_jvp,
    transpose=lambda cotangent, linear, a, b, rtol, *, raises: [
        None,
        LEAST_SQUARES(Term(a).T.node, cotangent, rtol, raises=raises),
        None,
    ],
)


def _truncated_tangent(a: Term, da: Term, rtol: Term, raises: bool) -> Term:
    """Return the tangent of `a - a @ q`, where `q` projects onto what is dropped."""
    q = Term(DROPPED(a.node, rtol.node, raises=raises))
    return da - da @ q - a @ _dropped_jvp([da, None], q, a, rtol, raises=raises)


def _dropped(a: NDArray, rtol: NDArray) -> NDArray:
    _, s, vh = np.linalg.svd(a, full_matrices=False)
    projector: NDArray = vh.conj().mT @ np.where(_kept(s, rtol)[..., None], 0, vh)
    return projector


def _gram_tangent(a: Term, da: Term) -> Term:
    half = a.H @ da
    return half + half.H


def _dropped_jvp(
    tangents: Sequence[Term | None], q: Term, a: Term, rtol: Term, *, raises: bool
) -> Term:
    change = _gram_tangent(a, tangents[0] or a * 0)
    return -Term(ACROSS_CUT(a.node, change.node, rtol.node, raises=raises))


# The projector onto the right singular vectors that are dropped, for `a` that is not wide.
DROPPED: Op = on_matrices(
    Op,
    "dropped_subspace",
    infer=lambda a, rtol, **_: ((*a.shape[:-2], a.shape[-1], a.shape[-1]), a.dtype),
    numpy=_dropped,
    jvp=_dropped_jvp,
)


def _across_cut(a: NDArray, r: NDArray, rtol: NDArray) -> NDArray:
    _, s, vh = np.linalg.svd(a, full_matrices=False)
    kept, v = _kept(s, rtol), vh.conj().mT
    s, t = s[..., None], s[..., None, :]
    x = np.where(kept[..., None] != kept[..., None, :], (vh @ r @ v) / abs(s - t) / (s + t), 0)
    solution: NDArray = v @ x @ vh
    return solution


def _across_cut_jvp(
    tangents: Sequence[Term | None], x: Term, a: Term, r: Term, rtol: Term, *, raises: bool
) -> Term | None:
    def across(right: Term) -> Term:
        return Term(ACROSS_CUT(a.node, right.node, rtol.node, raises=raises))

    da, dr, _ = tangents
    if da is None:
        return dr and across(dr)
    q, dm = Term(DROPPED(a.node, rtol.node, raises=raises)), _gram_tangent(a, da)
    dq = -across(dm)
    between, within = r @ dq - dq @ r - dm @ x + x @ dm, x @ dq + dq @ x
    return across(total(dr, between - 2 * (q @ between))) + within - 2 * (q @ within)


# With `m = a.H @ a` and `q` as DROPPED gives it, the `x` that solves `m x - x m = r q - q r` and
# only maps the kept and the dropped subspaces into each other.
ACROSS_CUT: Op = on_matrices(
    Op,
    "across_cut",
    infer=lambda a, r, rtol, **_: (r.shape, r.dtype),
    numpy=_across_cut,
    jvp=_across_cut_jvp,
    transpose=lambda cotangent, linear, a, r, rtol, *, raises: [
        None,
        ACROSS_CUT(Term(a).conj().node, cotangent, rtol, raises=raises),
        None,
    ],
)

"""Determinants, whose derivatives hold at singular matrices too."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray, real_dtype
from lazyarr.ir.node import MultiOp, Op
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.linalg import small
from lazyarr.ops.linalg.stacks import on_matrices
from lazyarr.ops.linalg.systems import invert
from lazyarr.ops.movement import broadcast, inverse, permute, reshape
from lazyarr.ops.sources import full_like
from lazyarr.ops.terms import Term, count, where

# Up to this size, higher derivatives of `det` expand by minors, which is right for singular
# matrices too. The cost of that grows as the fifth power of the size.
_MAX_EXPANDED = 5


def _inner(a: Term, b: Term) -> Term:
    return (a * b).sum(-1).sum(-1)


def _slogdet_jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, raises: bool
) -> list[Term | None]:
    change = _inner(invert(a, raises=raises).T, tangents[0])
    return [out[0] * (change - change.real()) if a.dtype.kind == "c" else None, change.real()]


SLOGDET = on_matrices(
    MultiOp,
    "slogdet",
    infer=lambda a, **_: [(a.shape[:-2], a.dtype), (a.shape[:-2], real_dtype(a.dtype))],
    numpy=lambda a: [np.asarray(part) for part in np.linalg.slogdet(a)],
    expand=small.slogdet,
    jvp=_slogdet_jvp,
    fallible=False,
)

DET = on_matrices(
    Op,
    "det",
    infer=lambda a, **_: (a.shape[:-2], a.dtype),
    numpy=np.linalg.det,
    expand=small.det,
    jvp=lambda tangents, out, a, **params: _inner(Term(COFACTORS(a.node, **params)), tangents[0]),
    fallible=False,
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


def _with_signs(x: Term) -> Term:
    n = x.shape[-1]
    return where(((count(n).row() + count(n).column()) & 1).equals(0), x, -x)


def _by_minors(a: Term, *, raises: bool) -> Term | None:
    if not small.is_small(a) or a.shape[-1] > _MAX_EXPANDED:
        return None
    if a.shape[-1] == 1:
        return Term(full_like(a.node, 1))
    return _with_signs(Term(DET(_minors(a).node, raises=raises)))


def _cofactors_jvp(
    tangents: Sequence[Term], cofactors: Term, a: Term, *, raises: bool
) -> Term | None:
    (da,), n = tangents, a.shape[-1]
    if n < 2:
        return None
    if n <= _MAX_EXPANDED:
        return _with_signs(_inner(Term(COFACTORS(_minors(a).node, raises=raises)), _minors(da)))
    inverted = invert(a, raises=raises).T
    change = _inner(inverted, da).column().column() * cofactors - cofactors @ da.T @ inverted
    # The two terms cancel, by as much as the matrix is ill-conditioned however its rows are scaled.
    condition = _inner(abs(a), abs(inverted)).column().column()
    return change * where(
        condition * float(np.finfo(a.dtype).eps) ** 0.75 > n, math.nan, 1.0
    ).astype(a.dtype)


COFACTORS: Op = on_matrices(
    Op,
    "cofactors",
    infer=lambda a, **_: (a.shape, a.dtype),
    numpy=_cofactors,
    expand=_by_minors,
    jvp=_cofactors_jvp,
    fallible=False,
)

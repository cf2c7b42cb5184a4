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
from lazyarr.ops.terms import Term, count, total, where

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
    phase = np.linalg.det(u @ vh)[..., None, None]
    return np.where(finite, phase * ((u * _without_each(s)[..., None, :]) @ vh).conj(), math.nan)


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


def _has_few_minors(a: Any, **_: bool) -> bool:
    return small.is_small(a) and a.shape[-1] <= _MAX_EXPANDED


def _by_minors(a: Term, *, raises: bool) -> Term | None:
    if not _has_few_minors(a):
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
    return Term(CURVATURE(a.node, da.node, raises=raises))


COFACTORS: Op = on_matrices(
    Op,
    "cofactors",
    infer=lambda a, **_: (a.shape, a.dtype),
    numpy=_cofactors,
    expand=_by_minors,
    expands=_has_few_minors,
    jvp=_cofactors_jvp,
    fallible=False,
)


def _without_each(factors: NDArray) -> NDArray:
    """Return the product of all the others along the last axis, without dividing."""
    one = np.ones_like(factors[..., :1])
    before = np.concat([one, factors[..., :-1]], -1).cumprod(-1)
    after = np.concat([one, factors[..., :0:-1]], -1).cumprod(-1)
    product: NDArray = before * after[..., ::-1]
    return product


def _tolerable(a: Any) -> float:
    """Formulas in the inverse cancel, by the condition number however the rows are scaled."""
    return float(a.shape[-1] * np.finfo(a.dtype).eps ** -0.25)


def _curvature(a: NDArray, da: NDArray) -> Any:
    with contextlib.suppress(np.linalg.LinAlgError):
        b = np.linalg.inv(a).mT
        if (abs(a * b).sum((-2, -1)) <= _tolerable(a)).all():
            change = (b * da).sum((-2, -1), keepdims=True) * b - b @ da.mT @ b
            return np.linalg.det(a)[..., None, None] * change
    finite, same = np.isfinite(a).all(axis=(-2, -1), keepdims=True), np.eye(a.shape[-1], dtype=bool)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(same, 0, _without_each(np.where(same, 1, s[..., None, :])))
    turned = u.conj().mT @ da @ vh.conj().mT
    change = same * (others @ turned.diagonal(0, -2, -1)[..., None]) - others * turned.mT
    phase = np.linalg.det(u @ vh)[..., None, None]
    return np.where(finite, phase * (u.conj() @ change @ vh.conj()), math.nan)


def _curvature_jvp(
    tangents: Sequence[Term | None], out: Term, a: Term, first: Term, *, raises: bool
) -> Term | None:
    second, along = (
        tangents[0],
        tangents[1] and Term(CURVATURE(a.node, tangents[1].node, raises=raises)),
    )
    if second is None:
        return along

    def trace(x: Term, y: Term) -> Term:
        return _inner(x.T, y).column().column()

    b = invert(a, raises=raises)
    b = where(trace(abs(a), abs(b)) <= _tolerable(a), b, math.nan)
    x, y, determinant = b @ first, b @ second, Term(DET(a.node, raises=raises)).column().column()
    change = (x @ y + y @ x - trace(b, first) * y) @ b - trace(x, y) * b
    return total(along, trace(b, second) * out + determinant * change.T)


# The derivative of COFACTORS in the direction of the second operand.
CURVATURE: Op = on_matrices(
    Op,
    "determinant_curvature",
    infer=lambda a, da, **_: (a.shape, a.dtype),
    numpy=_curvature,
    jvp=_curvature_jvp,
    transpose=lambda cotangent, linear, a, da, **params: [None, CURVATURE(a, cotangent, **params)],
    fallible=False,
)

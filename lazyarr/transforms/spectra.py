"""Eigenvalues and singular values, with their vectors, which turn as little as they can.

They lie among the transforms because their curvature at ties needs one: see `ties.py`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray, real_dtype
from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ops.elementwise import MAXIMUM, MINIMUM
from lazyarr.ops.linalg.qr import extended
from lazyarr.ops.linalg.stacks import diagonal, diagonals, hermitian, on_matrices
from lazyarr.ops.linalg.systems import invert
from lazyarr.ops.reductions import reduce
from lazyarr.ops.terms import Term, count, diagonal_number, where
from lazyarr.transforms.ties import gaps, noise, tangent_of_spectrum


def _mixing(change: Term, values: Term) -> Term:
    """Return `change[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    same = diagonals(change).equals(0)
    return where(same, 0, change) / where(same, 1, gaps(values))


def _staying_real(vectors: Term, tangent: Term, chosen: Term) -> Term:
    """Turn the phase of each column's tangent so that its `chosen` element stays real."""
    if vectors.dtype.kind != "c":
        return tangent
    value = where(chosen, vectors.real(), 0).sum(-2, keepdims=True)
    drift = where(chosen, tangent - tangent.real(), 0).sum(-2, keepdims=True)
    return tangent - vectors * (drift * where(value.equals(0), 0, 1 / value))


def _factors(op: MultiOp, a: Term, **params: Any) -> list[Term]:
    return [Term(node) for node in op.results(a.node, **params)]


def _eigh(a: NDArray, *, upper: bool, vectors: bool) -> Sequence[NDArray]:
    triangle: Any = "U" if upper else "L"
    return np.linalg.eigh(a, triangle) if vectors else [np.linalg.eigvalsh(a, triangle)]


def _eigh_jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, vectors: bool, **params: bool
) -> list[Term]:
    w, v = out[0], (out if vectors else _factors(EIGH, a, vectors=True, **params))[1]
    upper = params["upper"]
    da = hermitian(tangents[0], upper=upper)
    dw = tangent_of_spectrum(da, hermitian(a, upper=upper), w, v, v, singular=False)
    if not vectors:
        return [dw]
    n = a.shape[-1]
    real_row = count(n).column().equals(n - 1 if upper else 0)  # as LAPACK leaves it
    return [dw, _staying_real(v, v @ _mixing(v.H @ (da @ v), w), real_row)]


# The eigenvalues, then the eigenvectors if `vectors`. EIG is the same, and always complex.
EIGH: MultiOp = on_matrices(
    MultiOp,
    "eigh",
    infer=lambda a, *, vectors, **_: [(a.shape[:-1], real_dtype(a.dtype)), (a.shape, a.dtype)][
        : 1 + vectors
    ],
    numpy=_eigh,
    jvp=_eigh_jvp,
)


def _eig_specs(a: Node, *, vectors: bool, raises: bool) -> list[Spec]:
    dtype = np.result_type(a.dtype, 1j)
    return [Spec(a.shape[:-1], dtype), Spec(a.shape, dtype)][: 1 + vectors]


def _eig(a: NDArray, *, vectors: bool) -> list[NDArray]:
    parts = np.linalg.eig(a) if vectors else [np.linalg.eigvals(a)]
    return [part.astype(np.result_type(a.dtype, 1j), copy=False) for part in parts]


def _eig_jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, vectors: bool, raises: bool
) -> list[Term] | list[None]:
    if not a.node.size:
        return [None] * len(out)
    w, v = out if vectors else _factors(EIG, a, vectors=True, raises=raises)
    left, da, a = _left_vectors(w, v, raises), tangents[0].astype(v.dtype), a.astype(v.dtype)
    if not vectors:
        order = _permutation(w, out[0])
        return [tangent_of_spectrum(da, a, out[0], left.H @ order, v @ order, singular=False)]
    dv = v @ _mixing(left @ da @ v, w)
    dv = dv - v * (v.conj() * dv).real().sum(-2, keepdims=True)
    # LAPACK's eigenvectors have unit length, and their largest element is real.
    size = where(v.equals(v.real()), abs(v), 0)
    largest = Term(reduce(size.node, [len(a.shape) - 2], MAXIMUM, keepdims=True))
    dw = tangent_of_spectrum(da, a, w, left.H, v, singular=False)
    return [dw, _staying_real(v, dv, size.equals(largest))]


def _left_vectors(w: Term, v: Term, raises: bool) -> Term:
    """Return the inverse of `v`, with NaN for defective eigenvalues, which have no slope."""
    left = invert(v, raises=raises)
    repeated = gaps(w).equals(0).astype(real_dtype(w.dtype)).sum(-1) > 1
    parallel = abs(left).sum(-1) > float(np.finfo(w.dtype).eps) ** -0.5
    return where((repeated & parallel).column(), math.nan, left)


def _permutation(values: Term, wanted: Term) -> Term:
    """Return the matrix that reorders `values` as `wanted`, which LAPACK found in another run.

    Equal values keep their places. It has NaN for any that cannot be told apart otherwise.
    """
    distance, same = (
        abs(values.column() - wanted.row()),
        diagonal_number(*values.shape[-1:] * 2).equals(0),
    )
    least = Term(reduce(distance.node, [len(values.shape) - 1], MINIMUM, keepdims=True))
    stays = diagonal(distance).row() <= least + noise(values)
    match = ((stays & same) | (~stays & distance.equals(least))).astype(values.dtype)
    is_unique = match.sum(-1, keepdims=True).equals(1) & match.sum(-2, keepdims=True).equals(1)
    return where(is_unique, match, math.nan)


EIG: MultiOp = on_matrices(MultiOp, "eig", infer=_eig_specs, numpy=_eig, jvp=_eig_jvp)


def _svd_specs(a: Node, *, mode: str, raises: bool) -> list[Spec]:
    *stack, m, n = a.shape
    k = min(m, n)
    values = Spec((*stack, k), real_dtype(a.dtype))
    if mode == "values":
        return [values]
    left, right = (m, n) if mode == "complete" else (k, k)
    return [Spec((*stack, m, left), a.dtype), values, Spec((*stack, right, n), a.dtype)]


def _svd(a: NDArray, *, mode: str) -> Sequence[NDArray]:
    return [np.linalg.svdvals(a)] if mode == "values" else np.linalg.svd(a, mode == "complete")


def _svd_jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, mode: str, raises: bool
) -> list[Term]:
    (da,), (m, n), k = tangents, a.shape[-2:], min(a.shape[-2:])
    all_u, s, all_vh = _factors(SVD, a, mode="reduced", raises=raises) if mode == "values" else out
    u, v = all_u.part(-1, 0, k), all_vh.H.part(-1, 0, k)
    ds = tangent_of_spectrum(da, a, out[0] if mode == "values" else s, u, v, singular=True)
    if mode == "values":
        return [ds]
    moved = da @ v
    change = u.H @ moved
    together = _mixing((change + change.H) * 0.5, s)
    apart = (change - change.H) / (2 * (s.row() + s.column()))
    du, dv = u @ (together + apart), v @ (together - apart)
    if m > k:
        du = du + (moved - u @ change) / s.row()
    if n > k:
        dv = dv + (da.H @ u - v @ change.H) / s.row()
    return [extended(all_u, du), ds, extended(all_vh.H, dv).H]


# `mode` is "complete" or "reduced" for (U, S, Vh), and "values" for S alone.
SVD: MultiOp = on_matrices(MultiOp, "svd", infer=_svd_specs, numpy=_svd, jvp=_svd_jvp)

"""NumPy's running totals, averages and covariances."""

from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.api.arrays.moving import permuted
from lazyarr.api.arrays.operands import as_array, as_axes
from lazyarr.api.callback import required
from lazyarr.api.numpy.shapes import atleast_1d, atleast_2d, diagonal, flat_or_along
from lazyarr.api.standard.arguments import deliver_exactly
from lazyarr.api.standard.creation import full
from lazyarr.api.standard.elementwise import sqrt
from lazyarr.api.standard.manipulation import broadcast_to, concat
from lazyarr.api.standard.reducing import folding_dtype
from lazyarr.api.standard.statistical import cumulative_prod, cumulative_sum


def as_inexact(a: Any) -> Array:
    """Return `a` as an array, converted to float64 if it holds integers or booleans."""
    x = as_array(a)
    return x if x.dtype.kind in "fc" else x.astype(float)


def _running(a: Any, axis: int | None) -> tuple[Array, int]:
    return flat_or_along(atleast_1d(a), axis)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    """Return the running sum along `axis`, or over the flattened array."""
    x, axis = _running(a, axis)
    return cumulative_sum(x, axis=axis, dtype=dtype, out=out)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    """Return the running product along `axis`, or over the flattened array."""
    x, axis = _running(a, axis)
    return cumulative_prod(x, axis=axis, dtype=dtype, out=out)


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    """Return the maximum minus the minimum."""
    x = as_array(a)
    if out is not None:
        x = x.astype(folding_dtype(x, None, out))
    return deliver_exactly(
        x.max(axis=axis, keepdims=keepdims) - x.min(axis=axis, keepdims=keepdims), out
    )


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """Return the weighted mean, and if `returned`, the sum of the weights too."""
    x = as_array(a)
    axes = as_axes(axis, x.ndim)
    if weights is None:
        mean = x.mean(axis=axes, keepdims=keepdims)
        total = full((), np.size(x, axis), dtype=mean.dtype)
    else:
        w = as_array(weights)
        if w.shape != x.shape:
            if axis is None:
                raise TypeError("Axis must be specified when shapes of a and weights differ.")
            if w.shape != tuple(x.shape[i] for i in axes):
                raise ValueError(f"weights of shape {w.shape} do not fit axis {axis} of {x.shape}")
            shape = [n if i in axes else 1 for i, n in enumerate(x.shape)]
            w = permuted(w, np.argsort(axes).tolist()).reshape(shape)
        w = w.astype(np.result_type(as_inexact(x).dtype, w.dtype))
        total = w.sum(axis=axes, keepdims=keepdims)
        total = required(total, total != 0, "the weights sum to zero", ZeroDivisionError)
        mean = (x * w).sum(axis=axes, keepdims=keepdims) / total
    return (mean, broadcast_to(total, mean.shape).copy()) if returned else mean


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    """Return the covariance matrix of the rows of `m` and `y`, or without `rowvar`, the columns."""
    given = [as_array(a) for a in (m, y) if a is not None]
    if any(a.ndim > 2 for a in given):
        raise ValueError("cov takes arrays of at most 2 dimensions")
    if dtype is None:
        dtype = np.result_type(np.float64, *(a.dtype for a in given))
    x = concat([a.T if a.ndim == 2 and not rowvar else atleast_2d(a) for a in given]).astype(dtype)
    ddof = int(not bias) if ddof is None else ddof
    weights = [as_array(w).astype(float) for w in (fweights, aweights) if w is not None]
    if any(w.shape != x.shape[1:] for w in weights):
        raise ValueError(f"cov needs one weight for each of the {x.shape[1]} observations")
    freedom: Array | int
    if weights:
        weights = [required(w, w >= 0, "weights cannot be negative") for w in weights]
        w = weights[0] if len(weights) == 1 else weights[0] * weights[1]
        centred = x - average(x, 1, w, keepdims=True)
        lost = ddof if aweights is None else ddof * (w * weights[-1]).sum() / w.sum()
        weighted, freedom = centred * w, (w.sum() - lost).clip(0, None)
    else:
        centred = weighted = x - x.mean(axis=1, keepdims=True)
        freedom = max(x.shape[1] - ddof, 0)
    matrix: Array = centred @ weighted.T.conj() / freedom
    return matrix.reshape(()) if matrix.size == 1 else matrix


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    """Return the matrix of Pearson correlations, with arguments as in `cov`."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = sqrt(diagonal(c).real)
    c = c / deviations[:, None] / deviations
    c.real = c.real.clip(-1, 1)
    if c.dtype.kind == "c":
        c.imag = c.imag.clip(-1, 1)
    return c

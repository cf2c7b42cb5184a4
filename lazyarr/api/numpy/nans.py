"""Reductions that ignore NaNs. Unlike NumPy's, they do not warn where all values are NaN."""

import math
from typing import Any

from lazyarr.api.array import Array, result
from lazyarr.api.callback import required
from lazyarr.api.numpy.statistics import as_inexact, cumprod, cumsum
from lazyarr.api.operands import as_array
from lazyarr.api.standard.arguments import deliver_exactly
from lazyarr.api.standard.elementwise import isnan
from lazyarr.api.standard.searching import where
from lazyarr.ops.elementwise import ROOT_OF_SQUARES


def _replaced(a: Any, value: float) -> Array:
    x = as_array(a)
    return where(isnan(x), value, x) if x.dtype.kind in "fc" else x


def _count(x: Array, axis: Any, keepdims: bool) -> Array:
    return (~isnan(x)).sum(axis=axis, keepdims=keepdims)


def nansum(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Array:
    """Return the sum, ignoring NaNs."""
    return deliver_exactly(_replaced(a, 0).sum(axis=axis, dtype=dtype, keepdims=keepdims), out)


def nanprod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Array:
    """Return the product, ignoring NaNs."""
    return deliver_exactly(_replaced(a, 1).prod(axis=axis, dtype=dtype, keepdims=keepdims), out)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    """Return the running sum, ignoring NaNs."""
    return cumsum(_replaced(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    """Return the running product, ignoring NaNs."""
    return cumprod(_replaced(a, 1), axis, dtype, out)


def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Array:
    """Return the mean, ignoring NaNs."""
    x = as_inexact(a)
    total = nansum(x, axis, dtype, keepdims=keepdims)
    return deliver_exactly(total / _count(x, axis, keepdims).astype(total.real.dtype), out)


def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """Return the variance, ignoring NaNs."""
    x = as_inexact(a)
    deviations = where(isnan(x), 0, x - nanmean(x, axis, dtype, keepdims=True))
    total = (deviations * deviations.conj()).real.sum(axis=axis, keepdims=keepdims)
    freedom = (_count(x, axis, keepdims) - ddof).astype(total.dtype)
    return deliver_exactly(total / where(freedom > 0, freedom, math.nan), out)


def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """Return the standard deviation, ignoring NaNs."""
    variance = nanvar(a, axis, dtype, None, ddof, keepdims)
    return deliver_exactly(result(ROOT_OF_SQUARES(variance._node)), out)


def _unless_all_nan(extreme: Array, a: Any, axis: Any, keepdims: bool) -> Array:
    if extreme.dtype.kind not in "fc":
        return extreme
    return result(where(isnan(a).all(axis=axis, keepdims=keepdims), math.nan, extreme)._node)


def nanmax(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    """Return the maximum, ignoring NaNs."""
    largest = _replaced(a, -math.inf).max(axis=axis, keepdims=keepdims)
    return deliver_exactly(_unless_all_nan(largest, a, axis, keepdims), out)


def nanmin(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    """Return the minimum, ignoring NaNs."""
    smallest = _replaced(a, math.inf).min(axis=axis, keepdims=keepdims)
    return deliver_exactly(_unless_all_nan(smallest, a, axis, keepdims), out)


def _found(index: Array, a: Any, axis: int | None) -> Array:
    return required(index, ~isnan(a).all(axis=axis), "All-NaN slice encountered")


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Return the index of the maximum, ignoring NaNs."""
    index = _replaced(a, -math.inf).argmax(axis=axis, keepdims=keepdims)
    return deliver_exactly(_found(index, a, axis), out)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Return the index of the minimum, ignoring NaNs."""
    index = _replaced(a, math.inf).argmin(axis=axis, keepdims=keepdims)
    return deliver_exactly(_found(index, a, axis), out)

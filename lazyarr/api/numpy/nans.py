"""Reductions that ignore NaNs. Unlike NumPy's, they do not warn where all values are NaN."""

import math
from collections.abc import Callable
from typing import Any

from lazyarr.api.arrays.array import Array, result
from lazyarr.api.arrays.operands import as_array
from lazyarr.api.callback import required
from lazyarr.api.numpy.averages import as_inexact, cumprod, cumsum
from lazyarr.api.standard import searching, statistical
from lazyarr.api.standard.arguments import deliver_exactly
from lazyarr.api.standard.elementwise import isnan


def _replaced(a: Any, value: float) -> Array:
    x = as_array(a)
    return searching.where(isnan(x), value, x) if x.dtype.kind in "fc" else x


def _counted(a: Any, where: Any) -> tuple[Array, Any]:
    """Return `a` without NaNs, and the mask of the elements that count."""
    x = as_array(a)
    if x.dtype.kind not in "fc":
        return x, where
    return _replaced(x, 0), ~isnan(x) if where is True else ~isnan(x) & as_array(where).astype(bool)


def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the sum, ignoring NaNs."""
    return statistical.sum(_replaced(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the product, ignoring NaNs."""
    return statistical.prod(_replaced(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    """Return the running sum, ignoring NaNs."""
    return cumsum(_replaced(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    """Return the running product, ignoring NaNs."""
    return cumprod(_replaced(a, 1), axis, dtype, out)


def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Return the mean, ignoring NaNs."""
    x, mask = _counted(a, where)
    return statistical.mean(x, axis, dtype, out, keepdims, where=mask)


def _like(mean: Any, x: Array) -> Array | None:
    """Return a given mean in the precision of `x`, which these functions keep."""
    return None if mean is None else as_array(mean).astype(as_inexact(x).dtype)


def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float = 0.0,
) -> Array:
    """Return the variance, ignoring NaNs."""
    x, mask = _counted(a, where)
    return statistical.var(
        x, axis, dtype, out, ddof, keepdims, where=mask, mean=_like(mean, x), correction=correction
    )


def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float = 0.0,
) -> Array:
    """Return the standard deviation, ignoring NaNs."""
    x, mask = _counted(a, where)
    return statistical.std(
        x, axis, dtype, out, ddof, keepdims, where=mask, mean=_like(mean, x), correction=correction
    )


def _extreme(
    fold: Callable[..., Array],
    loser: float,
    a: Any,
    axis: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Array:
    """Fold with `loser` in place of each NaN, and give NaN where nothing else took part."""
    x, mask = as_array(a), _counted(a, where)[1]
    if x.dtype.kind not in "fc":
        return fold(x, axis, None, keepdims, initial, where)
    start = None if initial is None else _replaced(initial, loser)
    extreme = fold(_replaced(x, loser), axis, None, keepdims, start, where)
    found = mask.any(axis=axis, keepdims=keepdims)
    found = found if initial is None else found | ~isnan(initial)
    return result(searching.where(found, extreme, math.nan)._node)


def nanmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the maximum, ignoring NaNs."""
    return deliver_exactly(
        _extreme(statistical.max, -math.inf, a, axis, keepdims, initial, where), out
    )


def nanmin(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the minimum, ignoring NaNs."""
    return deliver_exactly(
        _extreme(statistical.min, math.inf, a, axis, keepdims, initial, where), out
    )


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

"""How NumPy computes those primitives for which one call of a ufunc is not enough."""

import math
from collections.abc import Callable

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray


def floor_divide(x: NDArray, y: NDArray) -> NDArray:
    """At an infinity, give the standard's result. Captured code leaves that case to Python."""
    floored: NDArray = np.floor_divide(x, y)
    if x.dtype.kind != "f":
        return floored
    with np.errstate(all="ignore"):
        return np.where(np.isinf(x) | np.isinf(y), x / y, floored)


def power(x: NDArray, y: NDArray) -> NDArray:
    result: NDArray = np.power(x, y)
    if x.dtype.kind != "f":
        return result
    # NumPy takes a square root when the exponent is a broadcast 0.5.
    return np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), result)


def power_by_scalar(x: NDArray, y: NDArray) -> NDArray:
    if not (is_root := y == 0.5).any():
        return np.power(x, y)
    return np.power(x, y, out=np.sqrt(x, out=np.empty_like(x), where=is_root), where=~is_root)


def truncate(x: NDArray, dtype: DType) -> NDArray:
    """Cast floats to integers, with the results of x86 where C, and so NumPy, defines none.

    That is to go through int32, or through int64 if `dtype` does not fit it. What is NaN or out of
    range there becomes the lowest value.
    """
    through = np.int32 if np.can_cast(dtype, np.int32) else np.int64
    lowest = float(np.iinfo(through).min)
    if (fits := np.abs(x) < -lowest).all():
        return x.astype(through).astype(dtype, copy=False)
    x.astype(dtype)  # for NumPy to report
    if dtype == np.uint64:
        high = x >= 2.0**63
        low = truncate(np.where(high, x - 2.0**63, x), np.dtype(np.int64)).astype(dtype)
        return np.where(high, low ^ np.uint64(1 << 63), low)
    return np.where(fits, x, lowest).astype(through).astype(dtype, copy=False)


def _per_element(function: Callable[[float], float]) -> Callable[[NDArray], NDArray]:
    return lambda x: np.vectorize(function, otypes=[float])(x).astype(x.dtype)


def _gammaln(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


erf, erfc, gammaln = (_per_element(f) for f in (math.erf, math.erfc, _gammaln))

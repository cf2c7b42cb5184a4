"""NumPy's functions, corrected where they break the standard's special cases or vary by CPU."""

import math
from collections.abc import Callable

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray


def floor_divide(x: NDArray, y: NDArray) -> NDArray:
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


def expm1(x: NDArray) -> NDArray:
    result: NDArray = np.expm1(x)
    if x.dtype.kind != "c":
        return result
    with np.errstate(all="ignore"):
        result = np.where(np.isfinite(x), result, np.exp(x) - 1)
    np.copyto(result.imag, 0, where=(x.real == -math.inf) & np.isnan(x.imag))
    np.copyto(result.real, math.inf, where=(x.real == math.inf) & ~np.isfinite(x.imag))
    np.copyto(result.real, 0, where=x == 0)
    return result


def tanh(x: NDArray) -> NDArray:
    result = np.asarray(np.tanh(x))
    if x.dtype.kind == "c":
        # NumPy gives this zero the sign of sin(2 * imag).
        np.copysign(0, x.imag, out=result.imag, where=np.isinf(x.real))
    return result


def sign(x: NDArray) -> NDArray:
    result: NDArray = np.sign(x)
    if x.dtype.kind != "c":
        return result
    return np.where(np.isnan(x), complex(math.nan, math.nan), result)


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

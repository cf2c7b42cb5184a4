"""NumPy's functions, corrected where the standard lists a special case that NumPy breaks."""

import math
from collections.abc import Callable

import numpy as np

from lazyarr.ir.dtypes import NDArray


def floor_divide(x: NDArray, y: NDArray) -> NDArray:
    floored: NDArray = np.floor_divide(x, y)
    if x.dtype.kind != "f":
        return floored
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


def _per_element(function: Callable[[float], float]) -> Callable[[NDArray], NDArray]:
    return lambda x: np.vectorize(function, otypes=[float])(x).astype(x.dtype)


def _gammaln(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


erf, erfc, gammaln = (_per_element(f) for f in (math.erf, math.erfc, _gammaln))

"""The logarithm of the gamma function."""

import math

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math import coefficients
from lazyarr.cpu.math.exponential import LN2_PARTS
from lazyarr.cpu.math.floats import by_width, floor, isinf, polynomial
from lazyarr.cpu.math.lanes import FLOAT64, libm, patch, resize
from lazyarr.cpu.math.logarithmic import (
    is_not_positive_normal,
    log1p_near_zero,
    split,
)

_STIRLING_CONSTANT = (math.log(2 * math.pi) - 1) / 2


def _unusual(x: Value) -> Value:
    result = libm("lgamma")(x)
    if host().windows:  # its lgamma is off by up to 3e-7 near the zeros, and its tgamma is not
        near_zeros = (x > -20) & (x < -2) & (x != floor(x))
        logarithm = libm("log")(abs(libm("tgamma")(resize(x, FLOAT64))))
        result = near_zeros.select(resize(logarithm, x.dtype), result)
    return isinf(x).select(x, result)  # SciPy keeps the sign of -inf


def gammaln(x: Value) -> Value:
    """Use Stirling's series from 8 up, and below that factor out the zeros at 1 and 2."""
    small, large = x < 0.5, x >= 8
    e, f = split(x)
    high, low = by_width(x, *LN2_PARTS)
    log_rest = e.fma(low, log1p_near_zero(f))

    past_one = small.select(x, x - 1)  # gamma(x) = gamma(x + 1) / x
    bottom = past_one + 3
    t = large.select(1, past_one - 1) / large.select(x, bottom)
    # Undo the rounding of `bottom`: (2 + P) / bottom is about 0.45 (1 - t).
    undo = (bottom - 3 - past_one) * t.fma(-0.45, 0.45)
    excess = polynomial(t, by_width(x, *coefficients.GAMMALN)) + undo
    middle = t * past_one.fma(excess, past_one + past_one)

    series = t.fma(polynomial(t * t, by_width(x, *coefficients.STIRLING)), _STIRLING_CONSTANT)
    stirling = (x - 0.5).fma(e.fma(high, -1) + log_rest, series)
    result = small.select(e.fma(-high, middle - log_rest), large.select(stirling, middle + 0))
    return patch(result, is_not_positive_normal(x), _unusual, x)

"""Powers and roots of real floats."""

import math

import numpy as np

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math import coefficients
from lazyarr.cpu.math.exponential import LN2_PARTS, exp_of_sum
from lazyarr.cpu.math.flag_raising import flag_if
from lazyarr.cpu.math.floats import (
    by_width,
    clamp,
    exponent_bias,
    floor,
    from_bits,
    isfinite,
    isinf,
    isnan,
    polynomial,
    power_of_two,
    round_product,
    sqrt,
    to_bits,
    with_sign_of,
)
from lazyarr.cpu.math.lanes import FLOAT32, FLOAT64, libm, patch, rarely, resize
from lazyarr.cpu.math.logarithmic import is_not_positive_normal, split
from lazyarr.ir.errstate import DIVIDE_BY_ZERO, INVALID

_TWO_THIRDS_PARTS = 2 / 3, 2.0**-53 / 3


def _single_power(x: Value, y: Value) -> Value:
    """Work in float64, because exp2 magnifies the logarithm's error up to 150 times."""
    e, f = split(resize(x, FLOAT64))
    s = f / (f + 2)
    log2 = s.fma(polynomial(s * s, coefficients.SINGLE_POW_LOG2), e)
    exponent = clamp(resize(y, FLOAT64) * log2, -200, 200)
    k, bits = round_product(exponent, 1, exponent_bias(exponent))
    fraction = polynomial(exponent - k, (1, *coefficients.SINGLE_POW_EXP2))
    return resize(fraction * power_of_two(bits), FLOAT32)


def _product_parts(x: Value, y: Value) -> tuple[Value, Value]:
    product = x * y
    return product, x.fma(y, -product)


def _log_parts(x: Value) -> tuple[Value, Value]:
    """Return log(x) to about 64 bits, as a sum; each `_low` is what its namesake left out."""
    e, f = split(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = (-s).fma(f, s.fma(-2, f)) * inverse
    square, square_low = _product_parts(s, s)
    cube, cube_low = _product_parts(s, square)
    cube_low = s.fma(square_low, cube_low)
    series = polynomial(square, coefficients.POW_ATANH)
    factor = square.fma(series, _TWO_THIRDS_PARTS[0])
    factor_low = square.fma(series, _TWO_THIRDS_PARTS[0] - factor) + _TWO_THIRDS_PARTS[1]
    tail, low = _product_parts(cube, factor)
    low = cube.fma(factor_low, cube_low.fma(factor, low))
    low = s_low.fma(polynomial(square, (2, 2, 2)), low)  # times the slope of 2 atanh(s)

    ln2, ln2_low = LN2_PARTS[1]
    whole = e * ln2
    head = s.fma(2, whole)
    total = head + tail
    return total, e.fma(ln2_low, low) + (s.fma(2, whole - head) + (head - total + tail))


def _double_power(x: Value, y: Value) -> Value:
    log, log_low = _log_parts(x)
    exponent, exponent_low = _product_parts(y, log)
    return exp_of_sum(exponent, y.fma(log_low, exponent_low))


def product_error(x: Value, y: Value) -> Value:
    """Return what rounding takes from `x * y`."""
    if host().fma:
        return _product_parts(x, y)[1]
    a, b = (from_bits(to_bits(v) & (-1 << 27)) for v in (x, y))  # short enough to multiply exactly
    return a * b - x * y + a * (y - b) + (x - a) * b + (x - a) * (y - b)


def power(x: Value, y: Value, *, takes_root: bool = False) -> Value:
    def with_roots(result: Value) -> Value:
        if not takes_root:
            return result
        is_root = (y == 0.5) & ((x == 0) | (x == -math.inf))  # where a root is not a power
        return is_root.select(sqrt(is_root.select(x, 0)), result)

    if x.dtype == FLOAT64 and not host().fma:
        return with_roots(libm("pow")(x, y))
    size = abs(x)
    result = by_width(x, _single_power, _double_power)(size, y)

    def with_special_cases() -> Value:
        extreme = (size == 0) | isinf(x) | isinf(y)
        fixed = extreme.select(((size > 1) ^ (y > 0)).select(0, x.like(math.inf)), result)
        whole = floor(y) == y
        fixed = (whole & (floor(y * 0.5) != y * 0.5)).select(with_sign_of(fixed, x), fixed)
        is_complex = (x < 0) & ~extreme & ~whole
        flag_if(is_complex, INVALID)
        flag_if((size == 0) & (y < 0), DIVIDE_BY_ZERO)
        fixed = (isnan(x) | isnan(y) | is_complex).select(math.nan, fixed)
        fixed = ((y == 0) | (x == 1) | ((size == 1) & isinf(y))).select(1, fixed)
        subnormal = (size > 0) & (size < float(np.finfo(x.dtype).tiny))
        return patch(with_roots(fixed), subnormal, libm("pow"), x, y)

    return rarely((is_not_positive_normal(x) | isnan(result)).any(), result, with_special_cases)


def hypot(x: Value, y: Value) -> Value:
    square = x.fma(x, y * y)
    result = sqrt(square)
    safe = (square > by_width(x, 2.0**-100, 2.0**-960)) & (square < math.inf)

    def rescaled() -> Value:
        step = by_width(x, 2.0**90, 2.0**600)
        scale = (square < 1).select(step, x.like(1 / step))
        u, v = x * scale, y * scale
        fixed = (isinf(x) | isinf(y)).select(math.inf, sqrt(u.fma(u, v * v)) / scale)
        return safe.select(result, fixed)

    return rarely((~safe).any(), result, rescaled)


def _guess_inverse_cbrt(x: Value) -> Value:
    """Get within 4%: a float's bits are nearly a linear function of its logarithm."""
    if x.dtype == FLOAT32:
        return from_bits(0x54A23000 - to_bits(x, "u") // 3)
    top = to_bits(x, "u") >> 32
    return from_bits((0x553EF000 - ((top * 0x55555555) >> 32)) << 32)


def cbrt(x: Value) -> Value:
    small = abs(x) < 1
    size = abs(x) * small.select(2.0**54, x.like(2.0**-3))  # clear of subnormals and overflow
    inverse = _guess_inverse_cbrt(size)
    for terms in by_width(x, (3,), (3, 2)):  # the binomial series of (1 - error)**(-1/3)
        error = (-size * inverse).fma(inverse * inverse, 1)
        series = polynomial(error, (1 / 3, 2 / 9, 14 / 81)[:terms])
        inverse = (inverse * error).fma(series, inverse)
    slope = inverse * inverse
    root = size * slope
    root = (-root * root).fma(root, size).fma(slope * (1 / 3), root)  # a step of Newton's method
    root = root * small.select(2.0**-18, x.like(2))
    return (isfinite(x) & (x != 0)).select(with_sign_of(root, x), x)

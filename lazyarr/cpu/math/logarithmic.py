"""Logarithms and inverse hyperbolic functions. Each writes x = 2**e (1 + f) with f small."""

import math
from collections.abc import Callable

import numpy as np

from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math import coefficients
from lazyarr.cpu.math.exponential import LN2, exp_of_sum
from lazyarr.cpu.math.flag_raising import flag_if
from lazyarr.cpu.math.floats import (
    by_width,
    clamp,
    copysign,
    exponent_bias,
    fraction_bits,
    from_bits,
    polynomial,
    sqrt,
    to_bits,
    with_sign_of,
)
from lazyarr.cpu.math.lanes import FLOAT32, libm, patch, rarely
from lazyarr.ir.errstate import INVALID

_LOG10_2_PARTS = 0.301025390625, 4.605038981195214e-06  # the first has only 12 bits


def _split_exponent(x: Value) -> tuple[Value, Value]:
    """Return e as a float, and as an integer in the place of a float's exponent."""
    width = fraction_bits(x)
    offset = to_bits(x) - to_bits(x.like(math.sqrt(0.5)))
    in_place = offset & (-1 << width)
    if x.dtype == FLOAT32:
        return (offset >> width).convert("sitofp", FLOAT32), in_place
    # Few CPUs convert vectors of 64-bit integers, so plant e + 2048 in a float's fraction.
    planted = (to_bits(offset, "u") >> width) ^ 0x43300000_00000800
    return from_bits(planted) - (2.0**52 + 2048), in_place


def split(x: Value) -> tuple[Value, Value]:
    """Return e and f for a positive normal number, with 1 + f between sqrt(1/2) and sqrt(2)."""
    e, in_place = _split_exponent(x)
    return e, from_bits(to_bits(x) - in_place) - 1


def is_not_positive_normal(x: Value) -> Value:
    lowest = 1 << fraction_bits(x)
    # One signed comparison, after a shift that moves the lowest normal to the lowest integer.
    wrap = 1 << (8 * x.dtype.itemsize - 1)
    return to_bits(x) + (wrap - lowest) > 2 * exponent_bias(x) * lowest - wrap - 1


def log1p_near_zero(f: Value) -> Value:
    if f.dtype == FLOAT32:
        return (f * f).fma(polynomial(f, coefficients.LOG), f)
    s = f / (f + 2)  # log1p(f) = 2 atanh(s), and 2 s = f - s f
    square = s * s
    return s.fma(square.fma(polynomial(square, coefficients.ATANH), -f), f)


def _at_the_edge(x: Value) -> Value:
    """Return the logarithm of zero, infinity, NaN or a negative number, with NumPy's flags."""
    root = sqrt(x)
    return root - 1 / abs(root)


def _logarithm(x: Value, name: str, combine: Callable[[Value, Value], Value]) -> Value:
    e, f = split(x)
    result, is_special = combine(e, log1p_near_zero(f)), is_not_positive_normal(x)

    def with_special_cases() -> Value:
        # By its bits, since comparing a NaN would raise a flag.
        subnormal = to_bits(x, "u") - 1 < (1 << fraction_bits(x)) - 1
        return patch(is_special.select(_at_the_edge(x), result), subnormal, libm(name), x)

    return rarely(is_special.any(), result, with_special_cases)


def log(x: Value) -> Value:
    return _logarithm(x, "log", lambda e, rest: e.fma(LN2, rest))


def log2(x: Value) -> Value:
    return _logarithm(x, "log2", lambda e, rest: rest.fma(1 / LN2, e))


def log10(x: Value) -> Value:
    high, low = _LOG10_2_PARTS
    return _logarithm(
        x, "log10", lambda e, rest: e.fma(high, rest.fma(math.log10(math.e), e * low))
    )


def _log1p_parts(x: Value) -> tuple[Value, Value]:
    """Return e and log1p(f) for 1 + x, where x > -1 and 2**-e is a normal number."""
    e, in_place = _split_exponent(x + 1)
    shrink = from_bits(to_bits(x.like(1)) - in_place)
    return e, log1p_near_zero(x.fma(shrink, shrink - 1))


def _log1p_in_range(x: Value) -> Value:
    e, rest = _log1p_parts(x)
    return e.fma(LN2, rest)


def log1p(x: Value) -> Value:
    result, huge = copysign(_log1p_in_range(x), x), 2.0 ** (exponent_bias(x) - 2)

    def with_special_cases() -> Value:
        fixed = (x > -1).select(result, _at_the_edge(x + 1))
        return patch(fixed, x >= huge, libm("log1p"), x)

    return rarely((~((x > -1) & (x < huge))).any(), result, with_special_cases)


def _log1p_or_log_twice(argument: Value, x: Value) -> Value:
    """Return log1p(argument), or log(2 x) where x is so large that the argument may overflow."""
    large = x > by_width(x, 2.0**30, 2.0**60)
    e, rest = _log1p_parts(large.select(x * 0.125, argument))
    return (x < math.inf).select(large.select(e + 4, e).fma(LN2, rest), x)


def asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    return with_sign_of(_log1p_or_log_twice(size + square / (1 + sqrt(square + 1)), size), x)


def acosh(x: Value) -> Value:
    flag_if(x < 1, INVALID)
    excess = x - 1
    argument = excess + sqrt(excess.fma(excess, excess + excess))
    return (x < 1).select(math.nan, _log1p_or_log_twice(argument, x))


def atanh(x: Value) -> Value:
    size = abs(x)
    flag_if(size > 1, INVALID)
    twice = size + size
    inside = _log1p_in_range(twice.fma(size / (1 - size), twice)) * 0.5
    edge = (size == 1).select(math.inf, x.like(math.nan))
    return with_sign_of((size < 1).select(inside, edge), x)


def logaddexp(x: Value, y: Value) -> Value:
    larger, smaller = (x > y).select(x, y), (x > y).select(y, x)
    # An infinity would raise a flag, and this far out the result is `larger` anyway.
    limit = float(np.finfo(x.dtype).max) / 4
    high, low = clamp(larger, -limit, limit), clamp(smaller, -limit, limit)
    gap = low - high
    # exp would magnify the rounding of the gap, so recover it (Knuth's two-sum).
    back = gap - low
    lost = (low - (gap - back)) - (high + back)
    return larger + _log1p_in_range(exp_of_sum(gap, lost))

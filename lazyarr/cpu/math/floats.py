"""Exact operations on real floats, and the bit tricks that the other functions are made of."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import BOOL, Operand, Value
from lazyarr.cpu.math.lanes import libm, patch

T = TypeVar("T")


def by_width(x: Value, single: T, double: T) -> T:
    """Choose what suits `x`: float32 or float64."""
    return single if x.dtype.itemsize == 4 else double


def fraction_bits(x: Value) -> int:
    return by_width(x, 23, 52)


def exponent_bias(x: Value) -> int:
    return by_width(x, 127, 1023)


def to_bits(x: Value, kind: str = "i") -> Value:
    return x.bitcast(np.dtype(f"{kind}{x.dtype.itemsize}"))


def from_bits(bits: Value) -> Value:
    return bits.bitcast(np.dtype(f"f{bits.dtype.itemsize}"))


def sign_of(x: Value) -> Value:
    """Return the sign bit of `x` in place, as an integer."""
    return to_bits(x) & (1 << (8 * x.dtype.itemsize - 1))


def flip_sign(x: Value, sign: Value) -> Value:
    return from_bits(to_bits(x) ^ sign)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate by Horner's rule, with the constant term given first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.fma(x, coefficient)
    return total


def round_product(x: Value, factor: float, bias: int = 0) -> tuple[Value, Value]:
    """Return the whole number nearest `x * factor`, and bits that end in it plus `bias`."""
    shifter = 1.5 * 2.0 ** fraction_bits(x) + bias  # so large that adding it drops any fraction
    shifted = x + shifter if factor == 1 else x.fma(factor, shifter)
    return shifted - shifter, to_bits(shifted)


def power_of_two(biased_exponent: Value) -> Value:
    return from_bits(biased_exponent << fraction_bits(biased_exponent))


def with_sign_of(size: Value, x: Value) -> Value:
    """Do `copysign` more cheaply, for a `size` that is not negative."""
    return flip_sign(size, sign_of(x))


def at_most(x: Value, limit: Operand) -> Value:
    """Clamp from above in one instruction, keeping a NaN in `x`."""
    return (x.like(limit) < x).select(limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    return (x.like(limit) > x).select(limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_most(at_least(x, low), high)


def copysign(x: Value, y: Operand) -> Value:
    return x.intrinsic("copysign", y)


def sqrt(x: Value) -> Value:
    return x.intrinsic("sqrt")


def floor(x: Value) -> Value:
    return x.intrinsic("floor")


def isnan(x: Value) -> Value:
    return x.derive(f"fcmp uno {x}, zeroinitializer", BOOL)


def isinf(x: Value) -> Value:
    return abs(x) == math.inf


def isfinite(x: Value) -> Value:
    size = abs(x)  # unlike `<`, this comparison raises no flag for a NaN
    return x.derive(f"fcmp one {size}, {x.like(math.inf).name}", BOOL)


def signbit(x: Value) -> Value:
    return to_bits(x) < 0


def sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, abs(x)))


def maximum(x: Value, y: Value) -> Value:
    """Propagate NaN, and break a tie between zeros as NumPy does on this kind of CPU."""
    if not host().x86:
        return x.intrinsic("maximum", y)
    if y.known is not None and not math.isnan(y.known):
        return at_least(x, y) if y.known else (x <= y).select(y, x)
    return isnan(x).select(x, at_least(y, x))


def minimum(x: Value, y: Value) -> Value:
    if not host().x86:
        return x.intrinsic("minimum", y)
    if y.known is not None and not math.isnan(y.known):
        return at_most(x, y) if y.known else (x >= y).select(y, x)
    return isnan(x).select(x, at_most(y, x))


def nextafter(x: Value, y: Value) -> Value:
    bits = to_bits(x)
    stepped = from_bits(((x < y) ^ (x < 0)).select(bits + 1, bits - 1))
    moved = (x == 0).select(from_bits(sign_of(y) | 1), stepped)
    return (isnan(x) | isnan(y)).select(x + y, (x == y).select(y, moved))


def fmod(x: Value, y: Value) -> Value:
    if not host().fma:
        return libm("fmod")(x, y)
    size, step = abs(x), abs(y)
    # While the quotient is a whole number held exactly, it is right or one too large, and a
    # fused multiply-add leaves the exact remainder.
    quotient = floor(size / step)
    rest = (-quotient).fma(step, size)
    result = copysign((rest < 0).select(rest + step, rest), x)
    hard = (quotient >= 2.0 ** fraction_bits(x)) | (step == math.inf)
    return patch(result, hard, libm("fmod"), x, y)


def _has_wrong_sign(rest: Value, y: Value) -> Value:
    return flip_sign(rest, sign_of(y)) < 0


def remainder(x: Value, y: Value) -> Value:
    rest = fmod(x, y)
    return copysign(_has_wrong_sign(rest, y).select(rest + y, rest), y)


def floor_divide(x: Value, y: Value) -> Value:
    """Round as NumPy does, step by step; with an infinite operand the standard asks for x / y."""
    rest, ratio = fmod(x, y), x / y
    near = (x - rest) / y
    near = _has_wrong_sign(rest, y).select(near - 1, near)
    whole = floor(near)
    whole = copysign((near - whole > 0.5).select(whole + 1, whole), ratio)
    return (isnan(rest) | isinf(y)).select(ratio, whole)

"""Circular functions and their inverses."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, wraps

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math import coefficients
from lazyarr.cpu.math.floats import (
    at_least,
    by_width,
    clamp,
    flip_sign,
    polynomial,
    round_product,
    signbit,
    sqrt,
    with_sign_of,
)
from lazyarr.cpu.math.lanes import FLOAT64, libm, patch, resize

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")


@cache
def _pi_parts(*widths: int) -> list[float]:
    """Cut pi into positive floats of so many bits each."""
    parts: list[float] = []
    for width in widths:
        rest = _PI - sum(map(Fraction, parts))
        unit = Fraction(2) ** (math.frexp(rest)[1] - width)
        parts.append(float(rest // unit * unit))
    return parts


def _subtract_multiple(x: Value, count: Value, turns: float = 1) -> Value:
    """Return x - count * turns * pi. Without a fused multiply-add the products must be exact."""
    widths = by_width(x, (24, 24, 24), (53, 53, 53)) if host().fma else (36, 36, 53)
    for part in _pi_parts(*widths):
        x = count.fma(-part * turns, x)
    return x


def _periodic(name: str) -> Callable[[Callable[[Value], Value]], Callable[[Value], Value]]:
    """Leave to libm the arguments that are too large for `_subtract_multiple`."""

    def decorate(moderate: Callable[[Value], Value]) -> Callable[[Value], Value]:
        @wraps(moderate)
        def complete(x: Value) -> Value:
            if host().fma:
                result, limit = moderate(x), by_width(x, 2.0**17, 2.0**40)
            else:
                result, limit = resize(moderate(resize(x, FLOAT64)), x.dtype), 2.0**17
            return patch(result, abs(x) > limit, libm(name), x)

        return complete

    return decorate


def _odd_series(x: Value, square: Value, tail: tuple[float, ...]) -> Value:
    return (x * square).fma(polynomial(square, tail), x)


def _lowest_bit_as_sign(bits: Value) -> Value:
    return bits << (8 * bits.dtype.itemsize - 1)


def _sine(r: Value, half_turns: Value) -> Value:
    square = r * r
    cube = r.fma(square, 0)  # adding zero makes -0 come out as -0 below
    sine = cube.fma(polynomial(square, by_width(r, *coefficients.SIN)), r)
    return flip_sign(clamp(sine, -1, 1), _lowest_bit_as_sign(half_turns))


@_periodic("sin")
def sin(x: Value) -> Value:
    count, bits = round_product(x, 1 / math.pi)
    return _sine(_subtract_multiple(x, count), bits)


@_periodic("cos")
def cos(x: Value) -> Value:
    size = abs(x)
    count, bits = round_product(size.fma(1 / math.pi, 0.5), 1)
    return _sine(_subtract_multiple(size, count - 0.5), bits)


@_periodic("tan")
def tan(x: Value) -> Value:
    count, bits = round_product(x, 2 / math.pi)
    r = _subtract_multiple(x, count, turns=0.5)
    r_cot = polynomial(r * r, (1, *by_width(x, *coefficients.COT)))
    odd = _lowest_bit_as_sign(bits) < 0
    return odd.select(-r_cot, r) / odd.select(r, r_cot)


def _first_quadrant_angle(ratio: Value, steep: Value) -> Value:
    angle = _odd_series(ratio, ratio * ratio, by_width(ratio, *coefficients.ATAN))
    return steep.select(math.pi / 2 - angle, angle)


def atan(x: Value) -> Value:
    size = abs(x)
    steep = size > 1
    return with_sign_of(_first_quadrant_angle(steep.select(1 / size, size), steep), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    steep = rise > run
    small = steep.select(run, rise)
    large = at_least(steep.select(rise, run), by_width(x, 2.0**-149, 2.0**-1074))  # not 0 / 0
    angle = _first_quadrant_angle((small == large).select(1, small / large), steep)
    return with_sign_of(signbit(x).select(math.pi - angle, angle), y)


def _reduced_asin(x: Value) -> tuple[Value, Value]:
    """Return where |x| <= 1/2, with asin|x| there and acos|x| / 2 elsewhere."""
    size = abs(x)
    central = size <= 0.5
    square = central.select(x * x, size.fma(-0.5, 0.5))
    sine = central.select(size, sqrt(square))
    return central, _odd_series(sine, square, by_width(x, *coefficients.ASIN))


def asin(x: Value) -> Value:
    central, angle = _reduced_asin(x)
    return with_sign_of(central.select(angle, angle.fma(-2, math.pi / 2)), x)


def acos(x: Value) -> Value:
    central, angle = _reduced_asin(x)
    angle = with_sign_of(angle, x)
    return central.select(math.pi / 2 - angle, angle.fma(2, (x < 0).select(math.pi, x.like(0))))

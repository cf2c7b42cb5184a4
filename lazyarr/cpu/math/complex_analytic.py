"""Roots, powers, exponentials and their kin for complex numbers.

Branch cuts follow the sign of zero, and infinities and NaNs follow NumPy.
The inverse functions and tanh use the formulas of Kahan's "Branch Cuts for Complex Elementary
Functions".
"""

import math
from collections.abc import Callable

import numpy as np

from lazyarr.cpu.llvm.builder import Complex, Value
from lazyarr.cpu.math import (
    complexes,
    exponential,
    floats,
    logarithmic,
    trigonometric,
)
from lazyarr.cpu.math.complexes import like, multiply, where
from lazyarr.cpu.math.exponential import LN2
from lazyarr.cpu.math.floats import by_width, copysign, isfinite, isinf, isnan
from lazyarr.cpu.math.lanes import FLOAT64, in_pieces, rarely, resize
from lazyarr.cpu.math.real_powers import hypot
from lazyarr.cpu.math.trigonometric import atan2

Analytic = Callable[..., Complex]

_HUGE = 1e150  # squares overflow not far above this, and 1 is negligible far below it
_PRODUCT_POWERS = range(-99, 100)  # the exponents that NumPy multiplies out


def _in_double(compute: Analytic) -> Analytic:
    """Run a long formula in float64, in a loop that keeps its code to one register's width."""

    def piece(*parts: Value) -> list[Value]:
        wide = [resize(part, FLOAT64) for part in parts]
        result = compute(*map(Complex, wide[::2], wide[1::2]))
        return [resize(part, parts[0].dtype) for part in (result.real, result.imag)]

    return lambda *zs: Complex(*in_pieces(piece, *(p for z in zs for p in (z.real, z.imag))))


def _rotated(odd: Analytic) -> Analytic:
    """Turn an odd hyperbolic function into its circular twin, -i f(i z)."""

    def circular(z: Complex) -> Complex:
        w = odd(Complex(-z.imag, z.real))
        return Complex(w.imag, -w.real)

    return circular


def _halve_if_large(x: Value) -> tuple[Value, Value]:
    """exp(x) may overflow where its product with a sine does not, so it comes as two factors."""
    large = abs(x) > by_width(x, 80, 700)
    return large, large.select(x * 0.5, x)


def exp(z: Complex) -> Complex:
    x, y = z.real, z.imag
    large, part = _halve_if_large(x)
    size = exponential.exp(part)
    rest = large.select(size, 1)
    result = Complex(
        trigonometric.cos(y) * size * rest, (y == 0).select(y, trigonometric.sin(y) * size * rest)
    )
    lost = Complex(size, (x < 0).select((y < 0).select(-size, size), math.nan))
    return where(isinf(x) & ~isfinite(y), lost, result)


@_in_double
def exp2(z: Complex) -> Complex:
    turn = exp(Complex(z.real.like(0), z.imag * LN2))
    size = exponential.exp2(z.real)
    moderate = Complex(size * turn.real, size * turn.imag)
    return where(abs(z.real) < 1000, moderate, exp(Complex(z.real * LN2, z.imag * LN2)))


def expm1(z: Complex) -> Complex:
    """This is NumPy's formula, which gives NaN where a factor is infinite and the other zero."""
    x, y, half_sine = z.real, z.imag, trigonometric.sin(z.imag * 0.5)
    real = exponential.expm1(x) * trigonometric.cos(y) - 2 * half_sine * half_sine
    return Complex(real, exponential.exp(x) * trigonometric.sin(y))


def _hyperbolic(z: Complex, *, odd: bool) -> Complex:
    x, y = z.real, z.imag
    large, part = _halve_if_large(x)
    even_part, odd_part = exponential.cosh(part), exponential.sinh(part)
    rest = large.select(2 * even_part, 1)
    first, second = (odd_part, even_part) if odd else (even_part, odd_part)
    u, v = trigonometric.cos(y) * first * rest, trigonometric.sin(y) * second * rest
    # A factor of zero wins over NaN and infinity, and an infinite size over an unknown angle.
    u = (~isfinite(y) & (isinf(x) | (first == 0))).select(first, u)
    v = (~isfinite(y) & (second == 0)).select(second, v)
    return Complex(u, (y == 0).select(y * copysign(y.like(1), second), v))


sinh = _in_double(lambda z: _hyperbolic(z, odd=True))
cosh = _in_double(lambda z: _hyperbolic(z, odd=False))


@_in_double
def tanh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    t, s = trigonometric.tan(y), exponential.sinh(x)
    secant_squared = t.fma(t, 1)
    bottom = secant_squared * s * s + 1
    near = Complex(secant_squared * floats.sqrt(s.fma(s, 1)) * s / bottom, t / bottom)
    near = Complex((x == 0).select(x, near.real), (y == 0).select(y, near.imag))
    fading = isinf(x).select(
        copysign(y.like(0), isfinite(y).select(t, y)), t / secant_squared / s / s
    )
    far = Complex(copysign(x.like(1), x), fading)
    return where(isinf(x) | ((abs(x) > 22) & isfinite(y)), far, near)


def _rescale(z: Complex) -> tuple[Complex, Value]:
    """Return z * 4**n and n, such that the modulus neither overflows nor is subnormal."""
    size = abs(z.real) + abs(z.imag)
    large, small = size > _HUGE, size < 1 / _HUGE
    scale = large.select(0.25, small.select(4.0**30, size.like(1)))
    n = large.select(-1, small.select(30, size.like(0)))
    return Complex(z.real * scale, z.imag * scale), n


def _sqrt(z: Complex) -> Complex:
    x, y = z.real, z.imag
    scaled, n = _rescale(z)
    root = floats.sqrt((abs(scaled.real) + complexes.absolute(scaled)) * 0.5)
    root = root * (n < 0).select(2, (n > 0).select(2.0**-30, n.like(1)))
    other = (root == 0).select(0, abs(y) / (2 * root))
    result = where(x < 0, Complex(other, copysign(root, y)), Complex(root, copysign(other, y)))
    return where(isinf(y), Complex(abs(y), y), result)


def _log_modulus(z: Complex) -> Value:
    scaled, n = _rescale(z)
    return n.fma(-2 * LN2, logarithmic.log(complexes.absolute(scaled)))


def _log(z: Complex) -> Complex:
    x, y = abs(z.real), abs(z.imag)
    large, small = (x > y).select(x, y), (x > y).select(y, x)
    excess = small.fma(small, (large - 1) * (large + 1))  # |z|**2 - 1
    size = (abs(excess) < 0.5).select(logarithmic.log1p(excess) * 0.5, _log_modulus(z))
    return Complex(size, atan2(z.imag, z.real))


sqrt, log = _in_double(_sqrt), _in_double(_log)


def _log_to_base(base: float) -> Analytic:
    def scaled(z: Complex) -> Complex:
        w = _log(z)
        return Complex(w.real / math.log(base), w.imag / math.log(base))

    return _in_double(scaled)


log2, log10 = _log_to_base(2), _log_to_base(10)


@_in_double
def log1p(z: Complex) -> Complex:
    x, y = z.real, z.imag
    excess = y.fma(y, x * (x + 2))
    near = logarithmic.log1p(excess) * 0.5
    return Complex(
        (abs(excess) < 0.5).select(near, _log_modulus(Complex(x + 1, y))), atan2(y, x + 1)
    )


def _is_huge(z: Complex) -> Value:
    return (abs(z.real) > _HUGE) | (abs(z.imag) > _HUGE)


def _arc_parts(z: Complex) -> tuple[Complex, Complex, Value]:
    """Return sqrt(1 - z), sqrt(1 + z), and the imaginary part of asin(z)."""
    below, above = _sqrt(Complex(1 - z.real, -z.imag)), _sqrt(Complex(1 + z.real, z.imag))
    height = logarithmic.asinh(below.real * above.imag - below.imag * above.real)
    return below, above, copysign(_is_huge(z).select(_log_modulus(z) + LN2, height), z.imag)


@_in_double
def asin(z: Complex) -> Complex:
    below, above, height = _arc_parts(z)
    run = _is_huge(z).select(abs(z.imag), below.real * above.real - below.imag * above.imag)
    return Complex((z.real == 0).select(z.real, atan2(z.real, run)), height)


@_in_double
def acos(z: Complex) -> Complex:
    below, above, height = _arc_parts(z)
    huge = _is_huge(z)
    angle = atan2(huge.select(abs(z.imag), below.real), huge.select(z.real, above.real))
    return Complex((z.real == 0).select(math.pi / 2, huge.select(angle, 2 * angle)), -height)


def acosh(z: Complex) -> Complex:
    w = acos(z)
    return Complex(abs(w.imag), (floats.signbit(z.imag) & ~isnan(z.imag)).select(-w.real, w.real))


@_in_double
def atanh(z: Complex) -> Complex:
    x, y, huge = abs(z.real), z.imag, _is_huge(z)
    gap = 1 - x
    size = logarithmic.log1p(4 * x / y.fma(y, gap * gap)) * 0.25
    at_pole = (x == 1) & (abs(y) < 1 / _HUGE)
    size = at_pole.select((LN2 - logarithmic.log(abs(y))) * 0.5, size)
    half = hypot(x * 0.5, y * 0.5)
    size = (isinf(half) | (x == 0)).select(0, huge.select(x * 0.25 / half / half, size))
    angle = atan2(2 * y, gap * (1 + x) - y * y) * 0.5
    angle = (huge & ~isnan(half) & ~isnan(y)).select(copysign(y.like(math.pi / 2), y), angle)
    return Complex(copysign(size, z.real), angle)


sin, tan, asinh, atan = map(_rotated, (sinh, tanh, asin, atanh))


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.imag, z.real))


def _product_power(z: Complex, exponent: Value) -> Complex:
    """Multiply out whole exponents that differ from lane to lane."""
    left = (abs(exponent) < 100).select(abs(exponent), 0).convert("fptosi", np.dtype(np.int32))
    result, started = like(z, 1, 0), left < 0
    for bit in range(_PRODUCT_POWERS.stop.bit_length()):
        used = left & (1 << bit) != 0
        result = where(used, where(started, multiply(result, z), z), result)
        z, started = multiply(z, z), started | used
    return where(exponent < 0, complexes.divide(like(z, 1, 0), result), result)


def _with_zero_cases(z: Complex, w: Complex, result: Complex) -> Complex:
    zero = like(z, 0, 0)
    of_zero = where(w.real > 0, zero, like(z, math.nan, math.nan))
    result = where(complexes.equal(z, zero), of_zero, result)
    return where(complexes.equal(w, zero), like(z, 1, 0), result)


@_in_double
def _general_power(z: Complex, w: Complex) -> Complex:
    whole = (w.imag == 0) & (floats.floor(w.real) == w.real) & (abs(w.real) < 100)
    return where(whole, _product_power(z, w.real), exp(multiply(w, _log(z))))


def power(z: Complex, w: Complex) -> Complex:
    return _with_zero_cases(z, w, _general_power(z, w))


def power_or_root(z: Complex, w: Complex) -> Complex:
    result, is_root = power(z, w), complexes.equal(w, like(w, 0.5, 0))
    real = rarely(is_root.any(), result.real, lambda: is_root.select(sqrt(z).real, result.real))
    imag = rarely(is_root.any(), result.imag, lambda: is_root.select(sqrt(z).imag, result.imag))
    return Complex(real, imag)

"""Arithmetic and comparisons on complex numbers."""

import math

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Complex, Value
from lazyarr.cpu.math import floats
from lazyarr.cpu.math.real_powers import hypot


def where(condition: Value, z: Complex, w: Complex) -> Complex:
    return Complex(condition.select(z.real, w.real), condition.select(z.imag, w.imag))


def like(z: Complex, real: float, imag: float) -> Complex:
    return Complex(z.real.like(real), z.real.like(imag))


def add(z: Complex, w: Complex) -> Complex:
    return Complex(z.real + w.real, z.imag + w.imag)


def subtract(z: Complex, w: Complex) -> Complex:
    return Complex(z.real - w.real, z.imag - w.imag)


def multiply(z: Complex, w: Complex) -> Complex:
    return Complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def fused_multiply(z: Complex, w: Complex) -> Complex:
    """Round as NumPy's loop over contiguous arrays does, on this kind of CPU."""
    if not host().fma:
        return multiply(z, w)
    return Complex(
        z.real.intrinsic("fma", w.real, -(z.imag * w.imag)),
        z.real.intrinsic("fma", w.imag, z.imag * w.real),
    )


def divide(z: Complex, w: Complex) -> Complex:
    """Use Smith's method, which scales by the larger part of `w`, rounding as NumPy does."""
    flat = abs(w.real) >= abs(w.imag)
    large, small = flat.select(w.real, w.imag), flat.select(w.imag, w.real)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real, imag = z.real * ratio, z.imag * ratio
    top = where(flat, Complex(z.real + imag, z.imag - real), Complex(real + z.imag, imag - z.real))
    by_zero = flat & (large == 0)
    top, scale = where(by_zero, z, top), by_zero.select(math.inf, scale)
    return Complex(top.real * scale, top.imag * scale)


def negative(z: Complex) -> Complex:
    return Complex(-z.real, -z.imag)


def conj(z: Complex) -> Complex:
    return Complex(z.real, -z.imag)


def absolute(z: Complex) -> Value:
    return hypot(z.real, z.imag)


def sign(z: Complex) -> Complex:
    size = absolute(z)
    x, y = z.real, z.imag
    axis = Complex(*(floats.isinf(t).select(floats.sign(t), 0) for t in (x, y)))
    result = where(size == 0, like(z, 0, 0), where(isinf(z), axis, Complex(x / size, y / size)))
    return where(floats.isinf(x) & floats.isinf(y), like(z, math.nan, math.nan), result)


def isnan(z: Complex) -> Value:
    return floats.isnan(z.real) | floats.isnan(z.imag)


def isinf(z: Complex) -> Value:
    return floats.isinf(z.real) | floats.isinf(z.imag)


def isfinite(z: Complex) -> Value:
    return floats.isfinite(z.real) & floats.isfinite(z.imag)


def equal(z: Complex, w: Complex) -> Value:
    return (z.real == w.real) & (z.imag == w.imag)


def less(z: Complex, w: Complex) -> Value:
    """Order by real part and then by imaginary part."""
    ordered = ~(floats.isnan(z.imag) | floats.isnan(w.imag))
    return ((z.real < w.real) & ordered) | ((z.real == w.real) & (z.imag < w.imag))


def less_equal(z: Complex, w: Complex) -> Value:
    return less(z, w) | equal(z, w)


def maximum(z: Complex, w: Complex) -> Complex:
    return where(isnan(z) | less_equal(w, z), z, w)


def minimum(z: Complex, w: Complex) -> Complex:
    return where(isnan(z) | less_equal(z, w), z, w)

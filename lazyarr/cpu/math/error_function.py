"""erf and erfc, each as one formula for the whole line, so that no lane takes a branch."""

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math import coefficients
from lazyarr.cpu.math.exponential import one_minus_exp, scaled_exp_of_sum
from lazyarr.cpu.math.floats import (
    at_most,
    by_width,
    from_bits,
    polynomial,
    to_bits,
    with_sign_of,
)

_SHIFT = 64  # keeps the Gaussian from underflowing before erfc's last division


def erf(x: Value) -> Value:
    size = at_most(abs(x), by_width(x, 4, 6))
    exponent = size.fma(polynomial(size, by_width(x, *coefficients.ERF)), size)
    return with_sign_of(one_minus_exp(-exponent), x)


def _gaussian(x: Value) -> Value:
    """Return exp(-x**2) * 2**_SHIFT, with the part of the square that rounding loses."""
    square = x * x
    if host().fma:
        return scaled_exp_of_sum(-square, (-x).fma(x, square), _SHIFT)
    head = from_bits(to_bits(x) & (-1 << by_width(x, 12, 27)))  # short enough to square exactly
    lost = (square - head * head) - (x - head) * (x + head)
    return scaled_exp_of_sum(-square, lost, _SHIFT)


def erfc(x: Value) -> Value:
    size = at_most(abs(x), by_width(x, 10.1, 27.3))
    w = size / (size + by_width(x, 2, 4))
    excess = w * polynomial(w - 0.5, by_width(x, *coefficients.ERFC))
    gaussian = _gaussian(size)
    tail = gaussian.fma(excess, gaussian) / size.fma(1.75 * 2.0**_SHIFT, 2.0**_SHIFT)
    return (x < 0).select(2 - tail, tail)

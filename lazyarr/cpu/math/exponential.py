"""Exponentials and hyperbolic functions. Each writes x = k log(2) + r with r small."""

import math

from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math import coefficients
from lazyarr.cpu.math.floats import (
    at_least,
    at_most,
    by_width,
    clamp,
    exponent_bias,
    from_bits,
    polynomial,
    power_of_two,
    round_product,
    to_bits,
    with_sign_of,
)
from lazyarr.cpu.math.lanes import rarely

LN2 = math.log(2)
# log(2) in two parts, the first so short that its product with any exponent is exact.
LN2_PARTS = (0.693145751953125, 1.4286068203094173e-06), (0.6931471805598903, 5.497923018708371e-14)
_EXPONENTS = (-105, 89), (-746, 710)  # beyond these, exp is zero or infinite
_NEGLIGIBLE = 2.0**-60  # below this, x is its own expm1 and sinh


def _reduce(x: Value, bias: int, limit: float | None = None) -> tuple[Value, Value]:
    """Return r, and bits that end in k + bias. What `x` has beyond a `limit` is left in r."""
    high, low = by_width(x, *LN2_PARTS)
    k, bits = round_product(x if limit is None else at_most(x, limit), 1 / LN2, bias)
    return k.fma(-low, k.fma(-high, x)), bits


def _scale(x: Value, twice_biased: Value) -> Value:
    """Multiply by 2**k in two steps, so that results overflow and underflow as they should."""
    half = to_bits(twice_biased, "u") >> 1
    return x * power_of_two(half) * power_of_two(twice_biased - half.bitcast(twice_biased.dtype))


def _clamp_exponent(x: Value) -> Value:
    return clamp(x, *by_width(x, *_EXPONENTS))


def exp(x: Value) -> Value:
    if x.lanes > 1:
        return _exp_anywhere(x)
    # The same bits sooner: a branch takes the clamp and the second scaling off a scalar's path.
    r, bits = _reduce(x, exponent_bias(x))
    usual = polynomial(r, (1, *by_width(x, *coefficients.EXP))) * power_of_two(bits)
    return rarely((~(abs(x) < by_width(x, 85, 700))).any(), usual, lambda: _exp_anywhere(x))


def _exp_anywhere(x: Value) -> Value:
    # An infinity stays one in r, and so raises no flag of overflow.
    low, high = by_width(x, *_EXPONENTS)
    r, bits = _reduce(at_least(x, low), 2 * exponent_bias(x), high)
    return _scale(polynomial(r, (1, *by_width(x, *coefficients.EXP))), bits)


def exp2(x: Value) -> Value:
    x = clamp(x, *by_width(x, (-152, 129), (-1077, 1025)))
    k, bits = round_product(x, 1, 2 * exponent_bias(x))
    return _scale(polynomial(x - k, (1, *by_width(x, *coefficients.EXP2))), bits)


def exp_of_sum(x: Value, correction: Value) -> Value:
    """Return exp(x + correction) to under 1 ULP, for a correction beneath x's last bits."""
    high, low = by_width(x, *LN2_PARTS)
    clamped = _clamp_exponent(x)
    k, bits = round_product(clamped, 1 / LN2, 2 * exponent_bias(x))
    head, tail = k.fma(-high, clamped), k.fma(-low, (clamped == x).select(correction, 0))
    r = head + tail
    tail = (r * r).fma(polynomial(r, by_width(x, *coefficients.EXPM1)), tail)
    return _scale(head + tail + 1, bits)


def _expm1_near_zero(r: Value) -> Value:
    return (r * r).fma(polynomial(r, by_width(r, *coefficients.EXPM1)), r)


def scaled_exp_of_sum(x: Value, correction: Value, shift: int) -> Value:
    """Return exp(x + correction) * 2**shift more cheaply, where that is a normal number."""
    high, low = by_width(x, *LN2_PARTS)
    k, bits = round_product(x, 1 / LN2, exponent_bias(x) + shift)
    scale = power_of_two(bits)
    return scale.fma(_expm1_near_zero(k.fma(-high, x) + k.fma(-low, correction)), scale)


def expm1(x: Value) -> Value:
    # Half the result is found first, since 2**k may overflow when the result does not.
    r, bits = _reduce(clamp(x, -40, by_width(x, 89, 710)), exponent_bias(x) - 1)
    scale = power_of_two(bits)
    half = scale.fma(_expm1_near_zero(r), scale - 0.5)
    return (abs(x) < _NEGLIGIBLE).select(x, half + half)


def one_minus_exp(x: Value) -> Value:
    """Return 1 - exp(x) for -80 < x <= 0, where an error in log(2) hardly shows."""
    k, bits = round_product(x, 1 / LN2, exponent_bias(x))
    scale = power_of_two(bits)
    return (-scale).fma(_expm1_near_zero(k.fma(-LN2, x)), 1 - scale)


def tanh(x: Value) -> Value:
    """Use the addition formula on k log(2) / 2 and r, which leaves one division in all."""
    size = at_most(abs(x), by_width(x, 10, 20))
    k, bits = round_product(size, 2 / LN2, exponent_bias(x) - 1)
    r = k.fma(-LN2 / 2, size)
    r_coth = polynomial(r * r, (1, *by_width(x, *coefficients.COTH)))
    growth, both = power_of_two(bits) - 0.5, r_coth + r
    return with_sign_of(growth.fma(both, r) / growth.fma(both, r_coth), x)


def _hyperbolic(x: Value, *, odd: bool) -> Value:
    """Return sinh or cosh of |x| by the addition formula, halved until the last step."""
    r, bits = _reduce(at_most(abs(x), by_width(x, 89.5, 710.6)), exponent_bias(x) - 2)
    rising = power_of_two(bits)
    falling = from_bits(at_least(to_bits(x.like(1 / 16)) + to_bits(x.like(1)) - to_bits(rising), 0))
    main, other = rising + falling, rising - falling
    if odd:
        main, other = other, main
    square = r * r
    sinh_r = (r * square).fma(polynomial(square, by_width(x, *coefficients.SINH)), r)
    cosh_r_less_one = square * polynomial(square, by_width(x, *coefficients.COSH))
    half = other.fma(sinh_r, main * cosh_r_less_one) + main
    return half + half


def sinh(x: Value) -> Value:
    return (abs(x) < _NEGLIGIBLE).select(x, with_sign_of(_hyperbolic(x, odd=True), x))


def cosh(x: Value) -> Value:
    return _hyperbolic(x, odd=False)

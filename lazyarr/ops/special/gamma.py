"""The gamma function, and the derivatives of its logarithm.

Each shifts its argument up by ten, where Stirling's series is exact to double precision, and
reflects negative arguments.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import polynomial as polynomials

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.node import Node, Op
from lazyarr.ops.elementwise import (
    ADD,
    COPYSIGN,
    MULTIPLY,
    POW,
    ROUND,
    SIN,
    TAN,
    Elementwise,
)
from lazyarr.ops.movement import all_batched
from lazyarr.ops.special.formula import by_slopes, formula, in_double, polynomial
from lazyarr.ops.terms import Term, apply, exp, log, log1p, minimum, where

SHIFT = 10
MAX_ORDER = 170
"""Beyond it, the factorial in `polygamma` overflows."""

# The Bernoulli numbers, each with its index.
BERNOULLI = {
    2: 1 / 6,
    4: -1 / 30,
    6: 1 / 42,
    8: -1 / 30,
    10: 5 / 66,
    12: -691 / 2730,
    14: 7 / 6,
    16: -3617 / 510,
}
# The positive zero of digamma, and what float64 cannot hold of it.
_ROOT, _ROOT_REST = 1.4616321449683622, 9.549995429965697e-17


def stirling_rest(x: Term) -> Term:
    """Return `gammaln(x) - (x - 1/2) log(x) + x - log(2 pi) / 2`, for `x >= SHIFT`."""
    r = 1 / x
    return r * polynomial([b / (k * (k - 1)) for k, b in BERNOULLI.items()], r * r)


def is_pole(x: Term) -> Term:
    return (x <= 0) & x.equals(apply(ROUND, x))


def _cot_pi(x: Term) -> Term:
    """Return cot(pi x), with its zeros and poles exactly in place."""
    fraction = x - apply(ROUND, x)
    size = abs(fraction)
    tangent = apply(TAN, math.pi * minimum(size, 0.5 - size))
    return apply(COPYSIGN, where(size < 0.25, 1 / tangent, tangent), fraction)


def _gamma(x: Term) -> Term:
    size = minimum(abs(x), 200)
    is_small = size < SHIFT
    y = where(is_small, size + SHIFT, size)
    lost = where(is_small, size - (y - SHIFT), 0)  # in rounding y
    # The power alone would overflow before gamma(y) does, so it comes in two halves.
    half = apply(POW, y, 0.5 * y - 0.25)
    rest = half * exp(-y) * exp(stirling_rest(y) + lost * log(y)) * math.sqrt(2 * math.pi)
    rising = polynomial(polynomials.polyfromroots(range(-1, -SHIFT, -1)).tolist(), size)
    rest = rest / where(is_small, rising, 1)
    # Now half * rest is gamma(size + 1) where size is small, and gamma(size) elsewhere.
    nearest = apply(ROUND, x)
    positive = half * rest / where(is_small, x, 1)
    positive = where(x.equals(nearest), apply(ROUND, positive), positive)
    is_even = (0.5 * nearest).equals(apply(ROUND, 0.5 * nearest))
    sine = apply(SIN, math.pi * (x - nearest))
    negative = where(is_even, math.pi, -math.pi) / (sine * where(is_small, 1, size)) / half / rest
    return where(x < 0, where(is_pole(x), math.nan, negative), positive)


def _digamma(x: Term) -> Term:
    """Sum `digamma(x) - digamma(root)` from terms of one sign, so that nothing cancels."""
    y = where(x < 0, 1 - x, x)
    bounded = minimum(y, 1e20)
    # The terms 1 / ((y + k) (root + k)) of the shift, over their common denominator.
    poles = -np.arange(SHIFT)
    top = sum(polynomials.polyfromroots(np.delete(poles, k)) / (_ROOT + k) for k in range(SHIFT))
    bottom = bounded * polynomial(polynomials.polyfromroots(poles[1:]).tolist(), bounded)
    shift = polynomial(np.asarray(top).tolist(), bounded) / bottom
    # log(z) - digamma(z) is a series in 1 / z. This is its divided difference.
    series = [0, 0.5, *(c for k, b in BERNOULLI.items() for c in (b / k, 0))]
    r, r_root = 1 / (bounded + SHIFT), 1 / (_ROOT + SHIFT)
    divided = polynomial(polynomials.polydiv(series, [-r_root, 1])[0].tolist(), r) * r * r_root
    value = (bounded - _ROOT - _ROOT_REST) * (shift + divided)
    value = value + log1p((y - _ROOT - _ROOT_REST) * r_root)
    cotangent = _cot_pi(where(x < 0, x, 0.25))  # a positive whole number raises no flag
    return where(x < 0, where(is_pole(x), math.nan, value - math.pi * cotangent), value)


def _power(x: Term, n: int) -> Term:
    return x * x if n == 2 else x if n == 1 else x * x * x if n == 3 else apply(POW, x, n)


def _polygamma(x: Term, *, order: int) -> Term:
    if order == 0:
        return _digamma(x)
    y, s = where(x < 0, 1 - x, x), order + 1
    # Hurwitz's zeta(s, y), by the Euler-Maclaurin formula.
    r = 1 / (y + SHIFT)
    series = [b * math.comb(order + k - 1, k) / order for k, b in BERNOULLI.items()]
    zeta = _power(r, order) * (1 / order + r * (0.5 + r * polynomial(series, r * r)))
    for k in reversed(range(SHIFT)):
        zeta = zeta + (1 / _power(y + k, s) if s < 4 else _power(y + k, -s))
    # The sum of (x + k)**-s over all integers k is a polynomial in cot(pi x).
    coefficients = np.array([0, math.pi])
    for k in range(1, s):
        derivative = polynomials.polyder(coefficients)
        coefficients = polynomials.polymul([1, 0, 1], derivative) * math.pi / k
    both_ways = polynomial(coefficients.tolist(), _cot_pi(x))
    zeta = where(is_pole(x), math.inf, where(x < 0, both_ways - (-1) ** s * zeta, zeta))
    return zeta * math.copysign(math.factorial(order), (-1) ** s)


POLYGAMMA: Elementwise = formula(
    "polygamma",
    in_double(_polygamma),
    by_slopes(lambda out, x, *, order: apply(POLYGAMMA, x, order=order + 1)),
    cost=150,
)


def digamma(x: Term) -> Term:
    return apply(POLYGAMMA, x, order=0)


def _divided_difference(coefficients: Sequence[float], u: Term, v: Term) -> Term:
    """Return `(p(u) - p(v)) / (u - v)` for a polynomial, given its constant term first."""
    value: Any = coefficients[-1]
    divided: Any = value
    for coefficient in coefficients[-2:0:-1]:
        value = value * u + coefficient
        divided = divided * v + value
    return divided  # type: ignore[no-any-return]


def _polygamma_rise(x: Term, step: Term, *, order: int) -> Term:
    """Return `polygamma(x + step) - polygamma(x)`, term by term so that a small step survives."""
    rise: Any = 0.0
    for k in range(SHIFT):
        u, v = 1 / (x + k), 1 / (x + step + k)
        rise = rise + step * v * u * _divided_difference([0] * (order + 1) + [1], u, v)
    u, v = 1 / (x + SHIFT), 1 / (x + step + SHIFT)
    series = [0.0] * order + [1 / order if order else 0, 0.5]
    series += [
        c for k, b in BERNOULLI.items() for c in (b * math.comb(order + k, k) / (order + k), 0)
    ]
    rise = rise + step * v * u * _divided_difference(series[:-1], u, v)
    rise = rise * float((-1) ** order * math.factorial(order)) if order else rise + log1p(step * u)
    plain = _polygamma(x + step, order=order) - _polygamma(x, order=order)
    return where(abs(step) < 0.5 * x, rise, plain)


POLYGAMMA_RISE: Elementwise = formula(
    "polygamma_rise",
    in_double(_polygamma_rise),
    by_slopes(
        lambda y, x, step, *, order: apply(POLYGAMMA_RISE, x, step, order=order + 1),
        lambda y, x, step, *, order: apply(POLYGAMMA, x + step, order=order + 1),
    ),
    cost=450,
)


def digamma_rise(x: Term, step: Term) -> Term:
    """Return `digamma(x + step) - digamma(x)`."""
    return apply(POLYGAMMA_RISE, x, step, order=0)


GAMMA = formula("gamma", in_double(_gamma), by_slopes(lambda y, x: y * digamma(x)), cost=250)


def checked_order(order: float) -> int:
    if not 0 <= order <= MAX_ORDER or order != int(order):
        raise ValueError(f"polygamma's order must be an integer from 0 to {MAX_ORDER}, not {order}")
    return int(order)


def _polygammas(orders: NDArray, x: NDArray) -> NDArray:
    result = np.empty(x.shape, x.dtype)
    for order in np.unique(orders):
        chosen = orders == order
        result[chosen] = POLYGAMMA.numpy(x[chosen], order=checked_order(order))
    return result


def _polygammas_jvp(
    tangents: Sequence[Node | None], out: Node, orders: Node, x: Node
) -> Node | None:
    return tangents[1] and MULTIPLY(tangents[1], POLYGAMMAS(ADD(orders, 1), x))


# `polygamma` with an array of orders.
POLYGAMMAS: Op = Op(
    name="polygammas",
    infer=lambda orders, x: x.spec,
    numpy=_polygammas,
    jvp=_polygammas_jvp,
    batch=lambda batched, *inputs: POLYGAMMAS(*all_batched(batched, inputs)),
    fallible=True,
    mapped_axes=lambda call, position: range(call.ndim),
)

"""Special functions that are short formulas in the others."""

import math
from typing import Any

from lazyarr.ops.elementwise import EXPM1, GAMMALN, POW, ROUND, SIN, STOP_GRADIENT
from lazyarr.ops.special.beta import BETALN
from lazyarr.ops.special.formula import by_slopes, formula, in_double, polynomial
from lazyarr.ops.special.gamma import BERNOULLI, GAMMA, SHIFT, is_pole
from lazyarr.ops.special.logistic import REL_ENTR
from lazyarr.ops.special.normal import NDTRI
from lazyarr.ops.terms import Term, apply, exp, isnan, log, log1p, sqrt, where

_EULER = 0.5772156649015329


def _is_whole(x: Term) -> Term:
    return x.equals(apply(ROUND, x))


def gammasgn(x: Term) -> Term:
    half = 0.5 * x
    is_negative = (half < apply(ROUND, half)) & (x < 0) | (x.equals(0) & (1 / x < 0))
    sign = where(is_negative, -1.0, 1.0).astype(x.dtype)
    return where(isnan(x) | (is_pole(x) & (x < 0)), math.nan, sign)


def _sign(x: Term) -> Term:
    return where(is_pole(x), 1, gammasgn(x))


def rgamma(x: Term) -> Term:
    """The reflection has the zeros at the poles, with their slopes."""
    nearest = apply(ROUND, x)
    sine = apply(SIN, math.pi * (x - nearest)) * where(_is_whole(0.5 * nearest), 1.0, -1.0)
    reflected = where(is_pole(x) & (x < -170), 0, sine * apply(GAMMA, 1 - x) / math.pi)
    return where(x < 0.5, reflected, 1 / apply(GAMMA, x))


def beta(a: Term, b: Term) -> Term:
    return _sign(a) * _sign(b) * _sign(a + b) * exp(apply(BETALN, a, b))


def _rounded(value: Term, is_whole: Term) -> Term:
    """Take the rounding errors from a whole number, and leave its slope."""
    error = where(is_whole & (abs(value) < 2**52), apply(ROUND, value) - value, 0)
    return value + apply(STOP_GRADIENT, error)


def binom(n: Term, k: Term) -> Term:
    value = _rounded(1 / ((n + 1) * beta(n - k + 1, k + 1)), _is_whole(n) & _is_whole(k))
    return value * where(is_pole(n + 1), math.nan, 1.0)


def poch(z: Term, m: Term) -> Term:
    # The difference of two large logarithms would cancel, which `betaln` avoids.
    size = abs(m)
    by_beta = apply(GAMMALN, size) - apply(BETALN, where(m < 0, z + m, z), size)
    is_large = (z > SHIFT) & (z + m > SHIFT) & (size > 1e-3)
    plain = apply(GAMMALN, z + m) - apply(GAMMALN, z)
    value = _sign(z) * _sign(z + m) * exp(where(is_large, where(m < 0, -by_beta, by_beta), plain))
    # Two poles cancel, and leave the same product with each factor negated.
    mirrored = exp(apply(GAMMALN, 1 - z) - apply(GAMMALN, 1 - z - m))
    mirrored = apply(STOP_GRADIENT, mirrored * where(_is_whole(0.5 * m), 1.0, -1.0))
    value = where(is_pole(z) & is_pole(z + m), mirrored + _without_slope(z + m), value)
    return _rounded(value, _is_whole(z) & _is_whole(m) & (m >= 0))


def _without_slope(x: Term) -> Term:
    return apply(_WITHOUT_SLOPE, x)


_WITHOUT_SLOPE = formula("without_slope", lambda x: x - x, by_slopes(lambda y, x: y + math.nan), 1)


def exprel(x: Term) -> Term:
    """The series keeps the slopes exact near zero."""
    series = polynomial([1 / math.factorial(k + 1) for k in range(18)], x)
    return where(abs(x) < 0.5, series, where(x.equals(math.inf), x, apply(EXPM1, x) / x))


def _boxcox(logarithm: Term, power: Term) -> Term:
    product = power * logarithm
    far = where(power.equals(0), logarithm, apply(EXPM1, product) / power)
    return where(abs(product) < 0.5, logarithm * exprel(product), far)


def boxcox(x: Term, power: Term) -> Term:
    return _boxcox(log(x), power)


def boxcox1p(x: Term, power: Term) -> Term:
    return _boxcox(log1p(x), power)


def _log_of_inverse_boxcox(y: Term, power: Term) -> Term:
    product = power * y
    series = y * polynomial([(-1) ** k / (k + 1) for k in range(18)], product)
    return where(abs(product) < 0.1, series, where(power.equals(0), y, log1p(product) / power))


def inv_boxcox(y: Term, power: Term) -> Term:
    return exp(_log_of_inverse_boxcox(y, power))


def inv_boxcox1p(y: Term, power: Term) -> Term:
    return apply(EXPM1, _log_of_inverse_boxcox(y, power))


def erfcinv(y: Term) -> Term:
    return apply(NDTRI, 0.5 * y) * -math.sqrt(0.5)


def kl_div(x: Term, y: Term) -> Term:
    entropy = apply(REL_ENTR, x, y)
    return where((x < 0) | (y < 0) | ((x > 0) & y.equals(0)), entropy, entropy - x + y)


def huber(delta: Term, r: Term) -> Term:
    value = where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return where(delta < 0, math.inf, value)


def pseudo_huber(delta: Term, r: Term) -> Term:
    ratio = r / delta
    value = where(delta.equals(0), 0, r * r / (sqrt(1 + ratio * ratio) + 1))
    return where(delta < 0, math.inf, value)


def _hurwitz(s: Term, q: Term) -> Term:
    """By the Euler-Maclaurin formula."""
    far = q + 2 * SHIFT
    tail, rising = far / (s - 1) + 0.5, s / far
    for k, number in BERNOULLI.items():
        tail = tail + rising * (number / math.factorial(k))
        rising = rising * (s + (k - 1)) * (s + k) / (far * far)
    value = tail * apply(POW, far, -s)
    for k in reversed(range(2 * SHIFT)):
        value = value + apply(POW, q + k, -s)
    return where(s.equals(1), math.inf, value)


def hurwitz_zeta(s: Term, q: Term) -> Term:
    return _hurwitz(s, q) * where((s >= 1) & (q > 0), 1.0, math.nan)


def riemann_zeta(s: Term) -> Term:
    is_mirrored = s < -0.5
    value = _hurwitz(where(is_mirrored, 1 - s, s), where(is_mirrored, 1.0, 1.0))
    factor = apply(POW, 2 * math.pi, s) * apply(SIN, math.pi / 2 * s) * apply(GAMMA, 1 - s)
    return where(is_mirrored, factor / math.pi * value, value)


def _expi(x: Term) -> Term:
    series: Any = 1.0
    for k in range(120, 1, -1):
        series = 1 + series * x * ((k - 1) / k**2)
    fraction: Any = 0.0
    for k in range(60, 0, -1):
        fraction = k * k / (2 * k + 1 - x - fraction)
    asymptotic = polynomial([float(math.factorial(k)) for k in range(40)], 1 / x)
    far = where(
        x < 0, -exp(x) / (1 - x - fraction), where(x > 1e3, x * math.inf, exp(x) / x * asymptotic)
    )
    return where((x > -2) & (x < 40), _EULER + log(abs(x)) + x * series, far)


EXPI = formula("expi", in_double(_expi), by_slopes(lambda y, x: exp(x) / x), cost=900)


def exp1(x: Term) -> Term:
    return -apply(EXPI, -x) * where(x < 0, math.nan, 1.0)

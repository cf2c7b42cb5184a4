"""The distribution functions of the gamma and Student's t distributions.

Both are straight-line formulas, so they fuse and have every derivative. A continued fraction of
fixed depth covers small parameters and the far tails. For large parameters, a change of variable
turns the density into a Gaussian times a slowly varying factor (Temme's method).
"""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from lazyarr.ops.elementwise import ERFC, EXPM1, GAMMALN, HYPOT, POW
from lazyarr.ops.special.formula import derivative, family, polynomial
from lazyarr.ops.special.gamma import SHIFT, stirling_rest
from lazyarr.ops.terms import Term, apply, exp, isinf, isnan, log, log1p, minimum, sqrt, where

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
# From these parameters on, Temme's series are exact to double precision.
_LARGE_SHAPE, _LARGE_FREEDOM = 12, 20
# The Taylor series of (1 / gamma(1 + a) - 1) / a, for a < 1/2.
_INVERSE_GAMMA = (
    0.5772156649015329,
    -0.6558780715202539,
    -0.04200263503409524,
    0.16653861138229148,
    -0.04219773455554433,
    -0.009621971527876973,
    0.0072189432466631,
    -0.0011651675918590652,
    -0.00021524167411495098,
    0.0001280502823881162,
    -2.013485478078824e-05,
    -1.2504934821426706e-06,
    1.133027231981696e-06,
    -2.056338416977607e-07,
    6.116095104481416e-09,
    5.002007644469223e-09,
    -1.18127457048702e-09,
    1.0434267116911005e-10,
    7.782263439905071e-12,
)


def log_excess(x: Term, logarithm: Term) -> Term:
    """Return `(x - logarithm) / x**2` without cancelling, where `logarithm` is `log1p(x)`."""
    r = 1 / (2 + x)
    s = x * r  # log1p(x) is 2 atanh(s)
    series = r * (1 - 2 * s * r * polynomial([1 / (2 * k + 3) for k in range(13)], s * s))
    return where(abs(s) < 0.25, series, (x - logarithm) / x / x)


def _gaussian_tail(factor: Sequence[float], a: Term, eta: Term, z: Term, sign: Term | int) -> Term:
    """Return the share of `exp(-a t**2 / 2) f(t)` above `eta`, or below it if `sign` is -1.

    `factor` is the Taylor series of `f`, which starts with 1, and `z` is `eta * sqrt(a)`.
    Integrating by parts, from the highest power down, leaves a polynomial and a plain Gaussian.
    """
    inverse = 1 / a
    terms: list[Any] = list(factor[1:])
    for m in reversed(range(len(terms) - 2)):
        if factor[m + 3]:
            terms[m] = terms[m] + (m + 2) * terms[m + 2] * inverse
    rest: Term = polynomial(terms, eta) / (1 + terms[1] * inverse)
    rest = rest * exp(-0.5 * z * z) / (_ROOT_TWO_PI * sqrt(a))
    return 0.5 * apply(ERFC, sign * z * math.sqrt(0.5)) + sign * rest


def _series_power(series: Sequence[Fraction], exponent: Fraction) -> list[float]:
    """Raise a Taylor series that starts with 1 to a power."""
    result = [Fraction(1)]
    for n in range(1, len(series)):
        terms = (((exponent + 1) * k - n) * series[k] * result[n - k] for k in range(1, n + 1))
        result.append(sum(terms, Fraction()) / n)
    return list(map(float, result))


@functools.cache
def _gamma_factor() -> list[float]:
    """Return the series of `t / m`, where `t**2 / 2 = m - log1p(m)`, from `m m' = t (1 + m)`."""
    m = [Fraction(0), Fraction(1)]
    for n in range(2, 30):
        m.append(
            m[n - 1] / (n + 1) - sum((m[k] * m[n + 1 - k] for k in range(2, n)), Fraction()) / 2
        )
    return _series_power(m[1:], Fraction(-1))


@functools.cache
def _student_factor() -> list[float]:
    """Return the series of `t / sqrt(1 - exp(-t**2))`."""
    series = [Fraction((-1) ** k, math.factorial(k + 1)) for k in range(19)]
    return [c for even in _series_power(series, Fraction(-1, 2)) for c in (even, 0.0)][:-1]


def _distance(a: Term, x: Term) -> tuple[Term, Term]:
    """Return `z / sqrt(a)` and `z`, where `x**a exp(-x)` is `exp(-z**2 / 2)` of its peak."""
    m = (x - a) / a
    stretch = sqrt(2 * log_excess(m, log(x / a)))
    return m * stretch, (x - a) / sqrt(a) * stretch


def _peaked(a: Term, z: Term) -> Term:
    """Return `x**a exp(-x) / gamma(a)` for a large `a`."""
    return exp(-0.5 * z * z - stirling_rest(a)) * sqrt(a) / _ROOT_TWO_PI


def _gamma_fraction(a: Term, x: Term, below: Term) -> Term:
    """Return `x**a exp(-x)` over the lower incomplete gamma function if `below`, else the upper."""
    top, fall = where(below, x, a), where(below, 0.0, 1.0)
    start, step = where(below, a - x, x - a + 1), 1 + fall
    depth = 48
    result = start + depth * step
    for k in range(depth, 0, -1):
        result = start + (k - 1) * step + k * ((top - k * fall) / result)
    return result


def _gamma_cdf(upper: bool, a: Term, x: Term) -> Term:
    inverse_gamma = log1p(a * polynomial(_INVERSE_GAMMA, a))
    power = a * log(x) + where(a < 0.5, inverse_gamma, -apply(GAMMALN, a + 1))
    series: Any = 0.0
    for n in range(24, 0, -1):
        series = x * (series + (-1) ** n / math.factorial(n) / (a + n))
    near_zero = exp(power) * a * series + (apply(EXPM1, power) if upper else exp(power))

    (eta, z), below, is_large = _distance(a, x), x < a, a >= _LARGE_SHAPE
    front = where(is_large, _peaked(a, z), a * exp(power - x))
    tail = where(front.equals(0) & (a > 0), 0, front / _gamma_fraction(a, x, below))
    central = _gaussian_tail(_gamma_factor(), a, eta, z, where(below, -1.0, 1.0))
    tail = where(is_large & (abs(eta) < 1), central, tail)
    value = where(below, 1 - tail, tail) if upper else where(below, tail, 1 - tail)
    value = where((a < 2) & (x < 2), -near_zero if upper else near_zero, value)
    limit = where(below, float(upper), float(not upper))
    return _valid_gamma(a, x, where(x.equals(0) | isinf(a) | isinf(x), limit, value))


def _gamma_density(a: Term, x: Term) -> Term:
    bounded = minimum(x, 1e4)
    small = a * exp(-bounded - apply(GAMMALN, a + 1)) * apply(POW, bounded, a - 1)
    front = _peaked(a, _distance(a, x)[1])
    large = where(front > 0, front / x, 0)
    return _valid_gamma(a, x, where(a < _LARGE_SHAPE, small, large))


def _valid_gamma(a: Term, x: Term, value: Term) -> Term:
    valid = (a >= 0) & (x >= 0) & ~(a.equals(x) & (a.equals(0) | isinf(a)))
    return value * where(valid, 1.0, math.nan)  # a product, so that the derivatives are NaN too


def _student_log_peak(df: Term) -> Term:
    """Return the logarithm of the density at zero."""
    a, r = 0.5 * df, 1 / df
    small = apply(GAMMALN, a + 0.5) - apply(GAMMALN, a + 1) + 0.5 * log(0.5 * a)
    large = stirling_rest(a + 0.5) - stirling_rest(a) - 0.5 * r * log_excess(r, log1p(r))
    return where(a < SHIFT, small - 0.5 * math.log(math.pi), large - math.log(_ROOT_TWO_PI))


def _student_logarithm(df: Term, t: Term) -> tuple[Term, Term]:
    """Return `log1p(t**2 / df)`, and `df` times that."""
    q = t * t / df
    value = where(q < 1e100, log1p(q), 2 * log(abs(t)) - log(df))
    return value, where(q < 1, t * t * (1 - q * log_excess(q, value)), df * value)


def _beta_fraction(a: Term, b: Term, x: Term) -> Term:
    """Return `x**a (1 - x)**b / a` over the incomplete beta function, for `x` below the mean."""
    result: Any = 1.0
    for m in range(20, -1, -1):
        middle = a + 2 * m
        odd = (a + b + m) * x / (middle + 1)
        result = 1 - ((a + m) / middle * odd if m else odd) / result
        if m:
            result = 1 + m * (b - m) / middle * x / ((middle - 1) * result)
    return result  # type: ignore[no-any-return]


def _student_cdf(given: Term, t: Term) -> Term:
    df = minimum(given, 1e100)
    logarithm, square = _student_logarithm(df, t)
    sine = abs(t) / apply(HYPOT, t, sqrt(df))
    front = exp(_student_log_peak(df) - 0.5 * square) * sine
    inner = t * t * (df + 2) < 3 * df
    a, b = where(inner, 0.5, 0.5 * df), where(inner, 0.5 * df, 0.5)
    part = front / _beta_fraction(a, b, where(inner, sine * sine, 1 / (1 + t * t / df)))
    tail = where(inner, 0.5 - part * sqrt(df), part / sqrt(df))
    z = where(abs(t) < 1e-100, abs(t), sqrt(square))
    central = _gaussian_tail(_student_factor(), df, z / sqrt(df), z, 1)
    tail = where(isinf(t), 0, where((df >= _LARGE_FREEDOM) & (logarithm < 1), central, tail))
    return where(t < 0, tail, 1 - tail) * where((df > 0) & ~isnan(t), 1.0, math.nan)


def _student_density(given: Term, t: Term) -> Term:
    df = minimum(given, 1e100)
    logarithm, square = _student_logarithm(df, t)
    value = where(isinf(t), 0, exp(_student_log_peak(df) - 0.5 * (square + logarithm)))
    return value * where(df > 0, 1.0, math.nan)


def _partial(
    cdf: Callable[..., Term], density: Callable[..., Term], a: Term, x: Term, orders: Sequence[int]
) -> Term:
    by_a, by_x = orders
    return derivative(density if by_x else cdf, (a, x), (by_a, max(by_x - 1, 0)))


def _gammainc(a: Term, x: Term, *, upper: bool, orders: tuple[int, int]) -> Term:
    value = _partial(functools.partial(_gamma_cdf, upper), _gamma_density, a, x, orders)
    return -value if upper and orders[1] else value


GAMMAINC = family("gammainc", _gammainc, cost=1200)
STDTR = family(
    "stdtr",
    lambda df, t, *, orders: _partial(_student_cdf, _student_density, df, t, orders),
    cost=1200,
)

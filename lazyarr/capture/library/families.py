"""The formulas of SciPy's univariate distributions, in their standard form.

Each takes a point of the support and then the shape parameters, as traced arrays or as constants.
Where SciPy's own underflows or cancels, so does the one here.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import _ufuncs as sc

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import wrap
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.special.beta import BETA_LOG_DENSITY

Formula = Callable[..., Any]
_LOG_PI, _LOG_2, _TURN = math.log(math.pi), math.log(2), 2 * math.pi
_LOG_ROOT_TURN = math.log(_TURN) / 2
_UNDERFLOW = -1075 * _LOG_2


@exact_equality
class Family(NamedTuple):
    """A formula that is None follows from the others."""

    shapes: str
    support: tuple[float, float] | Formula
    logpdf: Formula
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    pdf: Formula | None = None
    valid: Formula | None = None
    """By default, every shape must be positive."""
    is_open: bool = False
    """Whether the support lacks its ends."""


def log_of(share: Any, rest: Any) -> Any:
    """Return the logarithm of a probability, given its complement too."""
    return np.where(share < 0.5, np.log(share), np.log1p(-rest))


def _underflowing(logarithm: Any) -> Any:
    """SciPy takes the logarithm of this density. The slope survives where that is zero."""
    return logarithm + np.where(logarithm < _UNDERFLOW, -np.inf, 0.0)


def _symmetric(shapes: str, logpdf: Formula, cdf: Formula, logcdf: Formula | None = None) -> Family:
    def mirrored(formula: Formula) -> Formula:
        return lambda z, *shapes: formula(-z, *shapes)

    return Family(shapes, _REAL, logpdf, cdf, mirrored(cdf), logcdf, logcdf and mirrored(logcdf))


def _by_hazard(shapes: str, support: Any, logpdf: Formula, logsf: Formula, **more: Any) -> Family:
    return Family(shapes, support, logpdf, lambda *z: -np.expm1(logsf(*z)), logsf=logsf, **more)


def _beta_pdf(*given: Any) -> Any:
    """Unlike the exponential of `logpdf`, it keeps its digits at large shapes."""
    arrays = np.broadcast_arrays(*map(operands.as_array, given))
    return np.exp(wrap(BETA_LOG_DENSITY(*map(operands.as_node, arrays))))


def _normal(z: Any) -> Any:
    return -0.5 * z * z - _LOG_ROOT_TURN


def _gamma(z: Any, a: Any) -> Any:
    return sc.xlogy(a - 1, z) - z - sc.gammaln(a)


def _cauchy(z: Any) -> Any:
    is_far = abs(z) > 1e150  # where the square would overflow
    return -_LOG_PI - np.where(is_far, 2.0, 1.0) * np.log1p(np.where(is_far, abs(z), z * z))


def _logistic(z: Any) -> Any:
    y = np.where(z > 0, -z, z)  # `abs` would lose the curvature at zero
    return y - 2 * np.log1p(np.exp(y))


def _student(z: Any, df: Any) -> Any:
    df = np.minimum(df, 1e100)
    return -sc.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(z * z / df)


def _gennorm_cdf(z: Any, beta: Any) -> Any:
    tail = sc.gammaincc(1 / beta, abs(z) ** beta) / 2
    middle = 0.5 + z * beta / (2 * sc.gamma(1 / beta))  # which has the slope that `abs` loses
    return np.where(z == 0, middle, np.where(z < 0, tail, 1 - tail))


def _log_normal_mass(a: Any, b: Any) -> Any:
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    top = sc.log_ndtr(high)
    ratio = np.where(low == -np.inf, 0.0, np.exp(sc.log_ndtr(low) - top))
    return top + np.log1p(-ratio)


def _truncated(z: Any, a: Any, b: Any) -> Any:
    whole = _log_normal_mass(a, b)
    below, above = _log_normal_mass(a, z) - whole, _log_normal_mass(z, b) - whole
    return np.where(below > -0.1, np.log1p(-np.exp(above)), below)


def _von_mises_cdf(z: Any, kappa: Any) -> Any:
    """Hill's algorithm 518, which counts whole turns."""
    turns = np.round(z / _TURN)
    z, length = z - turns * _TURN, np.floor(29 + kappa / 2 - 100 / (kappa + 5))

    def add_term(sums: Any, n: Any) -> Any:
        ratio = np.where(n < length, kappa / (2 * n + kappa * sums[0]), 0.0)
        return (ratio, ratio * (np.sin(n * z) / n + sums[1])), None

    zeros = np.zeros(np.shape(kappa)), np.zeros(np.broadcast_shapes(np.shape(z), np.shape(kappa)))
    (_, series), _ = dispatch.namespace().scan(add_term, zeros, np.arange(52.0, 0, -1))
    nearly_normal = sc.ndtr(math.sqrt(2 / math.pi) / sc.i0e(kappa) * np.sin(z / 2))
    return turns + np.where(
        kappa < 50, np.clip(0.5 + (z / 2 + series) / np.pi, 0, 1), nearly_normal
    )


def _wrapped_cauchy_cdf(z: Any, c: Any) -> Any:
    return np.arctan2((1 + c) * np.sin(z / 2), (1 - c) * np.cos(z / 2)) / np.pi


def _binomial(k: Any, n: Any, p: Any) -> Any:
    ways = sc.gammaln(n + 1) - (sc.gammaln(k + 1) + sc.gammaln(n - k + 1))
    return ways + sc.xlogy(k, p) + sc.xlog1py(n - k, -p)


def _negative_binomial(k: Any, n: Any, p: Any) -> Any:
    ways = sc.gammaln(n + k) - sc.gammaln(k + 1) - sc.gammaln(n)
    return ways + n * np.log(p) + sc.xlog1py(k, -p)


def _beta_binomial(k: Any, n: Any, a: Any, b: Any) -> Any:
    ways = -np.log(n + 1) - sc.betaln(n - k + 1, k + 1)
    return ways + sc.betaln(k + a, n - k + b) - sc.betaln(a, b)


def _beta_binomial_cdf(k: Any, n: Any, a: Any, b: Any) -> Any:
    def add_term(state: Any) -> Any:
        j, total = state
        return j + 1, total + np.where(j <= k, np.exp(_beta_binomial(j, n, a, b)), 0.0)

    last = np.max(np.where((k < n) & (n < np.inf), k, -1.0), initial=-1.0)
    start = np.float64(0), np.zeros(np.broadcast_shapes(*map(np.shape, (k, n, a, b))))
    total = dispatch.namespace().while_loop(lambda state: state[0] <= last, add_term, start)[1]
    return np.minimum(total, 1)


def _is_count(n: Any) -> Any:
    return (n >= 0) & (np.floor(n) == n)


_REAL, _POSITIVE, _UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)

CONTINUOUS = {
    "beta": Family(
        "a b",
        _UNIT,
        lambda z, a, b: sc.xlog1py(b - 1, -z) + sc.xlogy(a - 1, z) - sc.betaln(a, b),
        lambda z, a, b: sc.betainc(a, b, z),
        lambda z, a, b: sc.betaincc(a, b, z),
        pdf=_beta_pdf,
    ),
    "cauchy": _symmetric("", _cauchy, lambda z: np.arctan2(1, -z) / np.pi),
    "chi2": Family(
        "df",
        _POSITIVE,
        lambda z, df: _gamma(z / 2, df / 2) - _LOG_2,
        lambda z, df: sc.gammainc(df / 2, z / 2),
        lambda z, df: sc.gammaincc(df / 2, z / 2),
    ),
    "expon": _by_hazard("", _POSITIVE, np.negative, np.negative),
    "gamma": Family(
        "a", _POSITIVE, _gamma, lambda z, a: sc.gammainc(a, z), lambda z, a: sc.gammaincc(a, z)
    ),
    "gennorm": _symmetric(
        "beta", lambda z, b: np.log(b / 2) - sc.gammaln(1 / b) - abs(z) ** b, _gennorm_cdf
    ),
    "gumbel_l": _by_hazard("", _REAL, lambda z: z - np.exp(z), lambda z: -np.exp(z)),
    "gumbel_r": Family(
        "",
        _REAL,
        lambda z: -z - np.exp(-z),
        sf=lambda z: -np.expm1(-np.exp(-z)),
        logcdf=lambda z: -np.exp(-z),
    ),
    "halfcauchy": Family(
        "",
        _POSITIVE,
        lambda z: _LOG_2 - _LOG_PI - np.log1p(z * z),
        lambda z: 2 / np.pi * np.arctan(z),
        lambda z: 2 / np.pi * np.arctan2(1, z),
    ),
    "halfnorm": Family(
        "",
        _POSITIVE,
        lambda z: _normal(z) + _LOG_2,
        lambda z: sc.erf(z / math.sqrt(2)),
        lambda z: 2 * sc.ndtr(-z),
    ),
    "invgamma": Family(
        "a",
        _POSITIVE,
        lambda z, a: -(a + 1) * np.log(z) - sc.gammaln(a) - 1 / z,
        lambda z, a: sc.gammaincc(a, 1 / z),
        lambda z, a: sc.gammainc(a, 1 / z),
        is_open=True,
    ),
    "laplace": _symmetric(
        "",
        lambda z: _underflowing(-abs(z) - _LOG_2),
        lambda z: np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2),
    ),
    "logistic": _symmetric("", _logistic, sc.expit, sc.log_expit),
    "lognorm": Family(
        "s",
        _POSITIVE,
        lambda z, s: _normal(np.log(z) / s) - np.log(z) - np.log(s),
        lambda z, s: sc.ndtr(np.log(z) / s),
        lambda z, s: sc.ndtr(-np.log(z) / s),
        lambda z, s: sc.log_ndtr(np.log(z) / s),
        lambda z, s: sc.log_ndtr(-np.log(z) / s),
        is_open=True,
    ),
    "norm": _symmetric("", _normal, sc.ndtr, sc.log_ndtr),
    "pareto": Family(
        "b",
        (1.0, np.inf),
        lambda z, b: _underflowing(np.log(b) - (b + 1) * np.log(z)),
        lambda z, b: 1 - z**-b,
        lambda z, b: z**-b,
    ),
    "t": _symmetric("df", _student, lambda z, df: sc.stdtr(df, z)),
    "truncnorm": Family(
        "a b",
        lambda a, b: (a, b),
        lambda z, a, b: _normal(z) - _log_normal_mass(a, b),
        logcdf=_truncated,
        logsf=lambda z, a, b: _truncated(-z, -b, -a),
        valid=np.less,
    ),
    "uniform": Family("", _UNIT, lambda z: z - z, lambda z: z),
    "vonmises": Family(
        "kappa",
        _REAL,
        lambda z, kappa: -2 * kappa * np.sin(z / 2) ** 2 - np.log(_TURN * sc.i0e(kappa)),
        _von_mises_cdf,
        valid=lambda kappa: kappa >= 0,
    ),
    "weibull_min": _by_hazard(
        "c", _POSITIVE, lambda z, c: np.log(c) + sc.xlogy(c - 1, z) - z**c, lambda z, c: -(z**c)
    ),
    "wrapcauchy": Family(
        "c",
        (0.0, _TURN),
        lambda z, c: np.log((1 - c * c) / (_TURN * (1 + c * c - 2 * c * np.cos(z)))),
        _wrapped_cauchy_cdf,
        valid=lambda c: (c > 0) & (c < 1),
    ),
}

DISCRETE = {
    "bernoulli": Family(
        "p",
        _UNIT,
        lambda k, p: np.log1p(np.where(k == 0, -p, 0.0)) + np.log(np.where(k == 0, 1.0, p)),
        lambda k, p: 1 - p + k,
        lambda k, p: p + k,
        pdf=lambda k, p: np.where(k == 0, 1 - p, p),
        valid=lambda p: (p >= 0) & (p <= 1),
    ),
    "betabinom": Family(
        "n a b",
        lambda n, a, b: (0.0, n),
        _beta_binomial,
        _beta_binomial_cdf,
        valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    ),
    "binom": Family(
        "n p",
        lambda n, p: (0.0, n),
        _binomial,
        lambda k, n, p: sc.betaincc(k + 1, n - k, p),
        lambda k, n, p: sc.betainc(k + 1, n - k, p),
        pdf=lambda k, n, p: _beta_pdf(p, k + 1, n - k + 1) / (n + 1),
        valid=lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
    ),
    "geom": _by_hazard(
        "p",
        (1.0, np.inf),
        lambda k, p: sc.xlog1py(k - 1, -p) + np.log(p),
        lambda k, p: k * np.log1p(-p),
        valid=lambda p: (p > 0) & (p <= 1),
    ),
    "nbinom": Family(
        "n p",
        _POSITIVE,
        _negative_binomial,
        lambda k, n, p: sc.betainc(n, k + 1, p),
        lambda k, n, p: sc.betaincc(n, k + 1, p),
        lambda k, n, p: log_of(sc.betainc(n, k + 1, p), sc.betaincc(n, k + 1, p)),
        pdf=lambda k, n, p: _beta_pdf(p, n, k + 1) * p / (n + k),
        valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    ),
    "poisson": Family(
        "mu",
        _POSITIVE,
        lambda k, mu: sc.xlogy(k, mu) - sc.gammaln(k + 1) - mu,
        lambda k, mu: sc.gammaincc(k + 1, mu),
        lambda k, mu: sc.gammainc(k + 1, mu),
        valid=lambda mu: mu >= 0,
    ),
}

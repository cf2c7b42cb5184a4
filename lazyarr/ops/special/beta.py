"""The logarithm of the beta function, and the regularised incomplete beta function."""

import functools
import importlib.util
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import FLOAT64, NDArray
from lazyarr.ir.node import Op
from lazyarr.ops.elementwise import ERFC, GAMMALN, ROUND
from lazyarr.ops.movement import all_batched
from lazyarr.ops.special.formula import by_slopes, formula, in_double, on_arrays, polynomial
from lazyarr.ops.special.gamma import SHIFT, digamma_rise, is_pole, stirling_rest
from lazyarr.ops.special.logistic import XLOG1PY, XLOGY
from lazyarr.ops.terms import (
    Term,
    apply,
    exp,
    isinf,
    log,
    log1p,
    maximum,
    minimum,
    on_terms,
    total,
    where,
)

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# Where both parameters exceed this, the fraction converges slowly, and the distribution is normal
# but for a skew.
_NEARLY_NORMAL = 1e9
_EXTREME = 1e300
_MAX_STEPS = 100_000
_COMPLEX_STEP = 1e-30


def _stirling_rests(a: Term, b: Term) -> Term:
    return stirling_rest(a) + stirling_rest(b) - stirling_rest(a + b)


def _betaln(a: Term, b: Term) -> Term:
    p, q = minimum(a, b), maximum(a, b)
    # Here two poles cancel, and leave the beta function of other arguments.
    cancels = is_pole(p) & ~isinf(p) & (q > 0) & q.equals(apply(ROUND, q)) & (p + q <= 0)
    p = where(cancels, 1 - p - q, p)
    p, q = minimum(p, q), maximum(p, q)
    both, first = p + q, apply(GAMMALN, p)
    small = first + (apply(GAMMALN, q) - apply(GAMMALN, both))
    # For large arguments, the large parts of Stirling's series are cancelled by hand.
    shared = stirling_rest(q) - stirling_rest(both) - (q - 0.5) * log1p(p / q)
    one_large = first + p * (1 - log(both)) + shared
    two_large = stirling_rest(p) + _HALF_LOG_TWO_PI - 0.5 * log(p) + p * log(p / both) + shared
    value = where(p >= SHIFT, two_large, where((q >= SHIFT) & (both >= SHIFT), one_large, small))
    value = where(q.equals(math.inf) & ~p.equals(0), -p * math.inf, value)
    return where(is_pole(p) | is_pole(q), math.inf, value)


BETALN = formula(
    "betaln",
    in_double(_betaln),
    by_slopes(lambda y, a, b: -digamma_rise(a, b), lambda y, a, b: -digamma_rise(b, a)),
    cost=500,
)


def _deviance(a: Term, b: Term, x: Term) -> Term:
    """Return how far the logarithm of `x**a (1 - x)**b` lies below its peak."""
    excess = a * (1 - x) - b * x

    def part(n: Term, change: Term, share: Term) -> Term:
        e = change / n
        series = e * e * polynomial([(-1) ** k / (k + 2) for k in range(16)], e)
        return n * where(
            abs(e) < 0.1, series, e - where(e < -0.5, log(share * ((a + b) / n)), log1p(e))
        )

    return part(a, -excess, x) + part(b, excess, 1 - x)


def _front(a: Term, b: Term, x: Term) -> Term:
    """Return `x**a (1 - x)**b / beta(a, b)`."""
    small = a * log(x) + b * log1p(-x) - _betaln(a, b)
    large = 0.5 * log(a * (b / (a + b))) - _HALF_LOG_TWO_PI - _stirling_rests(a, b)
    return exp(where(minimum(a, b) < SHIFT, small, large - _deviance(a, b, x)))


def _log_density(x: Term, a: Term, b: Term) -> Term:
    plain = apply(XLOG1PY, b - 1, -x) + apply(XLOGY, a - 1, x) - _betaln(a, b)
    peak = 0.5 * log(a * (b / (a + b))) - _HALF_LOG_TWO_PI - _stirling_rests(a, b)
    is_large = (minimum(a, b) >= SHIFT) & (x > 0) & (x < 1)
    return where(is_large, peak - _deviance(a, b, x) - log(x) - log1p(-x), plain)


def _log_density_jvp(tangents: Sequence[Term | None], out: Term, x: Term, a: Term, b: Term) -> Term:
    dx, da, db = tangents
    by_x = where(a.equals(1), 0, (a - 1) / x) - where(b.equals(1), 0, (b - 1) / (1 - x))
    return total(
        dx and dx * by_x, da and da * _log_slope(0, a, b, x), db and db * _log_slope(1, a, b, x)
    )


# The logarithm of the beta distribution's density, whose large terms cancel for large shapes.
BETA_LOG_DENSITY = formula("beta_log_density", in_double(_log_density), _log_density_jvp, cost=900)


def _fraction(a: NDArray, b: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """Return the front over the incomplete beta function, for `x = 1 - y` below the mean.

    This is DiDonato and Morris's continued fraction, summed by Lentz's method.
    """
    excess = a * y - b * x + 1
    excess += np.maximum(2 * x - excess.real, 0)  # only rounding takes it below 2 x
    result: NDArray = a * excess / (a + 1)
    # Rows of the elements that have not converged.
    places, c, d = np.arange(len(a)), result.copy(), np.zeros_like(result)
    for m in range(1, _MAX_STEPS):
        if not len(places):
            return result
        odd = a + (2 * m - 1)
        share = m * (b - m) * x / odd
        top = (a + (m - 1)) / odd * (a + b + (m - 1)) * x * share
        bottom = m + share + (a + m) / (odd + 2) * (excess + m * (1 + y))
        c, d = bottom + top / c, 1 / (bottom + top * d)
        result[places] *= c * d
        change = c * d - 1
        unsettled = np.maximum(abs(change.real), abs(change.imag) / _COMPLEX_STEP) > 1e-15
        if not unsettled.all():
            places, a, b, x, y, excess, c, d = (
                v[unsettled] for v in (places, a, b, x, y, excess, c, d)
            )
    raise ArithmeticError(f"betainc did not converge for a={a[0].real}, b={b[0].real}")


def _inside(a: NDArray, b: NDArray, x: NDArray, slope: int | None, upper: bool) -> NDArray:
    front = _front_values(a, b, x)
    result = np.empty_like(x)
    normal = np.minimum(a, b) > _NEARLY_NORMAL
    for chosen, method in ((normal, _by_normal), (~normal, _by_fraction)):
        if chosen.any():
            result[chosen] = method(a[chosen], b[chosen], x[chosen], front[chosen], slope, upper)
    return result


def _by_normal(
    a: NDArray, b: NDArray, x: NDArray, front: NDArray, slope: int | None, upper: bool
) -> NDArray:
    if slope is not None:  # a parameter shifts the logit of x by its logarithm
        return front / (-a, b)[slope]
    sign = -1 if upper else 1
    excess = sign * (a * (1 - x) - b * x)
    tail: NDArray = 0.5 * ERFC.numpy(np.copysign(np.sqrt(_deviance_values(a, b, x)), excess))
    skew: NDArray = sign * front * (1 / a - 1 / b) / 3
    return tail + skew


def _by_fraction(
    a: NDArray, b: NDArray, x: NDArray, front: NDArray, slope: int | None, upper: bool
) -> NDArray:
    mirrored = x * (b + 1) >= (1 - x) * (a + 1)
    parameters = [a, b]
    if slope is not None:  # the fraction is analytic, so a tiny imaginary step gives its slope
        parameters = [p * (1 + (i == slope) * _COMPLEX_STEP * 1j) for i, p in enumerate(parameters)]
    fraction = _fraction(
        *np.where(mirrored, parameters[::-1], parameters),
        *np.where(mirrored, [1 - x, x], [x, 1 - x]),
    )
    tail = np.where(front == 0, 0, front / fraction.real)
    if slope is None:
        return np.clip(np.where(mirrored != upper, 1 - tail, tail), 0, 1)
    rate = _log_slope_values[slope](a, b, x)
    rate -= fraction.imag / fraction.real / _COMPLEX_STEP / (a, b)[slope]
    return np.where(mirrored, -tail, tail) * rate


def _by_scipy(a: NDArray, b: NDArray, x: NDArray, slope: int | None, upper: bool) -> Any:
    """For parameters at which the fraction's terms leave the range of floats."""
    if slope is not None or importlib.util.find_spec("scipy") is None:
        return math.nan
    return getattr(importlib.import_module("scipy.special"), "betainc" + "c" * upper)(a, b, x)


def _betainc(
    a: NDArray, b: NDArray, x: NDArray, *, slope: int | None, upper: bool = False
) -> NDArray:
    dtype = x.dtype
    a, b, x = (v.astype(FLOAT64) for v in (a, b, x))
    all_at_zero, all_at_one = (a == 0) | (b == math.inf), (b == 0) | (a == math.inf)
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~((a == b) & all_at_zero)
    edge = np.where(all_at_zero, x > 0, x == 1) & (slope is None)
    result = np.where(valid, edge != upper, math.nan)
    inside = valid & ~all_at_zero & ~all_at_one & (x > 0) & (x < 1)
    extreme = inside & ((np.minimum(a, b) < 1 / _EXTREME) | (np.maximum(a, b) > _EXTREME))
    for chosen, method in ((inside & ~extreme, _inside), (extreme, _by_scipy)):
        if chosen.any():
            result[chosen] = method(a[chosen], b[chosen], x[chosen], slope, upper)
    return result.astype(dtype)


def _log_slope(slope: int, a: Term, b: Term, x: Term) -> Term:
    """Return the derivative of the front's logarithm by one parameter."""
    return log1p(-x) + digamma_rise(b, a) if slope else log(x) + digamma_rise(a, b)


_front_values, _deviance_values = on_arrays(_front), on_arrays(_deviance)
_log_slope_values = [on_arrays(functools.partial(_log_slope, slope)) for slope in (0, 1)]


def _betainc_jvp(
    tangents: Sequence[Term | None], out: Term, a: Term, b: Term, x: Term, *, slope: int | None
) -> Term:
    *by_parameter, dx = tangents
    if slope is not None and any(by_parameter):
        raise NotImplementedError(
            "betainc has no second derivative in a and b: use stop_gradient on them, or a "
            "method that needs gradients only"
        )
    terms = [
        t and t * Term(BETAINC(a.node, b.node, x.node, slope=i)) for i, t in enumerate(by_parameter)
    ]
    if dx is not None:
        density = exp(apply(XLOGY, a - 1, x) + apply(XLOG1PY, b - 1, -x) - apply(BETALN, a, b))
        terms.append(dx * (density if slope is None else density * _log_slope(slope, a, b, x)))
    return total(*terms)


# With `slope` 0 or 1, the derivative by `a` or `b` instead of the value.
BETAINC: Op = Op(
    name="betainc",
    infer=lambda a, b, x, *, slope: x.spec,
    numpy=_betainc,
    jvp=on_terms(_betainc_jvp),
    batch=lambda batched, *inputs, slope: BETAINC(*all_batched(batched, inputs), slope=slope),
    mapped_axes=lambda call, position: range(call.ndim),
)
BETAINCC: Op = Op(
    name="betaincc",
    infer=lambda a, b, x: x.spec,
    numpy=functools.partial(_betainc, slope=None, upper=True),
    jvp=on_terms(lambda *given: -_betainc_jvp(*given, slope=None)),
    batch=lambda batched, *inputs: BETAINCC(*all_batched(batched, inputs)),
    mapped_axes=lambda call, position: range(call.ndim),
)

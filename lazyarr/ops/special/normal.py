"""The normal distribution function, its inverse, and its tails."""

import functools
import math

import numpy as np
from numpy.polynomial import polynomial as polynomials

from lazyarr.ir.dtypes import NDArray
from lazyarr.ops.elementwise import COPYSIGN, ERFC, Elementwise
from lazyarr.ops.sources import constant
from lazyarr.ops.special.formula import by_slopes, formula, in_double, polynomial
from lazyarr.ops.terms import Term, apply, exp, log, log1p, maximum, sqrt, where

# Rational functions from tests/library/fit_inverse_erf.py. With y = erfinv(x) and c = 1 - |x|,
# the centre gives y / x from -log(1 - x**2), and the tail |y| from sqrt(-log(c)) - 2.
_CENTRE = (
    (
        0.8862269254527579,
        0.3360492840793096,
        0.08587030231085993,
        0.015173829019519636,
        0.001928855104733421,
        0.00017691688322504548,
        1.0832910422600812e-05,
        3.4360770807226736e-07,
    ),
    (
        1.0,
        0.11739162347329717,
        0.05312916809224571,
        0.004317676939054864,
        0.0008075276945404261,
        3.6305435486553433e-05,
        2.7943594357689134e-06,
        1.5170444671820363e-08,
    ),
)
_TAIL = (
    (
        1.6681883160584965,
        4.314047925145448,
        4.757420749096752,
        2.9029927458733944,
        1.0629004257620054,
        0.23690198134749466,
        0.03127873063556101,
        0.0022999373137549566,
        8.526459173224305e-05,
        1.3518898540891104e-06,
        6.432706594589113e-09,
    ),
    (
        1.0,
        1.9569103023617602,
        1.620108044860571,
        0.7241442282961753,
        0.1859949048329762,
        0.02717136811080676,
        0.0021381742587577163,
        8.260831399482487e-05,
        1.339032674262797e-06,
        6.432698201130175e-09,
    ),
)
_TAIL_START = math.exp(-4.5)
# From here on, so many terms of the continued fraction of erfcx are exact to double precision.
_FRACTION_START, _FRACTION_DEPTH = 2.5, 46


def ndtr(x: Term) -> Term:
    return 0.5 * apply(ERFC, x * -math.sqrt(0.5))


@functools.cache
def _erfcx_fraction(order: int) -> tuple[list[float], list[float]]:
    """Return polynomials in `1 / (2 x**2)` whose ratio is a derivative over its first term.

    The derivatives of erfcx obey a recurrence of three terms, which is stable backwards. So this
    runs it from far up, as Miller's method does.
    """
    rows: list[NDArray] = [np.ones(1), np.ones(1)]
    for n in range(_FRACTION_DEPTH + 4 * order, 0, -1):
        rows.append(polynomials.polyadd(rows[-1], n * polynomials.polymulx(rows[-2])))
    return rows[-2 - order].tolist(), rows[-1].tolist()


def _erfcx(x: Term, *, order: int) -> Term:
    before, near = Term(constant(-2 / math.sqrt(math.pi), x.dtype)), exp(x * x) * apply(ERFC, x)
    for n in range(order):
        before, near = 2 * (n + 1) * near, 2 * x * near + before
    r = 1 / x
    top, bottom = (polynomial(row, 0.5 * r * r) for row in _erfcx_fraction(order))
    far = top / bottom * r * (math.factorial(order) / math.sqrt(math.pi))
    for _ in range(order):
        far = far * -r
    return where(x < _FRACTION_START, near, far)


ERFCX: Elementwise = formula(
    "erfcx",
    in_double(_erfcx),
    by_slopes(lambda y, x, *, order: apply(ERFCX, x, order=order + 1)),
    cost=150,
)


def _lower_tail(x: Term) -> tuple[Term, Term]:
    """Return where `ndtr(x)` may underflow, and there its ratio to `exp(-x**2 / 2)`."""
    series = [(-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(11)]
    inverse = -1 / x
    scale = inverse * polynomial(series, inverse * inverse) / math.sqrt(2 * math.pi)
    return x < (-20 if x.dtype.itemsize == 8 else -10), scale


def _log_ndtr(x: Term) -> Term:
    (is_far, scale), tail = _lower_tail(x), ndtr(-abs(x))
    logarithm = log(where(is_far, scale, where(x > 0, 1, tail)))
    return where(is_far, logarithm - 0.5 * x * x, where(x > 0, log1p(-tail), logarithm))


def _log_ndtr_slope(x: Term) -> Term:
    (is_far, scale), tail = _lower_tail(x), ndtr(-abs(x))
    bottom = where(is_far, scale, where(x > 0, 1 - tail, tail))
    return where(is_far, 1, exp(-0.5 * x * x)) / (math.sqrt(2 * math.pi) * bottom)


def _log_ndtr_curvature(slope: Term, x: Term) -> Term:
    """Return `-slope * (x + slope)`. Below zero that sum cancels."""
    z = where(x < 0, maximum(x, -1e9), 0) * -math.sqrt(0.5)
    excess = apply(ERFCX, z, order=1) / apply(ERFCX, z, order=0) * -math.sqrt(0.5)
    return -where(x < 0, excess * (excess + z * math.sqrt(2)), slope * (x + slope))


_LOG_NDTR_SLOPE = formula("log_ndtr_slope", _log_ndtr_slope, by_slopes(_log_ndtr_curvature), 100)
LOG_NDTR = formula("log_ndtr", _log_ndtr, by_slopes(lambda y, x: apply(_LOG_NDTR_SLOPE, x)), 100)


def _inverse_erf(x: Term, complement: Term) -> Term:
    """Return erfinv(x), given `1 - |x|` too, which keeps the tails exact."""
    is_tail = complement < _TAIL_START
    w = -log(where(is_tail, complement, complement * (2 - complement)))
    t = sqrt(w) - 2
    top = where(is_tail, apply(COPYSIGN, polynomial(_TAIL[0], t), x), x * polynomial(_CENTRE[0], w))
    bottom = where(is_tail, polynomial(_TAIL[1], t), polynomial(_CENTRE[1], w))
    return where(complement.equals(0), x * math.inf, top / bottom)


ERFINV = formula(
    "erfinv",
    in_double(lambda x: _inverse_erf(x, 1 - abs(x))),
    by_slopes(lambda y, x: math.sqrt(math.pi) / 2 * exp(y * y)),
    cost=100,
)

NDTRI = formula(
    "ndtri",
    in_double(lambda p: math.sqrt(2) * _inverse_erf(2 * p - 1, 2 * where(p < 0.5, p, 1 - p))),
    by_slopes(lambda y, p: math.sqrt(2 * math.pi) * exp(0.5 * y * y)),
    cost=100,
)

"""Special functions, with SciPy's signatures. Integers count as float64."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.callback import required
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.node import Node
from lazyarr.ir.trace import quiet, quietly
from lazyarr.ops.elementwise import (
    ERF,
    ERFC,
    EXPM1,
    GAMMALN,
    ISFINITE,
    LOG1P,
    MAXIMUM,
    SIGN,
    STOP_GRADIENT,
    cast,
)
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.slopes import EXPIT
from lazyarr.ops.sources import constant
from lazyarr.ops.special import composed, normal
from lazyarr.ops.special.bessel import BESSEL_I
from lazyarr.ops.special.beta import BETAINC, BETAINCC, BETALN
from lazyarr.ops.special.distributions import GAMMAINC, STDTR
from lazyarr.ops.special.formula import in_double
from lazyarr.ops.special.gamma import GAMMA, POLYGAMMA, POLYGAMMAS, checked_order
from lazyarr.ops.special.logistic import ENTR, LOG_EXPIT, LOGIT, REL_ENTR, XLOG1PY, XLOGY
from lazyarr.ops.special.normal import ERFINV, NDTRI
from lazyarr.ops.terms import Term, apply, count, exp, log, on_terms, where

Operand = Array | float
Axes = int | Sequence[int] | None


def _floating(*values: Any) -> list[Node]:
    """Return the operands with one shape, and one floating-point dtype."""
    nodes = operands.promoted(*values)
    shape = operands.common_shape(*(node.shape for node in nodes))
    return [broadcast(x if x.dtype.kind in "fc" else cast(x, FLOAT64), shape) for x in nodes]


def _record(name: str, function: Callable[..., Node], *values: Any, **params: Any) -> Array:
    nodes = _floating(*values)
    if nodes[0].dtype.kind == "c" and function not in (XLOGY, XLOG1PY):
        raise TypeError(
            f"special.{name} takes real numbers, not {nodes[0].dtype}: "
            "call SciPy's on a NumPy array, or through lazyarr.callback"
        )
    with quietly():  # as SciPy's are
        node = function(*nodes, **params)
    return result(node)


def _composed(function: Callable[..., Term], *values: Any) -> Array:
    return _record(function.__name__, on_terms(in_double(function)), *values)


def erf(x: Operand, /) -> Array:
    """Return the error function."""
    return _record("erf", ERF, x)


def erfc(x: Operand, /) -> Array:
    """Return `1 - erf(x)`, exact far into the tail."""
    return _record("erfc", ERFC, x)


def erfinv(y: Operand, /) -> Array:
    """Return the inverse of `erf`."""
    return _record("erfinv", ERFINV, y)


def erfcx(x: Operand, /) -> Array:
    """Return `exp(x**2) * erfc(x)`, which does not underflow."""
    return _record("erfcx", normal.ERFCX, x, order=0)


def ndtr(x: Operand, /) -> Array:
    """Return the standard normal distribution function."""
    return _record("ndtr", on_terms(normal.ndtr), x)


def log_ndtr(x: Operand, /) -> Array:
    """Return `log(ndtr(x))`, exact in both tails."""
    return _record("log_ndtr", normal.LOG_NDTR, x)


def ndtri(p: Operand, /) -> Array:
    """Return the inverse of `ndtr`."""
    return _record("ndtri", NDTRI, p)


def gamma(x: Operand, /) -> Array:
    """Return the gamma function."""
    return _record("gamma", GAMMA, x)


def gammaln(x: Operand, /) -> Array:
    """Return `log(abs(gamma(x)))`."""
    return _record("gammaln", GAMMALN, x)


def multigammaln(a: Operand, d: int) -> Array:
    """Return the logarithm of the gamma function of `d` dimensions, for `a > (d - 1) / 2`."""
    if d < 0 or d != int(d):
        raise ValueError(f"multigammaln's dimension must be a whole number, not {d}")
    message = f"multigammaln needs a > (d - 1) / 2, which is {(d - 1) / 2}"

    def total(x: Term) -> Term:
        valid = ~(x <= (d - 1) / 2)
        x = Term(required(wrap(x.node), wrap(valid.node), message)._node)
        terms = apply(GAMMALN, x.column() - 0.5 * count(int(d)).astype(x.dtype))
        return terms.sum(-1) + float(d * (d - 1) / 4 * math.log(math.pi))

    return _record("multigammaln", on_terms(total), a)


def gammainc(a: Operand, x: Operand, /) -> Array:
    """Return the regularised lower incomplete gamma function."""
    return _record("gammainc", GAMMAINC, a, x, upper=False, orders=(0, 0))


def gammaincc(a: Operand, x: Operand, /) -> Array:
    """Return `1 - gammainc(a, x)`, exact far into the tail."""
    return _record("gammaincc", GAMMAINC, a, x, upper=True, orders=(0, 0))


def chdtr(v: Operand, x: Operand, /) -> Array:
    """Return the chi-square distribution function with `v` degrees of freedom."""
    return gammainc(*_halves(v, x))


def chdtrc(v: Operand, x: Operand, /) -> Array:
    """Return `1 - chdtr(v, x)`, exact far into the tail."""
    return gammaincc(*_halves(v, x))


@quiet
def _halves(*values: Operand) -> list[Any]:
    return [x / 2 if isinstance(x, int | float) else operands.as_array(x) / 2 for x in values]


def stdtr(df: Operand, t: Operand, /) -> Array:
    """Return the distribution function of Student's t with `df` degrees of freedom."""
    return _record("stdtr", STDTR, df, t, orders=(0, 0))


def i0(x: Operand, /) -> Array:
    """Return the modified Bessel function of the first kind and order 0."""
    return _record("i0", BESSEL_I, x, n=0, scaled=False, orders=(0,))


def i0e(x: Operand, /) -> Array:
    """Return `exp(-abs(x)) * i0(x)`, which does not overflow."""
    return _record("i0e", BESSEL_I, x, n=0, scaled=True, orders=(0,))


def i1(x: Operand, /) -> Array:
    """Return the modified Bessel function of the first kind and order 1."""
    return _record("i1", BESSEL_I, x, n=1, scaled=False, orders=(0,))


def i1e(x: Operand, /) -> Array:
    """Return `exp(-abs(x)) * i1(x)`, which does not overflow."""
    return _record("i1e", BESSEL_I, x, n=1, scaled=True, orders=(0,))


def digamma(x: Operand, /) -> Array:
    """Return the derivative of `gammaln`."""
    return _record("digamma", POLYGAMMA, x, order=0)


def psi(x: Operand, /) -> Array:
    """Return `digamma(x)`. SciPy looks for it under this name."""
    return digamma(x)


def betaln(a: Operand, b: Operand, /) -> Array:
    """Return the logarithm of the absolute value of the beta function."""
    return _record("betaln", BETALN, a, b)


def betainc(a: Operand, b: Operand, x: Operand, /) -> Array:
    """Return the regularised incomplete beta function. It runs between kernels."""
    return _record("betainc", BETAINC, a, b, x, slope=None)


def betaincc(a: Operand, b: Operand, x: Operand, /) -> Array:
    """Return `1 - betainc(a, b, x)`, exact far into the tail."""
    return _record("betaincc", BETAINCC, a, b, x)


def expit(x: Operand, /) -> Array:
    """Return the logistic function, `1 / (1 + exp(-x))`."""
    return _record("expit", EXPIT, x)


def log_expit(x: Operand, /) -> Array:
    """Return `log(expit(x))`, exact in both tails."""
    return _record("log_expit", LOG_EXPIT, x)


def logit(p: Operand, /) -> Array:
    """Return `log(p / (1 - p))`, the inverse of `expit`."""
    return _record("logit", LOGIT, p)


def xlogy(x: Operand, y: Operand, /) -> Array:
    """Return `x * log(y)`, or zero where `x` is zero."""
    return _record("xlogy", XLOGY, x, y)


def xlog1py(x: Operand, y: Operand, /) -> Array:
    """Return `x * log1p(y)`, or zero where `x` is zero."""
    return _record("xlog1py", XLOG1PY, x, y)


def entr(x: Operand, /) -> Array:
    """Return `-x * log(x)`: zero at zero, and `-inf` below."""
    return _record("entr", ENTR, x)


def rel_entr(x: Operand, y: Operand, /) -> Array:
    """Return `x * log(x / y)`: zero where `x` is zero, and `inf` for negative operands."""
    return _record("rel_entr", REL_ENTR, x, y)


def beta(a: Operand, b: Operand, /) -> Array:
    """Return the beta function."""
    return _composed(composed.beta, a, b)


def binom(n: Operand, k: Operand, /) -> Array:
    """Return the binomial coefficient of any real numbers."""
    return _composed(composed.binom, n, k)


def poch(z: Operand, m: Operand, /) -> Array:
    """Return the rising factorial, `gamma(z + m) / gamma(z)`."""
    return _composed(composed.poch, z, m)


def gammasgn(x: Operand, /) -> Array:
    """Return the sign of `gamma(x)`."""
    return _composed(composed.gammasgn, x)


def rgamma(x: Operand, /) -> Array:
    """Return `1 / gamma(x)`."""
    return _composed(composed.rgamma, x)


def boxcox(x: Operand, lmbda: Operand, /) -> Array:
    """Return `(x**lmbda - 1) / lmbda`, or `log(x)` where `lmbda` is zero."""
    return _composed(composed.boxcox, x, lmbda)


def boxcox1p(x: Operand, lmbda: Operand, /) -> Array:
    """Return `boxcox(1 + x, lmbda)`, exact for small `x`."""
    return _composed(composed.boxcox1p, x, lmbda)


def inv_boxcox(y: Operand, lmbda: Operand, /) -> Array:
    """Return the inverse of `boxcox`."""
    return _composed(composed.inv_boxcox, y, lmbda)


def inv_boxcox1p(y: Operand, lmbda: Operand, /) -> Array:
    """Return the inverse of `boxcox1p`."""
    return _composed(composed.inv_boxcox1p, y, lmbda)


def exprel(x: Operand, /) -> Array:
    """Return `expm1(x) / x`, or 1 at zero."""
    return _composed(composed.exprel, x)


def erfcinv(y: Operand, /) -> Array:
    """Return the inverse of `erfc`."""
    return _composed(composed.erfcinv, y)


def kl_div(x: Operand, y: Operand, /) -> Array:
    """Return `rel_entr(x, y) - x + y`."""
    return _composed(composed.kl_div, x, y)


def huber(delta: Operand, r: Operand, /) -> Array:
    """Return the loss that is `r**2 / 2` up to `delta`, and linear beyond."""
    return _composed(composed.huber, delta, r)


def pseudo_huber(delta: Operand, r: Operand, /) -> Array:
    """Return the smooth loss `delta**2 * (sqrt(1 + (r / delta)**2) - 1)`."""
    return _composed(composed.pseudo_huber, delta, r)


def exp1(x: Operand, /) -> Array:
    """Return the exponential integral E1."""
    return _composed(composed.exp1, x)


def expi(x: Operand, /) -> Array:
    """Return the exponential integral Ei."""
    return _record("expi", composed.EXPI, x)


def zeta(x: Operand, q: Operand | None = None) -> Array:
    """Return Riemann's zeta function, or Hurwitz's for `x > 1` and `q > 0`."""
    return (
        _composed(composed.riemann_zeta, x) if q is None else _composed(composed.hurwitz_zeta, x, q)
    )


def expm1(x: Operand, /) -> Array:
    """Return `exp(x) - 1`, exact for small `x`."""
    return _record("expm1", EXPM1, x)


def log1p(x: Operand, /) -> Array:
    """Return `log(1 + x)`, exact for small `x`."""
    return _record("log1p", LOG1P, x)


def softplus(x: Operand, /) -> Array:
    """Return `log(1 + exp(x))` without overflow."""
    return _record("softplus", on_terms(lambda x: -apply(LOG_EXPIT, -x)), x)


def polygamma(n: int | Array, x: Operand) -> Array:
    """Return the `n`th derivative of `digamma`. It fuses when `n` is a Python or NumPy number."""
    if isinstance(n, int | float | np.integer):
        return _record("polygamma", POLYGAMMA, x, order=checked_order(float(n)))
    (node,) = _floating(x)
    return _record("polygamma", POLYGAMMAS, result(operands.as_node(n, node.dtype)), x)


def _sum(x: Term, axes: Sequence[int]) -> Term:
    return Term(reduce(x.node, axes, keepdims=True))


def _peak(x: Term, axes: Sequence[int]) -> Term:
    """Return the largest real part, which callers subtract to prevent overflow.

    With its slope left in, that of a term which outweighs the rest does not cancel.
    """
    if not x.node.size:
        return Term(constant(0, x.real().dtype))
    return Term(reduce(x.real().node, axes, MAXIMUM, keepdims=True))


def _finite_peak(x: Term, axes: Sequence[int]) -> Term:
    peak = _peak(x, axes)
    return where(apply(ISFINITE, peak), peak, 0)


@quiet
def logsumexp(
    a: Array,
    axis: Axes = None,
    b: Operand | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array | tuple[Array, Array]:
    """Return `log(sum(b * exp(a)))` without overflow.

    With `return_sign`, return the logarithm of the sum's absolute value, and the sum's sign.
    """
    x, *weights = map(Term, _floating(a) if b is None else _floating(a, b))
    axes = operands.as_axes(axis, len(x.shape)) if x.shape else ()
    peak = _finite_peak(where(weights[0].equals(0), -math.inf, x) if weights else x, axes)
    peak = apply(STOP_GRADIENT, peak)
    # The peak's own term is summed apart, so that it does not swallow the tiny ones.
    ones = x.equals(peak).astype(x.dtype)
    terms = exp(x - peak) - ones
    for weight in weights:  # an element of no weight counts for nothing, however large it is
        ones, terms = (
            weight * ones,
            weight * where(weight.equals(0) & ~apply(ISFINITE, terms), 0, terms),
        )
    first, rest = _sum(ones, axes), _sum(terms, axes)
    is_minor = abs(rest) < 0.5 * abs(first)
    major, minor = (
        where(is_minor, first, first + rest),
        where(is_minor, rest, 0) / where(is_minor, first, 1),
    )
    value = where(major.equals(0), -math.inf, log(abs(major) if return_sign else major))
    value = value + (apply(LOG1P, minor).real() if return_sign else apply(LOG1P, minor)) + peak
    shape = value.shape if keepdims else tuple(n for i, n in enumerate(x.shape) if i not in axes)
    if not return_sign:
        return result(reshape(value.node, shape))
    return result(reshape(value.node, shape)), result(reshape(SIGN((first + rest).node), shape))


def softmax(x: Array, axis: Axes = None) -> Array:
    """Return `exp(x) / sum(exp(x))` without overflow. By default the sum is over all elements."""
    values = Term(*_floating(x))
    axes = operands.as_axes(axis, len(values.shape))
    terms = exp(values - _peak(values, axes))
    return result((terms / _sum(terms, axes)).node)


def log_softmax(x: Array, axis: Axes = None) -> Array:
    """Return `log(softmax(x))`, without its underflow."""
    values = Term(*_floating(x))
    axes = operands.as_axes(axis, len(values.shape))
    shifted = values - _finite_peak(values, axes)
    return result((shifted - log(_sum(exp(shifted), axes))).node)

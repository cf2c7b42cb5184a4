"""The gamma distribution and those made from it, with derivatives in their parameters.

A draw moves with its parameter so as to stay at the same quantile (Figurnov, Mohamed and Mnih,
2018). The rejection loop itself is never differentiated.
"""

import math

from lazyarr.api.random.rejection import ATTEMPTS, Bits, until_accepted
from lazyarr.ops.elementwise import ADD, MAXIMUM, STOP_GRADIENT
from lazyarr.ops.reductions import CUMULATIVE, reduce
from lazyarr.ops.special import exact
from lazyarr.ops.special.distributions import GAMMAINC, log_excess
from lazyarr.ops.special.formula import by_slopes, formula
from lazyarr.ops.special.gamma import digamma
from lazyarr.ops.terms import Term, apply, exp, log, minimum, sqrt, where

_BLOCKS = 2 * ATTEMPTS + 1  # that one gamma draw may use


def _log_slope(scale: Term, a: Term, _: Term, draw: Term) -> Term:
    """Return the slope in `a` of the logarithm of the gamma draw `draw * exp(scale)`."""
    logarithm = log(draw) + scale
    is_tiny, is_huge = logarithm < -40, a > 1e20
    shape, x = (where(is_tiny | is_huge, 1, v) for v in (a, draw * exp(scale)))
    by_a, by_x = (apply(GAMMAINC, shape, x, upper=False, orders=o) for o in ((1, 0), (0, 1)))
    return where(is_tiny, (digamma(a + 1) - logarithm) / a, where(is_huge, 1 / a, -by_a / by_x / x))


# The second operand, with the slope that the whole draw's logarithm has.
_SCALE = formula("gamma_draw_scale", lambda a, scale, draw: scale, by_slopes(_log_slope), cost=1)


def _gamma_attempt(bits: Bits, d: Term, c: Term) -> tuple[Term, Term]:
    """Marsaglia and Tsang's method, with a test that does not cancel where `d` is large."""
    z, u = bits.normal(), bits.after(1).uniforms()[0]
    w = c * z
    bound = z * z * (0.5 - (3 + w + 3 * log_excess(w, exact.log(1 + w))) / 9)
    return d * ((1 + w) * (1 + w) * (1 + w)), (w > -1) & (exact.log_of_uniform(u) < bound)


def _gamma_parts(bits: Bits, a: Term) -> tuple[Term, Term]:
    """Return a gamma draw as `draw * exp(scale)`, which holds it even where it would underflow."""
    d = where(a < 1, a + 1, a) - 1 / 3
    valid = (a > 0) & (a < math.inf)
    draw = until_accepted(_gamma_attempt, bits.after(1), valid, d, 1 / (3 * sqrt(d)))
    scale = where(a < 1, exact.log_of_uniform(bits.uniforms()[0]) / a, 0)
    return draw, apply(_SCALE, a, apply(STOP_GRADIENT, scale), draw)


def exponential(bits: Bits) -> Term:
    return -exact.log_of_uniform(bits.uniforms()[0])


def gamma(bits: Bits, a: Term) -> Term:
    draw, scale = _gamma_parts(bits, a)
    return draw * exact.exp(scale)


def beta(bits: Bits, a: Term, b: Term) -> Term:
    (x, x_scale), (y, y_scale) = _gamma_parts(bits, a), _gamma_parts(bits.after(_BLOCKS), b)
    gap = y_scale - x_scale
    smaller = exact.exp(where(gap > 0, -gap, gap))
    x, y = 0.5 * where(gap > 0, x * smaller, x), 0.5 * where(gap > 0, y, y * smaller)
    return x / (x + y)


def dirichlet(bits: Bits, alpha: Term) -> Term:
    draw, scale = _gamma_parts(bits, alpha)
    last = len(draw.shape) - 1
    weights = draw * exact.exp(scale - Term(reduce(scale.node, [last], MAXIMUM, keepdims=True)))
    # A running sum, because only that keeps its order on every back end.
    totals = Term(CUMULATIVE(weights.node, combine=ADD, axis=last))
    return weights / totals.part(last, draw.shape[last] - 1, draw.shape[last])


def student_t(bits: Bits, df: Term) -> Term:
    a = 0.5 * minimum(df, 1e100)
    draw, scale = _gamma_parts(bits.after(1), a)
    return bits.normal() * (sqrt(a / draw) * exact.exp(-0.5 * scale))

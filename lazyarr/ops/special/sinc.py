"""`sin(x) / x` and its derivatives, whose closed forms cancel near zero."""

import math

from lazyarr.ops.elementwise import COS, SIN, Elementwise
from lazyarr.ops.special.formula import by_slopes, formula, polynomial
from lazyarr.ops.terms import Term, apply, where


def _sinc(x: Term, *, order: int) -> Term:
    waves = apply(SIN, x), apply(COS, x)
    value = waves[0] / x
    if not order:
        return where(x.equals(0), 1, value)
    for n in range(1, order + 1):  # by differentiating x sinc(x) = sin(x)
        value = ((-1) ** (n // 2) * waves[n % 2] - n * value) / x
    odd = order % 2
    series = polynomial(
        [
            (-1) ** ((order + k) // 2) / (math.factorial(k) * (order + k + 1))
            for k in range(odd, 16 + 4 * order, 2)
        ],
        x * x,
    )
    return where(abs(x) < 0.5 * (order + 1), x * series if odd else series, value)


SINC: Elementwise = formula(
    "sinc", _sinc, by_slopes(lambda y, x, *, order: apply(SINC, x, order=order + 1)), cost=40
)

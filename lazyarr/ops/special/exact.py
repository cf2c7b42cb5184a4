"""A logarithm and an exponential with the same bits on every back end, for random draws.

They use only integer and exactly rounded operations.
"""

import math

from lazyarr.ir.dtypes import FLOAT64, INT64, UINT64
from lazyarr.ops.elementwise import BITWISE_LEFT_SHIFT, ROUND
from lazyarr.ops.special.formula import by_slopes, formula, polynomial
from lazyarr.ops.terms import Term, apply, maximum, minimum, where

_LN2, _LN2_HEAD, _LN2_TAIL = 0.6931471805599453, 0.6931471805598903, 5.497923018708371e-14


def _log_of_fraction(u: Term, *, steps: int) -> Term:
    """Return the logarithm of `u` in [2**-(2**steps - 1), 1]: scale it to within sqrt(2) of 1."""
    doublings: Term | float = 0.0
    for count in (2**step for step in reversed(range(steps))):
        small = u < math.sqrt(2) / 2**count
        u = where(small, u * 2.0**count, u)
        doublings = doublings + where(small, float(count), 0.0)
    s = (u - 1) / (u + 1)
    return 2 * (s * polynomial([1 / (2 * k + 1) for k in range(10)], s * s)) - doublings * _LN2


def _exp(x: Term) -> Term:
    x = minimum(maximum(x, -760), 760)
    k = apply(ROUND, x / _LN2)
    value = polynomial(
        [1 / math.factorial(n) for n in range(15)], x - k * _LN2_HEAD - k * _LN2_TAIL
    )
    # With k = 64 high + low, 2**k is 2**low times the 64th power of 2**high.
    biased = (k.astype(INT64) + 64 * 20).astype(UINT64)
    low, half = (
        apply(BITWISE_LEFT_SHIFT, 1, n).astype(FLOAT64) for n in (biased & 63, biased >> 6)
    )
    half = half * 2.0**-20
    for _ in range(5):
        half = half * half
    return value * low * half * half


_LOG_OF_FRACTION = formula(
    "exact_log", _log_of_fraction, by_slopes(lambda y, u, *, steps: 1 / u), cost=50, exact=True
)
_EXP = formula("exact_exp", _exp, by_slopes(lambda y, x: y), cost=50, exact=True)


def log_of_uniform(u: Term) -> Term:
    """Return the logarithm of a float64 in [2**-63, 1]."""
    return apply(_LOG_OF_FRACTION, u, steps=6)


def log(x: Term) -> Term:
    """Return the logarithm of a float64 in [2**-255, 2**255]. Beyond, it stays near its ends."""
    size = apply(_LOG_OF_FRACTION, where(x > 1, 1 / x, x), steps=8)
    return where(x > 1, -size, size)


def exp(x: Term) -> Term:
    return apply(_EXP, x)

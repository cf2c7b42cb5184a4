"""The modified Bessel functions of orders 0 and 1, plain or scaled by `exp(-|x|)`."""

import functools
import math

from lazyarr.ops.elementwise import SIGN
from lazyarr.ops.special.formula import derivative, family, polynomial
from lazyarr.ops.terms import Term, apply, exp, sqrt, where

# Below this the power series needs 36 terms, and above it the asymptotic one needs 26.
_FAR = 20


def _bessel_i(n: int, scaled: bool, x: Term) -> Term:
    rising = [1 / (math.factorial(k) * math.factorial(k + n)) for k in range(36)]
    falling = [
        math.prod((2 * j + 1) ** 2 - 4 * n * n for j in range(k)) / (8**k * math.factorial(k))
        for k in range(26)
    ]
    size = abs(x)
    near = polynomial(rising, 0.25 * x * x)
    far = polynomial(falling, 1 / size) / math.sqrt(2 * math.pi) / sqrt(size)
    if n:
        near, far = 0.5 * x * near, apply(SIGN, x) * far
    if scaled:
        return where(size < _FAR, near * exp(-size), far)
    return where(size < _FAR, near, exp(size) * far)  # as in SciPy, it overflows where exp does


BESSEL_I = family(
    "bessel_i",
    lambda x, *, n, scaled, orders: derivative(
        functools.partial(_bessel_i, n, scaled), [x], orders
    ),
    cost=170,
)

"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and distributions from its words.

A word is 32 bits held in a uint64, so that its products are exact. Only integer and exactly
rounded operations are used, so a draw has the same bits on every back end.
"""

import math
from collections.abc import Sequence

from lazyarr.api.arithmetic import elementwise
from lazyarr.api.array import Array
from lazyarr.api.standard.searching import where
from lazyarr.ir.dtypes import FLOAT32, FLOAT64, INT64, DType
from lazyarr.ops.elementwise import SQRT

WORD = 0xFFFFFFFF
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 10

# Taylor series, with enough terms for float64 on the ranges where they are used.
_ATANH = [1 / (2 * k + 1) for k in range(10)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


def block(counter: Sequence[Array], key: Sequence[Array]) -> list[Array]:
    """Return four random words for four words of counter and two of key."""
    a, b, c, d = counter
    for step in range(_ROUNDS):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a = ((second >> 32) ^ b ^ (key[0] + step * _KEY_STEPS[0])) & WORD
        c = ((first >> 32) ^ d ^ (key[1] + step * _KEY_STEPS[1])) & WORD
        b, d = second, first  # their high halves are masked away where they are used
    return [a, b & WORD, c, d & WORD]


def joined(low: Array, high: Array) -> Array:
    return (high << 32) | low


def uniform(bits: Array, dtype: DType) -> Array:
    """Return a multiple of the dtype's precision in [0, 1), from the top of 64 bits."""
    digits = 24 if dtype == FLOAT32 else 53
    return (bits >> (64 - digits)).astype(INT64).astype(dtype) * 2.0**-digits


def normal(words: Sequence[Array]) -> Array:
    """Return a standard normal float64, by the Box-Muller transform."""
    radius = elementwise(SQRT, -2 * _log(1 - uniform(joined(*words[:2]), FLOAT64)))
    # The sine of half a turn is distributed as that of a whole one.
    angle = (uniform(joined(*words[2:]), FLOAT64) - 0.5) * math.pi
    return radius * _odd_series(_SINE, angle)


def _log(u: Array) -> Array:
    """Return the logarithm of `u` in [2**-53, 1], by first scaling it to within sqrt(2) of 1."""
    doublings: Array | float = 0.0
    for count in (32, 16, 8, 4, 2, 1):
        small = u < math.sqrt(2) / 2**count
        u = where(small, u * 2.0**count, u)
        doublings = doublings + where(small, float(count), 0.0)
    return 2 * _odd_series(_ATANH, (u - 1) / (u + 1)) - doublings * 0.6931471805599453


def _odd_series(coefficients: Sequence[float], x: Array) -> Array:
    square = x * x
    total: Array | float = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * square + coefficient
    return x * total


def below(words: Sequence[Array], span: Array | int) -> Array:
    """Return `floor(span * fraction)`, for the 128-bit fraction that `words` spell.

    No integer in `range(span)` is more likely than another by more than 1 part in 2**64.
    """
    low, high = span & WORD, span >> 32
    total: Array | int = 0
    for word in words:
        if isinstance(high, int) and not high:
            total = (word * low + total) >> 32
        else:
            total = word * high + (total >> 32) + ((word * low + (total & WORD)) >> 32)
    assert isinstance(total, Array)
    return total

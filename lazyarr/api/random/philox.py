"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and distributions from its words.

A word is 32 bits held in a uint64, so that its products are exact. Only integer and exactly
rounded operations are used, so a draw has the same bits on every back end.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

from lazyarr.api.arrays.array import Array
from lazyarr.ir.dtypes import FLOAT32, FLOAT64, INT64, DType
from lazyarr.ops.special.exact import log_of_uniform
from lazyarr.ops.special.formula import polynomial
from lazyarr.ops.terms import Term, sqrt

Words = TypeVar("Words", Array, Term)

WORD = 0xFFFFFFFF
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 10

# A Taylor series, with enough terms for float64 up to pi / 2.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


def block(counter: Sequence[Words], key: Sequence[Words]) -> list[Words]:
    """Return four random words for four words of counter and two of key."""
    a, b, c, d = counter
    for step in range(_ROUNDS):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a = ((second >> 32) ^ b ^ (key[0] + step * _KEY_STEPS[0])) & WORD
        c = ((first >> 32) ^ d ^ (key[1] + step * _KEY_STEPS[1])) & WORD
        b, d = second, first  # their high halves are masked away where they are used
    return [a, b & WORD, c, d & WORD]


def joined(low: Words, high: Words) -> Words:
    return (high << 32) | low


def uniform(bits: Words, dtype: DType) -> Words:
    """Return a multiple of the dtype's precision in [0, 1), from the top of 64 bits."""
    digits = 24 if dtype == FLOAT32 else 53
    return (bits >> (64 - digits)).astype(INT64).astype(dtype) * 2.0**-digits


def normal(words: Sequence[Term]) -> Term:
    """Return a standard normal float64, by the Box-Muller transform."""
    radius = sqrt(-2 * log_of_uniform(1 - uniform(joined(*words[:2]), FLOAT64)))
    # The sine of half a turn is distributed as that of a whole one.
    angle = (uniform(joined(*words[2:]), FLOAT64) - 0.5) * math.pi
    return radius * (angle * polynomial(_SINE, angle * angle))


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

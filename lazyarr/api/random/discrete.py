"""Draws of counts, categories and permutations.

Counts with a small mean invert the distribution function. The others use Hörmann's transformed
rejection (1993), on the distance from the mean, which float64 holds however large the mean is.
"""

import math
from typing import Any

from lazyarr.api.random import philox
from lazyarr.api.random.rejection import Bits, until_accepted
from lazyarr.control.body import Body
from lazyarr.control.counted import counted_loop, new_counter
from lazyarr.ir.dtypes import FLOAT64, INT64, UINT64
from lazyarr.ops.assembly import GATHER, SCATTER
from lazyarr.ops.elementwise import ADD, FLOOR, MAXIMUM
from lazyarr.ops.reductions import CUMULATIVE, reduce
from lazyarr.ops.sources import constant
from lazyarr.ops.special import exact
from lazyarr.ops.special.distributions import log_excess
from lazyarr.ops.special.gamma import SHIFT, stirling_rest
from lazyarr.ops.terms import Term, apply, count, minimum, sqrt, where

MAX_COUNT = 9.2e18
"""The largest mean, or number of trials. Draws near it still fit int64."""
# With a mean below the first, a count exceeds the second less often than once in 2**53 draws.
_SMALL_MEAN, _SMALL_COUNT = 10, 46


def _inverted(u: Term, first: Term, rise: Term, fall: Term | float) -> Term:
    """Return the quantile `u`, if the chances go by `p[k + 1] = p[k] (rise - k fall) / (k + 1)`."""
    chance, total = first, (u > first).astype(FLOAT64)
    for k in range(_SMALL_COUNT - 1):
        u, chance = u - chance, chance * ((rise - k * fall) * (1 / (k + 1)))
        total = total + where((u > chance) & (chance > 1e-18), 1.0, 0.0)
    return total.astype(INT64)


def _log_poisson(k: Term, mean: Term, excess: Term) -> Term:
    """Return the logarithm of a Poisson probability, given `excess = k - mean` as well."""
    rest = stirling_rest(k)
    for n in range(1, SHIFT):  # rounded, lest the C library's last bit decide a draw
        known = math.log(math.factorial(n) / (math.sqrt(2 * math.pi * n) * n**n)) + n
        rest = where(k.equals(n), round(known, 11), rest)
    deviance = excess * excess / k * log_excess(-excess / k, exact.log(mean / k))
    return where(k > 0, -deviance - rest - 0.5 * exact.log(2 * math.pi * k), -mean)


def _from_hat(bits: Bits, a: Term, b: Term, centre: Term) -> tuple[Term, Term]:
    """Return a whole number drawn from the hat, and a height drawn evenly beneath the hat there."""
    u, v = bits.uniforms()
    room = 0.5 - abs(u - 0.5)
    return apply(FLOOR, (2 * a / room + b) * (u - 0.5) + centre), v / (a / (room * room) + b)


def _poisson_attempt(bits: Bits, rate: Term, whole: Term, b: Term) -> tuple[Term, Term]:
    offset, height = _from_hat(bits, 0.02483 * b - 0.059, b, rate - whole + 0.43)
    height = exact.log(height * (1.1239 + 1.1328 / (b - 3.4)))
    k = whole + offset
    return offset, (k >= 0) & (height <= _log_poisson(k, rate, offset - (rate - whole)))


def poisson(bits: Bits, rate: Term) -> Term:
    is_small, whole = rate < _SMALL_MEAN, apply(FLOOR, rate)
    width = 0.931 + 2.53 * sqrt(rate)
    offset = until_accepted(
        _poisson_attempt, bits.after(1), rate >= _SMALL_MEAN, rate, whole, width
    )
    small = _inverted(bits.uniforms()[0], exact.exp(-rate), rate, 0.0)
    return where(is_small, small, whole.astype(INT64) + offset.astype(INT64))


def _log_binomial(n: Term, mean: Term, whole: Term, offset: Term) -> Term:
    """Return the logarithm of the chance of `whole + offset` successes, plus a constant."""
    excess = offset - (mean - whole)
    failures = _log_poisson(n - whole - offset, n - mean, -excess)
    return _log_poisson(whole + offset, mean, excess) + failures


def _binomial_attempt(
    bits: Bits, n: Term, p: Term, whole: Term, spread: Term, peak: Term
) -> tuple[Term, Term]:
    b = 1.15 + 2.53 * spread
    offset, height = _from_hat(bits, 0.0248 * b + 0.01 * p - 0.0873, b, n * p - whole + 0.5)
    height = exact.log(height * (2.83 + 5.1 / b) * spread)
    possible = (whole + offset >= 0) & (whole + offset <= n)
    return offset, possible & (height <= _log_binomial(n, n * p, whole, offset) - peak)


def binomial(bits: Bits, trials: Term, chance: Term) -> Term:
    n, p = trials.astype(FLOAT64), minimum(chance, 1 - chance)
    mean = n * p
    whole = apply(FLOOR, mean)
    peak = _log_binomial(n, mean, whole, apply(FLOOR, mean - whole + p))
    parameters = n, p, whole, sqrt(mean * (1 - p)), peak
    offset = until_accepted(_binomial_attempt, bits.after(1), mean >= _SMALL_MEAN, *parameters)
    none = exact.exp(-mean * (1 + p * log_excess(-p, exact.log(1 - p))))
    small = _inverted(bits.uniforms()[0], none, mean / (1 - p), p / (1 - p))
    rarer = where(mean < _SMALL_MEAN, small, whole.astype(INT64) + offset.astype(INT64))
    return where(chance > 0.5, trials - rarer, rarer)


def _running_sum(x: Term) -> Term:
    return Term(CUMULATIVE(x.node, combine=ADD, axis=len(x.shape) - 1))


def largest(logits: Term) -> Term:
    return Term(reduce(logits.node, [len(logits.shape) - 1], MAXIMUM, keepdims=True))


def categorical(bits: Bits, logits: Term) -> Term:
    """Find by bisection the first running sum of the weights that exceeds a uniform draw."""
    *batch, size = logits.shape
    sums = _running_sum(exact.exp(logits - largest(logits))).reshape((logits.node.size,))
    start = count(math.prod(batch)).reshape(tuple(batch)) * size

    def sum_at(position: Any) -> Term:
        return Term(GATHER(sums.node, (start + position).node))

    target, found = bits.uniforms()[0] * sum_at(size - 1), Term(constant(0, INT64))
    for step in reversed(range((size - 1).bit_length())):
        further = minimum(found + 2**step, size - 1)
        found = where(sum_at(further - 1) <= target, further, found)
    return found.broadcast_to(target.shape)


def permutation(bits: Bits) -> Term:
    """Shuffle by moving a random half of the elements to the back, again and again.

    That is a radix sort of random numbers, with so many digits that two are hardly ever equal.
    """
    (n,), words = bits.shape, bits.words()
    shape = words[0].shape
    rows = math.prod(shape[:-1])
    if not rows * n:
        return count(n).broadcast_to(shape)
    body = Body()
    counter, order = new_counter(body), body.carry(count(n).broadcast_to((rows, n)).node)
    digits = Term(body.constant(philox.joined(*words[:2]).reshape((rows, n)).node))
    moves = ((digits >> Term(counter).astype(UINT64)) & 1).astype(INT64)
    moved = _running_sum(moves)
    place = where(moves > 0, n - 1 - moved.part(1, n - 1, n) + moved, count(n) - moved)
    row = count(rows).column().broadcast_to((rows, n))
    empty = constant(0, INT64, (rows, n))
    body.updates[order] = SCATTER(empty, order, row.node, place.node, combine=None)
    rounds = min(64, 2 * n.bit_length() + 24)
    return Term(*counted_loop(body, counter, constant(rounds, INT64), [order])).reshape(shape)

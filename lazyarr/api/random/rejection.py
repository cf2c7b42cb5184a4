"""The random bits of an array's elements, and the loop that draws until each is accepted."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lazyarr.api.random import philox
from lazyarr.control.body import Body
from lazyarr.control.counted import counted_loop, new_counter
from lazyarr.ir.dtypes import FLOAT64, INT64, UINT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import BITWISE_OR, STOP_GRADIENT
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term, apply, count, where

# An element's position fills the low 52 bits of the counter, and the number of a block the next 11.
_POSITION_BITS = 52
# Every method here accepts over half of its attempts, so all of these fail once in 2**100 times.
ATTEMPTS = 100


@exact_equality
class Bits(NamedTuple):
    """The four words of each key, and a run of blocks for each element of an array."""

    key: Sequence[Term]
    shape: tuple[int, ...]
    first: Term | int = 0
    """The number of the first block."""

    def after(self, blocks: Term | int) -> "Bits":
        return self._replace(first=self.first + blocks)

    def words(self) -> list[Term]:
        position = count(math.prod(self.shape)).astype(UINT64).reshape(self.shape)
        counter = position + self.first * (1 << _POSITION_BITS)
        return philox.block([counter & philox.WORD, counter >> 32, *self.key[2:]], self.key[:2])

    def uniforms(self) -> tuple[Term, Term]:
        """Return two float64 from (0, 1), which are odd multiples of 2**-53."""
        a, b, c, d = self.words()
        first, second = (philox.joined(*pair) | (1 << 11) for pair in ((a, b), (c, d)))
        return philox.uniform(first, FLOAT64), philox.uniform(second, FLOAT64)

    def normal(self) -> Term:
        return philox.normal(self.words())


def until_accepted(
    attempt: Callable[..., tuple[Term, Term]], bits: Bits, wanted: Term, *parameters: Term
) -> Term:
    """Return the first accepted float64 of each `wanted` element, and NaN for the others.

    `attempt(bits, *parameters)` gives a candidate and whether to accept it, from two blocks. An
    element's draw does not depend on how long the others take.
    """
    shape = bits.key[0].shape[: len(bits.key[0].shape) - len(bits.shape)] + bits.shape
    body, start = Body(), wanted.broadcast_to(shape).node
    counter = new_counter(body)
    found, pending = body.carry(constant(math.nan, FLOAT64, shape)), body.carry(start)
    key = [Term(body.constant(word.node)) for word in bits.key]
    inside = [Term(body.constant(apply(STOP_GRADIENT, x).node)) for x in parameters]
    candidate, accepted = attempt(
        bits._replace(key=key).after(2 * Term(counter).astype(UINT64)), *inside
    )
    body.updates[found] = where(Term(pending) & accepted, candidate, Term(found)).node
    body.updates[pending] = left = (Term(pending) & ~accepted).node
    attempts = where(_any(wanted.node), ATTEMPTS, 0).astype(INT64)
    return Term(*counted_loop(body, counter, attempts.node, [found], _any(left).node))


def _any(flags: Node) -> Term:
    return Term(reduce(flags, range(flags.ndim), BITWISE_OR))

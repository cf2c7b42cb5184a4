"""The loop over a range, in the one form that the back end recognises."""

from collections.abc import Sequence

from lazyarr.control.body import Body
from lazyarr.control.scan import scan
from lazyarr.control.while_loop import repeat
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import ADD, BITWISE_AND, LESS
from lazyarr.ops.sources import constant, known_integer


def new_counter(body: Body) -> Node:
    """Return a carry of `body` that is 0 in the first step, 1 in the next, and so on."""
    counter = body.carry(constant(0, INT64))
    body.updates[counter] = ADD(counter, 1)
    return counter


def counted_loop(
    body: Body, counter: Node, count: Node, finals: Sequence[Node], again: Node | None = None
) -> list[Node]:
    """Return the last value of each of the carries `finals`, after `count` steps or none.

    `count` is an int64 from outside the loop, and may be negative. With `again`, the loop also
    ends after a step that makes it false. The last value of `counter` is the number of steps.

        body = Body()
        i, total = new_counter(body), body.carry(zero)
        body.updates[total] = ADD(total, GATHER(body.constant(x), i))
        (result,) = counted_loop(body, i, length, [total])
    """
    if again is None:
        steps = known_integer(count)
        return scan(body, finals, [], count if steps is None else max(0, steps))
    more = BITWISE_AND(LESS(body.updates[counter], body.constant(count)), again)
    return repeat(body, finals, LESS(0, count), more)[:-1]

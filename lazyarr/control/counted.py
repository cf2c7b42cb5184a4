"""The loop over a range, in the one form that the back end recognises."""

from collections.abc import Callable, Sequence

from lazyarr.control.body import Body
from lazyarr.control.scan import scan
from lazyarr.control.while_loop import repeat
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node, now
from lazyarr.ops.elementwise import ADD, BITWISE_AND, LESS
from lazyarr.ops.sources import BUFFER, CONSTANT, constant, known_integer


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


def for_each(
    count: Node, state: Sequence[Node], step: Callable[[Node, Sequence[Node]], Sequence[Node]]
) -> list[Node]:
    """Return `state` after `state = step(i, state)` for each `i` in `range(count)`.

    `step` is called once, and may read any node from outside.
    """
    start, body = now(), Body()
    counter, carries = new_counter(body), [body.carry(node) for node in state]
    updates = step(counter, carries)
    body.advance(carries, updates)

    def is_outside(node: Node) -> bool:
        return node.op is BUFFER or (node.serial <= start and node.op is not CONSTANT)

    body.constants.update({x: x for x in toposort(updates, stop=is_outside) if is_outside(x)})
    return counted_loop(body, counter, count, carries)

"""Loops over run-time lengths, written as Python functions of their counters."""

from collections.abc import Callable, Sequence

from lazyarr.capture.ragged.integers import Linear, bounded
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node, now
from lazyarr.ops.sources import BUFFER, CONSTANT

MAX_UNROLLED = 4

Counters = dict[int, Linear]
"""The position along each of some axes."""
State = Sequence[Node]


def loop(count: Linear, state: State, step: Callable[[Linear, State], State]) -> State:
    """Return `state` after `state = step(i, state)` for each `i` in `range(count)`.

    `step` is called once, and may read any node from outside.
    """
    from lazyarr.control.body import Body
    from lazyarr.control.counted import counted_loop, new_counter

    if count.constant is not None and count.constant <= MAX_UNROLLED:
        for position in range(count.constant):
            state = step(Linear(position), state)
        return state
    steps, start, body = count.node, now(), Body()
    counter, carries = new_counter(body), [body.carry(node) for node in state]
    updates = step(bounded(counter, 0, max(count.bounds[1] - 1, 1)), carries)
    body.advance(carries, updates)

    def is_outside(node: Node) -> bool:
        return node.op is BUFFER or (node.serial <= start and node.op is not CONSTANT)

    body.constants.update({x: x for x in toposort(updates, stop=is_outside) if is_outside(x)})
    return counted_loop(body, counter, steps, carries)


def nest(
    lengths: dict[int, Linear],
    state: State,
    step: Callable[[Counters, State], State],
    outer: Counters | None = None,
) -> State:
    """Like `loop`, with one loop for each axis in `lengths`, the first outermost."""
    counters = outer or {}
    if not lengths:
        return step(counters, state)
    (axis, count), *inner = lengths.items()
    return loop(count, state, lambda i, now: nest(dict(inner), now, step, counters | {axis: i}))

"""Loops over run-time lengths, written as Python functions of their counters."""

from collections.abc import Callable, Sequence

from lazyarr.capture.ragged.integers import Linear, bounded
from lazyarr.ir.node import Node

MAX_UNROLLED = 4

Counters = dict[int, Linear]
"""The position along each of some axes."""
State = Sequence[Node]


def loop(count: Linear, state: State, step: Callable[[Linear, State], State]) -> State:
    """Like `for_each`, but unrolled if it is short."""
    if count.constant is not None and count.constant <= MAX_UNROLLED:
        for position in range(count.constant):
            state = step(Linear(position), state)
        return state
    from lazyarr.control.counted import for_each

    last = max(count.bounds[1] - 1, 1)
    return for_each(count.node, state, lambda i, now: step(bounded(i, 0, last), now))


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

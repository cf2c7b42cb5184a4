"""Running one graph many times, each time on the results of the last."""

from collections.abc import Sequence

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import Graph
from lazyarr.runtime.pipeline import prepare
from lazyarr.schedule.job import Job


def iterate(
    body: Graph,
    carries: Sequence[NDArray],
    sequences: Sequence[NDArray],
    constants: Sequence[NDArray],
    *,
    steps: int | None,
    reverse: bool = False,
) -> tuple[list[NDArray], list[NDArray], int]:
    """Return the last carries, the stacked further outputs of `body`, and the number of steps.

    `body` takes the carries, one row of each sequence, and the constants. It returns the next
    carries, then further outputs. If `steps` is None there are no sequences, and the one further
    output says whether to take another step: the first is always taken, and nothing is stacked.
    """
    run = prepare(Job(body, (None,) * len(body.parameters)))
    count = len(carries)
    state, rows, fixed = (
        [np.array(a, dtype=a.dtype.newbyteorder("="), order="C", copy=copy) for a in group]
        for group, copy in ((carries, True), (sequences, None), (constants, None))
    )
    if steps is None:
        taken, again = 0, True
        while again:
            *state, flag = run(*state, *fixed)
            taken, again = taken + 1, bool(flag)
        return state, [], taken
    stacks = [np.empty((steps, *node.shape), node.dtype) for node in body.outputs[count:]]
    for step in reversed(range(steps)) if reverse else range(steps):
        results = run(*state, *(sequence[step, ...] for sequence in rows), *fixed)
        state = list(results[:count])
        for stack, row in zip(stacks, results[count:]):
            stack[step] = row
    return state, stacks, steps

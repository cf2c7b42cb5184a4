"""Running one graph many times, each time on the results of the last."""

import math
from collections.abc import Sequence

import numpy as np

from lazyarr.backends.numba.program import Segment
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import Graph
from lazyarr.runtime.executable import Executable
from lazyarr.runtime.pipeline import executable_for, prepare
from lazyarr.runtime.pool import allocate
from lazyarr.runtime.settings import current
from lazyarr.schedule.job import Job
from lazyarr.schedule.plan import UNINTERRUPTED_WORK

_STEP_OVERHEAD = 200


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
    count = len(carries)
    state, rows, fixed = (
        [np.array(a, dtype=a.dtype.newbyteorder("="), order="C", copy=copy) for a in group]
        for group, copy in ((carries, True), (sequences, None), (constants, None))
    )
    further = body.outputs[count:] if steps is not None else ()
    stacks = [allocate((steps or 0, *node.shape), node.dtype) for node in further]
    if steps == 0:
        return state, stacks, 0
    ordered = [array[::-1] if reverse else array for array in rows + stacks]
    rows, targets = ordered[: len(rows)], ordered[len(rows) :]
    in_place = tuple((i, i) for i in range(count))
    job = Job(body, (None,) * len(body.parameters), in_place, frozenset(range(count)), False)
    if not current.settings.interprets:
        executable = executable_for(job)
        if (
            all(isinstance(step, Segment) for step in executable.steps)
            and len(executable.steps) == 1
        ):
            taken = _natively(executable, state, rows, fixed, targets, steps)
            return state, stacks, taken
    run, taken = prepare(job), 0
    while taken != steps:
        results = run(*state, *(sequence[taken, ...] for sequence in rows), *fixed)
        state = list(results[:count])
        for target, row in zip(targets, results[count:]):
            target[taken] = row
        taken += 1
        if steps is None and not results[-1]:
            break
    return state, stacks, taken


def _natively(
    executable: Executable,
    state: list[NDArray],
    rows: list[NDArray],
    fixed: list[NDArray],
    targets: list[NDArray],
    steps: int | None,
) -> int:
    """Loop in the driver, which moves along the sequences and swaps old and new carries."""
    (segment,) = executable.steps
    assert isinstance(segment, Segment)
    threads, count = executable.threads(), len(state)
    bases = executable.allocate_bases([*state, *rows, *fixed], threads)
    outputs = executable.output_bases
    moving = dict(enumerate(rows, count + 1)) | dict(zip(outputs[count:], targets))
    moves = [(base, array.strides[0]) for base, array in moving.items()]
    swaps = [(i, base) for i, base in enumerate(outputs[:count], 1) if base != i]
    flag = outputs[-1] if steps is None else 0
    repeat = np.array([0, flag, len(moves), len(swaps), *np.ravel(moves + swaps)], np.int64)

    at_once, taken = max(1, UNINTERRUPTED_WORK // (segment.work + _STEP_OVERHEAD)), 0
    while taken != steps:
        for base, array in moving.items():
            bases[base - 1] = array[taken:]
        repeat[0] = min(at_once, (steps or math.inf) - taken)
        executable.run_step(segment, bases, threads, repeat)
        taken += int(repeat[0])
        for old, new in swaps if repeat[0] % 2 else ():
            bases[old - 1], bases[new - 1] = bases[new - 1], bases[old - 1]
        if flag and not bases[flag - 1]:
            break
    state[:] = bases[:count]
    return taken

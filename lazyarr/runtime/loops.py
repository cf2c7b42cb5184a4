"""Running one graph many times, each time on the results of the last."""

import functools
from collections.abc import Sequence

import numpy as np

from lazyarr.cpu.driver import repeater
from lazyarr.cpu.program import Segment
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import Graph
from lazyarr.runtime.allocator import allocate
from lazyarr.runtime.compile import compile, executable_for
from lazyarr.runtime.executable import Executable
from lazyarr.runtime.settings import Settings, current
from lazyarr.schedule.job import Job
from lazyarr.schedule.plan import UNINTERRUPTED_WORK

_STEP_OVERHEAD = 100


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
    arrays = [
        np.array(array, node.dtype, order="C", copy=True if i < count else None)
        for i, (array, node) in enumerate(zip((*carries, *sequences, *constants), body.parameters))
    ]
    further = body.outputs[count:] if steps is not None else ()
    stacks = [allocate((steps or 0, *node.shape), node.dtype) for node in further]
    if steps == 0:
        return arrays[:count], stacks, 0
    loop = _loop(body, count, len(sequences), steps is None, reverse, current.settings)
    finals, taken = loop.run(arrays, stacks, steps)
    return finals, stacks, taken


class _Loop:
    """Steps taken from Python, for a body that calls NumPy."""

    def __init__(self, job: Job, sequences: int, reverse: bool) -> None:
        self.job, self.count, self.reverse = job, len(job.writes), reverse
        self.sequences = range(self.count, self.count + sequences)

    def run(
        self, arrays: list[NDArray], stacks: list[NDArray], steps: int | None
    ) -> tuple[list[NDArray], int]:
        step, count, taken = compile(self.job), self.count, 0
        arguments = list(arrays)
        while taken != steps:
            row = -1 - taken if self.reverse else taken
            for i in self.sequences:
                arguments[i] = arrays[i][row, ...]
            results = step(*arguments)
            arguments[:count] = results[:count]
            for stack, value in zip(stacks, results[count:]):
                stack[row] = value
            taken += 1
            if steps is None and not results[-1]:
                break
        return arguments[:count], taken


class _NativeLoop(_Loop):
    """Steps taken in native code, which moves along the rows and swaps old and new carries."""

    def __init__(
        self,
        job: Job,
        sequences: int,
        reverse: bool,
        executable: Executable,
        segment: Segment,
        has_flag: bool,
    ) -> None:
        super().__init__(job, sequences, reverse)
        self.executable, self.segment = executable, segment
        graph, count, outputs = self.job.graph, self.count, executable.output_bases
        rows = {i + 1: graph.parameters[i] for i in self.sequences}
        rows.update(() if has_flag else zip(outputs[count:], graph.outputs[count:]))
        self.moving, self.flag = list(rows), outputs[-1] if has_flag else None
        self.swaps = [(old, new) for old, new in enumerate(outputs[:count], 1) if old != new]
        moves = {base: -row.nbytes if self.reverse else row.nbytes for base, row in rows.items()}
        swaps = dict(self.swaps) | {new: old for old, new in self.swaps}
        self.table = executable.program.loop(segment, swaps, moves, self.flag)
        at_once = max(1, UNINTERRUPTED_WORK // (segment.work + _STEP_OVERHEAD))
        self.repeat = np.array([repeater().address, at_once, self.table.ctypes.data], np.int64)

    def run(
        self, arrays: list[NDArray], stacks: list[NDArray], steps: int | None
    ) -> tuple[list[NDArray], int]:
        threads = self.executable.threads()
        bases = self.executable.allocate_bases(arrays, threads)
        wholes = [arrays[i] for i in self.sequences] + stacks
        taken = 0
        while taken != steps:
            for base, whole in zip(self.moving, wholes):
                bases[base - 1] = whole[-1 - taken :] if self.reverse else whole[taken:]
            repeat = self.repeat.copy()
            if steps is not None:
                repeat[1] = min(repeat.item(1), steps - taken)
            self.executable.run_step(self.segment, bases, threads, repeat)
            taken += repeat.item(1)
            for old, new in self.swaps if repeat.item(1) % 2 else ():
                bases[old - 1], bases[new - 1] = bases[new - 1], bases[old - 1]
            if self.flag and not bases[self.flag - 1]:
                break
        return bases[: self.count], taken


@functools.lru_cache(maxsize=128)
def _loop(
    body: Graph, carries: int, sequences: int, has_flag: bool, reverse: bool, settings: Settings
) -> _Loop:
    in_place = tuple((i, i) for i in range(carries))
    job = Job(body, (None,) * len(body.parameters), in_place, frozenset(range(carries)), False)
    if not settings.interprets:
        executable = executable_for(job)
        if len(executable.steps) == 1 and isinstance(segment := executable.steps[0], Segment):
            return _NativeLoop(job, sequences, reverse, executable, segment, has_flag)
    return _Loop(job, sequences, reverse)

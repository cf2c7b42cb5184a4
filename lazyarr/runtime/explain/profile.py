"""Timing each step of a plan by itself."""

import dataclasses
import math
import time
from collections.abc import Sequence

import numpy as np

from lazyarr.cpu.flags import take_alarms
from lazyarr.ir.dtypes import NDArray
from lazyarr.routine.steps import Routine
from lazyarr.runtime.compile import compile_graph
from lazyarr.runtime.executable import Executable
from lazyarr.schedule.journaling import Journaling
from lazyarr.schedule.plan import Plan
from lazyarr.schedule.tiling import Kernel
from lazyarr.schedule.transposition import transposed

_RUNS = 5
_ENOUGH_SECONDS = 1.0


def measure(plan: Plan, arrays: Sequence[NDArray]) -> list[float]:
    """Return the best time of each step, over a few runs that leave `arrays` as they are."""
    executable = Executable(dataclasses.replace(plan, journaling=Journaling()), compile_graph)
    steps = [
        executable.program.segments([step], 1 << 62)[0] if isinstance(step, Kernel) else step
        for step in (*plan.steps, *plan.copies_back)
    ]
    if plan.transposition:
        arrays = transposed(arrays, plan.transposition.arguments)
    changed = plan.job.mutable | {parameter for _, parameter in plan.job.writes}
    best, threads, began = [math.inf] * len(steps), executable.threads(), time.perf_counter()
    for _ in range(_RUNS):
        arguments = [same_layout(a) if i in changed else a for i, a in enumerate(arrays)]
        bases = executable.allocate_bases(arguments, threads)
        for index, step in enumerate(steps):
            start = time.perf_counter()
            executable.run_step(step, bases, threads)
            best[index] = min(best[index], time.perf_counter() - start)
        take_alarms()
        if time.perf_counter() - began > _ENOUGH_SECONDS:
            break
    return best


def measure_routine(routine: Routine, arrays: Sequence[NDArray]) -> float:
    """Return the best time of a whole routine, which is one call."""
    executable, job = Executable(routine, compile_graph), routine.job
    changed = {parameter for _, parameter in job.writes}
    best, began = math.inf, time.perf_counter()
    for _ in range(_RUNS):
        arguments = [same_layout(a) if i in changed else a for i, a in enumerate(arrays)]
        start = time.perf_counter()
        executable.run(*arguments)
        best = min(best, time.perf_counter() - start)
        take_alarms()
        if time.perf_counter() - began > _ENOUGH_SECONDS:
            break
    return best


def same_layout(array: NDArray) -> NDArray:
    """Return a copy with the strides that the plan was made for."""
    low, high = np.lib.array_utils.byte_bounds(array)
    memory = np.empty(high - low, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - low, array.strides)
    copy[...] = array
    return copy

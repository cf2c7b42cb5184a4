"""Rough running times of steps, in additions."""

from collections.abc import Sequence

from lazyarr.ir.facts import work
from lazyarr.ops.effects import FOREIGN
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Movement
from lazyarr.ops.vectorized import USERS_LOOP, VECTORIZED
from lazyarr.routine.ranges import Ranges
from lazyarr.routine.steps import (
    Branch,
    CommitPoint,
    Compute,
    Copy,
    Kernels,
    Loop,
    OutsideCall,
    Routine,
    Step,
    Write,
    walk,
)
from lazyarr.schedule.plan import UNINTERRUPTED_WORK
from lazyarr.schedule.tiling import Kernel

_UNKNOWN_STEPS = 16
_CALL, _LIBRARY_CALL, _ANY_TIME = 20, 1000, 1 << 20
_SECONDS_OF_WORK = 1 << 33
_KEEPS_THE_GIL = 100_000


def own_work(step: Step) -> int:
    """Return the work of `step`, without that of the steps inside it."""
    match step:
        case Compute(node=node):
            if node.op is VECTORIZED and node.params["function"].has_loops:
                return node.size * USERS_LOOP
            if isinstance(node.op, Elementwise):
                return node.size * node.op.cost * (4 if node.dtype.kind == "c" else 1)
            return 0 if isinstance(node.op, Movement) else work(node) * (2 if step.table else 1)
        case Write(node=node):
            return 2 * node.inputs[1].size
        case Copy(target=target):
            return target.size // 4 + 1
        case Kernels(plan=plan):
            return sum(_CALL + kernel.work for kernel in plan.steps if isinstance(kernel, Kernel))
        case OutsideCall(node=node):
            if node.op.runs_users_code:
                return _ANY_TIME
            return (_CALL if node.op is FOREIGN else _LIBRARY_CALL) + work(node)
        case CommitPoint():
            return 0
    return 1


def typical_steps(loop: Loop, ranges: Ranges) -> int:
    most = ranges.bounds(loop.counter)[1] + 1
    if loop.count is None or most >= 1 << 31:
        return _UNKNOWN_STEPS
    return max(1, (max(ranges.bounds(loop.count)[0], 0) + most) // 2)


def step_work(loop: Loop, ranges: Ranges) -> int:
    """Return the typical work of one step of `loop`."""
    return 1 + _typical(loop.body, ranges)


def _typical(steps: Sequence[Step], ranges: Ranges) -> int:
    total = 0
    for step in steps:
        total += own_work(step)
        if isinstance(step, Loop):
            total += typical_steps(step, ranges) * step_work(step, ranges)
        elif isinstance(step, Branch):
            total += sum(_typical(arm.body, ranges) for arm in step.arms) // 2
    return total


BRIEF = 1 << 22
"""A loop that is known to do no more work than this need not look out for Ctrl-C."""


def unwatched_work(steps: Sequence[Step], ranges: Ranges) -> int:
    """Return the most work that `steps` do outside the loops that watch for Ctrl-C."""
    total = 0
    for step in steps:
        total += own_work(step)
        if isinstance(step, Loop) and not is_watched(step, ranges):
            total += (ranges.bounds(step.counter)[1] + 1) * (1 + unwatched_work(step.body, ranges))
        elif isinstance(step, Branch):
            total += max(unwatched_work(arm.body, ranges) for arm in step.arms)
    return total


def is_watched(loop: Loop, ranges: Ranges) -> bool:
    if loop.is_watched is None:
        steps = ranges.bounds(loop.counter)[1] + 1
        loop.is_watched = steps * (1 + unwatched_work(loop.body, ranges)) > BRIEF
    return loop.is_watched


def may_not_end(loop: Loop, ranges: Ranges) -> bool:
    """Return whether a signal cannot wait for the end of `loop`."""
    if loop.count is None or loop.again is not None:
        return is_watched(loop, ranges)
    nodes = (step.node for step in loop.body if isinstance(step, Compute))
    is_opaque = any(node.op is VECTORIZED for node in nodes)
    return is_opaque or ranges.bounds(loop.count)[0] * step_work(loop, ranges) > _SECONDS_OF_WORK


def is_long(routine: Routine) -> bool:
    """Return whether a run may outlast what a signal can wait for."""
    loops = (step for step in walk(routine.body) if isinstance(step, Loop))
    is_bounded = not any(is_watched(loop, routine.ranges) for loop in loops)
    return not is_bounded or unwatched_work(routine.body, routine.ranges) > UNINTERRUPTED_WORK // 4


def is_brief(routine: Routine) -> bool:
    """Return whether a run is over before another thread could use the GIL, or be woken."""
    return not is_long(routine) and unwatched_work(routine.body, routine.ranges) < _KEEPS_THE_GIL

"""Facts about a plan, for tests."""

import lazyarr as xp
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import Apply, LoadElement
from lazyarr.schedule.nest import as_call
from lazyarr.schedule.tiling import Kernel


def plan_of(*arrays):
    return xp.explain(*arrays)._plan


def kernels(plan):
    return [step for step in plan.steps if isinstance(step, Kernel)]


def stages(plan):
    return [part.stage for kernel in kernels(plan) + plan.copies_back for part in kernel.parts]


def calls(plan):
    return [as_call(part, plan.memory) for kernel in kernels(plan) for part in kernel.parts]


def evaluations(plan, function):
    """Return on how many elements the plan computes a scalar function."""
    return sum(
        stage.iterations
        for stage in stages(plan)
        for instruction in stage.instructions
        if isinstance(instruction, Apply) and instruction.op.name == function
    )


def copied(plan):
    """Return how many elements are only moved from one buffer to another."""
    moves = (s for s in stages(plan) if list(map(type, s.instructions)) == [LoadElement])
    return sum(stage.iterations for stage in moves if stage.kind is NestKind.MAP)


def peak_bytes(plan):
    memory = plan.memory
    results = {b for b in memory.buffers.values() if b.result and b.parameter is None}
    return sum(b.nbytes for b in results) + memory.temporary_bytes + memory.scratch_bytes

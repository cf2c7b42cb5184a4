"""The whole way from a job to a routine."""

from collections.abc import Callable, Sequence

from lazyarr.routine.forwarding import forward_stores
from lazyarr.routine.liveness import drop_dead_steps
from lazyarr.routine.nesting import Nesting
from lazyarr.routine.parallel import parallelise
from lazyarr.routine.planner import BodyPlanner, Planner
from lazyarr.routine.ranges import Ranges
from lazyarr.routine.steps import Copy, Loop, Routine, Slot, Step, Write, bodies, written_slots
from lazyarr.routine.values import Values
from lazyarr.routine.work import most_steps
from lazyarr.schedule.job import Job, Layout
from lazyarr.schedule.plan import Plan

_ALWAYS_COPIED_BYTES = 64 << 10
_ELEMENTS_COPIED_PER_LOGGED = 32


def make_routine(
    job: Job, make_plan: Callable[[Job], Plan], vector_bytes: int, *, rewrites: bool = True
) -> Routine:
    """Plan `job`, giving its stretches of large operations to `make_plan`."""
    written = {parameter: output for output, parameter in job.writes}
    # Only C-ordered memory is written in place, so the caller passes a copy of any other.
    layouts = [Layout(None) if x and i in written else x for i, x in enumerate(job.layouts)]
    job = job._replace(layouts=tuple(layouts))
    parameters = job.graph.parameters
    nesting = Nesting(job.graph, rewrites=rewrites)
    drop_dead_steps(nesting.body, nesting.outputs)
    strided = {
        x: (0, layout.strides)
        for x, layout in zip(parameters, layouts)
        if layout and layout.strides
    }
    planner = Planner(Values(nesting.body, nesting.outputs, strided), make_plan)
    body = BodyPlanner(planner, nesting.body, nesting.outputs, [])
    planner.outermost = body.steps
    arguments = [Slot(x.dtype, x.size, argument=i) for i, x in enumerate(parameters)]
    for i, (node, slot) in enumerate(zip(parameters, arguments)):
        body.define(node, slot, owned=i in written)
    body.run()

    results = body.take_results(nesting.outputs)
    for output, slot in enumerate(results):
        if slot.argument is not None and written[slot.argument] != output:
            results[output] = Slot(slot.dtype, slot.size)
            body.steps.append(Copy(slot, results[output]))
    routine = Routine(job, body.steps, arguments, results, nesting.ranges, nesting.fired)
    _choose_undo(
        routine, [arguments[i] for i in written if i not in job.mutable and not layouts[i]]
    )
    for parameter, output in written.items():  # nothing can fail from here on
        if results[output] is not arguments[parameter]:
            body.steps.append(Copy(results[output], arguments[parameter], is_final=True))
            results[output] = arguments[parameter]
    for output, slot in enumerate(results):
        slot.result = output if slot.argument is None else None
    routine.ranges.restrict(planner.values.in_registers)
    parallelise(routine.body, routine.ranges, vector_bytes)
    forward_stores(routine.body, routine.ranges)
    return routine


def _choose_undo(routine: Routine, arguments: Sequence[Slot]) -> None:
    """Log the writes to an argument if they may be few beside its size, and else save it whole."""
    for slot in arguments:
        # One that is swapped works on a copy anyway.
        if not slot.is_swapped and (count := _most_writes(routine.body, slot, routine.ranges)):
            is_dense = slot.size / _ELEMENTS_COPIED_PER_LOGGED <= count < float("inf")
            is_saved = is_dense or slot.nbytes <= _ALWAYS_COPIED_BYTES
            (routine.snapshots if is_saved else routine.logged).append(slot)


def _most_writes(steps: Sequence[Step], slot: Slot, ranges: Ranges) -> float:
    total = 0.0
    for step in steps:
        if slot in written_slots(step):
            total += step.node.inputs[1].size if isinstance(step, Write) else slot.size
        if inner := sum(_most_writes(body, slot, ranges) for body in bodies(step)):
            total += inner * (most_steps(step, ranges) if isinstance(step, Loop) else 1)
    return total

"""The whole way from a job to a routine."""

from collections.abc import Callable

from lazyarr.routine.commits import settle_commits
from lazyarr.routine.forwarding import forward_stores
from lazyarr.routine.liveness import drop_dead_steps
from lazyarr.routine.nesting import Nesting
from lazyarr.routine.parallel import parallelise
from lazyarr.routine.planner import BodyPlanner, Planner
from lazyarr.routine.steps import Copy, Routine, Slot
from lazyarr.routine.values import Values
from lazyarr.schedule.job import Job, Layout
from lazyarr.schedule.plan import Plan


def make_routine(
    job: Job, make_plan: Callable[[Job], Plan], vector_bytes: int, *, rewrites: bool = True
) -> Routine:
    """Plan `job`, giving its stretches of large operations to `make_plan`."""
    written = {parameter: output for output, parameter in job.writes}
    # Only C-ordered memory is written in place, so the caller passes a copy of any other.
    layouts = [Layout(None) if x and i in written else x for i, x in enumerate(job.layouts)]
    job = job._replace(layouts=tuple(layouts))
    parameters = job.graph.parameters
    nesting = Nesting(job.graph, job.commits, rewrites=rewrites)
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
    for parameter, output in written.items():
        if results[output] is not arguments[parameter]:
            body.steps.append(Copy(results[output], arguments[parameter]))
            results[output] = arguments[parameter]
    for output, slot in enumerate(results):
        slot.result = output if slot.argument is None else None
    routine.ranges.restrict(planner.values.in_registers)
    parallelise(routine.body, routine.ranges, vector_bytes)
    settle_commits(routine)
    forward_stores(routine.body, routine.ranges)
    return routine

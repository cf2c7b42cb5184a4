"""The whole way from a job to a routine."""

from collections.abc import Callable

from lazyarr.ir.node import Node
from lazyarr.routine.dead_steps import drop_dead_steps
from lazyarr.routine.forwarding import forward_stores
from lazyarr.routine.kept_commits import settle_commits
from lazyarr.routine.nesting import Nesting
from lazyarr.routine.parallel import parallelise
from lazyarr.routine.planner import BodyPlanner, Planner
from lazyarr.routine.register_sums import sum_in_registers
from lazyarr.routine.steps import Copy, Routine, Slot
from lazyarr.routine.values import Values
from lazyarr.routine.versions import Versions
from lazyarr.routine.written import NeedsCopy, written_arguments
from lazyarr.schedule.job import Job, Layout
from lazyarr.schedule.plan import Plan
from lazyarr.schedule.strided import Strided


def make_routine(
    job: Job, make_plan: Callable[[Job], Plan], vector_bytes: int, *, rewrites: bool = True
) -> Routine:
    """Plan `job`, giving its stretches of large operations to `make_plan`."""
    while True:
        try:
            routine = _planned(job, make_plan, rewrites)
            break
        except NeedsCopy as refusal:
            position = refusal.slot.argument
            layouts = (Layout(None) if i == position else x for i, x in enumerate(job.layouts))
            job = job._replace(layouts=tuple(layouts))
    sum_in_registers(routine.body, routine.ranges)
    parallelise(routine.body, routine.ranges, vector_bytes)
    settle_commits(routine)
    forward_stores(routine.body, routine.ranges)
    return routine


def _planned(job: Job, make_plan: Callable[[Job], Plan], rewrites: bool) -> Routine:
    written = {parameter: output for output, parameter in job.writes}
    parameters = job.graph.parameters
    nesting = Nesting(job.graph, job.commits, rewrites=rewrites)
    drop_dead_steps(nesting.body, nesting.outputs)
    versions = Versions(nesting.body, nesting.ranges, allocates_zeros=job.allocates_zeros)
    arguments = [Slot(x.dtype, x.size, argument=i) for i, x in enumerate(parameters)]
    targets = {
        arguments[i]: x for i, x in written_arguments(job, nesting.outputs, versions).items()
    }
    for slot, target in targets.items():
        slot.footprint = target.footprint(nesting.body)
    strided: dict[Node, Strided] = {}
    for node, slot, layout in zip(parameters, arguments, job.layouts):
        if layout and layout.strides:
            residents = [node]
            if slot in targets:
                slot.strides, residents = layout.strides, targets[slot].residents
            if any(x.shape != node.shape for x in residents):
                raise NeedsCopy(slot)
            strided.update(dict.fromkeys(residents, (0, layout.strides)))
    values = Values(nesting.body, nesting.outputs, strided)
    planner = Planner(nesting.body, values, versions, targets, make_plan)
    body = BodyPlanner(planner, nesting.body, nesting.outputs, [])
    planner.outermost = body.steps
    for i, (node, slot) in enumerate(zip(parameters, arguments)):
        body.define(node, slot, owned=i in written)
    body.run()

    results = body.take_results(nesting.outputs)
    for slot, target in targets.items():
        assert slot.argument is not None
        is_in_place = target.is_made_in_place(slot, results[written[slot.argument]], body.steps)
        if slot.strides and not is_in_place:
            raise NeedsCopy(slot)
        slot.is_copy = slot.is_swapped or not (is_in_place or job.layouts[slot.argument])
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
    return routine

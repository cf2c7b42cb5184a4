"""The arguments that a routine writes. It never stores an element that Python leaves alone.

It works in the caller's memory wherever each write can be made there. Otherwise it works on a
copy, and in the end stores the elements that differ from those that it was given. A time loop on
fixed slices needs no such comparison, nor the memory for it: it stores those slices.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import UPDATE
from lazyarr.ops.movement import Movement, Region, viewed, whole
from lazyarr.routine.steps import Carry, CommitPoint, Copy, Footprint, Loop, Slot, Step, Store, walk
from lazyarr.routine.versions import Versions
from lazyarr.schedule.job import Job


class NeedsCopy(Exception):
    """A strided argument cannot be written where it lies, or would be slow there."""

    def __init__(self, slot: Slot) -> None:
        self.slot = slot


@dataclass(eq=False)
class WrittenArgument:
    parameter: Node
    output: Node
    committed: dict[CommitPoint, Node]
    """Its value at each commit that follows a write to it."""
    keeps: set[Node]
    """The values that may hold some of its elements unwritten."""
    versions: set[Node]
    """The values that may be made in its memory."""

    def footprint(self, body: Sequence[Step]) -> Footprint | None:
        """Return what is written, if one loop of the unplanned `body` does it, in fixed boxes."""
        for loop in (step for step in body if isinstance(step, Loop)):
            for carry in loop.carries:
                is_own = carry.first is self.parameter and carry.last is self.output
                if is_own and (boxes := self._boxes(carry)):
                    return Footprint(self.parameter.shape, boxes, loop.steps_taken)
        return None

    def _boxes(self, carry: Carry) -> list[Region]:
        node, chain = carry.update, []
        if node not in self.keeps:
            return [whole(node.shape)]
        while node.op is UPDATE:
            chain.append(node)
            node = node.inputs[0]
        kept = {viewed(x.inputs[1]) for x in chain} & self.keeps  # as a masked write's value is
        if node is not carry.leaf or kept - {node, *chain}:
            return []
        return list(dict.fromkeys(x.params["region"] for x in chain))

    @property
    def residents(self) -> list[Node]:
        """The versions that have memory of their own, as views and constants do not."""
        found = (x for x in self.versions if x.inputs or x.op is PARAMETER)
        return [self.parameter, *(x for x in found if not isinstance(x.op, Movement))]

    def is_made_in_place(self, slot: Slot, result: Slot, body: Sequence[Step]) -> bool:
        """Return whether the planned `body`, whose output is in `result`, can use the caller's
        memory for `slot`."""
        if slot.is_swapped:
            return False
        is_partial = self.output in self.keeps or bool(slot.strides)
        stores = (step for step in walk(body) if isinstance(step, Copy | Store))
        if is_partial and (result is not slot or any(step.target is slot for step in stores)):
            return False
        places = (
            commit.places[list(commit.state).index(value)]
            for commit, value in self.committed.items()
            if value in self.keeps and value is not self.parameter
        )
        return all(place is not None and place.slot is slot for place in places)


def written_arguments(
    job: Job, outputs: Sequence[Node], versions: Versions
) -> dict[int, WrittenArgument]:
    parameters, found = job.graph.parameters, {}
    written = [parameters[i] for i in sorted(i for _, i in job.writes)]
    committed: dict[Node, dict[CommitPoint, Node]] = {x: {} for x in written}
    for commit in versions.commits:  # its state ends with the values of the arrays it has written
        changed = [x for x in written if x not in commit.untouched]
        for array, value in zip(reversed(changed), reversed(commit.state)):
            if value.spec == array.spec:
                committed[array][commit] = value
    for output, i in job.writes:
        array, last = parameters[i], outputs[output]
        keeps = versions.keeping(array)
        own = versions.leading_to([last, *committed[array].values()], keeps)
        found[i] = WrittenArgument(array, last, committed[array], keeps, own)
    return found

"""Passes an element that one step writes to the next step in a register.

In `x[i] = a * x[i - 1] + b`, each step would otherwise wait for a store and then a load, which
takes longer than its arithmetic.
"""

from collections.abc import Sequence

from lazyarr.ir.graph import parameter
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import EQUAL
from lazyarr.ops.sources import full_like
from lazyarr.routine.independence import Indexing, defined, indexing
from lazyarr.routine.ranges import LinearForm, Ranges
from lazyarr.routine.steps import (
    Arm,
    Branch,
    Carry,
    Compute,
    Loop,
    Slot,
    Step,
    Write,
    walk,
    written_slots,
)


def forward_stores(steps: Sequence[Step], ranges: Ranges) -> None:
    for loop in [step for step in walk(steps) if isinstance(step, Loop)]:
        if loop.vectors is None and loop.threads is None:
            writers: dict[Slot, list[tuple[Step, Step]]] = {}
            for outer in loop.body:
                for step in walk([outer]):
                    for slot in written_slots(step):
                        writers.setdefault(slot.whole, []).append((outer, step))
            for found in writers.values():
                (first, _), (outer, last) = found[0], found[-1]
                if isinstance(last, Write) and last is outer and last.target.row_of is None:
                    _forward(loop, first, last, ranges)


def _forward(loop: Loop, first: Step, write: Write, ranges: Ranges) -> None:
    """Forward a step's last `write` of an array to the reads before its `first`."""
    written, value = indexing(write), write.node.inputs[1]
    if written is None or value.shape or write.node.params["combine"] is not None:
        return
    inside = set(defined(loop.body)).union(carry.leaf for carry in loop.carries)
    for step in loop.body[: loop.body.index(first)]:
        read = indexing(step)
        if (
            isinstance(step, Compute)
            and read
            and _trails(read, written, loop.counter, inside, ranges)
        ):
            node = step.node
            carry = Carry(parameter(node.spec), full_like(node, 0), value, parameter(node.spec))
            loop.carries.append(carry)
            is_first, loaded = EQUAL(loop.counter, 0), node.with_inputs(node.inputs)
            arms = Arm([Compute(loaded, step.table)], [loaded]), Arm([], [carry.leaf])
            position = loop.body.index(step)
            loop.body[position : position + 1] = (
                Compute(is_first),
                Branch(node.origin, is_first, arms, [node]),
            )


def _trails(
    read: Indexing, written: Indexing, counter: Node, inside: set[Node], ranges: Ranges
) -> bool:
    """Return whether a step reads the very element that the step before it wrote."""
    if (read.view, read.shape, len(read.indices)) != (
        written.view,
        written.shape,
        len(written.indices),
    ):
        return False
    for ours, theirs in zip(read.indices, written.indices):
        form = ranges.form(theirs)
        before = form.plus(LinearForm(-form.coefficient(counter)))
        if (
            ours.shape
            or ranges.form(ours) != before
            or not inside.isdisjoint(x for x, _ in form.terms)
        ):
            return False
    return True

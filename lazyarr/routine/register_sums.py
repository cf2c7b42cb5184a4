"""Keeps in a register the cotangent of an element that every step of a loop adds to.

The transpose of `c[i] * r[j]`, in a loop over `j`, would otherwise chain its steps through memory.
"""

from lazyarr.control.body import UNORDERED_ADD
from lazyarr.ir.graph import parameter
from lazyarr.ops.elementwise import LESS
from lazyarr.ops.sources import full_like
from lazyarr.routine.independence import adds_cotangent, defined, indexing, is_beside
from lazyarr.routine.ranges import Ranges
from lazyarr.routine.steps import (
    Arm,
    Branch,
    Carry,
    Compute,
    Load,
    Loop,
    Seek,
    Step,
    Taping,
    Write,
    bodies,
    walk,
)


def sum_in_registers(steps: list[Step], ranges: Ranges) -> None:
    for step in steps.copy():
        for body in bodies(step):
            sum_in_registers(body, ranges)
        if isinstance(step, Loop) and (writes := _fixed_sums(step, ranges)):
            is_taken = Compute(LESS(0, step.count))
            later: list[Step] = [_deferred(write, step) for write in writes]
            branch = Branch(step.origin, is_taken.node, (Arm(later, []), Arm([], [])), [])
            position = steps.index(step) + 1
            steps[position:position] = is_taken, branch


def _fixed_sums(loop: Loop, ranges: Ranges) -> list[Write]:
    writes = [step for step in loop.body if isinstance(step, Write) and adds_cotangent(step)]
    if not writes or loop.count is None or loop.again:
        return []
    steps = list(walk(loop.body))
    if not all(
        isinstance(x, Compute | Load | Write | Seek | Taping | Loop | Branch) for x in steps
    ):
        return []
    varying = {loop.counter, *defined(loop.body), *(carry.leaf for carry in loop.carries)}

    def may_wait(write: Write, step: Step) -> bool:
        ours, theirs = indexing(write), indexing(step)
        if isinstance(step, Load):
            return step.source.slot.whole is not write.target
        if ours is None or theirs is None:
            return not (isinstance(step, Write) and step.target is write.target)
        is_other = theirs.view.slot.whole is not write.target
        return is_other or adds_cotangent(step) or is_beside(ours, theirs, varying, ranges)

    return [
        write
        for write in writes
        if write.target in loop.carried_slots and not write.node.inputs[1].shape
        if varying.isdisjoint(write.node.inputs[2:]) and all(may_wait(write, x) for x in steps)
    ]


def _deferred(write: Write, loop: Loop) -> Write:
    """Put a sum in the place of `write`, and return what adds it to the array."""
    array, term, *indices = write.node.inputs
    leaf, last = parameter(term.spec), parameter(term.spec)
    carry = Carry(leaf, full_like(term, 0), UNORDERED_ADD(leaf, term), last)
    loop.carries.append(carry)
    loop.body[loop.body.index(write)] = Compute(carry.update)
    return Write(write.node.with_inputs([array, last, *indices]), write.target)

"""Keeps in a register an element that every step of a loop updates.

`t[i, j] = max(t[i, j], t[i, k] + t[k, j])` in a loop over `k` would otherwise chain its steps
through memory, and so would the transpose of `c[i] * r[k]`.
"""

from lazyarr.control.body import UNORDERED_ADD
from lazyarr.ir.graph import parameter
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import LESS, NOT_EQUAL
from lazyarr.ops.sources import full_like
from lazyarr.routine.fallible import may_fail
from lazyarr.routine.independence import adds_cotangent, defined, indexing, is_beside
from lazyarr.routine.ranges import Ranges
from lazyarr.routine.steps import (
    Arm,
    Branch,
    Carry,
    CommitPoint,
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
from lazyarr.routine.work import BRIEF, step_work


def sum_in_registers(steps: list[Step], ranges: Ranges) -> None:
    for step in steps.copy():
        for body in bodies(step):
            sum_in_registers(body, ranges)
        if not isinstance(step, Loop) or step.count is None or step.again:
            continue
        earlier: list[Step] = []
        later: list[Step] = [_deferred(write, step) for write in _fixed_sums(step, ranges)]
        for read, write in _fixed_updates(step, ranges):
            earlier.append(first := Compute(read.node.with_inputs(read.node.inputs), read.table))
            step.body[:] = [x for x in step.body if not (x is read or isinstance(x, CommitPoint))]
            last = _carried(write, step, read.node, first.node, write.node.inputs[1])
            if write.mask:  # perhaps no step has stored anything
                last.mask = NOT_EQUAL(last.node.inputs[1], first.node)
                later.append(Compute(last.mask))
            later.append(last)
        if later:
            is_taken = Compute(LESS(0, step.count))
            branch = Branch(step.origin, is_taken.node, (Arm(later, []), Arm([], [])), [])
            position = steps.index(step)
            steps[position : position + 1] = *earlier, step, is_taken, branch


def _fixed_updates(loop: Loop, ranges: Ranges) -> list[tuple[Compute, Write]]:
    """The loop will lose its commit, so it must be brief and must not fail."""
    body = loop.body
    if not all(
        isinstance(x, Compute | Write | CommitPoint) and not may_fail(x, ranges) for x in body
    ):
        return []
    if (ranges.bounds(loop.counter)[1] + 1) * step_work(loop, ranges) > BRIEF:
        return []
    varying = {loop.counter, *defined(body), *(carry.leaf for carry in loop.carries)}
    found = []
    for write in (x for x in body if isinstance(x, Write) and x.target in loop.carried_slots):
        if not (ours := indexing(write)) or write.node.params["combine"]:
            continue
        if write.mask and write.node.dtype.kind in "fc":  # where equal is not the same
            continue
        if write.node.inputs[1].shape or not varying.isdisjoint(ours.indices):
            continue
        meeting = [
            step
            for step in body
            if (theirs := indexing(step))
            and theirs.view.slot.whole is write.target
            and not is_beside(ours, theirs, varying, ranges)
        ]
        is_alone = sum(isinstance(x, Write) and x.target is write.target for x in body) == 1
        match meeting:
            case [Compute(table=write.view) as read, last] if is_alone and last is write:
                same = read.node.inputs[0].shape == ours.shape
                if same and read.node.inputs[1:] == write.node.inputs[2:]:
                    found.append((read, write))
    return found


def _fixed_sums(loop: Loop, ranges: Ranges) -> list[Write]:
    writes = [step for step in loop.body if isinstance(step, Write) and adds_cotangent(step)]
    if not writes:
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
    term = write.node.inputs[1]
    leaf = parameter(term.spec)
    loop.body.insert(loop.body.index(write), total := Compute(UNORDERED_ADD(leaf, term)))
    return _carried(write, loop, leaf, full_like(term, 0), total.node)


def _carried(write: Write, loop: Loop, leaf: Node, first: Node, update: Node) -> Write:
    """Put a carry in the place of `write`, and return the write of its last value."""
    loop.carries.append(carry := Carry(leaf, first, update, parameter(leaf.spec)))
    loop.body.remove(write)
    array, _, *indices = write.node.inputs
    return Write(write.node.with_inputs([array, carry.last, *indices]), write.target)

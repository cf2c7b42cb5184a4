"""Decides which commits a routine keeps, and which of its writes go through the journal.

A routine that fails goes back to its last commit, from which Python takes over. So a commit is
*recorded* only if a check can follow it, and a write is journaled only if it changes what that
commit holds and a check can follow it too. In `if x[i] < 0: raise ...; out[i] = f(x[i])` the check
comes first, and nothing is journaled.

A job that writes none of its arguments can simply run again. So unless it `is_careful` it journals
nothing, and records only the steps that are long enough to hide the cost.
"""

from collections.abc import Callable, Sequence

from lazyarr.ops.effects import CHECK
from lazyarr.routine.fallible import may_fail
from lazyarr.routine.steps import (
    Branch,
    CommitPoint,
    Compute,
    Load,
    Loop,
    Routine,
    Slot,
    Step,
    Swap,
    bodies,
    operands,
    walk,
    written_slots,
)
from lazyarr.routine.work import is_watched, may_not_end, step_work

_HIDES_A_RECORD = 200
"""The work of a step beside which storing its variables is not felt."""


def settle_commits(routine: Routine) -> None:
    for loop in _loops(routine.body):
        if loop.vectors or loop.threads:
            _lift_commit(loop, routine)
    _Failures(routine).before(routine.body, False)
    _choose(routine.body, None, routine)
    for commit in (step for step in walk(routine.body) if isinstance(step, CommitPoint)):
        for view in filter(None, commit.places):
            view.slot.is_committed = True
    _Protection(routine).after(routine.body, routine.kept_arguments)


def _loops(steps: Sequence[Step]) -> list[Loop]:
    return [step for step in walk(steps) if isinstance(step, Loop)]


def _lift_commit(loop: Loop, routine: Routine) -> None:
    """Steps that run side by side commit together, at the head of each batch."""
    head: list[Step] = []
    needed = set()
    for step in reversed(loop.body):
        if isinstance(step, CommitPoint) and step.is_head:
            head, needed = [step], set(operands(step))
        elif isinstance(step, Compute | Load) and step.node in needed:
            head.insert(0, step)
            needed.update(operands(step))
    for body in (body for step in walk([loop]) for body in bodies(step)):
        body[:] = [step for step in body if not isinstance(step, CommitPoint)]
    if not any(may_fail(step, routine.ranges) for step in head):
        loop.head = head


class _Failures:
    """Works backwards, to find the steps from which a failure can be reached with no commit."""

    def __init__(self, routine: Routine) -> None:
        self._routine = routine

    def before(self, steps: Sequence[Step], fails: bool) -> bool:
        ranges, exposed = self._routine.ranges, self._routine.exposed
        preempted = _preempted(steps)
        for step in reversed(steps):
            if fails:
                exposed.add(step)
            if isinstance(step, CommitPoint):
                fails = fails and step.unless is not None
            elif isinstance(step, Branch):
                fails = any([self.before(arm.body, fails) for arm in step.arms])  # noqa: C419
            elif isinstance(step, Loop):
                fails = self._before_loop(step, fails)
            elif step not in preempted:
                fails = fails or may_fail(step, ranges)
        return fails

    def _before_loop(self, loop: Loop, fails: bool) -> bool:
        # One that may never end must be able to give way to a signal at any time.
        fails = fails or (loop.commit is None and may_not_end(loop, self._routine.ranges))
        steps = [*loop.head, *loop.body]
        if loop.head:  # a batch that fails is undone as a whole
            return self.before(steps, fails or self.before(loop.body, False)) or fails
        if self.before(steps, fails) and not fails:
            return self.before(steps, True)
        return fails


def _preempted(steps: Sequence[Step]) -> set[Step]:
    """Return the checks that never fail, since an exit has left on the same condition."""
    conditions, found = set(), set[Step]()
    for step in steps:
        if isinstance(step, CommitPoint) and step.unless is not None:
            conditions.add(step.unless)
        elif isinstance(step, Compute) and step.node.op is CHECK:
            found.update([step] * (step.node.inputs[0] in conditions))
    return found


def _choose(steps: list[Step], around: Loop | None, routine: Routine) -> None:
    ranges = routine.ranges
    for step in steps:
        if isinstance(step, Loop):
            _choose(step.head, step, routine)
            if step.commit is None:
                step.head.clear()
        for body in bodies(step):
            _choose(body, step if isinstance(step, Loop) else around, routine)
        if isinstance(step, CommitPoint) and step.unless is None:
            step.is_recorded = step in routine.exposed and routine.is_careful
            if step.is_head and around is not None:
                step.pauses = any(is_watched(loop, ranges) for loop in _loops([around]))
                is_hidden = not around.head and step_work(around, ranges) >= _HIDES_A_RECORD
                step.is_recorded |= step in routine.exposed and is_hidden
    steps[:] = [
        x for x in steps if not isinstance(x, CommitPoint) or x.is_recorded or x.pauses or x.unless
    ]


class _Protection:
    """Works forwards, to find the writes to memory that the last commit holds."""

    def __init__(self, routine: Routine) -> None:
        self._routine = routine

    def after(self, steps: Sequence[Step], held: frozenset[Slot]) -> frozenset[Slot]:
        routine = self._routine
        for step in steps:
            if isinstance(step, CommitPoint) and step.is_recorded:
                held = routine.kept_arguments.union(x.slot for x in step.places if x)
            elif isinstance(step, Swap):
                other = {step.first: step.second, step.second: step.first}
                held = frozenset(other.get(slot, slot) for slot in held)
            elif isinstance(step, Branch):
                held = frozenset().union(*(self.after(arm.body, held) for arm in step.arms))
            elif isinstance(step, Loop):
                held = _fixed_point(lambda x: self.after([*step.head, *step.body], x), held)  # noqa: B023
            elif slots := {slot for slot in written_slots(step) if slot.whole in held}:
                routine.overwrites.setdefault(step, set()).update(slots)
        return held


def _fixed_point(
    after: Callable[[frozenset[Slot]], frozenset[Slot]], held: frozenset[Slot]
) -> frozenset[Slot]:
    while not (more := after(held)) <= held:
        held |= more
    return held

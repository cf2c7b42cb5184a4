"""A loop whose body is captured once. Its carries are the places that the body changes.

Those places and their forms are not known in advance. So the body is captured, the forms that it
leaves are unified with those that it started from, and it is captured again until they agree.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from lazyarr.api.arrays.cell import Cell
from lazyarr.capture.context import RunPlain, current, refuse
from lazyarr.capture.flow import forms, growing, joins, scopes
from lazyarr.capture.flow.forms import Edge, Form, Packing, Unpacking
from lazyarr.capture.flow.growing import Growing
from lazyarr.capture.flow.joins import Place
from lazyarr.capture.flow.scopes import Absent, Attributes
from lazyarr.capture.memory import sharing
from lazyarr.capture.memory.sharing import memory_of
from lazyarr.capture.outside.state import known_objects
from lazyarr.capture.values.protocol import Condition
from lazyarr.control.body import Body
from lazyarr.control.counted import counted_loop, new_counter
from lazyarr.control.while_loop import repeat
from lazyarr.ir.dtypes import BOOL, INT64
from lazyarr.ir.facts import work
from lazyarr.ir.length import hint
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin, recording
from lazyarr.ops.effects import REQUIRE
from lazyarr.ops.elementwise import BITWISE_AND, EQUAL, LESS_EQUAL, WHERE
from lazyarr.ops.sources import CONSTANT, constant, known_integer

Step = Callable[[Node | None], Condition]
"""Captures the body, given the counter if there is one. Returns whether the loop may go on."""

_MAX_PASSES = 8
_UNSEEN_WORK = 1 << 30
"""How much a loop with effects and no commit may do, all of which Ctrl-C would lose. Beyond that
the run fails, and Python reaches the loop by itself, where it is compiled with commits."""


class FirstStepDiffers(Exception):
    """The loop would be simpler if its first step were taken before it."""


class _Lesson:
    """What one loop carried in the last pass over the loop around it.

    Without this, each level of nesting would double the passes over the innermost body.
    """

    def __init__(self) -> None:
        self.places: list[Place] = []
        self.forms: dict[Hashable, Form] = {}
        self.met: Counter[Origin | None] = Counter()
        self._inner: dict[tuple[Origin | None, int], _Lesson] = {}

    def next_inner(self) -> _Lesson:
        self.met[recording.origin] += 1
        return self._inner.setdefault((recording.origin, self.met[recording.origin]), _Lesson())

    def start(self, outer: _Lesson, variables: Attributes, seeds: Sequence[Place]) -> list[Form]:
        """Choose the places for a first pass, and return their forms."""
        own = (Place(variables, key) for key in self.forms if isinstance(key, str))
        shared = (x for x in outer.places if x.identity in self.forms and not x.is_tail)
        self.places = [*{x.identity: x for x in (*seeds, *own, *shared)}.values()]
        layout = [forms.loosened(x.describe(x.value(), None, set())) for x in self.places]
        known = (self.forms.get(x.key if x.box is variables else x.identity) for x in self.places)
        return [
            forms.unify(form, old) if old and _is_numeric(old) and _is_numeric(form) else form
            for form, old in zip(layout, known)
        ]

    def learn(self, variables: Attributes, layout: Sequence[Form]) -> None:
        self.forms = {
            place.key if place.box is variables else place.identity: form
            for place, form in zip(self.places, layout)
            if form is not forms.NOTHING
        }


def _is_numeric(form: Form) -> bool:
    options = form.options if isinstance(form, forms.Union) else [form]
    return all(isinstance(forms.loosened(option), forms.Number) for option in options)


def roll(
    step: Step,
    variables: Attributes,
    seeds: Sequence[Place],
    *,
    count: Node | None = None,
    start: Condition = True,
    may_peel: bool = False,
    is_statement: bool = False,
    is_long: bool = True,
    once_settled: Callable[[], None] = lambda: None,
) -> None:
    """Capture a loop of `count` steps, or one that takes its first step if `start` holds.

    `seeds` are places that the body probably changes, which saves a pass, and `variables` those of
    its function. A loop that `is_statement` is the user's own, whose steps others may see. Unless
    it `is_long`, arrays that grow by known amounts are a break, so that it is unrolled.
    `once_settled` may raise, when the body is known to compile and nothing has happened yet.
    """
    around = current().lesson
    lesson = around.next_inner() if around else _Lesson()
    grown: list[Growing] = []
    before: list[tuple[Place, Any]] = []

    def housed_step(counter: Node | None) -> Condition:
        again = step(counter)
        for each in grown:
            each.house()
        return again

    def may_grow(place: Place, first: Form, last: Form, form: Form) -> Growing | None:
        steps = hint(known_integer(count) or 0) if count is not None else 0
        is_new = all(each.place.identity != place.identity for each in grown)
        is_due = is_long or growing.depends_on_values(first, last)
        return growing.found(place, form, steps, is_due=is_due) if is_new else None

    try:
        options = count, start, may_peel, is_statement, lambda: None if grown else once_settled()
        while new := _roll(housed_step, variables, seeds, lesson, may_grow, *options):
            before += [(each.place, each.place.value()) for each in new]
            grown += new
            for each in new:
                each.house()
    except BaseException:
        for place, value in before:
            place.box[place.key] = value
        raise
    for each in grown:
        each.finish()


def _roll(
    step: Step,
    variables: Attributes,
    seeds: Sequence[Place],
    lesson: _Lesson,
    may_grow: Callable[[Place, Form, Form, Form], Growing | None],
    count: Node | None,
    start: Condition,
    may_peel: bool,
    is_statement: bool,
    once_settled: Callable[[], None],
) -> list[Growing]:
    """Capture the loop, or else return the arrays that need room first."""
    capture = current()
    listings, around = capture.listings, capture.lesson
    layout = lesson.start(around or lesson, variables, seeds)
    places = lesson.places
    shared: set[tuple[int, int]] = set()
    lost: set[Edge] = set()
    commits, work_before = len(capture.commits), capture.work
    for _ in range(_MAX_PASSES):
        del capture.commits[commits:]
        capture.work = work_before
        first = joins.packed(layout, [place.value() for place in places])
        shared |= first.shared()
        edges = [
            x for x in dict.fromkeys(first.edges(shared)) if first.sameness(x) and x not in lost
        ]
        body, streams = Body(), len(capture.streams)
        with scopes.tentatively() as scope:
            counter = None if count is None else new_counter(body)
            carries = [body.carry(node) for node in first.with_flags(edges)]
            capture.checks = body.carry(capture.checks)
            carries.append(capture.checks)
            for leaf in body.carries:
                leaf.trace = scope.trace
            heads = joins.assign(places, layout, carries, shared, edges)
            for memory in map(memory_of, heads.cells.values()):
                memory.may_be_listed = True
                if memory.ownership:
                    memory.ownership.is_carry = True
            outer, listings.step_start = listings.step_start, scope.trace.start
            ahead, capture.lesson = capture.steps_ahead, lesson
            capture.steps_ahead *= _about(count)
            lesson.met.clear()
            try:
                again = step(counter)
            finally:
                listings.step_start, capture.lesson, capture.steps_ahead = outer, around, ahead
        known = {place.identity for place in places}
        new = [place for place in joins.changed_places([scope]) if place.identity not in known]
        if any(x.covers(old) for x in new for old in places):
            refuse("it changes the items of a list both by known and by unknown positions")
        before = [*layout, *(place.describe(place.value(), None, set()) for place in new)]
        places += new
        listed = listings.count
        values, found = joins.described(places, scope)
        if listings.count > listed and any(place.is_tail for place in new):
            # Only a pass that appends to a run learns where in the list each array goes.
            found = [b if place.is_tail else a for place, a, b in zip(places, before, found)]
        wider = [place.unify(a, b) for place, a, b in zip(places, before, found)]
        if may_peel and any(map(_changes_shape, wider)):
            raise FirstStepDiffers
        if needing_room := list(filter(None, map(may_grow, places, before, found, wider))):
            del capture.commits[commits:]
            return needing_room
        # A place that has only become dead, or has one value whenever it is read, needs no pass.
        is_settled = wider[: len(layout)] == layout and all(
            old is forms.NOTHING and form is forms.NOTHING
            for old, form in zip(before[len(layout) :], wider[len(layout) :])
        )
        if not is_settled or len(capture.streams) > streams:  # the head's commit must mark them
            layout, shared = wider, set()
            continue
        layout, last = wider, joins.packed(wider, values, scope)
        lost |= {edge for edge in edges if not last.sameness(edge)}
        if last.shared() <= shared and lost.isdisjoint(edges):
            break
        shared |= last.shared()
    else:
        refuse("a variable keeps changing its type or shape from one step to the next")

    once_settled()
    lesson.learn(variables, layout)
    swapped = _swapped_inputs(places, layout, heads, last, shared, may_peel)
    flag = again if isinstance(again, Node) else constant(again, BOOL)
    updates = last.with_flags(edges)
    updates.append(scope.final_token([*updates, flag]))
    body.updates.update(zip(carries, updates, strict=True))
    nodes = scope.nodes([*updates, flag])
    body.constants.update((node, node) for node in nodes if scope.is_older(node))
    has_commit = any(commit.is_head for commit in capture.commits[commits:])
    if is_statement and not capture.is_transformed and not has_commit and _has_effects(scope):
        most = _UNSEEN_WORK // (1 + sum(work(x) for x in nodes if not scope.is_older(x)))
        if count is None or again is not True:
            body.updates[carries[-1]] = _within(updates[-1], counter or new_counter(body), most)
        elif count.op is not CONSTANT or count.params["value"] > most:
            count = WHERE(_within(capture.checks, count, most), count, constant(0, INT64))
    if count is not None and counter is not None:
        results = counted_loop(body, counter, count, carries, None if again is True else flag)
    else:
        results = repeat(body, carries, _after_checks(start), flag)[:-1]
    capture.checks = results.pop()
    if scope.fallible:
        scopes.innermost().fallible += [x for x in results if x.serial > scope.trace.start][:1]
    ends = joins.assign(places, layout, results, shared, edges)
    for cell, (old, positions) in swapped.items():
        _write_back(cell, old, [ends.cells[position] for position in positions])
    return []


def _about(count: Node | None) -> float:
    """A `while` may be a search that reads little, and a traced count is likely a length."""
    if count is None:
        return 1
    if count.op is CONSTANT:
        return max(float(count.params["value"]), 1)
    return current().longest_list or math.inf


def _has_effects(scope: scopes.Scope) -> bool:
    """Return whether a step changes anything that was there before the call."""
    boxes = [*current().arrays, *(box for owner in known_objects() for box in owner.boxes())]
    return not scope.before.keys().isdisjoint(map(id, boxes))


def _within(token: Node, steps: Node, most: int) -> Node:
    message = "a loop from which Python cannot take over has run for long"
    return REQUIRE(token, LESS_EQUAL(steps, most), error=RunPlain, message=message)


def _after_checks(start: Condition) -> Node:
    """A check before a loop may be what keeps it from running for ever."""
    node, token = start if isinstance(start, Node) else constant(start, BOOL), current().checks
    return node if token.op is CONSTANT else BITWISE_AND(node, token)


def _changes_shape(form: Form) -> bool:
    """Return whether a carry is an array in some steps, and something else in others."""
    if isinstance(form, forms.Structure):
        return any(map(_changes_shape, form.parts))
    if not isinstance(form, forms.Union):
        return False
    options = [
        forms.loosened(option)
        for option in form.options
        if not (isinstance(option, forms.Same) and isinstance(option.value, Absent | None))
    ]
    return len(options) > 1 and any(isinstance(x, forms.Tensor | forms.Structure) for x in options)


def _swapped_inputs(
    places: Sequence[Place],
    layout: Sequence[Form],
    heads: Unpacking,
    last: Packing,
    shared: set[tuple[int, int]],
    may_peel: bool,
) -> dict[Cell, tuple[Node, list[int]]]:
    """Find the caller's arrays that the loop writes under changing names, as in `u, v = v, u`.

    Each is in one of some carries at the end, if those only trade arrays among themselves.
    """
    capture, swapped = current(), {}
    for place, form in zip(places, layout):
        cell = place.box
        if form is not joins.STALE or cell not in capture.arrays or sharing.is_stale(cell.node):
            continue
        owners = {i: x for i, head in heads.cells.items() if (x := memory_of(head).ownership)}
        positions = [i for i, ownership in owners.items() if cell in ownership.inputs]
        if (
            {last.cells.get(i) for i in positions} == {heads.cells[i] for i in positions}
            and all(owners[i].is_known for i in positions)
            and not any(i in positions or j in positions for i, j in shared)
            and positions
        ):
            swapped[cell] = cell.node, positions
        elif may_peel:
            raise FirstStepDiffers
    return swapped


def _write_back(cell: Cell, value: Node, holders: Sequence[Cell]) -> None:
    for holder in holders:
        ownership = memory_of(holder).ownership
        assert ownership is not None
        is_it = EQUAL(ownership.tag, current().arrays[cell].number)
        value = forms.select(is_it, holder.node, value)
    cell.node = value

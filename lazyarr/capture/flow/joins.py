"""Joins what several paths left in the boxes that they wrote."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lazyarr.api.arrays.cell import Cell
from lazyarr.capture.context import current, refuse
from lazyarr.capture.flow import forms, growing, scopes
from lazyarr.capture.flow.forms import Edge, Form, Packing, Unpacking
from lazyarr.capture.flow.scopes import Attributes, Scope
from lazyarr.capture.memory import sharing
from lazyarr.capture.values import runs
from lazyarr.capture.values.constness import are_same, number_type
from lazyarr.control.cond import cond
from lazyarr.ir.facts import can_fail
from lazyarr.ir.graph import Graph, equivalent
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import DIVISION

_MAX_SPECULATED = 8
"""Arms with this few cheap scalar operations are both evaluated, and need no branch."""


@dataclass(frozen=True)
class _Version(Form):
    """The form of a cell's value."""

    spec: Spec

    def specs(self) -> list[Spec]:
        return [self.spec]

    def pack(self, value: Node, into: Packing) -> None:
        into.nodes.append(value)

    def unpack(self, source: Unpacking) -> Node:
        return source.take()


STALE = Form()
"""The form of a cell that is stale on some path."""


@dataclass(frozen=True)
class _Tail:
    """The place of all that a list holds from `start` on, when its length depends on the path."""

    start: int


class Place:
    """One variable, attribute or item of a box, or the value of a cell."""

    def __init__(self, box: Any, key: Any = None) -> None:
        self.box, self.key = box, key
        self.example: Any = None
        """For the tail of a list, one of its items."""

    @property
    def identity(self) -> tuple[int, Any]:
        return id(self.box), self.key

    @property
    def is_tail(self) -> bool:
        return isinstance(self.key, _Tail)

    def covers(self, other: Place) -> bool:
        """Return whether this is a tail that includes another place."""
        if not self.is_tail or other.box is not self.box:
            return False
        return bool(self.key.start <= (other.key.start if other.is_tail else other.key))

    def within(self, contents: Any) -> Any:
        """Return its value, from the contents of its box."""
        if isinstance(self.box, Cell):
            return contents
        if isinstance(self.box, Attributes):
            return contents[self.key] if self.key in contents else self.box.default(self.key)
        if self.is_tail:
            return runs.joined(contents[self.key.start :], self.example)
        return contents[self.key]

    def value(self) -> Any:
        return self.within(self.box.node if isinstance(self.box, Cell) else self.box)

    def assign(self, form: Form, source: Unpacking) -> None:
        box = scopes.touch(self.box)
        if form is STALE:
            sharing.make_stale(box)
        elif isinstance(box, Cell):
            box.node = form.unpack(source)
        elif self.is_tail:
            box[self.key.start :] = [form.unpack(source)]
        else:
            box[self.key] = form.unpack(source)

    def describe(self, value: Any, scope: Scope | None, met: set[int]) -> Form:
        if isinstance(self.box, Cell):
            return STALE if sharing.is_stale(value) else _Version(value.spec)
        return forms.describe(value, scope, met)

    def unify(self, first: Form, second: Form) -> Form:
        if isinstance(self.box, Cell):
            return STALE if STALE in (first, second) else first
        form = forms.unify(first, second)
        if self.is_tail and isinstance(form, forms.Union):
            refuse("the items that it appends to a list differ in type or shape")
        return form


def changed_places(paths: Sequence[Scope]) -> list[Place]:
    """Return the places in which some path left another value than is there now."""
    boxes = {key: box for scope in paths for key, (box, _) in scope.before.items()}
    return [
        place
        for box in boxes.values()
        for place in _differences(box, [scope.final(box) for scope in paths])
    ]


def _differences(box: Any, finals: Sequence[Any]) -> list[Place]:
    if isinstance(box, Cell):
        return [Place(box)] if any(node is not box.node for node in finals) else []
    places: list[Place]
    if isinstance(box, Attributes):
        places = [Place(box, name) for name in {name: 0 for last in finals for name in last} | box]
    elif isinstance(box, list):
        start = min(map(_fixed_length, [box, *finals]))
        has_tail = any(len(x) != len(box) or _differ(x[start:], box[start:]) for x in finals)
        is_whole = current().experience.joins_whole_lists or current().is_transformed
        if has_tail and is_whole and all(map(number_type, box[:start])):
            start = 0
        places = [Place(box, index) for index in range(start)]
        if has_tail:
            tail = Place(box, _Tail(start))
            tail.example = next(item for last in (*finals, box) for item in last[start:])
            if isinstance(tail.example, runs.Run):
                tail.example = tail.example.example
            return [*_changed(places, finals), tail]
    elif any(len(last) != len(box) or _differ([*last], [*box]) for last in finals):
        refuse("whether it adds to a dict or set, or removes from it, depends on values")
    else:
        places = [Place(box, key) for key in box] if isinstance(box, dict) else []
    return _changed(places, finals)


def _fixed_length(items: Sequence[Any]) -> int:
    return next((i for i, item in enumerate(items) if isinstance(item, runs.Run)), len(items))


def _differ(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return not all(map(are_same, first, second))


def _changed(places: list[Place], finals: Sequence[Any]) -> list[Place]:
    return [
        place
        for place in places
        if not all(are_same(place.within(last), place.value()) for last in finals)
    ]


def described(
    places: Sequence[Place], scope: Scope, grown: Sequence[growing.Growing] = ()
) -> tuple[list[Any], list[Form]]:
    """Return the value that `scope` left in each place, and its form."""
    met: set[int] = set()
    with scopes.resumed(scope):
        housed = {id(each.place): each.housed(each.place.value()) for each in grown}
        values = [housed[id(x)] if id(x) in housed else x.value() for x in places]
        return values, [place.describe(x, scope, met) for place, x in zip(places, values)]


def packed(layout: Sequence[Form], values: Sequence[Any], scope: Scope | None = None) -> Packing:
    """Return the nodes for values as they are now, or as they were at the end of `scope`."""
    packing = Packing()
    with scopes.resumed(scope) if scope else contextlib.nullcontext():
        for form, value in zip(layout, values, strict=True):
            forms.pack(form, value, packing)
    return packing


def assign(
    places: Sequence[Place],
    layout: Sequence[Form],
    nodes: Sequence[Node],
    shared: set[tuple[int, int]],
    edges: Sequence[Edge],
) -> Unpacking:
    """Give each place its value from `nodes`."""
    source = Unpacking(nodes)
    for place, form in zip(places, layout, strict=True):
        place.assign(form, source)
    source.share(shared, edges)
    return source


def join_arms(condition: Node, paths: Sequence[Scope]) -> None:
    """Give each place what the arm that `condition` picks has left there."""
    capture = current()
    places = changed_places(paths)
    values, found = zip(*(described(places, scope) for scope in paths))
    layout = [place.unify(a, b) for place, a, b in zip(places, *found)]
    if grown := [x for x in map(growing.found, places, layout) if x]:
        values, found = zip(*(described(places, scope, grown) for scope in paths))
        layout = [place.unify(a, b) for place, a, b in zip(places, *found)]
    packings = [packed(layout, row, scope) for row, scope in zip(values, paths)]
    shared = packings[0].shared() | packings[1].shared()
    edges = dict.fromkeys(edge for packing in packings for edge in packing.edges(shared))
    known = [edge for edge in edges if all(packing.sameness(edge) for packing in packings)]
    outputs = [packing.with_flags(known) for packing in packings]
    has_checks = not capture.is_transformed or any(
        scope.token is not capture.checks for scope in paths
    )
    if has_checks:
        outputs = [[*x, scope.final_token(x)] for x, scope in zip(outputs, paths)]
    results = _chosen(condition, paths, outputs)
    if has_checks:
        capture.checks = results.pop()
    if any(scope.fallible for scope in paths):
        scopes.innermost().fallible += [x for x in results if x.serial > paths[1].trace.start][:1]
    assign(places, layout, results, shared, known)
    for each in grown:
        each.finish()


def _chosen(condition: Node, paths: Sequence[Scope], outputs: Sequence[list[Node]]) -> list[Node]:
    """Return the outputs of the arm that `condition` picks."""
    results = list(outputs[0])
    alike = [equivalent(a, b) for a, b in zip(*outputs)]
    differing = [[x for x, same in zip(row, alike) if not same] for row in outputs]
    if all(map(_is_cheap, paths, differing)):
        return [a if same else forms.select(condition, a, b) for a, b, same in zip(*outputs, alike)]
    # What both arms compute stays in them, so that no write or draw happens twice.
    inside = [
        i
        for i, x in enumerate(results)
        if not (alike[i] and (paths[0].is_older(x) or not x.inputs))
    ]
    rows = [[row[i] for i in inside] for row in outputs]
    needed = (x for scope, row in zip(paths, rows) for x in scope.nodes(row) if scope.is_older(x))
    operands = list(dict.fromkeys(needed))
    first, second = (Graph(operands, row) for row in rows)
    for i, node in zip(inside, cond(condition, operands, (first, second))):
        results[i] = node
    return results


def _is_cheap(scope: Scope, outputs: Sequence[Node]) -> bool:
    own = [x for x in scope.nodes(outputs) if x.inputs and not scope.is_older(x)]
    return (
        len(own) <= _MAX_SPECULATED
        and not any(x.shape for x in outputs)
        and not any(
            can_fail(x) or getattr(x.op, "cost", DIVISION) >= DIVISION or x.inputs[0].shape
            for x in own
        )
    )

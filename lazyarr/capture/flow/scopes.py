"""Stretches of code that may not run, or may run many times, and the undoing of their writes.

All that the function can change is a *box*: a dict of variables or attributes, a list, a set, or
an array's cell. A scope saves each older box before the first write to it. When the scope ends, it
notes what the box then holds and puts the saved contents back. A branch or loop joins those notes.
"""

import contextlib
import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lazyarr.api.arrays.array import Array
from lazyarr.api.arrays.cell import Cell
from lazyarr.api.arrays.views import View, split
from lazyarr.capture.context import current, refuse
from lazyarr.ir.dtypes import FLOAT64, Shape
from lazyarr.ir.facts import can_fail
from lazyarr.ir.graph import PARAMETER, toposort, tracing
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ir.trace import Trace, recording
from lazyarr.ops.assembly import GATHER, indices_of
from lazyarr.ops.effects import keep, new_token
from lazyarr.ops.movement import viewed
from lazyarr.ops.sources import BUFFER, CONSTANT, External, constant

MAX_DEPTH = 48
T = TypeVar("T")


class Absent(enum.Enum):
    UNBOUND = enum.auto()
    DEAD = enum.auto()
    """No later code reads it, so it joins with anything."""
    UNCHANGED = enum.auto()
    """An attribute of an outside object that this path has not assigned."""


UNBOUND, DEAD, UNCHANGED = Absent


class Attributes(dict[str, Any]):
    """Variables or attributes. Unlike in a dict, one may be bound on some paths only."""

    def default(self, name: str) -> Any:
        return UNBOUND


@dataclass(eq=False)
class Scope:
    """The whole function, an arm of a branch, the body of a loop, or a transformed function."""

    trace: Trace
    is_transform: bool = False
    before: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    """Each older box that it has written, with its contents at the start."""
    after: dict[int, Any] = field(default_factory=dict)
    """Their contents at the end."""
    token: Node = field(default_factory=new_token)
    """The token at the end."""
    fallible: list[Node] = field(default_factory=list)
    """Its operations that can raise, which must run even if nothing uses their results."""
    picks: list[tuple[Node, int]] = field(default_factory=list)
    births: dict[int, Any] = field(default_factory=dict)
    """The mutable objects that it has made, by `id`."""

    def made(self, value: Any) -> bool:
        """Return whether a cell or another mutable object came into being in this scope."""
        if isinstance(value, Cell):
            return value.trace is self.trace
        return id(value) in self.births

    def final(self, box: Any) -> Any:
        return self.after[id(box)] if id(box) in self.after else contents(box)

    def note_picks(self, view: View, earlier: View) -> None:
        """Note the run-time positions that `view` has added. Nothing may ever read it."""
        count = len(split(earlier)[1])
        if positions := split(view)[1][count:]:
            self.picks += zip(positions, view[-1].params["lengths"][count:])

    def is_older(self, node: Node) -> bool:
        """Return whether a graph of this scope must take `node` as an operand."""
        if node.op is PARAMETER:
            return node.trace is not self.trace
        is_data = node.op is BUFFER or isinstance(node.op, External)
        return is_data or (node.serial < self.trace.start and node.op is not CONSTANT)

    def nodes(self, outputs: Sequence[Node]) -> list[Node]:
        return toposort(outputs, stop=self.is_older)

    def final_token(self, outputs: Sequence[Node]) -> Node:
        """Return the token, made to depend on the fallible nodes that `outputs` do not need."""
        token = self.token
        if not current().is_transformed and (self.fallible or self.picks):
            needed = self._computed_for([token, *outputs])
            for node in reversed(self.fallible):
                if node not in needed:
                    token = keep(token, node if node.size else _indexing_alone(node))
                    needed |= self._computed_for([node])
            checked = {pair for node in needed for pair in _checked_positions(node)}
            for position, length in self.picks:
                if checked.isdisjoint([(position, length), (position, None)]):
                    token = keep(token, _indexing((length,), [position]))
        return token

    def _computed_for(self, outputs: Sequence[Node]) -> set[Node]:
        """An array with no elements is made without a look at its operands."""
        nodes = toposort(outputs, stop=lambda x: self.is_older(x) or not x.size)
        return {node for node in nodes if node.size}


def _indexing(shape: Shape, indices: Sequence[Node]) -> Node:
    return GATHER(constant(0.0, FLOAT64, shape[: len(indices)]), *indices)


def _indexing_alone(node: Node) -> Node:
    """Return what fails at the same indices as a gather or a scatter of no elements."""
    return _indexing(node.inputs[0].shape, indices) if (indices := indices_of(node)) else node


def _checked_positions(node: Node) -> Iterator[tuple[Node, int | None]]:
    """Yield the indices that `node` checks, each with its length. A loop is trusted to use its."""
    if node.op.graphs:
        yield from ((x, None) for x in node.inputs)
    elif indices := indices_of(node):
        yield from zip(map(viewed, indices), node.inputs[0].shape)


def innermost() -> Scope:
    return current().scopes[-1]


def born(value: T) -> T:
    """Note that a mutable object is new, so that the present scope need not undo writes to it."""
    current().scopes[-1].births[id(value)] = value
    return value


def contents(box: Any) -> Any:
    if isinstance(box, Cell):
        return box.node
    return dict(box) if isinstance(box, dict) else box.copy()


def fill(box: Any, new: Any) -> None:
    if isinstance(box, Cell):
        box.node = new
    elif isinstance(box, list):
        box[:] = new
    else:
        box.clear()
        box.update(new)


def _transforming() -> Trace | None:
    return next((x.trace for x in reversed(current().scopes) if x.is_transform), None)


def can_skip_effects() -> bool:
    return (trace := _transforming()) is not None and trace.skips_effects


def skips_effect() -> bool:
    """Return whether to leave an effect out. The transform then runs the function for it."""
    if (trace := _transforming()) is not None:
        trace.has_skipped = trace.skips_effects
    return can_skip_effects()


def touch(box: T) -> T:
    """Return `box`, which the caller is about to change."""
    scopes = current().scopes
    scope = scopes[-1]
    if len(scopes) > 1 and id(box) not in scope.before and not scope.made(box):
        if scope.is_transform and not skips_effect():
            refuse(f"the function under {scope.trace.name} changes something that it captured")
        scope.before[id(box)] = box, contents(box)
    return box


@contextlib.contextmanager
def tentatively() -> Iterator[Scope]:
    """Open a scope. However it ends, every older box and the token are then as they were."""
    capture, origin = current(), recording.origin
    if len(capture.scopes) > MAX_DEPTH:
        refuse("branches on values are nested too deeply, as in a recursion on values")
    token, modes = capture.checks, recording.modes
    with tracing(capture.scopes[-1].trace.name) as trace:
        recording.origin, trace.before_write = origin, capture.scopes[0].trace.before_write
        capture.scopes.append(scope := Scope(trace))
        try:
            yield scope
        finally:
            capture.scopes.pop()
            recording.modes = modes  # a break may come from inside `with np.errstate`
            scope.token, capture.checks = capture.checks, token
            for key, (box, old) in scope.before.items():
                scope.after[key] = contents(box)
                fill(box, old)


@contextlib.contextmanager
def resumed(scope: Scope) -> Iterator[None]:
    """Go back to the end of a scope, to read what it left."""
    capture, trace = current(), recording.trace
    token, capture.checks = capture.checks, scope.token
    capture.scopes.append(scope)
    recording.trace, scope.trace.closed = scope.trace, False
    for key, (box, _) in scope.before.items():
        fill(box, scope.after[key])
    try:
        yield
    finally:
        for box, old in scope.before.values():
            fill(box, old)
        recording.trace, scope.trace.closed = trace, True
        capture.scopes.pop()
        scope.token, capture.checks = capture.checks, token


def watch(value: Any, since: int) -> None:
    """Note the operations that can raise among those that made `value` after serial `since`."""
    if isinstance(value, tuple | list):
        for item in value:
            watch(item, since)
    elif type(value) is Array and value._cell.node.serial > since:
        capture = current()
        for node in toposort([value._cell.node], stop=lambda node: node.serial <= since):
            if node.serial > since and can_fail(node):
                exempt = capture.infallible[-8:]
                if not any(node.serial in serials for serials in exempt):
                    is_many = isinstance(node.op, MultiOp)
                    capture.scopes[-1].fallible += node.picks()[:1] if is_many else [node]

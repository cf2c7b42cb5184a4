"""Notes the places from which Python can take over a compiled run, and the state that it needs.

There is one at the head of each native loop's step, one after the loop, and one where a branch
raises. The state is every live variable of every call under way, and the changes to objects so
far. Where that cannot be rebuilt, as inside a generator, there is no commit: Python then takes over
from an earlier one. So a loop there must not keep its effects to itself for long: see `loops.py`.
"""

from __future__ import annotations

import ast
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from lazyarr.api.arrays.array import Array
from lazyarr.api.methods import Flat
from lazyarr.capture import scopes, syntax
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.frames import Frame
from lazyarr.capture.liveness import Names
from lazyarr.capture.replay import Replay, Writer
from lazyarr.capture.values import (
    DEAD,
    UNBOUND,
    Absent,
    BuiltinMethod,
    Cursor,
    Instance,
    Outside,
    Partial,
    Range,
    Transparent,
    UserFunction,
    type_of,
)
from lazyarr.ir.dtypes import BOOL
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.effects import COMMIT
from lazyarr.ops.sources import constant

_INTERRUPTIBLE = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.If, ast.For)


@exact_equality
class Position(NamedTuple):
    """Where one call stands. Its state has a value for each of `names`, `parts` and `blocks`."""

    definition: syntax.Definition
    path: Sequence[ast.stmt]
    """The statements around it, outermost first, and then the one that it is at."""
    names: Sequence[str]
    parts: Sequence[ast.expr]
    """What it has evaluated of that statement."""
    call: ast.Call | None
    """The call in that statement which is under way. A constructor's result is among `parts`."""
    blocks: Sequence[ast.stmt]
    """The `for` and `with` statements that it has entered."""


@dataclass
class Commit:
    """Its operands are those of `replay`, and then the values of the `written` arrays."""

    positions: list[Position]
    """Outermost first. The replay gives for each its globals, its cells and its values."""
    replay: Replay
    written: list[Node]
    """Parameters of the graph, like the next."""
    traded: list[Node]
    """Those that a loop passes between variables, which the replay puts back."""
    is_head: bool
    """Whether it heads a loop's step, so that the statement after the loop commits too."""
    codes: dict[Any, types.CodeType] = field(default_factory=dict)
    """Belongs to whoever resumes from it."""


def commit(
    frame: Frame,
    node: ast.stmt,
    role: str,
    *,
    unless: Node | None = None,
    parts: Mapping[ast.expr, Any] | None = None,
) -> None:
    """Commit, if that can be done, before `node` or at the head of a step of it."""
    capture = current()
    frame.owes_commit &= role == "exit"
    if capture.token is None or not capture.is_guarded:
        return
    try:
        writer = _StateWriter()
        positions, state = zip(*reversed(list(_calls(writer, frame, node, role, parts or {}))))
        changed = [x for x in capture.arrays.values() if x.array._cell.node is not x.node]
        written = [x for x in changed if not scopes.is_stale(x.array._cell.node)]
        traded = [x for x in changed if scopes.is_stale(x.array._cell.node)]
        writer.write((state, writer.traded([x.array for x in traded])))
        values = [*writer.outputs, *(x.array._cell.node for x in written)]
        scopes.refuse_stale(values)
        marks = [mark for stream in capture.streams for mark in stream.marks()]
    except CannotCapture:
        return
    (capture.token,) = COMMIT.results(
        capture.token,
        unless or constant(True, BOOL),
        *values,
        *(address for address, _ in marks),
        number=len(capture.commits),
        marks=tuple(words for _, words in marks),
        role=role,
    )
    inputs, others = ([x.node for x in arrays] for arrays in (written, traded))
    capture.commits.append(Commit(list(positions), writer.replay, inputs, others, role == "head"))


def _calls(
    writer: _StateWriter, frame: Frame, node: ast.stmt, role: str, parts: Mapping[ast.expr, Any]
) -> Iterator[tuple[Position, tuple[Any, ...]]]:
    """Yield the position and state of each call under way, innermost first."""
    call, made = None, dict[ast.expr, Any]()
    while True:
        definition, liveness = frame.definition, frame.definition.liveness
        if frame.caller is None:
            refuse("a library has called it")
        outer, outer_call, callee = frame.caller
        function = cast(Any, callee).__init__ if isinstance(callee, type) else callee
        if not _calls_directly(function, definition):
            refuse("a library has called it")
        path = _path(definition.body, node)
        if path is None or definition.is_generator or frame.function.is_builtin:
            refuse("Python cannot start there")
        if not definition.free.isdisjoint(syntax.INTROSPECTION):
            refuse("it may look at its own frame")
        if call is not None:
            parts = dict(_evaluated(frame, node, call)) | made
            live = _live_after_call(liveness.after[node], node, {call, *parts})
        else:
            live = (liveness.at_step if role == "head" else liveness.before)[node]
        names = sorted(name for name in live | liveness.always if name in frame.names)
        names = [name for name in names if not isinstance(frame.variables.get(name, DEAD), Absent)]
        entered = path if call is None and role == "head" else path[:-1]
        blocks = [block for block in entered if block in frame.blocks]
        values = [frame.variables[name] for name in names] + [*parts.values()]
        values += [frame.blocks[block] for block in blocks]
        state = frame.function.namespace, writer.cells_of(frame), tuple(values)
        yield Position(definition, path, names, list(parts), call, blocks), state
        call = outer_call
        if outer is None and not isinstance(callee, type):
            return
        if outer is None or call is None or outer.statement is None:
            refuse("a comprehension, or a function without source, has called it")
        made = {call: frame.arguments[0]} if isinstance(callee, type) else {}
        frame, node = outer, outer.statement


def _calls_directly(callee: Any, definition: syntax.Definition) -> bool:
    """Return whether a call of `callee` gives what the function of `definition` returns."""
    if isinstance(callee, UserFunction):
        return callee.definition is definition
    if isinstance(callee, Partial):
        function = callee.function
        return not isinstance(function, type) and _calls_directly(function, definition)
    if isinstance(callee, Outside) and isinstance(
        callee.value, types.FunctionType | staticmethod | Transparent
    ):
        return _calls_directly(callee.value, definition)
    if isinstance(callee, Transparent | staticmethod):
        return _calls_directly(callee.__wrapped__, definition)
    if isinstance(callee, Instance | Outside):
        kind = type_of(callee)
        return _calls_directly(getattr(kind, "__call__", None), definition)  # noqa: B004
    return type(callee) is types.FunctionType and syntax.definition_of(callee) is definition


def _path(block: Sequence[ast.stmt], target: ast.stmt) -> list[ast.stmt] | None:
    """Return the statements that lead to `target`, unless it is in a handler or a `finally`."""
    for node in block:
        if node is target:
            return [node]
        if isinstance(node, ast.Match):
            blocks = [case.body for case in node.cases]
        elif isinstance(node, ast.FunctionDef):
            blocks = []
        else:
            blocks = [getattr(node, name, []) for name in ("body", "orelse")]
        for inner in blocks:
            if (path := _path(inner, target)) is not None:
                return [node, *path]
    return None


def _expressions(node: ast.AST) -> list[ast.AST]:
    return [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.stmt)]


def _evaluated(frame: Frame, node: ast.stmt, call: ast.Call) -> Iterator[tuple[ast.expr, Any]]:
    """Yield the values that a statement needs once `call` returns."""
    value: Any = getattr(node, "value", None) or getattr(node, "test", None)
    value = node.iter if isinstance(node, ast.For) else value
    if not isinstance(node, _INTERRUPTIBLE) or value is None or call not in ast.walk(value):
        refuse("Python cannot start there")
    pending = _expressions(node)
    for part in pending:
        if isinstance(part, ast.expr) and part in frame.evaluated:
            yield part, frame.evaluated[part]
        is_target = isinstance(node, ast.AugAssign) and part is node.target
        if part is not call and (is_target or part not in frame.evaluated):
            pending += _expressions(part)


def _live_after_call(after: Names, node: ast.stmt, done: set[ast.expr]) -> Names:
    if isinstance(node, ast.Return):
        after = frozenset()
    elif isinstance(node, ast.Assign):
        after -= {target.id for target in node.targets if isinstance(target, ast.Name)}
    live, pending = set(after), list[ast.AST]([node])
    for part in pending:
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            live.add(part.id)
        pending += (inner for inner in ast.iter_child_nodes(part) if inner not in done)
    return frozenset(live)


@dataclass(eq=False)
class _Text:
    """An expression of the replay."""

    text: str


class _StateWriter(Writer):
    """Also writes what only a function's own variables may hold, such as its inner functions."""

    def __init__(self) -> None:
        super().__init__()
        self._cells: dict[Frame, tuple[str, set[str]]] = {}
        self._unfilled: list[tuple[str, Any]] = []
        """Cells are filled last, since a closure may hold the function itself."""

    def _result(self, value: Any) -> str:
        text = self._value(value)
        for cell, contents in self._unfilled:
            self._lines += self._unless_absent(f"{cell}.cell_contents = {{}}", contents)
        return text

    def cells_of(self, frame: Frame) -> _Text:
        """Return a dict of the cells that a call shares with other functions."""
        name = self._cell_table(frame)
        for variable, cell in self._closure(frame.function).items():
            self._lines.append(f"{name}[{self._constant(variable)}] = {cell}")
        return _Text(name)

    def _cell_table(self, frame: Frame) -> str:
        if frame not in self._cells:
            self._cells[frame] = f"c{len(self._cells)}", set()
            self._lines.append(f"{self._cells[frame][0]} = {{}}")
        return self._cells[frame][0]

    def _closure(self, function: UserFunction) -> dict[str, str]:
        definition, found = function.definition, {}
        outside = Frame(function, ())
        for name in sorted((definition.free | {"__class__"}) - definition.globals):
            if (owner := outside.owner(name)) is not None:
                found[name] = self._cell(owner, name)
            elif (cell := outside.cell(name)) is not None:
                found[name] = cell.source.variable
        return found

    def _cell(self, frame: Frame, name: str) -> str:
        cell = f"{self._cell_table(frame)}[{self._constant(name)}]"
        if name not in self._cells[frame][1]:
            self._cells[frame][1].add(name)
            self._lines.append(f"{cell} = {self._constant(types.CellType)}()")
            if (value := frame.variables.get(name, UNBOUND)) is not DEAD:
                self._unfilled.append((cell, value))
        return cell

    def traded(self, arrays: Sequence[Array]) -> tuple[tuple[Any, ...], ...]:
        """For each carry that may be one of the caller's `arrays`: which it is, and its value."""
        capture, cells, found = self._capture, {x._cell for x in arrays}, []
        for cell, identity in capture.identities.items():
            is_current = not (scopes.is_stale(cell.node) or (cell.trace and cell.trace.closed))
            if is_current and identity.is_known and not cells.isdisjoint(identity.inputs):
                inputs = (capture.arrays[x] for x in identity.inputs & cells)
                table = ", ".join(f"{x.number}: {x.sources[0].variable}" for x in inputs)
                holder = f"{{{table}}}.get({self._number(identity.tag)})"
                found.append((_Text(holder), _Text(self._whole(cell))))
        if arrays and not found:
            refuse("it cannot tell what an argument holds")
        return tuple(found)

    def _value(self, value: Any) -> str:
        if type(value) is _Text:
            return value.text
        if isinstance(value, Flat):
            return f"{self._value(value.base)}.flat"
        if isinstance(value, Range):
            return f"range(*{self._value((value.start, value.stop, value.step))})"
        if isinstance(value, BuiltinMethod):
            return f"getattr({self._value(value.owner)}, {self._constant(value.name)})"
        return super()._value(value)

    def _shows_base(self, array: Array) -> bool:
        return bool(array._view) or super()._shows_base(array)  # its own node would be a copy

    def _make(self, value: Any) -> None:
        if isinstance(value, Cursor):
            refuse("an iterator is part of the way through its items")
        if isinstance(value, UserFunction) and value.wrapped is not None:
            refuse("a function has taken the attributes of another")
        if not isinstance(value, UserFunction | Partial):
            return super()._make(value)
        name = self._name(value)
        if isinstance(value, Partial):
            parts = self._value((value.function, value.args, tuple(value.kwargs.items())))
            self._lines.append(f"{name} = make_partial(*{parts})")
            return
        cells = ", ".join(
            f"{self._constant(x)}: {cell}" for x, cell in self._closure(value).items()
        )
        defaults = self._value((value.defaults, tuple(value.keyword_defaults.items())))
        definition, variables = self._constant(value.definition), self._value(value.namespace)
        self._lines.append(
            f"{name} = make_function({definition}, {variables}, {{{cells}}}, *{defaults})"
        )

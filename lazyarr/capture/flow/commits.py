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
from dataclasses import dataclass
from typing import Any, cast

from lazyarr.api.arrays.array import Array
from lazyarr.capture.captured import Commit, Position
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.flow.frames import Closure, Frame
from lazyarr.capture.flow.scopes import DEAD, UNBOUND, Absent
from lazyarr.capture.memory import sharing
from lazyarr.capture.outside.replay import Writer
from lazyarr.capture.outside.state import Outside, known_objects
from lazyarr.capture.source import syntax
from lazyarr.capture.source.liveness import Names
from lazyarr.capture.values.callables import Partial
from lazyarr.capture.values.constness import Transparent
from lazyarr.capture.values.objects import Object
from lazyarr.capture.values.protocol import Symbolic
from lazyarr.ir.dtypes import BOOL
from lazyarr.ir.node import Node
from lazyarr.ops.effects import COMMIT
from lazyarr.ops.sources import constant

_INTERRUPTIBLE = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.If, ast.For)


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
    if capture.is_transformed or not capture.is_guarded:
        return
    try:
        writer = _StateWriter()
        positions, state = zip(*reversed(list(_calls(writer, frame, node, role, parts or {}))))
        changed = [x for x in capture.arrays.values() if x.array._cell.node is not x.node]
        written = [x for x in changed if not sharing.is_stale(x.array._cell.node)]
        traded = [x for x in changed if sharing.is_stale(x.array._cell.node)]
        objects = [x for x in known_objects() if x.is_changed()]
        replay = writer.write((state, writer.traded([x.array for x in traded])), objects)
        values = [*writer.outputs, *(x.array._cell.node for x in written)]
        sharing.refuse_stale(values)
        marks = [mark for stream in capture.streams for mark in stream.marks()]
    except CannotCapture:
        return
    (capture.checks,) = COMMIT.results(
        capture.checks,
        unless or constant(True, BOOL),
        *values,
        *(address for address, _ in marks),
        number=len(capture.commits),
        marks=tuple(words for _, words in marks),
        role=role,
    )
    inputs, others = ([x.node for x in arrays] for arrays in (written, traded))
    capture.commits.append(Commit(list(positions), replay, inputs, others, role == "head"))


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
        names = sorted(name for name in live | definition.always if name in frame.names)
        names = [name for name in names if not isinstance(frame.variables.get(name, DEAD), Absent)]
        entered = path if call is None and role == "head" else path[:-1]
        blocks = [block for block in entered if block in frame.blocks]
        values = [frame.variables[name] for name in names] + [*parts.values()]
        values += [frame.blocks[block] for block in blocks]
        state = frame.function.globals, writer.cells_of(frame), tuple(values)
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
    if isinstance(callee, Closure):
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
    if isinstance(callee, Object):
        return _calls_directly(getattr(callee.kind, "__call__", None), definition)  # noqa: B004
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
class _Text(Symbolic):
    """An expression of the replay."""

    text: str

    def spelled(self, writer: Writer) -> str:
        return self.text


class _StateWriter(Writer):
    """Also writes what only a function's own variables may hold, such as its inner functions."""

    is_for_variables = True

    def __init__(self) -> None:
        super().__init__()
        self._cells: dict[Frame, tuple[str, set[str]]] = {}
        self._unfilled: list[tuple[str, Any]] = []
        """Cells are filled last, since a closure may hold the function itself."""

    def _result(self, value: Any) -> str:
        text = self.value(value)
        for cell, contents in self._unfilled:
            self.lines += self.unless_absent(f"{cell}.cell_contents = {{}}", contents)
        return text

    def cells_of(self, frame: Frame) -> _Text:
        """Return a dict of the cells that a call shares with other functions."""
        name = self._cell_table(frame)
        for variable, cell in self.cells(frame.function).items():
            self.lines.append(f"{name}[{self.constant(variable)}] = {cell}")
        return _Text(name)

    def _cell_table(self, frame: Frame) -> str:
        if frame not in self._cells:
            self._cells[frame] = f"c{len(self._cells)}", set()
            self.lines.append(f"{self._cells[frame][0]} = {{}}")
        return self._cells[frame][0]

    def cells(self, closure: Closure) -> dict[str, str]:
        definition, found = closure.definition, {}
        outside = Frame(closure, ())
        for name in sorted((definition.free | {"__class__"}) - definition.globals):
            if (owner := outside.owner(name)) is not None:
                found[name] = self._cell(owner, name)
            elif (cell := outside.cell(name)) is not None:
                found[name] = cell.source.variable
        return found

    def _cell(self, frame: Frame, name: str) -> str:
        cell = f"{self._cell_table(frame)}[{self.constant(name)}]"
        if name not in self._cells[frame][1]:
            self._cells[frame][1].add(name)
            self.lines.append(f"{cell} = {self.constant(types.CellType)}()")
            if (value := frame.variables.get(name, UNBOUND)) is not DEAD:
                self._unfilled.append((cell, value))
        return cell

    def traded(self, arrays: Sequence[Array]) -> tuple[tuple[Any, ...], ...]:
        """For each carry that may be one of the caller's `arrays`: which it is, and its value."""
        cells, found = frozenset(x._cell for x in arrays), []
        for cell, memory in [*self._capture.memory.items()] if arrays else ():
            is_current = not (sharing.is_stale(cell.node) or (cell.trace and cell.trace.closed))
            if (
                is_current
                and (owner := memory.ownership)
                and owner.is_known
                and cells & owner.inputs
            ):
                holder = self._owner(owner, cells & owner.inputs, "None")
                found.append((_Text(holder), _Text(self._whole(cell))))
        if arrays and not found:
            refuse("it cannot tell what an argument holds")
        return tuple(found)

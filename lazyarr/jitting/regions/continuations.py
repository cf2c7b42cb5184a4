"""The rest of a call, from a commit on, as Python functions.

For a run that has left in the middle of an inner step of `for i in a: for j in b: ...`, that is

    for _ in (0,):  # so that `break` and `continue` work
        for j in <the rest of b>: ...
        <the rest of the outer step>
    else:
        for i in <the rest of a>: ...

A call that is under way in a statement is replaced by the rest of that call, and what the
statement has evaluated so far by those values.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import functools
import itertools
import types
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.capture.captured import Position
from lazyarr.capture.flow.scopes import Absent
from lazyarr.capture.source import syntax
from lazyarr.capture.values.iterator import IteratorRecipe
from lazyarr.ir.equality import exact_equality
from lazyarr.jitting.declined import Resumption
from lazyarr.jitting.regions.outline import Block, changed
from lazyarr.jitting.regions.syntax_building import LOAD, STORE, Builder, compile_function

Cells = dict[str, types.CellType]


@exact_equality
class Unfinished(NamedTuple):
    """What a region gives if its own loop goes on, after this many steps of a `for`."""

    steps: int


def finish(rest: Resumption, wrap: Callable[[Any], Any]) -> Any:
    """Run the rest of the call. `wrap` may give each function of it regions."""
    return _continuation(rest, 0, wrap)()


def finish_region(
    rest: Resumption,
    wrap: Callable[[Any], Any],
    variables: dict[str, Any],
    *,
    one_step: bool,
    returns: bool,
) -> Any:
    """Run the rest of a region, and put its `variables` in that dict however it ends.

    With `one_step`, the region's own loop stops once the present step is done. Unless it
    `returns` for its function, its last statement is left out: that names variables that may have
    no value.
    """
    depth = [x.definition.name for x in rest.commit.positions].index("<region>")
    position, (_, cells, values) = rest.commit.positions[depth], rest.states[depth]
    given = dict(zip(position.names, values))
    for name in position.definition.locals - cells.keys():
        is_bound = not isinstance(given.get(name, Absent.DEAD), Absent)
        cells[name] = types.CellType(given[name]) if is_bound else types.CellType()
    try:
        return _continuation(rest, depth, wrap, one_step, returns)()
    finally:
        for name in position.definition.locals:
            with contextlib.suppress(ValueError):
                variables[name] = cells[name].cell_contents


def _continuation(
    rest: Resumption,
    depth: int,
    wrap: Callable[[Any], Any],
    one_step: bool = False,
    returns: bool = True,
) -> Callable[[], Any]:
    commit, position = rest.commit, rest.commit.positions[depth]
    namespace, cells, values = rest.states[depth]
    # Its own names must differ from those of a continuation that it continues.
    taken = (len(x) - len(x.lstrip(".")) for x in (*position.definition.locals, *cells))
    dots, remaining = "." * (1 + max(taken, default=0)), iter(values)
    given = {name: x for name, x in zip(position.names, remaining) if not isinstance(x, Absent)}
    arguments = {name: value for name, value in given.items() if name not in cells}
    arguments |= {f"{dots}part{i}": next(remaining) for i in range(len(position.parts))}
    is_at_head = commit.is_head and position.call is None
    for i, block in enumerate(position.blocks):
        if isinstance(block, ast.With):
            arguments[f"{dots}block{i}"] = [x and _Entered(x) for x in next(remaining)]
            continue
        recipe, first, counter = next(remaining)
        is_next = is_at_head and block is position.path[-1]
        arguments[f"{dots}block{i}"] = _skipping(recipe, first + counter + (not is_next))
        if one_step and block is position.path[0]:
            arguments[f"{dots}block{i}"] = itertools.islice(arguments[f"{dots}block{i}"], is_next)
            arguments[f"{dots}unfinished"] = Unfinished(first + counter + 1)
    if one_step:
        arguments.setdefault(f"{dots}unfinished", Unfinished(1))
    if position.call is not None:
        # Unlike a partial, this is opaque to capture.
        inner = itertools.starmap(_continuation(rest, depth + 1, wrap), [()])
        arguments[f"{dots}callee"] = inner.__next__
    elif rest.thrown is not None:
        arguments[f"{dots}thrown"] = rest.thrown
    key = depth, tuple(arguments), tuple(cells)
    if key not in commit.codes:
        is_of_region = any(x.definition.name == "<region>" for x in commit.positions)
        body = _Resumer(position, arguments, is_at_head, dots, is_of_region).body()
        body = body if returns else [*body[:-1], Builder(body[-1].lineno)(ast.Pass)]
        commit.codes[key] = _compiled(position.definition, body, arguments, cells)
    code = commit.codes[key]
    closure = tuple(cells[name] for name in code.co_freevars)
    function = types.FunctionType(code, namespace, closure=closure)
    is_plain = rest.thrown or "_lazyarr_taken" in cells  # its own regions would use that name
    return functools.partial(function if is_plain else wrap(function), *arguments.values())


def _skipping(items: Any, count: int) -> Any:
    """Return the items after the first `count`, without passing over those where it can."""
    if type(items) in (range, np.ndarray, tuple):
        return items[count:]
    if type(items) is IteratorRecipe:
        function, args = items
        if function is enumerate:
            return enumerate(_skipping(args[0], count), args[1] + count)
        if function is zip:
            return zip(*(_skipping(part, count) for part in args))
        if function is reversed and type(args[0]) in (range, np.ndarray):
            return args[0][::-1][count:]
        items = function(*(_skipping(x, 0) if type(x) is IteratorRecipe else x for x in args))
    return itertools.islice(items, count, None)


class _Entered:
    """A context manager that compiled code has entered."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: Any) -> Any:
        return type(self._manager).__exit__(self._manager, *exception)


class _Resumer:
    """Writes the statements of one function that follow a position."""

    def __init__(
        self,
        position: Position,
        arguments: Mapping[str, Any],
        is_at_head: bool,
        dots: str,
        is_of_region: bool,
    ) -> None:
        self._position, self._arguments, self._is_at_head = position, arguments, is_at_head
        self._dots, self._is_of_region = dots, is_of_region

    def body(self) -> list[ast.stmt]:
        return self._block(self._position.definition.body, 0)

    def _block(self, block: Block, depth: int) -> list[ast.stmt]:
        node = self._position.path[depth]
        return [*self._statement(node, depth), *block[block.index(node) + 1 :]]

    def _resumed(self, node: ast.stmt, **fields: Any) -> ast.stmt:
        """Return a copy of a statement that is under way.

        If a region has left it, another would fail at the same step, and so on for ever.
        """
        return changed(node, **fields, is_resumed=self._is_of_region)

    def _given(self, node: ast.stmt) -> str:
        return f"{self._dots}block{self._position.blocks.index(node)}"

    def _statement(self, node: Any, depth: int) -> list[ast.stmt]:
        path, make = self._position.path, Builder(node.lineno)
        if depth + 1 == len(path):
            thrown = [make(ast.Raise, make.name(f"{self._dots}thrown"))] * (
                f"{self._dots}thrown" in self._arguments
            )
            if not self._is_at_head:
                return [*thrown, *self._interrupted(node, make)]
            if isinstance(node, ast.While):
                return [*thrown, self._step(node, node.body, depth)]
            loop = changed(node, iter=make.name(self._given(node)))
            return [*thrown, self._resumed(loop, orelse=self._stop(make, depth) or node.orelse)]
        cases = [case.body for case in getattr(node, "cases", ())]
        blocks = cases or [node.body, getattr(node, "orelse", [])]
        (block,) = (x for x in blocks if path[depth + 1] in x)
        inner = self._block(block, depth + 1)
        if isinstance(node, ast.For | ast.While) and block is node.body:
            return [self._step(node, inner, depth)]
        if isinstance(node, ast.With):
            managers = self._arguments[self._given(node)]
            items = [
                ast.withitem(self._manager(node, i, make) if is_entered else item.context_expr)
                for i, (item, is_entered) in enumerate(zip(node.items, managers))
            ]
            return [self._resumed(node, items=items, body=inner)]
        if isinstance(node, ast.Try) and block is node.body:
            return [self._resumed(node, body=inner)]
        if isinstance(node, ast.Try) and node.finalbody:
            return [self._resumed(node, body=inner, handlers=[], orelse=[])]
        return inner

    def _manager(self, node: ast.With, position: int, make: Builder) -> ast.expr:
        return make(ast.Subscript, make.name(self._given(node)), make.constant(position), LOAD)

    def _stop(self, make: Builder, depth: int) -> list[ast.stmt]:
        stops = not depth and f"{self._dots}unfinished" in self._arguments
        return [make(ast.Return, make.name(f"{self._dots}unfinished"))] * stops

    def _step(self, loop: ast.For | ast.While, rest: Block, depth: int) -> ast.stmt:
        """Return what does the `rest` of a step, and then the later steps."""
        make = Builder(loop.lineno)
        if isinstance(loop, ast.For):
            loop = changed(loop, iter=make.name(self._given(loop)))
        once = make(ast.Tuple, [make.constant(0)], LOAD)
        later = self._stop(make, depth) or [self._resumed(loop)]
        return self._resumed(make(ast.For, make.name(".once", STORE), once, list(rest), later))

    def _interrupted(self, node: ast.stmt, make: Builder) -> list[ast.stmt]:
        position = self._position
        known = {part: f"{self._dots}part{i}" for i, part in enumerate(position.parts)}

        def rest_of(part: Any, *, is_target: bool = False) -> Any:
            if isinstance(part, list):
                return [rest_of(item) for item in part]
            if part is position.call and part is not None:
                call = ast.copy_location(
                    make(ast.Call, make.name(f"{self._dots}callee"), [], []), part
                )
                if part not in known:
                    return call
                both = make(ast.Tuple, [call, make.name(known[part])], LOAD)
                return make(ast.Subscript, both, make.constant(1), LOAD)
            if not isinstance(part, ast.AST) or (isinstance(part, ast.stmt) and part is not node):
                return part
            if part in known and not is_target:
                return ast.copy_location(make.name(known[part]), part)
            part = _past_its_tests(part, position.call)
            if isinstance(part, ast.Expression):
                return rest_of(part.body)
            return changed(part, **{name: rest_of(x) for name, x in ast.iter_fields(part)})

        if not (isinstance(node, ast.AugAssign) and node.target in known):
            return [rest_of(node)]
        old = known[node.target]
        update = changed(node, target=make.name(old, STORE), value=rest_of(node.value))
        return [update, make.assign(rest_of(node.target, is_target=True), make.name(old))]


def _past_its_tests(part: ast.AST, call: ast.Call | None) -> ast.AST:
    """Drop the tests that have led to `call`, which may have changed what they tested."""

    def position(operands: Sequence[ast.expr]) -> int:
        return next((i for i, x in enumerate(operands) if call in [*ast.walk(x)]), 0)

    if isinstance(part, ast.IfExp) and (i := position([part.test, part.body, part.orelse])):
        return ast.Expression(part.body if i == 1 else part.orelse)
    if isinstance(part, ast.BoolOp) and (i := position(part.values)):
        rest = part.values[i:]
        return changed(part, values=rest) if rest[1:] else ast.Expression(rest[0])
    if isinstance(part, ast.Compare) and (i := position(part.comparators)):
        left, *rest = part.comparators[i - 1 :]
        return changed(part, left=left, ops=part.ops[i:], comparators=rest)
    return part


def _compiled(
    original: syntax.Definition, body: Block, parameters: Collection[str], free: Collection[str]
) -> types.CodeType:
    make, first = Builder(body[0].lineno), original.node.args.posonlyargs + original.node.args.args
    # A statement that stands twice must be two nodes, and be declared before both.
    own = [_without_declarations(node, first[0].arg if first else "") for node in body]
    assigned = syntax.bound_names(own)
    unbound = sorted(original.locals - assigned - set(parameters) - set(free))
    shared, globals_ = sorted(assigned.intersection(free)), sorted(original.globals)
    quoted = sorted(original.liveness.always.intersection(free))
    declarations: list[ast.stmt] = [
        *[make(ast.Nonlocal, shared)] * bool(shared),
        *[make(ast.Global, globals_)] * bool(globals_),
        *(make.when(make.constant(False), [make.assign(x, make.name(x))]) for x in unbound),
        # A library may look for these in the frame.
        make.when(make.constant(False), [make(ast.Expr, make.names(quoted))]),
    ]
    node = make.function("<rest>", make.parameters(parameters), [*declarations, *own])
    code = compile_function(node, _like(original), original.class_name, free)
    syntax.register(code, syntax.Definition(node, original.filename, original.class_name))
    return code


def _without_declarations(node: Any, instance: str) -> Any:
    """Return a copy of a statement, in which `super()` also names its arguments."""
    if isinstance(node, list):
        return [_without_declarations(item, instance) for item in node]
    if isinstance(node, ast.Global | ast.Nonlocal):
        return ast.copy_location(ast.Pass(), node)
    if not isinstance(node, ast.AST) or isinstance(node, ast.FunctionDef | ast.Lambda):
        return copy.deepcopy(node) if isinstance(node, ast.AST) else node
    fields = {name: _without_declarations(x, instance) for name, x in ast.iter_fields(node)}
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
        fields["args"] = [Builder(node.lineno).name(name) for name in ("__class__", instance)]
    return changed(node, **fields)


def _like(definition: syntax.Definition) -> types.CodeType:
    code: types.CodeType = compile(
        "", definition.filename, "exec", __future__.annotations.compiler_flag
    )
    return code.replace(co_name=definition.title, co_qualname=definition.title)


def make_function(
    definition: syntax.Definition,
    namespace: dict[str, Any],
    cells: Cells,
    defaults: Sequence[Any],
    keyword_defaults: Iterator[tuple[str, Any]],
) -> types.FunctionType:
    """Return the function that a captured `def` or `lambda` has made."""
    code = _code_of(definition, tuple(cells))
    closure = tuple(cells[name] for name in code.co_freevars)
    function = types.FunctionType(code, namespace, None, tuple(defaults) or None, closure)
    function.__kwdefaults__ = dict(keyword_defaults) or None
    return function


@functools.lru_cache(maxsize=64)
def _code_of(definition: syntax.Definition, free: tuple[str, ...]) -> types.CodeType:
    args = definition.node.args
    bare = changed(args, defaults=[], kw_defaults=[None] * len(args.kwonlyargs))
    node = Builder(definition.node.lineno).function("<inner>", bare, definition.body)
    code = compile_function(node, _like(definition), definition.class_name, free)
    syntax.register(code, definition)
    return code

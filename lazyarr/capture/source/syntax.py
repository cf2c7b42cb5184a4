"""Finds the syntax tree of a function, and checks that its source still matches its code."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import types
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from lazyarr.capture.source.liveness import Liveness, read_names
from lazyarr.cpu.shield import shielded

FunctionNode = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class Bytecode(ast.expr):
    """The body of a function that has no source."""

    code: types.CodeType


INTROSPECTION = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint"})


class Definition:
    """A `def` or `lambda`, and what its text alone says."""

    def __init__(self, node: FunctionNode, filename: str, class_name: str = "") -> None:
        self.node, self.filename, self.class_name = node, filename, class_name
        self.name = getattr(node, "name", "<lambda>")
        self.title = self.name
        """What a traceback calls it."""
        self.body: list[ast.stmt] = (
            node.body
            if isinstance(node, ast.FunctionDef)
            else [ast.copy_location(ast.Return(node.body), node.body)]
        )
        own = list(own_nodes(self.body))
        self.globals = {name for n in own if isinstance(n, ast.Global) for name in n.names}
        outer = {name for n in own if isinstance(n, ast.Nonlocal) for name in n.names}
        parameters = {n.arg for n in ast.iter_child_nodes(node.args) if isinstance(n, ast.arg)}
        self.locals = frozenset((parameters | bound_names(self.body)) - self.globals - outer)
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in own)
        self._inner: dict[ast.AST, Definition] = {}

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body)

    @cached_property
    def always(self) -> frozenset[str]:
        """The variables that may be read at any time. A bare `super()` reads the first."""
        first = [*self.node.args.posonlyargs, *self.node.args.args][:1]
        is_method = "super" in self.free
        return self.liveness.always.union(x.arg for x in first if is_method)

    @cached_property
    def free(self) -> frozenset[str]:
        """The names that it or its inner functions may take from a function around it."""
        declared = (
            x for node in ast.walk(self.node) if type(node) is ast.Nonlocal for x in node.names
        )
        return read_names(self.body).union(declared) - self.locals - self.globals

    def inner(self, node: FunctionNode) -> Definition:
        if node not in self._inner:
            self._inner[node] = Definition(node, self.filename, self.class_name)
        return self._inner[node]

    def mangled(self, name: str) -> str:
        """Return the attribute that `self.__name` stands for inside a class."""
        if name.startswith("__") and not name.endswith("__") and self.class_name.strip("_"):
            return f"_{self.class_name.lstrip('_')}{name}"
        return name


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk a tree, but not into the functions that it defines or its comprehensions' targets."""
    pending = list(roots)
    for node in pending:
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            for name in node._fields:  # `ast.iter_child_nodes` would take three times as long
                if type(part := getattr(node, name, None)) is list:
                    pending += [x for x in part if isinstance(x, ast.AST)]
                elif isinstance(part, ast.AST):
                    pending.append(part)


def bound_names(roots: Iterable[ast.AST]) -> set[str]:
    """Return the variables that some statements assign or delete."""
    names = set()
    for node in own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
    return names


# By identity, since equal code objects may come from different files.
_known: dict[int, tuple[weakref.ref[types.CodeType], Definition | None]] = {}


def register(code: types.CodeType, definition: Definition | None) -> None:
    """Say what `code` was compiled from, as for a function that was made from a syntax tree."""
    key, known = id(code), _known
    known[key] = weakref.ref(code, lambda _: known.pop(key, None)), definition


def definition_of(function: types.FunctionType) -> Definition | None:
    """Return the definition of `function`, or None if its source is missing or has changed."""
    code = function.__code__
    if id(code) not in _known:
        register(code, _find(code, function.__globals__))
    return _known[id(code)][1]


def tree_of(filename: str, namespace: dict[str, Any]) -> ast.Module | None:
    """Return the syntax tree of a file as it is now."""
    linecache.checkcache(filename)
    lines = linecache.getlines(filename, namespace)
    return _parsed("".join(lines)) if lines else None


def _find(code: types.CodeType, namespace: dict[str, Any]) -> Definition | None:
    module = tree_of(code.co_filename, namespace)
    if module is None:
        return None
    for statement in module.body:
        if _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            for node, class_name in _candidates(statement, code, ""):
                if _matches(statement, node, code):
                    return Definition(node, code.co_filename, class_name)
    return None


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module | None:
    try:
        return shielded(no_warnings()(lambda: ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return None


def _first_line(node: Any) -> int:
    return int(min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))))


def _candidates(
    node: ast.AST, code: types.CodeType, class_name: str
) -> Iterator[tuple[FunctionNode, str]]:
    """Yield the definitions that have the name and line of `code`, innermost first."""
    inner_name = node.name if isinstance(node, ast.ClassDef) else class_name
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt) or (child.end_lineno or 0) >= code.co_firstlineno:
            yield from _candidates(child, code, inner_name)
    if (
        isinstance(node, FunctionNode)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
    ):
        yield node, class_name


def _matches(statement: ast.stmt, node: FunctionNode, code: types.CodeType) -> bool:
    """Return whether `code` is what `node`, which lies in `statement`, compiles to."""
    if isinstance(node, ast.Lambda) and not _spans(node, code):
        return False
    try:
        module = compile_again([statement], code)
    except SyntaxError:
        return False
    twins = [
        twin
        for twin in codes_within(module)
        if (twin.co_name, twin.co_firstlineno) == (code.co_name, code.co_firstlineno)
        and _parameters(twin) == _parameters(code)
    ]
    if code in twins:
        return True
    skipped: set[int] = set()
    if any("@pytest_ar" in part.co_names for part in codes_within(code)):  # it rewrites assertions
        asserts = (x for x in ast.walk(node) if isinstance(x, ast.Assert))
        skipped = {line for x in asserts for line in range(x.lineno, (x.end_lineno or 0) + 1)}
    return _fingerprint(code, skipped) in (_fingerprint(twin, skipped) for twin in twins)


@contextlib.contextmanager
def no_warnings() -> Iterator[None]:
    """Ignore those of Python's compiler. After `catch_warnings`, all others would show again."""
    filters: Any = warnings.filters
    entries = [("ignore", None, kind, None, 0) for kind in (SyntaxWarning, DeprecationWarning)]
    filters[:0] = entries
    try:
        yield
    finally:
        filters[:] = [x for x in filters if not any(x is entry for entry in entries)]


def compile_again(body: Sequence[ast.stmt], like: types.CodeType) -> types.CodeType:
    """Compile statements as if they stood where `like` does, without repeating its warnings."""
    flags = like.co_flags & __future__.annotations.compiler_flag

    def quietly() -> types.CodeType:
        with no_warnings():
            module = ast.Module(list(body), [])
            code: types.CodeType = compile(module, like.co_filename, "exec", flags, True)
            return code

    return shielded(quietly)  # the filters belong to the whole process


def _spans(node: ast.Lambda, code: types.CodeType) -> bool:
    """Tell apart the lambdas of one line, by the columns of their instructions."""
    body = node.body
    spans = {(line, start, last, end) for line, last, start, end in code.co_positions() if end}
    whole = (body.lineno, body.col_offset, body.end_lineno, body.end_col_offset)
    return bool(spans) and all(whole[:2] <= s[:2] and s[2:] <= whole[2:] for s in spans)


def _parameters(code: types.CodeType) -> tuple[Any, ...]:
    stars = code.co_flags & inspect.CO_VARARGS, code.co_flags & inspect.CO_VARKEYWORDS
    count = code.co_argcount + code.co_kwonlyargcount + sum(map(bool, stars))
    return code.co_argcount, code.co_posonlyargcount, stars, code.co_varnames[:count]


def codes_within(code: types.CodeType) -> list[types.CodeType]:
    """Return `code`, and that of the functions, classes and comprehensions in it."""
    codes = [code]
    for part in codes:
        codes += [value for value in part.co_consts if isinstance(value, types.CodeType)]
    return codes


_TELLING = ("LOAD_", "STORE_", "BINARY_", "UNARY_", "COMPARE_", "IS_", "CONTAINS_", "RETURN_CONST")
_INCIDENTAL = frozenset({"PUSH_NULL", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "RESUME"})


def _fingerprint(code: types.CodeType, skipped: set[int]) -> tuple[set[Any], list[Any]]:
    """Return the names, constants and operators of `code` with their places, and all its steps.

    The bytecode itself would not do: it depends on whether the same file imports a callee.
    """
    placed: set[tuple[Any, ...]] = set()
    steps = []
    for part in codes_within(code):
        for step in dis.get_instructions(part):
            place, value = step.positions, step.argval
            if place is None or place.lineno in skipped or step.opname in _INCIDENTAL:
                continue
            name = step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
            if name == "KW_NAMES":
                value = part.co_consts[step.arg or 0]
            elif isinstance(value, types.CodeType) or step.opcode in dis.hasjrel:
                value = None
            text = repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
            steps.append((name, text))
            if name.startswith("POP_JUMP"):
                placed.add((place, name.rpartition("IF")[2]))
            elif name.startswith(_TELLING) and (value is not None or name.startswith("UNARY")):
                # Where a call's keywords are placed depends on that import too.
                where = None if isinstance(value, tuple) else place
                placed.add((where, name if value is None else text))
    return {x for x in placed if x[0] is None or x[0].lineno}, [] if skipped else steps

"""What the text of a function or module says about its possible regions."""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from lazyarr.capture.source.liveness import Liveness, Names
from lazyarr.capture.source.syntax import INTROSPECTION, bound_names, own_nodes
from lazyarr.ir.equality import exact_equality
from lazyarr.jitting.regions import readers

Block = Sequence[ast.stmt]
N = TypeVar("N", bound=ast.AST)
_IMMEDIATE = ("<listcomp>", "<setcomp>", "<dictcomp>")
_BARRIERS: dict[type, str] = {
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "it yields"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "it imports"),
    **dict.fromkeys((ast.Global, ast.Nonlocal), "it is a declaration"),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), "it defines a function"),
    **dict.fromkeys((ast.Await, ast.AsyncFor, ast.AsyncWith), "it awaits"),
    ast.ClassDef: "it defines a class",
    ast.Delete: "it deletes",
}


def blocks_of(node: ast.stmt) -> Iterator[tuple[Any, str]]:
    """Yield the owner and field of each block in a statement, in the order in which they run."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        for name in ("body", "handlers", "cases", "orelse", "finalbody"):
            if name in ("handlers", "cases"):
                yield from ((part, "body") for part in getattr(node, name, ()))
            elif getattr(node, name, None):
                yield node, name


def changed(node: N, **fields: Any) -> N:
    """Return a shallow copy of `node`, with other values in some fields."""
    copy = type(node).__new__(type(node))
    vars(copy).update(vars(node), **fields)
    return copy


def inner_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from inner_codes(constant)


def _deferred_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield the code that may run at any time: all but the comprehensions of `code` itself."""
    for part in code.co_consts:
        if isinstance(part, types.CodeType):
            is_immediate = part.co_name in _IMMEDIATE
            yield from _deferred_codes(part) if is_immediate else (part, *inner_codes(part))


def escapes(node: ast.stmt, kind: Any = ast.Break | ast.Continue) -> bool:
    """Return whether it holds a `break` or `continue` of a loop around it."""
    is_loop = isinstance(node, ast.For | ast.While)
    return isinstance(node, kind) or any(
        escapes(inner, kind)
        for owner, name in blocks_of(node)
        if not (is_loop and name == "body")
        for inner in getattr(owner, name)
    )


@exact_equality
class _Contents(NamedTuple):
    kinds: frozenset[type]
    bound: Names


_contents: WeakKeyDictionary[ast.AST, _Contents] = WeakKeyDictionary()


def contents(node: ast.stmt) -> _Contents:
    """Return the kinds of syntax in a statement, and the variables that it binds."""
    if node not in _contents:
        blocks = [name for owner, name in blocks_of(node) if owner is node]
        inner = [contents(part) for name in blocks for part in getattr(node, name)]
        header = changed(node, **dict.fromkeys(blocks, ()))
        _contents[node] = _Contents(
            frozenset(map(type, own_nodes([header]))).union(*(part.kinds for part in inner)),
            frozenset(bound_names([header])).union(*(part.bound for part in inner)),
        )
    return _contents[node]


def ends_early(loop: ast.For | ast.While) -> bool:
    """Return whether values decide how many steps a loop takes."""
    breaks = (escapes(node, ast.Break) for node in loop.body)
    return isinstance(loop, ast.While) or returns(loop.body) or any(breaks)


def printing_line(block: Block, *, is_sure: bool = False) -> int | None:
    """Return a line that calls `print`. If it `is_sure`, all calls reach it, soon or late."""
    for node in block:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name("print"))):
                return node.lineno
            case ast.For() | ast.With() | ast.If(test=ast.Compare(left=ast.BinOp(op=ast.Mod()))):
                inner = node.body
            case _:
                inner = [] if is_sure else [x for o, n in blocks_of(node) for x in getattr(o, n)]
        if line := printing_line(inner, is_sure=is_sure):
            return line
        if is_sure and returns([node]):
            break
    return None


def without_declarations(node: N) -> N:
    """Return a statement with `pass` for each `global` and `nonlocal`, so it can stand twice."""
    if isinstance(node, ast.Global | ast.Nonlocal):
        return ast.copy_location(ast.Pass(), node)  # type: ignore[return-value]
    if isinstance(node, ast.stmt) and contents(node).kinds.isdisjoint((ast.Global, ast.Nonlocal)):
        return node
    names = (x for x in ("body", "handlers", "cases", "orelse", "finalbody") if hasattr(node, x))
    return changed(node, **{x: [*map(without_declarations, getattr(node, x))] for x in names})


def returns(block: Block) -> bool:
    return any(ast.Return in contents(node).kinds for node in block)


class Outline:
    """The statements of a function or a module, numbered in the order of the text."""

    def __init__(
        self, body: Block, code: types.CodeType, class_name: str = "", *, is_open: bool = False
    ) -> None:
        """`is_open` says that other code may read any of a module's variables, at any time."""
        self.body, self.code, self.class_name = body, code, class_name
        self.filename = code.co_filename
        self.is_module = not code.co_flags & inspect.CO_OPTIMIZED  # a region of one has its name
        self.number: dict[ast.stmt, int] = {}
        self.end: dict[ast.stmt, int] = {}
        """The number that follows those of a statement and all that it holds."""
        self.protected: set[ast.stmt] = set()
        """The statements inside a `try` or a `with`."""
        self._number(body, False)

        self._is_open = is_open
        self.has_regions = not any(isinstance(node, ast.TryStar) for node in self.number)
        if self.is_module:
            self.variables = frozenset(name for node in body for name in contents(node).bound)
        else:
            self.variables = frozenset({*code.co_varnames, *code.co_cellvars, *code.co_freevars})
            is_mangled = bool(class_name) and any("__" in name[1:-1] for name in self.variables)
            mentioned = {name for part in (code, *inner_codes(code)) for name in part.co_names}
            reads_own_frame = mentioned & (INTROSPECTION | readers.FRAME_ACCESS)
            self.has_regions &= not (is_mangled or reads_own_frame)

    @cached_property
    def _is_closed(self) -> bool:
        return not self._is_open and readers.is_closed(self.filename)

    def may_be_watched(self) -> bool:
        """Return whether its variables could be read at any line. An import can make it so."""
        return not self._is_closed and readers.users_code_reads_frames(self.filename)

    @cached_property
    def shared(self) -> Names:
        """The variables that other functions see too. A region uses them where they are.

        A module's are asked for late, once it has imported what might read them.
        """
        code, deferred = self.code, _deferred_codes(self.code)
        if not self.is_module:
            free = {name for part in (code, *deferred) for name in part.co_freevars}
            return frozenset(free & {*code.co_cellvars, *code.co_freevars})
        if not self._is_closed:
            return self.variables
        return frozenset(name for part in deferred for name in part.co_names)

    @property
    def private(self) -> Names:
        """Those that a region is given, and gives back."""
        return self.variables - self.shared

    def _number(self, block: Block, is_protected: bool) -> None:
        for node in block:
            self.number[node] = len(self.number) + 1
            if is_protected:
                self.protected.add(node)
            protects = is_protected or isinstance(node, ast.Try | ast.TryStar | ast.With)
            for owner, name in blocks_of(node):
                self._number(getattr(owner, name), protects)
            self.end[node] = len(self.number) + 1

    def barrier(self, node: ast.stmt) -> str | None:
        """Return why no region can hold a statement, whatever the values."""
        kinds = contents(node).kinds
        if getattr(node, "is_resumed", False):
            return "a region has left it"
        if self.is_module and ast.AnnAssign in kinds:
            return "it annotates a global"
        for part in own_nodes([node]) if ast.AnnAssign in kinds else ():
            match part:  # a region could not declare its variable `nonlocal`
                case ast.AnnAssign(target=ast.Name(id=name), value=None) if (
                    name not in self.private
                ):
                    return _BARRIERS[ast.Nonlocal]
        if ast.Return in kinds and node in self.protected:
            return "it returns from inside `try` or `with`"
        return next((reason for kind, reason in _BARRIERS.items() if kind in kinds), None)

    def ends_function(self, node: ast.stmt) -> bool:
        return isinstance(node, ast.Return) or (node is self.body[-1] and not self.is_module)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body)

    def live_after(self, run: Block, variables: Mapping[str, Any]) -> Names:
        """Return the variables that may be read after some consecutive statements.

        `variables` are the present locals and globals, which show what libraries are in reach.
        """
        live, start = self.liveness.after[run[-1]], self.number[run[0]]
        if self._is_closed:
            return live
        around = [
            number
            for node, number in self.number.items()
            if isinstance(node, ast.For | ast.While) and number < start < self.end[node]
        ]
        first = min(around, default=start)
        done = [x for x, end in self.end.items() if end <= first and not _defines(x)]
        # The run itself compiles, and so reads no frame. In a loop, a branch of it may yet do so.
        done += [x for x in run if not (around and ast.If in contents(x).kinds)]
        past = {node for statement in done for node in ast.walk(statement)}
        later = (node for root in self.body for node in ast.walk(root) if node not in past)
        if self.may_be_watched() or readers.may_read_by_name(later, variables, self.variables):
            return live | self.private
        return live

    def counters(self) -> set[str]:
        """Return the variables that a loop assigns, and so are unlikely to stay the same."""
        loops = [node for node in self.number if isinstance(node, ast.For | ast.While)]
        counted = (
            node.target for node in own_nodes(loops) if isinstance(node, ast.For | ast.AugAssign)
        )
        return bound_names(counted)


def live_before(block: Block) -> Names:
    """Return the variables whose earlier values a block may read."""
    start = ast.Pass()
    liveness = Liveness([start, *block])
    return liveness.after[start] | liveness.always


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _defines(node: ast.stmt) -> bool:
    return not contents(node).kinds.isdisjoint((ast.FunctionDef, ast.ClassDef, ast.Lambda))

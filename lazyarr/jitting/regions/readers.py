"""Who could read a variable by its name, as pandas does in `query(text)`, or `import __main__`.

A region may drop a variable only where this file shows that nobody can.
"""

import ast
import builtins
import functools
import linecache
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lazyarr.capture.source import syntax
from lazyarr.capture.source.liveness import Names
from lazyarr.capture.source.ownership import file_of, home_of, is_users_file
from lazyarr.jitting.regions import meter

FRAME_ACCESS = frozenset(
    {"f_locals", "getargvalues", "getgeneratorlocals", "capture_locals", "set_trace", "breakpoint"}
)
_MENTIONS_FRAMES = re.compile("|".join(FRAME_ACCESS)).search
_REFLECTION = (syntax.INTROSPECTION | FRAME_ACCESS).union(
    {"globals", "modules", "f_globals", "__globals__", "__builtins__", "__import__"},
    {"__getattribute__", "attrgetter", "get_type_hints", "bmat", "testing"},
)
"""All the ways to a namespace that the packages of `_BLIND` offer."""
_BLIND = frozenset(
    """numpy scipy lazyarr matplotlib mpl_toolkits __future__ abc argparse array atexit bisect
    builtins cmath collections concurrent contextlib copy csv dataclasses datetime decimal enum
    fractions functools glob gzip hashlib heapq io itertools json logging math multiprocessing
    numbers operator os pathlib platform pprint queue random re shutil signal statistics string
    struct subprocess sys tempfile textwrap threading time typing warnings zlib""".split()  # noqa: SIM905
)
"""Packages that read no variable of their callers, and give no object of another package."""
_BUILTINS = vars(builtins).keys() - _REFLECTION - {"map", "filter", "iter"}  # which may call `eval`


def _words(node: ast.AST) -> Iterator[str]:
    """Yield the names and strings that a node itself holds."""
    return (value for value in vars(node).values() if type(value) is str)


def users_code_reads_frames(filename: str) -> bool:
    """Return whether any line of a file could have its frame read, by an operator or a handler."""
    return _reads_frames(filename) or _any_module_reads_frames(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _any_module_reads_frames(_count: int) -> bool:
    files = map(file_of, list(sys.modules.values()))
    return any(_reads_frames(x) for x in files if x.endswith(".py") and is_users_file(x))


@functools.cache
def _reads_frames(filename: str) -> bool:
    if not _MENTIONS_FRAMES("".join(linecache.getlines(filename))):
        return False
    tree = syntax.tree_of(filename, {})
    return tree is None or any(FRAME_ACCESS.intersection(_words(x)) for x in ast.walk(tree))


def is_closed(filename: str) -> bool:
    """Return whether a file is part of a program in which nothing can read a variable by name.

    That is a script and the user's modules that it imports, if they import only blind packages.
    """
    files = [file_of(sys.modules.get("__main__"))]
    for file in files:
        if (imports := _imports(file)) is None:
            return False
        for name in imports:
            theirs = file_of(module := sys.modules.get(name))
            if not (theirs and is_users_file(theirs)):
                if name not in _BLIND:
                    return False
            elif name == "__main__" or "__path__" in vars(module):
                return False
            elif theirs not in files:
                files.append(theirs)
    return filename in files


@functools.cache
def _imports(filename: str) -> set[str] | None:
    """Return the packages that a file imports, or None if its text may reach a namespace."""
    if not filename or (tree := syntax.tree_of(filename, {})) is None:
        return None
    found = set()
    for node in ast.walk(tree):
        if _reflects(node):
            return None
        if isinstance(node, ast.Import):
            found |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found.add("." if node.level else str(node.module).partition(".")[0])
    return found


def _reflects(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name("getattr"), args=[_, name, *_]):
            return not isinstance(name, ast.Constant)
        case ast.Subscript(value=value, slice=index):  # `np.r_["a, b"]`
            is_stack = not {"r_", "c_"}.isdisjoint(_words(value))
            return is_stack and not isinstance(index, ast.Tuple | ast.Slice)
    return not _REFLECTION.isdisjoint(_words(node))


def may_read_by_name(nodes: Iterable[ast.AST], variables: Mapping[str, Any], own: Names) -> bool:
    """Return whether any of the nodes may call a library that reads the variables of its callers.

    `variables` are the present locals and globals. The locals, `own`, may hold anything later.
    """
    return not _Calls(variables, set()).are_blind(nodes, own)


class _Calls:
    """Judges the calls that are made in one module."""

    def __init__(self, variables: Mapping[str, Any], seen: set[types.FunctionType]) -> None:
        self._variables, self._seen = variables, seen

    def are_blind(self, nodes: Iterable[ast.AST], own: Iterable[str]) -> bool:
        return not any(
            _reflects(node) or (isinstance(node, ast.Call) and not self._is_blind(node.func, own))
            for node in nodes
        )

    def _is_blind(self, callee: ast.expr, own: Iterable[str]) -> bool:
        root = callee
        while isinstance(root, ast.Attribute):
            root = root.value
        name = getattr(root, "id", "")
        value = self._variables.get(name)
        if name not in own and name not in self._variables and name in _BUILTINS:
            return True
        if not isinstance(callee, ast.Attribute):  # under another name, it may yet be replaced
            is_fixed = name not in own and self._is_blind_value(value)
            return is_fixed and getattr(value, "__name__", None) == name
        if type(value) is types.ModuleType and name not in own:
            is_direct = callee.value is root and callee.attr in vars(value)
            return home_of(value) in _BLIND or (
                is_direct and self._is_blind_value(vars(value)[callee.attr])
            )
        if home_of(value) not in _BLIND and not _is_users(value):
            return False
        kinds = set(map(_class_of, self._variables.values()))
        methods = [vars(x)[callee.attr] for x in filter(_is_users, kinds) if callee.attr in vars(x)]
        is_known = any(hasattr(x, callee.attr) for x in (meter.array, list, dict, set, str))
        return bool(methods or is_known) and all(map(self._is_blind_value, methods))

    def _is_blind_value(self, value: Any) -> bool:
        if not _is_users(value):
            return home_of(value) in _BLIND
        if issubclass(type(value), type):
            makers = ("__new__", "__init__", "__post_init__")
            found = (vars(base).get(name) for base in value.__mro__ for name in makers)
            return all(self._is_blind_value(x) for x in found if type(x) is types.FunctionType)
        if type(value) is not types.FunctionType:
            return False
        if value in self._seen or value.__code__.co_filename == "<string>":  # a dataclass's
            return True
        self._seen.add(value)
        if (definition := syntax.definition_of(value)) is None:
            return False
        own = {*definition.locals, *value.__code__.co_freevars}
        return _Calls(value.__globals__, self._seen).are_blind(ast.walk(definition.node), own)


def _is_users(value: Any) -> bool:
    if type(value) is types.FunctionType:
        return is_users_file(value.__code__.co_filename)
    package = home_of(value)
    filename = file_of(sys.modules.get(package))
    return is_users_file(filename) if filename else package not in sys.stdlib_module_names


def _class_of(value: Any) -> Any:
    return value if issubclass(type(value), type) else type(value)

"""Functions without source, as from `exec` or `python -c`, which are traced by running them.

A copy of the function runs, in which each global and closure variable is what capture makes of it.
Modules, classes and functions are behind a proxy that hands every use back to capture. So each
read is guarded, and whatever would be an effect is a break.
"""

from __future__ import annotations

import builtins
import dis
import functools
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture import attributes, calls, containers, library, outside, syntax
from lazyarr.capture.context import current, refuse
from lazyarr.capture.deferred import draws
from lazyarr.capture.values import (
    RUN_MARK,
    UNBOUND,
    Cursor,
    Outside,
    Symbolic,
    are_same,
    is_python_number,
    is_run_locally,
    like_tuple,
)
from lazyarr.ir.trace import blaming

# They work on traced arrays as they are, and their results must be Python's own.
_UNTOUCHED = frozenset(
    {"range", "zip", "enumerate", "reversed", "iter", "next", "map", "filter", "slice", "len"}
    | {"list", "tuple", "dict", "set", "sum", "abs", "sorted", "all", "any"}
)
_REFUSED_STEPS = (
    "STORE_GLOBAL",
    "DELETE_GLOBAL",
    "IMPORT_NAME",
    "PUSH_EXC_INFO",
    "LOAD_BUILD_CLASS",
)


class Proxy:
    """Stands for a module, a function or an object in code that runs by itself."""

    def __init__(self, value: Any) -> None:
        object.__setattr__(self, "_stands_for", value)

    def __getattr__(self, name: str) -> Any:
        if name in ("__array_namespace__", "__array_ufunc__", "__array_function__", "__wrapped__"):
            raise AttributeError(name)
        if name == "dtype" and isinstance(self._stands_for, type):
            return np.dtype(self._stands_for)
        return _for_python(attributes.get_attribute(self._stands_for, name))

    def __setattr__(self, name: str, value: Any) -> None:
        refuse("a function without source assigns an attribute")

    def __getitem__(self, key: Any) -> Any:
        return _for_python(containers.get_item(self._stands_for, _for_capture(key)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _for_python(calls.call(self._stands_for, *_for_capture((args, kwargs))))

    def __bool__(self) -> bool:
        refuse("a function without source tests an object")

    def __eq__(self, other: object) -> bool:
        return bool(self._stands_for == _for_capture(other))

    def __hash__(self) -> int:
        return hash(self._stands_for)


def _mapped(function: Any, value: Any) -> Any:
    if isinstance(value, tuple):
        return like_tuple(value, (_mapped(function, item) for item in value))
    if type(value) is list:
        return [_mapped(function, item) for item in value]
    if type(value) is dict:
        return {key: _mapped(function, item) for key, item in value.items()}
    return function(value)


def _for_python(value: Any) -> Any:
    def leaf(item: Any) -> Any:
        if type(item) is Array and is_python_number(item) and item.dtype.kind == "i":
            return int(item) if current().token is not None else item
        if isinstance(item, Cursor):
            refuse("a function without source uses an iterator")
        if isinstance(item, Symbolic | types.ModuleType | draws.Stream) or (
            callable(item) and not is_run_locally(item) and not isinstance(item, Proxy)
        ):
            return current().shared.setdefault(("proxy", id(item)), Proxy(item))
        return item

    return _mapped(leaf, library.opened(value))


def _for_capture(value: Any) -> Any:
    def leaf(item: Any) -> Any:
        if isinstance(item, types.GeneratorType | zip | enumerate | map | filter | reversed):
            return _mapped(leaf, list(item))
        return item._stands_for if isinstance(item, Proxy) else item

    return library.adopted(_mapped(leaf, value))


def call(function: Outside, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    value = function.value
    namespace, code = outside.namespace_of(value.__globals__), value.__code__
    variables: dict[str, Any] = {RUN_MARK: True, "__builtins__": {}}
    for name in _global_names(code):
        found = outside.read_global(namespace, name)
        if found is not UNBOUND:
            is_builtin = name in _UNTOUCHED and found is getattr(builtins, name)
            variables[name] = found if is_builtin else _for_python(found)
    cells = [_for_python(outside.read_cell(cell)) for cell in calls.closure_of(function).values()]
    defaults, keywords = _for_python(calls.defaults_of(function))
    copy = types.FunctionType(code, variables, None, defaults, tuple(map(types.CellType, cells)))
    copy.__kwdefaults__ = keywords
    state = [[*variables.values()], cells, defaults, keywords]
    before = _state(state)
    result = run(copy, args, kwargs)
    _refuse_changes(before, _state(state))
    return result


def run(function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args, kwargs = _for_python((tuple(args), kwargs))
    before = _state((args, kwargs))
    with blaming(None):
        result = function(*args, **kwargs)
    _refuse_changes(before, _state((args, kwargs)))
    return _for_capture(result)


def _state(value: Any) -> list[Any]:
    """Return the containers in `value`, and all that they hold."""
    if isinstance(value, tuple | list | set):
        parts = [*value]
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif hasattr(type(value), "__dataclass_fields__"):
        parts = [*library.leaves_of(value), *getattr(value, "__dict__", ())]
    else:
        return [value]
    return [len(parts), *(leaf for part in parts for leaf in _state(part))]


def _refuse_changes(before: list[Any], after: list[Any]) -> None:
    if len(before) != len(after) or not all(map(are_same, before, after)):
        refuse("a function without source changes a list, dict or dataclass that it did not make")


@functools.lru_cache(maxsize=256)
def _global_names(code: types.CodeType) -> list[str]:
    names = set()
    for part in syntax.codes_within(code):
        for step in dis.get_instructions(part):
            if step.opname == "LOAD_GLOBAL":
                names.add(step.argval)
            elif step.opname in _REFUSED_STEPS or (
                step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars
            ):
                refuse(
                    "a function without source assigns outer variables, imports or handles errors"
                )
    return sorted(names)

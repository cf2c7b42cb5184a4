"""The global and closure variables that a function names, and the arrays that it captures."""

import contextlib
import dis
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.array import Array
from lazyarr.functional.jit.arguments import PLAIN_TYPES, WEAK_TYPES, value_key
from lazyarr.ir.dtypes import NDArray
from lazyarr.lazy.lock import graph_lock

_UNBOUND = object()


class _Variable(NamedTuple):
    name: str
    read: Callable[[], Any]
    assigned: bool
    """Whether the function rebinds it itself, as it does a counter."""


class Guards:
    """The values that a function's variables had when it was traced."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._layers = list(_layers(function))
        self._variables = [
            variable
            for layer in self._layers
            if isinstance(layer, types.FunctionType)
            for variable in _variables(layer)
        ]
        # A write to a lazyarr array rebinds its node.
        self._variables += [
            _Variable(name, functools.partial(getattr, x._cell, "node"), False)
            for name, read, _ in self._variables
            if isinstance(x := read(), Array)
        ]
        self.expected = [(variable.read, variable.read()) for variable in self._variables]
        """The traces hold while each of these functions returns that very object."""

    def rebound(self) -> str | None:
        """Return the name of a variable that has another value now, if there is one."""
        for i, (read, old) in enumerate(self.expected):
            if (new := read()) is not old:
                is_simple = type(new) is type(old) and type(new) in (*PLAIN_TYPES, *WEAK_TYPES)
                if not is_simple or value_key(new) != value_key(old):
                    return self._variables[i].name
                self.expected[i] = read, new
        return None

    def accept_assignments(self) -> None:
        """After a trace: what the function did to its variables is no reason to trace again."""
        for i, (_, read, assigned) in enumerate(self._variables):
            if assigned:
                self.expected[i] = read, read()

    def reachable(self) -> list[Any]:
        """Return the objects that the function names, or is bound to."""
        found = [value for _, value in self.expected]
        for layer in self._layers:
            if isinstance(layer, functools.partial):
                found += [*layer.args, *layer.keywords.values()]
            elif isinstance(layer, types.FunctionType):
                found += [*(layer.__defaults__ or ()), *(layer.__kwdefaults__ or {}).values()]
            else:
                found.append(getattr(layer, "__self__", layer))
        return found


def _layers(function: Any) -> Iterator[Any]:
    """Yield a callable, and all that it wraps."""
    seen, pending = {}, [function]
    while pending:
        layer = pending.pop()
        if layer is None or id(layer) in seen:
            continue
        seen[id(layer)] = layer
        yield layer
        if isinstance(layer, functools.partial):
            pending.append(layer.func)
        elif isinstance(layer, types.MethodType):
            pending.append(layer.__func__)
        else:
            pending.append(getattr(layer, "__wrapped__", None))
            if callable(layer) and isinstance(type(layer).__call__, types.FunctionType):
                pending.append(type(layer).__call__)


def _variables(function: types.FunctionType) -> Iterator[_Variable]:
    namespace, code = function.__globals__, function.__code__
    if namespace.get("__name__", "").startswith("lazyarr."):
        return
    loaded, assigned = _names(code)
    for name in loaded:
        yield _Variable(name, functools.partial(namespace.get, name, _UNBOUND), name in assigned)
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        yield _Variable(name, functools.partial(_contents, cell), name in assigned)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


@functools.lru_cache(maxsize=256)
def _names(code: types.CodeType) -> tuple[list[str], set[str]]:
    """Return the globals that `code` reads, and the outer variables that it assigns."""
    loaded, assigned = set(), set()
    codes = [code]
    for part in codes:  # lambdas, comprehensions and inner functions are constants
        codes += [value for value in part.co_consts if isinstance(value, types.CodeType)]
        for instruction in dis.get_instructions(part):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                loaded.add(instruction.argval)
            elif instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(instruction.argval)
    return sorted(loaded), assigned


@contextlib.contextmanager
def refusing_writes(objects: Iterable[Any]) -> Iterator[None]:
    """Make the NumPy arrays among `objects`, or directly in them, read-only for a while.

    NumPy would do a write to one while the function is traced, and never again.
    """
    members = [x for value in objects for x in _members(value) if isinstance(x, np.ndarray)]
    arrays = [array for array in members if array.flags.writeable and _is_numpys(array)]
    try:
        _set_writable(arrays, False)
        yield
    except ValueError as error:
        if arrays and "is read-only" in str(error) and "lazyarr" not in str(error):
            error.args = (
                f"{error}. Under lazyarr's jit, so are the arrays that a function captured from "
                "outside: pass such an array as an argument, or write to a copy",
            )
        raise
    finally:
        _set_writable(arrays, True)


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, np.ndarray | types.ModuleType | type):
        return (value,)
    return list((value if isinstance(value, dict) else getattr(value, "__dict__", {})).values())


def _is_numpys(array: NDArray) -> bool:
    """Return whether NumPy owns the memory. It may refuse to unlock any other."""
    owner = array if array.base is None else array.base
    return isinstance(owner, np.ndarray) and owner.flags.owndata


def _set_writable(arrays: list[NDArray], writable: bool) -> None:
    with graph_lock:
        for array in arrays:
            # NumPy unlocks a view only while its owner is unlocked.
            owner = array if array.base is None else array.base
            before, owner.flags.writeable = owner.flags.writeable, True
            array.flags.writeable = writable
            if owner is not array:
                owner.flags.writeable = before

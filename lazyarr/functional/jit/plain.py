"""Running the function itself, when a call is not compiled."""

import ast
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture import syntax
from lazyarr.capture.context import RunPlain
from lazyarr.capture.signatures import is_dask_array
from lazyarr.capture.values import like_tuple
from lazyarr.functional.jit.traces import Declined


def run_again(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], failure: Declined
) -> Any:
    """Run a call whose compiled run failed. If it raises, that run's arrays stay as they were."""
    assert failure.trace is not None
    arrays = [failure.inputs[i] for i in failure.trace.program.written]
    saved = [(x, x.copy()) for x in arrays if isinstance(x, Array) or _is_writable(x)]
    try:
        return function(*args, **kwargs)
    except Exception as error:
        for array, old in saved:
            array[...] = old
        if type(error) is type(failure.error) and not isinstance(error, RunPlain):
            error.add_note(f"The compiled function raised this first: {failure.error}")
        raise


def _is_writable(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.flags.writeable


def _references(holder: Any, key: Any) -> int:
    return sys.getrefcount(holder[key])


_ALONE = _references([np.empty(0)], 0)
_BASE_ALONE = (lambda view: sys.getrefcount(view.base))(np.empty(1)[:])
_MAX_DEPTH = 32
_ATOMS = frozenset({types.NoneType, int, float, str, bool})


class Conventions:
    """Gives a plain call's results the form that a compiled call's have."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._may_write = _may_write(function)

    def results(self, holder: list[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Return `holder[0]`, with fresh arrays, and arrays in place of NumPy's scalars."""
        kind = type(holder[0])
        if kind in _ATOMS:
            return holder[0]
        if kind is np.ndarray and holder[0].base is None and _references(holder, 0) == _ALONE:
            return holder[0]
        return self._fresh(holder, 0, (*args, *kwargs.values()) if kwargs else args, True, 0)

    def _fresh(self, holder: Any, key: Any, given: Sequence[Any], is_own: bool, depth: int) -> Any:
        is_own = is_own and _references(holder, key) == _ALONE
        value = holder[key]
        if type(value) is np.ndarray:
            if is_own and (value.base is None or _owns_base(value)) and value.flags.writeable:
                return value
            is_written = self._may_write and any(value is x for x in _leaves(given, 0))
            return value if is_written else value.copy(order="K")
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return np.array(value)
        if isinstance(value, Array):
            is_lazy = any(isinstance(x, Array) or is_dask_array(x) for x in _leaves(given, 0))
            return value if is_lazy else np.array(value)
        if type(value) in (list, tuple, dict):
            kinds = map(type, value.values() if type(value) is dict else value)
            if _ATOMS.issuperset(kinds):
                return value
            del kinds
        if depth < _MAX_DEPTH and (type(value) is tuple or hasattr(type(value), "_fields")):
            items = [self._fresh(value, i, given, is_own, depth + 1) for i in range(len(value))]
            return like_tuple(value, items)
        parts = vars(value) if _is_dataclass(value) else value
        if is_own and depth < _MAX_DEPTH and type(parts) in (list, dict):
            for inner in range(len(parts)) if type(parts) is list else list(parts):
                if type(parts[inner]) not in _ATOMS:
                    parts[inner] = self._fresh(parts, inner, given, True, depth + 1)
        return value


def _owns_base(view: Any) -> bool:
    return sys.getrefcount(view.base) == _BASE_ALONE and getattr(view.base, "base", 0) is None


def _is_dataclass(value: Any) -> bool:
    return hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__")


def _leaves(value: Any, depth: int) -> list[Any]:
    value = vars(value) if _is_dataclass(value) else value
    if depth > _MAX_DEPTH or not isinstance(value, tuple | list | dict):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return [leaf for item in items for leaf in _leaves(item, depth + 1)]


def _may_write(function: Any) -> bool:
    """Return whether a function's text has a write, so that it may return a written argument."""
    definition = syntax.definition_of(function) if type(function) is types.FunctionType else None
    return definition is None or any(
        isinstance(node, ast.AugAssign)
        or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.keyword) and node.arg == "out")
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        for node in ast.walk(definition.node)
    )

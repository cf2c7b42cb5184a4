"""Reading and writing the items of a traced array, by an index of any kind of value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture import ragged
from lazyarr.capture.context import refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.memory import ordering
from lazyarr.capture.values import lengths, numbers, operators
from lazyarr.capture.values.choice import Choice, MixedNumber, split
from lazyarr.capture.values.protocol import Indexed, Symbolic, opened
from lazyarr.ir.node import now
from lazyarr.ir.trace import recording


def index(key: Any) -> Any:
    """Return an index for an array, in which the type of an integer does not matter."""
    if type(key) is tuple:
        return tuple(map(index, key))
    if type(key) is slice:
        bounds = key.start, key.stop, key.step
        return slice(*(x if x is None else numbers.as_index(index(x)) for x in bounds))
    if isinstance(key, MixedNumber) and all(dtype.kind in "iu" for dtype, _ in key.types):
        return key.as_scalar()
    key = int(key) if isinstance(key, np.integer) else opened(key)
    if isinstance(key, Symbolic) and not isinstance(key, Choice):
        refuse(f"it indexes an array by {key.description}")
    return key


def _for_each_index(action: Callable[[Any], Any], key: Any) -> Any:
    key = index(key)
    parts = key if type(key) is tuple else (key,)
    if not any(isinstance(part, Choice) for part in parts):
        return action(lengths.bare(key))
    return split(lambda *x: _for_each_index(action, x if key is parts else x[0]), *parts)


def _is_ragged(array: Any, key: Any, *value: Any) -> bool:
    # A derivative that is taken at known values can select by them.
    parts = key if type(key) is tuple else (key,)
    has_mask = any(isinstance(part, Array) and part.dtype.kind == "b" for part in parts)
    return not (has_mask and recording.trace and recording.trace.eager) and ragged.indexes(
        array, key, *value
    )


def read(array: Any, key: Any) -> Any:
    def at(key: Any) -> Any:
        since = now()
        value = ragged.get_item(array, key) if _is_ragged(array, key) else array[key]
        scopes.watch(value, since)
        if type(value) is type(array) is Array:
            if value._cell is array._cell:
                scopes.innermost().note_picks(value._view, array._view)
            elif value._kind is Kind.ARRAY and value.ndim > 1:
                return ordering.selected(value, array, key)
        return value

    return _for_each_index(at, key)


def write(array: Any, key: Any, value: Any) -> None:
    def at(key: Any, value: Any) -> None:
        if isinstance(value, Symbolic):
            refuse(f"it stores {value.description} in an array")
        numbers.check_store(array, key, value)
        since = now()
        if _is_ragged(array, key, value):
            ragged.set_item(array, key, value)
        else:
            array[key] = value
        scopes.watch(array, since)

    if isinstance(value, MixedNumber) and np.can_cast(value.node.dtype, array.dtype):
        value = value.as_scalar()
    split(lambda option: _for_each_index(lambda chosen: at(chosen, opened(option)), key), value)


def elements(array: Array) -> Indexed:
    """Return the indices of an array in C order, each with its element."""

    def item(position: Any) -> tuple[tuple[Any, ...], Any]:
        rest: list[Any] = []
        for size in reversed(array.shape[1:]):
            rest.insert(0, operators.binary("mod", position, lengths.shown(size or 1)))
            position = operators.binary("floordiv", position, lengths.shown(size or 1))
        key = (position, *rest)[: array.ndim]
        return key, read(array, key)

    return Indexed(lengths.shown(array.size), item)

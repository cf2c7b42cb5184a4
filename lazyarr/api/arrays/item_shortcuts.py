"""Reading and writing a few elements of a stored array, in the manner of `shortcuts.py`."""

import math
import operator
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import ARRAY, SCALAR, Array, indexed, viewed, wrap
from lazyarr.api.arrays.shortcuts import PYTHON_NUMBERS, Function, element, operand, owning
from lazyarr.api.arrays.views import through
from lazyarr.ir.dtypes import DTYPES, NDArray
from lazyarr.ir.errstate import LISTENING, heard
from lazyarr.ir.trace import user_position
from lazyarr.lazy.eager import SMALL, is_on, report_heard
from lazyarr.lazy.history import Entry, remember
from lazyarr.lazy.lock import graph_lock

_INTEGERS = frozenset({int, *(dtype.type for dtype in DTYPES if dtype.kind in "iu")})
_BOUNDS = _INTEGERS | {type(None)}
_ndarray = np.ndarray


def _memory_of(x: Array) -> Any:
    """Return the stored elements of `x`, or None."""
    memory = x._cell.memory
    if memory is None and (memory := x._cell.find_memory()) is None:
        return None
    return memory if x._lens is None else through(x._lens, memory)


def _history_of(x: Array) -> Entry:
    if x._lens is None:
        return x._cell.history  # type: ignore[no-any-return]
    return [None, None, None, viewed, x._cell.history, x._lens]


def _key(index: Any, histories: Entry) -> tuple[Any, ...] | None:
    """Return an index as NumPy takes it. Add the history of each array in it to `histories`."""
    key = index if type(index) is tuple else (index,)
    place = -1
    for item in key:
        place += 1
        kind = type(item)
        if kind is int:
            continue
        if kind is slice:
            is_plain = type(item.start) in _BOUNDS and type(item.stop) in _BOUNDS
            if is_plain and type(item.step) in _BOUNDS:
                continue
            return None
        if item is None or item is Ellipsis or kind in _INTEGERS:
            continue
        if (values := operand(item, histories)) is None or type(values) in PYTHON_NUMBERS:
            return None
        if kind is Array and item._kind is SCALAR and values.dtype.kind in "iu":
            values = int(values)
            histories.pop()
        elif type(values) is not _ndarray or not values.size:
            return None
        key = (*key[:place], values, *key[place + 1 :])
    return key


def _with_histories(key: tuple[Any, ...], histories: Entry) -> tuple[Any, ...]:
    rest = iter(histories)
    return tuple([next(rest) if type(item) is _ndarray else item for item in key])


def _selects_little(memory: NDArray, key: tuple[Any, ...]) -> bool:
    """Return whether a key that has arrays surely selects few elements."""
    arrays = [item for item in key if type(item) is _ndarray]
    if len(arrays) == 1 and arrays[0].dtype.kind == "b":
        return memory.size <= SMALL
    if any(item is None or item is Ellipsis for item in key):
        return False
    if any(array.dtype.kind == "b" for array in arrays):
        return False
    kept = [n for n, item in zip(memory.shape, key) if type(item) is slice]
    count = arrays[0].size if len(arrays) == 1 else np.broadcast(*arrays).size
    return bool(count * math.prod(kept) * math.prod(memory.shape[len(key) :]) <= SMALL)


def get_item(x: Array, index: Any) -> Array | None:
    if type(x) is not Array or x._kind is not ARRAY or not is_on():
        return None
    memory = x._cell.memory
    if (memory is None or x._lens is not None) and (memory := _memory_of(x)) is None:
        return None
    histories: Entry = []
    if (key := (index,) if type(index) is int else _key(index, histories)) is None:
        return None
    try:
        if histories and not _selects_little(memory, key):
            return None
        value = memory[key]
    except (IndexError, ValueError):
        return None
    if histories:
        key = _with_histories(key, histories)
        copied = owning(value, [None, None, None, operator.getitem, _history_of(x), key])
        if copied is not None and type(value) is _ndarray:
            copied._kind = ARRAY
        return copied
    if type(value) is _ndarray:
        return indexed(x, key, value.shape)
    return element(value)


def set_item(x: Array, index: Any, value: Any) -> bool:
    """Do `x[index] = value`, and return whether that was possible."""
    if type(x) is not Array or x._kind is not ARRAY or not is_on():
        return False
    histories: Entry = []
    operands: Entry = []
    if (memory := _memory_of(x)) is None or (key := _key(index, histories)) is None:
        return False
    if (values := operand(value, operands)) is None:
        return False
    # Recording has its own rules for casts that can lose a value.
    is_cast = type(values) not in PYTHON_NUMBERS and values.dtype != memory.dtype
    if is_cast and (type(value) is list or not np.can_cast(values.dtype, memory.dtype)):
        return False
    try:
        if histories:
            # With repeated positions, NumPy's result depends on the strides of the operands.
            if not _selects_little(memory, key) or not all(map(_is_c_ordered, key)):
                return False
            values = np.array(values, order="C") if type(values) is _ndarray else values
        elif memory.size > SMALL and memory[key].size > SMALL:
            return False
    except (IndexError, ValueError):
        return False
    shown = _with_histories(key, histories) if histories else key
    return _write(x, np.ndarray.__setitem__, (key, values), operator.setitem, shown, *operands)


def _is_c_ordered(item: Any) -> bool:
    return type(item) is not _ndarray or bool(item.flags.c_contiguous)


def in_place(function: Function, x: Array, y: Any) -> bool:
    """Apply an in-place operator, and return whether that was possible."""
    if type(x) is not Array or not is_on():
        return False
    operands: Entry = []
    if (memory := _memory_of(x)) is None or memory.size > SMALL:
        return False
    if (values := operand(y, operands)) is None:
        return False
    return _write(x, function, (values,), function, *operands)


def _write(x: Array, function: Function, values: Any, record: Function, *histories: Any) -> bool:
    """Call `function`, which raises before it writes if at all, on the memory of `x`."""
    cell = x._cell
    with graph_lock:
        if (memory := cell.writable_memory()) is None:
            return False
        target = memory if x._lens is None else through(x._lens, memory)
        try:
            LISTENING.copy().run(function, target, *values)
        except Exception:
            return False
        entry = [memory.shape, memory.dtype]
        if memory.size <= SMALL:
            entry += user_position(4), _written, record, cell.history, x._lens, *histories
        cell.history = remember(entry)
    if heard:
        report_heard()
    return True


def _written(record: Function, old: Array, lens: Any, *operands: Any) -> Array:
    new = wrap(old._node)
    record(viewed(new, lens), *operands)
    return new

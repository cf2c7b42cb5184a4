"""The commonest operations on small stored arrays, as direct calls of NumPy.

Any small graph is computed at once, by `lazy/eager.py`. These functions also save recording it.
Each gives None, having changed nothing, where it does not apply or NumPy raises. The caller then
records the operation, which is what words every error.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api import views
from lazyarr.api.array import ARRAY, SCALAR, WEAK, Array, indexed, viewed, wrap
from lazyarr.api.cell import Cell
from lazyarr.ir.dtypes import DTYPES, NDArray
from lazyarr.ir.trace import user_line
from lazyarr.lazy.eager import MAX_WORK, QUIET, SMALL, is_on
from lazyarr.lazy.history import Entry, given, remember
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.elementwise import Elementwise
from lazyarr.runtime.settings import current

Function = Callable[..., Any]

_DTYPES = frozenset(DTYPES)
_PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_SCALARS = frozenset(dtype.type for dtype in DTYPES)
_NUMBERS = _PYTHON_NUMBERS | _SCALARS
_INTEGERS = frozenset({int, *(dtype.type for dtype in DTYPES if dtype.kind in "iu")})
_BOUNDS = _INTEGERS | {type(None)}
_MAX_NESTING = 4
_copy = operator.methodcaller("copy")
_ndarray, _new = np.ndarray, object.__new__


def memory_of(x: Array) -> Any:
    """Return the stored elements of `x`, or None."""
    memory = x._cell.memory
    if memory is None and (memory := x._cell.find_memory()) is None:
        return None
    return memory if x._lens is None else views.through(x._lens, memory)


def _history_of(x: Array) -> Entry:
    if x._lens is None:
        return x._cell.history  # type: ignore[no-any-return]
    return [None, None, None, viewed, x._cell.history, x._lens]


def _operand(x: Any, entry: Entry) -> Any:
    """Return what NumPy takes for a small operand, and add its history to `entry`."""
    kind = type(x)
    if kind is Array:
        cell = x._cell
        values = cell.memory
        if values is not None and x._lens is None:
            entry.append(cell.history or values)
        elif (values := memory_of(x)) is None:
            return None
        else:
            entry.append(_history_of(x))
        return values if values.size <= SMALL and x._kind is not WEAK else None
    if kind in _NUMBERS:
        entry.append(x)
        return x
    if kind is list and len(x) <= SMALL and _PYTHON_NUMBERS.issuperset(map(type, x)):
        x = np.array(x)
    elif kind is not _ndarray:
        return None
    if x.size > SMALL or x.dtype not in _DTYPES:
        return None
    entry.append(given(x))
    return x


def _result(value: Any, entry: Entry) -> Array:
    """Return an array that owns `value`, whose history is `entry`."""
    shape = entry[0] = value.shape
    entry[1] = value.dtype
    if len(shape) > 1 and not value.flags.c_contiguous:
        value = value.copy()
    cell = _new(Cell)
    cell.memory, cell.history = value, remember(entry)
    cell._node = cell.strides = cell.trace = None
    cell.small_writes = 0
    array = _new(Array)
    array._cell, array._lens, array._kind = cell, None, ARRAY if shape else SCALAR
    return array


def _element(value: Any) -> Array:
    """Return a scalar that has no history. Loops over elements make too many to remember."""
    cell = _new(Cell)
    cell.memory = value
    cell.history = cell._node = cell.strides = cell.trace = None
    array = _new(Array)
    array._cell, array._lens, array._kind = cell, None, SCALAR
    return array


def _broadcast_is_small(*values: Any) -> bool:
    return np.broadcast(*values).size <= SMALL


def by_rule(op: Elementwise, *values: Any) -> Any:
    """Apply a primitive whose NumPy rule is more than its ufunc, and so does not promote."""
    common = np.result_type(*values)
    return op.numpy(*[np.asarray(value, common) for value in values])


def unary(function: Function, record: Function, x: Any) -> Array | None:
    """Return `function(x)`, a new value no larger than `x`. `record` does the same lazily."""
    if not is_on():
        return None
    entry = [None, None, None, record]
    if (values := _operand(x, entry)) is None:
        return None
    try:
        value = QUIET.copy().run(function, values)
        if type(entry[-1]) is not list:
            return _element(value[()]) if value.dtype in _DTYPES else None
        entry[2] = user_line(3)
        return _result(value, entry) if value.dtype in _DTYPES else None
    except Exception:
        return None


def binary(function: Function, record: Function, x: Any, y: Any) -> Array | None:
    """Like `unary`, for a function that broadcasts two operands."""
    if not is_on():
        return None
    a = x._cell.memory if type(x) is Array and x._cell.history is None else x
    b = y._cell.memory if type(y) is Array and y._cell.history is None else y
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        try:
            value = QUIET.copy().run(function, a, b)
        except Exception:
            return None
        if type(value) in _SCALARS:
            return _element(value)
        return _element(value[()]) if type(value) is _ndarray else None
    entry = [None, None, user_line(3), record]
    if (a := _operand(x, entry)) is None or (b := _operand(y, entry)) is None:
        return None
    try:
        may_grow = type(a) is type(b) is _ndarray and a.size * b.size > SMALL
        if may_grow and a.shape != b.shape and not _broadcast_is_small(a, b):
            return None
        value = QUIET.copy().run(function, a, b)
        return _result(value, entry) if value.dtype in _DTYPES else None
    except Exception:
        return None


def product(function: Function, record: Function, x: Any, y: Any) -> Array | None:
    """Like `unary`, for a product of matrices or vectors."""
    if not is_on():
        return None
    entry = [None, None, user_line(3), record]
    if (a := _operand(x, entry)) is None or (b := _operand(y, entry)) is None:
        return None
    try:
        steps = a.shape[-1]
        size = a.size * b.size // (steps * steps)
        limit = 16 * MAX_WORK if current.settings.threads is None else SMALL  # BLAS has threads
        if size > SMALL or size * steps > limit:
            return None
        return _result(QUIET.copy().run(function, a, b), entry)
    except Exception:
        return None


def call(
    function: Function, record: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Array | None:
    """Like `unary`, for any arguments, of which only those by position may hold arrays."""
    if not is_on() or current.settings.threads is not None:  # LAPACK has threads of its own
        return None
    histories: Entry = []
    if (values := _nested(args, histories, _MAX_NESTING, len(args) * SMALL)) is None:
        return None
    try:
        value = QUIET.copy().run(function, *values, **kwargs)
        if value.dtype not in _DTYPES:
            return None
    except Exception:
        return None
    record = functools.partial(record, **kwargs)
    array = _result(value, [None, None, user_line(4), record, *histories])
    array._kind = ARRAY if type(value) is _ndarray else SCALAR
    return array


def copy(record: Function, x: Array) -> Array | None:
    copied = unary(_copy, record, x)
    if copied is not None:
        copied._kind = x._kind
    return copied


def from_list(record: Function, items: Any) -> Array | None:
    """Return the array of nested lists of numbers and small arrays."""
    if not is_on():
        return None
    histories: Entry = []
    values = _nested(items, histories, _MAX_NESTING, SMALL)
    try:
        value = None if values is None else np.array(values)
    except (ValueError, OverflowError):
        return None
    if value is None or value.dtype not in _DTYPES:
        return None
    return _result(value, [None, None, user_line(3), record, tuple(histories)])


def _nested(items: Any, histories: Entry, depth: int, limit: int) -> tuple[Any, ...] | None:
    """Return the values of `items`, if they have at most `limit` elements."""
    if not depth or not 0 < len(items) <= limit:
        return None
    limit //= len(items)
    values = []
    for item in items:
        kind = type(item)
        if kind is float or kind is int:
            histories.append(item)
        elif kind is list or kind is tuple:
            inner: Entry = []
            item = _nested(item, inner, depth - 1, limit)
            histories.append(tuple(inner))
        else:
            item = _operand(item, histories)
        if item is None or (type(item) is _ndarray and item.size > limit):
            return None
        values.append(item)
    return tuple(values)


def _key(index: Any, histories: Entry) -> tuple[Any, ...] | None:
    """Return an index as NumPy takes it. Add the history of each array in it to `histories`."""
    key = index if type(index) is tuple else (index,)
    for place, item in enumerate(key):
        kind = type(item)
        if kind is int:
            continue
        if kind is slice:
            if {type(item.start), type(item.stop), type(item.step)} <= _BOUNDS:
                continue
            return None
        if item is None or item is Ellipsis or kind in _INTEGERS:
            continue
        if (values := _operand(item, histories)) is None or type(values) in _PYTHON_NUMBERS:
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
    histories: Entry = []
    if (memory := memory_of(x)) is None or (key := _key(index, histories)) is None:
        return None
    try:
        if histories and not _selects_little(memory, key):
            return None
        value = memory[key]
    except (IndexError, ValueError):
        return None
    if histories:
        key = _with_histories(key, histories)
        copied = _result(value, [None, None, user_line(3), operator.getitem, _history_of(x), key])
        copied._kind = ARRAY if type(value) is _ndarray else SCALAR
        return copied
    if type(value) is _ndarray:
        return indexed(x, key, value.shape)
    return _element(value)


def set_item(x: Array, index: Any, value: Any) -> bool:
    """Do `x[index] = value`, and return whether that was possible."""
    if type(x) is not Array or x._kind is not ARRAY or not is_on():
        return False
    histories: Entry = []
    operands: Entry = []
    if (memory := memory_of(x)) is None or (key := _key(index, histories)) is None:
        return False
    if (values := _operand(value, operands)) is None:
        return False
    # Recording has its own rules for casts that can lose a value.
    is_cast = type(values) not in _PYTHON_NUMBERS and values.dtype != memory.dtype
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
    if (memory := memory_of(x)) is None or memory.size > SMALL:
        return False
    if (values := _operand(y, operands)) is None:
        return False
    return _write(x, function, (values,), function, *operands)


def _write(x: Array, function: Function, values: Any, record: Function, *histories: Any) -> bool:
    """Call `function`, which raises before it writes if at all, on the memory of `x`."""
    cell = x._cell
    with graph_lock:
        if (memory := cell.writable_memory()) is None:
            return False
        target = memory if x._lens is None else views.through(x._lens, memory)
        try:
            QUIET.copy().run(function, target, *values)
        except Exception:
            return False
        entry = [memory.shape, memory.dtype]
        if memory.size <= SMALL:
            entry += user_line(4), _written, record, cell.history, x._lens, *histories
        cell.history = remember(entry)
    return True


def _written(record: Function, old: Array, lens: Any, *operands: Any) -> Array:
    new = wrap(old._node)
    record(viewed(new, lens), *operands)
    return new

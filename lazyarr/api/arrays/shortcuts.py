"""The commonest operations on small stored arrays, as direct calls of NumPy.

Any small graph is computed at once, by `lazy/eager.py`. These functions also save recording it.
Each gives None, having changed nothing, where it does not apply or NumPy raises. The caller then
records the operation, which is what words every error.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import ARRAY, SCALAR, WEAK, Array, viewed
from lazyarr.api.arrays.cell import Cell
from lazyarr.api.arrays.views import through
from lazyarr.ir.dtypes import DTYPES, FLOAT64
from lazyarr.ir.errstate import LISTENING, heard
from lazyarr.ir.trace import user_position
from lazyarr.lazy.eager import MAX_WORK, SMALL, is_on, report_heard
from lazyarr.lazy.history import Entry, given, remember
from lazyarr.ops.elementwise import Elementwise
from lazyarr.runtime.settings import current

Function = Callable[..., Any]

_DTYPES = frozenset(DTYPES)
PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_SCALARS = frozenset(dtype.type for dtype in DTYPES)
NUMBERS = PYTHON_NUMBERS | _SCALARS
_MAX_NESTING = 4
_copy = operator.methodcaller("copy")
_ndarray, _new = np.ndarray, object.__new__


def operand(x: Any, entry: Entry) -> Any:
    """Return what NumPy takes for a small operand, and add its history to `entry`."""
    kind = type(x)
    if kind is Array:
        cell, lens = x._cell, x._lens
        values = cell.memory
        if values is None and (values := cell.find_memory()) is None:
            return None
        if lens is None:
            entry.append(cell.history or values)
        elif (values := through(lens, values)) is None:
            return None
        else:
            entry.append([None, None, None, viewed, cell.history, lens])
        return values if values.size <= SMALL and x._kind is not WEAK else None
    if kind in NUMBERS:
        entry.append(x)
        return x
    if kind is list and len(x) <= SMALL and PYTHON_NUMBERS.issuperset(map(type, x)):
        x = np.array(x)
    elif kind is not _ndarray:
        return None
    if x.size > SMALL or x.dtype not in _DTYPES:
        return None
    entry.append(given(x))
    return x


def owning(value: Any, entry: Entry, depth: int = 4) -> Array | None:
    """Return an array that owns `value`, and complete `entry` to be its history.

    The user's code is at least `depth` frames above the search for it.
    """
    shape = entry[0] = value.shape
    dtype = entry[1] = value.dtype
    if dtype is not FLOAT64 and dtype not in _DTYPES:
        return None
    if len(shape) > 1 and not value.flags.c_contiguous:
        value = value.copy()
    entry[2] = user_position(depth)
    cell = _new(Cell)
    cell.memory, cell.history = value, remember(entry)
    cell._node = cell.link = cell.strides = cell.trace = None
    cell.small_writes = 0
    array = _new(Array)
    array._cell, array._lens, array._kind = cell, None, ARRAY if shape else SCALAR
    return array


def element(value: Any) -> Array:
    """Return a scalar that has no history. Loops over elements make too many to remember."""
    cell = _new(Cell)
    cell.memory = value
    cell.history = cell._node = cell.link = cell.strides = cell.trace = None
    array = _new(Array)
    array._cell, array._lens, array._kind = cell, None, SCALAR
    return array


def by_rule(op: Elementwise, *values: Any) -> Any:
    """Apply a primitive whose NumPy rule is more than its ufunc, and so does not promote."""
    common = np.result_type(*values)
    return op.numpy(*[np.asarray(value, common) for value in values])


def unary(function: Function, record: Function, x: Any, depth: int = 4) -> Array | None:
    """Return `function(x)`, a new value no larger than `x`. `record` does the same lazily."""
    if not is_on():
        return None
    entry: Entry = [None, None, None, record]
    if (values := operand(x, entry)) is None:
        return None
    try:
        value = LISTENING.copy().run(function, values)
        if heard:
            report_heard()
        if type(entry[-1]) is not list:
            return element(value[()]) if value.dtype in _DTYPES else None
        return owning(value, entry, depth)
    except Exception:
        return None


def binary(function: Function, record: Function, x: Any, y: Any, depth: int = 4) -> Array | None:
    """Like `unary`, for a function that broadcasts two operands."""
    if not is_on():
        return None
    entry: Entry = [None, None, None, record]
    if (a := operand(x, entry)) is None or (b := operand(y, entry)) is None:
        return None
    try:
        may_grow = type(a) is type(b) is _ndarray and a.shape != b.shape
        if may_grow and a.size * b.size > SMALL and np.broadcast(a, b).size > SMALL:
            return None
        value = LISTENING.copy().run(function, a, b)
        if heard:
            report_heard()
        if type(entry[4]) is list or type(entry[5]) is list:
            return owning(value, entry, depth)
        return element(value[()]) if value.dtype in _DTYPES else None
    except Exception:
        return None


def operator_method(
    shortcut: Function, function: Function, record: Function, otherwise: Function, *, swaps: bool
) -> Function:
    """Return a binary operator that tries `shortcut`, and then calls `otherwise`.

    Loops over elements spend their time here, so it spells out the case of two scalars.
    """

    def method(self: Array, other: Any, /) -> Any:
        cell = self._cell
        if cell.history is None:
            b = (
                other._cell.memory
                if type(other) is Array and other._cell.history is None
                else other
            )
            if type(b) in NUMBERS and is_on():
                a = cell.memory
                try:
                    inner = LISTENING.copy()
                    value = inner.run(function, b, a) if swaps else inner.run(function, a, b)
                    if heard:
                        report_heard()
                except Exception:
                    return otherwise(self, other)
                if type(value) in _SCALARS:
                    return element(value)
        if swaps:
            answer = shortcut(function, record, other, self)
        else:
            answer = shortcut(function, record, self, other)
        return otherwise(self, other) if answer is None else answer

    return method


def product(function: Function, record: Function, x: Any, y: Any, depth: int = 4) -> Array | None:
    """Like `unary`, for a product of matrices or vectors."""
    if not is_on():
        return None
    entry: Entry = [None, None, None, record]
    if (a := operand(x, entry)) is None or (b := operand(y, entry)) is None:
        return None
    try:
        if (pairs := a.size * b.size) > SMALL:
            steps = a.shape[-1]
            limit = 16 * MAX_WORK if current.settings.threads is None else SMALL  # BLAS has threads
            if pairs > SMALL * steps * steps or pairs > limit * steps:
                return None
        value = LISTENING.copy().run(function, a, b)
        if heard:
            report_heard()
        return owning(value, entry, depth)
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
        value = LISTENING.copy().run(function, *values, **kwargs)
        if heard:
            report_heard()
    except Exception:
        return None
    record = functools.partial(record, **kwargs)
    array = owning(value, [None, None, None, record, *histories], 5)
    if array is not None and type(value) is _ndarray:
        array._kind = ARRAY
    return array


def copy(record: Function, x: Array) -> Array | None:
    copied = unary(_copy, record, x, 5)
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
    if value is None:
        return None
    return owning(value, [None, None, None, record, tuple(histories)], 5)


def _nested(items: Any, histories: Entry, depth: int, limit: int) -> tuple[Any, ...] | None:
    """Return the values of `items`, if they have at most `limit` elements."""
    if not depth or not 0 < len(items) <= limit:
        return None
    flat = [x._cell.memory if type(x) is Array and x._cell.history is None else x for x in items]
    if NUMBERS.issuperset(map(type, flat)):
        histories += flat
        return tuple(flat)
    limit //= len(items)
    values = []
    for item in flat:
        kind = type(item)
        if kind is list or kind is tuple:
            inner: Entry = []
            item = _nested(item, inner, depth - 1, limit)
            histories.append(tuple(inner))
        else:
            item = operand(item, histories)
        if item is None or (type(item) is _ndarray and item.size > limit):
            return None
        values.append(item)
    return tuple(values)

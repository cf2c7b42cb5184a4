"""Small stored arrays as thin wrappers: NumPy computes on their values, and nothing is recorded.

Where that does not apply, or NumPy raises, the operation is recorded instead, which is what words
every error. The closures here spell out the case of operands that carry the era's token, since a
call of Python costs a third of what NumPy's does. `call` and `write` are the general forms.
"""

from collections.abc import Callable
from operator import setitem
from typing import Any

import numpy as np

from lazyarr.api.arrays import rerecording
from lazyarr.api.arrays.array import ARRAY, SCALAR, WEAK, Array, indexed, over, owning
from lazyarr.api.arrays.cell import Cell
from lazyarr.api.arrays.views import through
from lazyarr.ir.dtypes import DTYPES, NDArray
from lazyarr.ir.era import era
from lazyarr.ir.errstate import LISTENING, heard
from lazyarr.lazy.eager import is_on, report_heard
from lazyarr.lazy.history import attention
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.threshold import small
from lazyarr.runtime.signals import pass_interruption

Function = Callable[..., Any]

_DTYPES = frozenset(DTYPES)
_FLOAT16 = np.dtype(np.float16)
_SCALARS = frozenset(dtype.type for dtype in DTYPES)
_PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_NUMBERS = _PYTHON_NUMBERS | _SCALARS
_INTEGERS = frozenset({int, *(dtype.type for dtype in DTYPES if dtype.kind in "iu")})
_BOUNDS = _INTEGERS | {type(None)}
OPTIONS = {*_NUMBERS, type(None), str, type, *map(type, DTYPES)}
"""The types of the arguments that NumPy is given as they are."""
_MAX_NESTING = 4
_FEW_ITEMS = 8
_MANY_ITEMS = 256
"""Recording this many small arrays takes longer than joining them, however large the result."""
_ndarray, _new = np.ndarray, object.__new__
_run = LISTENING.copy().run
"""It raises while another thread is inside, which leaves the work to the general forms."""


class Unfit(Exception):
    """The operation has to be recorded."""


def stored(x: Array) -> Any:
    """Return the values of `x` if they are in memory, or None. Few of them stay at hand."""
    token, cell = era.now, x._held
    if era.holds:  # read second, so that a new hold has either been seen or ended this era
        token = None
    if cell is None:
        x._era = token
        return x._data
    if x._kind is WEAK or (
        (memory := cell.memory) is None and (memory := cell.find_memory()) is None
    ):
        return None
    lens = x._shown if x._step is None else x._lens
    values = memory if lens is None else through(lens, memory)
    if values is None:
        return None
    if x._kind is SCALAR:
        values = values[()]
    if (
        token is not None
        and memory.size <= small.size
        and values.size <= small.size
        and cell.is_small_and_in_order()
    ):
        x._data, x._era = values, token
    return values


def _plain(x: Any, limit: int = 0, depth: int = _MAX_NESTING) -> Any:
    """Return what NumPy takes for an argument that is small, or within a `limit`."""
    kind, limit = type(x), limit or small.size
    if kind is Array:
        values = x._data if x._era is era.now else stored(x)
        if values is not None and values.size <= limit:
            return values
    elif kind in OPTIONS:
        return x
    elif kind is _ndarray:
        if x.size <= limit and x.dtype in _DTYPES:
            return x
    elif (kind is tuple or kind is list) and len(x) > _MANY_ITEMS and type(x[0]) is Array:
        return [_plain(item, 0, 0) for item in x]
    elif (kind is tuple or kind is list) and depth and len(x) <= limit:
        if len(x) > _FEW_ITEMS and _NUMBERS.issuperset(map(type, x)):
            return x
        items = []
        for item in x:
            if type(item) is Array and item._held is None and item._kind is SCALAR:
                item = item._data
            elif type(item) not in _NUMBERS:
                item = _plain(item, limit // len(x), depth - 1)
            items.append(item)
        return items if kind is list else tuple(items)
    raise Unfit


def call(function: Function, record: Function, args: Any, kwargs: dict[str, Any]) -> Array | None:
    """Return the new value that `function` computes, or None. `record` does the same lazily."""
    now = era.now
    if era.holds and not is_on():
        return None
    for x in args:
        if type(x) is Array and (cell := x._held) and (node := cell._node) and node.inputs:
            return None  # sooner than by an exception
    try:
        values = [x._data if type(x) is Array and x._era is now else _plain(x) for x in args]
        options = kwargs and {key: _plain(x) for key, x in kwargs.items()}
        value = LISTENING.copy().run(function, *values, **options)
        if heard:
            report_heard()
        if value.dtype not in _DTYPES or value is values[0]:
            return None
    except Unfit:
        return None
    except Exception as error:
        pass_interruption(error)
        return None
    result = owning(value) if value.size <= small.size else over(Cell.of_memory(value))
    if attention.left and attention.spend():
        rerecording.note_call(result, record, args, kwargs)
    return result


def unary(function: Function, otherwise: Function) -> Function:
    """Return `otherwise`, with `function` for one small array. Its result may be no larger."""

    def apply(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            x, now = args[0], era.now
            if type(x) is Array and x._era is now:
                try:
                    value = _run(function, x._data)
                    if heard:
                        report_heard()
                except Exception as error:
                    pass_interruption(error)
                    return otherwise(x)
                if value.dtype is not _FLOAT16:
                    new = _new(Array)
                    new._data, new._era, new._held = value, now, None
                    new._kind = ARRAY if type(value) is _ndarray else SCALAR
                    return new
        return otherwise(*args, **kwargs)

    return apply


def binary(function: Function, otherwise: Function, *, swaps: bool = False) -> Function:
    """Like `unary`, for a method that broadcasts, and never gives float16."""
    numbers = _NUMBERS - {complex} if swaps else _NUMBERS  # which takes a float64 for Python's

    def apply(self: Array, other: Any, /) -> Any:
        now = era.now
        if self._era is not now:
            return otherwise(self, other)
        a = self._data
        if type(other) is Array:
            if other._era is not now:
                return otherwise(self, other)
            b = other._data
            if a.size * b.size > small.size and a.shape != b.shape:
                return otherwise(self, other)
        elif type(other) in numbers or (
            type(other) is _ndarray and other.dtype in _DTYPES and a.size * other.size <= small.size
        ):
            b = other
        else:
            return otherwise(self, other)
        try:
            value = _run(function, b, a) if swaps else _run(function, a, b)
            if heard:
                report_heard()
        except Exception as error:
            pass_interruption(error)
            return otherwise(self, other)
        new = _new(Array)
        new._data, new._era, new._held = value, now, None
        new._kind = ARRAY if type(value) is _ndarray else SCALAR
        return new

    return apply


def broadcasting(function: Function) -> Function:
    """Return `function` for operands that are numbers, and broadcast to a small shape."""

    def apply(*values: Any) -> Any:
        count = 1
        for x in values:
            if type(x) is _ndarray and x.dtype in _DTYPES:
                count *= x.size
            elif type(x) is list and _ndarray in map(type, values):
                return apply(*[np.asarray(y) if y is x else y for y in values])
            elif type(x) not in _NUMBERS:
                raise Unfit
        if count > small.size and np.broadcast(*values).size > small.size:
            raise Unfit
        return function(*values)

    return apply


def view(function: Function, record: Function, x: Any, *options: Any) -> Array | None:
    """Like `call`, for a function that may give a view. `record` finds its steps, if need be."""
    now = era.now
    if type(x) is not Array or x._kind is not ARRAY or (era.holds and attention.spend()):
        return None
    if x._era is not now and (era.holds or stored(x) is None or x._era is not now):
        return None
    step = [record]
    for option in options:
        if (kind := type(option)) is tuple or kind is list:
            option = tuple(option)
            if not _BOUNDS.issuperset(map(type, option)):
                return None
        elif kind not in _BOUNDS:
            return None
        step.append(option)
    data = x._data
    try:
        value = function(data, *options)
    except Exception as error:
        pass_interruption(error)
        return None
    if type(value) is not _ndarray or not 0 < value.size <= small.size:
        return None
    if value.base is not data and not np.may_share_memory(value, data):
        return owning(value)
    new = _new(Array)
    new._held = x._held or x._cell
    new._outer, new._step = (x._shown, step) if x._step is None else x._followed_by(step)
    new._data, new._era, new._kind = value, now, ARRAY
    return new


def _key(index: Any) -> tuple[tuple[Any, ...], bool]:
    """Return an index as NumPy takes it, and whether it has arrays."""
    key = index if type(index) is tuple else (index,)
    has_arrays, place = False, -1
    for item in key:
        place += 1
        kind = type(item)
        if kind is int or item is None or item is Ellipsis or kind in _INTEGERS:
            continue
        if kind is slice:
            if (
                type(item.start) in _BOUNDS
                and type(item.stop) in _BOUNDS
                and type(item.step) in _BOUNDS
            ):
                continue
            item = slice(*map(_plain, (item.start, item.stop, item.step)))
            if not _BOUNDS.issuperset(map(type, (item.start, item.stop, item.step))):
                raise Unfit
        else:
            item = _plain(item)
            if kind is list or type(item) is np.bool:
                item = np.array(item)
            if type(item) is _ndarray and (item.size or kind is not list):
                has_arrays = True
            elif type(item) not in _INTEGERS:
                raise Unfit
        key = (*key[:place], item, *key[place + 1 :])
    return key, has_arrays


def _check_selection(memory: NDArray, key: tuple[Any, ...]) -> None:
    """Raise unless a key that has arrays surely selects few elements."""
    arrays = [item for item in key if type(item) is _ndarray]
    if len(arrays) == 1 and arrays[0].dtype.kind == "b":
        count = memory.size
        if count > small.size and arrays[0].ndim == 1:
            count = memory[tuple([slice(None) if type(x) is _ndarray else x for x in key])].size
    else:
        count = arrays[0].size if len(arrays) == 1 else np.broadcast(*arrays).size
        if count * memory.size > small.size:
            basic = tuple([0 if type(item) is _ndarray else item for item in key])
            has_mask = any(array.dtype.kind == "b" for array in arrays)
            count *= memory.size if has_mask else memory[basic].size
    if count > small.size:
        raise Unfit


def item_reader(otherwise: Function) -> Function:
    def get_item(self: Array, index: Any, /) -> Any:
        now, kind, key = era.now, type(index), index
        if self._kind is not ARRAY:
            if self._era is now and (index is Ellipsis or (kind is tuple and not index)):
                return owning(self._data[index])
            return otherwise(self, index)
        if self._era is now:
            memory = self._data
        elif (era.holds and not is_on()) or (memory := stored(self)) is None:
            return otherwise(self, index)
        elif attention.left and attention.spend():
            now = None
        try:
            if kind is slice:
                if not (
                    (type(key.start) is int or key.start is None)
                    and (key.stop is None or type(key.stop) is int)
                    and (key.step is None or type(key.step) is int)
                ):
                    key = _key(index)[0]
            elif kind is not int and not (
                kind is tuple and len(key) == 2 and type(key[0]) is type(key[1]) is int
            ):
                key, has_arrays = _key(index)
                if has_arrays:
                    _check_selection(memory, key)
                    value = memory[key]  # in C order, as it is when recorded
                    new = owning(value if value.ndim < 2 else np.ascontiguousarray(value))
                    if now is None:
                        rerecording.note_call(new, otherwise, (self, rerecording.as_key(index)), {})
                    return new
            value = memory[key]
        except Unfit:
            return otherwise(self, index)
        except Exception as error:
            pass_interruption(error)
            return otherwise(self, index)
        new = _new(Array)
        if type(value) is not _ndarray:
            new._data, new._era, new._held, new._kind = (
                value,
                None if era.holds else now,
                None,
                SCALAR,
            )
        elif self._era is now is not None:
            new._data, new._era, new._held, new._kind = value, now, self._held or self._cell, ARRAY
            if self._step is None:
                new._outer, new._step = self._shown, key
            else:
                new._outer, new._step = self._followed_by(key)
        else:
            return indexed(self, key if type(key) is tuple else (key,), value.shape)
        return new

    return get_item


def item_writer(otherwise: Function) -> Function:
    def set_item(self: Array, index: Any, value: Any, /) -> Any:
        now, key, values = era.now, index, value
        if self._kind is not ARRAY:
            return otherwise(self, index, value)
        if self._era is now:
            memory = self._data
        elif (era.holds and not is_on()) or (memory := stored(self)) is None:
            return otherwise(self, index, value)
        try:
            if type(value) not in _PYTHON_NUMBERS:
                values = (
                    value._data if type(value) is Array and value._era is now else _plain(value)
                )
                if type(value) is list or type(value) is tuple:
                    values = np.array(values)
                if values.dtype is not memory.dtype:  # recording has rules for lossy casts
                    casting: Any = "same_kind" if memory.dtype.kind in "fc" else "safe"
                    if not np.can_cast(values.dtype, memory.dtype, casting):
                        raise Unfit
            has_arrays = False
            if type(index) is not int:
                key, has_arrays = _key(index)
            if has_arrays:
                _check_selection(memory, key)
                # With repeated positions, NumPy's result depends on the strides of the operands.
                key = tuple([np.asarray(x, order="C") if type(x) is _ndarray else x for x in key])
                values = np.array(values, order="C") if type(values) is _ndarray else values
            elif memory.size > small.size and memory[key].size > small.size:
                raise Unfit
        except Unfit:
            return otherwise(self, index, value)
        except Exception as error:
            pass_interruption(error)
            return otherwise(self, index, value)
        before = None
        if attention.left and attention.spend():
            before = rerecording.before_write(self, rerecording.as_key(index), value)
        if not _write(self, setitem, (key, values), otherwise, before):
            otherwise(self, index, value)

    return set_item


def write(function: Function, record: Function, x: Any, *operands: Any) -> bool:
    """Call `function` on the memory of `x` and the operands' values, if all are small."""
    now = era.now
    if type(x) is not Array or x._kind is not ARRAY or (era.holds and not is_on()):
        return False
    try:
        if x._era is not now:
            _plain(x)
        values = [y._data if type(y) is Array and y._era is now else _plain(y) for y in operands]
    except Unfit:
        return False
    for value in values:
        if type(value) is not _ndarray and type(value) not in _NUMBERS:
            return False
    before = (
        rerecording.before_write(x, *operands) if attention.left and attention.spend() else None
    )
    return _write(x, function, values, record, before)


def _write(x: Array, function: Function, values: Any, record: Function, before: Any) -> bool:
    """`function` must raise before it writes, if at all."""
    with graph_lock:
        if (cell := x._held) is None:
            target = x._data
        elif (memory := cell.writable_memory()) is None:
            return False
        elif x._era is era.now:
            target = x._data
        else:
            target = memory if (lens := x._lens) is None else through(lens, memory)
        try:
            _run(function, target, *values)
        except Exception as error:
            pass_interruption(error)
            return False
        if cell is not None:
            cell.history = None
        if before is not None:
            rerecording.note_write(x, record, before)
    if heard:
        report_heard()
    return True

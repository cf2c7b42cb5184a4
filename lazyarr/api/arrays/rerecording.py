"""Noting how eager values were computed, and recording that, which gives their graph."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import ARRAY, Array, over, wrap
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming, origin_at, user_position
from lazyarr.lazy.history import LENGTH, Entry, given, remember
from lazyarr.lazy.threshold import small
from lazyarr.runtime.settings import override


def _noted(item: Any) -> Any:
    """Return an argument with histories for its arrays. Scalars without one count as numbers."""
    kind = type(item)
    if kind is Array:
        if item._kind is not ARRAY and (item._held is None or item._held.history is None):
            return item._peek("explain()")[()]
        whole, lens = item._cell.remembered(), item._lens
        return whole if lens is None else [None, None, None, _viewed, whole, lens]
    if kind is list or kind is tuple:
        return tuple(map(_noted, item))
    return given(item) if kind is np.ndarray else item


def as_key(index: Any) -> tuple[Any, ...]:
    """Return an index without lists, which would be noted as tuples."""
    key = index if type(index) is tuple else (index,)
    return tuple([np.array(item) if type(item) is list else item for item in key])


def note_call(result: Array, record: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    """Remember that `record` gives `result` lazily."""
    if args and type(args[0]) in (list, tuple) and len(args[0]) > LENGTH // 4:
        return
    arguments = _noted((args, tuple(kwargs.items())))
    if result._kind is ARRAY or any(_entries_in(arguments)):
        entry = [result.shape, result.dtype, user_position(3), _called, record, *arguments]
        result._cell.history = remember(entry)


def before_write(x: Array, *operands: Any) -> tuple[Any, ...] | None:
    """Return what `note_write` needs from before the write."""
    cell = x._cell
    is_small = cell.memory is not None and cell.memory.size <= small.size
    return (cell.remembered(), x._lens, *_noted(operands)) if is_small else None


def note_write(x: Array, record: Callable[..., Any], before: tuple[Any, ...]) -> None:
    cell = x._cell
    cell.history = remember([cell.shape, x.dtype, user_position(3), _written, record, *before])


def _viewed(x: Array, lens: Any) -> Array:
    return over(wrap(x._node)._cell if x._lens else x._cell, lens)


def _called(record: Callable[..., Array], args: Any, keywords: Any) -> Array:
    return record(*args, **dict(keywords))


def _written(record: Callable[..., Any], old: Array, lens: Any, *operands: Any) -> Array:
    new = wrap(old._node)
    record(over(new._cell, lens), *operands)
    return new


def recorded(arrays: Sequence[Array]) -> list[Array]:
    """Return `arrays`, with those that were computed at once as if they were still pending."""
    made: dict[int, Array] = {}
    alive = []  # so that no other entry takes an id in `made`
    roots = [None if x._cell.memory is None else x._cell.history for x in arrays]
    pending = list(filter(None, roots))
    with override(backend="numpy"):
        while pending:
            entry = list(pending[-1])  # other work may cut it short
            missing = [each for each in _entries_in(entry[4:]) if id(each) not in made]
            if missing and id(pending[-1]) not in made:
                pending += missing
                continue
            alive.append(pending.pop())
            if id(alive[-1]) not in made:
                made[id(alive[-1])] = _replayed(entry, made)
    return [_viewed(made[id(root)], x._lens) if root else x for x, root in zip(arrays, roots)]


def _entries_in(items: Sequence[Any]) -> Iterator[Entry]:
    for item in items:
        if type(item) is list:
            yield item
        elif type(item) is tuple:
            yield from _entries_in(item)


def _resolved(item: Any, made: dict[int, Array]) -> Any:
    if type(item) is list:
        return made[id(item)]
    return tuple([_resolved(each, made) for each in item]) if type(item) is tuple else item


def _replayed(entry: Entry, made: dict[int, Array]) -> Array:
    shape, dtype, *rest = entry
    if len(rest) > 1:
        position, operation, *histories = rest
        origin = position and origin_at(position)
        inputs = _resolved(tuple(histories), made)
        if type(operation) is tuple:
            op, params = operation
            return wrap(Node(op, tuple(x._node for x in inputs), params, shape, dtype, origin))
        try:
            with blaming(origin):
                array: Array = operation(*inputs)
            if shape is None or array.shape == shape:
                return array
        except (IndexError, ValueError):
            pass  # a mask whose inputs are forgotten selects another number of elements
    return operands.borrow(np.asarray(rest[0]) if len(rest) == 1 else np.zeros(shape, dtype))

"""Recording the history of eager values, which gives the graph that they would have had."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, viewed, wrap
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming, origin_at
from lazyarr.lazy.history import Entry
from lazyarr.runtime.settings import override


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
    return [viewed(made[id(root)], x._lens) if root else x for x, root in zip(arrays, roots)]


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

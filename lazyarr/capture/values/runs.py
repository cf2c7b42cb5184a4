"""The items that a loop or a branch appends to a list: buffers, and a count."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import context
from lazyarr.capture.context import current, python_number, refuse, require
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.memory.sharing import memory_of
from lazyarr.capture.ragged import Ragged, building, delayed, integers, layout
from lazyarr.capture.ragged.integers import ZERO, Linear, bounded, less
from lazyarr.capture.ragged.layout import Extent
from lazyarr.capture.ragged.parts import Divisible
from lazyarr.capture.values.protocol import call, of
from lazyarr.ir.dtypes import FLOAT64, NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node, Spec
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.sources import EMPTY

MAX_FIRST_BYTES = 1 << 26
_ROOM = "room for lists"
_ANY_LINE = ("", 0)
"""All of a function's lists grow together, since one list is appended to from many lines."""


@exact_equality
class _Field(NamedTuple):
    """The type of a number or an array."""

    spec: Spec
    kind: Kind


@exact_equality
class _ItemType(NamedTuple):
    """The type of an item: one field, or a tuple of them."""

    fields: tuple[_Field, ...]
    is_tuple: bool

    def traced(self, arrays: Sequence[Array]) -> Run:
        return Run(self, arrays[:-1], arrays[-1])

    def plain(self, values: Sequence[NDArray]) -> list[Any]:
        count = int(values[-1])
        columns = [_as_objects(x[:count], field) for x, field in zip(values, self.fields)]
        return list(zip(*columns)) if self.is_tuple else columns[0]


def _as_objects(column: NDArray, field: _Field) -> list[Any]:
    if field.kind is Kind.ARRAY:
        return [np.array(row) for row in column]
    return column.tolist() if field.kind is Kind.WEAK else list(column)


def _values(item: Any) -> tuple[Any, ...]:
    return item if type(item) is tuple and item else (item,)


def _field(value: Any) -> _Field:
    if isinstance(value, Array):
        if not ordering.is_c_ordered(value):
            refuse("a loop appends an array that is not in C order: append its `copy()`")
        return _Field(Spec(value.shape, value.dtype), value._kind)
    if type(value) not in operands.NUMBERS and not isinstance(value, np.number | np.bool_):
        refuse(f"how often it appends a {type(value).__name__} depends on values")
    if type(value) is int and not integers.ANY_INT64[0] <= value <= integers.ANY_INT64[1]:
        refuse("it appends an integer of more than 64 bits")
    kind = Kind.SCALAR if isinstance(value, np.generic) else Kind.WEAK
    return _Field(operands.as_node(value).spec, kind)


def _type_of(item: Any) -> _ItemType:
    return _ItemType(tuple(map(_field, _values(item))), _values(item) is item)


class Run(Divisible):
    """Items of one type, whose number is known only at run time. It never changes."""

    def __init__(self, item_type: _ItemType, columns: Sequence[Array], length: Array) -> None:
        self._type, self._columns = item_type, list(columns)
        self.length = length
        """A Python integer."""

    def parts(self) -> tuple[_ItemType, list[Array]]:
        return self._type, [*self._columns, self.length]

    @property
    def has_arrays(self) -> bool:
        return any(field.kind is Kind.ARRAY for field in self._type.fields)

    @property
    def example(self) -> Any:
        """An item of the same type, whose values mean nothing."""
        return self._item(
            EMPTY(shape=spec.shape, dtype=spec.dtype) for spec, _ in self._type.fields
        )

    @property
    def _extent(self) -> Extent:
        capacity = self._columns[0].shape[0]
        return Extent(bounded(self.length._node, 0, capacity), capacity)

    def _item(self, nodes: Iterator[Node]) -> Any:
        values = tuple(wrap(node, field.kind) for node, field in zip(nodes, self._type.fields))
        for value in values:
            if value._kind is Kind.ARRAY:
                reason = "it writes to an array in a list whose length depends on values"
                sharing.forbid_writes(value._cell, reason)
        return values if self._type.is_tuple else values[0]

    def _with(self, index: Linear, item: Any, length: Linear) -> Run:
        if _type_of(item) != self._type:
            refuse("the items that it appends to a list differ in type or shape")
        nodes = map(operands.as_node, _values(item))
        columns = [delayed.put(x._node, node, [index]) for x, node in zip(self._columns, nodes)]
        return Run(self._type, list(map(wrap, columns)), python_number(length.node))

    def _position(self, index: Any) -> Linear:
        return layout.select((self._extent,), [index])[0].origin[0]

    def appended(self, item: Any) -> Run:
        length, capacity = self._extent.length, self._extent.capacity
        if context.current().token is None:
            refuse("the length of a list depends on values, inside a transformed function")
        with blaming(_ANY_LINE):
            context.guess(less(length, Linear(capacity)), _ROOM)
        return self._with(integers.minimum(length, Linear(capacity - 1)), item, length + 1)

    def replaced(self, index: Any, item: Any) -> Run:
        return self._with(self._position(index), item, self._extent.length)

    def item(self, index: Any) -> Any:
        position = self._position(index).node
        return self._item(GATHER(column._node, position) for column in self._columns)

    def popped(self) -> tuple[Run, Any]:
        """Return the run without its last item, and that item."""
        last = self.item(-1)
        shorter = integers.maximum(self._extent.length - 1, ZERO)
        return Run(self._type, self._columns, python_number(shorter.node)), last

    def as_array(self, dtype: Any = None) -> Ragged:
        """Return what `np.array` makes of the list."""
        shapes = {spec.shape for spec, _ in self._type.fields}
        if len(shapes) > 1:
            raise ValueError("setting an array element with a sequence: the items differ in shape")
        extents = (self._extent, *layout.fixed_extents(shapes.pop()))
        common = np.result_type(*(spec.dtype for spec, _ in self._type.fields))
        if len(extents) > 1 or self._type.is_tuple or (dtype is None and common != FLOAT64):
            require(less(ZERO, extents[0].length))  # an empty list gives one axis of float64
        if dtype is not None and not np.can_cast(common, dtype):
            refuse(f"it converts a list of run-time length from {common} to {np.dtype(dtype)}")
        wanted = common if dtype is None else np.dtype(dtype)
        columns = [delayed.corner(column._node, extents).astype(wanted) for column in self._columns]
        if not self._type.is_tuple:
            return Ragged(columns[0])
        axes = [0, None, *range(1, len(extents))]
        return Ragged(building.concatenate([column.with_axes(axes) for column in columns], 1))


def empty_run(example: Any) -> Run:
    """Return a run without items, to which ones like `example` can be appended."""
    item_type = _type_of(example)
    specs = [field.spec for field in item_type.fields]
    capacity = _capacity(sum(math.prod(shape) * dtype.itemsize for shape, dtype in specs))
    columns = [wrap(EMPTY(shape=(capacity, *shape), dtype=dtype)) for shape, dtype in specs]
    return Run(item_type, columns, python_number(ZERO.node))


def _capacity(item_bytes: int) -> int:
    first = min(building.first_room(), math.ceil(MAX_FIRST_BYTES / max(item_bytes, 1)))
    with blaming(_ANY_LINE):
        capacity = int(first * building.GROWTH ** context.misses(_ROOM))
    if capacity * item_bytes > delayed.MAX_TEMPORARY_BYTES:
        refuse("a list that it appends to has grown too long")
    return capacity


def is_growing(items: Sequence[Any]) -> bool:
    return bool(items) and isinstance(items[-1], Run)


def refuse_among(items: Sequence[Any]) -> None:
    if any(isinstance(item, Run) for item in items):
        refuse("it uses all of a list whose length depends on values")


def as_run(items: Sequence[Any]) -> Run:
    """Return a list that ends in a run as one run."""
    *prefix, last = items
    if prefix:
        last = call(prelude.extended, scopes.born([joined(prefix, last.example)]), [last])[-1]
    return last  # type: ignore[no-any-return]


def joined(items: Sequence[Any], example: Any) -> Run:
    """Return one run for some items like `example`, of which the first may be a run."""
    has_run = bool(items) and isinstance(items[0], Run)
    run: Run = items[0] if has_run else empty_run(example)
    refuse_among(items[has_run:])
    for item in items[has_run:]:
        run = run.appended(snapshot(item))
    return run


def append(items: list[Any], item: Any) -> None:
    """Append to the run in which a list ends."""
    run, is_whole = items[-1], type(item) is Array and item._kind is Kind.ARRAY and not item._view
    is_new = (
        is_whole and scopes.innermost().made(item._cell) and not memory_of(item._cell).read_only
    )
    scopes.touch(items)[-1] = run.appended(snapshot(item))
    if is_new:
        current().listings.lists.setdefault(id(items), items)
        memory_of(item._cell).listing = id(items), run.length._node


def snapshot(item: Any) -> Any:
    """Return an item for a run, which holds its values and not the array itself."""
    for part in _values(item):
        if type(part) is Array and part._kind is Kind.ARRAY:
            if part._cell in current().arrays or memory_of(part._cell).ownership:
                refuse("how often it appends an array from outside depends on values")
            for cell in (part._cell, *sharing.partners(part._cell)):
                sharing.forbid_writes(cell, "it writes to an array that a loop has put in a list")
                memory_of(cell).listing = None
    return item


def note_repeats(item: Any, *, is_copied: bool) -> None:
    """Note whether a run is about to copy an array that some list may hold already."""
    listings = current().listings
    for option in of(item).possibilities():
        if type(option) is tuple:
            for part in option:
                note_repeats(part, is_copied=is_copied)
        elif type(option) is Array and option._kind is Kind.ARRAY:
            own = memory_of(option._cell)
            for cell in (
                option._cell,
                *sharing.partners(option._cell, with_ended=True),
            ) * is_copied:
                is_older = cell.trace is None or cell.trace.start < listings.step_start
                listings.may_repeat |= (
                    is_older or memory_of(cell).may_be_listed or bool(own.read_only)
                )
            own.may_be_listed = True

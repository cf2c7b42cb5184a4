"""The items of a list whose number or order only a run knows: a ring of buffers, and a count."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import views
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import context
from lazyarr.capture.context import CaptureAgain, Raised, current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.memory import sharing
from lazyarr.capture.memory.sharing import memory_of
from lazyarr.capture.ragged import Ragged, building, delayed, layout, nests
from lazyarr.capture.ragged.integers import (
    ZERO,
    Linear,
    both,
    bounded,
    choose,
    known,
    less,
    linear,
    maximum,
    minimum,
)
from lazyarr.capture.ragged.layout import Extent
from lazyarr.capture.ragged.parts import Divisible
from lazyarr.capture.values import item_types, numbers
from lazyarr.capture.values.choice import type_code
from lazyarr.capture.values.item_types import ItemType, type_of_item, values_in
from lazyarr.capture.values.protocol import call, of
from lazyarr.ir.dtypes import FLOAT64, NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.sources import EMPTY, buffer

MAX_FIRST_BYTES = 1 << 26
_ROOM_WITHOUT_JIT = 1 << 16
"""A transform alone cannot capture again, so it has only one guess."""
_ROOM = "room for lists"
_ANY_LINE = ("", 0)
"""All of a function's lists grow together, since one list is appended to from many lines."""
_FEW = 16
"""More items than this are put in a run at once."""


@exact_equality
class _RunAssembly(NamedTuple):
    item_type: ItemType

    def traced(self, arrays: Sequence[Any]) -> Run:
        return Run(self.item_type, arrays[:-2], *arrays[-2:])

    def plain(self, values: Sequence[NDArray]) -> list[Any]:
        *columns, length, start = values
        if int(start):
            positions = np.arange(int(start), int(start + length))
            columns = [x.take(positions, 0, mode="wrap") for x in columns]
        return self.item_type.objects([x[: int(length)] for x in columns])


class Run(Divisible):
    """Items of one type. It never changes. `length` and `start` are Python's, traced or not."""

    def __init__(
        self, item_type: ItemType, columns: Sequence[Array], length: Any, start: Any = 0
    ) -> None:
        self.item_type, self.columns = item_type, list(columns)
        self.length, self._start = length, start
        self._capacity = columns[0].shape[0]

    def parts(self) -> tuple[_RunAssembly, list[Any]]:
        return _RunAssembly(self.item_type), [*self.columns, self.length, self._start]

    @property
    def has_arrays(self) -> bool:
        return not all(field.types for field in self.item_type.fields)

    @property
    def example(self) -> Any:
        """An item of the same type, whose values mean nothing."""
        specs = self.item_type.columns
        return self.item_type.item(EMPTY(shape=shape, dtype=dtype) for shape, dtype in specs)

    def _within(self, number: Any, most: int) -> Linear:
        return Linear(number) if type(number) is int else bounded(number._node, 0, most)

    @property
    def _count(self) -> Linear:
        return self._within(self.length, self._capacity)

    def _slot(self, offset: Linear) -> Linear:
        """Return where the item lies that is `offset` after the first, by less than a turn."""
        if type(self._start) is int and not self._start:
            return offset
        slot, last = self._within(self._start, self._capacity - 1) + offset, self._capacity - 1
        return bounded(choose(less(Linear(last), slot), slot - self._capacity, slot).node, 0, last)

    def _position(self, index: Any) -> Linear:
        index, count = linear(index), self._count
        index = choose(less(index, ZERO), index + count, index)
        is_inside = both(less(Linear(-1), index), less(index, count))
        if known(is_inside) is False:
            raise Raised(None)
        context.require(is_inside, IndexError, "list index out of range")
        return self._slot(index)

    def _with(self, slot: Linear, item: Any, length: Linear, start: Any) -> Run:
        pairs = zip(self.columns, self.item_type.nodes(item))
        columns = [wrap(delayed.put(column._node, node, [slot])) for column, node in pairs]
        return Run(self.item_type, columns, length.number, start)

    def appended(self, item: Any) -> Run:
        count = _with_room(self._count, self._capacity - 1)
        slot = self._slot(minimum(count, Linear(self._capacity - 1)))
        return self._with(slot, item, count + 1, self._start)

    def prepended(self, item: Any) -> Run:
        count, slot = (
            _with_room(self._count, self._capacity - 1),
            self._slot(Linear(self._capacity - 1)),
        )
        return self._with(slot, item, count + 1, slot.number)

    def replaced(self, index: Any, item: Any) -> Run:
        return self._with(self._position(index), item, self._count, self._start)

    def item(self, index: Any) -> Any:
        slot = self._position(index).node
        return self.item_type.item(GATHER(column._node, slot) for column in self.columns)

    def popped(self, *, is_first: bool) -> tuple[Run, Any]:
        """Return the run without its first or its last item, and that item."""
        item, shorter = self.item(0 if is_first else -1), maximum(self._count - 1, ZERO)
        start = self._slot(Linear(1)).number if is_first else self._start
        return Run(self.item_type, self.columns, shorter.number, start), item

    def emptied(self) -> Run:
        return Run(self.item_type, self.columns, 0)

    def as_array(self) -> Any:
        """Return what `np.array` makes of the list."""
        if type(self._start) is not int or self._start:
            unwound = scopes.born([empty_run(self.example)])
            return call(prelude.extended, unwound, [self])[-1].as_array()
        fields, is_tuple = self.item_type
        shapes = {field.spec.shape for field in fields}
        if len(shapes) > 1:
            raise ValueError("setting an array element with a sequence: the items differ in shape")
        extents = (Extent(self._count, self._capacity), *layout.fixed_extents(shapes.pop()))
        common = np.result_type(*(field.spec.dtype for field in fields))
        if len(extents) > 1 or is_tuple or common != FLOAT64:
            numbers.check(self.length > 0)  # an empty list gives one axis of float64
        remaining, parts = iter(self.columns), []
        for field in fields:
            parts.append(next(remaining))
            if len(field.types) > 1:
                self._check_widest(field, next(remaining))
        if type(self.length) is int:
            arrays = [x[: self.length].astype(common) for x in parts]
            return np.stack(arrays, 1) if is_tuple else arrays[0]
        columns = [delayed.corner(x._node, extents).astype(common) for x in parts]
        if not is_tuple:
            return Ragged(columns[0])
        axes = [0, None, *range(1, len(extents))]
        return Ragged(building.concatenate([column.with_axes(axes) for column in columns], 1))

    def _check_widest(self, field: item_types.Field, tags: Array) -> None:
        """NumPy's array has the dtype of the column only if some item has."""
        widest = [type_code(x) for x in field.types if x[0] == field.spec.dtype]
        if len(widest) < len(field.types) and not current().is_transformed:
            if not widest:
                refuse("the dtype of an array that it makes from a list depends on values")
            used = Ragged(delayed.corner(tags._node, (Extent(self._count, self._capacity),)))
            numbers.check(((used == widest[0]) | (used == widest[-1])).any())


def _with_room(count: Linear, most: int) -> Linear:
    fits = less(count, Linear(most + 1))
    if not current().can_start_over:
        message = f"without jit, a list that values make grow holds at most {most + 1:,} items"
        context.require(fits, ValueError, message)
        return count
    with blaming(_ANY_LINE):
        context.guess(fits, _ROOM)
    return count


def growth() -> int:
    """Return by how much this function's lists have outgrown the first guess at their room."""
    with blaming(_ANY_LINE):
        return int(building.GROWTH ** context.misses(_ROOM))


def reserve(room: int) -> None:
    """Have all lists of numbers start with as much room as one from outside has."""
    capture = current()
    if max(capture.experience.least_room, capture.first_room or room) < room:
        capture.experience.least_room = room
        raise CaptureAgain


def _capacity(item_type: ItemType, least: int = 0) -> int:
    """All the runs of one type get the same, so that they can be joined."""
    capture = current()
    size = max(sum(math.prod(shape) * dtype.itemsize for shape, dtype in item_type.columns), 1)
    first = building.first_room() if capture.is_guarded else _ROOM_WITHOUT_JIT
    capacity = min(first, math.ceil(MAX_FIRST_BYTES / size)) * growth()
    has_arrays = any(field.spec.shape for field in item_type.fields)
    if not has_arrays and (capacity := max(capacity, capture.experience.least_room)) < least:
        capture.experience.least_room = least + least // 4
        raise CaptureAgain
    if capacity * size > delayed.MAX_TEMPORARY_BYTES:
        refuse("a list that it appends to has grown too long")
    return capacity


def empty_run(example: Any, least: int = 0) -> Run:
    """Return a run without items, to which ones like `example` can be appended."""
    item_type = type_of_item(example)
    capacity = _capacity(item_type, least)
    columns = [EMPTY(shape=(capacity, *shape), dtype=dtype) for shape, dtype in item_type.columns]
    return Run(item_type, [*map(wrap, columns)], 0)


def repeated(number: Any, count: Any) -> Run:
    """Return a run that has one number `count` times."""
    run = empty_run(number, count if type(count) is int else 0)
    length, values = (
        _with_room(maximum(linear(count), ZERO), run._capacity),
        run.item_type.nodes(number),
    )

    def fill(position: Linear, columns: Sequence[Node]) -> Sequence[Node]:
        return [delayed.put(*pair, [position]) for pair in zip(columns, values)]

    steps = minimum(length, Linear(run._capacity))
    columns = nests.loop(steps, [column._node for column in run.columns], fill)
    return Run(run.item_type, [*map(wrap, columns)], length.number)


def _of_constants(items: Sequence[Any], example: Any) -> Run:
    """Return a run of numbers that are known now, with as few nodes as for one."""
    run = empty_run(example, len(items))
    for number in dict(zip(map(type, items), items)).values():
        run.item_type.nodes(number)  # mixes their types, or breaks
    if len({*map(id, items)}) == 1:
        return repeated(items[0], len(items))
    given = item_types.as_columns(run.item_type.fields[0], items, len(items))
    for column, values in zip(run.columns, given):
        column[: len(items)] = wrap(buffer(values))
    return Run(run.item_type, run.columns, len(items))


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
    if len(items) > _FEW and item_types.number_types(items):
        return _of_constants(items, example)
    run: Run = items[0] if has_run else empty_run(example, len(items))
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
        memory_of(item._cell).listing = id(items), linear(run.length).node


def snapshot(item: Any) -> Any:
    """Return an item for a run, which holds its values and not the array itself."""
    for part in values_in(item):
        if type(part) is Array and part._kind is Kind.ARRAY:
            if part._cell in current().arrays or memory_of(part._cell).ownership:
                refuse("how often it appends an array from outside depends on values")
            if views.is_broadcast(part._view):
                refuse("how often it appends a read-only view depends on values")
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

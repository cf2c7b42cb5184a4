"""Lists from outside. A long one of numbers is *unboxed* into a buffer, which serves any length."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.api.arrays.array import Kind
from lazyarr.capture.context import CannotCapture, Feature, current, guard
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.outside import lifting
from lazyarr.capture.outside.guards import Attribute, Equals, Item, LengthOf, ResultOf, Source
from lazyarr.capture.values import item_types, iterator, operators, runs
from lazyarr.capture.values.choice import split
from lazyarr.capture.values.constness import are_same
from lazyarr.capture.values.containers import OutsideContainer
from lazyarr.capture.values.item_types import Field, ItemType
from lazyarr.capture.values.lists import AnyList, as_position, spelled_items
from lazyarr.capture.values.protocol import Indexed, call, of
from lazyarr.capture.values.runs import Run
from lazyarr.ir.dtypes import NDArray

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

_MOST_AS_ITEMS = 32
"""A shorter list is likely to hold settings, such as the sizes of layers."""
_EXPRESSIONS_PER_ITEM = 8
"""Unboxing an item, and seeing whether it has changed, takes as long as Python does for these."""


def _size_class(length: int) -> int:
    """Return the room for a list, which is the same over a range of lengths."""
    return 1 << (length + length // 8).bit_length() if length > _MOST_AS_ITEMS else 0


class _Unboxed:
    """The numbers of a list, for one call."""

    def __init__(self, field: Field, capacity: int, items: list[Any]) -> None:
        self.items, self._field = items.copy(), field
        self.columns = item_types.as_columns(field, self.items, capacity)
        self._is_written = np.zeros(len(self.items), bool)

    def store(self, items: list[Any], length: int, *columns: NDArray) -> None:
        """Store only what has changed, since other threads may write the other items."""
        count = len(self.items)
        for old, new in zip(self.columns, map(np.asarray, columns)):
            bits = f"u{min(old.itemsize, 8)}"
            differs = old[:count].view(bits) != np.ascontiguousarray(new[:count]).view(bits)
            self._is_written |= differs if len(differs) == count else differs[::2] | differs[1::2]
        places = np.flatnonzero(self._is_written)
        if len(places) == count:
            items[:count] = self._field.objects(np.asarray(x)[:count] for x in columns)
        else:
            changed = self._field.objects(np.asarray(x)[places] for x in columns)
            any(map(operator.setitem, itertools.repeat(items), places.tolist(), changed))
        if length > count:
            items[count:] = self._field.objects(np.asarray(x)[count:length] for x in columns)


class OutsideList(AnyList, OutsideContainer):
    def __init__(self, value: Any, source: Source, is_static: bool = False) -> None:
        super().__init__(value, source, is_static)
        self.appended: list[Any] = []
        """Appending takes no knowledge of its other items."""
        self._unboxed: Source | None = None
        capture = current()
        if len(value) > lifting.MAX_ITEMS and capture.experience.is_thrifty:
            capture.longest_list = max(capture.longest_list, len(value))

    def read_all(self) -> Any:
        if self._field is not None:
            return [self._unbox(self._field)]
        lifting.refuse_long(self.value, self.source)
        guard(Equals(LengthOf(self.source), len(self.value)))
        return [*map(self.original_item, range(len(self.value)))]

    @functools.cached_property
    def _field(self) -> Field | None:
        """The type of its numbers, if they are to be unboxed."""
        capture = current()
        if self.is_static or not capture.is_guarded or capture.experience.keeps_lists:
            return None
        if not _size_class(len(self.value)) or not (types := item_types.number_types(self.value)):
            return None
        capture.features.add(Feature.BUFFERED_LIST)
        return item_types.field_for(types)

    def _unbox(self, field: Field) -> Run:
        sources, room = current().sources, _size_class(len(self.value))
        guard(Equals(ResultOf(_size_class, LengthOf(self.source)), room))
        runs.reserve(room)
        if current().longest_list:
            current().last_checks.append(self._check_price)
        unbox = functools.partial(_Unboxed, field, room * runs.growth())
        found = unbox(self.value)
        self._unboxed = sources.derived(unbox, self.source)
        guard(Equals(self.source, Attribute(self._unboxed, "items")))  # for a pause to look again
        places = (Item(Attribute(self._unboxed, "columns"), i) for i in range(len(found.columns)))
        inputs = [
            lifting.new_input(column, sources.read(place, self.source.label))
            for column, place in zip(found.columns, places)
        ]
        return Run(ItemType((field,)), inputs, self.original_length())

    def items(self) -> list[Any]:
        contents: list[Any] = OutsideContainer.items(self)
        if not self.appended:
            return contents
        return self.writable() if self._unboxed else contents + self.appended

    def end(self) -> list[Any]:
        return self.writable() if self._unboxed else self.appended

    def writable(self) -> list[Any]:
        contents: list[Any] = OutsideContainer.items(self)
        if self.appended:
            if self._unboxed:
                call(prelude.extended, contents, self.appended.copy())
            else:
                scopes.touch(contents).extend(self.appended)
            scopes.touch(self.appended).clear()
        return contents

    def _check_price(self) -> None:
        if len(self.value) > max(lifting.MAX_ITEMS, current().work / _EXPRESSIONS_PER_ITEM):
            reason = f"converting `{self.source.label}` would take longer than Python does"
            raise CannotCapture(f"{reason}: make it an array", is_certain=True)

    def can_index(self) -> bool:
        return self._field is not None

    def indexed(self) -> Indexed | None:
        return of(self.items()).indexed() if self.can_index() else None

    def backwards(self) -> Any:
        return iterator.backwards_by_position(self) if self.can_index() else super().backwards()

    def item(self, key: Any) -> Any:
        return split(self._item, as_position(key))

    def _item(self, key: Any) -> Any:
        appended = self.appended
        is_fixed = not any(isinstance(item, Run) for item in appended)
        if self.contents is None and type(key) is int and is_fixed:
            if -len(appended) <= key < 0:
                return appended[key]
            position = key + len(appended) if key < 0 else key
            if -len(self.value) <= position < len(self.value):
                return self.original_item(position)
        return of(self.items()).item(key)

    def length(self) -> Any:
        if self.contents is None:
            return operators.binary("add", self.original_length(), of(self.appended).length())
        return super().length()

    def boxes(self) -> list[Any]:
        return [self.contents, self.appended]

    def _has_other_items(self) -> bool:
        old, new = self.original, self.contents
        return new is not None and (len(old) != len(new) or not all(map(are_same, old, new)))

    def is_changed(self) -> bool:
        return bool(self.appended) or self._has_other_items()

    def stores(self, writer: Writer) -> Iterator[str]:
        target, old, new = self.source.variable, self.original, self.contents
        if self._has_other_items():
            writer.containers.append(target)
            if self._unboxed:
                yield self._unboxed_store(writer, self._unboxed, *new)
            elif len(old) != len(new) or any(isinstance(x, Run) for x in new):
                yield f"{target}[:] = {spelled_items(writer, new)}"
            else:
                yield from self.item_stores(writer, dict(enumerate(old)), enumerate(new))
        if self.appended:
            writer.append(target, spelled_items(writer, self.appended))

    def _unboxed_store(self, writer: Writer, unboxed: Source, run: Run) -> str:
        columns = ", ".join(writer.output(x._node, Kind.WEAK) for x in run.columns)
        arguments = f"{self.source.variable}, {writer.value(run.length)}, {columns}"
        return f"{unboxed.variable}.store({arguments})"

"""The types that the items of a run may have, and the columns that hold them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import CaptureAgain, current, python_number, refuse
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.values import numbers
from lazyarr.capture.values.choice import Choice, MixedNumber, type_code
from lazyarr.capture.values.constness import PYTHON_TYPES, NumberType, number_type
from lazyarr.capture.values.protocol import of
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import EQUAL, WHERE
from lazyarr.ops.sources import constant

EXACT_INTEGERS = 2**53
"""Those that a column of floats can hold."""


def python_type(number: NumberType) -> type:
    dtype, kind = number
    return PYTHON_TYPES[dtype.kind] if kind is Kind.WEAK else dtype.type


@exact_equality
class Field(NamedTuple):
    """An array, or a number. If that has several types, a second column tells which."""

    spec: Spec
    types: tuple[NumberType, ...] = ()

    @property
    def columns(self) -> list[Spec]:
        return [self.spec, *[Spec((), INT64)] * (len(self.types) > 1)]

    def nodes(self, value: Any) -> list[Node]:
        """Return what each column holds for `value`."""
        dtype = self.spec.dtype
        if len(self.types) < 2:
            return [operands.as_node(value, dtype)]
        options = value.alternatives() if isinstance(value, Choice) else [(0, value)]
        nodes: list[Node] = []
        for tag, option in options:
            own = number_type(option)
            assert own is not None
            is_it = EQUAL(value.tag, tag) if len(options) > 1 else constant(True, np.dtype(bool))
            if own[0].kind in "iu" and own[0].itemsize == 8 and dtype.kind in "fc":
                fits = (option >= -EXACT_INTEGERS) & (option <= EXACT_INTEGERS)
                numbers.check(fits | ~python_number(is_it))
            new = [operands.as_node(option, dtype), constant(type_code(own), INT64)]
            nodes = [WHERE(is_it, *pair) for pair in zip(new, nodes)] if nodes else new
        return nodes

    def value(self, nodes: Iterator[Node]) -> Any:
        if len(self.types) > 1:
            return MixedNumber(next(nodes), next(nodes), self.types)
        value = wrap(next(nodes), self.types[0][1] if self.types else Kind.ARRAY)
        if not self.types:
            reason = "it writes to an array in a list whose length depends on values"
            sharing.forbid_writes(value._cell, reason)
        return value

    def objects(self, columns: Iterator[NDArray]) -> list[Any]:
        """Return the Python objects that the columns stand for."""
        values = next(columns)
        if len(self.types) < 2:
            return _objects(values, *self.types) if self.types else [*map(np.array, values)]
        tags, parts = next(columns), {}
        for number in self.types:
            part = (values if number[0].kind == "c" else values.real)[tags == type_code(number)]
            found = _objects(part.astype(number[0]), number)
            if len(found) == len(tags):
                return found
            parts[type_code(number)] = iter(found)
        return [*map(next, map(parts.__getitem__, tags.tolist()))]


def _objects(values: NDArray, number: NumberType) -> list[Any]:
    return values.tolist() if number[1] is Kind.WEAK else list(values)


def field_for(types: Iterable[NumberType]) -> Field:
    """Return a field for numbers of some types, and of all that this function has put with them."""
    mixed = current().experience.mixed_items
    every = {*types}
    every = every.union(*(mixed.get(number, ()) for number in every))
    if any(mixed.get(number, {number}) != every for number in every):
        mixed.update(dict.fromkeys(every, every))
        raise CaptureAgain
    dtype = np.result_type(*(dtype for dtype, _ in every))
    return Field(Spec((), dtype), tuple(sorted(every, key=type_code)))


def _field_of(value: Any) -> Field:
    if isinstance(value, Array) and value._kind is Kind.ARRAY:
        if not ordering.is_c_ordered(value):
            refuse("a loop appends an array that is not in C order: append its `copy()`")
        return Field(Spec(value.shape, value.dtype))
    if isinstance(value, MixedNumber):
        return field_for(value.types)
    types = [number_type(option) for option in of(value).possibilities()]
    if None in types:
        name = (
            "n integer of more than 64 bits" if type(value) is int else f" {type(value).__name__}"
        )
        refuse(f"how often it appends a{name} depends on values")
    return field_for(filter(None, types))


def values_in(item: Any) -> tuple[Any, ...]:
    return item if type(item) is tuple and item else (item,)


@exact_equality
class ItemType(NamedTuple):
    """One field, or a tuple of them."""

    fields: tuple[Field, ...]
    is_tuple: bool = False

    @property
    def columns(self) -> list[Spec]:
        return [spec for field in self.fields for spec in field.columns]

    def nodes(self, item: Any) -> list[Node]:
        if (own := type_of_item(item)) != self:
            if own.is_tuple == self.is_tuple and len(own.fields) == len(self.fields):
                for first, second in zip(own.fields, self.fields):
                    if first.types and second.types:
                        field_for(first.types + second.types)
            refuse("the items that it appends to a list differ in type or shape")
        return [*itertools.chain(*map(Field.nodes, self.fields, values_in(item)))]

    def item(self, nodes: Iterator[Node]) -> Any:
        values = tuple([field.value(nodes) for field in self.fields])
        return values if self.is_tuple else values[0]

    def objects(self, columns: Sequence[NDArray]) -> list[Any]:
        remaining = iter(columns)
        found = [field.objects(remaining) for field in self.fields]
        return list(zip(*found)) if self.is_tuple else found[0]


def type_of_item(item: Any) -> ItemType:
    return ItemType(tuple(map(_field_of, values_in(item))), values_in(item) is item)


def number_types(items: Sequence[Any]) -> set[NumberType] | None:
    """Return the types of some items, if all are numbers that are known now."""
    examples = dict(zip(map(type, items), items))
    found = {None if kind is Array else number_type(x) for kind, x in examples.items()}
    return None if None in found or not found else set(filter(None, found))


def as_columns(field: Field, items: Sequence[Any], capacity: int) -> list[NDArray]:
    """Return columns that start with some numbers. Raise if the field cannot hold them."""
    codes = {python_type(number): type_code(number) for number in field.types}
    is_alike = operator.countOf(map(type, items), first := type(items[0])) == len(items)
    if not (is_alike or len(codes) > 1) or first not in codes:
        raise TypeError("the list has other types")
    columns = [np.empty(capacity, dtype) for _, dtype in field.columns]
    values, *tags = (column[: len(items)] for column in columns)
    values[:] = np.fromiter(items, values.dtype, len(items))
    for column in tags:
        each = map(codes.__getitem__, map(type, items))
        column[:] = codes[first] if is_alike else np.fromiter(each, INT64, len(items))
        whole = [code for kind, code in codes.items() if np.dtype(kind).kind in "iu"]
        if values.dtype.kind in "fc" and np.any(
            abs(values[np.isin(column, whole)]) >= EXACT_INTEGERS
        ):
            raise OverflowError("an integer among floats is too large")
    return columns

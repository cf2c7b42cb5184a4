"""Iterating: item by item during capture, or by position in a native loop."""

from __future__ import annotations

import ast
from collections.abc import ItemsView, Iterator, KeysView, Sequence, ValuesView
from typing import Any

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.api.methods import Flat
from lazyarr.capture import (
    attributes,
    calls,
    containers,
    library,
    numbers,
    operators,
    outside,
    scopes,
)
from lazyarr.capture.context import refuse
from lazyarr.capture.deferred import lists, ragged
from lazyarr.capture.values import (
    Cursor,
    Indexed,
    Instance,
    Outside,
    Raised,
    Range,
    Recipe,
    is_constant,
    package_of,
    type_of,
)

MAX_ITEMS = 20_000
_VIEWS = (KeysView, ValuesView, ItemsView)


def indexed(value: Any) -> Indexed | None:
    """Return the items of `value` by position, if a traced counter can fetch them."""
    if isinstance(value, range | Range):
        return numbers.range_items(value.start, value.stop, value.step)
    if isinstance(value, Flat):
        value = value.base.ravel()
    if isinstance(value, Array) and value._kind is Kind.ARRAY and value.ndim:
        return Indexed(len(value), lambda position: containers.get_item(value, position))
    if isinstance(value, ragged.Ragged):
        return Indexed(ragged.length(value), lambda position: containers.get_item(value, position))
    if type(value) is list and value and isinstance(value[-1], lists.Run):
        run = containers.as_run(value)
        return Indexed(run.length, run.item)
    if isinstance(value, Cursor) and value.index is not None:
        _check_own(value)
        index, value.index, value.recipe = value.index, None, None
        if (items := index()) is not None:
            value.items = None
        return items
    return None


def is_pure(value: Any) -> bool:
    """Return whether nobody could tell how many of its items have been taken."""
    return not isinstance(value, Cursor | Instance) or (type(value) is Cursor and value.is_pure)


def _check_own(cursor: Cursor) -> None:
    if not scopes.innermost().made(cursor):
        refuse("it advances an iterator inside a branch or loop that depends on values")


def iterate(value: Any) -> Iterator[Any]:
    """Return the items of `value`, whose number must be known now."""
    if isinstance(value, Cursor):
        return _advance(value)
    if outside.is_container(value):
        if isinstance(value.value, list):
            return _live_items(value)
        value = outside.contents_of(value)
    if type(value) is list:
        return _live_items(value)
    if isinstance(value, (tuple, dict, set, *_VIEWS)) or is_constant(value):
        return calls.natively(iter, value)  # type: ignore[no-any-return]
    if isinstance(value, Instance | Outside) and package_of(type_of(value)) == "lazyarr":
        return map(library.adopted, calls.natively(iter, library.opened(value)))  # random keys
    if isinstance(value, Instance | Outside):
        if ((method := attributes.special_method(value, "__iter__")) is not None) and (
            (iterator := calls.call(method, [], {})) is not value
        ):
            return iterate(iterator)
    elif (items := indexed(value)) is not None:
        return map(items.item, range(numbers.as_integer(items.length)))
    refuse(f"it iterates over {containers.describe(value)}")


def _live_items(sequence: Any) -> Iterator[Any]:
    position = 0
    while position < len(items := outside.contents_of(sequence)):
        if isinstance(items[position], lists.Run):
            refuse("it takes apart a list whose length depends on values")
        yield items[position]
        position += 1


def _advance(cursor: Cursor) -> Iterator[Any]:
    while True:
        _check_own(cursor)
        if cursor.items is None:
            refuse("it uses an iterator again after a loop over it")
        cursor.index = cursor.recipe = None
        try:
            item = next(cursor.items)
        except StopIteration:
            return
        yield item


def listed(value: Any) -> list[Any]:
    items = []
    for item in iterate(value):
        items.append(item)
        if len(items) > MAX_ITEMS:
            refuse(f"it makes a sequence of more than {MAX_ITEMS:,} items: use an array")
    return items


def _cursor(items: Iterator[Any], index: Any, sources: Sequence[Any]) -> Cursor:
    # One that a name refers to could be read again, but is then refused as used.
    return scopes.born(Cursor(items, index, is_pure=all(map(is_pure, sources))))


def recipe_of(value: Any) -> Any:
    """Return what gives all the items of `value` again. An iterator with no recipe cannot."""
    return (value.recipe if isinstance(value, Cursor) else None) or value


def _made_by(cursor: Cursor, function: Any, *args: Any) -> Cursor:
    cursor.recipe = Recipe(function, tuple(map(recipe_of, args)))
    return cursor


def _lazily(value: Any) -> Iterator[Any]:
    yield from iterate(value)


def _all_indexed(values: Sequence[Any]) -> list[Indexed] | None:
    """Ask only if all will answer, since asking uses an iterator up."""
    if not all(map(_can_index, values)):
        return None
    found = [indexed(value) for value in values]
    return None if None in found else [items for items in found if items]


def _can_index(value: Any) -> bool:
    if isinstance(value, Cursor):
        return value.index is not None and value.is_pure
    return isinstance(value, range | Range | Array | Flat | ragged.Ragged)


def iter_(value: Any) -> Cursor:
    if isinstance(value, Cursor):
        return value
    return _cursor(iterate(value), (lambda: indexed(value)) if _can_index(value) else None, [value])


def next_(cursor: Any, *default: Any) -> Any:
    if not isinstance(cursor, Cursor):
        refuse(f"it advances {containers.describe(cursor)}")
    for item in _advance(cursor):
        return item
    if not default:
        raise Raised(StopIteration())
    return default[0]


def zip_(*values: Any, strict: bool = False) -> Cursor:
    def index() -> Indexed | None:
        parts = _all_indexed(values)
        if not parts:
            return None
        length = calls.call(min, [[part.length for part in parts]], {})
        return Indexed(length, lambda position: tuple(part.item(position) for part in parts))

    can_index = values and not strict and all(map(_can_index, values))
    items = zip(*map(_lazily, values), strict=strict)
    cursor = _cursor(items, index if can_index else None, values)
    return cursor if strict else _made_by(cursor, zip, *values)


def enumerate_(iterable: Any, start: Any = 0) -> Cursor:
    def numbered(position: Any, item: Any) -> tuple[Any, Any]:
        if type(start) is int and abs(start) < 2**32:
            return numbers.offset(position, start), item
        return operators.binary(ast.Add, position, calls.call(int, [start], {})), item

    def index() -> Indexed | None:
        items = indexed(iterable)
        return items and Indexed(items.length, lambda i: numbered(i, items.item(i)))

    items = (numbered(*pair) for pair in enumerate(_lazily(iterable)))
    cursor = _cursor(items, index if _can_index(iterable) else None, [iterable])
    return _made_by(cursor, enumerate, iterable, start)


def reversed_(sequence: Any) -> Cursor:
    if isinstance(sequence, Cursor | set):
        raise Raised(None)
    if isinstance(sequence, range):
        return _made_by(iter_(sequence[::-1]), reversed, sequence)
    items = indexed(sequence)
    if items is None:
        return _made_by(_cursor(reversed(listed(sequence)), None, []), reversed, sequence)
    last = numbers.offset(items.length, -1)
    backwards = Indexed(items.length, lambda i: items.item(numbers.difference(last, i)))

    def one_by_one() -> Iterator[Any]:
        yield from map(backwards.item, range(numbers.as_integer(items.length)))

    return _made_by(_cursor(one_by_one(), lambda: backwards, []), reversed, sequence)


def over_items(function: Any, *iterables: Any, **kwargs: Any) -> Cursor:
    """Apply a function of `itertools` that only rearranges items."""
    args = [x if is_constant(x) else _lazily(x) for x in iterables]
    cursor = _cursor(function(*args, **kwargs), None, iterables)
    return cursor if kwargs else _made_by(cursor, function, *iterables)

"""Iterating: item by item during capture, or by position in a native loop."""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Callable, ItemsView, Iterator, KeysView, Sequence, ValuesView
from typing import Any

import numpy as np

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
from lazyarr.capture.branches import split
from lazyarr.capture.context import refuse
from lazyarr.capture.deferred import lists, ragged
from lazyarr.capture.values import (
    UNBOUND,
    Cursor,
    Indexed,
    Instance,
    Outside,
    Raised,
    Range,
    Recipe,
    is_constant,
    number_type,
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
        if (elements := value.base.ravel())._cell is not value.base._cell:
            return _elements(value.base).mapped(lambda _, pair: pair[1])
        value = elements
    if isinstance(value, Array) and value._kind is Kind.ARRAY and value.ndim:
        return Indexed(len(value), lambda position: containers.get_item(value, position))
    if isinstance(value, ragged.Ragged):
        return Indexed(ragged.length(value), lambda position: containers.get_item(value, position))
    if type(value) is list and value and isinstance(value[-1], lists.Run):
        return _items_of_run(value)
    if isinstance(value, Cursor) and value.index is not None:
        _check_own(value)
        index, value.index, value.recipe = value.index, None, None
        if (items := index()) is not None:
            value.items = None
        return items
    return None


def _elements(array: Array) -> Indexed:
    """Return the indices of an array in C order, each with its element."""

    def item(position: Any) -> tuple[tuple[Any, ...], Any]:
        index: list[Any] = []
        for size in reversed(array.shape[1:]):
            index.insert(0, operators.binary(ast.Mod, position, size or 1))
            position = operators.binary(ast.FloorDiv, position, size or 1)
        key = (position, *index)[: array.ndim]
        return key, containers.get_item(array, key)

    return Indexed(array.size, item)


def _items_of_run(items: list[Any]) -> Indexed:
    first, run = items.copy(), containers.as_run(items)

    def item(position: Any) -> Any:
        is_same = len(items) == len(first) and all(map(operator.is_, items, first))
        return run.item(position) if is_same else containers.get_item(items, position)

    return Indexed(run.length, item, (items,), lambda: containers.length(items))


def is_pure(value: Any) -> bool:
    """Return whether nobody could tell how many of its items have been taken."""
    return value.is_pure if isinstance(value, Cursor) else not _has_iter(value)


def _has_iter(value: Any) -> bool:
    return attributes.is_object(value, "__iter__") and package_of(type_of(value)) != "lazyarr"


def source_of(value: Any) -> Any:
    """Return what gives the items of `value`: for an object, the iterator that it makes."""
    return _iterator_from(value, "__iter__") if _has_iter(value) else value


def started(value: Any) -> Any:
    """Do what `iter` does at once for a generator expression, whose items are taken later."""
    if number_type(value) or is_constant(value):
        calls.natively(iter, 0 if number_type(value) else value)
    is_table = isinstance(value, (dict, set, *_VIEWS)) or (
        outside.is_container(value) and not isinstance(value.value, list)
    )
    return iter_(value) if is_table else value


def _iterator_from(value: Any, name: str) -> Cursor:
    method = attributes.special_method(value, name)
    iterator = None if method is None else calls.call(method, [], {})
    if not isinstance(iterator, Cursor):
        refuse(f"it iterates over {containers.describe(value)}")
    return iterator


def _check_own(cursor: Cursor) -> None:
    if not scopes.innermost().made(cursor):
        refuse("it advances an iterator inside a branch or loop that depends on values")


def iterate(value: Any) -> Iterator[Any]:
    """Return the items of `value`, whose number must be known now. Each is read in its turn."""
    value = source_of(value)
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
    if isinstance(value, Instance | Outside):  # lazyarr's random keys
        return map(library.adopted, calls.natively(iter, library.opened(value)))
    if not _can_index(value) or (isinstance(value, Array) and not value.ndim):
        refuse(f"it iterates over {containers.describe(value)}")
    return _one_by_one(lambda: indexed(value))


def _one_by_one(index: Callable[[], Indexed | None]) -> Iterator[Any]:
    items = index()
    assert items is not None
    yield from map(items.item, range(numbers.as_integer(items.length)))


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
        except Raised as raised:
            if isinstance(raised.exception, StopIteration):  # a generator makes another error of it
                refuse("`StopIteration` is raised inside an iterator")
            raise
        yield item


def taken(value: Any) -> Iterator[Any]:
    """Yield all the items of `value`, for a container that takes each as it comes."""
    is_list = type(outside.contents_of(value)) is list  # a list may be extended by itself
    for count, item in enumerate([*iterate(value)] if is_list else iterate(value)):
        if count >= MAX_ITEMS:
            refuse(f"it makes a sequence of more than {MAX_ITEMS:,} items: use an array")
        yield item


def listed(value: Any) -> list[Any]:
    return [*taken(value)]


def _cursor(items: Iterator[Any], index: Any, sources: Sequence[Any]) -> Cursor:
    # One that a name refers to could be read again, but is then refused as used.
    return scopes.born(Cursor(items, index, is_pure=all(map(is_pure, sources))))


def recipe_of(value: Any) -> Any:
    """Return what gives all the items of `value` again. An iterator with no recipe cannot."""
    return (value.recipe if isinstance(value, Cursor) else None) or value


def _made_by(cursor: Cursor, function: Any, *args: Any) -> Cursor:
    cursor.recipe = Recipe(function, tuple(map(recipe_of, args)))
    return cursor


def _all_indexed(values: Sequence[Any]) -> list[Indexed] | None:
    """Ask only if all will answer, since asking uses an iterator up."""
    if not all(map(_can_index, values)):
        return None
    found = [indexed(value) for value in values]
    return None if None in found else [items for items in found if items]


def _can_index(value: Any) -> bool:
    if isinstance(value, Cursor):
        return value.index is not None and value.is_pure
    if type(value) is list:
        return bool(value) and isinstance(value[-1], lists.Run)
    return isinstance(value, range | Range | Array | Flat | ragged.Ragged)


def iter_(value: Any) -> Cursor:
    value = source_of(value)
    if isinstance(value, Cursor):
        return value
    return _cursor(iterate(value), (lambda: indexed(value)) if _can_index(value) else None, [value])


def next_(cursor: Any, default: Any = UNBOUND) -> Any:
    if not isinstance(cursor, Cursor):
        refuse(f"it advances {containers.describe(cursor)}")
    for item in _advance(cursor):
        return item
    if default is UNBOUND:
        raise Raised(StopIteration())
    return default


def zip_(*iterables: Any, strict: bool = False) -> Cursor:
    def index() -> Indexed | None:
        parts = _all_indexed(values)
        if not parts:
            return None

        def length() -> Any:
            return calls.call(min, [[part.present_length() for part in parts]], {})

        read = tuple(items for part in parts for items in part.lists)
        return Indexed(length(), lambda i: tuple(part.item(i) for part in parts), read, length)

    values = [*map(source_of, iterables)]
    is_repeated = len({id(x) for x in values if isinstance(x, Cursor)}) < sum(
        isinstance(x, Cursor) for x in values
    )
    is_simple = not (strict or is_repeated)
    can_index = values and is_simple and all(map(_can_index, values))
    items = zip(*map(iterate, values), strict=strict)
    cursor = _cursor(items, index if can_index else None, values)
    return _made_by(cursor, zip, *values) if is_simple else cursor


def enumerate_(iterable: Any, start: Any = 0) -> Cursor:
    def numbered(position: Any, item: Any) -> tuple[Any, Any]:
        if type(start) is int and abs(start) < 2**32:
            return numbers.offset(position, start), item
        return operators.binary(ast.Add, position, start), item

    def index() -> Indexed | None:
        items = indexed(iterable)
        return items and items.mapped(numbered)

    start, iterable = split(numbers.as_index, start), source_of(iterable)
    items = (numbered(*pair) for pair in enumerate(iterate(iterable)))
    cursor = _cursor(items, index if _can_index(iterable) else None, [iterable])
    return _made_by(cursor, enumerate, iterable, start)


def ndenumerate(array: Any) -> Cursor:
    if type(array) is not Array or array._kind is not Kind.ARRAY:
        refuse(f"it calls `ndenumerate` on {containers.describe(array)}")
    return _made_by(_by_position(_elements(array)), np.ndenumerate, array)


def _by_position(items: Indexed) -> Cursor:
    return _cursor(_one_by_one(lambda: items), lambda: items, [])


def reversed_(sequence: Any) -> Cursor:
    if attributes.is_object(sequence, "__reversed__"):
        return _iterator_from(sequence, "__reversed__")
    if isinstance(sequence, Cursor | Flat):
        raise Raised(None)
    if isinstance(sequence, range):
        cursor = iter_(sequence[::-1])
    elif (items := indexed(sequence)) is not None:
        last = numbers.offset(items.length, -1)
        backwards = Indexed(items.length, lambda i: items.item(numbers.difference(last, i)))
        cursor = _by_position(backwards._replace(lists=items.lists))
    elif type(contents := outside.contents_of(sequence)) is list:
        containers.refuse_runs(contents)
        cursor = _cursor(_backwards(sequence, len(contents)), None, [])
    else:
        cursor = _cursor(calls.natively(reversed, contents), None, [])
    return _made_by(cursor, reversed, sequence)


def _backwards(sequence: Any, length: int) -> Iterator[Any]:
    for position in reversed(range(-1, length)):
        items = outside.contents_of(sequence)
        # The recipe would then start from another end.
        if len(items) != length or (items and isinstance(items[-1], lists.Run)):
            refuse("it changes the length of a list that it goes through backwards")
        if position >= 0:
            yield items[position]


def over_items(function: Any, *iterables: Any, **kwargs: Any) -> Cursor:
    """Apply a function of `itertools` that only rearranges items."""
    values = [*map(source_of, iterables)]
    args = [x if is_constant(x) else iterate(x) for x in values]
    cursor = _cursor(function(*args, **kwargs), None, values)
    # The others keep items that they have read, which the loop may then overwrite.
    is_repeatable = function in (itertools.chain, itertools.islice) or is_constant(tuple(values))
    return _made_by(cursor, function, *values) if is_repeatable and not kwargs else cursor

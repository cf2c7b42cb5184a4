"""Iterators, which give items one by one during capture, or by position in a native loop."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lazyarr.capture.context import Raised, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.scopes import UNBOUND
from lazyarr.capture.values import numbers, operators
from lazyarr.capture.values.callables import COMMON_DATA
from lazyarr.capture.values.choice import split
from lazyarr.capture.values.constness import is_constant, natively
from lazyarr.capture.values.protocol import Indexed, Symbolic, call, of
from lazyarr.ir.equality import exact_equality

MAX_ITEMS = 20_000


@exact_equality
class IteratorRecipe(NamedTuple):
    """An iterator, as the call of a built-in that makes it."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(eq=False)
class Cursor(Symbolic):
    """An iterator: the result of `iter`, `zip`, a generator and their kin."""

    items: Iterator[Any] | None
    index: Callable[[], Indexed | None] | None = None
    """Gives all its items by position, if it can. It is None once one has been taken."""
    runs_users_code: bool = False
    recipe: IteratorRecipe | None = None
    """Until an item has been taken, and if it can be made again."""
    description = "an iterator"
    is_unique = True

    def __post_init__(self) -> None:
        scopes.born(self)

    def made_by(self, function: Any, *args: Any) -> Cursor:
        self.recipe = IteratorRecipe(function, tuple(map(recipe_of, args)))
        return self

    def is_instance(self, kind: Any) -> bool:
        return kind not in COMMON_DATA and super().is_instance(kind)

    def is_pure(self) -> bool:
        return not self.runs_users_code

    def can_index(self) -> bool:
        return self.index is not None and self.is_pure()

    def indexed(self) -> Indexed | None:
        if self.index is None:
            return None
        self._check_own()
        index, self.index, self.recipe = self.index, None, None
        if (items := index()) is not None:
            self.items = None
        return items

    def iterate(self) -> Iterator[Any]:
        while True:
            self._check_own()
            if self.items is None:
                refuse("it uses an iterator again after a loop over it")
            self.index = self.recipe = None
            try:
                item = next(self.items)
            except StopIteration:
                return
            except Raised as raised:
                if isinstance(raised.exception, StopIteration):  # a generator makes another error
                    refuse("`StopIteration` is raised inside an iterator")
                raise
            yield item

    def backwards(self) -> Any:
        raise Raised(None)

    def _check_own(self) -> None:
        if not scopes.innermost().made(self):
            refuse("it advances an iterator inside a branch or loop that depends on values")


def recipe_of(value: Any) -> Any:
    """Return what gives all the items of `value` again. An iterator with no recipe cannot."""
    return (value.recipe if isinstance(value, Cursor) else None) or value


def taken(value: Any) -> Iterator[Any]:
    """Yield all the items of `value`, for a container that takes each as it comes."""
    for count, item in enumerate(of(value).iterate()):
        if count >= MAX_ITEMS:
            refuse(f"it makes a sequence of more than {MAX_ITEMS:,} items: use an array")
        yield item


def listed(value: Any) -> list[Any]:
    return [*taken(value)]


def used_up(values: Sequence[Any]) -> tuple[Any, ...]:
    """Return arguments for a native function, with a list in place of each iterator."""
    return tuple(listed(x) if isinstance(x, Cursor) else x for x in values)


def one_by_one(index: Callable[[], Indexed | None]) -> Iterator[Any]:
    items = index()
    assert items is not None
    yield from map(items.item, range(operator.index(items.length)))


def by_position(items: Indexed) -> Cursor:
    return Cursor(one_by_one(lambda: items), lambda: items)


def backwards_by_position(sequence: Any) -> Cursor:
    items = of(sequence).indexed()
    if items is None:
        raise Raised(None)
    last = numbers.offset(items.length, -1)
    turned = Indexed(items.length, lambda i: items.item(last - i), items.lists)
    return by_position(turned).made_by(reversed, sequence)


def backwards_natively(sequence: Any) -> Cursor:
    return Cursor(natively(reversed, of(sequence).whole())).made_by(reversed, sequence)


def _over(sources: Sequence[Any], items: Iterator[Any], index: Any = None) -> Cursor:
    """Return an iterator that takes its items from `sources`, by position if they all can."""
    behaviours = [*map(of, sources)]
    can_index = sources and all(x.can_index() for x in behaviours)
    # One that a name refers to could be read again, but is then refused as used.
    return Cursor(items, index if can_index else None, not all(x.is_pure() for x in behaviours))


def iter_(value: Any) -> Cursor:
    value = of(value).iterable()
    if isinstance(value, Cursor):
        return value
    return _over([value], of(value).iterate(), lambda: of(value).indexed())


def next_(cursor: Any, default: Any = UNBOUND) -> Any:
    if not isinstance(cursor, Cursor):
        refuse(f"it advances {of(cursor).description}")
    for item in cursor.iterate():
        return item
    if default is UNBOUND:
        raise Raised(StopIteration())
    return default


def zip_(*iterables: Any, strict: bool = False) -> Cursor:
    def index() -> Indexed | None:
        if not all(of(x).can_index() for x in values):  # asking uses an iterator up
            return None
        parts = [part for x in values if (part := of(x).indexed()) is not None]
        if len(parts) < len(values):
            return None

        def length() -> Any:
            return call(min, [part.present_length() for part in parts])

        read = tuple(items for part in parts for items in part.lists)
        return Indexed(length(), lambda i: tuple(part.item(i) for part in parts), read, length)

    values = [of(x).iterable() for x in iterables]
    cursors = [id(x) for x in values if isinstance(x, Cursor)]
    items = zip(*(of(x).iterate() for x in values), strict=strict)
    if strict or len(set(cursors)) < len(cursors):
        return _over(values, items)
    return _over(values, items, index).made_by(zip, *values)


def enumerate_(iterable: Any, start: Any = 0) -> Cursor:
    def numbered(position: Any, item: Any) -> tuple[Any, Any]:
        if type(start) is int and abs(start) < 2**32:
            return numbers.offset(position, start), item
        return operators.binary("add", position, start), item

    def index() -> Indexed | None:
        items = of(iterable).indexed()
        return items and items.mapped(numbered)

    start, iterable = split(numbers.as_index, start), of(iterable).iterable()
    items = (numbered(*pair) for pair in enumerate(of(iterable).iterate()))
    return _over([iterable], items, index).made_by(enumerate, iterable, start)


def rearranged(function: Any, /, *iterables: Any, **kwargs: Any) -> Cursor:
    """Apply a function of `itertools` that only rearranges items."""
    values = [of(x).iterable() for x in iterables]
    args = [x if is_constant(x) and type(x) is not frozenset else of(x).iterate() for x in values]
    cursor = _over(values, function(*args, **kwargs))
    # The others keep items that they have read, which the loop may then overwrite.
    is_repeatable = function in (itertools.chain, itertools.islice) or is_constant(tuple(values))
    return cursor.made_by(function, *values) if is_repeatable and not kwargs else cursor

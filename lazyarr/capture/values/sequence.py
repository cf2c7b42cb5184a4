"""Tuples and named tuples, and all that lists share with them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture.context import Raised, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.branches import branch
from lazyarr.capture.library import prelude
from lazyarr.capture.outside.state import Outside
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import iterator, lookup, numbers, operators
from lazyarr.capture.values.callables import BuiltinMethod
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import (
    TEXT_METHODS,
    is_constant,
    is_users_class,
    like_tuple,
    natively,
    number_type,
    own_methods,
)
from lazyarr.capture.values.containers import Container
from lazyarr.capture.values.objects import Object
from lazyarr.capture.values.protocol import (
    Actual,
    Arguments,
    Behaviour,
    Condition,
    Indexed,
    Keywords,
    Opening,
    Rank,
    as_constant,
    call,
    opened,
    stored,
)
from lazyarr.ir.node import now
from lazyarr.ops.assembly import GATHER

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

MAX_CHOICES = 16
_FIELD = type(vars(Indexed)["length"])
_OF_ARRAYS = {*dir(np.ndarray)} - {*dir(tuple), "__module__"}
_COPYING = {"__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getnewargs__"}
_NO_OPERATORS = frozenset({"__contains__", "__reversed__", "__call__", "__bool__", "__getattr__"})


class SequenceValue(Container):
    def arguments(self, name: str, args: Arguments) -> Arguments:
        if name in ("index", "count", "remove"):
            as_constant([*self.subject], "it searches")
            return [as_constant(x, "it compares") for x in args]
        if not args:
            return args
        first = as_constant(args[0], "it indexes a list by")
        return [first, *map(iterator.listed if isinstance(first, slice) else stored, args[1:])]

    @splitting
    def item(self, key: Any) -> Any:
        items = self.whole()
        if isinstance(key, Array) and key._trace is not None and not key.ndim and items:
            kinds = {number_type(item) for item in items}
            if len(kinds) == 1 and (kind := kinds.pop()) is not None:
                since, table = now(), operands.as_node(list(items), kind[0])
                value = wrap(GATHER(table, numbers.as_index(key)._node), kind[1])
                scopes.watch(value, since)
                return value
            if len(items) <= MAX_CHOICES and all(map(_may_be_chosen, items)):
                return _chosen_item(items, numbers.as_index(key), 0)
        value = natively(operator.getitem, items, as_constant(key, "it indexes a list or tuple by"))
        return scopes.born(value) if isinstance(key, slice) and type(value) is list else value

    def equals(self, other: Any) -> Any:
        if not isinstance(other, tuple | list):
            return None
        is_list = isinstance(other, list)
        if is_list != (self.kind is list) or (is_list and len(other) != len(self.subject)):
            return False
        return call(prelude.all_match, self.subject, other)


def _may_be_chosen(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_may_be_chosen, value))
    return bool(number_type(value)) or isinstance(value, Array | Object | Outside)


def _chosen_item(items: Sequence[Any], key: Array, position: int) -> Any:
    if position == len(items):
        raise Raised(None)
    is_it = operators.truth((key == position) | (key == position - len(items)))
    return branch(is_it, lambda: items[position], lambda: _chosen_item(items, key, position + 1))


@splitting
def matches(item: Any, wanted: Any) -> Any:
    """Compare as containers do, to which an object equals itself even if it is a NaN."""
    if item is wanted:
        return True
    kinds = number_type(item), number_type(wanted)
    if not (kinds[0] and kinds[1]):
        if not isinstance(item, tuple) and not is_constant(item):
            operators.identical(item, wanted)  # guards that they stay two objects
    elif kinds[0] == kinds[1] and kinds[0][0].kind in "fc":
        are_numbers = [operators.binary("eq", x, x) for x in (item, wanted)]
        traced = [isinstance(x, Array) for x in are_numbers]
        if any(traced) and all(is_traced or not x for is_traced, x in zip(traced, are_numbers)):
            numbers.check(are_numbers[0] | are_numbers[1])  # Python knows if two NaNs are one
    return operators.binary("eq", item, wanted)


class TupleValue(SequenceValue):
    reading = frozenset({"index", "count"})
    has_identity = is_unique = False

    def contains(self, item: Any) -> Any:
        is_known = is_constant(item) and is_constant(self.subject)
        return natively(operator.contains, self.subject, item) if is_known else None

    def constant(self, action: str) -> Any:
        if is_constant(self.subject):
            return self.subject
        if not own_methods(self.kind) <= TEXT_METHODS:
            return super().constant(action)
        return like_tuple(self.subject, (as_constant(x, action) for x in self.subject))

    def opened(self, opening: Opening) -> Any:
        return like_tuple(self.subject, (opened(x, opening) for x in self.subject))

    def copied(self, part: Callable[[Any], Any]) -> Any:
        if own_methods(self.kind) & _COPYING:
            return super().copied(part)
        items = [*map(part, self.subject)]
        is_unchanged = self.kind is tuple and all(map(operator.is_, items, self.subject))
        return self.subject if is_unchanged else like_tuple(self.subject, items)

    def stored(self) -> Any:
        for item in self.subject:
            stored(item)
        return self.subject

    def parts(self) -> tuple[Hashable, Sequence[Any]]:
        return (self.kind, len(self.subject)), self.subject

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Any:
        return like_tuple(shell[0], parts)

    def spelled(self, writer: Writer) -> str:
        items = "".join(f"{writer.value(item)}, " for item in self.subject)
        if self.kind is tuple:
            return f"({items})"
        return f"{writer.constant(like_tuple)}({writer.constant(self.kind)}, ({items}))"


class _Subclassed(Object, Actual):
    """A named tuple, as an instance of its class."""


class NamedTupleValue(TupleValue):
    reading = TupleValue.reading | {"_asdict", "_replace"}

    def __init__(self, subject: Any) -> None:
        self.subject, self._own = subject, own_methods(type(subject))
        if self._own - TEXT_METHODS - _NO_OPERATORS:
            self.rank = Rank.OBJECT

    def _by(self, name: str) -> Behaviour:
        """Return what has a special method: its class's own code, or else `tuple`."""
        return (_Subclassed if name in self._own else TupleValue)(self.subject)

    def attribute(self, name: str) -> Any:
        home, entry = lookup.find(self.kind.__mro__, name)
        if type(entry) is _FIELD or name == "_fields":
            return getattr(self.subject, name)
        if name in self.reading and (home is tuple or package_of(entry) == "collections"):
            return BuiltinMethod(self.subject, name)
        return _Subclassed(self.subject).attribute(name)

    def opened(self, opening: Opening) -> Any:
        """NumPy looks for its own methods and attributes on any object."""
        names = (x for base in self.kind.__mro__ if is_users_class(base) for x in vars(base))
        if not opening.is_tree and any(x == "__getattr__" or x in _OF_ARRAYS for x in names):
            refuse(f"it gives NumPy {self.description}, which has attributes like an array's")
        return super().opened(opening)

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        return _Subclassed(self.subject).operate(name, a, b, in_place)

    def is_callable(self) -> bool:
        return "__call__" in self._own

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return self._by("__call__").call(args, kwargs)

    def truth(self) -> Condition:
        return self._by("__bool__").truth()

    def adds_first(self) -> bool:
        return "__radd__" in self._own

    def unary(self, name: str) -> Any:
        return self._by(f"__{name}__").unary(name)

    def converted(self, kind: type) -> Any:
        if "__index__" in self._own:
            refuse(f"it converts {self.description}")
        return self._by(f"__{kind.__name__}__").converted(kind)

    def contains(self, item: Any) -> Any:
        return self._by("__contains__").contains(item)

    def backwards(self) -> Any:
        return self._by("__reversed__").backwards()

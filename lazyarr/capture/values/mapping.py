"""Dicts and sets, whose keys are constants."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lazyarr.capture.context import Raised, current, guard, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.outside.guards import Equals, KeysOf
from lazyarr.capture.outside.lifting import guard_constant, refuse_long
from lazyarr.capture.values import iterator, operators
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import are_same, is_constant, natively, number_type
from lazyarr.capture.values.containers import Container, OutsideContainer
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.objects import Object
from lazyarr.capture.values.protocol import (
    Arguments,
    Behaviour,
    Keywords,
    Opening,
    Rank,
    as_constant,
    as_key,
    call,
    of,
    opened,
    stored,
)
from lazyarr.ir.equality import constant_key

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer


def pairs_of(source: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the keys and values that a dict takes from `source`."""
    behaviour = of(source)
    if isinstance(behaviour, Object) and hasattr(behaviour.kind, "keys"):
        refuse(f"it makes a dict of {behaviour.description}")
    is_dict = isinstance(behaviour, _AnyDict)
    for pair in [*behaviour.whole().items()] if is_dict else iterator.taken(source):
        key, value = iterator.listed(pair)
        yield as_key(key), value


class _AnyDict(Behaviour):
    reading = frozenset({"copy", "keys", "values", "items"})

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name == "get" and 1 <= len(args) <= 2 and not kwargs:
            return self.item(args[0]) if self.contains(args[0]) else (*args, None)[1]
        if name != "update" or len(args) > 1:
            return super().call_method(name, args, kwargs)
        for key, value in itertools.chain(*map(pairs_of, args), kwargs.items()):
            self.set_item(key, value)
        return None

    def update(self, name: str, other: Any) -> bool:
        if name == "or":
            self.call_method("update", [other], {})
        return name == "or"


class DictValue(_AnyDict, Container):
    writing = frozenset(
        {"pop", "popitem", "setdefault", "clear", "move_to_end", "__setitem__", "__delitem__"}
    )

    def arguments(self, name: str, args: Arguments) -> Arguments:
        return [*map(as_key, args[:1]), *map(stored, args[1:])]

    @splitting
    def item(self, key: Any) -> Any:
        return natively(operator.getitem, self.subject, as_key(key))

    def contains(self, item: Any) -> Any:
        return as_key(item) in self.subject

    def _with(self, change: Callable[[Any], Any]) -> Any:
        return self.kind((key, change(item)) for key, item in self.subject.items())

    def constant(self, action: str) -> Any:
        return self._with(lambda item: as_constant(item, action))

    def opened(self, opening: Opening) -> Any:
        return self._with(lambda item: opened(item, opening))

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return scopes.born(self._with(part))

    def parts(self) -> tuple[Hashable, Sequence[Any]]:
        keys = tuple(self.subject)
        return (self.kind, keys, constant_key(keys)), [*self.subject.values()]

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Any:
        return scopes.born(shell[0](zip(shell[1], parts)))

    def make(self, writer: Writer, name: str) -> None:
        writer.lines.append(f"{name} = {writer.constant(self.kind)}()")
        for key, item in self.subject.items():
            writer.lines.append(f"{name}[{writer.constant(key)}] = {writer.value(item)}")


class DictView(Container):
    """The result of `keys`, `values` or `items`."""

    reading = frozenset[str]()


class OutsideDict(_AnyDict, OutsideContainer):
    def read_all(self) -> Any:
        return self.items_as(self.kind)

    def items_as(self, kind: type) -> Any:
        refuse_long(self.value, self.source)
        keys = tuple(self.value)
        if not is_constant(keys):
            refuse(f"the keys of `{self.source.label}` are not all constants")
        if all(type(key) is str for key in keys):
            guard(Equals(KeysOf(self.source), keys))
        else:
            guard_constant(keys, current().sources.derived(tuple, self.source))
        return kind((key, self.original_item(key)) for key in keys)

    @splitting
    def item(self, key: Any) -> Any:
        if self.contents is not None:
            return of(self.contents).item(key)
        if not self.had(key := as_key(key)):
            raise Raised(KeyError(key))
        return self.original_item(key)

    def contains(self, item: Any) -> Any:
        return self.had(as_key(item)) if self.contents is None else as_key(item) in self.contents

    def iterate(self) -> Iterator[Any]:
        return of(self.items()).iterate()

    def backwards(self) -> Any:
        return iterator.backwards_natively(self)

    def is_changed(self) -> bool:
        old, new = self.original, self.contents
        return new is not None and not (
            [*old] == [*new] and all(map(are_same, old.values(), new.values()))
        )

    def stores(self, writer: Writer) -> Iterator[str]:
        old, new = self.original, self.contents
        writer.containers.append(self.source.variable)
        if list(new)[: len(old)] != list(old):
            yield f"{self.source.variable}.clear()"
            old = {}
        yield from self.item_stores(writer, old, new.items())


class OutsideDefaultDict(OutsideDict):
    """Its items are kept in a plain dict, so it cannot be copied or passed on whole."""

    def read_all(self) -> Any:
        return self.items_as(dict)

    @splitting
    def item(self, key: Any) -> Any:
        if not self.contains(key):
            if (factory := self.read("default_factory", self.value.default_factory)) is None:
                raise Raised(KeyError(as_key(key)))
            self.set_item(key, call(factory))
        return super().item(key)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        return self.whole() if name == "copy" else super().call_method(name, args, kwargs)

    def whole(self, *_: Any) -> Any:
        refuse(f"it uses all of {self.description}")

    constant = opened = copied = whole  # type: ignore[assignment]


class SetValue(Container):
    """A set or a frozen set. Its order depends on its history, which capture does not repeat."""

    reading = frozenset(
        {"copy", "union", "intersection", "difference", "symmetric_difference"}
        | {"issubset", "issuperset", "isdisjoint"}
    )
    writing = frozenset(
        {"add", "discard", "remove", "clear", "update", "difference_update", "intersection_update"}
    )

    def arguments(self, name: str, args: Arguments) -> Arguments:
        return [as_constant(x, "it compares") for x in iterator.used_up(args)]

    def tell_apart(self, other: Behaviour) -> None:
        if self.kind is frozenset:
            refuse("it asks whether two frozensets are the same object")

    def update(self, name: str, other: Any) -> bool:
        if self.kind is not set or of(other).rank > Rank.BUILTIN or type(other) not in _SETS:
            return False
        natively(operators.function_of(f"i{name}"), scopes.touch(self.subject), other)
        return True

    def contains(self, item: Any) -> Any:
        if number_type(item) and not is_constant(item):
            return call(prelude.contains, item, tuple(self.subject))
        return natively(operator.contains, self.subject, as_constant(item, "it looks for"))

    def _in_sure_order(self) -> list[Any]:
        """Integers that are too small to collide come in rising order."""
        items = [*self.subject]
        are_small = all(type(x) is int and 0 <= x < max(8, len(items)) for x in items)
        if len(items) > 1 and not (are_small and items == sorted(items)):
            refuse("it depends on the order of a set: sort it, or use a tuple")
        return items

    def iterate(self) -> Iterator[Any]:
        self._in_sure_order()
        return super().iterate()

    def constant(self, action: str) -> Any:
        return self.subject if self.kind is frozenset else set(self.subject)

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return scopes.born(self.subject.copy())

    def spelled(self, writer: Writer) -> str:
        return super().spelled(writer) if self.kind is set else writer.constant(self.subject)

    def make(self, writer: Writer, name: str) -> None:
        items = self.subject if writer.is_for_variables else self._in_sure_order()
        writer.lines.append(f"{name} = set({writer.constant(tuple(items))})")


_SETS = (set, frozenset)


class OutsideSet(OutsideObject):
    def contains(self, item: Any) -> Any:
        return self.had(as_key(item))

"""A `deque` that the function makes. Its items are in a list, whose runs grow at both ends."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.capture.context import for_sequence, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.values import iterator, numbers
from lazyarr.capture.values.callables import builtin_attribute
from lazyarr.capture.values.choice import split
from lazyarr.capture.values.constness import natively
from lazyarr.capture.values.protocol import (
    Arguments,
    Condition,
    Indexed,
    Keywords,
    Opening,
    Symbolic,
    as_constant,
    call,
    of,
)

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer


def new_deque(iterable: Any = (), maxlen: Any = None) -> Deque:
    most = natively(collections.deque, (), as_constant(maxlen, "it limits a deque to")).maxlen
    made = Deque.rebuilt((None, most), [scopes.born([])])
    made.call_method("extend", [iterable], {})
    return made


@dataclass(eq=False)
class Deque(Symbolic):
    items: list[Any]
    maxlen: int | None
    changes = 0
    """How many calls have moved its items, on any path."""
    is_unique = True

    @property
    def kind(self) -> type:
        return collections.deque

    def attribute(self, name: str) -> Any:
        return self.maxlen if name == "maxlen" else builtin_attribute(self, name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        self.changes += 1
        action, is_front = name.removesuffix("left"), name.endswith("left")
        if action in ("append", "extend") and len(args) == 1 and not kwargs and args[0] is not self:
            more = tuple(args) if action == "append" else args[0]
            return call(prelude.push, self.items, self.maxlen, is_front, more)
        if action in ("pop", "clear") and not (args or kwargs):
            return of(self.items).call_method(action, [0] * is_front, {})
        return super().call_method(name, args, kwargs)

    def item(self, key: Any) -> Any:
        return of(self.items).item(split(numbers.as_index, key))

    def set_item(self, key: Any, value: Any) -> None:
        of(self.items).set_item(split(numbers.as_index, key), value)

    def length(self) -> Any:
        return of(self.items).length()

    def truth(self) -> Condition:
        return of(self.items).truth()

    def can_index(self) -> bool:
        return of(self.items).can_index()

    def indexed(self) -> Indexed | None:
        """With no `length_now`, a loop that changes it is a break. Python would raise."""
        items = of(self.items).indexed()
        return items and items._replace(length_now=None)

    def iterate(self) -> Iterator[Any]:
        def unchanged(length: int, changes: int) -> Iterator[Any]:
            for position in range(length + 1):
                if self.changes != changes or len(of(self.items).whole()) != length:
                    refuse("it changes a deque that it goes through")
                yield from self.items[position : position + 1]

        return unchanged(len(of(self.items).whole()), self.changes)

    def backwards(self) -> Any:
        return iterator.backwards_by_position(self) if self.can_index() else super().backwards()

    def opened(self, opening: Opening) -> Any:
        if opening.is_tree:
            return self
        items = of(self.items).opened(opening)
        return for_sequence(call(np.array, items)) if type(items) is list else items

    def parts(self) -> tuple[Hashable, Sequence[Any]]:
        return (self.kind, self.maxlen), [self.items]

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Deque:
        return scopes.born(cls(parts[0], shell[1]))

    def make(self, writer: Writer, name: str) -> None:
        writer.lines.append(f"{name} = {writer.constant(self.kind)}((), {self.maxlen})")
        writer.lines.append(f"{name} += {writer.value(self.items)}")

"""What tuples, lists, dicts and sets have in common, whether the function made them or not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from lazyarr.capture.context import Raised, current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.outside.guards import Item, LengthOf, Source
from lazyarr.capture.outside.lifting import item_source, lift
from lazyarr.capture.outside.state import Outside
from lazyarr.capture.values import iterator, operators
from lazyarr.capture.values.callables import builtin_attribute
from lazyarr.capture.values.choice import split
from lazyarr.capture.values.constness import DICTS, are_same, natively
from lazyarr.capture.values.protocol import Actual, Arguments, Condition, Keywords, Opening, of
from lazyarr.ir.equality import constant_key

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

_TAKES = frozenset({"pop", "popitem", "remove", "setdefault", "insert", "clear", "__delitem__"})


class Container(Actual):
    """The methods that a subclass lists run natively, on the arguments that it gives them."""

    reading: ClassVar[frozenset[str]]
    writing: ClassVar[frozenset[str]] = frozenset()
    is_unique = True

    def arguments(self, name: str, args: Arguments) -> Arguments:
        raise NotImplementedError

    def attribute(self, name: str) -> Any:
        return builtin_attribute(self, name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name == "__getitem__" and len(args) == 1 and not kwargs:
            return self.item(*args)
        if name not in self.reading and name not in self.writing:
            return super().call_method(name, args, kwargs)
        items, arguments = self.whole(), self.arguments(name, args)
        if name in self.writing:
            scopes.touch(items)
        result = natively(getattr(items, name), *arguments, **kwargs)
        is_new = name in self.reading and type(result) in (list, set, *DICTS)
        return scopes.born(result) if is_new else result

    def set_item(self, key: Any, value: Any) -> None:
        if "__setitem__" not in self.writing:
            raise Raised(None)
        split(lambda chosen: self.call_method("__setitem__", [chosen, value], {}), key)

    def delete_item(self, key: Any) -> None:
        if "__delitem__" not in self.writing:
            raise Raised(None)
        self.call_method("__delitem__", [key], {})

    def length(self) -> Any:
        return len(self.subject)

    def truth(self) -> Condition:
        return operators.truth(self.length())

    def converted(self, kind: type) -> Any:
        raise Raised(None)

    def iterate(self) -> Iterator[Any]:
        return iter(self.subject)  # type: ignore[no-any-return]

    def backwards(self) -> Any:
        return iterator.backwards_natively(self.subject)


class OutsideContainer(Outside):
    """A list or dict from outside. Reading one item fixes nothing else about it.

    Any other use *opens* it: the trace then serves only those of that length, or with those keys.
    """

    reading: ClassVar[frozenset[str]]

    def __init__(self, value: Any, source: Source, is_static: bool = False) -> None:
        super().__init__(value, source, is_static)
        self.original: Any = None
        self.contents: Any = None
        """Once it is open: its items as they were, and as they are."""

    def read_all(self) -> Any:
        raise NotImplementedError

    def items(self) -> Any:
        """Open it, and return a container of its present items that must not be changed."""
        if self.contents is None:
            self.original = self.read_all()
            self.contents = self.original.copy()
        return self.contents

    def writable(self) -> Any:
        return self.items()

    def original_item(self, key: Any) -> Any:
        """Return an item that it had before the call."""
        name = "item", constant_key(key)
        if name not in self.reads:
            source = item_source(self.source, key)
            source = source._replace(is_in_list=source.is_argument and self.kind is list)
            self.reads[name] = lift(self.value[key], source, is_static=self.is_static)
        return self.reads[name]

    def original_length(self) -> Any:
        if "length" not in self.reads:
            found = current().sources.read(LengthOf(self.source), f"len({self.source.label})")
            self.reads["length"] = lift(len(self.value), found)
        return self.reads["length"]

    def attribute(self, name: str) -> Any:
        return builtin_attribute(self, name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name in _TAKES:
            # A run's changes are made after it, so two threads would take the same item.
            refuse(f"it calls `{name}` on `{self.source.label}`, which other threads may share")
        items = self.items() if name in self.reading else self.writable()
        return of(items).call_method(name, args, kwargs)

    def set_item(self, key: Any, value: Any) -> None:
        of(self.writable()).set_item(key, value)

    def delete_item(self, key: Any) -> None:
        self.call_method("__delitem__", [key], {})

    def length(self) -> Any:
        return self.original_length() if self.contents is None else of(self.items()).length()

    def truth(self) -> Condition:
        return operators.truth(self.length())

    def whole(self) -> Any:
        return of(self.items()).whole()

    def constant(self, action: str) -> Any:
        return of(self.items()).constant(action)

    def opened(self, opening: Opening) -> Any:
        return of(self.items()).opened(opening)

    def copied(self, part: Any) -> Any:
        return of(self.items()).copied(part)

    def boxes(self) -> list[Any]:
        return [self.contents]

    def item_stores(
        self, writer: Writer, old: dict[Any, Any], new: Iterable[tuple[Any, Any]]
    ) -> Iterator[str]:
        for key, item in new:
            if key not in old or not are_same(item, old[key]):
                writer.targets.add(place := current().sources.text(Item(self.source, key)))
                yield f"{place} = {writer.value(item)}"

"""Lists: of known length, ending in a run that a loop has appended, or from outside."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture import context
from lazyarr.capture.context import Raised, current, guard, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.outside.guards import Equals, LengthOf, Source
from lazyarr.capture.values import iterator, numbers, operators, runs
from lazyarr.capture.values.choice import MixedNumber, split, splitting
from lazyarr.capture.values.constness import are_same
from lazyarr.capture.values.containers import OutsideContainer
from lazyarr.capture.values.protocol import (
    Arguments,
    Indexed,
    Keywords,
    Value,
    as_constant,
    call,
    of,
    opened,
    stored,
)
from lazyarr.capture.values.runs import Run
from lazyarr.capture.values.sequence import MAX_CHOICES, SequenceValue
from lazyarr.ops.elementwise import EQUAL

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

_ITEM_TYPE = "the type of an item"


class _AnyList(Value):
    """What needs no look at the items until it takes them."""

    reading = frozenset({"copy", "index", "count"})

    def items(self) -> list[Any]:
        """Return its present items, among which may be runs."""
        raise NotImplementedError

    def end(self) -> list[Any]:
        """Return the list to which its further items are appended."""
        raise NotImplementedError

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name not in ("append", "extend") or len(args) != 1 or kwargs:
            return super().call_method(name, args, kwargs)
        take = iterator.listed if args[0] is self.subject else iterator.taken
        for item in take(args[0]) if name == "extend" else args:
            _append(self.end(), item)
        return None

    def update(self, name: str, other: Any) -> bool:
        if name == "mul":
            refuse("it repeats a list in place")
        if name != "add" or of(other).adds_first():
            return False
        self.call_method("extend", [other], {})
        return True

    def iterate(self) -> Iterator[Any]:
        position = 0
        while position < len(items := self.items()):
            if isinstance(items[position], Run):
                refuse("it takes apart a list whose length depends on values")
            yield items[position]
            position += 1

    def backwards(self) -> Any:
        def from_end(length: int) -> Iterator[Any]:
            for position in reversed(range(-1, length)):
                items = self.items()
                # The recipe would then start from another end.
                if len(items) != length or runs.is_growing(items):
                    refuse("it changes the length of a list that it goes through backwards")
                if position >= 0:
                    yield items[position]

        return iterator.Cursor(from_end(len(self.whole()))).made_by(reversed, self.subject)


class ListValue(_AnyList, SequenceValue):
    writing = frozenset(
        {"insert", "pop", "remove", "clear", "reverse", "__setitem__", "__delitem__"}
    )

    def items(self) -> list[Any]:
        return self.subject  # type: ignore[no-any-return]

    end = items

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name != "sort" or args:
            return super().call_method(name, args, kwargs)
        unsorted = self.whole().copy()
        scopes.touch(self.subject).clear()  # as the key would find it
        try:
            ordered = call(sorted, unsorted, **kwargs)
        except Raised:
            raise Raised(None) from None  # no handler may go on from here
        if self.subject:
            raise Raised(None)
        self.subject += ordered

    def length(self) -> Any:
        growing = [item for item in self.subject if isinstance(item, Run)]
        return sum((run.length for run in growing), len(self.subject) - len(growing))

    def whole(self) -> Any:
        runs.refuse_among(self.subject)
        return self.subject

    def constant(self, action: str) -> Any:
        return [as_constant(x, action) for x in self.subject]

    def opened(self, depth: int) -> Any:
        return [opened(x, depth) for x in self.whole()]

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return scopes.born([*map(part, self.whole())])

    def parts(self) -> tuple[Hashable, Sequence[Any]]:
        return (list, len(self.subject)), self.subject

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Any:
        return scopes.born(parts)

    def make(self, writer: Writer, name: str) -> None:
        writer.lines.append(f"{name} = []")
        writer.lines.append(f"{name} += {_spelled(writer, self.subject)}")


class GrowingList(ListValue):
    """A list whose last item is a `Run`."""

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name in ("append", "extend", "__getitem__"):
            return super().call_method(name, args, kwargs)
        run, result = runs.as_run(self.subject), None
        current().listings.lists[id(self.subject)] = None
        if name == "pop" and not (args or kwargs):
            run, result = run.popped()
        elif name == "__setitem__" and not isinstance(args[0], slice):
            runs.note_repeats(args[1], is_copied=True)
            run = run.replaced(numbers.as_index(args[0]), runs.snapshot(args[1]))
        else:
            refuse(f"it calls `{name}` on a list whose length depends on values")
        scopes.touch(self.subject)[:] = [run]
        return result

    @splitting
    def item(self, key: Any) -> Any:
        *prefix, last = self.subject
        if type(key) is int and 0 <= key < len(prefix):
            return prefix[key]
        if isinstance(key, slice):
            self.whole()
        if 0 < len(prefix) <= MAX_CHOICES:  # joining the two would copy the run at each read
            return call(prelude.item_of_both, prefix, [last], numbers.as_index(key))
        return runs.as_run(self.subject).item(numbers.as_index(key))

    def can_index(self) -> bool:
        return True

    def indexed(self) -> Indexed:
        items = self.subject
        first, run = items.copy(), runs.as_run(items)

        def item(position: Any) -> Any:
            is_same = len(items) == len(first) and all(map(operator.is_, items, first))
            return run.item(position) if is_same else of(items).item(position)

        return Indexed(run.length, item, (items,), lambda: of(items).length())

    def backwards(self) -> Any:
        return iterator.backwards_by_position(self.subject)

    def opened(self, depth: int) -> Any:
        # A library reads only the values, so which arrays the items are does not matter.
        prefix = [x.copy() if type(x) is Array else x for x in self.subject[:-1]]
        return runs.as_run([*prefix, self.subject[-1]]).as_array()


def _append(items: list[Any], item: Any) -> None:
    if isinstance(item, MixedNumber) and current().loop_depth:
        item = _as_widest(item)
    follows_run = runs.is_growing(items)
    runs.note_repeats(item, is_copied=follows_run or len(current().scopes) > 1)
    if follows_run:
        split(lambda option: runs.append(items, option), item)
    else:
        scopes.touch(items).append(stored(item))


def _as_widest(number: MixedNumber) -> Any:
    """A run's items have one type. Guess that a total which began as `0` has been added to."""
    if current().token is None or context.misses(_ITEM_TYPE):
        return number
    tag, widest = max(
        number.alternatives(),
        key=lambda option: (option[1].dtype == number.node.dtype, option[1]._kind is Kind.SCALAR),
    )
    context.guess(EQUAL(number.tag, tag), _ITEM_TYPE)
    return widest


def _spelled(writer: Writer, items: list[Any]) -> str:
    parts = ("*" + writer.run(x, items) if isinstance(x, Run) else writer.value(x) for x in items)
    return f"[{', '.join(parts)}]"


class OutsideList(_AnyList, OutsideContainer):
    def __init__(self, value: Any, source: Source, is_static: bool = False) -> None:
        super().__init__(value, source, is_static)
        self.appended: list[Any] = []
        """Appending takes no knowledge of its other items."""

    def read_all(self) -> Any:
        guard(Equals(LengthOf(self.source), len(self.value)))
        return [*map(self.original_item, range(len(self.value)))]

    def items(self) -> list[Any]:
        contents: list[Any] = OutsideContainer.items(self)
        return contents + self.appended if self.appended else contents

    def end(self) -> list[Any]:
        return self.appended

    def writable(self) -> Any:
        contents = OutsideContainer.items(self)
        if self.appended:
            scopes.touch(contents).extend(self.appended)
            scopes.touch(self.appended).clear()
        return contents

    @splitting
    def item(self, key: Any) -> Any:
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
            if len(old) != len(new) or any(isinstance(x, Run) for x in new):
                yield f"{target}[:] = {_spelled(writer, new)}"
            else:
                yield from self.item_stores(writer, dict(enumerate(old)), enumerate(new))
        if self.appended:
            writer.append(target, _spelled(writer, self.appended))

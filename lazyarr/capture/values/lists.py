"""The lists that the function makes: of known length, or ending in a run."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture import context
from lazyarr.capture.context import CaptureAgain, Feature, Raised, current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.library.passing import fix_numbers
from lazyarr.capture.values import iterator, numbers, runs
from lazyarr.capture.values.choice import Choice, MixedNumber, split
from lazyarr.capture.values.constness import is_constant, number_type
from lazyarr.capture.values.protocol import (
    Arguments,
    Behaviour,
    Indexed,
    Keywords,
    Opening,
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


class AnyList(Behaviour):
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
        if name == "extend" and runs.is_growing(args[0] if type(args[0]) is list else ()):
            call(prelude.extended, self.subject, [*args[0]])
            return None
        take = iterator.listed if args[0] is self.subject else iterator.taken
        for item in take(args[0]) if name == "extend" else args:
            append_to(self.end(), item)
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


class ListValue(AnyList, SequenceValue):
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

    def set_item(self, key: Any, value: Any) -> None:
        split(lambda chosen: self._set_item(chosen, value), as_position(key))

    def _set_item(self, key: Any, value: Any) -> None:
        items = self.subject
        if (
            _is_unknown(key)
            and not runs.is_growing(items)
            and items
            and _are_numbers([*items, value])
        ):
            scopes.touch(items)[:] = [runs.joined(items, value)]
        of(items).call_method("__setitem__", [key, value], {})

    def repeated(self, count: Any) -> Any:
        if len(self.subject) != 1 or count.dtype.kind not in "iu" or not _are_numbers(self.subject):
            return None
        return scopes.born([runs.repeated(self.subject[0], numbers.as_index(count))])

    def length(self) -> Any:
        growing = [item for item in self.subject if isinstance(item, Run)]
        return sum((run.length for run in growing), len(self.subject) - len(growing))

    def whole(self) -> Any:
        runs.refuse_among(self.subject)
        return self.subject

    def constant(self, action: str) -> Any:
        return [as_constant(x, action) for x in self.subject]

    def opened(self, opening: Opening) -> Any:
        return [opened(x, opening) for x in self.whole()]

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return scopes.born([*map(part, self.whole())])

    def parts(self) -> tuple[Hashable, Sequence[Any]]:
        return (list, len(self.subject)), self.subject

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Any:
        return scopes.born(parts)

    def make(self, writer: Writer, name: str) -> None:
        writer.lines.append(f"{name} = []")
        writer.lines.append(f"{name} += {spelled_items(writer, self.subject)}")


class GrowingList(ListValue):
    """A list whose last item is a `Run`."""

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name in ("append", "extend", "__getitem__"):
            return super().call_method(name, args, kwargs)
        if name == "copy" and not (args or kwargs or self.subject[-1].has_arrays):
            return scopes.born(self.subject.copy())
        experience = current().experience
        if len(self.subject) > 1 and not experience.joins_whole_lists:
            experience.joins_whole_lists = True
            raise CaptureAgain
        run, result = runs.as_run(self.subject), None
        current().listings.lists[id(self.subject)] = None
        end = None if kwargs or not is_constant(tuple(args[:1])) else (*args[:1], -1)[0]
        if name in ("pop", "__delitem__") and len(args) < 2 and type(end) is int and end in (0, -1):
            run, result = run.popped(is_first=not end)
        elif name == "insert" and len(args) == 2 and type(end) is int and not end:
            runs.note_repeats(args[1], is_copied=True)
            run = run.prepended(runs.snapshot(args[1]))
        elif name == "clear" and not (args or kwargs):
            run = run.emptied()
        elif name == "__setitem__" and not isinstance(args[0], slice):
            runs.note_repeats(args[1], is_copied=True)
            run = run.replaced(numbers.as_index(args[0]), runs.snapshot(args[1]))
        else:
            refuse(f"it calls `{name}` on a list whose length depends on values")
        scopes.touch(self.subject)[:] = [run]
        return result

    def item(self, key: Any) -> Any:
        return split(self._item, as_position(key))

    def _item(self, key: Any) -> Any:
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

    def opened(self, opening: Opening) -> Any:
        # A library reads only the values, so which arrays the items are does not matter.
        prefix = [x.copy() if type(x) is Array else x for x in self.subject[:-1]]
        return context.for_sequence(runs.as_run([*prefix, self.subject[-1]]).as_array())


def as_position(key: Any) -> Any:
    """Which type of integer it is makes no difference to a list."""
    is_integer = isinstance(key, MixedNumber) and all(dtype.kind in "iu" for dtype, _ in key.types)
    return key.as_scalar() if is_integer else key


def _is_unknown(key: Any) -> bool:
    """Return whether an index is a traced number whose value no guard is to fix."""
    if type(key) is not Array or key.ndim or key._trace is None:
        return False
    return key._trace is not current().trace or not fix_numbers([key])


def _are_numbers(items: list[Any]) -> bool:
    """Return whether to put these items in a buffer."""
    capture = current()
    examples = {id(x) if isinstance(x, Array | Choice) else type(x): x for x in items}.values()
    options = (y for x in examples for y in of(x).possibilities())
    if capture.experience.keeps_lists or not all(
        isinstance(x, MixedNumber) or number_type(x) for x in options
    ):
        return False
    capture.features.add(Feature.BUFFERED_LIST)
    return True


def append_to(items: list[Any], item: Any) -> None:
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
    if not current().can_start_over or context.misses(_ITEM_TYPE):
        return number
    tag, widest = max(
        number.alternatives(),
        key=lambda option: (option[1].dtype == number.node.dtype, option[1]._kind is Kind.SCALAR),
    )
    context.guess(EQUAL(number.tag, tag), _ITEM_TYPE)
    return widest


def spelled_items(writer: Writer, items: list[Any]) -> str:
    parts = ("*" + writer.run(x, items) if isinstance(x, Run) else writer.value(x) for x in items)
    return f"[{', '.join(parts)}]"

"""Objects that existed before the call, and variables. Reads are guarded, and writes are logged."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from lazyarr.capture.context import current, guard, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.scopes import UNBOUND, UNCHANGED, Attributes
from lazyarr.capture.outside.guards import (
    Attribute,
    Expression,
    Has,
    Holds,
    IsNot,
    Item,
    Lacks,
    ResultOf,
    Source,
)
from lazyarr.capture.outside.lifting import guard_identity, lift
from lazyarr.capture.values.choice import replacing
from lazyarr.capture.values.constness import is_constant
from lazyarr.capture.values.protocol import Actual, Behaviour, Symbolic, stored

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer


class Assignments(Attributes):
    """The attributes of an outside object that the function has assigned."""

    def __init__(self, reads: dict[Any, Any]) -> None:
        self.reads = reads

    def default(self, name: str) -> Any:
        return self.reads.get(name, UNCHANGED)


class Outside(Symbolic):
    """What stands for `value`, which each call finds at `source`."""

    def __init__(self, value: Any, source: Source, is_static: bool = False) -> None:
        self.value, self.source = value, source
        self.is_static = is_static
        """Whether the numbers in it are constants."""
        self.reads: dict[Any, Any] = {}
        self.looked_up: set[str] = set()
        """The attributes that have been looked for in its `__dict__`, found or not."""
        self.assigned = Assignments(self.reads)

    @property
    def kind(self) -> type:
        return type(self.value)

    @property
    def description(self) -> str:
        return f"`{self.source.label}`, of type {self.kind.__name__}"

    @property
    def family(self) -> object:
        return self.kind

    def tell_apart(self, other: Behaviour) -> None:
        if isinstance(other, Outside):
            guard(IsNot(self.source, other.source))
        elif isinstance(other, Actual) and callable(other.subject):
            guard(IsNot(self.source, other.subject))

    def pinned(self) -> Any:
        """Return the object itself. The trace then serves no other."""
        guard_identity(self.source, self.value)
        return self.value

    real_function = pinned

    def spelled(self, writer: Writer) -> str:
        return self.source.variable

    def place_of(self, name: str) -> Expression:
        return Attribute(self.source, name)

    def label_of(self, name: str) -> str:
        return f"{self.source.label}.{name}"

    def read(self, name: str, value: Any, place: Expression | None = None) -> Any:
        """Return an attribute as it was before the call. `value` is what it is now."""
        if name not in self.reads:
            found = current().sources.read(
                place or self.place_of(name),
                self.label_of(name),
                is_argument=self.source.is_argument,
            )
            self.reads[name] = lift(value, found, is_static=self.is_static)
        return self.reads[name]

    def had(self, key: Any) -> bool:
        """Return whether a dict or a set had a key before the call."""
        found = key in self.value
        guard((Has if found else Lacks)(self.source, key))
        return found

    def assigned_or(self, name: str, original: Callable[[], Any]) -> Any:
        """Return what the function has assigned to an attribute, and otherwise `original()`."""
        return replacing(self.assigned.get(name, UNCHANGED), UNCHANGED, original)

    def assign(self, name: str, value: Any) -> None:
        scopes.touch(self.assigned)[name] = stored(value)

    def boxes(self) -> list[Any]:
        """Return all that holds the function's changes to it."""
        return [self.assigned]

    def is_changed(self) -> bool:
        return bool(self.assigned)

    def changes(self) -> list[str]:
        """Return what the user would call the things that have changed."""
        return [*map(self.label_of, self.assigned)] or [self.source.label]

    def stores(self, writer: Writer) -> Iterator[str]:
        """Yield the lines that make its changes after a run."""
        for name, value in self.assigned.items():
            target = current().sources.text(self.place_of(name))
            writer.targets.add(target)
            if hasattr(self.kind.__setattr__, "__code__") or target.startswith("getattr"):
                store = f"object.__setattr__({self.source.variable}, {writer.constant(name)}, {{}})"
            else:
                store = f"{target} = {{}}"
            yield from writer.unless_absent(store, value)


class ClosureCell(Outside):
    """A variable of a function around the one that is captured."""

    def label_of(self, name: str) -> str:
        return self.source.label

    def load(self) -> Any:
        def original() -> Any:
            try:
                contents = self.value.cell_contents
            except ValueError:
                refuse(f"`{self.source.label}` has no value yet")
            return self.read("cell_contents", contents)

        return self.assigned_or("cell_contents", original)


class Globals(Outside):
    """The variables of a module."""

    def __init__(self, variables: dict[str, Any]) -> None:
        super().__init__(variables, current().sources.fixed(variables, ""))
        self._builtins: dict[str, Any] = {}
        """The built-in functions and classes that have been read through it."""
        self._finds_builtins: Any = types.FunctionType((lambda: True).__code__, variables)
        """A guard for all of those, which leaves the lookup to Python since that is quickest."""

    def place_of(self, name: str) -> Expression:
        return Item(self.source, name)

    def label_of(self, name: str) -> str:
        return name

    def load(self, name: str) -> Any:
        """Return a global or a built-in, or else `UNBOUND`."""

        def original() -> Any:
            if name in self.value:
                return self.read(name, self.value[name])
            outer = self._finds_builtins.__builtins__
            found = outer.get(name)
            if type(found) in (type, types.BuiltinFunctionType) and is_constant(found):
                return self._builtin(name, found)
            guard(Lacks(self.source, name))
            return UNBOUND if outer is self.value else globals_of(outer).load(name)

        return self.assigned_or(name, original)

    def _builtin(self, name: str, value: Any) -> Any:
        if name not in self._builtins:
            self._builtins[name] = value
            self._finds_builtins.__code__ = _comparison_of(tuple(self._builtins))
            self._finds_builtins.__defaults__ = tuple(self._builtins.values())
            guard(Holds(ResultOf(self._finds_builtins)))
        return value


@functools.lru_cache(maxsize=256)
def _comparison_of(names: tuple[str, ...]) -> types.CodeType:
    """Return the code of a function that asks whether some globals are its arguments."""
    tests = " and ".join(f"g{i} is a{i}" for i in range(len(names)))
    parameters = ", ".join(f"a{i}" for i in range(len(names)))
    code: types.CodeType = eval(f"lambda {parameters}: {tests}").__code__
    return code.replace(co_names=names)


def globals_of(variables: dict[str, Any]) -> Globals:
    lifted, key = current().lifted, ("globals", id(variables))
    if key not in lifted:
        lifted[key] = Globals(variables)
    found: Globals = lifted[key]
    return found


def known_objects() -> list[Outside]:
    return [x for x in current().lifted.values() if isinstance(x, Outside)]

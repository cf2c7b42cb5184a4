"""The callables that capture makes for itself, which only pass a call on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.capture.context import refuse
from lazyarr.capture.values.protocol import Arguments, Behaviour, Keywords, Symbolic, absent, of

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

COMMON_DATA = (np.ndarray, list, tuple, dict, str, int, float)
"""The classes that a function or an iterator is often told from, and surely is none of."""


class Passing(Symbolic):
    description = "a method or a function"

    @property
    def family(self) -> object:
        return Passing

    def is_callable(self) -> bool:
        return True

    def is_instance(self, kind: Any) -> bool:
        return kind not in COMMON_DATA and super().is_instance(kind)


@dataclass(eq=False)
class Partial(Passing):
    """A bound method, or the result of `functools.partial`."""

    is_function = True
    function: Any
    args: tuple[Any, ...]
    kwargs: Keywords = field(default_factory=dict)

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return of(self.function).call([*self.args, *args], self.kwargs | kwargs)

    def real_function(self) -> Any:
        keywords = {name: of(x).real_function() for name, x in self.kwargs.items()}
        function, *args = (of(x).real_function() for x in (self.function, *self.args))
        return functools.partial(function, *args, **keywords)

    def make(self, writer: Writer, name: str) -> None:
        if not writer.is_for_variables:
            return super().make(writer, name)
        parts = writer.value((self.function, self.args, tuple(self.kwargs.items())))
        writer.lines.append(f"{name} = make_partial(*{parts})")


@dataclass(eq=False)
class BuiltinMethod(Passing):
    """A method of an array, a container, a constant or a random generator."""

    owner: Any
    name: str

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return of(self.owner).call_method(self.name, args, kwargs)

    def spelled(self, writer: Writer) -> str:
        if not writer.is_for_variables:
            return super().spelled(writer)
        return f"getattr({writer.value(self.owner)}, {writer.constant(self.name)})"


@dataclass(eq=False)
class Intrinsic(Passing):
    """A function that the evaluator makes, which takes its values as they are."""

    action: Callable[..., Any]

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return self.action(*args, **kwargs)


class Message(Intrinsic):
    """One that only shows its arguments, so that an f-string among them needs no text."""


def builtin_attribute(owner: Behaviour, name: str) -> Any:
    """Return an attribute of a native class whose instances have only methods."""
    kind = owner.kind
    if name == "__class__":
        return kind
    if not hasattr(kind, name):
        absent(name)
    if not callable(getattr(kind, name)):
        refuse(f"it reads `{name}` of a {kind.__name__}")
    return BuiltinMethod(owner.subject, name)

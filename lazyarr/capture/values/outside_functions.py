"""Callables from outside: whether each is inlined, looked through, or left to its row."""

from __future__ import annotations

import builtins
import contextlib
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.capture.context import CannotCapture, current, guard, refuse
from lazyarr.capture.library import calling, prelude
from lazyarr.capture.library.packages import is_array_code, is_within
from lazyarr.capture.outside.guards import Attribute, Is, Item, Not
from lazyarr.capture.outside.lifting import guard_constant, lift, lift_fixed
from lazyarr.capture.outside.state import ClosureCell, Globals, globals_of
from lazyarr.capture.source import syntax
from lazyarr.capture.source.ownership import is_inlined, package_of
from lazyarr.capture.values import iterator
from lazyarr.capture.values.constness import is_constant
from lazyarr.capture.values.inlining import InlinedFunction
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import Arguments, Keywords, Symbolic, call, of
from lazyarr.capture.values.real_objects import RealObject

_CONTEXT_MANAGER = contextlib.contextmanager(iter).__code__


class OutsideFunction(OutsideObject):
    is_function = True

    def attribute(self, name: str) -> Any:
        return (
            self.read(name, self.value.__name__) if name == "__name__" else super().attribute(name)
        )

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        value = self.value
        if calling.has_standard_row(value) or is_array_code(value):
            return calling.call(self.pinned(), args, kwargs)
        if value.__code__ is _CONTEXT_MANAGER:
            self._guard_code()
            return _Managed(of(self.read("__wrapped__", value.__wrapped__)).call(args, kwargs))
        if package_of(value) == "random":  # down to the two methods that are native
            return self._inlined.call(args, kwargs)
        if current().packages and not (is_inlined(value) or is_within(value)):
            raise CannotCapture(
                f"it calls {value.__module__}.{value.__qualname__}", is_certain=True
            )
        return self._inlined.call(args, kwargs)

    def _guard_code(self) -> None:
        guard(Is(Attribute(self.source, "__code__"), self.value.__code__))

    @functools.cached_property
    def _inlined(self) -> InlinedFunction:
        value = self.value
        self._guard_code()
        if not self.source.is_fixed:
            guard(Is(Attribute(self.source, "__globals__"), value.__globals__))
        if (definition := syntax.definition_of(value)) is None:
            from lazyarr.capture.flow import bytecode

            definition = bytecode.definition_of(value.__code__)
        variables = globals_of(value.__globals__)
        return InlinedFunction(definition, variables, None, self._cells(), *self.defaults())

    def _cells(self) -> dict[str, ClosureCell]:
        value, sources, cells = self.value, current().sources, {}
        for i, (name, cell) in enumerate(zip(value.__code__.co_freevars, value.__closure__ or ())):
            place = Item(Attribute(self.source, "__closure__"), i)
            is_fixed = self.source.is_fixed
            cells[name] = lift(
                cell, sources.fixed(cell, name) if is_fixed else sources.read(place, name)
            )
        return cells

    def defaults(self) -> tuple[tuple[Any, ...], Keywords]:
        return self._defaults("__defaults__") or (), self._defaults("__kwdefaults__") or {}

    def _defaults(self, name: str) -> Any:
        if (given := getattr(self.value, name)) is None:
            return None  # a call that needed one would raise now, and be run plain
        label = f"{self.value.__name__}.{name}"
        source = current().sources.read(Attribute(self.source, name), label)
        is_fixed = is_constant(tuple(given.values()) if isinstance(given, dict) else given)
        if is_fixed and isinstance(given, tuple):
            guard_constant(given, source)
            return given
        return of(lift(given, source, is_static=is_fixed)).whole()


class Wrapper(OutsideObject):
    """A jitted function, or a static method outside its class."""

    is_function = True

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return of(self.read("__wrapped__", self.value.__wrapped__)).call(args, kwargs)


class NativeWrapper(RealObject):
    """A jitted function that a transform has passed on."""

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return of(lift_fixed(self.subject.__wrapped__)).call(args, kwargs)


class LibraryCallable(OutsideObject):
    """A callable object of NumPy or SciPy, such as a function that Cython has compiled."""

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        if is_array_code(self.value) or calling.is_of_random(self.value):
            return calling.call(self.pinned(), args, kwargs)
        if isinstance(self.value, np.vectorize):
            return self._vectorised(args, kwargs)
        return super().call(args, kwargs)

    def _vectorised(self, args: Arguments, kwargs: Keywords) -> Any:
        if self.kind is not np.vectorize or kwargs:
            raise CannotCapture(f"it calls {self.description}", is_certain=True)
        names = "pyfunc", "otypes", "cache", "signature"
        function, otypes, cache, signature = map(self.attribute, names)
        guard(Not(Attribute(self.source, "excluded")))
        if self.value.excluded or cache or signature is not None:
            refuse("it calls a vectorized function with `excluded`, `cache` or `signature`")
        return call(call(np.vectorize, function, otypes=otypes), *args)


class _Managed(Symbolic):
    """The result of a function that `contextlib.contextmanager` has decorated."""

    description = "a context manager"

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def enter(self) -> tuple[Any, Callable[[], Any]]:
        return iterator.next_(self._generator), self._leave

    def _leave(self) -> None:
        for _ in of(self._generator).iterate():
            refuse("the generator of a context manager yields twice")


class _PreludeGlobals(Globals):
    def load(self, name: str) -> Any:
        """Nothing changes these, so they need no guards."""
        return self.value[name] if name in self.value else vars(builtins)[name]


def prelude_function(function: types.FunctionType) -> InlinedFunction:
    definition = syntax.definition_of(function)
    if definition is None:
        refuse("lazyarr is installed without its source")
    defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
    return InlinedFunction(definition, _PreludeGlobals(vars(prelude)), None, {}, defaults, keywords)

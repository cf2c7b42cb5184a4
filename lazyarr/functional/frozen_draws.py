"""Refuses a body that is traced once and run many times, if it draws from a generator with state.

NumPy's and Python's generators tell nobody of a draw. So the ones that the body can reach are
looked at before and after it runs.
"""

import gc
import pickle
import random
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lazyarr import on_demand
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import active
from lazyarr.capture.entry import evaluated
from lazyarr.capture.source.ownership import FROZEN_PACKAGES, home_of, package_of
from lazyarr.capture.values.constness import Transparent
from lazyarr.ir.trace import format_origin, user_line

_MAX_OBJECTS = 10_000
"""Past this many, it is quicker to take every generator in the process."""
_QUIET = {"builtins", "functools", "lazyarr", "math", "numpy", "__main__"}
_OPERATORS = "__call__", "__init__", "__post_init__", "__getitem__", "__iter__", "__next__"
_SEEDED_BY_THE_SYSTEM = {"default_rng", "RandomState", "SeedSequence", "Random", "SystemRandom"}
_SEEDED_BY_THE_SYSTEM |= {"MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64", "urandom", "secrets"}


def repeated(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `evaluated(function)`, for the transform called `name` that repeats what it traces."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if active.capture is not None:  # capture breaks at such a draw
            return evaluated(function)(*args, **kwargs)
        reach = _Reach(function, args, kwargs)
        if "random" in reach.names and "numpy.random" not in sys.modules:  # NumPy loads it late
            on_demand.module("numpy.random")
            reach = _Reach(function, args, kwargs)
        before = list(map(_state, reach.generators))
        with _watching_entropy(not reach.names.isdisjoint(_SEEDED_BY_THE_SYSTEM)) as reads:
            result = evaluated(function)(*args, **kwargs)
        if reads or before != list(map(_state, reach.generators)):
            raise ValueError(
                f"the function under {name} at {format_origin(user_line())} draws from a generator "
                "of NumPy's or Python's, but it is traced once, so every run of it would see the "
                "same numbers. Pass in keys from lazyarr.random.key(seed).split(n), or draw "
                "outside and pass the numbers in"
            )
        return result

    return call


def _kinds() -> tuple[type, ...]:
    theirs = sys.modules.get("numpy.random")
    names = ("BitGenerator", "RandomState", "SeedSequence") if theirs else ()
    return random.Random, *(getattr(theirs, name) for name in names)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return None
    if isinstance(generator, random.Random):
        return generator.getstate()
    if hasattr(generator, "n_children_spawned"):
        return generator.n_children_spawned
    # A legacy generator keeps every other normal draw to itself.
    state = generator.get_state(legacy=False) if hasattr(generator, "rand") else generator.state
    return pickle.dumps(state)


@contextmanager
def _watching_entropy(is_likely: bool) -> Iterator[list[Any]]:
    """Collect the calls for the system's entropy, by which a new generator would be seeded."""
    reads: list[Any] = []
    if not is_likely or sys.getprofile() is not None:  # watching slows every call
        yield reads
        return

    def watch(frame: types.FrameType, event: str, callee: Any) -> None:
        if event == "c_call" and callee.__name__ == "urandom" and not _is_importing(frame):
            reads.append(callee)

    sys.setprofile(watch)
    try:
        yield reads
    finally:
        sys.setprofile(None)


def _is_importing(frame: types.FrameType | None) -> bool:
    """A module may seed a generator of its own."""
    while frame is not None and frame.f_globals is not globals():
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False


class _Reach:
    """The generators that some objects lead to.

    Of modules, classes and globals, only the names that the user's functions hold are followed.
    """

    def __init__(self, *roots: Any) -> None:
        self.names = set(_OPERATORS)
        self.generators: list[Any] = []
        self._scopes: dict[int, Any] = {}
        met: dict[int, Any] = {}
        pending, kinds = list(roots), _kinds()
        while pending:
            for value in pending:
                if id(value) not in met:
                    met[id(value)] = value
                    if issubclass(type(value), kinds):
                        self.generators.append(value)
                    pending += self._next_to(value)
                if len(met) > _MAX_OBJECTS:
                    self.generators = [x for x in gc.get_objects() if issubclass(type(x), kinds)]
                    return
            named = (x[name] for x in self._scopes.values() for name in self.names if name in x)
            pending = [value for value in named if id(value) not in met]
        # A library may draw from the global ones. Beside other threads, a change proves nothing.
        others = set(map(home_of, met.values())) - _QUIET - {home_of(roots[0])}
        if threading.active_count() == 1 and (others or "random" in self.names):
            legacy = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
            self.generators += filter(None, [vars(random)["_inst"], legacy])

    def _next_to(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is Array or issubclass(kind, types.FrameType | types.CodeType):
            return []
        if issubclass(kind, Transparent):  # not its traces
            return [value.__wrapped__]
        if issubclass(kind, types.ModuleType):
            self._scopes[id(vars(value))] = vars(value)
            return [sys.modules.get("numpy.random")] if value.__name__ == "lazyarr.random" else []
        if issubclass(kind, type):
            if package_of(value) not in FROZEN_PACKAGES:
                self._scopes.update((id(each), vars(each)) for each in value.__mro__)
            return []
        if kind is types.FunctionType:
            if package_of(value) not in FROZEN_PACKAGES:
                self._scopes[id(value.__globals__)] = value.__globals__
                self.names.update(_names(value.__code__))
            return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        return list(filter(gc.is_tracked, gc.get_referents(value)))


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)

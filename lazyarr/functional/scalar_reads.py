"""What a function of scalars reads from outside, which numba builds into its machine code."""

import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.api.arrays.dispatch import namespace
from lazyarr.capture.context import Capture, refuse
from lazyarr.capture.outside.guards import (
    AllOf,
    AnyOf,
    Attribute,
    Equals,
    Expression,
    Holds,
    Is,
    ResultOf,
)
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.outside.state import globals_of
from lazyarr.capture.source.ownership import FROZEN_PACKAGES, package_of
from lazyarr.capture.values.constness import like_tuple
from lazyarr.cpu.llvm.numba_functions import jit_scalar

Maker = Callable[[], Any]


class Reads:
    """One look at all that a function reads, through its helpers, tuples and modules.

    Attributes:
        key: Equal for two looks that would give the same machine code.
        for_numba: Rebuilds the function around copies of what was seen. NumPy, which numba knows,
            stands for lazyarr, and the functions that it calls from its own module are compiled.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._seen: list[Any] = []
        self._variables: list[tuple[dict[str, Any], str]] = []
        self._cells: list[tuple[CellType, str]] = []
        self._arrays: list[tuple[Any, Any]] = []
        self._functions: list[FunctionType] = []
        self._callers: list[FunctionType] = []
        self._modules: list[ModuleType] = []
        self._attributes: dict[str, None] = {}
        self._searched = sys.maxsize
        """The fewest of those names that a module has been searched for."""
        self.for_numba = self._look(function)
        while self._searched < len(self._attributes):  # a later helper may be handed the module
            self._searched = sys.maxsize
            self.for_numba = self._look(function)
        self.key = tuple(self._seen)

    def _look(self, value: Any) -> Maker:
        if isinstance(value, Array | np.ndarray | np.generic):
            return self._array(value)
        if isinstance(value, int | float | complex | str | bytes):
            self._seen.append((type(value), repr(value)))  # -0.0 is not 0.0, and NaN is NaN
            return lambda: value
        if isinstance(value, tuple):
            self._seen.append((type(value), len(value)))
            items = [self._look(item) for item in value]
            return lambda: like_tuple(value, (make() for make in items))
        if value is namespace():
            value = np
        elif package_of(value) in ("lazyarr", "numpy") and callable(value):
            name = getattr(value, "__name__", "")
            if name in namespace().__all__ and getattr(namespace(), name) is value:
                value = getattr(np, name, value)
        if inspect.isfunction(value) and value not in self._callers:
            if not self._callers or value.__globals__ is self._callers[0].__globals__:
                return self._function(value)
        elif inspect.ismodule(value) and _may_change(value) and value not in self._modules:
            return self._module(value)
        self._seen.append(_Itself(value))
        return lambda: value

    def _array(self, value: Any) -> Maker:
        is_lazy = isinstance(value, Array)
        array = value._peek("capture by a vectorized function") if is_lazy else value
        self._seen.append(seen := _seen(value, array))
        if isinstance(value, Array | np.ndarray | np.void):
            self._arrays.append((value, seen))
        # numba would read a large array where it lies, at the later time of the evaluation.
        return lambda: np.array(array, value.dtype)[()] if is_lazy else array.copy()

    def _named(self, variables: dict[str, Any], names: tuple[str, ...]) -> dict[str, Maker]:
        self._variables += [(variables, name) for name in names]
        self._seen.append(present := tuple(name for name in names if name in variables))
        return {name: self._look(variables[name]) for name in present}

    def _module(self, module: ModuleType) -> Maker:
        self._seen.append(module)
        self._modules.append(module)
        self._searched = min(self._searched, len(self._attributes))
        changed = self._named(vars(module), tuple(self._attributes))
        self._modules.pop()

        def make() -> ModuleType:
            copy = ModuleType(module.__name__)
            vars(copy).update(vars(module) | {name: each() for name, each in changed.items()})
            return copy

        return make

    def _function(self, function: FunctionType) -> Maker:
        code, is_helper = function.__code__, bool(self._callers)
        self._seen.append(_Itself(code))
        self._callers.append(function)
        self._functions.append(function)
        variables, attributes = _names(code)
        self._attributes |= dict.fromkeys(attributes)
        named = self._named(function.__globals__, variables)
        defaults = self._look(function.__defaults__ or ())
        self._cells += zip(function.__closure__ or (), code.co_freevars)
        contents = self._look(tuple(cell.cell_contents for cell in function.__closure__ or ()))
        self._callers.pop()

        def make() -> Any:
            scope = function.__globals__ | {name: each() for name, each in named.items()}
            cells = tuple(map(CellType, contents()))
            rebuilt = FunctionType(code, scope, function.__name__, defaults() or None, cells)
            return jit_scalar(rebuilt) if is_helper else rebuilt

        return make

    def guard(self, capture: Capture, function: Callable[..., Any]) -> None:
        """Let a trace serve only while a new look gives this key."""
        is_alike = Equals(Attribute(ResultOf(Reads, function), "key"), self.key)
        capture.sources.guard(AnyOf(AllOf(*self._untouched()), is_alike))
        # Capture defers the writes of the function that it evaluates, so the look has missed them.
        changed = [x for where, x in self._variables if x in globals_of(where).assigned]
        changed += [x for cell, x in self._cells if lift_fixed(cell, x).assigned]
        for array, _ in self._arrays:
            cell = getattr(lift_fixed(array), "_cell", None)
            if cell in capture.arrays and cell.node is not capture.arrays[cell].node:
                changed.append(capture.arrays[cell].sources[0].label)
        if changed:
            refuse(f"it changes `{changed[0]}`, which a vectorized function reads")

    def _untouched(self) -> Iterator[Expression]:
        """Yield tests that nothing has been rebound or written, which are quicker than a look."""
        for where, name in self._variables:
            yield Is(ResultOf(where.get, name, ...), where.get(name, ...))
        for cell, _ in self._cells:
            yield Is(Attribute(cell, "cell_contents"), cell.cell_contents)
        for function in self._functions:
            for part in ("__code__", "__defaults__"):
                yield Is(Attribute(function, part), getattr(function, part))
        for array, seen in self._arrays:
            yield (
                Holds(False)
                if isinstance(array, Array)
                else Equals(ResultOf(_seen, array, array), seen)
            )


def _seen(value: Any, array: Any) -> tuple[Any, ...]:
    return type(value), array.dtype, array.shape, array.tobytes()


class _Itself:
    """Equal only for the same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other._value is self._value


def _may_change(module: ModuleType) -> bool:
    return package_of(module) not in (*FROZEN_PACKAGES, "numba")


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)


@functools.lru_cache(maxsize=256)
def _names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the globals that `code` reads, and every text that may name an attribute."""
    named = [x for x in _instructions(code) if isinstance(x.argval, str)]
    variables = (x.argval for x in named if x.opname == "LOAD_GLOBAL")
    attributes = (x.argval for x in named if x.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST"))
    return tuple(dict.fromkeys(variables)), tuple(dict.fromkeys(attributes))

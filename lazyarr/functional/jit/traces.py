"""The bounded table of a function's traces, and the warning when it keeps missing."""

import collections
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from lazyarr.api.array import Array
from lazyarr.functional.jit.arguments import Arguments, value_key
from lazyarr.functional.jit.guards import Guards
from lazyarr.functional.jit.program import Call, Program
from lazyarr.ir.trace import user_line
from lazyarr.lazy.lock import graph_lock
from lazyarr.runtime.settings import Settings

MAX_TRACES = 256
"""A trace that is long, or pins much memory, counts as several."""
WARN_AT_TRACES = 16
_NODES_PER_TRACE = 1000
_BYTES_PER_TRACE = 4 << 20


class Traces:
    """The traces made while the variables that a function names kept their values."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.guards = Guards(function)
        self.shortcuts: dict[Hashable, tuple[Settings, Call]] = {}
        """By a key that is quicker to make, for calls with simple positional arguments."""
        self._programs: dict[Hashable, Program] = {}
        self._conversions: set[tuple[int, ...]] = set()

    def find(self, arguments: Arguments) -> Program | None:
        for converted in self._conversions:
            program = self._programs.get(_key(arguments, converted))
            if program is not None:
                return program
        return None

    def add(self, arguments: Arguments, program: Program) -> None:
        """Keep `program`, and forget the oldest to make room."""
        key = _key(arguments, program.converted)
        with graph_lock:
            programs = self._programs
            programs[key] = program
            excess = sum(map(_weight, programs.values())) - MAX_TRACES
            if excess > 0:
                self.shortcuts = {}
            while excess > 0:
                excess -= _weight(programs.pop(next(iter(programs))))
            self._conversions = {program.converted for program in programs.values()}


def _weight(program: Program) -> int:
    weight = max(program.nodes // _NODES_PER_TRACE, program.pinned_bytes // _BYTES_PER_TRACE, 1)
    return min(weight, MAX_TRACES // 8)


def _key(arguments: Arguments, converted: Sequence[int]) -> Hashable:
    if not converted:
        return arguments.tree, *arguments.keys
    return arguments.tree, *_keys_with_values(arguments, converted)


def _keys_with_values(arguments: Arguments, converted: Sequence[int]) -> list[object]:
    keys = list(arguments.keys)
    for i in converted:
        if i < len(keys) and isinstance(keys[i], type):
            leaf = arguments.leaves[i]
            number = leaf._values("jit")[()] if isinstance(leaf, Array) else leaf
            keys[i] = keys[i], value_key(number)
    return keys


class History:
    """Counts what changes from one trace of a function to the next, to warn once."""

    def __init__(self, function_name: str) -> None:
        self._function_name = function_name
        self._count = 0
        self._last: dict[str, object] = {}
        self._changes: collections.Counter[str] = collections.Counter()

    def note_rebinding(self, name: str) -> None:
        if self._count < WARN_AT_TRACES:
            self._changes[f"the variable {name!r} keeps being changed. Pass it as an argument"] += 1

    def note_trace(self, arguments: Arguments, program: Program) -> None:
        self._count += 1
        if self._count > WARN_AT_TRACES:
            return
        keys = dict(zip(arguments.names, _keys_with_values(arguments, program.converted)))
        for i, (name, key) in enumerate(keys.items()):
            if self._last and self._last.get(name) != key:
                is_array = i in program.positions and i not in program.converted
                advice = _SAME_SHAPES if is_array else _SAME_VALUES
                self._changes[f"argument {name!r} keeps changing. {advice}"] += 1
        self._last = keys
        if self._count == WARN_AT_TRACES:
            self._last = {}
            reason = max(self._changes, key=self._changes.__getitem__, default=_OTHER_REASON)
            warn(f"jit has traced {self._function_name} {self._count} times, because {reason}")


_SAME_SHAPES = "Each shape, dtype, layout and nesting needs its own trace: pad to a few sizes"
_SAME_VALUES = (
    "Each value needs its own trace, unless it is an array, or a float or NumPy scalar that the "
    "function never converts to a Python value"
)
_OTHER_REASON = "its arguments keep changing their nesting"


def warn(message: str) -> None:
    warnings.warn_explicit(message, RuntimeWarning, *user_line())

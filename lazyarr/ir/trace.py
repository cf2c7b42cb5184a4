"""What a thread knows while it records: the user's line, and the function being traced."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, ParamSpec, TypeVar

import numpy

from lazyarr.ir.errstate import (
    CALLERS,
    DEFAULT,
    IGNORED,
    SETTINGS,
    SILENT,
    UNCHANGED,
    Modes,
    current_modes,
)

_P = ParamSpec("_P")
_T = TypeVar("_T")

Origin = tuple[str, int]
"""A file name and a line number."""


class Line(tuple[str, int]):
    """The user's line, with the settings for floating-point errors that hold there."""

    modes = CALLERS
    operation: str | None = None
    """NumPy's name for what it does, if that is recorded as other functions."""


class Derived(Line):
    """The user's line, for a node of its derivative. A NaN made there may yet be masked."""

    modes = IGNORED


class EagerChoice(Line):
    """The line of the user's own `where`, for which Python computes both arms in full."""


def modes_of(origin: Origin) -> Modes:
    return origin.modes if isinstance(origin, Line) else CALLERS


def known_as(operation: str, origin: Origin) -> Origin:
    """Return the origin for a node that stands for another of NumPy's functions."""
    if isinstance(origin, Line):
        line = type(origin)(origin)
        line.modes = origin.modes
    else:
        line = Line(origin)
    line.operation = operation
    return line


def under(origin: Origin, modes: Modes, kind: type[Line] = Line) -> Origin:
    line = kind(origin)
    line.modes = modes
    return line


# NumPy's own code is not the user's either: it hands their calls on to us.
_NOT_THE_USERS = tuple(
    os.path.dirname(file) + os.sep for file in (os.path.dirname(__file__), numpy.__file__)
)


@dataclass(eq=False)
class Trace:
    """One run of a user's function on parameters, which have a shape and dtype but no value."""

    name: str
    """The transform that is tracing, for messages."""
    start: int
    """Nodes with a lower serial were recorded before the trace began."""
    closed: bool = False
    skips_effects: bool = False
    """Whether capture may leave the effects out, since the function will be run for them."""
    has_skipped: bool = False
    eager: bool = False
    """Whether it is differentiating at known values, so that Python may branch on them."""
    operations: int = 0
    """How many times an array has been made or written."""
    stand_ins: dict[Any, Callable[[], Any]] = field(default_factory=dict)
    """For each parameter that may be converted to a Python value: how to get a node of it."""
    twins: dict[Any, Any] = field(default_factory=dict)
    """For some of its nodes, the same node as computed from those values."""
    refusals: list[NeedsValue] | None = None
    """While a transform runs the user's own code: the values that were asked for in vain."""
    guess_truth: Callable[[Any], bool] | None = None
    """While a library's code runs: answers `bool(array)`, and has each run check the answer."""
    before_write: Callable[[Any], None] | None = None
    """Told of each cell that is about to be written, in place of the refusal of outer cells."""


class NeedsValue(ValueError):
    """Python asked for the values of an array that is being traced, and cannot have them."""

    def __init__(self, message: str, action: str = "") -> None:
        super().__init__(message)
        self.action = action
        """What asked, such as "bool()"."""
        if recording.trace is not None and recording.trace.refusals is not None:
            recording.trace.refusals.append(self)


class _Recording(threading.local):
    """The trace context: all that a thread knows while it records."""

    trace: Trace | None = None
    origin: Origin | None = None
    """The line to blame, if it is not the one that the user's code is at."""
    modes: Modes | None = None
    """The settings for floating-point errors during capture, which leaves NumPy's own alone."""
    operands: dict[Hashable, Any] | None = None
    """The latest snapshot of each NumPy array that the outermost trace has used."""
    in_custom_rule: bool = False
    """Whether a derivative rule is being traced. Tracing the rules of the functions that it calls
    is put off, since it may call its own."""


recording = _Recording()


def user_line() -> Origin:
    """Return the line to blame for what is being recorded now."""
    if recording.origin is not None:
        return recording.origin
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        filename = frame.f_code.co_filename
        if not filename.startswith(_NOT_THE_USERS):
            is_usual = recording.modes is None and SETTINGS.get() is UNCHANGED  # saves a call
            return (filename, frame.f_lineno) if is_usual else located(filename, frame.f_lineno)
        frame = frame.f_back
    return "<unknown>", 0


def located(filename: str, line: int) -> Origin:
    """Return an origin with the settings that hold now. NumPy's defaults need no record."""
    modes = recording.modes or (CALLERS if SETTINGS.get() is UNCHANGED else current_modes())
    is_usual = modes is CALLERS or modes is DEFAULT
    return (filename, line) if is_usual else under((filename, line), modes)


Position = Origin | tuple[CodeType, int]
"""An origin, or the code and the offset of an instruction, which are quicker to find."""


def user_position(depth: int) -> Position:
    """Like `user_line`, for a caller that knows the user's code to be `depth` or more frames up."""
    try:
        frame = sys._getframe(depth)
        while frame.f_code.co_filename.startswith(_NOT_THE_USERS):
            frame = frame.f_back  # type: ignore[assignment]
    except (ValueError, AttributeError):  # the stack ran out
        return user_line()
    return frame.f_code, frame.f_lasti


def origin_at(position: Position) -> Origin:
    code, offset = position
    if isinstance(code, str):
        return code, offset
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return code.co_filename, next(lines, None) or code.co_firstlineno


@contextmanager
def blaming(origin: Origin | None) -> Iterator[None]:
    """Give `origin` to the nodes made inside. A loop may reassign `recording.origin` within."""
    previous, recording.origin = recording.origin, origin
    try:
        yield
    finally:
        recording.origin = previous


class quietly:
    """Record nodes that report no floating-point error, like Python's numbers or a C library."""

    def __enter__(self) -> None:
        self._origin, recording.origin = recording.origin, under(user_line(), IGNORED)
        self._settings = SETTINGS.set(SILENT)  # for small work, which is done at once

    def __exit__(self, *exception: object) -> None:
        recording.origin = self._origin
        SETTINGS.reset(self._settings)


def quiet(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Record all of `function` quietly. A frame of `contextlib` would pass for the user's."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        with quietly():
            return function(*args, **kwargs)

    return call


def format_origin(origin: Origin) -> str:
    return f"{origin[0]}:{origin[1]}"


def name_the_line(error: BaseException, origin: Origin) -> None:
    """Add the line that recorded the failing operation to `error`, keeping its type."""
    where = f"recorded at {format_origin(origin)}"
    if len(error.args) != 1 or not isinstance(error.args[0], str):
        error.add_note(where)
    elif "(recorded at " not in error.args[0]:
        error.args = (f"{error.args[0]} ({where})",)

"""Judges a compiled run of a random program by plain Python's, also when a signal comes."""

import contextlib
import itertools
import linecache
import math
import signal
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from lazyarr.cpu.routine import control, handover
from lazyarr.jitting import attended, length_graphs
from lazyarr.routine import work
from lazyarr.runtime.compile import GraphCache

events = set()
"""What the latest programs have met, for the fuzzing script to count."""


class Outcome(NamedTuple):
    result: object
    error: type | None
    warned: set
    """The kinds of floating-point warning."""
    owed: set
    """Those from a line that names `risk`. Programs use its value, while others may be dead."""


class Run(NamedTuple):
    """A program with fresh arguments, ready to be called once."""

    call: Callable
    state: Callable
    """Returns a flat list of all that a signal handler could look at."""
    change: Callable
    """Sets an attribute that the program reads."""


def outcome(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".* encountered in", RuntimeWarning)
        try:
            result, error = function(*arguments), None
        except Exception as raised:
            result, error = raised, type(raised)
    places = {(str(x.message), x.filename, x.lineno) for x in caught}
    kinds = [
        (message.partition(" encountered")[0], linecache.getline(filename, line))
        for message, filename, line in places
        if " encountered in" in message
    ]
    owed = {kind for kind, line in kinds if ("risk[" if error else "risk") in line}
    return Outcome(result, error, {kind for kind, _ in kinds}, owed)


def assert_same_ending(found, expected):
    """Both must raise the same type of exception, or none, and give NumPy's kinds of warning."""
    if found.error is not expected.error:
        cause = found.result if found.error else None
        raise AssertionError(f"raised {found.error}, not {expected.error}") from cause
    assert found.warned <= expected.warned, f"NumPy gives no {found.warned - expected.warned}"
    assert expected.owed <= found.warned, f"no warning of {expected.owed - found.warned}"
    if expected.error:
        events.add("raised")
    if expected.owed:
        events.add("warned")


def stretched(x, extra):
    """Return a new array like `x`, with each axis longer than 2 longer by `extra`."""
    if not isinstance(x, np.ndarray):
        return x
    return np.resize(x, [max(n + extra, 2) if n > 2 else n for n in x.shape])


def some_stretches(rng, share=0.3):
    """Most programs get none. The others meet two other lengths before their own."""
    return rng.sample([-2, -1, 1, 2, 4, 6], 2) if rng.random() < share else []


@contextlib.contextmanager
def after_other_lengths(call, stretches):
    """First make calls with other lengths, so that the one inside may get their trace and plan."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(length_graphs, "TINY", 2)
        for extra in stretches:
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
                call(extra)
        events.update(["stretched"] * bool(stretches))
        yield


class Signal(NamedTuple):
    """What a handler does, and at which pause. Tiny loops pause after each `work`."""

    action: str
    pause: int
    work: int

    def handle(self, run):
        if self.action == "raise":
            raise TimeoutError
        if self.action == "change":
            run.change()


def some_signal(rng, share=0.2):
    """Most programs get none, and so have the very machine code that users get."""
    if rng.random() >= share:
        return None
    action = rng.choice(["look", "raise", "change"])
    return Signal(action, rng.choice([0, 0, 1, 1, 2, 3, 6]), rng.choice([0, 0, 0, 30, 300]))


@contextlib.contextmanager
def _tripping(planned, handler):
    pause, pauses = attended.Attendance.pause, itertools.count()

    def tripping(attendance, checkpoint):
        if next(pauses) == planned.pause:
            signal.raise_signal(signal.SIGTERM)
        pause(attendance, checkpoint)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attended.Attendance, "pause", tripping)
        for name in ("_SECONDS_BETWEEN_PAUSES", "_PATIENCE_SECONDS"):
            patch.setattr(attended, name, math.inf)
        patch.setattr(work, "BRIEF", 0)
        patch.setattr(handover, "_WORK_BETWEEN_PAUSES", planned.work)
        for name in ("_BATCH_WORK", "_SHARED_BATCH_WORK"):
            patch.setattr(control, name, planned.work)
        patch.setattr(GraphCache, "add", lambda *_: None)  # later tests must not meet these plans
        outer = signal.signal(signal.SIGTERM, handler)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, outer)


def _is_near(x, y):
    if type(x) is not type(y):
        return False
    if not isinstance(x, np.ndarray | np.floating | float):
        return x == y
    x, y = np.asarray(x), np.asarray(y)
    if x.shape != y.shape or x.tobytes() == y.tobytes():
        return x.shape == y.shape
    with np.errstate(all="ignore"):
        return not (abs(x - y) > 1e-7 * (1 + abs(y))).any() and (np.isnan(x) == np.isnan(y)).all()


def _handled_in_python(run, planned, seen, skipped, at_loops):
    """Handle the signal at a line where the state is `seen`, but for the first `skipped` such.

    Return the outcome, or None if there is no such line.
    """
    left = skipped + 1

    def trace(frame, event, _):
        nonlocal left
        filename = frame.f_code.co_filename
        if not left or not filename.startswith("<program"):
            return None
        line = linecache.getline(filename, frame.f_lineno or 0).lstrip()
        if event in ("line", "return") and line.startswith(("for ", "while ")) == at_loops:
            state = run.state()
            if len(state) == len(seen) and all(map(_is_near, state, seen)):
                left -= 1
                if not left:
                    planned.handle(run)
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        found = outcome(run.call)
    finally:
        sys.settrace(outer)
    return None if left else found


def compare(compiled, make_plain, assert_same, planned=None):
    """Compare a `Run` with a plain one, by `assert_same(results, runs)` with ours first in each.

    If a signal comes, Python must pass through the state that its handler sees, and end alike
    when the handler runs there. The source must come from `tests.sources`.
    """
    seen = []

    def handler(*_):
        seen.append([x.copy() if isinstance(x, np.ndarray) else x for x in compiled.state()])
        planned.handle(compiled)

    def check(plain, expected):
        assert_same_ending(found, expected)
        results = [None if x.error else x.result for x in (found, expected)]
        assert_same(results, (compiled, plain))

    with _tripping(planned, handler) if planned else contextlib.nullcontext():
        found = outcome(compiled.call)
    if not seen:
        check(plain := make_plain(), outcome(plain.call))
        return
    events.add("signalled")
    (state,), difference = seen, None
    for at_loops in (True, False):  # the likely lines first
        for skipped in itertools.count():
            plain = make_plain()
            if not (expected := _handled_in_python(plain, planned, state, skipped, at_loops)):
                break
            try:
                check(plain, expected)
                return
            except AssertionError as error:
                difference = difference or error
    problem = "it ends otherwise" if difference else "Python never has the state that it sees"
    raise AssertionError(f"{planned}: {problem}") from difference


@contextlib.contextmanager
def showing(*notes):
    """Add a program's source to whatever goes wrong inside."""
    try:
        yield
    except Exception as error:
        error.add_note("\n".join(map(str, notes)))
        raise

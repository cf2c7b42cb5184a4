"""Where a program's time goes, by line. Sampling changes none of the program's decisions."""

import _signal  # type: ignore[import-not-found]
import _thread
import collections
import contextlib
import linecache
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from lazyarr.capture.source.ownership import OUR_FOLDER, is_users_file
from lazyarr.ir.equality import exact_equality
from lazyarr.jitting.regions import findings, policy
from lazyarr.jitting.regions.findings import Lines
from lazyarr.jitting.regions.region import Region
from lazyarr.runtime import signals

_PERIOD, _SILENCE = 0.002, 0.012
_ROWS, _EXPLAINED, _LEAST_SHARE, _HOT_SHARE = 10, 4, 0.01, 0.03
_OURS = {"compiling": "capturing and compiling", "watching": "counting and deciding"}
_ADVICE = {
    findings.PRINTS: "print outside the loop, or under an `if` that seldom holds",
    "it formats": "format outside the loop, or under an `if` that seldom holds",
    "it calls": "if that call is brief, move it out of the loop or under an `if` that seldom holds",
    "recursi": "write it as a loop",
    policy.TOO_SMALL: "work on whole arrays, or let a loop around it compile",
    policy.KEEPS_CHANGING: "keep shapes and types fixed, as by padding to a few sizes",
    policy.OUT_OF_BUDGET: "put `@lazyarr.jit` on its function",
}
_UNSEEN = "it runs once, has little arithmetic, or is called where lazyarr does not watch"


@exact_equality
class Activity(NamedTuple):
    doing: str
    lines: Lines | None = None
    callers: tuple[tuple[str, int], ...] = ()
    """The line itself, and then those of the calls that led to it."""


def _place(frame: FrameType) -> Activity | None:
    """Return what a thread is doing, from its innermost frame."""
    if frame.f_lasti <= 2 and frame.f_back:  # Python has only now looked for signals
        frame = frame.f_back
    lines: list[tuple[str, int]] = []
    doing = "plain"
    for each, line in traceback.walk_stack(frame):
        code, is_innermost = each.f_code, not lines
        if code is Region.compile.__code__ or code.co_name in ("executable_for", "capture_call"):
            return Activity("compiling")
        if code is Region.run.__code__ and is_innermost:
            return Activity("compiled", each.f_locals["self"].span)
        if code.co_filename.startswith(OUR_FOLDER + "jitting") and is_innermost:
            doing = "watching" if "regions" in code.co_filename else "compiled"
        elif code.co_filename.startswith("<frozen importlib") and doing == "plain":
            doing = "importing" if is_innermost else "imported"
        elif line and _is_shown(code.co_filename):
            lines.append((code.co_filename, line))
            if doing == "watching":
                return Activity(doing)
    if not lines:
        return None
    doing = "importing" if doing == "imported" else doing
    return Activity(doing, Lines(*lines[0], lines[0][1]), tuple(lines))


def _is_shown(filename: str) -> bool:
    """A library's line is shown only if its file has been judged, and otherwise its caller's."""
    is_judged = not is_users_file(filename) and findings.knows(filename)
    return is_judged or (is_users_file(filename) and bool(linecache.getline(filename, 1)))


class _Profile:
    """A thread gets its turn where the GIL is released, and would blame those lines. So a timer's
    signal takes the samples, and the thread only while the program waits or is in native code."""

    def __init__(self) -> None:
        self.seconds: dict[Activity, float] = collections.defaultdict(float)
        self._last = self._signalled = time.perf_counter()
        self._is_busy = False
        self.stopped, self.finished = threading.Event(), threading.Event()

    def _note(self, frame: FrameType | None) -> None:
        if frame is not None and not self._is_busy:
            self._is_busy, spent = True, time.perf_counter() - self._last
            try:
                if place := _place(frame):
                    self.seconds[place] += spent
            finally:
                self._last, self._is_busy = time.perf_counter(), False

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        with contextlib.suppress(RecursionError):
            self._note(frame)
        self._signalled = self._last

    def watch(self, thread: int) -> None:
        try:
            while not self.stopped.wait(2 * _PERIOD):
                if time.perf_counter() - self._signalled > _SILENCE:
                    self._note(sys._current_frames().get(thread))
        finally:
            self.finished.set()


@contextlib.contextmanager
def _timer(profile: _Profile) -> Iterator[None]:
    if not hasattr(_signal, "SIGPROF") or threading.current_thread() is not threading.main_thread():
        yield
        return
    signals.HELD.remove(_signal.SIGPROF)
    previous = _signal.signal(_signal.SIGPROF, profile.on_signal)
    _signal.siginterrupt(_signal.SIGPROF, False)
    _signal.setitimer(_signal.ITIMER_PROF, _PERIOD, _PERIOD)
    try:
        yield
    finally:
        _signal.setitimer(_signal.ITIMER_PROF, 0)
        _signal.signal(_signal.SIGPROF, previous)
        signals.HELD.append(_signal.SIGPROF)


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Sample this thread, and print the report to stderr at the end."""
    profile, process = _Profile(), os.getpid()
    # The program's `threading` does not list this one.
    _thread.start_new_thread(profile.watch, (threading.get_ident(),))
    try:
        with _timer(profile):
            yield
    finally:
        if os.getpid() == process:
            profile.stopped.set()
            profile.finished.wait()
            print(format_report(profile.seconds), file=sys.stderr)


def _where(filename: str, first: int, last: int = 0) -> str:
    return f"{os.path.basename(filename)}:{first}" + f"-{last}" * (last > first)


def _explained(callers: tuple[tuple[str, int], ...]) -> list[str]:
    """Say what has kept a line plain: the nearest break around it, or else the policy's reason."""
    problem = next(filter(None, map(findings.obstacle_at, callers)), None)
    own = findings.reason_for(callers[0])
    is_own_break = problem is not None and problem.origin == callers[0]
    reasons = [own] * bool(own and not is_own_break)
    if problem is not None:
        where = "" if is_own_break else f"the code around it breaks at {_where(*problem.origin)}: "
        reasons.append(where + problem.reason)
    why = "; ".join(map(str, reasons)) or next(filter(None, map(findings.reason_for, callers)), "")
    advice = [text for key, text in _ADVICE.items() if key in why]
    return [f"why: {why or _UNSEEN}", *(f"change: {text}" for text in advice[:1])]


def format_report(seconds: dict[Activity, float]) -> str:
    total = sum(seconds.values())
    by_kind: dict[str, float] = collections.defaultdict(float)
    by_line: dict[tuple[Lines, str], float] = collections.defaultdict(float)
    callers = {}
    for place, spent in sorted(seconds.items(), key=lambda row: row[1]):
        by_kind[place.doing] += spent
        if place.lines is not None and place.doing != "importing":
            by_line[place.lines, place.doing] += spent
            callers[place.lines] = place.callers
    program = ", ".join(f"{by_kind[x]:.2f} s {x}" for x in ("compiled", "plain", "importing"))
    ours = ", ".join(f"{by_kind[x]:.2f} s {text}" for x, text in _OURS.items())
    rows, explained = [f"lazyarr: {total:.2f} s", f"  program: {program}", f"  lazyarr: {ours}"], 0
    before: list[str] = []
    for (lines, doing), spent in sorted(by_line.items(), key=lambda row: -row[1])[:_ROWS]:
        if spent < _LEAST_SHARE * total:
            break
        text = linecache.getline(lines.filename, lines.first).strip()[:52]
        rows.append(
            f"{spent:6.2f} s {spent / total:4.0%}  {doing:<8}  {_where(*lines):<22}  {text}"
        )
        if doing == "plain" and spent >= _HOT_SHARE * total and explained < _EXPLAINED:
            why = [f"{'':15}{row}" for row in _explained(callers[lines])]
            rows += why if why != before else [f"{'':15}why: as above"]
            explained, before = explained + (why != before), why
    return "\n".join(rows)

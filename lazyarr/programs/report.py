"""Where a program's time goes, by line. A thread samples it, so the program decides as ever."""

import _thread
import collections
import contextlib
import linecache
import os
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.trace import Origin
from lazyarr.jitting.regions import callees, findings
from lazyarr.jitting.regions.findings import Lines
from lazyarr.jitting.regions.region import Region

_PERIOD = 0.002
_ROWS, _LEAST_SHARE, _HOT_SHARE = 25, 0.005, 0.03
_DOING = {Region.run.__code__: "compiled", Region.compile.__code__: "compiling"}
_ADVICE = {
    "it prints": "print outside the loop, or only every so many steps",
    "it formats": "format outside the loop, or only every so many steps",
    "it calls": "keep that call on a line of its own, so that the lines around it compile",
    "it works on": "take NumPy arrays or numbers out of it before the loop",
    "it is recursive": "write it as a loop",
    "it is too small": "let the loop around it compile, or work on whole arrays",
    "it has not run": "nothing: a longer run compiles it",
    "its time goes": "nothing",
}


@exact_equality
class ProfiledLine(NamedTuple):
    lines: Lines
    doing: str
    callers: tuple[Origin, ...] = ()


def _place(frame: FrameType | None) -> ProfiledLine | None:
    """Return what a thread is doing, from its innermost frame."""
    lines: list[Origin] = []
    is_importing = is_compiling = False
    while frame is not None:
        code = frame.f_code
        is_compiling |= code.co_name == "executable_for"  # a trace's first run makes its code
        if code in _DOING:
            return ProfiledLine(
                frame.f_locals["self"].span, "compiling" if is_compiling else _DOING[code]
            )
        if callees.is_users_file(code.co_filename) and linecache.getline(code.co_filename, 1):
            lines.append((code.co_filename, frame.f_lineno or 0))
        is_importing |= not lines and code.co_filename.startswith("<frozen importlib")
        frame = frame.f_back
    if not lines:
        return None
    span = Lines(*lines[0], lines[0][1])
    return ProfiledLine(span, "importing" if is_importing else "plain", tuple(lines))


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Sample this thread, and print the report to stderr at the end."""
    seconds: dict[ProfiledLine, float] = collections.defaultdict(float)
    watched, process = threading.get_ident(), os.getpid()
    stopped, finished = threading.Event(), threading.Event()

    def sample() -> None:
        before = time.perf_counter()
        try:
            while not stopped.wait(_PERIOD):
                place, now = _place(sys._current_frames().get(watched)), time.perf_counter()
                if place is not None:
                    seconds[place] += now - before
                before = now
        finally:
            finished.set()

    _thread.start_new_thread(sample, ())  # which the program's `threading` does not list
    try:
        yield
    finally:
        if os.getpid() == process:
            stopped.set()
            finished.wait()
            print(format_report(seconds), file=sys.stderr)


def format_report(seconds: dict[ProfiledLine, float]) -> str:
    total = sum(seconds.values())
    by_kind: dict[str, float] = dict.fromkeys(("compiled", "compiling", "plain"), 0.0)
    by_line: dict[tuple[Lines, str], float] = collections.defaultdict(float)
    reasons: dict[Lines, str] = {}
    for (lines, doing, callers), spent in seconds.items():
        by_kind[doing] = by_kind.get(doing, 0.0) + spent
        by_line[lines, doing] += spent
        if reason := next(filter(None, map(findings.reason_for, callers)), None):
            reasons.setdefault(lines, reason)
    summary = ", ".join(f"{spent:.2f} s {doing}" for doing, spent in by_kind.items())
    rows = [f"lazyarr: {total:.2f} s, of which {summary}"]
    for (lines, doing), spent in sorted(by_line.items(), key=lambda row: -row[1])[:_ROWS]:
        if spent < _LEAST_SHARE * total:
            break
        last = f"-{lines.last}" if lines.last > lines.first else ""
        where = f"{os.path.basename(lines.filename)}:{lines.first}{last}"
        text = linecache.getline(lines.filename, lines.first).strip()[:60]
        rows.append(f"{spent:7.2f} s {spent / total:4.0%}  {doing:<9}  {where:<24}  {text}")
        if doing == "plain" and spent >= _HOT_SHARE * total:
            reason = reasons.get(
                lines, "it runs in a class body, an import or a library's callback"
            )
            rows.append(f"{'':16}why: {reason}")
            rows += [f"{'':16}change: {x}" for key, x in _ADVICE.items() if key in reason][:1]
    return "\n".join(rows)

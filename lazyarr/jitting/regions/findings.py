"""What running has shown about the user's statements. Estimates and reports read it."""

import ast
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.trace import Origin


@exact_equality
class Break(NamedTuple):
    """A line that cannot be compiled."""

    origin: Origin
    reason: str
    is_sure: bool = False
    """Whether it has an effect outside the program, and every call gets there."""


class Failure:
    """A break that capture has met, and the lines of the calls that led to it."""

    def __init__(self, problem: Break, callers: Sequence[Origin] = ()) -> None:
        self.problem, self.callers = problem, callers

    def statement_among(self, filename: str, block: Sequence[ast.stmt]) -> ast.stmt | None:
        for file, line in (*self.callers, self.problem.origin):
            for node in block:
                if file == filename and node.lineno <= line <= (node.end_lineno or 0):
                    return node
        return None


@exact_equality
class Lines(NamedTuple):
    filename: str
    first: int
    last: int


steps: WeakKeyDictionary[ast.stmt, float] = WeakKeyDictionary()
"""About how many steps each loop takes."""
breaks: WeakKeyDictionary[ast.stmt, Break] = WeakKeyDictionary()
"""The statements at which a capture has failed."""
broken_lines: dict[Origin, Break] = {}
"""The very lines that have failed it, which the regions of other callers would meet too."""
compiled: WeakSet[ast.stmt] = WeakSet()
reasons: dict[Lines, str] = {}
"""Why some lines were left plain, when they were last looked at."""


def span_of(filename: str, first: ast.stmt, last: ast.stmt) -> Lines:
    return Lines(filename, first.lineno, last.end_lineno or last.lineno)


def note_break(problem: Break) -> None:
    filename, line = problem.origin
    reasons[Lines(filename, line, line)] = problem.reason


def reason_for(origin: Origin) -> str | None:
    """Return the reason given for the fewest lines that include this one."""
    filename, line = origin
    spans = [s for s in list(reasons) if s.filename == filename and s.first <= line <= s.last]
    return reasons[min(spans, key=lambda s: s.last - s.first)] if spans else None

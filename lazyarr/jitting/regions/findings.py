"""What running has shown about the user's statements. Sites and reports read it."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from lazyarr.ir.equality import exact_equality

if TYPE_CHECKING:
    from lazyarr.ir.trace import Origin

T = TypeVar("T")
PRINTS = "it prints"


@exact_equality
class Break(NamedTuple):
    """A line that cannot be compiled."""

    origin: Origin
    reason: str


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


breaks: WeakKeyDictionary[ast.stmt, Break] = WeakKeyDictionary()
"""The statements at which a capture has failed."""
broken_lines: dict[str, dict[int, Break]] = {}
"""By file, the lines that any other region would fail at too."""
compiled: WeakSet[ast.stmt] = WeakSet()
reasons: dict[Lines, str] = {}
"""Why the policy has left some lines plain, when they were last looked at."""
obstacles: dict[Lines, Break] = {}
"""The breaks that keep some lines from being one region."""


def span_of(filename: str, first: ast.stmt, last: ast.stmt) -> Lines:
    return Lines(filename, first.lineno, last.end_lineno or last.lineno)


def note_broken_line(origin: Origin, problem: Break) -> None:
    broken_lines.setdefault(origin[0], {})[origin[1]] = problem


def break_in(filename: str, node: ast.stmt) -> Break | None:
    """Return a break that a statement is known to hold."""
    lines = range(node.lineno, (node.end_lineno or 0) + 1)
    known = broken_lines.get(filename, {})
    return breaks.get(node) or next((known[x] for x in list(known) if x in lines), None)


def knows(filename: str) -> bool:
    return any(span.filename == filename for span in (*reasons, *obstacles))


def _innermost(found: dict[Lines, T], origin: Origin) -> T | None:
    filename, line = origin
    spans = [s for s in list(found) if s.filename == filename and s.first <= line <= s.last]
    return found[min(spans, key=lambda s: s.last - s.first)] if spans else None


def reason_for(origin: Origin) -> str | None:
    return _innermost(reasons, origin)


def obstacle_at(origin: Origin) -> Break | None:
    return broken_lines.get(origin[0], {}).get(origin[1]) or _innermost(obstacles, origin)

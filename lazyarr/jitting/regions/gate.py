"""Whether a jitted function gets another trace, and when its calls go straight to Python."""

import types
from typing import Any

from lazyarr.capture.source import syntax
from lazyarr.jitting.regions import policy
from lazyarr.jitting.regions.findings import PRINTS, Break
from lazyarr.jitting.regions.outline import printing_line
from lazyarr.jitting.regions.twins import Twin, twin_of, unwrapped

_FREE = 300_000_000
"""What `jit` spends on a function's traces before it asks them to repay."""


def _twin(callee: Any) -> Twin | None:
    function = unwrapped(callee)[0]
    return twin_of(function) if type(function) is types.FunctionType else None


class Gate:
    """Counts what a function's captures have cost, and what its plain calls have missed."""

    def __init__(self, callee: Any) -> None:
        self._twin = _twin(callee)
        self._spent = self._missed_before = 0.0
        self._paid_for = 0

    def admits(self, statements: int, nodes: int) -> bool:
        """Judge one more capture, by the size of the last."""
        cost = policy.TRACE + statements * policy.PER_STATEMENT + nodes * policy.PER_NODE
        missed = self._twin.missed if self._twin else 0.0
        if self._spent + cost > _FREE:
            benefit = policy.DECORATED_EAGERNESS * policy.SAVED * (missed - self._missed_before)
            if benefit < cost * 2**self._paid_for:
                return False
            self._paid_for += 1
        self._spent, self._missed_before = self._spent + cost, missed
        return True


def lend_rest(callee: Any) -> int:
    """Return how many calls of a function may run as it was written, with no guard checked."""
    twin = _twin(callee)
    return 32 if twin is None or (twin.is_settled and twin.code is None) else twin.lend_rest()


def sure_break(callee: Any) -> Break | None:
    """Return a line at which a function is sure to print."""
    function = unwrapped(callee)[0]
    if type(function) is not types.FunctionType or "print" in function.__globals__:
        return None
    definition = syntax.definition_of(function)
    line = printing_line(definition.body, is_sure=True) if definition else None
    return Break((function.__code__.co_filename, line), PRINTS) if line else None

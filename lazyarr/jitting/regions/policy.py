"""When to compile. It follows from code, shapes and counts, so each run decides the same."""

import collections
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.jitting.regions.estimate import Estimate, estimate_call
from lazyarr.jitting.regions.findings import Break

# Nanoseconds on a typical machine, like the estimates.
CALL = 12_000
"""Of fetching and checking a region's inputs, and storing its results."""
SMALL = 40_000
"""A call or a step that takes less has no part that could repay `CALL`."""
_PATIENCE = 6
"""For how many looks a loop of unknown length is suspected of being long."""
_BRIEF, _IN_VAIN = 1_000_000, 1_000_000_000
"""Watching slows a brief call or step, so that stops if no region has run for this long."""
LONG_STEP = 3_000_000
"""A loop of longer steps gains little more than its body would, which compiles in half the time."""
_TRACE = 20_000_000
"""What even the smallest trace costs."""
_START = 200_000_000
"""Of importing the compiler, which the first trace pays."""
_FREE = 400_000_000
"""What `jit` spends on a function's traces before it asks them to repay."""
PER_STATEMENT, PER_NODE = 500_000, 400_000
"""Of capturing a statement, and of planning and compiling a node."""
LEAST_BUDGET = 400_000_000
"""What a capture, and then its compilation, may always take."""
LEAST_SHARE = 0.25
"""The part of its time that compiling must save a region."""
EAGERNESS = 3.0
"""Code that has run for some time is taken to run this many times as long again."""
DECORATED_EAGERNESS = 16
"""The decorator says that a function will be called often, so a repeated call stands for many."""
_LOOK_EVERY = 40
"""How many times as long as an estimate took plain code runs, at least, before the next."""
_LARGE_BYTES = 1 << 20


class Progress:
    """How far a running loop has come."""

    done = total = 0
    """`total` is 0 if it is not known."""
    is_promising = False
    """Whether it may yet be compiled whole, which would waste any region made inside it."""


class _Running(threading.local):
    def __init__(self) -> None:
        self.loops: list[Progress] = []


running = _Running()


class _Process:
    start_cost = _START
    region_runs = 0
    compiles_everything = False
    """For tests, which want regions of tiny programs compiled at once."""


process = _Process()


class Account:
    """Sets what compiling would have saved some code against what it would cost.

    Estimating takes time too, so it is done only at some calls, and each look stands for the
    calls since the last. Shapes that keep changing are met at one look each, and earn nothing.
    """

    def __init__(self, eagerness: float = 1.0) -> None:
        self.wait = 0
        """The calls left before the next look."""
        self.looks = 0
        self.benefit = math.inf
        """What compiling was last expected to save."""
        self._eagerness = max(eagerness, EAGERNESS)
        self._interval = 1
        self._calls = self._shapes = self._streak = 0
        self._region_runs, self._idle = 0, 0.0
        self._seen: collections.Counter[int] = collections.Counter()
        self._tries: collections.Counter[int] = collections.Counter()
        self._loops: dict[Progress, int] = {}

    def postpone(self, estimate: Estimate) -> None:
        """Set the time of the next look."""
        least = _LOOK_EVERY * estimate.effort / max(estimate.work, 50)
        interval = 1 if not self.looks else min(max(2 * self._interval + 1, least), 8 * least + 1)
        if estimate.may_grow:
            interval = min(interval, 4 * self._interval)
        self.looks += 1
        is_idle, self._region_runs = self._region_runs == process.region_runs, process.region_runs
        self._idle = (self._idle + self._interval * estimate.work) * is_idle
        self._interval = int(interval)
        self.wait = self._interval - 1

    def is_small(self, estimate: Estimate) -> bool:
        """Return whether some code is best run as it was written, with nothing in it watched."""
        if process.compiles_everything or (estimate.is_open and self.looks < _PATIENCE):
            return False
        return estimate.work < (_BRIEF if self._idle > _IN_VAIN else SMALL)

    def objection(
        self, estimate: Estimate, overhead: float = CALL, loop: Progress | None = None
    ) -> str | None:
        """Take a look, and return why not to compile now. The calls may be the steps of `loop`."""
        ahead: float = 1 if loop is None else max(loop.total - loop.done, 1)
        calls, gain = self._interval, estimate.gain - overhead
        expected = self._expected_calls(calls)
        self._calls += calls
        self.postpone(estimate)
        tries = self._tries[estimate.shapes]
        if process.compiles_everything:
            self.wait = 0
            return "it keeps needing new traces" if tries > 3 else None
        if gain <= overhead / 2:
            is_library = estimate.work > SMALL
            return _IN_LIBRARIES if is_library else "it is too small to repay a compiled call"
        if estimate._replace(gain=gain).share < LEAST_SHARE:
            return _IN_LIBRARIES
        # A second trace of the same shapes usually makes a counter an input. More are suspect.
        cost = (_TRACE + estimate.cost) * 4 ** max(tries - 1, 0) * 1.5 ** self._tries.total()
        cost += process.start_cost
        share = self._seen[estimate.shapes] / max(self._seen.total(), 1)
        self._seen[estimate.shapes] += 1
        # Shapes often change only between the phases of a program.
        self._streak = self._streak + 1 if estimate.shapes == self._shapes else 0
        self._shapes, share = estimate.shapes, max(share, self._streak / (self._streak + 2))
        future = share * expected / 1.5 if tries < 2 else 0
        past = share * self._calls * self._eagerness
        if any(outer.is_promising and outer is not loop for outer in running.loops):
            ahead, past, future = ahead / 2, past / 3, 0
        self.benefit = gain * max(ahead, past, future)
        if self.benefit >= cost:
            return None
        if len(self._seen) > 4 and share < 0.25:
            return "the shapes of its arrays keep changing: pad them to a few fixed sizes"
        return "it has not run long enough to repay compiling"

    def _expected_calls(self, calls: int) -> float:
        """Extrapolate the calls since the last look to the ends of the loops around them."""
        before, self._loops = self._loops, {loop: loop.done for loop in running.loops}
        most, repeats = 0.0, 1.0
        for loop in running.loops:
            left = max(loop.total - loop.done, 0)
            if (steps := loop.done - before.get(loop, loop.done)) > 0:
                most = max(most, calls / steps * (left + (repeats - 1) * loop.total))
            repeats *= max(left / 2, 1)  # another step of an outer loop may have other shapes
        return most

    def spend(self, estimate: Estimate) -> None:
        """Note a capture, whether or not it has succeeded."""
        self._tries[estimate.shapes] += 1
        self._seen.clear()
        self._calls = self.wait = self.looks = process.start_cost = 0
        self._interval = 1


_IN_LIBRARIES = "its time goes to library calls, such as BLAS and sorts, which are compiled already"


class Gate:
    """Decides whether a jitted function that has a trace gets one more."""

    def __init__(self) -> None:
        self._ledger = Account(DECORATED_EAGERNESS)
        self._traces = 1

    def admits(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], *, has_broken: bool
    ) -> bool:
        ledger = self._ledger
        process.start_cost = 0
        ledger.wait -= 1
        is_large = any(type(x) is np.ndarray and x.nbytes >= _LARGE_BYTES for x in args)
        if ledger.wait >= 0 and not is_large:
            return False
        estimator = estimate_call(function, args, kwargs)
        estimate = estimator.total()
        if has_broken and estimator.problem is not None:
            ledger.postpone(estimate)
            return False
        if (self._traces + 1) * (_TRACE + estimate.cost) > _FREE:
            if ledger.objection(estimate, overhead=0) is not None:
                return False
            ledger.spend(estimate)
        self._traces += 1
        return True


def sure_break(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Break | None:
    """Return a line at which a call is sure to print values or open a file."""
    return next((x for x in estimate_call(function, args, kwargs).problems if x.is_sure), None)

"""When to compile. It follows from the counts of `meter.py`, so each run decides the same."""

import sys
import threading

from lazyarr.jitting.regions.meter import meter

# Nanoseconds on a typical machine, like the counts.
CALL = 12_000
"""Of fetching and checking a region's inputs, and storing its results."""
FINAL_CALL = 5_000
"""Of a region that ends its function, and so has no variables to store."""
SAVED = 0.75
"""The part of its counted arithmetic that compiling saves."""
LONG_STEP = 3_000_000
"""A loop of longer steps gains little more than its body would, which compiles in half the time."""
TRACE = 20_000_000
"""What even the smallest trace costs."""
PER_STATEMENT, PER_NODE = 350_000, 400_000
"""Of capturing a statement, and of planning and compiling a node."""
IN_LOOPS = 2
"""How many times as long a node takes to compile in a graph that has loops or branches."""
LEAST_BUDGET = 350_000_000
"""What a capture may always take."""
EAGERNESS = 3.0
"""Code that has run for some time is taken to run this many times as long again."""
DECORATED_EAGERNESS = 16.0
"""The decorator says that a function will be called often, so a repeated call stands for many."""
_PER_SYNTAX = 200_000
"""Of compiling a node of syntax, until a capture tells better."""
_MOST_TRIALS = 3
_IMPORT = 100_000_000
_STAKE, _LOSS_SHARE = 350_000_000, 0.08
"""What a process may lose: this much, or that part of its work if that is more."""
_PER_MODULE = 400_000
"""What the program has spent on each module that it has imported."""


class Progress:
    """How far a running loop has come."""

    done = total = 0
    """`total` is 0 if it is not known."""
    started = 0.0
    """The meter's work when it was entered."""
    step_work = 0.0
    """0 until a step has been measured."""
    is_promising = False
    """Whether it may yet be compiled whole, which would waste any region made inside it."""


class _Running(threading.local):
    trial_ends = 0.0
    """The work until which code runs plain under a trace that waits for its second call."""

    def __init__(self) -> None:
        self.loops: list[Progress] = []


running = _Running()


def work_ahead() -> tuple[float, float]:
    """Return the work that the running loops have yet to do, and when they began that work."""
    ahead, since = 0.0, meter.work
    for loop in reversed(running.loops):
        if (left := loop.total - loop.done - 1) > 0:
            # In its first step, the next may well have other shapes.
            step = loop.step_work or (meter.work - loop.started + ahead) / 2
            ahead, since = ahead + left * step, loop.started
    return ahead, since


class _Account:
    """What the process has spent on watching, importing and compiling, and has not won back."""

    compiles_everything = False
    """For tests, which want regions of tiny programs compiled at once."""
    region_runs = 0
    lost = 0.0
    import_cost = _IMPORT
    """Of the compiler, which the first capture pays."""
    _imports = 0.0

    def affords(self, cost: float, *, is_speculative: bool = False) -> bool:
        """Something speculative gets no stake, and only a small share of what has been saved."""
        if self.import_cost:  # later, the cache decides which modules there are
            self._imports = _PER_MODULE * len(sys.modules)
        earned = _LOSS_SHARE * (self._imports + meter.work + work_ahead()[0])
        saved = max(meter.saved, 0)
        allowed = earned + saved / 16 if is_speculative else max(earned, _STAKE) + saved / 2
        return self.compiles_everything or self.lost + cost <= allowed

    def pay_for_import(self) -> None:
        self.lost += self.import_cost
        self.import_cost = 0


process = _Account()

TOO_SMALL = "it is too small to repay a compiled call"
TOO_BRIEF = "its own arithmetic has been too little to repay compiling"
OUT_OF_BUDGET = "lazyarr has spent its budget on other code that did not compile"
KEEPS_CHANGING = "it keeps needing new traces, since shapes, types or constants change"
IN_LIBRARIES = (
    "its time goes to copies or library calls, such as BLAS and sorts, as it would compiled"
)


class Balance:
    """Sets what compiling would save some code against what that would cost."""

    def __init__(self, eagerness: float = EAGERNESS) -> None:
        self.eagerness = eagerness
        self.cost = 0.0
        """What its last capture says that compiling takes."""
        self.entering, self.reading = CALL, 0
        """What a compiled call takes: any, and for all that this one reads."""
        self.benefit = 0.0
        """What compiling was last expected to save."""
        self.debt = 0.0
        """The part of its last trace's cost that has not been won back."""
        self.capturing = 0.0
        """What its trace has taken to capture for the present call, or 0 if an earlier one did."""
        self.trials = 0
        """How many such traces it has had in a row."""
        self._wasted = 0
        self._traces = 0

    def objection(
        self, missed: float, since: float, extent: float, own_ahead: float = 0.0
    ) -> str | None:
        """Return why not to compile now.

        It has `missed` savings `since` that much work was done, and is sure of `own_ahead` more.
        Its code, with that of its callees, has `extent` nodes of syntax.
        """
        if self.trials:
            return None
        if process.compiles_everything:
            self.benefit = float("inf")
            return KEEPS_CHANGING if self._traces > 5 else None
        # A second trace usually makes a counter or a length an input. More are suspect.
        wasted = self._wasted + (self.debt > 0)
        cost = (self.cost or 2 * TRACE + _PER_SYNTAX * extent) * 4 ** max(wasted - 1, 0)
        cost += 1.25 * process.import_cost
        ahead, start = work_ahead()
        share = min(missed / max(meter.work - min(since, start), 1), 1)
        self.benefit = max(own_ahead, share * ahead, self.eagerness * missed)
        steps = (x.step_work or meter.work - x.started for x in running.loops if x.is_promising)
        if meter.work < running.trial_ends or any(x + own_ahead < LONG_STEP for x in steps):
            self.benefit = missed
        if self.benefit < cost:
            return KEEPS_CHANGING if wasted > 1 else TOO_BRIEF
        at_risk = max(self.debt, 0) / 2 + process.import_cost + min(cost / 3, _STAKE / 3)
        return None if process.affords(at_risk) else OUT_OF_BUDGET

    def saving(self, gain: float) -> float:
        """Return what a compiled call saves, in place of this much arithmetic."""
        return SAVED * gain - self.entering - self.reading

    def waits_for_trial(self, gain: float) -> bool:
        """Return whether a trace must show that it serves a second call before it is compiled.

        A first capture fixes every length and integer, and a second frees those that change.
        """
        if not self.capturing or gain > self.cost / 8 or process.compiles_everything:
            self.trials = 0
            return False
        self.trials += 1
        process.lost += self.capturing * (self.trials > 1)  # as much as the one before
        if self.trials > _MOST_TRIALS:
            self.trials, self._wasted = 0, self._wasted + 3
        else:
            running.trial_ends = meter.work + 1.5 * gain * meter.weight
        return True

    def write_off(self) -> None:
        """Give up the last trace's debt, since another is needed."""
        self._wasted += self.debt > 0
        process.lost += max(self.debt, 0) / 2
        self.debt = 0.0

    def invest(self) -> None:
        self.write_off()
        self._traces += 1
        meter.traces += 1
        self.debt = self.cost
        process.lost += self.cost / 2  # the rest is due only if the trace is replaced too soon

    def earn(self, gain: float, work: float) -> None:
        """Note a compiled run, in place of plain code that would have had these counts."""
        saved = self.saving(gain)
        self.debt -= saved
        process.region_runs += 1
        meter.saved += saved
        meter.work += work * meter.weight
        meter.gain += (
            self.entering + self.reading
        ) * meter.weight  # which a larger region would save

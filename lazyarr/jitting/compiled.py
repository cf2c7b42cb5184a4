"""A call that either runs compiled, or is declined without any effect."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lazyarr import on_demand
from lazyarr.capture.captured import Broken
from lazyarr.capture.context import CannotCapture, Experience, WrongGuess
from lazyarr.capture.entry import capture_call
from lazyarr.ir.facts import at_any_depth
from lazyarr.jitting.declined import MISS, Declined
from lazyarr.jitting.parameters import Parameters
from lazyarr.jitting.program import Program, is_lazy_array
from lazyarr.jitting.traces import (
    Entry,
    GuardedTrace,
    History,
    Refusal,
    Traces,
)
from lazyarr.jitting.turns import in_turn
from lazyarr.runtime import signals
from lazyarr.runtime.compile import without_collection

if TYPE_CHECKING:
    from lazyarr.jitting.regions import Gate

_MAX_BREAKS = 8
"""After this many captures in a row have broken, no more are tried."""
_MAX_GUESSES = 24
_WORTH_UNROLLING = 10_000
"""Statements. More would take many seconds to compile, for little gain."""
_FEW_NODES = 100
REGIONS = "lazyarr.jitting.regions"
"""Imported on demand: a function that is compiled whole never needs it."""


class Compiled:
    """The traces of one function.

    The quick way to call it is `latest(args, kwargs)`, and then `resolve` if that is `Declined`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Parameters | None = None,
        *,
        is_thrifty: bool = False,
    ) -> None:
        """With `is_thrifty`, a call is declined if another trace is unlikely to repay."""
        self.function = function
        self._is_thrifty = is_thrifty
        self._gate: Gate | None = None
        self.name: str = getattr(function, "__qualname__", type(function).__name__)
        self.parameters = parameters or Parameters(function, (), ())
        self.latest: Entry = lambda args, kwargs: MISS
        self.history = History(self.name)
        self._experience = (
            Experience(max_statements=_WORTH_UNROLLING, is_thrifty=True)
            if is_thrifty
            else Experience()
        )
        self._traces, self._capturing = Traces(), threading.RLock()
        self._breaks: list[Declined] = []
        self._nodes = 0
        """Of the last capture."""
        self._is_owed = False
        """Whether a trace has guessed wrong, and none has been made in its place yet."""

    def __call__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        result = self.latest(args, kwargs)
        return self.resolve(args, kwargs, result) if type(result) is Declined else result

    def resolve(self, args: Sequence[Any], kwargs: dict[str, Any], outcome: Any) -> Any:
        """Go on after `latest` has declined: try other traces, capture, or give up."""
        for _ in range(_MAX_GUESSES):
            if outcome is MISS:
                outcome = self._search(args, kwargs)
            if type(outcome) is not Declined or outcome.program is None:
                return outcome
            if not isinstance(outcome.error, WrongGuess):
                return outcome
            self._experience.misses[_first_line(outcome.error)] += 1
            self._traces.remove(outcome.program)
            self.latest, self._is_owed = (lambda args, kwargs: MISS), True
            if outcome.rest is not None:
                return outcome
            outcome = MISS
        return Declined(CannotCapture("its guesses at lengths and types keep failing"))

    def _search(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        trace = None
        while trace is None:
            for known in (tried := self._traces.candidates(args)):
                if (outcome := known.call(args, kwargs)) is not MISS:
                    self.latest = known.call
                    return outcome
            with in_turn(self._capturing), signals.unswallowed():
                if self._traces.candidates(args) != tried:
                    continue
                has_given_up = self._is_thrifty and len(self._breaks) >= _MAX_BREAKS
                if has_given_up and self._breaks[-1].problem is not None:
                    return self._breaks[-1]
                if not (self._is_owed or self._admits(args, kwargs)):
                    return self._breaks[-1] if self._breaks else Declined()
                trace = self.capture(args, kwargs)
        if trace in self._traces.candidates(args):
            self.latest = trace.call
        if isinstance(trace, Refusal):
            return trace.declined
        outcome = trace.call(args, kwargs)
        return Declined() if outcome is MISS else outcome  # another thread has changed the state

    def _admits(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        """Return whether to capture a call that no trace serves."""
        if not self._is_thrifty or any(map(is_lazy_array, (*args, *kwargs.values()))):
            return True
        if self.history.count == 1 and self._nodes < _FEW_NODES and not self._breaks:
            return True  # it costs less than the import of what would judge it
        if self.history.count or self._breaks:
            self._gate = self._gate or on_demand.module(REGIONS).Gate(self.function)
            return self._gate.admits(self._experience.statements, self._nodes)
        # A `main` would be captured through all its callees, only to break at its last line.
        prints = "print" in getattr(getattr(self.function, "__code__", None), "co_names", ())
        if prints and (found := on_demand.module(REGIONS).sure_break(self.function)):
            problem = CannotCapture(found.reason)
            problem.origin = found.origin
            self._breaks = [Declined(problem)]
        return not self._breaks

    def find(self, args: Sequence[Any], kwargs: dict[str, Any]) -> GuardedTrace | Refusal:
        """Return the trace for a call, without running it."""
        for trace in self._traces.candidates(args):
            if isinstance(trace, GuardedTrace) and trace.inputs(args, kwargs) is not MISS:
                return trace
        return self.capture(args, kwargs)

    def capture(self, args: Sequence[Any], kwargs: dict[str, Any]) -> GuardedTrace | Refusal:
        arguments = self.parameters.arguments(args, kwargs)
        trace: GuardedTrace | Refusal
        self._is_owed, self._experience.statements, self._nodes = False, 0, 0
        with without_collection(), signals.unswallowed():
            captured = capture_call(self.function, args, kwargs, arguments, self._experience)
        if isinstance(captured, Broken):
            trace = Refusal(captured)
            self._breaks = [*self._breaks, trace.declined][-_MAX_BREAKS:]
            if not self._is_thrifty:  # its guards may also cover calls that would compile
                return trace
        else:
            mutable = self.parameters.mutable_names(args, kwargs)
            trace = GuardedTrace(self.function, captured, Program(captured, mutable), self._admits)
            self._breaks, self._nodes = [], sum(1 for _ in at_any_depth(captured.graph.nodes))
            self.history.note(captured)
        self._traces.add(args, trace)
        return trace


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]

"""A run that needs more than a call: it may be long, or must be hidden from signal handlers.

About ten times a second, and when a signal has come, it *pauses* at a commit. It then shows its
state to handlers and other threads, and checks that nothing it has read has changed. If all is
well it goes on natively, so a pause changes no bit. Otherwise it *leaves*: Python goes on from
that commit. So it does after a failure.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.capture.context import WrongGuess
from lazyarr.jitting.changes import Changes, contents
from lazyarr.jitting.declined import Declined, Resumption
from lazyarr.jitting.program import Call, Program
from lazyarr.jitting.publishing import Publisher
from lazyarr.runtime import signals
from lazyarr.runtime.stops import Checkpoint, Stopped

_SECONDS_BETWEEN_PAUSES = 0.1
_SHARE_FOR_NEWS = 1 / 50
"""The most time that goes to publishing the state for other threads."""
_PATIENCE_SECONDS = 0.5
"""How long a signal waits for a commit, before the run goes back to the last one."""
_HANDOVER_SECONDS = 0.0005
"""How long the generators are left unlocked, for a thread that waits to draw."""
_FLAG_BYTES, _HANDLER_BYTES = 4 << 10, 1 << 20
"""A loop reads an element that it never writes only once. So arrays of up to these sizes are
compared: at each pause, and around each handler."""


class _Leave(BaseException):
    """Ends a run. At a pause, its state is published already."""

    def __init__(self, *, is_published: bool) -> None:
        self.is_published = is_published


class Attendance:
    """One call of a trace, whose guards have found `variables` and `inputs`."""

    def __init__(
        self,
        program: Program,
        publisher: Publisher,
        variables: Sequence[Any],
        inputs: Sequence[Any],
    ) -> None:
        self._program, self._publisher = program, publisher
        self._variables, self._inputs = variables, inputs
        self._loans: Any = None if program.loans is None else variables[program.loans]
        self._hold = signals.Hold()
        self._thrown: BaseException | None = None
        self._changes: Changes | None = None
        self._state: Resumption | None = None
        """The last that it has published."""
        self._is_pausing = False
        self.can_stop: Callable[[], bool] | None = None
        self._last_commit = self._due = self._news_due = self._longest_step = 0.0

    def run(self, call: Call) -> Any:
        """Return the function's result, or a `Declined`."""
        # A region holds signals until its variables are assigned.
        is_in_the_way = call.runnable.is_long and signals.are_held()
        if is_in_the_way and not (call.needs_hold or self._program.commits):
            with signals.unswallowed():
                return self._outcome(call)
        if not (call.needs_hold or is_in_the_way):
            return self._outcome(call)
        with self._hold as self._hold, self._loans or contextlib.nullcontext():
            try:
                return self._outcome(call)
            finally:
                self._hold.on_signal = None

    def _outcome(self, call: Call) -> Any:
        self._call, self._draws = call, self._loans and self._loans.keep()
        observer = self if call.runnable.is_long else None
        if observer is not None:
            self._last_commit = time.monotonic()
            # Until its stores are made, another thread's stores to the same places cannot be seen.
            self._due = self._last_commit + _SECONDS_BETWEEN_PAUSES * (not self._is_watched)
            self._small = contents(self._unwritten, _FLAG_BYTES)
            self._hold.on_signal = self._on_signal
        try:
            values = call.runnable.observed(observer, call.arrays) if observer else call.run()
        except Stopped as stopped:
            return self.after(call, stopped)
        return self._publisher.finish(self._program.results(call, values))

    @property
    def _is_watched(self) -> bool:
        return (self._program.has_effects or bool(self._loans)) and threading.active_count() > 1

    @property
    def _unwritten(self) -> list[Any]:
        return [x for i, x in enumerate(self._inputs) if i not in self._program.overwritten]

    def _on_signal(self) -> None:
        """Give up a step that a signal has waited too long for."""
        if self._is_pausing or self.can_stop is None:
            return
        waited = time.monotonic() - min(self._hold.waiting.values())
        if time.monotonic() - self._last_commit < _PATIENCE_SECONDS + self._longest_step:
            return
        # A job that writes no argument can always go back to its start, at the cost of its work.
        can_restart = not self._program.written and waited >= 4 * self._longest_step
        if self.can_stop() or can_restart:
            raise _Leave(is_published=False)

    def pause(self, checkpoint: Callable[[], Checkpoint]) -> None:
        start, self._is_pausing = time.monotonic(), True
        step = min(start - self._last_commit, 60.0)
        self._longest_step, self._last_commit = max(self._longest_step, step), start
        if self._hold.waiting or start >= self._due:
            self._look_around(checkpoint, start)
            self._last_commit = time.monotonic()
            self._due = self._last_commit + _SECONDS_BETWEEN_PAUSES
        self._is_pausing = False

    def _look_around(self, checkpoint: Callable[[], Checkpoint], start: float) -> None:
        has_signal, has_changed = bool(self._hold.waiting), self._has_changed()
        draws = self._loans and self._loans.keep()
        if self._loans and self._is_watched:
            with self._loans.unlocked():
                time.sleep(_HANDOVER_SECONDS)
            has_changed |= self._loans.keep() != draws
        if not (has_signal or has_changed or (self._is_watched and start >= self._news_due)):
            return
        began = time.thread_time()
        self._publish(checkpoint(), is_private=not (has_signal or has_changed))
        if has_signal:
            arrays = contents(self._inputs, _HANDLER_BYTES)
            self._deliver()
            has_changed |= self._has_changed() or self._publisher.copies_have_changed()
            has_changed |= contents(self._inputs, _HANDLER_BYTES) != arrays
        self._draws = self._loans and self._loans.keep()
        if has_changed or self._thrown or self._draws != draws:
            raise _Leave(is_published=True)
        self._publisher.take_back_arguments()
        self._news_due = start + (time.thread_time() - began) / _SHARE_FOR_NEWS

    def _has_changed(self) -> bool:
        self._changes = self._changes or Changes(self._program.sources, self._variables)
        return bool(self._changes.found()) or contents(self._unwritten, _FLAG_BYTES) != self._small

    def _publish(self, checkpoint: Checkpoint, *, is_private: bool = False) -> None:
        """With `is_private`, the arguments' memory that the run is using stays as it is."""
        changes = self._changes
        theirs = changes.found() if changes else {}
        self._state, targets = self._publisher.publish(self._call, checkpoint, is_private)
        if changes is not None:
            changes.accept(targets)
            changes.put_back(theirs, targets)

    def _deliver(self) -> None:
        try:
            with self._loans.unlocked() if self._loans else contextlib.nullcontext():
                self._hold.deliver()
        except BaseException as error:
            self._thrown = error

    def after(self, call: Call, stopped: Stopped) -> Any:
        """Leave the state from which Python must go on."""
        self._call, self._is_pausing = call, True
        error, checkpoint, program = stopped.error, stopped.checkpoint, self._program
        failure = None
        if isinstance(error, Exception) and not signals.is_interruption(error):
            failure = error
        elif not isinstance(error, _Leave):
            self._thrown = error
        if stopped.is_lost and program.written:  # memory has run out
            raise error
        is_published = isinstance(error, _Leave) and error.is_published
        if not (is_published or self._goes_back(checkpoint, error)) and failure:
            has_steps = call.runnable.is_long and program.commits and not call.is_careful
            if has_steps and self._is_unseen and not isinstance(error, WrongGuess):
                return self._again_with_care()
        if self._hold.waiting and self._thrown is None:
            self._deliver()
        if self._state is None and self._thrown is not None:
            raise self._thrown
        declined = Declined(None, failure, program, self._inputs)
        declined.rest = self._state and self._state._replace(thrown=self._thrown)
        declined.is_long = call.runnable.is_long
        return declined

    @property
    def _is_unseen(self) -> bool:
        return not self._program.written and self._state is None

    def _goes_back(self, checkpoint: Checkpoint | None, error: BaseException) -> bool:
        """Return whether it has gone back to a commit, and not to the start of the run."""
        if checkpoint is None or (self._is_unseen and isinstance(error, WrongGuess)):
            if self._loans:
                self._loans.restore(self._draws)
            return False
        if self._loans:
            self._loans.rewind(checkpoint.marks)
        self._publish(checkpoint)
        return True

    def _again_with_care(self) -> Any:
        """Run a variant that has a journal, and so finds the failing step."""
        self._is_pausing = False
        with signals.unswallowed():
            careful = self._program.prepare(self._inputs, is_careful=True)
        assert isinstance(careful, Call)
        return self._outcome(careful)

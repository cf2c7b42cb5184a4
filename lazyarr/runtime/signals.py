"""Keeps Python's signal handlers from running where the program's state is not one of Python's.

Python runs a handler between any two bytecodes of the main thread, ours included. So for such a
stretch each handler is swapped for one that only notes its signal.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at ten times the cost
import _thread
import contextlib
import itertools
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

_NUDGE_SECONDS = 0.25
HELD = sorted(_signal.valid_signals())
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Boxed(BaseException):
    """What a handler has raised, on its way past code that catches any `Exception`."""


class _ThreadHold(threading.local):
    hold: Hold | None = None


_current = _ThreadHold()


class Hold:
    """While it is entered, signals wait. Inside another, it is that one."""

    def __init__(self) -> None:
        self.waiting: dict[int, float] = {}
        """When each signal came."""
        self.on_signal: Callable[[], None] | None = None
        """Told of each signal as it comes, and again while it waits long. It may raise."""
        self._nudging: threading.Lock | None = None
        self._handlers: dict[int, Any] = {}
        self._is_boxing = self._is_outermost = False

    def __enter__(self) -> Hold:
        if _current.hold is not None:
            return _current.hold
        self._interpose()
        _current.hold, self._is_outermost = self, True
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_outermost:
            self._release()

    def _interpose(self) -> None:
        handlers = [*map(_signal.getsignal, HELD)]
        for number, handler in itertools.compress(zip(HELD, handlers), map(callable, handlers)):
            self._handlers[number] = handler
            try:
                _signal.signal(number, self._note)
            except ValueError:  # not the main thread, so no handler runs here
                self._handlers.clear()
                break

    def _note(self, number: int, frame: FrameType | None) -> None:
        handler = self._handlers[number]
        if _current.hold is not self:  # it is being set up or taken down, which this may cut short
            self._restore()
            handler(number, frame)
        elif self._is_boxing:
            try:
                self._call(lambda: handler(number, _users_frame()))
            except Exception as error:
                raise _Boxed(error) from None
        else:
            self.waiting.setdefault(number, time.monotonic())
            if self.on_signal is not None:
                if self._nudging is None:
                    self._nudging = threading.Lock()
                    with contextlib.suppress(RuntimeError):  # no more threads
                        _thread.start_new_thread(self._nudge, (self._nudging, number))
                self.on_signal()

    def _nudge(self, lock: threading.Lock, number: int) -> None:
        """Have `_note` run again, since the main thread may be where only a signal reaches it."""
        while True:
            time.sleep(_NUDGE_SECONDS)
            with lock:
                if self._nudging is not lock:
                    return
                _thread.interrupt_main(number)  # type: ignore[arg-type]

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)

    def _release(self) -> None:
        try:
            if self._nudging is not None:
                with self._nudging:
                    self._nudging = None
            self._restore()
        finally:
            _current.hold = None
            while self.waiting:
                del self.waiting[number := next(iter(self.waiting))]
                try:
                    self._handlers[number](number, _users_frame())
                except BaseException:
                    self._release()
                    raise

    def _call(self, action: Callable[[], object]) -> None:
        try:
            self._release()
            action()
        finally:
            self._handlers = {}
            self._interpose()
            _current.hold = self

    def deliver(self) -> None:
        """Run the handlers of the signals that wait. They find the user's own handlers in place."""
        self._call(bool)


def are_held() -> bool:
    return _current.hold is not None


def _users_frame() -> FrameType | None:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((x for x in frames if not x.f_code.co_filename.startswith(_PACKAGE)), None)


@contextlib.contextmanager
def unswallowed() -> Iterator[None]:
    """Run handlers at once, but let nothing inside catch what they raise."""
    with Hold() as hold:
        outer, hold._is_boxing = hold._is_boxing, True
        try:
            yield
        except _Boxed as boxed:
            if outer:
                raise
            error = boxed.args[0]
        else:
            return
        finally:
            hold._is_boxing = outer
    raise error


def is_interruption(error: BaseException) -> bool:
    """Return whether `error` comes from a signal handler, and not from the code that it stopped."""
    if not isinstance(error, Exception):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for stopped, frame in itertools.pairwise(frames):
        # A handler is given the frame that it has stopped.
        code, variables = frame.f_code, frame.f_locals
        given = [variables.get(name) for name in code.co_varnames[: code.co_argcount + 1]]
        given += [x for rest in given if type(rest) is tuple for x in rest[:3]]
        if code is Hold._release.__code__ or any(x is stopped for x in given):
            return True
    return False


def pass_interruption(error: Exception) -> None:
    """Raise `error` again if it is a handler's, which no second attempt would bring back."""
    if is_interruption(error):
        raise error

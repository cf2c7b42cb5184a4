"""Runs LLVM, numba and imports where Ctrl-C cannot reach them.

Python raises a signal's exception between any two bytecodes of the main thread. In such work that
frees an object twice, or leaves a lock held or a module half imported. So it is done on another
thread. The caller stops waiting at once, and the work finishes unseen.
"""

import _thread
import atexit
import contextvars
import gc
import os
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1  # on Windows, a signal does not end the wait for a lock

lock = threading.RLock()
"""Held by the work under way."""


class _Inside(threading.local):
    shield = False


_inside = _Inside()


def _without_collection(work: Callable[[], T]) -> T:
    """A destructor could want a lock that the caller holds. And what imports make stays alive."""
    collects = gc.isenabled()
    gc.disable()
    try:
        return work()
    finally:
        if collects:
            gc.enable()


def shielded(work: Callable[[], T]) -> T:
    """Return `work()`, which runs alone and is never interrupted."""
    if _inside.shield:
        return work()
    wanted, caller = [work], threading.get_ident()
    results: list[T] = []
    errors: list[BaseException] = []
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        try:
            with lock:
                _inside.shield = True
                results.append(_without_collection(wanted.pop()))
        except BaseException as error:
            errors.append(error)
        finally:
            _inside.shield = False
            if threading.get_ident() != caller:
                # Before Python 3.13, a thread that asks for its own name is listed for ever.
                threading._active.pop(threading.get_ident(), None)  # type: ignore[attr-defined]
            running.release()

    try:
        try:
            if sys.is_finalizing():  # a new thread would be ended before its first line
                run()
            else:  # unlike `Thread.start`, this is one step, which a signal cannot cut in two
                _thread.start_new_thread(contextvars.copy_context().run, (run,))
        except RuntimeError:  # no more threads, or Python is exiting
            run()
        while not running.acquire(timeout=_POLL_SECONDS):
            pass
    finally:
        wanted.clear()  # abandoned work that has not begun never does
    if errors:
        raise errors.pop()
    return results.pop()


@atexit.register
def _finish() -> None:
    """Wait for abandoned work, so that LLVM's destructors do not run under it."""
    # After an uncaught Ctrl-C, Python ends by the signal, which runs no destructors.
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        with lock:
            pass


if hasattr(os, "register_at_fork"):  # the child could never finish the work under way
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

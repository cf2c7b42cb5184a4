"""Keeps the frames that lazyarr adds to the stack from counting against Python's limit."""

import contextlib
import ctypes
import sys
import threading
import traceback
from collections.abc import Iterator

_lock = threading.RLock()
_owed = 0
"""What could not be taken off the limit yet, because the stack was too deep just then."""


LEVELS, FIRST_LEVEL = 64, 8
"""The limit is raised at the first of these levels of a recursion, for all of them."""
FRAMES = (LEVELS + FIRST_LEVEL) * (1 + (sys.version_info < (3, 12)))
"""What they add. Before Python 3.12, calling an object counts twice."""


@contextlib.contextmanager
def uncounted(count: int) -> Iterator[None]:
    """Raise the limit by some frames."""
    _change_limit(count)
    try:
        yield
    finally:
        _change_limit(-count)


def discount_stack() -> None:
    """Let what the caller runs with `exec` go as deep as it would from the bottom of the stack."""
    count = sum(1 for _ in traceback.walk_stack(sys._getframe(1)))
    if sys.version_info >= (3, 12):
        return _change_limit(count)
    # This leaves the limit for the program to read and set. Each `exec` counts once more.
    for _ in range(count + 2):
        ctypes.pythonapi.Py_LeaveRecursiveCall()


def _change_limit(amount: int) -> None:
    global _owed
    with _lock:
        _owed += amount
        with contextlib.suppress(RecursionError):
            sys.setrecursionlimit(sys.getrecursionlimit() + _owed)
            _owed = 0

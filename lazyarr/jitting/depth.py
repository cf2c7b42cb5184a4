"""Keeps the frames that `jit` adds to a recursion from counting against Python's limit."""

import contextlib
import sys
import threading
import types
from collections.abc import Iterator

_lock = threading.RLock()
_owed = 0
"""What could not be taken off the limit yet, because the stack was too deep just then."""


@contextlib.contextmanager
def uncounted(start: types.FrameType) -> Iterator[None]:
    """Raise the limit by the frames of `start`'s module, back to the last call of its function."""
    count, frame = 1, start.f_back
    while frame is not None and frame.f_code is not start.f_code:
        if frame.f_globals is start.f_globals:
            count += 1 + (sys.version_info < (3, 12))  # there, calling an object counts twice
        frame = frame.f_back
    _change_limit(count)
    try:
        yield
    finally:
        _change_limit(-count)


def _change_limit(amount: int) -> None:
    global _owed
    with _lock:
        _owed += amount
        with contextlib.suppress(RecursionError):
            sys.setrecursionlimit(sys.getrecursionlimit() + _owed)
            _owed = 0

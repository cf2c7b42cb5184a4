"""Lets threads that all need one trace wait for the first to make it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

_PATIENCE_SECONDS = 10


@contextlib.contextmanager
def in_turn(lock: threading.RLock) -> Iterator[None]:
    """Hold `lock`, if it comes soon. It only saves work, and its holder may be lost in a fork."""
    is_held = lock.acquire(timeout=_PATIENCE_SECONDS)
    try:
        yield
    finally:
        if is_held:
            lock.release()

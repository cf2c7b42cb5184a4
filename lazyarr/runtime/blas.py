"""Holds BLAS and LAPACK to the `threads` setting."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from lazyarr.cpu.shield import shielded
from lazyarr.runtime.settings import current

_UNLIMITED = contextlib.nullcontext()

_in_charge = threading.RLock()
"""BLAS has one limit for the whole process, so one thread at a time sets it and puts it back."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_charge._at_fork_reinit)  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=1)
def _libraries(imported: int) -> Any:
    """Find the loaded libraries, again whenever the count of `imported` modules has changed."""

    def find() -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    return shielded(find)


@contextlib.contextmanager
def _at_most(threads: int) -> Iterator[None]:
    libraries = _libraries(len(sys.modules))
    counts = [library.num_threads or 1 for library in libraries.lib_controllers]
    if max(counts, default=1) <= threads or not _in_charge.acquire(blocking=False):
        yield
        return
    try:
        with libraries.limit(limits=min(threads, *counts)):
            yield
    finally:
        _in_charge.release()


def limited_blas(threads: int | None = None) -> contextlib.AbstractContextManager[None]:
    """Return the context for a library call. It does nothing unless there is a limit."""
    threads = threads or current.settings.threads
    return _UNLIMITED if threads is None else _at_most(threads)

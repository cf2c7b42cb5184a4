"""Holds BLAS and LAPACK to the `threads` setting, or to one thread under our own threads."""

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


_unlimited: list[tuple[Any, int]] = []
"""While there is a limit: each library, with the threads that it had before."""


@contextlib.contextmanager
def _at_most(threads: int) -> Iterator[None]:
    """An inner limit replaces an outer one: a routine may call Python for a large factorisation."""
    libraries = _libraries(len(sys.modules)).lib_controllers
    if not _in_charge.acquire(blocking=False):
        yield
        return
    outer, changed = _unlimited[:], []
    try:
        counts = [(library, library.num_threads or 1) for library in libraries]
        had = {library.filepath: count for library, count in (*counts, *outer)}
        _unlimited[:] = [(library, had[library.filepath]) for library in libraries]
        for (library, count), (_, most) in zip(counts, _unlimited):
            if count != min(threads, most):
                changed.append((library, count))
                library.set_num_threads(min(threads, most))
        yield
    finally:
        for library, count in changed:
            library.set_num_threads(count)
        _unlimited[:] = outer
        _in_charge.release()


def limited_blas(threads: int | None = None) -> contextlib.AbstractContextManager[None]:
    """Return the context for a library call. It does nothing unless there is a limit."""
    threads = threads or current.settings.threads
    return _at_most(threads or sys.maxsize) if threads or _unlimited else _UNLIMITED

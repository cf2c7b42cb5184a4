"""NumPy's routines on many rows at once, shared among threads. They release the GIL."""

import _thread
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context

import numpy as np

from lazyarr.ir.dtypes import NDArray

_LEAST_SHARE = 1 << 15
"""The fewest elements that repay starting a thread."""

_threads = ContextVar[Callable[[], int]]("threads", default=lambda: 1)


@contextmanager
def on_threads(count: Callable[[], int]) -> Iterator[None]:
    """Let the library calls inside use up to `count()` threads, asked only for large work."""
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    return _threads.get()()


def across_rows(routine: Callable[..., object], *arrays: NDArray, axis: int = -1) -> None:
    """Call `routine` on matching parts of `arrays`, whose shapes differ only along `axis`.

    Each part has whole rows along `axis`. The routine writes its results to one of the parts.
    """
    shape, shares = arrays[0].shape, arrays[0].size // _LEAST_SHARE
    if shares < 2:
        routine(*arrays)
        return
    others = [other for other in range(len(shape)) if other != axis % len(shape)]
    wanted = min(thread_count(), shares)
    # The outermost axis that divides about evenly keeps each thread's memory together.
    cut = max(others, key=lambda other: min(shape[other], 8 * wanted), default=None)
    if cut is None or (count := min(wanted, shape[cut])) < 2:
        routine(*arrays)
        return

    _share(routine, list(zip(*(np.array_split(x, count, cut) for x in arrays))))


def _share(routine: Callable[..., object], parts: list[tuple[NDArray, ...]]) -> None:
    """An executor would show in `threading.enumerate`, and refuse work once main has ended."""
    errors: list[BaseException] = []

    def run(part: tuple[NDArray, ...], running: _thread.LockType) -> None:
        try:
            routine(*part)
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    helpers = []
    with suppress(RuntimeError):  # no more threads: the caller takes whatever parts are left
        while len(parts) > 1 and not sys.is_finalizing():
            running = _thread.allocate_lock()
            running.acquire()
            _thread.start_new_thread(copy_context().run, (run, parts[-1], running))
            helpers.append(running)
            parts.pop()
    try:
        for part in parts:
            routine(*part)
    finally:
        for running in helpers:
            running.acquire()
    if errors:
        raise errors.pop()

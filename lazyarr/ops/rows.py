"""NumPy's routines on many rows at once, shared among threads. They release the GIL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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


def across_rows(routine: Callable[..., object], *arrays: NDArray, axis: int = -1) -> None:
    """Call `routine` on matching parts of `arrays`, whose shapes differ only along `axis`.

    Each part has whole rows along `axis`. The routine writes its results to one of the parts.
    """
    shape, shares = arrays[0].shape, arrays[0].size // _LEAST_SHARE
    if shares < 2:
        routine(*arrays)
        return
    others = [other for other in range(len(shape)) if other != axis % len(shape)]
    wanted = min(_threads.get()(), shares)
    # The outermost axis that divides about evenly keeps each thread's memory together.
    cut = max(others, key=lambda other: min(shape[other], 8 * wanted), default=None)
    if cut is None or (count := min(wanted, shape[cut])) < 2:
        routine(*arrays)
        return

    def run(parts: tuple[NDArray, ...]) -> None:
        with np.errstate(all="ignore"):
            routine(*parts)

    from concurrent.futures import ThreadPoolExecutor  # it imports logging, which is slow

    first, *rest = zip(*(np.array_split(x, count, cut) for x in arrays))
    with ThreadPoolExecutor(len(rest)) as workers:
        pending = workers.map(run, rest)
        run(first)
        list(pending)

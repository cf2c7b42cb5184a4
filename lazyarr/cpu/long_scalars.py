"""Maps a user's scalar function that may take any time for an element, where a signal can end it.

Machine code cannot be left in the middle of an element. So other threads run it, on memory of their
own, while the caller waits in Python. If a handler raises there, they drop the elements left.
"""

import _thread
import dataclasses
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np

from lazyarr.cpu.llvm import numba_functions
from lazyarr.cpu.scalars import ScalarFunction
from lazyarr.cpu.threads import thread_count
from lazyarr.ir.dtypes import NDArray

_SLICE_SECONDS = 0.005
_ALONE_SECONDS = 0.001
"""Work that ends sooner would not repay starting more threads."""
_POLL_SECONDS = 0.1  # on Windows, a signal does not end the wait for a lock
_GROWTH = 16


class LongFunction(ScalarFunction):
    has_loops = True

    def __reduce__(self) -> tuple[Any, ...]:
        return by_duration, (_converted(self, ScalarFunction),)

    def __call__(self, *arrays: NDArray) -> NDArray:
        if not arrays[0].size or sys.is_finalizing():
            return super().__call__(*arrays)
        return _Mapping(self, arrays).result().reshape(arrays[0].shape)


def _converted(function: ScalarFunction, kind: type[ScalarFunction]) -> ScalarFunction:
    return kind(*(getattr(function, field.name) for field in dataclasses.fields(function)))


def by_duration(function: ScalarFunction) -> ScalarFunction:
    """Return `function`, as a `LongFunction` unless its time for an element has a bound."""
    is_long = numba_functions.may_run_long(function.jitted)
    return _converted(function, LongFunction) if is_long else function


class _Mapping:
    def __init__(self, function: ScalarFunction, arrays: tuple[NDArray, ...]) -> None:
        self._function = function
        self._operands = [np.asarray(array).flatten() for array in arrays]
        self._values = np.empty(arrays[0].size, function.dtype)
        self._next, self._end, self._threads = 0, arrays[0].size, 1
        self._claiming = threading.Lock()
        self._errors: dict[int, BaseException] = {}

    def result(self) -> NDArray:
        try:
            running = [self._start()]
            if running[0].acquire(timeout=_ALONE_SECONDS):
                running.clear()
            else:
                self._threads = min(thread_count(), self._values.size)
                running += [self._start() for _ in range(self._threads - 1)]
            for lock in running:
                while not lock.acquire(timeout=_POLL_SECONDS):
                    pass
        finally:
            self._end = 0
        if self._errors:
            raise self._errors.pop(min(self._errors))
        return self._values

    def _start(self) -> _thread.LockType:
        """Return a lock that is held until a new worker has ended."""
        running = _thread.allocate_lock()
        running.acquire()
        with suppress(RuntimeError):  # no more threads
            _thread.start_new_thread(self._work, (running,))
            return running
        self._work(running)
        return running

    def _work(self, running: _thread.LockType) -> None:
        """Claim slices in order, which grow while they are quick."""
        length, start = _GROWTH, 0
        try:
            while True:
                with self._claiming:
                    start = self._next
                    if start >= self._end:
                        return
                    length = min(length, -((start - self._end) // self._threads))
                    self._next = end = start + length
                began, parts = time.perf_counter(), (x[start:end] for x in self._operands)
                self._values[start:end] = ScalarFunction.__call__(self._function, *parts)
                fitting = length * _SLICE_SECONDS / max(time.perf_counter() - began, 1e-6)
                length = max(1, min(_GROWTH * length, int(fitting)))
        except BaseException as error:
            self._errors[start], self._end = error, 0
        finally:
            running.release()

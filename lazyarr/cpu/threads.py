"""Worker threads. They spin in native code for a moment after each kernel, and then sleep."""

import _thread
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from lazyarr.cpu.blas_spin import shorten_spin
from lazyarr.cpu.driver import driver
from lazyarr.cpu.quota import cpu_count
from lazyarr.cpu.shield import shielded
from lazyarr.ir.dtypes import NDArray

_PATIENCE = 50_000
"""Polls before an idle worker sleeps: about a millisecond."""
_THREADS, _ACTIVE, _WORDS = 24, 25, 32

ALONE: NDArray = np.zeros(_WORDS, np.int64)
"""The pool of a caller that works by itself."""


def usable_cpus() -> int:
    """Return how many threads to use by default. joblib and Dask set these for their workers."""
    limit = sys.maxsize
    for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):  # the last one that is set decides
        outermost = os.environ.get(variable, "").partition(",")[0].strip()
        if outermost.isdecimal():
            limit = int(outermost) or limit
    return 1 if limit == 1 else min(limit, cpu_count())


_allowed = ContextVar[Callable[[], int]]("threads", default=lambda: 1)


@contextmanager
def on_threads(count: Callable[[], int]) -> Iterator[None]:
    """Let the library calls inside use up to `count()` threads, asked only for large work."""
    token = _allowed.set(count)
    try:
        yield
    finally:
        _allowed.reset(token)


def thread_count() -> int:
    return _allowed.get()()


class _Workers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.words: NDArray = np.zeros(_WORDS, np.int64)
        self.in_use = threading.Lock()
        self.alarms: list[threading.Lock] = []
        self._caller = 0

    def run(self, threads: int, segment: NDArray, *arguments: Any) -> int:
        """Run `segment` on up to `threads` threads, or on this one if the workers are busy."""
        if threads == 1 or self.in_use.locked():
            return driver().run(segment, ALONE, *arguments)
        with self.in_use:
            words = self.words
            shorten_spin(our_threads=1 + len(self.alarms))
            try:
                self._caller = threading.get_ident()
                words[_THREADS] = words[_ACTIVE] = threads
                self._wake(threads - 1)
                return driver().run(segment, words, *arguments)
            finally:
                self._caller = words[_ACTIVE] = 0

    @contextmanager
    def resting(self) -> Iterator[None]:
        """Let the workers sleep while the routine that has them calls a library.

        They would otherwise spin on the cores that the library's own threads want.
        """
        words = self.words
        if self._caller != threading.get_ident() or not (threads := int(words[_ACTIVE])):
            yield
            return
        words[_ACTIVE] = 0
        yield  # an exception ends the routine
        words[_ACTIVE] = threads
        self._wake(threads - 1)

    def _wake(self, workers: int) -> None:
        for alarm in self.alarms[:workers]:
            if alarm.locked():
                alarm.release()
        if len(self.alarms) < workers:
            shielded(functools.partial(self._start, workers, threading.get_native_id()))

    def _start(self, workers: int, caller: int) -> None:
        while len(self.alarms) < workers:
            alarm = threading.Lock()
            self.alarms.append(alarm)
            arguments = self.words, len(self.alarms), alarm, caller
            try:
                # `threading` would list it, and a program that joins all threads would never end.
                _thread.start_new_thread(_serve, arguments)
            except RuntimeError:  # no more threads: the caller takes whatever chunks are left
                return


def _serve(words: NDArray, number: int, alarm: threading.Lock, caller: int) -> None:
    if threading.get_native_id() == caller:
        return  # a green thread, as under gevent: it would spin while the caller waits to run
    work, address = driver().work, words.ctypes.data
    while alarm.acquire():
        work(address, number, _PATIENCE)


pool = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.reset)

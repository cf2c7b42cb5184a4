"""Worker threads. They spin in native code for a moment after each kernel, and then sleep."""

import os
import threading
from typing import Any

import numpy as np

from lazyarr.cpu.driver import driver
from lazyarr.ir.dtypes import NDArray

_PATIENCE = 50_000
"""Polls before an idle worker sleeps: about a millisecond."""
_THREADS, _ACTIVE, _WORDS = 24, 25, 32

ALONE: NDArray = np.zeros(_WORDS, np.int64)
"""The pool of a caller that works by itself."""


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.words: NDArray = np.zeros(_WORDS, np.int64)
        self.in_use = threading.Lock()
        self.alarms: list[threading.Lock] = []

    def run(self, threads: int, segment: NDArray, *arguments: Any) -> int:
        """Run `segment` on up to `threads` threads, or on this one if the workers are busy."""
        if threads == 1 or self.in_use.locked():
            return driver().run(segment, ALONE, *arguments)
        with self.in_use:
            words = self.words
            try:
                words[_THREADS] = words[_ACTIVE] = threads
                self._wake(threads - 1)
                return driver().run(segment, words, *arguments)
            finally:
                words[_ACTIVE] = 0

    def _wake(self, workers: int) -> None:
        for alarm in self.alarms[:workers]:
            if alarm.locked():
                alarm.release()
        while len(self.alarms) < workers:
            alarm = threading.Lock()
            self.alarms.append(alarm)  # first: after Ctrl-C, no two workers may share a number
            arguments = self.words, len(self.alarms), alarm
            try:
                threading.Thread(target=_serve, args=arguments, name="lazyarr", daemon=True).start()
            except RuntimeError:  # no more threads: the caller takes whatever chunks are left
                return


def _serve(words: NDArray, number: int, alarm: threading.Lock) -> None:
    work, address = driver().work, words.ctypes.data
    while alarm.acquire():
        work(address, number, _PATIENCE)


pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.reset)

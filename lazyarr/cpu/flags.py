"""The CPU's floating-point status flags, which the driver collects from all of a run's threads."""

import functools
import threading

from lazyarr.cpu.host import host
from lazyarr.ir.errstate import KINDS

alarms: dict[int, int] = {}
"""By thread: the kinds of error that its runs may have met. Like `heard`, it is nearly always
empty."""


def masks() -> tuple[int, ...]:
    """Return the constant of the C library's `fenv.h` for each of `KINDS`."""
    if host().windows:
        return 8, 4, 2, 16
    return (4, 8, 16, 1) if host().x86 else (2, 4, 8, 1)


def sound(kinds: int) -> None:
    if kinds:
        thread = threading.get_ident()
        alarms[thread] = alarms.get(thread, 0) | kinds


@functools.cache
def _kinds_of(flags: int) -> int:
    return sum(kind for kind, mask in zip(KINDS, masks()) if flags & mask)


def note_flags(flags: int) -> None:
    sound(_kinds_of(flags))


def take_alarms() -> int:
    return alarms.pop(threading.get_ident(), 0)

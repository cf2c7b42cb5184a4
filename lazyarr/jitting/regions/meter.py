"""Counts the work that plain code has really done, from its steps and its arrays' elements.

Watched code hands the result of each operation to this file. All amounts are nanoseconds on a
typical machine, on the low side, and no clock is read.
"""

import functools
import itertools
import math
import sys
import threading
from collections.abc import Callable
from typing import Any

_NUMBER, _NUMPY_SCALAR, _VIEW, _UFUNC, _FUNCTION = 30, 100, 150, 500, 1700
_DRAW = 250
"""A library's call that gives a Python number."""
_CACHED = 1 << 17
"""An array of more elements takes twice as long for each."""
_TALLY = 200
"""What counting one result takes."""
_PER_ROW = 8
"""NumPy starts its inner loop again for each short row that is broadcast or reduced."""
CHEAP, COSTLY, SIGNED_POWER = 0.5, 4.0, 25.0
"""An element of an addition, of an `exp`, and of a whole power, whose base may be negative."""
_WATCHED_SHARE = 0.02
"""The part of its time that watching may add to any code."""
_LONGEST_REST = 20_000_000
_MOST_AMORTISED = 16


class _Meter(threading.local):
    work = 0.0
    """What all that has run would take in plain Python."""
    gain = 0.0
    """The part of it that is arithmetic and has run plain, which compiling could save."""
    weight = 1.0
    """For how many executions the present one stands, since the others are not watched."""
    overhead = 0.0
    """What watching has cost."""
    saved = 0.0
    """What compiled regions have saved."""
    extent = 0.0
    """Grows by the nodes of syntax that run, with those of a loop counted for one step."""
    traces = 0
    """How many have been made. Counts from before one say little of what is left to gain."""


meter = _Meter()


class _NotImported:
    """NumPy is the program's to import, since it may first set NumPy's limits on threads."""


array: Any = _NotImported
_scalar: Any = _NotImported
ufunc: Any = _NotImported


def find_numpy() -> None:
    global array, _scalar, ufunc
    if array is _NotImported and hasattr(np := sys.modules.get("numpy"), "ufunc"):
        array, _scalar, ufunc = (vars(np)[name] for name in ("ndarray", "generic", "ufunc"))


def count(gain: float, other: float = 0.0) -> None:
    weight = meter.weight
    meter.gain += gain * weight
    meter.work += (gain + other) * weight


def _tally(value: Any, call: float, per_element: float) -> None:
    kind = type(value)
    if kind is array:
        size = value.size
        rows = size // (value.shape[-1] or 1) if value.ndim > 1 else 0
        amount = call + per_element * size * (1 + (size > _CACHED)) + _PER_ROW / 4 * rows
    elif kind is float or kind is int or kind is complex:
        amount = _NUMBER if call == _UFUNC else _DRAW
    elif issubclass(kind, _scalar):
        amount = _NUMPY_SCALAR + (call - _UFUNC) / 3
    else:
        amount = 0
    count(amount)
    meter.overhead += _TALLY


def operated(value: Any, per_element: float = CHEAP) -> Any:
    """Count the result of an operator, or what is stored into an array."""
    _tally(value, _UFUNC, per_element)
    return value


def indexed(value: Any) -> Any:
    if type(value) is array and value.base is not None and not value.flags.owndata:
        count(_VIEW)
    else:
        _tally(value, _UFUNC, 3 * CHEAP)
    return value


def called(value: Any, per_element: float, operand: Any = None, function: Any = None) -> Any:
    """Count a call of a library's `function` or of a method, which may have reduced `operand`."""
    if type(value) is array and value.base is not None:
        count(_UFUNC)
        return value
    if function is not None and type(value) is float:  # of `math`
        return operated(value)
    is_numpys = type(value) is array or issubclass(type(value), _scalar)
    if is_numpys and type(operand) is array and operand.size > value.size:
        count(per_element * operand.size + 2 * _PER_ROW * value.size)
    _tally(value, 1.4 * _UFUNC if type(function) is ufunc else _FUNCTION, per_element)
    return value


def collected(items: Any, size: int) -> Any:
    """Count a comprehension, whose item has `size` nodes of syntax."""
    is_numeric = type(items) is list and items and isinstance(items[0], float | _scalar)
    amount = len(items) * size * _NUMBER / 3
    count(amount if is_numeric else 0, 0 if is_numeric else amount)
    return items


def countdown(length: int) -> Callable[[], bool]:
    """Return what gives true that many times, and runs no Python to do so."""
    return functools.partial(next, itertools.repeat(True, length), False)


class Sampler:
    """Measures some executions of a step or a call, and says how many may then go unwatched."""

    def __init__(self, *, may_suspend: bool) -> None:
        """Code that `may_suspend` has its consumer run inside it, and so counts only as watched."""
        self.samples = self.executions = 0
        self.work = self.gain = 0.0
        """Of one execution, lately."""
        self.extent = 0.0
        """The most that one execution has had."""
        self.rest = 0
        """How many executions are to go unwatched after the last sample."""
        self.is_winning = False
        """Whether regions have saved the last sample more than watching it took."""
        self._may_suspend = may_suspend

    def begin(self, unwatched: int) -> tuple[float, ...]:
        """Start an execution, which also stands for the `unwatched` ones before it."""
        find_numpy()
        weight = meter.weight
        factor = 1 if self._may_suspend else 1 + unwatched
        meter.weight = weight * factor
        self.executions += 1 + unwatched
        loss = meter.overhead - meter.saved
        return meter.work, meter.gain, loss, meter.extent, meter.traces, weight, factor

    def end(self, start: tuple[float, ...], overhead: float) -> None:
        work_before, gain_before, loss_before, extent, traces, weight, factor = start
        scale = weight * factor
        work = max((meter.work - work_before) / scale, _NUMBER)
        gain = max((meter.gain - gain_before) / scale, 0)
        meter.overhead += overhead
        self.extent, meter.extent = max(self.extent, meter.extent - extent), extent
        if not self._may_suspend:
            meter.weight = weight
            meter.work, meter.gain = work_before + work * weight, gain_before + gain * weight
        if traces != meter.traces:
            self.samples = self.rest = 0
            self.gain, self.work = 0.0, self.work or work
            return
        self.samples += 1
        share = 1 / min(self.samples, 8)
        self.work += share * (work - self.work)
        self.gain += share * (gain - self.gain)
        loss = meter.overhead - meter.saved - loss_before
        needed = loss / (_WATCHED_SHARE * work * min(weight, _MOST_AMORTISED)) - 1
        # The first few may be unlike the rest.
        most = min(self.executions * (self.samples > 2), _LONGEST_REST / max(work, self.work))
        self.rest = max(math.floor(min(needed, most)), 0)
        self.is_winning = loss < 0

    def credit(self, unwatched: float) -> None:
        """Count executions that are not watched as being like those that were."""
        if not self._may_suspend:
            count(self.gain * unwatched, (self.work - self.gain) * unwatched)

"""How new arrays' first eager values were computed, so that `explain` can record them after all.

An entry is a list:

    [shape, dtype, position, operation, *operands] an operation; arrays among operands are entries
    [shape, dtype, values]                         an input
    [shape, dtype]                                 an input whose values were not kept

Entries hold no results. An old one is cut down to the last form, which frees all beneath it.

An entry costs more than a small operation, so direct calls of NumPy get one only for a while after
the user has made an array, as every example begins by doing.
"""

import collections
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.era import era
from lazyarr.ir.trace import user_position
from lazyarr.lazy.threshold import SMALL, small

Entry = list[Any]

LENGTH = 1024
"""How many operations are remembered. An input counts once for each `_BYTES_PER_PLACE`."""
_BYTES_PER_PLACE = 1 << 14
_MAX_INPUT_BYTES = 1 << 21
_MAX_STARTS = 8

_newest = collections.deque[Entry]([] for _ in range(LENGTH))


class _Attention:
    def __init__(self) -> None:
        self.left = 0
        """How many more direct calls are remembered."""
        self.starts = collections.Counter[tuple[str, int, int]]()
        """How often each place has renewed that. One in a hot loop soon loses the right."""

    def notice_input(self) -> None:
        """Hear that an array has been made. On a new line of the user's, new work begins."""
        if self.left > LENGTH // 2 and small.size == SMALL:
            return
        code, offset = user_position(2)
        if isinstance(code, str) or "-packages" in code.co_filename:
            return
        if self.starts[place := (code.co_filename, code.co_firstlineno, offset)] < _MAX_STARTS:
            self.starts[place] += 1
            self.left = LENGTH
            era.hold(self)
            small.reset()

    def spend(self) -> bool:
        """Count an operation, and return whether to remember it."""
        if self.left <= 0:
            return False
        self.left -= 1
        if self.left <= 0:
            era.holds.discard(self)
        return True


attention = _Attention()


def remember(entry: Entry) -> Entry:
    _newest.append(entry)
    del _newest.popleft()[2:]
    return entry


def given(values: NDArray) -> Entry:
    """Return the entry of an input."""
    entry = [values.shape, values.dtype]
    owner = values if values.base is None else values.base
    if type(owner) is np.ndarray and owner.nbytes <= _MAX_INPUT_BYTES:
        entry.append(values)
        for _ in range(owner.nbytes // _BYTES_PER_PLACE):
            remember([])
        remember(entry)
    return entry

"""How the newest eager values were computed, so that `explain` can record them after all.

An entry is a list, because one is made for each eager operation:

    [shape, dtype, position, operation, *operands] an operation; arrays among operands are entries
    [shape, dtype, values]                         an input
    [shape, dtype]                                 an input whose values were not kept

Entries hold no results. An old one is cut down to the last form, which frees all beneath it.
"""

import collections
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray

Entry = list[Any]

LENGTH = 1024
"""How many operations are remembered. An input counts once for each `_BYTES_PER_PLACE`."""
_BYTES_PER_PLACE = 1 << 14
_MAX_INPUT_BYTES = 1 << 21

_tape = collections.deque[Entry]([] for _ in range(LENGTH))


def remember(entry: Entry) -> Entry:
    _tape.append(entry)
    del _tape.popleft()[2:]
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

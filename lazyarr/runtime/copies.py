"""Working on a copy of an argument, without losing what other threads write to it meanwhile."""

from collections.abc import Sequence

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ops.movement import Region, as_index


def working_copy(argument: NDArray) -> NDArray:
    """Return a C-ordered copy in native byte order, which has an `original_of`."""
    both = np.empty((2, *argument.shape), argument.dtype.newbyteorder("="))
    both[0] = argument
    both[1] = both[0]
    return both[1, ...]


def original_of(copy: NDArray) -> NDArray:
    assert copy.base is not None
    return copy.base[0, ...]


def store_boxes(boxes: Sequence[Region], argument: NDArray, new: NDArray) -> None:
    for index in map(as_index, boxes):
        argument[index] = new[index]


def store_changes(original: NDArray, argument: NDArray, new: NDArray) -> None:
    """Store the elements of `new` whose bits differ from `original`, there and in `argument`."""
    new = np.asarray(new, original.dtype)
    pairs = (
        [(new.real, original.real), (new.imag, original.imag)]
        if new.dtype.kind == "c"
        else [(new, original)]
    )
    changed = np.zeros(new.shape, bool)
    for ours, theirs in pairs:
        bits = f"u{ours.itemsize}"
        changed |= ours.view(bits) != theirs.view(bits)
    np.copyto(argument, new, where=changed)
    original[...] = new

"""What is checked before the memory of an array is written."""

import contextlib
import itertools
import mmap
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lazyarr.api.arrays import views
from lazyarr.api.arrays.array import Array
from lazyarr.dask.source import is_dask_array
from lazyarr.ir.dtypes import NDArray
from lazyarr.lazy.borrowed import is_borrowed

_MAX_WORK = 100_000
"""Deciding overlap is NP-complete. Slices of one array take a few steps."""
_FEW_TARGETS = 4
_NO_ELEMENTS = np.empty(0)


class Unwritable(ValueError):
    """An array cannot be written as the graph would write it."""


def read_only(name: str, *, written: bool) -> Unwritable:
    reason = "the function writes to it" if written else "`mutable=` lets jit overwrite it"
    return Unwritable(f"argument {name!r} is read-only, but {reason}: pass a writable copy")


def overlapping(name: str, other: str) -> Unwritable:
    return Unwritable(
        f"argument {name!r} is overwritten, but shares memory with {other!r}: pass a copy"
    )


def check(
    operands: Sequence[Any],
    overwritten: Iterable[int],
    written: Collection[int],
    targets: Collection[int],
    names: Sequence[str],
) -> None:
    """Raise unless the `overwritten` operands can be, and the `targets` overlap no other.

    Unless it shares NumPy's memory, a lazyarr or Dask array gets a new value when it is written,
    so only its own kin can tell.
    """
    is_numpy = all(type(x) is np.ndarray for x in operands)
    for i in overwritten:
        x = operands[i]
        if isinstance(x, np.ndarray):
            if not x.flags.writeable:
                raise read_only(names[i], written=i in written)
        elif isinstance(x, Array) and i in written:
            memory = x._cell.shared_memory()
            if views.is_broadcast(x._view) or (memory is not None and not memory.flags.writeable):
                raise read_only(names[i], written=True)
    if not targets or len(operands) < 2:
        return
    if is_numpy:
        return check_apart(operands, targets, names)
    check_apart([_in_numpy(x, i in targets) for i, x in enumerate(operands)], targets, names)
    for i in targets:
        x = operands[i]
        if isinstance(x, Array):
            root = x._cell.root
            kin = [y if isinstance(y, Array) and y._cell.root is root else None for y in operands]
            if sum(y is not None for y in kin) > 1:
                memory = views.phantom(root.shape, root.node.dtype, root.strides, ())
                shown = [_NO_ELEMENTS if y is None else _shown(y, memory) for y in kin]
                check_apart(shown, [i], names)
        elif is_dask_array(x):
            for j in (j for j, y in enumerate(operands) if y is x and j != i):
                raise overlapping(names[i], names[j])


def _in_numpy(x: Any, is_written: bool) -> NDArray:
    """Return the memory of NumPy's that an operand reads, or that a write to it reaches."""
    if not isinstance(x, Array):
        return x if isinstance(x, np.ndarray) else _NO_ELEMENTS
    node = x._cell.root.node
    if not is_borrowed(node) or (is_written and x._cell.shared_memory() is None):
        return _NO_ELEMENTS
    return _shown(x, node.params["value"])


def _shown(x: Array, memory: NDArray) -> NDArray:
    return views.read_numpy(x._cell.within(memory), x._view)


def check_apart(arrays: Sequence[NDArray], targets: Collection[int], names: Sequence[str]) -> None:
    """Raise if one of the `targets` has an element in common with any other of `arrays`."""
    if len({id(array) for array in arrays if array.base is None}) == len(arrays):
        return
    maps = {i: found for i, array in enumerate(arrays) if (found := _mapping(array))}
    for target, other in itertools.product(maps.keys() & targets, maps) if maps else ():
        if _may_map_one_file(maps[target], maps[other]):
            raise overlapping(names[target], names[other])
    for target, other in _suspects(arrays, targets):
        try:
            shared = np.shares_memory(arrays[target], arrays[other], max_work=_MAX_WORK)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            shared = True
        if shared:
            raise overlapping(names[target], names[other])


def _mapping(array: Any) -> tuple[mmap.mmap, Any] | None:
    """Return the memory map that `array` lies in, and its file's name if that is known."""
    name = None
    while isinstance(array, np.ndarray | memoryview):
        name = array.filename if isinstance(array, np.memmap) else name
        array = array.obj if isinstance(array, memoryview) else array.base
    return (array, name) if isinstance(array, mmap.mmap) else None


def _may_map_one_file(first: tuple[mmap.mmap, Any], second: tuple[mmap.mmap, Any]) -> bool:
    """Two maps of one file share memory at different addresses."""
    with contextlib.suppress(OSError, TypeError):
        if not os.path.samefile(first[1], second[1]):
            return False
    try:
        return first[0] is not second[0] and first[0].size() == second[0].size()
    except (OSError, ValueError):  # one has no file
        return False


def _suspects(arrays: Sequence[NDArray], targets: Collection[int]) -> Iterable[tuple[int, int]]:
    if len(targets) <= _FEW_TARGETS:
        return [(i, j) for i in targets for j in range(len(arrays)) if i != j]
    return _with_crossing_bounds(arrays, set(targets))


def _with_crossing_bounds(
    arrays: Sequence[NDArray], targets: set[int]
) -> Iterator[tuple[int, int]]:
    """Sweep over addresses, so that many separate arrays are not compared in pairs."""
    ends: dict[int, int] = {}
    for (start, end), i in sorted((byte_bounds(array), i) for i, array in enumerate(arrays)):
        ends = {j: stop for j, stop in ends.items() if stop > start}
        for j in ends:
            if i in targets or j in targets:
                yield (j, i) if j in targets else (i, j)
        ends[i] = end


def overlaps_itself(array: NDArray) -> bool:
    """Return whether two elements of `array` share memory, as those of sliding windows do."""
    axes = sorted((abs(step), n) for step, n in zip(array.strides, array.shape) if n > 1)
    span, nested = array.itemsize, True
    for step, length in axes:
        nested = nested and step >= span
        span += step * (length - 1)
    if nested or not array.size:
        return False
    if span < array.nbytes:
        return True
    offsets = sum(np.ix_(*(step * np.arange(length) for step, length in axes)))
    return bool(np.diff(np.sort(offsets, axis=None)).min() < array.itemsize)

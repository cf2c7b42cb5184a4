"""What is checked before the memory of an argument is written."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from lazyarr.api import views
from lazyarr.api.array import Array
from lazyarr.ir.dtypes import DType, NDArray, Shape, c_strides
from lazyarr.ops.movement import RESHAPE

_MAX_WORK = 100_000
"""Deciding overlap is NP-complete. Slices of one array take a few steps."""
_FEW_TARGETS = 4
_NO_MEMORY = np.empty(1, np.complex128)


def read_only(name: str, *, written: bool) -> ValueError:
    reason = "the function writes to it" if written else "`mutable=` lets jit overwrite it"
    return ValueError(f"argument {name!r} is read-only, but {reason}: pass a writable copy")


def overlapping(name: str, other: str) -> ValueError:
    return ValueError(
        f"argument {name!r} is overwritten, but shares memory with {other!r}: pass a copy"
    )


def check_writable(
    arrays: Sequence[NDArray], targets: Iterable[int], written: Collection[int], names: list[str]
) -> None:
    for i in targets:
        if not arrays[i].flags.writeable:
            raise read_only(names[i], written=i in written)


def check_apart(arrays: Sequence[NDArray], targets: Collection[int], names: Sequence[str]) -> None:
    """Raise if one of the `targets` has an element in common with any other of `arrays`."""
    for target, other in _suspects(arrays, targets):
        try:
            shared = np.shares_memory(arrays[target], arrays[other], max_work=_MAX_WORK)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            shared = True
        if shared:
            raise overlapping(names[target], names[other])


def _suspects(arrays: Sequence[NDArray], targets: Collection[int]) -> Iterable[tuple[int, int]]:
    if len({id(array) for array in arrays if array.base is None}) == len(arrays):
        return ()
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


def c_byte_strides(shape: Shape, dtype: DType) -> Shape:
    return tuple([step * dtype.itemsize for step in c_strides(shape)])


def phantom(x: Array) -> NDArray:
    """Return an array that lies in the cell of `x` as NumPy's would. It must never be read."""
    cell = x._cell
    shape = cell.node.shape
    strides = cell.strides or c_byte_strides(shape, x.dtype)
    array = as_strided(_NO_MEMORY.view(x.dtype), shape, strides)
    for step in x._view:
        if step.op is RESHAPE:
            array = array.reshape(step.shape, copy=False)
        else:
            array = views.read_numpy(array, (step,))
    return array


def check_lazy_writes(arrays: dict[int, Array], targets: Iterable[int], names: list[str]) -> None:
    """Raise if one of the `targets` shows an element that another of `arrays` shows."""
    sharing: dict[int, list[int]] = {}
    for i, x in arrays.items():
        sharing.setdefault(id(x._cell), []).append(i)
    for target in targets:
        group = sharing[id(arrays[target]._cell)]
        if len(group) > 1:
            phantoms = [phantom(arrays[i]) for i in group]
            check_apart(phantoms, [group.index(target)], [names[i] for i in group])

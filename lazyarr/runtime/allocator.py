"""Memory for results and temporaries. Large blocks are reused, since fresh pages are slow."""

import math
import os
import threading

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray, Shape
from lazyarr.schedule.buffers import ALIGNMENT

POOLED_BYTES = 512 << 10
MAX_IDLE_BYTES = 256 << 20
_MAX_IDLE_BLOCKS = 64


class _Idle:
    """Blocks that no array uses, oldest first."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._blocks: list[tuple[NDArray, int]] = []
        # Never waited for: a block can come back from a destructor, even while this is held.
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> tuple[NDArray, int] | None:
        if self._lock.locked():
            return None
        with self._lock:
            for index in reversed(range(len(self._blocks))):
                if self._blocks[index][0].size == nbytes:
                    return self._blocks.pop(index)
        return None

    def give(self, block: tuple[NDArray, int]) -> None:
        if block[0].size > MAX_IDLE_BYTES + ALIGNMENT or self._lock.locked():
            return
        with self._lock:
            blocks = self._blocks
            blocks.append(block)
            while (
                len(blocks) > _MAX_IDLE_BLOCKS
                or sum([b.size for b, _ in blocks[:-1]]) + block[0].size
                > MAX_IDLE_BYTES + ALIGNMENT
            ):
                del blocks[0]


_idle = _Idle()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.reset)


class _Lease:
    """The base of a pooled array: it dies with the array's last view, and returns the block."""

    __slots__ = ("__array_interface__", "_block", "_pool")

    def __init__(self, block: tuple[NDArray, int], shape: Shape, dtype: DType) -> None:
        self._block, self._pool = block, _idle
        data = block[1], False
        self.__array_interface__ = {
            "shape": shape,
            "typestr": dtype.str,
            "data": data,
            "version": 3,
        }

    def __del__(self) -> None:
        self._pool.give(self._block)


def allocate(shape: Shape, dtype: DType) -> NDArray:
    """Return an uninitialised C-ordered array."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < POOLED_BYTES:
        return np.empty(shape, dtype)
    block = _idle.take(nbytes + ALIGNMENT)
    if block is None:
        try:
            memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise too_large(nbytes, f"an array of shape {shape} and dtype {dtype}") from None
        block = memory, -(-memory.ctypes.data // ALIGNMENT) * ALIGNMENT
    return np.asarray(_Lease(block, shape, dtype))


def too_large(nbytes: int, what: str) -> MemoryError:
    return MemoryError(f"Unable to allocate {nbytes / 2**30:,.1f} GiB ({nbytes} bytes) for {what}")

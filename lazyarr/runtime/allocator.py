"""Memory for results and temporaries. Large blocks are reused, since fresh pages are slow."""

import math
import os
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray, Shape
from lazyarr.schedule.buffers import ALIGNMENT

if sys.platform != "win32":
    import resource

POOLED_BYTES = 512 << 10
MAX_IDLE_BYTES = 256 << 20
_MAX_IDLE_BLOCKS = 64
_SHARE_OF_A_CAP = 64

_T = TypeVar("_T")
Block = tuple[NDArray, int]
"""Memory, and its first aligned address."""


def _most_idle_bytes() -> int:
    """Keep little under `ulimit`, where what is idle here makes anyone's allocation fail."""
    if sys.platform == "win32":
        return MAX_IDLE_BYTES
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([MAX_IDLE_BYTES, *(cap // _SHARE_OF_A_CAP for cap in caps if cap > 0)])


class _Idle:
    """Blocks that no array uses, oldest first."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._blocks: list[Block] = []
        # Never waited for: a block can come back from a destructor, even while this is held.
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> Block | None:
        if self._lock.locked():
            return None
        with self._lock:
            blocks = self._blocks
            for index in reversed(range(len(blocks))):
                if blocks[index][0].size == nbytes:
                    return blocks.pop(index)
        return None

    def give(self, block: Block) -> list[Block]:
        """Keep `block`, and return those that must go to make room for it.

        Freeing takes a while, and Python drops a Ctrl-C that it meets in a destructor. So the
        caller frees them as its last act.
        """
        room, evicted = _most_idle_bytes() + ALIGNMENT, list[Block]()
        if block[0].size > room or self._lock.locked():
            return evicted
        with self._lock:
            blocks = self._blocks
            blocks.append(block)
            while len(blocks) > _MAX_IDLE_BLOCKS or sum([b.size for b, _ in blocks]) > room:
                evicted.append(blocks.pop(0))
        return evicted

    def release(self) -> None:
        self._blocks = []


_idle = _Idle()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.reset)


class _Lease:
    """The base of a pooled array: it dies with the array's last view, and returns the block."""

    __slots__ = ("__array_interface__", "_block", "_pool")

    def __init__(self, block: Block, shape: Shape, dtype: DType) -> None:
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


def with_room(attempt: Callable[[], _T]) -> _T:
    """Return `attempt()`. If it runs out of memory, give up the idle blocks and call it again."""
    try:
        return attempt()
    except MemoryError:
        _idle.release()
    return attempt()


def allocate(shape: Shape, dtype: DType) -> NDArray:
    """Return an uninitialised C-ordered array."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < POOLED_BYTES:
        return np.empty(shape, dtype)
    block = _idle.take(nbytes + ALIGNMENT)
    if block is None:
        try:
            memory = with_room(lambda: np.empty(nbytes + ALIGNMENT, np.uint8))
        except (MemoryError, ValueError):
            raise too_large(nbytes, f"an array of shape {shape} and dtype {dtype}") from None
        block = memory, -(-memory.ctypes.data // ALIGNMENT) * ALIGNMENT
    return np.asarray(_Lease(block, shape, dtype))


def allocate_zeros(shape: Shape, dtype: DType) -> NDArray:
    """Return a C-ordered array of zeros, whose pages cost nothing until they are touched."""
    try:
        return with_room(lambda: np.zeros(shape, dtype))
    except (MemoryError, ValueError):
        nbytes = math.prod(shape) * dtype.itemsize
        raise too_large(nbytes, f"an array of shape {shape} and dtype {dtype}") from None


def too_large(nbytes: int, what: str) -> MemoryError:
    return MemoryError(f"Unable to allocate {nbytes / 2**30:,.1f} GiB ({nbytes} bytes) for {what}")

"""Memory for results and temporaries. Large blocks are reused, since fresh pages are slow.

Each array owns its memory, as any of NumPy's does. A large one has the handler in
`cpu/allocator.ll`, which gets its block back when it dies.
"""

import contextvars
import ctypes
import functools
import math
import sys
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lazyarr.cpu.driver import driver
from lazyarr.ir.dtypes import DType, NDArray, Shape
from lazyarr.runtime import memory_handler

if sys.platform != "win32":
    import resource

POOLED_BYTES = 512 << 10
MAX_IDLE_BYTES = 256 << 20
_SHARE_OF_A_CAP = 64

_T = TypeVar("_T")


def _most_idle_bytes() -> int:
    """Keep little under `ulimit`, where what is idle here makes anyone's allocation fail."""
    if sys.platform == "win32":
        return MAX_IDLE_BYTES
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([MAX_IDLE_BYTES, *(cap // _SHARE_OF_A_CAP for cap in caps if cap > 0)])


class _FreeBlocks(ctypes.Structure):
    """Blocks that no array uses."""

    _fields_ = (
        ("lock", ctypes.c_int64),
        ("least_bytes", ctypes.c_int64),
        ("most_idle_bytes", ctypes.c_int64),
        ("beneath", ctypes.c_void_p),
        ("release", ctypes.PYFUNCTYPE(None, ctypes.c_void_p)),
        ("idle_bytes", ctypes.c_int64),
        ("idle_count", ctypes.c_int64),
        ("blocks", ctypes.c_void_p * 64),
    )


_pool = _FreeBlocks(least_bytes=POOLED_BYTES)
_handler = memory_handler.Handler(b"lazyarr", 1)


@functools.cache
def _pooling() -> contextvars.Context:
    """Return a context in which new arrays draw on the pool."""
    memory_handler.keep_forever(_pool)
    _pool.beneath = ctypes.addressof(memory_handler.default_handler().allocator)
    context = contextvars.Context()
    driver().attach_pool(ctypes.addressof(_handler.allocator), ctypes.addressof(_pool))
    context.run(memory_handler.set_handler, memory_handler.as_capsule(_handler))
    return context


def native_pool() -> tuple[int, int]:
    """Return the address of the pool's allocator, and the fewest bytes to ask it for."""
    _pooling()
    _pool.most_idle_bytes = _most_idle_bytes()
    return ctypes.addressof(_handler.allocator), min(POOLED_BYTES, sys.maxsize)


def with_room(attempt: Callable[[], _T]) -> _T:
    """Return `attempt()`. If it runs out of memory, give up the idle blocks and call it again."""
    try:
        return attempt()
    except MemoryError:
        if _pool.idle_count:
            _pool.release(ctypes.addressof(_pool))
    return attempt()


def _large(make: Callable[[Shape, DType], NDArray], shape: Shape, dtype: DType) -> NDArray:
    try:
        return with_room(lambda: make(shape, dtype))
    except (MemoryError, ValueError):
        nbytes = math.prod(shape) * dtype.itemsize
        raise too_large(nbytes, f"an array of shape {shape} and dtype {dtype}") from None


def _pooled(shape: Shape, dtype: DType) -> NDArray:
    _pool.most_idle_bytes = _most_idle_bytes()
    return _pooling().copy().run(np.empty, shape, dtype)  # one thread at a time may be in a context


def allocate(shape: Shape, dtype: DType) -> NDArray:
    """Return an uninitialised C-ordered array."""
    if math.prod(shape) * dtype.itemsize < POOLED_BYTES:
        return np.empty(shape, dtype)
    # The pool is machine code, and a program that compiles nothing should not wait for LLVM.
    return _large(_pooled if driver.cache_info().currsize else np.empty, shape, dtype)


def allocate_zeros(shape: Shape, dtype: DType) -> NDArray:
    """Return a C-ordered array of zeros, whose pages cost nothing until they are touched."""
    return _large(np.zeros, shape, dtype)


def too_large(nbytes: int, what: str) -> MemoryError:
    return MemoryError(f"Unable to allocate {nbytes / 2**30:,.1f} GiB ({nbytes} bytes) for {what}")

"""Puts pages that cannot be touched beside every buffer, so that a stray read or write crashes.

A buffer can lie flush against only one of its two guards, so each run chooses a side.

| Buffer | Is guarded by |
|---|---|
| Arguments, results, tables | A data memory handler, which serves all of NumPy's arrays |
| Temporaries, scratch, slots | Arenas that give each a cell, of which the handler guards half |
| Tapes, slots on the stack | Editing a routine's IR, to take them from the same handler |
"""

import contextlib
import ctypes
import functools
import math
import mmap
import os
import re
import string
from pathlib import Path

import numpy as np
import pytest

from lazyarr.cpu import journal
from lazyarr.cpu.driver import driver
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function, module_text
from lazyarr.runtime import allocator, memory_handler
from lazyarr.runtime.compile import GraphCache
from lazyarr.schedule import buffers

SIDES = ["after", "after", "before", None]
"""Without guards, the layouts are the ones that users get."""
PAGE = mmap.PAGESIZE
GUARD = 256 * PAGE
HALF_CELL = 1 << 27
"""Any array of a whole cell or more is taken for an arena."""

_FUNCTIONS = ["malloc", "calloc", "realloc", "free"]
_STACK_SLOT = re.compile(r"(%\w+) = alloca \[(\d+) x i8\].*")
_HEAP_CALL = re.compile(rf"(call \w+) @({'|'.join(_FUNCTIONS)})\(")


def _filler(name):
    function = Function(name, "void", ["ptr"])
    sizes = {"page": PAGE, "slack": PAGE - 1, "lead": PAGE + GUARD, "overhead": PAGE + 2 * GUARD}
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    source = string.Template(Path(__file__).with_suffix(".ll").read_text())
    function.declare(source.substitute(sizes, flags=flags, half=HALF_CELL, cell=2 * HALF_CELL))
    functions = ", ".join(f"ptr @guarded_{each}" for each in _FUNCTIONS)
    function.do(f"store [4 x ptr] [{functions}], ptr {function.arguments[0]}")
    function.do("ret void")
    return function


@functools.cache
def _handler(side):
    """Return a handler's capsule, and the addresses of its context and functions."""
    (code,) = toolchain.load([(module_text([_filler("key")]), _filler)])
    handler, is_after = memory_handler.Handler(b"guard pages", 1), ctypes.c_bool(side == "after")
    memory_handler.keep_forever((code, is_after))
    handler.allocator[0] = ctypes.addressof(is_after)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address)(ctypes.addressof(handler.allocator) + 8)
    return memory_handler.as_capsule(handler), dict(zip(["side", *_FUNCTIONS], handler.allocator))


def _with_guarded_memory(text, addresses):
    """Return the IR of a function, with what it allocates guarded."""
    pointers = {name: f"inttoptr (i64 {address} to ptr)" for name, address in addresses.items()}
    frees = "".join(f"\ncall void @free(ptr {name})" for name, _ in _STACK_SLOT.findall(text))
    text = _STACK_SLOT.sub(r"\1 = call ptr @malloc(i64 \2)", text)
    text = text.replace("\nret ", f"{frees}\nret ")
    return _HEAP_CALL.sub(lambda m: f"{m[1]} {pointers[m[2]]}(ptr {pointers['side']}, ", text)


@contextlib.contextmanager
def guard_pages(side):
    """Guard what is compiled and allocated inside, exactly "before" or "after" each buffer."""
    if side is None or os.name != "posix":
        yield
        return
    driver(), journal.helpers()  # their keys would not tell guarded code from the usual
    (capsule, addresses), text = _handler(side), Function.text

    def reserve(arena, nbytes):
        assert nbytes <= HALF_CELL
        start, arena.nbytes = arena.nbytes, arena.nbytes + 2 * HALF_CELL
        return start + (HALF_CELL - nbytes) * (side == "after")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffers.Arena, "reserve", reserve)
        patch.setattr(buffers, "_padded", lambda nbytes: nbytes)
        patch.setattr(allocator, "POOLED_BYTES", math.inf)
        patch.setattr(GraphCache, "add", lambda *_: None)  # later tests must not meet these plans
        patch.setattr(
            Function, "text", lambda *given: _with_guarded_memory(text(*given), addresses)
        )
        previous = memory_handler.set_handler(capsule)
        try:
            yield
        finally:
            memory_handler.set_handler(previous)


def on_pages(shape, dtype=float):
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, nbytes), dtype).reshape(shape)


@contextlib.contextmanager
def read_only_but(pages, array, written):
    """Protect all the memory of `pages`, but where its view `array` has `written` elements."""
    protect, start = ctypes.CDLL(None).mprotect, pages.ctypes.data
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    addresses = array.ctypes.data + np.argwhere(written) @ np.array(array.strides)
    assert protect(start, pages.nbytes, mmap.PROT_READ) == 0
    try:
        for page in np.unique(addresses // PAGE).tolist():
            protect(page * PAGE, PAGE, mmap.PROT_READ | mmap.PROT_WRITE)
        yield
    finally:
        protect(start, pages.nbytes, mmap.PROT_READ | mmap.PROT_WRITE)

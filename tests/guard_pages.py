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

import pytest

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

# A mapping is a page that holds its length and the buffer's size, a guard, the data and a guard.
_ALLOCATOR = """
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)

define internal ptr @map(ptr %side, i64 %size) {{
entry:
  %some = call i64 @llvm.umax.i64(i64 %size, i64 1)
  %padded = add i64 %some, {slack}
  %pages = and i64 %padded, -{page}
  %length = add i64 %pages, {overhead}
  %header = call ptr @mmap(ptr null, i64 %length, i32 0, i32 {flags}, i32 -1, i64 0)
  %failed = icmp eq ptr %header, inttoptr (i64 -1 to ptr)
  br i1 %failed, label %failure, label %start
start:
  call i32 @mprotect(ptr %header, i64 {page}, i32 3)
  store i64 %length, ptr %header
  %size_at = getelementptr i64, ptr %header, i64 1
  store i64 %size, ptr %size_at
  %data = getelementptr i8, ptr %header, i64 {lead}
  %is_arena = icmp uge i64 %size, {cell}
  %most = select i1 %is_arena, i64 {half}, i64 %pages
  br label %open
open:
  %offset = phi i64 [0, %start], [%next, %open]
  %left = sub i64 %pages, %offset
  %part = call i64 @llvm.umin.i64(i64 %left, i64 %most)
  %cell = getelementptr i8, ptr %data, i64 %offset
  call i32 @mprotect(ptr %cell, i64 %part, i32 3)
  %next = add i64 %offset, {cell}
  %more = icmp ult i64 %next, %pages
  br i1 %more, label %open, label %place
place:
  %is_after = load i1, ptr %side
  %moves = select i1 %is_arena, i1 false, i1 %is_after
  %spare = sub i64 %pages, %some
  %shift = select i1 %moves, i64 %spare, i64 0
  %buffer = getelementptr i8, ptr %data, i64 %shift
  ret ptr %buffer
failure:
  ret ptr null
}}

define internal ptr @header_of(ptr %buffer) {{
  %data = call ptr @llvm.ptrmask.p0.i64(ptr %buffer, i64 -{page})
  %header = getelementptr i8, ptr %data, i64 -{lead}
  ret ptr %header
}}

define internal ptr @guarded_calloc(ptr %side, i64 %count, i64 %each) {{
  %size = mul i64 %count, %each
  %buffer = call ptr @map(ptr %side, i64 %size)
  ret ptr %buffer
}}

; Fresh pages are zero, which would hide a read of what was never written.
define internal ptr @guarded_malloc(ptr %side, i64 %size) {{
  %buffer = call ptr @map(ptr %side, i64 %size)
  %is_small = icmp ult i64 %size, {cell}
  %exists = icmp ne ptr %buffer, null
  %fills = and i1 %is_small, %exists
  %count = select i1 %fills, i64 %size, i64 0
  call void @llvm.memset.p0.i64(ptr %buffer, i8 85, i64 %count, i1 false)
  ret ptr %buffer
}}

define internal void @guarded_free(ptr %side, ptr %buffer) {{
  %exists = icmp ne ptr %buffer, null
  br i1 %exists, label %unmap, label %leave
unmap:
  %header = call ptr @header_of(ptr %buffer)
  %length = load i64, ptr %header
  call i32 @munmap(ptr %header, i64 %length)
  br label %leave
leave:
  ret void
}}

define internal ptr @guarded_realloc(ptr %side, ptr %old, i64 %size) {{
  %buffer = call ptr @guarded_malloc(ptr %side, i64 %size)
  %exists = icmp ne ptr %old, null
  br i1 %exists, label %move, label %leave
move:
  %header = call ptr @header_of(ptr %old)
  %size_at = getelementptr i64, ptr %header, i64 1
  %old_size = load i64, ptr %size_at
  %kept = call i64 @llvm.umin.i64(i64 %size, i64 %old_size)
  call void @llvm.memmove.p0.p0.i64(ptr %buffer, ptr %old, i64 %kept, i1 false)
  call void @guarded_free(ptr %side, ptr %old)
  br label %leave
leave:
  ret ptr %buffer
}}
"""
_FUNCTIONS = ["malloc", "calloc", "realloc", "free"]
_STACK_SLOT = re.compile(r"(%\w+) = alloca \[(\d+) x i8\].*")
_HEAP_CALL = re.compile(rf"(call \w+) @({'|'.join(_FUNCTIONS)})\(")


def _filler(name):
    function = Function(name, "void", ["ptr"])
    sizes = {"page": PAGE, "slack": PAGE - 1, "lead": PAGE + GUARD, "overhead": PAGE + 2 * GUARD}
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    function.declare(_ALLOCATOR.format(**sizes, flags=flags, half=HALF_CELL, cell=2 * HALF_CELL))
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
    driver()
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

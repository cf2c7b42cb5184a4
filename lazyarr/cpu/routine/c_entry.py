"""A C entry point for a routine, which runs it on the calling thread and never touches Python."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.driver import CALL_PYTHON
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function
from lazyarr.cpu.nest_loops import INT64
from lazyarr.cpu.routine.routine_function import NativeRoutine
from lazyarr.cpu.threads import ALONE
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.schedule.buffers import ALIGNMENT

_numbers = itertools.count()


@exact_equality
class EntryPoint(NamedTuple):
    """`int (void **arrays, void *workspace)`, valid for as long as this is held."""

    address: int
    alive: Sequence[object]


def _no_signals(name: str) -> Function:
    function = Function(name, "i64", ["ptr", "ptr"])
    function.do("ret i64 0")
    return function


def _entry(symbol: str, bases: int, fixed: Sequence[int], name: str) -> Function:
    """`symbol` is a table of the routine's table, the pool, and the `fixed` bases' addresses."""
    function = Function(name, "i32", ["ptr", "ptr"])
    function.declare(f"@{symbol} = external global ptr")
    arrays, workspace = function.arguments

    def word(table: str, position: int) -> str:
        return function.emit(f"load ptr, ptr {memory.advance(function, table, INT64, position)}")

    given, closure = itertools.count(), f"@{symbol}"
    pointers = [
        word(closure, 2 + fixed.index(i)) if i in fixed else word(arrays, next(given))
        for i in range(bases)
    ]
    ahead = function.emit(f"getelementptr i8, ptr {workspace}, i64 {ALIGNMENT - 1}")
    pointers.append(
        function.call("ptr", "llvm.ptrmask.p0.i64", ("ptr", ahead), ("i64", str(-ALIGNMENT)))
    )
    table = function.alloca(f"[{bases + 2} x ptr]")
    for position, pointer in enumerate(["null", *pointers]):
        function.do(f"store ptr {pointer}, ptr {memory.advance(function, table, INT64, position)}")
    words = word(closure, 0)
    status = function.emit(
        f"call i64 {word(words, 1)}(ptr {table}, ptr {words}, ptr {word(closure, 1)})"
    )
    function.do(f"ret i32 {function.emit(f'trunc i64 {status} to i32')}")
    return function


def entry_point(native: NativeRoutine, bases: int, fixed: Mapping[int, NDArray]) -> EntryPoint:
    """The caller passes the routine's `bases`, but for the `fixed` ones, and then any workspace."""
    (no_signals,) = toolchain.load([("no signals", _no_signals)])
    table = native.table.copy()
    table[CALL_PYTHON] = no_signals.address
    closure = np.array([x.ctypes.data for x in (table, ALONE, *fixed.values())], np.uintp)
    symbol = f"lazyarr_export{next(_numbers)}"
    toolchain.bind(symbol, closure.ctypes.data)
    make = functools.partial(_entry, symbol, bases, list(fixed))
    (code,) = toolchain.load([(f"{symbol} {bases} {list(fixed)}", make)])
    return EntryPoint(code.address, [native, fixed, no_signals, table, closure, code])

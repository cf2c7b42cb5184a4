"""Vector loads and stores at any stride. Strides and shifts count real numbers, not complex."""

from collections.abc import Sequence

import numpy as np

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Function, Value, scalar_type, vector_type
from lazyarr.ir.dtypes import DType, real_dtype

_BYTE = np.dtype(np.uint8)


def stored_dtype(dtype: DType) -> DType:
    """Return the dtype of the real numbers in memory."""
    return _BYTE if dtype.kind == "b" else real_dtype(dtype)


def advance(function: Function, pointer: str, dtype: DType, steps: int | str) -> str:
    """Return `pointer` moved by a number of elements of `dtype`."""
    if steps in (0, "0"):
        return pointer
    return function.emit(f"getelementptr [{dtype.itemsize} x i8], ptr {pointer}, i64 {steps}")


def load(function: Function, pointer: str, dtype: DType, lanes: int, tag: str = "") -> Value:
    """`tag`, here and below, is any metadata for the access."""
    text = f"load {vector_type(dtype, lanes)}, ptr {pointer}, align 1{tag}"
    return Value(function, dtype, lanes, function.emit(text))


def prefetch(function: Function, pointer: str, ahead: str, nbytes: int) -> None:
    """Ask for `nbytes` that lie `ahead` bytes further on. The address need not be valid."""
    start = advance(function, pointer, _BYTE, ahead)
    for offset in range(0, nbytes, host().cache_line):
        line = ("ptr", advance(function, start, _BYTE, offset))
        function.call("void", "llvm.prefetch.p0", line, ("i32", "0"), ("i32", "3"), ("i32", "1"))


def load_lanes(
    function: Function, pointers: Sequence[str], dtype: DType, shift: int, tag: str = ""
) -> Value:
    """Load each lane from its own address."""
    if len(pointers) == 1:
        return load(function, advance(function, pointers[0], dtype, shift), dtype, 1, tag)
    scalar, vector, name = scalar_type(dtype), vector_type(dtype, len(pointers)), "poison"
    for lane, pointer in enumerate(pointers):
        address = advance(function, pointer, dtype, shift)
        number = function.emit(f"load {scalar}, ptr {address}, align 1{tag}")
        name = function.emit(f"insertelement {vector} {name}, {scalar} {number}, i64 {lane}")
    return Value(function, dtype, len(pointers), name)


def store(value: Value, pointer: str, tag: str = "") -> None:
    value.function.do(f"store {value}, ptr {pointer}, align 1{tag}")


def store_lanes(value: Value, pointers: Sequence[str], shift: int, tag: str = "") -> None:
    function = value.function
    for lane, pointer in enumerate(pointers):
        address = advance(function, pointer, value.dtype, shift)
        function.do(
            f"store {scalar_type(value.dtype)} {value.lane(lane)}, ptr {address}, align 1{tag}"
        )


def store_streaming(value: Value, pointer: str, cached: str) -> None:
    """Store past the cache, if the address is aligned and the integer `cached` is zero."""
    function, alignment = value.function, host().vector_bytes
    if value.lanes * value.dtype.itemsize % alignment:
        store(value, pointer)
        return
    offset = function.emit(
        f"and i64 {function.emit(f'ptrtoint ptr {pointer} to i64')}, {alignment - 1}"
    )
    allowed = function.emit(f"icmp eq i64 {function.emit(f'or i64 {offset}, {cached}')}, 0")
    streaming, plain, after = (function.new_block() for _ in range(3))
    function.branch(allowed, streaming, plain)
    function.start_block(streaming)
    function.do(f"store {value}, ptr {pointer}, align {alignment}, !nontemporal !{{i32 1}}")
    function.jump(after)
    function.start_block(plain)
    store(value, pointer)
    function.jump(after)
    function.start_block(after)


def interleave(values: Sequence[Value]) -> Value:
    """Return lane 0 of each of `values`, then lane 1 of each, and so on."""
    lanes, level = values[0].lanes, list(values)
    if len(values) == 1:
        return values[0]
    while len(level) > 2:
        pairs = zip(level[::2], [*level[1::2], None])
        level = [a.shuffle(range(2 * a.lanes), b) for a, b in pairs]
    return level[0].shuffle(
        (i * lanes + j for j in range(lanes) for i in range(len(values))), level[1]
    )

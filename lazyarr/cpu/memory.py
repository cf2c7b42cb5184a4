"""Vector loads and stores at any stride. Strides and shifts count real numbers, not complex."""

from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Function, Value, scalar_type, vector_type
from lazyarr.ir.dtypes import UINT64, DType, real_dtype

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


def store_where(mask: Value, value: Value, pointer: str, tag: str = "") -> None:
    """Store the lanes that `mask` has, and do not touch the memory of the others."""
    function = value.function
    if value.lanes == 1:
        (pointer,) = or_nowhere(mask, [pointer])
        store(value, pointer, tag)
        return
    kind = "f" if value.dtype.kind == "f" else "i"
    name = f"llvm.masked.store.v{value.lanes}{kind}{8 * value.dtype.itemsize}.p0"
    function.declare(f"declare void @{name}({value.type}, ptr, i32, {mask.type})")
    function.do(f"call void @{name}({value}, ptr {pointer}, i32 1, {mask}){tag}")


def packed(mask: Value, value: Value) -> Value:
    """Move the lanes that `mask` has to the front. It takes eight lanes, and AVX-512."""
    bits = np.dtype(f"u{value.dtype.itemsize}")
    wide = value if value.dtype.kind == "b" else value.bitcast(bits)
    wide = wide if bits == UINT64 else wide.convert("zext", UINT64)
    arguments = (wide.type, wide.name), (wide.type, wide.name), (mask.type, mask.name)
    name = value.function.call(wide.type, "llvm.x86.avx512.mask.compress.v8i64", *arguments)
    wide = Value(value.function, UINT64, value.lanes, name)
    if value.dtype.kind == "b":
        return wide != 0
    return (wide if bits == UINT64 else wide.convert("trunc", bits)).bitcast(value.dtype)


def or_nowhere(mask: Value, pointers: Sequence[str]) -> list[str]:
    """Return the pointer of each lane that `mask` has, and for the others one to unused memory."""
    function = mask.function
    nowhere = function.alloca("[2 x i64]")
    return [
        function.emit(f"select i1 {mask.lane(lane)}, ptr {pointer}, ptr {nowhere}")
        for lane, pointer in enumerate(pointers)
    ]


def each_where(mask: Value, pointer: str, dtype: DType, emit: Callable[[str], None]) -> None:
    """Emit code for the address of each adjacent element that `mask` has."""
    function = mask.function
    if mask.lanes == 1:
        with function.when(mask.name):
            emit(pointer)
        return
    with (
        function.repeat(str(mask.lanes)) as lane,
        function.when(function.emit(f"extractelement {mask}, i64 {lane}")),
    ):
        emit(advance(function, pointer, dtype, lane))


def differs(first: Value, second: Value) -> Value:
    """Return which lanes have other bits."""
    if first.dtype.kind != "f":
        return first != second
    bits = np.dtype(f"u{first.dtype.itemsize}")
    return first.bitcast(bits) != second.bitcast(bits)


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

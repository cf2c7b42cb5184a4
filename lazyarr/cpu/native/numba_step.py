"""A call of a numba function that reads arrays and returns a number."""

from contextlib import ExitStack

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.native.tile import Tile, TileArray
from lazyarr.ops.vectorized import NumbaCall


def emit(tile: Tile, code: NumbaCall) -> None:
    function, (*operands, result) = tile.function, tile.arrays
    arguments = [("ptr", result.pointer), ("ptr", function.alloca("ptr"))]
    first, scratch = 1, tile.scratch
    for x, rank in zip(operands, code.ranks):
        if not rank:
            dtype = memory.stored_dtype(x.dtype)
            for part in range(x.dtype.itemsize // dtype.itemsize):
                pointer = memory.advance(function, x.pointer, dtype, part)
                number = memory.load(function, pointer, dtype, 1)
                arguments.append((number.type, number.name))
            continue
        shape, steps = tile.extents[first : first + rank], [tile.integer(1)]
        for length in reversed(shape):
            steps.insert(0, steps[0] * length)
        size, dense = steps[0], TileArray(scratch, x.dtype, steps[1:])
        data = _in_c_order(x._replace(strides=x.strides[first : first + rank]), shape, dense)
        layout = [*shape, *(step * x.dtype.itemsize for step in dense.strides)]
        arguments += [("ptr", "null"), ("ptr", "null"), ("i64", size.name)]
        arguments += [("i64", str(x.dtype.itemsize)), ("ptr", data)]
        arguments += [("i64", number.name) for number in layout]
        first += rank
        scratch = memory.advance(function, scratch, x.dtype, ((size + 15) & -16).name)
    status = function.call("i32", code.symbol, *arguments)
    failure, success = function.new_block(), function.new_block()
    function.branch(function.emit(f"icmp ne i32 {status}, 0"), failure, success, rarely=True)
    function.start_block(failure)
    function.do("ret i64 1")
    function.start_block(success)


def _in_c_order(x: TileArray, shape: list[Value], copy: TileArray) -> str:
    """Return the address of `x`, or else of its `copy`."""
    function, differs = shape[0].function, shape[0] < 0
    for length, stride, usual in zip(shape, x.strides, copy.strides):
        differs |= (length > 1) & (stride != usual)
    with function.when(differs.name), ExitStack() as loops:
        counters = [loops.enter_context(function.repeat(length.name)) for length in shape]
        index = [Value(function, shape[0].dtype, 1, counter) for counter in counters]
        dtype = memory.stored_dtype(x.dtype)
        lanes = x.dtype.itemsize // dtype.itemsize
        element = memory.load(function, x.at(*index).pointer, dtype, lanes)
        memory.store(element, copy.at(*index).pointer)
    return function.emit(f"select {differs}, ptr {copy.pointer}, ptr {x.pointer}")

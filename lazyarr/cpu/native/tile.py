"""What the code of a native step is given: a tile of problems, its numbers, and scratch."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Function, Value, constant
from lazyarr.cpu.nest_loops import INT64, NestFrame
from lazyarr.ir.dtypes import DType
from lazyarr.ir.equality import exact_equality
from lazyarr.schedule.code import NativeCode, Nest, Passed


@exact_equality
class TileArray(NamedTuple):
    """An array, with its stride along each loop. A stride of 0 or 1 is `known`."""

    pointer: str
    dtype: DType
    strides: Sequence[Value]

    def at(self, *index: Value) -> "TileArray":
        """Return what is left after taking some steps of the first loops."""
        pointer = self.pointer
        for steps, stride in zip(index, self.strides):
            pointer = memory.advance(steps.function, pointer, self.dtype, (steps * stride).name)
        return TileArray(pointer, self.dtype, self.strides[len(index) :])


class Tile:
    """Its first loop goes over the problems, and the others are the inner ones."""

    def __init__(
        self, frame: NestFrame, native: NativeCode, arrays: Sequence[TileArray], outer: int
    ) -> None:
        self._frame, self._first = frame, native.numbers.position
        self.function, self.arrays = frame.function, arrays
        self.extents = [self.integer(extent) for extent in frame.extents[outer:]]
        self.scratch = frame.pointer(native.scratch)

    def integer(self, number: int | str) -> Value:
        if isinstance(number, int):
            return constant(self.function, INT64, 1, number)
        return Value(self.function, INT64, 1, number)

    def number(self, position: int, type: str = "i64") -> str:
        return self._frame.number(Passed(self._first + position), type)


def for_each_tile(nest: Nest, name: str, emit: Callable[[Tile, Any], None]) -> Function:
    """The loops of `nest` are the tiled one, any others over problems, and the inner ones."""
    frame = NestFrame(name, len(nest.folded))
    function, outer = frame.function, nest.folded.count(False) - 1
    assert nest.native is not None

    def stride(x: int | Passed) -> Value:
        return Value(function, INT64, 1, frame.number(x), x if isinstance(x, int) else None)

    accesses: list[Any] = [*nest.instructions, *nest.writes]
    arrays = []
    for access in accesses:
        tiled, *others = map(stride, access.address.strides)
        strides = [*others[:outer], tiled, *others[outer:]]
        arrays.append(TileArray(frame.pointer(access.address.pointer), access.dtype, strides))
    frame.extents.insert(outer, frame.extents.pop(0))
    with ExitStack() as loops:
        counters = [loops.enter_context(function.repeat(n)) for n in frame.extents[:outer]]
        index = [Value(function, INT64, 1, counter) for counter in counters]
        emit(Tile(frame, nest.native, [x.at(*index) for x in arrays], outer), nest.native.code)
    function.do("ret i64 0")
    return function

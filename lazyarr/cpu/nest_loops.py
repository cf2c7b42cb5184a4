"""Counted loops that carry vectors, and the arguments that every nest's function takes."""

from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.cpu.llvm.builder import Complex, Function, Value, constant
from lazyarr.ir.dtypes import DType, real_dtype
from lazyarr.schedule.code import (
    Passed,
)

Vector = Value | Complex
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)


def parts(vector: Vector) -> tuple[Value, ...]:
    return (vector.real, vector.imag) if isinstance(vector, Complex) else (vector,)


def joined(values: Sequence[Value]) -> Vector:
    return Complex(*values) if len(values) == 2 else values[0]


def filled(function: Function, dtype: DType, lanes: int, number: complex) -> Vector:
    numbers = (number.real, number.imag) if dtype.kind == "c" else (number.real,)
    return joined([constant(function, real_dtype(dtype), lanes, n) for n in numbers])


def counting(function: Function, dtype: DType, lanes: int) -> Value:
    """Return 0, 1, 2, ... in the lanes."""
    if lanes == 1:
        return constant(function, dtype, 1, 0)
    bits = 8 * dtype.itemsize
    return Value(function, dtype, lanes, f"<{', '.join(f'i{bits} {i}' for i in range(lanes))}>")


def loop(
    function: Function,
    bounds: tuple[str, str, int],
    carried: Sequence[Value],
    body: Callable[[str, list[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """Run `body` from a start up to a stop in steps, at least once. Return what it carried last."""
    start, stop, step = bounds
    before, head, after = function.block, function.new_block(), function.new_block()
    function.jump(head)
    function.start_block(head)
    counter = function.phi("i64", (start, before))
    phis = [function.phi(value.type, (value.name, before)) for value in carried]
    current = [Value(function, v.dtype, v.lanes, phi.name) for v, phi in zip(carried, phis)]
    results = body(counter.name, current)
    following = function.emit(f"add nuw nsw i64 {counter.name}, {step}")
    counter.add(following, function.block)
    for phi, result in zip(phis, results, strict=True):
        phi.add(result.name, function.block)
    function.branch(function.emit(f"icmp slt i64 {following}, {stop}"), head, after)
    function.start_block(after)
    return results


def smaller(function: Function, first: str, second: str) -> str:
    return function.call("i64", "llvm.smin.i64", ("i64", first), ("i64", second))


class NestFrame:
    """A nest's function: `i64 (ptr pointers, ptr numbers, i64 rows)`.

    It returns zero, or one more than the position of the instruction that failed.
    """

    def __init__(self, name: str, loops: int) -> None:
        self.function = function = Function(name, "i64", ("ptr noalias", "ptr noalias", "i64"))
        self.extents = []
        for depth in range(loops):
            fixed, per_row = (self.number(Passed(2 * depth + i)) for i in range(2))
            scaled = function.emit(f"mul i64 {per_row}, {function.arguments[2]}")
            self.extents.append(function.emit(f"add i64 {fixed}, {scaled}"))

    def _word(self, table: int, position: int, type: str) -> str:
        function = self.function
        address = function.emit(
            f"getelementptr i64, ptr {function.arguments[table]}, i64 {position}"
        )
        return function.emit(f"load {type}, ptr {address}, align 8")

    def pointer(self, position: int, type: str = "ptr") -> str:
        return self._word(0, position, type)

    def number(self, number: int | Passed, type: str = "i64") -> str:
        return self._word(1, number.position, type) if isinstance(number, Passed) else str(number)


class Overlap:
    """The last step of a vector loop moves back to stay in bounds, and so repeats some lanes."""

    def __init__(self, function: Function, counter: str, last: str, lanes: int) -> None:
        self.function, self.lanes, self._counter = function, lanes, counter
        self.first = smaller(function, counter, last)
        """The position of lane zero."""
        self._last = last

    def happens(self) -> str:
        return self.function.emit(f"icmp sgt i64 {self._counter}, {self._last}")

    def fresh(self) -> Value:
        """Return the lanes that no earlier step has covered."""
        function = self.function
        repeated = function.emit(f"sub i64 {self._counter}, {self.first}")
        count = Value.from_scalar(function, INT32, function.emit(f"trunc i64 {repeated} to i32"))
        return counting(function, INT32, self.lanes) >= count.splat(self.lanes)

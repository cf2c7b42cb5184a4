"""The code for one loop nest.

Each instruction goes in the innermost loop that it varies with, and is a vector only if it varies
with the vector loop. The body is emitted once: the last vector overlaps the one before it, so
there is no scalar tail, no masked access, and every element takes the same path.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.cpu import math as functions
from lazyarr.cpu.addressing import Cursors
from lazyarr.cpu.llvm.builder import Function, Value, constant, scalar_type
from lazyarr.cpu.loops import (
    INT64,
    Frame,
    Overlap,
    Vector,
    filled,
    joined,
    loop,
    parts,
    smaller,
)
from lazyarr.cpu.math.failures import attempt
from lazyarr.cpu.math.lanes import rarely
from lazyarr.cpu.matmul import emit_matmul
from lazyarr.cpu.memory import stored_dtype
from lazyarr.ir.dtypes import UINT64
from lazyarr.ir.node import OPS
from lazyarr.ops.reductions import identity
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.nest import Address, Nest, Number, Write, placement
from lazyarr.schedule.stage import Instruction

_BLOCK = 32
"""Steps that a long sum adds plainly before it adds them, compensated, to its total."""
_IDEMPOTENT = ("maximum", "minimum", "bitwise_and", "bitwise_or")


def emit(nest: Nest, name: str) -> Function:
    return (
        emit_matmul(nest, name) if nest.kind is NestKind.MATMUL else _Emitter(nest, name).function
    )


def _apply(name: str, *operands: Vector) -> Vector:
    return functions.apply(name, *operands)


def _across_lanes(name: str, total: Vector) -> Vector:
    while half := total.lanes // 2:
        halves = ([part.shuffle(range(i, i + half)) for part in parts(total)] for i in (0, half))
        total = _apply(name, *map(joined, halves))
    return total


class _Emitter:
    def __init__(self, nest: Nest, name: str) -> None:
        self.nest, self.frame = nest, Frame(name, len(nest.folded))
        self.function = self.frame.function
        self.values: dict[int, Vector] = {}
        self.cursors = Cursors(self.frame, nest, self.values)
        self.overlap: Overlap | None = None
        self.splats: dict[int, Vector] = {}
        self.folds = [
            i for i, instruction in enumerate(nest.instructions) if instruction.code == "fold"
        ]
        self.in_place = any(write.once for write in nest.writes)
        self.depths = placement(nest)
        self.widened = self._used_by_vectors()
        self.lengths = {
            instruction.detail: self._number(instruction.detail, INT64)
            for instruction in nest.instructions
            if instruction.code == "check"
        }
        self._level(0, [])
        self.function.do("ret i64 0")

    def _used_by_vectors(self) -> set[int]:
        """Return the instructions to splat where they are computed, outside the vector loop."""
        vector = self.nest.vector
        if vector is None:
            return set()
        inner = (i for i, depth in zip(self.nest.instructions, self.depths) if depth > vector)
        return {operand for instruction in inner for operand in instruction.operands}

    def _level(self, depth: int, totals: Sequence[Value]) -> Sequence[Value]:
        """Emit what lies inside `depth` loops. `totals` are the real parts of all the folds."""
        nest = self.nest
        for index, instruction in enumerate(nest.instructions):
            if self.depths[index] == depth and instruction.code != "fold":
                self.values[index] = self._instruction(index, instruction)
                if index in self.widened:
                    self.splats[index] = self.values[index].splat(nest.lanes)
        if depth == len(nest.folded):
            totals = self._accumulate(totals)
            is_total = nest.kind is NestKind.REDUCE
            self._write([w for w in nest.writes if not (is_total and w.operands[0] in self.folds)])
        elif nest.folded[depth] and not any(nest.folded[:depth]):
            self._fold_loops(depth)
        else:
            totals = self._loop(depth, totals)
        return totals

    def _loop(self, depth: int, totals: Sequence[Value]) -> Sequence[Value]:
        function, nest, extent = self.function, self.nest, self.frame.extents[depth]
        if depth == nest.vector and nest.unrolled:
            for first in range(0, nest.unrolled * nest.lanes, nest.lanes):
                with self.cursors.inside(depth, str(first)):
                    totals = self._level(depth + 1, totals)
            return totals
        is_rows = depth == len(nest.folded) - 2 and nest.rows > 1
        step = nest.lanes if depth == nest.vector else nest.rows if is_rows else 1
        last = function.emit(f"sub i64 {extent}, {step}")

        def body(counter: str, carried: Sequence[Value]) -> Sequence[Value]:
            if depth == nest.vector:
                self.overlap = Overlap(function, counter, last, step)
                counter = self.overlap.first
            elif is_rows:
                counter = smaller(function, counter, last)
            with self.cursors.inside(depth, counter):
                carried = self._level(depth + 1, carried)
            if depth == nest.vector:
                self.overlap = None
            return carried

        if nest.compensated and depth == len(nest.folded) - 1:
            return self._in_blocks(extent, step, totals, body)
        return loop(function, ("0", extent, step), totals, body)

    def _neutral(self, index: int) -> Vector:
        _, dtype, _, name = self.nest.instructions[index]
        number = identity(OPS[name], dtype)  # type: ignore[arg-type]
        if name == "add" and self.nest.kind is NestKind.CUMULATIVE and dtype.kind in "fc":
            number = -number  # adding -0.0 changes nothing, not even a zero's sign
        return filled(self.function, dtype, self.nest.lanes, number.item())

    @functools.cached_property
    def _sums(self) -> list[int]:
        """The positions among the totals that are compensated. Their errors follow the totals."""
        folds = [self.nest.instructions[index] for index in self.folds]
        flags = [
            f.detail == "add" and f.dtype.kind in "fc"
            for f in folds
            for _ in range(1 + (f.dtype.kind == "c"))
        ]
        return [i for i, is_sum in enumerate(flags) if is_sum and self.nest.compensated]

    def _fold_loops(self, depth: int) -> None:
        start = [part for index in self.folds for part in parts(self._neutral(index))]
        totals = list(self._loop(depth, start + [start[i] for i in self._sums]))
        if self.nest.kind is not NestKind.REDUCE:
            return
        for i, error in zip(self._sums, totals[len(start) :]):
            # Once the total is infinite, its error is NaN.
            totals[i] = totals[i] + (error == error).select(error, 0.0)
        for index, total in self._by_fold(totals):
            if self.nest.vector is not None and self.nest.folded[self.nest.vector]:
                total = _across_lanes(self.nest.instructions[index].detail, total)
            self.values[index] = total
        self._write([write for write in self.nest.writes if write.operands[0] in self.folds])

    def _by_fold(self, totals: Sequence[Value]) -> list[tuple[int, Vector]]:
        remaining = iter(totals)
        widths = (1 + (self.nest.instructions[index].dtype.kind == "c") for index in self.folds)
        return [
            (i, joined([next(remaining) for _ in range(n)])) for i, n in zip(self.folds, widths)
        ]

    def _in_blocks(
        self,
        extent: str,
        step: int,
        totals: Sequence[Value],
        body: Callable[[str, list[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        function, count = self.function, len(totals) - len(self._sums)

        def block(first: str, carried: list[Value]) -> Sequence[Value]:
            stop = smaller(function, function.emit(f"add i64 {first}, {_BLOCK * step}"), extent)
            start = [t.like(0.0) if i in self._sums else t for i, t in enumerate(carried[:count])]
            results, errors = list(loop(function, (first, stop, step), start, body)), []
            for i, error in zip(self._sums, carried[count:]):
                total = carried[i] + results[i]  # Knuth's two-sum
                added = total - carried[i]
                errors.append(error + ((carried[i] - (total - added)) + (results[i] - added)))
                results[i] = total
            return results + errors

        return loop(function, ("0", extent, _BLOCK * step), totals, block)

    def _accumulate(self, totals: Sequence[Value]) -> list[Value]:
        results: list[Value] = []
        for index, total in self._by_fold(totals):
            _, _, (operand,), name = self.nest.instructions[index]
            value = self._wide(operand)
            if self.overlap and self.nest.folded[self.nest.vector or 0] and name not in _IDEMPOTENT:
                value = self._unless_repeated(value, functools.partial(self._neutral, index))
            self.values[index] = _apply(name, total, value)
            results += parts(self.values[index])
        return results

    def _unless_repeated(self, value: Vector, substitute: Callable[[], Vector]) -> Vector:
        """Return `value`, but `substitute()` in the lanes that an earlier step has covered."""
        overlap = self.overlap
        assert overlap is not None

        def blended(part: int, usual: Value) -> Value:
            return overlap.fresh().select(usual, parts(substitute())[part])

        return joined(
            [
                rarely(overlap.happens(), usual, functools.partial(blended, part, usual))
                for part, usual in enumerate(parts(value))
            ]
        )

    def _wide(self, index: int) -> Vector:
        return (
            self.splats[index]
            if index in self.splats
            else self.values[index].splat(self.nest.lanes)
        )

    def _number(self, number: Number, dtype: np.dtype[Any]) -> Vector:
        function, real = self.function, stored_dtype(dtype)
        if dtype.kind == "c":
            pair = Value(function, real, 2, self.frame.number(number, f"<2 x {scalar_type(real)}>"))
            return joined([pair.shuffle([0]), pair.shuffle([1])])
        value = Value.from_scalar(function, real, self.frame.number(number, scalar_type(real)))
        return value != 0 if dtype.kind == "b" else value

    def _instruction(self, index: int, instruction: Instruction) -> Vector:
        code, dtype, operands, detail = instruction
        if code == "load":
            return self.cursors.read(detail, dtype)
        if code == "position":
            return self.cursors.position(detail)
        if code == "number":
            return self._number(detail, dtype)
        if code == "literal":
            return constant(self.function, dtype, 1, detail)
        values = [self.values[operand] for operand in operands]
        if any(value.lanes > 1 for value in values):
            values = [self._wide(operand) for operand in operands]
        if code == "check":
            return self._checked(index, *parts(values[0]))
        name, params = detail[0], dict(detail[1])
        if name == "vectorized":
            values = self._without_stale_lanes(values)
        result, wrong = attempt(name, params, dtype, values)
        if wrong is not None:
            self._fail_if(index, wrong)
        return result

    def _without_stale_lanes(self, values: list[Vector]) -> list[Vector]:
        """Replace repeated lanes: a user's function may never end on what overwrote them."""
        if not (self.overlap and self._may_be_stale(values[0])):
            return values
        fresh, lanes = self.overlap.fresh(), self.nest.lanes
        return [
            joined([fresh.select(p, p.shuffle([lanes - 1] * lanes)) for p in parts(value)])
            for value in values
        ]

    def _fail_if(self, index: int, wrong: Value) -> None:
        function = self.function
        if self.overlap and self._may_be_stale(wrong):
            wrong = wrong & self.overlap.fresh()
        failure, success = function.new_block(), function.new_block()
        function.branch(wrong.any(), failure, success, rarely=True)
        function.start_block(failure)
        function.do(f"ret i64 {index + 1}")
        function.start_block(success)

    def _checked(self, index: int, position: Value) -> Value:
        length = parts(self.lengths[self.nest.instructions[index].detail])[0].splat(position.lanes)
        position = position + (position < 0).select(length, 0)
        outside = position.bitcast(UINT64) >= length.bitcast(UINT64)
        self._fail_if(index, outside)
        return outside.select(0, position) if self._may_be_stale(position) else position

    def _may_be_stale(self, value: Vector) -> bool:
        """Return whether repeated lanes of `value` may come from memory that was overwritten."""
        return self.in_place and self.overlap is not None and value.lanes > 1

    def _write(self, writes: Sequence[Write]) -> None:
        by_pointer: dict[int, list[tuple[Address, Vector]]] = defaultdict(list)
        for address, dtype, (operand,), combine, once, _ in writes:
            value = (
                self._wide(operand) if self.overlap or self.nest.unrolled else self.values[operand]
            )
            old = functools.partial(self._old, address, dtype)
            if combine is not None:
                value = _apply(combine, old(), value)
            if once and self.overlap:
                value = self._unless_repeated(value, old)
            by_pointer[address.pointer].append((address, value))
        for write in {write.address.pointer: write for write in writes}.values():
            veto = None if write.streaming is None else self.frame.number(write.streaming)
            self.cursors.write(by_pointer[write.address.pointer], write.dtype, veto)

    def _old(self, address: Address, dtype: np.dtype[Any]) -> Vector:
        value = self.cursors.read(address, dtype)
        self.cursors.forget(address)
        return value

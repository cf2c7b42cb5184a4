"""The code for one loop nest.

Each instruction goes in the innermost loop that it varies with, and is a vector only if it varies
with the vector loop. The body is emitted once: the last vector overlaps the one before it, so
there is no scalar tail, no masked access, and every element takes the same path.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.cpu import math as functions
from lazyarr.cpu.addressing import Cursors, Stored
from lazyarr.cpu.llvm.builder import Function, Value, constant, scalar_type
from lazyarr.cpu.math.failing_lanes import attempt
from lazyarr.cpu.math.lanes import rarely
from lazyarr.cpu.matmul import emit_matmul
from lazyarr.cpu.memory import differs, stored_dtype
from lazyarr.cpu.nest_loops import (
    INT64,
    NestFrame,
    Overlap,
    Vector,
    filled,
    joined,
    loop,
    parts,
    smaller,
)
from lazyarr.cpu.position_masks import skippable_arms
from lazyarr.cpu.reduction_totals import across_lanes, compensated_loop
from lazyarr.floats.events import LOUD_FUNCTIONS
from lazyarr.ir.dtypes import UINT64
from lazyarr.ops.elementwise import (
    ADD,
    BITWISE_AND,
    BITWISE_OR,
    DIVIDE,
    DIVISION,
    MAXIMUM,
    MINIMUM,
    SQRT,
    Elementwise,
)
from lazyarr.ops.reductions import identity
from lazyarr.schedule.code import (
    Address,
    CheckIndex,
    Nest,
    Passed,
    ReadMemory,
    ReadNumber,
    ReadPosition,
    WriteMemory,
    loop_depths,
)
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import Apply, Fold, Guard, Immediate

_IDEMPOTENT = (MAXIMUM, MINIMUM, BITWISE_AND, BITWISE_OR)


def emit(nest: Nest, name: str) -> Function:
    return (
        emit_matmul(nest, name) if nest.kind is NestKind.MATMUL else _Emitter(nest, name).function
    )


def _apply(combine: Elementwise, *operands: Vector) -> Vector:
    return functions.apply(combine.name, *operands)


def _real_parts(fold: Fold) -> int:
    return 2 if fold.dtype.kind == "c" else 1


class _Emitter:
    def __init__(self, nest: Nest, name: str) -> None:
        self.nest, self.frame = nest, NestFrame(name, len(nest.folded))
        self.function = self.frame.function
        self.values: dict[int, Vector] = {}
        self.cursors = Cursors(self.frame, nest, self.values)
        self.overlap: Overlap | None = None
        self.splats: dict[int, Vector] = {}
        self.folds = {i: x for i, x in enumerate(nest.instructions) if isinstance(x, Fold)}
        self.in_place = any(write.once for write in nest.writes)
        self.drops_repeated_lanes = all(write.once for write in nest.writes) and not any(
            fold.combine in _IDEMPOTENT for fold in self.folds.values()
        )
        self.depths = loop_depths(nest)
        self.arms = skippable_arms(nest, self.depths)
        self.deferred = {i for arm in self.arms.values() for i in arm.instructions}
        self.widened = self._used_by_vectors()
        self.lengths = {
            instruction.length: self._number(instruction.length, INT64)
            for instruction in nest.instructions
            if isinstance(instruction, CheckIndex)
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
        for index, own_depth in enumerate(self.depths):
            if own_depth == depth and index not in self.folds and index not in self.deferred:
                self._compute(index)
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
        """Emit the loop at `depth`, which carries `totals`, and return their last values.

        A vector loop of 8 lanes over 20 elements starts at 0, 8 and 12. A jammed loop ends
        likewise, by doing some rows again.
        """
        function, nest, extent = self.function, self.nest, self.frame.extents[depth]
        if depth == nest.vector and nest.unrolled:
            for first in range(0, nest.unrolled * nest.lanes, nest.lanes):
                with self.cursors.inside(depth, str(first)):
                    totals = self._level(depth + 1, totals)
            return totals
        is_jammed = depth == len(nest.folded) - 2 and nest.jam > 1
        step = nest.lanes if depth == nest.vector else nest.jam if is_jammed else 1
        last = function.emit(f"sub i64 {extent}, {step}")

        def body(counter: str, carried: Sequence[Value]) -> Sequence[Value]:
            if depth == nest.vector:
                self.overlap = Overlap(function, counter, last, step)
                counter = self.overlap.first
            elif is_jammed:
                counter = smaller(function, counter, last)
            with self.cursors.inside(depth, counter):
                carried = self._level(depth + 1, carried)
            if depth == nest.vector:
                self.overlap = None
            return carried

        if nest.compensated and depth == len(nest.folded) - 1:
            return compensated_loop(function, (extent, step), totals, self._sums, body)
        return loop(function, ("0", extent, step), totals, body)

    def _neutral(self, index: int) -> Vector:
        dtype, combine, _ = self.folds[index]
        number = identity(combine, dtype)
        if combine is ADD and self.nest.kind is NestKind.CUMULATIVE and dtype.kind in "fc":
            number = -number  # adding -0.0 changes nothing, not even a zero's sign
        return filled(self.function, dtype, self.nest.lanes, number.item())

    @functools.cached_property
    def _sums(self) -> list[int]:
        """The positions among the totals that are compensated. Their errors follow the totals."""
        flags = [
            fold.combine is ADD and fold.dtype.kind in "fc"
            for fold in self.folds.values()
            for _ in range(_real_parts(fold))
        ]
        return [i for i, is_sum in enumerate(flags) if is_sum and self.nest.compensated]

    def _fold_loops(self, depth: int) -> None:
        """Emit the folded loops, which are the innermost, and store a reduction's totals."""
        start: list[Value] = []
        for index, fold in self.folds.items():
            is_resumed = len(fold.operands) > 1
            start += parts(self._wide(fold.operands[1]) if is_resumed else self._neutral(index))
        totals = list(self._loop(depth, start + [start[i] for i in self._sums]))
        if self.nest.kind is not NestKind.REDUCE:
            return
        for i, error in zip(self._sums, totals[len(start) :]):
            # Once the total is infinite, its error is NaN.
            totals[i] = totals[i] + ((error < 0.0) | (error > 0.0)).select(error, -0.0)
        for index, total in self._by_fold(totals):
            if self.nest.vector is not None and self.nest.folded[self.nest.vector]:
                total = across_lanes(self.folds[index].combine, total)
            self.values[index] = total
        self._write([write for write in self.nest.writes if write.operands[0] in self.folds])

    def _by_fold(self, totals: Sequence[Value]) -> list[tuple[int, Vector]]:
        remaining = iter(totals)
        return [
            (index, joined([next(remaining) for _ in range(_real_parts(fold))]))
            for index, fold in self.folds.items()
        ]

    def _accumulate(self, totals: Sequence[Value]) -> list[Value]:
        results: list[Value] = []
        for index, total in self._by_fold(totals):
            _, combine, (operand, *_) = self.folds[index]
            value = self._wide(operand)
            folds_lanes = self.nest.folded[self.nest.vector or 0]
            if self.overlap and folds_lanes and combine not in _IDEMPOTENT:
                value = self._unless_repeated(value, functools.partial(self._neutral, index))
            self.values[index] = _apply(combine, total, value)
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

    def _number(self, number: Passed, dtype: np.dtype[Any]) -> Vector:
        function, real = self.function, stored_dtype(dtype)
        if dtype.kind == "c":
            pair = Value(function, real, 2, self.frame.number(number, f"<2 x {scalar_type(real)}>"))
            return joined([pair.shuffle([0]), pair.shuffle([1])])
        value = Value.from_scalar(function, real, self.frame.number(number, scalar_type(real)))
        return value != 0 if dtype.kind == "b" else value

    def _compute(self, index: int) -> None:
        value = self._masked(index) if index in self.arms else self._instruction(index)
        self.values[index] = value
        if index in self.widened:
            self.splats[index] = value.splat(self.nest.lanes)

    def _instruction(self, index: int) -> Vector:
        match instruction := self.nest.instructions[index]:
            case ReadMemory(dtype, address):
                return self.cursors.read(address, dtype)
            case ReadPosition(_, address):
                return self.cursors.position(address)
            case ReadNumber(dtype, number):
                return self._number(number, dtype)
            case Immediate(dtype, known):
                return constant(self.function, dtype, 1, known)
        values = [self.values[operand] for operand in instruction.operands]
        if any(value.lanes > 1 for value in values):
            values = [self._wide(operand) for operand in instruction.operands]
        if isinstance(instruction, CheckIndex):
            return self._checked(index, instruction.length, *parts(values[0]))
        assert isinstance(instruction, Apply)
        if self.overlap and self._may_be_stale(values[0]) and self.drops_repeated_lanes:
            values = self._without_stale_lanes(instruction, values, self.overlap)
        params = dict(instruction.params)
        result, wrong = attempt(instruction.op.name, params, instruction.dtype, values)
        if wrong is not None:
            self._fail_if(index, wrong)
        return result

    def _masked(self, index: int) -> Vector:
        """Emit a `where`, and compute its costly arm only if some lane takes it."""
        function, arm = self.function, self.arms[index]
        condition, *sides = self.nest.instructions[index].operands
        (mask,) = parts(self.values[condition])
        taken, skipped, after = (function.new_block() for _ in range(3))
        function.branch((mask if arm.is_first else ~mask).any(), taken, skipped)
        function.start_block(taken)
        with self.cursors.in_branch():
            for deferred in arm.instructions:
                self._compute(deferred)
            full = self._instruction(index)
        end = function.block
        function.jump(after)
        function.start_block(skipped)
        other = self.values[sides[arm.is_first]].splat(full.lanes)
        function.jump(after)
        function.start_block(after)
        phis = [
            (a, function.phi(a.type, (a.name, end), (b.name, skipped)))
            for a, b in zip(parts(full), parts(other))
        ]
        return joined([Value(function, a.dtype, a.lanes, phi.name) for a, phi in phis])

    def _without_stale_lanes(
        self, instruction: Apply, values: list[Vector], overlap: Overlap
    ) -> list[Vector]:
        """On what overwrote them a user's function may never end, and `sqrt` may raise a flag."""
        op, lanes, (*others, last) = instruction.op, self.nest.lanes, values
        if op.name != "vectorized" and all(write.combine for write in self.nest.writes):
            return values  # it only accumulates
        if op is DIVIDE and self.values[instruction.operands[-1]].lanes == 1:
            return values
        if op in (DIVIDE, SQRT) and isinstance(last, Value):
            return [*others, overlap.fresh().select(last, 1)]
        if op.name != "vectorized" and not (op.cost >= DIVISION and op.name in LOUD_FUNCTIONS):
            return values

        def mended(part: Value) -> Value:
            def like_the_last() -> Value:
                return overlap.fresh().select(part, part.shuffle([lanes - 1] * lanes))

            is_known = part.known is not None
            return part if is_known else rarely(overlap.happens(), part, like_the_last)

        return [joined([*map(mended, parts(value))]) for value in values]

    def _fail_if(self, index: int, wrong: Value) -> None:
        function = self.function
        if self.overlap and self._may_be_stale(wrong):
            wrong = wrong & self.overlap.fresh()
        failure, success = function.new_block(), function.new_block()
        function.branch(wrong.any(), failure, success, rarely=True)
        function.start_block(failure)
        function.do(f"ret i64 {index + 1}")
        function.start_block(success)

    def _checked(self, index: int, number: Passed, position: Value) -> Value:
        length = parts(self.lengths[number])[0].splat(position.lanes)
        position = position + (position < 0).select(length, 0)
        outside = position.bitcast(UINT64) >= length.bitcast(UINT64)
        self._fail_if(index, outside)
        return outside.select(0, position) if self._may_be_stale(position) else position

    def _may_be_stale(self, value: Vector) -> bool:
        """Return whether repeated lanes of `value` may come from memory that was overwritten."""
        return self.in_place and self.overlap is not None and value.lanes > 1

    def _write(self, writes: Sequence[WriteMemory]) -> None:
        by_pointer: dict[int, list[Stored]] = defaultdict(list)
        for address, dtype, (operand, *others), combine, once, _, guard in writes:
            value = (
                self._wide(operand) if self.overlap or self.nest.unrolled else self.values[operand]
            )
            mask = None if guard is None else self._stored_lanes(guard, value, others[0])
            old = functools.partial(self._old, address, dtype)
            if combine is not None:
                value = _apply(combine, old(), value)
            if once and self.overlap and mask is None:
                value = self._unless_repeated(value, old)
            by_pointer[address.pointer].append((address, value, mask))
        for write in {write.address.pointer: write for write in writes}.values():
            cached = None if write.cached is None else self.frame.number(write.cached)
            self.cursors.write(by_pointer[write.address.pointer], write.dtype, cached)

    def _stored_lanes(self, guard: Guard, value: Vector, operand: int) -> Value:
        other = parts(self.values[operand].splat(value.lanes))
        masks = other if guard is Guard.TRUE else map(differs, parts(value), other)
        mask: Value = functools.reduce(operator.or_, masks)
        if (overlap := self.overlap) is None:
            return mask
        return rarely(overlap.happens(), mask, lambda: mask & overlap.fresh())

    def _old(self, address: Address, dtype: np.dtype[Any]) -> Vector:
        value = self.cursors.read(address, dtype)
        self.cursors.forget(address)
        return value

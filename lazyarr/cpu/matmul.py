"""The code for a real matrix product: register tiles over a packed panel of the right factor."""

from collections.abc import Sequence

from lazyarr.cpu import memory
from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Function, Value, constant, vector_type
from lazyarr.cpu.nest_loops import NestFrame, Overlap, loop, smaller
from lazyarr.schedule.code import (
    Nest,
    ReadMemory,
)

_STEPS = 256
"""Rows of the panel, which stays in the first-level cache."""


def emit_matmul(nest: Nest, name: str) -> Function:
    """The loops of `nest` are any batch axes, then rows, columns and steps."""
    return _Product(nest, name).function


class _Product:
    def __init__(self, nest: Nest, name: str) -> None:
        frame = NestFrame(name, len(nest.folded))
        self.function, self.extents = frame.function, frame.extents
        (write,) = nest.writes
        self.dtype, self.lanes, self.adds = write.dtype, nest.lanes, write.combine is not None
        left, right = (nest.instructions[operand] for operand in write.operands)
        assert isinstance(left, ReadMemory)
        assert isinstance(right, ReadMemory)
        addresses = [left.address, right.address, write.address]
        self.strides = [[frame.number(stride) for stride in a.strides] for a in addresses]
        # Two registers for each row, and four for the operands.
        self.rows = min(12, (host().registers - 4) // 2)
        self.panel = self.function.alloca(
            f"[{_STEPS} x {vector_type(self.dtype, self.lanes)}], align 64"
        )
        self._batch(0, [self._moved(frame.pointer(a.pointer), a.shift, "1") for a in addresses])
        self.function.do("ret i64 0")

    def _moved(self, pointer: str, count: int | str, stride: str) -> str:
        steps = self.function.emit(f"mul nsw i64 {count}, {stride}")
        return memory.advance(self.function, pointer, self.dtype, steps)

    def _batch(self, depth: int, pointers: list[str]) -> None:
        def element(counter: str, _: object) -> list[Value]:
            moved = [self._moved(p, counter, s[depth]) for p, s in zip(pointers, self.strides)]
            self._batch(depth + 1, moved)
            return []

        def block(first: str, _: object) -> list[Value]:
            self._block(first, *pointers)
            return []

        if depth < len(self.extents) - 3:
            loop(self.function, ("0", self.extents[depth], 1), [], element)
        else:
            loop(self.function, ("0", self.extents[-1], _STEPS), [], block)

    def _block(self, first: str, left: str, right: str, result: str) -> None:
        """Add the products of `_STEPS` steps from `first`, a panel of columns at a time."""
        function, (rows, columns, steps) = self.function, self.extents[-3:]
        a, b, c = self.strides
        count = smaller(function, function.emit(f"sub i64 {steps}, {first}"), str(_STEPS))
        left, right = self._moved(left, first, a[-1]), self._moved(right, first, b[-1])
        adds = "true" if self.adds else function.emit(f"icmp ne i64 {first}, 0")
        last_column = function.emit(f"sub i64 {columns}, {self.lanes}")
        last_row = function.emit(f"sub i64 {rows}, 1")

        def panel(column: str, _: object) -> list[Value]:
            overlap = Overlap(function, column, last_column, self.lanes)
            self._pack(self._moved(right, overlap.first, b[-2]), count)
            corner = self._moved(result, overlap.first, c[-2])

            def tile(row: str, _: object) -> list[Value]:
                # Rows past the end repeat the last, and store the same values over it.
                indices = [
                    smaller(function, function.emit(f"add i64 {row}, {i}"), last_row)
                    for i in range(self.rows)
                ]
                sums = self._multiply([self._moved(left, i, a[-3]) for i in indices], count)
                self._store(sums, [self._moved(corner, i, c[-3]) for i in indices], adds, overlap)
                return []

            loop(function, ("0", rows, self.rows), [], tile)
            return []

        loop(function, ("0", columns, self.lanes), [], panel)

    def _panel_row(self, step: str) -> str:
        return self._moved(self.panel, step, str(self.lanes))

    def _pack(self, corner: str, count: str) -> None:
        function, (across, down) = self.function, self.strides[1][-2:]
        with function.repeat(count) as step:
            start = self._moved(corner, step, down)
            if across == "1":
                nbytes = self.lanes * self.dtype.itemsize
                memory.prefetch(function, start, str(nbytes), nbytes)  # the next panel
                row = memory.load(function, start, self.dtype, self.lanes)
            else:
                pointers = [self._moved(start, lane, across) for lane in range(self.lanes)]
                row = memory.load_lanes(function, pointers, self.dtype, 0)
            memory.store(row, self._panel_row(step))

    def _multiply(self, rows: Sequence[str], count: str) -> Sequence[Value]:
        function, dtype, lanes = self.function, self.dtype, self.lanes

        def body(step: str, sums: list[Value]) -> list[Value]:
            right = memory.load(function, self._panel_row(step), dtype, lanes)
            pointers = (self._moved(row, step, self.strides[0][-1]) for row in rows)
            lefts = (memory.load(function, pointer, dtype, 1).splat(lanes) for pointer in pointers)
            return [left.fma(right, total) for left, total in zip(lefts, sums)]

        return loop(
            function, ("0", count, 1), [constant(function, dtype, lanes, 0)] * len(rows), body
        )

    def _store(
        self, sums: Sequence[Value], targets: list[str], adds: str, overlap: Overlap
    ) -> None:
        function = self.function
        adding, setting, after = (function.new_block() for _ in range(3))
        function.branch(adds, adding, setting)
        function.start_block(adding)
        fresh = overlap.fresh()
        olds = (memory.load(function, target, self.dtype, self.lanes) for target in targets)
        totals = [old + fresh.select(new, 0.0) for old, new in zip(olds, sums)]
        for values, label in ((totals, setting), (sums, after)):
            for value, target in zip(values, targets):
                memory.store(value, target)
            function.jump(after)
            function.start_block(label)

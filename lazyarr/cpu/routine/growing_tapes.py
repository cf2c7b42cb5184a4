"""The memory of tapes whose length is known only at run time.

Fresh pages cost more than the arithmetic that fills them. So a large tape comes from the pool that
results do, and starts with the length that it had in the last run.
"""

from typing import NamedTuple

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.nest_loops import INT64, counting, parts
from lazyarr.cpu.reduction_totals import across_lanes
from lazyarr.cpu.routine.frame import OUT_OF_MEMORY, RoutineFrame
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.elementwise import MAXIMUM
from lazyarr.routine.steps import Slot, Taping
from lazyarr.routine.tapes import MAX_ROWS, Reel

_MALLOC, _FREE = 1, 4


@exact_equality
class Pool(NamedTuple):
    allocator: int
    """The address of a `PyDataMemAllocator`: a context, malloc, calloc, realloc and free."""
    least_bytes: int
    """For any less, it would need the GIL."""


class GrowingTapes:
    def __init__(self, frame: RoutineFrame, pool: Pool) -> None:
        self._frame, self._function, self._pool = frame, frame.function, pool
        self._variables: dict[tuple[Reel | Slot, str], str] = {}
        self._last_used: dict[Reel, str] = {}

    def _variable(self, owner: Reel | Slot, name: str) -> str:
        if (owner, name) not in self._variables:
            self._variables[owner, name] = variable = self._function.alloca("i64")
            with self._function.in_entry():
                self._function.do(f"store i64 0, ptr {variable}")
        return self._variables[owner, name]

    def _load(self, variable: str) -> Value:
        return memory.load(self._function, variable, INT64, 1)

    def reserve(self, step: Taping) -> Value:
        """Make room for the steps of a loop in each lane, and return the position of the first."""
        frame, function, reel = self._frame, self._function, step.node.params["reel"]
        for each in step.rewinds:
            memory.store(frame.integer(0), self._variable(each, "used"))
        first = self._load(used := self._variable(reel, "used"))
        if not step.slots:
            return first.splat(frame.lanes)
        count = frame.scalar(step.node.inputs[0]).intrinsic("smax", 0)
        if count.lanes > 1:
            running = count if frame.mask is None else frame.mask.select(count, 0)
            (count,) = parts(across_lanes(MAXIMUM, running))
        most = frame.integer(MAX_ROWS // max(slot.nbytes for slot in step.slots))
        end = first + count.intrinsic("smin", most + 1) * frame.lanes
        memory.store(end, used)
        if reel not in self._last_used:
            frame.tables.alive.append(remembered := np.zeros(1, INT64))
            self._last_used[reel] = frame.number(remembered.ctypes.data, "ptr")
        capacity = self._variable(reel, "capacity")
        with function.when((end > self._load(capacity)).name, rarely=True):
            frame.leave_if((end > most).name, OUT_OF_MEMORY)
            steps = (end + first).intrinsic(
                "smax", (first > 0).select(self._load(self._last_used[reel]), 0)
            )
            memory.store(steps, capacity)
            for slot in step.slots:
                self._move(slot, *(x * frame.integer(slot.nbytes) for x in (first, steps)))
        if frame.lanes == 1:
            return first
        return first.splat(frame.lanes) + counting(function, INT64, frame.lanes) * count.splat(
            frame.lanes
        )

    def _move(self, tape: Slot, kept: Value, nbytes: Value) -> None:
        frame, function = self._frame, self._function
        found, is_pooled = function.alloca("ptr"), nbytes >= frame.integer(self._pool.least_bytes)
        with function.when(is_pooled.name):
            pointer = function.emit(f"call ptr {self._pooled(_MALLOC)}, {nbytes})")
            function.do(f"store ptr {pointer}, ptr {found}")
        with function.when((~is_pooled).name):
            pointer = function.call("ptr", "malloc", ("i64", nbytes.name))
            function.do(f"store ptr {pointer}, ptr {found}")
        new = function.emit(f"load ptr, ptr {found}")
        frame.leave_if(function.emit(f"icmp eq ptr {new}, null"), OUT_OF_MEMORY)
        copied = ("ptr", new), ("ptr", frame.pointer(tape)), ("i64", kept.name)
        function.call("void", "llvm.memcpy.p0.p0.i64", *copied, ("i1", "false"))
        self._release(tape)
        function.do(f"store ptr {new}, ptr {frame.cell(tape)}")
        memory.store(nbytes, self._variable(tape, "bytes"))

    def _pooled(self, position: int) -> str:
        """Return the start of a call of one of the pool's functions."""
        function, allocator = self._function, self._frame.number(self._pool.allocator, "ptr")
        callee, context = (
            function.emit(f"load ptr, ptr {memory.advance(function, allocator, INT64, i)}")
            for i in (position, 0)
        )
        return f"{callee}(ptr {context}"

    def _release(self, tape: Slot) -> None:
        frame, function, nbytes = (
            self._frame,
            self._function,
            self._load(self._variable(tape, "bytes")),
        )
        is_pooled, pointer = (
            nbytes >= frame.integer(self._pool.least_bytes),
            frame.pointer(tape),
        )
        with function.when(is_pooled.name):
            function.do(f"call void {self._pooled(_FREE)}, ptr {pointer}, {nbytes})")
        with function.when((~is_pooled).name):
            function.call("void", "free", ("ptr", pointer))

    def free(self) -> None:
        for reel, address in self._last_used.items():
            memory.store(self._load(self._variable(reel, "used")), address)
        for tape, _ in list(self._variables):
            if isinstance(tape, Slot):
                self._release(tape)

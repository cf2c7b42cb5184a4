"""The memory of tapes whose length is known only at run time.

Fresh pages cost more than the arithmetic that fills them. So a large tape comes from the pool that
results do, and starts with the length that it had in the last run.
"""

from typing import NamedTuple

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.nest_loops import INT64
from lazyarr.cpu.routine.frame import OUT_OF_MEMORY, RoutineFrame
from lazyarr.ir.equality import exact_equality
from lazyarr.routine.steps import Slot, Taping
from lazyarr.routine.tapes import MAX_ROWS, Reel

_MALLOC, _FREE = 1, 4


@exact_equality
class Pool(NamedTuple):
    allocator: int
    """The address of a `PyDataMemAllocator`: a context, malloc, calloc, realloc and free."""
    least_bytes: int
    """For any less, it would need the GIL."""


@exact_equality
class _Grown(NamedTuple):
    slot: Slot
    nbytes: str
    """The variable that holds its size."""


class GrowingTapes:
    def __init__(self, frame: RoutineFrame, pool: Pool) -> None:
        self._frame, self._function, self._pool = frame, frame.function, pool
        self._used: dict[Reel, str] = {}
        """The variable that holds the number of steps so far."""
        self._last_used: dict[Reel, str] = {}
        self._tapes: list[_Grown] = []

    def _variable(self) -> str:
        variable = self._function.alloca("i64")
        with self._function.in_entry():
            self._function.do(f"store i64 0, ptr {variable}")
        return variable

    def _load(self, variable: str) -> Value:
        return memory.load(self._function, variable, INT64, 1)

    def reserve(self, step: Taping) -> Value:
        """Make room for the steps of a loop, and return the position of the first."""
        frame, function, reel = self._frame, self._function, step.node.params["reel"]
        for each in step.rewinds:
            self._used[each] = self._variable()
            memory.store(frame.integer(0), self._used[each])
        first = self._load(self._used[reel])
        if not step.slots:
            return first
        end = first + frame.scalar(step.node.inputs[0]).intrinsic("smax", 0)
        memory.store(end, self._used[reel])
        frame.tables.alive.append(remembered := np.zeros(1, INT64))
        self._last_used[reel] = frame.number(remembered.ctypes.data, "ptr")
        capacity = self._variable()
        with function.when((end > self._load(capacity)).name, rarely=True):
            most = MAX_ROWS // max(slot.nbytes for slot in step.slots)
            frame.leave_if((end > frame.integer(most)).name, OUT_OF_MEMORY)
            steps = end + first  # an inner loop will come again
            if reel.root is not None:
                steps = steps.intrinsic("smax", self._load(self._last_used[reel]))
            memory.store(steps, capacity)
            for slot in step.slots:
                self._tapes.append(tape := _Grown(slot, self._variable()))
                self._move(tape, *(x * frame.integer(slot.nbytes) for x in (first, steps)))
        return first

    def _move(self, tape: _Grown, kept: Value, nbytes: Value) -> None:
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
        copied = ("ptr", new), ("ptr", frame.pointer(tape.slot)), ("i64", kept.name)
        function.call("void", "llvm.memcpy.p0.p0.i64", *copied, ("i1", "false"))
        self._release(tape)
        function.do(f"store ptr {new}, ptr {frame.cell(tape.slot)}")
        memory.store(nbytes, tape.nbytes)

    def _pooled(self, position: int) -> str:
        """Return the start of a call of one of the pool's functions."""
        function, allocator = self._function, self._frame.number(self._pool.allocator, "ptr")
        callee, context = (
            function.emit(f"load ptr, ptr {memory.advance(function, allocator, INT64, i)}")
            for i in (position, 0)
        )
        return f"{callee}(ptr {context}"

    def _release(self, tape: _Grown) -> None:
        frame, function, nbytes = self._frame, self._function, self._load(tape.nbytes)
        is_pooled, pointer = (
            nbytes >= frame.integer(self._pool.least_bytes),
            frame.pointer(tape.slot),
        )
        with function.when(is_pooled.name):
            function.do(f"call void {self._pooled(_FREE)}, ptr {pointer}, {nbytes})")
        with function.when((~is_pooled).name):
            function.call("void", "free", ("ptr", pointer))

    def free(self) -> None:
        for reel, address in self._last_used.items():
            memory.store(self._load(self._used[reel]), address)
        for tape in self._tapes:
            self._release(tape)

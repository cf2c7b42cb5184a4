"""The memory of tapes whose length is known only at run time."""

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.nest_loops import INT64
from lazyarr.cpu.routine.frame import OUT_OF_MEMORY, RoutineFrame
from lazyarr.routine.steps import Slot, Taping
from lazyarr.routine.tapes import MAX_ROWS, Reel


class GrowingTapes:
    def __init__(self, frame: RoutineFrame) -> None:
        self._frame, self._function = frame, frame.function
        self._variables: dict[tuple[Reel, str], str] = {}
        self._slots: list[Slot] = []

    def _variable(self, reel: Reel, name: str) -> str:
        if (reel, name) not in self._variables:
            self._variables[reel, name] = variable = self._function.alloca("i64")
            with self._function.in_entry():
                self._function.do(f"store i64 0, ptr {variable}")
        return self._variables[reel, name]

    def reserve(self, step: Taping) -> Value:
        """Make room for the steps of a loop, and return the position of the first."""
        frame, function, reel = self._frame, self._function, step.node.params["reel"]
        for inner in step.rewinds:
            memory.store(frame.integer(0), self._variable(inner, "used"))
        used, capacity = (self._variable(reel, name) for name in ("used", "capacity"))
        first = memory.load(function, used, INT64, 1)
        if not step.slots:
            return first
        end = first + frame.scalar(step.node.inputs[0]).intrinsic("smax", 0)
        memory.store(end, used)
        with function.when((end > memory.load(function, capacity, INT64, 1)).name, rarely=True):
            most = MAX_ROWS // max(slot.nbytes for slot in step.slots)
            frame.leave_if((end > frame.integer(most)).name, OUT_OF_MEMORY)
            steps = end + first  # an inner loop will come again
            memory.store(steps, capacity)
            for slot in step.slots:
                nbytes = steps * frame.integer(slot.nbytes)
                pointer = function.call(
                    "ptr", "realloc", ("ptr", frame.pointer(slot)), ("i64", nbytes.name)
                )
                frame.leave_if(function.emit(f"icmp eq ptr {pointer}, null"), OUT_OF_MEMORY)
                function.do(f"store ptr {pointer}, ptr {frame.cell(slot)}")
        self._slots += step.slots
        return first

    def free(self) -> None:
        for slot in self._slots:
            self._function.call("void", "free", ("ptr", self._frame.pointer(slot)))

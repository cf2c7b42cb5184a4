"""What the code of a routine can reach: numbers, slots, values, and the way out when it fails."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from typing import Any, NamedTuple

from lazyarr.cpu import memory
from lazyarr.cpu.driver import ROUTINE_HEADER_WORDS
from lazyarr.cpu.journal import CONTROL_WORDS
from lazyarr.cpu.llvm.builder import Function, Value, constant
from lazyarr.cpu.nest_loops import INT64, Vector, filled, joined, parts
from lazyarr.ir.dtypes import DType
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import Length, larger
from lazyarr.ir.node import Node
from lazyarr.ops.sources import CONSTANT
from lazyarr.routine.steps import CommitPoint, Routine, Slot
from lazyarr.schedule.buffers import Arena

OUT_OF_MEMORY = 1
_MAX_LITERAL = 64
"""Larger numbers may be lengths, and are read from the table: a new length compiles nothing."""


def _is_literal(number: int) -> bool:
    return type(number) is not Length and abs(number) <= _MAX_LITERAL


@exact_equality
class Record(NamedTuple):
    """Where in the workspace a commit stores each value or its address, and then each mark."""

    number: int
    commit: CommitPoint
    offsets: list[int]


class Tables:
    """What the functions of one routine share, and what must outlive them."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.words = [0] * ROUTINE_HEADER_WORDS
        self.positions: dict[int, int] = {}
        self.blame: dict[int, Node] = {}
        """The node that each status stands for."""
        self.last_status = OUT_OF_MEMORY
        self.alive: list[Any] = []
        """Objects whose addresses are among the words."""
        self.workspace = Arena()
        """For slots. After them comes the scratch of whichever plan or library call is running."""
        self.control = self.workspace.reserve(8 * CONTROL_WORDS)
        self.originals: dict[int, int] = {}
        """For each argument that is worked on in a copy: where the workspace has it as it came."""
        self.needs_zeros = False
        """Whether the workspace must start as zeros."""
        self.records: dict[CommitPoint, Record] = {}
        self.scratch_bytes = self.thread_bytes = 0
        self.alias_classes: dict[Slot | str, int] = {}
        self.is_parallel = self.calls_blas = False
        self.python_calls: list[Node] = []
        self.helpers = 0

    def status_of(self, node: Node) -> int:
        self.last_status += 1
        self.blame[self.last_status] = node
        return self.last_status


class RoutineFrame:
    """One function of a routine. It returns zero, or a status.

    In a vector loop a value has `lanes` lanes, or one if it is the same in all. `mask` then says
    which lanes are running, unless all are. Code under a mask runs only if some lane does.
    """

    table: str
    pool: str

    def __init__(self, function: Function, tables: Tables) -> None:
        self.function, self.tables, self.ranges = function, tables, tables.routine.ranges
        self.values: dict[Node, list[Vector]] = {}
        """The elements of each value in registers, in C order."""
        self.packs: dict[Node, Value | None] = {}
        """The tiny arrays that were computed as one vector, and with None, their operands."""
        self.lanes = 1
        self.loops = 0
        """How many loops the code that is being emitted is in."""
        self.mask: Value | None = None
        self.rows: dict[Slot, str] = {}
        self._words: dict[tuple[int, str], str] = {}
        self._pointers: dict[Slot, str] = {}
        self._exit = function.new_block()
        self._statuses: list[tuple[str, str]] = []

    def word(self, position: int, type: str = "i64") -> str:
        if (position, type) not in self._words:
            with self.function.in_entry():
                at = memory.advance(self.function, self.table, INT64, position)
                loaded = self.function.emit(f"load {type}, ptr {at}, !invariant.load !{{}}")
            self._words[position, type] = loaded
        return self._words[position, type]

    def number(self, number: int, type: str = "i64") -> str:
        """Return an integer, an address, or the bits of a float."""
        if _is_literal(number) and type == "i64":
            return str(number)
        tables = self.tables
        if number not in tables.positions:
            tables.positions[number] = len(tables.words)
            tables.words.append(number)
        return self.word(tables.positions[number], type)

    def integer(self, number: int) -> Value:
        if _is_literal(number):
            return constant(self.function, INT64, 1, number)
        return Value(self.function, INT64, 1, self.number(number))

    def constant(self, number: Any, dtype: DType) -> Vector:
        if dtype == INT64:
            return self.integer(int(number))
        if (
            dtype.kind != "f"
            or dtype.itemsize == 4
            or (abs(number) <= _MAX_LITERAL and number * 4 % 1 == 0)
        ):
            return filled(self.function, dtype, 1, number.item())
        (bits,) = struct.unpack("q", number.tobytes())
        return Value(self.function, dtype, 1, self.number(bits, "double"))

    def value(self, node: Node) -> list[Vector]:
        if node.op is CONSTANT:
            return [self.constant(node.params["value"], node.dtype)] * node.size
        if node not in self.values:
            self.values[node] = self._outer_value(node)
        return self.values[node]

    def scalar(self, node: Node) -> Value:
        (element,) = self.value(node)
        assert isinstance(element, Value)
        return element

    def _outer_value(self, node: Node) -> list[Vector]:
        raise AssertionError(f"{node} is read before it is computed")

    def pointer(self, slot: Slot) -> str:
        if slot in self.rows:
            return self.rows[slot]
        if self._moves(slot):
            return self.function.emit(f"load ptr, ptr {self.cell(slot)}")
        if slot not in self._pointers:
            self._pointers[slot] = self._memory_of(slot)
        return self._pointers[slot]

    def _moves(self, slot: Slot) -> bool:
        return slot.is_swapped or slot.grows

    def cell(self, slot: Slot) -> str:
        """Return the variable that says where a swapped slot or a tape is now."""
        if slot not in self._pointers:
            self._pointers[slot] = cell = self.function.alloca("ptr")
            start = "null" if slot.grows else self._memory_of(slot)
            with self.function.in_entry():
                self.function.do(f"store ptr {start}, ptr {cell}")
        return self._pointers[slot]

    def _memory_of(self, slot: Slot) -> str:
        nbytes = 1 << slot.nbytes.bit_length() if type(slot.nbytes) is Length else slot.nbytes
        return self.function.alloca(f"[{nbytes} x i8], align 32")

    def tag(self, slot: Slot | None) -> str:
        """Return the metadata that tells LLVM which other accesses this slot's may meet.

        None stands for the control block, the records and the journal.
        """
        kind = "control" if slot is None else "swapped" if slot.whole.is_swapped else slot.whole
        classes = self.tables.alias_classes
        number = 2 * classes.setdefault(kind, len(classes)) + 1
        self.function.declare('!0 = !{!"slots"}')
        self.function.declare(f'!{number} = !{{!"slot{number}", !0, i64 0}}')
        self.function.declare(f"!{number + 1} = !{{!{number}, !{number}, i64 0}}")
        return f", !tbaa !{number + 1}"

    def copy(self, target: str, source: str, nbytes: int) -> None:
        arguments = ("ptr", target), ("ptr", source), ("i64", self.number(nbytes)), ("i1", "false")
        self.function.call("void", "llvm.memcpy.p0.p0.i64", *arguments)

    def leave_if(self, condition: str, status: int | str) -> None:
        function, after = self.function, self.function.new_block()
        self._statuses.append((str(status), function.block))
        function.branch(condition, self._exit, after, rarely=True)
        function.start_block(after)

    def leave_on(self, status: str) -> None:
        self.leave_if(self.function.emit(f"icmp ne i64 {status}, 0"), status)

    def fail_if(self, wrong: Value, node: Node) -> None:
        """Raise the error of `node` if any running lane is `wrong`."""
        if wrong.lanes > 1 and self.mask is not None:
            wrong = wrong & self.mask
        self.leave_if(wrong.any(), self.tables.status_of(node))

    @contextmanager
    def catching(self, handler: str | None) -> Iterator[list[tuple[str, str]]]:
        """Send the failures inside to the block `handler`, if any. Yield their statuses."""
        outer, caught = (self._exit, self._statuses), list[tuple[str, str]]()
        if handler is not None:
            self._exit, self._statuses = handler, caught
        yield caught
        self._exit, self._statuses = outer

    def finish(self, clean_up: Callable[[str], None] | None = None) -> None:
        """End the function. Whatever its status, `clean_up` adds the last of its code."""
        function = self.function
        self._statuses.append(("0", function.block))
        function.jump(self._exit)
        function.start_block(self._exit)
        status = function.phi("i64", *self._statuses).name
        if clean_up is not None:
            clean_up(status)
        function.do(f"ret i64 {status}")

    @contextmanager
    def masked(self, mask: Value | None) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def scratch(self, nbytes: int, per_thread: int = 0) -> str:
        """Return memory that is free again after the current step."""
        raise AssertionError("steps that need scratch do not run on threads")

    def control(self) -> str:
        """Return the address of the run's control block."""
        raise NotImplementedError


class MainFrame(RoutineFrame):
    """`i64 (ptr bases, ptr table, ptr pool)`.

    From 1 on, the bases are the arguments, the results that are new, and the workspace.
    """

    def __init__(self, tables: Tables) -> None:
        super().__init__(Function("routine", "i64", ["ptr"] * 3), tables)
        self._bases, self.table, self.pool = self.function.arguments
        routine = tables.routine
        given = [*routine.arguments, *(slot for slot in routine.results if slot.argument is None)]
        self._given = {slot: position for position, slot in enumerate(given, 1)}
        self._workspace = self._base(len(given) + 1)
        self._scratch_word = len(tables.words)
        tables.words.append(0)

    def _base(self, position: int) -> str:
        with self.function.in_entry():
            return self.function.emit(
                f"load ptr, ptr {memory.advance(self.function, self._bases, INT64, position)}"
            )

    def given(self, slot: Slot) -> str:
        """Return the caller's memory for an argument or a result."""
        return self._base(self._given[slot])

    def workspace(self, nbytes: int) -> str:
        return self.in_workspace(self.tables.workspace.reserve(nbytes))

    def in_workspace(self, start: int) -> str:
        offset = self.number(start)
        with self.function.in_entry():
            return self.function.emit(f"getelementptr i8, ptr {self._workspace}, i64 {offset}")

    def _memory_of(self, slot: Slot) -> str:
        if slot in self._given and not (slot.is_swapped or slot.is_copy):
            return self.given(slot)
        self.tables.needs_zeros |= slot.is_zeroed
        return super()._memory_of(slot) if slot.is_on_stack else self.workspace(slot.nbytes)

    def scratch(self, nbytes: int, per_thread: int = 0) -> str:
        tables = self.tables
        tables.scratch_bytes = larger(tables.scratch_bytes, nbytes)
        tables.thread_bytes = larger(tables.thread_bytes, per_thread)
        offset = self.word(self._scratch_word)
        with self.function.in_entry():
            return self.function.emit(f"getelementptr i8, ptr {self._workspace}, i64 {offset}")

    def control(self) -> str:
        return self.in_workspace(self.tables.control)

    def finish(self, clean_up: Callable[[str], None] | None = None) -> None:
        super().finish(clean_up)
        self.tables.words[self._scratch_word] = self.tables.workspace.nbytes


class ThreadFrame(RoutineFrame):
    """Some steps of a loop, as the driver calls a nest: `i64 (ptr pointers, ptr, i64 steps)`.

    Its pointers are an environment, its first step after `start`, and room for its partial totals.
    Whatever it needs of the `outer` function is added to `captured`, which that function then
    stores in the environment.
    """

    def __init__(self, outer: RoutineFrame, private: Set[Slot], start: Value) -> None:
        outer.tables.helpers += 1
        name = f"steps{outer.tables.helpers}"
        super().__init__(Function(name, "i64", ["ptr", "ptr", "i64"]), outer.tables)
        self._outer, self._private = outer, private
        self.captured: list[tuple[str, str]] = []
        function, (pointers, _, steps) = self.function, self.function.arguments
        with function.in_entry():
            self._environment = function.emit(f"load ptr, ptr {pointers}")
        self.table, self.pool = self._capture("ptr", outer.table), self._capture("ptr", outer.pool)
        self.first = memory.load(function, memory.advance(function, pointers, INT64, 1), INT64, 1)
        self.partials = function.emit(
            f"load ptr, ptr {memory.advance(function, pointers, INT64, 2)}"
        )
        self.first += Value(function, INT64, 1, self._capture("i64", start.name))
        self.end = self.first + Value(function, INT64, 1, steps)

    def _capture(self, type: str, name: str) -> str:
        with self.function.in_entry():
            at = memory.advance(self.function, self._environment, INT64, len(self.captured))
            self.captured.append((type, name))
            return self.function.emit(f"load {type}, ptr {at}")

    def _outer_value(self, node: Node) -> list[Vector]:
        return [
            joined(
                [
                    Value(self.function, x.dtype, 1, self._capture(x.type, x.name))
                    for x in parts(element)
                ]
            )
            for element in self._outer.value(node)
        ]

    def _moves(self, slot: Slot) -> bool:
        return slot in self._private and slot.is_swapped

    def _memory_of(self, slot: Slot) -> str:
        if slot in self._private:
            return super()._memory_of(slot)
        return self._capture("ptr", self._outer.pointer(slot))

    def control(self) -> str:
        return self._capture("ptr", self._outer.control())

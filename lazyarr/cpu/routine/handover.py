"""Emits how a routine keeps a state that Python can take over: records, journal and pauses."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from lazyarr.cpu import journal, memory
from lazyarr.cpu.driver import CALL_PYTHON
from lazyarr.cpu.journal import JournalWriter, Words
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.nest_loops import INT64, parts
from lazyarr.cpu.routine.frame import OUT_OF_MEMORY, MainFrame, Record, RoutineFrame
from lazyarr.cpu.routine.growing_tapes import Pool
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node
from lazyarr.ops.sources import CONSTANT
from lazyarr.routine import steps as s
from lazyarr.routine.fallible import may_fail
from lazyarr.routine.independence import defined
from lazyarr.routine.work import is_watched

_WORK_BETWEEN_PAUSES = 1 << 24
_LEAST_JOURNAL_LIMIT = 64 << 20
_FEW_BYTES = 256
_OWN_MEMORY_ONLY = " memory(inaccessiblemem: readwrite)"


@exact_equality
class Callbacks(NamedTuple):
    """What a routine calls: the pool of memory, and Python functions that take an address."""

    outside: Callable[[s.OutsideCall], Callable[[int], None]]
    """Gives one for a table of addresses: each operand that is in memory, then each target. The
    values of the job's symbols follow."""
    pool: Pool
    pause: Callable[[int], None] | None = None
    """For the control block, at a commit that has just been recorded."""


class Commits:
    """That part of one function's code."""

    def __init__(self, frame: RoutineFrame, callbacks: Callbacks) -> None:
        self._frame, self._function, self._callbacks = frame, frame.function, callbacks
        self._routine = routine = frame.tables.routine
        self._is_main = isinstance(frame, MainFrame)
        self._in_lost_loop = False
        self._invariants: dict[s.CommitPoint, set[Node]] = {}
        commits = [step for step in s.walk(routine.body) if isinstance(step, s.CommitPoint)]
        self._pauses = self._is_main and any(commit.pauses for commit in commits)
        self._saved_at_start: set[s.Slot] = set()
        if not commits:  # a long loop's journal would grow for as long as it runs
            loops = (step for step in s.walk(routine.body) if isinstance(step, s.Loop))
            steps = s.walk([loop for loop in loops if is_watched(loop, routine.ranges)])
            slots = (slot for step in steps for slot in self._exposed_slots(step))
            self._saved_at_start = {x for x in slots if x.argument is not None and not x.strides}

    @functools.cached_property
    def _control(self) -> Words:
        return Words(self._function, self._frame.control(), self._frame.tag(None))

    @functools.cached_property
    def _writer(self) -> JournalWriter:
        return JournalWriter(self._control, self._frame.tag(None))

    @functools.cached_property
    def _journals(self) -> bool:
        return any(map(self._exposed_slots, self._routine.overwrites))

    def begin(self) -> None:
        control, frame = self._control, self._frame
        control[journal.COMMIT], control[journal.IS_RUNNING] = journal.START, 1
        if self._pauses:
            control[journal.LAST_PAUSE] = control[journal.PACE] = control[journal.SLACK] = 0
        if self._journals:
            control[journal.NEWEST] = control[journal.BLOCKS] = 0
            control[journal.GROW] = frame.integer(journal.helpers().grow.address)
            control[journal.SPARES] = frame.integer(journal.helpers().spares.ctypes.data)
        for slot in self._routine.arguments:
            if slot in self._saved_at_start:
                self.save(slot)

    def end(self, status: str) -> None:
        self._close(status)
        with self._function.when(self._function.emit(f"icmp eq i64 {status}, 0")):
            self._control[journal.IS_RUNNING] = 0

    def undo(self) -> None:
        self._close("1")

    def _close(self, undoes: str) -> None:
        if self._journals:
            close = self._frame.number(journal.helpers().close.address, "ptr")
            self._function.do(f"call void {close}(ptr {self._control.address}, i64 {undoes})")
            self._writer.end_block()

    def _exposed_slots(self, step: s.Step) -> Set[s.Slot]:
        routine = self._routine
        # An element's index is checked before it is stored.
        is_single = isinstance(step, s.Write) and all(x.size == 1 for x in step.node.inputs[2:])
        fails = step in routine.exposed or (not is_single and may_fail(step, routine.ranges))
        return routine.overwrites.get(step, set()) if routine.is_careful and fails else set()

    def journaled(self, step: s.Step) -> Set[s.Slot]:
        """Return the slots whose old contents `step` must save."""
        if step not in self._routine.overwrites:
            return set()
        return self._exposed_slots(step) - self._saved_at_start

    def _loses(self, step: s.Step) -> bool:
        slots = self._routine.overwrites.get(step)
        return bool(slots and slots - self._saved_at_start) and not self._exposed_slots(step)

    def before(self, step: s.Step) -> None:
        """Emit what precedes a step that overwrites what the last commit holds."""
        if not isinstance(step, s.Write):
            self.lose_commit(step)
        if not isinstance(step, s.Write | s.Kernels):
            for slot in s.written_slots(step):
                if slot in self.journaled(step):
                    self.save(slot)

    def lose_commit(self, step: s.Step) -> None:
        if self._is_main and not self._in_lost_loop and self._loses(step):
            self._control[journal.COMMIT] = journal.LOST

    def save(self, slot: s.Slot) -> None:
        frame = self._frame
        if type(slot.nbytes) is not Length and slot.nbytes <= _FEW_BYTES:
            self.append(slot, frame.pointer(slot), slot.nbytes)
            return
        start = journal.as_integer(self._function, frame.pointer(slot))
        save, nbytes = frame.number(journal.helpers().save.address, "ptr"), slot.nbytes
        self._function.do(
            f"call void {save}(ptr {self._control.address}, {start}, i64 {frame.number(nbytes)})"
        )
        self._writer.end_block()

    def append(self, slot: s.Slot, pointer: str, nbytes: int) -> None:
        if nbytes:
            self._writer.append(pointer, int(nbytes), self._frame.tag(slot))

    def lend_journal(self) -> str:
        """Return the control block, for a kernel or a thread that appends to the journal."""
        self._writer.end_block()
        return self._control.address

    def entering(self, loop: s.Loop) -> bool:
        """Emit what is the same in all steps of `loop`. Return what to pass to `leaving`."""
        outer, inside = self._in_lost_loop, list(s.walk([loop]))
        records = any(isinstance(step, s.CommitPoint) and step.is_recorded for step in inside)
        if self._is_main and not outer and (loop.head or not records):
            if not records and any(map(self._loses, inside)):
                self._control[journal.COMMIT] = journal.LOST
            self._in_lost_loop = not records
        if (commit := loop.commit) is not None and commit.is_recorded:
            own = {loop.counter, *defined([loop])}
            own.update(x for x, view in zip(commit.state, commit.places) if view)
            self._invariants[commit] = set(commit.state) - own
            self._store(commit, self._invariants[commit])
        return outer

    def leaving(self, outer: bool) -> None:
        self._in_lost_loop = outer

    def lose_batch(self, loop: s.Loop) -> None:
        """Emit what precedes steps that run in lanes or on threads."""
        if not self._in_lost_loop and any(map(self._loses, s.walk(loop.body))):
            self._control[journal.COMMIT] = journal.LOST

    def commit(self, step: s.CommitPoint) -> None:
        function, frame = self._function, self._frame
        if step.unless is not None:
            with function.when((~frame.scalar(step.unless)).name, rarely=True):
                self._record(step)
                frame.leave_if("true", frame.tables.status_of(step.node))
        if step.is_recorded:
            self._record(step)
        if step.pauses:
            with function.when((self._budget[0] < 0).name, rarely=True):
                if not step.is_recorded:
                    self._record(step)
                self._call(self._callbacks.pause)
                usual = frame.integer(_WORK_BETWEEN_PAUSES)
                self._budget[0] = usual << self._control[journal.SLACK]
                if not step.is_recorded:
                    self._control[journal.COMMIT] = journal.LOST

    def _layout(self, step: s.CommitPoint) -> Record:
        tables = self._frame.tables
        if step not in tables.records:
            sizes = [
                8 if view else 0 if x.op is CONSTANT else -(-x.nbytes // 8) * 8
                for x, view in zip(step.state, step.places)
            ]
            sizes += [8 * words for _, words in step.marks]
            start = tables.workspace.reserve(sum(sizes))
            offsets = list(itertools.accumulate(sizes, initial=start))
            tables.records[step] = Record(len(tables.records) + 1, step, offsets)
        return tables.records[step]

    def _store(self, step: s.CommitPoint, nodes: Set[Node]) -> None:
        frame, function, tag = self._frame, self._function, self._frame.tag(None)
        assert isinstance(frame, MainFrame)
        for node, view, offset in zip(step.state, step.places, self._layout(step).offsets):
            if node not in nodes or node.op is CONSTANT:
                continue
            field = frame.in_workspace(offset)
            if view is not None:
                function.do(f"store ptr {frame.pointer(view.slot)}, ptr {field}{tag}")
                continue
            real = memory.stored_dtype(node.dtype)
            for position, part in enumerate(x for each in frame.value(node) for x in parts(each)):
                part = part.convert("zext", real) if part.dtype.kind == "b" else part
                memory.store(part, memory.advance(function, field, real, position), tag)

    def _record(self, step: s.CommitPoint) -> None:
        frame, function, record = self._frame, self._function, self._layout(step)
        assert isinstance(frame, MainFrame)
        self._store(step, set(step.state) - self._invariants.get(step, set()))
        for (address, count), offset in zip(step.marks, record.offsets[len(step.state) :]):
            source = Words(function, function.emit(f"inttoptr {frame.scalar(address)} to ptr"))
            target = Words(function, frame.in_workspace(offset), frame.tag(None))
            for word in range(count):  # a wider load would wait for the generator's own stores
                text = f"load volatile i64, ptr {source.at(word)}, align 1"
                target[word] = Value(function, INT64, 1, function.emit(text))
        self._control[journal.COMMIT] = record.number
        if self._journals:
            self._writer.clear(lambda: self._close("0"))

    @functools.cached_property
    def _budget(self) -> Words:
        budget = Words(self._function, self._function.alloca("i64"))
        with self._function.in_entry():
            budget[0] = _WORK_BETWEEN_PAUSES
        return budget

    def spend(self, work: Value, *, polls: bool) -> None:
        """Count some work. With `polls` no commit is at hand, so look for signals from here."""
        self._budget[0] = left = self._budget[0] - work
        if polls:
            # Where commits pause, this waits longer, and leaves the next of them due.
            is_due = left < (-_WORK_BETWEEN_PAUSES if self._pauses else 0)
            with self._function.when(is_due.name, rarely=True):
                self._budget[0] = -1 if self._pauses else _WORK_BETWEEN_PAUSES
                self.poll()

    def paced(self, length: Value, least: int, most: int) -> Value:
        """Return the length of the next batch. The work of inner loops is only a guess."""
        pace, self._control[journal.PACE] = self._control[journal.PACE], 0
        longer = (length << pace.intrinsic("smax", 0)).intrinsic("smin", self._frame.integer(most))
        return (pace > 0).select(
            longer, ((pace < 0) & (length > least)).select(length >> 1, length)
        )

    def poll(self) -> None:
        """Leave if a signal handler raises, or if the journal has outgrown its arrays."""
        frame, routine = self._frame, self._routine
        self._call(None, _OWN_MEMORY_ONLY)
        if self._journals and routine.job.is_resumable:
            slots = {slot.whole for slots in routine.overwrites.values() for slot in slots}
            limit = max(_LEAST_JOURNAL_LIMIT, 4 * sum(slot.nbytes for slot in slots))
            is_over = self._control[journal.BLOCKS] > frame.integer(limit // journal.BLOCK_BYTES)
            frame.leave_if(is_over.name, OUT_OF_MEMORY)

    def _call(self, callback: Callable[[int], None] | None, effects: str = "") -> None:
        frame = self._frame
        arguments = f"ptr null, ptr {frame.pool}"
        if callback is not None:
            frame.tables.alive.append(callback)
            arguments = f"ptr {frame.number(id(callback), 'ptr')}, ptr {self._control.address}"
        call = f"call i64 {frame.word(CALL_PYTHON, 'ptr')}({arguments})"
        frame.leave_on(self._function.emit(call + effects))

    def journaled_bytes(self, steps: Sequence[s.Step]) -> int:
        """Return about how much one pass over `steps` appends, taking inner loops once."""
        writes = (x for x in s.walk(steps) if isinstance(x, s.Write) and self.journaled(x))
        return sum(16 + write.node.inputs[1].nbytes for write in writes)

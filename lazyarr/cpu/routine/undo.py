"""Puts written arguments back as they were, if a routine fails.

A logged argument's elements are saved as they are overwritten. Once the log would outgrow the
array, a snapshot takes its place, and logging stops.
"""

import functools
from collections.abc import Callable

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Function, Value, constant
from lazyarr.cpu.loops import INT64, parts
from lazyarr.cpu.routine.frame import OUT_OF_MEMORY, MainFrame, RoutineFrame
from lazyarr.routine.steps import Slot

# The words of a log's record. An entry is an address and up to 16 bytes.
_IS_ACTIVE, _COUNT, _CAPACITY, _ENTRIES, _SNAPSHOT, _ARRAY, _BYTES = range(7)
_ENTRY_BYTES = 24
_TOUCHES_ONLY_ITS_RECORD = " memory(argmem: readwrite, inaccessiblemem: readwrite)"


class _Record:
    def __init__(self, function: Function, address: str) -> None:
        self.function, self.address = function, address

    def _at(self, word: int) -> str:
        return memory.advance(self.function, self.address, INT64, word)

    def __getitem__(self, word: int) -> Value:
        return memory.load(self.function, self._at(word), INT64, 1)

    def __setitem__(self, word: int, value: Value | int) -> None:
        number = constant(self.function, INT64, 1, value) if isinstance(value, int) else value
        memory.store(number, self._at(word))

    def pointer(self, word: int) -> str:
        return self.function.emit(f"load ptr, ptr {self._at(word)}")

    def set_pointer(self, word: int, pointer: str) -> None:
        self.function.do(f"store ptr {pointer}, ptr {self._at(word)}")

    def entry(self, position: Value) -> str:
        offset = position * _ENTRY_BYTES
        return self.function.emit(f"getelementptr i8, ptr {self.pointer(_ENTRIES)}, {offset}")


def _copy(function: Function, target: str, source: str, nbytes: Value) -> None:
    arguments = ("ptr", target), ("ptr", source), ("i64", nbytes.name), ("i1", "false")
    function.call("void", "llvm.memcpy.p0.p0.i64", *arguments)


def _unless_null(function: Function, pointer: str) -> str:
    with function.when(function.emit(f"icmp eq ptr {pointer}, null")):
        function.do(f"ret i64 {OUT_OF_MEMORY}")
        function.start_block(function.new_block())
    return pointer


@functools.cache
def _snapshot() -> Function:
    function = Function("undo_snapshot", "i64", ["ptr"])
    record = _Record(function, function.arguments[0])
    copy = _unless_null(function, function.call("ptr", "malloc", ("i64", record[_BYTES].name)))
    _copy(function, copy, record.pointer(_ARRAY), record[_BYTES])
    record.set_pointer(_SNAPSHOT, copy)
    record[_IS_ACTIVE] = 0
    function.do("ret i64 0")
    return function


@functools.cache
def _append() -> Function:
    """Takes the record, an element's address, and its two words."""
    function = Function("undo_append", "i64", ["ptr", "i64", "i64", "i64"])
    function.include(_snapshot())
    record = _Record(function, function.arguments[0])
    count = record[_COUNT]
    with function.when((count == record[_CAPACITY]).name):
        capacity = count * 2 + 64
        nbytes = capacity * _ENTRY_BYTES
        with function.when((nbytes > record[_BYTES]).name):
            function.do(f"ret i64 {function.call('i64', 'undo_snapshot', ('ptr', record.address))}")
            function.start_block(function.new_block())
        grown = function.call(
            "ptr", "realloc", ("ptr", record.pointer(_ENTRIES)), ("i64", nbytes.name)
        )
        record.set_pointer(_ENTRIES, _unless_null(function, grown))
        record[_CAPACITY] = capacity
    entry = _Record(function, record.entry(count))
    for word, name in enumerate(function.arguments[1:]):
        entry[word] = Value(function, INT64, 1, name)
    record[_COUNT] = count + 1
    function.do("ret i64 0")
    return function


def is_logging(frame: RoutineFrame, slot: Slot) -> Value:
    at = frame.state(slot)
    return memory.load(frame.function, at, INT64, 1) != 0


def log(frame: RoutineFrame, slot: Slot, pointer: str) -> None:
    """Save the element at `pointer`, which is about to be overwritten."""
    function, real = frame.function, memory.stored_dtype(slot.dtype)
    function.include(_append())
    with function.when(is_logging(frame, slot).name, rarely=True):
        words = function.alloca("[2 x i64]")
        old = memory.load(
            function, pointer, real, slot.dtype.itemsize // real.itemsize, frame.tag(slot)
        )
        memory.store(old, words)
        saved = [part.name for word in range(2) for part in parts(_Record(function, words)[word])]
        address = function.emit(f"ptrtoint ptr {pointer} to i64")
        arguments = ", ".join(f"i64 {name}" for name in (address, *saved))
        call = f"call i64 @undo_append(ptr {frame.state(slot)}, {arguments})"
        frame.leave_on(function.emit(call + _TOUCHES_ONLY_ITS_RECORD))


def stop_logging(frame: RoutineFrame, slot: Slot, only_if: Value | None = None) -> None:
    """Take the snapshot now, ahead of writes that are too many to log."""
    function, needed = frame.function, is_logging(frame, slot)
    function.include(_snapshot())
    with function.when((needed if only_if is None else needed & only_if).name, rarely=True):
        frame.leave_on(function.call("i64", "undo_snapshot", ("ptr", frame.state(slot))))


def prepare(frame: MainFrame) -> Callable[[str], None]:
    """Emit what comes before a routine's steps. Return what emits the end, given its status."""
    function, routine = frame.function, frame.tables.routine
    snapshots = {slot: frame.workspace(slot.nbytes) for slot in routine.snapshots}
    for slot, copy in snapshots.items():
        frame.copy(copy, frame.pointer(slot), slot.nbytes)
    for slot in routine.logged:
        frame.states[slot] = function.alloca("[7 x i64]")
        record = _Record(function, frame.states[slot])
        for word in (_COUNT, _CAPACITY, _ENTRIES, _SNAPSHOT):
            record[word] = 0
        record[_IS_ACTIVE], record[_BYTES] = 1, frame.integer(slot.nbytes)
        record.set_pointer(_ARRAY, frame.pointer(slot))

    def finish(status: str) -> None:
        with function.when(function.emit(f"icmp ne i64 {status}, 0"), rarely=True):
            for slot, copy in snapshots.items():
                frame.copy(frame.pointer(slot), copy, slot.nbytes)
            for slot in routine.logged:
                _roll_back(_Record(function, frame.states[slot]), slot)
        for address in frame.states.values():
            for word in (_ENTRIES, _SNAPSHOT):
                function.call("void", "free", ("ptr", _Record(function, address).pointer(word)))

    return finish


def _roll_back(record: _Record, slot: Slot) -> None:
    function = record.function
    with function.when((record[_SNAPSHOT] != 0).name):
        _copy(function, record.pointer(_ARRAY), record.pointer(_SNAPSHOT), record[_BYTES])
    count = record[_COUNT]
    with function.when((count > 0).name), function.repeat(count.name) as done:
        entry = _Record(function, record.entry(count - Value(function, INT64, 1, done) - 1))
        old = memory.advance(function, entry.address, INT64, 1)
        _copy(function, entry.pointer(0), old, count.like(slot.dtype.itemsize))

"""The function of a whole routine, and the table that it runs from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.driver import routine_header
from lazyarr.cpu.host import host
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function, Value, module_text
from lazyarr.cpu.llvm.codegen import Effort
from lazyarr.cpu.routine.control import StepEmitter
from lazyarr.cpu.routine.frame import MainFrame, Tables
from lazyarr.cpu.routine.handover import Callbacks
from lazyarr.cpu.words import table
from lazyarr.ir.dtypes import INT64, DType, NDArray, c_strides
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import length_of
from lazyarr.routine.steps import Footprint, Routine, Slot
from lazyarr.routine.work import is_brief


@exact_equality
class NativeRoutine(NamedTuple):
    table: NDArray
    """What the driver runs."""
    tables: Tables
    code: toolchain.Code


def emit_routine(routine: Routine, callbacks: Callbacks) -> tuple[Function, Tables]:
    frame = MainFrame(Tables(routine))
    emitter = StepEmitter(frame, callbacks)
    emitter.commits.begin()
    originals = {}
    for position, slot in enumerate(routine.arguments):
        if slot.is_copy and slot.footprint:
            frame.copy(frame.pointer(slot), frame.given(slot), slot.nbytes)
        elif slot.is_copy:
            frame.tables.originals[position] = start = frame.tables.workspace.reserve(slot.nbytes)
            originals[slot] = frame.in_workspace(start)
            _copy_twice(frame, slot, originals[slot])
    emitter.emit(routine.body)
    for slot in routine.results:
        if slot in originals:
            _store_changes(frame, slot, originals[slot])
        elif slot.is_copy and slot.footprint:
            _store_boxes(frame, slot, slot.footprint)
        elif slot.is_swapped:
            frame.copy(frame.given(slot), frame.pointer(slot), slot.nbytes)

    def clean_up(status: str) -> None:
        emitter.commits.end(status)
        emitter.tapes.free()

    frame.finish(clean_up)
    return frame.function, frame.tables


def _each_vector(frame: MainFrame, slot: Slot, emit: Callable[[str, DType, int], None]) -> None:
    """Emit loops over the real numbers of `slot`, given code for a position, a dtype and lanes."""
    function, bits = frame.function, np.dtype(f"u{memory.stored_dtype(slot.dtype).itemsize}")
    count, done = slot.nbytes // bits.itemsize, 0
    for lanes in (host().vector_bytes // bits.itemsize, 1):
        if steps := (count - done) // lanes:
            with function.repeat(frame.number(steps)) as step:
                position = Value(function, INT64, 1, step) * lanes + frame.integer(done)
                emit(position.name, bits, lanes)
            done += steps * lanes


def _copy_twice(frame: MainFrame, slot: Slot, original: str) -> None:
    """Each element is read once, so the two agree even if another thread is writing it."""
    function, pointers = frame.function, (frame.given(slot), frame.pointer(slot), original)

    def copy(position: str, bits: DType, lanes: int) -> None:
        source, *targets = (memory.advance(function, x, bits, position) for x in pointers)
        value = memory.load(function, source, bits, lanes)
        for target in targets:
            memory.store(value, target)

    _each_vector(frame, slot, copy)


def _store_changes(frame: MainFrame, slot: Slot, original: str) -> None:
    function, pointers = frame.function, (frame.given(slot), frame.pointer(slot), original)

    def store(position: str, bits: DType, lanes: int) -> None:
        target, *sources = (memory.advance(function, x, bits, position) for x in pointers)
        new, old = (memory.load(function, source, bits, lanes) for source in sources)
        memory.store_where(new != old, new, target)

    _each_vector(frame, slot, store)


def _store_boxes(frame: MainFrame, slot: Slot, footprint: Footprint) -> None:
    function, pointers = frame.function, (frame.given(slot), frame.pointer(slot))

    def store(start: Value, loops: list[tuple[int, int]]) -> None:
        if not loops or (len(loops) == 1 and loops[0][1] == 1):
            target, source = (memory.advance(function, x, slot.dtype, start.name) for x in pointers)
            frame.copy(target, source, (loops[0][0] if loops else 1) * slot.dtype.itemsize)
            return
        length, stride = loops[0]
        with function.repeat(frame.number(length)) as step:
            store(start + Value(function, INT64, 1, step) * frame.integer(stride), loops[1:])

    with function.when((frame.scalar(footprint.steps_taken) > 0).name):
        for box in footprint.boxes:
            axes = list(zip(box, c_strides(footprint.shape)))
            corner = frame.integer(sum([positions.start * stride for positions, stride in axes]))
            store(corner, [(length_of(x), x.step * s) for x, s in axes if length_of(x) != 1])


def load_routine(routine: Routine, callbacks: Callbacks) -> NativeRoutine:
    function, tables = emit_routine(routine, callbacks)

    def named(name: str) -> Function:
        function.name = name
        return function

    (code,) = toolchain.load([(module_text([function]), named)], Effort.SCALAR_PASSES)
    header = routine_header(code.address, keeps_the_gil=is_brief(routine))
    return NativeRoutine(table([*header, *tables.words[len(header) :]])[0], tables, code)

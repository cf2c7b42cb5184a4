"""The function of a whole routine, and the table that it runs from."""

from typing import NamedTuple

import numpy as np

from lazyarr.cpu.driver import routine_header
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function, module_text
from lazyarr.cpu.llvm.codegen import Effort
from lazyarr.cpu.routine.commits import Callbacks
from lazyarr.cpu.routine.control import StepEmitter
from lazyarr.cpu.routine.frame import MainFrame, Tables
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.keys import exact_equality
from lazyarr.routine.steps import Routine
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
    # A slot that swaps cannot stay in the caller's memory.
    for slot in routine.arguments:
        if slot.is_swapped:
            frame.copy(frame.pointer(slot), frame.given(slot), slot.nbytes)
    emitter.emit(routine.body)
    for slot in routine.results:
        if slot.is_swapped:
            frame.copy(frame.given(slot), frame.pointer(slot), slot.nbytes)

    def clean_up(status: str) -> None:
        emitter.commits.end(status)
        for tape in emitter.tapes:
            frame.function.call("void", "free", ("ptr", frame.pointer(tape)))

    frame.finish(clean_up)
    return frame.function, frame.tables


def load_routine(routine: Routine, callbacks: Callbacks) -> NativeRoutine:
    function, tables = emit_routine(routine, callbacks)

    def named(name: str) -> Function:
        function.name = name
        return function

    (code,) = toolchain.load([(module_text([function]), named)], Effort.SCALAR_PASSES)
    header = routine_header(code.address, keeps_the_gil=is_brief(routine))
    return NativeRoutine(np.array([*header, *tables.words[len(header) :]], np.int64), tables, code)

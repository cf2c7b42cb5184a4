"""Steps that leave a routine's own code: kernels, C functions, libraries and Python."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.driver import CALL_PYTHON, RUN_SEGMENT
from lazyarr.cpu.kernel_tables import KernelTables, Segment, calls_blas, number_bases
from lazyarr.cpu.llvm.builder import Value, scalar_type
from lazyarr.cpu.nest_loops import INT64
from lazyarr.cpu.routine import lapack
from lazyarr.cpu.routine.frame import RoutineFrame
from lazyarr.cpu.routine.handover import Commits
from lazyarr.ops.effects import FOREIGN
from lazyarr.routine.steps import Kernels, OutsideCall, View
from lazyarr.schedule.journaling import Journaling, journaling
from lazyarr.schedule.plan import UNINTERRUPTED_WORK
from lazyarr.schedule.tiling import Kernel

_BYTE = np.dtype(np.uint8)

OWN_MEMORY_ONLY = " memory(inaccessiblemem: readwrite)"
"""Says that a call changes no slot, so that what was loaded stays in registers across it."""


def table_of(frame: RoutineFrame, words: Sequence[tuple[str, str]]) -> str:
    """Return the address of a table on the stack, with these (type, value) pairs in its words."""
    function = frame.function
    table = function.alloca(f"[{len(words)} x i64], align 8")
    for position, (type, name) in enumerate(words):
        with function.hoisted(name):
            at = memory.advance(function, table, INT64, position)
            function.do(f"store {type} {name}, ptr {at}")
    return table


def run_segment(frame: RoutineFrame, bases: str, segment: str) -> str:
    arguments = f"ptr {bases}, ptr {segment}, ptr {frame.pool}"
    return frame.function.emit(f"call i64 {frame.word(RUN_SEGMENT, 'ptr')}({arguments})")


def _moved(frame: RoutineFrame, pointer: str, nbytes: int) -> str:
    offset = frame.number(nbytes)
    with frame.function.hoisted(pointer):
        return memory.advance(frame.function, pointer, _BYTE, offset)


def _start(frame: RoutineFrame, view: View) -> str:
    return _moved(frame, frame.pointer(view.slot), view.offset * view.slot.dtype.itemsize)


def kernels(frame: RoutineFrame, step: Kernels, commits: Commits) -> None:
    tables, plan = frame.tables, step.plan
    steps = [kernel for kernel in plan.steps if isinstance(kernel, Kernel)]
    assert len(steps) == len(plan.steps), "a library call is a step of its own"
    base_of = number_bases(plan)
    buffers = [plan.memory.buffers[storage] for _, storage in plan.results]
    slots = [view.slot for view in step.arguments]
    slots += [slot for slot, b in zip(step.results, buffers) if b.parameter is None]
    saved = Journaling()
    if journaled := commits.journaled(step):
        kept = {buffer for buffer, base in base_of.items() if slots[base - 1] in journaled}
        saved = journaling(steps, plan.memory, kept, fails_later=step in tables.routine.exposed)
    for base in sorted(base_of[buffer] for buffer in saved.ahead):
        commits.save(slots[base - 1])
    tables.alive.append(program := KernelTables(steps, plan.memory, base_of, saved.by_store))
    tables.is_parallel |= any(kernel.chunks > 1 for kernel in steps)
    tables.calls_blas |= any(map(calls_blas, steps))
    bases = ["null", *(_start(frame, view) for view in step.arguments)]
    bases += map(frame.pointer, slots[len(step.arguments) :])
    bases.append(frame.scratch(plan.memory.temporary_bytes, plan.memory.scratch_bytes))
    bases += [commits.lend_journal()] if saved.by_store else []
    first_status = tables.last_status
    tables.blame.update((first_status + status, node) for status, node in program.blame.items())
    tables.last_status += max(program.blame, default=0)

    def check(status: str, first_error: int = 0) -> None:
        if program.blame:
            code = Value(frame.function, INT64, 1, status)
            frame.leave_if((code != 0).name, (code + (first_status + first_error)).name)

    if not (frame.loops and all(kernel.tiles == 1 for kernel in steps)):
        segments = program.segments(steps, UNINTERRUPTED_WORK // 4)
        _through_driver(frame, segments, bases, check, commits)
        return
    for call in program.direct_calls():  # the driver would take as long as kernels this small
        pointers = [("ptr", _moved(frame, bases[i], offset)) for i, offset in call.pointers]
        nest, numbers = frame.number(call.function, "ptr"), frame.number(call.numbers, "ptr")
        arguments = f"ptr {table_of(frame, pointers)}, ptr {numbers}, i64 {frame.number(call.rows)}"
        check(frame.function.emit(f"call i64 {nest}({arguments})"), call.first_error)


def _through_driver(
    frame: RoutineFrame,
    segments: list[Segment],
    bases: list[str],
    check: Callable[[str], None],
    commits: Commits,
) -> None:
    """Run segments from a table, so that the code is the same however long the kernels run."""
    function, tables = frame.function, frame.tables
    table = table_of(frame, [("ptr", pointer) for pointer in bases])
    position = len(tables.words)
    tables.words += [len(segments), *(segment.address for segment in segments)]
    tables.alive.append(segments)
    with function.repeat(frame.word(position)) as done:
        with function.when(function.emit(f"icmp ne i64 {done}, 0"), rarely=True):
            commits.poll()
        first = memory.advance(function, frame.table, INT64, position + 1)
        segment = function.emit(f"load ptr, ptr {memory.advance(function, first, INT64, done)}")
        check(run_segment(frame, table, segment))


def external(
    frame: RoutineFrame,
    step: OutsideCall,
    python_call: Callable[[OutsideCall], Callable[[int], None]],
) -> None:
    if step.node.op is FOREIGN:
        _foreign(frame, step)
        return
    operands = [view and _start(frame, view) for view in step.operands]
    targets = {position: frame.pointer(slot) for position, slot in step.targets.items()}
    if lapack.call_natively(frame, step, operands, targets):
        return
    frame.tables.python_calls.append(step.node)
    frame.tables.alive.append(call := python_call(step))
    words = [("ptr", x) for x in (*filter(None, operands), *targets.values())]
    symbols = frame.tables.routine.job.symbols
    words += [("i64", frame.number(x)) for x in (symbols.lengths() if symbols else ())]
    addresses = table_of(frame, words)
    arguments = f"ptr {frame.number(id(call), 'ptr')}, ptr {addresses}"
    frame.leave_on(frame.function.emit(f"call i64 {frame.word(CALL_PYTHON, 'ptr')}({arguments})"))


def _foreign(frame: RoutineFrame, step: OutsideCall) -> None:
    function, callee, shape = (
        frame.function,
        step.node.params["function"],
        step.node.params["shape"],
    )

    def call(index: Sequence[str], *more: str) -> Value:
        arguments = []
        for node, view in list(zip(step.node.inputs, step.operands))[1:]:
            if view is None:
                element = (
                    frame.value(node)[0]
                    if not node.shape
                    else frame.constant(node.params["value"], node.dtype)
                )
            else:
                pointer = _start(frame, view)
                for position, stride in zip(index, view.strides):
                    steps = function.emit(f"mul i64 {position}, {frame.number(stride)}")
                    pointer = memory.advance(function, pointer, node.dtype, steps)
                element = memory.load(function, pointer, memory.stored_dtype(node.dtype), 1)
            assert isinstance(element, Value)
            # C widens what is narrower than an int.
            widening = "signext" if node.dtype.kind == "i" else "zeroext"
            arguments.append(
                f"{element.type} {widening * (node.dtype.itemsize < 4)} {element.name}"
            )
        address = frame.number(callee.address, "ptr")
        if callee.fills:
            function.do(f"call void {address}({', '.join([*arguments, *more])})")
            return frame.integer(0)
        text = f"call {scalar_type(callee.result)} {address}({', '.join(arguments)})"
        return Value(function, callee.result, 1, function.emit(text + OWN_MEMORY_ONLY))

    def fill(index: list[str], done: Value) -> None:
        if len(index) < len(shape):
            with function.repeat(frame.number(shape[len(index)])) as position:
                length = frame.integer(shape[len(index)])
                fill([*index, position], done * length + Value(function, INT64, 1, position))
            return
        result = call(index)
        if target := step.targets.get(1):
            stored = memory.stored_dtype(result.dtype)
            result = result.convert("zext", stored) if result.dtype.kind == "b" else result
            memory.store(result, memory.advance(function, frame.pointer(target), stored, done.name))

    if callee.fills:
        size, slot = math.prod(shape), step.targets.get(1)
        out = frame.pointer(slot) if slot else frame.scratch(size * callee.result.itemsize)
        call([], f"i64 {frame.number(size)}", f"ptr {out}")
    elif not shape:
        result = call([])
        if 1 in step.results:
            frame.values[step.results[1]] = [result]
    elif math.prod(shape):
        fill([], frame.integer(0))

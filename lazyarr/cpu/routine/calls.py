"""Steps that leave a routine's own code: kernels, C functions, libraries and Python."""

import math
from collections.abc import Callable, Sequence

from lazyarr.cpu import memory
from lazyarr.cpu.driver import CALL_PYTHON, RUN_SEGMENT
from lazyarr.cpu.llvm.builder import Value, scalar_type
from lazyarr.cpu.loops import INT64
from lazyarr.cpu.program import Program, number_bases
from lazyarr.cpu.routine import library
from lazyarr.cpu.routine.frame import Frame
from lazyarr.ops.effects import FOREIGN
from lazyarr.routine.steps import External, Kernels, View
from lazyarr.schedule.plan import UNINTERRUPTED_WORK
from lazyarr.schedule.tiling import Kernel

PythonCall = Callable[[int], None]
"""Takes the address of a table of addresses: each operand that is in memory, then each target."""

OWN_MEMORY_ONLY = " memory(inaccessiblemem: readwrite)"
"""Says that a call changes no slot, so that what was loaded stays in registers across it."""


def table_of(frame: Frame, words: Sequence[tuple[str, str]]) -> str:
    """Return the address of a table on the stack, with these (type, value) pairs in its words."""
    function = frame.function
    table = function.alloca(f"[{len(words)} x i64], align 8")
    for position, (type, name) in enumerate(words):
        function.do(f"store {type} {name}, ptr {memory.advance(function, table, INT64, position)}")
    return table


def run_segment(frame: Frame, bases: str, segment: str) -> str:
    arguments = f"ptr {bases}, ptr {segment}, ptr {frame.pool}"
    return frame.function.emit(f"call i64 {frame.word(RUN_SEGMENT, 'ptr')}({arguments})")


def check_signals(frame: Frame) -> None:
    """Leave if Python has a signal to raise, or another thread has found that it has."""
    call = f"call i64 {frame.word(CALL_PYTHON, 'ptr')}(ptr null, ptr {frame.pool})"
    frame.leave_on(frame.function.emit(call + OWN_MEMORY_ONLY))


def _start(frame: Frame, view: View) -> str:
    offset = frame.number(view.offset)
    return memory.advance(frame.function, frame.pointer(view.slot), view.slot.dtype, offset)


def kernels(frame: Frame, step: Kernels) -> None:
    function, tables, plan = frame.function, frame.tables, step.plan
    steps = [kernel for kernel in plan.steps if isinstance(kernel, Kernel)]
    assert len(steps) == len(plan.steps), "a library call is a step of its own"
    program = Program(steps, plan.memory, number_bases(plan))
    segments = program.segments(steps, UNINTERRUPTED_WORK // 4)
    tables.alive += program, segments
    tables.is_parallel |= any(kernel.chunks > 1 for kernel in steps)
    new = [
        slot
        for slot, (_, s) in zip(step.results, plan.results)
        if plan.memory.buffers[s].parameter is None
    ]
    pointers = ["null", *(_start(frame, view) for view in step.arguments), *map(frame.pointer, new)]
    pointers.append(frame.scratch(plan.memory.temporary_bytes, plan.memory.scratch_bytes))
    bases = table_of(frame, [("ptr", pointer) for pointer in pointers])
    first_status = tables.last_status
    tables.blame.update((first_status + status, node) for status, node in program.blame.items())
    tables.last_status += max(program.blame, default=0)

    # A count and addresses are numbers, so the code is the same however long the kernels run.
    tables.words += [0, *(segment.table.ctypes.data for segment in segments)]
    position = len(tables.words) - len(segments) - 1
    tables.words[position] = len(segments)
    with function.repeat(frame.word(position)) as done:
        with function.when(function.emit(f"icmp ne i64 {done}, 0"), rarely=True):
            check_signals(frame)
        first = memory.advance(function, frame.table, INT64, frame.number(position + 1))
        segment = function.emit(f"load ptr, ptr {memory.advance(function, first, INT64, done)}")
        status = Value(function, INT64, 1, run_segment(frame, bases, segment))
        if program.blame:
            frame.leave_if((status != 0).name, (status + first_status).name)


def external(frame: Frame, step: External, python_call: Callable[[External], PythonCall]) -> None:
    if step.node.op is FOREIGN:
        _foreign(frame, step)
        return
    operands = [view and _start(frame, view) for view in step.operands]
    targets = {position: frame.pointer(slot) for position, slot in step.targets.items()}
    if library.call_natively(frame, step, operands, targets):
        return
    frame.tables.python_calls.append(step.node)
    frame.tables.alive.append(call := python_call(step))
    addresses = table_of(frame, [("ptr", x) for x in (*filter(None, operands), *targets.values())])
    arguments = f"ptr {frame.number(id(call), 'ptr')}, ptr {addresses}"
    frame.leave_on(frame.function.emit(f"call i64 {frame.word(CALL_PYTHON, 'ptr')}({arguments})"))


def _foreign(frame: Frame, step: External) -> None:
    function, callee, shape = (
        frame.function,
        step.node.params["function"],
        step.node.params["shape"],
    )

    def call(index: Sequence[str]) -> Value:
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

    if not shape:
        result = call([])
        if 1 in step.results:
            frame.values[step.results[1]] = [result]
    elif math.prod(shape):
        fill([], frame.integer(0))

"""A stage as the text of its loops."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from lazyarr.schedule.buffers import Buffer, BufferLayout
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    Access,
    Apply,
    BoundsCheck,
    Fold,
    Immediate,
    LoadElement,
    RunTimeConstant,
)
from lazyarr.schedule.tiling import Kernel, Part

_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "equal": "=="}


def _formula(instruction: Apply | BoundsCheck, arguments: list[str]) -> str:
    if isinstance(instruction, BoundsCheck):
        return f"below_{instruction.length}({arguments[0]})"
    name = instruction.op.name
    if name in _SYMBOLS:
        return f" {_SYMBOLS[name]} ".join(arguments)
    return f"{instruction.dtype if name == 'cast' else name}({', '.join(arguments)})"


def listing(
    kernel: Kernel, part: Part, memory: BufferLayout, names: Mapping[Buffer, str]
) -> Iterator[str]:
    stage, (order, vector, lanes, jam, unrolled) = part.stage, part.choice
    runs = [part.loops[i] for i in order]
    for depth, run in enumerate(runs):
        length = math.prod(stage.extents[i] for i in run)
        extent = f"range({length})"
        if run[0] == 1 and kernel.tiles > 1:
            extent = "tile" + f" * {length // kernel.rows}" * (len(run) > 1)
        notes = [f"{lanes} lanes"] * (order[depth] == vector) + ["folded"] * stage.folded[run[0]]
        notes += ["unrolled"] * (unrolled > 0 and order[depth] == vector)
        notes += [f"{jam} at a time"] * (jam > 1 and depth == len(runs) - 2)
        yield f"{'  ' * depth}for i{depth} in {extent}:" + f"  # {', '.join(notes)}" * bool(notes)

    def element(access: Access) -> str:
        counters = [("b", access.strides[0] * (kernel.batch > 1))]
        counters += [(f"i{depth}", access.strides[run[-1]]) for depth, run in enumerate(runs)]
        counters += [(values[lookup.instruction], lookup.stride) for lookup in access.lookups]
        terms = [name if step == 1 else f"{step}*{name}" for name, step in counters if step]
        position = " + ".join(terms + [str(access.offset)] * bool(access.offset or not terms))
        if access.storage is None:
            return f"({position})"
        return f"{names[memory.buffers[access.storage]]}[{position}]"

    indent, values = "  " * len(runs), list[str]()
    named = 0
    for instruction in stage.instructions:
        arguments = [values[operand] for operand in instruction.operands]
        match instruction:
            case LoadElement(_, access):
                values.append(element(access))
            case RunTimeConstant(dtype, data):
                values.append(str(np.frombuffer(data, dtype)[0]))
            case Immediate(_, number):
                values.append(str(number))
            case Fold(_, combine):
                running = "running " * (stage.kind is NestKind.CUMULATIVE)
                terms = ", after ".join(arguments)
                values.append(f"{running}{combine.name} over the folded loops of {terms}")
            case _:
                values.append(f"t{named}")
                named += 1
                yield f"{indent}{values[-1]} = {_formula(instruction, arguments)}"
    for store in stage.stores:
        access, operands = store.access, store.operands
        value = " * ".join(values[operand] for operand in operands)
        if stage.kind is NestKind.MATMUL:
            value = f"add over the folded loop of {value}  # in register tiles"
        elif stage.native and access.value:
            operands_text = ", ".join(values)
            value = f"{access.value.op} over the folded loops of {operands_text}  # native"
        name = store.combine.name if store.combine else ""
        sign = _SYMBOLS.get(name, name)
        yield f"{indent}{element(access)} {sign}= {value}"

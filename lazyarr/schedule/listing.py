"""A stage as the text of its loops."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from lazyarr.schedule.buffers import Buffer, Memory
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.stage import Access
from lazyarr.schedule.tiling import Kernel, Part

_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "equal": "=="}


def listing(
    kernel: Kernel, part: Part, memory: Memory, names: Mapping[Buffer, str]
) -> Iterator[str]:
    stage, (order, vector, lanes, rows) = part.stage, part.choice
    runs = [part.loops[i] for i in order]
    for depth, run in enumerate(runs):
        length = math.prod(stage.extents[i] for i in run)
        extent = f"range({length})"
        if run[0] == 1 and kernel.tiles > 1:
            extent = "tile" + f" * {length // kernel.rows}" * (len(run) > 1)
        notes = [f"{lanes} lanes"] * (order[depth] == vector) + ["folded"] * stage.folded[run[0]]
        notes += [f"{rows} at a time"] * (rows > 1 and depth == len(runs) - 2)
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
    for code, dtype, operands, detail in stage.instructions:
        arguments = [values[operand] for operand in operands]
        if code == "load":
            values.append(element(detail))
        elif code in ("number", "literal"):
            values.append(str(np.frombuffer(detail, dtype)[0] if code == "number" else detail))
        elif code == "fold":
            running = "running " * (stage.kind is NestKind.CUMULATIVE)
            values.append(f"{running}{detail.name} over the folded loops of {arguments[0]}")
        else:
            name = f"below_{detail}" if code == "check" else detail[0].name
            formula = f"{dtype if name == 'cast' else name}({', '.join(arguments)})"
            if name in _SYMBOLS:
                formula = f" {_SYMBOLS[name]} ".join(arguments)
            values.append(f"t{named}")
            named += 1
            yield f"{indent}{values[-1]} = {formula}"
    for access, operands, combine, _ in stage.stores:
        value = " * ".join(values[operand] for operand in operands)
        if stage.kind is NestKind.MATMUL:
            value = f"add over the folded loop of {value}  # in register tiles"
        sign = "" if combine is None else _SYMBOLS.get(combine.name, combine.name)
        yield f"{indent}{element(access)} {sign}= {value}"

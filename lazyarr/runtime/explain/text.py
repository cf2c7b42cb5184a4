"""A plan as text: its graphs, and its kernels as loops."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.node import Node
from lazyarr.runtime.explain.summary import Step, Summary, counted
from lazyarr.schedule.group import Kind
from lazyarr.schedule.plan import Plan
from lazyarr.schedule.stage import Access
from lazyarr.schedule.tiling import Kernel, Part

_MAX_LINES = 200
_MAX_STEPS = 100
_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "equal": "=="}


def render(plan: Plan, summary: Summary) -> str:
    graph = plan.job.graph
    names = dict(zip(graph.parameters, summary.parameters))
    fired = ", ".join(f"{name} x{count}" for name, count in plan.fired.most_common())
    lines = [summary.headline, ""]
    lines += _graph("graph as recorded", graph.nodes, graph.outputs, names)
    lines += [f"rewrites: {fired or 'none'}", ""]
    lines += _graph("graph after rewriting", plan.nodes, plan.outputs, names)
    for step in summary.steps[:_MAX_STEPS]:
        lines += [*_step(plan, summary, step), ""]
    if len(summary.steps) > _MAX_STEPS:
        lines += [f"... and {len(summary.steps) - _MAX_STEPS} more steps", ""]
    return "\n".join([*lines, summary.memory])


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_LINES:
        return lines
    return [*lines[:_MAX_LINES], f"  ... and {len(lines) - _MAX_LINES} more lines"]


def _graph(
    title: str, nodes: Sequence[Node], outputs: Sequence[Node], parameters: dict[Node, str]
) -> list[str]:
    names, lines = dict(parameters), list[str]()
    for node in nodes:
        if "value" in node.params:
            names[node] = str(node.params["value"])
        elif node.op is not PARAMETER:
            names[node] = f"v{len(lines)}"
            arguments = [names[source] for source in node.inputs]
            arguments += [f"{key}={_parameter(value)}" for key, value in node.params.items()]
            spec = f"{node.dtype}{list(node.shape)}"
            lines.append(f"  {names[node]}: {spec} = {node.op.name}({', '.join(arguments)})")
    returned = ", ".join(names[node] for node in outputs)
    return [
        f"{title}, {counted(len(lines), 'node')}:",
        *_shortened(lines),
        f"  return {returned}",
        "",
    ]


def _parameter(value: Any) -> str:
    if isinstance(value, tuple) and value and all(isinstance(item, range) for item in value):
        return f"[{', '.join(f'{r.start}:{r.stop}' + f':{r.step}' * (r.step != 1) for r in value)}]"
    return str(value)


def _step(plan: Plan, summary: Summary, step: Step) -> Iterator[str]:
    yield step.title + (f": {step.timing}" if step.timing else "")
    yield from _shortened([f"  from {line}" for line in step.sources])
    yield f"  reads {', '.join(step.reads) or 'nothing'}; writes {', '.join(step.writes)}"
    if step.overwrites:
        yield f"  overwrites {', '.join(step.overwrites)}"
    kernel = step.kernel
    if kernel is None:
        return
    indent = "  "
    if kernel.tiles > 1:
        batch = f"b in range({kernel.batch}), " * (kernel.batch > 1)
        shared = (
            f"shared among threads in {kernel.chunks} chunks" if kernel.chunks > 1 else "in turn"
        )
        yield f"  for {batch}tile in range({kernel.rows}) cut into {kernel.tile}s:  # {shared}"
        indent = "    "
    loops = [indent + line for part in kernel.parts for line in _loops(plan, summary, kernel, part)]
    yield from _shortened(loops)


def _loops(plan: Plan, summary: Summary, kernel: Kernel, part: Part) -> Iterator[str]:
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
        return f"{summary.names[plan.memory.buffers[access.storage]]}[{position}]"

    indent, values = "  " * len(runs), list[str]()
    named = 0
    for code, dtype, operands, detail in stage.instructions:
        arguments = [values[operand] for operand in operands]
        if code == "load":
            values.append(element(detail))
        elif code in ("number", "literal"):
            values.append(str(np.frombuffer(detail, dtype)[0] if code == "number" else detail))
        elif code == "fold":
            running = "running " * (stage.kind is Kind.CUMULATIVE)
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
        if stage.kind is Kind.MATMUL:
            value = f"add over the folded loop of {value}  # in register tiles"
        sign = "" if combine is None else _SYMBOLS.get(combine.name, combine.name)
        yield f"{indent}{element(access)} {sign}= {value}"

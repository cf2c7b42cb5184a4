"""A plan as text: its graphs, and its kernels as loops."""

from collections.abc import Iterator, Sequence
from typing import Any

from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.node import Node
from lazyarr.runtime.explain.summary import StepSummary, Summary, counted
from lazyarr.schedule.listing import listing
from lazyarr.schedule.plan import Plan

_MAX_LINES = 200
_MAX_STEPS = 100


def render(plan: Plan, summary: Summary) -> str:
    graph = plan.job.graph
    names = dict(zip(graph.parameters, summary.parameters))
    fired = ", ".join(f"{name} x{count}" for name, count in plan.fired.most_common())
    lines = [summary.headline, ""]
    lines += _graph("graph as recorded", graph.nodes, graph.outputs, names)
    lines += [f"rewrites: {fired or 'none'}", ""]
    lines += _graph("graph after rewriting", plan.nodes, plan.outputs, names)
    for step in summary.steps[:_MAX_STEPS]:
        lines += [*step_lines(plan, summary, step), ""]
    if len(summary.steps) > _MAX_STEPS:
        lines += [f"... and {len(summary.steps) - _MAX_STEPS} more steps", ""]
    return "\n".join([*lines, summary.memory])


def shortened(lines: list[str], most: int = _MAX_LINES) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"  ... and {len(lines) - most} more lines"]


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
            arguments += [f"{key}={parameter_text(value)}" for key, value in node.params.items()]
            spec = f"{node.dtype}{list(node.shape)}"
            lines.append(f"  {names[node]}: {spec} = {node.op.name}({', '.join(arguments)})")
    returned = ", ".join(names[node] for node in outputs)
    return [
        f"{title}, {counted(len(lines), 'node')}:",
        *shortened(lines),
        f"  return {returned}",
        "",
    ]


def parameter_text(value: Any) -> str:
    if isinstance(value, tuple) and value and all(isinstance(item, range) for item in value):
        return f"[{', '.join(f'{r.start}:{r.stop}' + f':{r.step}' * (r.step != 1) for r in value)}]"
    return str(value)


def step_lines(plan: Plan, summary: Summary, step: StepSummary) -> Iterator[str]:
    yield step.title + (f": {step.timing}" if step.timing else "")
    yield from shortened([f"  from {line}" for line in step.sources])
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
    loops = [
        indent + line
        for part in kernel.parts
        for line in listing(kernel, part, plan.memory, summary.names)
    ]
    yield from shortened(loops)

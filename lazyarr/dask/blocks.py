"""The graph that one task runs. Tasks whose boxes have the same shapes share one."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from lazyarr.dask.boxes import Box
from lazyarr.dask.rules import same
from lazyarr.dask.stages import Demand, TaskGroup
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.node import Node, Spec
from lazyarr.ir.trace import blaming
from lazyarr.ops.elementwise import ADD
from lazyarr.ops.movement import broadcast, region_shape
from lazyarr.ops.sources import CONSTANT, EMPTY, IOTA, constant


@exact_equality
class Work(NamedTuple):
    """What one task runs."""

    graph: Graph
    arguments: list[tuple[Demand, Box]]
    """The box to read for each parameter. For an iota, the argument is the box's start."""


def _is_argument(use: Demand) -> bool:
    node = use.node
    if use.steps is not None or use.inputs or not node.size:
        return False
    return node.op not in (CONSTANT, EMPTY)


def work_of(stage: TaskGroup) -> Iterator[Work]:
    """Return the work of each task of `stage`."""
    # Elementwise nodes are not looked at for each task: their shapes follow from the rest.
    signatures: dict[int, list[Hashable]] = defaultdict(list)
    arguments: dict[int, list[tuple[Demand, Box]]] = defaultdict(list)
    uses: dict[int, list[int]] = defaultdict(list)
    sharing: dict[int, list[int]] = defaultdict(list)
    for position, use in enumerate(stage.uses):
        sharing[id(use.boxes)].append(position)
        for task, step in (use.steps or {}).items():
            signatures[task].append((position, step.make, step.details, *step.needs))
        if _is_argument(use):
            for task, box in use.boxes.items():
                arguments[task].append((use, box))
    for boxes in stage.distinct.values():
        for task, box in boxes.items():
            signatures[task].append((id(boxes), region_shape(box)))
            uses[task].append(id(boxes))
    graphs: dict[Hashable, Graph] = {}
    for task in range(len(stage.results[0].use.boxes)):
        signature = tuple(signatures[task])
        if signature not in graphs:
            positions = sorted(p for boxes_id in uses[task] for p in sharing[boxes_id])
            graphs[signature] = _build(stage, task, [stage.uses[p] for p in positions])
        yield Work(graphs[signature], arguments[task])


def _build(stage: TaskGroup, task: int, uses: list[Demand]) -> Graph:
    local: dict[Demand, Node] = {}
    parameters: list[Node] = []
    for use in reversed(uses):
        node = use.node
        shape = region_shape(use.boxes[task][: node.ndim])
        with blaming(node.origin):
            if use.steps is not None:
                step = use.steps[task]
                inputs = [local[use.inputs[position]] for position in step.needs]
                local[use] = step.make(node, shape, inputs, *step.details)
            elif use.inputs:
                local[use] = same(node, shape, [local[x] for x in use.inputs.values()])
            elif not _is_argument(use):
                local[use] = constant(
                    node.params["value"] if node.op is CONSTANT else 0, node.dtype, shape
                )
            elif node.op is IOTA:
                parameters.append(parameter(Spec((), INT64)))
                local[use] = ADD(IOTA(length=shape[0]), broadcast(parameters[-1], shape))
            else:
                parameters.append(parameter(Spec(shape, node.dtype)))
                local[use] = parameters[-1]
    return Graph(parameters[::-1], [local[result.use] for result in stage.results])

"""Running a graph on a whole batch of inputs at once."""

import itertools
from collections.abc import Sequence

from lazyarr.ir.graph import Graph
from lazyarr.ir.node import PICK, MultiOp, Node, Spec
from lazyarr.ir.trace import blaming, format_origin, recording


def batch(
    graph: Graph, arguments: Sequence[Node], batched: Sequence[bool]
) -> tuple[list[Node], list[bool]]:
    """Return the outputs of `graph`, and which of them have a batch axis. It comes first."""
    values = dict(zip(graph.parameters, arguments, strict=True))
    mapped = set(itertools.compress(graph.parameters, batched))
    several: dict[Node, Sequence[Node]] = {}
    with blaming(None):
        for node in graph.nodes:
            recording.origin = node.origin
            flags = [x in mapped for x in node.inputs]
            if not any(flags):
                values[node] = node.with_inputs([values[x] for x in node.inputs])
                continue
            mapped.add(node)
            if node.op is PICK:
                result = several[node.inputs[0]][node.params["index"]]
            elif node.op.batch is None:
                raise TypeError(
                    f"cannot batch {node.op.name} (recorded at {format_origin(node.origin)}): "
                    "loop over the batch with `scan`"
                )
            else:
                result = node.op.batch(flags, *(values[x] for x in node.inputs), **node.params)
            if isinstance(node.op, MultiOp):
                several[node] = result
            else:
                assert Spec(result.shape[1:], result.dtype) == node.spec, (node, result)
                values[node] = result
    return [values[x] for x in graph.outputs], [x in mapped for x in graph.outputs]

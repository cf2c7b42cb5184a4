"""The concrete values of nodes, also of those that depend on the parameters of a trace."""

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import substitute, toposort
from lazyarr.ir.node import Node
from lazyarr.ir.trace import format_origin, user_line
from lazyarr.lazy.evaluate import evaluate
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.sources import BUFFER, CONSTANT
from lazyarr.transforms.forward import needing_tangents


def without_parameters(node: Node, action: str) -> Node:
    """Return the value of a traced `node` as an ordinary graph, or say why it has none."""
    while node.trace is not None:
        trace = node.trace
        with graph_lock:
            nodes = toposort([node], stop=lambda n: n.trace is not trace)  # noqa: B023
        parameters = [n for n in nodes if not n.inputs and n.trace is trace]
        if any(parameter not in trace.stand_ins for parameter in parameters):
            raise ValueError(
                f"{action} at {format_origin(user_line())} needs the values of an array, but "
                f"{trace.name} is tracing it with only its shape and dtype. Use `where`, `cond` "
                "or `while_loop` for control flow, `callback` to call other code, `static=` for "
                f"an argument, or do this outside {trace.name}"
            )
        if trace.eager and not needing_tangents(nodes, [node]).isdisjoint(parameters):
            raise ValueError(
                f"{action} at {format_origin(user_line())} would hide this value from "
                f"{trace.name}, and lose its derivative. Use lazyarr's functions on it, return "
                "it with `has_aux=True`, or pass it through `stop_gradient` first"
            )
        (node,) = substitute([node], {p: trace.stand_ins[p]() for p in parameters})
    return node


def value_of(node: Node, action: str) -> NDArray:
    """Return the value of any node, as an array that the caller owns."""
    node = without_parameters(node, action)
    if node.op is BUFFER or node.op is CONSTANT:
        return np.array(node.op.numpy(**node.params), node.dtype, order="C")
    return evaluate([node])[0]

"""The concrete values of nodes, also of those that depend on the parameters of a trace."""

from typing import NamedTuple

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ir.trace import NeedsValue, Trace, format_origin, user_line
from lazyarr.lazy.evaluate import evaluate
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import readable_from_outside
from lazyarr.ops.elementwise import no_slope
from lazyarr.ops.movement import RESHAPE
from lazyarr.ops.sources import BUFFER, CONSTANT


@exact_equality
class _ConcreteCopy(NamedTuple):
    """A traced node, as computed from the concrete values of the trace's parameters."""

    node: Node
    has_tangent: bool
    reader: Node | None = None
    """Makes evaluation count the node as shared, and so store it."""


def value_of(node: Node, action: str) -> NDArray:
    """Return the value of any node, as an array that the caller owns."""
    node = without_parameters(node, action)
    with graph_lock:
        if node.op is BUFFER or node.op is CONSTANT:
            return np.array(node.op.numpy(**node.params), node.dtype, order="C")
    return evaluate([node])[0]


def without_parameters(node: Node, action: str) -> Node:
    """Return the value of a traced `node` as an ordinary graph, or say why it has none."""
    while node.trace is not None:
        node = _twin_of(node, node.trace, action)
    return node


def _twin_of(root: Node, trace: Trace, action: str) -> Node:
    """Copy the graph of `root` onto the concrete values of the parameters of `trace`.

    The trace remembers the copy of each node that later code can still reach. So in
    `while x.max() > 1: x = x / 2`, each test copies and evaluates one step, not all so far.
    """
    known: dict[Node, _ConcreteCopy] = trace.twins
    with graph_lock:
        beneath = toposort([root], stop=lambda node: node.trace is not trace or node in known)
    twins = {node: known[node] for node in beneath if node in known}
    nodes = [node for node in beneath if node.trace is trace and node not in known]
    if any(not node.inputs and node not in trace.stand_ins for node in nodes):
        raise NeedsValue(
            f"{action} at {format_origin(user_line())} needs the values of an array, but "
            f"{trace.name} is tracing it with only its shape and dtype. Use `where`, `cond` "
            "or `while_loop` for control flow, `callback` to call other code, `static=` for "
            f"an argument, or do this outside {trace.name}",
            action,
        )
    for node in nodes:
        is_real = node.dtype.kind in "fc" or isinstance(node.op, MultiOp)
        if not node.inputs:
            twins[node] = _ConcreteCopy(trace.stand_ins[node](), is_real)
            continue
        inputs = [twins.get(source) or _ConcreteCopy(source, False) for source in node.inputs]
        moves = is_real and node.op.jvp is not no_slope and any(x.has_tangent for x in inputs)
        twins[node] = _ConcreteCopy(node.with_inputs([x.node for x in inputs]), moves)
    if trace.eager and twins[root].has_tangent:
        raise NeedsValue(
            f"{action} at {format_origin(user_line())} would hide this value from "
            f"{trace.name}, and lose its derivative. Use lazyarr's functions on it, return "
            "it with `has_aux=True`, or pass it through `stop_gradient` first",
            action,
        )
    for node in readable_from_outside(nodes):
        twin = twins[node]
        if not isinstance(node.op, MultiOp):
            twin = twin._replace(reader=RESHAPE(twin.node, shape=node.shape))
        known[node] = twin
    return twins[root].node

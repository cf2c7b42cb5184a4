"""The mutable state that an array shares with its views."""

import weakref

from lazyarr.api import views
from lazyarr.api.views import View
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.graph import substitute, toposort
from lazyarr.ir.node import Node
from lazyarr.ir.trace import format_origin, recording, user_line
from lazyarr.lazy.evaluate import MAX_LOAD, evaluate, relieve, watch_summary
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.movement import RESHAPE, SLICE
from lazyarr.ops.reductions import REDUCE
from lazyarr.ops.sources import BUFFER
from lazyarr.transforms.forward import needing_tangents

MAX_TRACED_OPERATIONS = 1_000_000
_SHRINKING = frozenset({REDUCE, GATHER, SLICE, RESHAPE})
"""What the graph of a reduction, or of a part of an array, ends in."""


class Cell:
    """Holds the current node of an array. A write replaces the node."""

    __slots__ = ("__weakref__", "node", "strides", "trace")

    def __init__(self, node: Node) -> None:
        self.strides: Shape | None = None
        """Byte strides of the NumPy array that it stands for, if that is not C-ordered."""
        self.trace = recording.trace
        self.hold(node)

    def hold(self, node: Node) -> None:
        self.node: Node = node
        node.holder = weakref.ref(self)
        trace = recording.trace
        if trace is not None:
            trace.operations += 1
            if trace.operations > MAX_TRACED_OPERATIONS:
                raise ValueError(
                    f"{trace.name} stopped at {format_origin(user_line())} after tracing "
                    f"{MAX_TRACED_OPERATIONS:,} operations, since it records each step of a Python "
                    f"loop: write the loop with `scan` or `while_loop`, or outside {trace.name}"
                )
        elif node.load > MAX_LOAD and node.inputs:
            relieve(node)
        elif (inputs := node.inputs) and (
            not node.shape or node.op in _SHRINKING or inputs[0].op in _SHRINKING
        ):
            watch_summary(node)

    def check_writable(self) -> None:
        trace = recording.trace
        if trace is not None and trace is not self.trace:
            raise ValueError(
                f"cannot write to an array that the function under {trace.name} captured from "
                "outside: pass it as an argument, or write to a copy"
            )

    def exclusive_memory(self) -> NDArray | None:
        """Return the stored value, if nothing but this cell can read it."""
        node = self.node
        if node.op is not BUFFER or node.params["borrowed"] or recording.trace is not None:
            return None
        return None if node.users else node.params["value"]

    def write(self, view: View, value: Node) -> None:
        node = views.written(self.node, view, value)
        self.hold(node if node.holder is None else detached(node))


def detached(node: Node) -> Node:
    """Return the value of `node` for another cell to hold, since a node has one holder."""
    return RESHAPE(node, shape=node.shape)


def escaped(node: Node) -> ValueError:
    assert node.trace is not None
    return ValueError(
        f"this array was made at {format_origin(node.origin)} while {node.trace.name} traced a "
        "function, and has no value outside it: return it from that function instead of storing it"
    )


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
    return evaluate([without_parameters(node, action)])[0]

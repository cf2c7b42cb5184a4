"""A graph that fails at a floating-point error, as it would at a bad index."""

from collections.abc import Callable

from lazyarr.floats.events import event_at, possible_kinds, rebuilt, where_it_happens
from lazyarr.floats.uses import Suspects
from lazyarr.ir.errstate import IGNORED, KINDS, Event, Modes, Trapped
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.ir.trace import blaming, modes_of, recording, under
from lazyarr.ops.assembly import GATHER, SCATTER
from lazyarr.ops.effects import CHECK
from lazyarr.ops.elementwise import BITWISE_AND, BITWISE_INVERT, BITWISE_OR

_SPARSE = 16
"""A scatter to under this share of an array checks its terms, and not all of the array."""


def with_checks(graph: Graph, kinds_under: Callable[[Modes], int]) -> Graph:
    """Return a graph that raises `Trapped` for the kinds that each node's settings are mapped to.

    Its nodes ignore those kinds, so that nothing else reports them.
    """
    suspects = Suspects[Node](
        graph.nodes, graph.outputs, _moved, BITWISE_INVERT, BITWISE_AND, BITWISE_OR
    )

    def make(node: Node, copy: Node) -> Node:
        modes, inputs = modes_of(node.origin), list(copy.inputs)
        source = node.inputs[0] if node.op is PICK else node
        if kinds := possible_kinds(source) and possible_kinds(source) & kinds_under(modes):
            copy.origin = under(node.origin, modes.without(kinds))
        if isinstance(node.op, MultiOp):
            return copy
        recording.origin = under(node.origin, IGNORED)
        events = [event_at(source, kind) for kind in KINDS if kind & kinds]
        if events and node.op is SCATTER and inputs[1].size * _SPARSE < node.size:
            trial = node.params["combine"](GATHER(inputs[0], *inputs[2:]), inputs[1])
            masks = {event: where_it_happens(trial, event.kind) for event in events}
            inputs[1], events = _checked(inputs[1], masks), []
            copy = copy.with_inputs(inputs)
        masks = {event: where_it_happens(copy, event.kind) for event in events}
        return _checked(copy, suspects.confirmed_at(node, inputs, masks))

    with blaming(None):
        return rebuilt(graph, make, lambda inner: with_checks(inner, kinds_under))


def _moved(movement: Node, mask: Node) -> Node:
    return movement.op(mask, **movement.params)


def _checked(value: Node, masks: dict[Event, Node]) -> Node:
    for event, mask in masks.items():
        value = CHECK(BITWISE_INVERT(mask), value, message=event, error=Trapped)
    return value

"""Puts the readers of an array before the loop or branch that overwrites it."""

from collections.abc import Sequence

from lazyarr.control.scan import SCAN
from lazyarr.ir.node import PICK, Node
from lazyarr.ops.movement import viewed
from lazyarr.routine.steps import TINY
from lazyarr.schedule.order import readers_first


def _may_write(call: Node) -> Sequence[Node]:
    return call.inputs[1 : 1 + call.params["loop"].carries] if call.op is SCAN else call.inputs


def in_place_order(nodes: Sequence[Node]) -> list[Node]:
    """Return `nodes` in an order in which few writers must copy their arrays.

    A loop or a branch is taken to overwrite each large operand that is like one of its results.
    """
    order = readers_first(nodes)
    specs: dict[Node, set[object]] = {}
    for node in order:
        if node.op is PICK and node.size > TINY and node.inputs[0].op.sequential:
            specs.setdefault(node.inputs[0], set()).add(node.spec)
    written = {
        call: {viewed(x) for x in _may_write(call) if x.spec in results}
        for call, results in specs.items()
    }
    for call, arrays in written.items():
        position = order.index(call)
        later, waiting = order[position + 1 :], {call}
        for node in later:
            if not waiting.isdisjoint(node.inputs):
                waiting.add(node)
        readers: set[Node] = set()
        for node in reversed(later):
            reads = arrays.intersection(map(viewed, node.inputs)) - written.get(node, set())
            if node in readers or (reads and node not in waiting):
                readers.update((node, *node.inputs))
        early = [node for node in later if node in readers]
        order[position:] = [*early, call, *(node for node in later if node not in readers)]
    return order

"""Errors in elements that are computed only to be thrown away.

`y[m] = log(x[m])`, a brief `if` and a batched `cond` become a `where` whose arms are computed
everywhere. Python computes only what is picked, so an error in the rest is none.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from lazyarr.ir.errstate import Event
from lazyarr.ir.node import Node
from lazyarr.ir.trace import EagerChoice
from lazyarr.ops.elementwise import WHERE, Elementwise
from lazyarr.ops.movement import BROADCAST, PERMUTE, RESHAPE

Mask = TypeVar("Mask")


def _discards(node: Node) -> bool:
    return node.op is WHERE and not isinstance(node.origin, EagerChoice)


def discardable(nodes: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """Return the nodes whose elements reach the outputs only through the arms of a `where`."""
    found, used = set[Node](), set(outputs)
    for node in reversed(nodes):
        if node not in used:
            found.add(node)
        passes_on = isinstance(node.op, Elementwise) or node.op in (BROADCAST, PERMUTE, RESHAPE)
        if not (passes_on and node in found):
            used.update(node.inputs[:1] if _discards(node) else node.inputs)
    return found


class Suspects(Generic[Mask]):
    """Follows masks of errors from discardable nodes to where their elements are surely used."""

    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Node],
        move: Callable[[Node, Mask], Mask],
        invert: Callable[[Mask], Mask],
        both: Callable[[Mask, Mask], Mask],
        either: Callable[[Mask, Mask], Mask],
    ) -> None:
        self.discardable = discardable(nodes, outputs)
        self._move, self._invert, self._both, self._either = move, invert, both, either
        self._held: dict[Node, dict[Event, Mask]] = {}

    def confirmed_at(
        self, node: Node, operands: Sequence[Mask], own: Mapping[Event, Mask]
    ) -> dict[Event, Mask]:
        """Take the nodes in order, each with its `own` errors. Return those that count there."""
        masks: dict[Event, Mask] = {}

        def add(event: Event, mask: Mask) -> None:
            masks[event] = self._either(masks[event], mask) if event in masks else mask

        for position, source in enumerate(node.inputs):
            for event, mask in self._held.get(source, {}).items():
                if not isinstance(node.op, Elementwise):
                    mask = self._move(node, mask)
                elif position and _discards(node):
                    taken = operands[0] if position == 1 else self._invert(operands[0])
                    mask = self._both(mask, taken)
                add(event, mask)
        for event, mask in own.items():
            add(event, mask)
        if node not in self.discardable:
            return masks
        if masks:
            self._held[node] = masks
        return {}

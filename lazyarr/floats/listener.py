"""The floating-point errors of a graph that NumPy evaluates, as NumPy itself finds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.floats.events import event_at, possible_kinds, where_it_happens
from lazyarr.floats.uses import Suspects
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.errstate import Event
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.interpret import interpreter
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ir.trace import modes_of


class Listener:
    """Adds to `events` the errors in the used values of one evaluation of `nodes`."""

    def __init__(
        self, events: dict[Event, None], nodes: Sequence[Node], outputs: Sequence[Node]
    ) -> None:
        self._events = events
        self._suspects = Suspects[Any](
            nodes, outputs, _moved, np.logical_not, np.logical_and, np.logical_or
        )

    def __call__(
        self, node: Node, operands: Sequence[NDArray], heard: Sequence[tuple[int, str]]
    ) -> None:
        """Take the nodes in order, from the first for which NumPy has reported something."""
        own: dict[Event, Any] = {}
        noticed = modes_of(node.origin).noticed() if heard and possible_kinds(node) else 0
        for kind, operation in heard:
            event = event_at(node, kind, operation)
            if kind & noticed and event not in self._events:
                if node not in self._suspects.discardable or isinstance(node.op, MultiOp):
                    own[event] = np.True_
                elif kind & possible_kinds(node):
                    own[event] = _mask(node, kind, operands)
        for event, mask in self._suspects.confirmed_at(node, operands, own).items():
            if mask.any():
                self._events[event] = None


def _mask(node: Node, kind: int, operands: Sequence[NDArray]) -> NDArray:
    leaves = [parameter(x.spec) for x in node.inputs]
    graph = Graph(leaves, [where_it_happens(node.with_inputs(leaves), kind)])
    return interpreter(graph)(*operands)[0]


def _moved(movement: Node, mask: NDArray) -> Any:
    return movement.op.numpy(mask, **movement.params)

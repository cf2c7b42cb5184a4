"""The size up to which work is done at once by NumPy, and not recorded."""

from collections.abc import Sequence

from lazyarr.ir.era import era
from lazyarr.ir.facts import is_library_call, work
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Movement

SMALL = 1 << 16
"""Up to this many elements, fusion seldom repays recording.

All that depends on a pending value is recorded too, and much of it is on far smaller arrays.
"""
_HIGHEST = 4 * SMALL
_RECORDING_COST = 64_000
"""What it takes to record a node and find its plan, in elements that NumPy adds in cache."""


class _Threshold:
    """It rises for a loop whose steps cost more to record than fusion could save."""

    __slots__ = ("size",)

    def __init__(self) -> None:
        self.size = SMALL

    def cover(self, size: int) -> None:
        self.size = max(self.size, size)

    def reset(self) -> None:
        if self.size != SMALL:
            self.size = SMALL
            era.end()


small = _Threshold()


def size_if_unrewarding(leaves: Sequence[Node], order: Sequence[Node]) -> int:
    """Return the largest size in a graph that NumPy computes sooner than it is recorded, or 0."""
    steps = [node for node in order if not isinstance(node.op, Movement)]
    largest = max((node.size for node in steps), default=0)
    if largest > _HIGHEST or any(node.op.graphs or node.op.runs_users_code for node in steps):
        return 0
    saving = sum(_numpy_cost(node) for node in steps if not is_library_call(node))
    sizes = [node.size for node in leaves if node.size <= _HIGHEST]
    return max([largest, *sizes]) if saving < _RECORDING_COST * len(order) else 0


def _numpy_cost(node: Node) -> float:
    op = node.op
    return work(node) * (op.cost + op.python_cost if isinstance(op, Elementwise) else 1)

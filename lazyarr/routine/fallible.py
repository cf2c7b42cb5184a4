"""Which steps of a routine can fail, now that the bounds of its integers are known."""

from lazyarr.ir.facts import can_fail
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import indices_of
from lazyarr.ops.effects import FOREIGN
from lazyarr.routine.ranges import Ranges
from lazyarr.routine.steps import Compute, Kernels, OutsideCall, Step, Write


def may_fail(step: Step, ranges: Ranges) -> bool:
    """Return whether `step` itself can fail, apart from the steps inside it."""
    match step:
        case Compute() | Write():
            return node_may_fail(step.node, ranges)
        case Kernels():
            return any(node_may_fail(node, ranges) for node in step.nodes)
        case OutsideCall():
            return step.node.op is not FOREIGN
    return False


def node_may_fail(node: Node, ranges: Ranges) -> bool:
    if not (indices := indices_of(node)):
        return can_fail(node)
    bounds = map(ranges.element_bounds, indices)
    return any(low < -n or high >= n for (low, high), n in zip(bounds, node.inputs[0].shape))

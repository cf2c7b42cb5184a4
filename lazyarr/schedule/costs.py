"""Whether computing a node in its readers' loops costs less than storing it."""

from collections import Counter
from collections.abc import Sequence

from lazyarr.ir.affine import Index
from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import CONCAT, GATHER
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import SLICE, Movement
from lazyarr.ops.reductions import REDUCE
from lazyarr.ops.sources import CONSTANT, IOTA, LENGTH
from lazyarr.schedule.group import MIN_STREAM_BYTES, TINY, Group

Requests = dict[tuple[Group, Index], int]
"""Who wants a node and where, with the share of that group's loops that does, out of `ALL`."""
ALL = 1 << 16

MAX_REPEATS = 16
_MAX_UNROLLED_REDUCTION = 8
_MAX_PIECES = 16
# Costs are in additions for each element, and include loads.
_CHEAP = 5
"""No more than storing a tile in the cache and loading it again."""
_ROUND_TRIP = 24
"""Storing a whole array in memory and loading it again."""
_MOST = 1000
_HUGE_BYTES = 256 << 20


def is_inlinable(node: Node) -> bool:
    op = node.op
    if op is CONCAT:
        return len(node.inputs) <= _MAX_PIECES
    if op is REDUCE:
        return node.inputs[0].size <= _MAX_UNROLLED_REDUCTION * node.size
    return isinstance(op, Elementwise) or op in (CONSTANT, IOTA, LENGTH, GATHER)


def is_streamed(node: Node) -> bool:
    """Return whether `node` is large, and is sure to be loaded from memory."""
    return node.nbytes >= MIN_STREAM_BYTES and not (
        is_inlinable(node) or isinstance(node.op, Movement)
    )


def own_cost(node: Node) -> int:
    if isinstance(node.op, Elementwise):
        return node.op.cost * (4 if node.inputs[-1].dtype.kind == "c" else 1)
    if node.op is REDUCE:
        return node.inputs[0].size // node.size
    return 4 if node.op is GATHER else int(node.op is IOTA)


class Costs:
    def __init__(self, nodes: Sequence[Node]) -> None:
        largest = max((node.nbytes for node in nodes if node.op is PARAMETER), default=0)
        self._huge = max(_HUGE_BYTES, 16 * largest)
        shifts = Counter(
            n.inputs[0] for n in nodes if n.op is SLICE and 2 * n.size > n.inputs[0].size
        )
        self._inlined: dict[Node, int] = {}
        """The cost of an element, with all beneath it inlined that is likely to be."""
        self.streams: dict[Node, int] = {}
        """At most how many streams of loads that takes."""
        seen: dict[Node, int] = {}
        for node in nodes:
            sources = dict.fromkeys(node.inputs)
            inputs = [seen[source] for source in sources]
            self.streams[node] = min(sum([self.streams[source] for source in sources]), _MOST)
            if isinstance(node.op, Movement):
                cost = inputs[0]
            elif not is_inlinable(node):
                cost, self.streams[node] = 1, int(node.nbytes >= MIN_STREAM_BYTES)
            elif node.op is CONCAT:
                cost = max(inputs)
            elif node.op is REDUCE:
                cost = own_cost(node) * (inputs[0] + 1)
            else:
                cost = own_cost(node) + sum(inputs)
            self._inlined[node] = cost = min(cost, _MOST)
            seen[node] = 1 if _is_stencil_state(shifts[node], cost) else cost

    def favour_inlining(self, node: Node, requests: Requests) -> bool:
        """Return whether computing `node` wherever it is wanted costs less than storing it.

        In `y[1:] + y[:-1]`, `y = 2 * x` is computed twice, and `y = exp(x)` is stored.
        """
        cost = self._inlined[node]
        if cost <= _CHEAP and len(requests) <= MAX_REPEATS:
            return True
        groups = {group for group, _ in requests}
        if len(groups) == 1 and groups.pop().iterations <= TINY:
            return True  # unrolling merges the repeats
        evaluations = sum(
            share * group.evaluations(index)
            for (group, index), share in requests.items()
            if group.reuse(index) < 8 * cost  # otherwise it is hoisted, and hardly counts
        )
        once = ALL * node.size
        if 100 * evaluations <= 101 * once:
            return len(requests) <= 4 * MAX_REPEATS
        if len(requests) > MAX_REPEATS or not _needs_whole_array(node, requests):
            return False
        affordable = _MOST if node.nbytes > self._huge else _ROUND_TRIP
        return (evaluations - once) * cost <= affordable * once


def _is_stencil_state(shifts: int, cost: int) -> bool:
    """Foresee that a value read at several shifts will be stored, and so only loaded.

    Without this, `euler_shock_step` takes half as long again.
    """
    return (shifts - 1) * cost > _ROUND_TRIP


def _needs_whole_array(node: Node, requests: Requests) -> bool:
    """Return whether the readers of `node`, if it were stored, could not go tile by tile."""
    axis = next((axis for axis, length in enumerate(node.shape) if length > 1), None)
    if axis is None:
        return False
    rows = {index[axis] for _, index in requests}
    folds = (v in group.folded for group, index in requests for v, _ in index[axis].terms)
    return len(rows) > 1 or any(folds)

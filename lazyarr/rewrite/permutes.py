"""Rules that move a permute towards the outputs, so that work is done in the order of memory.

They run only for a job with a transposed argument, such as an array in Fortran order.
"""

from collections import Counter

from lazyarr.ir.node import Node
from lazyarr.ops.assembly import CONCAT, UPDATE
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import (
    BROADCAST,
    PERMUTE,
    RESHAPE,
    inverse,
    long_axes,
    permute,
    reshape,
)
from lazyarr.ops.reductions import CUMULATIVE, REDUCE, reduce
from lazyarr.ops.sources import CONSTANT
from lazyarr.rewrite.engine import Rule, rule

RULES: list[Rule] = []


def _shared_axes(node: Node) -> tuple[int, ...] | None:
    """Return the permutation that more than half of the operands which fill memory have."""
    large = [x for x in dict.fromkeys(node.inputs) if x.op not in (CONSTANT, BROADCAST)]
    votes = Counter(x.params["axes"] for x in large if x.op is PERMUTE)
    return next((axes for axes, count in votes.items() if 2 * count > len(large)), None)


def _unpermuted(node: Node, axes: tuple[int, ...]) -> list[Node]:
    return [permute(x, inverse(axes)) for x in node.inputs]


@rule(RULES, Elementwise)
def permute_after_elementwise(node: Node) -> Node | None:
    if (axes := _shared_axes(node)) is None:
        return None
    inputs = tuple(_unpermuted(node, axes))
    return permute(Node(node.op, inputs, node.params, inputs[0].shape, node.dtype), axes)


@rule(RULES, CUMULATIVE, CONCAT)
def permute_after_work_along_an_axis(node: Node) -> Node | None:
    if (axes := _shared_axes(node)) is None:
        return None
    params = node.params | {"axis": axes[node.params["axis"]]}
    return permute(node.op(*_unpermuted(node, axes), **params), axes)


@rule(RULES, REDUCE)
def permute_after_reduce(node: Node) -> Node | None:
    (view,), folded = node.inputs, node.params["axes"]
    if view.op is not PERMUTE:
        return None
    axes = view.params["axes"]
    result = reduce(view.inputs[0], [axes[axis] for axis in folded], node.params["combine"])
    kept = [source for axis, source in enumerate(axes) if axis not in folded]
    return permute(result, inverse(inverse(kept)))


@rule(RULES, UPDATE)
def permute_after_update(node: Node) -> Node | None:
    base, value = node.inputs
    leader = value if base.op is CONSTANT else base
    if leader.op is not PERMUTE:
        return None
    axes = leader.params["axes"]
    region = tuple(node.params["region"][axis] for axis in inverse(axes))
    return permute(UPDATE(*_unpermuted(node, axes), region=region), axes)


@rule(RULES, RESHAPE)
def permute_after_unit_axes(node: Node) -> Node | None:
    """`x[0]` and `x[:, None]` keep the order of the other axes in memory."""
    (view,) = node.inputs
    if view.op is not PERMUTE or long_axes(view.shape) != long_axes(node.shape):
        return None
    sources = iter(a for a, length in zip(view.params["axes"], view.shape) if length != 1)
    axes = inverse(inverse([-1 if length == 1 else next(sources) for length in node.shape]))
    return permute(reshape(view.inputs[0], tuple(node.shape[a] for a in inverse(axes))), axes)

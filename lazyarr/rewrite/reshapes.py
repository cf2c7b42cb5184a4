"""The reshape rules. Between reshapes, movements settle as slice, permute, broadcast."""

import bisect
import itertools
from weakref import WeakKeyDictionary

from lazyarr.ir.length import span
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import CONCAT, UPDATE, piece_regions
from lazyarr.ops.movement import (
    BROADCAST,
    PERMUTE,
    RESHAPE,
    SLICE,
    Movement,
    broadcast,
    compose,
    inverse,
    permute,
    reshape,
    select,
    whole,
)
from lazyarr.ops.sources import CONSTANT, constant
from lazyarr.ops.windows import WINDOW
from lazyarr.rewrite.engine import Rule, rule

RULES: list[Rule] = []


@rule(RULES, Movement)
def drop_needless_movement(node: Node) -> Node | None:
    (x,) = node.inputs
    if x.op is CONSTANT:
        return constant(x.params["value"], x.dtype, node.shape)
    if node.op is PERMUTE:
        moved = [axis for axis in node.params["axes"] if x.shape[axis] != 1]
        return reshape(x, node.shape) if moved == sorted(moved) else None
    if node.op is SLICE:
        return x if node.params["region"] == whole(x.shape) else None
    return x if node.shape == x.shape else None


@rule(RULES, Movement)
def collapse_movements(node: Node) -> Node | None:
    (inner,) = node.inputs
    if inner.op is not node.op or node.op is WINDOW:
        return None
    (x,) = inner.inputs
    if node.op is PERMUTE:
        return permute(x, [inner.params["axes"][axis] for axis in node.params["axes"]])
    if node.op is SLICE:
        return select(x, compose(inner.params["region"], node.params["region"]))
    return reshape(x, node.shape) if node.op is RESHAPE else broadcast(x, node.shape)


@rule(RULES, SLICE)
def slice_first(node: Node) -> Node | None:
    """Move a slice beneath a permute or broadcast, where it may meet another."""
    (inner,), region = node.inputs, node.params["region"]
    if inner.op is PERMUTE:
        axes = inner.params["axes"]
        return permute(select(inner.inputs[0], tuple(region[a] for a in inverse(axes))), axes)
    if inner.op is BROADCAST:
        (x,) = inner.inputs
        kept = tuple(range(1) if n == 1 else positions for n, positions in zip(x.shape, region))
        return broadcast(select(x, kept), node.shape)
    return None


@rule(RULES, PERMUTE)
def broadcast_last(node: Node) -> Node | None:
    (inner,) = node.inputs
    if inner.op is not BROADCAST:
        return None
    return broadcast(permute(inner.inputs[0], node.params["axes"]), node.shape)


@rule(RULES, SLICE)
def slice_recovers_concat_piece(node: Node) -> Node | None:
    """Make unpack(pack(xs)) free."""
    (joined,), region = node.inputs, node.params["region"]
    if joined.op is not CONCAT:
        return None
    axis, starts = joined.params["axis"], _piece_starts(joined)
    wanted = region[axis]
    piece = bisect.bisect_right(starts, wanted[0]) - 1
    if not starts[piece] <= wanted[-1] < starts[piece + 1]:
        return None
    inside = span(wanted.start - starts[piece], wanted.stop - starts[piece], wanted.step)
    return select(joined.inputs[piece], (*region[:axis], inside, *region[axis + 1 :]))


_starts: WeakKeyDictionary[Node, list[int]] = WeakKeyDictionary()


def _piece_starts(joined: Node) -> list[int]:
    """Remembered, so that recovering all of n pieces takes time about linear in n."""
    if joined not in _starts:
        lengths = (piece.shape[joined.params["axis"]] for piece in joined.inputs)
        _starts[joined] = [0, *itertools.accumulate(lengths)]
    return _starts[joined]


@rule(RULES, CONCAT)
def concat_recovers_whole(node: Node) -> Node | None:
    """Make pack(unpack(x)) free."""
    first = node.inputs[0]
    if first.op is not SLICE or first.inputs[0].shape != node.shape:
        return None
    in_place = (
        piece.op is SLICE and piece.inputs == first.inputs and piece.params["region"] == region
        for piece, region in zip(node.inputs, piece_regions(node))
    )
    return first.inputs[0] if all(in_place) else None


@rule(RULES, UPDATE)
def drop_write_of_same_values(node: Node) -> Node | None:
    base, value = node.inputs
    same = value.op is SLICE and value.inputs[0] is base
    return base if same and value.params["region"] == node.params["region"] else None

"""Fusing a concat: its readers' loops are cut where they cross from one piece to the next."""

import math
from collections.abc import Iterator

from lazyarr.ir.affine import ZERO
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import piece_regions
from lazyarr.schedule.costs import ALL, Requests, is_inlinable
from lazyarr.schedule.factors import unsplit
from lazyarr.schedule.group import Element, Group, NestKind, new_group

_MAX_BOXES = 32


def cut_loops(concat: Node, requests: Requests) -> bool:
    """Cut the loops of the groups that want `concat`, and return True, unless one cannot be cut.

    `roll(x, 1)` joins pieces of 1 and n - 1 elements. A loop that reads it at `i` is cut at 1,
    and then each part reads one piece, with no test inside the loop.
    """
    axis = concat.params["axis"]
    starts = [region[axis].start for region in piece_regions(concat)[1:]]
    planned = {group: dict(group.cuts) for group, _ in requests}
    for group, index in requests:
        position = index[axis]
        if not position.terms:
            continue
        (variable, step), *others = position.terms
        if others or variable in group.folded or group.kind is NestKind.SCATTER:
            return False
        ahead = [start - position.constant for start in starts]
        firsts = [-(-gap // step) if step > 0 else gap // step + 1 for gap in ahead]
        inside = {first for first in firsts if 0 < first < group.extents[variable]}
        planned[group][variable] = planned[group].get(variable, set()) | inside
    for group, cuts in planned.items():
        if math.prod(len(c) + 1 for v, c in cuts.items() if v not in group.short) > _MAX_BOXES:
            return False
    for group, cuts in planned.items():
        group.cuts = cuts
    return True


def reached_pieces(group: Group, element: Element) -> Iterator[tuple[Element, int] | None]:
    """For each piece of a concat, yield where `group` reads it and in what share of its steps, or
    None if it never does."""
    node, index = element
    axis = node.params["axis"]
    low, high = index[axis].bounds(group.extents)
    is_unrolled = any(variable in group.short for variable, _ in index[axis].terms)
    for piece, region in zip(node.inputs, piece_regions(node)):
        start, stop = region[axis].start, region[axis].stop
        reached = min(stop, high + 1) - max(start, low)
        if reached <= 0:
            yield None
            continue
        inside = index[axis].scaled(1, -start) if stop - start > 1 else ZERO
        share = ALL if is_unrolled and stop - start == 1 else ALL * reached // (high + 1 - low)
        yield Element(piece, (*index[:axis], inside, *index[axis + 1 :])), share


def is_short_concat(concat: Node) -> bool:
    """Return whether one loop nest should store all the pieces, with their axis unrolled."""
    group = new_group(NestKind.MAP, 0, unsplit(concat.shape))
    is_unrolled = all(v in group.short for v, _ in group.index[concat.params["axis"]].terms)
    return is_unrolled and is_inlinable(concat)

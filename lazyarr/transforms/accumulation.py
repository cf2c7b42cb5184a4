"""Adding up the cotangents of one value, without a full-size array for each small part."""

from lazyarr.ir.node import Node
from lazyarr.ops.assembly import SCATTER, Scattered, concat, update
from lazyarr.ops.elementwise import ADD
from lazyarr.ops.movement import Patch, Region, along, region_shape, select, whole
from lazyarr.ops.sources import constant, full_like, or_zeros


class Accumulator:
    """The cotangents that the readers of one value have sent back so far."""

    def __init__(self) -> None:
        self.dense: Node | None = None
        self.patches: dict[Region, Node] = {}
        self.scattered: list[Scattered] = []

    def add(self, part: Node | Patch | Scattered) -> None:
        if isinstance(part, Node):
            self.dense = _plus(self.dense, part)
        elif isinstance(part, Scattered):
            self.scattered.append(part)
        elif part.value.size:
            self.patches[part.region] = _plus(self.patches.get(part.region), part.value)

    def total(self, like: Node) -> Node:
        total, patches = self.dense, self.patches
        # Once the parts cover half of the array, a pass over all of it is cheap, and fuses.
        covered = 2 * sum(value.size for value in patches.values()) >= like.size
        if patches and (covered or total is None) and (joined := _side_by_side(patches, like)):
            total, patches = _plus(total, joined), {}
        for region, value in patches.items():
            if total is None or 2 * value.size >= like.size:
                total = _plus(total, _padded(value, region, like))
            else:
                total = update(total, ADD(select(total, region), value), region)
        total = or_zeros(total, like)
        for values, indices in self.scattered:
            total = SCATTER(total, values, *indices, combine=ADD)
        assert total.spec == like.spec, (like, total)
        return total


def _plus(total: Node | None, part: Node) -> Node:
    return part if total is None else ADD(total, part)


def _padded(value: Node, region: Region, like: Node) -> Node:
    if value.shape == like.shape:  # every axis is whole or reversed, which undoes itself
        return select(value, region)
    return update(full_like(like, 0), value, region)


def _side_by_side(patches: dict[Region, Node], like: Node) -> Node | None:
    """Return the patches as one concat, if they are disjoint bands along one axis."""
    everything = whole(like.shape)
    cut = {
        axis for region in patches for axis in range(like.ndim) if region[axis] != everything[axis]
    }
    if len(cut) != 1:
        return None
    (axis,) = cut
    pieces, end = [], 0

    def fill_to(start: int) -> None:
        if start > end:
            gap = along(like.shape, axis, range(end, start))
            pieces.append(constant(0, like.dtype, region_shape(gap)))

    for region in sorted(patches, key=lambda region: region[axis].start):
        band = region[axis]
        if band.start < end or (band.step != 1 and len(band) > 1):
            return None
        fill_to(band.start)
        pieces.append(patches[region])
        end = band.start + len(band)
    fill_to(like.shape[axis])
    return concat(pieces, axis)

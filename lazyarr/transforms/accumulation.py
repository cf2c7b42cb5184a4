"""Adding up the cotangents of one value, without a full-size array for each small part."""

from collections import defaultdict

from lazyarr.ir.length import length_of, span
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import CONCAT, SCATTER, UPDATE, concat, piece_regions, update
from lazyarr.ops.elementwise import ADD
from lazyarr.ops.movement import (
    PERMUTE,
    RESHAPE,
    SLICE,
    Patch,
    Region,
    along,
    compose,
    permute,
    region_shape,
    select,
    whole,
)
from lazyarr.ops.sources import CONSTANT, constant, full_like, or_zeros
from lazyarr.transforms.scatters import Scatter

_MAX_LOOK = 64  # nodes, which keeps a long program's transposition linear


class Accumulator:
    """The cotangents that the readers of one value have sent back so far."""

    def __init__(self) -> None:
        self.dense: Node | None = None
        self.sparse: list[Node] = []
        """Parts of full size that are mostly zero, which is how those of a view arrive."""
        self.patches: dict[Region, Node] = {}
        self.scatters: list[Scatter] = []

    def add(self, part: Node | Patch | Scatter) -> None:
        if isinstance(part, Node) and part.op in (PERMUTE, RESHAPE) and _is_sparse(part):
            self.sparse.append(part)
        elif isinstance(part, Node):
            self.dense = _plus(self.dense, part)
        elif isinstance(part, Scatter):
            self.scatters.append(part)
        elif part.value.size:
            self.patches[part.region] = _plus(self.patches.get(part.region), part.value)

    def take_beneath(self, view: Node) -> list[Scatter]:
        """Remove the scatters that are better added to the input of `view`, and return them so."""
        moved = [(scatter, scatter.beneath(view)) for scatter in self.scatters]
        self.scatters = [old for old, new in moved if not new]
        return [new for _, new in moved if new]

    @property
    def is_empty(self) -> bool:
        return not (self.dense or self.sparse or self.patches or self.scatters)

    def total(self, like: Node) -> Node:
        total, patches = self.dense, self.patches
        for part in self.sparse:
            total = add_in_place(total, part) if self.dense and total else _plus(total, part)
        if self.dense and total:
            for region in [region for region, value in patches.items() if _is_sparse(value)]:
                total = _add_to_region(total, patches.pop(region), region)
        # Once the parts cover half of the array, a pass over all of it is cheap, and fuses.
        covered = 2 * sum(value.size for value in patches.values()) >= like.size
        if patches and (covered or total is None) and (joined := _side_by_side(patches, like)):
            total, patches = _plus(total, joined), {}
        shifted = _shifted(patches, like)
        for region, value in patches.items():
            if total is None or 2 * value.size >= like.size:
                total = _plus(total, shifted.get(region) or _padded(value, region, like))
            else:
                total = update(total, ADD(select(total, region), value), region)
        total = or_zeros(total, like)
        for scatter in self.scatters:
            total = scatter.added_to(total)
        assert total.spec == like.spec, (like, total)
        return total


def add_in_place(total: Node, part: Node) -> Node:
    """Return `total + part`, by writing only where `part` is known not to be zero.

    The cotangent of `x.T[i]` is `scatter(zeros, v, i).T`. The sum is `scatter(total.T, v, i).T`.
    """
    scatters = []
    while _is_scatter(part):
        scatters.append(part)
        part = part.inputs[0]
    if not _is_sparse(part):
        total = ADD(total, part)
    elif part.op in (PERMUTE, RESHAPE) and _summands(part) is None:
        assert part.op.transpose is not None
        (unmoved,) = part.op.transpose(total, [True], *part.inputs, **part.params)
        total = part.with_inputs([add_in_place(unmoved, part.inputs[0])])
    else:
        for value, region in _summands(part) or ():
            total = _add_to_region(total, value, region)
    for scatter in reversed(scatters):
        total = scatter.with_inputs([total, *scatter.inputs[1:]])
    return total


def _add_to_region(total: Node, value: Node, region: Region) -> Node:
    if region == whole(total.shape):
        return add_in_place(total, value)
    if _is_sparse(value) and (summands := _summands(value)) is not None:
        for summand, inner in summands:  # one slice, since only that is written in place
            total = _add_to_region(total, summand, compose(region, inner))
        return total
    return update(total, add_in_place(select(total, region), value), region)


def _is_scatter(part: Node) -> bool:
    return part.op is SCATTER and part.params["combine"] is ADD


def _is_zero(part: Node) -> bool:
    return part.op is CONSTANT and not part.params["value"]


def _summands(part: Node) -> list[Patch] | None:
    """Return patches that add up to `part`, if it was put together from some."""
    if _is_zero(part):
        return []
    if part.op is ADD:
        return [Patch(x, whole(part.shape)) for x in part.inputs]
    if part.op is PERMUTE and (inner := _summands(part.inputs[0])) is not None:
        axes = part.params["axes"]
        return [Patch(permute(x, axes), tuple(region[a] for a in axes)) for x, region in inner]
    if part.op is CONCAT:
        return list(map(Patch, part.inputs, piece_regions(part)))
    if part.op is not UPDATE:
        return None
    (base, value), region = part.inputs, part.params["region"]
    if _is_zero(base):
        return [Patch(value, region)]
    old = value.inputs[0] if value.op is ADD else value
    if old is not value and old.op is SLICE and old.inputs[0] is base and old.params == part.params:
        return [Patch(base, whole(part.shape)), Patch(value.inputs[1], region)]
    return None


def _is_sparse(part: Node) -> bool:
    """Return whether a short look shows that most of `part` is zero."""
    pending, touched = [part], 0
    for _ in range(_MAX_LOOK):
        x = pending.pop()
        if _is_scatter(x) or x.op in (PERMUTE, RESHAPE):
            touched += x.inputs[1].size if _is_scatter(x) else 0
            pending.append(x.inputs[0])
        elif (summands := _summands(x)) is None:
            touched += x.size
        else:
            pending += [value for value, _ in summands]
        if not pending or 2 * touched >= part.size:
            return 2 * touched < part.size
    return False


def _plus(total: Node | None, part: Node) -> Node:
    return part if total is None else ADD(total, part)


def _padded(value: Node, region: Region, like: Node) -> Node:
    if value.shape == like.shape:  # every axis is whole or reversed, which undoes itself
        return select(value, region)
    return update(full_like(like, 0), value, region)


def _shifted(patches: dict[Region, Node], like: Node) -> dict[Region, Node]:
    """Return patches that have one value, as a stencil's do, as views of one padded array."""
    groups: dict[Node, list[Region]] = defaultdict(list)
    for region, value in patches.items():
        if 2 * value.size >= like.size and all(positions.step == 1 for positions in region):
            groups[value].append(region)
    views = {}
    for value, regions in ((x, own) for x, own in groups.items() if len(own) > 1):
        starts = [[positions.start for positions in axis] for axis in zip(*regions)]
        corner = list(map(max, starts))
        shape = tuple(n + max(each) - min(each) for n, each in zip(like.shape, starts))
        inside = tuple(span(start, start + n) for start, n in zip(corner, value.shape))
        padded = update(constant(0, like.dtype, shape), value, inside)
        for region in regions:
            firsts = (start - positions.start for start, positions in zip(corner, region))
            views[region] = select(
                padded, tuple(span(i, i + n) for i, n in zip(firsts, like.shape))
            )
    return views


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
            gap = along(like.shape, axis, span(end, start))
            pieces.append(constant(0, like.dtype, region_shape(gap)))

    for region in sorted(patches, key=lambda region: region[axis].start):
        band = region[axis]
        if band.start < end or (band.step != 1 and length_of(band) > 1):
            return None
        fill_to(band.start)
        pieces.append(patches[region])
        end = band.start + length_of(band)
    fill_to(like.shape[axis])
    return concat(pieces, axis)

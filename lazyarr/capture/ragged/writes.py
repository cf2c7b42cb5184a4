"""Assignment to a slice of run-time length, in place and as if all were read before any write."""

from collections.abc import Sequence

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture.context import require
from lazyarr.capture.ragged import delayed, layout
from lazyarr.capture.ragged.delayed import Delayed, Read
from lazyarr.capture.ragged.integers import ONE, ZERO, Linear, equal, maximum, minimum
from lazyarr.capture.ragged.layout import Extents, Placement
from lazyarr.capture.ragged.nests import Counters, State, nest
from lazyarr.capture.ragged.slices import Slice
from lazyarr.ir.graph import equivalent
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import viewed


def assign(target: Slice, value: Delayed) -> None:
    """Do `target[...] = value`."""
    old = target.base._node
    place, value = _fitted(target.now(), value.astype(target.dtype))
    placement = place.reads[0].placement
    assert placement is not None
    clashing = [read for read in value.reads if _clashes(read, old, placement, value.extents)]
    # A row or a column that is repeated is less to copy than the whole value.
    if all(read.placement and None in read.placement.strides for read in clashing):
        reads = (
            _copy(x, value.extents) if any(x is y for y in clashing) else x for x in value.reads
        )
        value = value._replace(reads=tuple(reads))
    else:
        value = delayed.corner(delayed.evaluated(value), value.extents)

    def step(counters: Counters, state: State) -> State:
        (new,) = state
        reads = (
            _from_carry(x, new, placement) if _is_same(x.source, old) else x for x in value.reads
        )
        element = value._replace(reads=tuple(reads)).at(counters)
        index = placement.at(counters)
        for axis, step in filter(None, placement.strides):
            if (
                step.constant is None
            ):  # it is in range, but unless that shows, the write is journaled
                last = Linear(max(new.shape[axis] - 1, 0))
                index[axis] = minimum(maximum(index[axis], ZERO), last)
        return [delayed.put(new, element, index)]

    _store(target.base, nest(value.lengths(place.loop_order()), [old], step)[0])


def scatter(
    base: Array, positions: Sequence[Delayed], value: Delayed, combine: Elementwise | None = None
) -> None:
    """Do `base[positions] = value`, or `combine.at`, for aligned positions along every axis."""
    old, extents = base._node, positions[0].extents
    shape, value = _fitted(delayed.corner(old, extents), value.astype(base.dtype))
    parts = [value, *(x._replace(extents=shape.extents) for x in positions)]
    for i, part in enumerate(parts):
        if any(_shares_memory(read.source, old) for read in part.reads):
            parts[i] = delayed.corner(delayed.evaluated(part), part.extents)

    def step(counters: Counters, state: State) -> State:
        return [SCATTER(state[0], *(part.at(counters) for part in parts), combine=combine)]

    _store(base, nest(value.lengths(range(len(extents))), [old], step)[0])


def _store(base: Array, node: Node) -> None:
    base[...] = wrap(node)


def _fitted(target: Delayed, value: Delayed) -> list[Delayed]:
    """Broadcast an assigned value, which may have extra leading axes of length one."""
    extra = max(len(value.extents) - len(target.extents), 0)
    for extent in value.extents[:extra]:
        require(equal(extent.length, ONE), ValueError, "could not broadcast input array")
    value = value.with_axes(range(extra, len(value.extents)))
    return delayed.aligned([target, value], onto_first=True)


def _shares_memory(source: Node | None, target: Node) -> bool:
    return source is not None and viewed(source) is viewed(target)


def _is_same(source: Node | None, target: Node) -> bool:
    return source is not None and _shares_memory(source, target) and equivalent(source, target)


def _clashes(read: Read, target: Node, written: Placement, extents: Extents) -> bool:
    """Return whether one step of the loop might read an element that another has written.

    None does in `a[i, k:] -= a[j, k:]`, whatever `j` is, or in `x[:n] = x[1 : n + 1]`.
    """
    if not _shares_memory(read.source, target):
        return False
    if read.placement is None or not _is_same(read.source, target):
        return True
    place = read.placement
    gaps = [mine - theirs for mine, theirs in zip(place.origin, written.origin)]
    looped = [axis for axis, extent in enumerate(extents) if extent.fixed != 1]
    for axis in looped:
        stride = written.strides[axis]
        if stride is None or not layout.are_same_strides(place.strides[axis], stride):
            return True
        lead = (gaps[stride.axis] * stride.step).constant
        if lead is None or lead < 0 or (lead and len(looped) > 1):
            return True
    return False


def _from_carry(read: Read, carry: Node, written: Placement) -> Read:
    """Read the array as the loop leaves it, at an index that is visibly near the one it writes."""
    assert read.placement is not None
    origin = (
        theirs + (mine - theirs) for mine, theirs in zip(read.placement.origin, written.origin)
    )
    return Read(carry, read.placement._replace(origin=tuple(origin)))


def _copy(read: Read, extents: Extents) -> Read:
    """Return a read of the same values from a copy, in which none is repeated."""
    assert read.placement is not None
    moving = [axis for axis, stride in enumerate(read.placement.strides) if stride]
    part = delayed.reading(read.source, read.placement, extents).with_axes(moving)
    axes = [moving.index(axis) if axis in moving else None for axis in range(len(extents))]
    return Read(delayed.evaluated(part), layout.rearranged(len(moving), axes))

"""Views at run-time positions: they see later writes, and are written through."""

from __future__ import annotations

from typing import NamedTuple

from lazyarr.api.arrays import moving, views
from lazyarr.api.arrays.array import Array, Kind, view_of, wrap
from lazyarr.api.numpy.shapes import sliding_window_view
from lazyarr.capture.ragged import delayed, layout
from lazyarr.capture.ragged.delayed import Delayed
from lazyarr.capture.ragged.integers import Linear
from lazyarr.capture.ragged.layout import Extents, Placement, Stride
from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.movement import PERMUTE, RESHAPE, SLICE


@exact_equality
class Slice(NamedTuple):
    """A part of `base`, which is all of a cell's value if the views between allow."""

    base: Array
    placement: Placement
    extents: Extents

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    def viewed(self, inner: Placement, extents: Extents) -> Slice:
        return Slice(self.base, self.placement.through(inner), extents)

    def now(self) -> Delayed:
        return delayed.reading(self.base._node, self.placement, self.extents)

    def shows_same(self, other: Slice) -> bool:
        return (
            self.base._cell is other.base._cell
            and self.base._view == other.base._view
            and self.placement.equals(other.placement)
            and all(a.length.equals(b.length) for a, b in zip(self.extents, other.extents))
        )


def owning(storage: Node, extents: Extents) -> Slice:
    """Return a new array, whose elements are in the leading corner of `storage`."""
    return Slice(wrap(storage), layout.identity(len(extents)), extents)


def located(x: Array) -> Slice:
    """Return an ordinary view as a part of its cell, so that loops address the cell itself."""
    steps, positions = views.split(x._view)
    base = view_of(x)
    base._view = steps
    extents = layout.fixed_extents(base.shape)
    key = [*(wrap(position, Kind.SCALAR) for position in positions), *[slice(None)] * x.ndim]
    placement, extents = layout.select(extents, key)
    while base._view:
        before = base._view[-2].shape if len(base._view) > 1 else base._cell.node.shape
        if (outer := _placement_of(base._view[-1], before)) is None:
            break
        placement, base._view = outer.through(placement), base._view[:-1]
    return Slice(base if x._view else x, placement, extents)


def _placement_of(step: views.ViewStep, before: Shape) -> Placement | None:
    if step.op is SLICE:
        region = step.params["region"]
        strides = (Stride(axis, Linear(positions.step)) for axis, positions in enumerate(region))
        return Placement(tuple(Linear(positions.start) for positions in region), tuple(strides))
    if step.op is PERMUTE:
        return layout.rearranged(len(before), step.params["axes"])
    long = [axis for axis, length in enumerate(before) if length != 1]
    if step.op is RESHAPE and [before[a] for a in long] == [n for n in step.shape if n != 1]:
        return layout.rearranged(len(before), [None if n == 1 else long.pop(0) for n in step.shape])
    return None


def fixed_view(x: Slice, shape: Shape) -> Array:
    """Return a slice whose `shape` is fixed as an ordinary, read-only view.

    `a[i : i + 3]` is `sliding_window_view(a, 3)[i]`, which kernels read without an index array.
    """
    if 0 in shape or any(stride and stride.step.terms for stride in x.placement.strides):
        return moving.broadcasted(wrap(delayed.evaluated(x.now())), shape)
    windows, key, steps, kept, sliding = x.base, [], [], [], []
    for source_axis, start in enumerate(x.placement.origin):
        axis, stride = x.placement.stride_along(source_axis) or (None, Linear(0))
        if axis is None:
            key.append(start.number)
            continue
        step = stride.offset or 1
        reach = (shape[axis] - 1) * step
        if start.constant is None:
            windows = sliding_window_view(windows, abs(reach) + 1, source_axis)
            key.append((start + min(reach, 0)).number)
            steps.append(slice(None, None, step))
            sliding.append(axis)
        else:
            stop = start.offset + reach + step
            key.append(slice(start.offset, stop if stop >= 0 else None, step))
            kept.append(axis)
    view, axes = windows[(*key, *steps, ...)], kept + sliding
    view = moving.permuted(view, [axes.index(axis) for axis in sorted(axes)])
    unit = tuple(length if axis in axes else 1 for axis, length in enumerate(shape))
    view = moving.with_unit_axes(view, unit)
    return view if unit == shape else moving.broadcasted(view, shape)

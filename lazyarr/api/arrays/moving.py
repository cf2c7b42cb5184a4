"""The four movements, as views of arrays."""

import math
from collections.abc import Iterable

from lazyarr.api.arrays import operands, views
from lazyarr.api.arrays.array import Array, view_of, wrap
from lazyarr.api.arrays.cell import is_capturing
from lazyarr.api.arrays.views import ViewStep
from lazyarr.ir.dtypes import NDArray, Shape, c_strides, checked_shape
from lazyarr.ir.node import Node
from lazyarr.ops.movement import (
    BROADCAST,
    PERMUTE,
    RESHAPE,
    SLICE,
    Region,
    broadcast,
    region_shape,
    reshape,
    whole,
)
from lazyarr.ops.sources import constant


def permuted(x: Array, axes: Iterable[int]) -> Array:
    axes, shape = tuple(axes), x.shape
    if axes == tuple(range(len(shape))):
        return view_of(x)
    return view_of(x, ViewStep(PERMUTE, {"axes": axes}, tuple([shape[axis] for axis in axes])))


def sliced(x: Array, region: Region) -> Array:
    shape = region_shape(region)
    if shape == x.shape and region == whole(shape):
        return view_of(x)
    return view_of(x, ViewStep(SLICE, {"region": region}, shape))


def picked(x: Array, positions: dict[int, Node]) -> Array:
    """Return a view of `x` without some axes, which are indexed at run time by int64 scalars."""
    view = permuted(x, [*positions, *(axis for axis in range(x.ndim) if axis not in positions)])
    view._view = views.at_positions(view._view, view.shape, list(positions.values()))
    return view


def with_unit_axes(x: Array, shape: Shape) -> Array:
    """Return a view of `x` with axes of length one added or dropped, to give `shape`."""
    if shape == x.shape:
        return view_of(x)
    return view_of(x, ViewStep(RESHAPE, {"shape": checked_shape(shape)}, shape))


def reshaped(x: Array, shape: Shape, *, copy: bool | None = None) -> Array:
    """Return `x` in `shape`, in which one length may be -1: a view when NumPy's would be."""
    known = math.prod(length for length in shape if length != -1)
    if shape.count(-1) == 1 and known > 0 and x.size % known == 0:
        shape = tuple(x.size // known if length == -1 else length for length in shape)
    if math.prod(shape) != x.size or any(length < 0 for length in shape):
        raise ValueError(f"cannot reshape array of size {x.size} into shape {shape}")
    cell = x._cell
    if not copy and views.can_reshape(cell.shape, cell.strides, x._view, checked_shape(shape)):
        return with_unit_axes(x, shape)
    if copy is False:
        raise ValueError(f"unable to avoid a copy while reshaping {x.shape} into {shape}")
    return copied(x, shape)


def copied(x: Array, shape: Shape | None = None) -> Array:
    """Return a copy of `x` that later writes to it, or to memory that it borrows, do not reach."""
    return wrap(reshape(operands.snapshot(x._node), x.shape if shape is None else shape))


def layout(x: Array) -> NDArray:
    """Return an array with the strides that NumPy's would have. No element may be touched."""
    return views.phantom(x._cell.shape, x.dtype, x._cell.strides, x._view)


def is_in_order(x: Array, order: str | None) -> bool:
    """Return whether NumPy would need no copy to have `x` in `order`."""
    if order not in ("C", "F") or is_capturing() or not x.size:
        return True
    return (layout(x) if order == "C" else layout(x).T).flags.c_contiguous


def laid_out(new: Array, order: str | None) -> Array:
    """Return a new array, whose reshapes are now views where those of NumPy's in `order` are."""
    if order == "F" and new.ndim > 1 and new.size:
        strides = tuple(n * new.itemsize for n in reversed(c_strides(new.shape[::-1])))
        new._cell.strides, new._era = strides, None
    return new


def broadcasted(x: Array, shape: Shape) -> Array:
    """Return a read-only view of `x`, broadcast to `shape`."""
    broadcast(constant(0, x.dtype, x.shape), shape)  # raises if it does not fit
    padded = with_unit_axes(x, (1,) * (len(shape) - x.ndim) + x.shape)
    return view_of(padded, ViewStep(BROADCAST, {"shape": shape}, shape))

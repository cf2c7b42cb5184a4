"""Functions that rearrange elements. Each returns a view wherever NumPy's does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from lazyarr.api.arrays import dispatch, moving, operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.standard.arguments import (
    Axes,
    Integers,
    Out,
    check_cast,
    deliver_exactly,
    known,
    stored,
)
from lazyarr.ir.dtypes import INT64, as_dtype
from lazyarr.ir.length import Length, span
from lazyarr.ir.node import Node
from lazyarr.ops import assembly, movement
from lazyarr.ops.elementwise import cast
from lazyarr.ops.sources import IOTA


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Return views of the arrays in their common shape. Those that are stretched are read-only."""
    given = [operands.as_array(x) for x in arrays]
    shape = operands.common_shape(*(x.shape for x in given))
    return tuple(x[...] if x.shape == shape else moving.broadcasted(x, shape) for x in given)


def broadcast_shapes(*shapes: Integers) -> tuple[int, ...]:
    """Return the shape that arrays of `shapes` broadcast to."""
    return operands.common_shape(*map(operands.as_shape, shapes))


def broadcast_to(x: ArrayLike, /, shape: Integers) -> Array:
    """Return a read-only view of `x`, broadcast to `shape`."""
    return moving.broadcasted(operands.as_array(x), operands.as_shape(shape))


def concat(
    arrays: Iterable[ArrayLike],
    /,
    axis: int | None = 0,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Array:
    """Join arrays along an existing axis. With `axis=None` they are flattened first."""
    nodes = _pieces(arrays, getattr(out, "dtype", None) if dtype is None else dtype, casting)
    if axis is None:
        nodes, axis = [movement.reshape(node, (node.size,)) for node in nodes], 0
    shape = nodes[0].shape
    if not shape:
        raise ValueError("zero-dimensional arrays cannot be concatenated: use stack")
    axis = normalize_axis_index(axis, len(shape))
    others = shape[:axis] + shape[axis + 1 :]
    for index, node in enumerate(nodes):
        if node.ndim != len(shape) or node.shape[:axis] + node.shape[axis + 1 :] != others:
            raise ValueError(
                f"arrays to concatenate must match except along axis {axis}, but array 0 has "
                f"shape {shape} and array {index} has shape {node.shape}"
            )
    return deliver_exactly(_joined(nodes, axis), out, casting)


def stack(
    arrays: Iterable[ArrayLike],
    /,
    axis: int = 0,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Array:
    """Join arrays of one shape along a new axis."""
    nodes = _pieces(arrays, getattr(out, "dtype", None) if dtype is None else dtype, casting)
    shape = nodes[0].shape
    if others := [node.shape for node in nodes if node.shape != shape]:
        raise ValueError(f"arrays to stack must have the same shape, not {shape} and {others[0]}")
    axis = normalize_axis_index(axis, len(shape) + 1)
    expanded = (*shape[:axis], 1, *shape[axis:])
    joined = _joined([movement.reshape(node, expanded) for node in nodes], axis)
    return deliver_exactly(joined, out, casting)


def _pieces(arrays: Iterable[ArrayLike], dtype: DTypeLike | None, casting: str) -> list[Node]:
    nodes = [operands.as_node(x) for x in arrays]
    if not nodes:
        raise ValueError("need at least one array to join")
    dtypes = {node.dtype for node in nodes}
    common = as_dtype(np.result_type(*dtypes) if dtype is None else dtype)
    for source in dtypes:
        check_cast(source, common, casting)
    return [cast(node, common) for node in nodes]


def _joined(nodes: list[Node], axis: int) -> Array:
    filled = [node for node in nodes if node.shape[axis]] or nodes[:1]
    return wrap(operands.snapshot(assembly.concat(filled, axis)))


def expand_dims(x: ArrayLike, /, axis: Integers = 0) -> Array:
    """Return a view with a new axis of length one at each position in `axis`."""
    x, axes = operands.as_array(x), operands.as_integers(axis)
    shape = list(x.shape)
    for position in sorted(operands.as_axes(axes, x.ndim + len(axes))):
        shape.insert(position, 1)
    return moving.with_unit_axes(x, tuple(shape))


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """Return a view without the axes in `axis`, or without every axis of length one."""
    x = operands.as_array(x)
    ones = [position for position, length in enumerate(x.shape) if length == 1]
    axes = ones if axis is None else operands.as_axes(axis, x.ndim)
    if not set(axes) <= set(ones):
        raise ValueError(f"cannot squeeze axis {axis} of shape {x.shape}: its length is not one")
    return moving.with_unit_axes(x, tuple(n for i, n in enumerate(x.shape) if i not in axes))


def flip(x: ArrayLike, /, axis: Axes = None) -> Array:
    """Return a view with the elements reversed along `axis`, or along every axis."""
    x = operands.as_array(x)
    axes = operands.as_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


def moveaxis(x: ArrayLike, /, source: Integers, destination: Integers) -> Array:
    """Return a view with the axes `source` at `destination`, and the rest in their order."""
    x = operands.as_array(x)
    sources, destinations = operands.as_axes(source, x.ndim), operands.as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` must have the same number of axes")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources)):
        order.insert(position, axis)
    return moving.permuted(x, order)


def permute_dims(x: ArrayLike, /, axes: Axes = None) -> Array:
    """Return a view whose axis `i` is axis `axes[i]` of `x`. By default they are reversed."""
    x = operands.as_array(x)
    if axes is None:
        return x.T
    order = operands.as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"axes don't match array: {axes} does not name all its {x.ndim} axes")
    return moving.permuted(x, order)


def reshape(
    x: ArrayLike, /, shape: Integers, order: str = "C", *, copy: bool | None = None
) -> Array:
    """Return `x` in `shape`, in which one length may be -1.

    The result is a view if the strides allow. `copy=True` forces a copy and `copy=False` forbids
    one. With `order="F"`, the first axis changes fastest.
    """
    if order == "A":
        name = "numpy.reshape with order='A'"
        return operands.as_array(dispatch.through_numpy(name, np.reshape, x, shape, order))
    x, lengths = operands.as_array(x), operands.as_integers(shape)
    if order == "C":
        return moving.reshaped(x, lengths, copy=copy)
    if order == "F":
        return moving.reshaped(x.T, lengths[::-1], copy=copy).T
    raise ValueError(f"order must be 'C', 'F' or 'A', not {order!r}")


def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Repeat each element along `axis`, or of the flattened array.

    `repeats` is one count, or one for each element. The shape depends on it, so it is evaluated.
    """
    node = operands.as_node(x)
    if axis is None or not node.ndim:
        node = movement.reshape(node, (node.size,))
    axis = normalize_axis_index(axis or 0, node.ndim)
    if type(repeats) is int or type(repeats) is Length:
        return wrap(_repeated(operands.snapshot(node), axis, repeats, each=True))
    counts = known(repeats, "repeat()")
    if counts.size and counts.dtype.kind not in "biu":
        raise TypeError(f"repeats must be integers, not {counts.dtype}")
    if counts.shape in ((), (1,)):
        return wrap(_repeated(operands.snapshot(node), axis, int(counts.item()), each=True))
    sources = np.repeat(np.arange(node.shape[axis]), counts.astype(np.int64))
    return wrap(node)[(slice(None),) * axis + (stored(sources),)]


def tile(x: ArrayLike, /, reps: Integers) -> Array:
    """Return copies of `x` side by side, as many along each trailing axis as `reps` says."""
    node, counts = operands.snapshot(operands.as_node(x)), operands.as_integers(reps)
    node = movement.reshape(node, (1,) * (len(counts) - node.ndim) + node.shape)
    for axis, count in enumerate(counts, node.ndim - len(counts)):
        node = _repeated(node, axis, count, each=False)
    return wrap(node)


def _repeated(node: Node, axis: int, count: int, *, each: bool) -> Node:
    """Repeat `each` element of an axis, or else the whole of it."""
    if count < 0:
        raise ValueError(f"cannot repeat a negative number of times ({count})")
    if count == 1:
        return node
    before, length, after = node.shape[:axis], node.shape[axis], node.shape[axis + 1 :]
    one, many = ((length, 1), (length, count)) if each else ((1, length), (count, length))
    node = movement.broadcast(movement.reshape(node, before + one + after), before + many + after)
    return movement.reshape(node, (*before, length * count, *after))


def roll(x: ArrayLike, /, shift: Integers, axis: Axes = None) -> Array:
    """Shift elements along `axis`, or the flattened array. Those that leave one end come round."""
    node = operands.as_node(x)
    shape = node.shape
    if axis is None:
        node, axis = movement.reshape(node, (node.size,)), 0
    is_lazy = isinstance(shift, Array) and not shift.ndim and shift.dtype.kind in "iu"
    shifts: tuple[Any, ...] = (shift,) if is_lazy else operands.as_integers(shift)
    axes = operands.as_integers(axis)
    (count,) = operands.common_shape((len(shifts),), (len(axes),))
    for i in range(count):
        along = normalize_axis_index(axes[i % len(axes)], node.ndim)
        node = _rolled(node, along, shifts[i % len(shifts)])
    return wrap(operands.snapshot(movement.reshape(node, shape)))


def _rolled(node: Node, axis: int, shift: int | Array) -> Node:
    length = node.shape[axis]
    if not length:
        return node
    if isinstance(shift, Array):
        sources = wrap(IOTA(length=length)) - wrap(cast(shift._node, INT64)) % length
        return wrap(node)[(slice(None),) * axis + (sources,)]._node
    cut = -shift % length
    parts = (span(cut, length), span(cut))
    return assembly.concat([movement.slice_axis(node, axis, part) for part in parts if part], axis)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Return a view of each slice of `x` along `axis`."""
    return tuple(moveaxis(x, axis, 0))

"""Views: chains of movements over a cell's value.

A view may end in one step that picks along its leading axes at run-time positions. Movements that
follow are put before that step: `a[:, k][2:5]` is `a.T[:, 2:5][k]`. So a read is one gather of the
elements that are shown, however the view was made.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lazyarr.ir.dtypes import DType, NDArray, Shape, c_strides, checked_shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import equivalent
from lazyarr.ir.length import length_of, part_of, span
from lazyarr.ir.node import Node, Op
from lazyarr.ir.trace import blaming, name_the_line, user_line
from lazyarr.lazy.concrete import value_of
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.movement import (
    BROADCAST,
    PERMUTE,
    RESHAPE,
    SLICE,
    broadcast,
    compose,
    region_shape,
    whole,
)
from lazyarr.ops.sources import constant
from lazyarr.ops.windows import WINDOW
from lazyarr.schedule.strided import after, reshaped_strides


@exact_equality
class ViewStep(NamedTuple):
    op: Op
    params: dict[str, Any]
    shape: Shape
    """The shape after the step."""


View = tuple[ViewStep, ...]
Lens = tuple[View, tuple[Any, ...], Shape]
"""A view, then basic indices that are not yet turned into its steps, and the shape that results.

Most views of a stored array are only handed to NumPy, which takes the indices as they are. In
place of an index, None reverses the axes.
"""


def through(lens: Lens, memory: NDArray) -> NDArray | None:
    """Return the view of `memory` that `lens` shows, or None if NumPy cannot make that now."""
    view, keys, _ = lens
    if view:
        if view[-1].op is GATHER:
            return None
        base, memory = memory, read_numpy(memory, view)
        if not np.may_share_memory(memory, base):  # a reshape of Fortran order copied it
            return None
    for key in keys:
        memory = memory.T if key is None else memory[key]
    return memory


def indexed(view: View, shape: Shape, key: tuple[Any, ...] | None) -> View:
    """Add the steps of a valid basic index to `view`, which has `shape`."""
    if key is None:
        axes = tuple(range(len(shape)))[::-1]
        return extended(view, ViewStep(PERMUTE, {"axes": axes}, shape[::-1])) if axes[1:] else view
    unnamed = len(shape) - sum(item is not None and item is not Ellipsis for item in key)
    region: list[range] = []
    result: list[int] = []
    for item in key if any(item is Ellipsis for item in key) else (*key, Ellipsis):
        if item is None:
            result.append(1)
        elif item is Ellipsis:
            result += shape[len(region) : len(region) + unnamed]
            region += whole(shape[len(region) : len(region) + unnamed])
        elif type(item) is slice:
            region.append(part_of(span(shape[len(region)]), item))
            result.append(length_of(region[-1]))
        else:
            position = part_of(span(shape[len(region)]), item)
            region.append(span(position, position + 1))
    sliced = region_shape(tuple(region))
    if sliced != shape or tuple(region) != whole(shape):
        view = extended(view, ViewStep(SLICE, {"region": tuple(region)}, sliced))
    if tuple(result) != sliced:
        view = extended(
            view, ViewStep(RESHAPE, {"shape": checked_shape(tuple(result))}, tuple(result))
        )
    return view


def split(view: View) -> tuple[View, tuple[Node, ...]]:
    """Return the movements of `view`, and the run-time positions that then index it."""
    if view and view[-1].op is GATHER:
        return view[:-1], view[-1].params["positions"]
    return view, ()


def extended(view: View, step: ViewStep) -> View:
    """Add a step, folded into a last one of its kind so that `x = x[1:]` in a loop stays cheap."""
    if view and view[-1].op is GATHER:
        picked = view[-1].params
        moved = extended(view[:-1], _with_leading_axes(step, picked["lengths"]))
        return (*moved, ViewStep(GATHER, picked, step.shape))
    if not view or view[-1].op is not step.op or step.op is WINDOW:
        return (*view, step)
    params, last = step.params, view[-1].params
    if step.op is SLICE:
        params = {"region": compose(last["region"], params["region"])}
    elif step.op is PERMUTE:
        params = {"axes": tuple(last["axes"][axis] for axis in params["axes"])}
    return (*view[:-1], ViewStep(step.op, params, step.shape))


def _with_leading_axes(step: ViewStep, lengths: Shape) -> ViewStep:
    op, params, shape = step
    count = len(lengths)
    if op is SLICE:
        params = {"region": whole(lengths) + params["region"]}
    elif op is PERMUTE:
        params = {"axes": (*range(count), *(axis + count for axis in params["axes"]))}
    elif op is WINDOW:
        params = params | {"axis": params["axis"] + count}
    else:
        params = {"shape": lengths + shape}
    return ViewStep(op, params, lengths + shape)


def at_positions(view: View, shape: Shape, positions: Sequence[Node]) -> View:
    """Index the leading axes of `view`, which has `shape`, by int64 scalars."""
    movements, earlier = split(view)
    lengths = view[-1].params["lengths"] if earlier else ()
    params = {
        "positions": (*earlier, *positions),
        "lengths": lengths + shape[: len(positions)],
        "origin": user_line(),
    }
    return (*movements, ViewStep(GATHER, params, shape[len(positions) :]))


def are_same(first: View, second: View) -> bool:
    """Return whether two views of one cell are known to show the same elements."""
    (movements, positions), (others, other_positions) = split(first), split(second)
    if movements != others or len(positions) != len(other_positions):
        return False
    return all(map(equivalent, positions, other_positions))


def read(node: Node, view: View) -> Node:
    origin = None
    for op, params, shape in view:
        if op is GATHER:
            with blaming(params["origin"]):
                return GATHER(node, *params["positions"])
        node = Node(op, (node,), params, shape, node.dtype, origin)
        origin = node.origin
    return node


def gathered(node: Node, view: View, indices: Sequence[Node]) -> Node:
    """Return `read(node, view)[indices]`, in one gather."""
    movements, positions = split(view)
    spread = [broadcast(position, indices[0].shape) for position in positions]
    return GATHER(read(node, movements), *spread, *indices)


def read_numpy(value: NDArray, view: View) -> NDArray:
    """Return a view of `value`, evaluating any positions.

    A position that is being traced counts as zero, which gives the right strides.
    """
    for op, params, _ in view:
        if op is not GATHER:
            value = op.numpy(value, **params)
            continue
        index: Any = (0 if p.trace else int(value_of(p, "indexing")) for p in params["positions"])
        try:
            value = value[(*index, ...)]
        except IndexError as error:
            name_the_line(error, params["origin"])
            raise
    return value


def resolved(view: View, action: str) -> View:
    """Return `view` with constants for positions, or say why `action` cannot have their values."""
    movements, positions = split(view)
    if not positions:
        return view
    known = tuple(constant(value_of(position, action), position.dtype) for position in positions)
    return (*movements, view[-1]._replace(params=view[-1].params | {"positions": known}))


def is_broadcast(view: View) -> bool:
    return any(step.op is BROADCAST for step in view)


def check_writable(view: View) -> None:
    if is_broadcast(view):
        raise ValueError("assignment destination is read-only: it is a broadcast view")


def phantom(shape: Shape, dtype: DType, strides: Shape | None, view: View) -> NDArray:
    """Return an array with the strides that NumPy's would have. No element may be touched."""
    strides = strides or tuple([stride * dtype.itemsize for stride in c_strides(shape)])
    movements, positions = split(view)
    base = as_strided(np.empty(1, dtype), shape, strides)
    first: Any = (0,) * len(positions)
    return read_numpy(base, movements)[(*first, ...)]


@exact_equality
class Placed(NamedTuple):
    """How an array would lie in memory, with strides in bytes."""

    shape: Shape
    strides: Shape
    itemsize: int

    def transposed(self, axes: Sequence[int] | None = None) -> "Placed":
        axes = range(len(self.shape))[::-1] if axes is None else axes
        shape, strides = (tuple([x[axis] for axis in axes]) for x in (self.shape, self.strides))
        return Placed(shape, strides, self.itemsize)

    @property
    def is_c_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, c_strides(self.shape))
        return not all(self.shape) or all(n == 1 or a == b * self.itemsize for n, a, b in axes)

    def can_reshape(self, shape: Shape) -> bool:
        return reshaped_strides(self.shape, self.strides, shape) is not None


def placed(shape: Shape, itemsize: int, strides: Shape | None, view: View) -> Placed:
    """Return how NumPy's view of an array with `strides` would lie."""
    strides = strides or tuple([stride * itemsize for stride in c_strides(shape)])
    for op, params, new in view:
        if op is GATHER:
            strides = strides[len(params["positions"]) :]
        else:
            found = after(op, params, shape, new, (0, strides))
            strides = found[1] if found else placed(new, itemsize, None, ()).strides
        shape = new
    return Placed(shape, strides, itemsize)


def can_reshape(shape: Shape, strides: Shape | None, view: View, new_shape: Shape) -> bool:
    """Return whether NumPy could reshape this view of an array with `strides` without a copy."""
    return (strides is None and not view) or placed(shape, 1, strides, view).can_reshape(new_shape)

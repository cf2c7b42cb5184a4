"""Views: chains of movements over a cell's value, read forwards and written backwards."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lazyarr.ir.dtypes import NDArray, Shape, c_strides
from lazyarr.ir.node import Node, Op
from lazyarr.ops.assembly import update
from lazyarr.ops.movement import (
    BROADCAST,
    PERMUTE,
    SLICE,
    Region,
    compose,
    inverse,
    permute,
    region_shape,
    reshape,
    whole,
)
from lazyarr.ops.windows import WINDOW


class Step(NamedTuple):
    op: Op
    params: dict[str, Any]
    shape: Shape
    """The shape after the step."""


View = tuple[Step, ...]


def extended(view: View, step: Step) -> View:
    """Add a step, folded into a last one of its kind so that `x = x[1:]` in a loop stays cheap."""
    if not view or view[-1].op is not step.op or step.op is WINDOW:
        return (*view, step)
    params, last = step.params, view[-1].params
    if step.op is SLICE:
        params = {"region": compose(last["region"], params["region"])}
    elif step.op is PERMUTE:
        params = {"axes": tuple(last["axes"][axis] for axis in params["axes"])}
    return (*view[:-1], Step(step.op, params, step.shape))


def read(node: Node, view: View) -> Node:
    origin = None
    for op, params, shape in view:
        node = Node(op, (node,), params, shape, node.dtype, origin)
        origin = node.origin
    return node


def read_numpy(value: NDArray, view: View) -> NDArray:
    for op, params, _ in view:
        value = op.numpy(value, **params)
    return value


def is_broadcast(view: View) -> bool:
    return any(step.op is BROADCAST for step in view)


def written(base: Node, view: View, value: Node) -> Node:
    """Return `base` with the elements that `view` shows replaced by `value`.

    The region is carried back through the chain, so that most writes are one update of `base`.
    """
    region = whole(value.shape)
    for depth in reversed(range(len(view))):
        op, params, shape = view[depth]
        before = view[depth - 1].shape if depth else base.shape
        if op is SLICE:
            region = compose(params["region"], region)
        elif op is PERMUTE:
            back = inverse(params["axes"])
            region, value = tuple(region[axis] for axis in back), permute(value, back)
        elif _without_ones(before) == _without_ones(shape):
            region = _with_other_unit_axes(region, shape, before)
            value = reshape(value, region_shape(region))
        else:
            value = reshape(update(read(base, view[: depth + 1]), value, region), before)
            region = whole(before)
    return update(base, value, region)


def _without_ones(shape: Shape) -> list[int]:
    return [length for length in shape if length != 1]


def _with_other_unit_axes(region: Region, shape: Shape, new_shape: Shape) -> Region:
    kept = (positions for positions, length in zip(region, shape) if length != 1)
    return tuple(range(1) if length == 1 else next(kept) for length in new_shape)


def can_reshape(shape: Shape, strides: Shape | None, view: View, new_shape: Shape) -> bool:
    """Return whether NumPy could reshape this view of an array with `strides` without a copy."""
    if strides is None and not view:
        return True
    # Only the strides matter: no element of this array is ever touched.
    phantom = as_strided(np.empty(1, np.int8), shape, strides or c_strides(shape))
    try:
        read_numpy(phantom, view).reshape(new_shape, copy=False)
    except ValueError:
        return False
    return True

"""A write through a view, carried back through its movements to be one write to the cell."""

import math
from collections.abc import Sequence
from typing import TypeVar

from lazyarr.api.arrays.views import View, read, split
from lazyarr.ir.dtypes import INT64, Shape, c_strides
from lazyarr.ir.graph import equivalent
from lazyarr.ir.length import RANGES, length_of, span
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import GATHER, SCATTER, update
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import (
    PERMUTE,
    SLICE,
    broadcast,
    compose,
    inverse,
    permute,
    region_shape,
    reshape,
    whole,
)
from lazyarr.ops.sources import IOTA, constant, full_like

_Index = Node | range
"""What is written along one axis: positions that are known at run time, or known now."""
_T = TypeVar("_T", bound=_Index)


def written(base: Node, view: View, value: Node) -> Node:
    """Return `base` with the elements that `view` shows replaced by `value`."""
    if split(view)[1]:
        return scattered(base, view, value, ())
    region = whole(value.shape)
    for depth in reversed(range(len(view))):
        op, params, shape = view[depth]
        before = view[depth - 1].shape if depth else base.shape
        if op is SLICE:
            region = compose(params["region"], region)
        elif op is PERMUTE:
            back = inverse(params["axes"])
            region, value = tuple(region[axis] for axis in back), permute(value, back)
        elif _differ_in_unit_axes(before, shape, region):
            region = _with_other_unit_axes(region, shape, before)
            value = reshape(value, region_shape(region))
        else:
            value = reshape(update(read(base, view[: depth + 1]), value, region), before)
            region = whole(before)
    return update(base, value, region)


def scattered(
    base: Node, view: View, value: Node, indices: Sequence[Node], combine: Elementwise | None = None
) -> Node:
    """Return `base` after `view[indices] = value`, where `indices` index the leading axes.

    With run-time positions in the view, the result is one scatter into `base` itself, so that it
    can be done in place: `a[1:, k] = v` becomes `scatter(a, v, 1 + iota, k)`.
    """
    whole_view, (view, positions) = view, split(view)
    if not positions:
        return written(base, view, SCATTER(read(base, view), value, *indices, combine=combine))
    is_masked = value.op is scalar.WHERE and not indices and combine is None
    if is_masked and equivalent(value.inputs[2], read(base, whole_view)):
        # Read with the scatter's own indices, the old elements are seen to need no store.
        target, mask, nodes = _as_scatter(base, view, positions, value.inputs[0], ())
        value = _as_scatter(base, view, positions, value.inputs[1], ())[1]
        value = scalar.WHERE(mask, value, GATHER(target, *nodes))
    else:
        target, value, nodes = _as_scatter(base, view, positions, value, indices)
    return reshape(SCATTER(target, value, *nodes, combine=combine), base.shape)


def _as_scatter(
    base: Node, view: View, positions: Sequence[Node], value: Node, indices: Sequence[Node]
) -> tuple[Node, Node, list[Node]]:
    """Return the array, the values and the indices of a scatter."""
    lead = indices[0].shape if indices else ()
    place: Sequence[_Index] = [*(broadcast(position, lead) for position in positions), *indices]
    place = [*place, *whole(value.shape[len(lead) :])]
    # From here on, `value` has the axes of the index nodes, and then one for each item of `place`.
    value = reshape(value, lead + _extents(place))
    target = base
    for depth in reversed(range(len(view))):
        op, params, shape = view[depth]
        before = view[depth - 1].shape if depth else base.shape
        if op is SLICE:
            place = list(map(_within, place, params["region"], before))
        elif op is PERMUTE:
            back = inverse(params["axes"])
            place = [place[axis] for axis in back]
            value = permute(value, [*range(len(lead)), *(len(lead) + axis for axis in back)])
        elif _differ_in_unit_axes(before, shape, place):
            place = _with_other_unit_axes(place, shape, before)
            value = reshape(value, lead + _extents(place))
        elif depth:
            nodes = _unravelled(_spread(place, lead), shape, before)
            place, lead = nodes, nodes[0].shape
            value = reshape(value, lead + _extents(place))
        else:
            target = reshape(base, shape)
    count = len(place)
    while place[count - 1] == span(target.shape[count - 1]):
        count -= 1
    nodes = _spread(place[:count], lead)
    return target, reshape(value, nodes[0].shape + target.shape[count:]), nodes


def _extents(place: Sequence[_Index]) -> Shape:
    return tuple(length_of(index) if isinstance(index, RANGES) else 1 for index in place)


def _without_ones(shape: Shape) -> list[int]:
    return [length for length in shape if length != 1]


def _differ_in_unit_axes(before: Shape, shape: Shape, place: Sequence[_Index]) -> bool:
    """Return whether a reshape only adds or drops axes of length 1, which `place` takes whole."""
    return _without_ones(before) == _without_ones(shape) and all(
        length != 1 or index == range(1) for index, length in zip(place, shape)
    )


def _with_other_unit_axes(
    place: Sequence[_T], shape: Shape, new_shape: Shape
) -> tuple[_T | range, ...]:
    kept = (index for index, length in zip(place, shape) if length != 1)
    return tuple(range(1) if length == 1 else next(kept) for length in new_shape)


def _counted_along(index: Node, positions: range) -> Node:
    """Return `positions[index]`, for an index from zero that is in range."""
    if positions.step != 1:
        index = scalar.MULTIPLY(index, positions.step)
    return scalar.ADD(index, positions.start) if positions.start else index


def _from_zero(index: Node, length: int) -> tuple[Node, Node]:
    """Return an index counted from the front, and whether it is in range."""
    index = scalar.WHERE(scalar.LESS(index, 0), scalar.ADD(index, length), index)
    return index, scalar.BITWISE_AND(scalar.LESS_EQUAL(0, index), scalar.LESS(index, length))


def _within(index: _Index, positions: range, length: int) -> _Index:
    """Return `positions[index]`, in an axis of `length`. An index out of range stays so."""
    if isinstance(index, RANGES):
        return compose((positions,), (index,))[0]
    if positions == span(length):
        return index
    index, is_valid = _from_zero(index, length_of(positions))
    return scalar.WHERE(is_valid, _counted_along(index, positions), length)


def _spread(place: Sequence[_Index], lead: Shape) -> list[Node]:
    """Return index nodes of one shape: `lead`, and an axis for each range of several positions."""
    shape = (*lead, *_without_ones(_extents(place)))
    nodes, axis = [], len(lead)
    for index in place:
        if isinstance(index, Node):
            node = reshape(index, lead + (1,) * (len(shape) - len(lead)))
        elif length_of(index) == 1:
            node = constant(index[0], INT64)
        else:
            axis += 1
            node = _counted_along(IOTA(length=length_of(index)), index)
            node = reshape(node, (length_of(index),) + (1,) * (len(shape) - axis))
        nodes.append(broadcast(node, shape))
    return nodes


def _unravelled(indices: Sequence[Node], shape: Shape, new_shape: Shape) -> list[Node]:
    """Return the indices of the same elements in `new_shape`. One out of range stays so."""
    flat = full_like(indices[0], 0)
    checks = []
    for given, length, stride in zip(indices, shape, c_strides(shape)):
        index, is_valid = _from_zero(given, length)
        flat = scalar.ADD(flat, scalar.MULTIPLY(index, stride))
        checks.append(is_valid)
    for is_valid in checks:
        flat = scalar.WHERE(is_valid, flat, math.prod(shape))
    first, *rest = (scalar.FLOOR_DIVIDE(flat, stride) for stride in c_strides(new_shape))
    return [first, *map(scalar.REMAINDER, rest, new_shape[1:])]

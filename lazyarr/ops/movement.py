"""Primitives that only change which element an index means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.affine import ZERO, Index, counters, reshaped, within
from lazyarr.ir.dtypes import Shape, checked_shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import length_of, part_of, span
from lazyarr.ir.node import Fact, Node, Op
from lazyarr.ops.sources import CONSTANT, constant

Region = tuple[range, ...]
"""For each axis, the positions that are selected."""


@dataclass(eq=False, repr=False, kw_only=True)
class Movement(Op):
    """A primitive whose result is a view of its one input."""

    index: Callable[..., Index | None]
    """`(out, extents, x)` gives the index into `x` of the result's element at the index `out`,
    whose variables count up to `extents`. It gives None if that would take a division."""
    resized: Callable[..., dict[str, Any]] | None = None
    """`(new_shape)` gives the params that make a box of the result, of that shape, from the least
    box of `x` that holds its elements. A reshape has none, since it turns boxes into other sets."""
    generated: Fact = True
    exact: Fact = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.jvp = lambda tangents, out, x, **params: out.with_inputs(tangents)
        self.work = lambda x, **params: 0


@exact_equality
class Patch(NamedTuple):
    """A cotangent that is zero outside `region`."""

    value: Node
    region: Region


def whole(shape: Shape) -> Region:
    return tuple(map(span, shape))


def region_shape(region: Region) -> Shape:
    return tuple(map(length_of, region))


def as_slice(positions: range) -> slice:
    if not positions:
        return slice(0, 0)
    return slice(positions.start, positions.stop if positions.stop >= 0 else None, positions.step)


def as_index(region: Region) -> tuple[slice | EllipsisType, ...]:
    """Return the NumPy index that gives `region` as a view."""
    return (*map(as_slice, region), ...)


def compose(outer: Region, inner: Region) -> Region:
    """Return the region that selecting `outer`, then `inner` from that, selects."""
    return tuple(part_of(first, as_slice(second)) for first, second in zip(outer, inner))


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def long_axes(shape: Shape) -> list[int]:
    """Return the lengths that are not one."""
    return [length for length in shape if length != 1]


def _tight(positions: range, count: int) -> range:
    """Return `count` positions with the step of `positions`, of which the lowest is zero."""
    return span((count - 1) * abs(positions.step) + 1)[:: positions.step]


def _sum_stretched(cotangent: Node, linear: Sequence[bool], x: Node, *, shape: Shape) -> list[Node]:
    from lazyarr.ops.reductions import reduce  # which is built on this module

    stretched = [axis for axis, length in enumerate(shape) if length != x.shape[axis]]
    return [reduce(cotangent, stretched, keepdims=True)]


RESHAPE = Movement(
    name="reshape",
    infer=lambda x, *, shape: (shape, x.dtype),
    numpy=lambda x, *, shape: x.reshape(shape),
    index=lambda out, extents, x, *, shape: reshaped(out, shape, x.shape, extents),
    transpose=lambda cotangent, linear, x, *, shape: [reshape(cotangent, x.shape)],
    batch=lambda batched, x, *, shape: reshape(x, (x.shape[0], *shape)),
)

PERMUTE = Movement(
    name="permute",
    infer=lambda x, *, axes: (tuple(x.shape[axis] for axis in axes), x.dtype),
    numpy=lambda x, *, axes: x.transpose(axes),
    index=lambda out, extents, x, *, axes: tuple([out[axis] for axis in inverse(axes)]),
    resized=lambda new_shape, *, axes: {"axes": axes},
    transpose=lambda cotangent, linear, x, *, axes: [permute(cotangent, inverse(axes))],
    batch=lambda batched, x, *, axes: permute(x, (0, *(axis + 1 for axis in axes))),
)

# Stretches axes of length one. It adds no axis.
BROADCAST = Movement(
    name="broadcast",
    infer=lambda x, *, shape: (shape, x.dtype),
    numpy=lambda x, *, shape: np.broadcast_to(x, shape),
    index=lambda out, extents, x, *, shape: tuple(
        [ZERO if length == 1 else position for position, length in zip(out, x.shape)]
    ),
    resized=lambda new_shape, *, shape: {"shape": new_shape},
    transpose=_sum_stretched,
    batch=lambda batched, x, *, shape: broadcast(x, (x.shape[0], *shape)),
)

SLICE = Movement(
    name="slice",
    infer=lambda x, *, region: (region_shape(region), x.dtype),
    numpy=lambda x, *, region: x[as_index(region)],
    index=lambda out, extents, x, *, region: within(out, region),
    resized=lambda new_shape, *, region: {"region": tuple(map(_tight, region, new_shape))},
    transpose=lambda cotangent, linear, x, *, region: [Patch(cotangent, region)],
    batch=lambda batched, x, *, region: select(x, (span(x.shape[0]), *region)),
)


def reshape(x: Node, shape: Shape) -> Node:
    return x if shape == x.shape else RESHAPE(x, shape=checked_shape(shape))


def permute(x: Node, axes: Sequence[int]) -> Node:
    return x if list(axes) == list(range(x.ndim)) else PERMUTE(x, axes=tuple(axes))


def move_axis(x: Node, source: int, destination: int) -> Node:
    axes = [axis for axis in range(x.ndim) if axis != source]
    axes.insert(destination, source)
    return permute(x, axes)


def broadcast(x: Node, shape: Shape) -> Node:
    """Broadcast `x` to `shape` by NumPy's rules."""
    if x.shape == shape:
        return x
    padded = (1,) * (len(shape) - x.ndim) + x.shape
    if len(padded) > len(shape) or any(old not in (1, new) for old, new in zip(padded, shape)):
        raise ValueError(f"could not broadcast input array from shape {x.shape} into shape {shape}")
    if x.op is CONSTANT:
        return constant(x.params["value"], x.dtype, checked_shape(shape))
    x = reshape(x, padded)
    return x if padded == shape else BROADCAST(x, shape=checked_shape(shape))


def all_batched(batched: Sequence[bool], inputs: Sequence[Node]) -> list[Node]:
    """Return the inputs of a batch rule, with the batch axis added to those that lack it."""
    size = inputs[list(batched).index(True)].shape[0]
    return [x if has else broadcast(x, (size, *x.shape)) for x, has in zip(inputs, batched)]


def flip(x: Node, axis: int) -> Node:
    return slice_axis(x, axis, span(x.shape[axis])[::-1])


def select(x: Node, region: Region) -> Node:
    return x if region == whole(x.shape) else SLICE(x, region=region)


def along(shape: Shape, axis: int, positions: range) -> Region:
    """Return the region with `positions` on one axis and everything on the others."""
    return (*whole(shape[:axis]), positions, *whole(shape[axis + 1 :]))


def slice_axis(x: Node, axis: int, positions: range) -> Node:
    return select(x, along(x.shape, axis, positions))


def through(movement: Node, index: Index, extents: Sequence[int]) -> Index | None:
    """Return where `movement` reads its input, or None if that takes a division."""
    op = movement.op
    assert isinstance(op, Movement)
    return op.index(index, extents, movement.inputs[0], **movement.params)


def index_map(movement: Node) -> Index:
    """Return where any movement but a reshape reads, with a variable for each axis of its result.

    For `x[::2, 5:]` that is `(2 i, j + 5)`.
    """
    index = through(movement, counters(movement.ndim), movement.shape)
    assert index is not None
    return index


def viewed(node: Node) -> Node:
    """Return the node that `node` is a view of, or `node`."""
    while isinstance(node.op, Movement):
        node = node.inputs[0]
    return node

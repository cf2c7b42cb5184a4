"""The primitive behind sliding windows: overlapping views of one axis."""

from collections.abc import Sequence

from numpy.lib.stride_tricks import sliding_window_view

from lazyarr.ir.affine import Index, dot
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.node import Node, Op
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.elementwise import ADD
from lazyarr.ops.movement import Movement, broadcast, move_axis, reshape
from lazyarr.ops.sources import IOTA, full_like


def windowed_shape(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], shape[axis] - length + 1, *shape[axis + 1 :], length)


def _index(out: Index, extents: Sequence[int], x: Node, *, axis: int, length: int) -> Index:
    return (*out[:axis], dot((out[axis], out[-1]), (1, 1)), *out[axis + 1 : -1])


def _positions(x: Node, axis: int, length: int) -> Node:
    shape = (x.shape[axis] - length + 1, length)
    starts = reshape(IOTA(length=shape[0]), (shape[0], 1))
    return ADD(broadcast(starts, shape), broadcast(IOTA(length=length), shape))


def _transpose(
    cotangent: Node, linear: Sequence[bool], x: Node, *, axis: int, length: int
) -> list[Node]:
    values = move_axis(move_axis(cotangent, axis, 0), x.ndim, 1)
    zeros = move_axis(full_like(x, 0), axis, 0)
    return [move_axis(SCATTER(zeros, values, _positions(x, axis, length), combine=ADD), 0, axis)]


# Element [..., i, ..., k] is x[..., i + k, ...], for k below `length`.
WINDOW: Op = Movement(
    name="window",
    infer=lambda x, *, axis, length: (windowed_shape(x.shape, axis, length), x.dtype),
    numpy=lambda x, *, axis, length: sliding_window_view(x, length, axis),
    index=_index,
    resized=lambda new_shape, *, axis, length: {"axis": axis, "length": new_shape[-1]},
    transpose=_transpose,
    batch=lambda batched, x, *, axis, length: WINDOW(x, axis=axis + 1, length=length),
)

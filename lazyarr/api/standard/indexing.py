"""Functions that pick elements by their positions."""

from __future__ import annotations

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.standard.arguments import Out, deliver_exactly, positions
from lazyarr.ir.dtypes import INT64
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import reshape


def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: int | None = None,
    out: Out = None,
    mode: str = "raise",
) -> Array:
    """Return the slices at `indices` along `axis`, or those elements of the flattened array.

    An index out of range raises `IndexError` at evaluation, unless `mode` is "wrap" or "clip".
    """
    node, index = operands.as_node(x), operands.as_node(indices)
    if axis is None or not node.ndim:
        node = reshape(node, (node.size,))
    axis = normalize_axis_index(axis or 0, node.ndim)
    if index.dtype.kind not in "biu" and index.size:
        raise TypeError(f"indices must be integers, not {index.dtype}")
    index, length = cast(index, INT64), node.shape[axis]
    if mode == "wrap":
        index = scalar.REMAINDER(index, length)
    elif mode == "clip":
        index = scalar.MINIMUM(scalar.MAXIMUM(index, 0), length - 1)
    elif mode != "raise":
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    key = indices if type(indices) is int and mode == "raise" else wrap(index)
    taken = wrap(node)[(slice(None),) * axis + (key,)]
    return deliver_exactly(result(operands.snapshot(taken._node)), out)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int | None = -1) -> Array:
    """Return, from each line of `x` along `axis`, the elements that a line of `indices` names."""
    x, indices = operands.as_array(x), operands.as_array(indices)
    if axis is None:
        x, axis = moving.reshaped(x, (x.size,)), 0
    axis = normalize_axis_index(axis, x.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    if indices.ndim != x.ndim:
        raise ValueError(f"indices must have the {x.ndim} axes of the array, not {indices.ndim}")
    key = [
        wrap(positions((length,) + (1,) * (x.ndim - other - 1), 0, INT64))
        for other, length in enumerate(x.shape)
    ]
    key[axis] = indices
    return x[tuple(key)]

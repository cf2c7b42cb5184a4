"""Functions that pick elements by their positions."""

from __future__ import annotations

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.standard.arguments import Out, deliver_exactly, positions
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.node import Node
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
    x, key = operands.as_array(x), operands.as_array(indices)
    if axis is None or not x.ndim:
        x = wrap(reshape(x._node, (x.size,)))
    axis = normalize_axis_index(axis or 0, x.ndim)
    if key.dtype.kind not in "biu" and key.size:
        raise TypeError(f"indices must be integers, not {key.dtype}")
    if mode != "raise" or key.dtype != INT64 or not key.ndim:
        key = wrap(_within(cast(key._node, INT64), x.shape[axis], mode))
    is_constant = type(indices) is int and mode == "raise"
    taken = x[(slice(None),) * axis + (indices if is_constant else key,)]
    if not key.ndim:  # one position gives a view
        taken = result(operands.snapshot(taken._node))
    return deliver_exactly(taken, out)


def _within(index: Node, length: int, mode: str) -> Node:
    if mode == "wrap":
        return scalar.REMAINDER(index, length)
    if mode == "clip":
        return scalar.MINIMUM(scalar.MAXIMUM(index, 0), length - 1)
    if mode != "raise":
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return index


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

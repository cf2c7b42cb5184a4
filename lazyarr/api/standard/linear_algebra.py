"""The products of the main namespace."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from lazyarr.api.arrays import arithmetic, operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.standard.arguments import Integers, Out, deliver_exactly
from lazyarr.ops.elementwise import CONJ, MULTIPLY
from lazyarr.ops.movement import broadcast, move_axis, permute, reshape
from lazyarr.ops.reductions import MATMUL, reduce


def matmul(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> Array:
    """Return the matrix product `x1 @ x2`, broadcast over the leading axes."""
    return deliver_exactly(arithmetic.matmul(x1, x2), out, "same_kind")


def matrix_transpose(x: ArrayLike, /) -> Array:
    """Return a view with the last two axes swapped."""
    return operands.as_array(x).mT


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[Integers] = 2) -> Array:
    """Return the sum of products over pairs of axes.

    `axes` lists those of `x1` and of `x2`, or is a count: the last of `x1` and the first of `x2`.
    """
    a, b = operands.promoted(operands.as_array(x1), operands.as_array(x2))
    if not isinstance(axes, Iterable):
        count = operator.index(axes)
        axes = (range(-count, 0), range(count))
    left, right = axes
    summed_a, summed_b = operands.as_axes(left, a.ndim), operands.as_axes(right, b.ndim)
    inner = [a.shape[axis] for axis in summed_a]
    if inner != [b.shape[axis] for axis in summed_b]:
        raise ValueError(
            f"shape-mismatch for sum: axes {summed_a} of {a.shape} and {summed_b} of {b.shape}"
        )
    a = permute(a, [*(axis for axis in range(a.ndim) if axis not in summed_a), *summed_a])
    b = permute(b, [*summed_b, *(axis for axis in range(b.ndim) if axis not in summed_b)])
    rows, columns, depth = a.shape[: a.ndim - len(inner)], b.shape[len(inner) :], math.prod(inner)
    product = MATMUL(reshape(a, (math.prod(rows), depth)), reshape(b, (depth, math.prod(columns))))
    return wrap(reshape(product, rows + columns))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, *, axis: int = -1) -> Array:
    """Return the dot products of the vectors along `axis`, with those of `x1` conjugated."""
    a, b = (
        move_axis(node, normalize_axis_index(axis, node.ndim), node.ndim - 1)
        for node in operands.promoted(x1, x2)
    )
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    shape = operands.common_shape(a.shape, b.shape)
    products = MULTIPLY(
        broadcast(CONJ(a) if a.dtype.kind == "c" else a, shape), broadcast(b, shape)
    )
    return deliver_exactly(result(reduce(products, [len(shape) - 1])), out, "same_kind")

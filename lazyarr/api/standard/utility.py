"""Tests of truth along axes, and differences."""

from __future__ import annotations

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.standard.arguments import Axes, Out
from lazyarr.api.standard.manipulation import concat
from lazyarr.api.standard.reducing import fold
from lazyarr.ir.dtypes import BOOL
from lazyarr.ir.length import span
from lazyarr.ops.elementwise import BITWISE_AND, BITWISE_OR, NOT_EQUAL, SUBTRACT
from lazyarr.ops.movement import slice_axis


def all(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Return whether every element along `axis`, or in the whole array, is true."""
    return fold(BITWISE_AND, x, axis, BOOL, out, keepdims, where=where)


def any(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Return whether some element along `axis`, or in the whole array, is true."""
    return fold(BITWISE_OR, x, axis, BOOL, out, keepdims, where=where)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Return the differences of neighbours along `axis`, taken `n` times.

    `prepend` and `append` are joined to the ends of `x` first.
    """
    x = operands.as_array(x if n else operands.for_viewing(x))
    if n < 0:
        raise ValueError(f"the order of a difference must not be negative, but is {n}")
    axis = normalize_axis_index(axis, x.ndim)
    if prepend is not None or append is not None:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [operands.as_array(part) for part in (prepend, x, append) if part is not None]
        x = concat([part if part.ndim else moving.broadcasted(part, edge) for part in parts], axis)
    if not n:
        return x
    node = x._node
    differ = NOT_EQUAL if node.dtype == BOOL else SUBTRACT
    for _ in range(min(n, node.shape[axis])):
        line = span(node.shape[axis])
        node = differ(slice_axis(node, axis, line[1:]), slice_axis(node, axis, line[:-1]))
    return wrap(node)

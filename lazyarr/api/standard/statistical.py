"""Sums, extremes and moments. Each reduces along `axis`, or over the whole array."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.standard.arguments import Axes, Out, deliver_exactly
from lazyarr.api.standard.reducing import fold, folding_dtype, reduced_axes, running
from lazyarr.ir.dtypes import BOOL, FLOAT64, INT64, as_dtype, real_dtype
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.movement import broadcast
from lazyarr.ops.reductions import identity, reduce
from lazyarr.ops.sources import constant

_PARTS = (scalar.REAL, scalar.IMAG)


def sum(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Return the sum. Unless `dtype` is given, integers and booleans are added in 64 bits."""
    return fold(scalar.ADD, x, axis, dtype, out, keepdims, initial, where)


def prod(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Return the product. Unless `dtype` is given, integers are multiplied in 64 bits."""
    return fold(scalar.MULTIPLY, x, axis, dtype, out, keepdims, initial, where)


def max(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Return the largest element, or NaN if there is one."""
    return fold(scalar.MAXIMUM, x, axis, None, out, keepdims, initial, where)


def min(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Return the smallest element, or NaN if there is one."""
    return fold(scalar.MINIMUM, x, axis, None, out, keepdims, initial, where)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    include_initial: bool = False,
) -> Array:
    """Return the running sums along `axis`, starting with a zero if `include_initial`."""
    return deliver_exactly(_cumulative(scalar.ADD, x, axis, dtype, out, include_initial), out)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    include_initial: bool = False,
) -> Array:
    """Return the running products along `axis`, starting with a one if `include_initial`."""
    return deliver_exactly(_cumulative(scalar.MULTIPLY, x, axis, dtype, out, include_initial), out)


def mean(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Return the arithmetic mean, which is NaN for no elements."""
    node, axes, mask = _sample(x, axis, dtype, where)
    node = _widened(node, dtype, out)
    return deliver_exactly(result(_average(node, axes, mask, keepdims)), out)


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float = 0.0,
) -> Array:
    """Return the variance: the sum of squared deviations, divided by `N - correction`.

    NumPy calls the correction `ddof`. If the divisor is not positive, the result is NaN.
    """
    node, axes, mask = _sample(x, axis, dtype, where)
    squares = _widened(_squared_deviations(node, axes, mask, mean), dtype, out)
    node = _average(squares, axes, mask, keepdims, _correction(ddof, correction))
    return deliver_exactly(result(node), out)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float = 0.0,
) -> Array:
    """Return the standard deviation, which is the square root of `var`."""
    node, axes, mask = _sample(x, axis, dtype, where)
    squares = _widened(_squared_deviations(node, axes, mask, mean), dtype, out)
    node = _average(squares, axes, mask, keepdims, _correction(ddof, correction))
    return deliver_exactly(result(cast(scalar.ROOT_OF_SQUARES(_inexact(node)), node.dtype)), out)


def _cumulative(
    combine: Elementwise, x: Any, axis: int | None, dtype: Any, out: Out, include_initial: bool
) -> Array:
    node = running(combine, x, axis, dtype, out)
    if include_initial:
        axis = node.params["axis"]
        edge = (*node.shape[:axis], 1, *node.shape[axis + 1 :])
        node = concat([constant(identity(combine, node.dtype), node.dtype, edge), node], axis)
    return wrap(node)


def _inexact(node: Node) -> Node:
    return node if node.dtype.kind in "fc" else cast(node, FLOAT64)


def _sample(
    x: Any, axis: Axes, dtype: Any, where: Any
) -> tuple[Node, tuple[int, ...], Node | None]:
    """Return the values to average, the axes, and the mask of those that count."""
    node = operands.as_node(x)
    node = _inexact(node) if dtype is None else cast(node, as_dtype(dtype))
    mask = None if where is True else broadcast(operands.as_node(where, BOOL), node.shape)
    return node, reduced_axes(axis, node.ndim), mask


def _widened(node: Node, dtype: Any, out: Out) -> Node:
    """Return `node` in the dtype that its sum has on the way to `out`."""
    if out is None or dtype is not None:
        return node
    return cast(node, folding_dtype(wrap(node), None, out))


def _correction(ddof: float, correction: float) -> float:
    if ddof and correction:
        raise ValueError("ddof and correction are one argument: pass only one of them")
    return float(ddof or correction)


def _average(
    node: Node, axes: tuple[int, ...], mask: Node | None, keepdims: bool, correction: float = 0
) -> Node:
    """Return the sum divided by the count less `correction`."""
    total = reduce(node if mask is None else scalar.WHERE(mask, node, 0), axes, keepdims=keepdims)
    quotient = _inexact(total)
    real = real_dtype(quotient.dtype)
    if mask is None:
        count: Any = math.prod([node.shape[axis] for axis in axes])
        count -= int(correction) if float(correction).is_integer() else correction
        divisor = constant(count if count > 0 else math.nan, real, total.shape)
    else:
        counts = cast(reduce(cast(mask, INT64), axes, keepdims=keepdims), real)
        counts = scalar.SUBTRACT(counts, correction)
        divisor = scalar.WHERE(scalar.LESS(0, counts), counts, math.nan)
    if total.dtype.kind != "c":
        return cast(scalar.DIVIDE(quotient, divisor), total.dtype)
    # Part by part, so that a NaN or an infinity in one does not spread to the other.
    return scalar.COMPLEX(*(scalar.DIVIDE(part(total), divisor) for part in _PARTS))


def _squared_deviations(node: Node, axes: tuple[int, ...], mask: Node | None, mean: Any) -> Node:
    if mean is None:
        centre = _average(node, axes, mask, True)
    else:
        node, centre = operands.promoted(wrap(node), mean)
    deviation = scalar.SUBTRACT(node, broadcast(centre, node.shape))
    if node.dtype.kind != "c":
        return scalar.MULTIPLY(deviation, deviation)
    real, imag = (part(deviation) for part in _PARTS)
    return scalar.ADD(scalar.MULTIPLY(real, real), scalar.MULTIPLY(imag, imag))

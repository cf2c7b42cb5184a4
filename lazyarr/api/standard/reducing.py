"""Reductions and running totals with NumPy's arguments, for the chapters that have them."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result
from lazyarr.api.standard.arguments import Axes, Out, deliver_exactly
from lazyarr.ir.dtypes import BOOL, INT64, UINT64, as_dtype
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import ADD, MAXIMUM, MINIMUM, MULTIPLY, WHERE, Elementwise, cast
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.reductions import CUMULATIVE, identity, reduce
from lazyarr.ops.sources import constant

_WIDENED = {"b": INT64, "i": INT64, "u": UINT64}


def _accumulated(combine: Elementwise, x: Any, dtype: Any) -> Node:
    """Return `x` in the dtype that NumPy would fold it in."""
    node = operands.as_node(x)
    if dtype is not None:
        node = cast(node, as_dtype(dtype))
    elif combine is ADD or combine is MULTIPLY:
        node = cast(node, _WIDENED.get(node.dtype.kind, node.dtype))
    if combine.name.startswith("bitwise") and node.dtype.kind in "fc":
        raise TypeError(f"{combine.name} is not defined for {node.dtype}")
    return node


def reduced_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    if type(axis) is not int:
        return operands.as_axes(axis, ndim)
    # NumPy lets a 0-d array be reduced along its first or last axis.
    return () if not ndim and axis in (0, -1) else (normalize_axis_index(axis, ndim),)


def fold(
    combine: Elementwise,
    x: Any,
    axis: Axes,
    dtype: Any = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Reduce `x` as `ufunc.reduce` does."""
    node = _accumulated(combine, x, folding_dtype(x, dtype, out))
    axes = reduced_axes(axis, node.ndim)
    if where is not True:
        if initial is None and combine in (MAXIMUM, MINIMUM):
            raise ValueError(f"{combine.name} has no identity: with `where`, pass `initial` too")
        mask = broadcast(operands.as_node(where, BOOL), node.shape)
        node = WHERE(mask, node, identity(combine, node.dtype))
    if initial is not None and any(node.shape[axis] == 0 for axis in axes):
        padded = tuple(1 if axis in axes else n for axis, n in enumerate(node.shape))
        node = constant(identity(combine, node.dtype), node.dtype, padded)
    node = reduce(node, axes, combine, keepdims=keepdims) if axes else operands.snapshot(node)
    if initial is not None:
        node = combine(broadcast(operands.as_node(initial, node.dtype), node.shape), node)
    return deliver_exactly(result(node), out)


def folding_dtype(x: Any, dtype: Any, out: Out) -> Any:
    """Without a `dtype`, NumPy folds in one that holds both the operand and `out`."""
    target: Any = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if dtype is not None or not hasattr(target, "dtype"):
        return dtype
    return np.result_type(operands.as_array(x).dtype, target.dtype)


def running(
    combine: Elementwise, x: Any, axis: int | None, dtype: Any = None, out: Out = None
) -> Node:
    """Return the partial results of a fold. Only an array of one axis needs no `axis`."""
    node = _accumulated(combine, x, folding_dtype(x, dtype, out))
    node = reshape(node, node.shape or (1,))
    if axis is None and node.ndim > 1:
        raise ValueError("for arrays with more than one dimension, `axis` is required")
    return CUMULATIVE(node, combine=combine, axis=normalize_axis_index(axis or 0, node.ndim))

"""Sorting, and searching in sorted arrays."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import SUBTRACT, cast
from lazyarr.ops.movement import flip, move_axis, reshape
from lazyarr.ops.sorting import ARGSORT, SEARCHSORTED, SORT

_KIND_IS_STABLE = {"quicksort": False, "heapsort": False, "mergesort": True, "stable": True}


def _is_stable(stable: bool | None, kind: str | None, order: None) -> bool:
    if order is not None:
        raise ValueError("cannot specify order: lazyarr arrays have no fields")
    if kind is None:
        return stable is None or bool(stable)
    if kind not in _KIND_IS_STABLE:
        raise ValueError(f"sort kind must be one of {', '.join(_KIND_IS_STABLE)}, not {kind!r}")
    return _KIND_IS_STABLE[kind]


def _rows(x: Node, axis: int | None) -> tuple[Node, int]:
    """Return `x` with the axis to sort last, and where that axis belongs."""
    if axis is None:
        return reshape(x, (x.size,)), 0
    axis = normalize_axis_index(axis, x.ndim)
    return move_axis(x, axis, x.ndim - 1), axis


def _reversed(rows: Node) -> Node:
    return flip(rows, rows.ndim - 1)


def sort(
    x: Array,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """Return `x` sorted along `axis`, or flattened and sorted if that is None. NaN is largest."""
    rows, axis = _rows(operands.as_node(x), axis)
    stable = _is_stable(stable, kind, order)
    if descending:  # reversed twice, so that equal values keep their order
        rows = _reversed(SORT(_reversed(rows), stable=stable))
    else:
        rows = SORT(rows, stable=stable)
    return wrap(move_axis(rows, rows.ndim - 1, axis))


def argsort(
    x: Array,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """Return the indices that sort `x` along `axis`. `stable=False` is faster."""
    node = operands.as_node(x)
    rows, axis = _rows(reshape(node, node.shape or (1,)), axis)
    stable = _is_stable(stable, kind, order)
    if descending:
        backwards = _reversed(ARGSORT(_reversed(rows), stable=stable))
        indices = SUBTRACT(rows.shape[-1] - 1, backwards)
    else:
        indices = ARGSORT(rows, stable=stable)
    return wrap(move_axis(indices, rows.ndim - 1, axis))


def searchsorted(
    x1: Array, x2: Array | float, /, side: str = "left", sorter: Array | None = None
) -> Array:
    """Return where to insert `x2` to keep the vector `x1`, or `x1[sorter]`, in ascending order."""
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right', not {side!r}")
    x1 = operands.as_array(x1)
    if x1.ndim != 1:
        raise ValueError(f"searchsorted searches a vector, not an array of shape {x1.shape}")
    # A Python number keeps its own precision here, unless it is an integer among integers.
    sought: Any = wrap(operands.as_node(x2)) if type(x2) is not int else x2
    if type(x2) is int and x1.dtype.kind in "iu":
        limits = np.iinfo(x1.dtype)
        if not limits.min <= x2 <= limits.max:  # it lies beyond every element
            sought, side = (limits.min, "left") if x2 < 0 else (limits.max, "right")
    elif type(x2) is int:
        sought = np.float64(x2)
    table, values = operands.promoted(x1, sought)
    if sorter is not None:
        indices = operands.as_node(sorter)
        if indices.dtype.kind not in "iu":
            raise TypeError(f"sorter must only contain integers, not {indices.dtype}")
        if indices.shape != table.shape:
            raise ValueError(f"sorter must have shape {table.shape}, not {indices.shape}")
        table = GATHER(table, cast(indices, INT64))
    return result(SEARCHSORTED(table, values, side=side))

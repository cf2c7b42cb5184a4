"""Partitions in NumPy's own order, for code that calls NumPy. Those under our name sort."""

from typing import Any

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.arrays.operands import as_integers
from lazyarr.api.numpy.quantiles import partition_axis
from lazyarr.ir.node import Op
from lazyarr.ops.movement import move_axis
from lazyarr.ops.order_statistics import ARGPARTITION, PARTITION


def _along(op: Op, a: Any, kth: Any, axis: int | None) -> Array:
    x, axis = partition_axis(a, kth, axis)
    last = x.ndim - 1
    return wrap(move_axis(op(move_axis(x._node, axis, last), kth=as_integers(kth)), last, axis))


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    return _along(PARTITION, a, kth, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    return _along(ARGPARTITION, a, kth, axis)

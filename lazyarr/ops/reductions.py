"""Primitives that fold an axis: reduce, cumulative and matmul. Each keeps its operand's dtype."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.elementwise import ADD, BITWISE_AND, MAXIMUM, MINIMUM, MULTIPLY, Elementwise
from lazyarr.ops.movement import reshape


def identity(combine: Elementwise, dtype: DType) -> Any:
    """Return the value that a fold with `combine` starts from."""
    if combine is MULTIPLY:
        return dtype.type(1)
    if combine is BITWISE_AND:
        return ~dtype.type(0)
    if combine not in (MAXIMUM, MINIMUM):
        return dtype.type(0)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if combine is MAXIMUM else np.iinfo(dtype).max)
    if dtype.kind == "b":
        return np.bool_(combine is MINIMUM)
    bound = -math.inf if combine is MAXIMUM else math.inf
    return dtype.type(complex(bound, bound) if dtype.kind == "c" else bound)


def _reduce_spec(x: Node, *, combine: Elementwise, axes: tuple[int, ...]) -> Spec:
    if combine in (MAXIMUM, MINIMUM) and any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"zero-size array to reduction operation {combine.name} which has no identity"
        )
    return Spec(tuple(n for axis, n in enumerate(x.shape) if axis not in axes), x.dtype)


def _reduce(x: NDArray, *, combine: Elementwise, axes: tuple[int, ...]) -> Any:
    assert combine.ufunc is not None
    return combine.ufunc.reduce(x, axis=axes, dtype=x.dtype)


def _cumulative(x: NDArray, *, combine: Elementwise, axis: int) -> Any:
    assert combine.ufunc is not None
    return combine.ufunc.accumulate(x, axis=axis, dtype=x.dtype)


# `combine` is ADD, MULTIPLY, MAXIMUM, MINIMUM, BITWISE_AND, BITWISE_OR or BITWISE_XOR. The sorted
# `axes` are dropped. Elements may be combined in any order.
REDUCE = Op(name="reduce", infer=_reduce_spec, numpy=_reduce)

# Inclusive, and strictly in order. `combine` is as for REDUCE.
CUMULATIVE = Op(name="cumulative", infer=lambda x, *, combine, axis: x.spec, numpy=_cumulative)

# (..., m, k) by (..., k, n), with equal leading axes.
MATMUL = Op(
    name="matmul",
    infer=lambda a, b: ((*a.shape[:-1], b.shape[-1]), a.dtype),
    numpy=np.matmul,
    work=lambda a, b: a.size * b.shape[-1] // 16 + a.size + b.size,
)


def reduce(
    x: Node, axes: Iterable[int], combine: Elementwise = ADD, *, keepdims: bool = False
) -> Node:
    axes = tuple(sorted(axes))
    if not axes:
        return x
    result = REDUCE(x, combine=combine, axes=axes)
    if keepdims:
        return reshape(result, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
    return result

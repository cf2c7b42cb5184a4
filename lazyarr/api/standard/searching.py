"""Functions that find elements."""

from __future__ import annotations

import functools
from typing import Any, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.arrays.operands import NUMBERS
from lazyarr.api.standard.arguments import Axes, Out, deliver_exactly, known, positions, stored
from lazyarr.api.standard.reducing import fold
from lazyarr.ir.dtypes import BOOL, INT64, DType
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant

_INT32 = np.dtype(np.int32)


def argmax(
    x: ArrayLike, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False
) -> Array:
    """Return the index of the first maximum or NaN along `axis`, or in the flattened array."""
    return deliver_exactly(_first(scalar.MAXIMUM, x, axis, keepdims), out)


def argmin(
    x: ArrayLike, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False
) -> Array:
    """Return the index of the first minimum or NaN along `axis`, or in the flattened array."""
    return deliver_exactly(_first(scalar.MINIMUM, x, axis, keepdims), out)


def _first(extreme: Elementwise, x: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    node = operands.as_node(x)
    ndim, flat = node.ndim, axis is None or not node.ndim
    if flat:
        node = reshape(node, (node.size,))
    axis = normalize_axis_index(axis or 0, node.ndim)
    shape, length = node.shape, node.shape[axis]
    if not length:
        raise ValueError(f"attempt to get arg{extreme.name[:3]} of an empty sequence")
    found = scalar.EQUAL(node, broadcast(reduce(node, [axis], extreme, keepdims=True), shape))
    if node.dtype.kind in "fc":
        found = scalar.BITWISE_OR(found, scalar.ISNAN(node))
    # Narrow indices put twice as many in a vector.
    index = positions(shape, axis, _INT32 if length < 2**31 else INT64)
    first = reduce(scalar.WHERE(found, index, length), [axis], scalar.MINIMUM, keepdims=keepdims)
    return result(cast(reshape(first, (1,) * ndim) if flat and keepdims else first, INT64))


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Return how many elements along `axis`, or in all, are not zero."""
    return fold(scalar.ADD, wrap(operands.as_node(x, BOOL)), axis, keepdims=keepdims)


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """Return the indices of the elements that are not zero, an array per axis. This evaluates."""
    return tuple(map(stored, np.nonzero(known(x, "nonzero()"))))


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...
def where(
    condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /
) -> Array | tuple[Array, ...]:
    """Return `x1` where `condition` is true, and `x2` elsewhere. Without them it is `nonzero`."""
    if x1 is None or x2 is None:
        if x1 is not x2:
            raise ValueError("either both or neither of x1 and x2 should be given")
        return nonzero(condition)
    mask = operands.as_node(condition, BOOL)
    choices: list[Any] = [x if type(x) in NUMBERS else operands.as_array(x) for x in (x1, x2)]
    dtype = _common_dtype(*map(operands.promotion_type, choices))
    shape = operands.common_shape(mask.shape, *[getattr(x, "shape", ()) for x in choices])
    a, b = [
        constant(x, dtype, shape) if type(x) in NUMBERS else broadcast(cast(x._node, dtype), shape)
        for x in choices
    ]
    return wrap(Node(scalar.WHERE, (broadcast(mask, shape), a, b), {}, shape, dtype))


@functools.cache
def _common_dtype(*types: DType | type) -> DType:
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in types))

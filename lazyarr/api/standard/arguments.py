"""Arguments that several chapters share, such as `out=` and `order=`."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, owning, wrap
from lazyarr.api.arrays.indexing import store_result
from lazyarr.ir.dtypes import BOOL, DType, NDArray, Shape
from lazyarr.ir.node import Node
from lazyarr.lazy.eager import is_on
from lazyarr.lazy.threshold import small
from lazyarr.ops.elementwise import WHERE, cast
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.sources import IOTA, buffer

Integers: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | Array
Axes: TypeAlias = Integers | None
Out: TypeAlias = Array | NDArray | tuple[Array | NDArray] | None


def deliver(answer: Array, out: Out, where: Any = True, casting: Any = "same_kind") -> Array:
    """Return `answer`, or `out` after writing it there. A NumPy `out` is written at once."""
    target: Any = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if target is None:
        return answer
    is_lazy = isinstance(target, Array) and target._kind is Kind.ARRAY
    if not is_lazy and not isinstance(target, np.ndarray):
        raise TypeError(f"out must be an array, not a scalar or {type(target).__name__}")
    check_cast(answer.dtype, target.dtype, casting)
    node = cast(answer._node, target.dtype) if is_lazy else answer._node
    if where is not True:
        old = operands.as_node(target)
        mask = broadcast(operands.as_node(where, BOOL), old.shape)
        node = WHERE(mask, broadcast(cast(node, old.dtype), old.shape), old)
    if is_lazy:
        return store_result(target, wrap(node))
    np.copyto(target, wrap(node)._peek("writing to a NumPy array"), casting="unsafe")
    return target  # type: ignore[no-any-return]


def deliver_exactly(answer: Array, out: Out, casting: str = "unsafe") -> Array:
    """Like `deliver`, for a function that does not broadcast its result to `out`."""
    if out is None:
        return answer
    shape = getattr(out[0] if isinstance(out, tuple) else out, "shape", answer.shape)
    if shape != answer.shape:
        raise ValueError(f"out has shape {shape}, but the result has shape {answer.shape}")
    return deliver(answer, out, casting=casting)


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if source != target and not np.can_cast(source, target, casting):
        raise TypeError(f"cannot cast from {source} to {target} with casting rule {casting!r}")


def check_order(order: str | None) -> None:
    """Accept any of NumPy's memory layouts. They decide only what is a view, and what a copy."""
    if order not in ("C", "F", "A", "K", None):
        raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', not {order!r}")


def known(value: Any, action: str) -> NDArray:
    """Return the values of an argument that decides a shape, for reading only."""
    return operands.as_array(value)._peek(action)


def stored(values: NDArray) -> Array:
    """Return an array of `values`, which NumPy has just computed and nobody else holds."""
    values = np.require(values, requirements=["C", "W", "O"])
    return owning(values) if values.size <= small.size and is_on() else wrap(buffer(values))


def positions(shape: Shape, axis: int, dtype: DType) -> Node:
    """Return an array of `shape` that counts along `axis`."""
    counts = cast(IOTA(length=shape[axis]), dtype)
    return broadcast(reshape(counts, (shape[axis],) + (1,) * (len(shape) - axis - 1)), shape)

"""Functions that make arrays. Only `asarray` and `from_dlpack` hold memory; the rest fuse."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.array import Array, Kind, view_of, wrap
from lazyarr.api.standard import manipulation, searching, utility
from lazyarr.api.standard.arguments import Integers, check_order, positions
from lazyarr.api.standard.inspection import check_device
from lazyarr.dask.source import holds_dask_array
from lazyarr.ir.dtypes import (
    FLOAT64,
    INT64,
    DType,
    Shape,
    as_dtype,
    checked_shape,
    real_dtype,
)
from lazyarr.ir.length import Length, as_length
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.movement import broadcast, move_axis
from lazyarr.ops.sources import IOTA, constant


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """Return `obj` as a lazy array.

    The memory of a NumPy array, a buffer or another library's CPU array is shared, as in
    NumPy: a write to either array shows in the other. An expression raises `ValueError` if NumPy
    changes that memory while it is pending. `copy=True` takes a snapshot instead, and
    `copy=False` raises `ValueError` where a copy is needed.
    """
    check_device(device)
    check_order(order)
    target = None if dtype is None else as_dtype(dtype)
    is_swapped = False
    if isinstance(obj, Array):
        x = obj if obj._kind is Kind.ARRAY else wrap(obj._node)
    elif isinstance(obj, (*operands.NUMBERS, np.generic, list, tuple, range)):
        if copy is False:
            raise ValueError(f"unable to avoid a copy of a {type(obj).__name__}: use copy=None")
        return moving.laid_out(wrap(operands.as_node(obj, target)), order)
    elif holds_dask_array(obj):
        x = operands.as_array(obj)
    else:
        memory = operands.to_numpy(obj)
        x = operands.borrow(memory)
        is_swapped = target is not None and np.dtype(dtype) != memory.dtype
    if target is not None and target != x.dtype:
        if copy is False:
            raise ValueError(f"unable to avoid a copy from {x.dtype} to {target}: use copy=None")
        node = operands.snapshot(x._node) if copy or x is not obj else x._node
        return moving.laid_out(wrap(cast(node, target)), order)
    if not (copy or is_swapped) and moving.is_in_order(x, order):
        return x
    if copy is False:
        raise ValueError("unable to avoid a copy to another order in memory: use copy=None")
    return moving.laid_out(moving.copied(x), order)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """Return an array that shares the memory of `x` through DLPack, or copies it if `copy`."""
    check_device(device)
    if isinstance(x, Array):
        return moving.copied(x) if copy else view_of(x)
    return asarray(np.from_dlpack(x, device="cpu" if device else None), copy=copy)


def empty(
    shape: Integers, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
) -> Array:
    """Return an array of `shape` to be written to. Do not rely on its values."""
    return _filled(shape, 0, _or_float(dtype), order, device)


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """Return `empty` with the shape and dtype of `x`, unless they are given."""
    shape, dtype = _like(x, dtype, shape)
    return _filled(shape, 0, dtype, order, device)


def zeros(
    shape: Integers, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
) -> Array:
    """Return an array of `shape` filled with zeros."""
    return _filled(shape, 0, _or_float(dtype), order, device)


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """Return `zeros` with the shape and dtype of `x`, unless they are given."""
    shape, dtype = _like(x, dtype, shape)
    return _filled(shape, 0, dtype, order, device)


def ones(
    shape: Integers, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
) -> Array:
    """Return an array of `shape` filled with ones."""
    return _filled(shape, 1, _or_float(dtype), order, device)


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """Return `ones` with the shape and dtype of `x`, unless they are given."""
    shape, dtype = _like(x, dtype, shape)
    return _filled(shape, 1, dtype, order, device)


def full(
    shape: Integers,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> Array:
    """Return an array of `shape` filled with `fill_value`, which may be an array."""
    return _filled(shape, fill_value, dtype, order, device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """Return `full` with the shape and dtype of `x`, unless they are given."""
    shape, dtype = _like(x, dtype, shape)
    return _filled(shape, fill_value, dtype, order, device)


def arange(
    start: Any,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """Return the numbers from `start` up to `stop`, `step` apart. One bound alone is `stop`."""
    check_device(device)
    bounds = (0, start) if stop is None else (start, stop)
    start, stop, step = map(_bound, (*bounds, 1 if step is None else step))
    if dtype is None:
        dtype = np.result_type(
            INT64, *(np.asarray(x) for x in (start, stop, step) if type(x) is not Length)
        )
    target = as_dtype(dtype)
    (length,) = checked_shape((_arange_length(start, stop, step),))
    if length < 2:
        return wrap(constant(start if length else 0, target, (length,)))
    if target.kind == "b" and length > 2:
        raise TypeError("arange() is only supported for booleans when the length is at most 2")
    return wrap(cast(_progression(start, start + step, length, real_dtype(target)), target))


def _bound(value: Any) -> Any:
    if type(value) in operands.NUMBERS:
        return value
    x = operands.as_array(value)
    if x.ndim:
        raise TypeError(f"the arguments of arange must be scalars, but one has shape {x.shape}")
    number = x._peek("arange()")[()]
    return number.item() if x._kind is Kind.WEAK or x.dtype.kind in "biu" else number


def _arange_length(start: Any, stop: Any, step: Any) -> int:
    if step == 0:
        raise ZeroDivisionError("the step of arange must not be zero")
    span = stop - start
    if isinstance(span, int | Length) and isinstance(step, int | Length):
        return max(-(span // -step), 0)
    steps = span / step
    if not math.isfinite(steps):
        raise ValueError(f"arange cannot count the steps of {step} from {start} to {stop}")
    if steps == 0:  # perhaps by underflow
        return int(span != 0 and (span > 0) == (step > 0))
    return max(0, math.ceil(steps))


def _progression(first: Any, second: Any, length: int, dtype: DType) -> Node:
    """Return NumPy's bits: the first two terms as given, the rest from their difference."""
    index = IOTA(length=length)
    if dtype == INT64 and Length in (type(first), type(second)):
        return scalar.ADD(scalar.MULTIPLY(index, second - first), first)
    with np.errstate(all="ignore"):
        terms = np.array([first, second], dtype)
        delta = np.diff(terms)[0]
        computed = np.arange(2).astype(dtype) * delta + terms[0]
    node = cast(index, dtype)
    if delta != 1:
        node = scalar.MULTIPLY(node, delta)
    if terms[0] != 0 or np.signbit(delta):
        node = scalar.ADD(node, terms[0])
    for i in range(2):
        if computed[i].tobytes() != terms[i].tobytes():
            node = scalar.WHERE(scalar.EQUAL(index, i), terms[i], node)
    return node


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    """Return `num` evenly spaced numbers from `start` to `stop`, which may be arrays.

    `endpoint=False` leaves `stop` out, and `retstep=True` gives a pair with the spacing.
    """
    check_device(device)
    num = as_length(num)
    if num < 0:
        raise ValueError(f"the number of samples, {num}, must not be negative")
    first, last = (operands.promoted(start, stop, 0.0))[:2]
    shape = checked_shape((num, *operands.common_shape(first.shape, last.shape)))
    count = wrap(positions(shape, 0, first.dtype))
    intervals = num - 1 if endpoint else num
    span = wrap(last) - wrap(first)
    step = span / (intervals if intervals > 0 else math.nan)
    if intervals <= 0:
        offsets = count * span
    elif _surely_apart(start, stop, intervals):
        offsets = count * step
    else:  # the step may underflow to zero
        offsets = searching.where(utility.any(step == 0), count / intervals * span, count * step)
    node = (offsets + wrap(first))._node
    if endpoint and num > 1:
        is_last = scalar.EQUAL(positions(shape, 0, INT64), num - 1)
        node = scalar.WHERE(is_last, broadcast(last, shape), node)
    target = node.dtype if dtype is None else as_dtype(dtype)
    node = cast(scalar.FLOOR(node) if target.kind in "iu" else node, target)
    samples = wrap(move_axis(node, 0, normalize_axis_index(axis, node.ndim)))
    return (samples, step) if retstep else samples


def _surely_apart(start: Any, stop: Any, intervals: int) -> bool:
    if type(start) not in (int, float) or type(stop) not in (int, float):
        return False
    return abs(float(stop) - float(start)) > 1e-300 or bool((stop - start) / intervals)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> Array:
    """Return an `N` by `M` matrix with ones on diagonal `k`, counted upwards, among zeros."""
    check_device(device)
    check_order(order)
    shape = operands.as_shape((N, N if M is None else M))
    ones = cast(_diagonals(scalar.EQUAL, shape, k), as_dtype(_or_float(dtype)))
    return moving.laid_out(wrap(ones), order)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Return the matrices in `x` with zeros above diagonal `k`."""
    node = _matrices(x)
    return wrap(scalar.WHERE(_diagonals(scalar.LESS_EQUAL, node.shape, k), node, 0))


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Return the matrices in `x` with zeros below diagonal `k`."""
    node = _matrices(x)
    return wrap(scalar.WHERE(_diagonals(scalar.LESS, node.shape, k), 0, node))


def _matrices(x: ArrayLike) -> Node:
    """Return `x` with at least two axes. As in NumPy, a vector is each row of a square."""
    node = operands.as_node(x)
    if not node.ndim:
        raise TypeError("a 0-d array has no triangle: pass a matrix")
    return broadcast(node, node.shape * 2) if node.ndim == 1 else node


def _diagonals(compare: Elementwise, shape: Shape, k: int) -> Node:
    """Compare the number of each element's diagonal with `k`."""
    rows, columns = matrix = shape[-2:]
    offset = scalar.SUBTRACT(positions(matrix, 1, INT64), positions(matrix, 0, INT64))
    return broadcast(compare(offset, min(max(operator.index(k), -rows), columns)), shape)


def meshgrid(
    *arrays: ArrayLike, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Array, ...]:
    """Return the coordinates of a grid, an array for each of the vectors that span it.

    With "xy" the first two axes are swapped, and with "ij" they are not. `sparse` leaves the
    arrays unbroadcast, and `copy=False` gives views.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids = []
    arrays = arrays if copy else tuple(map(operands.for_viewing, arrays))
    for x, axis in zip(map(operands.as_array, arrays), axes):
        shape = tuple(x.size if other == axis else 1 for other in range(len(axes)))
        grids.append(moving.reshaped(x, shape, copy=copy or None))
    full_grids = tuple(grids) if sparse else manipulation.broadcast_arrays(*grids)
    return tuple(wrap(grid._node) for grid in full_grids) if copy else full_grids


def _filled(shape: Any, value: Any, dtype: Any, order: str | None, device: str | None) -> Array:
    check_device(device)
    check_order(order)
    shape = operands.as_shape(shape)
    dtype = None if dtype is None else as_dtype(dtype)
    if dtype is not None and type(value) is int:
        node = constant(value, dtype, shape)
    else:
        node = broadcast(operands.snapshot(operands.as_node(value, dtype)), shape)
    return moving.laid_out(wrap(node), order)


def _like(x: Any, dtype: Any, shape: Any) -> tuple[Shape, Any]:
    x = asarray(x)
    return x.shape if shape is None else shape, x.dtype if dtype is None else dtype


def _or_float(dtype: DTypeLike | None) -> DTypeLike:
    return FLOAT64 if dtype is None else dtype

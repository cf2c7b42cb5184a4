"""What users pass in, as nodes: other libraries' arrays, lists and numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from lazyarr import on_demand
from lazyarr.api.arrays import captures
from lazyarr.api.arrays.array import Array, Kind, over, wrap
from lazyarr.api.arrays.cell import Cell, Link
from lazyarr.api.arrays.foreign import is_foreign
from lazyarr.dask.source import dask_source, holds_dask_array
from lazyarr.ir.dtypes import BOOL, INT64, DType, NDArray, Shape, as_dtype, checked_shape
from lazyarr.ir.graph import substitute, toposort
from lazyarr.ir.length import Length, as_length
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording
from lazyarr.lazy import borrowed
from lazyarr.lazy.history import attention
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import reshape, viewed
from lazyarr.ops.sources import BUFFER, buffer, constant
from lazyarr.runtime.allocator import allocate

NUMBERS = (bool, int, float, complex, Length)
NUMBER_TYPES: dict[type, Any] = {bool: BOOL, int: int, float: float, complex: complex, Length: int}
"""How each takes part in promotion."""
_SEQUENCES = (list, tuple)


def to_numpy(value: Any) -> NDArray:
    """Return another library's array, or a buffer, as a NumPy array on the same memory."""
    if isinstance(value, np.ndarray):
        if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
            raise TypeError("lazyarr does not support masked arrays: use x.filled(value)")
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    array = np.asarray(value)
    as_dtype(array.dtype)
    return array


def borrow(value: NDArray, link: Link = Link.NUMPY) -> Array:
    """Return an array that shares `value`. Its reshapes are views exactly when NumPy's are."""
    if recording.trace is None and value.dtype.isnative:
        if link is Link.NUMPY:
            attention.notice_input()
        return over(Cell.of_memory(value, link))
    array = wrap(buffer(value, borrowed=True))
    array._cell.link = link
    if not value.flags.c_contiguous:
        array._cell.strides = value.strides
    return array


def for_viewing(value: Any) -> Any:
    """Return an operand of which a view is wanted. Outside a trace, NumPy's memory is shared."""
    is_shared = isinstance(value, np.ndarray) and recording.trace is None
    return borrow(to_numpy(value)) if is_shared else value


def snapshot(node: Node) -> Node:
    """Return `node`, or a copy of it if it shows memory that the user may change."""
    source = viewed(node)
    if source.op is not BUFFER or not source.params["borrowed"]:
        return node
    value = source.params["value"]
    if recording.trace is not None:
        return substitute([node], {source: captures.capture(value)})[0]
    steps = toposort([node])
    if checks := borrowed.checks_for(steps):
        borrowed.verify(checks)
    for step in steps[1:]:
        value = step.op.numpy(value, **step.params)
    return _copied(value)


def _copied(value: NDArray) -> Node:
    copy = allocate(value.shape, as_dtype(value.dtype))
    copy[...] = value
    return buffer(copy)


def as_node(value: Any, dtype: DType | None = None) -> Node:
    """Return the value of an operand, cast to `dtype`. NumPy arrays are snapshotted."""
    if isinstance(value, Array):
        node = value._node
    elif type(value) is Length:
        return constant(value, INT64 if dtype is None else dtype)
    elif isinstance(value, (*NUMBERS, np.generic)):
        number = np.asarray(value, dtype=dtype)
        return constant(number[()], as_dtype(number.dtype))
    elif isinstance(value, _SEQUENCES):
        node = _from_sequence(value, dtype)
    elif holds_dask_array(value):
        node = dask_source(value)
    elif recording.trace is not None:
        node = captures.capture(to_numpy(value))
    else:
        node = _copied(to_numpy(value))
    return node if dtype is None else cast(node, dtype)


def as_array(value: Any) -> Array:
    """Return an operand as an array, which for a lazyarr array is itself."""
    if isinstance(value, Array):
        return value
    return wrap(
        as_node(value), Kind.SCALAR if np.isscalar(value) or type(value) is Length else Kind.ARRAY
    )


def _holds_arrays(values: Any, depth: int = 0) -> bool:
    if depth > 64:
        raise ValueError("an array has at most 64 dimensions, but the lists are nested deeper")
    types = set(map(type, values))
    if any(issubclass(kind, Array | Length) for kind in types):
        return True
    if not types.issubset(NUMBERS + _SEQUENCES) and any(map(holds_dask_array, values)):
        return True
    return any(issubclass(kind, _SEQUENCES) for kind in types) and any(
        _holds_arrays(value, depth + 1) for value in values if isinstance(value, _SEQUENCES)
    )


def _from_sequence(values: Any, dtype: DType | None) -> Node:
    if not _holds_arrays(values):
        array = np.array(values, dtype=dtype, order="C")
        return buffer(array.astype(as_dtype(array.dtype), copy=False))
    rows = [snapshot(as_node(value, dtype)) for value in values]
    if len({row.shape for row in rows}) > 1:
        raise ValueError("setting an array element with a sequence: the items differ in shape")
    common = np.result_type(*{row.dtype for row in rows})
    return concat([reshape(cast(row, common), (1, *row.shape)) for row in rows], axis=0)


def is_operand(value: Any) -> bool:
    """Return whether an operator should take `value`, and not leave the job to its type."""
    if is_foreign(type(value)):
        return False
    if isinstance(value, (Array, *NUMBERS, np.ndarray, np.generic, *_SEQUENCES, range)):
        return True
    return bool(on_demand.module("array_api_compat").is_array_api_obj(value))


def promotion_type(value: Any) -> Any:
    """Return the dtype of an operand, or `int`, `float` or `complex` if it is weakly typed."""
    if isinstance(value, Array):
        if value._kind is Kind.WEAK and value.dtype != BOOL:
            return {"i": int, "f": float, "c": complex}[value.dtype.kind]
        return value.dtype
    if type(value) in NUMBERS:
        return NUMBER_TYPES[type(value)]
    return value.dtype


def promoted(*values: Any) -> list[Node]:
    """Return the operands as nodes of their common dtype, by NumPy's rules."""
    values = tuple(value if type(value) in NUMBERS else as_array(value) for value in values)
    types = {promotion_type(value) for value in values}
    common = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in types))
    return [as_node(value, common) for value in values]


def common_shape(*shapes: Shape) -> Shape:
    """Return the shape that `shapes` broadcast to."""
    result = max(shapes, key=len, default=())
    for shape in shapes:
        if shape and shape != result:
            padded = result[: len(result) - len(shape)] + shape
            if any(a != b and a != 1 and b != 1 for a, b in zip(result, padded)):
                listed = " ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
            result = checked_shape(tuple([b if a == 1 else a for a, b in zip(result, padded)]))
    return result


def as_integers(values: Any) -> tuple[int, ...]:
    """Return one integer, or any sequence of them, as a tuple."""
    if isinstance(values, Iterable) and getattr(values, "ndim", None) != 0:
        return tuple(map(as_length, values))
    return (as_length(values),)


def as_shape(shape: Any) -> Shape:
    return checked_shape(as_integers(shape))


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Return distinct axes counted from the front. None means all."""
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(as_integers(axis), ndim)

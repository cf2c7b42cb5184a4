"""What a trace assumes about an array or number, whichever library it is from."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lazyarr.api.arrays import foreign, views
from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture.values.constness import PYTHON_TYPES
from lazyarr.ir.dtypes import DTYPES, DType, NDArray, Shape, c_strides
from lazyarr.ir.equality import constant_key
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.movement import RESHAPE

_SUPPORTED = frozenset(dtype.char for dtype in DTYPES)
_NO_MEMORY = np.empty(1, np.complex128)


def signature(value: Any) -> Any:
    """Return an array's shape, dtype and strides, or a number's type, as NumPy would have them.

    Return None for a value that cannot be an input of a graph.
    """
    kind = type(value)
    if kind is np.ndarray:
        dtype = value.dtype
        return (value.shape, dtype, value.strides) if dtype.char in _SUPPORTED else None
    if kind is float or kind is complex:
        return kind
    if issubclass(kind, np.generic):
        return kind if value.dtype.char in _SUPPORTED and kind is value.dtype.type else None
    if is_dask_array(value):
        return (value.shape, value.dtype, c_byte_strides(value.shape, value.dtype))
    if issubclass(kind, Array):
        if value._kind is not Kind.ARRAY:
            return (
                value.dtype.type if value._kind is Kind.SCALAR else PYTHON_TYPES[value.dtype.kind]
            )
        if value._view or value._cell.strides is not None:
            return value.shape, value.dtype, phantom(value).strides
        return value.shape, value.dtype, c_byte_strides(value.shape, value.dtype)
    return signature(np.asarray(value)) if kind is np.memmap else None


def has_own_meaning(kind: type) -> bool:
    """Return whether a class is another library's array, which only that library can compute."""
    is_array = hasattr(kind, "__array_namespace__") or hasattr(kind, "__dlpack__")
    return foreign.is_foreign(kind) or (is_array and not issubclass(kind, np.ndarray))


def is_dask_array(value: Any) -> bool:
    return type(value).__module__.startswith("dask.array") and hasattr(value, "chunks")


def number(value: Any) -> Any:
    """Return a number, or the value of a lazyarr array that stands for one."""
    if not isinstance(value, Array):
        return value
    return value.item() if value._kind is Kind.WEAK else value._peek("jit")[()]


def number_key(value: Any) -> object:
    return constant_key(number(value))


def c_byte_strides(shape: Shape, dtype: DType) -> Shape:
    return tuple([step * dtype.itemsize for step in c_strides(shape)])


def phantom(x: Array, *, at_origin: bool = False) -> NDArray:
    """Return an array that lies in the cell of `x` as NumPy's would. It must never be read.

    With `at_origin`, positions that are known only at run time count as zero, even if out of range.
    """
    cell = x._cell
    shape = cell.node.shape
    strides = cell.strides or c_byte_strides(shape, x.dtype)
    array = as_strided(_NO_MEMORY.view(x.dtype), shape, strides)
    for step in x._view:
        if step.op is RESHAPE:
            array = array.reshape(step.shape, copy=False)
        elif step.op is GATHER and at_origin:
            array = as_strided(array, step.shape, array.strides[len(step.params["positions"]) :])
        else:
            array = views.read_numpy(array, (step,))
    return array

"""The thirteen dtypes, and the limits on shapes."""

import functools
import math
from typing import Any

import numpy as np

DType = np.dtype[Any]
Shape = tuple[int, ...]
NDArray = np.ndarray[Any, Any]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX128: DType = np.dtype(np.complex128)

DTYPES: tuple[DType, ...] = tuple(
    np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16")
)
_NATIVE = {variant: dtype for dtype in DTYPES for variant in (dtype, dtype.newbyteorder())}
ALIASES = frozenset(
    x for x in np.typecodes["AllInteger"] if _NATIVE[np.dtype(x)].char != np.dtype(x).char
)
"""The codes of types such as `longlong`, whose dtype equals another but has its own class."""
_KIND_NAMES = {"U": "string", "S": "string", "T": "string", "O": "object", "V": "structured"}

MAX_DIMENSIONS = 64


class NotNumbers(TypeError):
    """An array holds strings, dates, records or objects, which only NumPy computes with."""


def as_dtype(dtype: Any) -> DType:
    """Return the supported, native-order dtype that `dtype` names, or refuse it."""
    named = np.dtype(dtype)
    if named in _NATIVE:
        return _NATIVE[named]
    what = _KIND_NAMES.get(named.kind, named.name)
    raise (TypeError if named.kind in "fc" else NotNumbers)(
        f"lazyarr does not support {what} arrays (dtype {named}): convert to bool, an integer "
        "type, float32, float64, complex64 or complex128"
    )


def real_dtype(dtype: DType) -> DType:
    """Return the dtype of the real part."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def checked_shape(shape: Shape) -> Shape:
    """Return `shape` if an array can have it."""
    if len(shape) > MAX_DIMENSIONS:
        raise ValueError(f"an array has at most {MAX_DIMENSIONS} dimensions, not {len(shape)}")
    if shape and min(shape) < 0:
        raise ValueError(f"negative dimensions are not allowed: {shape}")
    if math.prod(filter(None, shape)) >= 2**63:
        raise ValueError(f"array is too big: shape {shape} has 2**63 elements or more")
    return shape


@functools.lru_cache(maxsize=1024)
def c_strides(shape: Shape) -> Shape:
    """Return the strides, in elements, of a C-ordered array."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)

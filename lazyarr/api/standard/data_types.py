"""The dtypes, and the functions that convert between and describe them."""

from __future__ import annotations

import builtins
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, result, wrap
from lazyarr.api.standard.inspection import check_device
from lazyarr.ir.dtypes import DType, as_dtype
from lazyarr.ir.length import Length
from lazyarr.ops.elementwise import cast


class ScalarType:
    """Equals a `numpy.dtype`, and converts what it is called on, as `numpy.float64` does."""

    def __init__(self, name: str) -> None:
        self.dtype: DType = np.dtype(name)
        self.__name__ = name
        self.__doc__ = f"The dtype {name}. Calling it converts a number or an array."

    def __call__(self, value: ArrayLike = 0, /) -> Array:
        if isinstance(value, Array) and value._kind is not Kind.WEAK:
            return astype(operands.as_array(value), self.dtype, copy=False)
        number = self.dtype.type(value) if isinstance(value, str) else value
        return result(operands.as_node(number, self.dtype))

    def __eq__(self, other: object) -> builtins.bool:
        return other is not None and self.dtype.__eq__(other) is True

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.dtype, name)

    def __instancecheck__(self, value: object) -> builtins.bool:
        if isinstance(value, Array):
            return value._kind is Kind.SCALAR and value.dtype == self.dtype
        return isinstance(value, self.dtype.type)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"lazyarr.{self.__name__}"


bool = ScalarType("bool")
int8 = ScalarType("int8")
int16 = ScalarType("int16")
int32 = ScalarType("int32")
int64 = ScalarType("int64")
uint8 = ScalarType("uint8")
uint16 = ScalarType("uint16")
uint32 = ScalarType("uint32")
uint64 = ScalarType("uint64")
float32 = ScalarType("float32")
float64 = ScalarType("float64")
complex64 = ScalarType("complex64")
complex128 = ScalarType("complex128")


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: builtins.bool = True, device: str | None = None
) -> Array:
    """Return `x` cast to `dtype`. With `copy=False`, an array of that dtype is returned itself."""
    check_device(device)
    target = as_dtype(dtype)
    is_view = not copy and isinstance(x, np.ndarray) and x.dtype == target
    x = operands.as_array(operands.for_viewing(x) if is_view else x)
    kind = Kind.ARRAY if x._kind is Kind.ARRAY else Kind.SCALAR
    if x.dtype != target:
        return wrap(cast(x._node, target), kind)
    return wrap(operands.snapshot(x._node), kind) if copy or x._kind is Kind.WEAK else x


def _dtype_of(value: Any) -> DType:
    """Return the dtype of an array, or the one that `value` names."""
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = operands.to_numpy(value).dtype if hasattr(value, "__dlpack__") else np.dtype(value)
    return dtype


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /, casting: Any = "safe") -> builtins.bool:
    """Return whether a dtype, or an array's, can be cast to `to` by NumPy's rule `casting`."""
    return np.can_cast(_dtype_of(from_), np.dtype(to), casting)


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating-point dtype as Python numbers, under NumPy's names."""

    dtype: DType
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    epsneg: float
    resolution: float
    precision: int
    nmant: int
    nexp: int
    minexp: int
    maxexp: int


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """Return the limits of a floating-point dtype or array, or of a complex one's parts."""
    return _float_info(_dtype_of(type))


@functools.cache
def _float_info(dtype: DType) -> FloatInfo:
    info = np.finfo(dtype)
    names = list(FloatInfo.__annotations__)[1:]
    return FloatInfo(info.dtype, *(np.asarray(getattr(info, name)).item() for name in names))


def iinfo(type: DTypeLike | Array, /) -> np.iinfo[Any]:
    """Return the `bits`, `min`, `max` and `dtype` of an integer dtype or array."""
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> builtins.bool:
    """Return whether `dtype` is of `kind`: a dtype, a name such as "integral", or a tuple."""
    return _is_of_kind(np.dtype(dtype), *(kind if isinstance(kind, tuple) else (kind,)))


@functools.lru_cache(maxsize=1024, typed=True)
def _is_of_kind(dtype: DType, *kinds: str | DType) -> builtins.bool:
    return np.isdtype(dtype, tuple(one if isinstance(one, str) else np.dtype(one) for one in kinds))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype that arrays, dtypes and Python numbers promote to together."""
    return np.result_type(*map(_for_promotion, arrays_and_dtypes))


def _for_promotion(value: Any) -> Any:
    if isinstance(value, Array):
        return value.dtype.type(0).item() if value._kind is Kind.WEAK else value.dtype
    if isinstance(value, np.dtype):
        return value
    if type(value) is Length:
        return 0
    return value if type(value) in operands.NUMBERS else _dtype_of(value)

"""How other libraries, and Python itself, get at an array."""

import contextlib
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

import lazyarr
from lazyarr.api import dask, pickling
from lazyarr.api.arrays import dispatch, evaluation, sparse_operands
from lazyarr.api.arrays.array import Array, attribute, method
from lazyarr.api.arrays.thin_functions import ufunc_call
from lazyarr.api.standard.inspection import API_VERSIONS, Device, check_device
from lazyarr.ir.dtypes import NDArray

_DLPACK_CPU = (1, 0)


def _device(self: Array) -> Device:
    """The one device, which is the CPU."""
    return Device.CPU


def _refuse_if_left_to_array(x: Array, caller: FrameType | None) -> None:
    """Make NumPy go on to `__array__`."""
    if x._trace is not None or sparse_operands.is_product_with(x, caller):
        raise AttributeError("this array has no memory to describe here: it is traced or kept lazy")


def _array_interface(self: Array) -> dict[str, Any]:
    """Evaluate the array, and describe the result as NumPy does.

    The address holds while this dict lives, or the array until it is written.
    """
    _refuse_if_left_to_array(self, sys._getframe().f_back)
    values = evaluation.compute_all([self], "__array_interface__")[0]
    # Given strides, Pillow asks for `tobytes`. Without, it needs the buffer protocol.
    interface = values.__array_interface__ | {"strides": values.strides, "__ref": values}
    if evaluation.borrowed_memory(self) is None:
        interface["data"] = values.ravel("K")  # the array keeps no copy, so the reader must
    return interface


def _array_struct(self: Array) -> Any:
    """What NumPy asks for first. Unlike an address, it keeps the memory after a write."""
    _refuse_if_left_to_array(self, sys._getframe().f_back)
    if (values := evaluation.small_result(self)) is not None:
        return values.__array_struct__
    if not self._view and self._cell.root is self._cell and self._cell.shared_memory() is None:
        evaluation.compute_all([self], "conversion to NumPy")
    values = evaluation.borrowed_memory(self)
    if values is None:  # NumPy would keep this array, and so all that it is a part of
        raise AttributeError("this array has no memory of its own: use __array_interface__")
    return values.__array_struct__


attribute("device", _device)
attribute("__array_struct__", _array_struct)
attribute("__array_interface__", _array_interface)


@method
def __array_namespace__(self: Array, /, *, api_version: str | None = None) -> Any:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(
            f"version {api_version!r} of the array API standard is not supported: "
            f"use one of {', '.join(API_VERSIONS)}"
        )
    return lazyarr


@method
def to_device(self: Array, device: Any, /, *, stream: Any = None) -> Any:
    """Return the array itself, since there is one device."""
    if stream is not None:
        raise ValueError("the CPU has no streams: leave `stream` as None")
    check_device(device)
    return self


@method
def __dlpack__(
    self: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[Any, int] | None = None,
    copy: bool | None = None,
) -> Any:
    values: Any = evaluation.compute_all([self], "DLPack")[0]
    return values.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


@method
def __dlpack_device__(self: Array, /) -> tuple[int, int]:
    return _DLPACK_CPU


@method
def __array__(self: Array, dtype: Any = None, copy: bool | None = None) -> NDArray:
    if sparse_operands.is_product_with(self, sys._getframe().f_back):
        return np.empty((), object)
    dispatch.refuse_traced(self)
    values = evaluation.compute_all([self], "conversion to NumPy")[0]
    return np.asarray(values, dtype=dtype, copy=copy)


@method
def __array_ufunc__(
    self: Array, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any
) -> Any:
    if method == "__call__" and not kwargs and (answer := ufunc_call(ufunc, inputs)) is not None:
        return answer
    return dispatch.array_ufunc(ufunc, method, inputs, kwargs)


@method
def __array_function__(
    self: Array, function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    return dispatch.array_function(function, types, args, kwargs)


@method
def __reduce__(self: Array) -> tuple[Any, ...]:
    return pickling.reduced(self)


@method
def __copy__(self: Array) -> Any:
    return self.copy()


@method
def __deepcopy__(self: Array, memo: dict[int, Any]) -> Any:
    return self.copy()


@method
def __repr__(self: Array) -> str:
    if self._trace is not None:
        return f"Array(<traced>, shape={self.shape}, dtype={self.dtype})"
    if edges := dask.summary(self, ", ", "Array("):
        return f"Array({edges}, shape={self.shape}, dtype={self.dtype})"
    return "A" + repr(self._peek("printing").astype(self.dtype, copy=False))[1:]


@method
def __str__(self: Array) -> str:
    return format(self)


@method
def __format__(self: Array, spec: str) -> str:
    if self._is_python_number:
        with contextlib.suppress(ValueError):  # a loop's state has no value to ask for
            return format(self.item(), spec)
    if self._trace is not None:
        return repr(self)
    if not spec and (edges := dask.summary(self)):
        return edges
    values = self._peek("printing")
    return format(values, spec) if spec else str(values)

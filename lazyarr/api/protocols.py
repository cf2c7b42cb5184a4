"""How other libraries, and Python itself, get at an array."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyarr import api
from lazyarr.api import dispatch, pickling
from lazyarr.api.standard.inspection import API_VERSIONS, Device, check_device
from lazyarr.ir.dtypes import NDArray

_DLPACK_CPU = (1, 0)


class Protocols:
    __slots__ = ()
    __array_priority__ = 100

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"version {api_version!r} of the array API standard is not supported: "
                f"use one of {', '.join(API_VERSIONS)}"
            )
        return dispatch.namespace()

    @property
    def device(self) -> Device:
        """The one device, which is the CPU."""
        return Device.CPU

    def to_device(self: Any, device: Any, /, *, stream: Any = None) -> Any:
        """Return the array itself, since there is one device."""
        if stream is not None:
            raise ValueError("the CPU has no streams: leave `stream` as None")
        check_device(device)
        return self

    def __dlpack__(
        self: Any,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        values: Any = api.evaluation.compute_all([self], "DLPack")[0]
        return values.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _DLPACK_CPU

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> NDArray:
        dispatch.refuse_traced(self)
        values = api.evaluation.compute_all([self], "conversion to NumPy")[0]
        return np.asarray(values, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(
        self, function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        return dispatch.array_function(function, types, args, kwargs)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return pickling.reduced(self)

    def __hash__(self: Any) -> int:
        """Evaluate and hash what NumPy would have given as a scalar, for sets and dicts."""
        is_traced = self._trace is not None and not self._is_python_number
        if is_traced or self._kind is api.array.Kind.ARRAY:
            raise TypeError("unhashable type: 'Array'")
        return hash(self.item())

    def __copy__(self: Any) -> Any:
        return self.copy()

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return self.copy()

    @property
    def _is_python_number(self: Any) -> bool:
        """Whether it stands for a Python number, whose value a trace can ask for."""
        return self._kind is api.array.Kind.WEAK

    def __repr__(self: Any) -> str:
        if self._trace is not None:
            return f"Array(<traced>, shape={self.shape}, dtype={self.dtype})"
        if edges := api.dask.summary(self, ", ", "Array("):
            return f"Array({edges}, shape={self.shape}, dtype={self.dtype})"
        return "A" + repr(self._values("printing").astype(self.dtype, copy=False))[1:]

    def __str__(self) -> str:
        return format(self)

    def __format__(self: Any, spec: str) -> str:
        if self._is_python_number:
            with contextlib.suppress(ValueError):  # a loop's state has no value to ask for
                return format(self.item(), spec)
        if self._trace is not None:
            return repr(self)
        if not spec and (edges := api.dask.summary(self)):
            return edges
        values = self._values("printing")
        return format(values, spec) if spec else str(values)

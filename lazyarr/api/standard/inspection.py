"""What the namespace supports: versions, devices, dtypes and capabilities."""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import COMPLEX128, DTYPES, FLOAT64, INT64, MAX_DIMENSIONS, DType
from lazyarr.ir.trace import recording

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
__array_api_version__ = API_VERSIONS[-1]


class Device(enum.StrEnum):
    """Where arrays live. The only device equals NumPy's, the string "cpu"."""

    CPU = "cpu"


def check_device(device: object) -> None:
    if device is not None and device != Device.CPU:
        raise ValueError(f'lazyarr runs only on the CPU: pass "cpu" or None, not {device!r}')


class Info:
    """The standard's inspection functions."""

    def capabilities(self) -> dict[str, Any]:
        """Return which optional features work. Shapes cannot depend on data while tracing."""
        has_values = recording.trace is None
        return {
            "boolean indexing": has_values,
            "data-dependent shapes": has_values,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        """Return the CPU."""
        return Device.CPU

    def devices(self) -> tuple[Device, ...]:
        """Return every device, which is the CPU alone."""
        return tuple(Device)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """Return the dtype that each kind of number gets when none is named."""
        check_device(device)
        return {
            "real floating": FLOAT64,
            "complex floating": COMPLEX128,
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Return the supported dtypes by name, or those of one `kind` as in `isdtype`."""
        check_device(device)
        return dict(_dtypes_of(kind))


@functools.lru_cache(maxsize=64)
def _dtypes_of(kind: str | tuple[str, ...] | None) -> dict[str, DType]:
    return {dtype.name: dtype for dtype in DTYPES if kind is None or np.isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """Return an object that describes the namespace's capabilities, devices and dtypes."""
    return Info()

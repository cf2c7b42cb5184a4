"""How other libraries, and Python itself, get at an array."""

import sys
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray


class Protocols:
    __slots__ = ()
    __array_priority__ = 100

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return sys.modules["lazyarr"]

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self.compute(), dtype=dtype, copy=copy)

    def __repr__(self: Any) -> str:
        if self._cell.node.trace is not None:
            return f"Array(<traced>, shape={self.shape}, dtype={self.dtype})"
        return "A" + repr(self._values("printing"))[1:]

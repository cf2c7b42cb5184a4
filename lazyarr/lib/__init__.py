"""The counterpart of `numpy.lib`."""

from typing import Any

import numpy as _numpy

from lazyarr.api.numpy import fallback as _fallback
from lazyarr.lib import stride_tricks

__all__ = ["stride_tricks"]


def __getattr__(name: str) -> Any:
    return _fallback.numpy_name(_numpy.lib, name)

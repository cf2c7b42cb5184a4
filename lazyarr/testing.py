"""NumPy's assertions, some of which would not recognise a lazyarr array as an array."""

import numpy as _numpy

from lazyarr.api.numpy import fallback as _fallback


def __getattr__(name: str) -> object:
    return _fallback.numpy_name(_numpy.testing, name)

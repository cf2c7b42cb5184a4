"""Python's integer arithmetic, in int64: where NumPy's would wrap, it raises OverflowError."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ops.elementwise import Elementwise, no_slope

_OVERFLOW = "a Python integer does not fit in 64 bits"


def _checked(name: str, function: Callable[[Any, Any], Any]) -> Elementwise:
    def numpy(x: NDArray, y: NDArray) -> NDArray:
        try:
            return np.asarray(function(x.astype(object), y.astype(object)), INT64)
        except OverflowError:
            raise OverflowError(_OVERFLOW) from None

    return Elementwise(
        name=name,
        infer=lambda x, y: x.spec,
        numpy=numpy,
        jvp=no_slope,
        fallible=True,
        error=lambda x, y: OverflowError(_OVERFLOW),
        safe_operands=lambda x, y: {1: 0},
    )


CHECKED_ADD = _checked("checked_add", operator.add)
CHECKED_SUBTRACT = _checked("checked_subtract", operator.sub)
CHECKED_MULTIPLY = _checked("checked_multiply", operator.mul)

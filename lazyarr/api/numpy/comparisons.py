"""Comparing arrays, and dealing with special values."""

import math
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.arrays.moving import copied
from lazyarr.api.arrays.operands import NUMBERS, as_array, as_node
from lazyarr.api.numpy.averages import as_inexact
from lazyarr.api.numpy.editing import select
from lazyarr.api.standard.arguments import deliver_exactly
from lazyarr.api.standard.elementwise import equal, isfinite, isnan, less_equal, subtract
from lazyarr.ir.trace import quiet


@quiet
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Return where `abs(a - b) <= atol + rtol * abs(b)`, or the two are the same infinity."""
    x, y, rtol, atol = (v if type(v) in NUMBERS else as_array(v) for v in (a, b, rtol, atol))
    y = as_inexact(y) if isinstance(y, Array) else y + 0.0
    close = (less_equal(abs(subtract(x, y)), atol + rtol * abs(y)) & isfinite(y)) | equal(x, y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def _verdict(holds: Array) -> Any:
    """Return whether all elements are true: a bool, or while tracing a 0-d array."""
    return holds.all() if holds._node.trace else bool(holds.all())


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Evaluate whether all elements are close, as a bool. While tracing, it gives a 0-d array."""
    return _verdict(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Evaluate whether shapes and elements are equal. While tracing, it may give a 0-d array."""
    x, y = as_array(a1), as_array(a2)
    if x.shape != y.shape:
        return False
    return _verdict((x == y) | (isnan(x) & isnan(y)) if equal_nan else x == y)


def isposinf(x: Any, out: Any = None) -> Array:
    """Return where `x` is positive infinity."""
    return deliver_exactly(equal(x, math.inf), out)


def isneginf(x: Any, out: Any = None) -> Array:
    """Return where `x` is negative infinity."""
    return deliver_exactly(equal(x, -math.inf), out)


def iscomplex(x: Any) -> Array:
    """Return where the imaginary part is not zero."""
    return ~isreal(x)


def isreal(x: Any) -> Array:
    """Return where the imaginary part is zero."""
    return equal(as_array(x).imag, 0)


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    """Replace NaN and the infinities: by default with zero and the extreme finite numbers."""
    values = copied(as_array(x))

    def replaced(part: Array) -> Array:
        limits = np.finfo(part.dtype)
        high, low = (
            limits.max if posinf is None else posinf,
            limits.min if neginf is None else neginf,
        )
        new = [wrap(as_node(value, part.dtype)) for value in (nan, high, low)]
        return select([isnan(part), isposinf(part), isneginf(part)], new, part)

    if values.dtype.kind == "c":
        values.real, values.imag = replaced(values.real), replaced(values.imag)
    elif values.dtype.kind == "f":
        values = replaced(values)
    return deliver_exactly(
        result(values._node), x if not copy and np.ndim(x) and hasattr(x, "dtype") else None
    )

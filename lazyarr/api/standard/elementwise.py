"""Functions that work on each element, or on each pair after broadcasting.

As in NumPy, they also take `out` and the keywords `where`, `dtype` and `casting`. The binary
ones have the methods `outer`, `reduce`, `accumulate` and `at`.
"""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.arithmetic import elementwise
from lazyarr.api.arrays.array import Array, Kind, result, wrap
from lazyarr.api.arrays.moving import broadcasted
from lazyarr.api.arrays.part_views import part_of
from lazyarr.api.standard.arguments import Out, deliver
from lazyarr.api.standard.data_types import astype
from lazyarr.api.standard.ufuncs import Options, apply, ufunc
from lazyarr.ir.dtypes import BOOL
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.sources import full_like


def abs(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the absolute value of each element, which is real for complex input."""
    return apply(scalar.ABS, out, options, x)


def acos(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the inverse cosine of each element, in radians."""
    return apply(scalar.ACOS, out, options, x)


def acosh(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the inverse hyperbolic cosine of each element."""
    return apply(scalar.ACOSH, out, options, x)


def asin(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the inverse sine of each element, in radians."""
    return apply(scalar.ASIN, out, options, x)


def asinh(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the inverse hyperbolic sine of each element."""
    return apply(scalar.ASINH, out, options, x)


def atan(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the inverse tangent of each element, in radians."""
    return apply(scalar.ATAN, out, options, x)


def atanh(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the inverse hyperbolic tangent of each element."""
    return apply(scalar.ATANH, out, options, x)


def bitwise_invert(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return each integer or boolean with its bits flipped, as `~x` does."""
    return apply(scalar.BITWISE_INVERT, out, options, x)


def ceil(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return each element rounded up to a whole number."""
    return apply(partial(_whole, scalar.CEIL), out, options, x)


def conj(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the complex conjugate of each element."""
    return apply(_conj, out, options, x)


def cos(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the cosine of each angle, given in radians."""
    return apply(scalar.COS, out, options, x)


def cosh(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the hyperbolic cosine of each element."""
    return apply(scalar.COSH, out, options, x)


def exp(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return e raised to each element."""
    return apply(scalar.EXP, out, options, x)


def expm1(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `exp(x) - 1`, accurately also near zero."""
    return apply(scalar.EXPM1, out, options, x)


def floor(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return each element rounded down to a whole number."""
    return apply(partial(_whole, scalar.FLOOR), out, options, x)


def isfinite(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return whether each element is neither infinite nor NaN."""
    return apply(scalar.ISFINITE, out, options, x)


def isinf(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return whether each element is infinite."""
    return apply(scalar.ISINF, out, options, x)


def isnan(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return whether each element is NaN."""
    return apply(scalar.ISNAN, out, options, x)


def log(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the natural logarithm of each element."""
    return apply(scalar.LOG, out, options, x)


def log1p(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `log(1 + x)`, accurately also near zero."""
    return apply(scalar.LOG1P, out, options, x)


def log2(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the base-2 logarithm of each element."""
    return apply(scalar.LOG2, out, options, x)


def log10(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the base-10 logarithm of each element."""
    return apply(scalar.LOG10, out, options, x)


def logical_not(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return whether each element is zero or false."""
    return apply(_logical_not, out, options, x)


def negative(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `-x`."""
    return apply(scalar.NEGATIVE, out, options, x)


def positive(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `+x`, which is a copy."""
    return apply(_positive, out, options, x)


def reciprocal(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `1 / x`, truncated for integers."""
    return apply(_reciprocal, out, options, x)


def sign(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return -1, 0 or 1 for each real element, and `x / abs(x)` for a complex one."""
    return apply(scalar.SIGN, out, options, x)


def signbit(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return whether each element's sign bit is set, as it is for -0.0."""
    return apply(scalar.SIGNBIT, out, options, x)


def sin(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the sine of each angle, given in radians."""
    return apply(scalar.SIN, out, options, x)


def sinh(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the hyperbolic sine of each element."""
    return apply(scalar.SINH, out, options, x)


def sqrt(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the principal square root of each element."""
    return apply(scalar.SQRT, out, options, x)


def square(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x * x`."""
    return apply(_square, out, options, x)


def tan(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the tangent of each angle, given in radians."""
    return apply(scalar.TAN, out, options, x)


def tanh(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the hyperbolic tangent of each element."""
    return apply(scalar.TANH, out, options, x)


def trunc(x: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return each element rounded towards zero."""
    return apply(partial(_whole, scalar.TRUNC), out, options, x)


def real(x: ArrayLike, /) -> Array:
    """Return the real parts: `x` itself if it is real. Writes to the result reach `x`."""
    x = operands.as_array(x)
    return _part(scalar.REAL, x) if x.dtype.kind == "c" else x


def imag(x: ArrayLike, /) -> Array:
    """Return the imaginary parts, which are zero if `x` is real."""
    return _part(scalar.IMAG, operands.as_array(x))


def round(x: ArrayLike, /, decimals: int = 0, out: Out = None) -> Array:
    """Return each element rounded to `decimals` places, with ties going to the even digit."""
    return deliver(_round(operands.as_array(x), operator.index(decimals)), out)


@ufunc(scalar.ADD)
def add(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 + x2`."""
    return apply(scalar.ADD, out, options, x1, x2)


@ufunc(scalar.ATAN2)
def atan2(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the angle of each point `(x2, x1)`, in radians from -pi to pi."""
    return apply(scalar.ATAN2, out, options, x1, x2)


@ufunc(scalar.BITWISE_AND)
def bitwise_and(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 & x2`."""
    return apply(scalar.BITWISE_AND, out, options, x1, x2)


@ufunc(scalar.BITWISE_LEFT_SHIFT)
def bitwise_left_shift(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 << x2`."""
    return apply(scalar.BITWISE_LEFT_SHIFT, out, options, x1, x2)


@ufunc(scalar.BITWISE_OR)
def bitwise_or(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 | x2`."""
    return apply(scalar.BITWISE_OR, out, options, x1, x2)


@ufunc(scalar.BITWISE_RIGHT_SHIFT)
def bitwise_right_shift(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 >> x2`, which keeps the sign."""
    return apply(scalar.BITWISE_RIGHT_SHIFT, out, options, x1, x2)


@ufunc(scalar.BITWISE_XOR)
def bitwise_xor(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 ^ x2`."""
    return apply(scalar.BITWISE_XOR, out, options, x1, x2)


@ufunc(scalar.COPYSIGN)
def copysign(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the magnitudes of `x1` with the signs of `x2`."""
    return apply(scalar.COPYSIGN, out, options, x1, x2)


@ufunc(scalar.DIVIDE)
def divide(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 / x2`, in floating point."""
    return apply(scalar.DIVIDE, out, options, x1, x2)


@ufunc(scalar.EQUAL)
def equal(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 == x2`."""
    return apply(scalar.EQUAL, out, options, x1, x2)


@ufunc(scalar.FLOOR_DIVIDE)
def floor_divide(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 // x2`, the quotient rounded down."""
    return apply(scalar.FLOOR_DIVIDE, out, options, x1, x2)


@ufunc()
def greater(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 > x2`."""
    return apply(scalar.LESS, out, options, x2, x1)


@ufunc()
def greater_equal(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 >= x2`."""
    return apply(scalar.LESS_EQUAL, out, options, x2, x1)


@ufunc(scalar.HYPOT)
def hypot(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `sqrt(x1**2 + x2**2)`, without overflow on the way."""
    return apply(scalar.HYPOT, out, options, x1, x2)


@ufunc(scalar.LESS)
def less(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 < x2`."""
    return apply(scalar.LESS, out, options, x1, x2)


@ufunc(scalar.LESS_EQUAL)
def less_equal(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 <= x2`."""
    return apply(scalar.LESS_EQUAL, out, options, x1, x2)


@ufunc(scalar.LOGADDEXP)
def logaddexp(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `log(exp(x1) + exp(x2))`, without overflow on the way."""
    return apply(scalar.LOGADDEXP, out, options, x1, x2)


@ufunc(scalar.BITWISE_AND, logical=True)
def logical_and(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return whether both elements of each pair are true."""
    return apply(partial(_logical, scalar.BITWISE_AND), out, options, x1, x2)


@ufunc(scalar.BITWISE_OR, logical=True)
def logical_or(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return whether either element of each pair is true."""
    return apply(partial(_logical, scalar.BITWISE_OR), out, options, x1, x2)


@ufunc(scalar.BITWISE_XOR, logical=True)
def logical_xor(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return whether exactly one element of each pair is true."""
    return apply(partial(_logical, scalar.BITWISE_XOR), out, options, x1, x2)


@ufunc(scalar.MAXIMUM)
def maximum(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the larger element of each pair, or NaN if either is NaN."""
    return apply(scalar.MAXIMUM, out, options, x1, x2)


@ufunc(scalar.MINIMUM)
def minimum(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the smaller element of each pair, or NaN if either is NaN."""
    return apply(scalar.MINIMUM, out, options, x1, x2)


@ufunc(scalar.MULTIPLY)
def multiply(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 * x2`."""
    return apply(scalar.MULTIPLY, out, options, x1, x2)


@ufunc(scalar.NEXTAFTER)
def nextafter(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return the float next to each of `x1`, in the direction of `x2`."""
    return apply(scalar.NEXTAFTER, out, options, x1, x2)


@ufunc(scalar.NOT_EQUAL)
def not_equal(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 != x2`."""
    return apply(scalar.NOT_EQUAL, out, options, x1, x2)


@ufunc(scalar.POW)
def pow(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 ** x2`."""
    return apply(scalar.POW, out, options, x1, x2)


@ufunc(scalar.REMAINDER)
def remainder(
    x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]
) -> Array:
    """Return `x1 % x2`, which has the sign of `x2`."""
    return apply(scalar.REMAINDER, out, options, x1, x2)


@ufunc(scalar.SUBTRACT)
def subtract(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 - x2`."""
    return apply(scalar.SUBTRACT, out, options, x1, x2)


def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Out = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
) -> Array:
    """Return `x` limited to lie between `min` and `max`, which NumPy calls `a_min` and `a_max`.

    A NaN in any of them gives NaN.
    """
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise TypeError("clip got a bound twice: pass `min` and `max`, or `a_min` and `a_max`")
    low, high = a_min if min is None else min, a_max if max is None else max
    x = operands.as_array(x)
    if x.dtype.kind in "iu":
        # A Python integer that the dtype cannot hold limits nothing.
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None and high is None:
        return deliver(astype(x, x.dtype), out)
    if low is not None:
        x = elementwise(scalar.MAXIMUM, x, low)
    if high is not None:
        x = elementwise(scalar.MINIMUM, x, high)
    return deliver(x, out)


def _logical(op: Elementwise, x1: ArrayLike, x2: ArrayLike) -> Array:
    return elementwise(
        op,
        astype(operands.as_array(x1), BOOL, copy=False),
        astype(operands.as_array(x2), BOOL, copy=False),
    )


def _part(op: Elementwise, x: Array) -> Array:
    if x.dtype.kind == "c":
        return part_of(op, x)
    zeros = wrap(full_like(x._node, 0), x._kind)
    return broadcasted(zeros, x.shape) if x._kind is Kind.ARRAY else zeros  # read-only


def _round(x: Array, decimals: int) -> Array:
    if x.dtype.kind == "c":
        parts = (_round(part(x), decimals)._node for part in (real, imag))
        return result(scalar.COMPLEX(*parts))
    if x.dtype.kind in "iu" and decimals >= 0:
        return _copy(x)
    if not decimals:
        return elementwise(scalar.ROUND, x)
    # Multiplied up, as in NumPy, whose bits differ from those of `10.0 ** decimals`.
    scale = math.prod([10.0] * min(max(decimals, -decimals), 309))
    there, back = (scalar.MULTIPLY, scalar.DIVIDE)[:: 1 if decimals > 0 else -1]
    rounded = elementwise(back, elementwise(scalar.ROUND, elementwise(there, x, scale)), scale)
    return astype(rounded, x.dtype, copy=False)


def _copy(x: Array) -> Array:
    return result(operands.snapshot(x._node))


def _number(x: ArrayLike) -> Array:
    """Return `x`, with booleans as the int8 that NumPy's arithmetic makes of them."""
    x = operands.as_array(x)
    return astype(x, np.int8) if x.dtype == BOOL else x


def _whole(op: Elementwise, x: ArrayLike) -> Array:
    x = operands.as_array(x)
    return _copy(x) if x.dtype.kind in "biu" else elementwise(op, x)


def _conj(x: ArrayLike) -> Array:
    x = _number(x)
    return elementwise(scalar.CONJ, x) if x.dtype.kind == "c" else _copy(x)


def _logical_not(x: ArrayLike) -> Array:
    return elementwise(scalar.BITWISE_INVERT, astype(operands.as_array(x), BOOL, copy=False))


def _positive(x: ArrayLike) -> Array:
    x = operands.as_array(x)
    if x.dtype == BOOL:
        raise TypeError("positive is not defined for bool")
    return _copy(x)


def _reciprocal(x: ArrayLike) -> Array:
    x = _number(x)
    return astype(elementwise(scalar.DIVIDE, 1, x), x.dtype, copy=False)


def _square(x: ArrayLike) -> Array:
    x = _number(x)
    return elementwise(scalar.MULTIPLY, x, x)

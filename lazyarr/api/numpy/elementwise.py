"""NumPy's elementwise functions that the standard lacks. They take a ufunc's arguments."""

import math
from typing import Any, Unpack

import numpy as np

from lazyarr.api.arrays.array import Array, result
from lazyarr.api.arrays.operands import as_array, promoted
from lazyarr.api.numpy.averages import as_inexact
from lazyarr.api.standard.arguments import Out
from lazyarr.api.standard.elementwise import (
    atan2,
    copysign,
    floor_divide,
    greater_equal,
    isinf,
    isnan,
    less_equal,
    pow,
    remainder,
    sign,
    trunc,
)
from lazyarr.api.standard.searching import where
from lazyarr.api.standard.ufuncs import Options, apply, ufunc
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import cast
from lazyarr.ops.special.sinc import SINC


def _floating(*values: Any) -> list[Array]:
    """Return operands in the floating-point dtype that NumPy's functions would work in."""
    nodes = promoted(*values)
    dtype = np.promote_types(nodes[0].dtype, np.float32)
    return [result(cast(node, dtype)) for node in nodes]


def _real(*values: Any) -> list[Array]:
    arrays = _floating(*values)
    if arrays[0].dtype.kind == "c":
        raise TypeError("this function is not defined for complex numbers")
    return arrays


def _either(condition: Array, x1: Any, x2: Any) -> Array:
    return result(where(condition, x1, x2)._node)


def cbrt(x: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the cube root of each element."""
    return apply(scalar.CBRT, out, options, x)


def exp2(x: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return 2 to the power of each element."""
    return apply(scalar.EXP2, out, options, x)


def fabs(x: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the absolute value of each real element, as a float."""
    return apply(lambda x: abs(_real(x)[0]), out, options, x)


def rint(x: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the nearest whole number to each element, as a float. Ties go to the even one."""
    return apply(lambda x: _floating(x)[0].round(), out, options, x)


def deg2rad(x: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Convert angles from degrees to radians."""
    return apply(lambda x: _real(x)[0] * (math.pi / 180), out, options, x)


def rad2deg(x: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Convert angles from radians to degrees."""
    return apply(lambda x: _real(x)[0] * (180 / math.pi), out, options, x)


def sinc(x: Any) -> Array:
    """Return `sin(pi * x) / (pi * x)`, which is 1 at zero."""
    return result(SINC((math.pi * as_inexact(x))._node, order=0))


def angle(z: Any, deg: bool = False) -> Array:
    """Return the angle of each complex number from the positive real axis."""
    z = as_array(z)
    radians = atan2(z.imag, z.real) if z.dtype.kind == "c" else atan2(0, z)
    return rad2deg(radians) if deg else radians


@ufunc(scalar.FMOD)
def fmod(x1: Any, x2: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the remainder of `x1 / x2`, with the sign of `x1`."""
    return apply(scalar.FMOD, out, options, x1, x2)


@ufunc()
def fmax(x1: Any, x2: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the larger of each pair, or the one that is not NaN."""
    return apply(lambda a, b: _either(greater_equal(a, b) | isnan(b), a, b), out, options, x1, x2)


@ufunc()
def fmin(x1: Any, x2: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return the smaller of each pair, or the one that is not NaN."""
    return apply(lambda a, b: _either(less_equal(a, b) | isnan(b), a, b), out, options, x1, x2)


@ufunc()
def float_power(x1: Any, x2: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return `x1 ** x2`, computed in double precision."""

    def power(base: Any, exponent: Any) -> Array:
        x = as_array(base)
        return pow(x.astype(np.promote_types(x.dtype, np.float64)), exponent)

    return apply(power, out, options, x1, x2)


@ufunc()
def heaviside(x1: Any, x2: Any, /, out: Out = None, **options: Unpack[Options]) -> Array:
    """Return 0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""

    def step(*values: Any) -> Array:
        x, at_zero = _real(*values)
        return _either(x == 0, at_zero, where(x < 0, 0, sign(x)))

    return apply(step, out, options, x1, x2)


def divmod(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    """Return `x1 // x2` and `x1 % x2`."""
    return floor_divide(x1, x2), remainder(x1, x2)


def modf(x: Any, /) -> tuple[Array, Array]:
    """Return the fractional and whole parts of each element, both with its sign."""
    (x,) = _real(x)
    return _either(x == 0, x, copysign(where(isinf(x), 0, x - trunc(x)), x)), trunc(x)

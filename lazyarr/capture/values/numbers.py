"""Python's own arithmetic on traced numbers, which raises or grows where NumPy's would not.

Where Python would do either, the graph fails a check, and Python takes over.
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import arithmetic, operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import context
from lazyarr.capture.context import Raised, current, python_number, refuse
from lazyarr.capture.values import lengths
from lazyarr.capture.values.constness import number_type
from lazyarr.ir.dtypes import COMPLEX128, FLOAT64, INT64, DType
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node
from lazyarr.ir.trace import quietly
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.effects import REQUIRE
from lazyarr.ops.elementwise import cast
from lazyarr.ops.python_numbers import CHECKED_ADD, CHECKED_MULTIPLY, CHECKED_SUBTRACT
from lazyarr.ops.sources import CONSTANT

Operator = Callable[..., Any]
_CHECKED = {
    operator.add: CHECKED_ADD,
    operator.sub: CHECKED_SUBTRACT,
    operator.mul: CHECKED_MULTIPLY,
}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_BITWISE = (operator.and_, operator.or_, operator.xor)
_STRUCTURED = ("scan", "while_loop", "fori_loop", "cond")
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def check(condition: Any, error: type[Exception] = Exception) -> None:
    """Leave the call to Python unless `condition` holds. A transform takes NumPy's meaning."""
    if isinstance(condition, Array):
        if not current().is_transformed:
            context.require(condition._node)
        elif (listener := current().on_check) is not None:
            listener(condition._node, error)
    elif not condition:
        raise Raised(None)


def check_floor_division(*values: Any) -> None:
    """At an infinity, lazyarr gives the standard's result, which is not NumPy's or Python's."""
    for x in values if not current().is_transformed else ():
        if isinstance(x, list | tuple):
            check_floor_division(*x)
        elif type(x) is float or getattr(x, "dtype", INT64).kind == "f":
            if not isinstance(is_infinite := np.isinf(x).any(), Array) and is_infinite:
                refuse("it floor-divides with an infinity")
            check(~is_infinite)


def _kind(number: Any) -> str:
    kind = number_type(number)
    if kind is None:
        refuse("it computes with an integer that does not fit in 64 bits")
    return kind[0].kind


def _integer(number: Any) -> Node:
    return operands.as_node(number, INT64)


def binary(function: Operator, a: Any, b: Any) -> Any:
    """Apply an operator to two Python numbers, of which one at least is traced."""
    if (known := lengths.folded(function, a, b)) is not None:
        return known
    kinds = _kind(a) + _kind(b)
    if function in COMPARISONS or function in _BITWISE:
        if "c" in kinds and function not in (operator.eq, operator.ne):
            raise Raised(None)
        if kinds in ("if", "fi"):  # Python compares exactly, and a float rounds a larger integer
            whole = a if kinds == "if" else b
            if isinstance(whole, Array) or abs(whole) > 2**53:
                check((a != b) | ((whole >= -(2**53)) & (whole <= 2**53)))
        return function(a, b)
    if "f" in kinds or "c" in kinds:
        return _inexact(function, a, b, kinds)
    if function in _CHECKED:
        return python_number(_CHECKED[function](_integer(a), _integer(b)))
    if function in _DIVISIONS:
        check(b != 0, ZeroDivisionError)
        if function is operator.floordiv and not (type(b) is int and b != -1):
            check((a != -(2**63)) | (b != -1))
        if function is operator.truediv:  # Python rounds only the quotient, and floats each part
            for x in (a, b):
                if isinstance(x, Array) or abs(x) > 2**53:
                    check((x >= -(2**53)) & (x <= 2**53))
        return function(a, b)
    if function is operator.pow:
        return _integer_power(a, b)
    if not isinstance(b, Array) and b >= 64:
        refuse("it shifts an integer by 64 bits or more")
    if current().is_transformed and function is operator.lshift:  # which must not wrap unchecked
        return binary(operator.mul, a, binary_or_plain(operator.pow, 2, b))
    check((b >= 0) & (b < 64))
    result = function(a, b)
    if function is operator.lshift:
        check(result >> b == a)
    return result


def _inexact(function: Operator, a: Any, b: Any, kinds: str) -> Any:
    is_mixed = kinds.count("c") == 1 and sys.version_info >= (3, 14)
    result = _real_with_complex(function, a, b) if is_mixed else function(a, b)
    if function in _DIVISIONS:
        check(b != 0, ZeroDivisionError)
    elif function is operator.pow:
        check(wrap(scalar.ISFINITE(result._node)), ArithmeticError)
        if kinds[1] == "c":
            check((a != 0) | (b.imag == 0), ZeroDivisionError)
    return result


def _real_with_complex(function: Operator, a: Any, b: Any) -> Any:
    """From Python 3.14 the real number is not made complex first, which shows in special values."""
    is_first = _kind(a) == "c"
    z, x = (a, b) if is_first else (b, a)
    if function in (operator.add, operator.sub):
        is_negated = function is operator.sub and not is_first
        return to_complex(function(a.real, b.real), -z.imag if is_negated else z.imag)
    if function is operator.mul or (function is operator.truediv and is_first):
        x = x if isinstance(x, Array) else python_number(operands.as_node(float(x)))
        return to_complex(function(z.real, x), function(z.imag, x))
    result = function(a, b)
    if function is operator.truediv:
        check(_is_finite(result) & (result.real != 0) & (result.imag != 0))
    return result


def _integer_power(base: Any, exponent: Any) -> Any:
    if type(exponent) is int and exponent < 0:
        check(base != 0)
        return to_float(base) ** exponent
    if type(exponent) is int and exponent <= 8:
        result: Any = 1
        for step in range(exponent):
            result = binary(operator.mul, result, base) if step else +base
        return result
    is_unit = type(base) is int and abs(base) == 1
    exponent = exponent % 2 if is_unit and current().is_transformed else exponent
    fits = (exponent >= 0) & (abs(to_float(base)) ** to_float(exponent) < 2.0**62)
    safe = scalar.MAXIMUM(_integer(exponent), 0)
    if current().is_transformed and not is_unit:  # Python cannot take over inside a transform
        if current().can_unroll:
            refuse("a power of integers may be a fraction, or longer than 64 bits")
        message = "inside a transform, a power of integers must be an integer of 62 bits"
        safe = REQUIRE(safe, fits._node, error=OverflowError, message=message)
    check(fits)
    return python_number(scalar.POW(_integer(base), safe))


def unary(function: Operator, x: Array) -> Any:
    if (known := lengths.folded(function, x)) is not None:
        return known
    if x.dtype.kind == "c" and function is operator.abs:
        check(np.isfinite(abs(x)))
    if x.dtype.kind not in "bi" or function is operator.pos:
        return function(x)
    if function is operator.invert:  # in a structured loop, a carry has no other way to say `not`
        is_structured = any(scope.trace.name in _STRUCTURED for scope in current().scopes)
        return function(x if is_structured else python_number(_integer(x)))
    negative = CHECKED_SUBTRACT(_integer(0), _integer(x))
    is_negation = function is operator.neg
    return python_number(negative if is_negation else scalar.MAXIMUM(negative, _integer(x)))


def beside(number: Any, dtype: DType, function: Operator) -> Any:
    """Return a traced Python integer as an operand beside an array or scalar of `dtype`."""
    is_integer = type(number) is Array and number._kind is Kind.WEAK and number.dtype == INT64
    if not is_integer or dtype.kind not in "iu" or dtype == INT64 or function is operator.truediv:
        return number
    if function in COMPARISONS:
        return wrap(number._node, Kind.SCALAR)
    check_fits(number, dtype)
    return number


def check_fits(number: Any, dtype: DType) -> None:
    """NumPy refuses to store a number in an integer array that cannot hold it."""
    limits = np.iinfo(dtype)
    if number.dtype.kind == "f":
        fits = (number > limits.min - 1.0) & (number < limits.max + 1.0)
    elif np.can_cast(number.dtype, dtype):
        return
    else:
        fits = (number >= limits.min) & (number <= min(limits.max, 2**63 - 1))
    check(fits.all() if number.ndim else fits)


def check_store(array: Any, key: Any, value: Any) -> None:
    """Leave to Python a store for which NumPy warns or raises."""
    for x in value if type(value) in (list, tuple) else (value,):
        is_complex = type(x) is complex or getattr(x, "dtype", INT64).kind == "c"
        if is_complex and array.dtype.kind in "iuf":
            refuse("it stores complex numbers in a real array")
    if type(value) in (list, tuple) or getattr(value, "shape", None):
        items = key if type(key) is tuple else (key,)
        if len(items) == array.ndim and all(map(_is_one_integer, items)):
            refuse("it stores a sequence in one element")
    for x in value if type(value) in (list, tuple) else (value,):
        is_number = type(x) is Array and x._kind is not Kind.ARRAY
        kinds = "iu" if context.is_sequence(x) else ""
        if array.dtype.kind in (("iu" if x._kind is Kind.WEAK else "i") if is_number else kinds):
            check_fits(x, array.dtype)


def _is_one_integer(x: Any) -> bool:
    return type(x) in (int, Length) or (getattr(x, "ndim", 1) == 0 and x.dtype.kind in "iu")


def _check_real_number(x: Array) -> None:
    if x.size != 1 or (x.dtype.kind == "c" and x._kind is Kind.WEAK):
        raise Raised(None)
    if x.ndim or x.dtype.kind == "c":  # NumPy may only warn
        refuse("it converts an array with axes, or a complex number, to a real number")


def to_float(x: Any) -> Any:
    if not isinstance(x, Array):
        return float(x)
    _check_real_number(x)
    return python_number(cast(x._node, FLOAT64))


def to_int(x: Array) -> Array:
    _check_real_number(x)
    check_fits(x, INT64)
    with quietly():
        return python_number(lengths.settled(cast(x._node, INT64)))


def to_complex(real: Any = 0.0, imag: Any = 0.0) -> Any:
    for part in (real, imag):
        if getattr(part, "ndim", 0):
            _check_real_number(part)
    if _kind(real) == "c" or _kind(imag) == "c":
        parts = [python_number(operands.as_node(part, COMPLEX128)) for part in (real, imag)]
        return parts[0] if type(imag) is float and not imag else parts[0] + parts[1] * 1j
    return python_number(scalar.COMPLEX(*(operands.as_node(x, FLOAT64) for x in (real, imag))))


def as_index(x: Any) -> Any:
    """Return what `operator.index` would, traced if `x` is."""
    if not isinstance(x, Array):
        return operator.index(x)
    if x.ndim or x.dtype.kind not in ("bi" if x._kind is Kind.WEAK else "iu"):
        raise Raised(None)
    if x._cell.node.op is CONSTANT:
        return int(x)
    return x if x._kind is Kind.WEAK and x.dtype == INT64 else to_int(x)


def offset(position: Any, amount: int) -> Any:
    """Add to a position or a length, which is too small to overflow."""
    return lengths.shown(lengths.bare(position) + amount) if amount else position


def binary_or_plain(function: Operator, a: Any, b: Any) -> Any:
    is_traced = isinstance(a, Array) or isinstance(b, Array)
    return binary(function, a, b) if is_traced else function(a, b)


def _is_finite(x: Any) -> Any:
    return wrap(scalar.ISFINITE(x._node)) if isinstance(x, Array) else math.isfinite(x)


def _not_infinite(x: Array) -> Array:
    return ~wrap(scalar.ISINF(x._node))


# For each function of `math`: its primitive, and the arguments for which it surely does not raise.
_MATH: dict[str, tuple[Any, Callable[..., Any] | None]] = {
    **dict.fromkeys(("sin", "cos", "tan"), (None, _not_infinite)),
    **dict.fromkeys(("asin", "acos"), (None, lambda x: ~(abs(x) > 1))),
    **dict.fromkeys(("log", "log2", "log10"), (None, lambda x: ~(x <= 0))),
    **dict.fromkeys(("exp", "expm1"), (None, lambda x: ~(x > 709.78))),
    **dict.fromkeys(("sinh", "cosh"), (None, lambda x: ~(abs(x) > 710.47))),
    **dict.fromkeys(("atan", "atan2", "tanh", "asinh", "erf", "erfc", "cbrt"), (None, None)),
    **dict.fromkeys(("copysign", "nextafter", "isnan", "isinf", "isfinite"), (None, None)),
    "sqrt": (None, lambda x: ~(x < 0)),
    "log1p": (None, lambda x: ~(x <= -1)),
    "exp2": (None, lambda x: ~(x >= 1024)),
    "acosh": (None, lambda x: ~(x < 1)),
    "atanh": (None, lambda x: ~(abs(x) >= 1)),
    "fmod": (None, lambda x, y: _not_infinite(x) & (y != 0)),
    "fabs": (scalar.ABS, None),
    "lgamma": (scalar.GAMMALN, lambda x: (x > 0) & (x < 1e300)),
}


def math_function(name: str, *args: Any) -> Any:
    """Apply a function of `math` to numbers, of which one at least is traced."""
    if name in ("floor", "ceil", "trunc"):
        (x,) = args
        if x._kind is not Kind.WEAK and not hasattr(x.dtype.type, f"__{name}__"):
            if name == "trunc":
                raise Raised(None)
            x = to_float(x)
        is_float = x.dtype.kind == "f"
        return to_int(wrap(getattr(scalar, name.upper())(x._node)) if is_float else x)
    if name == "isqrt":
        n = as_index(*args)
        check((n >= 0) & (n < 2**52))
        return to_int(math_function("sqrt", n))
    if name not in _MATH and name not in ("degrees", "radians", "hypot", "pow"):
        refuse(f"`math.{name}` is not compiled for traced numbers")
    floats = [python_number(operands.as_node(to_float(x))) for x in args]
    if name == "log" and len(floats) == 2:
        check(floats[1] != 1)
        return math_function("log", floats[0]) / math_function("log", floats[1])
    if name in ("degrees", "radians"):
        return floats[0] * getattr(math, name)(1.0)
    if name == "hypot":
        result = abs(floats[0])
        for x in floats[1:]:
            result = python_number(scalar.HYPOT(result._node, x._node))
        return result
    if name == "pow":
        check(_is_finite(result := floats[0] ** to_float(args[1])))
        return result
    op, domain = _MATH[name]
    if domain is not None:
        error = OverflowError if name.startswith(("exp", "sinh", "cosh")) else ValueError
        check(domain(*floats), Exception if name == "lgamma" else error)
    result = arithmetic.elementwise(op or getattr(scalar, name.upper()), *floats)
    return python_number(result._node)

"""Built-ins and functions of `math` on numbers, traced or not."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture.context import Raised, python_number, refuse
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.values import (
    iterator,
    numbers,
    operators,
)
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import (
    is_constant,
    is_python_number,
    natively,
    number_type,
)
from lazyarr.capture.values.protocol import (
    Rank,
    as_printable,
    call,
    of,
)
from lazyarr.ir.trace import quietly
from lazyarr.ops.elementwise import ROUND

_INTEGER_MATH = ("factorial", "comb", "perm", "gcd", "lcm")
_COMPLEX_MATH = {"exp": np.exp, "sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "phase": np.angle}


def on_constants(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    action = f"it calls `{function.__name__}` on"
    args, kwargs = as_printable((iterator.used_up(args), kwargs), action)
    return adopted(natively(function, *args, **kwargs))


@splitting
def of_math(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    name, is_real = function.__name__, function.__self__ is math
    if kwargs or not any(isinstance(x, Array) for x in args) or name in _INTEGER_MATH:
        return on_constants(function, *args, **kwargs)
    if not is_real and (name not in _COMPLEX_MATH or len(args) != 1):
        return on_constants(function, *args)
    with quietly():
        if is_real:
            return numbers.math_function(name, *args)
        result = call(_COMPLEX_MATH[name], numbers.to_complex(*args))
    numbers.check(np.isfinite(result))
    return python_number(result._node)


@splitting
def convert(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs:
        return of(args[0]).converted(kind)
    given = (*args, *kwargs.values())
    if kind is complex and not is_constant(given) and all(map(_is_array_or_number, given)):
        return numbers.to_complex(*args, **kwargs)
    return on_constants(kind, *args, **kwargs)


def _is_array_or_number(value: Any) -> bool:
    return isinstance(value, Array) or bool(number_type(value))


@splitting
def rounded(number: Any, ndigits: Any = None) -> Any:
    is_in_decimal = is_python_number(number) and ndigits is not None  # as Python's is
    if not isinstance(number, Array) or is_in_decimal:
        return on_constants(round, number, ndigits)
    if not hasattr(of(number).kind, "__round__"):
        raise Raised(None)
    if ndigits is None:
        return numbers.to_int(wrap(ROUND(number._node)) if number.dtype.kind == "f" else number)
    return number.round(operator.index(ndigits))


@splitting
def quotient_and_rest(a: Any, b: Any) -> Any:
    if is_constant((a, b)):
        return on_constants(divmod, a, b)
    if any(of(x).rank > Rank.ARRAY for x in (a, b)):
        refuse("it calls `divmod` on an object")
    return operators.binary("floordiv", a, b), operators.binary("mod", a, b)


def power(base: Any, exp: Any, mod: Any = None) -> Any:
    return operators.binary("pow", base, exp) if mod is None else on_constants(pow, base, exp, mod)

"""Operators of which one operand at least is a traced array or number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array
from lazyarr.capture import ragged
from lazyarr.capture.context import Raised, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.memory import ordering
from lazyarr.capture.values import numbers, operators
from lazyarr.capture.values.constness import is_python_number, number_type
from lazyarr.capture.values.protocol import as_constant, of, opened
from lazyarr.ir.node import now
from lazyarr.ir.trace import quietly


def _is_traced(value: Any) -> bool:
    return isinstance(value, Array | ragged.Ragged)


def in_order(result: Any, inputs: Sequence[Any], *function: Any) -> Any:
    """Give a new array NumPy's order in memory. Run-time shapes have their own rule."""
    if any(isinstance(x, ragged.Ragged) for x in inputs):
        return result
    return ordering.following(result, inputs, *function)


def binary(name: str, a: Any, b: Any, in_place: bool) -> Any:
    function = operators.function_of(name)
    if name == "floordiv":
        numbers.check_floor_division(opened((a, b)))
    if is_python_number(a) and is_python_number(b):
        with quietly():
            return numbers.binary(function, a, b)
    if not all(_is_traced(x) or number_type(x) or type(x) is int for x in (a, b)):
        if is_python_number(a) or is_python_number(b) or _is_repetition(name, a, b):
            return _beside_other(name, a, b)
        a, b = opened(a), opened(b)
        if not all(_is_traced(x) or operands.is_operand(x) for x in (a, b)):
            other = of(b if _is_traced(a) else a).description
            refuse(f"it applies an operator to an array and {other}")
    a, b = (operands.as_array(x) if isinstance(x, np.generic) else x for x in (a, b))
    if _is_traced(a) and _is_traced(b):
        a, b = numbers.beside(a, b.dtype, function), numbers.beside(b, a.dtype, function)
    since = now()
    if not in_place or of(a).kind is not np.ndarray:
        result = in_order(function(a, b), (a, b), *[np.matmul] * (name == "matmul"))
    elif isinstance(a, Array) and isinstance(b, ragged.Ragged):
        result = ragged.in_place(function, a, b)
    else:
        result = operators.function_of(f"i{name}")(a, b)
    if name == "pow":
        scopes.watch(result, since)
    return result


def _is_repetition(name: str, a: Any, b: Any) -> bool:
    number = a if _is_traced(a) else b
    return name in ("mul", "mod") and not number.ndim and (name == "mul" or isinstance(a, str))


def _beside_other(name: str, a: Any, b: Any) -> Any:
    """Apply an operator to a traced number and something that is no number."""
    if name in ("eq", "ne") and (a is None or b is None or str in (type(a), type(b))):
        return name == "ne"
    if any(x is None or type(x) is object for x in (a, b)) and name not in ("eq", "ne"):
        raise Raised(None)
    items, count = (b, a) if _is_traced(a) else (a, b)
    if name == "mul" and (result := of(items).repeated(count)) is not None:
        return result
    return operators.binary(
        name, *(as_constant(x, "it needs") if _is_traced(x) else x for x in (a, b))
    )

"""Python's operators on arrays."""

import functools
import operator
from typing import Any

from lazyarr.api.arrays import arithmetic, dispatch, indexing, item_shortcuts, shortcuts
from lazyarr.api.arrays.array import ARRAY, WEAK, Array, method
from lazyarr.api.arrays.shortcuts import Function
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise

_PLAIN = (Array, float, int)


def _recorded(op: Elementwise | str, left: Any, right: Any) -> Any:
    is_plain = type(left) in _PLAIN and type(right) in _PLAIN
    if isinstance(op, str) or op is scalar.POW or not is_plain:
        return arithmetic.operate(op, left, right)
    if getattr(left, "_kind", WEAK) is WEAK and getattr(right, "_kind", WEAK) is WEAK:
        return arithmetic.operate(op, left, right)
    return arithmetic.elementwise(op, left, right)


def _power(base: Any, exponent: Any) -> Any:
    if type(exponent) is not int or not 2 <= exponent <= 4 or base.dtype.kind == "c":
        return shortcuts.by_rule(scalar.POW, base, exponent)
    if base.dtype.kind == "b":
        return base**exponent
    square = base * base
    return square if exponent == 2 else square * (base if exponent == 3 else square)


def _on_values(op: Elementwise | str, python: Function) -> Function:
    """Return what computes an operator from NumPy's arrays and scalars."""
    if isinstance(op, str) or op.numpy is op.ufunc:
        return python
    return _power if op is scalar.POW else functools.partial(shortcuts.by_rule, op)


def _binary(name: str, op: Elementwise | str, mirror: str, *, swaps: bool = False) -> Function:
    """Define `__name__`, for which Python would next try `__mirror__` on the other operand."""
    python = getattr(operator, f"__{name}__")
    compute = _on_values(op, python)
    shortcut = shortcuts.product if isinstance(op, str) else shortcuts.binary

    def recorded(self: Array, other: Any, /) -> Any:
        answer = _recorded(op, other, self) if swaps else _recorded(op, self, other)
        if answer is NotImplemented and dispatch.answers_for_itself(other, f"__{mirror}__"):
            return dispatch.foreign_operator(python, self, other)
        return answer

    plain = shortcuts.operator_method(shortcut, compute, python, recorded, swaps=False)
    return method(plain, f"__{name}__")


def _arithmetic(name: str, op: Elementwise | str) -> None:
    """Define the plain, reflected and in-place methods of an operator."""
    python, python_in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    plain, compute = _binary(name, op, f"r{name}"), _on_values(op, python)
    shortcut = shortcuts.product if isinstance(op, str) else shortcuts.binary
    overwrites = compute is python and not isinstance(op, str)

    def recorded(self: Array, other: Any, /) -> Any:
        answer = _recorded(op, other, self)
        if answer is NotImplemented and dispatch.answers_for_itself(other, f"__r{name}__"):
            return dispatch.foreign_operator(python, other, self)
        return answer

    def in_place(self: Array, other: Any, /) -> Any:
        if self._kind is not ARRAY:
            return plain(self, other)
        if overwrites and item_shortcuts.in_place(python_in_place, self, other):
            return self
        answer = _recorded(op, self, other)
        if answer is not NotImplemented:
            return indexing.store_result(self, answer)
        if dispatch.answers_for_itself(other, f"__r{name}__"):
            return dispatch.foreign_operator(python_in_place, self, other)
        return NotImplemented

    reflected = shortcuts.operator_method(shortcut, compute, python, recorded, swaps=True)
    method(reflected, f"__r{name}__")
    method(in_place, f"__i{name}__")


def _unary(name: str, op: Elementwise) -> None:
    python = getattr(operator, f"__{name}__")

    def unary(self: Array, /) -> Array:
        answer = shortcuts.unary(python, python, self)
        return arithmetic.operate(op, self) if answer is None else answer

    method(unary, f"__{name}__")


_arithmetic("add", scalar.ADD)
_arithmetic("sub", scalar.SUBTRACT)
_arithmetic("mul", scalar.MULTIPLY)
_arithmetic("truediv", scalar.DIVIDE)
_arithmetic("floordiv", scalar.FLOOR_DIVIDE)
_arithmetic("mod", scalar.REMAINDER)
_arithmetic("pow", scalar.POW)
_arithmetic("and", scalar.BITWISE_AND)
_arithmetic("or", scalar.BITWISE_OR)
_arithmetic("xor", scalar.BITWISE_XOR)
_arithmetic("lshift", scalar.BITWISE_LEFT_SHIFT)
_arithmetic("rshift", scalar.BITWISE_RIGHT_SHIFT)
_arithmetic("matmul", "matmul")
_binary("lt", scalar.LESS, "gt")
_binary("le", scalar.LESS_EQUAL, "ge")
_binary("gt", scalar.LESS, "lt", swaps=True)
_binary("ge", scalar.LESS_EQUAL, "le", swaps=True)
_binary("eq", scalar.EQUAL, "eq")
_binary("ne", scalar.NOT_EQUAL, "ne")
_unary("neg", scalar.NEGATIVE)
_unary("abs", scalar.ABS)
_unary("invert", scalar.BITWISE_INVERT)


@method
def __pos__(self: Array, /) -> Array:
    return arithmetic.positive(self)


@method
def __divmod__(self: Array, other: Any, /) -> Any:
    if dispatch.answers_for_itself(other, "__rdivmod__"):
        return dispatch.foreign_operator(divmod, self, other)
    if getattr(type(other), "__array_ufunc__", True) is None:
        return NotImplemented
    return self // other, self % other


@method
def __rdivmod__(self: Array, other: Any, /) -> tuple[Array, Array]:
    return other // self, other % self


@method
def __contains__(self: Array, value: Any, /) -> bool:
    matches: Any = self == value
    return matches is not False and bool(matches.any()._peek("the `in` operator"))


def _get_item(self: Array, key: Any, /) -> Array:
    answer = item_shortcuts.get_item(self, key)
    return indexing.get_item(self, key) if answer is None else answer


def _set_item(self: Array, key: Any, value: Any, /) -> None:
    if not item_shortcuts.set_item(self, key, value):
        indexing.set_item(self, key, value)


method(_get_item, "__getitem__")
method(_set_item, "__setitem__")

"""Python's operators on arrays."""

import datetime
import numbers
import operator
from typing import Any

from lazyarr.api.arrays import arithmetic, dispatch, indexing, thin, thin_functions
from lazyarr.api.arrays.array import ARRAY, SCALAR, WEAK, Array, method
from lazyarr.api.arrays.result_order import following
from lazyarr.api.arrays.thin import Function
from lazyarr.api.numpy.fallback import adopted
from lazyarr.ir.dtypes import NotNumbers
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise

_PLAIN = (Array, float, int)
_OBJECTS = (str, bytes, type(None), datetime.date, datetime.timedelta, numbers.Number)


def _recorded(op: Elementwise | str, left: Any, right: Any) -> Any:
    is_plain = type(left) in _PLAIN and type(right) in _PLAIN
    if isinstance(op, str) or op is scalar.POW or not is_plain:
        return arithmetic.operate(op, left, right)
    if getattr(left, "_kind", WEAK) is WEAK and getattr(right, "_kind", WEAK) is WEAK:
        return arithmetic.operate(op, left, right)
    return arithmetic.elementwise(op, left, right)


_ON_VALUES: dict[Elementwise | str, Function] = {
    "matmul": thin_functions.product,
    scalar.POW: thin_functions.power,
    scalar.FLOOR_DIVIDE: thin_functions.floor_divide,
}


def _is_count(x: Array) -> bool:
    """Return whether `x` repeats a list, as NumPy's integers do."""
    return x._kind is SCALAR and x.dtype.kind in "iu" and dispatch.may_leave_to_numpy(x)


def _method(
    name: str, op: Elementwise | str, python: Function, recorded: Function, swaps: bool
) -> Function:
    """Define an operator, which is `recorded` unless its operands are small and stored."""
    compute = _ON_VALUES.get(op, python)
    checked = compute if op == "matmul" else thin.broadcasting(compute)

    def general(self: Array, other: Any, /) -> Any:
        pair = (other, self) if swaps else (self, other)
        if (answer := thin.call(checked, python, pair, {})) is not None:
            return answer
        is_repeat = op is scalar.MULTIPLY and type(other) in (list, tuple) and _is_count(self)
        try:
            answer = NotImplemented if is_repeat else recorded(self, other)
        except NotNumbers:
            if not dispatch.may_leave_to_numpy(pair):
                raise
        else:
            if answer is not NotImplemented:
                return following(answer, checked, pair, {})
            if not (
                (is_repeat or isinstance(other, _OBJECTS)) and dispatch.may_leave_to_numpy(pair)
            ):
                return answer
        return adopted(dispatch.foreign_operator(python, *pair))

    return method(thin.binary(compute, general, swaps=swaps), name)


def _binary(name: str, op: Elementwise | str, mirror: str, *, swaps: bool = False) -> Function:
    """Define `__name__`, for which Python would next try `__mirror__` on the other operand."""
    python = getattr(operator, f"__{name}__")

    def recorded(self: Array, other: Any, /) -> Any:
        answer = _recorded(op, other, self) if swaps else _recorded(op, self, other)
        if answer is NotImplemented and dispatch.answers_for_itself(other, f"__{mirror}__"):
            return dispatch.foreign_operator(python, self, other)
        return answer

    return _method(f"__{name}__", op, python, recorded, False)


def _arithmetic(name: str, op: Elementwise | str) -> None:
    """Define the plain, reflected and in-place methods of an operator."""
    python, python_in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    plain = _binary(name, op, f"r{name}")
    overwrites = op not in _ON_VALUES

    def recorded(self: Array, other: Any, /) -> Any:
        answer = _recorded(op, other, self)
        if answer is NotImplemented and dispatch.answers_for_itself(other, f"__r{name}__"):
            return dispatch.foreign_operator(python, other, self)
        return answer

    def in_place(self: Array, other: Any, /) -> Any:
        if self._kind is not ARRAY:
            return plain(self, other)
        if overwrites and thin.write(python_in_place, python_in_place, self, other):
            return self
        answer = _recorded(op, self, other)
        if answer is not NotImplemented:
            return indexing.store_result(self, answer)
        if dispatch.answers_for_itself(other, f"__r{name}__"):
            return dispatch.foreign_operator(python_in_place, self, other)
        return NotImplemented

    _method(f"__r{name}__", op, python, recorded, True)
    method(in_place, f"__i{name}__")


def _unary(name: str, op: Elementwise) -> None:
    python = getattr(operator, f"__{name}__")

    def general(self: Array, /) -> Array:
        answer = thin.call(python, python, (self,), {})
        return (
            following(arithmetic.operate(op, self), python, (self,), {})
            if answer is None
            else answer
        )

    method(thin.unary(python, general), f"__{name}__")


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


method(thin.item_reader(indexing.get_item), "__getitem__")
method(thin.item_writer(indexing.set_item), "__setitem__")

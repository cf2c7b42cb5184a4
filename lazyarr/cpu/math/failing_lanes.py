"""Scalar functions that can fail, as their results and the lanes that are wrong."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lazyarr.cpu import math
from lazyarr.cpu.llvm.builder import BOOL, Complex, DType, Value, vector_type

Vector = Value | Complex


def _with_overflow(intrinsic: str) -> Callable[[Value, Value], tuple[Value, Value]]:
    def checked(x: Value, y: Value) -> tuple[Value, Value]:
        pair = f"{{{x.type}, {vector_type(BOOL, x.lanes)}}}"
        callee = f"llvm.{intrinsic}.with.overflow.{x.suffix}"
        both = x.function.call(pair, callee, (x.type, x.name), (y.type, y.name))
        return x.derive(f"extractvalue {pair} {both}, 0"), x.derive(
            f"extractvalue {pair} {both}, 1", BOOL
        )

    return checked


_ON_ANY_DTYPE: dict[str, Callable[..., tuple[Vector, Value | None]]] = {
    "check": lambda condition, x: (x, ~condition),
    "keep": lambda value, token: (token, None),
    "unordered_add": lambda total, term: (math.apply("add", total, term), None),
    "pow": lambda x, y: (math.apply("pow", x, y), y < 0 if y.dtype.kind == "i" else None),
    "checked_add": _with_overflow("sadd"),
    "checked_subtract": _with_overflow("ssub"),
    "checked_multiply": _with_overflow("smul"),
}


def attempt(
    name: str, params: Mapping[str, Any], dtype: DType, operands: Sequence[Vector]
) -> tuple[Vector, Value | None]:
    """Emit any elementwise primitive. Return its result, and the lanes that fail if some can."""
    if name == "cast":
        return math.cast(operands[0], dtype), None
    if name == "vectorized":
        result, failed = params["function"].emit(*operands)
        return result, failed
    if name in _ON_ANY_DTYPE:
        return _ON_ANY_DTYPE[name](*operands)
    return math.apply(name, *operands), None

"""Python's operators, on any two values."""

from __future__ import annotations

import ast
import operator
from collections.abc import ItemsView
from typing import Any

import numpy as np

from lazyarr.capture.context import refuse
from lazyarr.capture.flow import branches, scopes
from lazyarr.capture.library import prelude
from lazyarr.capture.values import choice
from lazyarr.capture.values.constness import (
    DICTS,
    NUMBERS,
    is_constant,
    is_python_number,
    natively,
    number_type,
)
from lazyarr.capture.values.protocol import Condition, Rank, as_constant, as_printable, call, of
from lazyarr.ir.dtypes import BOOL
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import NOT_EQUAL

BINARY: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift"},
    **{ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
UNARY: dict[type, str] = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_MAX_REPEATED = 200_000
"""Python repeats an item in a nanosecond, and each use of it here takes microseconds."""


def function_of(name: str) -> Any:
    return getattr(operator, f"__{name}__")


def truth(value: Any) -> Condition:
    return value if type(value) is bool else of(value).truth()


def negation(value: Any) -> Any:
    return branches.as_value(branches.negated(truth(value)))


def is_nonzero(node: Node) -> Node:
    return node if node.dtype == BOOL else NOT_EQUAL(node, 0)


def binary(name: str, a: Any, b: Any, in_place: bool = False) -> Any:
    first, second = of(a), of(b)
    if in_place and first.update(name, b):
        return a
    judge = second if second.rank > first.rank else first
    if judge.rank > Rank.BUILTIN:
        return judge.operate(name, a, b, in_place)
    return between_builtins(name, a, b)


def between_builtins(name: str, a: Any, b: Any) -> Any:
    a, b = of(a).whole(), of(b).whole()
    if name in MIRRORED and not is_constant((a, b)):
        return _compare_builtins(name, a, b)
    if isinstance(a, str | bytes):
        b = as_printable(b, "it formats")
    if any(isinstance(x, ItemsView) and not is_constant(tuple(x)) for x in (a, b)):
        refuse("it makes a set of a dict's items, which are not all constants")
    for items, count in ((a, b), (b, a)) if name == "mul" else ():
        is_repeat = isinstance(items, list | tuple) and isinstance(count, int | np.integer)
        if is_repeat and len(items) * int(count) > _MAX_REPEATED:
            refuse(f"it makes a sequence of more than {_MAX_REPEATED:,} items: use an array")
    result = natively(function_of(name), a, b)
    return scopes.born(result) if type(result) in (list, set, *DICTS) else result


def _compare_builtins(name: str, a: Any, b: Any) -> Any:
    if name == "ne":
        return negation(_compare_builtins("eq", a, b))
    if name == "eq" and (answer := of(a).equals(b)) is not None:
        return answer
    are_alike = (isinstance(a, tuple) and isinstance(b, tuple)) or type(a) is type(b) is list
    if name != "eq" and are_alike:
        first, second = (a, b) if name[0] == "l" else (b, a)
        return call(prelude.is_before, first, second, name[1] == "t")
    if name == "eq" and any(x is None or type(x) in (*NUMBERS, str) for x in (a, b)):
        return False
    return natively(function_of(name), *as_constant((a, b), "it compares"))


def compare(kind: type, a: Any, b: Any) -> Any:
    """Apply the comparison that a class of `ast` stands for."""
    if kind in BINARY:
        return binary(BINARY[kind], a, b)
    holds = identical(a, b) if kind in (ast.Is, ast.IsNot) else choice.split(_contains, a, b)
    return branches.as_value(truth(holds)) if kind in (ast.Is, ast.In) else negation(holds)


def _contains(item: Any, owner: Any) -> Any:
    found = of(owner).contains(item)
    return call(prelude.contains, item, owner) if found is None else found


def identical(a: Any, b: Any) -> Any:
    return choice.split(_identical, a, b)


def _identical(a: Any, b: Any) -> Any:
    if a is b:
        return True
    if number_type(a) and number_type(b) and not is_constant((a, b)):
        if all(is_python_number(x) and of(x).kind is bool for x in (a, b)):
            return a == b
        refuse("it asks whether two numbers are the same object")
    first, second = of(a), of(b)
    if first.family is second.family:
        first.tell_apart(second)
        second.tell_apart(first)
    return False

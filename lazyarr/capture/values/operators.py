"""Python's operators and truth, on every kind of value."""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import ItemsView
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import attributes, calls, containers, library, memory, numbers, outside, scopes
from lazyarr.capture.branches import Condition, as_value, is_choice, negated, split
from lazyarr.capture.context import current, refuse
from lazyarr.capture.deferred import ragged
from lazyarr.capture.values import (
    DICTS,
    NUMBERS,
    PYTHON_TYPES,
    Instance,
    MixedNumber,
    OneOf,
    Outside,
    Raised,
    Range,
    Symbolic,
    are_same,
    is_constant,
    is_python_number,
    number_type,
    type_of,
)
from lazyarr.ir.dtypes import BOOL
from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.node import Node, now
from lazyarr.ir.trace import NeedsValue, quietly
from lazyarr.lazy.concrete import value_of
from lazyarr.ops.elementwise import NOT_EQUAL
from lazyarr.ops.movement import reshape

_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    abs: "abs",  # type: ignore[dict-item]
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_MAX_FOLDED_SIZE, _MAX_FOLDED_NODES = 1 << 16, 100
SYNTAX = {getattr(operator, f"__{name}__"): kind for kind, name in _NAMES.items()}
"""The operator for each function of the `operator` module."""


def is_traced(value: Any) -> bool:
    return isinstance(value, Array | ragged.Ragged)


def truth(value: Any) -> Condition:
    if type(value) is bool:
        return value
    if isinstance(value, Array):
        if value.size != 1:
            raise Raised(None)
        return _folded(_is_nonzero(reshape(value._node, ())))
    if isinstance(value, MixedNumber):
        return _is_nonzero(value.node)
    if is_choice(value):
        return truth(split(lambda option: as_value(truth(option)), value))
    if outside.is_container(value) or isinstance(value, list | Range):
        return truth(calls.call(len, [value], {}))
    for name in ("__bool__", "__len__"):
        if attributes.is_object(value, name) and attributes.special_method(value, name) is not None:
            return truth(attributes.call_special(value, name))
    return isinstance(value, Symbolic) or bool(value)


def _is_nonzero(node: Node) -> Node:
    return node if node.dtype == BOOL else NOT_EQUAL(node, 0)


def _folded(node: Node) -> Condition:
    """Evaluate a condition that is quick to, and depends on no input.

    On the second try, do so too if it depends only on numbers, whose values then guard the trace.
    """
    capture, nodes = current(), [node]
    for part in nodes:
        if part.op.graphs or part.size > _MAX_FOLDED_SIZE or len(nodes) > _MAX_FOLDED_NODES:
            return node
        if part.op is PARAMETER and (part.shape or part not in capture.trace.stand_ins):
            return node
        nodes += [source for source in part.inputs if source not in nodes]
    if node.trace is not None and not capture.is_static:
        capture.features.add("guess")
        return node
    try:
        return bool(value_of(node, "bool()"))
    except NeedsValue:
        return node


def binary(kind: type, a: Any, b: Any, in_place: bool = False) -> Any:
    name = _NAMES[kind]
    if is_choice(a) or is_choice(b):
        a, b = _settled(a, b, name), _settled(b, a, name)
        if is_choice(a) or is_choice(b):
            return split(lambda a, b: binary(kind, a, b, in_place), a, b)
    if in_place and (type(a) is list or outside.is_container(a)) and not _adds_first(name, b):
        if name == "add" or name == "or":
            containers.call_method(a, "extend" if name == "add" else "update", [b])
            return a
        refuse("it repeats a list in place")
    if in_place and type(a) in DICTS and name == "or":
        containers.call_method(a, "update", [b])
        return a
    if _has_operators(a) or _has_operators(b):
        return _by_methods(name, a, b, in_place)
    function = getattr(operator, f"__{name}__")
    if not in_place and any(
        type(x) is not Array and library.is_array_code(type(x)) for x in (a, b)
    ):
        return library.adopted(function(*library.opened((a, b))))
    if is_traced(a) or is_traced(b):
        return _numeric(name, a, b, in_place)
    a, b = outside.contents_of(a), outside.contents_of(b)
    if isinstance(a, np.generic) != isinstance(b, np.generic) and not is_constant((a, b)):
        return _numeric(name, operands.as_array(a) if isinstance(a, np.generic) else a, b, False)
    if name in _MIRRORED and not is_constant((a, b)):
        return _compare_sequences(kind, a, b)
    if isinstance(a, str | bytes):
        b = containers.as_printable(b, "it formats")
    if any(isinstance(x, ItemsView) and not is_constant(tuple(x)) for x in (a, b)):
        refuse("it makes a set of a dict's items, which are not all constants")
    if in_place and isinstance(a, set):
        return calls.natively(getattr(operator, f"__i{name}__"), scopes.touch(a), b)
    containers.refuse_runs(a, b)
    return library.adopted(calls.natively(function, a, b), shallow=True)


def _adds_first(name: str, value: Any) -> bool:
    """Return whether `list += value` goes to `value.__radd__`, which Python tries first."""
    if name != "add" or is_python_number(value):
        return False
    if attributes.is_object(value, "__radd__"):
        return attributes.special_method(value, "__radd__") is not None
    return is_traced(value) or isinstance(value, np.generic)


def _has_operators(value: Any) -> bool:
    if isinstance(value, tuple):
        return type(value) is not tuple and attributes.has_python_operators(type(value))
    return isinstance(value, Instance | Outside) and not outside.is_container(value)


def _settled(value: Any, other: Any, name: str) -> Any:
    """Return a number of mixed type as a plain one, if no type would give another result."""
    if not isinstance(value, MixedNumber) or name in ("pow", "matmul"):
        return value
    if (type(other) is Array and other._kind is not Kind.WEAK) or isinstance(other, np.generic):
        examples = (PYTHON_TYPES[t.kind]() if k is Kind.WEAK else t for t, k in value.types)
        results = {np.result_type(example, other.dtype) for example in examples}
        if results == {np.result_type(value.node.dtype, other.dtype)} and (
            value.node.dtype.itemsize >= 8 or value.node.dtype.kind == "f"
        ):
            return wrap(value.node, Kind.SCALAR)
    return value


def _numeric(name: str, a: Any, b: Any, in_place: bool) -> Any:
    function = getattr(operator, f"__{name}__")
    if name == "floordiv":
        numbers.check_floor_division(library.opened((a, b)))
    if is_python_number(a) and is_python_number(b):
        with quietly():
            return numbers.binary(function, a, b)
    if not all(is_traced(x) or number_type(x) or type(x) is int for x in (a, b)):
        if is_python_number(a) or is_python_number(b) or _is_repetition(name, a, b):
            return _beside_other(name, a, b)
        a, b = library.opened(a), library.opened(b)
        if not all(is_traced(x) or operands.is_operand(x) for x in (a, b)):
            other = containers.describe(b if is_traced(a) else a)
            refuse(f"it applies an operator to an array and {other}")
    a, b = (operands.as_array(x) if isinstance(x, np.generic) else x for x in (a, b))
    if is_traced(a) and is_traced(b):
        a, b = numbers.beside(a, b.dtype, function), numbers.beside(b, a.dtype, function)
    since = now()
    if not in_place or not is_traced(a) or getattr(a, "_kind", Kind.ARRAY) is not Kind.ARRAY:
        result = np.sqrt(a) if name == "pow" and numbers.is_square_root(a, b) else function(a, b)
        result = memory.following(result, (a, b), *[np.matmul] * (name == "matmul"))
    elif name == "pow" and numbers.is_square_root(a, b):
        result = np.sqrt(a, out=a)
    elif isinstance(a, Array) and isinstance(b, ragged.Ragged):
        result = ragged.in_place(function, a, b)
    else:
        result = getattr(operator, f"__i{name}__")(a, b)
    if name == "pow":
        scopes.watch(result, since)
    return result


def _is_repetition(name: str, a: Any, b: Any) -> bool:
    number = a if is_traced(a) else b
    return name in ("mul", "mod") and not number.ndim and (name == "mul" or isinstance(a, str))


def _beside_other(name: str, a: Any, b: Any) -> Any:
    """Apply an operator to a traced number and something that is no number."""
    if name in ("eq", "ne") and (a is None or b is None or str in (type(a), type(b))):
        return name == "ne"
    a, b = (containers.as_constant(x, "it needs") if is_traced(x) else x for x in (a, b))
    return binary(SYNTAX[getattr(operator, f"__{name}__")], a, b)


def _by_methods(name: str, a: Any, b: Any, in_place: bool) -> Any:
    reflected = _MIRRORED.get(name, f"r{name}")
    attempts = [(a, f"i{name}", b)] * in_place + [(a, name, b), (b, reflected, a)]
    kinds = [type_of(x) if _has_operators(x) else None for x in (a, b)]
    if kinds[0] and kinds[1] and kinds[0] is not kinds[1] and issubclass(kinds[1], kinds[0]):
        refuse("it applies an operator to instances of a class and its subclass")
    if (product := library.sparse_product(name, a, b)) is not None:
        return product
    if (is_traced(a) and not is_python_number(a)) or isinstance(a, np.generic):
        refuse(f"it applies an operator to an array and {containers.describe(b)}")
    for owner, method_name, other in attempts:
        if _has_operators(owner):
            method = attributes.special_method(owner, f"__{method_name}__")
            if is_inverted := method is None and name == "ne":  # as `object.__ne__` does
                method = attributes.special_method(owner, "__eq__")
            result = NotImplemented if method is None else calls.call(method, [other], {})
            if isinstance(result, OneOf) and any(x is NotImplemented for x in result.options):
                refuse(f"whether `__{method_name}__` is implemented depends on values")
            if result is not NotImplemented:
                return as_value(negated(truth(result))) if is_inverted else result
    if name in ("eq", "ne") and not is_traced(b):
        return compare(ast.Is if name == "eq" else ast.IsNot, a, b)
    raise Raised(None)


def _compare_sequences(kind: type, a: Any, b: Any) -> Any:
    if kind is ast.NotEq:
        return as_value(negated(truth(_compare_sequences(ast.Eq, a, b))))
    containers.refuse_runs(a, b)
    if kind is ast.Eq and isinstance(a, tuple | list) and isinstance(b, tuple | list):
        is_list = isinstance(a, list)
        if is_list != isinstance(b, list) or (is_list and len(a) != len(b)):
            return False
        return calls.in_prelude("all_match", a, b)
    if kind is ast.Eq and any(x is None or type(x) in (*NUMBERS, str) for x in (a, b)):
        return False
    constants = (containers.as_constant(x, "it compares") for x in (a, b))
    return calls.natively(getattr(operator, _NAMES[kind]), *constants)


def compare(kind: type, a: Any, b: Any) -> Any:
    if kind in (ast.Is, ast.IsNot, ast.In, ast.NotIn):
        holds = truth(split(_is if kind in (ast.Is, ast.IsNot) else containers.contains, a, b))
        return as_value(holds if kind in (ast.Is, ast.In) else negated(holds))
    return binary(kind, a, b)


def _is(a: Any, b: Any) -> Any:
    capture = current()
    if a is b:
        return True
    for flag, other in ((a, b), (b, a)):
        if is_python_number(flag) and type_of(flag) is bool and type_of(other) is bool:
            return flag == other
    if number_type(a) and number_type(b) and not is_constant((a, b)):
        refuse("it asks whether two numbers are the same object")
    if isinstance(a, Array) and isinstance(b, Array):
        may_be_listed = a._cell in capture.read_only and b._cell in capture.read_only
        firsts, seconds = ({x._cell, *scopes.partners(x._cell)} for x in (a, b))
        if may_be_listed or (firsts & seconds) - ({a._cell} & {b._cell}):
            refuse("whether two arrays are the same object depends on values")
        inputs = ([x for cell, x in capture.arrays.items() if cell in y] for y in (firsts, seconds))
        for first, second in itertools.product(*inputs):
            if first is not second:
                names = first.sources[0].variable, second.sources[0].variable
                capture.sources.guard(" is not ".join(names))
    if isinstance(a, Outside) and isinstance(b, Outside):
        capture.sources.guard(f"{a.source.variable} is not {b.source.variable}")
    is_equal = isinstance(a, str | bytes | int | float | complex) and are_same(a, b)
    if is_equal or (type(a) is type(b) and isinstance(a, tuple | frozenset)):
        refuse(f"it asks whether two {type(a).__name__}s are the same object")
    return False


def unary(kind: Any, value: Any) -> Any:
    name = f"__{_NAMES[kind]}__"
    function = getattr(operator, name)
    if is_choice(value):
        return split(lambda option: unary(kind, option), value)
    if is_traced(value):
        if is_python_number(value):
            return numbers.unary(function, value)
        return memory.following(function(value), (value,))
    if _has_operators(value) and (method := attributes.special_method(value, name)) is not None:
        return calls.call(method, [], {})
    return calls.natively(function, containers.as_constant(value, "it applies an operator to"))

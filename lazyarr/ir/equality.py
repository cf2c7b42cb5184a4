"""Equality that is strict enough for keys.

To Python, named tuples of different classes are equal if their fields are, and so are `1`, `1.0`
and `True`, and `0.0` and `-0.0`. A cache that agreed would hand one program the code of another.
"""

import operator
import re
import struct
import sys
import typing
from collections.abc import Hashable, Mapping
from types import UnionType
from typing import Any, TypeVar

_Record = TypeVar("_Record")

_LOOSE_TYPES = Any, object, Hashable, float, complex
_LOOSE_NAMES = re.compile(r"\b(Any|object|Hashable|float|complex|bool \| int|int \| bool)\b")
_are_positions = frozenset([int, range]).issuperset


def _is_numpys(value: Any) -> bool:
    """Return whether it is a NumPy scalar. The runner needs this file before NumPy is imported."""
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


def constant_key(value: Any) -> object:
    """Return a key that tells `1`, `True` and `1.0` apart, and `0.0` from `-0.0`."""
    if type(value) is not int and _is_numpys(value):
        return value.dtype, value.tobytes()
    if type(value) in (float, complex):
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, tuple):
        return type(value), *map(constant_key, value)
    if type(value) is slice:
        return slice, constant_key(operator.attrgetter("start", "stop", "step")(value))
    if type(value) is range:
        return range, value.start, value.stop, value.step
    if type(value) is frozenset:
        return frozenset(map(constant_key, value))
    return type(value), value


def _marked(value: Any) -> object:
    """Mark only numbers that are not integers: equal shapes and regions must stay equal."""
    if type(value) is tuple:
        return value if _are_positions(map(type, value)) else tuple(map(_marked, value))
    if type(value) is frozenset:
        return frozenset(map(_marked, value))
    if type(value) is int:
        return value
    is_ambiguous = isinstance(value, (bool, float, complex))
    if is_ambiguous or (_is_numpys(value) and value.dtype.kind in "bfc"):
        return constant_key(value)
    return value


def params_key(params: Mapping[str, Any]) -> Hashable:
    return (*params, *map(_marked, params.values()))


def is_loose(annotation: Any) -> bool:
    """Return whether a type has values that differ, and that Python takes for equal."""
    if isinstance(annotation, str | typing.ForwardRef):
        return bool(_LOOSE_NAMES.search(str(annotation)))
    if typing.get_origin(annotation) in (tuple, frozenset, typing.Union, UnionType):
        parts = typing.get_args(annotation)
        return any(map(is_loose, parts)) or (bool in parts and int in parts)
    return annotation in _LOOSE_TYPES


def exact_equality(kind: type[_Record]) -> type[_Record]:
    """Make a named tuple or a dataclass equal only its own class, with the very same numbers."""
    loosely_equals: Any = kind.__eq__
    loose = [name for name, annotation in kind.__annotations__.items() if is_loose(annotation)]

    def equals(self: _Record, other: object) -> bool:
        if type(other) is not type(self) or not loosely_equals(self, other):
            return False
        for name in loose:
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine is not theirs and _marked(mine) != _marked(theirs):
                return False
        return True

    def differs(self: _Record, other: object) -> bool:
        return not equals(self, other)

    for name, method in ("__eq__", equals), ("__ne__", differs):
        setattr(kind, name, method)
    return kind

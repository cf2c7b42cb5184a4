"""Which values are constants, and computing with constants now."""

from __future__ import annotations

import collections
import enum
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture.context import Raised, current, refuse
from lazyarr.capture.source.ownership import FROZEN_PACKAGES, package_of
from lazyarr.ir.dtypes import DType
from lazyarr.ir.equality import constant_key
from lazyarr.ir.errstate import DEFAULT, Event, heard, take_heard
from lazyarr.ir.trace import modes_of, user_line

NUMBERS = (bool, int, float, complex)
DICTS = (dict, collections.OrderedDict)
PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}


NumberType = tuple[DType, Kind]


class Transparent:
    """A callable that capture looks through, to the function that it wraps."""

    __wrapped__: Callable[..., Any]
    _binds: bool
    """Whether it becomes a method when a class holds it."""


def number_type(value: Any) -> NumberType | None:
    """Return the type of a number, traced or not, if a graph can hold it."""
    if type(value) is Array:
        return None if value._kind is Kind.ARRAY else (value.dtype, value._kind)
    if type(value) in NUMBERS:
        fits = type(value) is not int or -(2**63) <= value < 2**63
        return (np.dtype(type(value)), Kind.WEAK) if fits else None
    if isinstance(value, np.generic) and value.dtype.char in "?bhilqBHILQfdFD":
        return value.dtype, Kind.SCALAR
    return None


def is_python_number(value: Any) -> bool:
    return type(value) in NUMBERS or (type(value) is Array and value._kind is Kind.WEAK)


_ATOMS = frozenset(
    {*NUMBERS, str, bytes, range, types.NoneType, types.EllipsisType, types.NotImplementedType}
    | {object, np.finfo, np.iinfo, types.UnionType, types.GenericAlias, types.ModuleType}
)


TEXT_METHODS = frozenset({"__repr__", "__str__", "__format__"})
_CREATION = frozenset(
    {"__new__", "__init__", "__init_subclass__", "__prepare__", "__class_getitem__"}
    | {"__new_member__", "__annotate_func__", "__subclasshook__"}
)
_SEQUENCE_METHODS = frozenset({"__iter__", "__len__", "__getitem__", "__getattribute__", "__del__"})
HEAP_TYPE = 1 << 9


def is_users_class(kind: type) -> bool:
    """Return whether a class is one that the program may change."""
    # `types.new_class` and `make_dataclass` name their own module as that of the class.
    is_frozen = package_of(kind) in FROZEN_PACKAGES and kind.__module__ not in ("types", "abc")
    return bool(kind.__flags__ & HEAP_TYPE) and not is_frozen


def own_methods(kind: type) -> set[str]:
    """Return the special methods of a class that run the user's code on its instances."""
    return {
        name
        for base in kind.__mro__
        if is_users_class(base)
        for name, entry in vars(base).items()
        if name.startswith("__") and name.endswith("__") and name not in _CREATION
        if isinstance(entry, Transparent | staticmethod | classmethod)
        or (type(entry) is types.FunctionType and package_of(entry) not in FROZEN_PACKAGES)
    }


def is_plain_tuple(value: Any) -> bool:
    """Return whether `value` is a tuple that its class and its items describe in full."""
    return type(value) is tuple or (
        issubclass(type(value), tuple)
        and _SEQUENCE_METHODS.isdisjoint(own_methods(type(value)))
        and not (type(value).__dictoffset__ and vars(value))
    )


def is_constant(value: Any) -> bool:
    """Return whether `value` is known now, cannot change, and has only Python's own operators."""
    kind = type(value)
    if kind in _ATOMS:
        return True
    if kind is tuple or kind is frozenset:
        return all(map(is_constant, value))
    if issubclass(kind, type | enum.Enum | tuple):
        if issubclass(kind, enum.EnumType) and not own_methods(value) <= TEXT_METHODS:
            return False  # it would hand out its members
        return own_methods(kind) <= TEXT_METHODS and (
            not issubclass(kind, tuple)
            or issubclass(kind, enum.Enum)
            or (is_plain_tuple(value) and all(map(is_constant, value)))
        )
    if issubclass(kind, np.dtype | np.ufunc):
        return True
    if type(value) is slice:
        return is_constant((value.start, value.stop, value.step))
    if issubclass(kind, np.generic):
        return not isinstance(value, np.void) and not is_users_class(kind)
    return is_library_function(value)


def is_library_function(value: Any) -> bool:
    """Return whether `value` is a built-in, or a function that NumPy or lazyarr exports."""
    if issubclass(type(value), types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType | None)
    if issubclass(type(value), Transparent) or not callable(value):
        return False
    if package_of(value) not in ("numpy", "lazyarr"):  # before it is asked for any attribute
        return False
    name, module = getattr(value, "__name__", ""), getattr(value, "__module__", None)
    return isinstance(name, str) and getattr(sys.modules.get(module or ""), name, None) is value


def are_same(first: Any, second: Any) -> bool:
    """Return whether no program could tell two values apart."""
    if first is second:
        return True
    return (
        type(first) is type(second)
        and is_constant(first)
        and is_constant(second)
        and constant_key(first) == constant_key(second)
    )


def is_printable(value: Any) -> bool:
    """Return whether the text of some constants is fixed, and made by none of the user's code."""
    if own_methods(type(value)) or (isinstance(value, type) and is_users_class(value)):
        return False
    if isinstance(value, set | frozenset) and len(value) > 1:  # capture's may have another order
        return False
    if isinstance(value, dict):
        value = [*value.items()]
    return not isinstance(value, tuple | list | set | frozenset) or all(map(is_printable, value))


def natively(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that Python would call with these very values, so its errors are Python's."""
    take_heard()  # what capture itself has met
    try:
        result = function(*args, **kwargs)
    except (LookupError, AttributeError, ArithmeticError) as error:
        raise Raised(error) from None
    except (TypeError, ValueError) as error:
        if all(map(is_constant, (*args, *kwargs.values()))):
            raise Raised(error) from None
        raise
    if heard:  # no run will meet these floating-point errors again
        capture, origin, events = current(), user_line(), take_heard()
        found = [Event(*each, *origin, modes_of(origin)) for each in events]
        if all(scope.is_transform for scope in capture.scopes[1:]):
            capture.constant_errors += found
        elif any(event.kind & event.modes.within(DEFAULT).noticed() for event in found):
            refuse("constants give a floating-point error, in code that may never run")
    return result


def like_tuple(example: tuple[Any, ...] | type, items: Any) -> Any:
    """Return `items` as a tuple, or as a named tuple of the same class."""
    if isinstance(example, type):
        return tuple.__new__(example, items)
    if not is_plain_tuple(example):
        refuse(f"it uses a {type(example).__name__}, which is more than a tuple")
    return tuple.__new__(type(example), items)

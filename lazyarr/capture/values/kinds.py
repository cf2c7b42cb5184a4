"""Which class stands for what: for values that are themselves, and for objects from outside."""

from __future__ import annotations

import enum
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.api.methods import Flat
from lazyarr.capture.library import calling, prelude, standard_library
from lazyarr.capture.library.adoption import LazyarrsOutside
from lazyarr.capture.library.packages import is_array_code
from lazyarr.capture.outside.guards import Source
from lazyarr.capture.outside.state import ClosureCell, Outside
from lazyarr.capture.ragged import Ragged
from lazyarr.capture.source.ownership import home_of
from lazyarr.capture.values import (
    classes,
    lists,
    mapping,
    ndarray,
    outside_functions,
    real_objects,
    runs,
    sequence,
)
from lazyarr.capture.values.constness import Transparent, is_constant
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.outside_lists import OutsideList
from lazyarr.capture.values.protocol import Behaviour, behaviour
from lazyarr.capture.values.range_values import RangeValue
from lazyarr.capture.values.real_objects import ConstantValue, RealObject

_ARRAYS = {
    Kind.ARRAY: ndarray.ArrayValue,
    Kind.SCALAR: ndarray.TracedScalar,
    Kind.WEAK: ndarray.TracedNumber,
}


def _other(value: Any) -> Behaviour:
    if is_constant(value):
        return ConstantValue(value)
    return (real_objects.ArrayHolder if is_array_code(type(value)) else RealObject)(value)


def _exactly(
    kinds: tuple[type, ...], make: Callable[[Any], Behaviour]
) -> Callable[[Any], Behaviour]:
    return lambda value: make(value) if type(value) in kinds else _other(value)


def _list(items: list[Any]) -> Behaviour:
    return (lists.GrowingList if runs.is_growing(items) else lists.ListValue)(items)


def _tuple(items: tuple[Any, ...]) -> Behaviour:
    if type(items) is tuple:
        return sequence.TupleValue(items)
    return (classes.MemberValue if isinstance(items, enum.Enum) else sequence.NamedTupleValue)(
        items
    )


def _function(function: types.FunctionType) -> Behaviour:
    if function.__globals__ is vars(prelude) and not calling.has_standard_row(function):
        return outside_functions.prelude_function(function)
    return _other(function)


_NATIVE: dict[Any, Callable[[Any], Behaviour]] = {
    object: _other,
    Array: lambda array: _ARRAYS[array._kind](array),
    Ragged: ndarray.RaggedValue,
    runs.Run: ndarray.RunValue,
    Flat: real_objects.FlatValue,
    np.generic: lambda x: real_objects.ScalarValue(x) if is_constant(x) else RealObject(x),
    range: RangeValue,
    slice: lambda x: (ConstantValue if is_constant(x) else real_objects.SliceValue)(x),
    tuple: _tuple,
    list: _exactly((list,), _list),
    dict: _exactly((dict, OrderedDict), mapping.DictValue),
    **dict.fromkeys((set, frozenset), _exactly((set, frozenset), mapping.SetValue)),
    **dict.fromkeys(
        map(type, (_ARRAYS.keys(), _ARRAYS.values(), _ARRAYS.items())), mapping.DictView
    ),
    type: classes.ClassValue,
    enum.EnumType: classes.EnumValue,
    enum.Enum: classes.MemberValue,
    types.ModuleType: real_objects.ModuleValue,
    types.FunctionType: _function,
    Transparent: outside_functions.NativeWrapper,
}
for _kind, _make in _NATIVE.items():
    behaviour.register(_kind, _make)
calling.STANDARD_ROWS.update(standard_library.ROWS)

_OUTSIDE: dict[type, type[Outside]] = {
    list: OutsideList,
    dict: mapping.OutsideDict,
    OrderedDict: mapping.OutsideDict,
    defaultdict: mapping.OutsideDefaultDict,
    set: mapping.OutsideSet,
    types.CellType: ClosureCell,
    types.FunctionType: outside_functions.OutsideFunction,
    staticmethod: outside_functions.Wrapper,
}


def stand_in(value: Any, source: Source, is_static: bool) -> Outside:
    return (_OUTSIDE.get(type(value)) or _by_package(value))(value, source, is_static)


def _by_package(value: Any) -> type[Outside]:
    """A library's classes can be named only once the program has imported it."""
    kind, package = type(value), home_of(value)
    if issubclass(kind, Transparent):
        return outside_functions.Wrapper
    if package == "lazyarr":
        return LazyarrsOutside
    if kind.__module__.startswith("numpy.random") and kind.__name__ in ("Generator", "RandomState"):
        from lazyarr.capture.library.draws.stream import Stream

        return Stream
    if package == "random" and kind.__name__ == "Random":
        from lazyarr.capture.library.draws.python_random import PythonRandom

        return PythonRandom
    if package == "logging" and kind.__name__ in ("Logger", "RootLogger"):
        from lazyarr.capture.library.messages import Logger

        return Logger
    if package == "pandas" and kind.__name__ in ("DataFrame", "Series"):
        from lazyarr.capture.library.tables import Table

        return Table
    if package == "numba" and kind.__name__ == "CPUDispatcher":
        from lazyarr.capture.library.numba_calls import NumbaFunction

        return NumbaFunction
    if package == "scipy":
        from lazyarr.capture.library import scipy_objects

        if found := scipy_objects.class_for(value):
            return found
    is_librarys = package in ("numpy", "scipy", "uarray") or kind.__name__.startswith("cython_")
    return outside_functions.LibraryCallable if is_librarys and callable(value) else OutsideObject

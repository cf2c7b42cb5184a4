"""Values from outside the function: how each is brought in, and what guards it.

| Value | Becomes | Guard |
|---|---|---|
| Array, float, NumPy scalar | an input of the graph | shape, dtype and strides, or type |
| Integer | a constant, and an input once it has been seen to change | value, or type |
| Other constant, module, class, library function | itself | value or identity |
| A length that has been seen to change | a symbol | the comparisons that capture makes |
| Tuple, method, partial | the same, of what its parts become | type, length |
| Anything else | an `Outside`, whose parts are brought in when they are read | type |
"""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import Feature, InputArray, current, guard, refuse
from lazyarr.capture.memory.sharing import memory_of
from lazyarr.capture.outside import signatures, symbols
from lazyarr.capture.outside.guards import (
    AllOf,
    AnyOf,
    Attribute,
    Equals,
    Expression,
    HasBytes,
    HasSignature,
    Is,
    IsInt64,
    Item,
    LengthOf,
    Not,
    ResultOf,
    Source,
    TypeOf,
)
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import lengths
from lazyarr.capture.values.callables import BuiltinMethod, Partial
from lazyarr.capture.values.constness import (
    DICTS,
    Transparent,
    is_constant,
    is_plain_tuple,
    is_printable,
    is_users_class,
    like_tuple,
)
from lazyarr.capture.values.protocol import Symbolic, of
from lazyarr.ir.dtypes import INT64, NDArray, as_dtype
from lazyarr.ir.equality import constant_key
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.sources import buffer, constant

MAX_ITEMS = 4096
"""A longer list or dict would cost more to check at each call than compiling can gain."""
_MAX_TABLE = 256
"""The function may look at the values of an integer array this small, as at those of a number."""


def lift(value: Any, source: Source, *, is_static: bool = False) -> Any:
    """Return what stands for an outside value, and guard all that capture will assume of it."""
    found = _stand_in(value, source, is_static)
    is_array = type(found) is Array and found._kind is Kind.ARRAY
    if found is not value and not is_array and id(value) not in current().lifted:
        current().origins[id(found)] = found, source
    return found


def _stand_in(value: Any, source: Source, is_static: bool) -> Any:
    capture, kind = current(), type(value)
    if issubclass(kind, Symbolic):
        return value
    if kind is int and not is_static and symbols.is_count(value, source):
        return lengths.shown(symbols.count_input(value, source))
    if kind is int and not is_static and _is_changing(value, source):
        guard(IsInt64(source))
        return _number_input(value, source, Spec((), INT64), Kind.WEAK)
    if (not is_static or kind is np.ndarray) and (key := signatures.signature(value)) is not None:
        return (_array if type(key) is tuple else _number)(value, source, key)
    if is_plain_tuple(value) and (kind is tuple or hasattr(kind, "_fields")):
        return _tuple(value, source, is_static)
    if is_constant(value):
        guard_constant(value, source)
        return value
    if kind is np.ndarray:  # a break must not count against arrays of other dtypes
        guard(Is(ResultOf(signatures.signature, source), None))
    elif not issubclass(kind, Transparent):
        if (method := _bound(value, source)) is not None:
            return method
        if _is_library_object(value):
            guard_identity(source, value)
            return capture.lifted.setdefault(id(value), value)
    return _interned(value, source, is_static)


def lift_fixed(value: Any, label: str = "") -> Any:
    """Lift a value that every call would find, such as `np.pi`."""
    if is_constant(value):
        _guard_class_of(value)
        return value
    return lift(value, current().sources.fixed(value, label or type(value).__name__))


def _lift_part(value: Any, source: Source, name: str) -> Any:
    return lift(getattr(value, name), current().sources.read(Attribute(source, name), source.label))


def _is_library_object(value: Any) -> bool:
    if package_of(value) == "lazyarr":
        return not hasattr(type(value), "__dataclass_fields__") or callable(value)
    return any(value is vars(np)[name] for name in ("r_", "c_", "s_", "mgrid", "ogrid"))


def _is_changing(value: int, source: Source) -> bool:
    capture = current()
    is_item = capture.experience.expects_items_to_change and source.is_in_list
    if capture.expects_change or is_item:
        capture.experience.changing.add(source.label)
    may_be_fixed = capture.is_second_try and source.label not in capture.experience.counters
    if source.label not in capture.experience.changing:
        capture.integers[source.label] = value
    elif capture.is_guarded and not may_be_fixed and abs(value) < 2**63:
        capture.features.add(Feature.GUESS)
        return True
    return False


def guard_identity(source: Source, value: Any) -> None:
    if not source.is_fixed:
        guard(Is(source, value))


def guard_constant(value: Any, source: Source) -> None:
    if not callable(value) and not isinstance(value, types.ModuleType):
        current().assumptions[source.label] = False, constant_key(value)
    if type(value) in (int, str, bytes):
        guard(AllOf(Is(TypeOf(source), type(value)), Equals(source, value)))
    elif callable(value) or isinstance(value, bool | None | enum.Enum | types.ModuleType):
        guard_identity(source, value)
        _guard_class_of(value)
    else:
        guard(AnyOf(Is(source, value), Equals(ResultOf(constant_key, source), constant_key(value))))


def _guard_class_of(value: Any) -> None:
    """Enums' members and named tuples count as constants only while their classes stay the same."""
    kind = value if isinstance(value, type) else type(value)
    capture = current()
    if issubclass(kind, enum.Enum | tuple) and id(kind) not in capture.fixed_classes:
        capture.fixed_classes.add(id(kind))
        for base in filter(is_users_class, kind.__mro__):
            guard(Equals(capture.sources.fixed(vars(base), base.__name__), dict(vars(base))))


def _guard_signature(source: Source, key: Hashable, quick: Expression) -> None:
    guard(HasSignature(quick, Equals(ResultOf(signatures.signature, source), key)))


def _number(value: Any, source: Source, kind: type) -> Any:
    if not current().is_guarded:
        return value
    _guard_signature(source, kind, Is(TypeOf(source), kind))
    if kind in (int, bool):
        refuse("it reads a traced Python integer from outside")
    role = Kind.WEAK if kind in (float, complex) else Kind.SCALAR
    return _number_input(value, source, Spec((), as_dtype(kind)), role)


def _number_input(value: Any, source: Source, spec: Spec, kind: Kind) -> Array:
    capture = current()
    node = capture.input(source, spec)

    def specialise() -> Node:
        number = signatures.number(value)
        if type(number) is int and source.label in capture.experience.counters:
            refuse(f"it needs the value of `{source.label}`, which changes at each step")
        guard(Equals(ResultOf(signatures.number_key, source), constant_key(number)))
        capture.assumptions[source.label] = False, constant_key(number)
        if type(number) is int:
            capture.specialised[source.label] = number
        return constant(number, spec.dtype)

    capture.trace.stand_ins[node] = specialise
    return _from_outside(wrap(node, kind))


def new_input(array: NDArray, source: Source) -> Array:
    """Return an input for an array that each call makes afresh, with this shape and dtype."""
    return _from_outside(wrap(current().input(source, Spec(array.shape, array.dtype))))


def _from_outside(array: Array) -> Array:
    array._cell.trace = current().scopes[0].trace
    return array


def _array(value: Any, source: Source, key: tuple[Any, ...]) -> Any:
    capture, (shape, dtype, strides) = current(), key
    if not dtype.isnative and capture.is_guarded and not signatures.is_dask_array(value):
        swapped = _interned(value, source, False)  # NumPy's copies keep its byte order
        guard(Not(Attribute(Attribute(source, "dtype"), "isnative")))
        return swapped
    if isinstance(value, Array) and value._trace is not None:
        if not capture.is_guarded:
            return value
        refuse("it reads an array that another trace left behind")
    if id(value) in capture.lifted:
        array: Array = capture.lifted[id(value)]
        if capture.is_guarded:
            known = capture.arrays[array._cell].sources
            guard(Is(source, known[0]))
            known.append(source)
        return array
    capture.alive.append(value)
    if capture.is_guarded:
        if axes := symbols.changing_axes(source, shape):
            node, strides = symbols.array_input(source, key, axes)
        else:
            node = _array_input(source, key)
        array, shape = wrap(node), node.shape
        memory_of(array._cell).is_mapped = type(value) is np.memmap
        capture.arrays[array._cell] = InputArray(len(capture.arrays), array, node, [source])
        if type(value) is np.ndarray and dtype.kind in "iu" and value.size <= _MAX_TABLE:
            capture.trace.stand_ins[node] = functools.partial(_specialise_table, value, source)
    else:
        array = wrap(operands.as_node(value))
    if strides != signatures.c_byte_strides(shape, dtype):
        array._cell.strides = strides
    capture.lifted[id(value)] = array
    return _from_outside(array)


def _array_input(source: Source, key: tuple[Any, ...]) -> Node:
    capture, (shape, dtype, strides) = current(), key
    quick = AllOf(
        Is(TypeOf(source), np.ndarray),
        Equals(Attribute(source, "shape"), shape),
        Equals(Attribute(source, "strides"), strides),
        Is(Attribute(source, "dtype"), dtype),
    )
    _guard_signature(source, key, quick)
    capture.assumptions[source.label] = True, key
    return capture.input(source, Spec(shape, as_dtype(dtype)))


def _specialise_table(value: Any, source: Source) -> Node:
    guard(HasBytes(source, value.tobytes()))
    current().assumptions[source.label] = False, value.tobytes()
    return buffer(value.astype(as_dtype(value.dtype), order="C"))


def item_source(source: Source, key: Any) -> Source:
    sources = current().sources
    label = f"{source.label}[{repr(key) if is_printable(key) else sources.constant(key)}]"
    return sources.read(Item(source, key), label, is_argument=source.is_argument)


def refuse_long(items: Any, source: Source) -> None:
    if len(items) > MAX_ITEMS:
        refuse(f"`{source.label}` has more than {MAX_ITEMS} items: make it an array")


def _tuple(value: tuple[Any, ...], source: Source, is_static: bool) -> Any:
    refuse_long(value, source)
    guard(AllOf(Is(TypeOf(source), type(value)), Equals(LengthOf(source), len(value))))
    _guard_class_of(value)
    if type(value).__dictoffset__:
        guard(Not(Attribute(source, "__dict__")))
    items = (lift(x, item_source(source, i), is_static=is_static) for i, x in enumerate(value))
    return like_tuple(value, items)


def _bound(value: Any, source: Source) -> Any:
    """Return what stands for a bound method or a partial, or None if `value` is neither."""
    kind = type(value)
    if issubclass(kind, functools.partial) and kind.__call__ is functools.partial.__call__:
        guard(Is(TypeOf(source), kind))
        function, args, kwargs = (
            _lift_part(value, source, x) for x in ("func", "args", "keywords")
        )
        return partial(function, *args, **of(kwargs).whole())
    if not issubclass(kind, types.MethodType | types.BuiltinMethodType):
        return None
    guard(Is(TypeOf(source), kind))
    owner = _lift_part(value, source, "__self__")
    is_librarys = type(value.__self__).__module__.startswith(("numpy.random", "scipy.stats"))
    if kind is types.MethodType and not is_librarys:
        return Partial(_lift_part(value, source, "__func__"), (owner,))
    return BuiltinMethod(owner, _lift_part(value, source, "__name__"))


def partial(function: Any, /, *args: Any, **kwargs: Any) -> Partial:
    """Do what `functools.partial` does."""
    placeholder = current().lifted.get(id(getattr(functools, "Placeholder", partial)), partial)
    if any(x is placeholder for x in (*args, *kwargs.values())):
        refuse("it uses a `partial` with a placeholder")
    return Partial(function, args, kwargs)


def _interned(value: Any, source: Source, is_static: bool) -> Any:
    capture, kind = current(), type(value)
    if (known := capture.lifted.get(id(value))) is not None:
        if known.source.variable != source.variable:
            guard(Is(source, known.source))
        return known
    if not source.is_fixed:
        guard(Is(TypeOf(source), kind))
    is_tree = kind in (list, *DICTS) or hasattr(kind, "__dataclass_fields__")
    source = source._replace(is_argument=source.is_argument and is_tree)
    return capture.lifted.setdefault(id(value), capture.stand_in(value, source, is_static))

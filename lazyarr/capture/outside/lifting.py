"""Values from outside the function: how each is brought in, and what guards it.

| Value | Becomes | Guard |
|---|---|---|
| Array, float, NumPy scalar | an input of the graph | shape, dtype and strides, or type |
| Integer | a constant, and an input once it has been seen to change | value, or type |
| Other constant, module, class, library function | itself | value or identity |
| Tuple, method, partial | the same, of what its parts become | type, length |
| Anything else | an `Outside`, whose parts are brought in when they are read | type |
"""

from __future__ import annotations

import builtins
import enum
import functools
import types
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import branches, prelude, scopes, signatures
from lazyarr.capture.context import current, refuse
from lazyarr.capture.deferred import draws
from lazyarr.capture.sources import Source
from lazyarr.capture.values import (
    DICTS,
    UNBOUND,
    UNCHANGED,
    BuiltinMethod,
    Namespace,
    OneOf,
    Outside,
    Partial,
    Symbolic,
    Transparent,
    is_constant,
    is_plain_tuple,
    like_tuple,
    own_methods,
    package_of,
)
from lazyarr.ir.dtypes import INT64, as_dtype
from lazyarr.ir.equality import constant_key, exact_equality
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.sources import buffer, constant

MAX_ITEMS = 4096
"""A longer list or dict would cost more to check at each call than compiling can gain."""
_MAX_TABLE = 256
"""The function may look at the values of an integer array this small, as at those of a number."""


@exact_equality
class InputArray(NamedTuple):
    number: int
    array: Array
    node: Node
    sources: list[Source]
    """All the ways in which the function has reached it."""


def lift(value: Any, source: Source, *, is_static: bool = False) -> Any:
    """Return what stands for an outside value, and guard all that capture will assume of it."""
    capture, kind = current(), type(value)
    sources = capture.sources
    if isinstance(value, Symbolic):
        return value
    if kind is int and not is_static and _is_changing(value, source):
        sources.guard(
            f"type({source.variable}) is int and {-(2**63)} <= {source.variable} < {2**63}"
        )
        return _number_input(value, source, Spec((), INT64), Kind.WEAK)
    if not is_static and (key := signatures.signature(value)) is not None:
        if isinstance(key, tuple):
            if key[1].isnative or not capture.is_guarded or signatures.is_dask_array(value):
                return _array(value, source, key)
            swapped = _interned(value, source, is_static)  # NumPy's copies keep its byte order
            sources.guard(f"not {source.variable}.dtype.isnative")
            return swapped
        if capture.is_guarded:
            _guard_signature(source, key, f"type({source.variable}) is {sources.constant(key)}")
            role = Kind.WEAK if key in (float, complex) else Kind.SCALAR
            if key not in (int, bool):
                return _number_input(value, source, Spec((), as_dtype(key)), role)
            refuse("it reads a traced Python integer from outside")
        return value
    if kind is np.ndarray and is_static:
        return lift(value, source)
    if is_plain_tuple(value) and (kind is tuple or hasattr(kind, "_fields")):
        return _tuple(value, source, is_static)
    if is_constant(value):
        guard_constant(value, source)
        return value
    if isinstance(value, Transparent):
        return _interned(value, source, is_static)
    if (method := _bound(value, source)) is not None:
        return method
    if _is_library_object(value):
        sources.guard_identity(source, value)
        return capture.lifted.setdefault(id(value), value)
    return _interned(value, source, is_static)


def lift_fixed(value: Any, label: str = "") -> Any:
    """Lift a value that every call would find, such as `np.pi`."""
    if is_constant(value):
        return value
    return lift(value, current().sources.fixed(value, label or type(value).__name__))


def _part(source: Source, name: str) -> Source:
    sources = current().sources
    return sources.read(sources.attribute(source, name), source.label)


def _is_library_object(value: Any) -> bool:
    if package_of(value) == "lazyarr":
        return not hasattr(type(value), "__dataclass_fields__") or callable(value)
    return any(value is vars(np)[name] for name in ("r_", "c_", "s_", "mgrid", "ogrid"))


def _is_changing(value: int, source: Source) -> bool:
    capture = current()
    is_item = capture.experience.expects_items_to_change and source.is_in_list
    if capture.expects_change or is_item:
        capture.experience.changing.add(source.label)
    if source.label not in capture.experience.changing:
        capture.integers[source.label] = value
    elif capture.is_guarded and not capture.is_static and abs(value) < 2**63:
        capture.features.add("guess")
        return True
    return False


def guard_constant(value: Any, source: Source) -> None:
    sources, name = current().sources, source.variable
    if not callable(value) and not isinstance(value, types.ModuleType):
        current().assumptions[source.label] = False, constant_key(value)
    if type(value) in (int, str, bytes):
        kind = type(value).__name__
        sources.guard(f"type({name}) is {kind} and {name} == {sources.constant(value)}")
    elif callable(value) or isinstance(value, bool | None | enum.Enum | types.ModuleType):
        sources.guard_identity(source, value)
    else:
        key = f"{sources.constant(constant_key)}({name}) == {sources.constant(constant_key(value))}"
        sources.guard(f"{name} is {sources.constant(value)} or {key}")


def _guard_signature(source: Source, key: Hashable, quick: str) -> None:
    """A lazyarr or Dask array shares a trace with the NumPy array that it stands for."""
    sources = current().sources
    slow = f"{sources.constant(signatures.signature)}({source.variable}) != {sources.constant(key)}"
    sources.guard(quick, f"\n    if {slow}: return MISS\n    is_numpy = False")


def _number_input(value: Any, source: Source, spec: Spec, kind: Kind) -> Array:
    capture = current()
    node = capture.input(source, spec)

    def specialise() -> Node:
        number = signatures.number(value)
        key = capture.sources.derived(signatures.number_key, source)
        capture.sources.guard(f"{key.variable} == {capture.sources.constant(constant_key(number))}")
        capture.assumptions[source.label] = False, constant_key(number)
        return constant(number, spec.dtype)

    capture.trace.stand_ins[node] = specialise
    return _from_outside(wrap(node, kind))


def _from_outside(array: Array) -> Array:
    array._cell.trace = current().scopes[0].trace
    return array


def _array(value: Any, source: Source, key: tuple[Any, ...]) -> Array:
    capture = current()
    sources, name = capture.sources, source.variable
    if isinstance(value, Array) and value._trace is not None:
        if not capture.is_guarded:
            return value
        refuse("it reads an array that another trace left behind")
    if id(value) in capture.lifted:
        array: Array = capture.lifted[id(value)]
        if capture.is_guarded:
            known = capture.arrays[array._cell].sources
            sources.guard(f"{name} is {known[0].variable}")
            known.append(source)
        return array
    capture.shared[id(value)] = value  # keeps its `id` taken
    shape, dtype, strides = key
    if capture.is_guarded:
        node = capture.input(source, Spec(shape, as_dtype(dtype)))
        array = wrap(node)
        number = len(capture.arrays)
        capture.arrays[array._cell] = InputArray(number, array, node, [source])
        shapes = f"{name}.shape == {shape} and {name}.strides == {strides}"
        quick = (
            f"type({name}) is ndarray and {shapes} and {name}.dtype is {sources.constant(dtype)}"
        )
        _guard_signature(source, key, quick)
        capture.assumptions[source.label] = True, key
        if type(value) is np.ndarray and dtype.kind in "iu" and value.size <= _MAX_TABLE:
            capture.trace.stand_ins[node] = functools.partial(_specialise_table, value, source)
    else:
        array = wrap(operands.as_node(value))
    if strides != signatures.c_byte_strides(shape, dtype):
        array._cell.strides = strides
    capture.lifted[id(value)] = array
    return _from_outside(array)


def _specialise_table(value: Any, source: Source) -> Node:
    capture = current()
    expected = capture.sources.constant(value.tobytes())
    capture.sources.guard(f"{source.variable}.tobytes() == {expected}")
    capture.assumptions[source.label] = False, value.tobytes()
    return buffer(value.astype(as_dtype(value.dtype), order="C"))


def _item_source(source: Source, key: Any) -> Source:
    sources = current().sources
    expression = f"{source.variable}[{key if type(key) is int else sources.constant(key)}]"
    label = f"{source.label}[{key!r}]" if is_printable(key) else f"{source.label}[{expression}]"
    return sources.read(expression, label, is_argument=source.is_argument)


def is_printable(value: Any) -> bool:
    """Return whether making text of some constants runs none of the user's code."""
    if own_methods(type(value)):
        return False
    if isinstance(value, dict):
        value = [*value.items()]
    return not isinstance(value, tuple | list | set | frozenset) or all(map(is_printable, value))


def _tuple(value: tuple[Any, ...], source: Source, is_static: bool) -> Any:
    sources = current().sources
    if len(value) > MAX_ITEMS:
        refuse(f"`{source.label}` has more than {MAX_ITEMS} items: make it an array")
    sources.guard_type(source, type(value))
    sources.guard(f"len({source.variable}) == {len(value)}")
    if type(value).__dictoffset__:
        sources.guard(f"not {source.variable}.__dict__")
    items = (lift(x, _item_source(source, i), is_static=is_static) for i, x in enumerate(value))
    return like_tuple(value, items)


def _bound(value: Any, source: Source) -> Any:
    """Return what stands for a bound method or a partial, or None if `value` is neither."""
    sources = current().sources
    if isinstance(value, functools.partial) and type(value).__call__ is functools.partial.__call__:
        sources.guard_type(source, type(value))
        function, args, kwargs = (
            lift(getattr(value, name), _part(source, name)) for name in ("func", "args", "keywords")
        )
        return partial(function, *args, **contents_of(kwargs))
    if not isinstance(value, types.MethodType | types.BuiltinMethodType):
        return None
    sources.guard_type(source, type(value))
    owner = lift(value.__self__, _part(source, "__self__"))
    if isinstance(value, types.MethodType) and not isinstance(owner, draws.Stream):
        return Partial(lift(value.__func__, _part(source, "__func__")), (owner,))
    return BuiltinMethod(owner, lift(value.__name__, _part(source, "__name__")))


def partial(function: Any, /, *args: Any, **kwargs: Any) -> Partial:
    """Do what `functools.partial` does."""
    placeholder = getattr(functools, "Placeholder", UNBOUND)
    if any(isinstance(x, Outside) and x.value is placeholder for x in (*args, *kwargs.values())):
        refuse("it uses a `partial` with a placeholder")
    return Partial(function, args, kwargs)


def _interned(value: Any, source: Source, is_static: bool) -> Any:
    capture = current()
    if (known := capture.lifted.get(id(value))) is not None:
        if known.source.variable != source.variable:
            capture.sources.guard(f"{source.variable} is {known.source.variable}")
        return known
    if source.variable.startswith("v"):
        capture.sources.guard_type(source, type(value))
    if draws.is_generator(value):
        known = draws.Stream(value, source)
    else:
        is_tree = type(value) in (list, *DICTS) or hasattr(type(value), "__dataclass_fields__")
        source = source._replace(is_argument=source.is_argument and is_tree)
        known = Outside(value, source, is_static=is_static)
    capture.lifted[id(value)] = known
    return known


def namespace_of(variables: dict[str, Any]) -> Namespace:
    capture, key = current(), ("globals", id(variables))
    if key not in capture.lifted:
        capture.lifted[key] = Namespace(variables, capture.sources.fixed(variables, ""))
    found: Namespace = capture.lifted[key]
    return found


def read(owner: Outside, name: str, value: Any, expression: str | None = None) -> Any:
    """Return an attribute or global as it was before the call. `value` is what it is now."""
    if name not in owner.reads:
        sources, source = current().sources, owner.source
        if isinstance(owner, Namespace):
            expression, label = f"{source.variable}[{sources.constant(name)}]", name
        else:
            is_cell = type(owner.value) is types.CellType
            label = source.label if is_cell else f"{source.label}.{name}"
        expression = expression or sources.attribute(source, name)
        found = sources.read(expression, label, is_argument=source.is_argument)
        owner.reads[name] = lift(value, found, is_static=owner.is_static)
    return owner.reads[name]


def assigned_or(owner: Outside, name: str, original: Any) -> Any:
    """Return what the function has assigned to an attribute, and otherwise `original()`."""
    value = owner.assigned.get(name, UNCHANGED)
    if isinstance(value, OneOf) and UNCHANGED in value.options:
        return branches.split(lambda x: original() if x is UNCHANGED else x, value)
    return original() if value is UNCHANGED else value


def assign(owner: Outside, name: str, value: Any) -> None:
    current().features.add("effect")
    scopes.touch(owner.assigned)[name] = value


def read_global(namespace: Namespace, name: str) -> Any:
    def original() -> Any:
        if name in namespace.value:
            return read(namespace, name, namespace.value[name])
        if namespace.value is vars(prelude):
            return vars(builtins)[name]
        sources, outer = current().sources, namespace.finds_builtins.__builtins__
        if type(outer.get(name)) in (type, types.BuiltinFunctionType) and is_constant(outer[name]):
            return _builtin(namespace, name, outer[name])
        sources.guard(f"{sources.constant(name)} not in {namespace.source.variable}")
        return UNBOUND if outer is namespace.value else read_global(namespace_of(outer), name)

    return assigned_or(namespace, name, original)


def _builtin(namespace: Namespace, name: str, value: Any) -> Any:
    if name not in namespace.builtins:
        namespace.builtins[name] = value
        guard, sources = namespace.finds_builtins, current().sources
        guard.__code__ = _comparison_of(tuple(namespace.builtins))
        guard.__defaults__ = tuple(namespace.builtins.values())
        sources.guard(f"{sources.constant(guard)}()")
    return value


@functools.lru_cache(maxsize=256)
def _comparison_of(names: tuple[str, ...]) -> types.CodeType:
    """Return the code of a function that asks whether some globals are its arguments."""
    tests = " and ".join(f"g{i} is a{i}" for i in range(len(names)))
    parameters = ", ".join(f"a{i}" for i in range(len(names)))
    code: types.CodeType = eval(f"lambda {parameters}: {tests}").__code__
    return code.replace(co_names=names)


def read_cell(cell: Outside) -> Any:
    def original() -> Any:
        try:
            return read(cell, "cell_contents", cell.value.cell_contents)
        except ValueError:
            refuse(f"`{cell.source.label}` has no value yet")

    return assigned_or(cell, "cell_contents", original)


def is_container(value: Any) -> bool:
    return type(value) is Outside and type(value.value) in (list, *DICTS)


def original_item(owner: Outside, key: Any) -> Any:
    """Return an item that a list or dict had before the call."""
    name = "item", constant_key(key)
    if name not in owner.reads:
        source = _item_source(owner.source, key)
        source = source._replace(is_in_list=source.is_argument and type(owner.value) is list)
        owner.reads[name] = lift(owner.value[key], source, is_static=owner.is_static)
    return owner.reads[name]


def original_has(owner: Outside, key: Any) -> bool:
    sources, found = current().sources, key in owner.value
    sources.guard(f"{sources.constant(key)} {'in' if found else 'not in'} {owner.source.variable}")
    return found


def original_length(owner: Outside) -> Any:
    sources, source = current().sources, owner.source
    if "length" not in owner.reads:
        found = sources.read(f"len({source.variable})", f"len({source.label})")
        owner.reads["length"] = lift(len(owner.value), found)
    return owner.reads["length"]


def contents_of(value: Any, *, for_writing: bool = False) -> Any:
    """Return a list or dict of the items of an outside one. Any other value is returned as it is.

    From then on, the trace serves only containers with that length, or those keys.
    """
    if not is_container(value):
        return value
    if value.contents is None:
        value.original = _all_items(value)
        value.contents = value.original.copy()
    if for_writing:
        current().features.add("effect")
        if value.appended:
            scopes.touch(value.contents).extend(value.appended)
            scopes.touch(value.appended).clear()
    return value.contents + value.appended if value.appended else value.contents


def _all_items(owner: Outside) -> Any:
    sources, items, source = current().sources, owner.value, owner.source
    if len(items) > MAX_ITEMS:
        refuse(f"`{source.label}` has more than {MAX_ITEMS} items: make it an array")
    if isinstance(items, list):
        sources.guard(f"len({source.variable}) == {len(items)}")
        return [original_item(owner, index) for index in range(len(items))]
    keys = tuple(items)
    if not is_constant(keys):
        refuse(f"the keys of `{source.label}` are not all constants")
    if all(type(key) is str for key in keys):
        sources.guard(f"(*{source.variable},) == {sources.constant(keys)}")
    else:
        guard_constant(keys, sources.derived(tuple, source))
    return type(items)((key, original_item(owner, key)) for key in keys)

"""The built-ins that look into objects: `isinstance`, `getattr`, `deepcopy` and their kin."""

from __future__ import annotations

import abc
import dataclasses
import functools
import types
import typing
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture.context import Raised, current, guard, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.memory import sharing
from lazyarr.capture.outside.distinctness import guard_distinct
from lazyarr.capture.outside.guards import Equals, ResultOf
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.outside.state import Outside
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import is_constant, is_users_class, natively
from lazyarr.capture.values.inlining import InlinedFunction
from lazyarr.capture.values.protocol import Symbolic, as_constant, call, of

_ABSENT = object()


def _classes(kinds: Any) -> list[Any]:
    """Return the classes that the second argument of `isinstance` names, in order."""
    if isinstance(kinds, Outside) and typing.get_origin(kinds.value) is typing.Union:
        kinds = kinds.pinned().__args__
    if type(kinds) is types.UnionType:
        kinds = kinds.__args__
    if type(kinds) is tuple:
        return [kind for part in kinds for kind in _classes(part)]
    if isinstance(kinds, Symbolic) or (isinstance(kinds, type) and not is_constant(kinds)):
        refuse(f"it tests for being an instance of {of(kinds).description}")
    if isinstance(kinds, abc.ABCMeta):
        hooks = (x for x in kinds.__mro__ if is_users_class(x) and "__subclasshook__" in vars(x))
        if any(
            package_of(getattr(x.__subclasshook__, "__func__", x.__subclasshook__)) != "typing"
            for x in hooks
        ):
            refuse(f"{kinds.__name__} has its own `__subclasshook__`")
        guard(Equals(ResultOf(abc.get_cache_token), abc.get_cache_token()))  # `register` changes it
    return [kinds]


def _refuse_mapped(value: Any) -> None:
    if isinstance(value, Array) and sharing.may_be_mapped(value._cell):
        refuse("it asks for the class of a memory map")


@splitting
def is_instance(value: Any, kinds: Any) -> bool:
    if np.memmap in _classes(kinds):
        _refuse_mapped(value)
    return any(of(value).is_instance(kind) for kind in _classes(kinds))


def is_subclass(kind: Any, kinds: Any) -> Any:
    return natively(issubclass, as_constant(kind, "it calls `issubclass` on"), (*_classes(kinds),))


@splitting
def type_of(value: Any, *more: Any) -> Any:
    _refuse_mapped(value)
    return refuse("it makes a class") if more else lift_fixed(of(value).kind)


def _name(name: Any) -> str:
    if not isinstance(text := as_constant(name, "it names an attribute by"), str):
        raise Raised(None)
    return text


@splitting
def attribute(owner: Any, name: Any, *default: Any) -> Any:
    name, behaviour = _name(name), of(owner)
    if len(default) > 1:
        raise Raised(None)
    is_lazyarrs = behaviour.is_traced and not hasattr(behaviour.kind, name)
    if default and is_lazyarrs and name != "__array_namespace__":
        return default[0]
    try:
        return behaviour.attribute(name)
    except Raised as raised:
        if default and isinstance(raised.exception, AttributeError):
            return default[0]
        raise


@splitting
def has_attribute(owner: Any, name: Any) -> bool:
    if of(owner).is_traced and _name(name) not in ("__array_namespace__", "mT"):  # which may raise
        return hasattr(of(owner).kind, name)
    return attribute(owner, name, _ABSENT) is not _ABSENT


def set_attribute(owner: Any, name: Any, value: Any) -> None:
    of(owner).set_attribute(_name(name), value)


def attribute_getter(name: Any) -> Intrinsic:
    names = _name(name).split(".")
    return Intrinsic(lambda owner: functools.reduce(attribute, names, owner))


def deep_copy(x: Any) -> Any:
    """What the original holds twice, the copy holds twice."""
    copies: dict[int, Any] = {}
    outsiders = []

    def part(value: Any) -> Any:
        if id(value) not in copies:
            if isinstance(value, Outside):
                outsiders.append(value.source)
            elif type(value) is Array and value._kind is Kind.ARRAY:
                if value is not x and sharing.partners(value._cell):
                    refuse("whether it copies one array twice depends on values")
                if (given := current().arrays.get(value._cell)) and given.array is value:
                    outsiders.append(given.sources[0])
            copies[id(value)] = of(value).copied(part)
        return copies[id(value)]

    result = part(x)
    guard_distinct(outsiders)
    return result


def wraps(wrapped: Any) -> Intrinsic:
    def update(wrapper: Any) -> Any:
        if not (isinstance(wrapper, InlinedFunction) and scopes.innermost().made(wrapper)):
            refuse(f"it gives {of(wrapper).description} the attributes of another function")
        wrapper.wrapped = wrapped
        return wrapper

    return Intrinsic(update)


def replaced(value: Any, /, **changes: Any) -> Any:
    """Do what `dataclasses.replace` does."""
    kind: Any = of(value).kind
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    if len(dataclasses.fields(kind)) < len(kind.__dataclass_fields__) or changes.keys() - names:
        refuse(f"it replaces what is no plain field of {kind.__name__}")
    kept = {name: of(value).attribute(name) for name in names if name not in changes}
    return call(lift_fixed(kind), **kept, **changes)

"""What a class has under a name, by Python's rules of lookup and its descriptor protocol."""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections.abc import Sequence
from typing import Any

from lazyarr.capture.context import current, guard, refuse
from lazyarr.capture.outside.guards import Has, Item, Lacks, Source
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.outside.state import Outside
from lazyarr.capture.source.ownership import FROZEN_PACKAGES, package_of
from lazyarr.capture.values.callables import BuiltinMethod, Partial
from lazyarr.capture.values.constness import (
    Transparent,
    is_users_class,
    own_methods,
)
from lazyarr.capture.values.protocol import absent, call, of

MISSING = object()


def find(classes: Sequence[type], name: str) -> tuple[type, Any]:
    """Return the first class that defines `name`, and the entry in its dict."""
    for kind in classes:
        if name in vars(kind):
            return kind, vars(kind)[name]
    return object, MISSING


def is_descriptor(entry: Any) -> bool:
    return find(type(entry).__mro__, "__get__")[1] is not MISSING


def is_data_descriptor(entry: Any) -> bool:
    return hasattr(type(entry), "__set__") or hasattr(type(entry), "__delete__")


def state_of(kind: type) -> Outside:
    """Return what holds the attributes of a class."""
    capture, key = current(), ("attributes", id(kind))
    if key not in capture.lifted:
        capture.lifted[key] = Outside(kind, capture.sources.fixed(kind, kind.__name__))
    state: Outside = capture.lifted[key]
    return state


def _entries(kind: type) -> Source:
    """Return the source of a live view of a class's dict."""
    capture = current()
    view = capture.class_views.setdefault(id(kind), vars(kind))
    return capture.sources.fixed(view, f"vars({kind.__name__})")


def guard_absence(classes: Sequence[type], name: str) -> None:
    """Guard that the classes before the first that defines `name` go on lacking it."""
    for kind in classes:
        if name in vars(kind):
            break
        if is_users_class(kind):
            guard(Lacks(_entries(kind), sys.intern(name)))


def class_has(kind: type, name: str) -> bool:
    """Return whether a class defines `name`, and guard that."""
    guard_absence(kind.__mro__, name)
    home, entry = find(kind.__mro__, name)
    if entry is not MISSING and is_users_class(home):
        guard(Has(_entries(home), name))
    return entry is not MISSING


def assigner(classes: Sequence[type], name: str) -> Outside | None:
    """Return the state of the class whose `name` the function has assigned, if that one counts."""
    for kind in classes:
        state: Outside | None = current().lifted.get(("attributes", id(kind)))
        if state is not None and name in state.assigned:
            guard_absence(classes[: classes.index(kind)], name)
            return state
        if name in vars(kind):
            break
    return None


def lifted_entry(kind: type, name: str, classes: Sequence[type] | None = None) -> Any:
    """Return what a class has under `name`, lifted: a descriptor as an `Outside`."""
    bases = classes or kind.__mro__

    def original() -> Any:
        home, entry = find(bases, name)
        is_itself = type(entry) is property or not is_descriptor(entry)
        if is_itself and entry is not MISSING and not classes:
            # Python's own lookup also notices an override in a subclass.
            return state_of(kind).read(name, entry)
        guard_absence(bases, name)
        if entry is MISSING:
            absent(name)
        return state_of(home).read(name, entry, Item(_entries(home), name))

    state = assigner(bases, name)
    return original() if state is None else state.assigned_or(name, original)


def bound(kind: type, name: str, instance: Any, classes: Sequence[type] | None = None) -> Any:
    """Apply the descriptor protocol. `instance` is `MISSING` for a lookup on the class."""
    entry, lifted = find(classes or kind.__mro__, name)[1], lifted_entry(kind, name, classes)
    if isinstance(entry, staticmethod | classmethod):
        function = lifted.read("__func__", entry.__func__)
        is_static = isinstance(entry, staticmethod)
        if own_methods(type(entry)) or not (is_static or callable(entry.__func__)):
            refuse(f"it uses a {type(entry).__name__} of {kind.__name__}")
        return function if is_static else Partial(function, (lift_fixed(kind),))
    if not is_descriptor(entry) or (isinstance(entry, Transparent) and not entry._binds):
        return lifted
    if instance is MISSING:
        if package_of(type(entry)) in FROZEN_PACKAGES:
            return lifted
        instance = None
    if isinstance(entry, types.FunctionType | Transparent) or package_of(entry) == "lazyarr":
        return Partial(lifted, (instance,))
    if type(entry) in (property, enum.property):
        return call(lifted.read("fget", entry.fget), instance)
    if type(entry) is functools.cached_property:
        assert entry.attrname
        value = call(lifted.read("func", entry.func), instance)
        of(instance).store(entry.attrname, value)
        return value
    if isinstance(entry, types.WrapperDescriptorType) and entry.__objclass__ is object:
        return Partial(BuiltinMethod(object, entry.__name__), (instance,))
    if (getter := special_method(lifted, "__get__")) is not None:
        return call(getter, instance, lift_fixed(kind))
    refuse(f"it uses a {type(entry).__name__} of {kind.__name__}")


def special_method(owner: Any, name: str) -> Any:
    """Return a method such as `__len__`, which Python looks up on the class, or None."""
    kind = of(owner).kind
    home, entry = find(kind.__mro__, name)
    if entry is MISSING or home is object:
        guard_absence(kind.__mro__, name)
        return None
    if not isinstance(entry, types.FunctionType | Transparent | staticmethod | classmethod):
        refuse(f"it uses {of(owner).description}")
    return bound(kind, name, owner)

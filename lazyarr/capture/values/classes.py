"""Classes and the members of enums, which are constants with attributes that may change."""

from __future__ import annotations

import enum
import inspect
import types
from typing import Any

from lazyarr.capture.context import Raised, current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import calling
from lazyarr.capture.library.packages import is_array_code
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import iterator, lookup
from lazyarr.capture.values.callables import BuiltinMethod
from lazyarr.capture.values.constness import (
    DICTS,
    HEAP_TYPE,
    is_constant,
    is_users_class,
    like_tuple,
    natively,
    own_methods,
)
from lazyarr.capture.values.instance import Instance, OutsideObject
from lazyarr.capture.values.lookup import MISSING, find
from lazyarr.capture.values.protocol import (
    Arguments,
    Keywords,
    as_constant,
    as_key,
    call,
    of,
    stored,
)
from lazyarr.capture.values.real_objects import ConstantValue


class ClassValue(ConstantValue):
    def attribute(self, name: str) -> Any:
        kind = self.subject
        if not is_users_class(kind):
            value = natively(getattr, kind, name)
            return value if not callable(value) or is_constant(value) else BuiltinMethod(kind, name)
        if name in ("__name__", "__qualname__", "__module__"):
            return lookup.state_of(kind).read(name, getattr(kind, name))
        if name == "_fields" and issubclass(kind, tuple):
            return natively(getattr, kind, name)
        metaclasses = type.mro(self.kind)
        entry, meta = find(kind.__mro__, name)[1], find(metaclasses, name)[1]
        if meta is not MISSING and (entry is MISSING or lookup.is_data_descriptor(meta)):
            refuse(f"it reads `{name}` of a class")
        lookup.guard_absence(metaclasses, name)
        return lookup.bound(kind, name, MISSING)

    def set_attribute(self, name: str, value: Any) -> None:
        kind = self.subject
        if self.kind is not type or not is_users_class(kind) or callable(value):
            return super().set_attribute(name, value)
        if lookup.is_descriptor(find(kind.__mro__, name)[1]) or name.startswith("__"):
            refuse(f"it replaces `{name}` of a class")
        lookup.state_of(kind).assign(name, value)

    def item(self, key: Any) -> Any:
        if not is_users_class(self.subject):
            return super().item(key)
        return call(self.attribute("__class_getitem__"), key)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        kind = self.subject
        if kind is object and name == "__setattr__" and not kwargs:
            return of(args[0]).set_as_object(*args[1:])
        if kind is object and name == "__init__" and len(args) == 1 and not kwargs:
            return None
        if kind in DICTS and name == "fromkeys" and not kwargs:
            return scopes.born(kind.fromkeys(map(as_key, iterator.listed(args[0])), *args[1:]))
        return super().call_method(name, args, kwargs)

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        kind: Any = self.subject
        is_native = package_of(kind) in ("numpy", "lazyarr", "builtins")
        if is_native or calling.has_standard_row(kind) or is_array_code(kind):
            return super().call(args, kwargs)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return _named_tuple(kind, args, kwargs)
        if kind is types.SimpleNamespace and not args:
            return Instance(kind, kwargs)
        is_ordinary = kind.__new__ is object.__new__ and self.kind.__call__ is type.__call__
        if not is_ordinary or hasattr(kind, "__del__") or inspect.isabstract(kind):
            refuse(f"it makes an instance of {kind.__name__}")
        lookup.guard_absence(kind.__mro__, "__new__")
        instance = Instance(kind)
        initialiser = instance.special("__init__")
        if (
            (args or kwargs)
            if initialiser is None
            else of(initialiser).call(args, kwargs) is not None
        ):
            raise Raised(None)
        return instance


def _named_tuple(kind: Any, args: Arguments, kwargs: Keywords) -> Any:
    names: tuple[str, ...] = kind._fields
    maker = getattr(kind.__new__, "__globals__", {}).get("__name__")
    is_generated = str(maker).startswith("namedtuple_")
    if not is_generated or kind.__init__ is not object.__init__ or type(kind) is not type:
        refuse(f"it makes an instance of {kind.__name__}")
    if missing := set(names[len(args) :]) - kwargs.keys():
        defaults, _ = lift_fixed(kind.__new__, kind.__name__).defaults()
        pairs = zip(reversed(names), reversed(defaults))
        kwargs = kwargs | {name: value for name, value in pairs if name in missing}
    made = natively(kind, *map(stored, args), **kwargs)
    return like_tuple(made, tuple.__iter__(made))


class EnumValue(ClassValue):
    def attribute(self, name: str) -> Any:
        members = self.subject.__members__
        return members[name] if name in members else super().attribute(name)

    def item(self, key: Any) -> Any:
        return ConstantValue.item(self, key)

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        kind, values = self.subject, as_constant(tuple(args), "it looks up")
        if len(values) == 1 and not kwargs:
            for member in kind:
                if is_constant(member._value_) and member._value_ == values[0]:
                    return member
        is_own = package_of(getattr(kind._missing_, "__func__", kind._missing_)) != "enum"
        if is_own or kwargs or len(values) != 1 or own_methods(kind):
            refuse(f"it calls {kind.__name__}")
        return natively(kind, *values)


class _MemberState(OutsideObject):
    """Holds the attributes of an enum's member, whose methods are given the member itself."""

    @property
    def subject(self) -> Any:
        return self.value

    def check_usable(self) -> None:
        """It is a constant, so its class has no operators of its own."""


class MemberValue(ConstantValue):
    def attribute(self, name: str) -> Any:
        member: enum.Enum = self.subject
        home, entry = find(self.kind.__mro__, name)
        if home is enum.Enum and name in ("name", "value"):
            return lift_fixed(getattr(member, name), name)
        if entry is not MISSING and not home.__flags__ & HEAP_TYPE:  # as a method of `int` is
            return super().attribute(name)
        capture, key = current(), ("attributes", id(member))
        if key not in capture.lifted:
            source = capture.sources.fixed(member, str(member._name_))
            capture.lifted[key] = _MemberState(member, source, is_static=True)
        return capture.lifted[key].attribute(name)

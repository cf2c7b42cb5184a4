"""Objects whose class says what they do, through its attributes and special methods."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyarr.capture.context import CannotCapture, Feature, Raised, current, refuse
from lazyarr.capture.flow.branches import branch
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.values import lookup, numbers, operators
from lazyarr.capture.values.choice import OneOf, split, splitting
from lazyarr.capture.values.constness import (
    HEAP_TYPE,
    Transparent,
    is_python_number,
    is_users_class,
)
from lazyarr.capture.values.iterator import Cursor
from lazyarr.capture.values.lookup import MISSING, find, guard_absence
from lazyarr.capture.values.protocol import (
    Arguments,
    Behaviour,
    Condition,
    Keywords,
    Rank,
    Symbolic,
    absent,
    call,
    of,
)

_LIKE_AN_ARRAY = (
    *("__len__", "__getitem__", "__getattr__", "__float__", "__buffer__", "__array__"),
    *("__array_ufunc__", "__array_priority__", "__array_interface__", "__array_wrap__"),
)
_RESULTS = {f"__{kind.__name__}__": kind for kind in (bool, int, float, complex)}


class Object(Behaviour):
    """A subclass says where the object's own attributes are."""

    rank = Rank.OBJECT

    def own_attribute(self, name: str, otherwise: Callable[[], Any]) -> Any:
        return otherwise()

    def check_usable(self) -> None:
        """Break if its class is not all that decides what it does."""

    def guard_missing(self, name: str) -> None:
        """Guard that it goes on lacking an attribute which its class lacks."""

    def is_instance(self, kind: Any) -> bool:
        classes = self.kind.__mro__
        has_own_class = any("__class__" in vars(x) for x in classes if is_users_class(x))
        if kind not in classes and (has_own_class or getattr(kind, "_is_protocol", False)):
            refuse(f"whether it is a {kind.__name__} depends on the attributes of an object")
        return Behaviour.is_instance(self, kind)

    def attribute(self, name: str) -> Any:
        kind = self.kind
        home, entry = find(kind.__mro__, name)
        if name == "__class__" and home is object:
            return lift_fixed(kind)
        self.check_usable()
        if not isinstance(kind.__getattribute__, types.WrapperDescriptorType):
            refuse(f"{kind.__name__} has its own `__getattribute__`")
        is_slot = type(entry) is types.MemberDescriptorType
        if lookup.is_data_descriptor(entry) and not is_slot:
            return self._by_data_descriptor(name, entry)

        def of_class() -> Any:
            if (entry is not MISSING and not is_slot) or lookup.assigner(
                kind.__mro__, name
            ) is not None:
                return lookup.bound(kind, name, self.subject)
            guard_absence(kind.__mro__, name)
            if (fallback := self.special("__getattr__")) is not None:
                return call(fallback, name)
            self.guard_missing(name)
            absent(name)

        return self.own_attribute(name, of_class)

    def _by_data_descriptor(self, name: str, entry: Any) -> Any:
        if not lookup.is_descriptor(entry):
            refuse(f"it uses a {type(entry).__name__} of {self.kind.__name__}")
        try:
            return lookup.bound(self.kind, name, self.subject)
        except Raised as raised:
            if isinstance(raised.exception, AttributeError) and hasattr(self.kind, "__getattr__"):
                refuse(f"`{name}` raises, so that Python goes on to `__getattr__`")
            raise

    def set_attribute(self, name: str, value: Any) -> None:
        setter = None if self.kind is types.SimpleNamespace else self.special("__setattr__")
        if setter is None:
            self.set_as_object(name, value)
        else:
            call(setter, name, value)

    def set_as_object(self, name: str, value: Any) -> None:
        kind = self.kind
        entry = find(kind.__mro__, name)[1]
        if type(entry) is property and entry.fset is not None:
            call(lookup.lifted_entry(kind, name).read("fset", entry.fset), self.subject, value)
        elif type(entry) is types.MemberDescriptorType and kind.__flags__ & HEAP_TYPE:
            self.store(name, value)
        elif lookup.is_data_descriptor(entry) or not kind.__dictoffset__:
            refuse(f"it assigns `{name}` of {self.description}")
        else:
            guard_absence(kind.__mro__, name)
            self.store(name, value)

    def special(self, name: str) -> Any:
        self.check_usable()
        return lookup.special_method(self.subject, name)

    def call_special(self, name: str, *args: Any) -> Any:
        """Call a special method, and treat its result as Python does."""
        if (method := self.special(name)) is None:
            if name in _RESULTS:  # Python goes on to `__index__`
                refuse(f"it converts {self.description}")
            raise Raised(None)
        return split(functools.partial(_checked, name), call(method, *args))

    def is_callable(self) -> bool:
        return lookup.class_has(self.kind, "__call__")

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        method = getattr(self.kind, "__call__", None)  # noqa: B004
        if not isinstance(method, types.FunctionType | Transparent):
            raise CannotCapture(f"it calls {self.description}", is_certain=True)
        return of(self.special("__call__")).call(args, kwargs)

    def enter(self) -> tuple[Any, Callable[[], Any]]:
        start, end = map(self.special, ("__enter__", "__exit__"))
        if start is None or end is None:
            raise Raised(None)
        current().features.add(Feature.HANDLER)
        return call(start), lambda: call(end, None, None, None)

    def truth(self) -> Condition:
        for name in ("__bool__", "__len__"):
            if self.special(name) is not None:
                return operators.truth(self.call_special(name))
        return True

    def adds_first(self) -> bool:
        return self.special("__radd__") is not None

    def unary(self, name: str) -> Any:
        method = self.special(f"__{name}__")
        return super().unary(name) if method is None else call(method)

    def converted(self, kind: type) -> Any:
        return self.call_special(f"__{kind.__name__}__")

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        first, second = of(a), of(b)
        are_objects = min(first.rank, second.rank) >= Rank.OBJECT
        if are_objects and first.kind is not second.kind and issubclass(second.kind, first.kind):
            refuse("it applies an operator to instances of a class and its subclass")
        if name not in operators.MIRRORED and _is_scalar_for(first, second):
            first = of(a := first.call_method("item", (), {}))
        if (first.is_traced and not is_python_number(a)) or isinstance(a, np.generic):
            refuse(f"it applies an operator to an array and {second.description}")
        if isinstance(a, str | bytes) and name == "mod":
            refuse(f"it formats {second.description}")
        reflected = operators.MIRRORED.get(name, f"r{name}")
        attempts = [(first, f"i{name}", b)] * in_place + [(first, name, b), (second, reflected, a)]
        if are_objects and first.kind is second.kind and name not in operators.MIRRORED:
            attempts.pop()
        for owner, method_name, other in attempts:
            if owner.rank >= Rank.OBJECT and (
                (result := _attempt(owner.subject, method_name, other)) is not NotImplemented
            ):
                return result
        if name in ("eq", "ne") and not second.is_traced:
            is_same = operators.identical(a, b)
            return is_same if name == "eq" else operators.negation(is_same)
        raise Raised(None)

    @splitting
    def item(self, key: Any) -> Any:
        return self.call_special("__getitem__", key)

    def set_item(self, key: Any, value: Any) -> None:
        self.call_special("__setitem__", key, value)

    def delete_item(self, key: Any) -> None:
        self.call_special("__delitem__", key)

    def length(self) -> Any:
        return self.call_special("__len__")

    def contains(self, item: Any) -> Any:
        method = self.special("__contains__")
        return (
            None if method is None else operators.negation(operators.negation(call(method, item)))
        )

    def is_pure(self) -> bool:
        return False

    def iterable(self) -> Any:
        return self._iterator("__iter__")

    def iterate(self) -> Iterator[Any]:
        return self._iterator("__iter__").iterate()

    def backwards(self) -> Any:
        return self._iterator("__reversed__")

    def _iterator(self, name: str) -> Cursor:
        method = self.special(name)
        iterator = None if method is None else call(method)
        if not isinstance(iterator, Cursor):
            refuse(f"it iterates over {self.description}")
        return iterator


def _is_scalar_for(number: Behaviour, other: Behaviour) -> bool:
    """Return whether NumPy would hand the object one of its scalars as a Python number."""
    is_scalar = number.rank in (Rank.SCALAR, Rank.ARRAY) and issubclass(number.kind, np.number)
    return is_scalar and not any(lookup.class_has(other.kind, name) for name in _LIKE_AN_ARRAY)


def _attempt(owner: Any, name: str, other: Any) -> Any:
    """Return what an operator's method gives, which may be `NotImplemented`."""
    if isinstance(owner, Object):
        owner.check_usable()
    method = lookup.special_method(owner, f"__{name}__")
    if is_inverted := method is None and name == "ne":  # as `object.__ne__` does
        method = lookup.special_method(owner, "__eq__")
    result = NotImplemented if method is None else call(method, other)
    if isinstance(result, OneOf) and any(x is NotImplemented for x in result.options):
        refuse(f"whether `__{name}__` is implemented depends on values")
    return operators.negation(result) if is_inverted and result is not NotImplemented else result


def _checked(name: str, result: Any) -> Any:
    if name == "__len__":
        result = numbers.as_index(result)
        return branch(operators.truth(operators.binary("lt", result, 0)), _fail, lambda: result)
    if name in _RESULTS and (kind := of(result).kind) is not _RESULTS[name]:
        if issubclass(kind, _RESULTS[name]):
            refuse(f"`{name}` returns a {kind.__name__}, of which Python warns")
        raise Raised(None)
    return result


def _fail() -> None:
    raise Raised(None)


@dataclass(eq=False)
class Super(Symbolic):
    after: type
    instance: Any
    description = "the result of `super`"

    def __post_init__(self) -> None:
        self._is_class = isinstance(self.instance, type)
        self._owner = self.instance if self._is_class else of(self.instance).kind
        if not any(base is self.after for base in self._owner.__mro__):
            refuse("it gives `super` a class that is no base of its second argument")

    def attribute(self, name: str) -> Any:
        kind = self._owner
        classes = kind.__mro__[kind.__mro__.index(self.after) + 1 :]
        return lookup.bound(kind, name, MISSING if self._is_class else self.instance, classes)

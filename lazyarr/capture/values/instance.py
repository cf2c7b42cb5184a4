"""Objects with attributes of their own: those that the function makes, and those from outside."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lazyarr.capture.context import CannotCapture, current, guard, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.scopes import UNBOUND, Absent, Attributes
from lazyarr.capture.outside import signatures
from lazyarr.capture.outside.guards import Attribute, Equals, Item, KeysOf, Lacks, Not, ResultOf
from lazyarr.capture.outside.state import Outside
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import lookup
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.choice import replacing
from lazyarr.capture.values.constness import is_users_class, own_methods
from lazyarr.capture.values.objects import Object
from lazyarr.capture.values.protocol import Opening, Symbolic, call, of, opened, stored
from lazyarr.ir.dtypes import ALIASES

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer


_COPYING = (
    *("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"),
    *("__getnewargs__", "__getnewargs_ex__", "__new__", "__del__", "__getattr__"),
)


def _unsure() -> None:
    refuse("which attributes an object has depends on values")


class _WithFields(Object):
    def field_names(self) -> Collection[str]:
        raise NotImplementedError

    def copied(self, part: Callable[[Any], Any]) -> Any:
        kind = self.kind
        is_plain = all(
            is_users_class(base) and "__slots__" not in vars(base) for base in kind.__mro__[:-1]
        )
        if not is_plain or any(lookup.special_method(self, name) is not None for name in _COPYING):
            return super().copied(part)
        self.check_usable()
        return Instance(kind, {x: part(self.own_attribute(x, _unsure)) for x in self.field_names()})

    def opened(self, opening: Opening) -> Any:
        is_taken_apart = opening.is_tree or package_of(self.kind) == "lazyarr"
        if not (is_taken_apart and dataclasses.is_dataclass(self.kind)):
            return self
        instance = object.__new__(self.kind)
        for name in self.field_names():
            object.__setattr__(instance, name, opened(Object.attribute(self, name), opening))
        return instance


class Instance(_WithFields, Symbolic):
    """An object that the function made."""

    is_unique = True

    def __init__(self, kind: type, attributes: Any = ()) -> None:
        self._kind, self.attributes = kind, scopes.born(Attributes(attributes))
        scopes.born(self)

    @property
    def kind(self) -> type:
        return self._kind

    def own_attribute(self, name: str, otherwise: Callable[[], Any]) -> Any:
        return replacing(self.attributes.get(name, UNBOUND), UNBOUND, otherwise)

    def attribute(self, name: str) -> Any:
        is_plain = type(lookup.find(self.kind.__mro__, name)[1]) is types.GetSetDescriptorType
        return _Variables(self) if name == "__dict__" and is_plain else super().attribute(name)

    def store(self, name: str, value: Any) -> None:
        _keep_order(self.attributes, (), name)
        scopes.touch(self.attributes)[name] = stored(value)

    def field_names(self) -> Collection[str]:
        return [*self.attributes]

    def parts(self) -> tuple[Hashable, Sequence[Any]]:
        return (self.kind, tuple(self.attributes)), [*self.attributes.values()]

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Self:
        return cls(shell[0], zip(shell[1], parts))

    def make(self, writer: Writer, name: str) -> None:
        kind = writer.constant(self.kind)
        writer.lines.append(f"{name} = {kind}.__new__({kind})")
        for key, item in self.attributes.items():
            store = f"object.__setattr__({name}, {writer.constant(key)}, {{}})"
            writer.lines.extend(writer.unless_absent(store, item))


@dataclasses.dataclass(eq=False)
class _Variables(Symbolic):
    """The `__dict__` of an instance, which can only be filled."""

    owner: Instance
    description = "an object's `__dict__`"

    def attribute(self, name: str) -> Any:
        return Intrinsic(self._update) if name == "update" else super().attribute(name)

    def _update(self, items: Any = (), /, **more: Any) -> None:
        for name, value in call(dict, items, **more).items():
            self.set_item(name, value)

    def set_item(self, key: Any, value: Any) -> None:
        if type(key) is not str or lookup.is_data_descriptor(
            lookup.find(self.owner.kind.__mro__, key)[1]
        ):
            refuse("it puts into an object's `__dict__` what is no plain attribute")
        self.owner.store(key, value)


class OutsideObject(_WithFields, Outside):
    def check_usable(self) -> None:
        if issubclass(self.kind, type | enum.Enum):
            refuse(f"`{self.source.label}` is a class or an enum with special methods of its own")
        if signatures.has_own_meaning(self.kind):
            reason = f"it uses {self.description}, which has arithmetic of its own"
            raise CannotCapture(reason, is_certain=True)
        if self.kind is np.ndarray:
            dtype = self.value.dtype
            name = dtype.type.__name__ if dtype.char in ALIASES else dtype
            refuse(f"it uses `{self.source.label}`, an array of dtype {name}")

    @property
    def _own(self) -> dict[str, Any]:
        return vars(self.value) if self.kind.__dictoffset__ else {}

    def inherits(self, name: str) -> bool:
        """Return whether an attribute is its class's, and guard that it stays so."""
        if name in self._own or name in self.assigned:
            return False
        self.looked_up.add(name)
        guard(Lacks(Attribute(self.source, "__dict__"), name))
        return True

    def own_attribute(self, name: str, otherwise: Callable[[], Any]) -> Any:
        return self.assigned_or(name, lambda: self._original(name, otherwise))

    def _original(self, name: str, otherwise: Callable[[], Any]) -> Any:
        kind, variables = self.kind, Attribute(self.source, "__dict__")
        entry, has_fallback = lookup.find(kind.__mro__, name)[1], hasattr(kind, "__getattr__")
        is_slot = type(entry) is types.MemberDescriptorType
        self.looked_up.add(name)
        if is_slot and has_fallback:
            refuse(f"{kind.__name__} has both slots and `__getattr__`")
        if hasattr(self.value, name) if is_slot else name in self._own:
            # Should it go from the dict, a plain read would run the user's code.
            is_shadowing = not is_slot and (has_fallback or lookup.is_descriptor(entry))
            lookup.guard_absence(kind.__mro__, name)  # a property would come first
            value = object.__getattribute__(self.value, name)
            return self.read(name, value, Item(variables, name) if is_shadowing else None)
        if kind.__dictoffset__:
            guard(Lacks(variables, name))
        return otherwise()

    def guard_missing(self, name: str) -> None:
        guard(Not(ResultOf(hasattr, self.source, name)))

    def store(self, name: str, value: Any) -> None:
        if "__del__" in own_methods(type(self._own.get(name))):
            refuse(f"it replaces `{self.label_of(name)}`, which has a finaliser")
        _keep_order(self.assigned, self._own, name)
        self.assign(name, value)

    def field_names(self) -> Collection[str]:
        fields = dataclasses.fields(self.value) if dataclasses.is_dataclass(self.value) else ()
        names = [*self._own, *(field.name for field in fields)]
        if self.kind.__dictoffset__:
            guard(Equals(KeysOf(Attribute(self.source, "__dict__")), tuple(self._own)))
        return dict.fromkeys([*(x for x in names if hasattr(self.value, x)), *self.assigned])


def _keep_order(box: Attributes, old: Collection[str], name: str) -> None:
    """A run stores new attributes in one order, which must be that of every path."""

    def is_there(key: str) -> bool:
        return not any(type(x) is Absent for x in of(box.get(key, UNBOUND)).possibilities())

    def check() -> None:
        if name in box and not earlier.isdisjoint([*box][[*box].index(name) :]):
            refuse(f"where `{name}` comes among an object's new attributes depends on values")

    is_sure_to_be_last = name not in box and len(current().scopes) == 1
    if not (is_sure_to_be_last or name in old or is_there(name)):
        earlier = {key for key in box if key not in old and is_there(key)}
        current().last_checks.append(check)

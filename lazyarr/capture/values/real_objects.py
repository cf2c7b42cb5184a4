"""Real objects, whose operations are done now: constants, modules, and libraries' helpers."""

from __future__ import annotations

import builtins
import operator
import re
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import CannotCapture, Raised, current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import calling
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.packages import is_array_code
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.outside.state import globals_of
from lazyarr.capture.source.ownership import FROZEN_PACKAGES, package_of
from lazyarr.capture.values import array_items, array_operators, iterator, operators
from lazyarr.capture.values.callables import BuiltinMethod
from lazyarr.capture.values.choice import split, splitting
from lazyarr.capture.values.constness import (
    are_same,
    is_constant,
    natively,
)
from lazyarr.capture.values.protocol import (
    Actual,
    Arguments,
    Behaviour,
    Condition,
    Indexed,
    Keywords,
    Rank,
    as_constant,
    as_key,
    as_printable,
    of,
    opened,
)

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

_IMMUTABLE = (str, bytes, int, float, complex, frozenset, range, slice, np.generic, np.dtype)
"""The classes whose methods depend only on their arguments, and change none of them."""
_FIELD_WITH_ATTRIBUTE = re.compile(r"{[^{}:]*\.")


class RealObject(Actual):
    """One that lazyarr or NumPy has made, such as `np.r_`, or the result of `grad`."""

    is_unique = True

    def attribute(self, name: str) -> Any:
        value = natively(getattr, self.subject, name)
        is_method = isinstance(value, types.BuiltinMethodType | types.MethodType)
        if is_method and value.__self__ is self.subject:
            return BuiltinMethod(self.subject, name)
        return adopted(value)

    def is_callable(self) -> bool:
        return callable(self.subject)

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        if not callable(self.subject):
            raise Raised(None)
        return calling.call(self.subject, args, kwargs)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        return calling.call_method(self.subject, name, args, kwargs)

    def truth(self) -> Condition:
        return bool(self.subject)

    def length(self) -> Any:
        return natively(len, self.subject)

    @splitting
    def item(self, key: Any) -> Any:
        if package_of(self.subject) not in ("numpy", "lazyarr"):
            return super().item(key)
        return calling.indexed_helper(self.subject, key if self.subject is np.s_ else opened(key))

    def set_item(self, key: Any, value: Any) -> None:
        if package_of(self.subject) != "lazyarr":
            return super().set_item(key, value)
        self.subject[array_items.index(key)] = opened(value)

    def real_function(self) -> Any:
        return self.subject if callable(self.subject) else super().real_function()

    def spelled(self, writer: Writer) -> str:
        is_from_outside = current().lifted.get(id(self.subject)) is self.subject
        return writer.constant(self.subject) if is_from_outside else super().spelled(writer)


class ArrayHolder(RealObject):
    """An object of a library that is written for the array API, around traced arrays."""

    rank = Rank.LIBRARY

    @property
    def _is_speculated(self) -> bool:
        return id(self.subject) in current().understudies

    def attribute(self, name: str) -> Any:
        """Where it holds a lazy scalar, it would hold one of NumPy's arrays."""
        value = super().attribute(name)
        if self._is_speculated and not isinstance(value, BuiltinMethod):
            refuse(f"it reads `{name}` of {self.description}")
        return wrap(value._node) if type(value) is Array and value._kind is Kind.SCALAR else value

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        if in_place:
            refuse(f"it applies an operator in place, with {self.description}")
        if self._is_speculated:
            if a is not self.subject:
                refuse(f"it applies an operator to {self.description}")
            return self.call_method(f"__{name}__", [b], {})
        return adopted(operators.function_of(name)(*opened((a, b))))

    @splitting
    def item(self, key: Any) -> Any:
        if self._is_speculated:
            return self.call_method("__getitem__", [key], {})
        return adopted(self.subject[array_items.index(key)])


class FlatValue(RealObject):
    def _key(self, key: Any) -> Any:
        """Return a key that means the same to NumPy's `flat` as to a vector."""
        kind = of(key).kind
        if kind is list:
            return [*map(self._key, of(key).whole())]
        is_flag = kind is bool or (getattr(key, "dtype", None) == np.bool_ and not key.ndim)
        if is_flag or key is None or issubclass(kind, tuple):
            refuse("it indexes `flat` by a tuple, None or single booleans")
        return key

    @splitting
    def item(self, key: Any) -> Any:
        return super().item(self._key(key))

    def set_item(self, key: Any, value: Any) -> None:
        split(lambda option: RealObject.set_item(self, self._key(option), value), key)

    def can_index(self) -> bool:
        return True

    def iterable(self) -> Any:
        """It is an iterator, which keeps its place. So it is compiled only for one use."""
        flat, array = self.subject, self.subject.base
        if scopes.innermost().births.pop(id(flat), None) is None:
            refuse("it goes through `flat` again, or in a branch or loop that did not take it")
        if (elements := array.ravel())._cell is array._cell:
            items = Indexed(of(elements).length(), of(elements).item)
        else:
            items = array_items.elements(array).mapped(lambda _, pair: pair[1])
        cursor = iterator.by_position(items)
        cursor.recipe = flat
        return cursor

    def indexed(self) -> Indexed | None:
        return of(self.iterable()).indexed()

    def iterate(self) -> Iterator[Any]:
        return of(self.iterable()).iterate()

    def backwards(self) -> Any:
        raise Raised(None)

    def spelled(self, writer: Writer) -> str:
        if not writer.is_for_variables:
            return super().spelled(writer)
        return f"{writer.value(self.subject.base)}.flat"


class SliceValue(RealObject):
    """A slice with a bound that is no constant."""

    is_unique = False

    @property
    def _bounds(self) -> tuple[Any, Any, Any]:
        return self.subject.start, self.subject.stop, self.subject.step

    def attribute(self, name: str) -> Any:
        if name not in ("start", "stop", "step"):
            refuse(f"it reads `{name}` of a slice that depends on values")
        return getattr(self.subject, name)

    def constant(self, action: str) -> Any:
        return slice(*as_constant(self._bounds, action))

    def make(self, writer: Writer, name: str) -> None:
        writer.lines.append(f"{name} = slice(*{writer.value(self._bounds)})")


class ConstantValue(RealObject):
    def tell_apart(self, other: Behaviour) -> None:
        if are_same(self.subject, other.subject):  # its guard holds for any that is equal
            refuse(f"it asks whether two {self.kind.__name__}s are the same object")

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        owner = self.subject
        if isinstance(owner, np.ufunc) or is_array_code(owner):
            return super().call_method(name, args, kwargs)
        kind = owner if isinstance(owner, type) else self.kind
        if not issubclass(kind, _IMMUTABLE) or name in ("dump", "tofile"):
            raise CannotCapture(f"it calls `{kind.__name__}.{name}`", is_certain=True)
        given, keywords = as_printable((iterator.used_up(args), kwargs), f"it calls `{name}` on")
        is_format = issubclass(kind, str) and name in ("format", "format_map")
        if is_format and _FIELD_WITH_ATTRIBUTE.search(given[0] if owner is kind else owner):
            refuse("a format string reads an attribute")
        return adopted(natively(getattr(owner, name), *given, **keywords))

    def unary(self, name: str) -> Any:
        return natively(operators.function_of(name), self.subject)

    def converted(self, kind: type) -> Any:
        return natively(kind, self.subject)

    @splitting
    def item(self, key: Any) -> Any:
        return adopted(natively(operator.getitem, self.subject, as_constant(key, "it indexes by")))

    def contains(self, item: Any) -> Any:
        if not (is_constant(item) or self.kind is str):
            return None
        return natively(operator.contains, self.subject, as_key(item) if self.kind is str else item)

    def iterate(self) -> Iterator[Any]:
        return natively(iter, self.subject)  # type: ignore[no-any-return]

    def backwards(self) -> Any:
        return iterator.backwards_natively(self.subject)

    def constant(self, action: str) -> Any:
        return self.subject

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return self.subject

    def spelled(self, writer: Writer) -> str:
        return writer.constant(self.subject)


class ScalarValue(ConstantValue):
    """One of NumPy's scalars, which makes an array of a list beside it."""

    rank = Rank.SCALAR

    def adds_first(self) -> bool:
        return True

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        if is_constant((a, b)):
            return adopted(operators.between_builtins(name, a, b))
        a, b = of(a).whole(), of(b).whole()
        return array_operators.binary(
            name, operands.as_array(a) if a is self.subject else a, b, False
        )


class ModuleValue(ConstantValue):
    def attribute(self, name: str) -> Any:
        module = self.subject
        if package_of(module) in FROZEN_PACKAGES and module is not builtins:
            return lift_fixed(natively(getattr, module, name), name)
        if name not in vars(module):
            refuse(f"the module {module.__name__} has no variable `{name}`")
        return globals_of(vars(module)).load(name)

    def set_attribute(self, name: str, value: Any) -> None:
        if package_of(self.subject) in FROZEN_PACKAGES or hasattr(types.ModuleType, name):
            return super().set_attribute(name, value)
        globals_of(vars(self.subject)).assign(name, value)

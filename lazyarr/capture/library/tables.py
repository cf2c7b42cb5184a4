"""The columns of pandas' tables, which each call reads afresh as NumPy's arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lazyarr.capture.context import current, refuse
from lazyarr.capture.outside.guards import Attribute, Expression, LengthOf, ResultOf
from lazyarr.capture.outside.lifting import lift
from lazyarr.capture.values import numbers, operators
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.constness import natively
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import Opening, Symbolic, as_constant, of


class Table(OutsideObject):
    """A `DataFrame` or a `Series`. Whatever would need its labels is a break."""

    def _part(self, key: Any, value: Any, place: Expression, label: str) -> Any:
        if key not in self.reads:
            self.reads[key] = lift(value, current().sources.read(place, self.source.label + label))
        return self.reads[key]

    def _values(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = as_constant((args, kwargs), "it converts a table with")
        read = operator.methodcaller("to_numpy", *args, **kwargs)
        key = object() if args or kwargs else "values"
        return self._part(key, natively(read, self.value), ResultOf(read, self.source), "")

    @property
    def _is_series(self) -> bool:
        return self.kind.__name__ == "Series"

    def attribute(self, name: str) -> Any:
        if name == "to_numpy":
            return Intrinsic(self._values)
        if name == "values":
            read = operator.attrgetter(name)
            return self._part("own", self.value.values, ResultOf(read, self.source), "")
        if name == "shape":
            return self._part(name, self.value.shape, Attribute(self.source, name), ".shape")
        if name in ("iloc", "iat") and self._is_series:
            return _ByPosition(self.attribute("values"))
        is_column = not (self._is_series or hasattr(self.kind, name) or name in vars(self.value))
        return self.item(name) if is_column and name in self.value else super().attribute(name)

    def item(self, key: Any) -> Any:
        if type(key) is not str or self._is_series:
            return super().item(key)
        column = natively(operator.getitem, self.value, key)
        return self._part(
            ("item", key), column, ResultOf(operator.getitem, self.source, key), f"[{key!r}]"
        )

    def length(self) -> Any:
        return self._part("length", len(self.value), LengthOf(self.source), "'s length")

    def opened(self, opening: Opening) -> Any:
        """Beside a transform's arrays, a column counts as its plain values."""
        return self._values() if current().is_transformed and self._is_series else self

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        other = b if a is self else a
        if not (current().is_transformed and self._is_series and of(other).is_traced):
            return super().operate(name, a, b, in_place)
        values = self._values()
        return operators.binary(name, *((values, b) if a is self else (a, values, in_place)))


class _ByPosition(Symbolic):
    description = "a column's positions"

    def __init__(self, values: Any) -> None:
        self._values = values

    def item(self, key: Any) -> Any:
        if not of(self._values).is_traced or isinstance(key, slice | tuple | list | bool | np.bool):
            refuse("it takes more than one number from a column")
        return of(self._values).item(numbers.as_index(key))

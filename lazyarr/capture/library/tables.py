"""The columns of pandas' tables, which each call reads afresh as NumPy's arrays."""

from __future__ import annotations

import copy
import functools
import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import current, guard, refuse
from lazyarr.capture.memory import sharing
from lazyarr.capture.outside.guards import Attribute, Expression, Holds, LengthOf, ResultOf
from lazyarr.capture.outside.lifting import lift
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import numbers, operators
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.constness import natively, number_type
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import (
    Arguments,
    Keywords,
    Opening,
    Rank,
    Symbolic,
    as_constant,
    call,
    of,
    opened,
)

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

_OPERATORS = frozenset({"add", "sub", "mul", "truediv", "pow", "matmul", *operators.MIRRORED})
_FOLDS = frozenset({"sum", "prod", "mean", "min", "max", "var", "std"})
"""NumPy leaves these to the column's methods, which skip NaN."""
_TAKING_VALUES = frozenset(
    [
        "array",
        "asarray",
        "average",
        "column_stack",
        "diff",
        "dot",
        "inner",
        "interp",
        "median",
        "nanmean",
        "nansum",
        "norm",
        "outer",
        "polyval",
        "vdot",
        "where",
    ]
)


class Table(OutsideObject):
    """A `DataFrame` or a `Series`. Whatever would need its labels is a break."""

    _picked_as: tuple[Table, str] | None = None

    def spelled(self, writer: Writer) -> str:
        return writer.made(self) if self._picked_as else super().spelled(writer)

    def make(self, writer: Writer, name: str) -> None:
        assert self._picked_as is not None
        table, key = self._picked_as
        writer.lines.append(f"{name} = {writer.value(table)}[{key!r}]")

    def _part(self, key: Any, value: Any, place: Expression, label: str) -> Any:
        if key not in self.reads:
            self.reads[key] = lift(value, current().sources.read(place, self.source.label + label))
        return self.reads[key]

    def _values(self, name: str) -> Any:
        """Whether a write to these would show in the table depends on how pandas holds it."""
        read = operator.attrgetter(name) if name == "values" else operator.methodcaller(name)
        is_reread = (name,) in self.reads
        values = self._part((name,), natively(read, self.value), ResultOf(read, self.source), "")
        if type(values) is not Array:
            refuse(f"`{self.source.label}` does not hold NumPy's numbers")
        sharing.forbid_writes(values._cell, "it writes to the values of a table")
        sharing.memory_of(values._cell).is_reread = is_reread
        return values[...]

    def _to_numpy(self, dtype: Any = None, copy: Any = False) -> Any:
        values = self._values("values" if dtype is not None and self._is_series else "to_numpy")
        dtype, copy = as_constant((dtype, copy), "it converts a table with")
        if dtype is not None and not np.can_cast(values.dtype, dtype):
            refuse("it converts a table to a narrower dtype")
        if copy and not self._is_series:
            refuse("the order of a table's copy depends on how pandas holds it")
        return call(np.array, values, dtype, copy=bool(copy) or None)

    @property
    def _is_series(self) -> bool:
        return self.kind.__name__ == "Series"

    @property
    def _is_column(self) -> bool:
        """Python's arithmetic is the quicker, but a transform has no way to use it."""
        return self._is_series and current().is_transformed

    def as_column(self) -> Column:
        return Column(self._values("values"), self)

    def tell_apart(self, other: Any) -> None:
        refuse("it asks whether two tables or columns are the same object")

    def attribute(self, name: str) -> Any:
        if name == "to_numpy":
            return Intrinsic(self._to_numpy)
        if name == "values":
            return self._values(name)
        if name == "shape":
            return self._part(name, self.value.shape, Attribute(self.source, name), ".shape")
        if name in ("iloc", "iat") and self._is_series:
            return _ByPosition(self._values("values"))
        if name in _FOLDS and self._is_column:
            return self.as_column().attribute(name)
        if self._is_series or hasattr(self.kind, name) or not self.inherits(name):
            return super().attribute(name)
        return self.item(name)

    def item(self, key: Any) -> Any:
        if type(key) is not str or self._is_series or key not in self.value:
            refuse("it takes from a table what is not one of its columns")
        column, place = self.value[key], ResultOf(operator.getitem, self.source, key)
        picked = copy.copy(self._part(("item", key), column, place, f"[{key!r}]"))  # a new object
        if isinstance(picked, Table):
            picked._picked_as = self, key
        return picked

    def length(self) -> Any:
        return self._part("length", len(self.value), LengthOf(self.source), "'s length")

    def opened(self, opening: Opening) -> Any:
        return self._values("values") if self._is_column else self

    def array_function(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if not self._is_column:
            return NotImplemented
        return self.as_column().array_function(function, args, kwargs)

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        operate = self.as_column().operate if self._is_column else super().operate
        return operate(name, a, b, in_place)

    def unary(self, name: str) -> Any:
        return self.as_column().unary(name) if self._is_column else super().unary(name)


def _have_same_labels(first: Any, second: Any) -> bool:
    return bool(first.index.equals(second.index))


@dataclass(eq=False)
class Column(Symbolic):
    """Under a transform, a `Series` that has been computed from others."""

    values: Array
    labels: Table
    rank = Rank.OBJECT

    @property
    def kind(self) -> type:
        return self.labels.kind

    def _values_of(self, operand: Any) -> Any:
        if isinstance(operand, Table) and operand._is_series:
            operand = operand.as_column()
        if isinstance(operand, Column):
            if not _have_same_labels(self.labels.value, operand.labels.value):
                refuse("it aligns columns by their labels")
            guard(Holds(ResultOf(_have_same_labels, self.labels.source, operand.labels.source)))
            return operand.values
        if not (number_type(operand) or type(operand) is Array) or np.shape(operand) not in (
            (),
            self.values.shape,
        ):
            refuse(f"it combines a column with {of(operand).description} of another shape")
        return operand

    def _holding(self, values: Any) -> Any:
        if type(values) is not Array:
            refuse("it makes several columns at once")
        return Column(values, self.labels) if values.ndim else values

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        if in_place or name not in _OPERATORS:
            refuse("it applies an operator to a column that pandas has its own rules for")
        return self._holding(operators.binary(name, self._values_of(a), self._values_of(b)))

    def unary(self, name: str) -> Any:
        return self._holding(of(self.values).unary(name))

    def array_function(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        name = getattr(function, "__name__", "")
        if name in _TAKING_VALUES or (
            package_of(function) == "scipy" and not isinstance(function, np.ufunc)
        ):
            return NotImplemented
        if isinstance(function, np.ufunc) and len(args) == function.nin and not kwargs:
            if name not in ("floor_divide", "remainder"):
                return self._holding(call(function, *map(self._values_of, args)))
        elif name in _FOLDS and len(args) == 1:
            return self._folded(name, **({"ddof": 0} if name in ("var", "std") else {}) | kwargs)
        refuse(f"it gives a column to `{name}`")

    def _folded(self, name: str, **kwargs: Any) -> Any:
        if kwargs.keys() - {"ddof"} or self.values.dtype.kind != "f":
            refuse(f"it calls `{name}` of a column with options, or of one without floats")
        defaults = {"ddof": 1} if name in ("var", "std") else {}
        return call(getattr(np, "nan" + name), self.values, **defaults | kwargs)

    def attribute(self, name: str) -> Any:
        if name in _FOLDS:
            return Intrinsic(functools.partial(self._folded, name))
        if name in ("shape", "size", "ndim", "dtype"):
            return of(self.values).attribute(name)
        if name in ("iloc", "iat"):
            return _ByPosition(self.values)
        if name in ("values", "to_numpy"):
            values = opened(self)
            return values if name == "values" else Intrinsic(lambda: values)
        return Intrinsic(lambda: self.unary(name)) if name == "abs" else super().attribute(name)

    def truth(self) -> Any:
        refuse("it tests a column")

    def length(self) -> Any:
        return of(self.values).length()

    def opened(self, opening: Opening) -> Any:
        sharing.forbid_writes(self.values._cell, "it writes to the values of a table")
        return self.values[...]


class _ByPosition(Symbolic):
    description = "a column's positions"

    def __init__(self, values: Any) -> None:
        self._values = values

    def item(self, key: Any) -> Any:
        if isinstance(key, slice | tuple | list | bool | np.bool):
            refuse("it takes more than one number from a column")
        return of(self._values).item(numbers.as_index(key))

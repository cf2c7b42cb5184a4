"""`x[mask]` while tracing. Its length is unknown, so it can only be assigned back."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.graph import equivalent
from lazyarr.ir.node import Node
from lazyarr.ir.trace import format_origin, user_line


class Selection(Array):
    """Holds every element, selected or not, so that `x[mask] += 1` can become a `where`."""

    __slots__ = ("axis", "everything", "mask", "origin")

    def __init__(self, everything: Array, mask: Node, axis: int) -> None:
        self._cell, self._view, self._kind = everything._cell, (), Kind.SCALAR
        self.everything, self.mask, self.axis = everything, mask, axis
        self.origin = user_line()

    def refuse(self) -> NoReturn:
        assert self.mask.trace is not None
        name = self.mask.trace.name
        raise ValueError(
            f"the shape of the boolean selection at {format_origin(self.origin)} depends on "
            f"values, which {name} does not have while it traces. Use `where(mask, x, 0)`, or "
            f"select outside {name}"
        )

    def matches(self, other: "Selection") -> bool:
        same_layout = (self.axis, self.everything.shape) == (other.axis, other.everything.shape)
        return same_layout and equivalent(self.mask, other.mask)

    @property
    def _node(self) -> NoReturn:
        self.refuse()

    @property
    def shape(self) -> Shape:
        self.refuse()

    @shape.setter
    def shape(self, shape: Any) -> None:
        self.refuse()

    def __repr__(self) -> str:
        return f"Array(<traced selection>, dtype={self.dtype})"


def map_over(function: Callable[..., Array], values: Sequence[Any]) -> Selection:
    """Apply an elementwise `function` to scalars and selections by one mask."""
    first = next(value for value in values if isinstance(value, Selection))
    for value in values:
        fits = first.matches(value) if isinstance(value, Selection) else not np.shape(value)
        if not fits:
            first.refuse()
    unpacked = [value.everything if isinstance(value, Selection) else value for value in values]
    return Selection(function(*unpacked), first.mask, first.axis)

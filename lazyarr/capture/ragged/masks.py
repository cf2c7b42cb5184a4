"""`x[mask]` as all of the values and the mask, on which whole-array kernels work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture.context import infallible
from lazyarr.capture.ragged import delayed, folds, layout
from lazyarr.capture.ragged.delayed import Delayed
from lazyarr.capture.ragged.integers import bounded
from lazyarr.capture.ragged.layout import Extent, Extents
from lazyarr.ir.dtypes import INT64, DType, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.facts import can_fail
from lazyarr.ir.graph import equivalent, toposort
from lazyarr.ir.node import Node, now
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import WHERE, cast
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.nonzero import NONZERO
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import IOTA, constant

_LONG_MASK = 1024


@exact_equality
class Masked(NamedTuple):
    values: Node
    """Its leading axes are those of the mask."""
    mask: Node
    coordinate: int | None = None
    """The axis of the mask along which the values count, if they come from `nonzero`."""
    is_computed: bool = False
    """Whether Python would have computed only the values that are selected."""

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def trailing(self) -> Shape:
        return self.values.shape[self.mask.ndim :]

    @property
    def count(self) -> Node:  # type: ignore[override]
        return reduce(cast(self.mask, INT64), range(self.mask.ndim))

    @property
    def extents(self) -> Extents:
        first = Extent(bounded(self.count, 0, self.mask.size), self.mask.size)
        return first, *layout.fixed_extents(self.trailing)

    def compacted(self) -> Delayed:
        if self.is_computed:  # an error in an element that a `where` discards is none
            return Masked(self.filled(constant(0, self.dtype)), self.mask).compacted()
        is_counted = self.coordinate is not None and self.mask.ndim > 1  # its values need no memory
        if not (self.trailing or is_counted) and self.mask.size >= _LONG_MASK:
            return self._by_positions()
        values, mask = (
            delayed.corner(node, layout.fixed_extents(node.shape))
            for node in (self.values, self.mask)
        )
        if self.coordinate is not None:
            values = delayed.coordinate(mask.extents, self.coordinate)
        with infallible():
            return folds.compress([values], mask, self.count)[0]

    def _by_positions(self) -> Delayed:
        """Find the selected places first, so that a sparse mask costs little."""
        size, extents = self.mask.size, self.extents
        positions = delayed.corner(NONZERO(reshape(self.mask, (size,))), extents)
        if self.coordinate is not None:
            return positions
        with infallible():
            table = delayed.whole(reshape(self.values, (size,)))
            chosen = delayed.combine(GATHER, [table, positions], extents)
            return delayed.corner(delayed.evaluated(chosen), extents)

    def filled(self, others: Node) -> Node:
        """Return the values where they are selected, and `others` elsewhere."""
        shape = self.values.shape
        mask = reshape(self.mask, self.mask.shape + (1,) * len(self.trailing))
        return WHERE(broadcast(mask, shape), self.values, broadcast(others, shape))


def nonzero(mask: Node) -> list[Masked]:
    found = []
    for axis, length in enumerate(mask.shape):
        counter = reshape(IOTA(length=length), (length,) + (1,) * (mask.ndim - 1 - axis))
        found.append(Masked(broadcast(counter, mask.shape), mask, axis))
    return found


def mask_behind(key: Sequence[Any], shape: Shape) -> Node | None:
    """Return the mask, if `key` starts with all that `nonzero` gave for one that fits `shape`."""
    if not key or not isinstance(key[0], Masked):
        return None
    mask = key[0].mask
    is_whole = len(key) >= mask.ndim and all(
        isinstance(item, Masked) and item.coordinate == axis and item.mask is mask
        for axis, item in enumerate(key[: mask.ndim])
    )
    return mask if is_whole and shape[: mask.ndim] == mask.shape else None


def elementwise(function: Callable[..., Any], values: Sequence[Any]) -> Masked | None:
    """Apply `function` to every element, selected or not, if that gives the same."""
    first = next((value for value in values if isinstance(value, Masked)), None)
    if first is None:
        return None
    arguments, rank = [], len(first.trailing)
    for value in values:
        if isinstance(value, Masked):
            if len(value.trailing) != rank or not equivalent(value.mask, first.mask):
                return None
            value = wrap(value.values)
        elif isinstance(value, tuple):  # any other array of run-time shape
            return None
        elif isinstance(value, Array) and value.ndim > rank:
            if value.ndim > rank + 1 or value.shape[0] != 1:
                return None
            value = value[0, ...]
        arguments.append(value)
    start = now()
    node = operands.as_node(function(*arguments))
    made = [x for x in toposort([node], stop=lambda x: x.serial <= start) if x.serial > start]
    return (
        None
        if any(can_fail(x) and x.shape == node.shape for x in made)
        else Masked(node, first.mask, is_computed=True)
    )

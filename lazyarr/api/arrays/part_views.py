"""Views that no chain of movements gives: the parts of a complex array, and diagonals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import moving, views, writing
from lazyarr.api.arrays.array import ARRAY, Array, over, wrap
from lazyarr.api.arrays.cell import Cell, is_capturing
from lazyarr.api.arrays.views import through
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording
from lazyarr.lazy.history import Entry
from lazyarr.ops.elementwise import COMPLEX, IMAG, REAL, Elementwise
from lazyarr.ops.movement import RESHAPE


@exact_equality
class _Component(NamedTuple):
    read: Callable[[Node], Node]
    written: Callable[[Node, Node], Node]
    """Gives the whole, with a new value for the part."""
    shown: Callable[[NDArray], NDArray]
    """Gives NumPy's view of the part."""


class _PartCell(Cell):
    """Has no value of its own: each read and each write goes to the whole array.

    Capture tracks such views itself, and for it the cell keeps a node.
    """

    __slots__ = ("_part", "_shape", "_whole", "_whole_view")

    def __init__(self, part: _Component, whole: Array, shape: Shape) -> None:
        self._part, self._whole, self._whole_view = part, whole._cell, whole._view
        self._shape, self.trace, self.small_writes = shape, recording.trace, 0
        self._node = self.memory = self.link = self.strides = self.history = None
        if is_capturing():
            super().__init__(self.node)
        elif whole.size:
            self.strides = part.shown(moving.layout(whole)).strides

    def _read(self, base: Node) -> Node:
        return self._part.read(views.read(base, self._whole_view))

    @property
    def node(self) -> Node:
        return self._read(self._whole.node) if self._node is None else self._node

    @node.setter
    def node(self, node: Node) -> None:
        self._node = node

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def root(self) -> Cell:
        return self._whole.root

    def within(self, memory: NDArray) -> NDArray:
        return self._part.shown(views.read_numpy(self._whole.within(memory), self._whole_view))

    def find_memory(self) -> Any:
        whole = self._whole
        memory = whole.find_memory() if whole.memory is None else whole.memory
        if memory is None or views.split(self._whole_view)[1]:
            return None
        shown = through((self._whole_view, (), ()), memory)
        return None if shown is None else self._part.shown(shown)

    def remembered(self) -> Entry:
        def replay(base: Array) -> Array:
            return wrap(part.read(views.read(base._node, view)))

        part, view = self._part, self._whole_view
        return [self._shape, self.find_memory().dtype, None, replay, self._whole.remembered()]

    def check_writable(self) -> None:
        views.check_writable(self._whole_view)
        super().check_writable()
        self._whole.check_writable()

    def exclusive_memory(self) -> None:
        return None

    def writable_memory(self) -> None:
        return None

    def update(self, change: Callable[[Node], Node]) -> None:
        def change_part(base: Node) -> Node:
            whole = views.read(base, self._whole_view)
            new = self._part.written(whole, change(self._part.read(whole)))
            return writing.written(base, self._whole_view, new)

        self._whole.update(change_part)
        if self._node is not None:
            super().update(lambda _: self._read(self._whole.node))


_COMPLEX_PARTS = {
    REAL: _Component(REAL, lambda z, new: COMPLEX(new, IMAG(z)), np.real),
    IMAG: _Component(IMAG, lambda z, new: COMPLEX(REAL(z), new), np.imag),
}


def part_of(op: Elementwise, z: Array) -> Array:
    """Return the `REAL` or `IMAG` part of a complex array."""
    if z._kind is not ARRAY or (is_capturing() and views.is_broadcast(z._view)):
        return wrap(op(z._node), z._kind)
    return over(_PartCell(_COMPLEX_PARTS[op], z, z.shape))


def diagonal_of(matrices: Array, offset: int) -> Array:
    """Return a writable view of a diagonal of the last two axes."""
    *batch, rows, columns = matrices.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(rows - row, columns - column), 0)
    merged, cell = (*batch, rows * columns), matrices._cell

    def picked(flat: Array) -> Array:
        return flat[..., row * columns + column :: columns + 1][..., :length]

    can_merge = views.can_reshape(cell.shape, cell.strides, matrices._view, merged)
    if can_merge or is_capturing():
        return picked(moving.reshaped(matrices, merged))
    steps = views.indexed(
        (views.ViewStep(RESHAPE, {"shape": merged}, merged),),
        merged,
        (..., slice(row * columns + column, None, columns + 1)),
    )
    steps = views.indexed(steps, steps[-1].shape, (..., slice(length)))

    def shown(memory: NDArray) -> NDArray:
        square = memory[..., row : row + length, column : column + length]
        return np.einsum("...ii->...i", square)  # type: ignore[no-any-return]

    part = _Component(
        lambda node: views.read(node, steps),
        lambda node, new: writing.written(node, steps, new),
        shown,
    )
    return over(_PartCell(part, matrices, (*batch, length)))

"""The cotangent of a gather, on its way through the views that the gather read.

`x[1:-1].T[i]` reads a few elements of `x`, and `x[i : i + n]` one of all the windows of `x`. Their
cotangents are added at the positions in `x`, and never become arrays of a view's size.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from lazyarr.ir.affine import Affine, Index, counters, reshaped
from lazyarr.ir.dtypes import INT64, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import SCATTER, Scattered
from lazyarr.ops.counting import counted_within
from lazyarr.ops.elementwise import ADD, BITWISE_AND, LESS, MULTIPLY, WHERE
from lazyarr.ops.movement import RESHAPE, broadcast, reshape, through, viewed
from lazyarr.ops.sources import CONSTANT, IOTA, constant

_OUTSIDE = 1 << 44
"""A position past the end of any array, which a view's steps cannot bring back."""


@exact_equality
class Scatter(NamedTuple):
    """`values`, to be added to an array as it is when reshaped to `shape`."""

    values: Node
    indices: Sequence[Node]
    extents: Shape
    """Of the array that was gathered from. Its axes are the variables of `position`."""
    shape: Shape
    position: Index

    def beneath(self, view: Node) -> Scatter | None:
        """Return it for the input of `view`, unless an array of the view's size does as well."""
        if view.op is RESHAPE:
            return self
        if not 0 < 2 * self.values.size < view.size:
            return None
        position: Index | None = self.position
        if self.shape != view.shape:
            position = reshaped(self.position, self.shape, view.shape, self.extents)
        if position is None or (position := through(view, position, self.extents)) is None:
            return None
        return self._replace(shape=view.inputs[0].shape, position=position)

    def added_to(self, total: Node) -> Node:
        position, axes = list(self.position), list(range(len(self.extents)))
        while len(axes) > len(self.indices) and len(position) > 1:  # whole rows need no index
            is_own = position[-1] == Affine(0, ((axes[-1], 1),))
            if not is_own or self.shape[len(position) - 1] != self.extents[axes[-1]]:
                break
            if any(axis == axes[-1] for other in position[:-1] for axis, _ in other.terms):
                break
            position.pop(), axes.pop()
        shape = self.indices[0].shape + self.extents[len(self.indices) : len(axes)]
        indices = (self._index(x, length, shape) for x, length in zip(position, self.shape))
        base = reshape(total, self.shape)
        if total.op is CONSTANT:
            base = constant(total.params["value"], total.dtype, self.shape)
        return reshape(SCATTER(base, self.values, *indices, combine=ADD), total.shape)

    def _index(self, position: Affine, length: int, shape: Shape) -> Node:
        """Return `position` as an array. What is the same for all elements is added up first."""
        terms = [constant(position.constant, INT64)] if position.constant else []
        for axis, factor in position.terms:
            first = max(axis - len(self.indices), -1) + self.indices[0].ndim
            if axis >= len(self.indices):
                term = IOTA(length=self.extents[axis])
            else:
                term, first = self.indices[axis], 0
                term = reshape(viewed(term), ()) if _is_uniform(term) else term
                if position != Affine(0, ((axis, 1),)) or length != self.extents[axis]:
                    term = _from_front(term, self.extents[axis])
            term = term if factor == 1 else MULTIPLY(term, factor)
            padded = (1,) * first + term.shape + (1,) * (len(shape) - first - term.ndim)
            terms.append(broadcast(reshape(term, padded), shape) if term.shape else term)
        if scalars := [x for x in terms if not x.shape]:
            terms = [*(x for x in terms if x.shape), functools.reduce(ADD, scalars)]
        spread = [broadcast(x, shape) for x in terms]
        return functools.reduce(ADD, spread) if spread else constant(0, INT64, shape)


def scatter_into(shape: Shape, part: Scattered) -> Scatter:
    """Many values for one block, as from `x[i, many]`, are first added up in a block of zeros."""
    values, indices = part
    fixed = next((i for i, index in enumerate(indices) if not _is_uniform(index)), 0)
    block = constant(0, values.dtype, shape[fixed:])
    if fixed and values.size > block.size:
        values = SCATTER(block, values, *indices[fixed:], combine=ADD)
        indices = tuple(reshape(viewed(index), ()) for index in indices[:fixed])
    return Scatter(values, indices, shape, shape, counters(len(shape)))


def _is_uniform(index: Node) -> bool:
    return viewed(index).size == 1


def _from_front(index: Node, length: int) -> Node:
    if index.shape and counted_within(index, counters(index.ndim), index.shape, length):
        return index
    index = WHERE(LESS(index, 0), ADD(index, length), index)
    return WHERE(BITWISE_AND(LESS(-1, index), LESS(index, length)), index, _OUTSIDE)

"""Values with run-time lengths: a function of elements, and where each of its operands is read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import refuse
from lazyarr.capture.ragged import layout
from lazyarr.capture.ragged.integers import ONE, ZERO, Linear
from lazyarr.capture.ragged.layout import Extent, Extents, Placement
from lazyarr.capture.ragged.nests import MAX_UNROLLED, Counters, State, nest
from lazyarr.ir.dtypes import INT64, DType
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.assembly import GATHER, SCATTER
from lazyarr.ops.elementwise import cast
from lazyarr.ops.sources import CONSTANT, EMPTY, constant

MAX_TEMPORARY_BYTES = 1 << 32


@exact_equality
class Read(NamedTuple):
    """An operand. Without a `placement` it is taken whole; without a `source` it is the index."""

    source: Node | None
    placement: Placement | None

    @property
    def spec(self) -> Spec:
        if self.source is None:
            return Spec((), INT64)
        return Spec(() if self.placement else self.source.shape, self.source.dtype)

    def at(self, counters: Counters) -> Node:
        source = self.source
        if self.placement is None:
            assert source is not None
            return source
        if source is not None and source.op is CONSTANT:
            return constant(source.params["value"], source.dtype)
        index = [position.node for position in self.placement.at(counters)]
        return index[0] if source is None else GATHER(source, *index) if index else source


@exact_equality
class Delayed(NamedTuple):
    """An array whose elements are computed in the loop of whatever consumes it.

    It reads nodes, so later writes to the arrays that it came from do not reach it.
    """

    extents: Extents
    element: Graph
    """From a value for each of `reads` to one element."""
    reads: tuple[Read, ...]

    @property
    def dtype(self) -> DType:
        return self.element.outputs[0].dtype

    def at(self, counters: Counters) -> Node:
        return self.element(*(read.at(counters) for read in self.reads))[0]

    def viewed(self, inner: Placement, extents: Extents) -> Delayed:
        reads = (Read(source, place and place.through(inner)) for source, place in self.reads)
        return Delayed(extents, self.element, tuple(reads))

    def with_axes(self, axes: Sequence[int | None]) -> Delayed:
        """Return it with these axes, where None is a new one."""
        return self.viewed(*with_axes(self.extents, axes))

    def astype(self, dtype: DType) -> Delayed:
        return (
            self if dtype == self.dtype else combine(lambda x: cast(x, dtype), [self], self.extents)
        )

    def loop_order(self) -> list[int]:
        """Return its axes, ending in the one along which most operands are contiguous."""

        def rank(axis: int) -> tuple[bool, int]:
            fixed = self.extents[axis].fixed
            strides = ((place.strides[axis], place) for _, place in self.reads if place)
            votes = sum(
                1 if stride.axis == len(place.origin) - 1 else -1
                for stride, place in strides
                if stride
            )
            return fixed is not None and fixed <= MAX_UNROLLED, votes

        return sorted(range(len(self.extents)), key=rank)

    def lengths(self, axes: Sequence[int]) -> dict[int, Linear]:
        return {axis: self.extents[axis].length for axis in axes}


def with_axes(extents: Extents, axes: Sequence[int | None]) -> tuple[Placement, Extents]:
    (unit,) = layout.fixed_extents((1,))
    chosen = tuple(unit if axis is None else extents[axis] for axis in axes)
    return layout.rearranged(len(extents), axes), chosen


def reading(source: Node | None, placement: Placement | None, extents: Extents) -> Delayed:
    read = Read(source, placement)
    return Delayed(extents, build(lambda x: [x], [read.spec]), (read,))


def whole(node: Node) -> Delayed:
    """Return an operand that is the same for every element."""
    return reading(node, None, ())


def counting(start: Linear, step: Linear, extent: Extent) -> Delayed:
    return reading(None, Placement((start,), (layout.Stride(0, step),)), (extent,))


def coordinate(extents: Extents, axis: int) -> Delayed:
    """Return the array of each element's index along `axis`."""
    strides = (layout.Stride(0, ONE) if a == axis else None for a in range(len(extents)))
    return reading(None, Placement((ZERO,), tuple(strides)), extents)


def combine(function: Callable[..., Node], parts: Sequence[Delayed], extents: Extents) -> Delayed:
    """Apply a function of scalar nodes to `parts`, which all have `extents` or are `whole`."""
    reads = tuple(read for part in parts for read in part.reads)

    def element(*values: Node) -> list[Node]:
        given = iter(values)
        return [function(*(part.element(*(next(given) for _ in part.reads))[0] for part in parts))]

    return Delayed(extents, build(element, [read.spec for read in reads]), reads)


def aligned(parts: Sequence[Delayed], **options: Any) -> list[Delayed]:
    """Broadcast `parts` against each other, with the `options` of `layout.broadcast`."""
    placements, extents = layout.broadcast([x.extents for x in parts], **options)
    return [part.viewed(placement, extents) for part, placement in zip(parts, placements)]


def elementwise(function: Callable[..., Any], values: Sequence[Any]) -> Delayed:
    """Apply a function of arrays, with its promotion, to delayed arrays and scalars."""
    traced = {
        i: value if isinstance(value, Delayed) else whole(value._node)
        for i, value in enumerate(values)
        if isinstance(value, Delayed)
        or (isinstance(value, Array) and value._node.op is not CONSTANT)
    }

    def element(*nodes: Node) -> Node:
        arguments = list(values)
        for i, node in zip(traced, nodes):
            arguments[i] = wrap(
                node, values[i]._kind if isinstance(values[i], Array) else Kind.SCALAR
            )
        return operands.as_node(function(*arguments))

    parts = aligned(list(traced.values()))
    return combine(element, parts, parts[0].extents)


def new_storage(extents: Extents, dtype: DType) -> Node:
    shape = tuple(
        extent.capacity if extent.fixed is not None else max(extent.capacity, 1)
        for extent in extents
    )
    if math.prod(shape) * dtype.itemsize > MAX_TEMPORARY_BYTES:
        refuse(f"this array of run-time shape could be as large as {shape}")
    return EMPTY(shape=shape, dtype=dtype)


def put(target: Node, value: Node, index: Sequence[Linear]) -> Node:
    return SCATTER(target, value, *(x.node for x in index), combine=None) if index else value


def evaluated(x: Delayed, storage: Node | None = None) -> Node:
    """Return the elements of `x` in the leading corner of an array of its capacities."""
    axes = range(len(x.extents))

    def step(counters: Counters, state: State) -> State:
        return [put(state[0], x.at(counters), [counters[axis] for axis in axes])]

    return nest(x.lengths(axes), [storage or new_storage(x.extents, x.dtype)], step)[0]


def corner(storage: Node, extents: Extents) -> Delayed:
    return reading(storage, layout.identity(len(extents)), extents)

"""Shapes with run-time lengths, and where the elements of a view lie in the array that it shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lazyarr.capture import context
from lazyarr.capture.ragged.integers import (
    ONE,
    ZERO,
    Linear,
    both,
    choose,
    either,
    equal,
    known,
    less,
    linear,
    maximum,
    minimum,
    tile_size,
)
from lazyarr.capture.ragged.nests import Counters
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node


@exact_equality
class Extent(NamedTuple):
    """The length of an axis."""

    length: Linear
    capacity: int
    """The length is at most this."""
    is_full: bool = False
    """Whether a check has been made that the length is the capacity."""
    is_tight: bool = False
    """Whether the length is the capacity unless it is clipped, as that of a last batch is."""

    @property
    def fixed(self) -> int | None:
        return self.capacity if self.is_full else self.length.constant


Extents = tuple[Extent, ...]


def fixed_extents(shape: Shape) -> Extents:
    return tuple(Extent(Linear(length), length) for length in shape)


def fixed_shape(extents: Extents) -> Shape | None:
    shape = tuple(extent.fixed for extent in extents if extent.fixed is not None)
    return shape if len(shape) == len(extents) else None


@exact_equality
class Stride(NamedTuple):
    """A step along an axis of a view is `step` steps along `axis` of its source."""

    axis: int
    step: Linear


@exact_equality
class Placement(NamedTuple):
    """A map from the indices of a view to those of its source.

    `a[i, k::2, None]` has the origin `(i, k)` and the strides `(Stride(1, 2), None)`.
    """

    origin: tuple[Linear, ...]
    strides: tuple[Stride | None, ...]

    def at(self, counters: Counters) -> list[Linear]:
        index = list(self.origin)
        for axis, stride in enumerate(self.strides):
            if stride is not None:
                index[stride.axis] += counters[axis] * stride.step
        return index

    def through(self, inner: Placement) -> Placement:
        """Return the placement of the view `inner` of this view."""
        strides: list[Stride | None] = []
        for stride in inner.strides:
            outer = stride and self.strides[stride.axis]
            strides.append(stride and outer and Stride(outer.axis, outer.step * stride.step))
        return Placement(tuple(self.at(dict(enumerate(inner.origin)))), tuple(strides))

    def stride_along(self, source_axis: int) -> tuple[int, Linear] | None:
        """Return the view's axis that moves along an axis of the source, and its step."""
        moving = (
            (axis, s.step) for axis, s in enumerate(self.strides) if s and s.axis == source_axis
        )
        return next(moving, None)

    def equals(self, other: Placement) -> bool:
        return (
            len(self.strides) == len(other.strides)
            and all(map(Linear.equals, self.origin, other.origin))
            and all(map(are_same_strides, self.strides, other.strides))
        )


def are_same_strides(first: Stride | None, second: Stride | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.axis == second.axis and first.step.equals(second.step)


def rearranged(ndim: int, axes: Sequence[int | None]) -> Placement:
    """Return the view that has these `axes` of a source, with None for a new one."""
    return Placement((ZERO,) * ndim, tuple(None if a is None else Stride(a, ONE) for a in axes))


def identity(ndim: int) -> Placement:
    return rearranged(ndim, range(ndim))


def select(extents: Extents, key: Sequence[Any]) -> tuple[Placement, Extents]:
    """Apply a key of integers, slices and None that covers every axis."""
    origin: list[Linear] = []
    strides: list[Stride | None] = []
    selected: list[Extent] = []
    for item in key:
        axis = len(origin)
        if item is None:
            strides.append(None)
            selected.append(Extent(ONE, 1))
        elif isinstance(item, slice):
            start, step, extent = _sliced(extents[axis], item)
            origin.append(start)
            strides.append(Stride(axis, step))
            selected.append(extent)
        else:
            origin.append(_position(linear(item), extents[axis], axis))
    return Placement(tuple(origin), tuple(strides)), tuple(selected)


def _assume(condition: Node, kind: str) -> bool:
    """Return whether what follows may count on `condition`: it may until it has once been false."""
    if known(condition) is not None:
        return bool(known(condition))
    if context.misses(kind) or not context.current().can_start_over:
        return False
    context.guess(condition, kind)
    return True


def _from_front(index: Linear, length: Linear) -> Linear:
    return choose(less(index, ZERO), index + length, index)


def _position(index: Linear, extent: Extent, axis: int) -> Linear:
    index = _from_front(index, extent.length)
    size = "" if type(extent.fixed) is not int else f" with size {extent.fixed}"
    is_inside = both(less(Linear(-1), index), less(index, extent.length))
    context.require(is_inside, IndexError, f"an index is out of bounds for axis {axis}{size}")
    return index


def _sliced(extent: Extent, item: slice) -> tuple[Linear, Linear, Extent]:
    """Return the first position, the step and the extent of a slice, as `slice.indices` does."""
    start, stop, step = (
        None if x is None else linear(x) for x in (item.start, item.stop, item.step)
    )
    if start is None and stop is None and step is None:
        return ZERO, ONE, extent
    step, size = step or ONE, extent.length
    if step.constant == 0:
        raise ValueError("slice step cannot be zero")
    if step.bounds[1] < 0:
        sign, low, high = -1, Linear(-1), size - 1
    elif _assume(less(ZERO, step), "step"):
        sign, low, high, step = 1, ZERO, size, maximum(step, ONE)
    else:
        context.refuse("the sign of this slice's step is known only at run time")

    def clipped(bound: Linear | None, default: Linear) -> Linear:
        return default if bound is None else minimum(maximum(_from_front(bound, size), low), high)

    def count(span: Linear) -> Linear:
        return (maximum(span * sign, ZERO) - 1) // (step * sign) + 1

    first, last = map(clipped, (start, stop), (low, high)[::sign])
    length = count(last - first)
    capacity = min(max(length.bounds[1], 0), extent.capacity)
    width = count(stop - start).constant if start and stop and not (stop - start).terms else None
    if not start or not stop or not width or step.terms or not length.terms:
        return first, step, Extent(length, capacity)

    # The length is `width` each time, unless the slice is clipped.
    ends_in_a_part = 1 < width <= tile_size(start) and stop.bounds[1] > size.bounds[1]
    if width <= capacity and not ends_in_a_part and _assume(equal(length, Linear(width)), "window"):
        reach = (width - 1) * abs(step.offset)  # even a wrong guess reads nothing outside
        limit, bound = (minimum, extent.capacity - 1 - reach) if sign > 0 else (maximum, reach)
        return limit(first, Linear(bound)), step, Extent(Linear(width), width)
    return first, step, Extent(length, min(capacity, width), is_tight=True)


def broadcast(
    shapes: Sequence[Extents], *, onto_first: bool = False, error: type[Exception] = ValueError
) -> tuple[list[Placement], Extents]:
    """Return how each operand is read, and the extents of the result.

    With `onto_first`, as in an assignment, the first may not be stretched.
    """
    ndim = max(map(len, shapes))
    strides: list[list[Stride | None]] = [[None] * ndim for _ in shapes]
    result: list[Extent] = []
    for axis in range(-ndim, 0):
        given = {i: shape[axis] for i, shape in enumerate(shapes) if len(shape) >= -axis}
        long = {i: x for i, x in given.items() if x.fixed != 1 or (onto_first and i == 0)}
        extent, steps = (
            _common(list(long.values()), onto_first, error) if long else (Extent(ONE, 1), [])
        )
        result.append(extent)
        for i, step in zip(long, steps):
            strides[i][axis] = Stride(len(shapes[i]) + axis, step)
    placements = [Placement((ZERO,) * len(x), tuple(s)) for x, s in zip(shapes, strides)]
    return placements, tuple(result)


def _common(
    extents: list[Extent], onto_first: bool, error: type[Exception]
) -> tuple[Extent, list[Linear]]:
    """Match the extents of one axis. A run-time length of one stretches, as any other does."""
    lengths = [extent.length for extent in extents]
    fixed = {extent.fixed for extent in extents} - {None}
    full, steps = lengths[0], [ONE] * len(extents)
    capacity = min(extent.capacity for extent in extents)
    is_tight = any(extent.is_tight for extent in extents)
    if all(map(full.equals, lengths[1:])):
        return Extent(full, capacity, bool(fixed), is_tight), steps
    for length in () if onto_first else lengths[1:]:
        full = choose(equal(full, ONE), length, full)
    fits = same = equal(ZERO, ZERO)
    for length in lengths:
        fits = both(fits, either(equal(length, full), equal(length, ONE)))
        same = both(same, equal(length, lengths[0]))
    context.require(fits, error, "operands could not be broadcast together")
    if _assume(same, "lengths"):
        full, fits = lengths[0], same
    else:
        steps = [ONE if x.fixed else choose(equal(x.length, ONE), ZERO, ONE) for x in extents]
        capacity = extents[0].capacity if onto_first else max(x.capacity for x in extents)
    is_full = bool(fixed) and (not onto_first or extents[0].fixed is not None)
    capacity = next(x.fixed for x in extents if x.fixed is not None) if is_full else capacity
    return Extent(choose(fits, full, ZERO), capacity, is_full, is_tight and fits is same), steps


def match(first: Extent, second: Extent, error: type[Exception], message: str) -> Extent:
    """Return the extent of two axes that must have one length."""
    context.require(equal(first.length, second.length), error, message)
    length, capacity = minimum(first.length, second.length), min(first.capacity, second.capacity)
    return Extent(length, capacity, is_tight=first.is_tight or second.is_tight)

"""A value of run-time size as ordinary arrays, for a branch to join or a loop to carry."""

import abc
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import python_number
from lazyarr.capture.ragged.integers import ZERO, Linear, bounded, linear
from lazyarr.capture.ragged.layout import Extent, Placement, Stride, fixed_shape
from lazyarr.capture.ragged.slices import Slice
from lazyarr.capture.ragged.stand_in import Ragged
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.length import Length


class Assembly(Hashable, Protocol):
    """How the parts of a value fit together."""

    def traced(self, arrays: Sequence[Array]) -> Any: ...

    def plain(self, values: Sequence[NDArray]) -> Any: ...


class Divisible(abc.ABC):
    """A value of run-time size that is not an array."""

    @abc.abstractmethod
    def parts(self) -> tuple[Assembly, list[Array]]: ...


@dataclass(frozen=True)
class _SliceAssembly:
    """The parts are the base, the origin, and then each step and length that is None here."""

    source_axes: tuple[int | None, ...]
    steps: tuple[int | None, ...]
    lengths: tuple[int | None, ...]
    is_sole: bool = field(compare=False)
    """Whether it may be copied out, so that it does not hold on to memory for its capacity."""

    def _numbers(self, ndim: int, given: Sequence[Any]) -> list[list[Any]]:
        rest = iter(given)
        tables = ((None,) * ndim, self.steps, self.lengths)
        return [[next(rest) if x is None else x for x in table] for table in tables]

    def traced(self, arrays: Sequence[Array]) -> Ragged:
        base = arrays[0]
        origin, steps, lengths = self._numbers(base.ndim, arrays[1:])
        strides, extents = [], []
        for axis, step, length in zip(self.source_axes, steps, lengths):
            strides.append(None if axis is None else Stride(axis, linear(step)))
            if isinstance(length, int | Length):
                extents.append(Extent(Linear(length), length))
            else:
                capacity = 1 if axis is None else base.shape[axis]
                extents.append(Extent(bounded(length._node, 0, capacity), capacity))
        placement = Placement(tuple(map(linear, origin)), tuple(strides))
        return Ragged(Slice(base, placement, tuple(extents)))

    def plain(self, values: Sequence[NDArray]) -> NDArray:
        base = values[0]
        origin, steps, shape = self._numbers(base.ndim, list(map(int, values[1:])))
        if 0 in shape:
            return np.empty(shape, base.dtype)
        strides = [
            0 if axis is None or length == 1 else base.strides[axis] * step
            for axis, step, length in zip(self.source_axes, steps, shape)
        ]
        corner: Any = (*(slice(i, None) for i in origin), ...)
        view = as_strided(base[corner], shape, strides)
        return view.copy("K") if self.is_sole and 2 * view.size < base.size else view


def flatten(value: Ragged | Divisible) -> tuple[Assembly, list[Array]]:
    """Return how to rebuild `value`, and its parts: first the array whose cell it shows."""
    if isinstance(value, Divisible):
        return value.parts()
    base, (origin, strides), extents = value.store()
    steps = [stride.step if stride else ZERO for stride in strides]
    assembly = _SliceAssembly(
        tuple(stride.axis if stride else None for stride in strides),
        tuple(step.constant for step in steps),
        tuple(extent.fixed for extent in extents),
        value._is_sole,
    )
    value._is_sole = False
    numbers = [*origin, *(step for step in steps if step.terms)]
    numbers += [extent.length for extent in extents if extent.fixed is None]
    return assembly, [base, *(python_number(number.node) for number in numbers)]


def unflatten(assembly: Assembly, arrays: Sequence[Array]) -> Any:
    return assembly.traced(arrays)


def to_numpy(assembly: Assembly, values: Sequence[NDArray]) -> Any:
    """Return the ordinary object that a run's values of the parts stand for."""
    return assembly.plain(values)


def is_ragged(value: Any) -> bool:
    return isinstance(value, Ragged | Divisible)


def stored(value: Any) -> Any:
    """Return `value`, now that it has a name: later lines may change it, or what it read."""
    if isinstance(value, Ragged):
        is_new, view = not isinstance(value._form, Slice), value.store()
        return view.base if is_new and fixed_shape(view.extents) == view.base.shape else value
    if type(value) is tuple:
        for item in value:
            stored(item)
    return value


def length(value: Ragged) -> Array:
    return python_number(value._form.extents[0].length.node)

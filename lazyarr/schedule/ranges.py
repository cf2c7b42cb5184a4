"""Bounds on the integers that a stage computes, so that a safe index needs no check."""

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.length import Length
from lazyarr.ops import elementwise as scalar
from lazyarr.schedule.instructions import (
    Apply,
    BoundsCheck,
    Immediate,
    Instruction,
    LoadElement,
    RunTimeConstant,
)

Interval = tuple[int, int]
"""The lowest and the highest value."""


def _at_corners(function: Callable[[int, int], int]) -> Callable[..., Interval | None]:
    """For a function that, with either operand fixed, never changes direction in the other."""

    def bounds(x: Interval, y: Interval) -> Interval:
        values = list(itertools.starmap(function, itertools.product(x, y)))
        return min(values), max(values)

    return bounds


_RULES: dict[scalar.Elementwise, Callable[..., Interval | None]] = {
    scalar.ADD: _at_corners(operator.add),
    scalar.SUBTRACT: _at_corners(operator.sub),
    scalar.MULTIPLY: _at_corners(operator.mul),
    scalar.MINIMUM: _at_corners(min),
    scalar.MAXIMUM: _at_corners(max),
    scalar.FLOOR_DIVIDE: lambda x, y: _at_corners(operator.floordiv)(x, y) if y[0] > 0 else None,
    scalar.REMAINDER: lambda x, y: (0, y[1] - 1) if y[0] > 0 else None,
    scalar.BITWISE_AND: lambda x, y: min([(0, z[1]) for z in (x, y) if z[0] >= 0], default=None),
    scalar.WHERE: lambda _, x, y: (min(x[0], y[0]), max(x[1], y[1])),
    scalar.CAST: lambda x: x,
}


def _any_value(dtype: DType) -> Interval | None:
    if dtype.kind == "b":
        return 0, 1
    bits = 8 * dtype.itemsize
    return {"u": (0, (1 << bits) - 1), "i": (-1 << bits - 1, (1 << bits - 1) - 1)}.get(dtype.kind)


class IndexRanges:
    """Follows a growing list of `instructions`. The bounds hold whatever is in memory.

    `minimum(maximum(i, 0), 9) + 1` lies in (1, 10), and a loaded uint8 in (0, 255).
    """

    def __init__(self, instructions: Sequence[Instruction], extents: Shape) -> None:
        self._instructions, self._extents = instructions, extents
        self._known: list[Interval | None] = []

    def is_position(self, number: int, length: int) -> bool:
        """Return whether the result of an instruction is sure to be from 0 up to `length`."""
        for instruction in self._instructions[len(self._known) : number + 1]:
            widest = _any_value(instruction.dtype)
            found = self._exact(instruction) if widest and instruction.dtype.kind != "b" else None
            fits = found and widest and widest[0] <= found[0] and found[1] <= widest[1]
            self._known.append(found if fits else widest)  # otherwise it may wrap around
        interval = self._known[number]
        return interval is not None and interval[0] >= 0 and interval[1] < length

    def _exact(self, instruction: Instruction) -> Interval | None:
        """Return bounds on the result, as if integers had no limit."""
        match instruction:
            case RunTimeConstant(dtype, data):
                return (
                    data if isinstance(data, Length) else int(np.frombuffer(data, dtype)[0]),
                ) * 2
            case Immediate(_, value):
                return value, value
            case LoadElement(_, access) if access.storage is None:
                return access.bounds(self._extents)
            case BoundsCheck(_, length):
                return 0, length - 1
            case Apply(_, op, operands) if op in _RULES:
                intervals = [self._known[operand] for operand in operands]
                return _RULES[op](*intervals) if all(intervals) else None
        return None

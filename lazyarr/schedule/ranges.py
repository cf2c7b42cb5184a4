"""Bounds on the integers that a stage computes, so that a safe index needs no check."""

from collections.abc import Sequence

import numpy as np

from lazyarr.ir.bounds import RULES, Bounds, within
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.length import Length
from lazyarr.schedule.instructions import (
    Apply,
    BoundsCheck,
    Immediate,
    Instruction,
    LoadElement,
    RunTimeConstant,
)


class IndexRanges:
    """Follows a growing list of `instructions`. The bounds hold whatever is in memory.

    `minimum(maximum(i, 0), 9) + 1` lies in (1, 10), and a loaded uint8 in (0, 255).
    """

    def __init__(self, instructions: Sequence[Instruction], extents: Shape) -> None:
        self._instructions, self._extents = instructions, extents
        self._known: list[Bounds | None] = []

    def is_position(self, number: int, length: int) -> bool:
        """Return whether the result of an instruction is sure to be from 0 up to `length`."""
        for instruction in self._instructions[len(self._known) : number + 1]:
            kind, dtype = instruction.dtype.kind, instruction.dtype
            exact = self._exact(instruction) if kind in "iu" else None
            self._known.append(within(dtype, exact) if kind in "biu" else None)
        interval = self._known[number]
        return interval is not None and interval[0] >= 0 and interval[1] < length

    def _exact(self, instruction: Instruction) -> Bounds | None:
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
            case Apply(_, op, operands) if op.name in RULES:
                intervals = [self._known[operand] for operand in operands]
                return RULES[op.name](*intervals) if all(intervals) else None
        return None

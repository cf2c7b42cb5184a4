"""A nest: all that decides a stage's machine code, and none of the numbers that it is passed.

Nests are hashable, and equal ones are compiled once.
"""

from collections.abc import Hashable
from typing import NamedTuple

from lazyarr.ir.dtypes import DType
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.elementwise import Elementwise
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import Apply, Fold, Guard, Immediate, Operands


@exact_equality
class Passed(NamedTuple):
    """An integer that the code gets at run time, by its position among the call's numbers."""

    position: int


@exact_equality
class Address(NamedTuple):
    """Element `shift + strides . counters + lookups` from one of the call's pointers."""

    pointer: int
    shift: int
    strides: tuple[int | Passed, ...]
    lookups: tuple[tuple[int, int | Passed], ...]
    """Pairs of an instruction that gives a position, and its stride."""
    ahead: Passed | None = None
    """How many bytes ahead to prefetch, for a load that passes through memory once."""


@exact_equality
class ReadMemory(NamedTuple):
    dtype: DType
    address: Address
    operands: Operands


@exact_equality
class ReadPosition(NamedTuple):
    """The address itself, as an integer."""

    dtype: DType
    address: Address
    operands: Operands = ()


@exact_equality
class ReadNumber(NamedTuple):
    dtype: DType
    number: Passed
    operands: Operands = ()


@exact_equality
class CheckIndex(NamedTuple):
    dtype: DType
    length: Passed
    operands: Operands


NestInstruction = ReadMemory | ReadPosition | ReadNumber | CheckIndex | Immediate | Apply | Fold


@exact_equality
class WriteMemory(NamedTuple):
    address: Address
    dtype: DType
    operands: Operands
    combine: Elementwise | None
    once: bool
    """Whether writing an element twice would be wrong, since the nest reads that memory."""
    cached: Passed | None
    """If this is zero, the store may be non-temporal, which bypasses the cache."""
    guard: Guard | None = None


@exact_equality
class NativeCode(NamedTuple):
    code: Hashable
    numbers: Passed
    """The first of its own."""
    scratch: int
    """Which of the call's pointers that is."""


@exact_equality
class Nest(NamedTuple):
    """Loops in their final order. Loop `i` runs `numbers[2 i] + numbers[2 i + 1] * rows` times."""

    kind: NestKind
    folded: tuple[bool, ...]
    vector: int | None
    lanes: int
    jam: int
    """The step of the loop around the innermost, whose last one moves back as a vector's does."""
    unrolled: int
    """If not zero, the vector loop takes exactly this many steps, which are written out."""
    compensated: bool
    instructions: tuple[NestInstruction, ...]
    writes: tuple[WriteMemory, ...]
    journaled: tuple[int, ...] = ()
    """The pointers whose elements it saves before storing, and then that of the control block."""
    native: NativeCode | None = None


def loop_depths(nest: Nest) -> list[int]:
    """Return, for each instruction, how many loops it must stand inside."""
    depths: list[int] = []
    for instruction in nest.instructions:
        depth = max([depths[operand] for operand in instruction.operands], default=0)
        if isinstance(instruction, (ReadMemory, ReadPosition)):
            strides = instruction.address.strides
            depth = max([depth, *(i + 1 for i, stride in enumerate(strides) if stride)])
        depths.append(len(nest.folded) if isinstance(instruction, Fold) else depth)
    return depths

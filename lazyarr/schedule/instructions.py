"""The scalar steps of a stage, and the memory that they touch.

An instruction's `operands` are the positions of earlier instructions in the same list.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import Elementwise

Operands = tuple[int, ...]


@dataclass(eq=False)
class Storage:
    """The memory of one value, and of the values that then update it in place."""

    dtype: DType
    size: int
    parameter: int | None = None
    strides: Shape | None = None
    """In elements, for a parameter that is not C-ordered."""
    is_output: bool = False
    destination: Storage | None = None
    """The written parameter in which it should end up."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@exact_equality
class Lookup(NamedTuple):
    """A position that is loaded or computed: its instruction, its stride and its bound."""

    instruction: int
    stride: int
    length: int


@exact_equality
class Access(NamedTuple):
    """Element `offset + strides . counters + lookups` of a storage."""

    storage: Storage | None
    """None stands for the position itself, which is what an iota reads."""
    offset: int
    strides: Shape
    lookups: tuple[Lookup, ...] = ()
    value: Node | None = None
    """The node that is read or written, for the verifier."""

    @property
    def pattern(self) -> tuple[int, Shape, tuple[Lookup, ...]]:
        """Equal for accesses that go through their storages in step."""
        return self.offset, self.strides, self.lookups

    def bounds(self, extents: Sequence[int], skip: int = 0) -> tuple[int, int]:
        """Return the lowest and highest element, with the first `skip` counters at zero."""
        low = high = self.offset
        for stride, extent in zip(self.strides[skip:], extents[skip:]):
            if stride < 0:
                low += stride * (extent - 1)
            else:
                high += stride * (extent - 1)
        for _, stride, length in self.lookups:
            low, high = low + min(stride, 0) * (length - 1), high + max(stride, 0) * (length - 1)
        return low, high

    def advanced(self, loop: int, steps: int) -> Access:
        return self._replace(offset=self.offset + steps * self.strides[loop])


@exact_equality
class LoadElement(NamedTuple):
    dtype: DType
    access: Access
    operands: Operands = ()
    """The instructions of its lookups."""


@exact_equality
class RunTimeConstant(NamedTuple):
    """A number that the code is passed, so that another value compiles nothing."""

    dtype: DType
    data: bytes | Length
    operands: Operands = ()


@exact_equality
class Immediate(NamedTuple):
    """A number that the code is specialised for."""

    dtype: DType
    value: int
    operands: Operands = ()


@exact_equality
class Apply(NamedTuple):
    dtype: DType
    op: Elementwise
    operands: Operands
    params: tuple[tuple[str, Any], ...] = ()
    can_fail: bool = False


@exact_equality
class BoundsCheck(NamedTuple):
    """Its operand as a position from the front of an axis, or a failure."""

    dtype: DType
    length: int
    operands: Operands


@exact_equality
class Fold(NamedTuple):
    """Its operand, combined over the folded loops so far. A second is the value to start from."""

    dtype: DType
    combine: Elementwise
    operands: Operands


Instruction = LoadElement | RunTimeConstant | Immediate | Apply | BoundsCheck | Fold


class Guard(enum.Enum):
    """Which elements a store changes, given its second operand. It does not touch the others."""

    TRUE = "where"
    CHANGED = "where it differs from"


@exact_equality
class StoreElement(NamedTuple):
    access: Access
    operands: Operands
    """The value; for a matrix product, the loads of its two factors."""
    combine: Elementwise | None = None
    """How the value is combined with what is there already."""
    chunk_stride: int = 0
    """The distance between the partial results of consecutive chunks."""
    guard: Guard | None = None


def cost(instruction: Instruction) -> int:
    """Return the rough time of an instruction, in additions."""
    if isinstance(instruction, Apply):
        return instruction.op.cost * (4 if instruction.dtype.kind == "c" else 1)
    return 0 if isinstance(instruction, (RunTimeConstant, Immediate)) else 1

"""A stage: one loop nest as a list of scalar instructions, with the memory that it touches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin
from lazyarr.ops.elementwise import Elementwise
from lazyarr.schedule.group import NestKind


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


class Lookup(NamedTuple):
    """A position that is loaded or computed: a `check` instruction, its stride and its bound."""

    instruction: int
    stride: int
    length: int


class Access(NamedTuple):
    """Element `offset + strides . counters + lookups` of a storage."""

    storage: Storage | None
    """None stands for the position itself, which is what an iota reads."""
    offset: int
    strides: Shape
    lookups: tuple[Lookup, ...] = ()
    value: Node | None = None
    """The node that is read or written, for the verifier."""

    def bounds(self, extents: Sequence[int], skip: int = 0) -> tuple[int, int]:
        """Return the lowest and highest element, with the first `skip` counters at zero."""
        reaches = [stride * (n - 1) for stride, n in zip(self.strides[skip:], extents[skip:])]
        reaches += [lookup.stride * (lookup.length - 1) for lookup in self.lookups]
        below = sum([reach for reach in reaches if reach < 0])
        return self.offset + below, self.offset + sum(reaches) - below


class Instruction(NamedTuple):
    """One scalar step. `operands` are the positions of earlier instructions.

    | `code` | result | `detail` |
    |---|---|---|
    | `load` | an element, or a position | the `Access` |
    | `number` | a constant, passed at run time | its bytes |
    | `literal` | a constant that the code is specialised for | its value |
    | `apply` | a scalar function of the operands | the primitive, and its params |
    | `check` | the operand as a position from the front, or a failure | the axis's length |
    | `fold` | the operand, combined over the folded loops so far | the combining primitive |
    """

    code: str
    dtype: DType
    operands: tuple[int, ...] = ()
    detail: Any = None


class Store(NamedTuple):
    access: Access
    operands: tuple[int, ...]
    """The value; for a matrix product, the loads of its two factors."""
    combine: Elementwise | None = None
    """How the value is combined with what is there already."""
    chunk_stride: int = 0
    """The distance between the partial results of consecutive chunks."""


@dataclass(eq=False)
class Stage:
    kind: NestKind
    extents: Shape
    """The loops, from the one that moves slowest through memory."""
    folded: tuple[bool, ...]
    instructions: list[Instruction]
    stores: list[Store]
    blame: dict[int, Node] = field(default_factory=dict)
    """For each instruction that can fail, its node."""
    origins: dict[Origin, None] = field(default_factory=dict)
    sums_chunks: bool = False
    """Whether its folded loop runs over the partial results of another kernel."""

    @property
    def iterations(self) -> int:
        return math.prod(self.extents)

    @property
    def loads(self) -> list[Access]:
        return [i.detail for i in self.instructions if i.code == "load"]

    def accesses(self) -> Iterator[tuple[Storage, Access, bool]]:
        """Yield each access to memory, with whether it writes."""
        for access in self.loads:
            if access.storage is not None:
                yield access.storage, access, False
        for store in self.stores:
            assert store.access.storage is not None
            yield store.access.storage, store.access, True

    @property
    def work(self) -> int:
        """Rough running time, in additions."""
        if self.kind is NestKind.MATMUL:
            return self.iterations // 2
        return self.iterations * (len(self.stores) + sum(map(cost, self.instructions)))

    def regrouped(self, loops: Sequence[Sequence[int]]) -> Stage:
        """Return the stage with these loops, each a run of its own that `can_merge`, or none."""

        def moved(access: Access) -> Access:
            storage, offset, strides, lookups, value = access
            strides = tuple([strides[run[-1]] if run else 0 for run in loops])
            return Access(storage, offset, strides, lookups, value)

        if len(loops) == len(self.extents) and all(run == [i] for i, run in enumerate(loops)):
            return self
        return Stage(
            self.kind,
            tuple([math.prod(self.extents[loop] for loop in run) for run in loops]),
            tuple([bool(run) and self.folded[run[0]] for run in loops]),
            [
                Instruction(*i[:3], moved(i.detail)) if i.code == "load" else i
                for i in self.instructions
            ],
            [Store(moved(store.access), *store[1:]) for store in self.stores],
            self.blame,
            self.origins,
            self.sums_chunks,
        )

    def side_by_side(self, loop: int, count: int) -> Stage:
        """Return a stage whose body does `count` consecutive steps of `loop`. None can fail."""
        numbers: dict[Instruction, int] = {}
        stores = []
        for step in range(count):
            new: list[int] = []
            for code, dtype, operands, detail in self.instructions:
                if code == "load":
                    detail = detail._replace(offset=detail.offset + step * detail.strides[loop])
                instruction = Instruction(code, dtype, tuple([new[i] for i in operands]), detail)
                new.append(numbers.setdefault(instruction, len(numbers)))
            for access, (operand,), _, _ in self.stores:
                access = access._replace(offset=access.offset + step * access.strides[loop])
                stores.append(Store(access, (new[operand],)))
        return Stage(self.kind, self.extents, self.folded, list(numbers), stores)

    def can_merge(self, outer: int) -> bool:
        """Return whether loop `outer` and the next step through all memory as one loop would."""
        inner = outer + 1
        if self.folded[outer] != self.folded[inner]:
            return False
        accesses = self.loads + [store.access for store in self.stores]
        return all(a.strides[outer] == a.strides[inner] * self.extents[inner] for a in accesses)


def cost(instruction: Instruction) -> int:
    """Return the rough time of an instruction, in additions."""
    if instruction.code == "apply":
        return int(instruction.detail[0].cost) * (4 if instruction.dtype.kind == "c" else 1)
    return 0 if instruction.code in ("number", "literal") else 1


def runs(count: int, joins_next: Sequence[bool]) -> list[list[int]]:
    """Split `count` loops into runs, given for each but the last whether it joins the next."""
    result: list[list[int]] = []
    for loop in range(count):
        if loop and joins_next[loop - 1]:
            result[-1].append(loop)
        else:
            result.append([loop])
    return result

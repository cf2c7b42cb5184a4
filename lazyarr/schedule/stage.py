"""A stage: one loop nest as a list of scalar instructions and stores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lazyarr.ir.dtypes import Shape
from lazyarr.ir.native import Native
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    Access,
    Instruction,
    LoadElement,
    Storage,
    StoreElement,
    cost,
)

__all__ = ["Stage", "Storage", "runs"]

_CACHED_TABLE_BYTES = 4 << 20
_CACHE_MISS = 32
"""In additions: a lookup in a larger table."""


@dataclass(eq=False)
class Stage:
    """It does not change once it has been lowered: each method returns a new one."""

    kind: NestKind
    extents: Shape
    """The loops, from the one that moves slowest through memory."""
    folded: tuple[bool, ...]
    instructions: list[Instruction]
    stores: list[StoreElement]
    blame: dict[int, Node] = field(default_factory=dict)
    """For each instruction that can fail, its node."""
    origins: dict[Origin, None] = field(default_factory=dict)
    sums_chunks: bool = False
    """Whether its folded loop runs over the partial results of another kernel."""
    native: Native | None = None
    """Its function, which has all of the folded loops to itself."""
    _accesses: list[tuple[Storage, Access, bool]] | None = field(default=None, init=False)
    _step_cost: int | None = field(default=None, init=False)

    @property
    def iterations(self) -> int:
        return math.prod(self.extents)

    @property
    def loads(self) -> list[Access]:
        return [i.access for i in self.instructions if type(i) is LoadElement]

    def accesses(self) -> list[tuple[Storage, Access, bool]]:
        """Return each access to memory, with whether it writes."""
        if self._accesses is None:
            self._accesses = [(a.storage, a, False) for a in self.loads if a.storage]
            stored = (store.access for store in self.stores)
            self._accesses += [(a.storage, a, True) for a in stored if a.storage]
        return self._accesses

    @property
    def work(self) -> int:
        """Rough running time, in additions."""
        if self.native:
            return self.native.work
        if self.kind is NestKind.MATMUL:
            return self.iterations // 2
        if self._step_cost is None:
            self._step_cost = len(self.stores) + sum(map(cost, self.instructions))
            for storage, access, _ in self.accesses():
                for _, stride, length in access.lookups:
                    reach = abs(stride) * length * storage.dtype.itemsize
                    self._step_cost += _CACHE_MISS * (reach > _CACHED_TABLE_BYTES)
        return self.iterations * self._step_cost

    def with_accesses(
        self, change: Callable[[Access], Access], extents: Shape, folded: tuple[bool, ...]
    ) -> Stage:
        """Return the stage with other loops, and each access changed to suit them."""
        instructions = [
            LoadElement(i.dtype, change(i.access), i.operands) if isinstance(i, LoadElement) else i
            for i in self.instructions
        ]
        stores = [
            StoreElement(change(s.access), s.operands, s.combine, s.chunk_stride, s.guard)
            for s in self.stores
        ]
        return Stage(
            self.kind,
            extents,
            folded,
            instructions,
            stores,
            self.blame,
            self.origins,
            self.sums_chunks,
            self.native,
        )

    def with_loops(self, groups: Sequence[Sequence[int]]) -> Stage:
        """Reorder and collapse loops. Each group of old loops becomes one new loop.

        With extents (4, 5, 6), `[[2], [0, 1]]` gives (6, 20). An empty group adds a loop of length
        one. Neighbours in a group must satisfy `can_merge`.
        """

        def moved(access: Access) -> Access:
            storage, offset, strides, lookups, value = access
            strides = tuple([strides[group[-1]] if group else 0 for group in groups])
            return Access(storage, offset, strides, lookups, value)

        if len(groups) == len(self.extents) and all(g == [i] for i, g in enumerate(groups)):
            return self
        extents = tuple([math.prod([self.extents[loop] for loop in group]) for group in groups])
        folded = tuple([bool(group) and self.folded[group[0]] for group in groups])
        return self.with_accesses(moved, extents, folded)

    def unrolled_and_jammed(self, loop: int, count: int) -> Stage:
        """Return a stage whose body does `count` consecutive steps of `loop`. It has no lookups.

        What does not vary with `loop` is done once: four rows of `a @ x` share each load of `x`.
        """
        numbers: dict[Instruction, int] = {}
        stores = []
        for step in range(count):
            new: list[int] = []
            for old in self.instructions:
                instruction = old._replace(operands=tuple([new[i] for i in old.operands]))
                if isinstance(instruction, LoadElement):
                    access = instruction.access.advanced(loop, step)
                    instruction = instruction._replace(access=access)
                new.append(numbers.setdefault(instruction, len(numbers)))
            for store in self.stores:
                stores.append(
                    StoreElement(store.access.advanced(loop, step), (new[store.operands[0]],))
                )
        return Stage(self.kind, self.extents, self.folded, list(numbers), stores)

    def can_merge(self, outer: int) -> bool:
        """Return whether loop `outer` and the next step through all memory as one loop would."""
        inner = outer + 1
        if self.folded[outer] != self.folded[inner]:
            return False
        accesses = self.loads + [store.access for store in self.stores]
        return all(a.strides[outer] == a.strides[inner] * self.extents[inner] for a in accesses)


def runs(count: int, joins_next: Sequence[bool]) -> list[list[int]]:
    """Split `count` loops into runs, given for each but the last whether it joins the next."""
    result: list[list[int]] = []
    for loop in range(count):
        if loop and joins_next[loop - 1]:
            result[-1].append(loop)
        else:
            result.append([loop])
    return result

"""The calling convention: a stage split into its nest, and the pointers and numbers of one call."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import Length, as_word
from lazyarr.ops.elementwise import ADD, CAST
from lazyarr.schedule import traffic
from lazyarr.schedule.buffers import Buffer, BufferLayout
from lazyarr.schedule.code import (
    Address,
    CheckIndex,
    NativeCode,
    Nest,
    NestInstruction,
    Passed,
    ReadMemory,
    ReadNumber,
    ReadPosition,
    WriteMemory,
)
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    Access,
    Apply,
    BoundsCheck,
    Fold,
    Instruction,
    LoadElement,
    RunTimeConstant,
    StoreElement,
)
from lazyarr.schedule.pricing import MAX_SHUFFLED_STRIDE
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.tiling import Part

__all__ = ["Nest", "NestCall", "Pointer", "as_call"]

_PLAIN_SUM = 64
"""Longer floating-point sums are compensated."""
_MAX_SHARED_STRIDE = 16
_STENCIL_WIDTH = 3


@exact_equality
class Pointer(NamedTuple):
    """An address within a buffer, and how it moves from call to call, in bytes."""

    buffer: Buffer | None
    offset: int
    per_batch: int
    per_row: int
    per_chunk: int


@exact_equality
class NestCall(NamedTuple):
    nest: Nest
    pointers: list[Pointer]
    numbers: list[int]


def as_call(part: Part, memory: BufferLayout) -> NestCall:
    """Split `part` into code and data.

    `y[i, j] = x[i, j] * 0.5` gives a nest that loads through pointer 0, multiplies by a number
    and stores through pointer 1. The lengths, the row stride and 0.5 are all among the numbers.
    """
    return _CallWriter(part, memory).call()


class _CallWriter:
    def __init__(self, part: Part, memory: BufferLayout) -> None:
        self.stage, self.memory = part.stage, memory
        self.choice, self.target = part.choice, part.target
        order, vector = part.choice.order, part.choice.vector
        self.loops = [part.loops[i] for i in order]
        if self.choice.jam > 1:
            self.stage = self.stage.unrolled_and_jammed(self.loops[-2][-1], self.choice.jam)
        self.vector = None if vector is None else order.index(vector)
        self.pointers: list[Pointer] = []
        self.numbers: list[int] = []
        self.streams = sum(map(self._is_streamed, self.stage.loads))
        self.shared: dict[tuple[object, int], Passed] = {}
        for run in self.loops:
            inner = math.prod([self.stage.extents[i] for i in run if i != 1])
            self.numbers += (0, inner) if run[0] == 1 else (inner, 0)

    def call(self) -> NestCall:
        stage, buffers, choice = self.stage, self.memory.buffers, self.choice
        loaded = self._locate([(access, 0) for access in stage.loads], are_loads=True)
        stored = self._locate([(s.access, s.chunk_stride) for s in stage.stores], are_loads=False)
        instructions = tuple([self._instruction(i, loaded) for i in stage.instructions])
        read = {buffers[access.storage] for access in stage.loads if access.storage is not None}
        # Then a repeated lane is computed from overwritten values, for every store.
        in_place = any(buffers[s] in read for s, _, writes in stage.accesses() if writes)
        nest = Nest(
            kind=stage.kind,
            folded=tuple([stage.folded[run[0]] for run in self.loops]),
            vector=self.vector,
            lanes=choice.lanes,
            jam=choice.jam,
            unrolled=choice.unrolled,
            compensated=_is_long_sum(stage),
            instructions=instructions,
            writes=tuple([self._write(s, stored[s.access], in_place) for s in stage.stores]),
        )
        if native := stage.native:
            code = NativeCode(native.code, Passed(len(self.numbers)), len(self.pointers))
            nest = nest._replace(native=code)
            self.numbers += native.numbers
            self.pointers.append(Pointer(self.memory.scratch[native], 0, 0, 0, 0))
        return NestCall(nest, self.pointers, self.numbers)

    def _write(self, store: StoreElement, address: Address, in_place: bool) -> WriteMemory:
        stage, access = self.stage, store.access
        assert access.storage is not None
        once, cached = bool(store.combine or store.guard) or in_place, None
        is_contiguous = self.vector == len(self.loops) - 1 and address.strides[-1] == 1
        if is_contiguous and not once and traffic.may_bypass_cache(stage, access):
            run = math.prod([stage.extents[i] for i in self.loops[-1]])
            bypasses = traffic.should_bypass_cache(stage, access, run, self.target)
            cached = self._number(0 if bypasses else -1)
        return WriteMemory(
            address, access.storage.dtype, store.operands, store.combine, once, cached, store.guard
        )

    def _number(self, value: int) -> Passed:
        self.numbers.append(value)
        return Passed(len(self.numbers) - 1)

    def _shared_number(self, role: object, value: int) -> Passed:
        """Equal numbers in one role are passed once, which saves registers and multiplications."""
        if (role, value) not in self.shared:
            self.shared[role, value] = self._number(value)
        return self.shared[role, value]

    def _locate(
        self, accesses: Sequence[tuple[Access, int]], *, are_loads: bool
    ) -> dict[Access, Address]:
        """Give an address to each access, which comes with its stride from chunk to chunk.

        Neighbours along the vector share a pointer: `p[3 i]`, `p[3 i + 1]` and `p[3 i + 2]` are
        then cut out of the same loads.
        """
        families: dict[tuple[Hashable, int], list[Access]] = {}
        for access, chunk_stride in accesses:
            key = (access.storage, access.strides, access.lookups), chunk_stride
            families.setdefault(key, []).append(access)
        addresses = {}
        for (_, chunk_stride), family in families.items():
            step = 0 if self.vector is None else family[0].strides[self.loops[self.vector][-1]]
            reach = _STENCIL_WIDTH if step == 1 and are_loads else 1
            reach = step if 1 < step <= _MAX_SHARED_STRIDE else reach
            leader = address = None
            for access in sorted(family, key=lambda access: access.offset):
                if leader is None or address is None or access.offset - leader >= reach:
                    leader, address = access.offset, self._address(access, chunk_stride)
                    if are_loads and 0 < step <= MAX_SHUFFLED_STRIDE and self._is_streamed(access):
                        address = address._replace(ahead=self._ahead(access))
                shift = int(access.offset - leader)
                addresses[access] = address._replace(shift=shift) if shift else address
        return addresses

    def _is_streamed(self, access: Access) -> bool:
        if access.storage is None or access.storage in self.memory.window_start or access.lookups:
            return False
        return self.choice.jam == 1 and all(access.strides[run[-1]] for run in self.loops)

    def _ahead(self, access: Access) -> Passed:
        assert access.storage is not None
        step = abs(access.strides[self.loops[-1][-1]]) * access.storage.dtype.itemsize
        return self._shared_number(
            "ahead", traffic.prefetch_distance(step, self.streams, self.target)
        )

    def _address(self, access: Access, chunk_stride: int) -> Address:
        strides: list[int | Passed] = []
        for depth, run in enumerate(self.loops):
            stride = access.strides[run[-1]]
            if depth == self.vector:
                is_fixed = -1 <= stride <= MAX_SHUFFLED_STRIDE
            else:
                is_inner = depth == len(self.loops) - 1 or self.stage.native is not None
                is_fixed = stride == 0 or (stride == 1 and is_inner)
            strides.append(int(stride) if is_fixed else self._shared_number(depth, stride))
        lookups = tuple(
            [
                (x.instruction, 1 if x.stride == 1 else self._shared_number("lookup", x.stride))
                for x in access.lookups
            ]
        )
        storage, offset = access.storage, access.offset
        steps = access.strides[0], access.strides[1], chunk_stride
        if storage is None:
            self.pointers.append(Pointer(None, offset, *steps))
        else:
            if storage in self.memory.window_start:
                offset, steps = offset - self.memory.window_start[storage], (0, 0, 0)
            size, buffer = storage.dtype.itemsize, self.memory.buffers[storage]
            self.pointers.append(Pointer(buffer, offset * size, *[step * size for step in steps]))
        return Address(len(self.pointers) - 1, 0, tuple(strides), lookups)

    def _instruction(self, old: Instruction, addresses: dict[Access, Address]) -> NestInstruction:
        match old:
            case LoadElement(dtype, access, operands):
                if access.storage is None:
                    return ReadPosition(dtype, addresses[access])
                return ReadMemory(dtype, addresses[access], operands)
            case RunTimeConstant(dtype, data):
                first = Passed(len(self.numbers))
                if isinstance(data, Length):
                    self.numbers.append(as_word(data, dtype))
                else:
                    self.numbers += np.frombuffer(data.ljust(8, b"\0"), np.int64).tolist()
                return ReadNumber(dtype, first)
            case BoundsCheck(dtype, length, operands):
                return CheckIndex(dtype, self._shared_number("length", length), operands)
            case Fold(dtype, _, operands) if not any(self.stage.folded[1:]):
                # It folds the batch alone, so a call has one element to combine.
                return Apply(dtype, CAST, operands)
            case _:
                return old


def _is_long_sum(stage: Stage) -> bool:
    if stage.kind is not NestKind.REDUCE or not any(stage.folded[1:]):
        return False
    steps = math.prod([n for n, folded in zip(stage.extents, stage.folded) if folded])
    sums = (i for i in stage.instructions if isinstance(i, Fold) and i.combine is ADD)
    return (steps > _PLAIN_SUM or stage.sums_chunks) and any(i.dtype.kind in "fc" for i in sums)

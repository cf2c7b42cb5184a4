"""A stage split into its code, which is hashable and shared, and the numbers of one call."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import DType
from lazyarr.ops.elementwise import ADD
from lazyarr.schedule.buffers import Buffer, Memory
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.simd import MAX_SHUFFLED_STRIDE
from lazyarr.schedule.stage import Access, Instruction, Stage
from lazyarr.schedule.tiling import Part

_MAX_UNROLLED = 32
_PREFETCH_BYTES = 8192
"""Shared among a stage's loads."""
_LIGHT_WORK = 40
_PLAIN_SUM = 64
"""Longer floating-point sums are compensated."""
_STREAMED_BYTES = 8 << 20
"""A result this large would only push other data out of the cache."""


class Number(NamedTuple):
    """An integer that the code gets at run time, by its position among the call's numbers."""

    position: int


class Address(NamedTuple):
    """Element `shift + strides . counters + lookups` from one of the call's pointers."""

    pointer: int
    shift: int
    strides: tuple[int | Number, ...]
    lookups: tuple[tuple[int, int | Number], ...]
    """Pairs of a `check` instruction and its stride."""
    ahead: Number | None = None
    """How many bytes ahead to prefetch, for a load that passes through memory once."""


class Write(NamedTuple):
    address: Address
    dtype: DType
    operands: tuple[int, ...]
    combine: str | None
    once: bool
    """Whether writing an element twice would be wrong, since the nest reads that memory."""
    streaming: Number | None
    """If this is zero, the store may bypass the cache."""


class Nest(NamedTuple):
    """Loops in their final order. Loop `i` runs `numbers[2 i] + numbers[2 i + 1] * rows` times.

    In `instructions`, a load's detail is an `Address`, a number's or check's is a `Number`, and a
    primitive stands by its name. A `position` is a load of the address itself.
    """

    kind: NestKind
    folded: tuple[bool, ...]
    vector: int | None
    lanes: int
    rows: int
    """The step of the loop around the innermost, whose last one moves back as a vector's does."""
    unrolled: int
    """If not zero, the vector loop takes exactly this many steps, which are written out."""
    compensated: bool
    instructions: tuple[Instruction, ...]
    writes: tuple[Write, ...]


class Pointer(NamedTuple):
    """An address within a buffer, and how it moves from call to call, in bytes."""

    buffer: Buffer | None
    offset: int
    per_batch: int
    per_row: int
    per_chunk: int


class NestCall(NamedTuple):
    nest: Nest
    pointers: list[Pointer]
    numbers: list[int]


def placement(nest: Nest) -> list[int]:
    """Return, for each instruction, how many loops it must stand inside."""
    depths: list[int] = []
    for code, _, operands, detail in nest.instructions:
        depth = max([depths[operand] for operand in operands], default=0)
        if code in ("load", "position"):
            depth = max([depth, *(i + 1 for i, stride in enumerate(detail.strides) if stride)])
        depths.append(len(nest.folded) if code == "fold" else depth)
    return depths


def as_call(part: Part, memory: Memory) -> NestCall:
    return _CallWriter(part, memory).call()


class _CallWriter:
    def __init__(self, part: Part, memory: Memory) -> None:
        self.stage, self.memory = part.stage, memory
        order, vector, self.lanes, self.rows = part.choice
        self.loops = [part.loops[i] for i in order]
        if self.rows > 1:
            self.stage = self.stage.side_by_side(self.loops[-2][-1], self.rows)
        self.vector = None if vector is None else order.index(vector)
        self.pointers: list[Pointer] = []
        self.numbers: list[int] = []
        self.streams = sum(map(self._is_streamed, self.stage.loads))
        self.shared: dict[tuple[object, int], Number] = {}
        self.addresses: dict[tuple[Any, ...], Address] = {}
        for run in self.loops:
            inner = math.prod([self.stage.extents[i] for i in run if i != 1])
            self.numbers += (0, inner) if run[0] == 1 else (inner, 0)

    def call(self) -> NestCall:
        stage, buffers = self.stage, self.memory.buffers
        loads = stage.loads
        self._locate([(access, 0) for access in loads], "load")
        self._locate([(store.access, store.chunk_stride) for store in stage.stores], "store")
        instructions = tuple([self._instruction(i) for i in stage.instructions])
        read = {buffers[access.storage] for access in loads if access.storage is not None}
        # Then a repeated lane is computed from overwritten values, for every store.
        in_place = any(buffers[s] in read for s, _, writes in stage.accesses() if writes)
        # Amid long arithmetic, stores that bypass the cache are slower than plain ones.
        is_light = stage.kind is NestKind.MAP and stage.work <= _LIGHT_WORK * stage.iterations
        writes = []
        for access, operands, combine, _ in stage.stores:
            assert access.storage is not None
            address = self.addresses["store", *access[:4]]
            once = combine is not None or in_place
            streaming = None
            contiguous = self.vector is not None and address.strides[self.vector] == 1
            if access.storage.is_output and contiguous and not once and is_light:
                is_large = stage.iterations * access.storage.dtype.itemsize >= _STREAMED_BYTES
                streaming = self._number(0 if is_large else -1)
            name = combine.name if combine else None
            writes.append(Write(address, access.storage.dtype, operands, name, once, streaming))
        folded = tuple([stage.folded[run[0]] for run in self.loops])
        shape = stage.kind, folded, self.vector, self.lanes, self.rows, self._unrolled_steps()
        nest = Nest(*shape, _is_long_sum(stage), instructions, tuple(writes))
        return NestCall(nest, self.pointers, self.numbers)

    def _unrolled_steps(self) -> int:
        if self.stage.kind is not NestKind.SCATTER or self.vector != len(self.loops) - 1:
            return 0
        steps, rest = divmod(self.numbers[2 * self.vector], self.lanes)
        is_small = steps * len(self.stage.instructions) <= _MAX_UNROLLED
        return steps if is_small and not rest else 0

    def _number(self, value: int) -> Number:
        self.numbers.append(value)
        return Number(len(self.numbers) - 1)

    def _shared_number(self, role: object, value: int) -> Number:
        """Equal numbers in one role are passed once, which saves registers and multiplications."""
        if (role, value) not in self.shared:
            self.shared[role, value] = self._number(value)
        return self.shared[role, value]

    def _locate(self, accesses: Sequence[tuple[Access, int]], role: str) -> None:
        """Give each access an address. Neighbours along the vector share a pointer."""
        families: dict[tuple[Any, ...], list[Access]] = {}
        for access, chunk_stride in accesses:
            key = access.storage, access.strides, access.lookups, chunk_stride
            families.setdefault(key, []).append(access)
        for (_, strides, _, chunk_stride), family in families.items():
            step = 0 if self.vector is None else strides[self.loops[self.vector][-1]]
            reach = step if 1 < step <= 16 else 3 if step == 1 and role == "load" else 1
            leader = address = None
            for access in sorted(family, key=lambda access: access.offset):
                if leader is None or address is None or access.offset - leader >= reach:
                    leader, address = access.offset, self._address(access, chunk_stride)
                    if (
                        role == "load"
                        and 0 < step <= MAX_SHUFFLED_STRIDE
                        and self._is_streamed(access)
                    ):
                        address = address._replace(ahead=self._ahead(access))
                shifted = Address(address.pointer, access.offset - leader, *address[2:])
                self.addresses[role, *access[:4]] = shifted

    def _is_streamed(self, access: Access) -> bool:
        if access.storage is None or access.storage in self.memory.window_start or access.lookups:
            return False
        return self.rows == 1 and all(access.strides[run[-1]] for run in self.loops)

    def _ahead(self, access: Access) -> Number:
        """Where the innermost loop jumps from row to row, look further down or further along."""
        assert access.storage is not None
        step = abs(access.strides[self.loops[-1][-1]]) * access.storage.dtype.itemsize
        along = max(_PREFETCH_BYTES // self.streams, _PREFETCH_BYTES // 8)
        return self._number(max(along, 32 * step) if step < 2048 else _PREFETCH_BYTES // 16)

    def _address(self, access: Access, chunk_stride: int) -> Address:
        strides: list[int | Number] = []
        for depth, run in enumerate(self.loops):
            stride = access.strides[run[-1]]
            if depth == self.vector:
                is_fixed = -1 <= stride <= MAX_SHUFFLED_STRIDE
            else:
                is_fixed = stride == 0 or (stride == 1 and depth == len(self.loops) - 1)
            strides.append(stride if is_fixed else self._shared_number(depth, stride))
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

    def _instruction(self, instruction: Instruction) -> Instruction:
        code, dtype, operands, detail = instruction
        if code == "load":
            code = "position" if detail.storage is None else code
            detail = self.addresses["load", *detail[:4]]
        elif code == "number":
            words = np.frombuffer(detail.ljust(8, b"\0"), np.int64).tolist()
            detail = [self._number(word) for word in words][0]  # noqa: RUF015
        elif code == "check":
            detail = self._shared_number("length", detail)
        elif code == "apply":
            detail = detail[0].name, detail[1]
        elif code == "fold" and any(self.stage.folded[1:]):
            detail = detail.name
        elif code == "fold":  # over the batch alone, so a call has one element to combine
            code, detail = "apply", ("cast", ())
        return Instruction(code, dtype, operands, detail)


def _is_long_sum(stage: Stage) -> bool:
    if stage.kind is not NestKind.REDUCE or not any(stage.folded[1:]):
        return False
    steps = math.prod([n for n, folded in zip(stage.extents, stage.folded) if folded])
    sums = (i for i in stage.instructions if i.code == "fold" and i.detail is ADD)
    return (steps > _PLAIN_SUM or stage.sums_chunks) and any(i.dtype.kind in "fc" for i in sums)

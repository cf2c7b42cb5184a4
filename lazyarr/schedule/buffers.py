"""Buffer assignment: one sweep over the kernels that reuses memory only where that is safe.

A storage may take over a buffer whose last reader is an earlier kernel, or the very stage that
writes it, if that stage reads each element just before overwriting it.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import larger
from lazyarr.ir.native import Native
from lazyarr.schedule.chains import Touch, are_aligned, window
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    Access,
    Storage,
)
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.tiling import Kernel

ALIGNMENT = 64


@dataclass(eq=False)
class Buffer:
    """An argument, a new result, a library call's result, a temporary, or a thread's scratch."""

    nbytes: int
    parameter: int | None = None
    dtype: DType | None = None
    """Of a parameter or a library call's result."""
    slot: int | None = None
    """Where a library call's result is held. A later one takes the slot, and frees the array."""
    result: Storage | None = None
    """The output that it ends up holding."""
    is_scratch: bool = False
    offset: int = 0
    """Of a temporary among the temporaries, or of scratch within a thread's."""


@exact_equality
class Uses(NamedTuple):
    """What a library call reads and writes."""

    reads: list[Storage]
    writes: list[Storage]


@exact_equality
class _StageAccess(NamedTuple):
    stage: int
    access: Access
    extents: Shape
    writes: bool

    @property
    def touch(self) -> Touch:
        return self.access, self.extents


@dataclass
class BufferLayout:
    buffers: dict[Storage, Buffer] = field(default_factory=dict)
    window_start: dict[Storage, int] = field(default_factory=dict)
    """For a storage of which only a tile exists at a time: the first element of the first."""
    overwrites: dict[Storage, Storage] = field(default_factory=dict)
    """For a storage that is written over one that the same kernel reads: that one."""
    scratch: dict[Native, Buffer] = field(default_factory=dict)
    slots: int = 0
    temporary_bytes: int = 0
    scratch_bytes: int = 0
    """For each thread."""


def _uses(step: Kernel | Uses) -> dict[Storage, list[_StageAccess]]:
    uses: dict[Storage, list[_StageAccess]] = defaultdict(list)
    if isinstance(step, Uses):
        uses.update((storage, []) for storage in step.reads + step.writes)
        return uses
    for index, stage in enumerate(step.stages):
        for storage, access, writes in stage.accesses():
            uses[storage].append(_StageAccess(index, access, stage.extents, writes))
    return uses


def _padded(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


class Arena:
    """Lays buffers out in one block. Every such layout is made here, so tests can add guards."""

    def __init__(self) -> None:
        self.nbytes = 0

    def reserve(self, nbytes: int) -> int:
        """Return the offset of some memory that nothing else uses."""
        offset = self.nbytes
        self.nbytes += _padded(nbytes)
        return offset


class _FreeList:
    """Unused temporaries, by size."""

    def __init__(self) -> None:
        self._buffers: list[Buffer] = []

    def add(self, buffer: Buffer) -> None:
        bisect.insort(self._buffers, buffer, key=lambda b: b.nbytes)

    def take(self, nbytes: int, *, at_most: bool = False) -> Buffer | None:
        """Return a buffer of about `nbytes`, grown to that if it is smaller."""
        index = bisect.bisect_right(self._buffers, nbytes, key=lambda b: b.nbytes) - 1
        exact = index >= 0 and self._buffers[index].nbytes == nbytes
        larger = self._buffers[index + 1 : index + 2]
        if not (exact or at_most) and larger and larger[0].nbytes <= 4 * nbytes:
            return self._buffers.pop(index + 1)
        if index < 0:
            return None
        buffer = self._buffers.pop(index)
        buffer.nbytes = nbytes
        return buffer


class _Assignment:
    def __init__(self, steps: Sequence[Kernel | Uses], donated: set[Storage], reuse: bool) -> None:
        self.memory = BufferLayout()
        self.donated, self.reuse = donated, reuse
        self.uses = [_uses(step) for step in steps]
        self.last = {storage: i for i, uses in enumerate(self.uses) for storage in uses}
        self.free = _FreeList()
        self.free_slots: list[int] = []
        self.free_parameters: dict[Buffer, None] = {}
        self.reserved: set[Buffer] = set()

    def add_parameters(self, parameters: Iterable[Storage], written: set[Storage]) -> None:
        for storage in parameters:
            buffer = Buffer(storage.nbytes, storage.parameter, storage.dtype)
            self.memory.buffers[storage] = buffer
            if storage in written:
                self.reserved.add(buffer)
            if storage.is_output:
                buffer.result = storage
            elif storage not in self.last:
                self._release(storage)

    def run(self, index: int, step: Kernel | Uses) -> None:
        buffers, uses = self.memory.buffers, self.uses[index]
        new = [storage for storage in uses if storage not in buffers]
        dying = {s: None for s in uses if self.last[s] == index and not s.is_output}
        if isinstance(step, Kernel) and (native := step.stages[0].native):
            arena = Arena()
            offset = arena.reserve(native.scratch)
            self.memory.scratch[native] = Buffer(native.scratch, is_scratch=True, offset=offset)
            self.memory.scratch_bytes = larger(self.memory.scratch_bytes, arena.nbytes)
        elif isinstance(step, Kernel) and step.tiles > 1:
            self._assign_scratch(step, {s: uses[s] for s in new if s in dying})
        for storage in new:
            if storage in buffers:
                continue
            reused = None
            if isinstance(step, Kernel) and self.reuse and not self._free_destination(storage):
                reused = self._overwritable(step, storage, uses, dying)
            if isinstance(step, Uses):
                buffers[storage] = self._adopted(storage)
            elif reused is None:
                buffers[storage] = self._allocate(storage)
            else:
                del dying[reused]
                self.memory.overwrites[storage] = reused
                buffers[storage] = buffers[reused]
                buffers[storage].nbytes = max(buffers[storage].nbytes, storage.nbytes)
            if storage.is_output:
                buffers[storage].result = storage
        for storage in dying:
            self._release(storage)

    def _adopted(self, storage: Storage) -> Buffer:
        if not self.free_slots:
            self.free_slots.append(self.memory.slots)
            self.memory.slots += 1
        return Buffer(storage.nbytes, dtype=storage.dtype, slot=self.free_slots.pop())

    def _release(self, storage: Storage) -> None:
        buffer = self.memory.buffers[storage]
        if not self.reuse or buffer.is_scratch or storage.strides:
            return
        if buffer.slot is not None:
            self.free_slots.append(buffer.slot)
        elif buffer.parameter is None:
            self.free.add(buffer)
        elif storage.parameter is None or storage in self.donated:
            self.free_parameters[buffer] = None

    def _free_destination(self, storage: Storage) -> Buffer | None:
        buffer = storage.destination and self.memory.buffers[storage.destination]
        return buffer if buffer in self.free_parameters else None

    def _suits(self, buffer: Buffer, storage: Storage) -> bool:
        if buffer.is_scratch:
            return False
        if buffer.dtype is None:
            return not storage.is_output or buffer.nbytes <= storage.nbytes
        if buffer in self.reserved or storage.destination is not None:
            return (
                storage.destination is not None
                and self.memory.buffers[storage.destination] is buffer
            )
        return buffer.nbytes == storage.nbytes and buffer.dtype == storage.dtype

    def _allocate(self, storage: Storage) -> Buffer:
        candidates = [self._free_destination(storage), *list(self.free_parameters)[-16:]]
        buffer = next((b for b in candidates if b is not None and self._suits(b, storage)), None)
        if buffer is not None:
            del self.free_parameters[buffer]
            return buffer
        return self.free.take(storage.nbytes, at_most=storage.is_output) or Buffer(storage.nbytes)

    def _overwritable(
        self,
        kernel: Kernel,
        new: Storage,
        uses: dict[Storage, list[_StageAccess]],
        dying: dict[Storage, None],
    ) -> Storage | None:
        """Return a storage that the stage which makes `new` can overwrite as it goes.

        In `y = exp(x) * 2`, with `x` a temporary that is read for the last time, `y[i]` is stored
        just after `x[i]` is loaded, so `y` takes the buffer of `x`. With `x[::-1]` it cannot.
        """
        index = uses[new][0].stage
        stage = kernel.parts[index].stage
        stores = [use.touch for use in uses[new] if use.writes and use.stage == index]
        if stage.kind is not NestKind.MAP or len(stores) * stage.iterations != new.size:
            return None
        if not are_aligned(stores, 2):
            return None
        patterns = {access.pattern for access, _ in stores}
        found = []
        for old in _read_by(stage):
            buffer = self.memory.buffers.get(old)
            if old not in dying or buffer is None or not self._suits(buffer, new):
                continue
            if old.strides or (old.parameter is not None and old not in self.donated):
                continue
            if old.dtype.itemsize == new.dtype.itemsize and all(
                (use.stage == index and not use.writes and use.access.pattern in patterns)
                or (
                    use.stage < index
                    and (kernel.tiles == 1 or are_aligned([*stores, use.touch], 2))
                )
                for use in uses[old]
            ):
                found.append(old)
        # An argument first: then the result needs no memory of its own.
        return min(found, key=lambda s: self.memory.buffers[s].parameter is None, default=None)

    def _assign_scratch(self, kernel: Kernel, local: dict[Storage, list[_StageAccess]]) -> None:
        """Shrink to one tile each storage that lives only in `kernel`, a tile at a time."""
        free: dict[int, list[int]] = defaultdict(list)
        ending: dict[int, list[Buffer]] = defaultdict(list)
        arena, released = Arena(), 0
        longest = kernel.tile + kernel.rows % kernel.tile
        for storage, uses in local.items():
            touches = [use.touch for use in uses]
            stride = uses[0].access.strides[1]
            if stride <= 0 or not are_aligned(touches, 2):
                continue
            for stage in range(released, uses[0].stage):
                for buffer in ending.pop(stage, ()):
                    free[buffer.nbytes].append(buffer.offset)
            released = uses[0].stage
            low, high = window(touches, 2)
            nbytes = _padded(((longest - 1) * stride + high - low + 1) * storage.dtype.itemsize)
            offset = free[nbytes].pop() if free[nbytes] else arena.reserve(nbytes)
            buffer = Buffer(nbytes, is_scratch=True, offset=offset)
            ending[uses[-1].stage].append(buffer)
            self.memory.buffers[storage], self.memory.window_start[storage] = buffer, low
        self.memory.scratch_bytes = larger(self.memory.scratch_bytes, arena.nbytes)


def _read_by(stage: Stage) -> dict[Storage, None]:
    return {storage: None for storage, _, writes in stage.accesses() if not writes}


def assign(
    steps: Sequence[Kernel | Uses],
    parameters: Iterable[Storage],
    donated: set[Storage],
    written: set[Storage],
    *,
    reuse: bool,
) -> BufferLayout:
    """Give every storage a buffer. `written` parameters are kept for what is bound for them."""
    assignment = _Assignment(steps, donated, reuse)
    assignment.add_parameters(parameters, written)
    for index, step in enumerate(steps):
        assignment.run(index, step)
    return assignment.memory


def lay_out_temporaries(memory: BufferLayout) -> None:
    arena = Arena()
    for buffer in dict.fromkeys(memory.buffers.values()):
        if buffer.dtype is None and buffer.result is None and not buffer.is_scratch:
            buffer.offset = arena.reserve(buffer.nbytes)
    memory.temporary_bytes = arena.nbytes

"""An independent check of a plan's use of memory, for tests and `debug=True`.

It replays which value each buffer holds. Where a kernel writes to a buffer that it also reads,
and is small enough, it also lists every address that each step touches.
"""

import itertools

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node
from lazyarr.ops.movement import RESHAPE, viewed
from lazyarr.ops.sources import CONSTANT
from lazyarr.schedule.buffers import Buffer
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.hazards import is_write
from lazyarr.schedule.instructions import (
    Access,
)
from lazyarr.schedule.plan import Plan
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.tiling import Kernel

_MAX_LISTED = 1 << 16


class UnsafePlan(AssertionError):
    """A fault in lazyarr, found before the plan ran."""


def verify(plan: Plan) -> None:
    _Simulation(plan).run()


def _is_write_to(new: Node | None, old: Node | None) -> bool:
    if new is None or not is_write(new):
        return False
    base = new.inputs[0]
    while base is not old and base.op is RESHAPE:
        base = base.inputs[0]
    return base is old


def _strip_of(step: Kernel | NumpyStep) -> object:
    return step.strip_of if isinstance(step, Kernel) else None


class _Simulation:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.buffers = plan, plan.memory.buffers
        parameters = plan.job.graph.parameters
        self.holds: dict[Buffer, Node | None] = {
            buffer: parameters[buffer.parameter]
            for buffer in self.buffers.values()
            if buffer.parameter is not None
        }
        self.writable = {storage.parameter for storage in plan.donated} | {None}
        self.in_strips = False
        self.overwritten: set[tuple[Buffer, Node | None]] = set()
        """Among the strips of one kernel: the values of which a later strip still has its part."""

    def run(self) -> None:
        plan = self.plan
        for whole, steps in itertools.groupby(plan.steps, _strip_of):
            self.in_strips = whole is not None
            for step in steps:
                if isinstance(step, Kernel):
                    self._kernel(step)
                else:
                    self._call(step)
            self.overwritten, self.in_strips = set(), False
        self.writable.update(parameter for _, parameter in plan.job.writes)
        for kernel in plan.copies_back:
            self._kernel(kernel)
        for value, storage in plan.results:
            self._expect(self.buffers[storage], value)
        if len({self.buffers[storage] for _, storage in plan.results}) < len(plan.results):
            raise UnsafePlan("two outputs share a buffer")

    def _expect(self, buffer: Buffer, value: Node | None, reader: Node | None = None) -> None:
        held = self.holds.get(buffer)
        # An update made of several stages reads what it has not yet replaced.
        is_being_updated = held is reader and _is_write_to(held, value)
        if held is not value and not is_being_updated and (buffer, value) not in self.overwritten:
            raise UnsafePlan(f"{value} is read from a buffer that holds {held}")

    def _overwrite(self, buffer: Buffer, value: Node | None) -> None:
        if buffer.parameter not in self.writable:
            raise UnsafePlan(f"{value} overwrites argument {buffer.parameter}, which is only read")
        if self.in_strips and _is_write_to(value, self.holds.get(buffer)):
            self.overwritten.add((buffer, self.holds[buffer]))
        self.holds[buffer] = value

    def _call(self, call: NumpyStep) -> None:
        for source in map(viewed, call.node.inputs):
            if source.op is not CONSTANT:
                self._expect(self.buffers[self.plan.places[source].storage], source)
        for result in call.results:
            self._overwrite(self.buffers[self.plan.places[result].storage], result)

    def _kernel(self, kernel: Kernel) -> None:
        written: dict[Buffer, list[tuple[int, Stage, Access]]] = {}
        read = []
        for index, stage in enumerate(kernel.stages):
            for storage, access, writes in stage.accesses():
                buffer = self.buffers[storage]
                low, high = access.bounds(stage.extents)
                fits = buffer.is_scratch or storage.nbytes <= buffer.nbytes
                if not storage.strides and not (low >= 0 and high < storage.size and fits):
                    raise UnsafePlan(f"an access to {access.value} is out of bounds")
                if writes:
                    self._overwrite(buffer, access.value)
                    written.setdefault(buffer, []).append((index, stage, access))
                else:
                    self._expect(buffer, access.value, stage.stores[0].access.value)
                    read.append((buffer, (index, stage, access)))
        for buffer, reader in read:
            for writer in written.get(buffer, ()) if not buffer.is_scratch else ():
                _check_order(kernel, reader, writer)


def _steps(kernel: Kernel, stage: Stage, access: Access) -> tuple[NDArray, NDArray]:
    """Return the address and the tile of each step."""
    counters = np.indices(stage.extents).reshape(len(stage.extents), -1)
    per_batch = kernel.rows // kernel.tile
    tiles = counters[0] * per_batch + np.minimum(counters[1] // kernel.tile, per_batch - 1)
    return access.offset + np.array(access.strides) @ counters, tiles


def _check_order(
    kernel: Kernel, reader: tuple[int, Stage, Access], writer: tuple[int, Stage, Access]
) -> None:
    """Tiles run in any order, and so do the steps of a stage: neither may matter."""
    (read_at, reading, load), (write_at, writing, store) = reader, writer
    numbers = kernel.tiles, reading.iterations, writing.iterations, load.offset, store.offset
    varies = Length in map(type, (*numbers, *load.strides, *store.strides))
    if (
        varies
        or max(reading.iterations, writing.iterations) > _MAX_LISTED
        or load.lookups
        or store.lookups
    ):
        if read_at == write_at and (load.lookups or store.lookups):
            raise UnsafePlan(
                f"{store.value} overwrites what it reads, at positions that are loaded"
            )
        return
    loaded, load_tiles = _steps(kernel, reading, load)
    stored, store_tiles = _steps(kernel, writing, store)
    order = np.argsort(stored)
    match = order[np.minimum(np.searchsorted(stored[order], loaded), stored.size - 1)]
    (meeting,) = np.nonzero(stored[match] == loaded)
    if (store_tiles[match[meeting]] != load_tiles[meeting]).any():
        raise UnsafePlan(f"one tile writes {store.value} where another reads {load.value}")
    if read_at == write_at and (match[meeting] != meeting).any():
        raise UnsafePlan(f"one step writes {store.value} where another reads {load.value}")
    if write_at < read_at and meeting.size and _is_write_to(store.value, load.value):
        raise UnsafePlan(f"{store.value} overwrites {load.value} before it is read")

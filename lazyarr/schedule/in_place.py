"""Gives each stored node its storage. A write shares its array's, where that is safe."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape, c_strides
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import length_of, span
from lazyarr.ir.node import Node
from lazyarr.ops.movement import Region, whole
from lazyarr.ops.sources import CONSTANT
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.group import Group, NestKind
from lazyarr.schedule.hazards import clashes, is_write, owner
from lazyarr.schedule.instructions import (
    Access,
    LoadElement,
    RunTimeConstant,
    Storage,
    StoreElement,
)
from lazyarr.schedule.journaling import checked_first
from lazyarr.schedule.lower import lower
from lazyarr.schedule.stage import Stage


@exact_equality
class StoredValue(NamedTuple):
    """A value in memory."""

    value: Node
    storage: Storage


def copy_stage(
    source: StoredValue | bytes, target: StoredValue, shape: Shape, region: Region, twin: Shape = ()
) -> Stage:
    """Return a stage that copies a region of arrays of `shape`, or fills it with a number.

    With `twin`, it also does the region that lies so many positions further along each axis.
    """
    loops = [
        (length_of(positions), axis, positions.step)
        for axis, positions in enumerate(region)
        if length_of(positions) > 1
    ]
    # The twin's loop takes its axis's place, so that the stage shares outer loops with the update.
    loops += [(2, axis, distance) for axis, distance in enumerate(twin) if distance]
    loops.sort(key=lambda loop: (loop[1], -loop[2]))

    def access(place: StoredValue) -> Access:
        strides = place.storage.strides or c_strides(shape)
        offset = sum([stride * positions.start for stride, positions in zip(strides, region)])
        steps = tuple([strides[axis] * distance for _, axis, distance in loops])
        return Access(place.storage, offset, steps, (), place.value)

    dtype = target.storage.dtype
    value = (
        RunTimeConstant(dtype, source)
        if isinstance(source, bytes)
        else LoadElement(dtype, access(source))
    )
    extents = tuple([length for length, _, _ in loops])
    stores = [StoreElement(access(target), (0,))]
    origins = {target.value.origin: None}
    return Stage(NestKind.MAP, extents, (False,) * len(extents), [value], stores, {}, origins)


def _complement(region: Region, shape: Shape) -> Iterator[tuple[Region, Shape]]:
    """Yield the boxes to copy when an update gets new memory: those outside `region`.

    Two equal boxes on opposite sides come as the first, with the distance to the second, so that
    one stage copies both. For `[1:9, 1:9]` in shape (10, 10), that is the top row with (9, 0),
    and the left column with (0, 9). If the region is small or has gaps, all is copied.
    """
    has_gaps = any(abs(r.step) != 1 and length_of(r) != 1 for r in region)
    if has_gaps or 2 * math.prod(map(length_of, region)) < math.prod(shape):
        yield whole(shape), ()
        return
    inside = [span(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in region]
    for axis, positions in enumerate(inside):
        before, after = span(positions.start), span(positions.stop, shape[axis])
        twin = tuple([after.start * (other == axis) for other in range(len(shape))])
        for rest, pair in (
            [(before, twin)]
            if length_of(before) == length_of(after)
            else [(before, ()), (after, ())]
        ):
            if rest:
                yield (*inside[:axis], rest, *whole(shape[axis + 1 :])), pair


class StorageAssignment:
    """Lowers `tasks`, in order, to `steps`, and gives each stored node a storage on the way.

    `storages` starts with the parameters'. Of those, only the `donated` may be overwritten, and
    one that is a destination only by values that are bound for it. One that is `partly_written`
    is overwritten by nothing but its own writes, of which the `pinned` are always in place.
    """

    def __init__(
        self,
        tasks: Sequence[Group | NumpyStep],
        strided: Set[Node],
        storages: dict[Node, Storage],
        outputs: Sequence[Node],
        destinations: dict[Node, Storage],
        donated: set[Storage],
        pinned: Set[Node],
        partly_written: Set[Storage],
        *,
        reuse: bool,
    ) -> None:
        self._owner = functools.partial(owner, strided=strided)
        self.storages = storages
        self.steps: list[Stage | NumpyStep] = []
        self.in_place: set[Node] = set()
        self._donated, self._reuse = donated, reuse
        self._pinned, self._partly_written = pinned, partly_written
        self._reserved = set(destinations.values())
        self._destinations: dict[Node, Storage] = {}
        returned = set(map(self._owner, outputs))
        for node, destination in destinations.items():
            self._destinations[node := self._owner(node)] = destination
            while is_write(node):
                node = self._owner(node.inputs[0])
                if node in returned or node in self._destinations:
                    break
                self._destinations[node] = destination
        self._last_reader: dict[Node, Group | NumpyStep | None] = {
            self._owner(node): task for task in tasks for node in _reads(task)
        }
        self._last_reader.update(dict.fromkeys(returned))
        for task in tasks:
            self._stage(task)

    def place(self, node: Node) -> StoredValue:
        node = self._owner(node)
        if node not in self.storages:
            self.storages[node] = Storage(node.dtype, node.size, destination=self._bound_for(node))
        return StoredValue(node, self.storages[node])

    def _bound_for(self, node: Node) -> Storage | None:
        destination = self._destinations.get(node)
        return None if destination in self._partly_written else destination

    def _stage(self, task: Group | NumpyStep) -> None:
        if isinstance(task, NumpyStep):
            self.steps.append(task)
            return
        node = task.sinks[0].target.node
        if is_write(node):
            base = node.inputs[0]
            if base.op is not CONSTANT and self._can_overwrite(task, node):
                self.in_place.add(node)
                storage = self.storages[node] = self.place(base).storage
                storage.destination = self._bound_for(node)
            elif node in self._pinned:
                self.in_place.add(node)
                self.storages[node] = self._move_away(base)
            else:
                source = base.params["value"].tobytes() if base.op is CONSTANT else self.place(base)
                region, target = node.params.get("region"), self.place(node)
                boxes = _complement(region, node.shape) if region else [(whole(node.shape), ())]
                self.steps += [copy_stage(source, target, node.shape, *box) for box in boxes]
        for stage in lower(task, self.place):
            is_callers = stage.stores[0].access.storage in self._reserved
            self.steps += checked_first(stage) if is_callers else [stage]

    def _move_away(self, node: Node) -> Storage:
        """Give the remaining readers of `node` a copy, and return the storage that it had."""
        old = self.place(node)
        node = old.value
        self.storages[node] = Storage(node.dtype, node.size)
        # A node has one place for all library calls, so the copy comes before the first of them.
        readers = (
            position
            for position, step in enumerate(self.steps)
            if isinstance(step, NumpyStep) and node in map(self._owner, step.sources)
        )
        copy = copy_stage(old, self.place(node), node.shape, whole(node.shape))
        self.steps.insert(next(readers, len(self.steps)), copy)
        return old.storage

    def _can_overwrite(self, group: Group, node: Node) -> bool:
        base, storage = self.place(node.inputs[0])
        if not self._reuse or self._last_reader[base] is not group:
            return False
        if storage.parameter is not None and storage not in self._donated:
            return False
        if storage in self._reserved and self._destinations.get(node) is not storage:
            return False
        reads = (read for read in group.loads if self._owner(read.node) is base)
        return not any(clashes(group, read) for read in reads)


def _reads(task: Group | NumpyStep) -> Iterator[Node]:
    if isinstance(task, NumpyStep):
        return iter(task.sources)
    node = task.sinks[0].target.node
    base = node.inputs[:1] if is_write(node) else ()
    return itertools.chain((read.node for read in task.loads), base)

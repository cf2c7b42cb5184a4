"""Gives each stored node its storage. A write shares its array's, where that is safe."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape, c_strides
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import SCATTER, UPDATE
from lazyarr.ops.movement import Region, whole
from lazyarr.ops.sources import CONSTANT
from lazyarr.schedule.fusion import Fusion, LibraryCall
from lazyarr.schedule.group import Group, Kind
from lazyarr.schedule.lower import lower
from lazyarr.schedule.stage import Access, Instruction, Stage, Storage, Store


class Place(NamedTuple):
    """A value in memory."""

    value: Node
    storage: Storage


def copy_stage(
    source: Place | bytes, target: Place, shape: Shape, region: Region, twin: Shape = ()
) -> Stage:
    """Return a stage that copies a region of arrays of `shape`, or fills it with a number.

    With `twin`, it also does the region that lies so many positions further along each axis.
    """
    loops = [axis for axis, positions in enumerate(region) if len(positions) > 1]

    def access(place: Place) -> Access:
        strides = place.storage.strides or c_strides(shape)
        offset = sum([stride * positions.start for stride, positions in zip(strides, region)])
        steps = [strides[axis] for axis in loops]
        steps = [sum(map(operator.mul, twin, strides)), *steps] if twin else steps
        return Access(place.storage, offset, tuple(steps), (), place.value)

    dtype = target.storage.dtype
    if isinstance(source, bytes):
        value = Instruction("number", dtype, (), source)
    else:
        value = Instruction("load", dtype, (), access(source))
    extents = (2,) * bool(twin) + tuple([len(region[axis]) for axis in loops])
    stores = [Store(access(target), (0,))]
    origins = {target.value.origin: None}
    return Stage(Kind.MAP, extents, (False,) * len(extents), [value], stores, {}, origins)


def _complement(region: Region, shape: Shape) -> Iterator[tuple[Region, Shape]]:
    """Yield boxes, each with any twin, that cover what `region` leaves out, or else everything."""
    covered = 1.0
    for positions, length in zip(region, shape):
        covered *= len(positions) / length if abs(positions.step) == 1 or len(positions) == 1 else 0
    if covered < 0.5:
        yield whole(shape), ()
        return
    inside = [range(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in region]
    for axis, positions in enumerate(inside):
        before, after = range(positions.start), range(positions.stop, shape[axis])
        twin = tuple([after.start * (other == axis) for other in range(len(shape))])
        for rest, pair in (
            [(before, twin)] if len(before) == len(after) else [(before, ()), (after, ())]
        ):
            if rest:
                yield (*inside[:axis], rest, *whole(shape[axis + 1 :])), pair


class Staging:
    """Lowers the tasks of a fusion, in order, to `steps`.

    `storages` starts with the parameters'. Of those, only the `donated` may be overwritten, and
    one that is a destination only by values that are bound for it.
    """

    def __init__(
        self,
        fusion: Fusion,
        storages: dict[Node, Storage],
        outputs: Sequence[Node],
        destinations: dict[Node, Storage],
        donated: set[Storage],
        *,
        reuse: bool,
    ) -> None:
        self.fusion, self.storages = fusion, storages
        self.steps: list[Stage | LibraryCall] = []
        self.in_place: set[Node] = set()
        self._donated, self._reuse = donated, reuse
        self._reserved = set(destinations.values())
        self._destinations: dict[Node, Storage] = {}
        returned = set(map(fusion.home, outputs))
        for node, destination in destinations.items():
            self._destinations[node := fusion.home(node)] = destination
            while node.op in (UPDATE, SCATTER):
                node = fusion.home(node.inputs[0])
                if node in returned or node in self._destinations:
                    break
                self._destinations[node] = destination
        self._last_reader: dict[Node, Group | LibraryCall | None] = {
            fusion.home(node): task for task in fusion.tasks for node in _reads(task)
        }
        self._last_reader.update((fusion.home(node), None) for node in outputs)
        for task in fusion.tasks:
            self._stage(task)

    def place(self, node: Node) -> Place:
        home = self.fusion.home(node)
        if home not in self.storages:
            destination = self._destinations.get(home)
            self.storages[home] = Storage(home.dtype, home.size, destination=destination)
        return Place(home, self.storages[home])

    def _stage(self, task: Group | LibraryCall) -> None:
        if isinstance(task, LibraryCall):
            self.steps.append(task)
            return
        node = task.sinks[0].target.node
        if node.op in (UPDATE, SCATTER):
            base = node.inputs[0]
            if base.op is not CONSTANT and self._can_overwrite(task, node):
                self.in_place.add(node)
                storage = self.storages[node] = self.place(base).storage
                storage.destination = self._destinations.get(node)
            else:
                source = base.params["value"].tobytes() if base.op is CONSTANT else self.place(base)
                region, target = node.params.get("region"), self.place(node)
                boxes = _complement(region, node.shape) if region else [(whole(node.shape), ())]
                self.steps += [copy_stage(source, target, node.shape, *box) for box in boxes]
        self.steps += lower(task, self.place)

    def _can_overwrite(self, group: Group, node: Node) -> bool:
        base, storage = self.place(node.inputs[0])
        if not self._reuse or self._last_reader[base] is not group:
            return False
        if storage.parameter is not None and storage not in self._donated:
            return False
        if storage in self._reserved and self._destinations.get(node) is not storage:
            return False
        reads = (read for read in group.loads if self.fusion.home(read.node) is base)
        return not any(self.fusion.clashes(group, read) for read in reads)


def _reads(task: Group | LibraryCall) -> Iterator[Node]:
    if isinstance(task, LibraryCall):
        return iter(task.sources)
    node = task.sinks[0].target.node
    base = node.inputs[:1] if node.op in (UPDATE, SCATTER) else ()
    return itertools.chain((read.node for read in task.loads), base)

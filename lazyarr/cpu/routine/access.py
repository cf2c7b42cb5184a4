"""Reading and writing slots, at fixed positions and at computed ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math.lanes import rarely
from lazyarr.cpu.nest_loops import Vector, counting, filled, joined, parts
from lazyarr.cpu.reduction_totals import across_lanes
from lazyarr.cpu.routine.frame import RoutineFrame
from lazyarr.cpu.routine.handover import Commits
from lazyarr.cpu.routine.registers import combined, select
from lazyarr.ir.dtypes import INT64, UINT64, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import UPDATE
from lazyarr.ops.elementwise import ADD
from lazyarr.routine.independence import adds_cotangent
from lazyarr.routine.ranges import LinearForm
from lazyarr.routine.steps import Slot, View, Write


@exact_equality
class _Elements(NamedTuple):
    """An element of a slot for each lane."""

    slot: Slot
    pointers: list[str]
    """One for each lane, or a single one if the lanes are adjacent or there is but one."""
    lanes: int
    descends: bool = False
    """Whether adjacent lanes lie in reverse, so that the pointer is the last one's."""

    def in_memory(self, value: Value) -> Value:
        """Turn lanes into the order of memory, or back."""
        return value.shuffle(reversed(range(value.lanes))) if self.descends else value


def _offsets(shape: Shape, strides: Shape, start: int = 0) -> list[int]:
    return [start + sum([i * s for i, s in zip(index, strides)]) for index in np.ndindex(shape)]


class Accesses:
    def __init__(self, frame: RoutineFrame, commits: Commits) -> None:
        self.frame, self.function, self._commits = frame, frame.function, commits
        self.affine: dict[Node, LinearForm] = {}
        """In a vector loop, the indices that `Vectors` says need no check."""
        self.first_lane: dict[Node, Value] = {}
        """In a vector loop, its counter."""
        self.packed: dict[Write, tuple[Value, Node | None]] = {}
        """In a vector loop, the writes of a `Packing`, with their place and its increment."""

    def load(self, node: Node, view: View) -> list[Vector]:
        start = _Elements(view.slot, [self.frame.pointer(view.slot)], 1)
        offsets = _offsets(node.shape, view.strides, view.offset)
        loaded = {offset: self._read(start, offset) for offset in dict.fromkeys(offsets)}
        return [loaded[offset] for offset in offsets]

    def store(self, node: Node, slot: Slot) -> None:
        start = _Elements(slot, [self.frame.pointer(slot)], 1)
        for offset, element in enumerate(self.frame.value(node)):
            self._write(start, offset, element)

    def gather(self, node: Node, view: View) -> list[Vector]:
        table, *indices = node.inputs
        row = _offsets(table.shape[len(indices) :], view.strides[len(indices) :], view.offset)
        starts = self._look_up(node, view, indices)
        return [self._read(start, offset) for start in starts for offset in row]

    def write(self, step: Write) -> None:
        """Emit a scatter or an update."""
        if step in self.packed:
            self._pack(step, *self.packed[step])
            return
        node, slot, is_journaled = step.node, step.target, self._commits.journaled(step)
        _, value, *indices = node.inputs
        strides = step.view.strides
        if node.op is UPDATE:
            region = node.params["region"]
            corner = sum([r.start * stride for r, stride in zip(region, strides)])
            row = _offsets(
                value.shape, tuple([r.step * s for r, s in zip(region, strides)]), corner
            )
            starts, combine = [_Elements(slot, [self.frame.pointer(slot)], 1)], None
        else:
            row = _offsets(node.shape[len(indices) :], strides[len(indices) :])
            starts, combine = (
                self._look_up(node, step.view, indices),
                node.params["combine"],
            )
        self._commits.lose_commit(step)
        places = ((start, offset) for start in starts for offset in row)
        masks = self._masks(step)
        for (start, offset), element, mask in zip(places, self.frame.value(value), masks):
            if adds_cotangent(step) and start.lanes != self.frame.lanes * (
                len(start.pointers) == 1
            ):
                self._add_lanes(start, offset, element, mask, bool(is_journaled))
                continue
            if combine is not None:
                element = combined(combine.name, self._read(start, offset), element)
            if is_journaled:
                self._save(start, offset, mask)
            with self.frame.masked(mask):
                self._write(start, offset, element)

    def _pack(self, step: Write, place: Value, increment: Node | None) -> None:
        frame, slot = self.frame, step.target
        lane = counting(self.function, INT64, frame.lanes)
        kept = lane >= 0 if frame.mask is None else frame.mask
        if increment is not None:  # nothing overwrites what the last lane leaves
            kept = (frame.scalar(increment).splat(frame.lanes) != 0) | (lane == frame.lanes - 1)
        value = frame.value(step.node.inputs[1])[0].splat(frame.lanes)
        front = lane < kept.count().splat(frame.lanes)
        pointer = memory.advance(self.function, frame.pointer(slot), slot.dtype, place.name)
        self._commits.lose_commit(step)
        if self._commits.journaled(step):
            self._save(_Elements(slot, [pointer], frame.lanes), 0, front)
        self._store_adjacent([memory.packed(kept, x) for x in parts(value)], slot, pointer, front)

    def _add_lanes(
        self, at: _Elements, offset: int, value: Vector, mask: Value | None, is_journaled: bool
    ) -> None:
        """Add lanes that may meet in one element: all at once, or else one after another."""
        value = value.splat(self.frame.lanes)
        if mask is not None:
            value = select(mask, value, filled(self.function, value.dtype, value.lanes, -0.0))
        if len(at.pointers) == 1:
            terms = [across_lanes(ADD, value)]
        else:
            terms = [joined([x.shuffle([i]) for x in parts(value)]) for i in range(value.lanes)]
        if is_journaled:
            self._save(at, offset, None)
        pointers = self._moved(at, offset)
        if mask is not None and len(pointers) > 1:  # an idle lane may point at another thread's
            pointers = memory.or_nowhere(mask, pointers)
        with self.frame.masked(None):
            for pointer, term in zip(pointers, terms):
                one = _Elements(at.slot, [pointer], 1)
                self._write(one, 0, combined("add", self._read(one, 0), term))

    def _masks(self, step: Write) -> Sequence[Value | None]:
        """Return which lanes store each element, or None if all do."""
        frame = self.frame
        if step.mask is None:
            return [frame.mask] * step.node.inputs[1].size
        own = [parts(x)[0].splat(frame.lanes) for x in frame.value(step.mask)]
        return own if frame.mask is None else [x & frame.mask for x in own]

    def _save(self, at: _Elements, offset: int, mask: Value | None) -> None:
        slot, pointers = at.slot, self._moved(at, offset)

        def save(pointer: str, count: int = 1) -> None:
            self._commits.append(slot, pointer, count * slot.dtype.itemsize)

        for lane, pointer in enumerate(pointers):
            if mask is None or slot.argument is None:
                save(pointer, at.lanes // len(pointers))
            else:
                own = mask.shuffle([lane]) if len(pointers) > 1 else at.in_memory(mask)
                memory.each_where(own, pointer, slot.dtype, save)

    def evaluate(self, form: LinearForm, known: dict[Node, Value]) -> Value:
        total = self.frame.integer(form.constant)
        for atom, coefficient in sorted(form.terms, key=lambda term: term[0].serial):
            value = known[atom] if atom in known else self.frame.scalar(atom)
            total = total + (value if coefficient == 1 else value * self.frame.integer(coefficient))
        return total

    def _look_up(self, node: Node, view: View, indices: Sequence[Node]) -> list[_Elements]:
        """Return where each element of the `indices` leads."""
        frame, dtype, found = self.frame, view.slot.dtype, []

        def moved(pointer: str, position: str, stride: int) -> str:
            if stride != 1:
                position = self.function.emit(f"mul nsw i64 {position}, {frame.number(stride)}")
            return memory.advance(self.function, pointer, dtype, position)

        for element in range(indices[0].size):
            pointer, distances, irregular = frame.pointer(view.slot), [], []
            for index, stride, length in zip(indices, view.strides, node.inputs[0].shape):
                if index in self.affine:
                    position = self.evaluate(self.affine[index], self.first_lane)
                    distances += [
                        stride * self.affine[index].coefficient(x) for x in self.first_lane
                    ]
                else:
                    position = self._checked(node, index, element, length)
                if position.lanes == 1:
                    pointer = moved(pointer, position.name, stride)
                else:
                    irregular.append((position, stride))
            distance = sum(distances)
            if not irregular and (not any(distances) or distance == 1):
                found.append(_Elements(view.slot, [pointer], frame.lanes if distance else 1))
                continue
            if not irregular and distance == -1 and dtype.kind != "c":
                pointer = memory.advance(self.function, pointer, dtype, 1 - frame.lanes)
                found.append(_Elements(view.slot, [pointer], frame.lanes, descends=True))
                continue
            pointers = []
            for lane in range(frame.lanes):
                pointers.append(pointer)
                for position, stride in irregular:
                    pointers[-1] = moved(pointers[-1], position.lane(lane), stride)
                pointer = memory.advance(self.function, pointer, dtype, frame.number(distance))
            found.append(_Elements(view.slot, pointers, frame.lanes))
        return found

    def _checked(self, node: Node, index: Node, element: int, length: int) -> Value:
        """Return an index as a position from the front, having raised if it is out of bounds."""
        frame = self.frame
        (position,) = parts(frame.value(index)[element])
        low, high = frame.ranges.bounds(index)
        if position.known is not None:
            low = high = int(position.known)
        if position.lanes > 1 and frame.mask is not None:
            position = frame.mask.select(position, 0)
        if low >= 0 and high < length:
            return position
        size = frame.integer(length).splat(position.lanes)

        def is_outside(x: Value) -> Value:
            return x.bitcast(UINT64) >= size.bitcast(UINT64)

        def from_the_front() -> Value:
            wrapped = position + (position < 0).select(size, 0) if low < 0 else position
            if low < -length or high >= length:
                frame.fail_if(is_outside(wrapped), node)
            return wrapped

        if low >= 0 or (low >= -length and high < length):
            return from_the_front()
        return rarely(is_outside(position).any(), position, from_the_front)

    def _moved(self, at: _Elements, offset: int) -> list[str]:
        steps = self.frame.number(offset)
        return [memory.advance(self.function, p, at.slot.dtype, steps) for p in at.pointers]

    def _read(self, at: _Elements, offset: int) -> Vector:
        function, dtype, tag = self.function, at.slot.dtype, self.frame.tag(at.slot)
        real, pointers = memory.stored_dtype(dtype), self._moved(at, offset)
        count = 1 + (dtype.kind == "c")
        if len(pointers) == at.lanes:
            reals = [memory.load_lanes(function, pointers, real, i, tag) for i in range(count)]
        else:
            whole = memory.load(function, pointers[0], real, count * at.lanes, tag)
            reals = [at.in_memory(whole)]
            if count > 1:
                reals = [whole.shuffle(range(i, whole.lanes, count)) for i in range(count)]
        return reals[0] != 0 if dtype.kind == "b" else joined(reals)

    def _write(self, at: _Elements, offset: int, value: Vector) -> None:
        mask, pointers, value = self.frame.mask, self._moved(at, offset), value.splat(at.lanes)
        if mask is not None and len(pointers) == 1 and at.slot.argument is None:
            # No other step or thread has these.
            value, mask = select(mask, value, self._read(at, offset)), None
        if len(pointers) < at.lanes:
            reals = [*map(at.in_memory, parts(value))]
            mask = None if mask is None else at.in_memory(mask)
            self._store_adjacent(reals, at.slot, pointers[0], mask)
            return
        if mask is not None:
            pointers = memory.or_nowhere(mask, pointers)
        for shift, part in enumerate(parts(value)):
            memory.store_lanes(_stored(part), pointers, shift, self.frame.tag(at.slot))

    def _store_adjacent(
        self, reals: Sequence[Value], slot: Slot, pointer: str, mask: Value | None
    ) -> None:
        whole, tag = _stored(memory.interleave(reals)), self.frame.tag(slot)
        if mask is None:
            memory.store(whole, pointer, tag)
        else:
            memory.store_where(memory.interleave([mask] * len(reals)), whole, pointer, tag)


def _stored(part: Value) -> Value:
    return part.convert("zext", memory.stored_dtype(part.dtype)) if part.dtype.kind == "b" else part

"""Where a nest's pointers stand inside its loops, and reading and writing through them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lazyarr.cpu import memory
from lazyarr.cpu.journal import JournalWriter, Words
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.nest_loops import INT64, NestFrame, Vector, counting, joined, parts
from lazyarr.ir.dtypes import DType
from lazyarr.schedule.code import (
    Address,
    Nest,
    Passed,
    ReadMemory,
    ReadPosition,
)

_MAX_INTERLEAVED = 8

Stored = tuple[Address, Vector, Value | None]
"""With the lanes to store, unless that is all of them."""


class Cursors:
    """One cursor for each of the call's pointers."""

    def __init__(self, frame: NestFrame, nest: Nest, values: dict[int, Vector]) -> None:
        self._function, self._nest, self._values = frame.function, nest, values
        self._streams: dict[int, tuple[Address, DType | None]] = {}
        self._widest_shift: dict[int, int] = defaultdict(int)
        uses: list[tuple[Address, DType | None]] = [(w.address, w.dtype) for w in nest.writes]
        uses += [(i.address, i.dtype) for i in nest.instructions if isinstance(i, ReadMemory)]
        uses += [(i.address, None) for i in nest.instructions if isinstance(i, ReadPosition)]
        for address, dtype in uses:
            self._streams[address.pointer] = address, dtype
            self._widest_shift[address.pointer] = max(
                self._widest_shift[address.pointer], address.shift
            )
        self._at: dict[int, str] = {}
        self._numbers: dict[int | Passed, str] = {}
        for pointer, (address, dtype) in self._streams.items():
            self._at[pointer] = frame.pointer(pointer, "i64" if dtype is None else "ptr")
            looked_up = [stride for _, stride in address.lookups]
            for stride in (*address.strides, *looked_up, address.ahead or 0):
                if stride not in self._numbers:
                    self._numbers[stride] = frame.number(stride)
        self._windows: dict[int, Value] = {}
        self._lane_pointers: dict[int, list[str]] = {}
        if nest.journaled:
            self._journal = JournalWriter(Words(frame.function, frame.pointer(nest.journaled[-1])))

    def _times(self, count: int | str, stride: int | Passed) -> str:
        if isinstance(stride, int) and isinstance(count, int):
            return str(count * stride)
        if stride == 1:
            return str(count)
        return self._function.emit(f"mul nsw i64 {count}, {self._numbers[stride]}")

    @contextmanager
    def inside(self, depth: int, counter: str) -> Iterator[None]:
        """Move the cursors to step `counter` of the loop at `depth`, and afterwards back."""
        outside = dict(self._at)
        for pointer, (address, dtype) in self._streams.items():
            if stride := address.strides[depth]:
                steps, at = self._times(counter, stride), self._at[pointer]
                if dtype is None:
                    self._at[pointer] = self._function.emit(f"add i64 {at}, {steps}")
                else:
                    self._at[pointer] = memory.advance(self._function, at, dtype, steps)
        yield
        self._at, self._windows, self._lane_pointers = outside, {}, {}

    @contextmanager
    def in_branch(self) -> Iterator[None]:
        """Afterwards, forget the loads and addresses that were made inside, which may not run."""
        windows, lane_pointers = dict(self._windows), dict(self._lane_pointers)
        yield
        self._windows, self._lane_pointers = windows, lane_pointers

    def _stride(self, address: Address) -> int | Passed:
        vector = self._nest.vector
        return 0 if vector is None else address.strides[vector]

    def position(self, address: Address) -> Value:
        function, lanes, stride = self._function, self._nest.lanes, self._stride(address)
        first = Value.from_scalar(function, INT64, self._at[address.pointer]) + address.shift
        if not stride:
            return first
        step = Value.from_scalar(function, INT64, self._numbers[stride]).splat(lanes)
        return first.splat(lanes) + counting(function, INT64, lanes) * step

    def _looked_up(self, address: Address, dtype: DType, start: str, lane: int, lanes: int) -> str:
        """Return `start` moved by one lane of each lookup that has this many lanes."""
        for instruction, stride in address.lookups:
            (index,) = parts(self._values[instruction])
            if index.lanes == lanes:
                steps = self._times(index.lane(lane), stride)
                start = memory.advance(self._function, start, dtype, steps)
        return start

    def _start(self, address: Address, dtype: DType) -> str:
        return self._looked_up(address, dtype, self._at[address.pointer], 0, 1)

    def _is_scattered(self, address: Address) -> bool:
        return any(self._values[instruction].lanes > 1 for instruction, _ in address.lookups)

    def _each_lane(self, address: Address, dtype: DType) -> list[str]:
        if address.pointer not in self._lane_pointers:
            start, stride, lanes = (
                self._start(address, dtype),
                self._stride(address),
                self._nest.lanes,
            )
            self._lane_pointers[address.pointer] = pointers = []
            for lane in range(lanes):
                pointers.append(self._looked_up(address, dtype, start, lane, lanes))
                start = memory.advance(self._function, start, dtype, self._numbers[stride])
        return self._lane_pointers[address.pointer]

    def read(self, address: Address, dtype: DType) -> Vector:
        width = 2 if dtype.kind == "c" else 1
        if address.ahead is not None and not address.shift:
            stride, start = self._stride(address), self._at[address.pointer]
            assert isinstance(stride, int)
            nbytes = self._nest.lanes * stride * dtype.itemsize
            memory.prefetch(self._function, start, self._numbers[address.ahead], nbytes)
        reals = [self._read_real(address, dtype, width, part) for part in range(width)]
        return reals[0] != 0 if dtype.kind == "b" else joined(reals)

    def _read_real(self, address: Address, dtype: DType, width: int, part: int) -> Value:
        function, lanes, real = self._function, self._nest.lanes, memory.stored_dtype(dtype)
        stride, shift = self._stride(address), address.shift * width + part
        if isinstance(stride, Passed) or self._is_scattered(address) or stride * width < -1:
            return memory.load_lanes(function, self._each_lane(address, dtype), real, shift)
        stride *= width
        if stride > 1:
            if address.pointer not in self._windows:
                length = (lanes - 1) * stride + (self._widest_shift[address.pointer] + 1) * width
                self._windows[address.pointer] = memory.load(
                    function, self._start(address, dtype), real, length
                )
            return self._windows[address.pointer].shuffle(
                range(shift, shift + lanes * stride, stride)
            )
        lowest = shift - (lanes - 1) * (stride == -1)
        start = memory.advance(function, self._start(address, dtype), real, lowest)
        value = memory.load(function, start, real, lanes if stride else 1)
        return value.shuffle(reversed(range(lanes))) if stride == -1 else value

    def forget(self, address: Address) -> None:
        """Drop what reading through `address` has cached: a branch that may not run computed it."""
        self._windows.pop(address.pointer, None)
        self._lane_pointers.pop(address.pointer, None)

    def write(self, items: Sequence[Stored], dtype: DType, cached: str | None) -> None:
        """Store values through one pointer, together if they fill the gaps between its lanes."""
        function, real = self._function, memory.stored_dtype(dtype)
        address, lanes = items[0][0], items[0][1].lanes
        width, stride = 2 if dtype.kind == "c" else 1, self._stride(address)
        reals = {
            at.shift * width + part: value.convert("zext", real) if dtype.kind == "b" else value
            for at, vector, _ in items
            for part, value in enumerate(parts(vector))
        }
        masks = {
            at.shift * width + part: mask
            for at, _, mask in items
            for part in range(width)
            if mask is not None
        }
        is_journaled = address.pointer in self._nest.journaled

        def save(pointer: str, count: int = 1) -> None:
            if is_journaled:
                self._journal.append(pointer, count * real.itemsize)

        def store(value: Value, pointer: str, mask: Value | None) -> None:
            if mask is None:
                save(pointer, value.lanes)
                memory.store(value, pointer)
                return
            if is_journaled:
                memory.each_where(mask, pointer, real, save)
            memory.store_where(mask, value, pointer)

        if lanes == 1 or (width == 1 and stride == -1):
            start, backwards = self._start(address, dtype), range(lanes - 1, -1, -1)
            for shift, value in reals.items():
                mask = masks.get(shift)
                if stride == -1 and lanes > 1:
                    shift, value = shift - (lanes - 1), value.shuffle(backwards)
                    mask = None if mask is None else mask.shuffle(backwards)
                store(value, memory.advance(function, start, real, shift), mask)
        elif (
            isinstance(stride, int)
            and sorted(reals) == list(range(stride * width))
            and len(reals) <= _MAX_INTERLEAVED
        ):
            value = memory.interleave([reals[shift] for shift in sorted(reals)])
            mask = memory.interleave([masks[shift] for shift in sorted(masks)]) if masks else None
            start = self._start(address, dtype)
            if cached is None:
                store(value, start, mask)
            else:
                save(start, value.lanes)
                memory.store_streaming(value, start, cached)
        else:
            for shift, value in reals.items():
                pointers = self._each_lane(address, dtype)
                if masks or is_journaled:
                    for lane, pointer in enumerate(pointers):
                        mask = masks[shift].shuffle([lane]) if masks else None
                        pointer = memory.advance(function, pointer, real, shift)
                        store(value.shuffle([lane]), pointer, mask)
                else:
                    memory.store_lanes(value, pointers, shift)

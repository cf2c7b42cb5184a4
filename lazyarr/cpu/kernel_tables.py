"""Kernels compiled, and written into the tables that `driver.ll` runs from."""

import functools
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function
from lazyarr.cpu.words import table
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.schedule.buffers import Buffer, BufferLayout
from lazyarr.schedule.nest import Nest, NestCall, Pointer, as_call
from lazyarr.schedule.plan import Plan
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.tiling import Kernel

_KEEPS_THE_GIL = 20_000
"""Less work than this is over before another thread could use the GIL."""
_REPAYS_WAKING = 600_000
_CONTROL = Buffer(0)


@exact_equality
class Segment(NamedTuple):
    """What one native call runs."""

    table: NDArray
    """Or a slice of the block that `TableSymbols` fills."""
    address: int
    is_parallel: bool
    work: int
    kernels: list[Kernel]
    calls_blas: bool = False


@exact_equality
class DirectCall(NamedTuple):
    """One nest of a kernel that has a single tile, for a caller that needs no driver."""

    function: int
    pointers: list[tuple[int, int]]
    """A base and an offset for each."""
    numbers: int
    """Their address."""
    rows: int
    first_error: int


def number_bases(plan: Plan) -> dict[Buffer, int]:
    """Number the buffers that are arrays of their own: arguments, new results, library results."""
    buffers = dict.fromkeys(plan.memory.buffers.values())
    bases = {b: b.parameter + 1 for b in buffers if b.parameter is not None}
    for _, storage in plan.results:
        if (buffer := plan.memory.buffers[storage]).dtype is None:
            bases[buffer] = len(bases) + 1
    first_slot = len(bases) + 1
    return bases | {b: first_slot + b.slot for b in buffers if b.slot is not None}


def _emit(nest: Nest, name: str) -> Function:
    if nest.native:
        from lazyarr.cpu.native import emit_native

        return emit_native(nest, name)
    from lazyarr.cpu.emit import emit  # with the vector math, which a warm cache never needs

    return emit(nest, name)


def _saving(call: NestCall, buffers: Set[Buffer] | None) -> NestCall:
    """Return the call of a nest that also journals its stores to `buffers`."""
    if not buffers:
        return call
    stored = {write.address.pointer for write in call.nest.writes}
    chosen = [i for i in sorted(stored) if call.pointers[i].buffer in buffers]
    nest = call.nest._replace(journaled=(*chosen, len(call.pointers)))
    return NestCall(nest, [*call.pointers, Pointer(_CONTROL, 0, 0, 0, 0)], call.numbers)


class KernelTables:
    """The machine code and tables of some kernels.

    `bases` numbers the buffers that are arrays of their own, from 1. The next base holds the
    temporaries, and after them each thread's scratch. The one after that is the control block, if
    any stage has `journaled` buffers.
    """

    def __init__(
        self,
        kernels: Sequence[Kernel],
        memory: BufferLayout,
        bases: dict[Buffer, int],
        journaled: Mapping[Stage, Set[Buffer]],
    ) -> None:
        self._temporaries = max(bases.values(), default=0) + 1
        self._memory, self._bases = memory, bases | {_CONTROL: self._temporaries + 1}
        calls = {
            kernel: [_saving(as_call(x, memory), journaled.get(x.stage)) for x in kernel.parts]
            for kernel in kernels
        }
        numbers: dict[Nest, int] = {}
        uses = [numbers.setdefault(c.nest, len(numbers)) for cs in calls.values() for c in cs]
        self._codes = toolchain.load([(repr(n), functools.partial(_emit, n)) for n in numbers])
        addresses = (self._codes[number].address for number in uses)

        self.blame: dict[int, Node] = {}
        """The node that each error code stands for."""
        words: list[int] = []
        self._starts = {}
        self._direct: list[DirectCall] = []
        errors = 0
        for kernel, kernel_calls in calls.items():
            self._starts[kernel] = len(words)
            words += kernel.rows, kernel.tile, kernel.rows // kernel.tile, kernel.tiles
            words += kernel.tiles_per_chunk, max(len(call.pointers) for call in kernel_calls)
            words.append(len(kernel_calls))
            for part, call in zip(kernel.parts, kernel_calls):
                function, pointers = next(addresses), self._pointers(call)
                words += function, len(pointers), len(call.numbers), errors
                words += [word for pointer in pointers for word in pointer]
                starts = [(base, offset) for base, offset, *_ in pointers]
                self._direct.append(
                    DirectCall(function, starts, 8 * len(words), kernel.rows, errors)
                )
                words += call.numbers
                self.blame.update((errors + i + 1, node) for i, node in part.stage.blame.items())
                errors += len(call.nest.instructions)
        self._table, self._address = table(words)

    def direct_calls(self) -> list[DirectCall]:
        return [call._replace(numbers=self._address + call.numbers) for call in self._direct]

    def _pointers(self, call: NestCall) -> list[tuple[int, ...]]:
        pointers = []
        for buffer, offset, *steps in call.pointers:
            base = per_thread = 0
            if buffer in self._bases:
                base = self._bases[buffer]
            elif buffer is not None:
                base, offset = self._temporaries, offset + buffer.offset
                if buffer.is_scratch:
                    offset += self._memory.temporary_bytes
                    per_thread = self._memory.scratch_bytes
            pointers.append((base, offset, *steps, per_thread))
        return pointers

    def segments(self, kernels: Iterable[Kernel], most_work: int) -> list[Segment]:
        """Split `kernels` into native calls of about `most_work` each."""
        pending: list[list[tuple[Kernel, int, int]]] = [[]]
        room = most_work
        for kernel in kernels:
            per_chunk, first = max(1, kernel.work // kernel.chunks), 0
            while first < kernel.chunks:
                if room <= 0:
                    pending.append([])
                    room = most_work
                count = min(kernel.chunks - first, max(8, most_work // per_chunk))
                pending[-1].append((kernel, first, first + count))
                first, room = first + count, room - count * per_chunk
        return [self._segment(steps) for steps in pending if steps]

    def _segment(self, steps: list[tuple[Kernel, int, int]]) -> Segment:
        work = sum(kernel.work * (end - first) // kernel.chunks for kernel, first, end in steps)
        words = [work >= _KEEPS_THE_GIL, len(steps)]
        for kernel, first, end in steps:
            words += self._address + 8 * self._starts[kernel], first, end
        is_parallel = work >= _REPAYS_WAKING and any(end - first > 1 for _, first, end in steps)
        kernels = [step[0] for step in steps]
        return Segment(*table(words), is_parallel, work, kernels, any(map(calls_blas, kernels)))


def calls_blas(kernel: Kernel) -> bool:
    native = kernel.parts[0].stage.native
    return native is not None and native.calls_blas

"""A compiled plan: allocates its buffers, and runs its kernels and library calls."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from lazyarr.cpu.program import KernelTables, Segment, number_bases
from lazyarr.cpu.threads import pool, usable_cpus
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.facts import work
from lazyarr.ir.interpret import Prepare, Runner, apply, interpret
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ir.trace import name_the_line
from lazyarr.ops.movement import Movement, viewed
from lazyarr.ops.sources import CONSTANT
from lazyarr.runtime.allocator import POOLED_BYTES, allocate, too_large
from lazyarr.runtime.libraries import library_call
from lazyarr.runtime.settings import current
from lazyarr.runtime.small_runs import small_runner
from lazyarr.schedule.buffers import Buffer
from lazyarr.schedule.fusion import LibraryCall
from lazyarr.schedule.job import Layout
from lazyarr.schedule.plan import UNINTERRUPTED_WORK, Plan
from lazyarr.schedule.tiling import Kernel

_UNUSED: NDArray = np.zeros(1, np.int64)
"""Stands for a base that is not there."""
_BYTE = np.dtype(np.uint8)
_REPLAYED_WORK = 1 << 24


class Executable:
    """Its `bases` are the arguments, the new results, the slots for library calls' results, and
    one array for all temporaries."""

    def __init__(self, plan: Plan, prepare: Prepare) -> None:
        self._wrappers = plan.wrappers
        self.memory, self._places, job = plan.memory, plan.places, plan.job
        self._graph, self._writes = job.graph, job.writes
        self._keeps_arguments = not plan.donated and job.copies_back
        self._converted = [i for i, layout in enumerate(job.layouts) if layout == Layout(None)]
        buffers = dict.fromkeys(plan.memory.buffers.values())
        if (largest := max((buffer.nbytes for buffer in buffers), default=0)) >= 1 << 56:
            raise too_large(largest, "one array")

        self._bases = number_bases(plan)
        results = [plan.memory.buffers[storage] for _, storage in plan.results]
        self._new_results = [x.spec for x, b in zip(plan.outputs, results) if b.dtype is None]
        self.output_bases = [self._bases[buffer] for buffer in results]

        kernels = [step for step in plan.steps if isinstance(step, Kernel)] + plan.copies_back
        self.program = KernelTables(kernels, plan.memory, self._bases)
        self.steps: list[Segment | LibraryCall] = []
        most_work = math.inf if plan.is_atomic else UNINTERRUPTED_WORK
        everything = plan.steps + plan.copies_back * plan.is_atomic
        for is_kernel, run in itertools.groupby(everything, lambda step: isinstance(step, Kernel)):
            steps: list[Any] = list(run)
            self.steps += self.program.segments(steps, most_work) if is_kernel else steps
        if not plan.is_atomic:
            self.steps += self.program.segments(plan.copies_back, math.inf)
        calls = [step.node for step in plan.steps if isinstance(step, LibraryCall)]
        self._calls = {node: library_call(node, prepare) for node in calls}
        operands = (viewed(x) for call in calls for x in call.inputs)
        self._constants: dict[Node, NDArray] = {
            x: apply(x, ()) for x in operands if x.op is CONSTANT
        }
        self._is_parallel = any(isinstance(s, Segment) and s.is_parallel for s in self.steps)
        self._positions = [(i - 1, node.shape) for i, node in zip(self.output_bases, plan.outputs)]

    def threads(self) -> int:
        return (current.settings.threads or usable_cpus()) if self._is_parallel else 1

    def run(self, *arguments: NDArray) -> list[NDArray]:
        threads = self.threads()
        bases = self.allocate_bases(arguments, threads)
        for step in self.steps:
            self.run_step(step, bases, threads)
        for i, shape in self._positions:
            if bases[i].shape != shape and i >= len(arguments):
                bases[i].resize(shape)  # in place, since a view would own no memory
        results = [
            bases[i] if bases[i].shape == s else bases[i].reshape(s) for i, s in self._positions
        ]
        for output, parameter in self._writes if self._converted else ():
            if parameter in self._converted:
                np.copyto(arguments[parameter], results[output])
                results[output] = arguments[parameter]
        return results

    def allocate_bases(self, arguments: Sequence[NDArray], threads: int) -> list[NDArray]:
        bases = list(map(np.asarray, arguments))
        for i in self._converted:
            bases[i] = np.array(bases[i], bases[i].dtype.newbyteorder("="), order="C")
        bases += [allocate(*spec) for spec in self._new_results]
        bases += [_UNUSED] * self.memory.slots
        nbytes = self.memory.temporary_bytes + threads * self.memory.scratch_bytes
        bases.append(allocate((nbytes,), _BYTE))
        return bases

    def run_step(self, step: Segment | LibraryCall, bases: list[NDArray], threads: int) -> None:
        if isinstance(step, LibraryCall):
            self._call(step, bases)
        elif status := pool.run(threads if step.is_parallel else 1, step.table, *bases):
            self._fail(status, bases)

    def runner(self) -> Runner:
        run = self._bare_runner()
        for wrapper in self._wrappers:
            run = wrapper.around(run)
        return run

    def _bare_runner(self) -> Runner:
        """Return `run`, or something quicker for a small plan that is one native call."""
        specs, positions, first = self._new_results, self._positions, self.steps[:1]
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in specs]
        temporary_bytes = self.memory.temporary_bytes + self.memory.scratch_bytes
        shapes = [node.shape for node in self._graph.parameters] + [spec.shape for spec in specs]
        if (
            len(self.steps) != 1
            or not isinstance(first[0], Segment)
            or self._is_parallel
            or self._converted
            or any(shapes[i] != shape for i, shape in positions)
            or max([*sizes, temporary_bytes]) >= POOLED_BYTES
        ):
            return self.run
        count, outputs = len(self._graph.parameters), [i for i, _ in positions]
        table = first[0].table
        return small_runner(table, count, specs, temporary_bytes, outputs, self._fail, self.run)

    def _fail(self, status: int, bases: Sequence[NDArray]) -> NoReturn:
        graph = self._graph
        if self._keeps_arguments and sum(map(work, graph.nodes)) < _REPLAYED_WORK:
            # NumPy's own error is more exact: it has the index, or the user's own exception.
            interpret(graph.nodes, dict(zip(graph.parameters, bases)), graph.outputs)
        node = self.program.blame[status]
        assert node.op.error is not None
        error = node.op.error(*node.inputs, **node.params)
        name_the_line(error, node.origin)
        raise error

    def _array(self, node: Node, bases: list[NDArray]) -> NDArray:
        """Return the memory of a stored node, or of a view of one."""
        views = []
        while isinstance(node.op, Movement):
            views.append(node)
            node = node.inputs[0]
        if node.op is CONSTANT:
            array = self._constants[node]
        elif (buffer := self._buffer(node)).dtype is not None:
            array = bases[self._bases[buffer] - 1].reshape(node.shape)
        elif buffer in self._bases:
            array = np.ndarray(node.shape, node.dtype, bases[self._bases[buffer] - 1])
        else:
            array = np.ndarray(node.shape, node.dtype, bases[-1], buffer.offset)
        for view in reversed(views):
            array = apply(view, [array])
        return array

    def _buffer(self, node: Node) -> Buffer:
        return self.memory.buffers[self._places[node].storage]

    def _call(self, call: LibraryCall, bases: list[NDArray]) -> None:
        slots = [self._bases[self._buffer(result)] - 1 for result in call.results]
        for slot in slots:
            bases[slot] = _UNUSED  # frees a dead result before the next is made
        operands = [self._array(x, bases) for x in call.node.inputs]
        value = self._calls[call.node](operands)
        taken = set()
        for result, slot in zip(call.results, slots):
            is_picked = isinstance(call.node.op, MultiOp)
            array = np.asarray(value[result.params["index"]] if is_picked else value, result.dtype)
            # Every operand is a view, so an array that is none is new.
            is_new = not isinstance(array.base, np.ndarray) and id(array) not in taken
            taken.add(id(array))
            if is_new and array.flags.carray and array.shape == result.shape:
                bases[slot] = array
            else:
                bases[slot] = allocate(*result.spec)
                bases[slot][...] = array

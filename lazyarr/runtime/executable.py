"""A compiled plan or routine: allocates its memory, runs its steps, and deals with failure."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from lazyarr.cpu import journal
from lazyarr.cpu.kernel_tables import KernelTables, Segment, number_bases
from lazyarr.cpu.threads import pool, usable_cpus
from lazyarr.cpu.words import TableSymbols
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.facts import work
from lazyarr.ir.interpret import Prepare, Runner, interpret
from lazyarr.ir.node import Spec
from lazyarr.ir.trace import name_the_line
from lazyarr.ops.resizing import Resize, Resizing, unchanged
from lazyarr.runtime.allocator import POOLED_BYTES, allocate, allocate_zeros, too_large
from lazyarr.runtime.blas import limited_blas
from lazyarr.runtime.copies import original_of, store_changes, working_copy
from lazyarr.runtime.plan_calls import UNUSED, PlanCalls
from lazyarr.runtime.settings import current
from lazyarr.runtime.signals import pass_interruption
from lazyarr.runtime.small_runs import small_runner
from lazyarr.runtime.stops import Observer, Stopped
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.job import Layout
from lazyarr.schedule.journaling import Journaling, may_run_long
from lazyarr.schedule.plan import UNINTERRUPTED_WORK, Plan
from lazyarr.schedule.tiling import Kernel
from lazyarr.schedule.transposition import Transposition

if TYPE_CHECKING:  # a program with no loop need not wait for the loop compiler
    from lazyarr.routine.steps import Routine
    from lazyarr.runtime.routine_calls import RoutineCalls

_BYTE = np.dtype(np.uint8)
_REPLAYED_WORK = 1 << 24
_TINY_WORK = 20_000
_ANY_BLAS = contextlib.nullcontext()


class Executable:
    """Its `bases` are the arguments, the new results, the slots for library calls' results, and
    the workspace. A routine is a single step."""

    def __init__(self, plan: Plan | Routine, prepare: Prepare) -> None:
        self.job = job = plan.job
        self._resized: Resize = unchanged
        """Gives the nodes and records of the plan the lengths that this runs with."""
        self._converted = [i for i, layout in enumerate(job.layouts) if layout == Layout(None)]
        self._copied_back = [pair for pair in job.writes if pair[1] in self._converted]
        self.steps: list[Segment | NumpyStep] = []
        self._block: NDArray | None = None
        """The tables that hold lengths, which others point into."""
        self.routine: RoutineCalls | None = None
        self.is_long = False
        """Whether it must be `observed`, since it may run for more than a moment."""
        self._transposition: Transposition | None = None
        self._journaling = Journaling()
        self._zeroed: set[int] = set()
        """Which of the new results, and then the workspace, must start as zeros."""
        self._slots, self._calls_blas, self._keeps_arguments = 0, False, False
        if isinstance(plan, Plan):
            self._load_plan(plan, prepare)
        else:
            self._load_routine(plan, prepare)
        segments = [step for step in self.steps if isinstance(step, Segment)]
        self._calls_blas |= any(segment.calls_blas for segment in segments)
        self._is_parallel = any(segment.is_parallel for segment in segments)
        self.is_atomic = len(self.steps) == len(segments) == 1 and not self._converted
        """Whether it is one native call, so that no signal handler can find it half done."""
        self.is_atomic &= not (self._journaling or self.is_long)
        self._is_small = self._allocates_little()
        self.is_tiny = self._is_small and not self._transposition and segments[0].work < _TINY_WORK
        """Whether it is over in microseconds, and no handler runs before `runner()` returns."""

    def _load_plan(self, plan: Plan, prepare: Prepare) -> None:
        memory, bases = plan.memory, number_bases(plan)
        _refuse_vast([buffer.nbytes for buffer in memory.buffers.values()])
        results = [memory.buffers[storage] for _, storage in plan.results]
        self._new_results = [x.spec for x, b in zip(plan.outputs, results) if b.dtype is None]
        self._positions = [(bases[b] - 1, node.shape) for b, node in zip(results, plan.outputs)]
        self._workspace, self._slots = (memory.temporary_bytes, memory.scratch_bytes), memory.slots
        self._transposition, self._journaling = plan.transposition, plan.journaling
        self._keeps_arguments = not plan.donated and plan.job.copies_back
        everything = plan.steps + plan.copies_back
        kernels = [step for step in everything if isinstance(step, Kernel)]
        self.program = KernelTables(kernels, memory, bases, plan.journaling.by_store)
        self._blame, self._calls = self.program.blame, PlanCalls(plan, bases, prepare)
        for is_kernel, run in itertools.groupby(everything, lambda step: isinstance(step, Kernel)):
            steps: list[Any] = list(run)
            self.steps += self.program.segments(steps, UNINTERRUPTED_WORK) if is_kernel else steps
        final = plan.journaling.final.union(plan.copies_back)
        are_final = (isinstance(x, Segment) and not final.isdisjoint(x.kernels) for x in self.steps)
        self._stoppable = sum(1 for _ in itertools.takewhile(operator.not_, are_final))
        """How many of its first steps can be undone."""
        self.is_long = (plan.job.is_resumable or bool(plan.job.writes)) and may_run_long(plan.steps)

    def _load_routine(self, routine: Routine, prepare: Prepare) -> None:
        from lazyarr.routine.work import is_brief, is_long, unwatched_work
        from lazyarr.runtime.routine_calls import RoutineCalls

        outputs, count = routine.job.graph.outputs, len(routine.arguments)
        new = [x for x, slot in zip(outputs, routine.results) if slot.argument is None]
        _refuse_vast([node.nbytes for node in new])
        self.routine = RoutineCalls(routine, prepare)
        table, tables, _ = self.routine.native
        following = itertools.count(count)
        self._new_results = [node.spec for node in new]
        self._positions = [
            (next(following) if slot.argument is None else slot.argument, node.shape)
            for slot, node in zip(routine.results, outputs)
        ]
        self._workspace = tables.workspace.nbytes + tables.scratch_bytes, tables.thread_bytes
        zeroed = [x.is_zeroed and not x.is_swapped for x in routine.results if x.argument is None]
        self._zeroed = {i for i, flag in enumerate([*zeroed, tables.needs_zeros]) if flag}
        self._blame, self._calls_blas = tables.blame, tables.calls_blas
        self.is_long = routine.job.is_resumable and (is_long(routine) or bool(tables.python_calls))
        is_parallel = tables.is_parallel and not is_brief(routine)
        work = unwatched_work(routine.body, routine.ranges)
        self.steps = [Segment(table, 0, is_parallel, work, [])]

    def resizer(self, symbols: TableSymbols) -> Callable[[Sequence[int]], Executable]:
        """Return what makes, for some values of the job's symbols, a copy that can run."""
        shapes = tuple([spec.shape for spec in self._new_results])
        fill = symbols.filler((shapes, tuple(self._positions), self._workspace))

        def resized(lengths: Sequence[int]) -> Executable:
            new = object.__new__(Executable)  # `copy.copy` takes several times as long
            new.__dict__.update(self.__dict__)
            block, (shapes, new._positions, new._workspace) = fill(lengths)
            new._new_results = [Spec(x, old.dtype) for x, old in zip(shapes, self._new_results)]
            new.steps = [
                Segment(block[x.table], *x[1:])
                if isinstance(x, Segment) and isinstance(x.table, slice)
                else x
                for x in self.steps
            ]
            new._resized = lambda value: Resizing(symbols, (0, *lengths))(value)
            new._block = block
            return new

        return resized

    def threads(self) -> int:
        return (current.settings.threads or usable_cpus()) if self._is_parallel else 1

    def workspace_bytes(self, threads: int) -> int:
        return self._workspace[0] + threads * self._workspace[1]

    def allocate_bases(self, arguments: Sequence[NDArray], threads: int) -> list[NDArray]:
        bases = list(map(np.asarray, arguments))
        for i in self._converted:
            if any(i == written for _, written in self._copied_back):
                bases[i] = working_copy(bases[i])
            else:
                bases[i] = np.array(bases[i], bases[i].dtype.newbyteorder("="), order="C")
        specs = [*self._new_results, ((self.workspace_bytes(threads),), _BYTE)]
        *results, workspace = (
            (allocate_zeros if i in self._zeroed else allocate)(*x) for i, x in enumerate(specs)
        )
        return [*bases, *results, *[UNUSED] * self._slots, workspace]

    def run(self, *arguments: NDArray, observer: Observer | None = None) -> list[NDArray]:
        threads = self.threads()
        bases = self.allocate_bases(arguments, threads)
        if self.routine is not None:
            self._run_routine(self.routine, bases, threads, observer)
        else:
            self._run_plan(bases, threads, observer)
        for i, shape in self._positions:
            if bases[i].shape != shape and i >= len(arguments):
                bases[i].resize(shape)  # in place, since a view would own no memory
        results = [
            bases[i] if bases[i].shape == s else bases[i].reshape(s) for i, s in self._positions
        ]
        for output, parameter in self._copied_back:
            store_changes(original_of(bases[parameter]), arguments[parameter], results[output])
            results[output] = arguments[parameter]
        return results

    def _run_plan(self, bases: list[NDArray], threads: int, observer: Observer | None) -> None:
        saved = journal.Journal() if self._journaling else None
        if saved is not None:
            for buffer in self._journaling.ahead:
                assert buffer.parameter is not None
                saved.save(bases[buffer.parameter])
            bases.append(saved.control)
        try:
            for position, step in enumerate(self.steps):
                if observer is not None and self.is_long:
                    observer.can_stop = (lambda: True) if position < self._stoppable else None
                self.run_step(step, bases, threads)
        except BaseException as error:
            if saved is not None:
                saved.close(undo=True)
            self._stop(error, bases)
        finally:
            if observer is not None:
                observer.can_stop = None
        if saved is not None:
            saved.close(undo=False)

    def run_step(self, step: Segment | NumpyStep, bases: list[NDArray], threads: int) -> None:
        if isinstance(step, NumpyStep):
            self._calls.run(step, bases, self._resized)
            return
        with limited_blas(1) if step.calls_blas else _ANY_BLAS:
            status = pool.run(threads if step.is_parallel else 1, step.table, *bases)
        if status:
            raise self._error(status, bases)

    def _run_routine(
        self, routine: RoutineCalls, bases: list[NDArray], threads: int, observer: Observer | None
    ) -> None:
        if self.job.is_resumable:
            control = routine.control(bases)
            control[journal.COMMIT] = control[journal.IS_RUNNING] = 0
        if observer is not None:
            address = control.ctypes.data
            routine.observers[address] = observer, bases, self._resized
            observer.can_stop = lambda: bool(
                control[journal.IS_RUNNING] and control[journal.COMMIT] != journal.LOST
            )
        try:
            segment = self.steps[0]
            assert isinstance(segment, Segment)
            with limited_blas(1) if self._calls_blas else _ANY_BLAS:
                status = pool.run(threads, segment.table, *bases)
        except BaseException as error:
            self._stop(error, bases)
        finally:
            if observer is not None:
                observer.can_stop = None
                del routine.observers[address]
        if status:
            self._fail(status, bases)

    def observed(self, observer: Observer | None, arrays: Sequence[NDArray]) -> Sequence[NDArray]:
        if self._transposition is None:
            return self.run(*arrays, observer=observer)
        return self._transposition.around(lambda *x: self.run(*x, observer=observer))(*arrays)

    def _allocates_little(self) -> bool:
        """Return whether it is one native call that allocates little, and needs no threads."""
        specs = self._new_results
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in specs]
        shapes = [node.shape for node in self.job.graph.parameters] + [x.shape for x in specs]
        return (
            len(self.steps) == 1
            and isinstance(self.steps[0], Segment)
            and not (self._is_parallel or self._converted or self._calls_blas or self._journaling)
            and all(shapes[i] == shape for i, shape in self._positions)
            and all(size < POOLED_BYTES for size in (*sizes, self.workspace_bytes(1)))
        )

    def runner(self, *, has_stores: bool = False) -> Runner:
        """Return `run`, or something quicker. With `has_stores`, effects go with its writes."""
        run: Runner = self.run
        if self._is_small:
            segment = self.steps[0]
            assert isinstance(segment, Segment)
            run = small_runner(
                segment.table,
                len(self.job.graph.parameters),
                self._new_results,
                self.workspace_bytes(1),
                [i for i, _ in self._positions],
                self._fail,
                self.run,
                is_unbroken=has_stores and bool(self.job.writes),
            )
        return self._transposition.around(run) if self._transposition else run

    def _fail(self, status: int, bases: Sequence[NDArray]) -> NoReturn:
        try:
            self._stop(self._error(status, bases), bases)
        except Stopped as stopped:
            stopped.would_recur = status in self._blame
            raise

    def _error(self, status: int, bases: Sequence[NDArray]) -> Exception:
        graph = self._resized(self.job.graph)
        if self._keeps_arguments and sum(map(work, graph.nodes)) < _REPLAYED_WORK:
            try:  # NumPy's own error is more exact: it has the index, or the user's own exception
                interpret(graph.nodes, dict(zip(graph.parameters, bases)), graph.outputs)
            except Exception as error:
                pass_interruption(error)
                return error
        if status not in self._blame:
            return MemoryError("Unable to allocate memory for a derivative's tape or a journal")
        node = self._resized(self._blame[status])
        assert node.op.error is not None
        found = node.op.error(*node.inputs, **node.params)
        name_the_line(found, node.origin)
        return found

    def _stop(self, error: BaseException, bases: Sequence[NDArray]) -> NoReturn:
        if not self.job.is_resumable:
            raise error
        commit = self.routine.control(bases)[journal.COMMIT] if self.routine else journal.START
        if self.routine is None or commit in (journal.START, journal.LOST):
            raise Stopped(error, is_lost=commit == journal.LOST) from None
        raise Stopped(error, self.routine.checkpoint(bases, self._resized)) from None


def _refuse_vast(sizes: Sequence[int]) -> None:
    if any(size >= 1 << 56 for size in sizes):
        raise too_large(max(sizes), "one array")

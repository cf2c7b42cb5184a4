"""A compiled routine: allocates its memory, calls it, and serves its calls to Python."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from lazyarr.cpu.routine.calls import PythonCall
from lazyarr.cpu.routine.frame import OUT_OF_MEMORY
from lazyarr.cpu.routine.function import load_routine
from lazyarr.cpu.threads import pool, usable_cpus
from lazyarr.ir.dtypes import NDArray, c_strides
from lazyarr.ir.interpret import Prepare, Runner, apply
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ir.trace import name_the_line
from lazyarr.routine.steps import OutsideCall, Routine
from lazyarr.routine.work import is_brief
from lazyarr.runtime.allocator import POOLED_BYTES, allocate, too_large
from lazyarr.runtime.blas import limited_blas
from lazyarr.runtime.libraries import library_call
from lazyarr.runtime.settings import current
from lazyarr.runtime.small_runs import small_runner
from lazyarr.schedule.job import Layout

_BYTE = np.dtype(np.uint8)


class RoutineExecutable:
    def __init__(self, routine: Routine, prepare: Prepare) -> None:
        job, self.routine = routine.job, routine
        new = [x for x, slot in zip(job.graph.outputs, routine.results) if slot.argument is None]
        if (largest := max((node.nbytes for node in new), default=0)) >= 1 << 56:
            raise too_large(largest, "one array")
        self.native = load_routine(routine, functools.partial(_python_call, prepare))
        self._new_results = [node.spec for node in new]
        self._converted = [i for i, layout in enumerate(job.layouts) if layout == Layout(None)]
        self._copied_back = [
            parameter for _, parameter in job.writes if parameter in self._converted
        ]
        self._is_parallel = self.native.tables.is_parallel and not is_brief(routine)
        following = iter(range(len(routine.arguments), len(routine.arguments) + len(new)))
        self._positions = [
            next(following) if s.argument is None else s.argument for s in routine.results
        ]

    def workspace_bytes(self, threads: int) -> int:
        tables = self.native.tables
        return tables.workspace.nbytes + tables.scratch_bytes + threads * tables.thread_bytes

    def run(self, *arguments: NDArray) -> list[NDArray]:
        threads = (current.settings.threads or usable_cpus()) if self._is_parallel else 1
        bases = list(map(np.asarray, arguments))
        for i in self._converted:
            bases[i] = np.array(bases[i], bases[i].dtype.newbyteorder("="), order="C")
        bases += [allocate(*spec) for spec in self._new_results]
        workspace = allocate((self.workspace_bytes(threads),), _BYTE)
        with limited_blas() if self.native.tables.calls_blas else contextlib.nullcontext():
            status = pool.run(threads, self.native.table, *bases, workspace)
        if status:
            self._fail(status)
        for i in self._copied_back:
            np.copyto(arguments[i], bases[i])
            bases[i] = arguments[i]
        return [bases[i] for i in self._positions]

    def runner(self) -> Runner:
        """Return `run`, or something quicker if it allocates little and needs no threads."""
        specs, positions, nbytes = self._new_results, self._positions, self.workspace_bytes(1)
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in specs]
        is_plain = not (self._is_parallel or self._converted or self.native.tables.calls_blas)
        if not is_plain or max([*sizes, nbytes]) >= POOLED_BYTES:
            return self.run
        table, count = self.native.table, len(self.routine.arguments)
        return small_runner(table, count, specs, nbytes, positions, self._fail, self.run)

    def _fail(self, status: int, arguments: Sequence[NDArray] = ()) -> NoReturn:
        if status == OUT_OF_MEMORY:
            raise MemoryError("Unable to allocate memory for a derivative's tape or an undo log")
        node = self.native.tables.blame[status]
        assert node.op.error is not None
        error = node.op.error(*node.inputs, **node.params)
        name_the_line(error, node.origin)
        raise error


class _AtAddress:
    """An array at an address, for `numpy.asarray`."""

    def __init__(self, address: int, node: Node, strides: Sequence[int], read_only: bool) -> None:
        self.__array_interface__ = {
            "shape": node.shape,
            "typestr": node.dtype.str,
            "strides": tuple([stride * node.dtype.itemsize for stride in strides]),
            "data": (address, read_only),
            "version": 3,
        }


def _python_call(prepare: Prepare, step: OutsideCall) -> PythonCall:
    node, is_several = step.node, isinstance(step.node.op, MultiOp)
    table = ctypes.c_size_t * (len(list(filter(None, step.operands))) + len(step.targets))
    call_it = library_call(node, functools.lru_cache(maxsize=8)(prepare))

    @functools.lru_cache(maxsize=2)  # a loop passes the same ones, or swaps between two
    def arrays_at(*words: int) -> tuple[list[NDArray], list[NDArray]]:
        addresses = iter(words)
        operands = [
            np.asarray(_AtAddress(next(addresses), x, view.strides, True)) if view else apply(x, ())
            for x, view in zip(node.inputs, step.operands)
        ]
        return operands, [
            np.asarray(_AtAddress(next(addresses), x, c_strides(x.shape), False))
            for x in step.results.values()
        ]

    def call(address: int) -> None:
        operands, targets = arrays_at(*table.from_address(address))
        value = call_it([x.view() for x in operands] if node.op.runs_users_code else operands)
        for position, target in zip(step.results, targets):
            target[...] = value[position] if is_several else value

    return call

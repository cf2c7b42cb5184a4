"""Python's side of a running routine: its library calls, its pauses and its records."""

import ctypes
import functools
import time
from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.cpu import journal
from lazyarr.cpu.routine.growing_tapes import Pool
from lazyarr.cpu.routine.handover import Callbacks
from lazyarr.cpu.routine.routine_function import load_routine
from lazyarr.ir.dtypes import NDArray, c_strides
from lazyarr.ir.interpret import Prepare, apply
from lazyarr.ir.length import Symbols
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ops.resizing import Resize, Resizing, unchanged
from lazyarr.ops.sources import CONSTANT
from lazyarr.routine.steps import OutsideCall, Routine
from lazyarr.runtime.allocator import native_pool
from lazyarr.runtime.copies import original_of, store_boxes, store_changes
from lazyarr.runtime.libraries import library_call
from lazyarr.runtime.stops import Checkpoint, Observer
from lazyarr.schedule.job import Layout

_Control = ctypes.c_int64 * journal.CONTROL_WORDS
_HURRIED_NS, _TARDY_NS = 5_000_000, 100_000_000
_MAX_SLACK = 6
"""A later loop, whose estimate is right, still pauses within a second."""


class RoutineCalls:
    """Loads a routine, and serves it."""

    def __init__(self, routine: Routine, prepare: Prepare) -> None:
        self.observers: dict[int, tuple[Observer, Sequence[NDArray], Resize]] = {}
        """For the control block of each run that has one: its observer, bases and lengths."""
        outside = functools.partial(_python_call, prepare, routine.job.symbols)
        pause = self._pause if routine.job.is_resumable else None
        self.native = load_routine(routine, Callbacks(outside, Pool(*native_pool()), pause))
        self._parameters, layouts = routine.job.graph.parameters, routine.job.layouts
        self._converted = [i for _, i in routine.job.writes if layouts[i] == Layout(None)]
        self._records = {record.number: record for record in self.native.tables.records.values()}

    def _pause(self, control: int) -> None:
        words = _Control.from_address(control)
        if last := words[journal.LAST_PAUSE]:
            since = time.monotonic_ns() - last
            pace = (since < _HURRIED_NS) + 2 * (8 * since < _HURRIED_NS) - (since > _TARDY_NS)
            words[journal.PACE] = pace
            words[journal.SLACK] = min(max(words[journal.SLACK] + pace, 0), _MAX_SLACK)
        words[journal.LAST_PAUSE] = time.monotonic_ns()
        if control in self.observers:
            observer, bases, resized = self.observers[control]
            observer.pause(functools.partial(self.checkpoint, bases, resized))

    def control(self, bases: Sequence[NDArray]) -> NDArray:
        return np.ndarray(journal.CONTROL_WORDS, np.int64, bases[-1], self.native.tables.control)

    def checkpoint(self, bases: Sequence[NDArray], resized: Resize) -> Checkpoint:
        """Return what the last commit has recorded."""
        workspace = bases[-1]
        _, commit, offsets = self._records[int(self.control(bases)[journal.COMMIT])]
        values: list[NDArray] = []
        offsets = resized(offsets)
        for node, view, offset in zip(map(resized, commit.state), commit.places, offsets):
            if node.op is CONSTANT:
                values.append(apply(node, ()))
            elif view is None:
                values.append(np.ndarray(node.shape, node.dtype, workspace, offset))
            else:
                start = int(np.ndarray((), np.uintp, workspace, offset))
                start += resized(view.offset) * node.dtype.itemsize
                strides = resized(view.strides)
                values.append(np.asarray(_AtAddress(start, node, strides, True, bases)))
        ends = offsets[len(values) :]
        marks = [workspace[start:end].tobytes() for start, end in zip(ends, ends[1:])]  # noqa: RUF007
        originals = {
            i: np.ndarray(*resized(self._parameters[i].spec), workspace, resized(offset))
            for i, offset in self.native.tables.originals.items()
        }
        originals.update((i, original_of(bases[i])) for i in self._converted)
        idle = {i: functools.partial(store_changes, x) for i, x in originals.items()}
        for i, slot in enumerate(self.native.tables.routine.arguments):
            if slot.is_copy and slot.footprint:
                idle[i] = functools.partial(store_boxes, resized(slot.footprint.boxes))
        return Checkpoint(commit.node.params["number"], values, marks, idle)


class _AtAddress:
    """An array at an address, for `numpy.asarray`."""

    def __init__(
        self,
        address: int,
        node: Node,
        strides: Sequence[int],
        read_only: bool,
        owner: object = None,
    ) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "shape": node.shape,
            "typestr": node.dtype.str,
            "strides": tuple([stride * node.dtype.itemsize for stride in strides]),
            "data": (address, read_only),
            "version": 3,
        }


def _python_call(
    prepare: Prepare, symbols: Symbols | None, step: OutsideCall
) -> Callable[[int], None]:
    is_several = isinstance(step.node.op, MultiOp)
    count = len(list(filter(None, step.operands))) + len(step.targets)
    table = ctypes.c_ssize_t * (count + len(symbols.sources if symbols else ()))
    call_it = library_call(step.node, functools.lru_cache(maxsize=8)(prepare))

    @functools.lru_cache(maxsize=2)  # a loop passes the same ones, or swaps between two
    def arrays_at(*words: int) -> tuple[Node, list[NDArray], list[NDArray]]:
        resized: Resize = Resizing(symbols, words[count:]) if symbols else unchanged
        addresses = iter(words)
        operands = [
            np.asarray(_AtAddress(next(addresses), x, resized(view.strides), True))
            if view
            else apply(x, ())
            for x, view in zip(map(resized, step.node.inputs), step.operands)
        ]
        targets = [
            np.asarray(_AtAddress(next(addresses), x, c_strides(x.shape), False))
            for x in map(resized, step.results.values())
        ]
        return resized(step.node), operands, targets

    def call(address: int) -> None:
        node, operands, targets = arrays_at(*table.from_address(address))
        given = [x.view() for x in operands] if node.op.runs_users_code else operands
        value = call_it(node, given)
        for position, target in zip(step.results, targets):
            target[...] = value[position] if is_several else value

    return call

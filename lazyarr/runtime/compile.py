"""From a job to something that runs, through the one cache of plans."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from cachetools import LRUCache

from lazyarr.cpu.host import host
from lazyarr.cpu.words import TableSymbols
from lazyarr.ir.facts import at_any_depth
from lazyarr.ir.graph import Graph
from lazyarr.ir.interpret import Runner
from lazyarr.ir.node import PICK, Node
from lazyarr.runtime.any_length import AnyLength
from lazyarr.runtime.executable import Executable
from lazyarr.runtime.float_errors import Watch, Watched, as_called
from lazyarr.runtime.interpreter import Interpreter
from lazyarr.runtime.settings import current
from lazyarr.schedule.job import Job
from lazyarr.schedule.plan import Plan, make_plan
from lazyarr.schedule.verify import verify

if TYPE_CHECKING:  # a program with no loop need not wait for the loop compiler
    from lazyarr.routine.steps import Routine

_MAX_CACHED_NODES = 200_000
_MIN_ENTRY_NODES = 400
_MAX_CACHED_CALLBACKS = 8

_T = TypeVar("_T")

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


def compile(job: Job) -> Runner:
    """Return a runner for `job` under the current settings, compiled unless they forbid it.

    The floating-point alarms of its runs are left to the caller.
    """
    if current.settings.interprets:
        return Interpreter(job, current.settings.debug_nans).runner()
    return executable_for(job).runner()


def watched(job: Job) -> Watched | Interpreter:
    """Return what runs a compiled function's job, and reports its floating-point errors."""
    if current.settings.interprets:
        return Interpreter(job, current.settings.debug_nans, as_called)
    watch = Watch(job, compile_graph, as_called)
    if isinstance(job.symbols, TableSymbols):  # no other job equals it, so it is not cached
        with without_collection():
            return Watched(AnyLength(Executable(plan_for(job), compile_graph), job.symbols), watch)
    return Watched(executable_for(job), watch)


def compile_graph(graph: Graph) -> Runner:
    """Compile a graph that a primitive holds, for arrays of any layout."""
    run = compile(Job(graph, (None,) * len(graph.parameters)))
    dtypes = [node.dtype for node in graph.parameters]
    return lambda *arrays: run(*(np.asarray(x, t, order="C") for x, t in zip(arrays, dtypes)))


def plan_for(job: Job) -> Plan | Routine:
    """Return a plan of kernels, or a routine if the job has loops, branches or effects."""
    # Rewriting may still remove a cheap branch, or expand a primitive into a loop.
    # But a branch that is not taken must not touch the arguments that it would write.
    written = {job.graph.parameters[i].spec for _, i in job.writes}
    must_branch = any(
        x.op is PICK and x.inputs[0].op.sequential and x.spec in written for x in job.graph.nodes
    )
    if not must_branch and not any(x.op.sequential and not x.op.expand for x in job.graph.nodes):
        plan = _kernels_for(job, wrapped=True)
        if not any(node.op.sequential for node in plan.nodes):
            return plan
    return routine_for(job)


def routine_for(job: Job) -> Routine:
    from lazyarr.routine.assemble import make_routine

    return make_routine(job, _kernels_for, host().vector_bytes, rewrites=current.settings.rewrites)


def _kernels_for(job: Job, *, wrapped: bool = False) -> Plan:
    plan = make_plan(job, host(), rewrites=current.settings.rewrites, wrapped=wrapped)
    if current.settings.debug:
        verify(plan)
    return plan


class GraphCache(Generic[_T]):
    """Keeps many graphs, but few with a callback, whose closure may hold any amount of memory."""

    def __init__(self) -> None:
        self._plain = LRUCache[Hashable, tuple[_T, int]](_MAX_CACHED_NODES, lambda item: item[1])
        self._calling = LRUCache[Hashable, tuple[_T, int]](_MAX_CACHED_CALLBACKS)

    def get(self, key: Hashable) -> _T | None:
        with _lock:
            item = self._plain.get(key) or self._calling.get(key)
        return None if item is None else item[0]

    def add(self, key: Hashable, value: _T, nodes: Sequence[Node]) -> None:
        weight = min(max(len(nodes), _MIN_ENTRY_NODES), _MAX_CACHED_NODES)
        calls_back = any(node.op.runs_users_code for node in at_any_depth(nodes))
        with _lock:
            (self._calling if calls_back else self._plain)[key] = value, weight


_executables: GraphCache[Executable] = GraphCache()


@contextmanager
def without_collection() -> Iterator[None]:
    """Tracing and planning make many objects that stay alive: searching them wastes a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def executable_for(job: Job) -> Executable:
    key = job, current.settings.debug, current.settings.rewrites
    executable = _executables.get(key)
    if executable is None:
        with without_collection():
            executable = Executable(plan_for(job), compile_graph)
        _executables.add(key, executable, job.graph.nodes)
    return executable

"""From a graph to something that runs: the choice of back end, and the cache of plans."""

import gc
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from lazyarr.cpu.llvm.toolchain import host
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import Graph, parameter, structure, substitute
from lazyarr.ir.interpret import interpret
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.callback import CALLBACK
from lazyarr.ops.estimates import is_library_call, work
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import CONSTANT
from lazyarr.runtime.executable import Executable, Runner
from lazyarr.runtime.settings import current
from lazyarr.schedule.job import Job, layout_of
from lazyarr.schedule.plan import Plan, make_plan
from lazyarr.schedule.verify import verify

# In elements passed over by NumPy, which take about a nanosecond each.
_CALL_OVERHEAD = 5_000
_QUICK = 100_000
_COMPILE_AT_ONCE = 2_000_000
_COMPILE_TIME = 100_000_000
_COMPILE_TIME_PER_NODE = 500_000

_MAX_CACHED_NODES = 200_000
_MIN_ENTRY_NODES = 400
_MAX_CACHED_CALLBACKS = 8

_T = TypeVar("_T")

graph_lock = threading.RLock()
"""Held to read or change pending nodes, which threads may share, and the cache of plans."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=graph_lock.acquire,
        after_in_parent=graph_lock.release,
        after_in_child=graph_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


def prepare(job: Job) -> Runner:
    """Return a runner for `job` under the current settings, compiled unless they forbid it."""
    if current.settings.interprets:
        return _interpreter(job, current.settings.debug_nans)
    return executable_for(job).runner()


def plan_for(job: Job) -> Plan:
    settings = current.settings
    plan = make_plan(job, host().vector_bytes, rewrites=settings.rewrites)
    if settings.debug:
        verify(plan)
    return plan


class _GraphCache(Generic[_T]):
    """Keeps many graphs, but few with a callback, whose closure may hold any amount of memory."""

    def __init__(self) -> None:
        self._plain = LRUCache[Hashable, tuple[_T, int]](_MAX_CACHED_NODES, lambda item: item[1])
        self._calling = LRUCache[Hashable, tuple[_T, int]](_MAX_CACHED_CALLBACKS)

    def get(self, key: Hashable) -> _T | None:
        item = self._plain.get(key) or self._calling.get(key)
        return None if item is None else item[0]

    def add(self, key: Hashable, value: _T, nodes: Sequence[Node]) -> None:
        weight = min(max(len(nodes), _MIN_ENTRY_NODES), _MAX_CACHED_NODES)
        (self._calling if _calls_back(nodes) else self._plain)[key] = value, weight


def _calls_back(nodes: Sequence[Node]) -> bool:
    inner = (value for node in nodes for value in node.params.values() if isinstance(value, Graph))
    return any(node.op is CALLBACK for node in nodes) or any(_calls_back(g.nodes) for g in inner)


_executables = _GraphCache[Executable]()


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
    with graph_lock:
        executable = _executables.get(key)
    if executable is None:
        with without_collection():
            executable = Executable(plan_for(job))
        with graph_lock:
            _executables.add(key, executable, job.graph.nodes)
    return executable


def _interpreter(job: Job, debug_nans: bool) -> Runner:
    graph = job.graph

    def run(*arrays: NDArray) -> list[NDArray]:
        given = dict(zip(graph.parameters, arrays))
        results = interpret(graph.nodes, given, graph.outputs, debug_nans=debug_nans)
        for output, written in job.writes if job.copies_back else ():
            np.copyto(arrays[written], results[output])
            results[output] = arrays[written]
        return results

    return run


class _Key:
    """A large tuple that is hashed once."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts
        self.hash = hash(parts)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.parts == other.parts


class _Compiled(NamedTuple):
    runner: Runner
    constants: list[bytes]
    varying: list[int]
    """The constants that have changed between runs, and so are passed as arguments."""


@dataclass
class _Entry:
    """What is known about the graphs that differ only in the values of buffers and constants."""

    work: int
    """What NumPy takes over one run, but for library calls."""
    is_large: bool
    is_quick: bool
    """Whether it is soon done, and runs none of the user's code."""
    interpreted_work: int = 0
    compiled: _Compiled | None = None


_entries = _GraphCache[_Entry]()


def run_graph(graph: Graph, arrays: Sequence[NDArray]) -> Sequence[NDArray]:
    """Return the outputs of `graph` as new C-ordered arrays, on the back end that suits it."""
    with graph_lock:
        run = bind(dict(zip(graph.parameters, arrays, strict=True)), graph.nodes, graph.outputs)
    return run()


def bind(
    given: dict[Node, NDArray], nodes: Sequence[Node], outputs: Sequence[Node]
) -> Callable[[], Sequence[NDArray]]:
    """Return a function that evaluates `nodes` from the `given` leaves.

    Call this with `graph_lock` held. The function reads none of the nodes, and needs no lock.
    """
    settings = current.settings
    leaves, arrays = list(given), list(given.values())
    layouts = tuple(map(layout_of, arrays))

    def interpreted() -> Callable[[], Sequence[NDArray]]:
        run = _interpreter(Job(Graph(leaves, outputs), layouts), settings.debug_nans)
        return lambda: run(*arrays)

    if settings.interprets:
        return interpreted()
    constants = [node for node in nodes if node.op is CONSTANT]
    order = [node for node in nodes if node.op is not CONSTANT]
    first_use: dict[int, int] = {}
    twins = tuple([first_use.setdefault(id(array), i) for i, array in enumerate(arrays)])
    shape = structure(leaves + constants, order, outputs)
    key = _Key(shape, layouts, twins, settings.debug, settings.rewrites)
    entry = _entries.get(key)
    if entry is None:
        entry = _new_entry(order)
        _entries.add(key, entry, nodes)
    compiled = entry.compiled
    if compiled is None and settings.backend == "auto" and not _repays_compiling(entry, order):
        if not entry.is_quick:
            return interpreted()
        results = interpret(nodes, given, outputs)  # under the lock, to save copying the graph
        return lambda: results

    values = [node.params["value"].tobytes() for node in constants]
    varying: list[int] = []
    if compiled is not None:
        varying = compiled.varying
        if values != compiled.constants:
            changed = (i for i, (a, b) in enumerate(zip(values, compiled.constants)) if a != b)
            varying = sorted({*varying, *changed})
    arrays += [np.asarray(constants[i].params["value"]) for i in varying]
    if compiled is not None and varying == compiled.varying:
        return lambda: compiled.runner(*arrays)

    scalars = [parameter(Spec((), constants[i].dtype)) for i in varying]
    replacements = {leaf: leaves[i] for leaf, i in zip(leaves, twins) if leaf is not leaves[i]}
    for i, scalar in zip(varying, scalars):
        replacements[constants[i]] = broadcast(scalar, constants[i].shape)
    graph = Graph(leaves + scalars, substitute(outputs, replacements))
    job = Job(graph, layouts + (None,) * len(scalars))

    def compile_and_run() -> Sequence[NDArray]:
        runner = prepare(job)
        entry.compiled = _Compiled(runner, values, varying)
        return runner(*arrays)

    return compile_and_run


def _new_entry(order: Sequence[Node]) -> _Entry:
    fusible = [node for node in order if not is_library_call(node)]
    elements = sum(map(work, fusible))
    is_simple = len(fusible) == len(order) and not any(n.op.expand or n.op.fallible for n in order)
    return _Entry(
        work=elements + _CALL_OVERHEAD * len(fusible),
        is_large=elements >= _COMPILE_AT_ONCE + _CALL_OVERHEAD * len(order),
        is_quick=is_simple and elements <= _QUICK,
    )


def _repays_compiling(entry: _Entry, order: Sequence[Node]) -> bool:
    """Compile a large graph at once, and a small one when NumPy has taken as long as that would."""
    entry.interpreted_work += entry.work
    compile_time = _COMPILE_TIME + _COMPILE_TIME_PER_NODE * len(order)
    return entry.is_large or entry.interpreted_work >= compile_time

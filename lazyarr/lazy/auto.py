"""Which back end evaluates a pending graph, and which of its constants become arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from cachetools.keys import hashkey

from lazyarr.cpu.flags import alarms, take_alarms
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.errstate import Event, Modes
from lazyarr.ir.facts import is_library_call, work
from lazyarr.ir.graph import Graph, parameter, structure, substitute
from lazyarr.ir.interpret import Runner, interpret
from lazyarr.ir.node import Node, Spec
from lazyarr.ir.trace import Origin, modes_of
from lazyarr.lazy.eager import python_work
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.threshold import size_if_unrewarding, small
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import CONSTANT
from lazyarr.runtime.blas import limited_blas
from lazyarr.runtime.compile import GraphCache, compile, compile_graph
from lazyarr.runtime.float_errors import Watch, as_recorded, listen, listening_interpreter
from lazyarr.runtime.settings import current
from lazyarr.schedule.job import Job, layout_of

ALWAYS_COMPILED = 1 << 21
"""A graph that makes a value of this many elements is compiled at every evaluation."""

# In elements passed over by NumPy, which take about a nanosecond each.
_CALL_OVERHEAD = 5_000
_QUICK = 100_000
_COMPILE_AT_ONCE = 2_000_000
_PLAN_TIME_PER_NODE = 100_000
_COMPILE_TIME = 100_000_000
_COMPILE_TIME_PER_NODE = 500_000

_NODES_OF_A_LOOP = 512
_MAX_WATCHES = 8


@exact_equality
class _Specialised(NamedTuple):
    runner: Runner
    constants: list[bytes]
    varying: list[int]
    """The constants that have changed between runs, and so are passed as arguments."""
    watches: dict[tuple[tuple[Origin, Modes], ...], Watch]


@dataclass
class _Entry:
    """What is known about the graphs that differ only in the values of buffers and constants."""

    work: int
    """What NumPy takes over one run, but for library calls."""
    is_large: bool
    is_quick: bool
    """Whether it is soon done, and runs none of the user's code."""
    unrewarding_size: int
    """If NumPy is done sooner than the graph is recorded: the size that would spare it that."""
    recorded_nodes: int = 0
    interpreted_work: int = 0
    compiled: _Specialised | None = None


_entries = GraphCache[_Entry]()


def run_graph(graph: Graph, arrays: Sequence[NDArray]) -> Sequence[NDArray]:
    """Return the outputs of `graph` as new C-ordered arrays, on the back end that suits it."""
    with graph_lock:
        run = bind(dict(zip(graph.parameters, arrays, strict=True)), graph.nodes, graph.outputs)
    return run()


class _Pending:
    """A pending graph, with the key that it shares with all that differ from it only in values."""

    def __init__(
        self, given: dict[Node, NDArray], nodes: Sequence[Node], outputs: Sequence[Node]
    ) -> None:
        self.leaves, self.arrays, self.outputs = list(given), list(given.values()), outputs
        self.layouts = tuple(map(layout_of, self.arrays))
        self.constants = [node for node in nodes if node.op is CONSTANT]
        self.order = [node for node in nodes if node.op is not CONSTANT]
        self.values: list[bytes] = [node.params["value"].tobytes() for node in self.constants]
        first_use: dict[int, int] = {}
        self.twins = tuple([first_use.setdefault(id(x), i) for i, x in enumerate(self.arrays)])
        shape = structure(self.leaves + self.constants, self.order, outputs)
        settings = current.settings
        self.key = hashkey(shape, self.layouts, self.twins, settings.debug, settings.rewrites)

    def varying(self, compiled: _Specialised | None) -> list[int]:
        """Return the constants that have changed between runs, this one included."""
        if compiled is None or self.values == compiled.constants:
            return compiled.varying if compiled else []
        changed = (i for i, (a, b) in enumerate(zip(self.values, compiled.constants)) if a != b)
        return sorted({*compiled.varying, *changed})

    def arguments(self, varying: list[int]) -> list[NDArray]:
        return self.arrays + [np.asarray(self.constants[i].params["value"]) for i in varying]

    def job(self, varying: list[int]) -> Job:
        leaves, constants = self.leaves, self.constants
        scalars = [parameter(Spec((), constants[i].dtype)) for i in varying]
        replacements = {x: leaves[i] for x, i in zip(leaves, self.twins) if x is not leaves[i]}
        for i, scalar in zip(varying, scalars):
            replacements[constants[i]] = broadcast(scalar, constants[i].shape)
        graph = Graph(leaves + scalars, substitute(self.outputs, replacements))
        return Job(graph, self.layouts + (None,) * len(scalars))


def job_for(
    given: dict[Node, NDArray], nodes: Sequence[Node], outputs: Sequence[Node]
) -> tuple[Job, list[NDArray]]:
    """Return the job that `bind` would compile, and its arguments."""
    pending = _Pending(given, nodes, outputs)
    entry = _entries.get(pending.key)
    varying = pending.varying(entry.compiled if entry else None)
    return pending.job(varying), pending.arguments(varying)


def bind(
    given: dict[Node, NDArray], nodes: Sequence[Node], outputs: Sequence[Node]
) -> Callable[[], Sequence[NDArray]]:
    """Return a function that evaluates `nodes` from the `given` leaves.

    Call this with `graph_lock` held. The function needs no lock.
    """
    settings = current.settings
    if settings.interprets:
        return _interpreted(given, outputs)
    pending = _Pending(given, nodes, outputs)
    entry = _entries.get(pending.key)
    if entry is None:
        entry = _new_entry(pending.leaves, pending.order)
        _entries.add(pending.key, entry, nodes)
    elif settings.backend == "auto":
        entry.recorded_nodes += len(nodes)
        if entry.recorded_nodes >= _NODES_OF_A_LOOP:
            small.cover(entry.unrewarding_size)
    compiled = entry.compiled
    if compiled is None and settings.backend == "auto" and not _repays_compiling(entry, pending):
        if not entry.is_quick:
            return _interpreted(given, outputs)
        with limited_blas():  # under the lock, to save copying the graph
            events: dict[Event, None] = {}
            results = interpret(nodes, given, outputs, listen=listen(events))

        def reported() -> Sequence[NDArray]:
            as_recorded(events)
            return results

        return reported if events else lambda: results

    varying = pending.varying(compiled)
    arrays = pending.arguments(varying)
    if compiled is not None and varying == compiled.varying:
        return lambda: _watched(compiled, pending, arrays)
    job, values = pending.job(varying), pending.values

    def compile_and_run() -> Sequence[NDArray]:
        entry.compiled = compiled = _Specialised(compile(job), values, varying, {})
        return _watched(compiled, pending, arrays)

    return compile_and_run


def _watched(compiled: _Specialised, pending: _Pending, arrays: list[NDArray]) -> Sequence[NDArray]:
    """Run, and report floating-point errors at this graph's lines, which the plan may not have."""
    try:
        results = compiled.runner(*arrays)
        if alarms:
            lines = tuple([(node.origin, modes_of(node.origin)) for node in pending.order])
            if (watch := compiled.watches.get(lines)) is None:
                with graph_lock:
                    watch = Watch(pending.job(compiled.varying), compile_graph, as_recorded)
                if len(compiled.watches) >= _MAX_WATCHES:
                    compiled.watches.clear()
                compiled.watches[lines] = watch
            watch.settle(arrays, results)
        return results
    finally:
        if alarms:
            take_alarms()


def _interpreted(
    given: dict[Node, NDArray], outputs: Sequence[Node]
) -> Callable[[], Sequence[NDArray]]:
    graph = Graph(list(given), outputs)
    run = listening_interpreter(graph, as_recorded, debug_nans=current.settings.debug_nans)
    arrays = list(given.values())

    def limited() -> Sequence[NDArray]:
        with limited_blas():
            return run(*arrays)

    return limited


def _new_entry(leaves: Sequence[Node], order: Sequence[Node]) -> _Entry:
    fusible = [node for node in order if not is_library_call(node)]
    elements = sum(map(work, fusible))
    with_python = elements + sum(map(python_work, fusible))
    is_simple = len(fusible) == len(order) and not any(n.op.expand or n.op.fallible for n in order)
    return _Entry(
        work=with_python + _CALL_OVERHEAD * len(fusible),
        is_large=elements >= _COMPILE_AT_ONCE + _PLAN_TIME_PER_NODE * len(order)
        or any(node.size >= ALWAYS_COMPILED for node in fusible)
        or any(node.op.graphs and node.op.fallible for node in order),  # loops, of any length
        unrewarding_size=size_if_unrewarding(leaves, order),
        is_quick=is_simple and with_python <= _QUICK,
    )


def _repays_compiling(entry: _Entry, pending: _Pending) -> bool:
    """Compile a large graph at once, and a small one when NumPy has taken as long as that would."""
    entry.interpreted_work += entry.work
    compile_time = _COMPILE_TIME + _COMPILE_TIME_PER_NODE * len(pending.order)
    return entry.is_large or entry.interpreted_work >= compile_time

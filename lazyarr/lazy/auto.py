"""Which back end evaluates a pending graph, and which of its constants become arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.facts import is_library_call, work
from lazyarr.ir.graph import Graph, parameter, structure, substitute
from lazyarr.ir.interpret import Runner, interpret
from lazyarr.ir.node import Node, Spec
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import CONSTANT
from lazyarr.runtime.compile import GraphCache, compile, job_interpreter
from lazyarr.runtime.settings import current
from lazyarr.schedule.job import Job, layout_of

# In elements passed over by NumPy, which take about a nanosecond each.
_CALL_OVERHEAD = 5_000
_QUICK = 100_000
_COMPILE_AT_ONCE = 2_000_000
_COMPILE_TIME = 100_000_000
_COMPILE_TIME_PER_NODE = 500_000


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


_entries = GraphCache[_Entry]()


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
        run = job_interpreter(Job(Graph(leaves, outputs), layouts), settings.debug_nans)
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
        runner = compile(job)
        entry.compiled = _Compiled(runner, values, varying)
        return runner(*arrays)

    return compile_and_run


def _new_entry(order: Sequence[Node]) -> _Entry:
    fusible = [node for node in order if not is_library_call(node)]
    elements = sum(map(work, fusible))
    is_simple = len(fusible) == len(order) and not any(n.op.expand or n.op.fallible for n in order)
    return _Entry(
        work=elements + _CALL_OVERHEAD * len(fusible),
        is_large=elements >= _COMPILE_AT_ONCE + _CALL_OVERHEAD * len(order)
        or any(node.op.graphs and node.op.fallible for node in order),  # loops, of any length
        is_quick=is_simple and elements <= _QUICK,
    )


def _repays_compiling(entry: _Entry, order: Sequence[Node]) -> bool:
    """Compile a large graph at once, and a small one when NumPy has taken as long as that would."""
    entry.interpreted_work += entry.work
    compile_time = _COMPILE_TIME + _COMPILE_TIME_PER_NODE * len(order)
    return entry.is_large or entry.interpreted_work >= compile_time

"""When a pending graph is evaluated although nobody has asked for its value."""

import collections
import itertools
import threading
import weakref
from collections.abc import Hashable

from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node
from lazyarr.lazy.evaluate import materialise
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import BYTES_PER_TICK, is_held, ledger_of, memory_beneath
from lazyarr.ops.sources import external_among
from lazyarr.runtime.signals import pass_interruption

MAX_NODES = 2048
"""A longer graph is flushed, after at most as many nodes again."""
MAX_PINNED_BYTES = MAX_NODES * BYTES_PER_TICK
_MAX_PINNED_ARRAYS = 8
_LANDMARK_LENGTH = 256
_MAX_SMALL_RESULT = 1 << 16
_SMALL_RESULTS_PER_CHECK = 16


class _Thread(threading.local):
    def __init__(self) -> None:
        self.recent = collections.deque[Hashable](maxlen=2 * _LANDMARK_LENGTH)
        """The line and primitive of each of the newest operations since the last flush."""
        self.landmark: list[Hashable] = []
        """The same for the operations that led up to that flush, newest first."""
        self.small_results: list[weakref.ref[Node]] = []
        """The newest results that are far smaller than the arrays that they pin."""


_thread = _Thread()


def note(node: Node) -> None:
    """Hear that an array has a new pending value, outside any trace, and flush if it is time."""
    ledger = ledger_of(node)
    _thread.recent.append((node.origin, node.op))
    if ledger.load > MAX_NODES and (ledger.load > 2 * MAX_NODES or _is_at_landmark()):
        _flush_if_heavy(node)
    elif ledger.largest >= 2 * node.nbytes and node.size <= _MAX_SMALL_RESULT:
        _watch_small_result(node)


def _is_at_landmark() -> bool:
    """Return whether the program is where it was at the last flush.

    A loop that is always cut at one place gives equal graphs, which share one plan.
    """
    landmark, recent = _thread.landmark, _thread.recent
    if landmark and landmark[0] != recent[-1]:
        return False
    return all(a == b for a, b in zip(landmark, reversed(recent)))


def memory_budget(largest: int) -> int:
    """Return the bytes that a graph may pin, or be stored in, given those of its largest buffer."""
    return max(MAX_PINNED_BYTES, _MAX_PINNED_ARRAYS * largest)


def _flush_if_heavy(root: Node) -> None:
    """Measure the graph of `root`, whose load is only a bound, and flush it if need be."""
    with graph_lock:
        nodes = toposort([root])
        pinned, largest = memory_beneath(nodes)
        budget = memory_budget(largest)
        is_heavy = len(nodes) > MAX_NODES or pinned > budget
        # A huge intermediate, such as all pairs of two vectors, is about to be reduced.
        if not is_heavy or root.nbytes > budget or external_among(nodes):
            load = min(len(nodes) + pinned // BYTES_PER_TICK, MAX_NODES // 2)
            for node in nodes:
                if node.inputs:
                    ledger_of(node).cap(load)
            return
    # The older half may be the program's start, which does not come again.
    recent = _thread.recent
    _thread.landmark = list(itertools.islice(reversed(recent), len(recent) // 2))
    recent.clear()
    materialise([root], is_flush=True)


def _pending_small_results() -> list[Node]:
    nodes = (ref() for ref in _thread.small_results)
    return [node for node in nodes if node is not None and node.inputs and is_held(node)]


def _watch_small_result(node: Node) -> None:
    """Note a reduction or a part, and flush the newest ones if together they pin many arrays.

    A loop that appends its loss to a list would otherwise keep the state of every step.
    """
    watched = _thread.small_results
    watched.append(weakref.ref(node))
    if len(watched) < 2 * _SMALL_RESULTS_PER_CHECK:
        return
    with graph_lock:
        held = _pending_small_results()
        watched.clear()
        if len(held) < _SMALL_RESULTS_PER_CHECK:
            watched.extend(map(weakref.ref, held))
            return
        pinned, largest = memory_beneath(toposort(held))
    if pinned > _MAX_PINNED_ARRAYS * max(largest, BYTES_PER_TICK, sum(x.nbytes for x in held)):
        flush_quietly(held)


def flush_small_readers(source: Node) -> None:
    """Evaluate the newest small results that read `source`, so that it may be overwritten."""

    def reads(result: Node) -> bool:
        return source in toposort([result], stop=lambda node: node.serial <= source.serial)

    with graph_lock:
        readers = list(filter(reads, _pending_small_results()))
    flush_quietly(readers)


def flush_quietly(roots: list[Node]) -> None:
    """Evaluate `roots`, unless Dask would have to, or that fails."""
    with graph_lock:
        if not roots or external_among(toposort(roots)):
            return
    try:
        materialise(roots)
    except Exception as error:  # it is raised again for whoever reads that value
        pass_interruption(error)

"""Lazy writes to memory that is shared with NumPy, which its pending readers must not see."""

from collections.abc import Callable

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node
from lazyarr.lazy.borrowed import is_borrowed, readers
from lazyarr.lazy.checksum import distinct
from lazyarr.lazy.flush import flush_quietly, memory_budget
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import holder_of
from lazyarr.ops.sources import BUFFER, External


def _read_sources(memory: NDArray, own: Node) -> list[Node]:
    """Return the sources with pending readers that may overlap `memory`, which `own` shows."""
    if not readers.has_all_sources:
        readers.has_all_sources = True
        readers.sources.update(filter(is_borrowed, toposort(readers.results())))
    found = [own] if own.users and is_borrowed(own) else []
    for source in list(readers.sources) if readers.sources else ():
        if not source.users or not is_borrowed(source):
            readers.sources.discard(source)
        elif source is not own and np.may_share_memory(source.params["value"], memory):
            found.append(source)
    return found


def may_write_now(memory: NDArray, own: Node) -> bool:
    """Return whether `memory` has no pending reader. Hold `graph_lock` until it is written."""
    if _read_sources(memory, own):
        return False
    readers.writes += 1
    return True


def write_after_readers(memory: NDArray, own: Node, write: Callable[[], None]) -> None:
    """Call `write`, which changes `memory`, once nothing pending reads that."""
    with graph_lock:
        results = _results_that_can_run(_read_sources(memory, own))
    flush_quietly(results)
    del results
    with graph_lock:
        for source in _read_sources(memory, own):
            _move_to_copy(source)
        readers.writes += 1
        write()


def _results_that_can_run(sources: list[Node]) -> list[Node]:
    """Return the values of arrays that depend on `sources`, and may be evaluated unasked."""
    if not sources:
        return []
    pending = readers.results()
    affected, waiting = set(sources), set[Node]()
    for node in toposort(pending):
        if not affected.isdisjoint(node.inputs):
            affected.add(node)
        must_wait = node.trace or node.op.runs_users_code or isinstance(node.op, External)
        if must_wait or not waiting.isdisjoint(node.inputs):
            waiting.add(node)
    budget = memory_budget(max(source.nbytes for source in sources))
    chosen = (x for x in pending if x in affected and x not in waiting and x.nbytes <= budget)
    return sorted(chosen, key=lambda node: node.serial)


def _move_to_copy(source: Node) -> None:
    """Keep the old values for readers that cannot run now, such as a callback or one that fails."""
    memory = source.params["value"]
    if (cell := holder_of(source)) is not None:
        cell.borrow(memory)
    copy = np.array(distinct(memory))
    old = copy if copy.shape == memory.shape else np.broadcast_to(copy, memory.shape)
    source.redefine(BUFFER, {"value": old, "borrowed": False})

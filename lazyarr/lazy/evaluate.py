"""Evaluation of pending graphs, and the choice of which values to keep.

A kept node turns into a buffer, in place, so that everything recorded from it reads the stored
value and the graph beneath it is freed.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.facts import is_reproducible
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import BYTES_PER_TICK, NEVER, PICK, MultiOp, Node, now
from lazyarr.lazy.auto import bind
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Movement
from lazyarr.ops.sources import BUFFER, external_among

MAX_LOAD = 4096
"""A pending graph is measured once it may have this many nodes, or pin this many ticks."""
_MAX_PINNED_BYTES = MAX_LOAD * BYTES_PER_TICK // 2
_SMALL_ELEMENTS = 1 << 21
"""A larger value need not be stored to keep its bits: "auto" compiles it at every evaluation."""
_MAX_GATHERED_ELEMENTS = 1 << 20
"""A larger value that Dask evaluates stays in chunks."""
_MAX_SUMMARY_ELEMENTS = 1 << 16
_SUMMARIES_PER_CHECK = 16


def is_held(node: Node) -> bool:
    """Return whether `node` is the current value of one of the user's arrays."""
    cell = node.holder() if type(node.holder) is weakref.ref else None
    return cell is not None and cell.node is node


def evaluate(roots: Sequence[Node]) -> list[NDArray]:
    """Return the values of the distinct `roots` as new C-ordered arrays, which the caller owns."""
    return _run(roots, keep_roots=False)


def settle(roots: Sequence[Node]) -> None:
    """Turn each of `roots` into a buffer."""
    pending = [root for root in dict.fromkeys(roots) if root.op is not BUFFER]
    if pending:
        _run(pending, keep_roots=True)


def _run(roots: Sequence[Node], *, keep_roots: bool) -> list[NDArray]:
    with graph_lock:
        nodes = toposort(roots)
        kept = _worth_keeping(nodes, roots)
        if external := external_among(nodes):
            kept = {node: None for node in kept if node.size <= _MAX_GATHERED_ELEMENTS}
        if keep_roots:
            kept.update(dict.fromkeys(roots))
        outputs = list(dict.fromkeys([*roots, *kept]))
        if any(node.op is PICK for node in kept):
            nodes = toposort(outputs)
        run: Callable[[], Sequence[NDArray]]
        if external:
            run = functools.partial(external.evaluate, outputs)
        else:
            given = {node: node.params["value"] for node in nodes if node.op is BUFFER}
            run = bind(given, [node for node in nodes if node.op is not BUFFER], outputs)
    values = dict(zip(outputs, run()))
    with graph_lock:
        for node in kept:
            _become_buffer(node, values[node])
    if keep_roots:
        return []
    return [values[root].copy() if root in kept else values[root] for root in roots]


def _worth_keeping(nodes: list[Node], roots: Sequence[Node]) -> dict[Node, None]:
    """Choose the nodes to store, among those that something outside this graph can read again.

    Such a node is stored when it is met a second time, so that none is evaluated more than
    twice. It is stored at once if a second evaluation could give other bits, if it repeats work
    on a value that is no longer held, or if it looks like the next state of a loop, unless it is
    far larger than the data that it is made from.
    """
    uses = dict.fromkeys(nodes, 0)
    inexact: set[Node] = set()
    repeating: set[Node] = set()
    stored_specs = set()
    modest = _SMALL_ELEMENTS
    for node in nodes:
        if node.op is BUFFER:
            modest = max(modest, node.size)
            if not node.params["borrowed"]:
                stored_specs.add((node.shape, node.dtype))
        for source in node.inputs:
            uses[source] += 1

    kept: dict[Node, None] = {}
    root_set = set(roots)
    shared = {
        node
        for node, count in uses.items()
        if node.inputs and (node.users > count or (node not in root_set and is_held(node)))
    }
    if not shared:
        return kept
    views = set()
    for node in nodes:
        if not node.inputs:
            views.add(node)
            continue
        if not (inexact.isdisjoint(node.inputs) and is_reproducible(node)):
            inexact.add(node)
        if node.seen:
            modest = max(modest, node.size)
        if node.seen or not repeating.isdisjoint(node.inputs):
            repeating.add(node)
        if isinstance(node.op, MultiOp):
            kept.update((pick, None) for pick in node.picks() if pick not in uses)
            continue
        if isinstance(node.op, Movement) and node.inputs[0] in views:
            views.add(node)
        elif node in shared:
            eager = node in inexact or node in repeating or (node.shape, node.dtype) in stored_specs
            if node.seen or (eager and node.size <= modest):
                kept[node] = None
                views.add(node)
                inexact.discard(node)
                repeating.discard(node)
            else:
                node.seen = True
                if node in inexact:
                    kept.update(_reorderable(node, modest))
    return kept


def _reorderable(root: Node, modest: int) -> dict[Node, None]:
    """Return the sums beneath `root`. With those stored, one back end gives it the same bits."""
    return {
        node: None
        for node in toposort([root])
        if not isinstance(node.op, Elementwise | MultiOp)
        and not is_reproducible(node)
        and node.size <= modest
    }


def _become_buffer(node: Node, value: NDArray) -> None:
    if node.op is BUFFER:  # another thread was quicker
        return
    inputs = node.inputs
    node.params = {"value": value, "borrowed": False}
    node.op, node.inputs = BUFFER, ()
    node.load, node.since = value.nbytes // BYTES_PER_TICK, NEVER
    for source in inputs:
        source.users -= 1


def _memory_beneath(nodes: list[Node]) -> tuple[int, int]:
    """Return the bytes that only pending work keeps alive, and those of the largest buffer."""
    buffers = [node for node in nodes if node.op is BUFFER]
    pinned = sum(node.nbytes for node in buffers if not is_held(node))
    return pinned, max((node.nbytes for node in buffers), default=0)


def relieve(root: Node) -> None:
    """Evaluate `root`, whose `load` is high, if its graph really is long or pins much memory."""
    with graph_lock:
        nodes = toposort([root])
        pinned, largest = _memory_beneath(nodes)
        heavy = len(nodes) > MAX_LOAD // 2 or pinned > max(_MAX_PINNED_BYTES, 8 * largest)
        # A huge intermediate, such as all pairs of two vectors, is about to be reduced.
        affordable = root.nbytes <= max(_MAX_PINNED_BYTES, 8 * largest)
        if not (heavy and affordable) or external_among(nodes):
            load = min(len(nodes) + pinned // BYTES_PER_TICK, MAX_LOAD // 2)
            for node in nodes:
                if node.inputs:
                    node.load, node.since = min(node.load, load), now() - load
            return
    settle([root])


_summaries: list[weakref.ref[Node]] = []
"""The newest small results that may be made from far larger arrays, which they pin."""


def _pending_summaries() -> list[Node]:
    return [n for ref in _summaries if (n := ref()) is not None and n.inputs and is_held(n)]


def watch_summary(node: Node) -> None:
    """Note a reduction or a part, and evaluate the newest ones if together they pin many arrays.

    A loop that appends its loss to a list would otherwise keep the state of every step.
    """
    if node.size > _MAX_SUMMARY_ELEMENTS or node.trace is not None:
        return
    _summaries.append(weakref.ref(node))
    if len(_summaries) < 2 * _SUMMARIES_PER_CHECK:
        return
    with graph_lock:
        held = _pending_summaries()
        _summaries.clear()
        if len(held) < _SUMMARIES_PER_CHECK:
            _summaries.extend(map(weakref.ref, held))
            return
        pinned, largest = _memory_beneath(toposort(held))
    if pinned > 8 * max(largest, BYTES_PER_TICK, sum(summary.nbytes for summary in held)):
        _settle_unasked(held)


def settle_summaries_of(source: Node) -> None:
    """Evaluate the newest summaries that read `source`, so that it may be overwritten."""

    def reads(summary: Node) -> bool:
        return source in toposort([summary], stop=lambda node: node.serial <= source.serial)

    with graph_lock:
        readers = list(filter(reads, _pending_summaries()))
    _settle_unasked(readers)


def _settle_unasked(roots: list[Node]) -> None:
    with graph_lock:
        if external_among(toposort(roots)):
            return
    with contextlib.suppress(Exception):  # it is raised again for whoever reads that value
        settle(roots)

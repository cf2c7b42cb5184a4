"""Pending readers of borrowed memory, which NumPy may change before they run.

A reader is stamped with a checksum of what it reads, and its evaluation compares that. A lazy write
to such memory first has its readers run, by `write_through.py`.
"""

import contextlib
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ir.trace import format_origin
from lazyarr.lazy.checksum import checksum, distinct, memory_order, statement
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import holder_of, ledger_of
from lazyarr.ops.movement import PERMUTE, RESHAPE, SLICE, Movement, viewed
from lazyarr.ops.sources import BUFFER
from lazyarr.runtime import allocator
from lazyarr.runtime.settings import current

_MIN_CELLS = 1024


@exact_equality
class _Stamp(NamedTuple):
    source: Node
    movements: Sequence[Node]
    """From `source` to the part that is read."""
    axes: list[int]
    checksum: int


class _Readers:
    """All that is pending on borrowed memory. It changes under `graph_lock`."""

    def __init__(self) -> None:
        self.sources = weakref.WeakSet[Node]()
        self.has_all_sources = True
        """Under `trust_inputs`, they are not looked for until a write needs them."""
        self.cells: list[weakref.ref[Any]] = []
        """The cells that may have such a value. Most are soon gone, so a list is quickest."""
        self.most_cells = _MIN_CELLS
        self.writes = 0
        """How many lazy writes have gone to borrowed memory."""

    def results(self) -> list[Node]:
        """Return the pending values of arrays, and forget the cells that have none."""
        count = len(self.cells)
        cells = dict.fromkeys(filter(None, [ref() for ref in self.cells[:count]]))
        found = {node: cell for cell in cells if (node := cell.pending) and node.ledger.borrows}
        self.cells[:count] = map(weakref.ref, found.values())  # other threads only append
        self.most_cells = _MIN_CELLS + 2 * len(found)
        return list(found)


class _Tracing(threading.local):
    stamped: "weakref.WeakSet[Node] | None" = None


readers, _tracing = _Readers(), _Tracing()


def is_borrowed(node: Node) -> bool:
    return node.op is BUFFER and bool(node.params["borrowed"])


def watch(root: Node) -> None:
    """Stamp the new readers beneath `root`, an array's value that depends on borrowed memory."""
    readers.cells.append(root.ledger.holder)
    if len(readers.cells) > readers.most_cells:
        with graph_lock:
            readers.results()
    if not root.ledger.is_new:
        return
    if current.settings.trust_inputs:
        readers.has_all_sources = False
        return
    with graph_lock:
        new = [root]
        for node in new:
            if not (node.ledger.is_new and node.inputs):
                continue
            # A movement comes here only as the root. Otherwise its reader has the stamp.
            for view in (node,) if isinstance(node.op, Movement) else dict.fromkeys(node.inputs):
                if view.ledger.is_new:
                    source = viewed(view)
                    if is_borrowed(source):
                        _stamp(node, source, view)
                    else:
                        new.append(source)
            node.ledger.is_new = False


def _movements(node: Node) -> list[Node]:
    """Return the movements that lead to `node` from what it is a view of."""
    chain = []
    while isinstance(node.op, Movement):
        chain.append(node)
        node = node.inputs[0]
    return chain[::-1]


def _stamp(reader: Node, source: Node, view: Node) -> None:
    readers.sources.add(source)
    if _is_frozen(source.params["value"]):
        return
    if is_private(source):
        source.ledger.has_unstamped_readers = True
        return
    movements = _narrowing(source.params["value"], _movements(view))
    memory = _shown(source, movements)
    axes = memory_order(memory)
    total = statement.checksum(memory.transpose(axes), readers.writes)
    reader.ledger.stamps += (_Stamp(source, movements, axes, total),)
    if _tracing.stamped is not None:
        _tracing.stamped.add(reader)


def _narrowing(whole: NDArray, movements: list[Node]) -> list[Node]:
    """Return the first of `movements` that give a small part of `whole`, if there are such.

    For large parts, as a stencil has, one checksum of the whole serves all.
    """
    memory, count = whole, 0
    for node in movements:
        if node.op is RESHAPE:
            try:
                memory = memory.reshape(node.shape, copy=False)
            except ValueError:
                break
        elif node.op is SLICE or node.op is PERMUTE:
            memory = node.op.numpy(memory, **node.params)
        else:
            break
        count += 1
    return movements[:count] if 2 * memory.size <= whole.size else []


def _shown(source: Node, movements: Sequence[Node]) -> NDArray:
    memory: NDArray = source.params["value"]
    for node in movements:
        memory = node.op.numpy(memory, **node.params)
    return distinct(memory)


def _is_frozen(memory: Any) -> bool:
    """Return whether `memory` is that of `bytes`. A read-only array may have a writable view."""
    while isinstance(memory, np.ndarray):
        memory = memory.base
    return type(memory) is bytes


def _references(params: dict[str, Any]) -> int:
    return sys.getrefcount(params["value"])


def _references_to_base(array: NDArray) -> int:
    return sys.getrefcount(array.base)


_ONE_REFERENCE = _references({"value": object()})
_ONE_VIEW = _references_to_base(np.empty(1)[:])


def is_private(source: Node) -> bool:
    """Return whether nothing but its array can reach the memory of a borrowed `source`."""
    params, history, cell = source.params, ledger_of(source).history, holder_of(source)
    ours = (history is not None and len(history) == 3) + (
        cell is not None and cell.memory is params["value"]
    )
    is_alone = _references(params) == _ONE_REFERENCE + ours
    array = params["value"]
    while array.base is not None:
        is_alone = is_alone and _references_to_base(array) == _ONE_VIEW
        if not isinstance(array.base, np.ndarray):
            return is_alone and type(array.base).__module__ == allocator.__name__
        array = array.base
    return is_alone and bool(array.flags.owndata)


def hand_out(source: Node) -> None:
    """Hear that the user is about to get the memory of `source`, which may have been private."""
    ledger = source.ledger
    if not ledger.has_unstamped_readers:
        return
    with graph_lock:
        ledger.has_unstamped_readers = False
        if source.users and (cell := holder_of(source)) is not None:
            memory = _shown(source, ())
            axes = memory_order(memory)
            ledger.handed_out = axes, checksum(memory.transpose(axes))
            cell.borrow(source.params["value"])  # for later readers


Check = tuple[Node, NDArray, int]
"""A reader, the memory that it reads, and the checksum that this must still have."""


def checks_for(nodes: Iterable[Node]) -> list[Check]:
    """Return what must hold for `nodes` to read what they read when they were recorded."""
    checks: list[Check] = []
    if current.settings.trust_inputs:
        return checks
    for node in nodes:
        ledger = node.ledger
        if ledger is None or not ledger.borrows:
            continue
        for source, movements, axes, total in ledger.stamps:
            if all(step.inputs for step in movements):  # else the view has been stored
                checks.append((node, _shown(source, movements).transpose(axes), total))
        for source in node.inputs:
            if source.op is BUFFER and source.ledger.handed_out is not None:
                axes, total = source.ledger.handed_out
                checks.append((node, _shown(source, ()).transpose(axes), total))
    return checks


def verify(checks: Sequence[Check]) -> None:
    """Raise if any of the memory has changed."""
    statement.end()
    sums: dict[Any, int] = {}
    for reader, memory, total in checks:
        layout = None if memory.flags.c_contiguous else (memory.shape, memory.strides)
        key = memory.__array_interface__["data"][0], memory.nbytes, layout
        if key not in sums:
            sums[key] = checksum(memory)
        if sums[key] != total:
            raise ValueError(
                f"the expression at {format_origin(reader.origin)} reads NumPy's memory, which "
                "changed before the expression was evaluated. Give it a snapshot, with "
                "`asarray(a, copy=True)`, or compute it before the memory changes"
            ) from None


@contextlib.contextmanager
def verifying_trace() -> Iterator[None]:
    """Verify a trace's readers at its end, since its graph is a copy that has no stamps."""
    stamped = _tracing.stamped = weakref.WeakSet[Node]()
    try:
        yield
    finally:
        _tracing.stamped = None
    if stamped:
        with graph_lock:
            verify(checks_for(list(stamped)))

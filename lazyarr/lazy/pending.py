"""What lazy evaluation knows about each node of a pending graph."""

from __future__ import annotations

import weakref
from collections.abc import Collection
from typing import Any

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.node import Node
from lazyarr.ops.sources import BUFFER

BYTES_PER_TICK = 1 << 14
_NEVER = 1 << 62
_clock = 0
"""Ticks once for each node, and for each `BYTES_PER_TICK` of a buffer when that is first read.

Threads may lose ticks, which only delays a flush.
"""


class Ledger:
    """The bookkeeping of one node.

    - `holder`: a weak reference to the cell whose value the node was last.
    - `seen`: whether an evaluation has passed through it without storing it. For a source,
      whether the clock has counted its memory.
    - `load`: an upper bound, in ticks, on the pending graph beneath it and the memory it pins.
      No part of that graph is older than `since`.
    - `largest`: the bytes of the largest value in that graph.
    - `history`: for a source, how its value was computed eagerly.
    - `borrows`: whether that graph may read borrowed memory. If so, `borrowed.py` keeps the rest:
    - `is_new`: whether it is borrowed memory, or reads that in a way that is not yet watched.
    - `stamps`: the checksums of the memory that the node itself reads.
    - `has_unstamped_readers`: whether a source was read while nothing else could write to it.
    - `handed_out`: the checksum for those readers, once something can.
    """

    __slots__ = (
        *("borrows", "handed_out", "has_unstamped_readers", "history", "holder", "largest"),
        *("is_new", "load", "seen", "since", "stamps"),
    )

    def __init__(self, node: Node) -> None:
        global _clock
        self.holder: Any = None
        self.history: list[Any] | None = None
        self.seen = False
        self.stamps: tuple[Any, ...] = ()
        largest = node.nbytes
        if not node.inputs:
            self.borrows: bool = node.op is BUFFER and node.params["borrowed"]
            self.is_new: bool = self.borrows
            self.handed_out: Any = None
            self.has_unstamped_readers = False
            self.load = largest // BYTES_PER_TICK if node.op is BUFFER else 0
            self.since, self.largest = _NEVER, largest
            return
        since, load, ticks = _clock, 1, 1
        self.borrows = self.is_new = False
        for source in node.inputs:
            below: Ledger = source.ledger
            if not source.inputs and not below.seen:
                below.seen = True
                ticks += below.load
            load += below.load
            if below.borrows:
                self.borrows = True
                self.is_new |= below.is_new
            if below.since < since:
                since = below.since
            if below.largest > largest:
                largest = below.largest
        _clock += ticks
        # Adding up the inputs counts shared work twice, and the clock counts unrelated work.
        self.load, self.since, self.largest = min(load, _clock - since), since, largest

    def cap(self, load: int) -> None:
        """Lower the bound, once the graph has been measured."""
        self.load, self.since = min(self.load, load), _clock - load


def ledger_of(root: Node) -> Ledger:
    """Return the ledger of `root`, opening one for it and for any node beneath that has none."""
    stack = [root]
    while stack:
        node = stack[-1]
        for source in node.inputs:
            if source.ledger is None:
                stack.append(source)
        if stack[-1] is node:
            stack.pop()
            if node.ledger is None:
                node.ledger = Ledger(node)
    ledger: Ledger = root.ledger
    return ledger


def has_had_holder(node: Node) -> bool:
    return node.ledger is not None and node.ledger.holder is not None


def set_holder(node: Node, cell: Any) -> None:
    ledger_of(node).holder = weakref.ref(cell)


def holder_of(node: Node) -> Any:
    """Return the cell whose current value `node` is, or None."""
    cell = node.ledger.holder() if has_had_holder(node) else None
    return cell if cell is not None and cell.holds(node) else None


def is_held(node: Node) -> bool:
    """Return whether `node` is the current value of one of the user's arrays."""
    return has_had_holder(node) and holder_of(node) is not None


def become_buffer(node: Node, value: NDArray) -> None:
    """Store the value of `node`, so that its readers use that and the graph beneath is freed."""
    if node.op is BUFFER:  # another thread was quicker
        return
    holder = ledger_of(node).holder
    node.redefine(BUFFER, {"value": value, "borrowed": False})
    ledger = Ledger(node)
    ledger.holder, node.ledger = holder, ledger


def memory_beneath(nodes: list[Node]) -> tuple[int, int]:
    """Return the bytes that only pending work keeps alive, and those of the largest buffer."""
    buffers = [node for node in nodes if node.op is BUFFER]
    pinned = sum(node.nbytes for node in buffers if not is_held(node))
    return pinned, max((node.nbytes for node in buffers), default=0)


def readable_from_outside(nodes: list[Node], roots: Collection[Node] = ()) -> set[Node]:
    """Return those of `nodes` that a node not among them reads, or that an array holds.

    The arrays of `roots` do not count.
    """
    uses = dict.fromkeys(nodes, 0)
    for node in nodes:
        for source in node.inputs:
            if source in uses:
                uses[source] += 1
    return {
        node
        for node, count in uses.items()
        if node.inputs and (node.users > count or (is_held(node) and node not in roots))
    }

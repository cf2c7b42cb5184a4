"""The mutable state that an array shares with its views."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import writing
from lazyarr.api.arrays.views import View
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.node import Node
from lazyarr.ir.trace import format_origin, recording, user_line
from lazyarr.lazy import flush
from lazyarr.lazy.eager import SMALL, compute_now, history_of
from lazyarr.lazy.history import Entry
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import has_had_holder, ledger_of, set_holder
from lazyarr.ops.movement import RESHAPE
from lazyarr.ops.sources import BUFFER, CONSTANT, IOTA, buffer

MAX_TRACED_OPERATIONS = 1_000_000


class Cell:
    """Holds the current value of an array: as a node, as memory, or as both.

    A recorded write replaces the node. An eager one changes the memory, and drops the node.
    """

    __slots__ = ("__weakref__", "_node", "history", "memory", "small_writes", "strides", "trace")
    _node: Node | None
    memory: Any
    """The stored value, once eager work has made or read it: an array or a NumPy scalar."""
    history: Any
    """The entry for how `memory` was computed. It is None only for a NumPy scalar without one."""

    def __init__(self, node: Node) -> None:
        self.strides: Shape | None = None
        """Byte strides of the NumPy array that it stands for, if that is not C-ordered."""
        self.trace = recording.trace
        self.small_writes = 0
        """How many small writes in a row have had to be recorded."""
        self._take(*_prepared(node))
        self._account()

    def _take(self, node: Node, computed: tuple[NDArray, Entry] | None) -> None:
        if computed is None:
            set_holder(node, self)
            self.node = node
        else:
            self.memory, self.history = computed
            self._node = None

    @property
    def node(self) -> Node:
        if (node := self._node) is not None:
            return node
        with graph_lock:
            if self._node is None:
                node = buffer(np.asarray(self.memory))
                set_holder(node, self)
                node.ledger.history = self.history
                self._node = node
            return self._node

    @node.setter
    def node(self, node: Node) -> None:
        self._node, self.memory, self.history = node, None, ()

    @property
    def shape(self) -> Shape:
        memory = self.memory
        return self.node.shape if memory is None else memory.shape

    def holds(self, node: Node) -> bool:
        return self._node is node

    def replace(self, old: Node, new: Node) -> bool:
        """Hold `new` in place of `old`, unless another thread has written meanwhile."""
        prepared = _prepared(new)
        with graph_lock:
            if self._node is not old:
                return False
            self._take(*prepared)
        return True

    def update(self, change: Callable[[Node], Node]) -> None:
        """Hold `change(node)`, atomically. `change` may be called more than once."""
        while not self.replace(old := self.node, change(old)):
            pass
        del old  # so that a flush may free it
        self._account()

    def write(self, view: View, value: Node) -> None:
        self.update(lambda base: writing.written(base, view, value))

    def _account(self) -> None:
        trace = recording.trace
        if trace is not None:
            trace.operations += 1
            if trace.operations > MAX_TRACED_OPERATIONS:
                raise ValueError(
                    f"{trace.name} stopped at {format_origin(user_line())} after tracing "
                    f"{MAX_TRACED_OPERATIONS:,} operations, since it records each step of a Python "
                    f"loop: write the loop with `scan` or `while_loop`, or outside {trace.name}"
                )
        elif (node := self._node) is not None and node.inputs and node.trace is None:
            flush.note(node)

    def check_writable(self) -> None:
        trace = recording.trace
        if trace is not None and trace.before_write is not None:
            trace.before_write(self)
        elif trace is not None and trace is not self.trace:
            raise ValueError(
                f"cannot write to an array that the function under {trace.name} captured from "
                "outside: pass it as an argument, or write to a copy"
            )

    def find_memory(self) -> Any:
        """Return the value for eager work to read, if it is stored or is a small constant."""
        node = self._node
        if node is not None and node.inputs:
            return None
        with graph_lock:
            node = self.node
            if node.op is BUFFER and node.params["value"].dtype.isnative:
                self.history, self.memory = history_of(node), node.params["value"]
            elif node.op is CONSTANT and node.size <= SMALL:
                self.history = history_of(node)
                self.memory = np.full(node.shape, node.params["value"])
            elif node.op is IOTA and node.size <= SMALL:
                self.history, self.memory = history_of(node), IOTA.numpy(**node.params)
            return self.memory

    def writable_memory(self) -> NDArray | None:
        """Return `memory`, once no node can read it. Call this with `graph_lock` held."""
        memory: NDArray | None = self.memory
        if memory is None or self._node is None:
            return memory
        if memory.size <= SMALL:
            memory = np.array(memory, order="C")
        elif self.exclusive_memory() is None:
            return None
        self.memory, self._node = memory, None
        return memory

    def exclusive_memory(self) -> NDArray | None:
        """Return the stored value, for the caller to overwrite, if only this cell can read it."""
        node = self.node
        if node.op is not BUFFER or node.params["borrowed"] or recording.trace is not None:
            return None
        if node.users:
            return None
        self.history = ledger_of(node).history = [node.shape, node.dtype]
        return node.params["value"]  # type: ignore[no-any-return]


def _prepared(node: Node) -> tuple[Node, tuple[NDArray, Entry] | None]:
    """Return a node that no other cell has held, and its value if that is small work."""
    if has_had_holder(node):
        node = detached(node)
    return node, compute_now(node) if node.inputs else None


def detached(node: Node) -> Node:
    """Return the value of `node` for another cell to hold, since a node has one holder."""
    return RESHAPE(node, shape=node.shape)


def unescaped(node: Node) -> Node:
    """Return `node`, unless it belongs to a trace that has ended."""
    if node.trace is not None and node.trace.closed:
        raise escaped(node)
    return node


def escaped(node: Node) -> ValueError:
    assert node.trace is not None
    return ValueError(
        f"this array was made at {format_origin(node.origin)} while {node.trace.name} traced a "
        "function, and has no value outside it: return it from that function instead of storing it"
    )

"""The mutable state that an array shares with its views."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import views, writing
from lazyarr.api.arrays.views import View
from lazyarr.ir.dtypes import DType, NDArray, Shape
from lazyarr.ir.era import era
from lazyarr.ir.errstate import LISTENING, heard
from lazyarr.ir.node import Node
from lazyarr.ir.trace import format_origin, recording, user_line
from lazyarr.lazy import borrowed, flush
from lazyarr.lazy.checksum import statement
from lazyarr.lazy.eager import compute_now, history_of, report_heard
from lazyarr.lazy.evaluate import evaluate, materialise
from lazyarr.lazy.history import Entry, given
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import has_had_holder, ledger_of, set_holder
from lazyarr.lazy.threshold import small
from lazyarr.lazy.write_through import may_write_now, write_after_readers
from lazyarr.ops.movement import BROADCAST, RESHAPE
from lazyarr.ops.sources import BUFFER, CONSTANT, IOTA, buffer

MAX_TRACED_OPERATIONS = 1_000_000


class Link(enum.Enum):
    """Who else shows the memory that a cell borrows, and so must see its writes."""

    NUMPY = enum.auto()
    """The array that `asarray` was given. `compute` gives that memory."""
    VIEWS = enum.auto()
    """Views that only NumPy can make, such as one of another dtype. `compute` gives copies."""


class Cell:
    """Holds the current value of an array: as a node, as memory, or as both.

    A recorded write replaces the node. An eager one changes the memory, and drops the node. With a
    `link`, a write goes to the borrowed memory at once, for as long as anything else holds that.
    """

    __slots__ = (
        *("__weakref__", "_node", "history", "is_borrowed", "link", "memory", "small_writes"),
        *("strides", "trace"),
    )
    _node: Node | None
    memory: Any
    """The stored value, once eager work has made or read it: an array or a NumPy scalar."""
    is_borrowed: bool
    """Whether the user may hold `memory`, while there is no node to say so."""
    history: Entry | None
    """How `memory` was computed, if that is remembered."""

    def __init__(self, node: Node) -> None:
        self.strides: Shape | None = None
        """Byte strides of the NumPy array that it stands for, if that is not C-ordered."""
        self.trace = recording.trace
        self.link: Link | None = None
        self.small_writes = 0
        """How many small writes in a row have had to be recorded."""
        self.memory = None
        self._take(*_prepared(node))
        self._account()

    @staticmethod
    def of_memory(memory: Any, link: Link | None = None) -> "Cell":
        """Return a cell, outside any trace, that owns `memory` or with a `link` borrows it."""
        cell = object.__new__(Cell)
        cell.memory, cell.link, cell.is_borrowed = memory, link, link is not None
        cell._node = cell.history = cell.trace = None
        cell.strides = None if memory.flags.c_contiguous else memory.strides
        cell.small_writes = 0
        return cell

    def _store(self, memory: Any, node: Node | None = None) -> None:
        had_memory = self.memory is not None
        self._node, self.memory, self.is_borrowed = node, memory, False
        if had_memory:  # which arrays may have at hand
            era.end()

    def _in_order(self, memory: NDArray) -> NDArray:
        """Return a copy of the value that lies as NumPy's would."""
        if self.strides is None or not memory.size:
            return np.array(memory, order="C")
        copy = _strided(memory.shape, memory.dtype, self.strides)
        copy[...] = memory
        return copy

    def is_small_and_in_order(self) -> bool:
        root = self.root
        if (memory := root.memory) is None or memory.size > small.size:
            return False
        return bool(memory.strides == root.strides if root.strides else memory.flags.c_contiguous)

    def remembered(self) -> Entry:
        """Return the history of `memory`, which counts as an input if there is none."""
        if self.history is None:
            node = self._node
            self.history = given(np.asarray(self.memory)) if node is None else history_of(node)
        return self.history

    def _take(self, node: Node, computed: tuple[NDArray, Entry] | None) -> None:
        if computed is None:
            set_holder(node, self)
            self.node = node
            if node.inputs and node.ledger.borrows:
                borrowed.watch(node)
            elif statement.sums:
                statement.follow()
        else:
            memory, self.history = computed
            self._store(memory if self.strides is None else self._in_order(memory))

    @property
    def node(self) -> Node:
        if (node := self._node) is not None:
            return node
        with graph_lock:
            if self._node is None:
                node = buffer(np.asarray(self.memory), borrowed=self.is_borrowed)
                set_holder(node, self)
                node.ledger.history = self.history
                self._node = node
            return self._node

    @node.setter
    def node(self, node: Node) -> None:
        self.history = None
        self._store(None, node)

    @property
    def shape(self) -> Shape:
        memory = self.memory
        return self.node.shape if memory is None else memory.shape

    @property
    def pending(self) -> Node | None:
        """The node, if it is yet to be evaluated."""
        node = self._node
        return node if node is not None and node.inputs else None

    @property
    def root(self) -> "Cell":
        """The cell that has the value, of which this one may show a part."""
        return self

    def within(self, memory: NDArray) -> NDArray:
        """Return the view that this cell has of `memory`, which stands for that of its root."""
        return memory

    def borrow(self, memory: NDArray) -> None:
        """Hold a new node for `memory`, which has the cell's value."""
        with graph_lock:
            self._take(buffer(memory, borrowed=True), None)

    def shared_memory(self) -> NDArray | None:
        """Return the memory that a write must reach at once, if there is such."""
        root = self.root
        if root.link is None:
            return None
        with graph_lock:
            node = root.node
            if not borrowed.is_borrowed(node) or borrowed.is_private(node):
                if root.link is Link.VIEWS:
                    root.link = None
                return None
            memory = node.params["value"]
        return self.within(memory)

    def share(self) -> NDArray:
        """Evaluate the cell, and return memory that from now on is its value, both ways."""
        root = self.root
        while root.link is None or not borrowed.is_borrowed(root.node):
            node = root.node
            if node.trace is not None:
                raise ValueError(
                    f"NumPy cannot keep a view, at {format_origin(user_line())}, of an array that "
                    f"{node.trace.name} is tracing: do this outside {node.trace.name}"
                )
            memory = evaluate([node])[0]
            memory = memory if root.strides is None else root._in_order(memory)
            with graph_lock:
                if root.holds(node):
                    root.borrow(memory)
                    root.link = root.link or Link.VIEWS
        node = root.node
        borrowed.hand_out(node)
        return self.within(node.params["value"])

    def lend(self) -> NDArray | None:
        """Return small memory that no node reads, for the user to have. A write then copies it."""
        with graph_lock:
            memory = self.memory
            if (
                self._node
                or self.link
                or type(memory) is not np.ndarray
                or memory.size > small.size
            ):
                return None
            self.is_borrowed = True
            return memory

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
        if not self.write_through(view, np.copyto, value):
            self.update(lambda base: writing.written(base, view, value))

    def write_through(self, view: View, write: Callable[..., Any], *operands: Node) -> bool:
        """Call `write` on the shared memory of `view` and the operands' values, if it has such."""
        root = self.root
        if root.link is None:
            return False
        root._refuse_read_only()
        if (memory := self.shared_memory()) is None:
            return False
        for node in (*operands, *views.split(view)[1]):
            if node.trace is not None:
                raise ValueError(
                    f"the write at {format_origin(user_line())} must reach NumPy's memory, but "
                    f"{node.trace.name} is tracing it and has no values to put there: write to "
                    "`asarray(a, copy=True)`"
                )
        target, values = views.read_numpy(memory, view), list(map(_operand_values, operands))
        write_after_readers(target, root.node, lambda: LISTENING.copy().run(write, target, *values))
        if heard:
            report_heard()
        return True

    def _refuse_read_only(self) -> None:
        node = self.node
        if borrowed.is_borrowed(node) and not node.params["value"].flags.writeable:
            raise ValueError(
                "assignment destination is read-only, as is the NumPy array whose memory it "
                "shares: write to `asarray(a, copy=True)`"
            )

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
        if self.link is not None:
            self._refuse_read_only()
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
                self.history = ledger_of(node).history
                self.memory = node.params["value"]
            elif node.op is CONSTANT and node.size <= small.size:
                self.history = history_of(node)
                self.memory = np.full(node.shape, node.params["value"])
            elif node.op is IOTA and node.size <= small.size:
                self.history, self.memory = history_of(node), IOTA.numpy(**node.params)
            return self.memory

    def writable_memory(self) -> NDArray | None:
        """Return `memory`, once no node can read it. Call this with `graph_lock` held."""
        memory: NDArray | None = self.memory
        if memory is None or (self._node is None and not self.is_borrowed):
            return memory
        if self.link is not None and borrowed.is_borrowed(node := self.node):
            return memory if may_write_now(memory, node) else None
        if memory.size <= small.size:
            memory = self._in_order(memory)
        elif self.exclusive_memory() is None:
            return None
        self._store(memory)
        return memory

    def exclusive_memory(self) -> NDArray | None:
        """Return the stored value, for the caller to overwrite, if nothing pending reads it."""
        if recording.trace is not None:
            return None
        if (memory := self.shared_memory()) is not None and memory.flags.writeable:
            write_after_readers(memory, self.node, lambda: None)
            return memory
        node = self.node
        if node.op is not BUFFER or node.params["borrowed"] or node.users:
            return None
        self.history = ledger_of(node).history = [node.shape, node.dtype]
        return node.params["value"]  # type: ignore[no-any-return]


def is_capturing() -> bool:
    """Return whether capture is recording, which has its own account of what shares memory."""
    return recording.trace is not None and recording.trace.before_write is not None


def _strided(shape: Shape, dtype: DType, strides: Shape) -> NDArray:
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides)]
    block = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    return np.ndarray(shape, dtype, block, -sum(x for x in reaches if x < 0), strides)


def _operand_values(node: Node) -> NDArray:
    """Return the values of `node`, in memory that a write to borrowed memory leaves alone."""
    if node.op is BROADCAST:
        return np.broadcast_to(_operand_values(node.inputs[0]), node.shape)
    if node.op is not CONSTANT:
        materialise([node])
    values = np.asarray(node.op.numpy(**node.params))
    return values.copy() if borrowed.is_borrowed(node) else values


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

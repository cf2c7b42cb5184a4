"""The mutable state that an array shares with its views."""

from collections.abc import Callable

from lazyarr.api import writing
from lazyarr.api.views import View
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.node import Node
from lazyarr.ir.trace import format_origin, recording, user_line
from lazyarr.lazy import flush
from lazyarr.lazy.concrete import value_of as value_of
from lazyarr.lazy.concrete import without_parameters as without_parameters
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import has_had_holder, set_holder
from lazyarr.ops.movement import RESHAPE
from lazyarr.ops.sources import BUFFER

MAX_TRACED_OPERATIONS = 1_000_000


class Cell:
    """Holds the current node of an array. A write replaces the node."""

    __slots__ = ("__weakref__", "node", "strides", "trace")

    def __init__(self, node: Node) -> None:
        self.strides: Shape | None = None
        """Byte strides of the NumPy array that it stands for, if that is not C-ordered."""
        self.trace = recording.trace
        self.node = detached(node) if has_had_holder(node) else node
        set_holder(self.node, self)
        self._account_for(self.node)

    def holds(self, node: Node) -> bool:
        return self.node is node

    def replace(self, old: Node, new: Node) -> bool:
        """Hold `new` in place of `old`, unless another thread has written meanwhile."""
        if has_had_holder(new):
            new = detached(new)
        with graph_lock:
            if self.node is not old:
                return False
            set_holder(new, self)
            self.node = new
        return True

    def update(self, change: Callable[[Node], Node]) -> None:
        """Hold `change(node)`, atomically. `change` may be called more than once."""
        while not self.replace(old := self.node, change(old)):
            pass
        del old  # so that a flush may free it
        self._account_for(self.node)

    def write(self, view: View, value: Node) -> None:
        self.update(lambda base: writing.written(base, view, value))

    def _account_for(self, node: Node) -> None:
        trace = recording.trace
        if trace is not None:
            trace.operations += 1
            if trace.operations > MAX_TRACED_OPERATIONS:
                raise ValueError(
                    f"{trace.name} stopped at {format_origin(user_line())} after tracing "
                    f"{MAX_TRACED_OPERATIONS:,} operations, since it records each step of a Python "
                    f"loop: write the loop with `scan` or `while_loop`, or outside {trace.name}"
                )
        elif node.inputs and node.trace is None:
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

    def exclusive_memory(self) -> NDArray | None:
        """Return the stored value, if nothing but this cell can read it."""
        node = self.node
        if node.op is not BUFFER or node.params["borrowed"] or recording.trace is not None:
            return None
        return None if node.users else node.params["value"]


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

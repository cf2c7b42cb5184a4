"""Primitives without inputs: buffers, constants and counting."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import INT64, DType, NDArray, Shape, as_dtype
from lazyarr.ir.graph import PARAMETER, Graph, toposort
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node, Op
from lazyarr.ir.trace import Origin, Trace


class _BufferSource(Op):
    def key(self, node: Node) -> Hashable:
        return id(node.params["value"])


class _Constant(Op):
    def key(self, node: Node) -> Hashable:
        # Bytes, because 0.0 == -0.0 and nan != nan.
        return node.params["value"].tobytes(), node.shape, node.dtype


class External(Op):
    """A source whose values are held elsewhere. It evaluates any graph that reads it."""

    def evaluate(self, roots: Sequence[Node]) -> list[NDArray]:
        raise NotImplementedError


def external_among(nodes: Iterable[Node]) -> External | None:
    return next((node.op for node in nodes if isinstance(node.op, External)), None)


BUFFER = _BufferSource(
    name="buffer",
    infer=lambda *, value, borrowed: (value.shape, as_dtype(value.dtype)),
    numpy=lambda *, value, borrowed: value,
)

CONSTANT = _Constant(
    name="constant",
    infer=lambda *, value, shape: (shape, value.dtype),
    numpy=lambda *, value, shape: np.broadcast_to(value, shape),
)

IOTA = Op(
    name="iota",
    infer=lambda *, length: ((length,), INT64),
    numpy=lambda *, length: np.arange(length, dtype=INT64),
)

# A length as an int64 or a float, which `constant` makes.
LENGTH = Op(
    name="length",
    infer=lambda *, length, dtype: ((), dtype),
    numpy=lambda *, length, dtype: int(length),
)

# An array whose elements may be anything, so that a loop which fills it need not clear it first.
EMPTY = Op(
    name="empty",
    infer=lambda *, shape, dtype: (shape, dtype),
    numpy=lambda *, shape, dtype: np.zeros(shape, dtype),
    expand=lambda *, shape, dtype: constant(0, dtype, shape),
)


def buffer(value: NDArray, *, borrowed: bool = False) -> Node:
    """Return a node for memory. Unless it is `borrowed`, nobody else may hold that memory."""
    return BUFFER(value=value, borrowed=borrowed)


def constant(value: Any, dtype: DType, shape: Shape = (), origin: Origin | None = None) -> Node:
    """Return an array of `shape` filled with one number."""
    if type(value) is Length:
        return _filled_with_length(value, dtype, shape, origin)
    return Node(CONSTANT, (), {"value": dtype.type(value), "shape": shape}, shape, dtype, origin)


def _filled_with_length(length: int, dtype: DType, shape: Shape, origin: Origin | None) -> Node:
    from lazyarr.ops.elementwise import cast  # both are built on this module
    from lazyarr.ops.movement import broadcast

    if dtype.kind in "iu" and not np.iinfo(dtype).min <= length <= np.iinfo(dtype).max:
        return constant(int(length), dtype, shape, origin)
    own = dtype if dtype.kind == "f" else INT64
    node = Node(LENGTH, (), {"length": length, "dtype": own}, (), own, origin)
    return broadcast(cast(node, dtype), shape)


def known_integer(node: Node) -> int | None:
    """Return the number that fills an array of integers, if it is a constant or a length."""
    if node.op is CONSTANT:
        return int(node.params["value"])
    return node.params["length"] if node.op is LENGTH else None


def full_like(node: Node, value: Any) -> Node:
    return constant(value, node.dtype, node.shape)


def or_zeros(tangent: Node | None, like: Node) -> Node:
    """Return a tangent or cotangent, with zeros in place of None."""
    return full_like(like, 0) if tangent is None else tangent


def close_over(
    trace: Trace, parameters: Sequence[Node], outputs: Sequence[Node]
) -> tuple[Graph, list[Node]]:
    """Return what `trace` recorded as a graph, and the nodes from outside that it captured.

    The graph takes `parameters`, then the captured nodes: buffers, and whatever is older than
    the trace.
    """
    own = set(parameters)

    def is_captured(node: Node) -> bool:
        if node.op is CONSTANT or node in own:
            return False
        is_data = node.op is BUFFER or isinstance(node.op, External)
        return is_data or node.op is PARAMETER or node.serial < trace.start

    captured = [node for node in toposort(outputs, stop=is_captured) if is_captured(node)]
    return Graph([*parameters, *captured], outputs), captured

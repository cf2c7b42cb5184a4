"""Traversal, and graphs as values: closed, hashable and picklable."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import attrgetter
from typing import Any, NoReturn

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.era import era
from lazyarr.ir.node import Node, Op, Spec, now
from lazyarr.ir.trace import Origin, Trace, blaming, recording


class _Parameter(Op):
    def key(self, node: Node) -> Hashable:
        return id(node)


def _has_no_value(**_: Any) -> NoReturn:
    raise AssertionError("a parameter is bound before its graph runs")


PARAMETER = _Parameter(name="parameter", infer=_has_no_value, numpy=_has_no_value)


def parameter(spec: Spec, trace: Trace | None = None) -> Node:
    """Return a new placeholder, different from every other."""
    node = Node(PARAMETER, (), {}, *spec)
    node.trace = trace
    return node


@contextmanager
def tracing(name: str) -> Iterator[Trace]:
    """Open a trace on this thread. Its nodes may not be used by arrays once it has closed."""
    previous, trace = recording.trace, Trace(name, start=now() + 1)
    recording.trace = trace
    try:
        era.hold(trace)
        with blaming(None):
            yield trace
    finally:
        recording.trace = previous
        era.holds.discard(trace)
        trace.closed = True
        trace.stand_ins.clear()
        trace.twins.clear()


def toposort(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Return `roots` and all beneath them in recording order, not looking beneath a `stop`."""
    pending = list(dict.fromkeys(roots))
    found = set(pending)
    for node in pending:
        if stop is None or not stop(node):
            for source in node.inputs:
                if source not in found:
                    found.add(source)
                    pending.append(source)
    pending.sort(key=attrgetter("serial"))
    return pending


def substitute(roots: Sequence[Node], replacements: dict[Node, Node]) -> list[Node]:
    """Return `roots` with some nodes beneath them replaced."""
    new = dict(replacements)
    for node in toposort(roots, stop=replacements.__contains__):
        if node not in new and any(source in new for source in node.inputs):
            new[node] = node.with_inputs([new.get(source, source) for source in node.inputs])
    return [new.get(root, root) for root in roots]


def equivalent(first: Node, second: Node) -> bool:
    """Return whether two nodes do the same operations on the same sources."""
    pending, checked = [(first, second)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in checked:
            continue
        checked.add(pair)
        if a.op is not b.op or len(a.inputs) != len(b.inputs) or a.op.key(a) != b.op.key(b):
            return False
        pending.extend(zip(a.inputs, b.inputs))
    return True


def structure(leaves: Sequence[Node], order: Sequence[Node], outputs: Sequence[Node]) -> Hashable:
    """Return a key that is equal for graphs that do the same to their `leaves`.

    `order` holds every other node. The line of a node that can fail is part of the key, so that
    a cached plan never blames another program's line.
    """
    position = {leaf: index for index, leaf in enumerate(leaves)}
    parts: list[Any] = [(leaf.shape, leaf.dtype) for leaf in leaves]
    locate = position.__getitem__
    for node in order:
        op = node.op
        position[node] = len(parts)
        parts.append(
            (op, op.key(node), bool(op.fallible) and node.origin, *map(locate, node.inputs))
        )
    parts.append(tuple(map(locate, outputs)))
    return tuple(parts)


_Record = tuple[Op, tuple[int, ...], dict[str, Any], Shape, DType, Origin]


class Graph:
    """A pure function from parameters to outputs. It holds no buffer, and equals its likes."""

    def __init__(self, leaves: Sequence[Node], outputs: Sequence[Node]) -> None:
        """Copy the nodes between the distinct `leaves` and `outputs`; leaves become parameters."""
        new: dict[Node, Node] = {}
        for leaf in leaves:
            with blaming(leaf.origin):
                new[leaf] = parameter(leaf.spec)
        self.parameters = tuple(new.values())
        order = [node for node in toposort(outputs, stop=new.__contains__) if node not in new]
        self.nodes = _copy(order, new)
        """All nodes but the parameters, inputs first."""
        self.outputs = tuple(new[node] for node in outputs)

    def __call__(self, *arguments: Node) -> list[Node]:
        """Inline the graph: return its outputs as computed from `arguments`."""
        new = dict(zip(self.parameters, arguments, strict=True))
        _copy(self.nodes, new)
        return [new[node] for node in self.outputs]

    @cached_property
    def key(self) -> Hashable:
        return structure(self.parameters, self.nodes, self.outputs)

    @cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Graph) and self.key == other.key)

    def __repr__(self) -> str:
        return f"<graph of {len(self.nodes)} nodes>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, because pickle would recurse on the graph's depth.
        position = {node: index for index, node in enumerate((*self.parameters, *self.nodes))}
        records: list[_Record] = [
            (n.op, tuple(position[i] for i in n.inputs), n.params, n.shape, n.dtype, n.origin)
            for n in position
        ]
        return _from_records, (records, len(self.parameters), [position[n] for n in self.outputs])


def _copy(order: Sequence[Node], new: dict[Node, Node]) -> list[Node]:
    for node in order:
        if node.op is PARAMETER:
            raise AssertionError("the graph depends on a parameter that is not its own")
        new[node] = node.with_inputs([new[source] for source in node.inputs])
    return [new[node] for node in order]


def _from_records(records: list[_Record], parameters: int, outputs: list[int]) -> Graph:
    nodes: list[Node] = []
    for op, inputs, params, shape, dtype, origin in records:
        nodes.append(Node(op, tuple(nodes[i] for i in inputs), params, shape, dtype, origin))
    return Graph(nodes[:parameters], [nodes[i] for i in outputs])


def build(function: Callable[..., Sequence[Node]], specs: Iterable[Spec]) -> Graph:
    """Return the graph of a function on nodes that closes over none."""
    parameters = [parameter(spec) for spec in specs]
    return Graph(parameters, function(*parameters))

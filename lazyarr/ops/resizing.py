"""Graphs and records with other values for the symbols in their lengths."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from lazyarr.ir.graph import PARAMETER, Graph
from lazyarr.ir.length import Length, Span, Symbols, span
from lazyarr.ir.node import Node, Op
from lazyarr.ops.sources import LENGTH, constant

_T = TypeVar("_T")


class Resize(Protocol):
    def __call__(self, value: _T, /) -> _T: ...


def unchanged(value: _T) -> _T:
    return value


class Resizing:
    """Copies what it is called with. The `values` of the symbols may be other lengths."""

    def __init__(self, symbols: Symbols, values: Sequence[int]) -> None:
        self._evaluate = symbols.evaluator(values)
        self._graphs: dict[int, tuple[Graph, Graph]] = {}

    def __call__(self, value: _T) -> _T:
        """A node that comes by itself keeps only the shapes and dtypes of its inputs."""
        return self._copy(value)  # type: ignore[no-any-return]

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is Length:
            return self._evaluate(value)
        if kind is Span:
            return span(*map(self._copy, (value.start, value.stop, value.step)))
        if kind is tuple or kind is list:
            return kind(map(self._copy, value))
        if kind is dict:
            return {key: self._copy(item) for key, item in value.items()}
        if kind is Node:
            inputs = (
                Node(PARAMETER, (), {}, self._copy(x.shape), x.dtype, x.origin)
                for x in value.inputs
            )
            return self._node(value, tuple(inputs))
        if kind is Graph:
            if id(value) not in self._graphs:
                self._graphs[id(value)] = value, self._graph(value)
            return self._graphs[id(value)][1]
        if isinstance(value, tuple) and hasattr(kind, "_make"):
            return kind._make(map(self._copy, value))
        if dataclasses.is_dataclass(kind) and not isinstance(value, Op):
            old = {x.name: getattr(value, x.name) for x in dataclasses.fields(value) if x.init}
            new = self._copy(old)
            return (
                value if all(new[x] is old[x] for x in old) else dataclasses.replace(value, **new)
            )
        return value

    def _node(self, node: Node, inputs: tuple[Node, ...]) -> Node:
        params = self._copy(node.params)
        if node.op is LENGTH:
            return constant(params["length"], node.dtype, (), node.origin)
        return Node(node.op, inputs, params, self._copy(node.shape), node.dtype, node.origin)

    def _graph(self, graph: Graph) -> Graph:
        new: dict[Node, Node] = {}
        for node in (*graph.parameters, *graph.nodes):
            new[node] = self._node(node, tuple([new[x] for x in node.inputs]))
        return Graph([new[x] for x in graph.parameters], [new[x] for x in graph.outputs])

"""The transforms as functions from graph to graph, which is what a held graph needs."""

import itertools
from collections.abc import Iterable, Sequence
from typing import TypeVar

from lazyarr import transforms
from lazyarr.ir.facts import can_fail, inner_graphs, is_library_call, work
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import or_zeros

T = TypeVar("T")
Flags = Sequence[bool]


def chosen(items: Iterable[T], flags: Iterable[bool]) -> list[T]:
    return list(itertools.compress(items, flags))


def spread(items: Iterable[T], flags: Flags) -> list[T | None]:
    """Undo `chosen`, with None where a flag is false."""
    remaining = iter(items)
    return [next(remaining) if flag else None for flag in flags]


def dependents(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """Return `sources`, and the nodes of `order` that depend on them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def varying_carries(body: Graph, flags: Flags, count: int, first: int = 0) -> list[bool]:
    """Return `flags` for the parameters, also set for each carry that comes to depend on those.

    The carries are `count` parameters from the position `first`.
    """
    flags, carries = list(flags), slice(first, first + count)
    while True:
        reached = dependents(body.nodes, chosen(body.parameters, flags))
        grown = [flag or update in reached for flag, update in zip(flags[carries], body.outputs)]
        if grown == flags[carries]:
            return flags
        flags[carries] = grown


def total_work(graph: Graph) -> int:
    return sum(work(node) for node in graph.nodes) + len(graph.nodes)


def may_fail(node: Node) -> bool:
    """Like `can_fail`, but looks inside a primitive that only wraps a graph."""
    if node.op.graphs and not node.op.sequential and not is_library_call(node):
        return any(may_fail(x) for graph in inner_graphs(node) for x in graph.nodes)
    return can_fail(node)


def tangent_graph(
    graph: Graph, active: Flags, wanted: Flags | None = None
) -> tuple[Graph, list[bool]]:
    """Return a graph from the parameters and `active` tangents to the `wanted` outputs' tangents.

    Also return which outputs have one that is not zero. Those are the default for `wanted`.
    """
    dots = [parameter(x.spec) for x in chosen(graph.parameters, active)]
    tangents = transforms.jvp(graph, graph.parameters, spread(dots, active)).tangents
    nonzero = [tangent is not None for tangent in tangents]
    outputs = chosen(map(or_zeros, tangents, graph.outputs), nonzero if wanted is None else wanted)
    return Graph([*graph.parameters, *dots], outputs), nonzero


def transposed_graph(graph: Graph, linear: Flags, given: Flags, added: Flags | None = ()) -> Graph:
    """Return a graph from the other parameters and `given` cotangents to the `linear` ones'.

    Last, it takes a total for each parameter that is `added`, to which it adds that cotangent.
    With None, not even the loops inside add to the totals so far.
    """
    known = [None if flag else x for x, flag in zip(graph.parameters, linear)]
    seeds = [parameter(x.spec) for x in chosen(graph.outputs, given)]
    totals = [parameter(x.spec) for x in chosen(graph.parameters, added or ())]
    starts = None if added is None else spread(totals, added)
    pulled = transforms.transpose(graph, known, spread(seeds, given), totals=starts)
    outputs = chosen(map(or_zeros, pulled, graph.parameters), linear)
    return Graph([*filter(None, known), *seeds, *totals], outputs)


def batch_size(inputs: Iterable[Node], batched: Flags) -> int:
    return chosen(inputs, batched)[0].shape[0]


def with_batch_axis(x: Node, size: int) -> Node:
    return broadcast(x, (size, *x.shape))


def batched_graph(graph: Graph, batched: Flags, size: int, wanted: Flags | None = None) -> Graph:
    """Return `graph` with a first axis on the `batched` inputs, and all or the `wanted` outputs."""
    leaves = [
        parameter(Spec((size, *x.shape), x.dtype) if flag else x.spec)
        for x, flag in zip(graph.parameters, batched, strict=True)
    ]
    outputs, have = transforms.batch(graph, leaves, batched)
    for position, has in enumerate(have):
        if not has and (wanted is None or wanted[position]):
            outputs[position] = with_batch_axis(outputs[position], size)
    return Graph(leaves, outputs)

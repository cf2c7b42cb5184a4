"""A composed function with a derivative rule of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.facts import work
from lazyarr.ir.graph import Graph, build, parameter
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ops.elementwise import Tangents
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import or_zeros
from lazyarr.transforms.batching import batch
from lazyarr.transforms.forward import Dual
from lazyarr.transforms.reverse import transpose

Rule = Callable[..., Dual]
"""Takes what the `jvp` of a `MultiOp` does. It is a parameter of a node, so it must be hashable."""


def _batch_fully(graph: Graph, arguments: Sequence[Node], batched: Sequence[bool]) -> list[Node]:
    size = arguments[list(batched).index(True)].shape[0]
    results = zip(*batch(graph, arguments, batched))
    return [x if mapped else broadcast(x, (size, *x.shape)) for x, mapped in results]


@dataclass(frozen=True)
class _BatchedRule:
    function: Graph
    rule: Rule
    batched: tuple[bool, ...]

    def __call__(self, tangents: Tangents, outs: Sequence[Node], *inputs: Node) -> Dual:
        primals = [parameter(x.spec) for x in self.function.parameters]
        results = [parameter(x.spec) for x in self.function.outputs]
        moving = [tangent and parameter(x.spec) for tangent, x in zip(tangents, primals)]
        values, derived = self.rule(moving, results, *primals)
        graph = Graph(
            [*primals, *results, *filter(None, moving)],
            [*values, *map(or_zeros, derived, results)],
        )
        flags = [*self.batched, *[True] * len(outs)]
        flags += [flag for flag, tangent in zip(self.batched, tangents) if tangent]
        found = _batch_fully(graph, [*inputs, *outs, *filter(None, tangents)], flags)
        return Dual(
            found[: len(outs)], [old and new for old, new in zip(derived, found[len(outs) :])]
        )


def _batch(batched: Sequence[bool], *inputs: Node, function: Graph, rule: Rule) -> Sequence[Node]:
    mapped = build(lambda *xs: _batch_fully(function, xs, batched), (x.spec for x in inputs))
    return CUSTOM_JVP.results(
        *inputs, function=mapped, rule=_BatchedRule(function, rule, tuple(batched))
    )


def _transpose(
    cotangents: Tangents, linear: Sequence[bool], *inputs: Node, function: Graph, rule: Rule
) -> Tangents:
    return transpose(function, [None if flag else x for x, flag in zip(inputs, linear)], cotangents)


CUSTOM_JVP: MultiOp = MultiOp(
    name="custom_jvp",
    infer=lambda *inputs, function, rule: [x.spec for x in function.outputs],
    numpy=lambda *arrays, function, rule, prepare: prepare(function)(*arrays),
    jvp=lambda tangents, outs, *inputs, function, rule: rule(tangents, outs, *inputs),
    transpose=_transpose,
    batch=_batch,
    expand=lambda *inputs, function, rule: function(*inputs),
    work=lambda *inputs, function, rule: sum(map(work, function.nodes)),
    graphs=lambda function, rule: [function],
)


@exact_equality
@dataclass(frozen=True)
class _OneResult:
    jvp: Callable[..., Node | None]
    params: tuple[tuple[str, Any], ...]

    def __call__(self, tangents: Tangents, outs: Sequence[Node], *inputs: Node) -> Dual:
        return Dual(outs, [self.jvp(tangents, outs[0], *inputs, **dict(self.params))])


def with_slope(
    function: Callable[..., Node], jvp: Callable[..., Node | None], *inputs: Node, **params: Any
) -> Node:
    """Return `function(*inputs, **params)`, differentiated by `jvp` as a primitive would be.

    `jvp` must be defined at a module's top level, so that the node can be hashed and pickled.
    """
    graph = build(lambda *xs: [function(*xs, **params)], (x.spec for x in inputs))
    return CUSTOM_JVP.results(*inputs, function=graph, rule=_OneResult(jvp, tuple(params.items())))[
        0
    ]

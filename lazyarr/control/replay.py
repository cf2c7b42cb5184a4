"""Derivatives of a while loop: scans whose length is known only when they are evaluated.

A recipe names a scan and the transforms to apply to it. So a rule adds one transform to the
recipe, and a tape lives and dies inside one evaluation, where its length is a plain number.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from lazyarr.control.body import Body
from lazyarr.control.cond import cond
from lazyarr.control.graphs import (
    batch_size,
    batched_graph,
    chosen,
    spread,
    tangent_graph,
    total_work,
    transposed_graph,
    with_batch_axis,
)
from lazyarr.control.merge_scans import merge_scans
from lazyarr.control.scan import scan
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.interpret import Prepare, interpret
from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ops.elementwise import ADD, LESS, MAXIMUM
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant, full_like
from lazyarr.runtime.settings import current

TYPICAL_STEPS = 100


class Recipe(NamedTuple):
    """Before its transforms, it maps a count, carries and constants to the last carries."""

    step: Graph
    """From the carries and constants to the next carries."""
    padded: bool = False
    """Whether the scan may be longer than the count, as it is for some lanes of a batch."""
    transforms: tuple[tuple[Callable[..., Graph], tuple[Hashable, ...]], ...] = ()

    def then(self, transform: Callable[..., Graph], *arguments: Hashable) -> "Recipe":
        return self._replace(transforms=(*self.transforms, (transform, arguments)))


@functools.lru_cache(maxsize=128)
def _program(recipe: Recipe, length: int) -> Graph:
    step = recipe.step

    def replay(count: Node, *inputs: Node) -> list[Node]:
        body = Body()
        leaves = body.leaves_for(inputs, len(step.outputs))
        carries = leaves[: len(step.outputs)]
        if recipe.padded:
            index = body.carry(constant(0, INT64))
            body.updates[index] = ADD(index, 1)
            idle = Graph(leaves, carries)
            body.advance(carries, cond(LESS(index, body.constant(count)), leaves, (step, idle)))
        else:
            body.advance(carries, step(*leaves))
        return scan(body, carries, [], length)

    graph = build(replay, [Spec((), INT64), *(x.spec for x in step.parameters)])
    for transform, arguments in recipe.transforms:
        graph = transform(graph, *arguments)
    return merge_scans(graph)


def _typical(recipe: Recipe) -> Graph:
    return _program(recipe, TYPICAL_STEPS)


def _run(length: NDArray, *arrays: NDArray, recipe: Recipe, prepare: Prepare) -> list[NDArray]:
    # The work is in the bodies of the scans, which are compiled once for all lengths.
    graph = _program(recipe, int(length))
    given = dict(zip(graph.parameters, arrays))
    return interpret(graph.nodes, given, graph.outputs, debug_nans=current.settings.debug_nans)


def _tangents(graph: Graph, active: Sequence[bool], wanted: Sequence[bool]) -> Graph:
    return tangent_graph(graph, active, wanted)[0]


def _jvp(
    tangents: Sequence[Node | None], out: Sequence[Node], *inputs: Node, recipe: Recipe
) -> list[Node | None]:
    active = tuple(tangent is not None for tangent in tangents[1:])
    wanted = tuple(tangent_graph(_typical(recipe), active)[1])
    recipe = recipe.then(_tangents, active, wanted)
    return spread(REPLAY.results(*inputs, *filter(None, tangents), recipe=recipe), wanted)


def _transpose(
    cotangents: Sequence[Node | None], linear: Sequence[bool], *inputs: Node, recipe: Recipe
) -> list[Node | None]:
    given = tuple(cotangent is not None for cotangent in cotangents)
    known = chosen(inputs, [not flag for flag in linear])
    recipe = recipe.then(transposed_graph, tuple(linear[1:]), given)
    return spread(REPLAY.results(*known, *filter(None, cotangents), recipe=recipe), linear)


def _batch(batched: Sequence[bool], length: Node, *inputs: Node, recipe: Recipe) -> Sequence[Node]:
    size = batch_size([length, *inputs], batched)
    if not size:
        return [with_batch_axis(full_like(x, 0), 0) for x in _typical(recipe).outputs]
    if batched[0]:
        length, recipe = reduce(length, [0], MAXIMUM), recipe._replace(padded=True)
    recipe = recipe.then(batched_graph, tuple(batched[1:]), size)
    return REPLAY.results(length, *inputs, recipe=recipe)


# Takes the length of the scan, and then the arguments of the recipe's graph.
REPLAY: MultiOp = MultiOp(
    name="replay",
    infer=lambda *inputs, recipe: [x.spec for x in _typical(recipe).outputs],
    numpy=_run,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    work=lambda *inputs, recipe: total_work(_typical(recipe)),
    fallible=True,
    graphs=lambda recipe: [recipe.step],
)

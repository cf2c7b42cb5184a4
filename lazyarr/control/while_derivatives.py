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
from lazyarr.control.scan import SCAN, scan
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.interpret import Prepare
from lazyarr.ir.node import PICK, MultiOp, Node, Spec
from lazyarr.ops.elementwise import ADD, LESS, MAXIMUM
from lazyarr.ops.movement import PERMUTE, permute
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant, full_like

TYPICAL_STEPS = 100
TAPE_LENGTH = (1 << 32) + 15
"""Stands for a length that is known only at run time. No real array is this long, and prime."""


@exact_equality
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
    return list(prepare(_program(recipe, int(length)))(*arrays))


def with_tapes(recipe: Recipe) -> Graph | None:
    """Return the recipe's graph with scans of `TAPE_LENGTH`, if they can take any other length.

    They can if whatever has that length is a tape: stacked by one scan, and read by others.
    """
    graph = _program(recipe, TAPE_LENGTH)
    new: dict[Node, Node] = {x: x for x in graph.parameters}
    for node in graph.nodes:  # batching moves a tape's first axis away, and then back
        new[node] = moved = node.with_inputs([new[x] for x in node.inputs])
        if moved.op is PERMUTE and (inner := moved.inputs[0]).op is PERMUTE:
            new[node] = permute(
                inner.inputs[0], [inner.params["axes"][a] for a in moved.params["axes"]]
            )
    graph = Graph(graph.parameters, [new[x] for x in graph.outputs])
    others = (x for x in graph.nodes if not (x.op is PICK and x.inputs[0].op is SCAN))
    return None if any(TAPE_LENGTH in x.shape for x in others) else graph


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
    sequential=True,
)

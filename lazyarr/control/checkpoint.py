"""A function whose derivative keeps only its inputs, and computes all else again when needed.

Its tangent is another checkpoint, of the inputs and their tangents. Being one linear node, that
hides the function's inner values from reverse mode and from the tape of a loop.
"""

from collections.abc import Sequence

from lazyarr.control.graphs import (
    batch_size,
    batched_graph,
    chosen,
    spread,
    tangent_graph,
    total_work,
    transposed_graph,
)
from lazyarr.ir.facts import can_fail
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ops.elementwise import CAST, Tangents
from lazyarr.ops.movement import Movement, viewed
from lazyarr.ops.sources import CONSTANT


def _jvp(
    tangents: Tangents, outs: Sequence[Node], *inputs: Node, function: Graph, repeats: bool
) -> Tangents:
    pushed, nonzero = tangent_graph(function, [tangent is not None for tangent in tangents])
    found = CHECKPOINT.results(*inputs, *filter(None, tangents), function=pushed, repeats=repeats)
    return spread(found, nonzero)


def _transpose(
    cotangents: Tangents, linear: Sequence[bool], *inputs: Node, function: Graph, repeats: bool
) -> Tangents:
    pulled = transposed_graph(function, linear, [c is not None for c in cotangents])
    operands = *chosen(inputs, [not flag for flag in linear]), *filter(None, cotangents)
    return spread(CHECKPOINT.results(*operands, function=pulled, repeats=True), linear)


def _batch(
    batched: Sequence[bool], *inputs: Node, function: Graph, repeats: bool
) -> Sequence[Node]:
    mapped = batched_graph(function, batched, batch_size(inputs, batched))
    return CHECKPOINT.results(*inputs, function=mapped, repeats=repeats)


def _expand(*inputs: Node, function: Graph, repeats: bool) -> list[Node]:
    """Inline `function`. Work that it `repeats` must not merge with its first run.

    So each node that reads only inputs reads the smallest through a cast to its own dtype.
    """
    if not repeats:
        return function(*inputs)
    new = dict(zip(function.parameters, inputs))
    for node in function.nodes:
        operands = [new[x] for x in node.inputs]
        varying = [x for x in node.inputs if x.op is not CONSTANT]
        is_first = not isinstance(node.op, Movement) and not any(viewed(x).inputs for x in varying)
        if varying and is_first:
            position = node.inputs.index(min(varying, key=lambda x: x.size))
            operands[position] = CAST(operands[position], dtype=operands[position].dtype)
        new[node] = node.with_inputs(operands)
    return [new[x] for x in function.outputs]


CHECKPOINT: MultiOp = MultiOp(
    name="checkpoint",
    infer=lambda *inputs, function, repeats: [x.spec for x in function.outputs],
    numpy=lambda *arrays, function, repeats, prepare: prepare(function)(*arrays),
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    expand=_expand,
    work=lambda *inputs, function, repeats: total_work(function),
    fallible=lambda *inputs, function, repeats: any(map(can_fail, function.nodes)),
    graphs=lambda function, repeats: [function],
)

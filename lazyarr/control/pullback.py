"""A linear function that is known by its transpose, as a rule for reverse mode gives it."""

from collections.abc import Sequence
from typing import Any

from lazyarr import transforms
from lazyarr.control.graphs import batch_size, batched_graph, transposed_graph, with_batch_axis
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ops.elementwise import Tangents
from lazyarr.ops.sources import or_zeros


def _known(backward: Graph, inputs: Sequence[Any]) -> int:
    """Return how many of the `inputs` are residuals. The rest are tangents."""
    return len(inputs) - len(backward.outputs)


def _forward(backward: Graph, inputs: Sequence[Any]) -> Graph:
    linear = [i >= _known(backward, inputs) for i in range(len(backward.parameters))]
    try:
        return transposed_graph(backward, linear, [True] * len(backward.outputs))
    except TypeError as error:
        raise TypeError(
            "forward mode needs a custom_vjp whose backward function is linear in the cotangent: "
            "use reverse mode, or custom_jvp"
        ) from error


def _transpose(
    cotangents: Tangents, linear: Sequence[bool], *inputs: Node, backward: Graph
) -> Tangents:
    known = _known(backward, inputs)
    seeds = map(or_zeros, cotangents, backward.parameters[known:])
    return [*[None] * known, *backward(*inputs[:known], *seeds)]


def _batch(batched: Sequence[bool], *inputs: Node, backward: Graph) -> Sequence[Node]:
    known, size = _known(backward, inputs), batch_size(inputs, batched)
    flags = [i >= known or batched[i] for i in range(len(backward.parameters))]
    tangents = [x if has else with_batch_axis(x, size) for x, has in zip(inputs, batched)][known:]
    mapped = batched_graph(backward, flags, size)
    return PULLBACK.results(*inputs[:known], *tangents, backward=mapped)


# Takes residuals and tangents. `backward` takes those residuals and a cotangent for each result,
# and gives one for each tangent.
PULLBACK: MultiOp = MultiOp(
    name="custom_vjp",
    infer=lambda *inputs, backward: [
        x.spec for x in backward.parameters[_known(backward, inputs) :]
    ],
    numpy=lambda *arrays, backward, prepare: prepare(_forward(backward, arrays))(*arrays),
    expand=lambda *inputs, backward: _forward(backward, inputs)(*inputs),
    jvp=lambda tangents, outs, *inputs, backward: transforms.jvp(
        _forward(backward, inputs), inputs, tangents
    ),
    transpose=_transpose,
    batch=_batch,
    graphs=lambda backward: [backward],
)

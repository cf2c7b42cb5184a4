"""Forward mode, and its split into a primal part and a linear one."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, parameter, toposort
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.ir.trace import Derived, blaming, format_origin, recording
from lazyarr.ops.elementwise import Tangents, no_slope
from lazyarr.ops.movement import Movement
from lazyarr.ops.sources import CONSTANT
from lazyarr.transforms.kinks import Kinks
from lazyarr.transforms.masking import Zeros, distinct, protect


@exact_equality
class Dual(NamedTuple):
    """Values and their tangents. From a `MultiOp`'s rule, the values replace its results."""

    outputs: Sequence[Node]
    tangents: Tangents


@exact_equality
class Linearized(NamedTuple):
    outputs: Sequence[Node]
    residuals: list[Node]
    """The values that the derivative needs."""
    linear: Graph
    """Takes the residuals, then a tangent for each active input. Gives the nonzero tangents."""
    nonzero: list[bool]
    """For each output, whether `linear` gives a tangent."""


def is_differentiable(node: Node) -> bool:
    return node.dtype.kind in "fc"


def jvp(
    graph: Graph, primals: Sequence[Node], tangents: Tangents, wanted: int | None = None
) -> Dual:
    """Return the outputs of `graph` and their tangents. Past the first `wanted`, those are None.

    `wanted` is for a whole function. Without it, the graph is taken to be a part of another.
    """
    tangents = distinct(tangents)
    outputs, derived = _push_forward(graph, primals, tangents, wanted)
    return Dual(outputs, protect(tangents, derived, Zeros.STRUCTURAL))


def linearize(
    graph: Graph, primals: Sequence[Node], active: Sequence[bool], wanted: int | None = None
) -> Linearized:
    """Return the outputs of `graph`, and its derivative in the `active` inputs as a graph."""
    tangents = [parameter(x.spec) if moves else None for x, moves in zip(primals, active)]
    outputs, derived = _push_forward(graph, primals, tangents, wanted)
    given, results = list(filter(None, tangents)), list(filter(None, derived))
    linear, boundary = set(given), set(primals)
    residuals: dict[Node, None] = {}
    for node in toposort(results, stop=boundary.__contains__):
        if not linear.isdisjoint(node.inputs):
            linear.add(node)
            residuals.update((x, None) for x in node.inputs if x not in linear)
    # A rule may give zeros that do not depend on the tangents.
    nonzero = [tangent in linear for tangent in derived]
    kept = [x for x in residuals if x.op is not CONSTANT]
    results = [tangent for tangent in results if tangent in linear]
    return Linearized(outputs, kept, Graph([*kept, *given], results), nonzero)


def _push_forward(
    graph: Graph, primals: Sequence[Node], tangents: Tangents, wanted: int | None
) -> Dual:
    values = dict(zip(graph.parameters, primals, strict=True))
    moving = {
        x: tangent
        for x, tangent in zip(graph.parameters, tangents, strict=True)
        if tangent is not None and is_differentiable(x)
    }
    needed = needing_tangents(graph.nodes, graph.outputs[:wanted])
    several: dict[Node, Dual] = {}
    views: dict[Hashable, Node] = {}
    kinks = Kinks()
    with blaming(None):
        for node in graph.nodes:
            recording.origin = node.origin
            if node.op is PICK and (dual := several.get(node.inputs[0])):
                index = node.params["index"]
                values[node], tangent = dual.outputs[index], dual.tangents[index]
            else:
                out = values[node] = node.with_inputs([values[x] for x in node.inputs])
                given = [moving.get(x) for x in node.inputs]
                if node not in needed or not any(given):
                    continue
                if isinstance(node.op, MultiOp):
                    kinks.abandon(out.inputs)
                    several[node] = _several_tangents(out, given)
                    continue
                tangent = _apply_rule(out, given, out)
                if isinstance(node.op, Movement):
                    # Each read of a view repeats its movements. Merged, they have one cotangent.
                    tangent = views.setdefault((node.op, node.op.key(node), *given), tangent)
                tangent = kinks.mend(out, given, tangent)
            if tangent is not None and node in needed:
                assert tangent.spec == node.spec, (node, tangent)
                moving[node] = tangent
    found = [moving.get(x) for x in graph.outputs[:wanted]]
    outputs = [values[x] for x in graph.outputs]
    if wanted is None:
        kinks.abandon(outputs)
    results: Sequence[Any] = kinks.with_doubts([*outputs, *found])
    padding = [None] * (len(outputs) - len(found))
    return Dual(results[: len(outputs)], [*results[len(outputs) :], *padding])


def needing_tangents(nodes: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """Return the nodes that reach an output by floating-point values. No others need a rule."""
    needed = set(filter(is_differentiable, outputs))
    for node in reversed(nodes):
        if node in needed and node.op.jvp is not no_slope:
            needed.update(
                node.inputs if node.op is PICK else filter(is_differentiable, node.inputs)
            )
    return needed


def _several_tangents(whole: Node, tangents: Tangents) -> Dual:
    specs = whole.op.infer(*whole.inputs, **whole.params)
    picks = [Node(PICK, (whole,), {"index": i}, *spec) for i, spec in enumerate(specs)]
    result = _apply_rule(whole, tangents, picks)
    return result if isinstance(result, Dual) else Dual(picks, result or [None] * len(picks))


def _apply_rule(node: Node, tangents: Tangents, out: Node | list[Node]) -> Any:
    if node.op.jvp is None:
        raise TypeError(
            f"cannot differentiate {node.op.name} (recorded at {format_origin(node.origin)}): "
            "give it a derivative with `custom_jvp`, or pass its inputs through `stop_gradient`"
        )
    recording.origin = Derived(node.origin)
    return node.op.jvp(tangents, out, *node.inputs, **node.params)

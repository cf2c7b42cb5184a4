"""The choice between two graphs. The one that is not chosen never raises and never loops."""

from collections.abc import Sequence
from typing import Any

from lazyarr.control.graphs import (
    batch_size,
    batched_graph,
    chosen,
    may_fail,
    spread,
    tangent_graph,
    transposed_graph,
    with_batch_axis,
)
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.facts import work
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.interpret import Prepare
from lazyarr.ir.node import PICK, MultiOp, Node, Spec
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import BITWISE_AND, BITWISE_INVERT, BITWISE_OR, MAXIMUM, WHERE
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import IOTA, full_like

Branches = tuple[Graph, Graph]
"""For a predicate that is true, and for one that is false."""

# In additions: what may be wasted on the other branch to save leaving native code, and for each
# element of the results, which a separate call would have to store.
_CALL_COST = 10_000
_COST_PER_RESULT = 32


def cond(predicate: Node, operands: Sequence[Node], branches: Branches) -> list[Node]:
    """Return the outputs of one branch. Operands that neither reads are left out."""
    read = {x for graph in branches for node in graph.nodes for x in node.inputs}
    read.update(x for graph in branches for x in graph.outputs)
    used = [not read.isdisjoint(pair) for pair in zip(*(graph.parameters for graph in branches))]
    first, second = (Graph(chosen(graph.parameters, used), graph.outputs) for graph in branches)
    return list(COND.results(predicate, *chosen(operands, used), branches=(first, second)))


def choose(mask: Node, first: Node, second: Node) -> Node:
    """Return `where`, for a `mask` that has only the leading axes."""
    padded = reshape(mask, mask.shape + (1,) * (first.ndim - mask.ndim))
    return WHERE(broadcast(padded, first.shape), first, second)


def _safe_operands(node: Node) -> dict[int, Any] | None:
    """Return the numbers that keep `node` from failing, by operand, or None if none can."""
    if not may_fail(node):
        return {}
    return node.op.safe_operands(*node.inputs, **node.params) if node.op.safe_operands else None


def is_harmless(graph: Graph) -> bool:
    """Return whether `graph` can run on any values at all, once it is given safe operands."""
    return all(
        all(map(is_harmless, node.params["branches"]))
        if node.op is COND
        else _safe_operands(node) is not None
        for node in graph.nodes
    )


def _guarded(graph: Graph, taken: Node, operands: Sequence[Node]) -> list[Node]:
    """Inline a harmless `graph`, with safe operands, such as zero indices, unless it is `taken`."""
    new = dict(zip(graph.parameters, operands))
    for node in graph.nodes:
        if node.op is COND:
            predicate, *inputs = (new[x] for x in node.inputs)
            results = _both(predicate, inputs, node.params["branches"], taken)
            picks = (x for x in graph.nodes if x.op is PICK and x.inputs[0] is node)
            new.update((pick, results[pick.params["index"]]) for pick in picks)
        elif not (node.op is PICK and node in new):
            inputs = [new[x] for x in node.inputs]
            for i, number in (_safe_operands(node) or {}).items():
                inputs[i] = choose(taken, inputs[i], full_like(inputs[i], number))
            new[node] = node.with_inputs(inputs)
    return [new[node] for node in graph.outputs]


def _both(
    predicate: Node, operands: Sequence[Node], branches: Branches, within: Node | None = None
) -> list[Node]:
    """Evaluate both of two harmless branches, and pick each result."""
    first, second = (
        _guarded(graph, taken if within is None else BITWISE_AND(within, taken), operands)
        for graph, taken in zip(branches, (predicate, BITWISE_INVERT(predicate)))
    )
    return [choose(predicate, a, b) for a, b in zip(first, second)]


def _cost(graph: Graph) -> int:
    return sum(work(node) * getattr(node.op, "cost", 1) for node in graph.nodes)


def _expand(predicate: Node, *operands: Node, branches: Branches) -> list[Node] | None:
    allowance = _CALL_COST + _COST_PER_RESULT * sum(x.size for x in branches[0].outputs)
    if all(is_harmless(graph) and _cost(graph) <= allowance for graph in branches):
        return _both(predicate, operands, branches)
    return None


def on_lanes(
    graph: Graph, taken: Node, operands: Sequence[Node], batched: Sequence[bool]
) -> list[Node]:
    """Return batched outputs of `graph` that are right where `taken`, which is true somewhere."""
    (size,) = taken.shape
    if is_harmless(graph):
        specs = [Spec((), taken.dtype), *(x.spec for x in graph.parameters)]
        guarded = build(lambda flag, *inputs: _guarded(graph, flag, inputs), specs)
        return batched_graph(guarded, [True, *batched], size)(taken, *operands)
    # The other lanes repeat the work of one that is taken, so they fail only if that does.
    lanes = IOTA(length=size)
    last = reduce(WHERE(taken, lanes, full_like(lanes, 0)), [0], MAXIMUM)
    source = WHERE(taken, lanes, broadcast(last, (size,)))
    safe = [GATHER(x, source) if has_axis else x for x, has_axis in zip(operands, batched)]
    return batched_graph(graph, batched, size)(*safe)


def _on_lanes_if_any(
    graph: Graph, taken: Node, operands: Sequence[Node], batched: Sequence[bool]
) -> list[Node]:
    if is_harmless(graph):
        return on_lanes(graph, taken, operands, batched)
    specs = [x.spec for x in (taken, *operands)]
    run = build(lambda flags, *inputs: on_lanes(graph, flags, inputs, batched), specs)
    skip = build(lambda *_: [full_like(x, 0) for x in run.outputs], specs)
    return cond(reduce(taken, [0], BITWISE_OR), [taken, *operands], (run, skip))


def _batch(
    batched: Sequence[bool], predicate: Node, *operands: Node, branches: Branches
) -> list[Node]:
    size = batch_size([predicate, *operands], batched)
    if not size:
        return [with_batch_axis(full_like(x, 0), 0) for x in branches[0].outputs]
    if not batched[0]:
        one, other = (batched_graph(graph, batched[1:], size) for graph in branches)
        return cond(predicate, operands, (one, other))
    first, second = (
        _on_lanes_if_any(graph, taken, operands, batched[1:])
        for graph, taken in zip(branches, (predicate, BITWISE_INVERT(predicate)))
    )
    return [choose(predicate, a, b) for a, b in zip(first, second)]


def _jvp(
    tangents: Sequence[Node | None],
    out: Sequence[Node],
    predicate: Node,
    *operands: Node,
    branches: Branches,
) -> list[Node | None]:
    active = [tangent is not None for tangent in tangents[1:]]
    wanted = [any(pair) for pair in zip(*(tangent_graph(graph, active)[1] for graph in branches))]
    first, second = (tangent_graph(graph, active, wanted)[0] for graph in branches)
    return spread(cond(predicate, [*operands, *filter(None, tangents)], (first, second)), wanted)


def _transpose(
    cotangents: Sequence[Node | None],
    linear: Sequence[bool],
    predicate: Node,
    *operands: Node,
    totals: Sequence[Node | None],
    branches: Branches,
) -> list[Node | None]:
    given, added = ([x is not None for x in each] for each in (cotangents, totals[1:]))
    known = chosen(operands, [not flag for flag in linear[1:]])
    first, second = (transposed_graph(graph, linear[1:], given, added) for graph in branches)
    inputs = [*known, *filter(None, cotangents), *filter(None, totals)]
    return spread(cond(predicate, inputs, (first, second)), linear)


def _run(
    predicate: NDArray, *operands: NDArray, branches: Branches, prepare: Prepare
) -> Sequence[NDArray]:
    return prepare(branches[0] if predicate else branches[1])(*operands)


COND: MultiOp = MultiOp(
    name="cond",
    infer=lambda *inputs, branches: [x.spec for x in branches[0].outputs],
    numpy=_run,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    expand=_expand,
    work=lambda *inputs, branches: sum(work(node) for graph in branches for node in graph.nodes),
    fallible=True,
    graphs=lambda branches: branches,
    sequential=True,
)

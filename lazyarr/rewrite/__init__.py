"""Graph to equal graph: common subexpressions, movements, writes, exact algebra, and lowering."""

from collections import Counter
from collections.abc import Sequence

from lazyarr.ir.graph import Graph, toposort
from lazyarr.ir.node import Node, Op
from lazyarr.nested import map_nested
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.movement import PERMUTE
from lazyarr.rewrite import algebra, lowering, permutes, reshapes, write_rules
from lazyarr.rewrite.engine import Rule, rewrite

_USUAL = [*lowering.RULES, *reshapes.RULES, *write_rules.RULES, *algebra.RULES]
_TIDYING = [Rule((Op,), lowering.drop_empty), *reshapes.RULES, *write_rules.RULES]
_BEFORE_CONSTANTS_FOLD = [
    Rule((SCATTER,), lowering.drop_empty),
    Rule((SCATTER,), write_rules.scatter_without_transposing),
    Rule((PERMUTE,), reshapes.collapse_movements),
]


class _Tidy(Graph):
    pass


def tidied(graph: Graph) -> Graph:
    """Return a graph in which equal nodes are one and writes are direct, with nothing expanded.

    So are the graphs of its loops and branches.
    """
    if isinstance(graph, _Tidy):
        return graph
    new = {x: x for x in graph.parameters}
    for node in graph.nodes:
        params = map_nested(tidied, Graph, node.params) if node.op.sequential else node.params
        new[node] = Node(
            node.op, tuple(new[x] for x in node.inputs), params, *node.spec, node.origin
        )
    return _Tidy(graph.parameters, _rewritten([new[x] for x in graph.outputs], _TIDYING)[0])


def simplify(
    outputs: Sequence[Node], *, optional: bool = True, permutes_last: bool = False
) -> tuple[list[Node], Counter[str]]:
    """Return outputs that the scheduler accepts, and how often each rule fired.

    Without `optional`, only the lowering rules run, and common subexpressions stay apart. With
    `permutes_last`, permutes move towards the outputs.
    """
    if not optional:
        return rewrite(outputs, lowering.RULES, merge=False)
    return _rewritten(outputs, _USUAL + permutes.RULES * permutes_last)


def _rewritten(outputs: Sequence[Node], rules: Sequence[Rule]) -> tuple[list[Node], Counter[str]]:
    early = Counter[str]()
    if write_rules.has_permuted_constant(toposort(outputs)):
        outputs, early = rewrite(outputs, _BEFORE_CONSTANTS_FOLD, merge=False)
    outputs, fired = rewrite(outputs, rules, merge=True)
    return outputs, early + fired

"""Graph to equal graph: common subexpressions, movements, writes, exact algebra, and lowering."""

from collections import Counter
from collections.abc import Sequence

from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.movement import PERMUTE
from lazyarr.rewrite import algebra, lowering, permutes, reshapes, writes
from lazyarr.rewrite.engine import Rule, rewrite

_USUAL = [*lowering.RULES, *reshapes.RULES, *writes.RULES, *algebra.RULES]
_BEFORE_CONSTANTS_FOLD = [
    Rule((SCATTER,), lowering.drop_empty),
    Rule((SCATTER,), writes.scatter_without_transposing),
    Rule((PERMUTE,), reshapes.collapse_movements),
]


def simplify(
    outputs: Sequence[Node], *, optional: bool = True, permutes_last: bool = False
) -> tuple[list[Node], Counter[str]]:
    """Return outputs that the scheduler accepts, and how often each rule fired.

    Without `optional`, only the lowering rules run, and common subexpressions stay apart. With
    `permutes_last`, permutes move towards the outputs.
    """
    if not optional:
        return rewrite(outputs, lowering.RULES, merge=False)
    early = Counter[str]()
    if writes.has_permuted_constant(toposort(outputs)):
        outputs, early = rewrite(outputs, _BEFORE_CONSTANTS_FOLD, merge=False)
    outputs, fired = rewrite(outputs, _USUAL + permutes.RULES * permutes_last, merge=True)
    return outputs, early + fired

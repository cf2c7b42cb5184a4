"""Graph to equal graph: merging, the reshape rules, exact algebra, and lowering."""

from collections import Counter
from collections.abc import Sequence

from lazyarr.ir.node import Node
from lazyarr.rewrite import algebra, lowering, movement
from lazyarr.rewrite.engine import rewrite


def simplify(outputs: Sequence[Node], *, optional: bool = True) -> tuple[list[Node], Counter[str]]:
    """Return outputs that the scheduler accepts, and how often each rule fired.

    Without `optional`, nothing is merged and only the lowering rules run.
    """
    rules = [*lowering.RULES, *movement.RULES, *algebra.RULES] if optional else lowering.RULES
    return rewrite(outputs, rules, merge=optional)

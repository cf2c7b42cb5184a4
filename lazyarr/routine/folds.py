"""Recognises a carry that only accumulates, and so need not hold its loop's steps in a chain."""

from collections.abc import Sequence

from lazyarr.control.counted import UNORDERED_ADD
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.python_numbers import CHECKED_ADD, CHECKED_SUBTRACT
from lazyarr.routine.steps import Accumulation, Branch, Carry, Compute, Loop, Step, operands

_ADDITIONS = (UNORDERED_ADD, scalar.ADD, scalar.SUBTRACT, CHECKED_ADD, CHECKED_SUBTRACT)
_SUBTRACTIONS = (scalar.SUBTRACT, CHECKED_SUBTRACT)
_OTHERS = (
    scalar.MAXIMUM,
    scalar.MINIMUM,
    scalar.BITWISE_OR,
    scalar.BITWISE_AND,
    scalar.BITWISE_XOR,
)


def accumulation(loop: Loop, carry: Carry) -> Accumulation | None:
    """Return how `carry` accumulates, if the loop does nothing else with it.

    `if x[i] > 0: n += 1` does, in any order. So does `total += f(x[i])`, but as the total is a
    float, its terms must be added in their order. `x[i] = total` would rule either out.
    """
    chain = _Chain(carry.leaf)
    others = [other.update for other in loop.carries if other is not carry]
    if not chain.follows(loop.body) or chain.reaches([*others, *loop.stacks.values()]):
        return None
    if carry.update not in chain.totals or len(chain.names) != 1 or carry.leaf.dtype.kind == "c":
        return None
    (name,) = chain.names
    checked = next((node for node in chain.additions if node.op.fallible), None)
    is_float = carry.leaf.dtype.kind == "f"
    if not (is_float and any(node.op is not UNORDERED_ADD for node in chain.additions)):
        return Accumulation(name, in_order=False, checked=checked)
    is_once = len(chain.additions) == 1 and not chain.is_nested
    return Accumulation(name, in_order=True, checked=None) if is_once else None


class _Chain:
    """The values that a carry takes within one step."""

    def __init__(self, leaf: Node) -> None:
        self.totals = {leaf}
        self.names: set[str] = set()
        self.additions: list[Node] = []
        self.is_nested = False
        self._comparisons: set[Node] = set()

    def reaches(self, nodes: Sequence[Node]) -> bool:
        return any(node in self.totals or node in self._comparisons for node in nodes)

    def follows(self, steps: Sequence[Step]) -> bool:
        return all(map(self._follows, steps))

    def _follows(self, step: Step) -> bool:
        if isinstance(step, Loop):
            own = [carry for carry in step.carries if carry.first in self.totals]
            self.is_nested |= bool(own)
            self.totals.update(x for carry in own for x in (carry.leaf, carry.last))
            if not self.follows(step.body) or any(c.update not in self.totals for c in own):
                return False
            others = [x for c in step.carries if c not in own for x in (c.first, c.update)]
            conditions = filter(None, (step.count, step.start, step.again))
            return not self.reaches([*others, *conditions, *step.stacks.values()])
        if isinstance(step, Branch):
            if self.reaches([step.predicate]) or not all(
                self.follows(arm.body) for arm in step.arms
            ):
                return False
            choices = zip(step.results, *(arm.results for arm in step.arms))
            return all(self._chooses(*choice) for choice in choices)
        if not self.reaches(operands(step)):
            return True
        return isinstance(step, Compute) and self._computes(step.node)

    def _chooses(self, result: Node, first: Node, second: Node) -> bool:
        if first in self.totals and second in self.totals:
            self.totals.add(result)
            return True
        return not self.reaches([first, second])

    def _computes(self, node: Node) -> bool:
        if node.op is scalar.WHERE:
            condition, first, second = node.inputs
            if condition not in self._comparisons:
                return condition not in self.totals and self._chooses(node, first, second)
            # Python's `max(total, x)` is `x if total < x else total`.
            if second not in self.totals or {*condition.inputs} != {first, second}:
                return False
            self.names.add("larger" if condition.inputs[0] is second else "smaller")
            self.totals.add(node)
            return node.dtype.kind != "f" or _is_never_minus_zero(first)
        if len(node.inputs) != 2 or not self._comparisons.isdisjoint(node.inputs):
            return False
        left, right = (x in self.totals for x in node.inputs)
        if (left and right) or (right and node.op in _SUBTRACTIONS):
            return False
        if node.op is scalar.LESS:
            self._comparisons.add(node)
            return True
        self.totals.add(node)
        self.additions += [node] * (node.op in _ADDITIONS)
        self.names.add("add" if node.op in _ADDITIONS else node.op.name)
        return node.op in _ADDITIONS or node.op in _OTHERS


def _is_never_minus_zero(node: Node, depth: int = 4) -> bool:
    """Otherwise the order would decide which of two zeros is the largest."""
    if node.op in (scalar.ABS, scalar.EXP, scalar.HYPOT):
        return True
    if node.op is scalar.MULTIPLY:
        return node.inputs[0] is node.inputs[1]
    keeps = node.op in (scalar.ADD, scalar.SQRT) and depth > 0
    return keeps and any(_is_never_minus_zero(x, depth - 1) for x in node.inputs)

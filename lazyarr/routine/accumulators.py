"""Recognises a carry that only accumulates, and so need not hold its loop's steps in a chain."""

from collections.abc import Hashable, Sequence

from lazyarr.control.body import UNORDERED_ADD
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.python_numbers import CHECKED_ADD, CHECKED_SUBTRACT
from lazyarr.ops.sources import CONSTANT
from lazyarr.routine.compaction import packing
from lazyarr.routine.steps import (
    Accumulation,
    Branch,
    Carry,
    CommitPoint,
    Compute,
    Loop,
    Step,
    operands,
)

_ADDITIONS = (UNORDERED_ADD, scalar.ADD, scalar.SUBTRACT, CHECKED_ADD, CHECKED_SUBTRACT)
_SUBTRACTIONS = (scalar.SUBTRACT, CHECKED_SUBTRACT)
_OTHERS = (
    scalar.MAXIMUM,
    scalar.MINIMUM,
    scalar.BITWISE_OR,
    scalar.BITWISE_AND,
    scalar.BITWISE_XOR,
)


def accumulations(loop: Loop) -> dict[Carry, Accumulation] | None:
    """Return how each carry that changes accumulates, if the loop does nothing else with any.

    `if x[i] > 0: n += 1` does, in any order. So does `total += f(x[i])`, but as the total is a
    float, its terms must be added in their order. `x[i] = total` would rule either out.
    """
    routes: dict[Hashable, int] = {}
    changing = [carry for carry in loop.carries if carry.update is not carry.leaf]
    found = {
        carry: Accumulation("add", in_order=True, packing=packs)
        for carry in changing
        if (packs := packing(loop, carry))
    }
    chains = {c: _RunningTotal(c.leaf, routes) for c in changing if c not in found}
    for carry, chain in chains.items():
        others = [other.update for other in loop.carries if other is not carry]
        if not chain.follows(loop.body) or chain.reaches([*others, *loop.stacks.values()]):
            return None
        if not chain.continues(carry.update) or (how := chain.accumulation(carry.leaf)) is None:
            return None
        found[carry] = how
    # Whether a maximum ever grew does not depend on the order, but anything more about that does.
    ends = {carry: chain.totals.get(carry.update) for carry, chain in chains.items()}
    for carry, chain in chains.items():
        mirrors = [c for c, how in found.items() if how.name == "set" and ends[c] == ends[carry]]
        if chain.flags and found[carry].name not in ("larger", "smaller"):
            return None
        if not all(any(flag in chains[c].totals for c in mirrors) for flag in chain.flags):
            return None
    return found


class _RunningTotal:
    """The values that a carry takes within one step.

    Each has a *route*, which numbers the choices that lead to it. In `if m < x: m, grew = x, True`
    both carries end with the same route, and so one changes exactly when the other does.
    """

    def __init__(self, leaf: Node, routes: dict[Hashable, int]) -> None:
        self._routes = routes
        self.totals: dict[Node, int] = {}
        self._reach(leaf)
        self.names: set[str] = set()
        self.additions: list[Node] = []
        self.is_nested = False
        self.flags: list[Node] = []
        """Values of other carries that are set when this one, a maximum or minimum, changes."""
        self._comparisons: set[Node] = set()
        self._settings: dict[Hashable, Node] = {}

    def _reach(self, node: Node, choice: Node | Loop | None = None, *sources: Node) -> None:
        route = choice, *map(self.totals.get, sources)
        self.totals[node] = self._routes.setdefault(route, len(self._routes))

    def accumulation(self, leaf: Node) -> Accumulation | None:
        if len(self.names) != 1 or len(self._settings) > 1 or leaf.dtype.kind == "c":
            return None
        (name,) = self.names
        if name == "set":
            return Accumulation(name, setting=next(iter(self._settings.values())))
        if leaf.dtype.kind != "f" or all(node.op is UNORDERED_ADD for node in self.additions):
            return Accumulation(
                name, checked=next((x for x in self.additions if x.op.fallible), None)
            )
        is_once = len(self.additions) == 1 and not self.is_nested
        return Accumulation(name, in_order=True) if is_once else None

    def continues(self, node: Node) -> bool:
        """Return whether the carry may become `node`: a value of its own, or a constant."""
        if node.op is CONSTANT and node.dtype.kind in "biu":
            self._settings[CONSTANT.key(node)] = node
            self.names.add("set")
            return True
        return node in self.totals

    def reaches(self, nodes: Sequence[Node]) -> bool:
        return any(node in self.totals or node in self._comparisons for node in nodes)

    def follows(self, steps: Sequence[Step]) -> bool:
        return all(map(self._follows, steps))

    def _follows(self, step: Step) -> bool:
        if isinstance(step, Loop):
            own = [carry for carry in step.carries if carry.first in self.totals]
            self.is_nested |= bool(own)
            for carry in own:
                self._reach(carry.leaf, step, carry.first)
            if len(own) > 1 or not self.follows(step.body):
                return False
            for carry in own:
                self._reach(carry.last, step, carry.first, carry.update)
                if not self.continues(carry.update):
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
            return all(self._chooses(step.predicate, *choice) for choice in choices)
        if isinstance(step, CommitPoint) or not self.reaches(operands(step)):
            return True
        return isinstance(step, Compute) and self._computes(step.node)

    def _chooses(self, condition: Node, result: Node, first: Node, second: Node) -> bool:
        if not self.reaches([first, second]):
            return True
        self._reach(result, condition, first, second)
        return self.continues(first) and self.continues(second)

    def _computes(self, node: Node) -> bool:
        if node.op is scalar.WHERE:
            condition, first, second = node.inputs
            if condition not in self._comparisons:
                return condition not in self.totals and self._chooses(
                    condition, node, first, second
                )
            if first.op is CONSTANT and not self.reaches([second]):
                self.flags.append(node)
                return True
            # Python's `max(total, x)` is `x if total < x else total`.
            if second not in self.totals or {*condition.inputs} != {first, second}:
                return False
            self.names.add("larger" if condition.inputs[0] is second else "smaller")
            self._reach(node, condition, first, second)
            return node.dtype.kind != "f" or _is_never_minus_zero(first)
        if len(node.inputs) != 2 or not self._comparisons.isdisjoint(node.inputs):
            return False
        left, right = (x in self.totals for x in node.inputs)
        if (left and right) or (right and node.op in _SUBTRACTIONS):
            return False
        if node.op is scalar.LESS:
            self._comparisons.add(node)
            return True
        self._reach(node, node)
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

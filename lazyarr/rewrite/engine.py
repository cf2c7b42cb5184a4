"""One pass from inputs to outputs that applies rules and eliminates common subexpressions."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import PARAMETER, toposort
from lazyarr.ir.node import Node, Op
from lazyarr.ir.trace import blaming, recording
from lazyarr.ops.elementwise import ADD, MULTIPLY

Rewrite = Callable[[Node], Node | None]


@exact_equality
class Rule(NamedTuple):
    """Given a node whose inputs are final, `apply` returns a node with the same bits, or None."""

    ops: tuple[Op | type[Op], ...]
    apply: Rewrite

    def matches(self, op: Op) -> bool:
        return any(op is o or (isinstance(o, type) and isinstance(op, o)) for o in self.ops)


def rule(rules: list[Rule], *ops: Op | type[Op]) -> Callable[[Rewrite], Rewrite]:
    """Add a function to `rules`, to be tried on nodes of these primitives or classes of them."""

    def register(function: Rewrite) -> Rewrite:
        rules.append(Rule(ops, function))
        return function

    return register


_dispatch: dict[tuple[Rule, ...], dict[Op, list[Rewrite]]] = {}
"""For each list of rules in use: those that apply to each primitive that has been met."""


def _identity(node: Node) -> Hashable:
    """Return a key that is equal for nodes with equal values."""
    inputs = node.inputs
    if node.op in (ADD, MULTIPLY) and node.dtype.kind != "c":
        return node.op, frozenset(inputs)
    return node.op, inputs, node.op.key(node)


def rewrite(
    outputs: Sequence[Node], rules: Sequence[Rule], *, merge: bool
) -> tuple[list[Node], Counter[str]]:
    """Return new outputs to which no rule applies, and how often each rule fired.

    Whatever a rule makes is rewritten and merged in turn, so one pass reaches the fixed point.
    """
    fired: Counter[str] = Counter()
    final: dict[Node, Node] = {}
    interned: dict[Hashable, Node] = {}
    replaced: dict[Node, tuple[Hashable, Node]] = {}
    rules_for = _dispatch.setdefault(tuple(rules), {})

    def visit(node: Node) -> list[Node]:
        """Finish `node`, or return the nodes that must be finished first."""
        if node in replaced:
            key, replacement = replaced.pop(node)
            final[node] = interned[key] = final[replacement]
            return []
        if unfinished := [source for source in node.inputs if source not in final]:
            return unfinished[::-1]
        recording.origin = node.origin
        op = node.op
        # Always a new node: serials then follow this pass's order.
        new = node if op is PARAMETER else node.with_inputs([final[i] for i in node.inputs])
        key = _identity(new) if merge else new
        if key in interned:
            fired["merge"] += bool(node.inputs)
            final[node] = interned[key]
            return []
        if op not in rules_for:
            rules_for[op] = [candidate.apply for candidate in rules if candidate.matches(op)]
        for apply in rules_for[op]:
            if (better := apply(new)) is not None:
                fired[apply.__name__] += 1
                replaced[node] = key, better
                return [better]
        final[node] = final[new] = interned[key] = new
        return []

    with blaming(None):
        stack = toposort(outputs)[::-1]
        while stack:
            first = [] if stack[-1] in final else visit(stack[-1])
            if first:
                stack += first
            else:
                stack.pop()
    return [final[node] for node in outputs], +fired

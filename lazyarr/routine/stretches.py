"""Divides a straight stretch of nodes between registers and kernels."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE
from lazyarr.ops.elementwise import DIVISION, Elementwise
from lazyarr.ops.movement import Movement
from lazyarr.ops.reductions import REDUCE
from lazyarr.ops.sources import CONSTANT
from lazyarr.routine.steps import TINY

_MAX_UNROLLED_TERMS = 256
"""The most terms that sums of tiny arrays may have in all, as a product of small matrices does."""


def is_element_write(node: Node) -> bool:
    """Return whether `node` is best done by storing a few elements into its array's memory."""
    if node.op not in (SCATTER, UPDATE) or node.inputs[1].size > TINY:
        return False
    return node.op is SCATTER or node.size > TINY


def unrolled(nodes: Sequence[Node], escaping: Container[Node]) -> set[Node]:
    """Return the `nodes` to compute in registers. `escaping` ones are read by other stretches.

    Those are the tiny ones, and the terms of tiny sums: a product of 4 by 4 matrices has 64.
    """
    terms: set[Node] = set()
    readers: dict[Node, list[Node]] = defaultdict(list)

    def is_at_hand(node: Node) -> bool:
        return node.size <= TINY or node in terms or node.op is CONSTANT

    for node in nodes:
        for source in node.inputs:
            readers[source].append(node)
        is_cheap = isinstance(node.op, Movement) or (
            isinstance(node.op, Elementwise) and node.op.cost < DIVISION
        )
        is_small = TINY < node.size <= _MAX_UNROLLED_TERMS and node not in escaping
        if is_small and is_cheap and all(map(is_at_hand, node.inputs)):
            terms.add(node)
    for node in reversed(nodes):
        if node in terms and not all(
            x in terms or (x.op is REDUCE and x.size <= TINY) for x in readers[node]
        ):
            terms.discard(node)
    for node in nodes:
        if not all(map(is_at_hand, node.inputs)):
            terms.discard(node)

    def is_tiny(node: Node) -> bool:
        if node.size > TINY or node.op.native or is_element_write(node):
            return False
        operands = node.inputs[isinstance(node.op, Movement) or node.op is GATHER :]
        return all(x.size <= TINY or x in terms for x in operands)

    return terms | set(filter(is_tiny, nodes))


@exact_equality
class Stretch(NamedTuple):
    before: list[Node]
    kernels: list[Node]
    after: list[Node]


def divide(nodes: Sequence[Node], large: set[Node], reads: Callable[[Node], list[Node]]) -> Stretch:
    """Put the `large` nodes into one plan, with the small ones that stand between two of them.

    `reads` gives the values whose memory or registers a node needs. A write also waits for the
    earlier readers of its array, so that it can be in place.
    """
    if not large:
        return Stretch(list(nodes), [], [])
    waits_for: dict[Node, list[Node]] = {}
    readers: dict[Node, list[Node]] = defaultdict(list)
    following = set(large)
    for node in nodes:
        sources = reads(node)
        waits_for[node] = sources + (readers[sources[0]] if node.op in (SCATTER, UPDATE) else [])
        for source in sources:
            readers[source].append(node)
        if not following.isdisjoint(waits_for[node]):
            following.add(node)
    leading = set(large)
    for node in reversed(nodes):
        if node in leading:
            leading.update(waits_for[node])
    return Stretch(
        [node for node in nodes if node not in following],
        [node for node in nodes if node in following and node in leading],
        [node for node in nodes if node in following and node not in leading],
    )

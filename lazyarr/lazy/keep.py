"""Which values an evaluation stores, besides those that were asked for."""

from collections.abc import Sequence
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.facts import is_reproducible
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import MultiOp, Node
from lazyarr.lazy.auto import ALWAYS_COMPILED
from lazyarr.lazy.pending import ledger_of, readable_from_outside
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Movement
from lazyarr.ops.sources import BUFFER


@exact_equality
class Verdict(NamedTuple):
    stored: dict[Node, None]
    passed_over: list[Node]
    """The shared nodes that will be stored if they are met again."""


def worth_storing(nodes: list[Node], roots: Sequence[Node], *, is_flush: bool) -> Verdict:
    """Choose the nodes to store, among those that something outside this graph can read again.

    Such a node is stored when it is met a second time, so that none is evaluated more than
    twice. Unless it is far larger than the data that it is made from, it is stored at once if:

    - a second evaluation could give other bits;
    - it repeats work on a value that is no longer held;
    - it looks like the next state of a loop, as every value does that a flush cuts through.

    In `e = exp(x); y = e / sum(e)`, computing `y` stores `e` for the first reason.
    """
    verdict = Verdict({}, [])
    shared = readable_from_outside(nodes, set(roots))
    if not shared:
        return verdict
    stored, present = verdict.stored, set(nodes)
    buffers = [node for node in nodes if node.op is BUFFER]
    states = {(node.shape, node.dtype) for node in buffers if not node.params["borrowed"]}
    modest = max([ALWAYS_COMPILED, *(node.size for node in buffers)])
    inexact: set[Node] = set()
    repeating: set[Node] = set()
    in_memory: set[Node] = set()
    for node in nodes:
        if not node.inputs:
            in_memory.add(node)
            continue
        seen = ledger_of(node).seen
        if not (inexact.isdisjoint(node.inputs) and is_reproducible(node)):
            inexact.add(node)
        if seen:
            modest = max(modest, node.size)
        if seen or not repeating.isdisjoint(node.inputs):
            repeating.add(node)
        if isinstance(node.op, MultiOp):
            stored.update((pick, None) for pick in node.picks() if pick not in present)
        elif isinstance(node.op, Movement) and node.inputs[0] in in_memory:
            in_memory.add(node)
        elif node in shared:
            is_state = is_flush or (node.shape, node.dtype) in states
            is_urgent = is_state or node in inexact or node in repeating
            if seen or (is_urgent and node.size <= modest):
                stored[node] = None
                in_memory.add(node)
                inexact.discard(node)
                repeating.discard(node)
            else:
                verdict.passed_over.append(node)
                if node in inexact:
                    stored.update(_sums_beneath(node, modest))
    return verdict


def _sums_beneath(root: Node, modest: int) -> dict[Node, None]:
    """Return the sums beneath `root`. With those stored, one back end gives it the same bits."""
    return {
        node: None
        for node in toposort([root])
        if not isinstance(node.op, Elementwise | MultiOp)
        and not is_reproducible(node)
        and node.size <= modest
    }

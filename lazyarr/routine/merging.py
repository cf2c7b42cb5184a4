"""Joins loops and branches that repeat each other's work, and drops results that nobody reads.

A derivative of a loop computes the loop's values again. Joined, they are computed once, and an
array that both write needs no copy.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from lazyarr.control.body import Body
from lazyarr.control.scan import SCAN
from lazyarr.ir.graph import Graph, parameter, toposort
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.sources import CONSTANT
from lazyarr.rewrite import tidied


def is_branch(node: Node) -> bool:
    return "branches" in node.params


@dataclass(eq=False)
class _Siblings:
    members: list[Node]
    bits: int
    """One for each member."""
    beneath: int
    """The bits of the loops and branches that any member depends on."""


def merged(outputs: Sequence[Node]) -> list[Node]:
    """Return the same values, from fewer or lighter loops. Each must go one way only."""
    order, picks = toposort(outputs), defaultdict(list)
    for node in order:
        if node.op is PICK:
            picks[node.inputs[0]].append(node)
    family_of = {x: family.members for family in _families(order) for x in family.members}
    new: dict[Node, Node] = {}
    pending = order[::-1]
    while pending:
        node = pending[-1]
        members = family_of.get(node, [node])
        if missing := [x for member in members for x in member.inputs if x not in new]:
            pending += sorted(missing, key=lambda x: -x.serial)
        elif pending.pop() in new:
            continue
        elif len(members) > 1 or (node.op is SCAN and _has_unread(node, picks[node])):
            wanted = [pick for member in members for pick in picks[member]]
            with blaming(node.origin):
                new.update(zip(wanted, _joined(members, wanted, new)))
            new.update((member, member) for member in members)
        else:
            new[node] = node.with_inputs([new[x] for x in node.inputs]) if node.inputs else node
    return [new[node] for node in outputs]


def _has_unread(node: Node, picks: Sequence[Node]) -> bool:
    return len({pick.params["index"] for pick in picks}) < len(node.params["loop"].body.outputs)


def _identity(node: Node) -> Hashable:
    return CONSTANT.key(node) if node.op is CONSTANT else node


def _families(order: Sequence[Node]) -> list[_Siblings]:
    """Group the loops and branches that are alike, and do not depend on each other."""
    families: list[_Siblings] = []
    alike: dict[Hashable, list[_Siblings]] = defaultdict(list)
    beneath: dict[Node, int] = {}
    for node in order:
        below = 0
        for source in node.inputs:
            below |= beneath[source]
        beneath[node] = below
        if node.op is not SCAN and not is_branch(node):
            continue
        bit = 1 << sum(len(family.members) for family in families)
        beneath[node] |= bit
        candidates = alike[node.op, _identity(node.inputs[0]), *node.origin]
        waits_for = _with_relatives(below, families) if candidates else 0
        for family in candidates:
            if not family.bits & waits_for and any(_repeats(node, x) for x in family.members):
                family.members.append(node)
                family.bits, family.beneath = family.bits | bit, family.beneath | below
                break
        else:
            candidates.append(_Siblings([node], bit, below))
            families.append(candidates[-1])
    return families


def _with_relatives(bits: int, families: Sequence[_Siblings]) -> int:
    """Return what a node that depends on `bits` will wait for, once families are joined."""
    before = 0
    while bits != before:
        before = bits
        for family in reversed(families):
            bits |= family.bits | family.beneath if bits & family.bits else 0
    return bits


def _repeats(first: Node, second: Node) -> bool:
    """Return whether two branches or loops with one first input have work in common."""
    if is_branch(first):
        return True
    loops = first.params["loop"], second.params["loop"]
    if len(loops[0].directions | loops[1].directions) > 1:
        return False
    ours, theirs = ({*map(_identity, node.inputs)} for node in (first, second))
    if loops[0].steps and not (loops[0].carries and loops[1].carries):
        return ours <= theirs or theirs <= ours
    _, (ours, theirs) = joined_loops([first, second])
    return not {*ours[: loops[0].carries]}.isdisjoint(theirs[: loops[1].carries])


def _joined(members: Sequence[Node], picks: Sequence[Node], new: dict[Node, Node]) -> list[Node]:
    """Return the `picks` of some nodes as results of one, whose inputs are looked up in `new`."""
    nodes = [node.with_inputs([new[x] for x in node.inputs]) for node in members]
    wanted = [(members.index(pick.inputs[0]), pick.params["index"]) for pick in picks]
    if is_branch(nodes[0]):
        operands, arms = joined_branches(nodes)
        graphs = [Graph([*operands.values()], [arm[i][j] for i, j in wanted]) for arm in arms]
        return branch_like(nodes[0], [*operands], graphs)
    body, results = joined_loops(nodes)
    is_final = [j < nodes[i].params["loop"].carries for i, j in wanted]
    finals = [results[i][j] for (i, j), flag in zip(wanted, is_final) if flag]
    rows = [results[i][j] for (i, j), flag in zip(wanted, is_final) if not flag]
    found = nodes[0].params["loop"].over(body, finals, rows, nodes[0].inputs[0], hoists=False)
    lasts, stacks = iter(found), iter(found[len(finals) :])
    return [next(lasts if flag else stacks) for flag in is_final]


def branch_like(node: Node, operands: Sequence[Node], graphs: Sequence[Graph]) -> list[Node]:
    """Return the results of a branch on the predicate of `node`, without the unread operands."""
    read = {x for graph in graphs for y in graph.nodes for x in y.inputs}
    read.update(x for graph in graphs for x in graph.outputs)
    used = [i for i in range(len(operands)) if any(g.parameters[i] in read for g in graphs)]
    branches = tuple(Graph([g.parameters[i] for i in used], g.outputs) for g in graphs)
    inputs = node.inputs[0], *(operands[i] for i in used)
    return list(node.op.results(*inputs, branches=branches))  # type: ignore[attr-defined]


def joined_branches(nodes: Sequence[Node]) -> tuple[dict[Node, Node], list[list[list[Node]]]]:
    """Return a leaf for each operand of some branches, and for each arm the results of each."""
    leaves = {x: parameter(x.spec) for node in nodes for x in node.inputs[1:]}
    arms = []
    for side in range(2):
        each = [x.params["branches"][side](*map(leaves.get, x.inputs[1:])) for x in nodes]
        graph = tidied(Graph([*leaves.values()], [x for results in each for x in results]))
        found = iter(graph(*leaves.values()))
        arms.append([[next(found) for _ in results] for results in each])
    return leaves, arms


def joined_loops(nodes: Sequence[Node]) -> tuple[Body, list[list[Node]]]:
    """Return one body for scans with the same steps, and the carries and rows of each in it."""
    body, each = Body(), []
    for node in nodes:
        loop = node.params["loop"]
        loop = loop._replace(body=tidied(loop.body)) if len(nodes) > 1 else loop
        leaves, rows = loop.open(body, node.inputs)
        each.append([*leaves[1 : 1 + loop.carries], *rows])
    roots = [*body.updates.values(), *(x for results in each for x in results)]
    kept = iter(_without_repeats(body, roots) if len(nodes) > 1 else roots)
    body.updates = {leaf: next(kept) for leaf in body.updates}
    return body, [[next(kept) for _ in results] for results in each]


def _without_repeats(body: Body, roots: Sequence[Node]) -> list[Node]:
    """Return `roots`, with one node in place of all those that are equal in every step.

    Carries that start equal are taken to stay equal, until their updates show otherwise.
    """
    order = toposort([*roots, *body.carries])
    label: dict[Node, Hashable] = {
        leaf: (role, _identity(x), leaf in body.carries and body.sweeps[leaf] % 2)
        for role, table in enumerate((body.carries, body.sequences, body.constants))
        for leaf, x in table.items()
    }
    while True:
        first: dict[Hashable, Node] = {}
        twin: dict[Node, Node] = {}
        for node in order:
            key = label.get(node) or (node.op, node.op.key(node), *map(twin.get, node.inputs))
            twin[node] = first.setdefault(key, node)
        split = {leaf: (twin[leaf], twin[update]) for leaf, update in body.updates.items()}
        if len(set(split.values())) == len({twin[leaf] for leaf in split}):
            break
        label.update(split)

    once = {node: node for node in order if not node.inputs}
    for node in first.values():
        if node.inputs:
            once[node] = node.with_inputs([once[twin[x]] for x in node.inputs])
    return [once[twin[root]] for root in roots]

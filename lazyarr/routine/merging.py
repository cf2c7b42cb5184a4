"""Joins loops and branches that repeat each other's work, and drops results that nobody reads.

A derivative of a loop computes the loop's values again. Joined, they are computed once, and an
array that both write needs no copy.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from lazyarr.control.body import Body
from lazyarr.control.counted import new_counter
from lazyarr.control.scan import SCAN, count_by_index
from lazyarr.control.while_loop import as_scan, counted_by, repeat
from lazyarr.ir.graph import Graph, parameter, substitute, toposort
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.sources import CONSTANT
from lazyarr.rewrite import tidied
from lazyarr.routine.steps import TINY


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
    outputs = _into_while_loops(outputs)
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


def replays_writes(node: Node) -> bool:
    """Return whether a scan repeats a while loop that writes one of the scan's own arrays."""
    if (loop := counted_by(node)) is None:
        return False
    ours = node.inputs[1 : 1 + node.params["loop"].carries]
    return any(
        x.size > TINY and x in ours for x in loop.inputs[1 : len(loop.params["body"].outputs)]
    )


def _into_while_loops(outputs: Sequence[Node]) -> Sequence[Node]:
    """Let each while loop take the steps of a scan that goes its way, and waits only to count."""
    order = toposort(outputs)
    for node in (x for x in order if x.op is SCAN and replays_writes(x)):
        count, loop = node.inputs[0], node.inputs[0].inputs[0]
        if True in node.params["loop"].directions or loop in toposort(node.inputs[1:]):
            continue
        body, last = Body(), dict[Node, Node]()
        form = as_scan(tidied(loop.params["body"]), with_flag=True)
        leaves, flag = form.open(body, [count, *loop.inputs[1:]])
        own = leaves[1 : 1 + form.carries]
        each = [own + count_by_index(body, count, flag, last)]
        (*finals, again), theirs = _opened_once(body, [node], each)
        (again,) = body.replace({body.index: new_counter(body)}, [again])
        wanted = [leaf for leaf in (*finals, *theirs) if leaf not in last]
        with blaming(loop.origin):
            *results, steps = repeat(body, wanted, loop.inputs[0], again, hoists=False)
        found = dict(zip([*wanted, *last], results + substitute([*last.values()], {count: steps})))
        new = {loop: [*map(found.get, finals), steps], node: [*map(found.get, theirs)]}
        picks = (x for x in order if x.op is PICK and x.inputs[0] in new)
        changes: dict[Node, Any] = {x: new[x.inputs[0]][x.params["index"]] for x in picks}
        return _into_while_loops(substitute(outputs, changes))
    return outputs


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
    return _share_a_carry(first, second)


def is_first_sweep(node: Node, other: Node) -> bool:
    """Return whether `node` is a scan of carries alone, some of which the scan `other` repeats."""
    if node.op is not SCAN or _identity(node.inputs[0]) != _identity(other.inputs[0]):
        return False
    loop = node.params["loop"]
    is_plain = not loop.sequences and len(loop.body.outputs) == loop.carries
    return is_plain and not any(loop.sweeps) and _share_a_carry(node, other)


def _share_a_carry(first: Node, second: Node) -> bool:
    _, (own, others) = joined_loops([first, second])
    return not {*own[: first.params["loop"].carries]}.isdisjoint(
        others[: second.params["loop"].carries]
    )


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
    body = Body()
    return body, _opened_once(body, nodes, [])


def _opened_once(body: Body, nodes: Sequence[Node], each: list[list[Node]]) -> list[list[Node]]:
    """Add scans to `body`, and their results to `each`. Return that, with no work done twice."""
    are_several = len(nodes) + len(each) > 1
    for node in nodes:
        loop = node.params["loop"]
        loop = loop._replace(body=tidied(loop.body)) if are_several else loop
        leaves, rows = loop.open(body, node.inputs)
        each.append([*leaves[1 : 1 + loop.carries], *rows])
    roots = [*body.updates.values(), *(x for results in each for x in results)]
    kept = iter(_without_repeats(body, roots) if are_several else roots)
    body.updates = {leaf: next(kept) for leaf in body.updates}
    return [[next(kept) for _ in results] for results in each]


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

"""Joining scans that repeat each other's work, and dropping the results that nobody reads.

A derivative of a scan is a second scan over the same inputs. Joined, they pass over them once.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from lazyarr.control.body import Body
from lazyarr.control.scan import SCAN, scan
from lazyarr.ir.graph import Graph, toposort
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.sources import CONSTANT


def merge_scans(graph: Graph) -> Graph:
    """Return a graph with the same values, and fewer or lighter scans."""
    # Scans with equally long chains of scans beneath them cannot depend on each other.
    depth = dict.fromkeys(graph.parameters, 0)
    picks: dict[Node, list[Node]] = defaultdict(list)
    others: dict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        depth[node] = max(map(depth.__getitem__, node.inputs), default=0) + (node.op is SCAN)
        if node.op is PICK and node.inputs[0].op is SCAN:
            picks[node.inputs[0]].append(node)
        elif node.op is not SCAN and depth[node]:
            others[depth[node]].append(node)
    scans: dict[int, list[Node]] = defaultdict(list)
    for node in picks:
        scans[depth[node]].append(node)

    new: dict[Node, Node] = {}
    for level in sorted(scans):
        for family in _families(scans[level]):
            with blaming(family[0].origin):
                new |= _joined({node: picks[node] for node in family}, new)
        for node in others[level]:
            new[node] = node.with_inputs([new.get(x, x) for x in node.inputs])
    return Graph(graph.parameters, [new.get(node, node) for node in graph.outputs])


def _identity(node: Node) -> Hashable:
    return CONSTANT.key(node) if node.op is CONSTANT else node


def _families(scans: Sequence[Node]) -> list[list[Node]]:
    """Group independent scans that take the same steps, on inputs that the first of them has."""
    families: list[tuple[set[Hashable], list[Node]]] = []
    for node in sorted(scans, key=lambda node: -len(node.inputs)):
        loop = node.params["loop"]
        traits = {(loop.steps, loop.reverse), *map(_identity, node.inputs)}
        family = next((members for shared, members in families if traits <= shared), None)
        if family is None:
            families.append((traits, [node]))
        else:
            family.append(node)
    return [members for _, members in families]


def _joined(family: dict[Node, list[Node]], new: dict[Node, Node]) -> dict[Node, Node]:
    """Return the picks of some scans as results of one, whose inputs are looked up in `new`."""
    body = Body()
    finals, rows = {}, {}
    for node, picks in family.items():
        loop = node.params["loop"]
        leaves, stacked = loop.open(body, [new.get(x, x) for x in node.inputs])
        for pick in picks:
            index = pick.params["index"]
            if index < loop.carries:
                finals[pick] = leaves[index]
            else:
                rows[pick] = stacked[index - loop.carries]
    roots = [*finals.values(), *rows.values(), *body.updates.values()]
    kept = _without_repeats(body, roots)
    wanted = len(finals) + len(rows)
    body.updates = dict(zip(body.updates, kept[wanted:]))
    results = scan(body, kept[: len(finals)], kept[len(finals) : wanted], loop.steps, loop.reverse)
    return dict(zip([*finals, *rows], results))


def _without_repeats(body: Body, roots: Sequence[Node]) -> list[Node]:
    """Return `roots`, with one node in place of all those that are equal in every step.

    Carries that start equal are taken to stay equal, until their updates show otherwise.
    """
    tables = (body.carries, body.sequences, body.constants)
    order = toposort([*roots, *body.carries])
    label: dict[Node, Hashable] = {
        leaf: (role, _identity(x)) for role, table in enumerate(tables) for leaf, x in table.items()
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

    merged = {node: node for node in order if not node.inputs}
    for node in first.values():
        if node.inputs:
            merged[node] = node.with_inputs([merged[twin[x]] for x in node.inputs])
    return [merged[twin[root]] for root in roots]

"""Gives a backward sweep an array as it was, by undoing the writes of the forward one.

A triangular solve writes one element in each step, and reads all before it. The tape then holds
what that write replaced, and neither the elements that were read nor a copy of the array.
"""

from collections.abc import Collection, Sequence

from lazyarr.control.body import Body
from lazyarr.control.graphs import dependents
from lazyarr.control.scan import SCAN
from lazyarr.ir.facts import inner_graphs
from lazyarr.ir.graph import Graph, parameter, toposort
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import Derived, blaming
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE
from lazyarr.ops.movement import RESHAPE, reshape, select
from lazyarr.routine.merging import branch_like, is_branch, joined_branches, joined_loops
from lazyarr.routine.steps import TINY
from lazyarr.routine.tape_sizes import holds_steps, likely_runs, rewrites_an_array


def history(array: Node) -> tuple[list[Node], int]:
    """Return `array` and its earlier versions, and about how many elements the writes change."""
    versions, written = [array], 0
    while True:
        node = versions[-1]
        if node.op in (SCATTER, UPDATE, RESHAPE):
            versions.append(node.inputs[0])
            written += sum(value.size for value in node.inputs[1:2])
            continue
        if node.op is not PICK or not holds_steps(whole := node.inputs[0]):
            return versions, written
        index, graphs = node.params["index"], inner_graphs(whole)
        inner = [history(graph.outputs[index]) for graph in graphs]
        starts = {_position(each[-1], graph) for (each, _), graph in zip(inner, graphs)}
        if whole.op is SCAN:
            loop = whole.params["loop"]
            if starts != {1 + index} or index >= loop.carries or len(loop.directions) > 1:
                return versions, written
        elif len(starts) > 1 or None in starts:
            return versions, written
        versions.append(whole.inputs[(starts.pop() or 0) + is_branch(whole)])
        written += likely_runs(whole) * max(count for _, count in inner)


def _position(node: Node, graph: Graph) -> int | None:
    return graph.parameters.index(node) if node in graph.parameters else None


def undoing_sweep(body: Body, carry: Node, late: Collection[Node]) -> int | None:
    """Return the sweep in which to undo the writes to `carry`, if all `late` ones go that way."""
    own = body.sweeps[carry]
    sweeps = [body.sweeps[leaf] for leaf in late if leaf in body.carries] or [own + 1]
    return min(sweeps) if all(x > own and (x - own) % 2 for x in sweeps) else None


def add_undoing(
    body: Body, carry: Node, last: Node, sweep: int, late: Collection[Node], rows: Sequence[Node]
) -> tuple[Node, list[Node]]:
    """Add a carry that goes from the `last` value of `carry` back to its first.

    The inner loops that depend on the `late` leaves then read that. Return it, and the new `rows`.
    """
    carries = [leaf for leaf in body.carries if leaf in late]
    outputs = [*(body.updates[leaf] for leaf in carries), *rows]
    restored = body.carry(last)
    outputs, body.updates[restored] = _undone(body.updates[carry], restored, outputs, late)
    body.sweeps[restored] = sweep
    return restored, body.advance(carries, outputs)


def _undone(
    array: Node, restored: Node, outputs: Sequence[Node], leaves: Collection[Node]
) -> tuple[list[Node], Node]:
    """Return `outputs`, and the earliest version of `array` as made from its equal, `restored`."""
    versions, back = history(array)[0], [restored]

    def version(age: int) -> Node:
        while len(back) <= age:
            back.append(_before(versions[len(back) - 1], back[-1]))
        return back[age]

    order = toposort(outputs)
    late, ages = dependents(order, leaves), {x: age for age, x in enumerate(versions)}
    # An element may be read from an older version only if no inner loop must wait for it.
    is_flat = not any(map(holds_steps, [*order, *(x.inputs[0] for x in versions if x.op is PICK)]))
    new: dict[Node, Node] = {}
    several: dict[Node, list[Node]] = {}
    for node in order:
        if node.op is PICK and node.inputs[0] in several:
            new[node] = several[node.inputs[0]][node.params["index"]]
        elif node in late and holds_steps(node):
            flags = [x in late for x in node.inputs]
            end = 1 + node.params["loop"].carries if node.op is SCAN else len(node.inputs)
            # The derivative of a loop or branch that writes undoes those writes as it goes.
            starts = sorted(ages[x] for x in node.inputs[:end] if ages.get(x, 0) >= len(back))
            age = next((i for i in starts if _derives_from(node, versions[i - 1])), None)
            fixed_from = end if node.op is SCAN else 0
            if rewrites_an_array(node):  # which it must do early, or else that is saved whole
                fixed_from = len(node.inputs)
            inputs = [
                version(ages[x]) if x in ages and i >= fixed_from and ages[x] != age else x
                for i, x in enumerate(node.inputs)
            ]
            new[node] = node.with_inputs([new.get(x, x) for x in inputs])
            if age is not None and age >= len(back):
                flags = [flag or x in back for flag, x in zip(flags, inputs)]
                if found := _through(versions[age - 1], version(age - 1), new[node], flags):
                    *several[node], earlier = found
                    back.append(earlier)
        elif node in late and node.inputs:
            for x in node.inputs if is_flat else ():
                if x.op is GATHER and x.inputs[0] in ages and x not in new and x.size <= TINY:
                    new[x] = x.with_inputs([version(ages[x.inputs[0]]), *x.inputs[1:]])
            new[node] = node.with_inputs([new.get(x, x) for x in node.inputs])
    return [new.get(x, x) for x in outputs], version(len(versions) - 1)


def _derives_from(node: Node, version: Node) -> bool:
    writer = version.inputs[0]
    return version.op is PICK and writer.op is node.op and writer.inputs[0] is node.inputs[0]


def _before(write: Node, after: Node) -> Node:
    """Return what `write` was made from, given its equal."""
    base, *operands = write.inputs
    with blaming(Derived(write.origin)):
        if write.op is RESHAPE:
            return reshape(after, base.shape)
        if write.op is UPDATE:
            return UPDATE(after, select(base, write.params["region"]), **write.params)
        if write.op is SCATTER:
            return SCATTER(after, GATHER(base, *operands[1:]), *operands[1:], combine=None)
    return _through(write, after, None, ())[-1]


def _through(pick: Node, after: Node, partner: Node | None, flags: Sequence[bool]) -> list[Node]:
    """Undo a loop or a branch, within a `partner` whose flagged inputs are late.

    Return the partner's results and the array as it was, or nothing if the two cannot be joined.
    """
    writer, index = pick.inputs[0], pick.params["index"]
    nodes = [writer, *filter(None, [partner])]
    given = {x for x, flag in zip(nodes[-1].inputs, flags) if flag}
    with blaming(Derived(writer.origin)):
        if is_branch(writer):
            (leaves, arms), restored = joined_branches(nodes), parameter(after.spec)
            graphs, late = [], {leaves[x] for x in given if x in leaves}
            for own, *others in arms:
                outputs, earlier = _undone(own[index], restored, others[0] if others else [], late)
                graphs.append(Graph([*leaves.values(), restored], [*outputs, earlier]))
            return branch_like(writer, [*leaves, after], graphs)
        body, (own, *others) = joined_loops(nodes)
        loop, theirs = nodes[-1].params["loop"], others[0] if others else []
        finals, rows = theirs[: loop.carries], theirs[loop.carries :]
        carry = own[index]
        tables = body.carries | body.sequences | body.constants
        late = {leaf for leaf, x in tables.items() if x in given}
        late |= {leaf for leaf in finals if (body.sweeps[leaf] - body.sweeps[carry]) % 2}
        late = body.reached_by(late)
        if (sweep := undoing_sweep(body, carry, late)) is None:
            return []
        restored, rows = add_undoing(body, carry, after, sweep, late, rows)
        found = loop.over(body, [restored, *finals], rows, writer.inputs[0], hoists=False)
        return [*found[1:], found[0]]

"""Estimates of how much a tape must hold, by which the cheapest way to keep an array is chosen.

A later sweep can get an array as it was from a tape of the elements that it reads, from a copy, or
by undoing writes. The first and the last cost at most a share of the work. A copy may cost any
multiple of it, so lengths that are not known are guessed short.
"""

from collections.abc import Collection, Sequence

from lazyarr.control.body import is_costly
from lazyarr.control.graphs import chosen, dependents, varying_carries
from lazyarr.control.scan import SCAN, Scan
from lazyarr.ir.facts import at_any_depth, inner_graphs, work
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import PICK, Node
from lazyarr.ops.assembly import SCATTER, UPDATE, indices_of
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Movement
from lazyarr.routine.merging import is_branch
from lazyarr.routine.steps import TINY

_UNKNOWN_STEPS, _SHARE_OF_AN_AXIS = 16, 8


def holds_steps(node: Node) -> bool:
    return node.op is SCAN or is_branch(node)


def is_worth_saving(node: Node) -> bool:
    """Return whether `node` is better kept than made again from its operands."""
    is_position = node.dtype.kind in "iu" and isinstance(node.op, Elementwise) and not node.shape
    return is_costly(node) and not is_position


def is_smaller(node: Node) -> bool:
    """Return whether `node` takes less memory than an operand, as a part or a comparison does."""
    return any(node.nbytes < x.nbytes for x in node.inputs)


def likely_runs(node: Node, share: int = _SHARE_OF_AN_AXIS) -> int:
    """Return about how often a loop or a branch runs its body: once in `share` of an axis."""
    if node.op is not SCAN:
        return 1
    loop: Scan = node.params["loop"]
    if loop.steps is not None:
        return loop.steps
    moving = dependents(loop.body.nodes, loop.body.parameters[:1])
    lengths = [
        length // share + 2
        for x in loop.body.nodes
        if (indices := indices_of(x))
        for position, length in zip(indices, x.inputs[0].shape)
        if position in moving
    ]
    return min(lengths, default=_UNKNOWN_STEPS)


def likely_work(nodes: Sequence[Node]) -> int:
    """Return about how many additions `nodes` take."""
    return sum(
        likely_runs(x, 2) * max(likely_work(graph.nodes) for graph in inner_graphs(x))
        if holds_steps(x)
        else work(x.inputs[1] if x.op in (SCATTER, UPDATE) else x) * getattr(x.op, "cost", 1)
        for x in nodes
        if x.op is not PICK
    )


def late_inputs(loop: Scan, given: Sequence[bool]) -> list[bool]:
    """Return which parameters the first pass does without, if it lacks the inputs `given`."""
    sweeps = loop.sweeps[1 : 1 + loop.carries]
    turn = min((x for x in sweeps if (x - min(sweeps)) % 2), default=max(loop.sweeps) + 1)
    flags = [False, *(flag or x >= turn for flag, x in zip(given[1:], sweeps))]
    return varying_carries(loop.body, [*flags, *given[len(flags) :]], loop.carries, first=1)


def rewrites_an_array(node: Node) -> bool:
    """Return whether a loop in `node` writes an array in one sweep, and goes on in another."""
    for scan in (x for x in at_any_depth([node]) if x.op is SCAN):
        sweeps = scan.params["loop"].sweeps[1 : 1 + scan.params["loop"].carries]
        if any(x.size > TINY and own < max(sweeps) for x, own in zip(scan.inputs[1:], sweeps)):
            return True
    return False


def bytes_read(node: Node, late: Sequence[bool], position: int) -> int:
    """Return how many bytes for one input a loop or branch would save, for its `late` part."""
    flags = late_inputs(node.params["loop"], late) if node.op is SCAN else late[1:]
    first = node.op is not SCAN
    return likely_runs(node) * max(
        sum(saved_from(g.parameters[position - first], g.outputs, chosen(g.parameters, flags)))
        for g in inner_graphs(node)
    )


def saved_from(array: Node, outputs: Sequence[Node], leaves: Collection[Node]) -> tuple[int, int]:
    """Return how many bytes for `array` a step saves for itself, and how much for its inner loops.

    The later sweep computes those `outputs` that depend on its `leaves`.
    """
    order = toposort(outputs)
    late, versions = dependents(order, leaves), {array}
    for node in order:
        if node.op is PICK:
            sources = [x for x in node.inputs[0].inputs if x.spec == node.spec]
        elif isinstance(node.op, Movement | Elementwise) or node.op in (SCATTER, UPDATE):
            sources = [x for x in node.inputs if x.size <= node.size]
        else:
            continue
        if node not in late and not versions.isdisjoint(sources):
            versions.add(node)

    def is_saved(node: Node) -> bool:
        return node not in late and (node in versions or is_worth_saving(node) or is_smaller(node))

    own = inner = 0
    derived = dependents([x for x in order if not holds_steps(x)], versions) - versions
    for node in toposort(late.intersection(outputs), stop=is_saved):
        read = [i for i, x in enumerate(node.inputs) if x in versions]
        if node in derived and is_saved(node):
            own += node.nbytes
        elif not read or node in versions:
            continue
        elif node in late and holds_steps(node):
            flags = [x in late for x in node.inputs]
            inner += sum(min(array.nbytes, bytes_read(node, flags, i)) for i in read)
        else:
            own += array.nbytes
    return own, inner

"""Separates a scan that goes both ways into one for each, with tapes between them.

The *early* loop takes the first sweep, and saves what the *late* one cannot cheaply make again. A
value is *perishable* if it would have to be saved. An inner loop that reads a little of a large
perishable array is separated too, to any depth, so that only those elements are saved. Any other is
left for the late loop to separate, whose steps then each fill a short tape and use it up.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from lazyarr.control.body import Body
from lazyarr.control.graphs import chosen, dependents
from lazyarr.control.scan import SCAN
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, parameter, substitute, toposort
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.elementwise import ADD, MULTIPLY
from lazyarr.ops.movement import viewed
from lazyarr.ops.sources import full_like
from lazyarr.rewrite import tidied
from lazyarr.routine.merging import branch_like, is_first_sweep, joined_loops, replays_writes
from lazyarr.routine.steps import TINY
from lazyarr.routine.tape_blocks import block_length, in_blocks, is_block
from lazyarr.routine.tape_sizes import (
    bytes_read,
    holds_steps,
    is_smaller,
    is_worth_saving,
    late_inputs,
    likely_runs,
    saved_from,
)
from lazyarr.routine.tapes import AFTER, EXTEND, RECALL, RESERVE, SAVE, Reel, Tape
from lazyarr.routine.undoing import add_undoing, history, undoing_sweep

_WORTH_A_SECOND_RUN = 64
"""An inner loop of fixed length is run again if it would save so many times its inputs."""


@exact_equality
class _TapePlace(NamedTuple):
    """Where a step's values go."""

    position: Node
    reel: Reel
    rows_per_step: int
    likely_steps: int = 1
    """For each of the outermost loop's."""


def goes_both_ways(node: Node) -> bool:
    return node.op is SCAN and len(node.params["loop"].directions) > 1


def separated(outputs: Sequence[Node], *, is_in_loop: bool = False) -> list[Node]:
    """Return the same values, from scans that each go one way. Inner graphs may hold others."""
    while node := next(filter(goes_both_ways, order := toposort(outputs)), None):
        picks = _picks(order, node)
        loop = node.params["loop"]
        loop = loop._replace(body=tidied(loop.body))
        node = Node(SCAN, node.inputs, {"loop": loop}, *node.spec, node.origin)
        with blaming(node.origin):
            results, reel = _outermost(node, picks, is_in_loop)
            if length := block_length(node, _early_carries(node), reel):
                results = _in_blocks(node, picks, length, order, is_in_loop)
        outputs = substitute(outputs, results)
    return list(outputs)


def _in_blocks(
    node: Node, picks: Sequence[Node], length: int, order: Sequence[Node], is_in_loop: bool
) -> dict[Node, Node]:
    """Return the `picks`, and those of the function's own loop, which could not be merged later."""
    loop, own = node.params["loop"], list[Node]()
    if twin := next((x for x in toposort(node.inputs) if is_first_sweep(x, node)), None):
        own = _picks(order, twin)
        body, results = joined_loops([twin, node])
        finals = [each[x.params["index"]] for each, xs in zip(results, (own, picks)) for x in xs]
        joint = loop.over(body, finals, [], node.inputs[0], hoists=False)
        if all(x.op is PICK and x.inputs[0] is joint[-1].inputs[0] for x in joint):
            both = joint[-1].inputs[0]
            found = _outermost(in_blocks(both, _early_carries(both), length), joint, is_in_loop)[0]
            early = {x: found[new] for x, new in zip(own, joint)}
            if twin not in toposort(early.values()):
                late = substitute([found[x] for x in joint[len(own) :]], early)
                return early | dict(zip(picks, late))
    return _outermost(in_blocks(node, _early_carries(node), length), picks, is_in_loop)[0]


def _outermost(
    node: Node, picks: Sequence[Node], is_in_loop: bool
) -> tuple[dict[Node, Node], Reel]:
    loop, carries = node.params["loop"], _early_carries(node)
    early, read = (
        max(chosen(loop.sweeps[1:], carries)),
        toposort(chosen(loop.body.outputs, carries)),
    )
    late = [x > early and leaf not in read for x, leaf in zip(loop.sweeps, loop.body.parameters)]
    reel = Reel(None, None if is_in_loop else loop.steps)  # each lane of a loop needs its own rows
    return _loop(node, picks, late, [False] * len(late), reel)[0], reel


def _picks(order: Sequence[Node], whole: Node) -> list[Node]:
    return [node for node in order if node.op is PICK and node.inputs[0] is whole]


def _early_carries(node: Node) -> list[bool]:
    loop = node.params["loop"]
    return [not x for x in late_inputs(loop, [False] * len(node.inputs))[1 : 1 + loop.carries]]


def _loop(
    node: Node,
    picks: Sequence[Node],
    given_late: Sequence[bool],
    given_perishable: Sequence[bool],
    outer: _TapePlace | Reel,
) -> tuple[dict[Node, Node], Node]:
    """Return the `picks` of a separated scan, and something that waits for its early loop."""
    loop, count, body = node.params["loop"], node.inputs[0], Body()
    leaves, stacked = loop.open(body, node.inputs)
    late = set(chosen(leaves, late_inputs(loop, given_late)))
    early = [leaf for leaf in body.carries if leaf not in late]
    results = [*body.carries, *stacked]
    wanted = {pick: results[pick.params["index"]] for pick in picks}
    row_picks = [pick for pick in picks if pick.params["index"] >= loop.carries]
    finals = [leaf for pick, leaf in wanted.items() if pick not in row_picks]
    rows = [wanted[pick] for pick in row_picks]

    restored, inner_steps = {}, likely_runs(node) if isinstance(outer, _TapePlace) else 0
    for carry in early if not any(map(is_block, loop.body.nodes)) else ():
        if sweep := _sweep_if_undone(body, carry, late, rows, inner_steps):
            restored[carry], rows = add_undoing(body, carry, carry, sweep, late, rows)
            late.add(restored[carry])

    start, place = _place(body, node, outer)
    late_finals = [leaf for leaf in finals if leaf in late] + [*restored.values()]
    needed = body.carries_beneath([*late_finals, *rows], among=late)
    perishable = [*early, *chosen(leaves, given_perishable)]
    outputs = [*(body.updates[leaf] for leaf in needed), *rows]
    varying = [body.index, *body.sequences]
    outputs, saves = _divide(outputs, late, perishable, varying, place, early)
    rows = body.advance(needed, outputs)

    if saves and replays_writes(node):
        saves.append(EXTEND(full_like(count, 1), body.index, reel=place.reel))
    token = body.carry(start)
    body.updates[token] = AFTER(token, *saves)
    body.sweeps[token] = body.sweeps[early[0]] if early else 0
    early_finals = [token, *restored, *(leaf for leaf in finals if leaf not in late)]
    last = dict(zip(early_finals, loop.over(body, early_finals, [], count, hoists=False)))
    body.carries.update((leaf, last[carry]) for carry, leaf in restored.items())
    count = count if inner_steps or not saves else AFTER(count, last[token])
    found = loop.over(body, late_finals, rows, count, hoists=False)
    last.update(zip(late_finals, found))
    stacks = dict(zip(row_picks, found[len(late_finals) :]))
    waits = last[token] if saves else start
    return {pick: stacks.get(pick) or last[leaf] for pick, leaf in wanted.items()}, waits


def _sweep_if_undone(
    body: Body, carry: Node, late: Collection[Node], rows: Sequence[Node], inner_steps: int
) -> int | None:
    """An inner loop of `inner_steps` must also have its last array saved."""
    if carry.size <= TINY:
        return None
    versions, written = history(body.updates[carry])
    written += inner_steps and carry.size // inner_steps
    outputs = [*(body.updates[leaf] for leaf in body.carries if leaf in late), *rows]
    is_less = (
        versions[-1] is carry
        and written * carry.dtype.itemsize < saved_from(carry, outputs, late)[1]
    )
    return undoing_sweep(body, carry, late) if is_less else None


def _place(body: Body, node: Node, outer: _TapePlace | Reel) -> tuple[Node, _TapePlace]:
    """Return what the early loop must wait for, and the place of each of its steps."""
    count, steps = node.inputs[0], node.params["loop"].steps
    if replays_writes(node):  # it will be one with the loop that counts
        count = full_like(count, 0)
    if isinstance(outer, Reel):
        first = RESERVE(count, reel=outer)
        return first, _TapePlace(ADD(body.constant(first), body.index), outer, 1)
    if steps is None:
        reel, rows = Reel(outer.reel.root or outer.reel, None), 1
        first = RESERVE(count, outer.position, reel=reel)
    else:
        reel, rows = outer.reel, outer.rows_per_step * steps
        first = MULTIPLY(outer.position, steps)
    position = ADD(body.constant(first), body.index)
    return first, _TapePlace(position, reel, rows, outer.likely_steps * likely_runs(node, 2))


def _branch(
    node: Node,
    picks: Sequence[Node],
    given_late: Sequence[bool],
    given_perishable: Sequence[bool],
    outer: _TapePlace,
) -> tuple[dict[Node, Node], Node]:
    """Like `_loop`. The rows of the arm that is not taken stay unwritten."""
    leaves = [parameter(x.spec) for x in node.inputs[1:]]
    place = outer._replace(position=parameter(outer.position.spec))
    late, perishable = (chosen(leaves, flags[1:]) for flags in (given_late, given_perishable))
    operands, saving, reading = [*node.inputs[1:], outer.position], [], []
    for graph in node.params["branches"]:
        results = graph(*leaves)
        outputs = [results[pick.params["index"]] for pick in picks]
        outputs, saves = _divide(outputs, late, perishable, leaves, place)
        saving.append(
            Graph([*leaves, place.position], [AFTER(full_like(place.position, 0), *saves)])
        )
        reading.append(Graph([*leaves, place.position], outputs))
    (waits,) = branch_like(node, operands, saving)
    return dict(zip(picks, branch_like(node, operands, reading))), waits


class _Kinds:
    """Of the nodes of one step."""

    def __init__(
        self,
        order: Sequence[Node],
        late: Collection[Node],
        perishable: Collection[Node],
        varying: Collection[Node],
    ) -> None:
        self.late = dependents(order, late)
        moving = dependents(order, [*perishable, *varying])
        self.costly = {x for x in order if x in moving and (is_worth_saving(x) or x.op is RESERVE)}
        self.perishable = dependents(order, [*perishable, *self.costly]) - self.late


def _divide(
    outputs: Sequence[Node],
    late: Collection[Node],
    perishable: Collection[Node],
    varying: Collection[Node],
    place: _TapePlace,
    carried: Collection[Node] = (),
) -> tuple[list[Node], list[Node]]:
    """Return the `outputs` of a late step, and what the early step must do for them.

    Of the `perishable` leaves, only those that are `carried` are saved whole. The others are
    left to the outer step.
    """
    outputs, saves = _with_inner_steps_divided(outputs, late, perishable, varying, place)
    kinds = _Kinds(toposort(outputs), late, perishable, varying)
    recalled: dict[Node, Node] = {}
    alike: dict[Hashable, Node] = {}
    for node in _least_to_save(outputs, kinds):
        if node.inputs or node in carried:
            if (key := (node.op, node.op.key(node), *node.inputs)) not in alike:
                tape = Tape(node.spec, place.reel, place.rows_per_step)
                (place.reel.root or place.reel).likely_bytes += place.likely_steps * node.nbytes
                place.reel.least_bytes += place.rows_per_step * node.nbytes
                saves.append(SAVE(place.position, node, tape=tape))
                alike[key] = RECALL(place.position, tape=tape)
            recalled[node] = alike[key]
    return substitute(outputs, recalled), saves


def _least_to_save(outputs: Sequence[Node], kinds: _Kinds) -> list[Node]:
    """Return perishable values from which `outputs` are cheap to make: costly ones and small."""
    whole: set[Node] = set()

    def is_essential(node: Node) -> bool:
        return node in kinds.perishable and (not node.inputs or node in kinds.costly)

    def is_saved(node: Node) -> bool:
        is_part = node in kinds.perishable and is_smaller(node)
        return is_essential(node) or (is_part and viewed(node.inputs[0]) not in whole)

    # The parts of an array that a stencil reads are more than the array.
    parts = Counter[Node]()
    for node in toposort(outputs, stop=is_saved):
        if is_saved(node) and not is_essential(node):
            parts[viewed(node.inputs[0])] += node.nbytes
    whole.update(source for source, size in parts.items() if size >= source.nbytes)

    # What can be made from others that are saved need not be.
    wanted = set(filter(is_saved, toposort(outputs, stop=is_saved)))
    lacking, saved = set[Node](), []
    for node in toposort(outputs):
        if is_essential(node) or not lacking.isdisjoint(node.inputs):
            if node in wanted:
                saved.append(node)
            else:
                lacking.add(node)
    return saved


def _with_inner_steps_divided(
    outputs: Sequence[Node],
    late: Collection[Node],
    perishable: Collection[Node],
    varying: Collection[Node],
    place: _TapePlace,
) -> tuple[list[Node], list[Node]]:
    order = toposort(outputs)
    kinds, saves = _Kinds(order, late, perishable, varying), []
    new: dict[Node, Node] = {}
    for node in order:
        if node in new or node not in kinds.late or not node.inputs:
            continue
        new[node] = copy = node.with_inputs([new.get(x, x) for x in node.inputs])
        if not holds_steps(node) or is_block(node) or node.inputs[0] in kinds.late:
            continue
        flags = [x in kinds.late for x in node.inputs]
        shares = [
            bytes_read(node, flags, i) // x.nbytes
            if x in kinds.perishable and x.size > TINY
            else None
            for i, x in enumerate(node.inputs)
        ]
        is_read_in_part = [share == 0 for share in shares]
        is_short = max(filter(None, shares), default=0) < _WORTH_A_SECOND_RUN
        if any(is_read_in_part) or (
            is_short and goes_both_ways(node) and node.params["loop"].steps
        ):
            with blaming(node.origin):
                divide = _loop if node.op is SCAN else _branch
                results, waits = divide(copy, _picks(order, node), flags, is_read_in_part, place)
            new.update(results)
            saves.append(waits)
    return [new.get(x, x) for x in outputs], saves

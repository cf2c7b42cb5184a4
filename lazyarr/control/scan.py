"""The loop with a fixed number of steps, which reads sequences and stacks what it makes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.control.body import Body, is_costly, shrinks, stride
from lazyarr.control.graphs import (
    batch_size,
    batched_graph,
    chosen,
    dependents,
    spread,
    tangent_graph,
    total_work,
    transposed_graph,
    varying_carries,
    with_batch_axis,
)
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, substitute, toposort
from lazyarr.ir.interpret import Prepare
from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ops.elementwise import SUBTRACT
from lazyarr.ops.movement import move_axis
from lazyarr.ops.sources import constant, full_like
from lazyarr.transforms.accumulation import add_in_place


@exact_equality
class Scan(NamedTuple):
    """The inputs are carries, sequences and constants. The results are carries and stacks."""

    body: Graph
    carries: int
    sequences: int
    steps: int
    reverse: bool

    def open(self, body: Body, inputs: Sequence[Node]) -> tuple[list[Node], list[Node]]:
        """Add this loop to `body`. Return its leaves, and the rows that it stacks."""
        leaves = body.leaves_for(inputs, self.carries, self.sequences)
        return leaves, body.advance(leaves[: self.carries], self.body(*leaves))


def scan(
    body: Body, finals: Sequence[Node], rows: Sequence[Node], steps: int, reverse: bool = False
) -> list[Node]:
    """Return the last value of each of the carries `finals`, and then a stack of each row."""
    last = dict(body.carries)
    rows_once = list(dict.fromkeys(rows))
    stacks = [constant(0, row.dtype, (0, *row.shape)) for row in rows_once]
    if steps:
        closed = body.close(finals, rows_once, may_idle=False)
        count = len(closed.carries)
        loop = Scan(closed.graph, count, len(closed.sequences), steps, reverse)
        results = SCAN.results(*closed.inputs, loop=loop)
        last.update(zip(closed.carries, results))
        stacks = list(results[count:])
    stack_of = dict(zip(rows_once, stacks))
    return [*(last[leaf] for leaf in finals), *(stack_of[row] for row in rows)]


def lane_by_lane(op: MultiOp, batched: Sequence[bool], *inputs: Node, **params: Any) -> list[Node]:
    """The batch rule of a primitive that can only take one problem at a time."""
    body = Body()
    leaves = [body.row(x) if has_axis else body.constant(x) for x, has_axis in zip(inputs, batched)]
    return scan(body, [], op.results(*leaves, **params), batch_size(inputs, batched))


def _infer(*inputs: Node, loop: Scan) -> list[Spec]:
    rows = loop.body.outputs[loop.carries :]
    stacks = [Spec((loop.steps, *row.shape), row.dtype) for row in rows]
    return [*(x.spec for x in inputs[: loop.carries]), *stacks]


def _run(*arrays: NDArray, loop: Scan, prepare: Prepare) -> list[NDArray]:
    first, second, step = loop.carries, loop.carries + loop.sequences, prepare(loop.body)
    carries, sequences, constants = arrays[:first], arrays[first:second], arrays[second:]
    stacks = [np.empty((loop.steps, *row.shape), row.dtype) for row in loop.body.outputs[first:]]
    for i in reversed(range(loop.steps)) if loop.reverse else range(loop.steps):
        outputs = step(*carries, *(x[i, ...] for x in sequences), *constants)
        carries = tuple(outputs[:first])
        for stack, row in zip(stacks, outputs[first:]):
            stack[i] = row
    return [*carries, *stacks]


def _jvp(
    tangents: Sequence[Node | None], out: Sequence[Node], *inputs: Node, loop: Scan
) -> list[Node | None]:
    """Carry tangents beside the values, so that forward mode stores nothing for each step."""
    count, active = loop.carries, [tangent is not None for tangent in tangents]
    while True:
        nonzero = tangent_graph(loop.body, active)[1]
        grown = [a or b for a, b in zip(active, nonzero[:count])]
        if grown == active[:count]:
            break
        active[:count] = grown
    wanted = [*grown, *nonzero[count:]]

    body = Body()
    leaves, _ = loop.open(body, inputs)
    starts = chosen([t or full_like(x, 0) for t, x in zip(tangents, inputs)], active)
    carries, sequences = sum(grown), sum(active[count : count + loop.sequences])
    dots = body.leaves_for(starts, carries, sequences)
    rows = body.advance(dots[:carries], tangent_graph(loop.body, active, wanted)[0](*leaves, *dots))
    return spread(scan(body, dots[:carries], rows, loop.steps, loop.reverse), wanted)


def _transpose(
    cotangents: Sequence[Node | None], linear: Sequence[bool], *inputs: Node, loop: Scan
) -> list[Node | None]:
    """Run the part that is not linear forwards, keeping a tape, and the linear part backwards."""
    count, fixed_from = loop.carries, loop.carries + loop.sequences
    flows = varying_carries(loop.body, linear, count)
    given = [*flows[:count], *(cotangent is not None for cotangent in cotangents[count:])]
    forward, backward = Body(), Body()
    known = chosen(loop.open(forward, inputs)[0], [not flag for flag in flows])
    seeds = [
        *(
            backward.carry(c or full_like(x, 0))
            for c, x in chosen(zip(cotangents, inputs), flows[:count])
        ),
        *(backward.row(cotangent) for cotangent in cotangents[count:] if cotangent is not None),
    ]
    pulled = transposed_graph(loop.body, flows, given)(*known, *seeds)
    parts = spread(_read_from_tape(pulled, seeds, forward, backward, loop), flows)

    carries = iter(backward.carries.copy())
    finals, rows = {}, {}
    for position, (x, part) in enumerate(zip(inputs, parts)):
        if part is None:
            continue
        if position < count:
            finals[position] = leaf = next(carries)
            backward.updates[leaf] = part
        elif position < fixed_from:
            rows[position] = part
        else:
            finals[position] = total = backward.carry(full_like(x, 0))
            backward.updates[total] = add_in_place(total, part)
    results = scan(backward, [*finals.values()], [*rows.values()], loop.steps, not loop.reverse)
    found = dict(zip([*finals, *rows], results))
    return [found[position] if flag else None for position, flag in enumerate(linear)]


def _read_from_tape(
    outputs: list[Node], seeds: list[Node], forward: Body, backward: Body, loop: Scan
) -> list[Node]:
    """Return `outputs`, with what they need of the `forward` loop as leaves of `backward`.

    The tape holds carries, and values that are costly or smaller than their operands. The rest is
    computed again from those and from the sequences and constants, which need no copy. A carry that
    only counts is counted back down.
    """
    order = toposort(outputs)
    linear = dependents(order, seeds)
    carried = dependents(order, forward.carries)
    varying = carried | dependents(order, forward.sequences)

    def is_taped(node: Node) -> bool:
        if node in linear or node not in varying:
            return False
        return node in forward.carries or is_costly(node) or (node in carried and shrinks(node))

    needed = toposort(outputs, stop=is_taped)
    strides = {x: stride(x, forward.updates[x]) for x in needed if x in forward.carries}
    counters = {leaf: step for leaf, step in strides.items() if step is not None}
    taped = [node for node in needed if is_taped(node) and node not in counters]
    results = scan(forward, [*counters], taped, loop.steps, loop.reverse)
    stacks = forward.sequences | dict(zip(taped, results[len(counters) :]))
    leaves = {node: backward.row(stacks[node]) for node in needed if node in stacks}
    for (counter, step), last in zip(counters.items(), results):
        leaves[counter] = leaf = backward.carry(SUBTRACT(last, step))
        backward.updates[leaf] = SUBTRACT(leaf, step)
    leaves |= {leaf: backward.constant(x) for leaf, x in forward.constants.items()}
    return substitute(outputs, leaves)


def _batch(batched: Sequence[bool], *inputs: Node, loop: Scan) -> list[Node]:
    count, size = loop.carries, batch_size(inputs, batched)
    inside = varying_carries(loop.body, batched, count)
    operands = [
        with_batch_axis(x, size) if needs and not has else x
        for x, has, needs in zip(inputs, batched, inside)
    ]
    for position in range(count, count + loop.sequences):
        if batched[position]:
            operands[position] = move_axis(inputs[position], 0, 1)
    wanted = [*inside[:count], *[True] * (len(loop.body.outputs) - count)]
    body = Body()
    lifted = loop._replace(body=batched_graph(loop.body, inside, size, wanted))
    leaves, rows = lifted.open(body, operands)
    results = scan(body, leaves[:count], rows, loop.steps, loop.reverse)
    return [
        *(x if has else with_batch_axis(x, size) for x, has in zip(results, inside[:count])),
        *(move_axis(stack, 1, 0) for stack in results[count:]),
    ]


SCAN: MultiOp = MultiOp(
    name="scan",
    infer=_infer,
    numpy=_run,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    work=lambda *inputs, loop: loop.steps * total_work(loop.body),
    fallible=True,
    graphs=lambda loop: [loop.body],
    sequential=True,
)

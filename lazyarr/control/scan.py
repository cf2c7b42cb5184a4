"""The loop whose number of steps is known when it starts. It reads sequences, and stacks rows.

Each carry has a *sweep*: it passes through the steps forwards if that is even, and else backwards.
Its update may read the carries of earlier sweeps, as they were in the same step. So the transpose
of a scan is one scan, in which values go one way and cotangents the other. No rule here knows of
tapes: `routine/taping.py` decides what to store, once all transforms are done.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lazyarr.control.body import UNORDERED_ADD, Body, stride
from lazyarr.control.cond import cond
from lazyarr.control.graphs import (
    batch_size,
    batched_graph,
    chosen,
    spread,
    tangent_graph,
    total_work,
    transposed_graph,
    varying_carries,
    with_batch_axis,
)
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, build, toposort
from lazyarr.ir.interpret import Prepare
from lazyarr.ir.node import PICK, MultiOp, Node, Spec
from lazyarr.ops.elementwise import ADD, LESS, MAXIMUM, MULTIPLY, SUBTRACT, Tangents
from lazyarr.ops.movement import RESHAPE, move_axis
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import CONSTANT, EMPTY, constant, full_like, or_zeros
from lazyarr.transforms.accumulation import add_in_place

TYPICAL_STEPS = 100
_SCRATCH = replace(EMPTY, name="scratch_tangent")
_WORTH_KEEPING = 256


@exact_equality
class Scan(NamedTuple):
    """The inputs are the count, carries, sequences and constants, and the results are carries and
    stacks. In place of the count, the body takes the index of its step."""

    body: Graph
    carries: int
    sequences: int
    steps: int | None
    """The count, if it is fixed. Otherwise there are no sequences and no stacks."""
    sweeps: tuple[int, ...]
    """For each input. One that is no carry is best not read before its sweep."""
    is_block: bool = False
    """Whether it takes some of the steps of a longer loop, to keep a tape short."""

    @property
    def directions(self) -> set[bool]:
        """Whether it goes backwards, for each of its carries."""
        return {bool(sweep % 2) for sweep in self.sweeps[1 : 1 + self.carries]}

    def open(self, body: Body, inputs: Sequence[Node]) -> tuple[list[Node], list[Node]]:
        """Add this loop to `body`. Return a leaf for each input, and the rows that it stacks."""
        leaves = [body.index, *body.leaves_for(inputs[1:], self.carries, self.sequences)]
        body.sweeps.update(zip(leaves, self.sweeps))
        return leaves, body.advance(leaves[1 : 1 + self.carries], self.body(*leaves))

    def over(
        self,
        body: Body,
        finals: Sequence[Node],
        rows: Sequence[Node],
        count: Node,
        *,
        hoists: bool = True,
    ) -> list[Node]:
        """Return what `scan` does, for a `body` that takes the same steps as this loop."""
        return _scan(body, finals, rows, count, self.steps, hoists=hoists)


def scan(body: Body, finals: Sequence[Node], rows: Sequence[Node], count: int | Node) -> list[Node]:
    """Return the last value of each of the carries `finals`, and then a stack of each row."""
    if isinstance(count, Node):
        return _scan(body, finals, rows, count, None, hoists=True)
    return _scan(body, finals, rows, constant(count, INT64), count, hoists=True)


def _scan(
    body: Body,
    finals: Sequence[Node],
    rows: Sequence[Node],
    count: Node,
    steps: int | None,
    *,
    hoists: bool,
) -> list[Node]:
    last = dict(body.carries)
    if hoists:
        rows = count_by_index(body, count, rows, last)
    rows_once = list(dict.fromkeys(rows))
    stacks = [constant(0, row.dtype, (0, *row.shape)) for row in rows_once]
    if steps != 0:
        needed = [leaf for leaf in finals if leaf in body.carries]
        closed = body.close(needed, rows_once, may_idle=steps is None, hoists=hoists)
        leaves = body.index, *closed.carries, *closed.sequences, *closed.constants
        sweeps = tuple(body.sweeps.get(leaf, 0) for leaf in leaves)
        graph = Graph(leaves, closed.outputs)
        loop = Scan(graph, len(closed.carries), len(closed.sequences), steps, sweeps)
        results = SCAN.results(count, *closed.inputs, loop=loop)
        last.update(zip(closed.carries, results))
        stacks = list(results[loop.carries :])
    stack_of = dict(zip(rows_once, stacks))
    return [*(last[leaf] for leaf in finals), *(stack_of[row] for row in rows)]


def count_by_index(
    body: Body, count: Node, rows: Sequence[Node], last: dict[Node, Node]
) -> list[Node]:
    """Replace each carry that only counts, so that any sweep can work it out. Return the `rows`."""

    def inside(x: Node) -> Node:
        return x if x.op is CONSTANT else body.constant(x)

    def after(first: Node, step: int, taken: Node) -> Node:
        taken = taken if step == 1 else MULTIPLY(taken, step)
        return taken if first.op is CONSTANT and not first.params["value"] else ADD(first, taken)

    counters = {}
    for leaf, first in list(body.carries.items()):
        if (step := stride(leaf, body.updates[leaf])) is not None:
            taken = body.index
            if body.sweeps.get(leaf, 0) % 2:
                taken = SUBTRACT(SUBTRACT(inside(count), 1), taken)
            counters[leaf] = after(inside(first), step, taken)
            last[leaf] = after(first, step, MAXIMUM(count, 0))
            del body.carries[leaf], body.updates[leaf]
    return body.replace(counters, rows)


def lane_by_lane(op: MultiOp, batched: Sequence[bool], *inputs: Node, **params: Any) -> list[Node]:
    """The batch rule of a primitive that can only take one problem at a time."""
    body = Body()
    leaves = [body.row(x) if has_axis else body.constant(x) for x, has_axis in zip(inputs, batched)]
    return scan(body, [], op.results(*leaves, **params), batch_size(inputs, batched))


def _infer(count: Node, *inputs: Node, loop: Scan) -> list[Spec]:
    rows = loop.body.outputs[loop.carries :]
    stacks = [Spec((loop.steps or 0, *row.shape), row.dtype) for row in rows]
    return [*(x.spec for x in inputs[: loop.carries]), *stacks]


def _passes(loop: Scan) -> list[tuple[bool, list[int], Graph]]:
    """Return for each pass whether it goes backwards, its outputs, and a graph that gives those."""
    if len(loop.directions) < 2:
        return [(True in loop.directions, list(range(len(loop.body.outputs))), loop.body)]
    order = sorted(range(loop.carries), key=lambda i: loop.sweeps[1 + i])
    runs = itertools.groupby(order, lambda i: bool(loop.sweeps[1 + i] % 2))
    passes = [(is_backward, list(run)) for is_backward, run in runs]
    passes[-1][1].extend(range(loop.carries, len(loop.body.outputs)))
    return [
        (is_backward, own, Graph(loop.body.parameters, [loop.body.outputs[i] for i in own]))
        for is_backward, own in passes
    ]


def _run(count: NDArray, *arrays: NDArray, loop: Scan, prepare: Prepare) -> list[NDArray]:
    first, second, passes = loop.carries, loop.carries + loop.sequences, _passes(loop)
    sequences, constants = arrays[first:second], arrays[second:]
    stacks = (np.empty((int(count), *x.shape), x.dtype) for x in loop.body.outputs[first:])
    results, earlier = [*arrays[:first], *stacks], dict[int, list[NDArray]]()
    for is_backward, own, graph in passes:
        step = prepare(graph)
        for index in range(int(count))[:: -1 if is_backward else 1]:
            carries = earlier.pop(index, None) or results[:first]
            carries = [results[i] if i in own else x for i, x in enumerate(carries)]
            if graph is not passes[-1][2]:
                earlier[index] = carries
            rows = (x[index, ...] for x in sequences)
            for i, value in zip(own, step(np.array(index, INT64), *carries, *rows, *constants)):
                if i < first:
                    results[i] = value
                else:
                    results[i][index] = value
    return results


def _jvp(tangents: Tangents, out: Sequence[Node], *inputs: Node, loop: Scan) -> list[Node | None]:
    """Carry tangents beside the values, so that forward mode stores nothing for each step."""
    end, active = 1 + loop.carries, [tangent is not None for tangent in tangents]
    while True:
        pushed, nonzero = tangent_graph(loop.body, active)
        grown = [a or b for a, b in zip(active[1:end], nonzero)]
        if grown == active[1:end]:
            break
        active[1:end] = grown
    wanted = [*grown, *nonzero[loop.carries :]]

    body = Body()
    leaves, _ = loop.open(body, inputs)
    carries, sequences = sum(grown), sum(active[end : end + loop.sequences])
    dots = body.leaves_for(chosen(map(_start, tangents, inputs), active), carries, sequences)
    body.sweeps.update(zip(dots, chosen(loop.sweeps, active)))
    found = map(or_zeros, spread(pushed(*leaves, *dots), nonzero), loop.body.outputs)
    rows = _keeping_scratch(body, body.advance(dots[:carries], chosen(found, wanted)))
    return spread(loop.over(body, dots[:carries], rows, inputs[0]), wanted)


def _start(tangent: Node | None, x: Node) -> Node:
    is_scratch = tangent is None and x.op is EMPTY and x.size >= _WORTH_KEEPING
    return _SCRATCH(**x.params) if is_scratch else or_zeros(tangent, x)


def _keeping_scratch(body: Body, rows: Sequence[Node]) -> list[Node]:
    """Carry the tangent of each array that an inner loop fills in part. Return the new `rows`.

    A step then clears the part of its cotangent that it used, and not all that there is room for.
    """
    leaves: dict[Node, Node] = {}
    for pick in toposort([*body.updates.values(), *rows]) if not any(body.sweeps.values()) else ():
        if pick.op is PICK and (inner := pick.inputs[0]).op is SCAN:
            starts = inner.inputs[1 : 1 + inner.params["loop"].carries]
            for start in starts[pick.params["index"] :][:1]:
                if start.op is _SCRATCH and start not in leaves:
                    leaves[start] = leaf = body.carry(start)
                    body.updates[leaf] = pick
    return body.replace(leaves, rows)


def _transpose(
    cotangents: Tangents, linear: Sequence[bool], *inputs: Node, totals: Tangents, loop: Scan
) -> list[Node | None]:
    """Keep the sweeps that are not linear, and follow them with the others in reverse."""
    end, fixed_from = 1 + loop.carries, 1 + loop.carries + loop.sequences
    flows = varying_carries(loop.body, linear, loop.carries, first=1)
    given = [*flows[1:end], *(cotangent is not None for cotangent in cotangents[loop.carries :])]
    body, latest = Body(), max(loop.sweeps)
    known = chosen(loop.open(body, inputs)[0], [not flag for flag in flows])
    last = max((body.sweeps[leaf] for leaf in known if leaf in body.carries), default=0)

    carries, sums = {}, {}
    for position in chosen(range(len(inputs)), flows):
        x = inputs[position]
        if position < end:
            carries[position] = leaf = body.carry(or_zeros(cotangents[position - 1], x))
            body.sweeps[leaf] = 2 * latest + 1 - loop.sweeps[position]
        elif position >= fixed_from:
            sums[position] = body.carry(or_zeros(totals[position], x))
    seeds = [body.row(cotangent) for cotangent in filter(None, cotangents[loop.carries :])]
    body.sweeps.update(dict.fromkeys(seeds, latest + 1))
    # A sum that passed through the inner loops of two sweeps would make each wait for the other.
    passes_sums = len({body.sweeps[leaf] for leaf in carries.values()}) <= 1
    arrays = {position: leaf for position, leaf in sums.items() if leaf.shape and passes_sums}
    added = [i in arrays for i in range(len(inputs))] if passes_sums else None
    pulled = transposed_graph(loop.body, flows, given, added)
    parts = spread(pulled(*known, *carries.values(), *seeds, *arrays.values()), flows)

    rows = {}
    for position, part in enumerate(parts):
        while part and part.op is RESHAPE and part.shape == part.inputs[0].shape:
            (part,) = part.inputs
        if part and (own := carries.get(position) or arrays.get(position)):
            body.updates[own] = part
        elif part and (own := sums.get(position)):
            body.updates[own] = add_in_place(own, part) if own.shape else UNORDERED_ADD(own, part)
        elif part:
            rows[position] = part
    # Sums can go either way. If no cotangent changes, they go with the values, and need no tape.
    changing = [body.sweeps[leaf] for leaf in carries.values() if body.updates[leaf] is not leaf]
    last = max(changing, default=last + 2 * (latest + 1))
    body.sweeps.update(dict.fromkeys(sums.values(), last))

    finals = carries | sums
    results = loop.over(body, [*finals.values()], [*rows.values()], inputs[0])
    found = dict(zip([*finals, *rows], results))
    for position, total in enumerate(totals[:fixed_from]):
        if total is not None:
            found[position] = add_in_place(total, found[position])
    return [found[position] if flag else None for position, flag in enumerate(linear)]


def _padded(loop: Scan) -> Scan:
    """Return the loop with one more constant: the index from which its steps do nothing."""

    def step(*leaves: Node) -> list[Node]:
        *leaves_of_body, count = leaves
        updates: dict[int, Node] = {}
        for sweep in sorted(set(loop.sweeps[1 : 1 + loop.carries])):
            own = [i for i in range(loop.carries) if loop.sweeps[1 + i] == sweep]
            first, second = (
                Graph(loop.body.parameters, [results[i] for i in own])
                for results in (loop.body.outputs, loop.body.parameters[1:])
            )
            updates.update(zip(own, cond(LESS(leaves[0], count), leaves_of_body, (first, second))))
        return [updates[i] for i in range(loop.carries)]

    specs = [x.spec for x in (*loop.body.parameters, loop.body.parameters[0])]
    return loop._replace(body=build(step, specs), sweeps=(*loop.sweeps, 0))


def _batch(batched: Sequence[bool], *inputs: Node, loop: Scan) -> list[Node]:
    end, size = 1 + loop.carries, batch_size(inputs, batched)
    if batched[0] and not size:
        return [with_batch_axis(full_like(x, 0), 0) for x in loop.body.outputs]
    if batched[0]:
        inputs = reduce(inputs[0], [0], MAXIMUM), *inputs[1:], inputs[0]
        loop, batched = _padded(loop), [False, *batched[1:], True]
    inside = varying_carries(loop.body, batched, loop.carries, first=1)
    operands = [
        with_batch_axis(x, size) if needs and not has else x
        for x, has, needs in zip(inputs, batched, inside)
    ]
    for position in range(end, end + loop.sequences):
        if batched[position]:
            operands[position] = move_axis(inputs[position], 0, 1)
    wanted = [*inside[1:end], *[True] * (len(loop.body.outputs) - loop.carries)]
    body = Body()
    lifted = loop._replace(body=batched_graph(loop.body, inside, size, wanted))
    leaves, rows = lifted.open(body, operands)
    results = loop.over(body, leaves[1:end], rows, inputs[0])
    return [
        *(x if has else with_batch_axis(x, size) for x, has in zip(results, inside[1:end])),
        *(move_axis(stack, 1, 0) for stack in results[loop.carries :]),
    ]


def _work(*inputs: Node, loop: Scan) -> int:
    return (loop.steps or TYPICAL_STEPS) * total_work(loop.body)


SCAN: MultiOp = MultiOp(
    name="scan",
    infer=_infer,
    numpy=_run,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    work=_work,
    fallible=True,
    graphs=lambda loop: [loop.body],
    sequential=True,
)

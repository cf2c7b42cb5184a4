"""The loop that goes on while a flag is set. It also gives the number of steps that it took."""

from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.control.body import Body
from lazyarr.control.cond import choose, on_lanes
from lazyarr.control.graphs import (
    batch_size,
    batched_graph,
    dependents,
    total_work,
    varying_carries,
    with_batch_axis,
)
from lazyarr.control.scan import SCAN, TYPICAL_STEPS, Scan
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.interpret import Prepare
from lazyarr.ir.node import PICK, MultiOp, Node, Spec
from lazyarr.ops.elementwise import ADD, BITWISE_AND, BITWISE_OR, cast
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term


def repeat(
    body: Body, finals: Sequence[Node], start: Node, again: Node, *, hoists: bool = True
) -> list[Node]:
    """Return the last value of each of the carries `finals`, and then the number of steps.

    The first step is taken if `start` is true, and another after each that makes `again` true.
    """
    closed = body.close(finals, [again], may_idle=True, hoists=hoists)
    graph = Graph([*closed.carries, *closed.constants], closed.outputs)
    *results, steps = WHILE.results(start, *closed.inputs, body=graph)
    last = body.carries | dict(zip(closed.carries, results))
    return [*(last[leaf] for leaf in finals), steps]


def iterate(
    step: Callable[..., Sequence[Term]], start: Term, state: Sequence[Term], fixed: Sequence[Term]
) -> list[Term]:
    """Return the last `state`. `step(*state, *fixed)` gives the next, and whether to go on."""
    body = Body()
    leaves = body.leaves_for([x.node for x in (*state, *fixed)], len(state))
    carries = leaves[: len(state)]
    (again,) = body.advance(carries, [x.node for x in step(*map(Term, leaves))])
    return [*map(Term, repeat(body, carries, start.node, again)[:-1])]


def _run(start: NDArray, *arrays: NDArray, body: Graph, prepare: Prepare) -> list[NDArray]:
    count, step, steps = len(body.outputs) - 1, prepare(body), 0
    carries, again = list(arrays[:count]), start
    while again:
        *carries, again = step(*carries, *arrays[count:])
        steps += 1
    return [*carries, np.array(steps, INT64)]


def _jvp(
    tangents: Sequence[Node | None], out: Sequence[Node], start: Node, *inputs: Node, body: Graph
) -> list[Node | None]:
    """Once the steps are counted, the loop is a scan, and has the derivatives of one."""
    steps = out[-1]
    assert SCAN.jvp is not None
    return [*SCAN.jvp([None, *tangents[1:]], out, steps, *inputs, loop=as_scan(body)), None]


def counted_by(node: Node) -> Node | None:
    """Return the while loop whose number of steps is the count of a scan, if there is one."""
    count = node.inputs[0]
    if count.op is not PICK or (loop := count.inputs[0]).op is not WHILE:
        return None
    return loop if count.params["index"] == len(loop.params["body"].outputs) - 1 else None


def as_scan(body: Graph, *, with_flag: bool = False) -> Scan:
    """Return the scan that repeats a while loop, given its number of steps."""
    leaves = [parameter(Spec((), INT64)), *body.parameters]
    return Scan(
        Graph(leaves, body.outputs[: None if with_flag else -1]),
        len(body.outputs) - 1,
        0,
        None,
        (0,) * len(leaves),
    )


def _batch(batched: Sequence[bool], start: Node, *inputs: Node, body: Graph) -> list[Node]:
    size, count = batch_size([start, *inputs], batched), len(body.outputs) - 1
    inside = varying_carries(body, batched[1:], count)
    varying = dependents(body.nodes, [x for x, flag in zip(body.parameters, inside) if flag])
    in_step = not batched[0] and body.outputs[-1] not in varying
    if not in_step:
        inside[:count] = [True] * count
    loop = Body()
    operands = [
        with_batch_axis(x, size) if needs and not has else x
        for x, has, needs in zip(inputs, batched[1:], inside)
    ]
    if not size and not in_step:
        return [*operands[:count], constant(0, INT64, (0,))]
    leaves = loop.leaves_for(operands, count)
    carries = leaves[:count]
    if in_step:
        flags = [*inside[:count], False]
        (again,) = loop.advance(carries, batched_graph(body, inside, size, flags)(*leaves))
        results = repeat(loop, carries, start, again)
        return [x if has else with_batch_axis(x, size) for x, has in zip(results, flags)]

    # Step while any lane goes on. Those that have stopped keep their values.
    start = start if batched[0] else with_batch_axis(start, size)
    going, steps = loop.carry(start), loop.carry(constant(0, INT64, (size,)))
    *stepped, again = on_lanes(body, going, leaves, inside)
    loop.advance(carries, [choose(going, new, old) for new, old in zip(stepped, carries)])
    loop.updates[steps] = ADD(steps, cast(going, INT64))
    loop.updates[going] = again = BITWISE_AND(going, again)
    start, again = (reduce(flags, [0], BITWISE_OR) for flags in (start, again))
    return repeat(loop, [*carries, steps], start, again)[:-1]


# Takes whether to start, the carries and constants. The body gives the next carries and the flag.
WHILE: MultiOp = MultiOp(
    name="while_loop",
    infer=lambda *inputs, body: [*(x.spec for x in body.outputs[:-1]), Spec((), INT64)],
    numpy=_run,
    jvp=_jvp,
    batch=_batch,
    work=lambda *inputs, body: TYPICAL_STEPS * total_work(body),
    fallible=True,
    graphs=lambda body: [body],
    sequential=True,
)

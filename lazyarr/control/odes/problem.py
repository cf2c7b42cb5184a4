"""An initial value problem, as both kinds of solver take it."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

from lazyarr.control.body import Body
from lazyarr.control.cond import COND
from lazyarr.control.graphs import batched_graph, chosen, dependents, varying_carries
from lazyarr.control.scan import SCAN
from lazyarr.control.while_loop import WHILE, as_scan, iterate
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, build, toposort
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import concat
from lazyarr.ops.movement import viewed
from lazyarr.ops.reductions import REDUCE, reduce
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term, apply, count, maximum, sqrt, total, where

_SWITCHES = (
    *(scalar.LESS, scalar.LESS_EQUAL, scalar.SIGN, scalar.SIGNBIT),
    *(scalar.FLOOR, scalar.CEIL, scalar.TRUNC, scalar.ROUND, scalar.FLOOR_DIVIDE),
)
_SAMPLES = 1009
"""How often jumps are looked for. It is a prime, so that it keeps time with no model's period."""


@exact_equality
class Inputs(NamedTuple):
    """The first inputs of a solver. The rest are the constants of the *system*, a graph from the
    time, the state and those constants to the state's rate of change."""

    y0: Any
    start: Any
    end: Any
    times: Any
    """At which the solution is wanted, in the order in which they are reached."""
    rtol: Any
    atol: Any
    first_step: Any
    """Zero if the solver is to choose it."""
    max_step: Any


def parted(inputs: Sequence[Any]) -> tuple[Inputs, Sequence[Any]]:
    return Inputs(*inputs[: len(Inputs._fields)]), inputs[len(Inputs._fields) :]


def evaluated(graph: Graph, *inputs: Term) -> list[Term]:
    return [*map(Term, graph(*(x.node for x in inputs)))]


def joined(*pieces: Term, axis: int = 0) -> Term:
    return Term(concat([x.node for x in pieces], axis))


def fixed(x: Term) -> Term:
    return apply(scalar.STOP_GRADIENT, x) if x.dtype.kind == "f" else x


def typical_size(x: Term) -> Term:
    """Return the change of `x` whose effect is held to the tolerances."""
    return maximum(abs(fixed(x)), 1)


def scattered(like: Term) -> Term:
    """Return numbers from 0.5 to 1.5 that follow no pattern which a model would share."""
    positions = count(like.node.size).astype(FLOAT64) + 1
    return (1 + apply(scalar.SIN, positions * positions) / 2).astype(like.dtype).reshape(like.shape)


def _any(flags: Term, axes: Sequence[int]) -> Term:
    return Term(reduce(flags.node, axes, scalar.BITWISE_OR))


def _switches(outputs: Sequence[Node], moving: Sequence[Node]) -> Iterator[Node]:
    """Yield the values that change in steps, and depend on those that are `moving`."""
    order = toposort(outputs)
    reached = dependents(order, moving)
    for node in filter(reached.__contains__, order):
        if node.op is COND:
            for branch in node.params["branches"]:
                yield from _switches(branch(*node.inputs[1:]), moving)
        elif node.op in (SCAN, WHILE):
            yield from _switches_of_loop(node, [x in reached for x in node.inputs])
        elif node.op in _SWITCHES or _is_counted_from_floats(node, reached):
            yield node
        elif node.op in (scalar.REMAINDER, scalar.FMOD):
            yield scalar.FLOOR_DIVIDE(*node.inputs)
        elif (signed := _signed_operand(node)) in reached and signed.dtype.kind == "f":
            yield scalar.SIGNBIT(signed)


def _is_counted_from_floats(node: Node, reached: Container[Node]) -> bool:
    """As a cast to integers is, and `argsort`, `searchsorted` and the test within `argmax`."""
    if node.op is scalar.EQUAL:
        return any(viewed(x).op is REDUCE and viewed(x) in reached for x in node.inputs)
    if isinstance(node.op, MultiOp) or node.dtype.kind not in "iu":
        return False
    if node.op is PICK:
        return not node.inputs[0].op.graphs
    return any(x in reached and x.dtype.kind == "f" for x in node.inputs)


def _signed_operand(node: Node) -> Node:
    """Return the value at whose change of sign `node` may jump, or else a constant."""
    if node.op in (scalar.ATAN2, scalar.COPYSIGN):
        return node.inputs[node.op is scalar.COPYSIGN]
    sources = map(viewed, node.inputs if node.op is scalar.DIVIDE else ())  # as in `v / abs(v)`
    return next((x.inputs[0] for x in sources if x.op is scalar.ABS), constant(0, FLOAT64))


def _switches_of_loop(node: Node, moves: Sequence[bool]) -> Iterator[Node]:
    """Run the loop again, to add up the positions of the switches in its steps."""
    body, (steps, *inputs) = Body(), node.inputs
    if node.op is WHILE:
        loop, steps = as_scan(node.params["body"]), WHILE.results(*node.inputs, **node.params)[-1]
    else:
        loop = node.params["loop"]
    leaves, rows = loop.open(body, [steps, *inputs])
    moving = chosen(leaves, varying_carries(loop.body, [False, *moves[1:]], loop.carries, 1))
    outputs = node.params["body"](*leaves[1:]) if node.op is WHILE else body.updates.values()
    if (position := _position([*outputs, *rows], moving)) is not None:
        mark, index = body.carry(constant(0, FLOAT64)), Term(body.index).astype(FLOAT64)
        body.sweeps[mark] = max(loop.sweeps)
        body.advance([mark], [(Term(mark) + position * sqrt(index + 2)).node])
        yield loop.over(body, [mark], [], steps)[0]


def _position(outputs: Sequence[Node], moving: Sequence[Node]) -> Term | None:
    """Return one number that changes whenever a switch does, if there are any."""
    if not (switches := [Term(x).astype(FLOAT64) for x in _switches(outputs, moving)]):
        return None
    flags = joined(*(x.reshape((x.node.size,)) for x in switches))
    return (flags * scattered(flags)).sum(0)


def jump_term(
    changes: Sequence[Node | None],
    system: Graph,
    inputs: Sequence[Term],
    solve: Callable[..., Node],
) -> Term | None:
    """Return what to add to a tangent: NaN if the rates jump at a time that `changes` would move.

    Those are of the time, the first state and the constants. The solution then has a slope that no
    equation of sensitivities knows of. Where a switch differs between two samples, bisection finds
    it, and tells a jump from a kink.
    """
    moving = [changes[0] is not None, True, *(x is not None for x in changes[2:])]

    def with_position(*leaves: Node) -> list[Node]:
        rates = system(*leaves)
        position = _position(rates, chosen(leaves, moving))
        return rates if position is None else [*rates, position.node]

    watched = build(with_position, [x.spec for x in system.parameters])
    if len(watched.outputs) == 1:
        return None
    given, constants = parted([*map(fixed, inputs)])
    (steps,), size = given.times.shape, _SAMPLES
    length = given.times.part(0, steps - 1, steps) - given.start
    shape, given = (
        (steps, *given.y0.shape),
        given._replace(times=given.start + length * ((count(size) + 1.0) / size)),
    )
    path = Term(solve(*(x.node for x in (*given, *constants))))
    watched = batched_graph(watched, [True, True, *[False] * len(constants)], size)
    times, states = joined(given.start.reshape((1,)), given.times), joined(given.y0.row(), path)

    def at(share: Term, times: Term, states: Term, *constants: Term) -> list[Term]:
        t, y = (
            x.part(0, 0, size) * (1 - part) + x.part(0, 1, size + 1) * part
            for x, part in ((times, share), (states, share.column()))
        )
        return evaluated(watched, t, y, *constants)

    def halve(low: Term, width: Term, first: Term, *chord: Term) -> list[Term]:
        width = width / 2
        return [
            where(at(low + width, *chord)[1].equals(first), low + width, low),
            width,
            width > 1e-13,
        ]

    chord, zero = (times, fixed(states), *constants), Term(constant(0, FLOAT64, (size,)))
    (before, first), (after, last) = at(zero, *chord), at(zero + 1, *chord)
    differs = ~first.equals(last)
    low, width = iterate(
        halve, _any(differs, [0]), [zero, Term(constant(1, FLOAT64))], [first, *chord]
    )
    gap = abs(at(low + width, *chord)[0] - at(low, *chord)[0])
    slack = 1e-5 * (abs(before) + abs(after)) + 1e-11
    jumps = differs.column() & ~(gap <= slack) & slack.equals(slack)  # a rate may be 0 / 0 there
    sums = (Term(x).reshape((x.size,)).sum(0) for x in changes if x)
    is_unknown = _any(jumps, [0, 1]) | (given.max_step * size < abs(length))  # a pulse may hide
    return (total(*sums) * where(is_unknown, math.nan, 0.0)).broadcast_to(shape)

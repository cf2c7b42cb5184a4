"""An initial value problem, as both kinds of solver take it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from lazyarr.control.cond import COND
from lazyarr.control.graphs import batched_graph, chosen, dependents
from lazyarr.control.while_loop import iterate
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, build, toposort
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import concat
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term, apply, count, maximum, total, where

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
        if node.op in _SWITCHES:
            yield node
        elif node.op in (scalar.REMAINDER, scalar.FMOD):
            yield scalar.FLOOR_DIVIDE(*node.inputs)
        elif node.op is COND:
            for branch in node.params["branches"]:
                yield from _switches(branch(*node.inputs[1:]), moving)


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
        switches = [Term(x).astype(FLOAT64) for x in _switches(rates, chosen(leaves, moving))]
        if not switches:
            return rates
        flags = joined(*(x.reshape((x.node.size,)) for x in switches))
        return [*rates, (flags * scattered(flags)).sum(0).node]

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
    jumps = differs.column() & (gap > 1e-5 * (abs(before) + abs(after)) + 1e-11)
    sums = (Term(x).reshape((x.size,)).sum(0) for x in changes if x)
    is_unknown = _any(jumps, [0, 1]) | (given.max_step * size < abs(length))  # a pulse may hide
    return (total(*sums) * where(is_unknown, math.nan, 0.0)).broadcast_to(shape)

"""SciPy's explicit Runge-Kutta methods as a native loop, which takes the steps that SciPy takes.

A derivative is that of the loop, with the lengths of its steps held. Steps that suit the solution
need not suit its slopes, as at an equilibrium. So the loop that is differentiated also carries a
*probe*, the slope in one arbitrary direction, and holds that to the tolerances too.
"""

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from lazyarr import transforms
from lazyarr.control.body import Body
from lazyarr.control.graphs import chosen, tangent_graph
from lazyarr.control.odes.problem import (
    Inputs,
    evaluated,
    fixed,
    jump_term,
    parted,
    scattered,
    typical_size,
)
from lazyarr.control.scan import scan
from lazyarr.control.while_loop import iterate
from lazyarr.ir.dtypes import BOOL, FLOAT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.node import Node
from lazyarr.ir.trace import quietly
from lazyarr.ops.elementwise import ISFINITE, NEXTAFTER, POW
from lazyarr.ops.sources import constant, full_like
from lazyarr.ops.terms import Term, apply, maximum, minimum, sqrt, total, where
from lazyarr.transforms.custom import with_slope

METHODS = ("RK23", "RK45", "DOP853")
_SAFETY, _LEAST_FACTOR, _GREATEST_FACTOR = 0.9, 0.2, 10.0

Weights = list[float]
Rates = Callable[[Term, Sequence[Term]], list[Term]]
"""From the time, the state and perhaps the probe, to the rates of change of those."""


@exact_equality
class _Tableau(NamedTuple):
    stages: list[tuple[float, Weights]]
    """After the first: how far into the step each is, and the weights of the earlier ones."""
    last: int
    """The stage at the end of the step. Those after it serve only to interpolate."""
    errors: list[Weights]
    powers: list[Weights]
    """The interpolant's coefficients, from the first power on."""
    order: int


@functools.cache
def _tableau(method: str) -> _Tableau:
    solver = getattr(importlib.import_module("scipy.integrate"), method)
    stages = [*zip(solver.C.tolist()[1:], solver.A.tolist()[1:]), (1.0, solver.B.tolist())]
    last, order = len(stages), solver.error_estimator_order + 1
    if method != "DOP853":
        return _Tableau(stages, last, [solver.E.tolist()], solver.P.T.tolist(), order)
    stages += zip(solver.C_EXTRA.tolist(), solver.A_EXTRA.tolist())
    unit = np.eye(len(stages) + 1)
    change, x = solver.B @ unit[:last], Polynomial([0, 1])
    rows = [change, unit[0] - change, 2 * change - unit[0] - unit[last], *solver.D]
    bases = [(x ** (i // 2 + 1) * (1 - x) ** ((i + 1) // 2)).coef[1:] for i in range(len(rows))]
    powers = np.transpose([np.pad(basis, (0, len(rows) - len(basis))) for basis in bases]) @ rows
    return _Tableau(stages, last, [solver.E5.tolist(), solver.E3.tolist()], powers.tolist(), order)


def _weighted(weights: Weights, terms: Sequence[Term]) -> Term:
    return total(*(x * weight for weight, x in zip(weights, terms) if weight))


def _mean_square(x: Term) -> Term:
    return (x * x).sum(0) / x.shape[0]


def _sign(given: Inputs) -> Term:
    return where(given.end < given.start, -1.0, 1.0)


def _first_step(rates: Rates, given: Inputs, slope: Term, order: int) -> Term:
    scale, length = given.atol + abs(given.y0) * given.rtol, abs(given.end - given.start)
    size, speed = (sqrt(_mean_square(x / scale)) for x in (given.y0, slope))
    trial = minimum(where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed), length)
    h = trial * _sign(given)
    (later,) = rates(given.start + h, [given.y0 + h * slope])
    most = maximum(speed, sqrt(_mean_square((later - slope) / scale)) / trial)
    step = where(most <= 1e-15, maximum(1e-6, trial * 1e-3), apply(POW, 0.01 / most, 1 / order))
    step = where(length > 0, minimum(minimum(100 * trial, step), length), 1)
    return fixed(where(given.first_step > 0, given.first_step, step))


def _error(tableau: _Tableau, given: Inputs, h: Term, ends: Sequence[Term], k: list[Term]) -> Term:
    scale = given.atol + maximum(*map(abs, map(fixed, ends))) * given.rtol
    first, *others = (_mean_square(fixed(_weighted(row, k)) / scale) for row in tableau.errors)
    if others:
        return where(first.equals(0), 0, abs(h) * first / sqrt(first + 0.01 * others[0]))
    return abs(h) * sqrt(first)


@exact_equality
class _Stepping(NamedTuple):
    """The loop also carries each track and its rate, and the last step's interpolant."""

    t: Term
    step: Term
    """The length to try next, which is NaN once the solver has failed."""
    was_rejected: Term
    earlier: Term
    """When the last step began, or NaN before the first."""


def _attempt(
    tableau: _Tableau, rates: Rates, given: Inputs, now: _Stepping, rest: Sequence[Term]
) -> list[Term]:
    """Try one step, and return all that the loop carries."""
    number = (len(rest) - len(tableau.powers) - 1) // 2
    t, sign, tracks = now.t, _sign(given), rest[:number]
    least = 10 * abs(apply(NEXTAFTER, t, sign * math.inf) - t)
    later = t + sign * minimum(maximum(now.step, least), given.max_step)
    later = where(sign * (later - given.end) > 0, given.end, later)
    h, stages, points = later - t, [[x] for x in rest[number : 2 * number]], [tracks]
    for share, weights in tableau.stages:
        points.append([y + _weighted(weights, k) * h for y, k in zip(tracks, stages)])
        for k, rate in zip(stages, rates(t + share * h, points[-1])):
            k.append(rate)
    ends = points[tableau.last]
    error, *probes = (_error(tableau, given, h, x, k) for k, *x in zip(stages, tracks, ends))
    for probe in probes:
        error = maximum(error, where(apply(ISFINITE, probe), probe, 0))
    is_accepted, factor = error < 1, _SAFETY * apply(POW, error, -1 / tableau.order)
    factor = minimum(factor, where(now.was_rejected, 1.0, _GREATEST_FACTOR))
    step = abs(h) * where(factor > _LEAST_FACTOR, factor, _LEAST_FACTOR)
    step = where(is_accepted | (step >= least), step, math.nan)
    kept = zip([*ends, *(k[tableau.last] for k in stages)], rest)
    return [
        *_Stepping(where(is_accepted, later, t), step, ~is_accepted, t),
        *(where(is_accepted, new, old) for new, old in kept),
        tracks[0],
        *(where(is_accepted, _weighted(row, stages[0]) * h, 0) for row in tableau.powers),
    ]


def _is_behind(given: Inputs, now: _Stepping, target: Term) -> Term:
    is_short = (_sign(given) * (target - now.t) > 0) | ~now.earlier.equals(now.earlier)
    return (is_short | now.was_rejected) & ~now.t.equals(given.end) & now.step.equals(now.step)


def _integrated(
    *nodes: Node, system: Graph, method: str, probed: Sequence[bool] | None = None
) -> Node:
    """Return the state at each time. `probed` flags the state and constants that a probe moves."""
    tableau, (given, constants) = _tableau(method), parted([*map(Term, nodes)])
    # Steps lie on times that have no slope. The shift is zero, and has the slope of the start.
    shift, targets = given.start - fixed(given.start), given.times
    given, tracks, directions = Inputs(given.y0, *map(fixed, given[1:])), [given.y0], []
    if probed is not None:
        pushed, _ = tangent_graph(system, [False, True, *probed[1:]], [True])
        moves = [typical_size(x) * scattered(x) for x in (given.y0, *chosen(constants, probed[1:]))]
        tracks, directions = [given.y0, moves[0] * float(probed[0])], moves[1:]
    outer = [*given._replace(times=shift), *constants, *directions]

    def opened(outer: Sequence[Term]) -> tuple[Inputs, Rates]:
        given, more = parted(outer)

        def rates(t: Term, state: Sequence[Term]) -> list[Term]:
            point = t + given.times, state[0], *more[: len(constants)]
            found = evaluated(system, *point)
            for probe in state[1:]:
                found += evaluated(pushed, *map(fixed, point), probe, *more[len(constants) :])
            return found

        return given, rates

    rates = opened(outer)[1]
    slopes = rates(given.start, tracks)
    step = _first_step(rates, given, slopes[0], tableau.order)
    progress = _Stepping(
        given.start, step, Term(constant(False, BOOL)), Term(constant(math.nan, FLOAT64))
    )
    interpolant = [given.y0, *[Term(full_like(given.y0.node, 0))] * len(tableau.powers)]
    state, known = [*progress, *tracks, *slopes, *interpolant], len(progress)

    def advance(*leaves: Term) -> list[Term]:
        target, *outer = leaves[len(state) :]
        given, rates = opened(outer)
        new = _attempt(
            tableau, rates, given, _Stepping(*leaves[:known]), leaves[known : len(state)]
        )
        return [*new, _is_behind(given, _Stepping(*new[:known]), target)]

    body = Body()
    carries, target = [body.carry(x.node) for x in state], Term(body.row(targets.node))
    inner, old = [Term(body.constant(x.node)) for x in outer], [*map(Term, carries)]
    given = opened(inner)[0]
    is_behind = _is_behind(given, _Stepping(*old[:known]), fixed(target))
    new = iterate(advance, is_behind, old, [fixed(target), *inner])
    body.advance(carries, [x.node for x in new])
    now, (*lower, value) = _Stepping(*new[:known]), new[-len(interpolant) :]
    share = (target - given.times - now.earlier) / (now.t - now.earlier)
    share = where(given.start.equals(given.end), 0, share)
    for coefficient in reversed(lower):
        value = value * share + coefficient
    value = value * where(now.step.equals(now.step), 1.0, math.nan)
    return scan(body, [], [value.node], targets.shape[0])[0]


def _jvp(
    tangents: Sequence[Node | None], out: Node, *inputs: Node, system: Graph, method: str
) -> Node | None:
    moves, changes = parted(tangents)
    probed = [x is not None for x in (moves.y0 or moves.start, *changes)]
    loop = functools.partial(_integrated, system=system, method=method, probed=probed)
    with quietly():
        graph = build(lambda *leaves: [loop(*leaves)], [x.spec for x in inputs])
        (tangent,) = transforms.jvp(graph, inputs, tangents).tangents
        terms, changes = [Term(tangent) if tangent else None], [moves.start, moves.y0, *changes]
        if any(changes):
            solve = functools.partial(_integrated, system=system, method=method)
            terms.append(jump_term(changes, system, [*map(Term, inputs)], solve))
        return total(*terms).node if any(terms) else None


def solution(inputs: Sequence[Node], system: Graph, method: str) -> Node:
    """Return a row for each time. From where the solver fails, they are NaN."""
    with quietly():
        return with_slope(_integrated, _jvp, *inputs, system=system, method=method)

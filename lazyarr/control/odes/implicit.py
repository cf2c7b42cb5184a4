"""SciPy's solvers for stiff problems, called with a compiled system.

A derivative comes from the same solver, on the system together with its sensitivities.
"""

import importlib
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.control.graphs import batched_graph, chosen, tangent_graph, total_work
from lazyarr.control.odes.problem import evaluated, joined, jump_term, parted, typical_size
from lazyarr.control.scan import lane_by_lane
from lazyarr.ir.dtypes import FLOAT64, NDArray
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.interpret import Prepare
from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ir.trace import quietly
from lazyarr.ops.movement import move_axis
from lazyarr.ops.sources import or_zeros
from lazyarr.ops.terms import Term, diagonal_number, total

METHODS = ("Radau", "BDF", "LSODA", "odeint")
_MAX_STEPS = 1_000_000
_TYPICAL_EVALUATIONS = 1000
_MAX_JOINT_SIZE = 64
"""The solvers factorise dense matrices, so larger systems take their sensitivities in turns."""


def _by_odeint(integrate: Any, rates: Any, given: Any) -> NDArray:
    times = np.r_[given.start, given.times]
    limit = given.max_step if given.max_step < math.inf else 0.0
    options = {"rtol": given.rtol, "atol": given.atol, "h0": given.first_step, "hmax": limit}
    with warnings.catch_warnings(action="error", category=integrate.ODEintWarning):
        path = integrate.odeint(rates, given.y0, times, tfirst=True, mxstep=_MAX_STEPS, **options)
    return np.array(path[1:])


def _by_solve_ivp(integrate: Any, rates: Any, given: Any, method: str) -> NDArray:
    options = {"rtol": given.rtol.min(), "atol": given.atol, "max_step": float(given.max_step)}
    options |= {"first_step": float(given.first_step) or None, "dense_output": True}
    found = integrate.solve_ivp(rates, (given.start, given.end), given.y0, method, **options)
    if len(found.t) < 2:
        raise FloatingPointError
    is_reached = found.success | (abs(given.times - given.start) <= abs(found.t[-1] - given.start))
    return np.where(is_reached[:, None], found.sol(given.times).T, math.nan)


def _run(*arrays: NDArray, system: Graph, method: str, prepare: Prepare) -> list[NDArray]:
    integrate, run = importlib.import_module("scipy.integrate"), prepare(system)
    given, constants = parted([np.array(x, x.dtype.newbyteorder("="), order="C") for x in arrays])
    is_inside, were_finite = False, bool(np.isfinite(given.y0).all())

    def rates(t: float, y: NDArray) -> NDArray:
        nonlocal is_inside, were_finite
        is_inside = True
        (found,) = run(np.array(t, FLOAT64), np.array(y), *constants)
        is_inside, were_finite = False, were_finite and bool(np.isfinite(found).all())
        if method == "LSODA" and not were_finite:  # it would try for ever
            raise FloatingPointError
        return np.array(found)

    try:
        with np.errstate(all="ignore"):
            if method == "odeint":
                return [_by_odeint(integrate, rates, given)]
            return [np.ascontiguousarray(_by_solve_ivp(integrate, rates, given, method))]
    except (FloatingPointError, ValueError, integrate.ODEintWarning) as error:
        if is_inside or (were_finite and isinstance(error, ValueError)):
            raise
    return [np.full((len(given.times), len(given.y0)), math.nan)]


def _pieces(vector: Term, likes: Sequence[Any]) -> list[Term]:
    ends = list(itertools.accumulate((math.prod(x.shape) for x in likes), initial=0))
    return [
        vector.part(0, start, end).reshape(x.shape).astype(x.dtype)
        for x, start, end in zip(likes, ends, ends[1:])
    ]


def _flat(terms: Sequence[Term]) -> Term:
    return joined(*(x.reshape((x.node.size,)).astype(FLOAT64) for x in terms))


def _with_sensitivities(system: Graph, moving: Sequence[bool], shape: tuple[int, int]) -> Graph:
    """Return the system of the state and its slopes in some directions, which it takes last.

    A direction ends with the change of each constant that is `moving`.
    """
    time, state, *constants = (x.spec for x in system.parameters)
    (size,), (number, length), likes = state.shape, shape, chosen(constants, moving)
    pushed, _ = tangent_graph(system, [False, True, *moving], [True])
    skipped = length - sum(math.prod(x.shape) for x in likes)

    def along(*leaves: Node) -> list[Node]:
        changes = _pieces(Term(leaves[-1]).part(0, skipped, length), likes)
        return pushed(*leaves[:-1], *(x.node for x in changes))

    one = build(along, [time, state, *constants, state, Spec((length,), FLOAT64)])
    several = batched_graph(one, [*[False] * len(system.parameters), True, True], number)

    def rates(t: Node, both: Node, *rest: Node) -> list[Node]:
        y, slopes = _pieces(Term(both), [state, Spec((number, size), FLOAT64)])
        point = [Term(t), y, *map(Term, rest[:-1])]
        found = evaluated(system, *point) + evaluated(several, *point, slopes, Term(rest[-1]))
        return [_flat(found).node]

    both = Spec((size * (1 + number),), FLOAT64)
    return build(rates, [time, both, *constants, Spec(shape, FLOAT64)])


def _pushed(
    inputs: Sequence[Term],
    first: Term | None,
    changes: Sequence[Node | None],
    system: Graph,
    method: str,
) -> Term:
    """Return the change of the solution, given that of the `first` state and of the constants."""
    (given, constants), moving = parted(inputs), [x is not None for x in changes]
    sizes = _flat([*map(typical_size, chosen([given.y0, *constants], [bool(first), *moving]))])
    (size,), (length,), (steps,) = given.y0.shape, sizes.shape, given.times.shape
    turns = -(-length // max(1, _MAX_JOINT_SIZE // size - 1))
    number = -(-length // turns)
    directions = diagonal_number(turns * number, length).equals(0) * sizes
    starts = directions.part(1, 0, size) if first else Term(or_zeros(None, given.y0.node))
    starts = starts.broadcast_to((turns * number, size)).reshape((turns, number * size))
    rtol, atol = (_flat([x.broadcast_to((1 + number, size))]) for x in (given.rtol, given.atol))
    y0 = joined(given.y0.broadcast_to((turns, size)), starts, axis=1)
    larger = [*given._replace(y0=y0, rtol=rtol, atol=atol), *constants]
    larger.append(directions.reshape((turns, number, length)))
    (paths,) = lane_by_lane(
        SOLUTION,
        [True, *[False] * (len(larger) - 2), True],
        *(x.node for x in larger),
        system=_with_sensitivities(system, moving, (number, length)),
        method=method,
    )
    slopes = Term(paths).reshape((turns, steps, 1 + number, size)).part(2, 1, 1 + number)
    slopes = Term(move_axis(slopes.node, 2, 1)).reshape((turns * number, steps * size))
    change = _flat([*filter(None, [first]), *map(Term, filter(None, changes))]) / sizes
    return (change.row() @ slopes.part(0, 0, length)).reshape((steps, size))


def _jvp(
    tangents: Sequence[Node | None], out: Sequence[Node], *nodes: Node, system: Graph, method: str
) -> list[Node | None]:
    inputs, path = [*map(Term, nodes)], Term(out[0])
    (given, constants), (moves, changes) = parted(inputs), parted(tangents)
    changes = [x if x and x.size else None for x in changes]
    first, terms = moves.y0 and Term(moves.y0), list[Term | None]()
    with quietly():
        if moves.start:  # a later start is an earlier state
            (rate,) = evaluated(system, given.start, given.y0, *constants)
            first = total(first, -rate * Term(moves.start))
        if first or any(changes):
            terms.append(_pushed(inputs, first, changes, system, method))
            moved = [None, first.node if first else None, *changes]
            terms.append(jump_term(moved, system, inputs, lambda *x: solution(x, system, method)))
        if moves.times:
            along = batched_graph(system, [True, True, *[False] * len(constants)], path.shape[0])
            (rates,) = evaluated(along, given.times, path, *constants)
            terms.append(rates * Term(moves.times).column())
        return [total(*terms).node if terms else None]


# Takes a problem's inputs. Gives a row for each time, which is NaN if the solver has failed.
SOLUTION: MultiOp = MultiOp(
    name="ode_solution",
    infer=lambda y0, start, end, times, *_, **__: [Spec((times.size, y0.size), FLOAT64)],
    numpy=_run,
    jvp=_jvp,
    batch=lambda batched, *inputs, **params: lane_by_lane(SOLUTION, batched, *inputs, **params),
    work=lambda *inputs, system, method: _TYPICAL_EVALUATIONS * total_work(system),
    fallible=True,
    graphs=lambda system, method: [system],
)


def solution(inputs: Sequence[Node], system: Graph, method: str) -> Node:
    return SOLUTION.results(*inputs, system=system, method=method)[0]

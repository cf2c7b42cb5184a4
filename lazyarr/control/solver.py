"""The primitive that solves a problem, and its derivative by the implicit function theorem."""

import functools
import math
import pickle
from collections.abc import Sequence

from lazyarr.control.graphs import (
    batched_graph,
    chosen,
    dependents,
    tangent_graph,
    total_work,
    transposed_graph,
)
from lazyarr.control.scalar_solvers import SOLVERS
from lazyarr.control.scan import lane_by_lane
from lazyarr.control.scipy_solvers import Problem, drive
from lazyarr.ir.dtypes import BOOL, FLOAT64, NDArray
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.interpret import Prepare
from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ir.trace import quietly
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import (
    BITWISE_AND,
    DIVIDE,
    EQUAL,
    NEGATIVE,
    cast,
)
from lazyarr.ops.linalg.least_squares import LEAST_SQUARES
from lazyarr.ops.linalg.stacks import diagonal
from lazyarr.ops.linalg.systems import SOLVE
from lazyarr.ops.movement import broadcast, permute, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import IOTA, constant
from lazyarr.ops.terms import Term, identity_like, sqrt, total, where

MAX_DENSE_UNKNOWNS = 20_000
_TYPICAL_EVALUATIONS = 100
_NEAR = 1e-6
"""The largest Newton step, beside the unknowns, from what still counts as a solution."""
_ROUGHLY_NEAR = 1e-3
"""The same, for the methods that stop short of the constraints which bind."""
_FAR = 0.1
"""With a longer step it is no smooth solution, whatever the method has reported."""


def directional(function: Graph) -> Graph:
    """Return the graph from the unknowns, a direction and the constants to the slope along it."""
    x, *constants = function.parameters
    pushed, _ = tangent_graph(function, [True, *[False] * len(constants)], [True])
    specs = [node.spec for node in (x, x, *constants)]
    return build(lambda x, direction, *rest: pushed(x, *rest, direction), specs)


def gradient(objective: Graph) -> Graph:
    linear = [position == 1 for position in range(len(objective.parameters) + 1)]
    pulled = transposed_graph(directional(objective), linear, [True])
    specs = [node.spec for node in objective.parameters]
    return build(lambda *inputs: pulled(*inputs, constant(1, FLOAT64)), specs)


def jacobian(function: Graph) -> Graph:
    """Return the graph of the matrix of derivatives of `function` by the unknowns."""
    size = function.parameters[0].size
    if size > MAX_DENSE_UNKNOWNS:
        raise ValueError(
            f"this needs a dense matrix of derivatives, which is limited to {MAX_DENSE_UNKNOWNS} "
            f"unknowns, not {size}: use a method that needs no matrix, and no derivative of x"
        )
    batched = [position == 1 for position in range(len(function.parameters) + 1)]
    columns = batched_graph(directional(function), batched, size)

    def matrix(x: Node, *constants: Node) -> list[Node]:
        positions = broadcast(IOTA(length=size), (size, size))
        identity = cast(EQUAL(positions, permute(positions, (1, 0))), FLOAT64)
        return [permute(columns(x, identity, *constants)[0], (1, 0))]

    return build(matrix, [node.spec for node in function.parameters])


def _nearness(problem: Problem) -> float:
    return _ROUGHLY_NEAR if problem.constraints and problem.method != "SLSQP" else _NEAR


def _on_constraints(problem: Problem, slope: Term, x: Node, start: Node, *constants: Node) -> Node:
    """Return the slope along the constraints that bind, plus the step that would reach them."""
    point, n = Term(x), x.size
    parts = [
        (kind, Term(value(x, *constants)[0]), Term(slopes(x, *constants)[0]))
        for kind, value, slopes in problem.constraints
    ]
    if "bounds" in problem.start:
        unit = identity_like(point.row(), n)
        parts.append(("ineq", point - Term(start).part(0, n, 2 * n), unit))
        parts.append(("ineq", Term(start).part(0, 2 * n, 3 * n) - point, -unit))
    is_equality = Term(concat([constant(k == "eq", BOOL, v.shape) for k, v, _ in parts], 0))
    values = Term(concat([x.node for _, x, _ in parts], 0))
    slopes = Term(concat([x.node for _, _, x in parts], 0))
    lengths = sqrt((slopes * slopes).sum(1))

    def fitted(matrix: Term, right: Term) -> Term:  # more constraints may bind than are needed
        cutoff = constant(1e-10, FLOAT64)
        found = LEAST_SQUARES(matrix.node, right.column().node, cutoff, raises=problem.raises)
        return Term(found).reshape(found.shape[:1])

    def binding(rows: Term) -> Term:
        return where(rows.column(), slopes / lengths.column(), 0)

    reach = _nearness(problem) * (lengths + (abs(slopes) * abs(point)).sum(1))
    binds = (is_equality | (values <= reach)) & (lengths > 0)
    if problem.method != "SLSQP":  # one that is only near would have to pull
        binds = binds & (
            is_equality | (values <= reach * _NEAR) | (fitted(binding(binds).T, slope) >= 0)
        )
    normals = binding(binds)
    gaps = where(binds, values, 0) / where(binds, lengths, 1)
    return (slope + fitted(normals, gaps - (normals * slope).sum(1))).node


def _condition(problem: Problem, start: Spec) -> Graph:
    """Return the graph, of the unknowns, `start` and the constants, that is zero at a solution."""
    is_root = problem.solver.startswith("root")
    residual = problem.function if is_root else gradient(problem.function)

    def condition(x: Node, start: Node, *constants: Node) -> list[Node]:
        (value,) = residual(x, *constants)
        if problem.constraints:
            return [_on_constraints(problem, Term(value), x, start, *constants)]
        if "bounds" not in problem.start:
            return [value]
        # The minimum rests on a bound if a Newton step from it would cross that bound.
        slope, point, n = Term(value), Term(x), x.size
        curvature = abs(diagonal(Term(jacobian(residual)(x, *constants)[0])))
        low, high = (
            Term(start).part(0, start.size - k * n, start.size - (k - 1) * n) for k in (2, 1)
        )
        on_low = ((point - low) * curvature < slope) | low.equals(high)
        on_high = (high - point) * curvature < -slope
        return [where(on_low, point - low, where(on_high, point - high, slope)).node]

    x, *constants = (node.spec for node in residual.parameters)
    return build(condition, [x, start, *constants])


def _jvp(
    tangents: Sequence[Node | None], out: Sequence[Node], *inputs: Node, problem: Problem
) -> list[Node | None]:
    """Where `F(x, a) = 0`, a change of `a` moves `x` by `-inverse(dF/dx) @ dF/da @ da`."""
    x = out[0]
    condition = _condition(problem, inputs[0].spec)
    flags, given = [False, *(t is not None for t in tangents)], [*filter(None, tangents)]
    pushed, (moves,) = tangent_graph(condition, flags)
    if condition.outputs[0] not in dependents(condition.nodes, chosen(condition.parameters, flags)):
        return [None, None]
    (matrix,) = jacobian(condition)(x, *inputs)

    def solved(right: Node) -> Term:
        if x.size == 1:
            return Term(DIVIDE(right, reshape(matrix, x.shape)))
        column = SOLVE(matrix, reshape(right, (x.size, 1)), raises=problem.raises)
        return Term(reshape(column, x.shape))

    # A method may report failure at a solution, as BFGS does when it runs out of digits.
    step, size = abs(solved(condition(x, *inputs)[0])), 1 + abs(Term(x))

    def is_within(share: float) -> Term:
        return Term(reduce((step <= share * size).node, [0], BITWISE_AND))

    is_solution = Term(out[1]) | is_within(_NEAR)
    # A long step shows a kink or a jump, or that other constraints bind than it has taken.
    is_solution = is_solution & is_within(10 * _ROUGHLY_NEAR if problem.constraints else _FAR)
    # The NaN is a term of its own, since a bound or a step may cut the other off from a tangent.
    sums = total(*(Term(t).reshape((t.size,)).sum(0).astype(FLOAT64) for t in given))
    unknown = where(is_solution, 0, sums) * where(is_solution, 0.0, math.nan).astype(FLOAT64)
    change = solved(NEGATIVE(pushed(x, *inputs, *given)[0])) if moves else None
    return [total(change, unknown.broadcast_to(x.shape)).node, None]


def _is_native(*inputs: Node, problem: Problem) -> bool:
    return problem.method in SOLVERS


@functools.lru_cache(maxsize=16)
def _loop(problem: Problem, start: Spec) -> Graph:
    def solve(start: Node, *constants: Node) -> list[Node]:
        points = [Term(start).part(0, i, i + 1).reshape(()) for i in range(start.size)]
        functions, options = (
            [graph for _, graph in problem.callables],
            pickle.loads(problem.options),
        )
        solver = SOLVERS[problem.method]
        x, success = solver(problem.method, functions, points, [*map(Term, constants)], **options)
        return [x.reshape((1,)).node, success.node]

    with quietly():
        return build(solve, [start, *(x.spec for x in problem.function.parameters[1:])])


def _expand(*inputs: Node, problem: Problem) -> list[Node] | None:
    return _loop(problem, inputs[0].spec)(*inputs) if _is_native(problem=problem) else None


def _run(
    start: NDArray, *constants: NDArray, problem: Problem, prepare: Prepare
) -> Sequence[NDArray]:
    if _is_native(problem=problem):
        return prepare(_loop(problem, Spec(start.shape, FLOAT64)))(start, *constants)
    return drive(start, *constants, problem=problem, prepare=prepare)


# Takes the starting point, bracket or bounds, and the constants. Gives the solution and success.
SOLVER: MultiOp = MultiOp(
    name="optimize",
    infer=lambda *inputs, problem: [problem.function.parameters[0].spec, Spec((), BOOL)],
    numpy=_run,
    expand=_expand,
    expands=_is_native,
    jvp=_jvp,
    batch=lambda batched, *inputs, problem: lane_by_lane(SOLVER, batched, *inputs, problem=problem),
    work=lambda *inputs, problem: _TYPICAL_EVALUATIONS * total_work(problem.function),
    fallible=True,
    graphs=lambda problem: [problem.function],
)

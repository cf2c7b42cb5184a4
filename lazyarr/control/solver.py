"""The primitive that solves a problem, and its derivative by the implicit function theorem."""

import math
from collections.abc import Sequence

from lazyarr.control.graphs import batched_graph, tangent_graph, total_work, transposed_graph
from lazyarr.control.scan import lane_by_lane
from lazyarr.control.scipy_solvers import Problem, drive
from lazyarr.ir.dtypes import BOOL, FLOAT64
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ops.elementwise import (
    BITWISE_AND,
    DIVIDE,
    EQUAL,
    NEGATIVE,
    cast,
)
from lazyarr.ops.linalg.stacks import diagonal
from lazyarr.ops.linalg.systems import SOLVE
from lazyarr.ops.movement import broadcast, permute, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import IOTA, constant
from lazyarr.ops.terms import Term, where

MAX_DENSE_UNKNOWNS = 20_000
_TYPICAL_EVALUATIONS = 100
_NEAR = 1e-6
"""The largest Newton step, beside the unknowns, from what still counts as a solution."""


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
    """Return the graph of the square matrix of derivatives of `function` by the unknowns."""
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


def _condition(problem: Problem, start: Spec) -> Graph:
    """Return the graph, of the unknowns, `start` and the constants, that is zero at a solution."""
    is_root = problem.solver.startswith("root")
    residual = problem.function if is_root else gradient(problem.function)

    def condition(x: Node, start: Node, *constants: Node) -> list[Node]:
        (value,) = residual(x, *constants)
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
    pushed, (moves,) = tangent_graph(condition, [False, *(t is not None for t in tangents)])
    if not moves:
        return [None, None]
    change = NEGATIVE(pushed(x, *inputs, *filter(None, tangents))[0])
    (matrix,) = jacobian(condition)(x, *inputs)

    def solved(right: Node) -> Term:
        if x.size == 1:
            return Term(DIVIDE(right, reshape(matrix, x.shape)))
        column = SOLVE(matrix, reshape(right, (x.size, 1)), raises=problem.raises)
        return Term(reshape(column, x.shape))

    # A method may report failure at a solution, as BFGS does when it runs out of digits.
    is_near = abs(solved(condition(x, *inputs)[0])) <= _NEAR * (1 + abs(Term(x)))
    is_solution = Term(out[1]) | Term(reduce(is_near.node, [0], BITWISE_AND))
    return [(solved(change) * where(is_solution, 1.0, math.nan).astype(FLOAT64)).node, None]


# Takes the starting point, bracket or bounds, and the constants. Gives the solution and success.
SOLVER: MultiOp = MultiOp(
    name="optimize",
    infer=lambda *inputs, problem: [problem.function.parameters[0].spec, Spec((), BOOL)],
    numpy=drive,
    jvp=_jvp,
    batch=lambda batched, *inputs, problem: lane_by_lane(SOLVER, batched, *inputs, problem=problem),
    work=lambda *inputs, problem: _TYPICAL_EVALUATIONS * total_work(problem.function),
    fallible=True,
    graphs=lambda problem: [problem.function],
)

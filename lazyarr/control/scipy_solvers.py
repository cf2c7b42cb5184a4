"""SciPy's solvers, called with compiled functions."""

import math
import pickle
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import Graph
from lazyarr.ir.interpret import Prepare

# Two methods claim success too soon: `lm` at any least residual, and Newton-CG if it starts where
# there is no curvature. At a true solution, the residual or slope is relatively this small.
_TOLERANCE = 1e-6


class Problem(NamedTuple):
    """A call of one of SciPy's solvers, on a vector of float64 unknowns."""

    solver: str
    method: str
    start: str
    """The argument of the solver that the primitive's first input is for."""
    function: Graph
    """From the unknowns and the constants, to the objective or the vector of residuals."""
    callables: tuple[tuple[str, Graph], ...]
    """What to pass for `fun`, `jac` and their like. Each takes vectors and then the constants."""
    options: bytes
    """A pickled dict, which unlike the dict can be hashed and cannot change."""
    raises: bool
    """Whether the derivative of the solution raises at a singular matrix, or is NaN."""


def scipy_optimize() -> ModuleType:
    try:
        import scipy.optimize
    except ImportError as error:
        raise ImportError(
            "lazyarr.optimize needs SciPy: run `pip install scipy`, or "
            '`pip install ".[scipy]"` in a clone of lazyarr'
        ) from error
    module: ModuleType = scipy.optimize
    return module


class _Evaluations:
    """Makes the callables of one solve, and remembers what went wrong in them."""

    def __init__(self, constants: Sequence[NDArray], prepare: Prepare) -> None:
        self.prepare = prepare
        self.constants = [np.asarray(x, x.dtype.newbyteorder("="), order="C") for x in constants]
        self.raised = False
        self.latest: dict[Graph, Sequence[NDArray]] = {}

    def callable(self, graph: Graph, *, scalar: bool) -> Callable[..., Any]:
        run = self.prepare(graph)

        def call(*vectors: Any) -> Any:
            self.raised = True
            arguments = (np.array(vector, np.float64).reshape(-1) for vector in vectors)
            self.latest[graph] = values = run(*arguments, *self.constants)
            self.raised = False
            results = [x.reshape(())[()] if scalar or not x.ndim else x for x in values]
            return results[0] if len(results) == 1 else tuple(results)

        return call

    def were_finite(self) -> bool:
        return all(np.isfinite(x).all() for values in self.latest.values() for x in values)


def drive(
    start: NDArray, *constants: NDArray, problem: Problem, prepare: Prepare
) -> tuple[NDArray, NDArray]:
    """Return the solution, and whether the solver converged to a finite one."""
    evaluations = _Evaluations(constants, prepare)
    scalar = problem.solver.endswith("scalar")
    arguments = {name: evaluations.callable(g, scalar=scalar) for name, g in problem.callables}
    x, success = np.full(problem.function.parameters[0].shape, math.nan), False
    with np.errstate(all="ignore"):
        try:
            if np.isfinite(start).all() and _encloses(problem, arguments["fun"], start):
                x, success = _solve(problem, np.array(start, np.float64), arguments)
        except (ArithmeticError, RuntimeError, ValueError) as error:
            # Some methods raise when they diverge, stall or meet a NaN. The rest is the user's.
            stalled = problem.solver == "root" and bool(evaluations.latest)
            diverged = type(error) is not ValueError or not evaluations.were_finite()
            if evaluations.raised or not (stalled or diverged):
                raise
    return x, np.asarray(success)


def _encloses(problem: Problem, function: Callable[..., Any], points: NDArray) -> bool:
    """Return whether the bounds or bracket, if they promise to, can hold a solution."""
    if problem.start == "bounds":
        return bool(points[0] <= points[1])
    if problem.start == "bracket" and problem.solver == "root_scalar":
        return bool(np.sign(function(points[0])) * np.sign(function(points[1])) <= 0)
    if problem.start == "bracket" and len(points) == 3:
        left, middle, right = map(function, points)
        return bool(min(points[::2]) < points[1] < max(points[::2]) and left > middle < right)
    return True


def _solve(problem: Problem, start: NDArray, arguments: dict[str, Any]) -> tuple[NDArray, bool]:
    function = arguments.pop("fun")
    if problem.solver == "root_scalar" and problem.start == "x0":
        arguments |= dict(zip(("x0", "x1"), start))
    elif start.size:
        arguments[problem.start] = start
    if problem.solver == "minimize" and len(dict(problem.callables)["fun"].outputs) == 2:
        arguments["jac"] = True
    solver = getattr(scipy_optimize(), problem.solver)
    options = pickle.loads(problem.options)
    found = solver(function, method=problem.method, options=options, **arguments)

    is_root_scalar = problem.solver == "root_scalar"
    x, success = (found.root, found.converged) if is_root_scalar else (found.x, found.success)
    x = np.array(x, np.float64).reshape(-1)
    value = function(x)[0] if arguments.get("jac") is True else function(x)
    if problem.method == "lm" and success:
        # Its triangular factor has the Jacobian's norm, with or without `jac`.
        scale = np.linalg.norm(np.triu(found.fjac.T[: x.size])) * (1 + np.linalg.norm(x))
        success = np.linalg.norm(value) <= _TOLERANCE * max(scale, _TOLERANCE)
    if problem.method == "Newton-CG" and success and np.array_equal(x, start):
        success = np.abs(found.jac).max() <= _TOLERANCE * (1 + abs(value))
    return x, bool(success and np.isfinite(x).all() and np.isfinite(value).all())

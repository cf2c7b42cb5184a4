"""SciPy's solvers, called with compiled functions."""

import math
import pickle
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph
from lazyarr.ir.interpret import Prepare

# Two methods claim success too soon: `lm` at any least residual, and Newton-CG if it starts where
# there is no curvature. At a true solution, the residual or slope is relatively this small.
_TOLERANCE = 1e-6


@exact_equality
class Problem(NamedTuple):
    """A call of a solver, on a vector of float64 unknowns."""

    solver: str
    method: str
    start: str
    """The argument of the solver that the primitive's first input is for. With "x0 and bounds",
    that input holds the guess, the lower bounds and the upper bounds, end to end."""
    function: Graph
    """From the unknowns and the constants, to the objective or the vector of residuals."""
    callables: tuple[tuple[str, Graph], ...]
    """What to pass for `fun`, `jac` and their like. Each takes vectors and then the constants."""
    options: bytes
    """A pickled dict, which unlike the dict can be hashed and cannot change."""
    raises: bool
    """Whether the derivative of the solution raises at a singular matrix, or is NaN."""
    tol: float | None = None
    constraints: tuple[tuple[str, Graph, Graph], ...] = ()
    """For "eq" or "ineq", a vector that must be zero or not negative, and its Jacobian."""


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

    def callable(self, graph: Graph) -> Callable[..., Any]:
        run = self.prepare(graph)

        def call(*vectors: Any) -> Any:
            self.raised = True
            arguments = (np.array(vector, np.float64).reshape(-1) for vector in vectors)
            self.latest[graph] = values = run(*arguments, *self.constants)
            self.raised = False
            results = [x if x.ndim else x[()] for x in values]
            return results[0] if len(results) == 1 else tuple(results)

        return call

    def were_finite(self) -> bool:
        return all(np.isfinite(x).all() for values in self.latest.values() for x in values)


def drive(
    start: NDArray, *constants: NDArray, problem: Problem, prepare: Prepare
) -> tuple[NDArray, NDArray]:
    """Return the solution, and whether the solver converged to a finite one."""
    evaluations = _Evaluations(constants, prepare)
    arguments: dict[str, Any] = {name: evaluations.callable(g) for name, g in problem.callables}
    if problem.constraints:
        arguments["constraints"] = [
            {"type": kind, "fun": evaluations.callable(value), "jac": evaluations.callable(slopes)}
            for kind, value, slopes in problem.constraints
        ]
    x, success = np.full(problem.function.parameters[0].shape, math.nan), False
    with np.errstate(all="ignore"):
        try:
            if _can_start(problem, start):
                x, success = _solve(problem, np.array(start, np.float64), arguments)
        except (ArithmeticError, RuntimeError, ValueError) as error:
            # Some methods raise when they diverge, stall or meet a NaN. The rest is the user's.
            stalled = problem.solver == "root" and bool(evaluations.latest)
            diverged = type(error) is not ValueError or not evaluations.were_finite()
            if evaluations.raised or not (stalled or diverged):
                raise
    return x, np.asarray(success)


def _can_start(problem: Problem, points: NDArray) -> bool:
    if problem.start == "x0 and bounds":
        guess, low, high = points.reshape(3, -1)
        return bool((low <= high).all() and np.isfinite(guess.clip(low, high)).all())
    return bool(np.isfinite(points).all())


class _SteppingBack:
    """An objective that rises steeply where it is not defined, so that a search turns back.

    Given NaN or infinity, SciPy's line searches give up, or claim to have converged.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.best: tuple[float, NDArray, NDArray | None] | None = None
        self.ceiling = -math.inf
        """No point that a method has accepted is higher than this."""

    def __call__(self, x: NDArray) -> Any:
        found = self.function(x)
        value, slope = found if isinstance(found, tuple) else (found, None)
        if math.isfinite(value):
            if self.best is None or slope is None:  # with a slope, every step goes down
                self.ceiling = max(self.ceiling, value)
            if self.best is None or value < self.best[0]:
                self.best = value, np.array(x), slope
        if value < math.inf or self.best is None:
            return found
        least, origin, slope = self.best
        step = x - origin
        if slope is None:
            return self.ceiling + (1 + self.ceiling - least) * (1 + np.linalg.norm(step))
        # A parabola from the best point, which passes above the ceiling.
        rise = self.ceiling - least + 2 * abs(slope @ step)
        return self.ceiling + abs(slope @ step), slope + step * (2 * rise / (step @ step))

    def curvature(self, function: Callable[..., NDArray]) -> Callable[..., NDArray]:
        """Return `function`, but flat where the objective is not defined."""

        def call(x: NDArray, *direction: NDArray) -> NDArray:
            found = function(x, *direction)
            if np.isfinite(found).all() or self.best is None or np.isfinite(self.function(x)[0]):
                return found
            return np.zeros_like(found)

        return call


def _solve(problem: Problem, start: NDArray, arguments: dict[str, Any]) -> tuple[NDArray, bool]:
    function = arguments.pop("fun")
    if problem.start == "x0 and bounds":
        guess, low, high = start.reshape(3, -1)
        start = guess.clip(low, high)
        arguments["bounds"] = scipy_optimize().Bounds(low, high)
    if problem.solver == "minimize" and len(dict(problem.callables)["fun"].outputs) == 2:
        arguments["jac"] = True
    solver = getattr(scipy_optimize(), problem.solver)
    options = pickle.loads(problem.options)
    objective = function
    if problem.solver == "minimize":
        objective = _SteppingBack(function)
        for name in arguments.keys() & {"hess", "hessp"}:
            arguments[name] = objective.curvature(arguments[name])
    found = solver(
        objective, start, method=problem.method, tol=problem.tol, options=options, **arguments
    )

    x, success = np.array(found.x, np.float64).reshape(-1), found.success
    value = function(x)[0] if arguments.get("jac") is True else function(x)
    if problem.method == "lm" and success:
        # Its triangular factor has the Jacobian's norm, with or without `jac`.
        scale = np.linalg.norm(np.triu(found.fjac.T[: x.size])) * (1 + np.linalg.norm(x))
        success = np.linalg.norm(value) <= _TOLERANCE * max(scale, _TOLERANCE)
    if problem.method == "Newton-CG" and success and np.array_equal(x, start):
        success = np.abs(found.jac).max() <= _TOLERANCE * (1 + abs(value))
    return x, bool(success and np.isfinite(x).all() and np.isfinite(value).all())

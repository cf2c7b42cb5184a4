"""The solvers' signatures: their methods, and unknowns in any nest of arrays."""

import functools
import itertools
import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind
from lazyarr.api.linalg.matrices import raises
from lazyarr.control.scipy_solvers import Problem, scipy_optimize
from lazyarr.control.solver import SOLVER, directional, gradient, jacobian
from lazyarr.functional import trees
from lazyarr.functional.frozen_draws import repeated
from lazyarr.functional.tracing import (
    Placeholder,
    deliver,
    destination,
    is_array,
    is_numeric,
    kind_of,
    stage,
    to_nodes,
)
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import broadcast, reshape, slice_axis
from lazyarr.ops.sources import constant

Function = Callable[..., Any]
Options = Mapping[str, Any] | None
_Condition = tuple[str, Function]

# For each method, how many orders of derivatives it needs, and how many it can use.
_MINIMIZERS = {
    **dict.fromkeys(["Nelder-Mead", "Powell", "COBYLA", "COBYQA"], (0, 0)),
    **dict.fromkeys(["BFGS", "CG", "L-BFGS-B", "TNC", "SLSQP"], (0, 1)),
    "trust-constr": (0, 2),
    "Newton-CG": (1, 2),
    **dict.fromkeys(["trust-ncg", "trust-krylov", "trust-exact", "dogleg"], (2, 2)),
}
_WITH_DENSE_HESSIAN = ("trust-exact", "dogleg")
_WITH_BOUNDS = (
    "L-BFGS-B",
    "TNC",
    "SLSQP",
    "trust-constr",
    "Nelder-Mead",
    "Powell",
    "COBYLA",
    "COBYQA",
)
_WITH_CONSTRAINTS = ("SLSQP", "trust-constr", "COBYLA", "COBYQA")
_WITH_JACOBIAN = ("hybr", "lm")
_WITHOUT_JACOBIAN = (
    "broyden1",
    "broyden2",
    "anderson",
    "linearmixing",
    "diagbroyden",
    "excitingmixing",
    "krylov",
    "df-sane",
)
_BRACKETING = ("brentq", "brenth", "bisect", "ridder", "toms748")


def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    *,
    method: str | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    jac: bool = True,
    hess: bool = False,
    options: Options = None,
) -> tuple[Any, Any]:
    """Return `(x, success)`, where `x` is a local minimum of `fun(x, *args)`.

    Args:
        fun: Returns one real number.
        x0: Where to start: an array or number, or any nest of them. `x` has the same form.
        args: More arguments for `fun`.
        method: A method of `scipy.optimize.minimize`. By default `"BFGS"`, or `"L-BFGS-B"`
            with bounds, or `"SLSQP"` with constraints.
        bounds: The pair `(low, high)`, each structured like `x0`. A number bounds every element
            in its place, and None is no bound.
        constraints: One or a list, as in SciPy: dicts such as `{"type": "ineq", "fun": g}` for
            `g(x) >= 0`, `LinearConstraint`s or `NonlinearConstraint`s.
        tol: Sets the method's tolerances, as in SciPy.
        jac: Give the exact gradient to a method that can use it.
        hess: Likewise for the Hessian, or its product with a vector if that is enough.
        options: SciPy's options for the method.
    """
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    conditions = [part for x in listed if x is not None for part in _conditions(x)]
    default = "SLSQP" if conditions else "BFGS" if bounds is None else "L-BFGS-B"
    method = _known(default if method is None else method, _MINIMIZERS)
    if conditions and method not in _WITH_CONSTRAINTS:
        raise ValueError(
            f"method {method!r} takes no constraints: choose one of {', '.join(_WITH_CONSTRAINTS)}"
        )
    if bounds is not None and method not in _WITH_BOUNDS:
        raise ValueError(
            f"method {method!r} takes no bounds: choose one of {', '.join(_WITH_BOUNDS)}"
        )
    _require_flags(jac=jac, hess=hess)
    needed, usable = _MINIMIZERS[method]
    if hess and not jac and usable == 2:
        raise ValueError("hess=True needs jac=True")
    order = min(jac + hess if jac else 0, usable)
    if order < needed:
        raise ValueError(f"method {method!r} needs jac=True" + " and hess=True" * (needed == 2))
    limits = [] if bounds is None else _limits(bounds, x0)
    task = _Task("minimize", fun, x0, args, limits=limits, conditions=conditions)
    objective = task.function
    callables = {"fun": objective}
    if order:
        slope = gradient(objective)
        specs = [x.spec for x in objective.parameters]
        callables["fun"] = build(lambda *inputs: objective(*inputs) + slope(*inputs), specs)
    if order == 2 and method in _WITH_DENSE_HESSIAN:
        callables["hess"] = jacobian(slope)
    elif order == 2:
        callables["hessp"] = directional(slope)
    return task.solve(method, callables, options, "x0" if bounds is None else "x0 and bounds", tol)


def root(
    fun: Function,
    x0: Any,
    args: Any = (),
    *,
    method: str = "hybr",
    tol: float | None = None,
    jac: bool = True,
    options: Options = None,
) -> tuple[Any, Any]:
    """Return `(x, success)`, where `fun(x, *args)` is zero.

    Args:
        fun: Returns any nest of real arrays, with as many elements in all as `x` has.
        x0: Where to start: an array or number, or any nest of them. `x` has the same form.
        args: More arguments for `fun`.
        method: A method of `scipy.optimize.root`.
        tol: Sets the method's tolerances, as in SciPy.
        jac: Give the exact Jacobian to a method that can use it.
        options: SciPy's options for the method.
    """
    method = _known(method, _WITH_JACOBIAN + _WITHOUT_JACOBIAN)
    _require_flags(jac=jac)
    task = _Task("root", fun, x0, args)
    callables = {"fun": task.function}
    if jac and method in _WITH_JACOBIAN:
        callables["jac"] = jacobian(task.function)
    return task.solve(method, callables, options, tol=tol)


def minimize_scalar(
    fun: Function,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    *,
    method: str | None = None,
    tol: float | None = None,
    options: Options = None,
) -> tuple[Any, Any]:
    """Return `(x, success)`, where the number `x` is a local minimum of `fun(x, *args)`.

    Args:
        fun: Returns one real number.
        bracket: Two points to search downhill from, or three whose middle one is the lowest.
        bounds: The least and the greatest `x`.
        args: More arguments for `fun`.
        method: `"bounded"` with `bounds`, and otherwise `"brent"` (the default) or `"golden"`.
        tol: The tolerance in `x`, which is absolute with `bounds` and otherwise relative.
        options: `maxiter`, and that tolerance as `xatol` or `xtol`.
    """
    default = "brent" if bounds is None else "bounded"
    method = _known(default if method is None else method, ("brent", "golden", "bounded"))
    if (method == "bounded") != (bounds is not None) or not (bracket is None or bounds is None):
        raise ValueError("method 'bounded' needs bounds, and the others take only a bracket")
    if bounds is not None:
        start, points = "bounds", _points(bounds, "bounds", (2,))
        if (
            all(isinstance(x, int | float) for x in points)
            and not -inf < points[0] <= points[1] < inf
        ):
            raise ValueError(f"bounds must be finite, with the lower bound first, not {bounds}")
    else:
        start, points = "bracket", [] if bracket is None else _points(bracket, "bracket", (2, 3))
    task = _Task("minimize_scalar", fun, 0.0, args, points)
    limits = _scalar_options(options, {"xtol" if bounds is None else "xatol": tol, "maxiter": None})
    return task.solve(method, {"fun": task.function}, limits, start)


def root_scalar(
    fun: Function,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    *,
    x0: Any = None,
    x1: Any = None,
    xtol: float | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    options: Options = None,
) -> tuple[Any, Any]:
    """Return `(x, success)`, where `fun(x, *args)` is zero for the number `x`.

    Args:
        fun: Returns one real number.
        args: More arguments for `fun`.
        method: A method of `scipy.optimize.root_scalar`. By default `"brentq"` with a bracket,
            `"secant"` with `x1`, and otherwise `"newton"`.
        bracket: Two points at which `fun` has opposite signs.
        x0: A first guess.
        x1: A second guess, for `"secant"`.
        xtol: The absolute tolerance in `x`.
        rtol: The relative one.
        maxiter: The most steps to take.
        options: Another place for the last three.
    """
    if method is None:
        method = "brentq" if bracket is not None else "newton" if x1 is None else "secant"
    method = _known(method, (*_BRACKETING, "newton", "secant", "halley"))
    start = "bracket" if method in _BRACKETING else "x0"
    if (bracket if start == "bracket" else x0) is None:
        raise ValueError(f"root_scalar needs bracket or x0, and method {method!r} takes {start}")
    if start == "bracket":
        points = _points(bracket, "bracket", (2,))
    else:
        points = _points(
            [x0, x1] if method == "secant" and x1 is not None else [x0], "x0 and x1", (1, 2)
        )
    task = _Task("root_scalar", fun, 0.0, args, points)
    callables = {"fun": task.function}
    if method in ("newton", "halley"):
        callables["fprime"] = jacobian(task.function)
    if method == "halley":
        slope = callables["fprime"]
        callables["fprime2"] = jacobian(Graph(slope.parameters, [_joined(slope.outputs)]))
    limits = _scalar_options(options, {"xtol": xtol, "rtol": rtol, "maxiter": maxiter})
    return task.solve(method, callables, limits, start)


def _scalar_options(options: Options, keywords: dict[str, Any]) -> dict[str, Any]:
    given = keywords | pickle.loads(_frozen(options or {}))
    given.pop("disp", None)
    for name, value in given.items():
        if name not in keywords:
            raise ValueError(f"unknown option {name!r}: this method takes {', '.join(keywords)}")
        if value is not None and not value >= 0:
            raise ValueError(f"{name} must not be negative, but is {value}")
    return {name: float(value) for name, value in given.items() if value is not None}


def _conditions(constraint: Any) -> list[_Condition]:
    """Return one of SciPy's constraints as equalities and inequalities."""
    if isinstance(constraint, Mapping):
        kind, fun = str(constraint.get("type")).lower(), constraint.get("fun")
        if kind not in ("eq", "ineq") or not callable(fun):
            raise ValueError('a constraint needs a "type" of "eq" or "ineq", and a function "fun"')
        return [(kind, lambda x: repeated("minimize", fun)(x, *constraint.get("args", ())))]
    if not isinstance(
        constraint, scipy_optimize().LinearConstraint | scipy_optimize().NonlinearConstraint
    ):
        raise TypeError(f"a constraint cannot be a {type(constraint).__name__}: give a dict")

    def gaps(kind: str, x: Any) -> list[Any]:
        is_linear = hasattr(constraint, "A")
        value = constraint.A @ x if is_linear else repeated("minimize", constraint.fun)(x)
        value = operands.as_array(value).reshape(-1)
        low, high = (np.broadcast_to(side, value.shape) for side in (constraint.lb, constraint.ub))
        sides = [(low, 1, low == high)]
        if kind == "ineq":
            sides = [
                (low, 1, (low > -inf) & (low != high)),
                (high, -1, (high < inf) & (low != high)),
            ]
        return [sign * (value[np.flatnonzero(rows)] - side[rows]) for side, sign, rows in sides]

    return [(kind, functools.partial(gaps, kind)) for kind in ("eq", "ineq")]


class _Task:
    """A user's function, traced and turned into a function of one float64 vector."""

    def __init__(
        self,
        solver: str,
        fun: Function,
        x0: Any,
        args: Any,
        points: list[Any] | None = None,
        limits: Sequence[Any] = (),
        conditions: Sequence[_Condition] = (),
    ) -> None:
        if not solver.endswith("scalar"):
            scipy_optimize()
        args = args if isinstance(args, tuple) else (args,)  # as in SciPy
        guesses, self.tree = trees.flatten(x0)
        extras = trees.flatten(args)[0]
        self.solver = solver
        self.to = destination([*guesses, *extras, *(points or ()), *limits])
        self.unknowns = to_nodes(guesses, self.to)
        starts = self.unknowns if points is None else to_nodes(points, self.to)
        for limit, guess in zip(to_nodes(limits, self.to), self.unknowns * 2):
            starts = [*starts, broadcast(limit, guess.shape)]
        if any(x.dtype.kind == "c" for x in starts):
            raise TypeError(f"{solver} takes real unknowns: split them into their two parts")
        size = sum(x.size for x in self.unknowns)
        if not size:
            raise ValueError(f"{solver} needs at least one unknown, but x0 has no elements")
        self.start = _joined(starts)

        # Numbers stay as they are, so that `fun` may use them as sizes or in an `if`.
        given = [i for i, x in enumerate(extras) if is_array(x) and kind_of(x) is not Kind.WEAK]
        arrays = to_nodes([extras[i] for i in given], self.to)
        for i, node in zip(given, arrays):
            extras[i] = Placeholder(node.spec, kind_of(extras[i]))
        leaves = [*(Spec(x.shape, FLOAT64) for x in self.unknowns), *extras]
        staged = stage(solver, repeated(solver, fun), trees.flatten((x0, *args))[1], leaves)
        outputs = staged.graph.outputs
        if staged.passed or any(x.dtype.kind not in "iuf" for x in outputs):
            raise TypeError(f"the function under {solver} must return only real numbers")
        is_root = solver.startswith("root")
        wanted, found = size if is_root else 1, sum(x.size for x in outputs)
        if found != wanted:
            raise ValueError(
                f"the function under {solver} returned {found} numbers, but must return "
                + (f"{size}, one for each unknown" if is_root else "one, such as their sum")
            )

        unknowns = trees.flatten((x0,))[1], leaves[: len(guesses)]
        others = [stage(solver, function, *unknowns) for _, function in conditions]
        if any(x.passed or any(y.dtype.kind not in "iuf" for y in x.graph.outputs) for x in others):
            raise TypeError("a constraint must return only real numbers")
        groups = [[*arrays, *staged.captured], *(x.captured for x in others)]
        self.constants = [x for group in groups for x in group]
        specs = [Spec((size,), FLOAT64), *(x.spec for x in self.constants)]

        def flat(position: int, x: Node, *constants: Node) -> list[Node]:
            own = constants[sum(map(len, groups[:position])) :][: len(groups[position])]
            value = _joined([staged, *others][position].graph(*self._pieces(x), *own))
            return [value if is_root or position else reshape(value, ())]

        self.function, *graphs = (
            build(functools.partial(flat, i), specs) for i in range(len(groups))
        )
        self.constraints = tuple(
            (kind, graph, jacobian(graph))
            for (kind, _), graph in zip(conditions, graphs)
            if graph.outputs[0].size
        )

    def _pieces(self, vector: Node) -> list[Node]:
        ends = itertools.accumulate(x.size for x in self.unknowns)
        return [
            reshape(slice_axis(vector, 0, range(end - x.size, end)), x.shape)
            for x, end in zip(self.unknowns, ends)
        ]

    def solve(
        self,
        method: str,
        callables: dict[str, Graph],
        options: Options,
        start: str = "x0",
        tol: Any = None,
    ) -> tuple[Any, Any]:
        frozen = _frozen({} if options is None else options)
        problem = Problem(
            self.solver,
            method,
            start,
            self.function,
            (*callables.items(),),
            frozen,
            raises(),
            None if tol is None else float(tol),
            self.constraints,
        )
        vector, success = SOLVER.results(self.start, *self.constants, problem=problem)
        pieces = [
            cast(piece, guess.dtype) if guess.dtype.kind == "f" else piece
            for piece, guess in zip(self._pieces(vector), self.unknowns)
        ]
        *x, flag = deliver([*pieces, success], self.to)
        return trees.unflatten(self.tree, x), flag


def _joined(nodes: Sequence[Node]) -> Node:
    pieces = [reshape(cast(x, FLOAT64), (x.size,)) for x in nodes]
    return concat(pieces, axis=0) if pieces else constant(0, FLOAT64, (0,))


def _known(method: Any, names: Collection[str]) -> str:
    """Return SciPy's spelling of `method`, whose case does not matter."""
    for name in names:
        if isinstance(method, str) and name.lower() == method.lower():
            return name
    raise ValueError(f"unknown method {method!r}: choose one of {', '.join(names)}")


def _require_flags(**flags: Any) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be True or False: lazyarr derives it from the function")


def _points(values: Any, name: str, lengths: tuple[int, ...]) -> list[Any]:
    """Return a few numbers, given as an array or a sequence, as a list of arrays and numbers."""
    if is_array(values) and values.shape in [(length,) for length in lengths]:
        return [values]
    listed = list(values) if isinstance(values, list | tuple) else []
    if len(listed) in lengths and all(
        is_numeric(x) and not getattr(x, "shape", ()) for x in listed
    ):
        return listed
    count = " or ".join(map(str, lengths))
    raise ValueError(
        f"{name} must hold {count} numbers without axes: use vmap for several problems"
    )


def _limits(bounds: Any, x0: Any) -> list[Any]:
    """Return the lower bound of each leaf of `x0`, and then the upper ones."""
    if not (isinstance(bounds, tuple | list) and len(bounds) == 2):
        raise ValueError("bounds must be a pair (low, high), each structured like x0")
    tree, sides = trees.flatten(x0)[1], []
    for side, name, missing in zip(bounds, ("low", "high"), (-inf, inf)):
        if side is None or (is_numeric(side) and not getattr(side, "shape", ())):
            leaves = [missing if side is None else side] * tree.num_leaves
        else:
            filled, found = trees.flatten_with_none(side)
            side = trees.unflatten(found, [missing if x is None else x for x in filled])
            leaves = trees.flatten_like(tree, side, f"the {name} bound")
        sides.append(leaves)
    for low, high in zip(*sides):
        if all(isinstance(x, int | float) for x in (low, high)) and not low <= high:
            raise ValueError(f"a low bound, {low}, is not below its high bound, {high}")
    return [*sides[0], *sides[1]]


def _frozen(options: Any) -> bytes:
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {type(options).__name__}")
    plain = {
        name: value._peek("an option of a solver")[()] if isinstance(value, Array) else value
        for name, value in options.items()
    }
    try:
        return pickle.dumps(plain)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(f"options may hold only values that can be pickled: {error}") from None

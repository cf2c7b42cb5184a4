"""SciPy's keywords for the solvers, and the derivatives of a constrained minimum."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, NonlinearConstraint

import lazyarr as xp
from lazyarr.optimize import minimize, minimize_scalar, root, root_scalar

P, START = np.array([0.9, 0.6, -0.4]), np.full(3, 1 / 3)
ON_A_PLANE = {"type": "eq", "fun": lambda w, total: w.sum() - total, "args": (1,)}
EDGE = np.array([[0.5, -0.5, 0], [-0.5, 0.5, 0], [0, 0, 0]])


@pytest.fixture(autouse=True)
def interpreted():
    with xp.config(backend="numpy"):
        yield


def distance(w, p):
    return np.sum((w - p) ** 2)


@pytest.mark.parametrize(
    "keywords",
    [
        {"constraints": ON_A_PLANE, "bounds": (0, 1)},
        {"constraints": [ON_A_PLANE, {"type": "ineq", "fun": lambda w: w}]},
        {"constraints": [LinearConstraint(np.vstack([np.ones(3), np.eye(3)]), [1, 0, 0, 0], 1)]},
        {"constraints": ON_A_PLANE, "bounds": (0, None), "method": "trust-constr"},
    ],
)
@pytest.mark.filterwarnings("ignore:delta_grad")
def test_a_projection_on_the_simplex_moves_along_its_edge(keywords):
    def nearest(p):
        return minimize(distance, START, (p,), tol=1e-10, **keywords)[0]

    assert_allclose(nearest(P), [0.65, 0.35, 0], atol=1e-4)
    assert_allclose(xp.jacobian(nearest)(P), EDGE, atol=1e-4)


def test_a_corner_where_too_many_constraints_bind_stays():
    def nearest(p):
        return minimize(distance, START, (p,), bounds=(0, 1), constraints=ON_A_PLANE)[0]

    assert_allclose(xp.jacobian(nearest)(np.array([3.0, 0, 0.2])), 0, atol=1e-9)


@pytest.mark.parametrize("radius", [0.5, 2.0])
def test_a_curved_constraint_has_two_derivatives_in_what_it_closes_over(radius):
    def nearest(q):
        ball = {"type": "ineq", "fun": lambda w: q[3] ** 2 - w @ w}
        return minimize(distance, START, (q[:3],), constraints=ball, tol=1e-14)[0][0]

    def exact(q):
        return q[0] * np.minimum(1, q[3] / np.linalg.norm(q[:3]))

    q = np.append(P, radius)
    assert_allclose(xp.jit(xp.grad(nearest), strict=True)(q), xp.grad(exact)(q), atol=1e-6)
    assert_allclose(xp.hessian(nearest)(q), xp.hessian(exact)(q), atol=1e-5)


def test_a_nonlinear_constraint_object(compiled):
    shell = NonlinearConstraint(lambda w: w @ w, 4, 9)
    x, success = minimize(distance, START, (P,), constraints=shell, tol=1e-12)
    assert success
    assert_allclose(x, 2 * P / np.linalg.norm(P), 1e-6)


def test_tolerances_reach_the_methods():
    def rough(solver, *args, **keywords):
        wanted = getattr(scipy.optimize, solver.__name__)(*args, **keywords)
        found = solver(*args, **keywords)[0]
        assert_allclose(found, wanted.get("root", wanted.get("x")), 1e-6)
        assert abs(found - 2).max() > 1e-5

    rough(minimize, lambda x: np.sum((x - 2) ** 4), START, tol=0.1, method="Nelder-Mead")
    rough(root, lambda x: (x - 2) ** 3, START, tol=0.5, method="broyden1")
    rough(root_scalar, lambda x: x**3 - 8, bracket=(0, 9), xtol=0.1)
    rough(minimize_scalar, lambda x: (x - 2) ** 4, bounds=(0, 9), options={"xatol": 0.1})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"constraints": ON_A_PLANE, "method": "BFGS"}, "takes no constraints"),
        ({"constraints": {"type": "less", "fun": np.sum}}, '"eq" or "ineq"'),
    ],
)
def test_bad_constraints_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        minimize(distance, START, (P,), **keywords)


def test_batched_scalar_problems_are_native(compiled):
    def both(a):
        zero = root_scalar(lambda x: x**3 - a, bracket=(0, 5))[0]
        return zero, minimize_scalar(lambda x: x**4 / 4 - a * x)[0]

    function, a = xp.jit(xp.vmap(both), strict=True), np.linspace(1, 9, 50)
    assert_allclose(function(a), [np.cbrt(a)] * 2, 1e-7)
    assert "call optimize" not in str(function.explain(a))

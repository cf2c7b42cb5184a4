"""Minima within bounds, and objectives that are not defined everywhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from lazyarr.optimize import minimize

TARGET = np.array([-2.0, 0.5, 3.0])


def distance(x, target):
    return xp.sum((x - target) ** 2)


@pytest.mark.parametrize("method", [None, "TNC", "SLSQP", "trust-constr", "Powell", "COBYQA"])
def test_bounds(method):
    x, success = minimize(distance, np.full(3, 0.3), (TARGET,), method=method, bounds=(0, 1))
    assert success
    assert_allclose(x, [0, 0.5, 1], atol=1e-3)


def test_bounds_are_nested_like_the_guess():
    def loss(p):
        return distance(p["x"], TARGET) + (p["y"] - 4) ** 2

    bounds = {"y": None, "x": np.array([-1, 1, -np.inf])}, {"x": None, "y": 2.0}
    p, success = minimize(loss, {"x": np.zeros(3), "y": 9.0}, bounds=bounds)
    assert success
    assert_allclose([*p["x"], p["y"]], [-1, 1, 3, 2], 1e-6)


def test_an_unknown_on_its_bound_moves_with_it_and_pulls_the_others():
    def solution(p):
        def loss(x):
            return (x[0] - p[0]) ** 2 + (x[1] - 2 * x[0] - p[1]) ** 2

        return minimize(loss, xp.zeros(2), bounds=(None, xp.stack([p[2], 100 + p[2]])))[0]

    slopes = xp.jit(xp.vmap(xp.jacobian(solution)))(np.array([[5.0, 1, 2], [1, 1, 2]]))
    assert_allclose(slopes, [[[0, 0, 1], [0, 1, 2]], [[1, 0, 0], [2, 1, 0]]], atol=1e-9)


def test_bounds_that_hold_nothing_are_a_failure():
    x, success = minimize(distance, TARGET, (TARGET,), bounds=(TARGET, 0))
    assert not success
    assert np.isnan(x).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": [(0, 1)] * 3}, ValueError, "must be a pair"),
        ({"bounds": ((0, 1), (0, 1))}, TypeError, "must be nested"),
        ({"bounds": (1, 0)}, ValueError, "not below"),
        ({"bounds": (np.zeros(2), 1)}, ValueError, "shape"),
        ({"bounds": (0, 1), "method": "BFGS"}, ValueError, "takes no bounds"),
    ],
)
def test_bad_bounds(options, error, message):
    with pytest.raises(error, match=message):
        minimize(distance, TARGET, (TARGET,), **options)


@pytest.mark.parametrize(
    ("method", "flags"),
    [(name, {}) for name in ("BFGS", "L-BFGS-B", "CG", "TNC", "SLSQP", "Nelder-Mead", "Powell")]
    + [(name, {"hess": True}) for name in ("trust-constr", "trust-ncg", "trust-exact")]
    + [("BFGS", {"jac": False})],
)
@pytest.mark.parametrize("start", [[0.9, 0.0], [3.0, 2.5]])
def test_a_search_steps_back_from_a_failed_factorisation(method, flags, start):
    scatter = np.array([[0.2, 0.17], [0.17, 0.2]])

    def loss(p):
        factor = xp.linalg.cho_factor(p[0] * np.eye(2) + p[1] * (1 - np.eye(2)))
        fit = xp.trace(xp.linalg.cho_solve(factor, scatter))
        return fit + 2 * xp.sum(xp.log(xp.diagonal(factor[0])))

    with xp.config(linalg_errors="nan"):
        p, success = minimize(loss, np.array(start), method=method, **flags)
    assert success
    assert_allclose(p, [0.2, 0.17], atol=2e-3)

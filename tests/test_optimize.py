"""Solutions and their derivatives are compared with closed forms."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.optimize import minimize, minimize_scalar, root, root_scalar

RNG = np.random.default_rng(0)
TIGHT = {"method": "trust-exact", "hess": True, "options": {"gtol": 1e-8}}


@pytest.fixture
def interpreted():
    with xp.config(backend="numpy"):
        yield


def bowl(x, centre):
    return xp.sum(xp.cosh(x - centre)) + (x[0] - centre[0]) * (x[1] - centre[1]) / 2


def cube(x, a):
    return x**3 - a


def test_regression_over_scalars_and_a_vector(backend):
    design, y = RNG.normal(size=(60, 7)), RNG.normal(size=60)

    def loss(b, x0, x1, x2, rest):
        return xp.sum((y - (x0 * b[0] + x1 * b[1] + x2 * b[2] + rest @ b[3])) ** 2)

    args = (*design.T[:3], design[:, 3:])
    b, success = minimize(loss, (0.0, 0.0, 0.0, np.zeros(4)), args, method="Newton-CG", hess=True)
    assert success
    assert [part.shape for part in b] == [(), (), (), (4,)]
    assert_allclose(np.hstack(b), np.linalg.lstsq(design, y)[0], atol=1e-5)


@pytest.mark.parametrize("method", list(xp.functional.optimize._MINIMIZERS))
def test_every_minimizer(interpreted, method):
    centre = np.array([0.5, -1.0])
    x, success = minimize(bowl, np.zeros(2), centre, method=method.upper(), hess=True)
    assert success
    assert_allclose(x, centre, atol=2e-3)


@pytest.mark.parametrize("method", ["hybr", "lm", "broyden1", "krylov", "df-sane"])
@pytest.mark.parametrize("jac", [True, False])
def test_root_methods(interpreted, method, jac):
    a = np.array([1.5, 2.0])
    x, success = root(cube, np.full(2, 1.2), (a,), method=method, jac=jac)
    assert success
    assert_allclose(x, np.cbrt(a), atol=1e-5)


@pytest.mark.parametrize(
    "start",
    [
        {"bracket": (0, 3)},
        {"bracket": np.array([0.0, 3.0]), "method": "toms748"},
        {"x0": 1},
        {"x0": 1.0, "x1": 1.5},
        {"x0": 1.0, "method": "halley"},
    ],
)
def test_root_scalar_to_second_order(interpreted, start):
    def solution(a):
        return root_scalar(cube, (a,), **start)[0]

    assert_allclose(xp.value_and_grad(solution)(8.0), (2, 1 / 12))
    assert_allclose(xp.grad(xp.grad(solution))(8.0), -1 / 144)
    assert_allclose(xp.jvp(solution, (8.0,), (3.0,))[1], 1 / 4)


@pytest.mark.parametrize(
    "start",
    [{}, {"bracket": (0, 1), "method": "golden"}, {"bracket": (-2, 1, 4)}, {"bounds": (-3, 3)}],
)
def test_minimize_scalar(interpreted, start):
    def solution(a):
        return minimize_scalar(lambda x: xp.exp(x) - a * x, **start)[0]

    assert_allclose(xp.value_and_grad(solution)(2.0), (np.log(2), 0.5), atol=1e-5)


def test_minimum_on_a_bound_follows_the_bound(interpreted):
    def solution(a, low, high):
        return minimize_scalar(lambda x: (x - a) ** 2, bounds=(low, high))[0]

    slopes = xp.vmap(xp.grad(solution, (0, 1, 2)), (0, None, None))
    assert_allclose(slopes(np.array([0.5, -2.0, 3.0]), 0.0, 1.0), np.eye(3))


def test_a_solution_at_a_kink_or_a_jump_has_no_slope(interpreted):
    def at_kink(a):
        return minimize_scalar(lambda x: abs(x - a) + x * x / 10, bounds=(0, 2))[0]

    def at_jump(a):
        return root_scalar(lambda x: x + xp.where(x > a, 1.0, -1.0), bracket=(0, 1))[0]

    for solve in (at_kink, at_jump):
        x, slope = xp.value_and_grad(solve)(0.6)
        assert_allclose(x, 0.6, 1e-4)
        assert np.isnan(slope)
    assert xp.grad(lambda a: root_scalar(lambda x: x - xp.floor(a), bracket=(0, 3))[0])(1.5) == 0


def test_unknowns_come_back_in_their_form(interpreted):
    def loss(p, power, label):
        assert (power, label) == (2, "fit")
        return xp.sum((p["w"] - 0.25) ** power) + (p["b"][0] - 3) ** 2 + xp.sum(p["none"])

    x0 = {"w": np.ones((2, 1, 2), np.float32), "b": [0], "none": np.zeros(0)}
    x, success = minimize(loss, x0, (2, "fit"))
    assert success
    assert (x["w"].dtype, x["b"][0].dtype, x["none"].shape) == (np.float32, np.float64, (0,))
    assert_allclose(x["w"], np.full((2, 1, 2), 0.25), atol=1e-5)
    assert_allclose(x["b"], [3], atol=1e-5)
    assert isinstance(minimize(bowl, xp.zeros(2), np.ones(2))[0], xp.Array)


def test_argument_of_rank_three_beside_integer_and_unused_ones(backend):
    cube_of_data, index = RNG.normal(size=(2, 3, 4)), np.array([1, 0])

    def solution(data, unused):
        def loss(x, data, index, unused):
            return xp.sum((x[:, None, None] - data[index]) ** 2)

        return minimize(loss, xp.zeros(2), (data, index, unused), method="L-BFGS-B")[0]

    slope, nothing = xp.jit(xp.grad(lambda *a: solution(*a)[0], (0, 1)))(cube_of_data, np.ones(2))
    assert_allclose(slope, np.stack([np.zeros((3, 4)), np.full((3, 4), 1 / 12)]), atol=1e-12)
    assert_array_equal(nothing, [0, 0])


def test_normal_log_density_with_a_matrix_parameter(backend):
    y, factor = RNG.normal(size=3), RNG.normal(size=(3, 3))

    def mode(covariance):
        def negative_log_posterior(mean):
            misfit = (y - mean) @ xp.linalg.solve(covariance, y - mean)
            return (misfit + xp.linalg.slogdet(covariance)[1] + mean @ mean) / 2

        return minimize(negative_log_posterior, xp.zeros(3), **TIGHT)[0]

    def exact(covariance):
        precision = xp.linalg.inv(covariance)
        precision = (precision + precision.T) / 2
        return xp.linalg.solve(precision + xp.eye(3), precision @ y)

    covariance = factor @ factor.T + np.eye(3)
    found = xp.jit(xp.jacobian(mode))(covariance)
    with xp.config(backend="numpy"):
        assert_allclose(found, xp.jacobian(exact)(covariance), atol=1e-7)


def test_several_roots_at_once(interpreted):
    def solution(a):
        def equations(p):
            return p["u"] ** 2 - a, p["v"] - xp.sum(p["u"]) * 2

        return root(equations, {"u": xp.ones((2, 2)), "v": 1.0})[0]["v"]

    a = np.array([[1.0, 4.0], [9.0, 2.0]])
    value, slope = xp.value_and_grad(solution)(a)
    assert_allclose(value, 2 * np.sqrt(a).sum())
    assert_allclose(slope, a**-0.5)
    assert_allclose(
        xp.hessian(solution)(a).reshape(4, 4), np.diag(-0.5 * a.ravel() ** -1.5), atol=1e-8
    )


def test_vmap_of_the_gradient_of_a_root(backend):
    def solution(a):
        return root(cube, 1.0, a)[0]

    a = np.array([1.0, 8.0, 27.0])
    expected = 1 / (3 * np.cbrt(a) ** 2)
    assert_allclose(xp.jit(xp.vmap(xp.grad(solution)))(a), expected)
    assert_allclose(xp.jit(xp.grad(lambda a: xp.sum(xp.vmap(solution)(a))))(a), expected)
    assert xp.grad(lambda x0: root(cube, x0, 8.0)[0])(1.0) == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "solve",
    [
        lambda: minimize(bowl, np.zeros(2), np.full(2, 5.0), options={"maxiter": 1}),
        lambda: minimize(lambda x: xp.sqrt(x), -1.0),
        lambda: minimize(lambda x: xp.sqrt(x), -1.0, method="L-BFGS-B"),
        lambda: minimize(lambda x: xp.sqrt(x), -1.0, **TIGHT),
        lambda: minimize(lambda x: x * x, np.nan),
        lambda: minimize(lambda x: x * np.nan, 1.0, method="COBYLA"),
        lambda: minimize(lambda x: x**4 + x, 0.0, method="Newton-CG", hess=True),
        lambda: root(lambda x: x * x + 1, 1.0),
        lambda: root(lambda x: x * x + 1, 1.0, method="lm"),
        lambda: root(lambda x: xp.log(x), -1.0, method="broyden1"),
        lambda: root(lambda x: x * 0 + 1, 1.0, method="krylov"),
        lambda: root_scalar(lambda x: x * x + 1, bracket=(0, 1)),
        lambda: root_scalar(lambda x: x * x + 1, x0=0.3),
        lambda: minimize_scalar(lambda x: x),
        lambda: minimize_scalar(lambda x: x * x, bracket=(1, 2, 3)),
    ],
)
def test_failure_is_reported(interpreted, solve):
    assert not solve()[1]


def test_starting_at_the_solution_is_success(interpreted):
    assert minimize(lambda x: x * x, 0.0, method="Newton-CG", hess=True) == (0, True)
    assert root(cube, 2.0, 8.0, method="lm") == (2, True)


def test_each_lane_has_its_own_success(backend):
    x, success = xp.jit(xp.vmap(lambda a: root_scalar(cube, a, bracket=(0, 3))))(
        np.array([8.0, -1])
    )
    assert_array_equal(success, [True, False])
    assert_allclose(x, [2, np.nan])


def test_errors_of_the_function_are_not_hidden(interpreted):
    with pytest.raises(np.linalg.LinAlgError, match=r"test_optimize\.py"):
        minimize(lambda x: xp.sum(xp.linalg.inv(x)), np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: minimize(xp.sum, x, method="adam"), ValueError, "choose one of .*BFGS"),
        (lambda x: minimize(xp.sum, x, method="dogleg"), ValueError, "hess=True"),
        (lambda x: minimize(xp.sum, x, method="Newton-CG", jac=False), ValueError, "jac=True"),
        (lambda x: minimize(xp.sum, x, jac=xp.sum), TypeError, "True or False"),
        (lambda x: minimize(xp.sum, x, options=3), TypeError, "dict"),
        (lambda x: minimize(abs, x), ValueError, "returned 2 numbers"),
        (lambda x: minimize(lambda x: None, x), ValueError, "returned 0 numbers"),
        (lambda x: minimize(xp.sum, x * 1j), TypeError, "real unknowns"),
        (lambda x: minimize(xp.sum, x[:0]), ValueError, "at least one"),
        (lambda x: root(xp.sum, x), ValueError, "one for each unknown"),
        (lambda x: root(lambda x: x * 1j, x), TypeError, "real numbers"),
        (lambda x: root(abs, xp.zeros(10**6)), ValueError, "limited to 20000"),
        (lambda x: root_scalar(abs), ValueError, "bracket or x0"),
        (lambda x: root_scalar(abs, x0=x), ValueError, "vmap"),
        (lambda x: root_scalar(abs, bracket=(1, 2, 3)), ValueError, "2 numbers"),
        (lambda x: minimize_scalar(abs, method="bounded"), ValueError, "needs bounds"),
        (lambda x: minimize_scalar(abs, bounds=(1, 0)), ValueError, "lower bound"),
    ],
)
def test_refusals_come_when_recording(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones(2))


def test_missing_scipy_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.optimize", None)
    with pytest.raises(ImportError, match="pip install scipy"):
        root(abs, 1.0)


def test_solver_inside_a_solver(interpreted):
    def miss(a):
        return root(cube, 1.0, a)[0] - 1.5

    assert_allclose(root(miss, 2.0)[0], 1.5**3)


def test_a_failed_search_has_no_derivative(backend):
    def stopped(a, steps):
        options = {"maxiter": steps, "gtol": 0}
        x, success = minimize(lambda x: xp.sum(xp.cosh(x - a)), np.zeros(2), options=options)
        return x.sum(), success

    for steps, expected in [(1, np.nan), (30, 1)]:
        slope, success = xp.grad(stopped, has_aux=True)(np.array([3.0, 0.7]), steps)
        assert_allclose(slope, expected)
        assert steps > 1 or not success
    roots = xp.vmap(xp.grad(lambda a: root_scalar(lambda x: x * x - a, x0=0.7)[0]))
    assert_allclose(roots(np.array([4.0, -1.0])), [0.25, np.nan])

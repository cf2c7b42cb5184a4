"""`solve_ivp` and `odeint` under the transforms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp

import lazyarr as xp

Q, TIMES = np.array([1.1, 0.4, 2.0]), np.array([0.0, 0.3, 0.35, 1.5])
TIGHT = {"rtol": 1e-9, "atol": 1e-10}
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]


@pytest.fixture(autouse=True)
def interpreted():
    with xp.config(backend="numpy"):
        yield


def predation(t, y, birth, death):
    prey, hunters = y
    return [birth * prey - prey * hunters + math.sin(t), hunters * (prey - death)]


def differences(function, q, h=1e-5):
    steps = h * np.eye(len(q))
    return np.stack([(function(q + x) - function(q - x)) / (2 * h) for x in steps], -1)


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_takes_scipys_steps(method):
    def path(q):
        return solve_ivp(predation, (0, 2), [q[2], 1], method, TIMES, args=(q[0], q[1])).y

    rows = np.stack([Q, Q[::-1]])
    assert_allclose(xp.vmap(path)(rows), [*map(path, rows)], 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_slopes_at_an_equilibrium_are_within_the_tolerance(method):
    def end(q):
        found = solve_ivp(lambda t, y: q[1] - q[0] * y, (0, 2), q[2:], method, rtol=1e-5, atol=1e-7)
        return found.y[0, -1]

    rest = math.exp(-4)
    assert_allclose(
        xp.grad(end)(np.array([2.0, 2, 1])), [(rest - 1) / 2, (1 - rest) / 2, rest], 2e-3
    )


class Pendulum:
    def __init__(self, damping):
        self.damping = damping

    def __call__(self, t, y, weight=1.0):
        rates = np.zeros(2)
        rates[0] = y[1]
        rates[1] = -weight * np.sin(y[0]) - self.damping * y[1] + (1 if t < 0.7 else 0)
        return rates


def backwards(q, method):
    found = solve_ivp(predation, (q[2], q[1]), [1, 2], method, args=[q[0], 1], **TIGHT)
    if not found.success:
        raise RuntimeError(found.message)
    return found.y[:, -1] * found.t[-1] + found.y[0][0]


def interpolated(q):
    found = solve_ivp(predation, [0, 1], q[:2], "DOP853", dense_output=True, args=(1, 2), **TIGHT)
    return found.sol(q[::-1] / 3) + found.sol(0.5)[0]


@pytest.mark.parametrize(
    "path",
    [
        lambda q: backwards(q, "DOP853"),
        lambda q: backwards(q, "LSODA"),
        interpolated,
        lambda q: odeint(Pendulum(q[0]), [q[1], 0], TIMES, (q[2],), tfirst=True, **TIGHT),
        lambda q: odeint(
            lambda y, t, p: p["in"] - q[0] * y, 1, TIMES * q[2], ({"in": q[1]},), **TIGHT
        ),
    ],
)
def test_slopes_match_differences(path):
    assert_allclose(xp.jacobian(path)(Q), differences(path, Q, 1e-3), 1e-4, 1e-5)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_second_derivatives(method):
    def end(q):
        return solve_ivp(
            lambda t, y: -q[0] * y, (q[2], 3), q[1:2], method, [3], rtol=1e-7, atol=1e-9
        ).y[0, 0]

    wanted = xp.hessian(lambda q: q[1] * np.exp(-q[0] * (3 - q[2])))(Q)
    assert_allclose(xp.hessian(end)(Q), wanted, 1e-4, 1e-6)


def test_a_stiff_problem(compiled):
    def robertson(y, t, k):
        slow, back, fast = k[0] * y[0], k[1] * y[1] * y[2], k[2] * y[1] ** 2
        return back - slow, slow - back - fast, fast

    def product(q):
        options = {"rtol": 1e-10, "atol": 1e-14, "mxstep": 9999}
        return odeint(robertson, [1, 0, 0], [0, 1e4], (np.exp(q),), **options)[1, 2]

    q = np.log([0.04, 1e4, 3e7])
    found = xp.jit(xp.grad(product), strict=True)(q)
    assert_allclose(found, differences(product, q, 1e-3), 1e-5)


def test_many_sensitivities_are_taken_in_turns():
    def total(y0):
        return odeint(lambda y, t: -np.arange(11) * y / 10, y0, [0, 1])[1].sum()

    assert_allclose(xp.grad(total)(np.ones(11)), np.exp(-np.arange(11) / 10), 1e-6)


def test_an_explicit_gradient_is_one_native_loop(compiled):
    def misfit(q):
        path = solve_ivp(predation, (0, 2), [q[2], 1], t_eval=TIMES, args=(q[0], q[1]), **TIGHT).y
        return np.sum(path**2)

    slope = xp.jit(xp.grad(misfit), strict=True)
    assert_allclose(slope(Q), differences(misfit, Q), 1e-6)
    native, found = slope.export(Q), np.empty(3)
    arrays = np.array([Q.ctypes.data, found.ctypes.data], np.uintp)
    workspace = np.empty(native.workspace_bytes, np.uint8)
    assert native.ctypes(arrays.ctypes.data, workspace.ctypes.data) == 0
    assert_allclose(found, slope(Q), 1e-12)


def test_a_rejected_step_leaves_no_nan():
    def level(q):
        found = solve_ivp(lambda t, y: -q * np.sqrt(y), (0, 1.9), [1], first_step=1.9, rtol=1e-6)
        return found.y[0, -1]

    assert_allclose(xp.grad(level)(1.0), -1.9 * 0.05, 1e-2)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_a_jump_that_moves_has_no_slope_but_a_kink_has(method):
    def dose(q):
        return solve_ivp(lambda t, y: q[1] * (t % 1 < q[0]), (0, 2), [0], method).y[0, -1]

    def ramp(q):
        found = solve_ivp(lambda t, y: q - t if t < q else 0, (0, 2), [0], method, rtol=1e-6)
        return found.y[0, -1]

    assert np.isnan(xp.grad(dose)(np.array([0.8, 1]))[0])
    assert_allclose(xp.grad(ramp)(0.8), 0.8, 1e-3)


def _doses(t, q):
    given = 0.0
    for k in range(20):  # too many to unroll
        given += t > q + k
    return given


def _doses_so_far(t, q):
    given, next_time = 0.0, q
    while next_time < t:
        given, next_time = given + 1, next_time + 1
    return given


@pytest.mark.parametrize(
    "rate",
    [
        lambda t, q: int(t / q),
        lambda t, q: np.argmax(np.array([t, q])),
        lambda t, q: np.array([1.0, 3, 5])[np.searchsorted(q * np.array([1, 2]), t)],
        lambda t, q: np.arctan2(q - t, -1),
        lambda t, q: np.copysign(1, t - q),
        lambda t, q: (t - q) / abs(t - q),
        _doses,
        _doses_so_far,
    ],
)
def test_a_jump_is_found_however_it_is_written(rate):
    def level(q):
        return solve_ivp(lambda t, y: rate(t, q) - y, (0, 2), [0]).y[0, -1]

    assert np.isnan(xp.grad(level)(0.7))


def test_a_loop_may_have_kinks_and_jumps_that_stay():
    def level(q):
        def rate(t, y):
            total = 0.0
            for k in range(20):  # too many to unroll
                total += (q + k - t if t < q + k else 0) * (k == 0) + q * (t > k + 1)
            return total

        return solve_ivp(rate, (0, 2), [0], rtol=1e-6).y[0, -1]

    with xp.config(backend="numba"):
        assert_allclose(xp.grad(level)(0.8), 1.8, 1e-2)


def test_a_pulse_between_the_samples_has_no_slope():
    def dose(q):
        found = solve_ivp(lambda t, y: 1.0 * (abs(t - 0.3) < q), (0, 1), [0], max_step=1e-4)
        return found.y[0, -1]

    assert np.isnan(xp.grad(dose)(2e-4))


def test_a_failure_is_nan():
    def blow_up(y0):
        found = solve_ivp(lambda t, y: y * y, (0, 2), y0, t_eval=[0.5, 2])
        return found.y[0], found.success

    paths, success = xp.vmap(blow_up)(np.array([[0.1], [1.0]]))
    assert success.tolist() == [True, False]
    assert np.isnan(paths).tolist() == [[False, False], [False, True]]


def test_what_cannot_be_done_says_why():
    with pytest.raises(ValueError, match="t_eval"):
        xp.grad(lambda q: solve_ivp(lambda t, y: -y, (0, 1), q).y[0, 2])(Q)
    with pytest.raises(ValueError, match="must be sorted"):
        xp.grad(lambda q: solve_ivp(lambda t, y: -y, (0, 1), q, t_eval=[2]).y.sum())(Q)


def test_outside_a_transform_scipy_solves():
    def path(q):
        return solve_ivp(predation, (0, 2), q[1:], args=(1, 2))

    assert np.array_equal(xp.jit(path)(Q).y, path(Q).y)

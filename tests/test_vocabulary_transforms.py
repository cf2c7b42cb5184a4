"""The vocabulary, random keys and callbacks under `grad`, `vmap` and `scan`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp

POINTS = np.random.default_rng(0).uniform(0.1, 2, size=(3, 20))
KNOTS = np.linspace(0, 2, 20)

PROGRAMS = [
    "np.einsum('ij,kj,k', x.reshape(4, 5), x.reshape(4, 5), x[:4])",
    "np.kron(np.diag(x[:3]), np.cross(x[:3], x[3:6]))",
    "np.pad(x, 25, 'reflect') + np.pad(x, 25, constant_values=x[0])",
    "np.convolve(x, x[:18], 'same') + np.correlate(x, x[:3], 'same')",
    "np.lib.stride_tricks.sliding_window_view(x.reshape(4, 5), (2, 3)).std((2, 3))",
    "np.interp(x, KNOTS, x**2) + np.gradient(x, np.cumsum(x), edge_order=2)",
    "np.trapezoid(np.sinc(x), x) + np.polyval(x[:3], x) + np.fmax(x, 1)",
    "np.corrcoef(x.reshape(4, 5)) + np.average(x, weights=x)",
    "np.median(x) + np.nanquantile(x, [0.1, 0.7]) + np.nanstd(np.where(x > 1, x, np.nan))",
    "np.histogram(x, 4, (0, 2), weights=x)[0] + np.bincount((x * 2).astype(int), x, 4)",
    "np.insert(np.delete(x, 3), [1, 5], x[0]) * np.nan_to_num(x[0])",
]


def function(line, module):
    return lambda x: eval(line, {"np": module, "x": x, "KNOTS": KNOTS})


@pytest.mark.parametrize("line", PROGRAMS)
def test_gradient_matches_finite_differences(line, compiled):
    def loss(module):
        return lambda x: module.sin(function(line, module)(x)).sum()

    x, step = POINTS[0], 1e-7
    expected = [(loss(np)(x + d) - loss(np)(x - d)) / (2 * step) for d in step * np.eye(20)]
    assert_allclose(xp.grad(loss(xp))(x), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("line", PROGRAMS)
def test_vmap_matches_a_loop(line):
    expected = [function(line, np)(x) for x in POINTS]
    assert_allclose(xp.vmap(function(line, xp))(POINTS), expected, atol=1e-12)


def test_nanstd_has_no_slope_at_constant_input():
    assert_array_equal(xp.grad(xp.nanstd)(np.array([1, np.nan, 1])), [0, 0, 0])


@pytest.mark.parametrize("call", [np.i0, xp.i0])
@pytest.mark.parametrize("x", [0.5, np.array(0.5)])
def test_numpy_never_drops_a_derivative(call, x):
    with pytest.raises(ValueError, match="callback"):
        xp.grad(lambda x: x * call(x))(x)


@pytest.mark.parametrize("x", [0.5, np.array(0.5)])
def test_asarray_keeps_a_derivative(x):
    assert xp.grad(lambda x: x * np.asarray(x))(x) == 1


def test_keys_map_and_scan(compiled):
    keys = xp.random.key(0).split(3)
    expected = xp.stack([key.normal(2) for key in keys])
    assert_array_equal(xp.vmap(lambda key: key.normal(2))(keys), expected)
    assert_array_equal(xp.scan(lambda c, key: (c, key.normal(2)), 0, keys)[1], expected)

    def step(key, _):
        key, used = key.split()
        return key, used.uniform()

    key, first = step(keys[0], None)
    draws = xp.scan(step, keys[0], None, length=2)[1]
    assert_array_equal(draws, xp.stack([first, step(key, None)[1]]))


def test_a_callback_batches_by_looping(backend):
    def smoothed(x):
        return xp.callback(np.convolve, x, np.ones(2), shape=21, dtype=float)

    got = xp.vmap(xp.vmap(smoothed))(POINTS[None])
    assert_allclose(got[0], [np.convolve(x, np.ones(2)) for x in POINTS])


def test_a_callback_has_no_derivative():
    def square(x):
        return xp.callback(np.square, x, shape=(), dtype=float)

    with pytest.raises(TypeError, match=r"callback square.*custom_jvp"):
        xp.grad(square)(3.0)
    assert xp.grad(lambda x: x * square(xp.stop_gradient(x)))(3.0) == 9

"""Under `jit`, NumPy's functions keep their special values where the standard has others."""

import itertools
from math import inf, nan

import numpy as np
import pytest

import lazyarr as xp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
PARTS = [0.0, -0.0, 1.0, 2.0, -2.0, 800.0, inf, -inf, nan]
GRID = [complex(*parts) for parts in itertools.product(PARTS, PARTS)]


def assert_alike(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.dtype == expected.dtype
    for a, b in (found.real, expected.real), (found.imag, expected.imag):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-30)
        np.testing.assert_array_equal(np.signbit(a[b == 0]), np.signbit(b[b == 0]))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", ["expm1", "tanh", "tan", "sign"])
@pytest.mark.parametrize("library", [np, xp])
def test_complex_functions(library, name, dtype, backend):
    function, z = getattr(library, name), np.array(GRID, dtype)
    assert_alike(xp.jit(lambda z: function(z), strict=True)(z), function(z))


def in_place(x, p):
    y = x.copy()
    y **= p[0]
    return y


def in_a_loop(x, p):
    y = x.copy()
    for i in range(len(x) - 1):
        y[i : i + 2] = x[i : i + 2] ** p[0]
    return y


POWERS = {
    "a Python float": lambda x, p: x ** float(p[0]),
    "a scalar": lambda x, p: x ** p[0],
    "a constant scalar": lambda x, p: x ** np.float64(0.5),
    "one element": lambda x, p: x**p,
    "one element of one": lambda x, p: x[-2:-1] ** p,
    "an array": lambda x, p: x ** (p + np.zeros(len(x))),
    "two scalars": lambda x, p: x[-2] ** p[0],
    "the ufunc": lambda x, p: np.power(x, p[0]),
    "the ufunc on scalars": lambda x, p: np.power(x[-2], p[0]),
    "the standard's": lambda x, p: xp.pow(x, p[0]),
    "in place": in_place,
    "in a loop": in_a_loop,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", POWERS)
def test_an_exponent_that_is_known_only_at_run_time(name, dtype, backend):
    x, jitted = np.array(PARTS, dtype), xp.jit(POWERS[name], strict=True)
    for p in np.array([[1.25], [0.5]], dtype):
        assert_alike(jitted(x, p), POWERS[name](x, p))


@pytest.mark.parametrize("function", [lambda z, p: z**0.5, POWERS["a Python float"]])
def test_a_complex_square_root(function, backend):
    z, p = np.array(GRID), np.array([0.5])
    found, expected = xp.jit(function, strict=True)(z, p), function(z, p)
    assert_alike(found[~np.isnan(expected)], expected[~np.isnan(expected)])


def test_the_slope_in_an_exponent_of_one_half():
    x = np.array([1.0, 4.0])
    slope = xp.jit(xp.grad(lambda p: np.sum(np.power(x, p))), strict=True)(np.float64(0.5))
    assert slope == pytest.approx(2 * np.log(4))

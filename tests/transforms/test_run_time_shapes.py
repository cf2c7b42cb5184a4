"""Masks, slices and lists whose lengths depend on values, and their checks, under transforms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp

X = np.random.default_rng(0).uniform(0.2, 0.9, 40)


def selected_mean(x):
    return x[x > 0.5].mean() ** 2


def selected_in_a_loop(x):
    total = 0.0
    for band in range(300):
        total += np.sum(np.sin(x[x > band / 400]))
    return total


def compacted(x):
    kept = x[x > 0.5]
    return np.sum(np.cumsum(kept)[1:] * kept[:-1])


def assigned_by_mask(x):
    x = x.copy()
    for _ in range(200):
        low = x < 0.5
        x[low] = x[low] * 1.01
    return np.sum(x * x)


def history(x):
    path = [1.0]
    while path[-1] > 0.1:
        path.append(path[-1] * x[1])
    return np.sum(np.array(path))


def long_history(x):
    path = [x[0]]
    while path[-1] > 1e-4:
        path.append(path[-1] * (1 - x[1] / 5000))
    return np.sum(np.array(path)[:100])


def raises_if_negative(x):
    for i in range(len(x)):
        if x[i] < 0:
            raise ArithmeticError("negative")
        x = x * np.cos(x[i] / 9)
    return np.sum(x)


FUNCTIONS = [
    selected_mean,
    selected_in_a_loop,
    compacted,
    assigned_by_mask,
    history,
    long_history,
    raises_if_negative,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_gradient_is_compiled_and_agrees_without_jit(function):
    direction = np.random.default_rng(1).random(len(X))
    along = (function(X + 1e-7 * direction) - function(X - 1e-7 * direction)) / 2e-7
    slope = xp.jit(xp.grad(function), strict=True)(X)
    assert np.vdot(slope, direction) == pytest.approx(along, rel=1e-5)
    assert_allclose(xp.grad(function)(X), slope, rtol=1e-9)


@pytest.mark.parametrize("function", FUNCTIONS[:5])
def test_batches(function):
    rows = np.stack([X, X[::-1] * 0.9])
    found = xp.jit(xp.vmap(xp.value_and_grad(function)), strict=True)(rows)
    for value, slope, row in zip(*found, rows):
        assert value == pytest.approx(function(row))
        assert_allclose(slope, xp.jit(xp.grad(function))(row), rtol=1e-9)


def mismatched(x, ends):
    total = 0.0
    for i in range(len(ends)):
        total += np.sum(x[: ends[i]] + x[: i + 2])
    return total


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit])
def test_a_derivative_raises_what_the_function_does(wrap):
    ends = np.arange(2, 32)
    assert wrap(xp.grad(mismatched))(X, ends)[0] == 60
    ends[20] = 3
    with pytest.raises(ValueError, match="broadcast"):
        wrap(xp.grad(mismatched))(X, ends)
    with pytest.raises(ArithmeticError, match="negative"):
        wrap(xp.grad(raises_if_negative))(-X)


def test_a_check_inside_a_scan_is_kept():
    def summed(ends):
        return xp.scan(lambda x, end: (x + np.max(x[:end]), None), X, ends)[0]

    assert_allclose(xp.jit(summed, strict=True)(np.array([1])), X + X[0])
    with pytest.raises(ValueError, match="zero-size"):
        xp.jit(summed)(np.array([1, 0]))

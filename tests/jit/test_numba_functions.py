"""Calls of the user's own `numba.njit` functions."""

import math
from collections import namedtuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp

X = np.sin(np.arange(120.0)).reshape(12, 10)
Pair = namedtuple("Pair", "low high")


def same(function, *arguments):
    compiled = xp.jit(function, strict=True)
    assert "0 library calls" in str(compiled.explain(*arguments, profile=True))
    assert repr(compiled(*arguments)) == repr(function(*arguments))


@numba.njit
def clamp(v, low=-1.0):
    return v if v > low else low


@numba.njit
def weighted(a, weights, power):
    total = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if weights[j] > 100:
                raise OverflowError("too heavy")
            total += (i + 1) * math.exp(a[i, j] * weights[j]) ** power
    return total, a.size


def test_numbers_in_a_loop():
    def walk(x):
        level = 0.0
        for v in x.ravel():
            level = clamp(level + v) + clamp(low=0.5, v=v) - clamp(v, 0)
        return level

    same(walk, X)


def test_results_are_pythons_numbers():
    narrow = numba.njit(lambda x, z: (np.float32(x), np.uint8(3), x > 0, z * 2, np.uint64(7)))
    declared = numba.njit("int32(int32)")(lambda n: n + 1)
    same(lambda x: (*narrow(x[0, 1], 1j), declared(2**40)), X)


def test_arrays_of_any_layout():
    def totals(x):
        total = weighted(x, x[0], 2)[0] + weighted(x.T[::-1], x[:, 3], 1)[0]
        for i in range(len(x)):
            part, count = weighted(x[:1, ::2], x[i] * 2, 1)
            total += part / count
        return total

    same(totals, X)
    with xp.config(backend="numpy"):
        assert xp.jit(totals, strict=True)(X) == totals(X)


@numba.njit
def in_memory_order(x):
    total = 0.0
    for v in np.nditer(x):
        total = total / 2 + v.item()
    return total


@pytest.mark.parametrize(
    "body", [lambda x: in_memory_order(x), lambda x: x.strides[0], lambda x: x.flags.c_contiguous]
)
def test_a_function_that_looks_at_the_layout_gets_the_real_one(body):
    function = numba.njit(body)
    same(lambda x: function(x), X)
    for view in (lambda x: x.T, lambda x: x[::2]):
        with pytest.raises(ValueError, match="layout"):
            xp.jit(lambda x, view: function(view(x)), strict=True)(X, view)
        with pytest.raises(ValueError, match="layout"):
            xp.jit(lambda x: function(x), strict=True)(view(X))


def test_its_exception_leaves_the_earlier_steps():
    def fill(x, out):
        for i in range(len(x)):
            weighted(x, x[i], 1)
            out[i] = 1

    x, out = X.copy(), np.zeros(12)
    x[5, 2] = 101
    with pytest.raises(OverflowError, match="too heavy"):
        xp.jit(fill, strict=True)(x, out)
    assert_array_equal(out, np.arange(12) < 5)


def test_another_function_in_its_place_is_called():
    apply = xp.jit(lambda f, x: f(x[0, 1]), strict=True)
    assert apply(clamp, X) == X[0, 1]
    assert apply(numba.njit(lambda v: -v), X) == -X[0, 1]


def _write(x):
    x[0] = 1
    return 0


def _show(x):
    print(x[0])
    return 0


@pytest.mark.parametrize(
    "body",
    [_write, _show, lambda x: x[0] + np.random.rand(), lambda x: x * 2, lambda x: Pair(x[0], x[1])],
)
def test_anything_more_than_numbers_is_a_break(body):
    function = numba.njit(body)
    with pytest.raises(ValueError, match="it calls `function`"):
        xp.jit(lambda x: function(x), strict=True)(np.zeros(3))

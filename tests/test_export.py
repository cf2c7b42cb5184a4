"""A jitted function called as C would call it."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp

DESIGN = np.random.default_rng(0).normal(size=(3000, 5))


def log_density(beta, scale):
    return -np.sum(np.logaddexp(0, DESIGN @ beta)) - beta @ beta / scale


def call(native, *arrays):
    table = np.array([array.ctypes.data for array in arrays], np.uintp)
    workspace = np.empty(native.workspace_bytes + 1, np.uint8)[1:]
    return native.ctypes(table.ctypes.data, workspace.ctypes.data)


def test_many_threads_call_one_function():
    function = xp.jit(xp.value_and_grad(log_density))
    native = function.export(np.zeros(5), 2.0)
    assert ctypes.cast(native.ctypes, ctypes.c_void_p).value == native.address

    def work(seed):
        beta, value, slope = np.random.default_rng(seed).normal(size=5), np.empty(()), np.empty(5)
        for _ in range(20):
            assert call(native, beta, np.array(3.0), value, slope) == 0
        return (value, slope), function(beta, 3.0)

    with ThreadPoolExecutor(4) as threads:
        for ours, expected in threads.map(work, range(8)):
            assert_allclose(np.hstack(ours), np.hstack(expected), 1e-12)


def test_numba_calls_it_after_all_else_is_gone():
    native = xp.jit(log_density).export(np.zeros(5), 2.0)
    function, nbytes = native.ctypes, native.workspace_bytes
    del native
    gc.collect()

    @numba.njit
    def total(points):
        scale, value, workspace = np.ones(1), np.empty(1), np.empty(nbytes, np.uint8)
        result = 0.0
        for point in points:
            table = np.array([point.ctypes.data, scale.ctypes.data, value.ctypes.data])
            status = function(table.ctypes.data, workspace.ctypes.data)
            result += np.nan if status else value[0]
        return result

    points = np.random.default_rng(1).normal(size=(4, 5))
    assert_allclose(total(points), sum(log_density(point, 1.0) for point in points), 1e-12)


def test_loops_writes_and_failures():
    @xp.jit
    def relax(unused, state, limit):
        steps = 0
        while state["x"].max() > 1:
            state["x"] /= 2
            steps += 1
            if steps > limit:
                raise ValueError("too slow")
        return steps, 7.0, state["x"]

    native = relax.export(np.ones(2), {"x": np.ones(40)}, 10)
    x, results = np.full(40, 7.0), (np.empty((), np.int64), np.empty(()), np.empty(40))
    assert call(native, np.ones(2), x, *results) == 0
    assert (results[0], results[1]) == (3, 7)
    assert_array_equal([x, results[2]], np.full((2, 40), 7 / 8))
    x[:] = 1e9
    assert call(native, np.ones(2), x, *results) != 0
    assert_array_equal(x, 1e9)


def test_what_needs_python_is_refused_by_its_line():
    def spectrum(x):
        return np.abs(np.fft.rfft(x))

    def noisy(x):
        print(x)

    for function in (spectrum, noisy):
        line = function.__code__.co_firstlineno + 1
        with pytest.raises(ValueError, match=rf"cannot export .*test_export.py:{line}"):
            xp.jit(function).export(np.ones(64))


def test_changes_outside_are_refused():
    total, rng = np.zeros(3), np.random.default_rng(0)

    def accumulate(x):
        total[:] += x

    with pytest.raises(ValueError, match="total"):
        xp.jit(accumulate).export(np.ones(3))
    with pytest.raises(ValueError, match="random generator"):
        xp.jit(lambda x: x * rng.random()).export(np.ones(3))

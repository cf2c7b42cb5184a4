"""Users' scalar functions as elementwise operations."""

import math
import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.cpu.scalars import specialize
from tests.cpu.harness import run


@xp.vectorize
def collatz_steps(n):
    """Count the steps to 1. It never returns for 0, so it must not see padding."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@xp.vectorize
def checked_root(x):
    if x < 0:
        raise ValueError("negative input")
    return math.sqrt(x)


@xp.vectorize
def mixed(flag, small, z, scale=2.0):
    return z * small * scale if flag else -z


@pytest.mark.parametrize("size", [0, 1, 37, 20_011])
def test_branches_and_loops(backend, size):
    n = np.arange(size) % 50
    expected = np.array([collatz_steps.__wrapped__(k) for k in range(1, 51)])[n]
    steps = collatz_steps(xp.asarray(n) + 1)
    assert_array_equal((steps * 2).compute(), expected * 2, strict=True)


def test_operands_broadcast_and_keep_their_dtypes(backend):
    flag, small = np.array([[True], [False]]), np.array([-3, 0, 100], np.int8)
    z = np.array([1 + 2j, -3j, 0.5], np.complex64)[::-1]
    expected = np.where(flag, z * small * 2.0, -z).astype(complex)
    assert_array_equal(mixed(flag, small, z).compute(), expected, strict=True)
    assert complex(mixed(True, z=1j, small=3, scale=0.5)) == 1.5j


def test_exception_keeps_its_type_and_names_the_line(backend):
    x = xp.asarray(np.arange(100.0))
    with pytest.raises(ValueError, match=r"negative input.*test_vectorize\.py"):
        checked_root(50 - x).compute()
    assert_array_equal(checked_root(x * x).compute(), np.arange(100.0))


def test_tables_are_not_read_out_of_bounds(backend):
    table = np.array([5.0, 6.0])
    with pytest.raises(IndexError):
        xp.vectorize(lambda i: table[i])([0, 10**9]).compute()


def test_under_jit():
    step = xp.jit(lambda x, shift: checked_root(x + shift) + 1)
    assert_array_equal(step(np.array([0.0, 5.0]), 4.0), [3, 4])
    with pytest.raises(ValueError, match="negative input"):
        step(np.array([0.0, 5.0]), -1.0)


def test_failure_that_cannot_be_replayed_names_the_function():
    def overwrite(x):
        x[...] = checked_root(x)

    with pytest.raises(ValueError, match=r"function checked_root raised.*test_vectorize\.py"):
        xp.jit(overwrite, mutable="x")(np.arange(100.0) - 50)


def test_functions_alike_but_for_a_closure_stay_apart(backend):
    def adder(n):
        return xp.vectorize(lambda x: x + n)

    x = xp.asarray([1, 2])
    assert [adder(n)(x).compute().tolist() for n in (1, 5)] == [[2, 3], [6, 7]]


def test_numba_functions_and_built_ins():
    x = np.array([0.5, 2.0], np.float32)
    for f in (numba.njit("f8(f8)")(lambda x: math.gamma(x)), math.gamma):
        assert_allclose(xp.vectorize(f)(x).compute(), [math.sqrt(math.pi), 1], rtol=1e-6)


def test_otypes_and_several_results():
    @xp.vectorize(otypes=[np.float32, bool])
    def halve(n):
        return n // 2, n % 2 == 1

    half, odd = xp.compute(*halve([4, 7]))
    assert_array_equal(half, np.array([2, 3], np.float32), strict=True)
    assert_array_equal(odd, np.array([False, True]), strict=True)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: open("file"), "open"),  # noqa: SIM115
        (lambda x: x if x else None, "on every path"),
        (lambda x: "text", "must return a number"),
        (lambda x, y: x, "argument"),
    ],
)
def test_what_numba_cannot_compile_is_refused_when_recorded(f, cause):
    with pytest.raises(TypeError, match=rf"(?s)cannot compile <lambda>\(float64\).*{cause}"):
        xp.vectorize(f)([1.0])


def test_bad_arguments():
    with pytest.raises(TypeError, match="needs a function"):
        xp.vectorize(3)
    with pytest.raises(TypeError, match=r"otypes=\[float\]"):
        xp.vectorize(abs, otypes=float)
    with pytest.raises(ValueError, match="lists 2 dtypes"):
        xp.vectorize(abs, otypes="dd")(1.0)
    with pytest.raises(ValueError, match="broadcast"):
        mixed([True] * 2, [1] * 3, 1j)


def test_lanes_report_their_own_failures_and_survive_pickling():
    x = np.array([2, 0, 4, 1, 0], np.int8)
    function = specialize(lambda n: 4 / n > 1, (x.dtype,), "ratio")
    values, failed = run(pickle.loads(pickle.dumps(function)).emit, x)
    assert_array_equal(failed, x == 0)
    assert_array_equal(values, [True, False, False, True, False])


def damped(x, rate=0.5):
    return xp.exp(-rate * x)


def test_code_that_imports_lazyarr_in_place_of_numpy(backend):
    table, root, sine = xp.arange(3.0) * 2, xp.sqrt(2), xp.sin

    def wave(x):
        return damped(x) * sine(xp.pi * x) + table[xp.int64(x)] if x < 2 else root

    x = np.array([0.25, 1.5, 7])
    expected = np.where(x < 2, np.exp(-x / 2) * np.sin(np.pi * x) + [0, 2, 0], np.sqrt(2))
    assert_allclose(xp.vectorize(wave)(x).compute(), expected)
    assert_allclose(xp.vectorize(xp.cos)(x).compute(), np.cos(x))


def test_a_traced_array_cannot_be_captured():
    with pytest.raises(ValueError, match="capture by a vectorized function"):
        xp.vmap(lambda x: xp.vectorize(lambda i: x[i])([0]))(np.ones((1, 2)))

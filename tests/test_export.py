"""A jitted function called as C would call it."""

import ctypes
import dataclasses
import gc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.cpu.routine import lapack
from lazyarr.functional import trees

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
        return np.linalg.eigvalsh(np.outer(x, x))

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


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def rebinds_a_number(x, step):
    step += 1
    return x * step


def writes_and_returns(x):
    x += 1
    return x, x[::-1], x, x.sum()


def writes_a_scalar_array(x):
    x += 1


def sums_from_an_integer(x):
    total = 0
    while total < 10:
        total += x[0]
    return total


def takes_a_prefix(x, counts):
    return x[: counts[0]].sum()


X, SINGLE = np.arange(1.0, 7.0).reshape(2, 3), np.arange(1, 9, dtype=np.float32)
CALLS = {
    "a float beside float32": (lambda x, factor: x * factor, SINGLE, 0.5),
    "a complex beside float32": (lambda x, factor: x * factor, SINGLE, 0.5j),
    "NumPy's scalars": (
        lambda x, a, b, c: (x * a, b + 1, ~c),
        SINGLE,
        X[0, 1],
        np.int8(3),
        np.True_,
    ),
    "equal scalars": (lambda a, b, c, d: (a + 1, b * 3, c, ~d), 2.0, 2.0, np.True_, np.True_),
    "unused scalars": (lambda a, b, x: x + 1, 2.0, np.float32(1), X),
    "a rebound float": (rebinds_a_number, X, 2.0),
    "constants": (lambda x: (None, True, 3, 2.5, "name", np.float32(2), DESIGN[0], x + 1), X),
    "repeats": (lambda x: ((y := x + 1), y, y[0], y.T), X),
    "arguments": (lambda x, y: (y, x, x.T, x[1], y), X, X),
    "written arguments": (writes_and_returns, X),
    "a written array without axes": (writes_a_scalar_array, np.array(2.0)),
    "other layouts": (lambda x, y: (x * 2, y.T + 1), X.T, X[:, ::-2]),
    "nests": (lambda p: {"b": Pair(p.first + 1, [p.second]), "a": 1}, Pair(X, 2.0)),
    "empty": (lambda x: (x[:0], x.sum() > 0, x.argmax()), X),
    "an integer or a float": (sums_from_an_integer, X[1]),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_array_is_as_the_function_leaves_it_and_nothing_else_is_written(name):
    function, *examples = CALLS[name]
    native = xp.jit(function).export(*examples)
    leaves, tree = trees.flatten(examples)
    copies = [x.copy() if isinstance(x, np.ndarray) else x for x in leaves]
    results = trees.flatten(function(*trees.unflatten(tree, copies)))[0]
    expected = [np.asarray(x) for x in copies + results if not isinstance(x, str)]
    assert [tuple(x) for x in native.arrays] == [(x.shape, x.dtype) for x in expected]
    rooms = [np.full(x.nbytes + 128, 0xA5, np.uint8) for x in expected]
    arrays = [np.ndarray(x.shape, x.dtype, room, 64) for x, room in zip(expected, rooms)]
    for array, leaf in zip(arrays, leaves):
        array[...] = leaf
    assert call(native, *arrays) == 0
    for array, room, value in zip(arrays, rooms, expected):
        assert_array_equal(array, value)
        assert set(room[:64]) == set(room[-64:]) == {0xA5}


def test_no_input_keeps_the_value_of_its_example():
    native = xp.jit(takes_a_prefix).export(np.ones(8), np.array([2]))
    assert call(native, np.ones(8), np.array([5]), total := np.empty(())) == 0 and total == 5
    with pytest.raises(ValueError, match="cannot export"):
        xp.jit(lambda x, shape: x.reshape(shape)[0]).export(np.ones(8), np.array([2, 4]))
    with pytest.raises(ValueError, match="cannot export"):
        xp.jit(lambda x, order: np.linalg.norm(x, order)).export(np.ones(8), 2.0)


def replaces_an_item(state):
    state["x"] = state["x"] + 1


def replaces_a_field(state):
    state.first = state.first + 1


class Plain:
    def __init__(self, x):
        self.x = x


@pytest.mark.parametrize(
    ("function", "example", "reason"),
    [
        (lambda x: (x[x > 0], x.sum()), X, r"shape of `result\[0\]`"),
        (lambda x: {"at": np.nonzero(x)}, X, "shape of"),
        (lambda x: x[0] if x[0] > 0 else 0.0, SINGLE, "dtype of `result`"),
        (lambda x: (x if x[0] > 0 else None, x), SINGLE, r"result\[0\]"),
        (lambda x: (Plain(x + 1), x), X, r"result\[0\]"),
        (replaces_an_item, {"x": X}, "container"),
        (replaces_a_field, Pair(X, X), "container"),
        (lambda x: x + 1, X.astype(X.dtype.newbyteorder()), "native"),
    ],
)
def test_what_fits_no_buffer_is_refused(function, example, reason):
    with pytest.raises(ValueError, match=f"cannot export.*{reason}"):
        xp.jit(function).export(example)


@pytest.mark.parametrize("dtype", [float, complex])
def test_large_factorisations_call_nothing_that_has_threads(monkeypatch, dtype):
    def factorised(a, b):
        lower = np.linalg.cholesky(b)
        triangular = xp.linalg.solve_triangular(lower, a[:, :3], lower=True)
        return np.linalg.inv(a), np.linalg.det(a), lower, triangular

    names, emit = set(), lapack._MatrixProblem.call
    monkeypatch.setattr(
        lapack._MatrixProblem, "call", lambda p, name, *x: (names.add(name), emit(p, name, *x))
    )
    a = np.random.default_rng(0).normal(size=(40, 40 * np.dtype(dtype).itemsize // 8)).view(dtype)
    b = a @ a.conj().T + np.eye(40)
    native = xp.jit(factorised).export(a, b)
    assert names == {"getf2", "potf2", "trsv"}
    results = [np.empty(*spec) for spec in native.arrays[2:]]
    assert call(native, a, b, *results) == 0
    for ours, expected in zip(results, factorised(a, b)):
        assert_allclose(ours, expected, 1e-9, 1e-12)
    assert call(native, 0 * a, b, *results) != 0


def test_large_zeros_are_filled_in_the_callers_memory():
    def marked(index):
        table = np.zeros(5_000_000)
        table[index] = 1
        return table

    index, result = np.arange(3), np.ones(5_000_000)
    assert call(xp.jit(marked).export(index), index, result) == 0
    assert_array_equal(result, marked(index))

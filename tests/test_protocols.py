"""How Python, pickle and NumPy itself get at an array."""

import copy
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import lazyarr as xp

X = np.arange(1.0, 7.0).reshape(2, 3)


def test_the_stored_pickle_still_loads():
    with open(Path(__file__).parent / "data" / "format_1.pickle", "rb") as file:
        *arrays, device = pickle.load(file)
    expected = [np.float32(X - 1).T, np.array([1 + 2j]), np.int64(6), np.zeros((0, 2), bool)]
    for got, wanted in zip(arrays, expected, strict=True):
        assert_array_equal(got.compute(), wanted, strict=True)
    assert device == arrays[0].device
    assert xp.isscalar(arrays[2])


def test_a_newer_pickle_is_refused():
    restore, (version, *fields) = xp.ones(2).__reduce__()
    with pytest.raises(ValueError, match="upgrade"):
        restore(version + 1, *fields)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_duplicates_are_by_value(duplicate, dtype):
    data = X.astype(dtype)
    x = xp.asarray(data).T
    twin = duplicate(x)
    twin[0] = 0
    assert_array_equal(x, X.T)
    data[:] = -1
    assert_array_equal(twin, [[0, 0], [2, 5], [3, 6]])


def test_printing():
    x = xp.asarray(X) / 4
    assert (str(x), f"{x[0, 0]:.3f}", f"{x.sum()}") == (str(X / 4), "0.250", "5.25")
    assert repr(x[0]) == "Array([0.25, 0.5 , 0.75])"
    seen = []
    xp.vmap(lambda x: seen.extend([str(x), f"{x:.2f}"]))(X[None])
    assert seen == ["Array(<traced>, shape=(2, 3), dtype=float64)"] * 2


@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_scalar_argument_converts(kind):
    def program(x, dt):
        whole = round(1 / dt) + math.floor(dt) + math.ceil(dt) + round(dt, 1)
        return x * np.asarray(dt) + whole + np.arange(0, 1, dt).sum() + np.polyder([dt, 0])

    traced = xp.jit(program)
    for dt in map(kind, (0.26, 0.5)):
        assert_allclose(traced(X, dt), program(X, dt))


def test_a_python_float_formats_by_value():
    assert xp.jit(lambda x, dt: x * float(f"{dt:.1f}"))(X, 0.26)[0, 0] == 0.3


def test_numpys_functions_record():
    def program(x):
        y = np.ones(3) ** np.sin(x) + np.float32(2) * np.add.outer(x[:, 0], x[0]) + special.erf(x)
        return np.eye(2) @ np.where(y > 3, np.fft.ifft(y).real, np.linalg.norm(y))

    assert isinstance(program(xp.asarray(X)), xp.Array)
    assert_allclose(xp.jit(program)(X), program(X))


def test_a_numpy_array_is_written_at_once():
    total = same = np.ones((2, 3))
    x = xp.asarray(X) * 2
    total += x
    np.add.at(total, xp.asarray([0, 0]), x[0])
    assert total is same
    assert_array_equal(total, 1 + 2 * X + [4 * X[0], [0] * 3])


def test_what_we_lack_is_left_to_numpy_whose_writes_arrive():
    data = X.copy()
    x = xp.asarray(data)
    assert np.mean(x, dtype=np.float16).dtype == np.float16
    assert np.ldexp(x, 1, out=x) is x
    np.place(x, x > 9, [0])
    assert_array_equal(x, [[2, 4, 6], [8, 0, 0]])
    assert_array_equal(data, [[2, 4, 6], [8, 0, 0]])
    assert np.add(x, np.ma.masked_less(X, 2)).mask[0, 0]


@pytest.mark.parametrize(
    ("program", "name"),
    [
        (lambda x: np.polymul(x[0], x[1]), "polymul.*callback"),
        (lambda x: xp.polymul(x[0], x[1]), "polymul.*callback"),
        (lambda x: np.frexp(x), "frexp"),
        (lambda x: np.add.reduceat(x, [0]), "add.reduceat"),
        (lambda x: np.pad(x, 1, "median"), "pad with mode='median'"),
        (lambda x: np.add(x, x, signature="dd->d"), "add.*signature"),
    ],
)
def test_what_we_lack_names_itself_while_tracing(program, name):
    with pytest.raises(ValueError, match=f"test_protocols.py.*{name}"):
        xp.jit(program, strict=True)(X)


@pytest.mark.parametrize(
    "line",
    [
        "made[0] = x[0]",
        "made[0, 0] = x[0, 0]",
        "made += x",
        "made[x.argmin(0)]",
        "made[x.argmin()]",
        "made[x > 0] = 1",
        "np.sum(x, 0, out=made[0])",
        "np.copyto(made, x)",
        "np.add.at(made, 0, x[0])",
        "np.array([x[0, 0], x[1, 1]])",
    ],
)
def test_arrays_that_numpy_made_point_to_the_import(line):
    def program(np):
        return xp.vmap(lambda x: exec(line, {"np": np, "x": x, "made": np.zeros((2, 3))}))

    with pytest.raises(ValueError, match="import lazyarr as np"):
        program(np)(X[None])
    program(xp)(X[None])


def test_the_rest_of_numpy_is_there_without_claiming_too_much(tmp_path):
    xp.save(tmp_path / "x.npy", xp.asarray(X) + 1)
    loaded = xp.load(tmp_path / "x.npy")
    assert isinstance(loaded, xp.Array)
    with xp.errstate(all="ignore"):
        xp.testing.assert_allclose(loaded, X + 1)
    assert xp.issubdtype(xp.float32, xp.floating)
    assert xp.ndarray[xp.Array, xp.dtype[xp.float64]].__origin__ is xp.ndarray
    for name in ("float16", "longdouble", "__config__", "test", "get_include", "no_such_name"):
        assert not hasattr(xp, name)
    assert not hasattr(loaded, "chunks")


def test_numpys_assertions_see_arrays():
    xp.testing.assert_equal({"x": xp.asarray(X) + 1}, {"x": X + 1})
    with pytest.raises(AssertionError):
        xp.testing.assert_equal(xp.asarray(X) + 1, xp.asarray(X))


def test_rarer_methods_and_keywords(tmp_path):
    def program(np):
        x = np.multiply(np.asarray(X), -1, order="C")
        x.partition(1)
        x.T.tofile(tmp_path / "x")
        return (
            np.fromfile(tmp_path / "x"),
            np.add.reduceat(x, [0, 2], axis=1),
            np.fmax.reduceat(x.ravel(), np.array([4, 1])),
            x.compress([False, True], axis=0),
            x.argpartition(1).choose([5, 6, 7]),
        )

    for got, wanted in zip(program(xp), program(np), strict=True):
        assert_array_equal(got.compute(), wanted, strict=True)

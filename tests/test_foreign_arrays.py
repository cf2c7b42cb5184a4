"""Arrays with their own arithmetic give their own answer, or an error that names their type."""

import operator

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import lazyarr as xp

A = np.array([[1.0, 2.0], [3.0, 5.0]])
GAPPY = np.array([1.0, np.nan, 4.0])


class Percent(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        plain = (np.asarray(x) / 100 if isinstance(x, Percent) else x for x in inputs)
        return getattr(ufunc, method)(*plain, **kwargs)


class Duck:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return ufunc.__name__

    def __array_function__(self, function, types, args, kwargs):
        return function.__name__


FOREIGN = {
    "matrix": A.view(np.matrix),
    "MaskedArray": np.ma.masked_greater(A, 4),
    "Percent": A.view(Percent),
}


def assert_same(found, wanted):
    if type(wanted) is np.ndarray or isinstance(wanted, np.generic):
        found = found.compute()[()] if isinstance(found, xp.Array) else found
    assert repr(found) == repr(wanted)


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.sum(x),
        lambda m, x: m.mean(x, axis=0),
        lambda m, x: m.cumsum(x, 0),
        lambda m, x: m.std(a=x),
        lambda m, x: m.add(x, x[::-1]),
        lambda m, x: m.concatenate([x, x]),
        lambda m, x: m.asanyarray(x),
    ],
)
@pytest.mark.parametrize(
    "x", [*FOREIGN.values(), pd.Series(GAPPY), xr.DataArray(GAPPY)], ids=lambda x: type(x).__name__
)
def test_functions(call, x):
    assert_same(call(xp, x), call(np, x))


@pytest.mark.parametrize("name", FOREIGN)
def test_with_a_lazy_operand(name):
    x = FOREIGN[name]
    for module in np, xp:
        assert_same(module.multiply(xp.asarray(A), x), np.multiply(A, x))
        with pytest.raises(TypeError, match=name):
            xp.grad(lambda a, module=module: module.multiply(a, x).sum())(A)


@pytest.mark.parametrize("function", [operator.mul, operator.sub, operator.lt, operator.imul])
@pytest.mark.parametrize("name", ["matrix", "MaskedArray"])
def test_operators(name, function):
    x = FOREIGN[name]
    assert_same(function(xp.array(A + 1), x), function(A + 1, x))
    assert_same(function(x.copy(), xp.array(A + 1)), function(x.copy(), A + 1))


def test_a_duck_array_answers():
    assert xp.exp(Duck()) == "exp"
    assert xp.stack([xp.ones(2), Duck()]) == np.stack([xp.ones(2), Duck()]) == "stack"
    assert xp.fft.fft(Duck()) == "fft"


def test_plain_values_where_they_mean_the_same(tmp_path):
    series = pd.Series([1.0, 2.0])
    mapped = np.memmap(tmp_path / "a", float, "w+", shape=2)
    for x in series, mapped, A[0].view(type("Tagged", (np.ndarray,), {})):
        assert_same(np.asarray(xp.exp(x)), np.exp(np.asarray(x)))
        assert_same(xp.grad(lambda w, x=x: xp.dot(x, w))(A[0]), np.array(x))
    assert xp.sort(xp.astype(series, int)).tolist() == [1, 2]
    assert xp.sort(series, descending=True).tolist() == [2, 1]
    assert_same(xp.asarray(FOREIGN["matrix"]) * 2, A * 2)


def test_a_call_that_pandas_refuses_takes_plain_values_unless_some_are_missing():
    frame = pd.DataFrame(A)
    assert xp.mean(frame, axis=0, keepdims=True).tolist() == [[2, 3.5]]
    assert xp.take(frame[1], xp.asarray([1])).tolist() == [5]
    with pytest.raises(ValueError, match="pandas"):
        xp.sum(pd.Series(GAPPY), keepdims=True)

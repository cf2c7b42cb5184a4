"""Lines as people type them, which give NumPy's answer with only the import changed."""

import datetime
import fractions
import numbers

import numpy
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr
from lazyarr.lazy.threshold import SMALL

LINES = """
np.where(x > 1, "up", "down")
np.select([x > 2, x > 1], ["high", "middle"], "low")
np.choose(i, ["a", "b", "c"])
np.array(["b", "a", "b"])
np.array([None, 1])
np.array([(1, 2.0)], dtype=[("a", int), ("b", float)])["b"]
np.unique(["b", "a", "b"], return_counts=True)
np.unique_values(np.array(["b", "b"]))
np.sort(["b", "a"]), np.argsort(["b", "a"])
np.concatenate([["a"], ["b"]]), np.append(["a"], "b"), np.stack([["a"], ["b"]])
np.isin(["a", "c"], ["a", "b"])
np.repeat(["a", "b"], 2), np.tile(["a", "b"], 2), np.roll(["a", "b"], 1)
np.take(["a", "b", "c"], i), np.array(["a", "b", "c"])[i]
np.full(2, "a"), np.zeros(2, dtype=object), np.empty(0, "U3"), np.full_like(x, "a", "U1")
np.array_equal(["a"], ["a"]), np.shape(["a"]), np.ndim("a"), np.size(["a", "b"])
np.column_stack([["a", "b", "c"], i])
np.reshape(["a", "b"], (2, 1)), np.flip(["a", "b"]), np.atleast_1d("a")
np.count_nonzero(["a", ""]), np.searchsorted(["a", "c"], "b")
x.astype(str), x.astype(object), i.astype("datetime64[D]"), np.asarray(x, dtype=object)
x == "a", x != None
np.arange("2020-01-01", "2020-01-04", dtype="datetime64[D]")
np.arange(days[0], days[2])
np.diff(days), np.max(days), np.argmax(days), np.mean(np.diff(days)), np.cumsum(np.diff(days))
np.minimum(days, days[1]), np.clip(days, days[1], days[2]), np.isnat(days), np.ptp(days)
days + i, i + days, days[0] + i, i * np.timedelta64(1, "h")
i * datetime.timedelta(days=1)
i * fractions.Fraction(1, 3)
np.sum([fractions.Fraction(1, 3)] * 2), np.prod(np.array([2**70, 2]))
np.add.reduce(np.diff(days)), np.linspace(0, 1, 3).astype("U4")
[0] * i.sum(), i.max() * (1, 2), "ab" * i[0]
pd.Series([1.0, 3.0, 5.0]).groupby([0, 0, 1]).agg(np.mean)
pd.Series(x), pd.DataFrame({"x": x, "i": i}), pd.DataFrame(np.outer(x, x)), pd.Index(i)
pd.Series([1.0, 2.0, 3.0]).iloc[i]
pd.Series([1.0, 4.0]).rolling(2).apply(np.max)
pd.DataFrame({"a": [1.0, 2.0]}).apply(np.sum), pd.DataFrame({"a": [1.0, 2.0]}).transform(np.exp)
pd.cut(x, 2).codes, pd.Series([1.0, 2.0, 3.0]) * x, pd.Series([1.0]) + x[0]
np.exp(pd.Series([0.0], index=["a"])), np.log(pd.DataFrame({"a": [1.0]}))
np.where(pd.Series([1, 2]) > 1, "a", "b")
isinstance(x.argmax(), np.integer), isinstance(i.sum(), numbers.Integral)
int(xr.DataArray(i, coords={"t": [10, 20, 30]}).idxmin())
int(xr.DataArray(x, coords={"t": [10, 20, 30]}).idxmax())
xr.DataArray(np.outer(x, x), coords={"t": [10, 20, 30], "s": list("abc")}).idxmin("s").values
"""


def assert_same(found, expected):
    if isinstance(expected, tuple | list):
        assert type(found) is type(expected) and len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair)
    elif isinstance(expected, pd.Series | pd.DataFrame | pd.Index):
        assert type(found) is type(expected) and found.equals(expected)
    else:
        assert_array_equal(numpy.asarray(found), expected, strict=True)


@pytest.mark.parametrize("line", LINES.strip().splitlines())
def test_strings_dates_objects_and_labels(line):
    def run(np):
        days = numpy.array(["2020-01-01", "2020-01-03", "2020-01-04"], "datetime64[D]")
        names = {"np": np, "x": np.asarray([1.0, 3.0, 2.0]), "i": np.asarray([2, 0, 1])}
        libraries = {"pd": pd, "xr": xr, "datetime": datetime, "fractions": fractions}
        return eval(line, names | libraries | {"days": days, "numbers": numbers})

    assert_same(run(lazyarr), run(numpy))


def test_strings_cannot_be_traced():
    with pytest.raises(TypeError, match="does not support string arrays"):
        lazyarr.vmap(lambda x: lazyarr.where(x > 0, "up", "down"))(numpy.ones(2))


@pytest.mark.parametrize("length", [4, SMALL // 4])
@pytest.mark.parametrize(
    "line",
    [
        *("t * 2", "-t", "t + t.copy()", "np.exp(t)", "t > t[0]", "np.where(t > 1, t, 0)"),
        *("t.copy()", "t.copy('K')", "np.copy(t)", "np.array(t)", "np.array(t, order='C')"),
        *("t.astype('f4')", "t.astype('f4', order='C')", "np.zeros_like(t)", "t.sum(axis=0)"),
        *("np.concatenate([t, t])", "np.cumsum(t, axis=1)", "np.clip(t, 1, 5)", "t[::-1] ** 2"),
        *("np.asfortranarray(t) + 1", "np.moveaxis(t, 0, 1) + 1", "np.sort(t)", "np.round(t)"),
    ],
)
def test_a_result_follows_the_order_of_its_operands(line, length):
    def run(np):
        y = eval(line, {"np": np, "t": np.arange(6.0 * length).reshape(3, 2, length).T})
        in_memory = numpy.asarray(y.ravel("K").copy())
        y.reshape(-1)[1] = 0
        y.T.reshape(-1)[2] = 1
        return numpy.asarray(y), in_memory

    with numpy.errstate(over="ignore"):
        for found, expected in zip(run(lazyarr), run(numpy)):
            assert_allclose(found, expected, strict=True)

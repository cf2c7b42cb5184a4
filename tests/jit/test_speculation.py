"""SciPy's array API code compiles, and gives its own values, types, warnings and errors."""

import warnings

import numpy as np
import pytest

import lazyarr as xp
from tests.consumers import Rotation, signal, stats, xpx  # with the array API switched on

RNG = np.random.default_rng(0)
VECTOR, ROWS = RNG.uniform(0.1, 2, 40), RNG.normal(size=(10, 4))
CASES = {
    "describe": (lambda x: stats.describe(x), ROWS),
    "gmean": (lambda x: stats.gmean(x), VECTOR),
    "tmean": (lambda x: stats.tmean(x, (-1, 1)), VECTOR),
    "chisquare": (lambda x: stats.chisquare(x).pvalue, VECTOR),
    "ttest": (lambda x: (*(found := stats.ttest_ind(x, x[::2])), found.df), VECTOR),
    "hilbert": (lambda x: signal.hilbert(x), VECTOR),
    "rotation": (lambda q: ((r := Rotation.from_quat(q)) * r[0]).inv().apply(q[:, 1:]), ROWS),
    "cov": (lambda x: xpx.cov(x), ROWS),
}
CHANGES = [np.copy, np.zeros_like, np.ones_like, np.negative, lambda x: x * 1e200]
CHANGES += [lambda x: np.where(x > 1, np.nan, x), np.asfortranarray, np.copy]


def leaves(value):
    return [y for x in value for y in leaves(x)] if isinstance(value, tuple) else [value]


def outcome(function, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(x)
        except ValueError as error:
            return str(error), []
    values = leaves(result)
    kinds = [(type(y), np.result_type(y), np.shape(y)) for y in values]
    return (type(result), kinds, {str(w.message) for w in caught}), values


@pytest.mark.parametrize("name", CASES)
def test_as_for_numpys_arrays(name):
    function, x = CASES[name]
    jitted = xp.jit(function)
    for change in CHANGES:
        (found, values), (wanted, expected) = (outcome(f, change(x)) for f in (jitted, function))
        assert found == wanted
        for value, other in zip(values, expected):
            np.testing.assert_allclose(value, other, rtol=1e-9, atol=1e-12)
    assert "plain:" not in str(jitted.explain(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: stats.skew(x.astype(int)),
        lambda x: stats.skewtest(x[:5]).pvalue,
        lambda x: stats.ttest_ind(x, x),
        lambda x: Rotation.from_quat(x[:4]),
    ],
)
def test_the_rest_is_a_break(function):
    with pytest.raises(ValueError, match="cannot compile"):
        xp.jit(function, strict=True)(VECTOR)


def test_a_read_only_result_stays_so():
    def freedom(x):
        return stats.ttest_1samp(x, 0.0).df

    assert xp.jit(freedom)(ROWS).flags.writeable == freedom(ROWS).flags.writeable
    statistic = xp.jit(lambda x: stats.ttest_1samp(x, 0.0).statistic, strict=True)(ROWS)
    np.testing.assert_allclose(statistic, stats.ttest_1samp(ROWS, 0.0).statistic)

"""Selection, partitions and transforms of long rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.ops.fft import FFT
from lazyarr.ops.order_statistics import SELECT

RNG = np.random.default_rng(0)
LONG = RNG.normal(size=(3, 700, 2))
LONG[1, RNG.integers(700, size=90)] = np.nan
LONG[2, :, 1] = np.nan


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 2, 3, -np.inf, np.inf, np.nan]), min_size=1), st.data())
def test_selection_agrees_with_a_sort(values, data):
    x = np.array(values, float)
    ranks = np.array(data.draw(st.lists(st.integers(0, x.size - 1))), int)
    assert_array_equal(SELECT.numpy(x, ranks), np.sort(x)[ranks])
    assert_array_equal(x, values)


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("axis", [None, 1, (1, 2)])
@pytest.mark.parametrize(
    "call",
    [
        lambda m, x, axis: m.median(x, axis),
        lambda m, x, axis: m.median(x > 0, axis),
        lambda m, x, axis: m.nanmedian(x, axis, keepdims=True),
        lambda m, x, axis: m.percentile(x[:1], [[0, 5], [50, 100]], axis),
        lambda m, x, axis: m.quantile(x, 0.3, axis, method="higher"),
        lambda m, x, axis: m.nanquantile(x, np.linspace(0, 1, 40), axis),
        lambda m, x, axis: m.nanpercentile(x, 99, axis),
    ],
)
def test_quantiles_of_long_rows(call, axis):
    found = xp.jit(lambda x: call(xp, x, axis))(LONG)
    assert_allclose(found, call(np, LONG, axis), rtol=1e-13, strict=True)


def test_selection_under_transforms():
    rows = RNG.normal(size=(2, 601))
    slopes = xp.jit(xp.vmap(xp.grad(xp.median)))(rows)
    assert_array_equal(slopes, rows == np.median(rows, axis=1, keepdims=True))
    q = np.array([0.2, 0.9])
    assert_allclose(xp.vmap(lambda q: xp.quantile(rows, q, 1))(q), np.quantile(rows, q, 1))


@pytest.mark.parametrize("kth", [5, (-1, 300)])
def test_numpys_partitions_keep_its_order(kth):
    x = RNG.normal(size=(600, 3))
    for function in np.partition, np.argpartition:
        assert_array_equal(function(xp.asarray(x), kth, axis=0), function(x, kth, axis=0))
    slopes = xp.vmap(xp.grad(lambda x: np.partition(x, kth)[:5].sum()))(x.T)
    assert_array_equal(slopes, [np.isin(row, np.partition(row, kth)[:5]) for row in x.T])


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_fourier_transforms_of_several_axes(kind):
    x = RNG.normal(size=(40, 50, 65)) * (1 if kind == "rfft" else 1 + 2j)
    before, n = x.copy(), 128 if kind == "irfft" else 65
    found = FFT.numpy(x, kind=kind, n=n, axis=2, others=(0, 1), norm="ortho")
    assert_allclose(found, getattr(np.fft, kind + "n")(x, norm="ortho"), atol=1e-12, strict=True)
    assert_array_equal(x, before)


def test_interpolation_beside_infinities():
    knots = np.array([-np.inf, 0, 1, 2, 3, 4, 5, 6, np.inf])
    values = np.array([3, 1, np.inf, np.inf, -np.inf, 2, np.nan, 4, 5])
    x = np.arange(-1, 7.5, 0.5)
    assert_array_equal(xp.jit(xp.interp)(x, knots, values), np.interp(x, knots, values))

"""Sorting and binary search against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import lazyarr as xp


@settings(max_examples=25)
@given(
    x=arrays.arrays(
        st.sampled_from(["?", "u1", "i8", "f4", "c16"]), arrays.array_shapes(min_dims=2, min_side=0)
    ),
    axis=st.sampled_from([None, 0, -1]),
)
def test_ascending(backend, x, axis):
    assert_array_equal(xp.sort(x, axis).compute(), np.sort(x, axis), strict=True)
    assert_array_equal(xp.argsort(x, axis).compute(), np.argsort(x, axis, "stable"), strict=True)


@pytest.mark.parametrize("descending", [False, True])
def test_equal_values_keep_their_order(descending, backend):
    x = np.random.default_rng(0).choice([-1, -0.0, 0.0, 1], 500)
    order = np.argsort(-x if descending else x, stable=True)
    assert_array_equal(xp.argsort(x, descending=descending).compute(), order)
    assert xp.sort(x, descending=descending).compute().tobytes() == x[order].tobytes()


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("values", [[[0, 3], [7, 255]], 3, 2.5, -1, 256, np.nan, []])
def test_searchsorted(side, values, backend):
    table = np.array([3, 0, 255, 3], np.uint8)
    want = np.searchsorted(np.sort(table), values, side)
    assert_array_equal(xp.searchsorted(np.sort(table), values, side).compute(), want, strict=True)
    assert_array_equal(xp.searchsorted(table, values, side, np.argsort(table)).compute(), want)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: xp.sort(x, 1), np.exceptions.AxisError),
        (lambda x: xp.sort(x, kind="bubble"), ValueError),
        (lambda x: xp.argsort(x, order="name"), ValueError),
        (lambda x: xp.searchsorted(x[None], 1), ValueError),
        (lambda x: xp.searchsorted(x, 1, "middle"), ValueError),
        (lambda x: xp.searchsorted(x, 1, sorter=x), TypeError),
        (lambda x: xp.searchsorted(x, 1, sorter=[0]), ValueError),
    ],
)
def test_bad_arguments_fail_at_recording(call, error):
    with pytest.raises(error):
        call(xp.ones(3))

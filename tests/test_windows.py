"""Sliding windows are views, which kernels read by index arithmetic."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.ir.graph import toposort


@settings(max_examples=25)
@given(st.data())
def test_windows_of_views_written_back_to_their_source(data):
    shape = data.draw(st.tuples(st.integers(1, 6), st.sampled_from([1, 7, 45])))
    rows, columns = (data.draw(st.integers(1, n)) for n in shape)
    step = data.draw(st.sampled_from([1, -1]))
    reduction = data.draw(st.sampled_from(["sum", "max"]))

    def program(np, x):
        windows = np.lib.stride_tricks.sliding_window_view(x[:, ::step], (rows, columns))
        flat = windows.reshape(-1)[::3] + 1
        x[rows - 1 :, columns - 1 :] = getattr(windows, reduction)(axis=(2, 3))
        return flat, windows[..., -1, 0] * 2

    got = np.random.default_rng(0).integers(99, size=shape).astype(float)
    expected = got.copy()
    with xp.config(backend="numba", debug=True):
        results = xp.jit(lambda x: program(xp, x))(got)
    for pair in zip((*results, got), (*program(np, expected), expected)):
        assert_array_equal(*pair)


def test_a_long_filter_is_a_small_graph():
    x = xp.ones(1000)
    assert len(toposort([xp.convolve(x, x[:500] * 2)._node])) < 100

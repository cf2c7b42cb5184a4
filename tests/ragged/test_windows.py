"""Slices of fixed length at the positions of a loop, and how work on slices is compiled."""

import numpy as np
import pytest

import lazyarr
from benchmarks.slice_kernels import PROGRAMS
from tests.ragged.compare import assert_same


def filtered(x, a):
    out = np.zeros(len(x) - 20)
    for i in range(len(out)):
        window = x[i : i + 20]
        out[i] = window @ a[0, :20] + window.std() + np.abs(window - x[i]).max()
    return out


def patches(x, a):
    out = np.zeros((25, 25))
    for i in range(25):
        for j in range(25):
            out[i, j] = np.sum(a[i : i + 5, j : j + 5] * a[:5, :5])
    return out


def without_a_loop_form(x, a):
    total, last = np.zeros(20), None
    for i in range(150):
        last = x[i : i + 20] * 2
        last[0] = np.median(x[i : i + 20]) + np.sum(x[i : i + 20] + 1, initial=2.0)
        total = total + np.sort(x[i : i + 20] - 1) + x[i : i + 20].reshape(4, 5).T.ravel() + last
    return total, last


def overlapping(x, a):
    for i in range(150):
        window = x[i : i + 20]
        window += 0.1 * x[i + 1 : i + 21][::-1]
        window[window > 1] *= 0.5
        a[i % 20 : i % 20 + 5, :6] -= 0.01 * a[:5, i % 7 : i % 7 + 5] @ a[5:10, :6]


def clipped_at_the_end(x, a):
    sums = np.zeros(len(x))
    for i in range(len(x)):
        sums[i] = x[i : i + 20].sum() + len(x[i - 3 : i])
    return sums


def batches(x, a):
    w, data = a[:8, :3].copy(), x.reshape(25, 8)
    for _ in range(3):
        for start in range(0, 25, 4):
            rows = data[start : start + 4]
            if len(rows):
                w -= 0.01 * rows.T @ np.tanh(rows @ w)
    return w


@pytest.mark.parametrize(
    "function", [batches, filtered, patches, without_a_loop_form, overlapping, clipped_at_the_end]
)
def test_windows_in_a_loop(function):
    def inputs():
        rng = np.random.default_rng(0)
        return rng.normal(size=200), rng.normal(size=(30, 30))

    mine, theirs = inputs(), inputs()
    assert_same(lazyarr.jit(function, strict=True)(*mine), function(*theirs))
    assert_same(mine, theirs)


def test_write_to_a_reshaped_window_reaches_its_array():
    def clear(x):
        for i in range(150):
            x[i : i + 4].reshape(2, 2)[0] = i

    mine, theirs = np.ones(200), np.ones(200)
    lazyarr.jit(clear)(mine)
    clear(theirs)
    assert_same(mine, theirs)


@pytest.mark.parametrize("name", ["cholesky", "lu_by_updates", "sparse_product"])
def test_no_kernel_passes_over_a_capacity(name):
    function, make_inputs = PROGRAMS[name]
    plan = lazyarr.jit(function, strict=True).explain(*make_inputs(np.random.default_rng(0), 3))
    assert str(plan).startswith("0 kernels, 0 library calls")


def test_small_selection_does_not_hold_the_memory_of_its_source():
    x = np.arange(10_000.0)
    selected = lazyarr.jit(lambda x: x[x < 3], strict=True)(x)
    assert selected.flags.owndata
    assert_same(selected, x[:3])


def test_returned_views_of_a_selection_share_it():
    def select(x):
        small = x[x < 3]
        return small, small[1:]

    whole, part = lazyarr.jit(select, strict=True)(np.arange(99.0))
    part[0] = 7
    assert whole.tolist() == [0, 7, 2]

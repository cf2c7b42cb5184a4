"""The gradient of a loop that reads a little of a large array, through views, moves as little."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import lazyarr as xp
from tests.test_routines import most_moved_in_a_step, routine_of

READS = {
    "permute": lambda t, i: t[:, i],
    "reshape": lambda t, i: t.reshape(-1)[i],
    "slice": lambda t, i: t[1:][i],
    "nested": lambda t, i: t[2:].T[1:][i],
    "several": lambda t, i: t[:, i][:2] + t[i, 0] + t[1:][i, :2] + t[::-2][i, 1] + t[3, 3],
}


def over_a_constant(read):
    def loss(t):
        return xp.scan(lambda s, i: (xp.sin(s + read(t, i).sum()), None), 0.0, xp.arange(5))[0]

    return loss


def over_a_carry(read):
    def step(t, i):
        t[i + 1, i] = xp.sin(read(t, i).sum())
        return t, None

    return lambda t: xp.sum(xp.scan(step, t, xp.arange(5))[0] ** 2)


@pytest.mark.parametrize("loop", [over_a_constant, over_a_carry])
@pytest.mark.parametrize("name", READS)
def test_reads_through_views(name, loop):
    loss, (table, direction) = loop(READS[name]), np.random.default_rng(0).random((2, 40, 40))
    with xp.config(backend="numpy"):
        want = xp.jvp(loss, (table,), (direction,))[1]
    assert_allclose(np.vdot(xp.jit(xp.grad(loss))(table), direction), want, 1e-12)
    assert most_moved_in_a_step(routine_of(xp.grad(loss), table)) <= 80


WINDOWS = {
    "flat": lambda t, i: sliding_window_view(t.reshape(-1), 9)[i * 7],
    "reshaped": lambda t, i: sliding_window_view(t.reshape(-1), 6)[i].reshape(2, 3) * [1, 2, 3],
    "rows": lambda t, i: sliding_window_view(t, 3, 0)[i - 2],
    "columns": lambda t, i: sliding_window_view(t, 3, 1)[:, -1 - i],
    "turned": lambda t, i: sliding_window_view(t, 3, 1).transpose(2, 0, 1)[i % 3 - 3, i],
}


@pytest.mark.parametrize("name", WINDOWS)
def test_reads_of_one_window(name):
    loss = over_a_constant(lambda t, i: WINDOWS[name](t, i) ** 2 / 9)
    table, direction = np.random.default_rng(0).random((2, 40, 40))
    with xp.config(backend="numpy"):
        want = xp.jvp(loss, (table,), (direction,))[1]
    assert_allclose(np.vdot(xp.jit(xp.grad(loss))(table), direction), want, 1e-12)
    assert most_moved_in_a_step(routine_of(xp.grad(loss), table)) < table.size // 2


def test_a_reshaped_window_needs_no_array_of_all_windows():
    rows = np.array([[2, -1, 0, 2]] * 200)

    def total(p):
        found = 0.0
        for i in range(200):
            found = found + (p[i * 12 : (i + 1) * 12].reshape(3, 4)[xp.asarray(rows)[i]] ** 2).sum()
        return found

    slope, p = xp.jit(xp.grad(total), strict=True), np.arange(2400.0)
    np.testing.assert_array_equal(slope(p), 2 * p * np.tile(np.repeat([1, 0, 3], 4), 200))
    assert str(2389 * 12) not in str(slope.explain(p))

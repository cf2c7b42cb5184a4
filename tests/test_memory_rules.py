"""Who sees a write: views, borrowed memory and computed results."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp

pytestmark = pytest.mark.usefixtures("backend")


def test_views_see_a_write_and_earlier_expressions_do_not():
    def program(xp):
        x = xp.reshape(xp.arange(12.0), (3, 4))
        column, flat, before = x[:, 1], xp.reshape(x, (-1,)), x * 2
        x.T[1:3, ::2] += 100
        column[1] = -1
        flat[-1] = 7
        return x, column, flat, before

    for result, expected in zip(xp.compute(*program(xp)), program(np)):
        assert_array_equal(result, expected)


def test_a_result_of_a_transpose_is_reshaped_by_a_copy():
    y = xp.ones((2, 3)).T * 2
    xp.reshape(y, (6,))[1] = 0
    xp.reshape(y.T, (6,))[1] = 5
    assert_array_equal(y.compute(), [[2, 2], [5, 2], [2, 2]])


def test_adding_to_a_scalar_changes_no_alias():
    x = xp.arange(3.0)
    first = also_first = x[0]
    total = also_total = xp.sum(x)
    first += 5
    total += 5
    assert [float(v) for v in (first, also_first, x[0], total, also_total)] == [5, 0, 0, 8, 3]


@pytest.mark.parametrize("borrow", [xp.asarray, xp.from_dlpack])
@pytest.mark.parametrize("length", [1, 5000])
def test_borrowed_memory_is_read_afresh(borrow, length):
    data = np.ones(length)
    x, snapshot = borrow(data), xp.asarray(data, copy=True)
    assert np.shares_memory(x[::-1].compute(), data)
    for value in (2.0, 3.0, 4.0):
        data[:] = value
        assert float(xp.sum(x * 2)) == 2 * value * length
    x[0] = -1
    x *= 2
    assert (float(x[0]), float(snapshot[0])) == (-2, 1)
    assert data[0] == -2 and (data[1:] == 8).all()


def test_operands_indices_and_assigned_values_are_snapshotted():
    buffer, index = np.empty(2), np.empty(1, int)
    total, rows, picked = xp.zeros(2), xp.zeros((3, 2)), []
    for step in range(3):
        buffer[:], index[:] = step + 1, step
        total = total + buffer
        rows[step] = buffer
        picked.append(xp.arange(3)[index])
    buffer[:], index[:] = 0, 0
    assert_array_equal(total.compute(), [6, 6])
    assert_array_equal(rows.compute(), [[1, 1], [2, 2], [3, 3]])
    assert_array_equal(xp.concat(picked).compute(), [0, 1, 2])


def test_adding_to_a_numpy_array_writes_at_once():
    total = alias = np.ones(3)
    total += xp.arange(3.0) * 2
    assert total is alias
    assert_array_equal(alias, [1, 3, 5])


@pytest.mark.parametrize("together", [False, True])
def test_a_write_to_a_result_reaches_no_twin_or_earlier_expression(together):
    x = xp.arange(3.0)
    y, twin = x + 1, x + 1
    earlier = y * 2
    result = xp.compute(y, twin)[0] if together else y.compute()
    result[:] = -1
    assert_array_equal(xp.compute(twin, earlier, x + 1), [[1, 2, 3], [2, 4, 6], [1, 2, 3]])


def test_a_write_to_an_array_does_not_reach_its_computed_result():
    y = xp.arange(5000.0) + 1
    result = y.compute()
    y[0] = -1
    y += 1
    assert (float(y[0]), result[0], result[1]) == (0, 1, 2)


@pytest.mark.parametrize("make", [lambda: xp.zeros(3), lambda: xp.broadcast_to(xp.zeros(1), (3,))])
def test_computed_constants_are_writable_and_separate(make):
    make().compute()[0] = 1
    assert_array_equal(make().compute(), [0, 0, 0])

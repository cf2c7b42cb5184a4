"""No chunk of any kernel is so long that Ctrl-C would be missed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.schedule import strips
from tests.plans import kernels, peak_bytes

pytestmark = pytest.mark.usefixtures("compiled")


def pairs(xp, x):
    return xp.abs(x[:, None] - x) % 7


def column_sums(xp, x):
    return xp.sum(pairs(xp, x), axis=0)


def column_sums_of_centred_rows(xp, x):
    d = pairs(xp, x) // 2
    return xp.sum(d - xp.max(d, axis=1, keepdims=True), axis=0), xp.min(d, axis=0)


def few_long_rows(xp, x):
    return xp.max(x[:3, None, None] * pairs(xp, x), axis=(1, 2))


def few_long_rows_and_more(xp, x):
    return xp.sum(x[:9, None, None] * pairs(xp, x), axis=(1, 2)) * x[:9] + x[1:10]


def long_running_sums(xp, x):
    totals = xp.cumulative_sum(xp.reshape(pairs(xp, x), (10, -1)), axis=1)
    return xp.max(totals % 11, axis=1)


def running_sum(xp, x):
    return xp.cumulative_sum(xp.reshape(pairs(xp, x), (-1,)))


def running_sum_down_columns(xp, x):
    return xp.cumulative_sum(xp.reshape(pairs(xp, x), (-1, 5)), axis=0)


def last_write_wins(xp, x):
    result = xp.zeros(7)
    result[xp.astype(pairs(xp, x), xp.int64)] = x[:, None] * 3 + x
    return result


def histogram(xp, x):
    counts = xp.zeros(x.size * 50)
    xp.add.at(counts, xp.astype(pairs(xp, x) * x, xp.int64), 1.0)
    return counts


def write_to_columns(xp, x):
    table, columns = pairs(xp, x)[::-1] * 2, xp.astype(x, xp.int64)
    table[:, columns] = table[:, columns[::-1]] + 1
    return table


def product_of_long_factors(xp, x):
    left = xp.reshape(pairs(xp, x), (-1, 25))
    return left.T @ left


def batches_of_products(xp, x):
    stack = xp.reshape(pairs(xp, x), (2, 2, -1, 25))
    return stack[:, :1] @ stack[:1, :, :25, :20]


PROGRAMS = [
    column_sums,
    column_sums_of_centred_rows,
    few_long_rows,
    few_long_rows_and_more,
    long_running_sums,
    running_sum,
    running_sum_down_columns,
    last_write_wins,
    histogram,
    write_to_columns,
    product_of_long_factors,
    batches_of_products,
]


def plan_for(program, length):
    return xp.jit(lambda x: program(xp, x)).explain(np.zeros(length))._plan


@pytest.mark.parametrize("program", PROGRAMS)
def test_chunks_are_short_whatever_the_shape(program):
    longest = max(map(strips.chunk_work, kernels(plan_for(program, 30_000))))
    assert longest <= strips.MAX_CHUNK_WORK


def test_strips_keep_a_row_of_pairs_in_a_tile():
    assert peak_bytes(plan_for(column_sums_of_centred_rows, 100_000)) < 200e6


@pytest.mark.parametrize("program", PROGRAMS)
def test_strips_give_numpys_values(program, monkeypatch):
    x = np.random.default_rng(0).integers(0, 50, 110).astype(float)
    count = len(kernels(plan_for(program, x.size)))
    monkeypatch.setattr(strips, "MAX_CHUNK_WORK", 3000)
    monkeypatch.setattr(strips, "_MAX_LOCAL_BYTES", 20_000)
    # Another length, since plans are cached.
    x = x[:100]
    assert len(kernels(plan_for(program, x.size))) > count
    assert_array_equal(xp.jit(lambda x: program(xp, x))(x), program(np, x))

"""Only the elements that Python writes are ever stored, since other threads may own the rest.

The rest lie on read-only pages here, so that a stray store ends the process.
"""

import contextlib
import mmap
import os
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.jitting import attended
from lazyarr.jitting.publishing import Publisher
from tests.guard_pages import on_pages, read_only_but

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")

ROWS, COLUMNS = 8, mmap.PAGESIZE // 8
MASK = np.zeros((ROWS, COLUMNS), bool)
MASK[2, 5::3] = True
CASES = {}


def case(function):
    """Each writes only row 2, or rows 1 to 6, of `a`. It gets 2 as `row`."""
    CASES[function.__name__] = function
    return function


@case
def elements_in_a_loop(a, row):
    for i in range(200):
        a[row, i] += i


@case
def recurrence(a, row):
    for i in range(1, COLUMNS):
        a[row, i] = a[row, i - 1] + a[row, i] % 3


@case
def rolled_row(a, row):
    a[row] = np.roll(a[row], 1)


@case
def shifted_rows(a, row):
    a[1:-1] += a[2:] - a[:-2]


@case
def shifted_rows_twice(a, row):
    a[1:-1] += a[2:]
    a[1:-1] -= a[:-2]
    a[1:-1] += a[2:]


@case
def old_value_is_returned(a, row):
    old = a.copy()
    a[row] = 5
    return old, np.sort(old, axis=0), a.copy()


@case
def copy_is_written_too(a, row):
    other = a.copy()
    for i in range(20):
        other[0, i] = a[row, i]
    a[row, 3] = other[0].sum()
    return other


@case
def stencil_loop(a, row):
    for _ in range(row * 10 + 1):
        a[1:-1] = (a[2:] + a[:-2]) % 17


@case
def stencil_loop_with_edges(a, row):
    for _ in range(row * 10):
        a[1:-1, 1:-1] = (a[2:, 2:] + a[:-2, :-2]) % 17
        a[-2:0:-2, 0] = a[-2:0:-2, 1]


@case
def stencil_loop_that_stops_early(a, row):
    for step in range(100):
        a[1:-1] = (a[2:] + a[:-2]) % 17
        if step > row:
            break
        a[row, step] = -1


@case
def rolled_row_in_a_loop(a, row):
    for _ in range(row * 10):
        a[row] = np.roll(a[row], 1) + 1


@case
def loop_of_no_steps(a, row):
    for _ in range(row - 2):
        a[...] = np.roll(a, 1) + 1


@case
def assigned_mask(a, row):
    a[MASK] = 7


@case
def two_masks(a, row):
    a[MASK] += 7
    a[MASK & (a > 50)] = 0
    return a.sum()


@case
def mask_of_a_view(a, row):
    a[::-1, 1:].T[MASK[::-1, 1:].T] = -1


@case
def mask_in_a_loop(a, row):
    for i in range(row * 10):
        a[MASK] += i


@case
def mask_of_a_chosen_row(a, row):
    for i in range(row * 4):
        a[i][MASK[i]] = 3


@case
def mask_of_a_few_elements(a, row):
    for i in range(row * 4):
        a[i, :8][MASK[i, :8]] = 3


@case
def mask_of_part_of_a_chosen_row(a, row):
    for i in range(row * 4):
        np.copyto(a[i, 1:-1], i, where=MASK[i, 1:-1])
        a[i, 2:][MASK[i, 2:]] *= 2


@case
def mask_of_a_slice_of_any_length(a, row):
    for i in range(row * 4):
        a[i, i:][MASK[i, i:]] = 3


@case
def mask_with_a_chosen_row(a, row):
    for i in range(row * 4):
        a[i, MASK[i]] += 3


@case
def mask_of_a_chosen_column(a, row):
    for j in range(row * 10):
        a[MASK[:, j], j] = -1


@case
def mask_of_fixed_elements_in_a_loop(a, row):
    for i in range(row * 10):
        a[:, 5][MASK[:, 5]] += i


@case
def arrays_that_trade_places(a, row):
    b = a.copy()
    for _ in range(row * 10 + 1):
        b[1:-1] = (a[2:] + a[:-2]) % 17
        a, b = b, a


@case
def mask_of_one_row(a, row):
    a[row - 1][MASK[1]] = 3
    a[row, 0] = 1


@case
def old_value_wins_at_a_repeated_index(a, row):
    index = np.array([0, 0, 1]) * row
    a[row][index] = np.where(np.array([True, False, True]), -1, a[row][index])


@case
def copied_where(a, row):
    np.copyto(a, a * 2, where=MASK)


@case
def out_where(a, row):
    np.add(a, 1, out=a, where=MASK)


@case
def put_mask(a, row):
    np.putmask(a, MASK, np.arange(5.0))


@case
def put(a, row):
    np.put(a, row * COLUMNS + np.arange(30), -1)


@case
def flat_part_of_a_view(a, row):
    a[1:, :-1].flat[COLUMNS + 3 : COLUMNS + 9] = -1


@case
def branch_not_taken(a, row):
    if a[0, 0] < 0:
        a[0] = 1
        a[row + 2, 1] = 4
    if a[0, 1] < 0:
        a += 1


@case
def masked_lanes(a, row):
    for i in range(ROWS):
        for j in range(COLUMNS):
            if MASK[i, j]:
                a[i, j] += j


@case
def long_add_at(a, row):
    index = np.arange(400_000) % 7
    np.add.at(a, (index * 0 + row, index), 1)


@case
def failure_after_masked_writes(a, row):
    a[MASK] = 7
    return a[row + 100]


@case
def failure_in_a_stencil_loop(a, row):
    for step in range(row * 10):
        a[1:-1] = (a[2:] + a[:-2]) % 17 + MASK[step, 0]


@case
def failure_after_a_branch(a, row):
    if a[0, 0] >= 0:
        a[row] += 1
    return a[row + 100]


@case
def failure_in_lanes(a, row):
    for j in range(COLUMNS + row):
        if j % 3:
            a[row, j] += 1


LAYOUTS = {
    "plain": lambda rows: rows[:, :COLUMNS],
    "reversed": lambda rows: rows[::-1, ::-1],
    "stepped": lambda rows: rows[:, ::2],
    "swapped bytes": lambda rows: rows.view(rows.dtype.newbyteorder()),
}


def outcome(function, *arguments):
    with contextlib.suppress(IndexError):
        return function(*arguments)
    return IndexError


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_other_rows_are_never_stored(name, layout):
    pages = on_pages((ROWS, COLUMNS * (1 + (layout == "stepped"))))
    a = LAYOUTS[layout](pages)
    a[...] = np.random.default_rng(0).integers(0, 99, a.shape)
    expected = a.copy()
    wanted = outcome(CASES[name], expected, 2)
    with read_only_but(pages, a, a != expected):
        result = outcome(xp.jit(CASES[name], strict=layout != "swapped bytes"), a, 2)
    np.testing.assert_equal(result, wanted)
    assert_array_equal(a, expected)


@pytest.mark.parametrize("name", CASES)
def test_other_columns_of_fortran_order_are_never_stored(name):
    """Its rows are the columns of the argument."""
    pages = on_pages((ROWS, COLUMNS))
    pages[...] = np.random.default_rng(0).integers(0, 99, pages.shape)
    expected = pages.copy()

    def function(transposed, row):
        return CASES[name](transposed.T, row)

    wanted = outcome(function, expected.T, 2)
    with read_only_but(pages, pages, pages != expected):
        result = outcome(xp.jit(function, strict=True), pages.T, 2)
    np.testing.assert_equal(result, wanted)
    assert_array_equal(pages, expected)


@pytest.mark.parametrize("has_mask", [False, True])
def test_a_pause_shows_only_the_written_elements(has_mask, monkeypatch):
    def relax(a, steps):
        for _ in range(steps):
            a[1:-1] = (a[2:] + a[:-2]) * 0.5
            if has_mask:
                a[MASK] = 1

    published, publish = [], Publisher.publish
    monkeypatch.setattr(Publisher, "publish", lambda *x: published.append(1) or publish(*x))
    monkeypatch.setattr(attended, "_SECONDS_BETWEEN_PAUSES", 0)
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    a = on_pages((ROWS, COLUMNS))
    a[0] = 7
    relax(expected := a.copy(), 5000)
    with read_only_but(a, a, a != expected):
        xp.jit(relax, strict=True)(a, 5000)
    assert published
    assert_array_equal(a, expected)


def tiny_loop(a, count):
    for i in range(count):
        a[:2] = a[1::-1] + i


def tiny_mask(a, count):
    for i in range(count):
        a[a < 100] += i


def tiny_branch(a, count):
    for i in range(count):
        a[0] += i
        if a[1] < 0:
            a *= 2


@pytest.mark.parametrize("dtype", [float, np.int16, np.float32])
@pytest.mark.parametrize("function", [tiny_loop, tiny_mask, tiny_branch])
def test_an_array_in_registers_is_not_stored_whole(function, dtype):
    pages = on_pages(2 * mmap.PAGESIZE // np.dtype(dtype).itemsize, dtype)
    a = pages[len(pages) // 2 - 2 :][:4]
    a[...] = 1, 2, 300, 400
    function(expected := a.copy(), 5)
    with read_only_but(pages, a, a != expected):
        xp.jit(function, strict=True)(a, 5)
    assert_array_equal(a, expected)


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-1, ::2], np.s_[3:, ::-3]])
@pytest.mark.parametrize("order", "CF")
def test_a_loop_writes_any_strides_in_place(order, view):
    def fill(a):
        for i in range(len(a)):
            a[i, :20] += 1
            for j in range(a.shape[1]):
                a[i, j] += i * j

    def scaled(a):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                a[i, j] = a[i, j] * 2 + j

    for function in (fill, scaled):
        whole, expected = (np.ones((400, 600), order=order) for _ in range(2))
        jitted = xp.jit(function, strict=True)
        jitted(whole[view])
        function(expected[view])
        assert_array_equal(whole, expected)
        assert jitted.explain(whole[view])._plan.kept_arguments


def marked(index):
    table = np.zeros(5_000_000)
    table[index] = 1
    return table


def marked_in_a_loop(index):
    table = np.zeros(5_000_000)
    table[:40] = 3
    for i in index:
        table[i] += 1
    return table


def counted_in_a_loop(index):
    table = np.zeros(5_000_000)
    for i in index:
        table[i] += 1
    return table


@pytest.mark.parametrize("is_returned", [True, False])
@pytest.mark.parametrize("make", [marked, marked_in_a_loop, counted_in_a_loop])
def test_large_zeros_are_not_filled(make, is_returned):
    def function(index):
        return make(index) if is_returned else make(index)[index + 1]

    jitted = xp.jit(function, strict=True)
    for index in (np.arange(0, 300, 3), np.arange(100)):
        assert_array_equal(jitted(index), function(index))
    plan = jitted.explain(index)._plan
    plans = (
        [step.plan for step in plan.body if hasattr(step, "plan")] if make is not marked else [plan]
    )
    assert all(getattr(step, "work", 0) < 100_000 for each in plans for step in each.steps)

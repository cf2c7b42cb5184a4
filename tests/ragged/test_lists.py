"""Lists whose length depends on values."""

import numpy as np
import pytest

import lazyarr
from tests.ragged.compare import assert_same


def numbers(x):
    positions, values = [-1], []
    for i in range(len(x)):
        if x[i] > 0:
            positions.append(i)
            values.append(x[i])
    return positions, values, len(values), positions[-1]


def pairs(x):
    found = []
    for i in range(1, len(x)):
        if x[i] > x[i - 1]:
            found.append((i, float(x[i])))
    return found, np.array(found)


def rows(x):
    state, history = np.zeros(2), []
    while state[0] < 5:
        state += np.abs(x[:2]) + 0.1
        history.append(state.copy())
    return history, np.array(history)


def statistics(x):
    kept = []
    for value in x:
        if value < 1:
            kept.append(value)
    return sum(kept), np.mean(kept), np.array(kept) * 2, max(kept)


def stack(x):
    rising = []
    for value in x:
        while len(rising) > 0 and rising[-1] > value:
            rising.pop()
        rising.append(value)
    return rising


def outgrows_its_room(x):
    out, left = [], 5000 + int(x[0])
    while left > 0:
        out.append(left)
        left -= 1
    return out


@pytest.mark.parametrize("function", [numbers, pairs, rows, statistics, stack, outgrows_its_room])
def test_list_is_pythons(function):
    compiled = lazyarr.jit(function, strict=True)
    for seed in range(3):
        x = np.random.default_rng(seed).normal(size=40)
        assert_same(compiled(x), function(x))


def test_array_of_an_empty_list_is_numpys():
    x = -np.arange(40.0)
    assert_same(lazyarr.jit(pairs)(x), pairs(x))


def test_appended_array_sees_later_writes():
    def history(x):
        state, seen = np.zeros(2), []
        while state[0] < x[0]:
            state += 1
            seen.append(state)
        return np.array(seen)

    x = np.array([30.0])
    assert_same(lazyarr.jit(history)(x), history(x))


@pytest.mark.parametrize("steps", [0, 1, 7, 8, 9])
@pytest.mark.parametrize("period", [1, 3])
def test_a_kept_array_is_the_listed_one_only_if_it_was_appended(steps, period):
    def plain(x, steps, period, history):
        for step in range(steps):
            x = x * 0.5 + 1
            history.append(x)
            if step % period == 2:
                x = x * 1
        return x

    compiled = lazyarr.jit(plain, strict=True)
    outcomes = []
    for function in (compiled, plain):
        start, history = np.arange(3.0), []
        end = function(start, np.int64(steps), np.int64(period), history)
        outcomes.append((end, history, [end is x for x in (start, *history)]))
    assert_same(*outcomes)


def chain_of_stays(x, log):
    state = x * 1
    for value in x:
        if value > 0:
            state = state + value
        log.append(state)


def one_for_all(x, log):
    same = x * 1
    for _ in range(int(x[0])):
        log.append(same)


def twice(x, log):
    for i in range(int(x[0])):
        new = x * i
        log.append(new)
        log.append(new)


def last_again(x, log):
    state = x * 1
    for _ in range(int(x[0])):
        state = state + 1
        log.append(state)
    log.append(state)


def twice_after_the_loop(x, log):
    for i in range(int(x[0])):
        log.append(x * i)
    new = x * 3
    log.extend([new, new])


def closed_path(x, log):
    path = []
    for i in range(int(x[0])):
        path.append(x * i)
    path.append(path[0])
    return path


def copied_by_index(x, log):
    path = []
    for i in range(int(x[0])):
        path.append(x * i)
    path[1] = path[0]
    return path


REPEATING = [chain_of_stays, one_for_all, twice, last_again, twice_after_the_loop]


@pytest.mark.parametrize("plain", [*REPEATING, closed_path, copied_by_index])
def test_items_that_are_one_array_stay_so(plain):
    x, logs = np.tile([200.0, -1, -1, 2], 50), ([], [])
    for function, log in zip((lazyarr.jit(plain), plain), logs):
        log += function(x, log) or []
        for item in log:
            item += 1
    assert_same(*logs)


def test_a_loop_may_append_a_view_of_its_own_array():
    def tails(z):
        rows = []
        while z[0] < 50:
            z = z * 2 + 1
            rows.append((z + 1)[1:])
        return np.array(rows)

    assert np.array_equal(lazyarr.jit(tails, strict=True)(np.ones(3)), tails(np.ones(3)))

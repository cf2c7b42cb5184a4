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
    compiled = lazyarr.jit(function, strict=True, exact=True)
    for seed in range(3):
        x = np.random.default_rng(seed).normal(size=40)
        assert_same(compiled(x), function(x))


def test_array_of_an_empty_list_is_numpys():
    x = -np.arange(40.0)
    assert_same(lazyarr.jit(pairs, exact=True)(x), pairs(x))


def test_appended_array_sees_later_writes():
    def history(x):
        state, seen = np.zeros(2), []
        while state[0] < x[0]:
            state += 1
            seen.append(state)
        return np.array(seen)

    x = np.array([30.0])
    assert_same(lazyarr.jit(history, exact=True)(x), history(x))

"""Loops that take vectors only for as long as a check at run time allows, against plain Python."""

import numpy as np
import pytest

import lazyarr as xp
from lazyarr.cpu.host import host
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.ragged.compare import assert_same

packs = host().vector_bytes == 64


@pytest.fixture(autouse=True)
def compiling():
    with xp.config(backend="numba", debug=True):
        yield


def check(compiled, function, *inputs):
    for side in SIDES:
        ours, theirs = ([x.copy() for x in inputs] for _ in range(2))
        with guard_pages(side):
            found = oracle.outcome(compiled, *ours)
        expected = oracle.outcome(function, *theirs)
        oracle.assert_same_ending(found, expected)
        assert expected.error or found.result == expected.result
        assert_same(ours, theirs, 0)


def has_lanes(compiled, *inputs):
    lines = str(compiled.explain(*inputs)).splitlines()
    return any("for v" in line and "lanes" in line for line in lines)


def upwards(x, w, start):
    for i in range(len(w)):
        for c in range(start, len(x)):
            x[c] = max(x[c], x[c - w[i]] + 3)


def downwards(x, w, start):
    for i in range(len(w)):
        for c in range(len(x) - 1, start, -1):
            x[c] = max(x[c], x[c - w[i]] + 3)


def pushed(x, w, start):
    for i in range(len(w)):
        for c in range(start, len(x) - 70):
            if x[c] > 20:
                x[c + w[i]] += x[c] & 7
            x[c] ^= c


@pytest.mark.parametrize("function", [upwards, downwards, pushed])
def test_steps_that_meet_at_a_distance_that_only_the_run_knows(function):
    compiled, rng = xp.jit(function, strict=True), np.random.default_rng(0)
    x = rng.integers(0, 50, 200)
    for gap in [-40, -9, -1, 0, 1, 2, 7, 8, 15, 16, 17, 31, 32, 33, 69, 230]:
        for start in np.array([-20, 0, 70]):
            check(compiled, function, x, np.array([5, gap]), start)
    assert has_lanes(compiled, x, np.array([5, 5]), start)


def with_a_branch(x, keep, out, n):
    for i in range(len(x)):
        if keep[i]:
            out[n] = x[i]
            n += 1
    return n


def with_no_branch(x, keep, out, n):
    for i in range(len(x)):
        step = int(keep[i])
        out[n] = x[i]
        n += step
    return n


def failing_later(x, keep, out, n):
    for i in range(len(x)):
        if keep[i]:
            out[n] = x[i]
            n += 1
        if keep[i + 20]:
            x[i] = 1
    return n


def reading_the_place(x, keep, out, n):
    for i in range(len(x)):
        if keep[i]:
            out[n] = x[i] + out[n - 1]
            n += 1
    return n


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        *((with_a_branch, dtype) for dtype in ["?", "i1", "f4", "c8", "c16"]),
        *((f, "f8") for f in [with_a_branch, with_no_branch, failing_later, reading_the_place]),
    ],
)
def test_filling_an_array_from_the_front(function, dtype):
    compiled, rng = xp.jit(function, strict=True), np.random.default_rng(0)
    x = rng.integers(-2, 3, 150) + 1j * rng.integers(-2, 3, 150)
    x = (x if dtype[0] == "c" else x.real).astype(dtype)
    for share in [0, 0.1, 0.6, 1]:
        keep = rng.random(150) < share
        for room in [160, 90]:
            for start in np.array([0, -30, 88]):
                check(compiled, function, x, keep, np.ones(room, dtype), start)
    is_packed = packs and function is not reading_the_place
    assert has_lanes(compiled, x, keep, np.ones(90, dtype), start) == is_packed


def test_complex_elements_side_by_side():
    def function(z, out):
        for i in range(1, len(z)):
            if z[i].real > 0:
                out[i] = z[i - 1] + z[i]
            z[i - 1] = -z[i]

    compiled, rng = xp.jit(function, strict=True), np.random.default_rng(0)
    for dtype in (np.complex64, np.complex128):
        z, out = (rng.normal(size=(2, 99)) + 1j * rng.normal(size=(2, 99))).astype(dtype)
        check(compiled, function, z, out)
        check(compiled, function, z[1:], out[:-1])


def best_split(table, cost):
    for span in range(2, len(table)):
        for i in range(len(table) - span):
            for k in range(i + 1, i + span):
                table[i, i + span] = max(table[i, i + span], table[i, k] + table[k, i + span] - 7)
            table[i, 0] -= cost[span]


def reads_its_own_total(table, cost):
    for i in range(len(table)):
        for k in range(i + 3):
            table[i, 5] += table[i, k % 9] & 3


def keeps_each_total(table, cost):
    for i in range(len(table)):
        for k in range(i - 2):
            table[i, 5] = cost[k % 30] = table[i, 5] // 2 + k


@pytest.mark.parametrize("function", [best_split, reads_its_own_total, keeps_each_total])
def test_an_element_that_every_step_updates(function):
    compiled, table = xp.jit(function, strict=True), np.arange(3600).reshape(60, 60) * 37 % 11
    for cost in (np.arange(60), np.arange(40)):
        check(compiled, function, table, cost)
    assert function is not best_split or has_lanes(compiled, table, cost)


def test_only_the_last_write_of_a_step_reaches_the_next():
    def function(x):
        for i in range(1, len(x) - 1):
            x[i] += x[i - 1]
            x[i - 1] = 2
            x[i] = x[i] / 3 + x[i - 1]

    check(xp.jit(function, strict=True), function, np.arange(50.0))

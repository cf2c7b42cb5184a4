"""A long loop of a little elementwise work on large arrays takes its steps a group at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.routine import steps
from lazyarr.runtime import compile as compiling

pytestmark = pytest.mark.usefixtures("compiled")
X = np.linspace(-1, 1, 40_000)


def horner(x, weights, count):
    y, i = np.zeros_like(x), -1
    for i in range(count):
        y = y * x + weights[i]
    return y, i


@pytest.mark.parametrize("count", [128, 129, 135, 400, *map(np.int64, [-3, 0, 7, 8, 133])])
def test_any_count_gives_pythons_result(count):
    weights = np.random.default_rng(0).random(400)
    found, last = xp.jit(horner, strict=True)(X, weights, count)
    expected, position = horner(X, weights, count)
    assert_array_equal(found, expected)
    assert last == position


def test_a_group_is_one_pass(monkeypatch):
    made, original = [], compiling.routine_for
    monkeypatch.setattr(compiling, "routine_for", lambda x: made.append(original(x)) or made[-1])
    xp.jit(horner, strict=True).explain(X, np.ones(400), 400)
    (loop,) = (step for step in made[-1].body if isinstance(step, steps.Loop))
    (kernels,) = (step for step in loop.body if isinstance(step, steps.Kernels))
    assert made[-1].ranges.bounds(loop.count) == (50, 50)
    assert len(kernels.plan.steps) == 1


def test_a_failure_within_a_group_keeps_the_steps_before_it():
    def add_up(total, weights, positions):
        for i in positions:
            total += weights[i]

    positions, weights = np.arange(300) % 5, np.arange(5.0)
    positions[203] = 9
    total = np.zeros_like(X)
    with pytest.raises(IndexError):
        xp.jit(add_up)(total, weights, positions)
    assert_array_equal(total, weights[positions[:203]].sum())


def test_gradient():
    def loss(weights):
        return horner(X, weights, 131)[0].sum()

    slope = xp.jit(xp.grad(loss), strict=True)(np.ones(131))
    assert_allclose(slope, [np.sum(X**power) for power in range(130, -1, -1)], atol=1e-7)

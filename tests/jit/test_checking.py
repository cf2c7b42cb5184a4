"""`config(check=True)` finds a miscompiled trace, and repeats no effect."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import lazyarr as xp
from lazyarr.jitting import checking
from lazyarr.runtime.executable import Executable


@pytest.fixture(autouse=True)
def compared(monkeypatch):
    """What each comparison has compared."""
    states, differences = [], checking.Check._differences

    def noting(check, found, compiled, moved):
        states.extend([found] * (not moved))
        return differences(check, found, compiled, moved)

    monkeypatch.setattr(checking.Check, "_differences", noting)
    with xp.config(check=True):
        yield states


def miscompile(monkeypatch, spoil):
    observed = Executable.observed

    def spoilt(executable, observer, arrays):
        results = observed(executable, observer, arrays)
        spoil(results)
        return results

    monkeypatch.setattr(Executable, "observed", spoilt)


def step(model, x):
    x[1:] += 0.5 * model.rng.random(len(x) - 1)
    model.time += 0.25
    model.log.append(x.max())
    model.seen["mean"] = x.mean()
    return x * 2


def new_model():
    return types.SimpleNamespace(rng=np.random.default_rng(0), time=0.0, log=[], seen={"mean": 0})


def test_runs_1_2_4_and_8_are_compared_and_no_effect_shows_twice(compared):
    jitted, states = xp.jit(step, strict=True), []
    for function in step, jitted:
        model, x = new_model(), np.zeros(50)
        for _ in range(3):  # until its types have settled
            step(model, x)
        for _ in range(10):
            result = function(model, x)
        states.append([*result, *x, model.time, *model.log, model.seen["mean"], model.rng.random()])
    assert_allclose(*states)
    assert 4 <= len(compared) <= 5


@pytest.mark.parametrize(
    ("function", "place"),
    [
        (lambda model, x: x * 2, r"result\[0\]"),
        (lambda model, x: np.multiply(x, 2, out=x) is None, r"x\[0\]"),
        (lambda model, x: setattr(model, "total", x + 1), r"model\.total\[0\]"),
        (lambda model, x: model.log.append(x + 1), r"model\.log\[0\]\[0\]"),
    ],
)
def test_a_difference_is_named(monkeypatch, function, place):
    def spoil(results):
        next(x for x in results if x.shape == (9,))[0] += 1e-6

    miscompile(monkeypatch, spoil)
    with pytest.raises(
        AssertionError, match=rf"test_checking\.py:\d+.*differs from Python: {place}"
    ):
        xp.jit(function, strict=True)(new_model(), np.ones(9))


def test_chaos_is_no_difference(compared):
    def orbit(x):
        for _ in range(200):
            x = 3.9 * np.sin(x) * (1 - x) * np.exp(0.1 * x * x)
        return x

    x = np.linspace(0.1, 0.9, 64)
    assert_equal(xp.jit(orbit, strict=True)(x), orbit(x))
    assert len(compared) == 1


def kicked(x):
    for _ in range(500):
        x = 4 * np.exp(np.cos(3 * x + np.arange(50)))
    return x


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (kicked, np.zeros(50)),
        (lambda x: (x - x.mean()).sum(), np.random.default_rng(0).random(100_000)),
        (lambda x: (x - x.mean()).sum(), np.arange(100_003) ** 2 % 1001),
        (lambda x: float(np.exp(x).sum()), np.random.default_rng(0).random(10_000).astype("f4")),
        (lambda x: np.exp(x.astype("f4") / 255) * np.float64(2), np.arange(256).astype("u1")),
    ],
)
def test_rounding_that_no_input_reaches_is_no_difference(compared, function, x):
    assert_equal(xp.jit(function, strict=True)(x), function(x))
    assert len(compared) == 1


def test_a_difference_beside_uninitialised_elements_is_found(monkeypatch):
    def beside(x):
        out = np.empty(8)
        out[1:] = x[2:]
        return x * 2, out

    miscompile(monkeypatch, lambda results: next(x for x in results if x.size == 9).put(0, 3.0))
    with pytest.raises(AssertionError, match=r"result\[0\]\[0\] is 3"):
        xp.jit(beside, strict=True)(np.ones(9))


def test_uninitialised_elements_are_no_difference(monkeypatch, compared):
    def half_filled(x):
        out = np.empty(9)
        out[5:] = x[5:]
        return out

    miscompile(monkeypatch, lambda results: results[0].put(0, 12345.0))
    assert_equal(xp.jit(half_filled, strict=True)(np.ones(9))[5:], 1)
    assert len(compared) == 1


def test_generators_of_its_own_are_no_difference(compared):
    seeded = xp.jit(lambda x: x + np.random.default_rng(3).random(4), strict=True)
    assert_equal(seeded(np.zeros(4)), np.random.default_rng(3).random(4))
    fresh = xp.jit(lambda x: x + np.random.default_rng().random(4), strict=True)
    assert fresh(np.zeros(4)).max() < 1
    assert len(compared) == 1


def test_an_exception_is_pythons_and_comes_once():
    def failing(log, x, i):
        log.append(1)
        return x[i]

    log = []
    with pytest.raises(IndexError):
        xp.jit(failing)(log, np.ones(3), np.int64(7))
    assert log == [1]


def counted(x, steps):
    total = 0.0
    for i in range(steps):
        x[i % 7] = 0.5 * x[(i + 3) % 7] + np.sin(i)
        total += x[0]
    return total, i


def open_ended(x, steps):
    total, i = 0.0, 0
    while i < steps:
        x[i % 7] = 0.5 * x[(i + 3) % 7] + np.sin(i)
        total += x[0]
        i += 1
    return total, i


@pytest.mark.parametrize("function", [counted, open_ended])
def test_a_long_loop_is_compared_in_single_steps(compared, function):
    with xp.config(check=False):
        expected = xp.jit(function, strict=True)(np.ones(7), 5_000_000)
    assert_allclose(xp.jit(function)(np.ones(7), 5_000_000), expected)
    assert 4 <= len(compared) <= 8


def test_an_error_of_constants_is_warned_of_once():
    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        xp.jit(lambda x: x + np.divide(1, 0.0), strict=True)(np.ones(3))
    assert len(caught) == 1

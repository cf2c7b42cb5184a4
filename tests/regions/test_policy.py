"""What is compiled, and when. It follows from counts, so these tests need no clock."""

import warnings

import numpy as np
import pytest

import lazyarr
from lazyarr.jitting.compiled import Compiled
from lazyarr.jitting.regions import findings, policy, sites


@pytest.fixture
def counted(monkeypatch):
    """Returns a list that grows at each call of a method."""

    def counted(owner, name):
        calls, method = [], getattr(owner, name)

        def counting(*args, **kwargs):
            calls.append(None)
            return method(*args, **kwargs)

        monkeypatch.setattr(owner, name, counting)
        return calls

    return counted


MIDDLE = """
    def f(x):
        y = np.exp(-x * x) * (x + 1) - np.sin(x)
        repr(y[0])
        return np.sqrt(y * y + 1) * np.cos(y) + x
"""


def test_large_work_is_compiled_on_both_sides_of_a_plain_line(load, ran):
    f, x = load(MIDDLE).f, np.linspace(0, 1, 1_000_000)
    jitted = lazyarr.jit(f)
    jitted(x)
    np.testing.assert_allclose(jitted(x), f(x))
    assert ran[-2:] == [(2, 2), (4, 4)]


def test_a_function_that_is_defined_again_is_compiled_again(load, ran):
    for _ in range(2):
        ran.clear()
        jitted = lazyarr.jit(load(MIDDLE).f)
        for _ in range(3):
            jitted(np.ones(1_000_000))
        assert ran[-2:] == [(2, 2), (4, 4)]


def test_a_call_with_swapped_bytes_does_not_keep_others_plain(load, ran):
    f, x = load(MIDDLE).f, np.linspace(0, 1, 1_000_000)
    jitted = lazyarr.jit(f)
    for data in [x.astype(x.dtype.newbyteorder())] * 2 + [x] * 8:
        np.testing.assert_allclose(jitted(data), f(x))
    assert ran[-2:] == [(2, 2), (4, 4)]


def test_small_work_stays_plain_and_is_seldom_watched(load, ran, counted):
    jitted, attempts = lazyarr.jit(load(MIDDLE).f), counted(sites.StatementSite, "attempt")
    for _ in range(3000):
        jitted(np.ones(4))
    assert not ran
    assert len(attempts) < 300


def test_a_loop_with_nothing_to_compile_runs_as_it_was_written(load, counted):
    module = load("""
        def f(words):
            counts = {}
            print(len(words))
            for word in words:
                counts[word.upper()] = counts.get(word.upper(), 0) + 1
            return counts
    """)
    steps, captures = counted(sites.RunningLoop, "step"), counted(Compiled, "capture")
    assert lazyarr.jit(module.f)(["a", "b"] * 100_000) == {"A": 100_000, "B": 100_000}
    assert len(steps) < 1000
    assert not captures


@pytest.mark.parametrize("middle", ["", "repr(x[0])"])
def test_ever_new_lengths_get_few_traces(middle, load, counted):
    f = load(f"def f(x):\n    y = x * 2 + 1\n    {middle}\n    return y.sum()").f
    captures, looks = counted(Compiled, "capture"), counted(sites.StatementSite, "_look")
    jitted = lazyarr.jit(f)
    with warnings.catch_warnings(action="ignore"):
        assert all(jitted(np.ones(n)) == 3 * n for n in range(1, 5001))
    assert len(captures) <= 20
    assert len(looks) < 200


def test_a_late_shape_is_compiled_once_it_repays(load, counted):
    f = load("def f(x):\n    return np.exp(x) * 2 + len(str(len(x)))").f
    jitted = lazyarr.jit(f)
    with warnings.catch_warnings(action="ignore"):
        for n in range(1, 40):
            jitted(np.ones(n))
    captures, x = counted(Compiled, "capture"), np.ones(50_000)
    jitted(x)
    assert not captures
    with warnings.catch_warnings(action="ignore"):
        for _ in range(1500):
            jitted(x)
    assert len(captures) == 1


def test_strict_always_compiles(load, counted):
    jitted = lazyarr.jit(load("def f(x):\n    return x + len(str(len(x)))").f, strict=True)
    captures = counted(Compiled, "capture")
    with warnings.catch_warnings(action="ignore"):
        for n in range(1, 26):
            jitted(np.ones(n))
    assert len(captures) == 25


def test_library_calls_stay_plain(load, ran):
    module = load("""
        def f(a):
            for i in range(20):
                b = np.sort(np.sort(a).T)
                print(i)
            return b
    """)
    jitted = lazyarr.jit(module.f)
    for _ in range(3):
        jitted(np.ones((128, 128)))
    assert not ran


@pytest.mark.parametrize(("steps", "expected"), [(50, []), (40_000, [(3, 6)] * 4)])
def test_a_loop_is_compiled_at_once_if_it_is_long(steps, expected, load, ran, counted):
    module = load("""
        def main(steps):
            u = np.arange(50.0)
            for n in range(steps):
                u[1:] = 0.5 * (u[1:] + u[:-1]) + 0.01 * np.cos(u[1:])
                if n % 10_000 == 0:
                    print(n, u[0])
    """)
    captures = counted(Compiled, "capture")
    lazyarr.jit(module.main)(steps)
    assert ran == expected
    assert len(captures) == bool(expected)


def test_a_step_counter_is_not_baked_into_a_trace(load, ran, counted):
    module = load("""
        def f(u, until):
            step, columns = 1, []
            print(until)
            while step < until:
                u = u + 0.1 * (np.roll(u, 1, 0) - u)
                step += 1
                if step % 1000 == 0:
                    columns.append(u[:, 7])
                if step % 500 == 0:
                    repr(u[0, 0])
            return u, columns
    """)
    captures, u = counted(Compiled, "capture"), np.eye(100)
    np.testing.assert_allclose(lazyarr.jit(module.f)(u, 6000)[1], module.f(u, 6000)[1])
    assert set(ran) == {(4, 10)} and len(ran) < 20
    assert len(captures) <= 3


def test_work_that_an_early_return_skips_is_not_counted(load, counted):
    module = load("""
        def is_clear(walls, x):
            for wall in walls:
                if x < 0.9:
                    return True
                repr(np.hypot(wall - x, wall + x))
        def f(walls):
            print(len(walls))
            for _ in range(50_000):
                is_clear(walls, 0.5)
    """)
    captures, steps = counted(Compiled, "capture"), counted(sites.RunningLoop, "step")
    lazyarr.jit(module.f)(list(np.ones((12, 20_000))))
    assert not captures
    assert len(steps) < 1000


def test_the_account_ends_captures_that_come_to_nothing(load, counted, monkeypatch):
    monkeypatch.setattr(policy, "PER_STATEMENT", 40_000_000)
    lines = "".join(f"        repr((x * {k} + 1)[0])\n" for k in range(30))
    module = load(f"def f(x):\n    print(0)\n    for _ in range(200):\n{lines}")
    captures = counted(Compiled, "capture")
    lazyarr.jit(module.f)(np.ones(20_000))
    assert 0 < len(captures) < 5
    assert policy.OUT_OF_BUDGET in findings.reasons.values()


def test_a_plain_recursion_gets_no_trace_for_each_level(load, counted):
    module = load("""
        import lazyarr
        @lazyarr.jit
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
    """)
    captures = counted(Compiled, "capture")
    assert module.fib(20) == 6765
    assert len(captures) <= 3

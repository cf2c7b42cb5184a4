"""Loops whose steps only look independent, and loops whose steps are: vectors and threads must
give the bits of plain Python."""

import functools
import random
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.cpu.routine import control
from lazyarr.routine import parallel
from tests import loop_runs, oracle
from tests.ragged.compare import assert_same
from tests.seeds import SALT, seeds, sized
from tests.sources import execute

SIDE = 37


@pytest.fixture(autouse=True)
def eager_threads(monkeypatch):
    for module in (parallel, control):
        monkeypatch.setattr(module, "REPAYS_THREADS", 4)
    monkeypatch.setattr("lazyarr.routine.work.is_brief", lambda routine: False)
    with xp.config(backend="numba", debug=True, threads=2):
        yield


@functools.cache
def _data():
    rng = np.random.default_rng(0)
    vectors, matrices = rng.normal(size=(2, 3 * SIDE)), rng.normal(size=(2, SIDE, SIDE))
    return *vectors, *matrices, rng.integers(0, SIDE, 3 * SIDE)


def inputs():
    return [x.copy() for x in _data()]


def check(source, *numbers):
    function = execute(source, np=np)["f"]
    compiled = xp.jit(function, strict=True)
    ours, theirs = ([*inputs(), *map(np.int64, numbers)] for _ in range(2))
    with oracle.showing(source):
        found, expected = oracle.outcome(compiled, *ours), oracle.outcome(function, *theirs)
        oracle.assert_same_ending(found, expected)
        assert expected.error in (None, IndexError)
        assert expected.error or found.result == expected.result
        assert_same(ours, theirs, 0)
    return compiled


INDICES = [*["{}"] * 3, "{} + 1", "{} - 1", "{} - 3", "{} + k", "{} // 2", "p[{}]", "-{}", "k", "2"]
ELEMENTS = [
    ["x[{}]", "y[{}]"],
    ["x[2 * ({})]", "y[2 * ({})]"],
    ["a[{}, {}]", "b[{}, {}]"],
    ["x[1:][{}]", "x[::-1][{}]", "a.reshape(-1)[{}]", "a[3][{}]", "a[:, 2][{}]"],
    ["a.T[{}, {}]", "a[1:, 1:][{}, {}]", "a[::-1][{}, {}]"],
]
SCALARS = ["t = {}", "t += {}", "n += int({} > 0)", "t = max(t, abs({}))", "t -= 1 / (1 + abs({}))"]
BOUNDS = ["33", "3, 35", "-5, 20", "33, 2, -1", "k, 34", "0, 34, 2", "k + 30"]


def block(rng, counters, depth, most):
    def index():
        form = rng.choice(INDICES) if rng.random() < 0.85 else "{} - {}"
        return form.format(*rng.choices(counters, k=2))

    def element():
        return rng.choice(rng.choice(ELEMENTS)).format(index(), index())

    def value():
        number = rng.choice([*counters, "t", "1.0", "m.gain"])
        return rng.choice(["{0} * 0.5 + {1}", "{0} - {2}", "abs({0})"]).format(
            element(), element(), number
        )

    def inside(counters):
        return [textwrap.indent(line, "    ") for line in block(rng, counters, depth - 1, most)]

    lines = []
    for _ in range(rng.choice(most)):
        kind = rng.choice(["write"] * 3 + ["scalar"] + ["if", "for", "while"] * (depth > 0))
        if kind == "write":
            lines.append(f"{element()} {rng.choice(['=', '+='])} {value()}")
        elif kind == "scalar":
            lines.append(rng.choice(SCALARS).format(value()))
        elif kind == "if":
            lines += [f"if {value()} > 0:", *inside(counters)]
            lines += rng.choice([[], [], ["    continue"], ["    break"]])
        elif kind == "while":
            lines += [f"t = abs({element()}) % 7", "while t > 0.5:", "    t = t * 0.6"]
        else:
            inner = "ijl"[len(counters)]
            bounds = ["3", "1, 30", counters[-1], f"{counters[-1]}, 33", f"p[{counters[-1]}]", "k"]
            lines += [f"for {inner} in range({rng.choice(bounds)}):", *inside([*counters, inner])]
    return lines


@seeds(0.4)
def test_random_loops_agree_with_python(seed):
    rng = random.Random(f"loops {seed}{SALT}")
    body = block(rng, ["i"], *sized(rng, (1, [1, 1, 1, 2]), (2, [1, 2])))
    header, k = f"for i in range({rng.choice(BOUNDS)}):", np.int64(rng.randint(-2, 3))
    start = "t, n = np.float64(0), 0"
    source = loop_runs.source_of(rng, "x, y, a, b, p, k", start, header, body, "t + n")
    exactly = functools.partial(assert_same, tolerance=1e-14 * ("risk[" in source))
    loop_runs.compare(rng, source, lambda: [*inputs(), k], exactly)


CASES = {
    "x[i] = y[i] * 2 + y[i + 1]": (True, True),
    "x[i + k] = x[i + k] * y[i]": (True, True),
    "x[i] = x[i + 1] + x[i]": (True, False),
    "n += int(y[i] > 0)": (True, True),
    "if y[i] > 0: n -= 3": (True, True),
    "t = max(t, abs(y[i]))": (True, True),
    "t -= np.sqrt(abs(y[i])) / x[i]": (True, False),
    "x[i] = x[0] * y[i]": (True, True),
    "x[i] = x[50] * y[i]": (False, False),
    "if abs(y[i]) > t: t = abs(y[i]); n = i": (False, False),
    "if abs(y[i]) > t: t = abs(y[i]); n += 1": (False, False),
    "if y[i] > 1: n = 1": (True, True),
    "n += 1; x[i] = n": (False, False),
    "x[i] = x[i - 1] * 0.5": (False, False),
    "x[p[i]] += y[i]": (False, False),
    "x[i // 2] += y[i]": (False, False),
    "x[i] = x[i + k] + 1": (True, False),
    "x[i] = x[::-1][i] + 1": (False, False),
    "t += y[i]": (False, False),
    "x[i] = t; t = y[i]": (False, False),
}


@pytest.mark.parametrize("statement", CASES)
def test_only_independent_steps_run_side_by_side(statement):
    source = (
        "def f(x, y, a, b, p, k):\n    t, n = 0.0, 0\n"
        f"    for i in range(1, 100):\n        {statement}\n    return t + n\n"
    )
    text = str(check(source, 2).explain(*inputs(), np.int64(2)))
    assert (" lanes" in text, "shared among threads" in text) == CASES[statement]


FLAGS = {
    "if v < m: n = 1\nif m < v: m = v": False,
    "m += v\nif 700 < m: n = 1": False,
    "if m < v - 9: n = 1\nif m < v: m = v": False,
    "if m < v:\n    m = v\n    if i == 70: n = 1": False,
    "if m < v: m = v; n = 1": True,
    "if y[i] > 0:\n    if m < v: m = v; n = 1": True,
    "for j in range(30):\n    t = max(t, abs(y[i + j]))": True,
}


@pytest.mark.parametrize("statements", FLAGS)
def test_a_flag_may_only_tell_whether_a_maximum_grew(statements):
    source = (
        "def f(x, y, a, b, p, k):\n    t, n, m = 0.0, 0, k\n"
        "    for i in range(1, 75):\n        v = (k + i) & 63\n"
        f"{textwrap.indent(statements, ' ' * 8)}\n    return t + n + m\n"
    )
    text = str(check(source, 0).explain(*inputs(), np.int64(0)))
    assert (" lanes" in text or "shared among threads" in text) == FLAGS[statements]


def test_an_index_may_depend_on_a_number_that_a_kernel_makes():
    source = """def f(x, y, a, b, p, k):
        first = np.sum(x > 2.0) + 1
        z = x * first
        for i in range(k):
            y[i + first] = z[i] * 2
        return first
    """
    check(source, 90)


def test_a_drawn_position_differs_from_step_to_step():
    def tally(counts, rng):
        for _ in range(101):
            counts[rng.integers(50)] += 1
        return counts

    results = (
        f(np.zeros(50), np.random.default_rng(0)) for f in (tally, xp.jit(tally, strict=True))
    )
    assert_array_equal(*results)


def test_indices_whose_steps_cancel_are_still_checked():
    check(f"def f(x, y, a, b, p, k):\n    for i in range(k): a[i, 5 - {SIDE} * i] = x[i]\n", 30)


def test_threads_raise_the_error_of_the_earliest_step():
    def f(x, out):
        for i in range(len(out)):
            out[i] = x[i + 90_000] + 1 // (i // 50_000 - 1)

    compiled, x = xp.jit(f, strict=True), np.ones(100_000)
    for _ in range(20):
        with pytest.raises(IndexError):
            compiled(x, np.zeros(60_000))

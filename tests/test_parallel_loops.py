"""Loops whose steps only look independent, and loops whose steps are: vectors and threads must
give the bits of plain Python."""

import itertools
import linecache
import os
import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.cpu.routine import control
from lazyarr.routine import parallel

SIDE = 37
EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", 60))
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def eager_threads(monkeypatch):
    for module in (parallel, control):
        monkeypatch.setattr(module, "REPAYS_THREADS", 4)
    monkeypatch.setattr("lazyarr.routine.work.is_brief", lambda routine: False)
    with xp.config(backend="numba", debug=True, threads=2):
        yield


def define(source):
    name, namespace = f"<loop {next(_numbers)}>", {"np": np}
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["f"]


def inputs():
    rng = np.random.default_rng(0)
    vectors, matrices = rng.normal(size=(2, 3 * SIDE)), rng.normal(size=(2, SIDE, SIDE))
    return (*map(np.copy, vectors), *map(np.copy, matrices), rng.integers(0, SIDE, 3 * SIDE))


def outcome(function, *numbers):
    arrays = inputs()
    try:
        with np.errstate(all="ignore"):
            return function(*arrays, *numbers), *arrays
    except IndexError:
        return ("IndexError",)


def check(source, *numbers):
    function = define(source)
    compiled = xp.jit(function, strict=True)
    numbers = [np.int64(number) for number in numbers]
    for got, expected in zip(outcome(compiled, *numbers), outcome(function, *numbers), strict=True):
        assert_array_equal(got, expected, err_msg=source)
    return compiled


def indices(counters):
    counter = st.sampled_from(counters)
    forms = [
        "{}",
        "{}",
        "{}",
        "{} + 1",
        "{} - 1",
        "{} - 3",
        "{} + k",
        "{} // 2",
        "p[{}]",
        "-{}",
        "k",
        "2",
    ]
    simple = st.builds(str.format, st.sampled_from(forms), counter)
    return st.one_of(simple, simple, simple, st.builds("{} - {}".format, counter, counter))


def elements(counters):
    index = indices(counters)
    return st.one_of(
        st.builds("{}[{}]".format, st.sampled_from("xy"), index),
        st.builds("{}[2 * ({})]".format, st.sampled_from("xy"), index),
        st.builds("{}[{}, {}]".format, st.sampled_from("ab"), index, index),
        st.builds(
            "{}[{}]".format,
            st.sampled_from(["x[1:]", "x[::-1]", "a.reshape(-1)", "a[3]", "a[:, 2]"]),
            index,
        ),
        st.builds(
            "{}[{}, {}]".format, st.sampled_from(["a.T", "a[1:, 1:]", "a[::-1]"]), index, index
        ),
    )


@st.composite
def blocks(draw, counters, depth):
    element = elements(counters)
    value = st.one_of(
        st.builds("{} * 0.5 + {}".format, element, element),
        st.builds("{} - {}".format, element, st.sampled_from([*counters, "t", "1.0"])),
        st.builds("abs({})".format, element),
    )
    lines = []
    for _ in range(draw(st.integers(1, 2))):
        kind = draw(
            st.sampled_from(["write"] * 3 + ["scalar"] + ["if", "for", "while"] * (depth > 0))
        )
        if kind == "write":
            lines.append(f"{draw(element)} {draw(st.sampled_from(['=', '+=']))} {draw(value)}")
        elif kind == "scalar":
            lines.append(
                draw(
                    st.sampled_from(
                        [
                            "t = {}",
                            "t += {}",
                            "n += int({} > 0)",
                            "t = max(t, abs({}))",
                            "t -= 1 / (1 + abs({}))",
                        ]
                    )
                ).format(draw(value))
            )
        elif kind == "if":
            lines += [f"if {draw(value)} > 0:", draw(blocks(counters, depth - 1))]
            lines += draw(st.sampled_from([[], [], ["    continue"], ["    break"]]))
        elif kind == "while":
            lines += [f"t = abs({draw(element)}) % 7", "while t > 0.5:", "    t = t * 0.6"]
        else:
            inner = "ijl"[len(counters)]
            bounds = ["3", "1, 30", counters[-1], f"{counters[-1]}, 33", f"p[{counters[-1]}]", "k"]
            lines += [f"for {inner} in range({draw(st.sampled_from(bounds))}):"]
            lines.append(draw(blocks([*counters, inner], depth - 1)))
    return textwrap.indent("\n".join(lines), "    ")


@settings(max_examples=EXAMPLES)
@given(
    body=blocks(["i"], 2),
    bounds=st.sampled_from(["33", "3, 35", "-5, 20", "33, 2, -1", "k, 34", "0, 34, 2", "k + 30"]),
    k=st.integers(-2, 3),
)
def test_random_loops_agree_with_python(body, bounds, k):
    loop = textwrap.indent(f"for i in range({bounds}):\n{body}", "    ")
    check(f"def f(x, y, a, b, p, k):\n    t, n = np.float64(0), 0\n{loop}\n    return t + n\n", k)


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
    "x[i] = x[i + k] + 1": (False, False),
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

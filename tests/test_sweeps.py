"""Sweeps over columns, which a routine may take a row at a time, against plain Python."""

import random
import textwrap

import numpy as np
import pytest

import lazyarr as xp
from lazyarr.cpu.routine import control
from lazyarr.routine import parallel, sweeps
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.ragged.compare import assert_same
from tests.seeds import SALT, seeds
from tests.sources import execute

SIDE = 21


@pytest.fixture(autouse=True)
def eager_threads(monkeypatch):
    for module in (parallel, control):
        monkeypatch.setattr(module, "REPAYS_THREADS", 4)
    monkeypatch.setattr(sweeps, "_LEAST_ROWS", 17)
    with xp.config(backend="numba", debug=True, threads=2):
        yield


def inputs(order):
    rng = np.random.default_rng(0)
    planes = [np.array(x, order=order) for x in rng.normal(size=(2, SIDE, SIDE))]
    return [*planes, rng.normal(size=(SIDE, SIDE, 12)), rng.normal(size=SIDE)]


def is_by_rows(lines, bounds="2, 19", order="C", side=SIDES[0]):
    """Compare a loop with Python's, and return whether it was turned round."""
    body = textwrap.indent("\n".join(lines), " " * 8)
    head = "def f(a, b, c, v):\n    h = v * 2\n    g = v + 1"
    source = f"{head}\n    for j in range({bounds}):\n{body}\n    return h, g\n"
    function = execute(source, np=np)["f"]
    compiled, ours, theirs = xp.jit(function, strict=True), inputs(order), inputs(order)
    with oracle.showing(source):
        with guard_pages(side):
            found = oracle.outcome(compiled, *ours)
        expected = oracle.outcome(function, *theirs)
        oracle.assert_same_ending(found, expected)
        assert_same(ours, theirs, 0)
        if not expected.error:
            assert_same(found.result, expected.result, 0)
    return "sweep_by_rows" in str(compiled.explain(*ours))


@pytest.mark.parametrize(
    "lines",
    [
        ["a[:, j] = b[:, j] + 0.5 * a[:, j - 1] - a[:, j - 2] * v[j]"],
        ["a[1:-1, j] += b[j, 2:] * a[1:-1, j + 1]"],
        ["a[:, j] = b[:, j - 1] / 2", "b[:, j] = a[:, j] - a[:, j - 1]"],
        ["h, g = 0.5 * h + a[:, j] - g, h", "b[::-1, j] = h"],
        ["c[:3, :, j % 12] += c[:3, :, j // 2] * v"],
    ],
)
def test_rows_that_keep_to_themselves(lines):
    assert is_by_rows(lines)


@pytest.mark.parametrize(
    "lines",
    [
        ["a[1:, j] = a[:-1, j - 1] + 1"],
        ["a[:, j] = a[j] + a[:, j - 1]"],
        ["a[:, j] -= a[3, j - 1]"],
        ["a[:, j] = a[:, j - 1] / a[:, j].max()"],
        ["h = h[::-1] + a[:, j]"],
        ["a[:, j] = a[:, j - 1] + b[:, j + 5]"],
        ["a[j, 1:] = a[j - 1, 1:] + b[j, 1:]"],
    ],
)
def test_rows_that_meet_or_fail_or_lie_along_memory(lines):
    assert not is_by_rows(lines)


@seeds(0.1)
def test_random_sweeps_agree_with_python(seed):
    rng = random.Random(f"sweeps {seed}{SALT}")
    usual, *others = rng.choice([[":", "::-1"], ["1:-1", "2:", ":-2"], ["2:", "-2:0:-1"]])

    def line():
        rows = usual if rng.random() < 0.9 else rng.choice(others)
        at = rng.choice([*["j", "j - 1"] * 4, "j + 1", "j - 2", "j // 2", "j - 3", "j + 3"])
        forms = [*["a[{0}, {1}]", "b[{0}, {1}]"] * 5, "b[{1}, {0}]", "c[{0}, {1}, 2]", "v[{0}]"]
        return rng.choice([*forms, "a.T[{1}][{0}]", "h[{0}]"]).format(rows, at)

    def statement():
        other = rng.choice([line(), line(), "v[j]", "j", "a[4, j]", "0.25"])
        value = rng.choice(["{} * 0.5 + {}", "np.maximum({}, {})"]).format(line(), other)
        forms = [*["{0} = {1}", "{0} -= {1}"] * 3, "{0}[{2} > 0] = 1.5"]
        forms += ["h, g = g * 0.5 + ({1}), h"] * (usual == ":")
        return rng.choice(forms).format(line(), value, line())

    lines = [statement() for _ in range(rng.randint(1, 3))]
    bounds = rng.choice(["2, 19", "17, 2, -1", "3, 18", "3, 3 + int(abs(v[0]) * 99) % 15"])
    is_by_rows(lines, bounds, rng.choice("CCF"), rng.choice(SIDES))

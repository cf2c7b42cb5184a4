"""Ordinary lines with the standard library, NumPy's iterators and pandas' columns compile."""

import bisect
import collections
import copy
import dataclasses
import itertools
import logging
import math
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyarr as xp

X = np.random.default_rng(0).normal(size=200)
LOG = logging.getLogger("tests.standard_library")


def check(function, *args):
    def outcome(f):
        random.seed(1)
        given = copy.deepcopy(args)
        return repr((f(*given), given, random.random(), random.gauss(0, 1)))

    with np.printoptions(precision=9, threshold=100_000):
        assert outcome(xp.jit(function, strict=True)) == outcome(function)


DRAWS = [
    lambda: random.random(),
    lambda: random.uniform(-1, 2),
    lambda: random.randint(3, 9),
    lambda: random.randrange(0, 100, 7),
    lambda: random.getrandbits(32),
    lambda: random.choice((1.5, 2.5, 4.0)),
    lambda: random.expovariate(2.0),
    lambda: random.gauss(1, 2),
    lambda: random.normalvariate(1, 2),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_the_random_module_keeps_its_stream(draw):
    def filled(out):
        for i in range(len(out)):
            out[i] = draw()

    check(filled, np.zeros(1501))


def test_a_shuffle_and_ones_own_generator():
    def shuffled(x, generator):
        order = list(range(len(x)))
        generator.shuffle(order)
        return x[order]

    ours, theirs = random.Random(2), random.Random(2)
    assert (xp.jit(shuffled, strict=True)(X, ours) == shuffled(X, theirs)).all()
    assert ours.getstate() == theirs.getstate()


def test_the_stream_is_left_where_an_error_leaves_it():
    def until_error(out):
        for i in range(5000):
            out[i] = random.random()

    ends = []
    for function in xp.jit(until_error, strict=True), until_error:
        random.seed(0)
        with pytest.raises(IndexError):
            function(np.zeros(2000))
        ends.append(random.getstate())
    assert ends[0] == ends[1]


@dataclasses.dataclass(order=True)
class Point:
    x: float
    trail: list = dataclasses.field(default_factory=list, compare=False)

    def __rmul__(self, factor):
        return type(factor), factor * self.x


class Bunch:
    def __init__(self, **fields):
        self.__dict__.update(fields)


@np.vectorize
def stepped(value, level):
    return value * 2 if value > level else 0.5


def neighbours(x):
    grid, total = x.reshape(10, 20), 0.0
    for r, c in itertools.product(range(9, 0, -2), range(1, 20)):
        total = total / 2 + grid[r - 1, c] * grid[r, c - 1]
    return total


def interpreted(x):
    for code in (x * 2).astype(int):
        match code:
            case 0 | 1:
                x = x + 1
            case -1 if x[0] > 3:
                continue
            case _:
                x = x / 2
    return x


def best_pair(x):
    best = (np.inf, -1)
    for i in range(len(x)):
        best = min(best, (x[i].round(), i))
    return best


def copies(x):
    point = Point(x[0], [x[1]])
    shallow, deep = copy.copy(point), copy.deepcopy(point)
    point.trail.append(1)
    return shallow, deep


@pytest.mark.parametrize(
    "function",
    [
        neighbours,
        interpreted,
        best_pair,
        copies,
        lambda x: [bisect.bisect(np.sort(x), v) for v in x[:3]],
        lambda x: bisect.bisect_left([-1.0, 0.0, 1.0], x[0]),
        lambda x: max(x[x > 9], default=-1.0),
        lambda x: max((v for v in x[:5]), key=abs),
        lambda x: sorted(x[:6], key=abs, reverse=True),
        lambda x: sorted(range(6), key=lambda i: x[i].round()),
        lambda x: sorted([x[0], 0.0, x[1]]),
        lambda x: (math.isclose(x[0], x[1], rel_tol=3), math.isclose(x[0], np.inf)),
        lambda x: list(itertools.accumulate(x[:4])),
        lambda x: np.fromiter((v * 2 for v in np.tile(x, 2)), float),
        lambda x: stepped(x.reshape(10, 20), 0),
        lambda x: np.vectorize(lambda v: 1 if v > 0 else 0.5, otypes=[float])(x),
        lambda x: x[0] * Point(x[1]),
        lambda x: min(Point(x[0]), Point(x[1])).x,
        lambda x: Bunch(a=x[0]).a,
        lambda x: np.random.default_rng(0).standard_normal(out=x),
    ],
)
def test_ordinary_lines(function):
    check(function, X)


@settings(max_examples=30)
@given(st.integers(-(2**44) + 1, 2**44 - 1) | st.sampled_from([2**k - 1 for k in range(44)]))
def test_bit_length(number):
    assert bit_length(np.array([number])) == number.bit_length()


bit_length = xp.jit(lambda x: int(x[0]).bit_length(), strict=True)


def test_a_default_dict():
    def add(totals, x):
        totals["sum"] += x.max()
        totals["count"] += 1

    check(add, collections.defaultdict(float, count=2), X)


def test_logging_compiles_while_it_is_off(caplog):
    @xp.jit
    def halved(x):
        for _ in range(3):
            LOG.debug(f"the first is {x[0]:.1f}")
            x = x / 2
        return x

    assert halved(np.full(2, 8.0))[0] == 1
    assert "plain:" not in str(halved.explain(np.ones(2)))
    with caplog.at_level(logging.DEBUG, LOG.name):
        halved(np.full(2, 8.0))
    assert caplog.messages == [f"the first is {x}.0" for x in (8, 4, 2)]


def test_a_warning_compiles_until_it_is_given():
    import warnings

    @xp.jit
    def root(x):
        if x.min() < 0:
            warnings.warn(f"{x.min()} is negative", stacklevel=1)
        return np.abs(x) ** 0.5

    assert root(np.full(2, 4.0))[0] == 2
    assert "plain:" not in str(root.explain(np.ones(2)))
    with pytest.warns(UserWarning, match="-4.0 is negative") as caught:
        assert root(np.full(2, -4.0))[0] == 2
    assert len(caught) == 1


def test_the_columns_of_a_table_are_read_at_each_call():
    def level(table):
        total = table.y.values.sum()
        for row in range(len(table)):
            total += table["x"].iloc[row] * table["y"].to_numpy()[row]
        return total

    jitted, table = xp.jit(level, strict=True), pd.DataFrame({"x": X, "y": X[::-1]})
    for _ in range(2):
        assert jitted(table) == pytest.approx(level(table))
        table["x"] += 1
        table.loc[3, "y"] = 9.0

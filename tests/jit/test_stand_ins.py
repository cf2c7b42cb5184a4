"""A list that is held as an array, a column and a logger each keep their own rules."""

import itertools
import logging
import math
import random
import warnings
from collections import deque

import numpy as np
import pandas as pd
import pytest

import lazyarr

CASES = []
case = CASES.append
X = np.array([1.3, -0.7, 2.1])


def slope(jit, f, x=X):
    if jit is lazyarr.jit:
        return np.round(jit(lazyarr.grad(f))(x.copy()), 4) + 0.0
    return np.round([(f(x + d) - f(x - d)) / 2e-6 for d in np.eye(len(x)) * 1e-6], 4) + 0.0


def table():
    return pd.DataFrame({"t": [1.0, 2, 4], "y": [2, 1, 7], "z": [1.0, np.nan, 3]})


@case
def grad_series_var(jit):
    df = table()
    return slope(jit, lambda x: (df.y - x[0] * df.t).var())


@case
def grad_series_skips_nan(jit):
    df = table()
    return slope(jit, lambda x: (x[0] + df.z).sum())


@case
def grad_series_argmax(jit):
    df = table()
    return slope(jit, lambda x: x[1] * np.argmax(df.z))


@case
def shuffle_of_list(jit):
    order = list(range(40))
    jit(lambda order, rng: rng.shuffle(order))(order, np.random.default_rng(0))
    return order[:5]


@case
def shuffle_of_own_list(jit):
    def f(x, rng):
        items = list(x)
        rng.shuffle(items)
        return items[0]

    return jit(f)(np.arange(300.0), np.random.default_rng(0))


@case
def list_as_out(jit):
    return jit(lambda items: np.add.at(items, [0], 1.0))([1.0] * 40)


@case
def list_wraps_in_uint8(jit):
    return jit(lambda items: np.array(items, dtype=np.uint8)[0])([300] * 40)


@case
def grown_list_wraps_in_uint8(jit):
    return jit(lambda x: np.array([int(t * 200) for t in x if t > 0], dtype=np.uint8))(X)


@case
def list_wraps_in_store(jit):
    def f(a, items):
        a[:] = items
        return a[0]

    return jit(f)(np.zeros(40, np.int8), [200] * 40)


@case
def list_with_nan_to_int(jit):
    return jit(lambda items: np.array(items, dtype=int)[-1])([1.5] * 39 + [math.nan])


@case
def choose_from_long_list(jit):
    return jit(lambda i, items: np.choose(i, items))(np.array([0, 3]), [1.0] * 70)


@case
def block_of_deque(jit):
    return jit(lambda x: np.block(deque([x, x])))(X).shape


@case
def to_numpy_twice(jit):
    def f(df):
        centred = df.to_numpy()
        centred -= 1.0
        return df.to_numpy()[0, 0]

    return jit(f)(table())


@case
def to_numpy_after_write(jit):
    def f(df, z):
        z += 1
        return df["a"].to_numpy(copy=True)

    z = np.ones((3, 1))
    return jit(f)(pd.DataFrame(z, columns=["a"], copy=False), z)


@case
def column_is_new(jit):
    return jit(lambda df: df["t"] is df["t"])(table())


@case
def missing_column(jit):
    def f(df):
        try:
            return df["w"].values * 2
        except KeyError:
            return np.ones(2)

    g = jit(f)
    return g(pd.DataFrame({"a": [1.0, 2]})), g(pd.DataFrame({"w": [1.0, 2]}))


@case
def own_method_of_random(jit):
    rng, f = random.Random(1), jit(lambda rng: rng.uniform(0, 2))
    f(rng)
    rng.random = lambda: 0.5
    return f(rng)


@case
def own_method_of_logger(jit):
    log, seen = logging.Logger("case", logging.WARNING), []

    def f(x):
        log.debug("step")
        return x * 2

    g = jit(f)
    g(X)
    log.debug = seen.append
    g(X)
    return seen


@case
def grad_draws_in_two_levels(jit):
    def f(x, rng):
        inner = lazyarr.grad(lambda z: (z**2).sum() * rng.random())(x)
        return inner[1] + x[0] * rng.random()

    if jit is lazyarr.jit:
        rng = np.random.default_rng(0)
        return np.round(lazyarr.grad(lambda x: f(x, rng))(X), 4)
    return slope(jit, lambda x: f(x, np.random.default_rng(0)))


@case
def grad_type_of_item(jit):
    def f(x):
        items = []
        for i in range(200):
            if x[i % 3] > -5:
                items.append(1 if x[1] < 0 else x[1])
        return x[0] * (2.0 if isinstance(items[-1], int) else 3.0)

    return slope(jit, f)


@case
def copied_list_shares_its_arrays(jit):
    def f(x):
        rows = []
        for t in x:
            if t > 0:
                rows.append(x * t)
        more = rows.copy()
        more.append(x + 1)
        return rows, more

    rows, more = jit(f)(X)
    return rows[0] is more[0]


@case
def listed_broadcast_is_read_only(jit):
    def f(z):
        rows = []
        while z[0] < 50:
            z = z * 2 + 1
            rows.append(np.broadcast_to(z[0], 3))
        return rows

    return jit(f)(X)[0].flags.writeable


@case
def deque_changed_while_iterated(jit):
    def f(x):
        window = deque([1, 2])
        for _ in window:
            window.append(5)
            window.pop()
        return x * 2

    return jit(f)(X)


@case
def vectorize_reads_its_input_first(jit):
    def f(x):
        def h(t):
            x[-1] += 1
            return t

        return np.vectorize(h)(x)

    return jit(f)(X.copy())


@case
def vectorize_warns_of_overflow(jit):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        jit(lambda x: np.vectorize(lambda t: t * 1e300 * 1e300, otypes="d")(x))(X)
    return bool(caught)


@case
def accumulate_of_a_number(jit):
    def f(x):
        itertools.accumulate(x[0])
        return x * 2

    return jit(f)(X)


@case
def log_level_is_no_integer(jit):
    log = logging.getLogger(__name__)
    return jit(lambda x: log.log(1.5, "step") or x * 2)(X)


def outcome(function, jit):
    try:
        return repr(function(jit))
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        return type(error)


@pytest.mark.parametrize("function", CASES)
def test_as_in_python(function):
    assert outcome(function, lazyarr.jit) == outcome(function, lambda f: f)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "min", "max", "var", "std"])
def test_the_folds_of_a_column_compile(name):
    df = table()

    def f(x):
        gap = np.exp(x[0] * df.z) - df["t"] / x[1]
        return getattr(gap, name)() + getattr(np, name)(abs(gap)) + df.y @ (df.t * x[2])

    assert np.allclose(lazyarr.jit(lazyarr.grad(f), strict=True)(X), slope(None, f), rtol=1e-4)


def test_a_derivative_never_drops_labels():
    t, y = table().t, table().y[::-1]
    for f in lambda x: ((x[0] * t - y) ** 2).sum(), lambda x: (x * y)[0]:
        with pytest.raises(ValueError, match="capture stops at"):
            lazyarr.grad(f)(X)


def test_a_long_list_is_converted_only_for_enough_work():
    def light(items):
        return sum(items) + items[0]

    def heavy(items):
        total = 0.0
        for x in items:
            total += math.sin(x) * x + 2 * x * x - math.cos(3 * x)
        return total

    items = [0.5] * 5000
    assert "longer than Python" in str(lazyarr.jit(light).explain(items))
    assert "plain:" not in str(lazyarr.jit(heavy).explain(items))

"""Corners of Python's data model. Each case gives the same with `jit` as without."""

import dataclasses
import functools
import tempfile
import types
import warnings
from typing import NamedTuple

import numpy as np
import pytest

import lazyarr

CASES = []
case = CASES.append


def warned(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args)
    return sorted({str(x.message) for x in caught})


@case
def items_after_break(jit):
    rates = {0: 2.0, 1: 3.0, 2: 4.0, 3: 5.0}

    def step(x, j):
        x *= rates[j]
        return x[0]

    def f(x):
        for v in (step(x, j) for j in range(4)):
            if v > 1:
                break
        return x

    return jit(f)(np.ones(1))


@case
def any_draws_too_often(jit):
    rng, moves = np.random.default_rng(0), [np.sin, np.cos, np.tanh]
    jit(lambda x: any(moves[j](x[0] + rng.random()) > 0 for j in range(3)))(np.ones(1))
    return rng.random()


@case
def partial_is_itself(jit):
    relu = functools.partial(np.maximum, 0)

    def f(x, act=relu):
        return act(x) * (2.0 if act is relu else 1.0)

    return jit(f)(np.ones(1))


@case
def method_is_itself(jit):
    draw = np.random.default_rng(0).normal
    return jit(lambda x, d: x * (2 if d is draw else 1))(np.ones(1), draw)


@case
def function_becomes_numpys(jit):
    f = jit(lambda x, init: x + 1 if init is np.ones else x - 1)
    return [f(np.ones(1), init) for init in (lambda n: n, np.ones)]


@case
def dataclass_array(jit):
    @dataclasses.dataclass
    class Grid:
        n: int
        dx = 1.0

        def __array__(self, dtype=None, copy=None):
            return np.arange(self.n) * self.dx

    f, grid = jit(lambda x, grid: x + np.asarray(grid)), Grid(2)
    f(np.zeros(2), grid)
    Grid.dx = 0.5
    return f(np.zeros(2), grid)


@case
def named_tuple_array(jit):
    rng = np.random.default_rng(0)

    class Noise(NamedTuple):
        n: int

        def __array__(self, dtype=None, copy=None):
            return rng.random(self.n)

    f = jit(lambda x: x + np.asarray(Noise(1)))
    return [f(np.zeros(1)) for _ in range(2)]


@case
def dataclass_index(jit):
    place = [0]

    @dataclasses.dataclass
    class Cursor:
        def __index__(self):
            return place[0]

    f = jit(lambda x: x[Cursor()])
    f(np.arange(3.0))
    place[0] = 2
    return f(np.arange(3.0))


@case
def unused_value_under_raise(jit):
    def f(x, y):
        try:
            with np.errstate(all="raise"):
                x / y
        except FloatingPointError:
            return x * 0
        return x + 1

    return jit(f)(np.ones(4), np.array([2.0, 0, -1, 4]))


@case
def constant_warning_in_loop(jit):
    def f(x):
        for _ in range(300):
            x = x + np.sqrt(-1.0)
        return x

    return warned(jit(f), np.ones(2))


@case
def constant_warning_in_branch(jit):
    return warned(jit(lambda x: x + np.log(0.0) if x[0] > 0 else x), np.ones(2))


@case
def tuple_identity(jit):
    state = types.SimpleNamespace(now=(np.ones(2), 1.0), before=None)

    def f(x):
        state.before = state.now
        return x * 2, state.now

    return jit(f)(np.ones(1))[1] is state.now, state.before is state.now


@case
def nan_identity(jit):
    return jit(lambda x, fill: (x * 2, fill))(np.ones(1), np.nan)[1] is np.nan


@case
def memmap(jit):
    def f(a):
        return a.copy(), isinstance(a, np.memmap), np.asarray(a)

    with tempfile.TemporaryFile() as file:
        a = np.memmap(file, float, "w+", shape=2)
        copy, is_map, plain = jit(f)(a)
        return type(copy).__name__, is_map, type(plain).__name__


@case
def flat_is_used_up(jit):
    def f(x):
        items = x.flat
        return sum(items), sum(items)

    return jit(f)(np.ones(2))


class Quantity:
    def __floordiv__(self, other):
        return "floordiv"

    def __mod__(self, other):
        return "mod"

    def __divmod__(self, other):
        return "divmod"

    def __rmul__(self, other):
        return "rmul"


@case
def divmod(jit):
    return jit(lambda x: (x + 1, divmod(Quantity(), 2)))(np.ones(1))[1]


@case
def reflected_for_one_type(jit):
    return jit(lambda x: (x + 1, Quantity() * Quantity()))(np.ones(1))[1]


@case
def real_of_bool(jit):
    return jit(lambda x, s: (x + 1, (s > 0).real))(np.ones(1), 1.5)[1]


@case
def lazyarrs_attributes(jit):
    def f(x):
        try:
            x.compute  # noqa: B018
        except AttributeError:
            return x + 1, isinstance(x, lazyarr.Array)
        return x - 1, isinstance(x, lazyarr.Array)

    return jit(f)(np.ones(1))


@case
def property_added(jit):
    class A:
        pass

    def f(x, a):
        a.v = a.v + 1
        return x * a.v

    a, g = A(), jit(f)
    a.v = 1.0
    g(np.ones(1), a)
    A.v = property(lambda self: 5.0, lambda self, value: None)
    return g(np.ones(1), a)


@case
def method_made_static(jit):
    class A:
        def count(*args):
            return len(args)

    f, a = jit(lambda x, a: x * a.count()), A()
    f(np.ones(1), a)
    A.count = staticmethod(A.count)
    return f(np.ones(1), a)


@case
def finaliser(jit):
    log = []

    class A:
        def __del__(self):
            log.append(1)

    holder = types.SimpleNamespace(a=A())

    def f(x):
        holder.a = None
        return x * len(log)

    return jit(f)(np.ones(1))


def unbound(x):
    if x[0] > 0:
        y = x[1] * 3
    return y * x[0]


def inverted(x):
    return x[1] * ~(float(x[0]) > 0)


def in_lanes(function, jit):
    x = np.array([[1.3, -0.7], [-1.2, 0.4]])
    if jit is lazyarr.jit:
        return np.asarray(jit(lazyarr.vmap(function))(x))
    return np.array([function(row) for row in x])


@case
def vmap_unbound_variable(jit):
    return in_lanes(unbound, jit)


@case
def vmap_inverted_bool(jit):
    return in_lanes(inverted, jit)


def outcome(function, jit):
    try:
        return repr(function(jit))
    except (TypeError, UnboundLocalError) as error:
        return type(error)


@pytest.mark.parametrize("function", CASES)
def test_as_in_python(function):
    assert outcome(function, lazyarr.jit) == outcome(function, lambda f: f)

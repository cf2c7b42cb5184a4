"""What jit takes and returns."""

import collections
import dataclasses
import functools
import math
import pickle

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.api.arrays import cell

X = np.array([1.0, 2.0, 3.0])
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, slots=True)
class Layer:
    weight: object
    name: str = "dense"


@dataclasses.dataclass
class State:
    u: object

    def __post_init__(self):
        self.size = len(self.u)


@xp.jit
def double(x):
    """Twice x."""
    return x * 2


def triple(x, factor=3):
    return x * factor


class Model:
    def __init__(self, weight):
        self.weight = weight

    @xp.jit
    def apply(self, x):
        return x * self.weight

    def __call__(self, x):
        return x + self.weight


def test_results_share_memory_as_in_numpy(backend):
    f, x = xp.jit(lambda x: (x, x[::-1], x * 2, x * 2, X), strict=True), X.copy()
    same, flipped, first, second, captured = results = f(x)
    assert same is x and flipped.base is x and captured is X
    assert not any(np.shares_memory(first, other) for other in (x, second, f(x)[2]))
    assert_array_equal(results, [X, X[::-1], X * 2, X * 2, X])


def test_nested_arguments_and_results(backend):
    def f(layers, state, *, pair):
        total = layers["b"].weight * state.size + layers["a"][0] + pair.right
        return {"z": Layer(total, layers["b"].name), "a": Pair(State(state.u + 1), None)}

    for _ in range(2):
        result = xp.jit(f)({"b": Layer(X), "a": [X]}, State(X), pair=Pair(None, 0.5))
        assert list(result) == ["z", "a"]
        assert result["z"].name == "dense"
        assert_array_equal(result["z"].weight, X * 4 + 0.5)
        assert_array_equal(result["a"].left.u, X + 1)
        assert result["a"].right is None


def test_dict_order_reaches_the_function():
    first = xp.jit(lambda parts: next(iter(parts.values())) + 0)
    assert_array_equal(first({"a": X, "b": -X}), X)
    assert_array_equal(first({"b": -X, "a": X}), -X)


def test_a_list_may_hold_itself():
    loop = [X]
    loop.append(loop)
    assert_array_equal(xp.jit(lambda items: items[1][1][0] * 2, strict=True)(loop), X * 2)


def test_other_results_pass_through():
    f = xp.jit(lambda x, n: (x + 1, n, "done", 2.5, None, x.shape))
    assert f(X, 3)[1:] == f(X, 3)[1:] == (3, "done", 2.5, None, (3,))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (functools.partial(triple, factor=5), X * 5),
        (triple, X * 3),
        (Model(X), X + X),
        (Model(2.0).__call__, X + 2),
        (xp.negative, -X),
        (abs, X),
        (double, X * 2),
    ],
)
def test_any_callable(function, expected):
    assert_array_equal(xp.jit(function)(X), expected)


def test_methods_keep_their_instances_apart():
    assert_array_equal([Model(2.0).apply(X), Model(X).apply(x=X)], [X * 2, X * X])


def test_keywords_and_variadic_parameters():
    f = xp.jit(lambda x, *rest, scale=1.0, **more: (x + sum(rest) + sum(more.values())) * scale)
    assert_array_equal(f(X), X)
    assert_array_equal(f(X, X, 1.0, scale=2.0, self=X), (3 * X + 1) * 2)


def test_decorator_with_options():
    @xp.jit(static="n")
    def head(x, n):
        return x[: int(n)] * isinstance(n, float)

    assert_array_equal(head(X, 2.0), X[:2])
    assert_array_equal(head(X, n=1.0), X[:1])
    assert (double.__name__, double.__doc__) == ("double", "Twice x.")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"static": "y"}, ValueError, r"'y'.*\['x', 'factor'\]"),
        ({"mutable": ("x", "y")}, ValueError, "mutable= names 'y'"),
        ({"static": 1}, TypeError, "name"),
        ({"static": "x", "mutable": "x"}, ValueError, "both"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        xp.jit(triple, **options)


@pytest.mark.parametrize("value", [{1}, bytearray(2)])
def test_arguments_need_not_be_hashable(value):
    assert_array_equal(xp.jit(lambda x, items: x * len(items))(X, value), X * len(value))


@pytest.mark.parametrize("value", [[1], X])
def test_unhashable_static_arguments_are_refused_by_name(value):
    with pytest.raises(TypeError, match=r"'factor'.*hashable"):
        xp.jit(triple, static="factor")(X, value)


def test_python_floats_are_weak_and_numpy_scalars_strong(backend):
    f = xp.jit(lambda x, s: x * (s * 2 + 1))
    single = X.astype(np.float32)
    for scalar in (0.1, 0.3, np.float64(0.1), np.float32(0.1), 0.1j, np.int8(100), 3, True):
        with np.errstate(over="ignore"):
            assert_array_equal(f(single, scalar), single * (scalar * 2 + 1), strict=True)


def test_comparisons_of_python_floats_count_as_python_bools_do(backend):
    def f(x, a):
        sign = (a > 0) - (a < 0)
        return x * ((a > 0) + (a > 1) + True), x * sign, x * -(a > 0), x * +((a > 0) & (a < 3))

    single = X.astype(np.float32)
    for a in (2.0, -2.0):
        assert_array_equal(xp.jit(f)(single, a), f(single, a), strict=True)


def test_a_float_comes_back_as_a_float():
    time, same = xp.jit(lambda t, dt: (t + dt, dt))(1.0, 0.25)
    assert (type(time), time, same) == (float, 1.25, 0.25)


@pytest.mark.parametrize(
    "use",
    [
        lambda dt: math.sqrt(dt),
        lambda dt: int(dt * 10),
        lambda dt: round(dt * 10),
        lambda dt: math.ceil(1 / dt),
        lambda dt: 1 if dt > 0.3 else -1,
        lambda dt: max(dt, 0.3),
        lambda dt: sum(range(int(1.0 / dt))),
        lambda dt: np.arange(0, 1, dt).sum(),
    ],
)
def test_a_converted_float_gives_each_value_its_own_trace(use):
    f = xp.jit(lambda x, dt: x * use(dt))
    with xp.config(backend="numpy"):
        for dt in (0.25, 0.5, 0.25, np.float64(0.125), np.float64(0.5)):
            assert_array_equal(f(X, dt), X * use(dt))


def test_lazy_arguments_give_lazy_results(backend):
    f = xp.jit(lambda a, b, c, s: (a + b[:3] + c * s, a))
    pending = xp.asarray(np.arange(40.0)) * 2
    total, same = f(pending[::-1][:3], pending, X, xp.sum(pending[:2]))
    assert isinstance(total, xp.Array)
    same[0] = 0.0
    assert_array_equal(total.compute(), np.array([78, 78, 78]) + X * 2)
    assert float(pending[-1]) == 0


def test_a_numpy_argument_beside_a_lazy_one_comes_back_as_itself(backend):
    assert xp.jit(lambda a, b: b, strict=True)(xp.zeros(1), X) is X


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x * 2,
        lambda x: 2.0 - x[1:],
        lambda x: [x.__array_namespace__().sum(x)][0],
        lambda x: array_api_strict.sin(x),
        lambda x: x,
    ],
)
def test_another_librarys_array_keeps_its_type(use):
    x, jitted = (
        array_api_strict.asarray(X),
        xp.jit(lambda x: x * 2 if type(x) is np.ndarray else use(x)),
    )
    jitted(X)
    for found in (jitted(x), xp.jit(lambda: use(x))(), xp.jit(lambda d: use(d["x"]))({"x": x})):
        assert type(found) is type(x)
        assert_array_equal(np.from_dlpack(found), np.from_dlpack(use(x)))


def test_another_librarys_array_keeps_its_meaning():
    with pytest.raises(TypeError):
        double(array_api_strict.asarray([True]))
    assert "arithmetic of its own" in str(double.explain(array_api_strict.asarray(X)))


def test_jit_inside_a_trace_is_inlined(backend):
    @xp.jit
    def bump(u):
        u += 1

    def outer(x):
        y = double(x)
        bump(y)
        return y

    assert_array_equal(xp.jit(outer)(X), X * 2 + 1)


@pytest.mark.parametrize("function", [double, xp.jit(triple, static="factor"), Model(2.0).apply])
def test_pickling(function):
    assert_array_equal(pickle.loads(pickle.dumps(function))(X), function(X))


def test_settings_select_the_runner():
    f, zero = xp.jit(lambda x: x / x), np.zeros(2)
    for _ in range(2):
        assert np.isnan(f(zero)).all()
        with xp.config(debug_nans=True), pytest.raises(FloatingPointError, match="test_calls"):
            f(zero)


@pytest.mark.parametrize("look", [str, np.from_dlpack, pickle.dumps, xp.compute])
def test_what_needs_values_runs_plain_unless_strict(look):
    assert np.all(xp.jit(lambda x: look(x[:1]))(X) == look(X[:1]))
    with pytest.raises(ValueError, match=r"strict.*test_calls.py:\d+"):
        xp.jit(lambda x: look(x[:1]), strict=True)(X)


def test_printing_shows_the_values_at_each_call(capsys):
    f = xp.jit(lambda x: print(x))
    f(X), f(-X)
    assert capsys.readouterr().out == f"{X}\n{-X}\n"


def test_a_loop_is_recorded_once(monkeypatch):
    monkeypatch.setattr(cell, "MAX_TRACED_OPERATIONS", 100)

    def count(x, steps):
        for _ in range(steps):
            x = x + 1
        return x

    assert_array_equal(xp.jit(count, strict=True)(X, 10**6), X + 10**6)


def test_a_returned_container_is_the_argument():
    def change(state):
        state.u = state.u + 1

    def keep(state):
        change(state)
        return state

    state = State(X)
    assert xp.jit(keep, strict=True)(state) is state
    xp.jit(change, strict=True)(state)
    assert_array_equal(state.u, X + 2)


def test_explain_names_the_arguments_and_changes_none():
    def step(field, rate):
        field *= rate

    u = X.copy()
    assert "field" in str(xp.jit(step).explain(u, 0.5, profile=True))
    assert "test_calls.py" in str(Model(2.0).apply.explain(xp.asarray(X)))
    assert_array_equal(u, X)

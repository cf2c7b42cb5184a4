"""When jit traces again, and what it keeps."""

import dataclasses
import functools
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.jitting import traces
from lazyarr.runtime.compile import without_collection

X = np.array([1.0, 2.0, 3.0])
SCALE = 2.0


@pytest.fixture(autouse=True)
def interpreted():
    """Tracing is the same on both back ends."""
    with xp.config(backend="numpy"):
        yield


def count_traces(calls, **options):
    jitted = xp.jit(lambda x, option=None: x, strict=True, **options)
    for args in calls * 2:
        jitted(*args)
    return traces_of(jitted)


def traces_of(jitted):
    return jitted._compiled.history.count


@dataclasses.dataclass(frozen=True)
class Options:
    rate: float


def test_arrays_key_by_shape_dtype_and_layout():
    square = np.ones((2, 2))
    assert count_traces([(X,), (-X,), (xp.asarray(X) + 1,), (xp.zeros(3),)]) == 1
    assert count_traces([(square,), (square.T,), (square[:1],), (square.astype("f4"),)]) == 4


def test_numbers_are_run_time_values():
    numbers = [0.5, -0.0, 1j, 2j, np.float64(1), np.float64(2), np.int32(1), np.int32(2)]
    assert count_traces([(X, number) for number in numbers]) == 4


@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: (v,), lambda v: frozenset([v]), Options])
def test_static_values_key_by_type_and_value(wrap):
    values = [1, True, 1.0, 0.0, -0.0, np.float64(1), float("nan"), float("nan")]
    assert count_traces([(X, wrap(value)) for value in values], static="option") == 7


def test_other_arguments_key_by_type_and_value():
    values = [1, True, -1, -2, "1", None, (), (1,), [1], (True,), len, np.dtype("f4"), 2**70]
    assert count_traces([(X, value) for value in values]) == len(values) - 1  # -1 and -2 share


def test_only_floats_that_set_a_shape_join_the_key():
    @xp.jit
    def f(x, a, b):
        return x * b if a > 0 else np.zeros(int(b)).sum() + x * b

    for a, b in [(1.0, 2.0), (1.0, 3.0), (-1.0, 2.0), (-2.0, 3.0), (1.0, 4.0), (-3.0, 2.0)]:
        assert_array_equal(f(X, a, b), X * b)
    assert traces_of(f) == 3


def test_the_layout_decides_whether_reshape_is_a_view():
    def f(x):
        xp.reshape(x, (-1,))[0] = 9.0

    for order, first in (("C", 9), ("F", 0)):
        x = np.zeros((2, 3), order=order)
        xp.jit(f)(x)
        lazy = xp.zeros((2, 3)) if order == "C" else xp.zeros((3, 2)).T
        xp.jit(f)(lazy)
        assert x[0, 0] == float(lazy[0, 0]) == first


def scaled(x):
    return x * SCALE


def scaled_in_lambda(x):
    return (lambda: x * SCALE)()


class Scaler:
    def __call__(self, x):
        return x * SCALE


@pytest.mark.parametrize(
    "function",
    [
        scaled,
        scaled_in_lambda,
        functools.partial(scaled),
        Scaler(),
        Scaler().__call__,
        xp.jit(scaled),
    ],
)
def test_a_rebound_global_is_read_afresh(function, monkeypatch):
    f = xp.jit(function)
    for scale in (2.0, 3.0, X, -X, xp.asarray(X) * 2):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert_array_equal([f(X), f(X), f(x=X)], [X * np.asarray(scale)] * 3)


def test_a_rebound_closure_variable_needs_no_new_trace():
    f = xp.jit(lambda x: x * scale)
    for text in ("2", "2.0", "3"):
        scale = float(text)
        assert_array_equal(f(X), X * scale)
    assert traces_of(f) == 1


def test_deeper_state_is_read_afresh():
    options = {"scale": 2.0}
    f = xp.jit(lambda x: x * options["scale"])
    f(X)
    options["scale"] = 3.0
    assert_array_equal(f(X), X * 3)


def test_captured_numpy_arrays_are_borrowed():
    named, deep = np.ones(3), {"a": {"b": np.ones(3)}}
    f = xp.jit(lambda x: x * named + deep["a"]["b"][::-1])
    f(X)
    named[:], deep["a"]["b"][:] = 2, X
    assert_array_equal(f(X), X * 2 + X[::-1])


def test_a_scratch_array_is_read_as_it_was_at_each_use():
    def f(x):
        weights, total = np.zeros(3), 0
        for i in range(3):
            weights[i] = 1
            total = total + x * weights
        return total

    assert_array_equal(xp.jit(f)(X), f(X))


def test_captured_lazy_arrays():
    named = xp.asarray(X) + 1
    deep = [xp.asarray(X) * 2]
    f = xp.jit(lambda x: x + named + deep[0])
    assert_array_equal(f(X), 4 * X + 1, strict=True)
    deep[0] += 100
    assert_array_equal(f(X), 4 * X + 101)
    deep[0] -= 100
    named += 1
    assert_array_equal(f(X), 4 * X + 2)


@pytest.mark.parametrize("make", [np.zeros, xp.zeros])
@pytest.mark.parametrize("value", [lambda x: 1.0, lambda x: x[0]])
def test_a_captured_array_can_be_written(make, value):
    captured = make(3)

    def f(x):
        captured[0] = value(x)

    xp.jit(f, strict=True)(X)
    captured[1] = 5
    assert_array_equal(np.asarray(captured), [1, 5, 0])


def test_an_attribute_of_self_can_be_written():
    class Simulation:
        def __init__(self):
            self.u = np.ones(4)[1:]

        @xp.jit
        def decay(self):
            self.u *= 0.5

    simulation = Simulation()
    simulation.decay()
    simulation.u += 1
    assert_array_equal(simulation.u, [1.5] * 3)


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda option: [*option["u"]], lambda i: {"u": np.ones(i)}, r"'u'\].*shape"),
        (lambda option: np.ones(len(option)), lambda i: "a" * i, "'option'.*value"),
    ],
)
def test_retracing_warns_once_and_names_the_argument(function, argument, message):
    f = xp.jit(function, strict=True)
    with pytest.warns(RuntimeWarning, match=message) as caught:
        for i in range(40):
            f(argument(i))
    assert [warning.filename for warning in caught] == [__file__]


def test_a_changing_integer_becomes_an_input():
    f = xp.jit(lambda x: x * step)
    for step in range(40):
        assert_array_equal(f(X), X * step)
    assert traces_of(f) == 2


@pytest.mark.filterwarnings("ignore:jit has traced")
def test_old_traces_are_forgotten():
    f, kinds = xp.jit(lambda x, kind: x + 1, strict=True), weakref.WeakSet()
    for length in range(traces.MAX_TRACES + 50):
        kinds.add(kind := type("Tag", (), {}))
        f(np.ones(length), kind)
    gc.collect()
    assert 0 < len(kinds) <= traces.MAX_TRACES


def test_a_discarded_function_frees_what_it_captured(backend):
    def use_once():
        captured, argument = np.ones(3), np.ones(3)
        f = xp.jit(lambda x: x + captured)
        f(argument)
        held = weakref.ref(argument)
        del argument
        assert held() is None
        return weakref.ref(captured), weakref.ref(f)

    references = use_once()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_an_exception_that_capture_handles_keeps_nothing_alive():
    def f(x):
        try:
            try:
                raise KeyError
            except IndexError:
                return x
        except KeyError:
            return x + 1

    with without_collection():
        held = weakref.ref(argument := np.ones(3))
        xp.jit(f, strict=True)(argument)
        del argument
        assert held() is None


@pytest.mark.parametrize("copy", [xp.array, lambda a: xp.asarray(a, copy=True)])
def test_a_copy_of_a_scratch_array_keeps_its_values(copy):
    def f(x):
        scratch = np.ones(3)
        kept = copy(scratch)
        scratch[:] = 5
        return x * kept

    assert_array_equal(xp.jit(f)(X), X)


def test_threads_that_arrive_together_share_one_trace():
    function, barrier = (
        xp.jit(lambda x: np.cumsum(np.sin(x) + 3), strict=True),
        threading.Barrier(4),
    )

    def call(_):
        barrier.wait()
        return function(np.zeros(3)).tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, range(4))) == [[3, 6, 9]] * 4
    assert function._compiled.history.count == 1

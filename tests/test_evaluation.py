"""What evaluates an array, and how often."""

import functools
import gc
import operator
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import now
from lazyarr.ir.trace import NeedsValue
from lazyarr.lazy import auto
from lazyarr.lazy.flush import MAX_NODES, MAX_PINNED_BYTES


def counted(x, calls):
    """Return `x`, through an operation that notes each time that it is evaluated."""

    def note(values):
        calls.append(1)
        return values

    return xp.callback(note, x, shape=x.shape, dtype=x.dtype)


@pytest.mark.parametrize(
    "look", [xp.compute, bool, float, int, np.asarray, np.from_dlpack, pickle.dumps, repr, str]
)
def test_looking_evaluates_and_recording_does_not(backend, look):
    calls = []
    y = xp.sum(counted(xp.arange(3.0), calls) * 2)
    assert (y.shape, y.dtype, calls) == ((), np.float64, [])
    look(y)
    assert calls == [1]


def test_computing_together_shares_work(backend):
    calls = []
    x = counted(xp.arange(3.0), calls)
    assert_array_equal(xp.compute(x + 1, x * 2), [[1, 2, 3], [0, 2, 4]])
    assert calls == [1]


def test_a_held_value_is_evaluated_at_most_twice(backend):
    calls = []
    held = counted(xp.arange(3.0), calls) + 1
    assert [float(xp.sum(held * i)) for i in range(6)] == [6 * i for i in range(6)]
    assert len(calls) <= 2


def test_a_loop_that_tests_for_convergence_is_linear(backend):
    calls, steps, u = [], 0, xp.ones(4)
    while float(xp.max(u)) > 2**-30:
        u, steps = counted(u, calls) / 2, steps + 1
        assert len(toposort([u._node])) < 20
    assert steps == 30
    assert len(calls) <= 2 * steps


def test_a_loop_of_exact_steps_from_no_stored_value_is_linear(backend):
    x = xp.zeros(3, dtype=int)
    for step in range(1, 20):
        x = x + 1
        assert int(x[0]) == step
        assert len(toposort([x._node])) < 10


@pytest.mark.parametrize(
    "write",
    [
        lambda xp, x, i: x.__setitem__((0, i), x[0, i - 1] + 1),
        lambda xp, x, i: x.__setitem__(i, x[i - 1] + 1),
        lambda xp, x, i: x.T.__setitem__((slice(None), [i, 0, i]), xp.arange(3.0) + i),
        lambda xp, x, i: xp.add.at(x, ([i, i], [2, 2]), 1.5),
    ],
)
def test_small_writes_between_reads_do_not_copy_the_array(backend, write):
    x, expected, sums, expected_sums = xp.zeros((200, 500)), np.zeros((200, 500)), [], []
    memories = []
    for i in range(1, 12):
        write(xp, x, i)
        write(np, expected, i)
        sums.append(xp.sum(x[i]))
        expected_sums.append(expected[i].sum())
        assert float(x[i, 2]) == expected[i, 2]
        memories.append(x._node.params.get("value"))
    assert memories[-1] is not None
    assert all(memory is memories[-1] for memory in memories[3:])
    assert_array_equal(x.compute(), expected)
    assert_array_equal(xp.compute(*sums), expected_sums)


@pytest.mark.parametrize(
    "summary", [xp.max, lambda x: x[:5].copy(), lambda x: xp.mean(x.reshape(-1, 4), axis=0)]
)
def test_a_list_of_unread_summaries_does_not_pin_every_state(summary):
    x, history = xp.zeros(100_000), []
    bad = xp.sum(x[xp.asarray([10**6])])
    tracemalloc.start()
    for step in range(1, 200):
        x = x + 1
        assert float(x[0]) == step
        history.append(summary(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45 * x.nbytes
    assert [np.mean(value.compute()) for value in history] == list(range(1, 200))
    with pytest.raises(IndexError):
        bad.compute()


def in_a_branch(call, x):
    return xp.cond(x[0] > 0, call, lambda x: x, x)


def in_a_loop(call, x):
    return xp.scan(lambda x, _: (call(x), None), x, xp.arange(1))[0]


@pytest.mark.parametrize("place", [operator.call, in_a_branch, in_a_loop])
@pytest.mark.parametrize("name", ["auto", "numba"])
def test_cached_plans_keep_few_discarded_callbacks_alive(name, place):
    tables = []
    with xp.config(backend=name):
        for _ in range(30):
            table = np.ones(3)
            tables.append(weakref.ref(table))
            call = functools.partial(xp.callback, table.__add__, shape=3, dtype=float)
            assert_array_equal(place(call, xp.ones(3)).compute(), [2, 2, 2])
    gc.collect()
    assert sum(table() is not None for table in tables) <= 8


def test_a_long_graph_evaluates_itself(backend):
    x = xp.zeros(2)
    for _ in range(3 * MAX_NODES):
        x = x + 1
    assert len(toposort([x._node])) <= 2 * MAX_NODES
    assert_array_equal(x.compute(), [3 * MAX_NODES] * 2)


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that lazy evaluation compiles."""
    found, compile = [], auto.compile
    monkeypatch.setattr(auto, "compile", lambda job: found.append(job) or compile(job))
    return found


def test_the_flushes_of_a_loop_repeat(compiled, jobs, monkeypatch):
    monkeypatch.setattr("lazyarr.lazy.flush.MAX_NODES", 200)

    def simulate(xp):
        u, v = xp.arange(50), xp.ones(50, dtype=int)
        for _ in range(400):
            for shift in (1, 2, 3):
                u = (u + xp.roll(v, shift)) % 101
            v[1:] = (u[:-1] - v[1:]) % 103
        return u

    u = simulate(xp)
    assert 0 < len(jobs) <= 3
    assert_array_equal(u.compute(), simulate(np))


def test_explain_shows_the_job_that_compute_runs(compiled, jobs):
    x = xp.asarray(np.random.default_rng(0).normal(size=(37, 11)))
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    y = e / xp.sum(e, axis=-1, keepdims=True)
    shown = [xp.explain(y)._plan.job for _ in range(3)]
    y.compute()
    assert shown == jobs * 3
    assert len(jobs[0].graph.outputs) == 2


def test_the_gradient_of_a_branching_loop_takes_linear_work(backend):
    def work(steps):
        calls = []

        def shrink(x):
            size = xp.stop_gradient(x)
            for _ in range(steps):
                size = counted(size, calls)
                x = x * 0.5 if (x * size).sum() > 0 else x * 2
            return x.sum()

        start = now()
        assert_array_equal(xp.grad(shrink)(np.ones(3)), [0.5**steps] * 3)
        return np.array([now() - start, len(calls)])

    assert (work(80) < 4.5 * work(20)).all()


def test_asking_for_a_traced_value_raises_needs_value():
    for transform in (xp.vmap, xp.grad):
        with pytest.raises(NeedsValue) as caught:
            transform(lambda x: id(x) and x.sum() * float(x.sum()))(np.ones(3))
        assert caught.value.action == "float()"


def test_a_total_that_is_never_read_pins_little_memory():
    total, piece = xp.zeros(500_000), np.ones(500_000)
    tracemalloc.start()
    for _ in range(150):
        total = total + piece
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * MAX_PINNED_BYTES + 4 * piece.nbytes
    assert (total.compute() == 150).all()


@pytest.mark.parametrize("length", [5, 67, 40_001])
def test_every_reader_sees_the_same_bits(backend, length):
    x = xp.asarray(np.random.default_rng(0).standard_normal((length, 3)).astype(np.float32))
    for y in (xp.tanh(x) * xp.exp(x), xp.sum(xp.sin(x), axis=1), xp.cumulative_sum(x, axis=0)):
        assert bool(xp.any(y == float(xp.max(y))))
        assert bool(xp.any(y[::-1] == float(xp.min(y))))


@pytest.mark.parametrize(
    ("record", "error"),
    [
        (lambda x: x + x[:2], ValueError),
        (lambda x: xp.sum(x, axis=1), np.exceptions.AxisError),
        (lambda x: x[3], IndexError),
        (lambda x: x & x, TypeError),
    ],
)
def test_shape_axis_and_dtype_errors_come_when_recording(record, error):
    with pytest.raises(error):
        record(xp.ones(3))


def test_an_error_in_the_values_names_the_line_that_recorded_it(backend):
    def lookup(x, index):
        return x[index + 1]

    y = lookup(xp.ones(3), xp.asarray([2])) * 2
    line = lookup.__code__.co_firstlineno + 1
    for _ in range(2):
        with pytest.raises(IndexError, match=f"test_evaluation.py:{line}"):
            y.compute()

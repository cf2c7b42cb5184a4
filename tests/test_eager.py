"""Small work under "auto" is done at once. Only its speed may show that."""

import functools
import itertools
import operator
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.api.arrays import thin_functions
from lazyarr.ir.node import now
from lazyarr.lazy import auto as lazy_auto
from lazyarr.lazy import history
from lazyarr.lazy.threshold import SMALL

pytestmark = pytest.mark.filterwarnings("error", "ignore:.* encountered in :RuntimeWarning")

DTYPES = ["bool", "int8", "uint64", "float32", "float64", "complex128"]
NAMES = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "matmul",
]
OPERATORS = [
    *(getattr(operator, name) for name in [*NAMES, "lt", "le", "gt", "ge", "eq", "ne"]),
    *(getattr(operator, "i" + name.rstrip("_")) for name in NAMES),
]


@pytest.fixture(autouse=True)
def auto():
    with xp.config(backend="auto"):
        yield


def sample(dtype):
    special = [-np.inf, np.nan] if "float" in dtype else [5, 100]
    return np.array([0, 1, 2, 3, *special]).astype(dtype)


def stop_remembering():
    history.attention.left = 1
    history.attention.spend()


def outcome(function, *values, is_remembered=False):
    history.attention.starts.clear()
    copies = [x.copy() if type(x) is np.ndarray else x for x in values]
    operands = [xp.asarray(x) if type(x) is np.ndarray else x for x in copies]
    if not is_remembered:
        stop_remembering()
        for x in operands:
            if isinstance(x, xp.Array):
                x[...]  # which puts its values at hand
    try:
        answer = function(*operands)
        assert isinstance(answer.dtype, np.dtype)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        return "when recorded", type(error)
    try:
        return answer._kind, answer.compute()
    except (ValueError, IndexError) as error:
        return "when evaluated", type(error)


def assert_as_if_recorded(function, *values):
    with xp.config(backend="numpy"):
        expected = outcome(function, *values)
    for is_remembered in (False, True):
        _assert_same(outcome(function, *values, is_remembered=is_remembered), expected, values)


def _assert_same(found, expected, values):
    assert found[0] == expected[0], values
    if isinstance(expected[1], type):
        assert found[1] is expected[1], values
    else:
        assert_allclose(found[1], expected[1], rtol=1e-6, atol=1e-300, strict=True)


@pytest.mark.parametrize("function", OPERATORS)
def test_operators(function):
    for a in map(sample, DTYPES):
        others = [
            2,
            -1,
            300,
            0.5,
            1j,
            True,
            np.float32(2),
            [1] * 6,
            sample("int8"),
            sample("float64"),
        ]
        for b in others:
            assert_as_if_recorded(function, a, b)
            if type(b) is not list:
                assert_as_if_recorded(lambda x, y: function(x[3], y), a, b)
                assert_as_if_recorded(lambda x, y: function(y, x), a, b)


@pytest.mark.parametrize(
    "theirs", [*thin_functions._UFUNCS, *thin_functions._REDUCTIONS], ids=lambda f: f.__name__
)
def test_functions_that_call_numpy_directly(theirs):
    ours = getattr(xp, theirs.__name__)
    for a in [*map(sample, DTYPES), np.zeros((0, 2)), 2, 0.5, np.int8(3), [1, 2]]:
        if getattr(theirs, "nin", 1) == 2:
            for b in (a, 2, 0.5):
                assert_as_if_recorded(ours, a, b)
            continue
        assert_as_if_recorded(ours, a)
        for axis in (0, -1, 1) if theirs in thin_functions._REDUCTIONS else ():
            assert_as_if_recorded(lambda x: ours(x, axis=axis, keepdims=True), a)  # noqa: B023


def _matrix(x):
    return x[:4].reshape(2, 2)


DIRECT = {
    np.cumprod: [lambda f, x: f(x)],
    np.cumsum: [lambda f, x: f(_matrix(x), axis=1), lambda f, x: f(x, 0), lambda f, x: f(x[0])],
    np.roll: [lambda f, x: f(x, 2), lambda f, x: f(_matrix(x), (1, 1), (0, 1))],
    np.trace: [lambda f, x: f(_matrix(x)), lambda f, x: f(x)],
    np.linalg.norm: [lambda f, x: f(x), lambda f, x: f(_matrix(x), 1), lambda f, x: f(x[:3], 0)],
    np.linalg.cholesky: [lambda f, x: f(_matrix(x)), lambda f, x: f(x[3:4, None])],
    np.linalg.det: [lambda f, x: f(_matrix(x))],
    np.linalg.inv: [lambda f, x: f(_matrix(x)), lambda f, x: f(x[:1, None])],
    np.linalg.solve: [lambda f, x: f(_matrix(x), x[:2]), lambda f, x: f(_matrix(x), x)],
    np.clip: [lambda f, x: f(x, 1, 2.5), lambda f, x: f(x, -1, 300), lambda f, x: f(x, 1, 2, x)],
    np.where: [lambda f, x: f(x, x, 300), lambda f, x: f(x[1], 1, 2.0), lambda f, x: f(x)[0]],
    np.eye: [lambda f, x: f(3), lambda f, x: f(2, 3), lambda f, x: f(-1)],
    np.outer: [lambda f, x: f(x, x[:2])],
    **dict.fromkeys(
        (np.column_stack, np.concatenate, np.hstack, np.stack, np.vstack),
        (lambda f, x: f([x, x * 2]), lambda f, x: f((x,)), lambda f, x: f([x, x[1:], x[0]])),
    ),
    **dict.fromkeys(
        (np.asarray, np.array, np.astype, np.zeros_like, np.ones_like, np.empty_like),
        [lambda f, x, to=to: f(x[::-1], to) for to in (*DTYPES, "float16", xp.uint32)]
        + [lambda f, x: f(x[4], "int16"), lambda f, x: f(x[3]), lambda f, x: f([x[1], 2])],
    ),
    **dict.fromkeys(
        (np.copy, np.count_nonzero, np.cumulative_prod, np.cumulative_sum, np.diff, np.sort),
        (lambda f, x: f(x), lambda f, x: f(x[1]), lambda f, x: f(_matrix(x), axis=0)),
    ),
    **dict.fromkeys(
        (np.argsort, np.linalg.vector_norm, np.ravel, np.squeeze, np.flip, np.matrix_transpose),
        (lambda f, x: f(x), lambda f, x: f(x[:0]), lambda f, x: f(_matrix(x).T)),
    ),
    **dict.fromkeys(
        (np.dot, np.matmul, np.searchsorted, np.take, np.full_like),
        (lambda f, x: f(x[:4], x[:4]), lambda f, x: f(x[:4], 300), lambda f, x: f(x[:4], x[1])),
    ),
    **dict.fromkeys(
        (np.reshape, np.broadcast_to, np.expand_dims, np.transpose),
        (lambda f, x: f(x, (1, 6)), lambda f, x: f(_matrix(x), (1, 0)), lambda f, x: f(x, -1)),
    ),
    np.full: [lambda f, x: f(2, x[3]), lambda f, x: f((2, 6), x), lambda f, x: f(2, 300, x.dtype)],
    np.arange: [
        lambda f, x: f(1, 4, dtype=x.dtype),
        lambda f, x: f(0.5, 3),
    ],
    np.linspace: [lambda f, x: f(0, x[3], 4), lambda f, x: f(0, 9, 4, dtype=x.dtype)],
    **dict.fromkeys(
        (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft, np.tile, np.repeat),
        (lambda f, x: f(x[:4], 2), lambda f, x: f(_matrix(x).T, 1), lambda f, x: f(x, 0)),
    ),
    **dict.fromkeys(
        (np.fft.fft2, np.fft.ifftn, np.fft.rfftn, np.fft.irfft2),
        (lambda f, x: f(_matrix(x)), lambda f, x: f(_matrix(x), (3,), (0,)), lambda f, x: f(x[0])),
    ),
    **dict.fromkeys(
        (np.nansum, np.nanmax, np.nanmean, np.nanstd, np.nanargmin, np.round),
        (lambda f, x: f(x), lambda f, x: f(_matrix(x), 1), lambda f, x: f(x[1])),
    ),
    np.bincount: [lambda f, x: f(x), lambda f, x: f(xp.arange(6) // 2, x, minlength=5)],
    np.pad: [lambda f, x: f(x, (1, 2)), lambda f, x: f(_matrix(x), 1, mode="edge")],
    np.polyval: [lambda f, x: f(x[:3], x[:4]), lambda f, x: f(x[:1], x[2])],
    **dict.fromkeys(
        (np.median, np.tril, np.triu), (lambda f, x: f(x), lambda f, x: f(_matrix(x), 1))
    ),
    np.take_along_axis: [lambda f, x: f(x, xp.asarray([1, -1]), 0), lambda f, x: f(x, x)],
    np.vecdot: [lambda f, x: f(_matrix(x), x[:2]), lambda f, x: f(x, x[:1])],
    np.moveaxis: [lambda f, x: f(x, 0, -1), lambda f, x: f(f(_matrix(x), 0, 1)[1:].T, 1, 0)[::-1]],
    np.var: [lambda f, x: f(x, ddof=6), lambda f, x: f(_matrix(x), 1, correction=1.5)],
}


@pytest.mark.parametrize("theirs", DIRECT, ids=lambda f: f.__name__)
def test_other_direct_calls(theirs):
    module = {"numpy.linalg": xp.linalg, "numpy.fft": xp.fft}.get(theirs.__module__, xp)
    ours = getattr(module, theirs.__name__)
    values = [*map(sample, DTYPES), np.arange(6.0) * 1e200]
    for use, a in itertools.product(DIRECT[theirs], values):
        assert_as_if_recorded(functools.partial(use, ours), a)


@pytest.mark.parametrize("name", sorted(thin_functions._AS_IN_SCIPY))
def test_special_functions_that_call_scipy(name):
    values = np.array([-np.inf, -2, -0.0, 0, 1e-3, 0.3, 1, 30, np.inf, np.nan])
    count = getattr(scipy.special._ufuncs, name).nin
    assert_as_if_recorded(getattr(xp.special, name), *np.meshgrid(*[values] * count))


def test_chains_of_views_stay_true_after_a_recorded_write():
    def program(xp):
        x = xp.arange(24.0)
        stop_remembering()
        chain, bound = [x], xp.asarray(1)
        for _ in range(4):
            chain += [xp.reshape(chain[-1], (2, -1)).T[::-1][::-1].T.ravel()[2:]]
        chain += [x[bound:], xp.flip(x)[None].T]
        bound += 1
        x[:] = (x[:, None] * xp.ones(SMALL)).max(axis=1) * 2
        chain[3][0] = -1
        return [each.tolist() for each in chain]

    assert program(xp) == program(np)


def test_assignments():
    def assign(x, key, value):
        x[key] = value
        return x

    keys = [0, slice(1, None), [0, 0], np.arange(6) > 2, 6, [6], ..., np.True_, np.zeros(0, int)]
    values = [1, -1, 300, 2.5, np.nan, np.int64(300), [1], np.ones(6), np.ones(2, "int8")]
    for dtype, key, value in itertools.product(DTYPES, keys, values):
        assert_as_if_recorded(assign, sample(dtype), key, value)


def calls_and_nodes(function):
    function()
    stop_remembering()
    function()
    events, start = [], now()
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return events.count("call"), now() - start - 1


@pytest.mark.parametrize("length", [10, 1000])
@pytest.mark.parametrize(
    "line",
    [
        "bool(a[1, 2] > 0)",
        "a[1, 2] = a[2, 1] + 1",
        "a[3] += a[2, ::-1]",
        "v * 2 + v.T",
        "xp.exp(v).sum()",
        "v @ v",
        "xp.array([v[0], 1.0])",
        "v[v > 0]",
    ],
)
def test_small_work_records_nothing(line, length):
    scope = {"xp": xp, "a": xp.ones((length, length)) * 2, "v": xp.arange(5.0)}
    scope["a"].item(0)
    code = compile(line, "<line>", "exec")
    calls, nodes = calls_and_nodes(lambda: exec(code, scope))
    assert nodes == 0
    assert calls < 60


@pytest.mark.parametrize("join", ["array", "stack", "concatenate"])
def test_many_small_arrays_are_joined_without_a_node_each(join):
    rows = [xp.arange(100.0) + i for i in range(1000)]
    assert calls_and_nodes(lambda: getattr(xp, join)(rows))[1] == 0
    joined = getattr(xp, join)(rows)
    rows[0][0] = -1
    assert_array_equal((joined * 2).compute().reshape(-1, 100)[:, 0], 2 * np.arange(1000))


def test_a_large_array_that_takes_many_small_writes_is_stored():
    x, expected = xp.zeros((300, 300)), np.zeros((300, 300))
    for array, i in itertools.product((x, expected), range(1, 100)):
        array[i, i] = array[i - 1, i - 1] + 1
    assert x._cell.memory is not None
    assert_array_equal(x.compute(), expected)


@pytest.mark.parametrize(
    "grow",
    [
        lambda v: v[:, None] * v,
        lambda v: v[:, None] @ v[None],
        lambda v: v[None][xp.zeros(SMALL, dtype=int)],
        lambda v: xp.array([v] * 100),
        lambda v: xp.broadcast_to(v[:, None], (SMALL, SMALL)).reshape(-1)[:5] + 1,
    ],
)
def test_a_large_result_of_small_operands_waits(grow):
    v = xp.arange(SMALL) * 1.0
    tracemalloc.start()
    result = grow(v)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result._node.inputs
    assert peak < 10 * v.nbytes


@pytest.mark.parametrize("length", [4, 4 * SMALL])
def test_a_write_reaches_views_and_nothing_else(length):
    source = np.arange(float(length))
    x = xp.asarray(source)
    x[0] = -1
    x.item(0)
    view, element, pending = x[:2], x[1], x[:, None] * xp.ones(SMALL)
    _, pullback = xp.vjp(lambda y: y * y, x)
    x[1] = 7
    x[:2] += 1
    assert (view.tolist(), float(element), float(pending[1, 0])) == ([0, 8], 1, 1)
    assert float(pullback(xp.ones(length))[0][1]) == 2
    assert source[:2].tolist() == [0, 8]


def test_jit_sees_a_write_to_an_array_that_it_captured():
    table = xp.arange(3.0) * 1
    add = xp.jit(lambda x: x + table)
    assert_array_equal(add(np.zeros(3)), [0, 1, 2])
    table[0] = 5
    assert_array_equal(add(np.zeros(3)), [5, 1, 2])


def test_the_users_code_and_errors_still_wait():
    calls = []
    y = xp.callback(lambda x: calls.append(1) or x, xp.ones(2), shape=2, dtype=float) + 1
    bad, singular = xp.ones(2)[xp.asarray([5])] + 1, xp.linalg.inv(xp.zeros((2, 2))) * 2
    assert calls == []
    assert (y.tolist(), calls) == ([2, 2], [1])
    with pytest.raises(IndexError, match="test_eager"):
        bad.compute()
    with pytest.raises(np.linalg.LinAlgError):
        singular.compute()


def smooth(a):
    x = xp.asarray(a)
    y = xp.exp(x - x.max(axis=1, keepdims=True))
    y[1:, 0] = y.T[1, :-1] * 2
    y /= xp.roll(y, 1, axis=0) + xp.array([1.0, 2.0, 3.0])
    q, r = xp.linalg.qr(y)
    return (q @ r)[[0, 2]][::-1]


def test_explain_shows_the_work_that_was_done_at_once():
    a = np.random.default_rng(0).normal(size=(5, 3))
    for _ in range(history.LENGTH // 10):
        found = smooth(a)
    assert found._cell.memory is not None
    with xp.config(backend="numba"):
        expected = str(xp.explain(smooth(a)))
    shown = str(xp.explain(found, profile=True))
    assert shown.split(",")[:1] == expected.split(",")[:1]
    for word in ("exp", "qr", "maximum", "test_eager.py"):
        assert word in shown


def test_a_loop_that_recording_would_slow_down_is_computed_at_once():
    def step(u):
        new = u.copy()
        new[1:-1] = 0.5 * (u[:-2] + u[2:])
        return new, float(abs(new - u).max())

    history.attention.starts.clear()
    expected = np.arange(SMALL + 100.0) % 7
    u = xp.array(expected)
    assert (u * 2)._node.inputs
    for _ in range(100):
        (u, change), (expected, expected_change) = step(u), step(expected)
        assert change == expected_change
    assert calls_and_nodes(lambda: step(u))[1] == 0
    assert (xp.asarray(expected) * 2)._node.inputs


def test_history_is_bounded():
    x, states = xp.zeros(4), []
    tracemalloc.start()
    for step in range(10 * history.LENGTH):
        x = x + 1
        states += [x] * (step % 100 == 0)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 600 * history.LENGTH
    assert "kernel" in str(xp.explain(states[0]))


@pytest.mark.parametrize("name", ["erf", "erfc", "gammaln"])
def test_a_rule_that_loops_in_python_is_compiled_when_hot(name, monkeypatch):
    jobs, compile = [], lazy_auto.compile
    monkeypatch.setattr(lazy_auto, "compile", lambda job: jobs.append(job) or compile(job))
    monkeypatch.setattr(lazy_auto, "_COMPILE_TIME", 1_000_000)
    x, f = xp.asarray(np.linspace(1, 2, 2003)), getattr(xp.special, name)
    with xp.config(backend="auto"):
        first = f(x).compute()
        assert not jobs
        for _ in range(20):
            np.testing.assert_allclose(f(x).compute(), first, atol=1e-14)
    assert len(jobs) == 1


def _steps(x):
    x += 1
    x[0] = x[1]
    return xp.sum(xp.reshape(xp.sin(x * x)[::2], (2, -1)), axis=0) + xp.ptp(x)


def test_what_a_signal_handler_raises_is_not_taken_for_numpys_refusal():
    """A profiler stands in for the signal, which comes as each call of NumPy's returns."""

    def handler(frame, event, function):
        is_numpys = event == "c_return" and function.__name__ == "run"
        if is_numpys and next(calls) == stop:
            raised.append(stop)
            raise TimeoutError

    for _ in range(300):
        _steps(xp.zeros(8))
    for stop in itertools.count():
        x, calls, raised, caught = xp.zeros(8), itertools.count(), [], []
        sys.setprofile(handler)
        try:
            _steps(x)
        except TimeoutError:
            caught.append(stop)
        finally:
            sys.setprofile(None)
        assert caught == raised
        assert float(x[1]) <= 1
        if not raised:
            break
    assert stop > 4

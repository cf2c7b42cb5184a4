"""Once a length has changed, one trace serves all, with the bits of a trace for that length."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.jitting import program, regions
from tests.guard_pages import guard_pages
from tests.ragged.compare import assert_same

pytestmark = pytest.mark.usefixtures("compiled")


def data(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.1, 1, shape)


def traces(jitted):
    return jitted._compiled.history.count


def plans(jitted):
    return sum(trace.program._plans for _, trace in jitted._compiled._traces._by_age)


def shifted(x, y):
    x[1:-1] += y[2:] - y[:-2]
    x[0] = y[-1]
    return x[1:]


def masked(x, y):
    x[y > 0.5] = 0
    x[y < 0.2] *= 2
    return x[y > 0.3].mean(), y[x > 0.5] * 2


def smoothed(x, y):
    level, out = 0.0, np.empty(len(x))
    for i in range(len(x)):
        level = 0.9 * level + x[i] * y[i]
        out[i] = level
    return out


def neighbours(x, y):
    out = np.zeros_like(x)
    for i in range(1, len(x) - 1):
        out[i] = x[i - 1] + y[i + 1]
    return out


def relaxed(x, y):
    for _ in range(200):
        x[1:-1] = 0.5 * (x[2:] + x[:-2]) + y[1:-1] * 1e-3


def root(x, y):
    while np.abs(x * x - y).max() > 1e-9:
        x = (x + y / x) / 2
    return x


def collected(x, y):
    kept = []
    for a, b in zip(x, y):
        if a > b:
            kept.append(a)
    return np.array(kept)


def halves(x, y):
    n = len(x)
    if n < 3:
        raise ValueError
    return x[: n // 2].sum() + y[int(0.8 * n) :].sum() / n, 1 / n, np.zeros(n + 1), x.shape


def sorted_often(x, y):
    for _ in range(200):
        x = np.sort(x[::-1] * 0.5 + y)
    return x


def substituted(a, b):
    x = np.empty(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - a[i, :i] @ x[:i] * 0.01) / (1 + a[i, i])
    return x


OF_VECTORS = [
    *(shifted, masked, smoothed, neighbours, relaxed, root, collected, halves, sorted_often),
    lambda x, y: ((x - x.mean()) / x.std(ddof=1), np.linalg.norm(x - y) / np.sqrt(len(x))),
    lambda x, y: (np.diff(x) * y[1:], np.gradient(x), np.trapezoid(x, y), x.argmax(), x @ y),
    lambda x, y: np.cumsum(x) / np.arange(1, len(x) + 1) * np.linspace(0, 1, x.size),
    lambda x, y: (np.concatenate([x, y[::2], [1.0]]), np.roll(x, 1) - np.roll(y, -2)),
    lambda x, y: (np.sort(x)[::-1] + y[np.argsort(x)], np.percentile(y, [5, 95])),
    lambda x, y: (np.interp(x, np.sort(y), x), np.histogram(x, 20, (0, 1))[0]),
    lambda x, y: (np.convolve(x, np.ones(5), "same"), sliding_window_view(y, 7).mean(1)),
    lambda x, y: np.fft.irfft(np.fft.rfft(x), len(x)) + np.pad(y[2:-2], 2, "edge"),
    lambda x, y: (np.stack([x, y], 1).reshape(-1) + np.repeat(x, 2) + np.tile(y, 2), np.cov(x, y)),
    lambda x, y: np.append(x, 3.0)[1:] + np.insert(np.delete(y, 0), 2, len(x)),
]
OF_TALL_MATRICES = [
    lambda a, v: (np.tanh(a @ v), np.linalg.solve(a.T @ a, v), np.einsum("ij,ik->jk", a, a)),
    lambda a, v: ((a - a.mean(0)) / a.std(0), a.T * 2, a[:, 0] * a[:, 2], a.ravel()[3:]),
]
OF_SQUARES = [
    substituted,
    lambda a, v: a @ a + np.eye(len(v)) + np.outer(v, v),
    lambda a, v: a[1:-1, 1:-1] - a[2:, 1:-1] + a[1:-1, :-2],
]
CASES = [
    *((f, lambda n: (data(n), data(n)[::-1].copy())) for f in OF_VECTORS),
    *((f, lambda n: (data(n, 3), data(3))) for f in OF_TALL_MATRICES),
    *((f, lambda n: (data(n // 10, n // 10), data(n // 10))) for f in OF_SQUARES),
    (lambda a, v: (a * v).sum(1), lambda n: (data(5, n), data(n))),
    (lambda a: a * 2 + 1, lambda n: (np.asfortranarray(data(n, 3)),)),
    (lambda x, y: x * y, lambda n: (data(n, 3)[:, 1], data(2 * n)[::-2])),
    (lambda a: a.sum(0), lambda n: (data(4, n + n % 7 + 1)[:, :n],)),
    (lambda edges, x: np.diff(edges) * x, lambda n: (data(n + 1), data(n))),
    (lambda x, n: x + np.arange(n), lambda n: (data(n), n)),
]


@pytest.mark.parametrize(("function", "make"), CASES)
def test_one_more_trace_serves_all_lengths(function, make):
    jitted = xp.jit(function, strict=True)
    with guard_pages("after"):
        for n in (2711, 2722, 2733, 2768, 2755, 2796):
            ours, theirs = make(n), make(n)
            found = jitted(*ours), ours
            assert_same(found, (function(*theirs), theirs))
        assert_same(found, (xp.jit(function, strict=True)(*(again := make(n))), again), 0)
    assert traces(jitted) == 2
    assert 1 <= plans(jitted) <= 3


TRANSFORMED = [
    xp.grad(lambda x, y: np.sum(np.diff(x) ** 2) + np.mean(np.exp(x) * y) / len(x)),
    xp.grad(lambda x, y: smoothed(x, y).sum()),
    lambda x, y: xp.vmap(lambda a: np.sin(a * y).sum())(x),
    lambda x, y: xp.scan(lambda level, a: (0.5 * level + a, level), 0.0, x * y),
]


@pytest.mark.parametrize("function", TRANSFORMED)
def test_transforms(function):
    jitted = xp.jit(function, strict=True)
    for n in (700, 711, 722, 733):
        assert_same(jitted(data(n), data(n) + 1), function(data(n), data(n) + 1))
    assert traces(jitted) == 2
    assert plans(jitted) <= 2


def test_sums_have_the_bits_of_a_trace_for_their_length():
    def f(x):
        return np.sin(x).sum(), x.reshape(-1, 2).sum(0), x.astype("f4").mean()

    jitted = xp.jit(f, strict=True)
    for n in (400_000, 300_002, 18, 4, 40, 254, 1000, 70_000, 70_002, 250_000):
        assert_same(jitted(data(n)), xp.jit(f)(data(n)), 0)


def test_comparisons_are_guards():
    def f(x, y):
        total = x.sum() if len(x) % 2 else x.max()
        return total + (1 / len(y) < 0.01), (x + y if x.shape == y.shape else x[: len(y)])

    jitted = xp.jit(f, strict=True)
    pairs = [(50, 50), (60, 60), (61, 61), (62, 70), (200, 70), (300, 300), (63, 63), (80, 90)]
    for n, m in [*pairs, (1, 1), (1, 5), (64, 64)]:
        assert_same(jitted(data(n), data(m)), f(data(n), data(m)))


def test_lengths_that_no_longer_match_broadcast_or_raise():
    jitted = xp.jit(lambda x, y: x + y)
    for n in (30, 40, 50):
        jitted(data(n), data(n))
    assert_array_equal(jitted(data(60), data(1)), data(60) + data(1))
    with pytest.raises(ValueError, match="broadcast"):
        jitted(data(60), data(61))
    assert jitted(data(0), data(0)).shape == (0,)


def test_rows_that_are_dense_only_by_chance():
    wide, jitted = data(40, 100), xp.jit(lambda a: a.sum(0), strict=True)
    for n in (80, 90, 100, 95, 100, 85):
        assert_same(jitted(wide[:, :n]), wide[:, :n].sum(0))


def test_an_attribute_that_grows():
    class Record:
        values = np.ones(1)

        @xp.jit(strict=True)
        def add(self):
            self.values = np.append(self.values, self.values[-3:].mean() + 1 / len(self.values))

    ours, theirs = Record(), Record()
    for _ in range(300):
        ours.add()
        Record.add.__wrapped__(theirs)
    assert_same(ours.values, theirs.values)
    assert traces(Record.add) <= 6


def test_an_integer_that_sets_a_shape():
    jitted = xp.jit(lambda n: np.sin(np.arange(n)) / n, strict=True)
    for n in range(100, 140):
        assert_same(jitted(n), np.sin(np.arange(n)) / n)
    assert traces(jitted) == 3


def test_python_takes_over_with_the_right_lengths():
    def f(out, table, keys):
        rest, total = out[1:], np.zeros(len(out))
        for i in range(len(keys)):
            total += table[keys[i]]
            rest[i] = total[i]

    jitted = xp.jit(f, strict=True)
    for n in (300, 400, 500):
        jitted(np.zeros(n + 1), data(n), np.arange(n))
    ours, theirs = np.zeros(601), np.zeros(601)
    for function, out in ((jitted, ours), (f, theirs)):
        with pytest.raises(IndexError, match=r"index 600 is out of bounds .* size 600"):
            function(out, data(600), np.arange(600) + 100)
    assert_same(ours, theirs)
    assert traces(jitted) == 2


def test_warnings_and_errors_of_numbers():
    jitted = xp.jit(lambda x: (np.log(x[1:] - 1).sum(), 1 / (len(x) - 50)), strict=True)
    for n in (30, 40):
        jitted(np.full(n, 2.0))
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in log"):
        jitted(np.ones(45))
    with pytest.raises(ZeroDivisionError):
        jitted(np.full(50, 2.0))
    small = xp.jit(lambda x: x + len(x))
    for n in (30, 40, 127):
        assert_same(small(np.zeros(n, "i1")), np.full(n, n, "i1"))
    with pytest.raises(OverflowError):
        small(np.zeros(128, "i1"))


@pytest.mark.parametrize("settings", [{}, {"backend": "numpy"}, {"check": True}])
def test_lazy_arguments_explain_and_other_settings(settings):
    jitted = xp.jit(shifted, strict=True)
    with xp.config(**settings):
        for n in (30, 40, 50):
            ours = xp.asarray(data(n)) + 1
            assert_array_equal(jitted(ours, data(n)), shifted(theirs := data(n) + 1, data(n)))
            assert_array_equal(ours, theirs)
            assert_array_equal(jitted(data(n + 1), data(n + 1)), shifted(data(n + 1), data(n + 1)))
    assert "75" in str(jitted.explain(data(77), data(77)))
    assert traces(jitted) == 2


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: np.uint8(len(x)), OverflowError),
        (lambda x: np.uint64(100 - len(x)), OverflowError),
        (lambda x: np.vander(x[:3], 100 - len(x)), ValueError),
    ],
)
def test_a_length_that_numpy_refuses_raises_its_error(f, error):
    jitted = xp.jit(f)
    for n in (40, 41, 42):
        assert_same(jitted(data(n)), f(data(n)))
    assert traces(jitted) == 2
    with pytest.raises(error):
        jitted(data(300))


def test_threads_share_a_trace():
    jitted, lengths = xp.jit(lambda x: np.sort(x * 2)[1:], strict=True), range(100, 6000, 37)
    with ThreadPoolExecutor(4) as pool:
        for n, found in zip(lengths, pool.map(lambda n: jitted(data(n)), lengths)):
            assert_array_equal(found, np.sort(data(n) * 2)[1:])


def test_what_needs_a_fixed_shape_still_compiles():
    def f(x):
        terms = {}
        for i in range(len(x)):
            terms[i] = x[i] * i
        return terms[1] + len(terms)

    jitted = xp.jit(f, strict=True)
    for n in (5, 6, 7):
        assert_same(jitted(data(n)), f(data(n)))


def test_plans_that_do_not_repay_are_left_to_python(monkeypatch):
    monkeypatch.setattr(program, "_FREE_PLANS", 2)
    jitted = xp.jit(lambda x: x * 2)
    jitted(data(20))
    jitted(data(21))
    monkeypatch.setattr(regions.Gate, "admits", lambda *_, **__: False)
    with warnings.catch_warnings(action="error"):
        for n in range(2, 16):
            assert_array_equal(jitted(data(n)), data(n) * 2)
    (_, trace) = jitted._compiled._traces._by_age[-1]
    assert sum(map(len, trace.program._calls.values())) == 2

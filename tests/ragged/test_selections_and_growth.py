"""Selections given to functions that have no loop for them, and arrays that loops resize."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import lazyarr
from tests.guard_pages import guard_pages
from tests.ragged.compare import assert_same, defined, one_liner

SMOOTH = """
np.percentile(x[m], [10, 90])
np.quantile(a[m], 0.3, axis=0)
np.median(a[m], axis=0)
np.bincount(k[m], x[m])
np.polyfit(x[m], y[m], 2)
np.polyfit(x, y, 1, w=y)
np.linalg.lstsq(a[m], x[m])[0]
np.linalg.svd(a[m], compute_uv=False)
np.sort(a[m], axis=0)
s = x[m]; s.sort(); s
x[m].repeat(2).reshape(-1, 2).sum(1)
np.repeat(x, k)
a[m].reshape(3, len(a[m]))[1]
np.cov(a[m].T)
np.interp(y, np.sort(x[m]), y[m])
np.average(x[m], weights=y[m])
np.column_stack([x[m], y[m]])
abs(np.fft.rfft(x[m]))
np.convolve(x[m], [1, 2, 1]) * np.pad(x[m], 1)
np.einsum("ij,ik->jk", a[m], a[m])
np.delete(x, np.flatnonzero(m))
np.delete(a[m], -1, 0) * np.insert(x[m], k[0], 2.0)[2:, None]
np.insert(a, k[1] - 3, x[:3], axis=0)[:, 0] + np.delete(x, k[0]).sum()
np.r_[0, x[m], 1.5] + np.nan_to_num(x[m], nan=1).sum()
a[m].reshape(-1, 1, order="F") * np.concatenate([a[m], a[m]], None)[0]
np.unique(x[m] * 2, return_counts=True)[0]
np.linspace(0, x[0], m.sum())
""".strip().splitlines()
STEPPED = """
np.unique(k[m], return_counts=True, return_inverse=True)
np.unique(a[:, :2] > 0, axis=0)
np.histogram(x[m], 5)
np.setdiff1d(k, k[y > 0.9]), np.isin(k, k[y > 0.9])
x[m].argsort(), x[m].argmax(), np.bincount(k)
np.linalg.lstsq(a[m][:, [0, 1]] * (k[0] > 3), x[m])
np.searchsorted(np.sort(k[m]), k[0]), np.sort(x[m]).searchsorted(x[3], side="right")
""".strip().splitlines()
LOOPS = {
    "appends some": "h = np.zeros(0); for u, v in zip(x, y):;  if v > 0.5:;   h = np.append(h, u)",
    "history": "h = x[:1] * 1; for v in y:;  h = np.concatenate([h, [h[-1] / 2 + h.mean() * v]])",
    "until": "h = x[:2] + 0.1; while h[-1] < 30:;  h = np.append(h, h[-1] + h[-2] / 100 + 0.1)",
    "deletes": "h = x; while h.sum() > 3:;  h = np.delete(h, np.argmax(h))",
    "sorts": "h = np.empty(0); for v in x:;  h = np.insert(h, np.searchsorted(h, v), v)",
    "rows": "h = a[:0]; for row in a:;  if row[0] > 0:;   h = np.vstack([h, row])",
    "births": "h = x * 1; for _ in y[:9]:;  h = h[h < 0.9] * 1.1;  h = np.append(h, h[h > 0.9])",
    "pads": "h = x[:3] * 1; for i in range(len(x)):;  h = np.pad(h, (i % 2, 0), 'edge') * 1.01",
}


def arguments(n, seed=0):
    rng = np.random.default_rng(seed)
    return *rng.uniform(0, 1, (2, n)), rng.normal(size=(n, 3)), rng.integers(0, 8, n)


def with_mask(line, folder):
    return one_liner("x, y, a, k", f"m = y > 0.4; {line}", folder)


def loop(name, folder):
    return defined("x, y, a, k", [*LOOPS[name].split("; "), "return h"], folder)


def assert_compiles_for_any_length(function):
    jitted = lazyarr.jit(function, strict=True)
    with guard_pages("after"):
        for seed, n in enumerate([150, 150, 170, 40]):
            assert_same(jitted(*arguments(n, seed)), function(*arguments(n, seed)))


def assert_transforms(function):
    def loss(x, a, y, k):
        return np.sum(np.sin(function(x, y, a, k)))

    (x, y, a, k), (dx, _, da, _) = arguments(140), arguments(140, 1)
    ends = [loss(x + h * dx, a + h * da, y, k) for h in (1e-8, -1e-8)]
    gradient = lazyarr.grad(loss, (0, 1))
    for slopes in (gradient(x, a, y, k), lazyarr.jit(gradient, strict=True)(x, a, y, k)):
        along = np.vdot(slopes[0], dx) + np.vdot(slopes[1], da)
        assert along == pytest.approx((ends[0] - ends[1]) / 2e-8, rel=1e-4, abs=1e-5)
    mapped = lazyarr.vmap(loss, (0, None, 0, None))(np.stack([x, y]), a, np.stack([y, x]), k)
    assert_allclose(mapped, [loss(x, a, y, k), loss(y, a, x, k)])


@pytest.mark.parametrize("line", SMOOTH + STEPPED)
def test_a_selection_goes_to_any_function(line, tmp_path):
    assert_compiles_for_any_length(with_mask(line, tmp_path))


@pytest.mark.parametrize("line", SMOOTH)
def test_so_it_does_under_transforms(line, tmp_path):
    assert_transforms(with_mask(line, tmp_path))


@pytest.mark.parametrize("name", LOOPS)
def test_an_array_grows_and_shrinks_in_a_loop(name, tmp_path):
    assert_compiles_for_any_length(loop(name, tmp_path))
    assert_transforms(loop(name, tmp_path))


def test_second_derivatives_pass_through_a_postponed_call():
    def fit(x, y):
        return np.polyfit(x[y > 0.4], y[y > 0.4], 2)[0]

    x, y, *_ = arguments(12)
    slope, steps = lazyarr.jit(lazyarr.grad(fit), strict=True), 1e-6 * np.eye(12)
    differences = [(slope(x + h, y) - slope(x - h, y)) / 2e-6 for h in steps]
    assert_allclose(lazyarr.jit(lazyarr.hessian(fit), strict=True)(x, y), differences, atol=1e-4)


def test_results_outgrow_the_first_guess():
    def spread(x, counts):
        h = x[:1].copy()
        while len(h) < counts[0]:
            h = np.append(h, h[-1] + 1)
        return h, np.repeat(x, counts)

    jitted, x = lazyarr.jit(spread, strict=True), np.arange(3.0)
    for counts in ([5, 0, 1], [5000, 40000, 2]):
        assert_same(jitted(x, np.array(counts)), spread(x, np.array(counts)))
    mapped = lazyarr.vmap(lambda counts: np.repeat(x, counts).sum())
    with pytest.raises(ValueError, match="needs `jit` around it"):
        mapped(np.array([[1, 40000, 1]]))
    assert lazyarr.jit(mapped, strict=True)(np.array([[1, 40000, 1]])) == [40002]


def test_a_postponed_call_raises_and_warns_as_numpy_does():
    def low(x):
        return np.percentile(x[x > 0], 10), np.average(x[x > 0], weights=x[x > 0] - 1)

    jitted = lazyarr.jit(low, strict=True)
    assert_same(jitted(np.array([2.0, 3.0])), low(np.array([2.0, 3.0])))
    with pytest.raises(ZeroDivisionError):
        jitted(np.array([1.0, -1.0]))
    with pytest.warns(np.exceptions.RankWarning) as caught:
        lazyarr.jit(lambda x: np.polyfit(x[x > 0], x[x > 0], 3), strict=True)(np.array([1.0, 2.0]))
    assert [warning.filename for warning in caught] == [__file__]


def test_special_functions_take_a_selection():
    def function(x, y, a, k):
        z, m = x * 1, y > 0.4
        z[m] += special.erf(x[m])
        return z * special.logsumexp(x[m])

    def ours(x, y, a, k):
        z, m = x * 1, y > 0.4
        z[m] += lazyarr.special.erf(x[m])
        return z * lazyarr.special.logsumexp(x[m])

    assert_compiles_for_any_length(function)
    assert_transforms(function)
    assert_allclose(lazyarr.jit(ours, strict=True)(*arguments(9)), function(*arguments(9)))


def writes_through_a_reshape(x):
    kept = x[x > 0]
    kept.reshape(-1, 2)[0] = 7
    np.swapaxes(kept[:, None], 0, 1)[0, -1] = 8
    return kept


def may_keep_its_argument(x):
    h = x
    for i in range(200):
        if x[0] > i:
            h = np.append(h, i)
    h[0] = -1
    return h


def may_return_its_argument(x):
    for i in range(200):
        if x[0] > i:
            x = np.append(x, i)
    return x


def may_keep_an_alias(x):
    h = first = x * 1
    for i in range(200):
        if x[0] > i:
            h = np.append(h, i)
    return h is first


@pytest.mark.parametrize(
    "function",
    [writes_through_a_reshape, may_keep_its_argument, may_return_its_argument, may_keep_an_alias],
)
def test_copies_do_not_pass_for_the_arrays_that_they_stand_for(function):
    jitted = lazyarr.jit(function)
    for first in (3.0, -3.0, 3.0):
        ours, theirs = (np.array([first, 1, 2, first, 4, 5]) for _ in range(2))
        found, wanted = jitted(ours), function(theirs)
        assert_same((found, ours, found is ours), (wanted, theirs, wanted is theirs))


def test_a_growing_attribute():
    class Log:
        def __init__(self):
            self.values = np.zeros(0)

        def take(self, x):
            for value in x:
                if value > 0.5:
                    self.values = np.append(self.values, value)

    jitted, ours, theirs = lazyarr.jit(Log.take, strict=True), Log(), Log()
    for seed in range(4):
        jitted(ours, x := arguments(200, seed)[0])
        theirs.take(x)
        assert_same(ours.values, theirs.values)

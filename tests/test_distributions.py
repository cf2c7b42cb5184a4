"""Draws from keys: their distributions, their bits, bad parameters and derivatives."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import lazyarr as xp

KEY, N, LEVEL = xp.random.key(2), 8000, 1e-4


@pytest.fixture(autouse=True)
def interpreted():
    """The bits are the same when compiled, which two tests check."""
    with xp.config(backend="numpy"):
        yield


def drawn(method, *columns):
    """Return N draws for each row of parameters."""
    columns = [np.array(column)[:, None] for column in columns]
    return getattr(KEY, method)(*columns, (len(columns[0]), N)).compute()


def assert_follows(draws, cdf, what):
    """Compare with `cdf` at some of the draws, where they may also be rounded or whole."""
    points = np.unique(np.quantile(draws, np.linspace(0.001, 0.999, 60), method="lower"))
    points = points[np.isfinite(points) & ((abs(points) > 1e-300) | (draws.dtype.kind == "i"))]
    shares = np.searchsorted(np.sort(draws), points, side="right") / len(draws)
    assert len(points) and abs(shares - cdf(points)).max() < stats.kstwo.isf(LEVEL, len(draws)), (
        what
    )


def test_exponential():
    assert stats.kstest(KEY.exponential(N).compute(), "expon").pvalue > LEVEL


def test_gamma():
    shapes = [1e-4, 0.01, 0.5, 1 - 1e-9, 1, 2.5, 100, 1e8, 1e20]
    for a, draws in zip(shapes, drawn("gamma", shapes)):
        assert_follows(draws, stats.gamma(a).cdf if a < 1e9 else stats.norm(a, a**0.5).cdf, a)
    assert_allclose(KEY.gamma([1e-300, 1e300]), [0, 1e300])


def test_beta():
    pairs = [(0.5, 0.5), (1, 1), (2, 7), (0.01, 3), (1e-3, 1e4), (1e6, 2e6), (300, 0.3)]
    for pair, draws in zip(pairs, drawn("beta", *zip(*pairs))):
        assert_follows(draws, stats.beta(*pair).cdf, pair)
    ends, middle = drawn("beta", [1e-300, 1e308], [3e-300, 1e308])
    assert set(ends) == {0, 1} and stats.binomtest(int(ends.sum()), N, 0.25).pvalue > LEVEL
    assert_allclose(middle, 0.5)


def test_student_t():
    freedoms = [0.05, 1, 2, 4.5, 1e3, 1e200, np.inf]
    for df, draws in zip(freedoms, drawn("student_t", freedoms)):
        assert_follows(draws, stats.t(df).cdf if df < 1e9 else stats.norm.cdf, df)


def test_dirichlet():
    alpha = np.array([[0.05, 1, 4], [1e-5, 2e-5, 1e-5], [1e5, 1e5, 3e5]])
    draws = KEY.dirichlet(alpha, (N, 3)).compute()
    assert_allclose(draws.sum(-1), 1, 1e-15)
    assert_allclose(draws.mean(0), alpha / alpha.sum(-1, keepdims=True), atol=0.02)
    for row in (0, 2):
        assert_follows(draws[:, row, 0], stats.beta(alpha[row, 0], alpha[row, 1:].sum()).cdf, row)


def test_poisson():
    rates = [1e-3, 0.7, 5, 9.999, 10, 10.6, 47.3, 1e4, 1e10, 1e17, 9e18]
    for rate, draws in zip(rates, drawn("poisson", rates)):
        law = stats.poisson(rate) if rate < 1e9 else stats.norm(rate, rate**0.5)
        assert_follows(draws, law.cdf, rate)
        assert rate < 10 or abs((draws % 2).mean() - 0.5) < 0.03
    assert not drawn("poisson", [0, 1e-300]).any()


def test_binomial():
    cases = [(1, 0.3), (5, 0.5), (19, 0.5), (20, 0.5), (100, 0.93), (100, 0.11), (1000, 0.7)]
    cases += [(10**15, 3e-15), (10**15, 2e-14), (10**12, 1 - 2e-11), (9 * 10**18, 0.4)]
    for (n, p), draws in zip(cases, drawn("binomial", *zip(*cases))):
        law = stats.binom(n, p) if n < 1e18 else stats.norm(n * p, (n * p * (1 - p)) ** 0.5)
        assert_follows(draws, law.cdf, (n, p))
        assert 0 <= draws.min() <= draws.max() <= n
    assert KEY.binomial([0, 7, 2**60 + 1], [0.5, 0, 1]).tolist() == [0, 0, 2**60 + 1]


@pytest.mark.parametrize("size", [1, 2, 5, 64, 100])
def test_categorical(size):
    logits = np.random.default_rng(size).normal(size=(2, size)) + np.array([[0], [1e4]])
    logits[1, ::2] = -np.inf if size > 1 else 0
    draws = KEY.categorical(logits, (N, 2)).compute()
    for row, chances in zip(draws.T, special.softmax(logits, -1)):
        assert chances[row].all()
        assert_follows(row, np.cumsum(chances).__getitem__, size)


def test_permutation():
    orders = KEY.split(4800).permutation(4).compute()
    counts = [(orders == order).all(1).sum() for order in itertools.permutations(range(4))]
    assert sum(counts) == 4800 and stats.chisquare(counts).pvalue > LEVEL
    order = KEY.permutation(5000).compute()
    assert_array_equal(np.sort(order), np.arange(5000))
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.06
    rows = np.arange(12.0).reshape(6, 2)
    assert_array_equal(KEY.permutation(rows), rows[KEY.permutation(6).compute()])
    assert (KEY.permutation(0).tolist(), KEY.permutation(1).tolist()) == ([], [0])


def test_fold_in():
    folded = KEY.fold_in(np.arange(-2, 2000))
    assert_array_equal(folded[1].data, KEY.fold_in(-1).data)
    assert_array_equal(folded[9].data, xp.jit(KEY.fold_in)(7).data)
    words = np.concatenate([folded.data.compute(), KEY.split(2000).data.compute()])
    assert len(np.unique(words, axis=0)) == len(words)
    assert stats.kstest(folded.uniform().compute(), "uniform").pvalue > LEVEL
    assert_array_equal(
        KEY.split(3).fold_in(np.arange(2)).data[2, 1], KEY.split(3)[2].fold_in(1).data
    )


def every_draw(key, a):
    return (
        key.exponential(a.shape),
        key.gamma(a),
        key.beta(a, 2),
        key.student_t(a),
        key.dirichlet(xp.stack([a, 2 * a, a + 1], -1)),
        key.poisson(a),
        key.binomial(60, a / (1 + a)),
        key.categorical(xp.stack([a, 0 * a, -a], -1)),
        key.fold_in(3).permutation(a.size),
    )


def test_the_same_bits_everywhere():
    a = 10 ** np.linspace(-3, 3, 9001)
    with xp.config(backend="numpy"):
        expected = xp.compute(*every_draw(KEY, xp.asarray(a)))
    for threads in (1, 2):
        with xp.config(backend="numba", threads=threads):
            for got, want in zip(xp.compute(*xp.jit(every_draw)(KEY, a)), expected, strict=True):
                assert_array_equal(got, want, strict=True)


def test_batches_give_the_draws_of_each_key():
    keys, a = KEY.split(2), np.array([0.3, 25.0])
    alone = [xp.compute(*every_draw(key, x)) for key, x in zip(keys, xp.asarray(a))]
    for want, got in zip(zip(*alone), xp.vmap(every_draw)(keys, a), strict=True):
        assert_array_equal(got, np.stack(want))
    assert_array_equal(keys.gamma(a)[1], keys[1].gamma(a))


def test_draws_in_a_loop_need_no_python():
    def step(rate, i):
        key = KEY.fold_in(i)
        return key.gamma(rate) + 8, (key.poisson(rate), key.permutation(40)[:2])

    def chain(rate):
        return xp.scan(step, rate, xp.arange(4))[1]

    want = chain(np.array(5.0))
    with xp.config(backend="numba"):
        compiled = xp.jit(chain)
        for got, expected in zip(compiled(np.array(5.0)), want, strict=True):
            assert_array_equal(got, expected)
        assert "0 library calls" in str(compiled.explain(np.array(5.0)))


def test_shapes_and_dtypes():
    assert KEY.gamma(2).shape == () and KEY.beta(np.ones((2, 1)), np.ones(3)).shape == (2, 3)
    assert KEY.dirichlet(np.ones(3), 5).shape == (5, 3) and KEY.categorical(
        np.ones((2, 3))
    ).shape == (2,)
    assert KEY.student_t(3, 2, dtype=xp.float32).dtype == np.float32
    assert KEY.poisson(30, (0, 2)).compute().shape == (0, 2) and KEY.poisson(3).dtype == np.int64
    assert_array_equal(KEY.gamma(0.5, 40)[:7], KEY.gamma(0.5, 7))


def test_bad_parameters_of_floats_give_nan():
    bad = np.array([0, -1, np.nan, -np.inf, np.inf])
    for draws in (KEY.gamma(bad), KEY.beta(bad, 1), KEY.beta(1, bad), KEY.student_t(bad[:4])):
        assert np.isnan(draws.compute()).all()
    assert np.isnan(KEY.dirichlet([[1, -1], [1, 1]]).compute()).tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        *[(lambda x=x: KEY.poisson([1, x]), "rate from 0") for x in (-1, np.nan, np.inf, 1e19)],
        *[(lambda n=n: KEY.binomial(n, 0.5), "whole number n") for n in (-1, 2.5, np.nan)],
        *[(lambda p=p: KEY.binomial(50, p), "probability p") for p in (-0.1, 1.1, np.nan)],
        *[(lambda x=x: KEY.categorical([-np.inf, x]), "finite") for x in (-np.inf, np.inf, np.nan)],
        (lambda: KEY.categorical(1.0), "last axis"),
        (lambda: KEY.dirichlet(np.ones(0)), "last axis"),
        (lambda: KEY.gamma(np.ones(3), 2), "do not broadcast"),
        (lambda: KEY.gamma(1j), "must be real"),
        (lambda: KEY.permutation(-1), "negative"),
        (lambda: KEY.fold_in(0.5), "needs an integer"),
        (lambda: KEY.fold_in(2**64), "64 bits"),
    ],
)
def test_other_bad_parameters_raise(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw().compute()


def test_a_gamma_draw_stays_at_its_quantile():
    a = np.repeat([0.02, 0.3, 1.0, 3.0, 15.0, 1e4], 20)
    with xp.config(backend="numpy"):
        x, slope = map(np.asarray, xp.jvp(KEY.gamma, (a,), (np.ones_like(a),)))
        gradient = xp.grad(lambda a: xp.sum(KEY.gamma(a)))
        curvature = xp.jvp(gradient, (a,), (np.ones_like(a),))[1]
        assert_allclose(gradient(a), slope, 1e-14)
    step = 1e-4 * a
    up, down = (special.gammaincinv(a + d, special.gammainc(a, x)) for d in (step, -step))
    assert_allclose(slope, (up - down) / (2 * step), 1e-3)
    assert_allclose(curvature, (up - 2 * x + down) / step**2, 1e-2, 1e-8)


@pytest.mark.parametrize(
    ("statistic", "a", "slope"),
    [
        (lambda a: KEY.beta(a, 2, N), 0.5, 2 / 2.5**2),
        (lambda a: KEY.dirichlet(a * xp.asarray([1.0, 0, 0]) + 1, N)[:, 1], 2.0, -1 / 25),
        (lambda df: KEY.student_t(df, N) ** 2, 12.0, -2 / 100),
        (lambda a: xp.log(KEY.gamma(a, N)), 0.05, special.polygamma(1, 0.05)),
        (lambda rate: rate + 0.0 * KEY.poisson(rate, N), 30.0, 1),
    ],
)
def test_derivatives_of_means(statistic, a, slope):
    assert_allclose(xp.grad(lambda a: xp.mean(statistic(a)))(a), slope, 0.1)

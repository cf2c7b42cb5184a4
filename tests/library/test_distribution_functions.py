"""Incomplete gamma, Student's t, Bessel and other functions that likelihoods are made of."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import lazyarr as xp
from lazyarr import special
from tests.transforms.test_accuracy import check_derivatives, expit

rng = np.random.default_rng(0)
EPS = np.finfo(float).eps


def spread(low, high, n=60):
    return 10 ** rng.uniform(low, high, n)


def lower_gamma(a, x):
    return x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def upper_gamma(a, x):
    with mp.extradps(20 + int(max(x - a, 0) ** 2 / max(x, 1) / 2)):
        return 1 - lower_gamma(a, x)


def student(df, t):
    if t * t < min(df, 3):
        rise = mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)
        return 0.5 + t * rise / mp.sqrt(df) / mp.beta(df / 2, 0.5)
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
    return tail if t < 0 else 1 - tail


A = np.concatenate([spread(-12, 0, 30), spread(-1, 1.3, 120), spread(1, 5, 50)])
X = np.where(
    (rng.random(200) < 0.6) | (A > 100),
    abs(np.maximum(A, 1.5) + 3 * np.sqrt(A + 0.5) * rng.normal(size=200)),
    (A + 1) * spread(-2, 0.8, 200),
)
DF = np.concatenate([spread(-6, 0, 20), spread(0, 1.6, 100), spread(1.5, 3, 30)])
T = np.where(rng.random(150) < 0.7, rng.uniform(-7, 3, 150), -spread(-3, 2, 150))
LINE = np.append(spread(-10, 2.85), rng.uniform(-25, 25, 60))

# The reference, its arguments, the largest relative error in eps, and how much a tail adds to that.
ACCURACY = {
    "gammainc": (lower_gamma, [A, X], 100, 4),
    "gammaincc": (upper_gamma, [A, X], 100, 4),
    "stdtr": (student, [DF, T], 200, 4),
    "i0": (lambda x: mp.besseli(0, x), [LINE], 8, 0),
    "i1": (lambda x: mp.besseli(1, x), [LINE], 8, 0),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [np.append(LINE, 1e200)], 8, 0),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [np.append(LINE, 1e200)], 8, 0),
    "erfcx": (
        lambda x: mp.erfc(x) * mp.exp(x * x),
        [np.append(spread(-5, 8), LINE[60:] / 8)],
        8,
        0,
    ),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [np.append(LINE, -LINE)], 4, 0),
}


@pytest.mark.parametrize("name", ACCURACY)
def test_accuracy(name):
    exact, arguments, bound, growth = ACCURACY[name]
    with mp.workdps(40):
        want = np.array([float(exact(*map(mp.mpf, row))) for row in zip(*arguments)])
    size = np.maximum(abs(want), 1e-300)
    for backend in ("numpy", "numba"):
        with xp.config(backend=backend):
            got = getattr(special, name)(*map(xp.asarray, arguments)).compute()
        assert (abs(got - want) / size <= (bound + growth * abs(np.log(size))) * EPS).all()


def test_huge_parameters_give_the_normal_distribution():
    z = np.array([-30, -2, 0, 0.5, 6])
    for size in (2.0**80, 2.0**100):
        assert_allclose(special.gammainc(size, size + z * size**0.5), scipy.special.ndtr(z), 1e-7)
        assert_allclose(special.stdtr(size, z), scipy.special.ndtr(z), 1e-12)


EDGES = [-np.inf, -1e30, -3, -0.0, 0, 1e-30, 0.5, 1, 2, 180, 1e30, np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ACCURACY)
def test_edge_cases(name, dtype):
    arguments = np.array(list(itertools.product(EDGES, repeat=len(ACCURACY[name][1]))), dtype).T
    with xp.config(backend="numpy"):
        got = getattr(special, name)(*arguments).compute()
    with np.errstate(over="ignore"):
        want = getattr(scipy.special, name)(*arguments.astype(float)).astype(dtype)
    assert_allclose(got, want, max(1e-12, 4 * np.finfo(dtype).eps), strict=True)


POINTS = [(x,) for x in (1e-20, -0.3, 2.6, 19.5, -20.5, 300.0)]
GAMMA_POINTS = [
    (1e-8, 0.5),
    (0.7, 1e-9),
    (1.0, 2.0),
    (3.0, 3.0),
    (5.0, 70.0),
    (12.0, 12.0),
    (80.0, 9.0),
]
STUDENT_POINTS = [
    (0.1, -50.0),
    (1.0, 1e-9),
    (4.0, 0.0),
    (7.0, 1.4),
    (25.0, -2.0),
    (25.0, 30.0),
    (1e8, 1.0),
]


@pytest.mark.parametrize(
    ("name", "points", "bound"),
    [
        ("gammainc", GAMMA_POINTS, 500),
        ("gammaincc", GAMMA_POINTS[::2], 500),
        ("stdtr", STUDENT_POINTS, 10_000),
        ("i0", [(0.0,), *POINTS], 100),
        ("i1", [(0.0,), *POINTS], 100),
        ("i0e", [*POINTS, (1e9,)], 5000),
        ("i1e", [*POINTS, (1e9,)], 5000),
        ("erfcx", [(0.0,), (2.4,), *POINTS, (1e9,)], 1000),
        ("log_expit", [(0.0,), *POINTS], 100),
    ],
)
def test_derivatives(name, points, bound):
    exact = (lambda x: mp.log(expit(x))) if name == "log_expit" else ACCURACY[name][0]
    digits = 300 if name == "log_expit" else 200
    check_derivatives(getattr(special, name), exact, points, bound=bound, digits=digits)


def test_slopes_at_the_ends():
    slopes = xp.vmap(xp.grad(special.gammainc, (0, 1)))
    a, x = np.array([[0.5, 1, 2, 30, 2, 30, -1], [0, 0, 0, 0, np.inf, np.inf, 1]])
    with xp.config(backend="numpy"):
        assert_allclose(slopes(a, x), [[0] * 6 + [np.nan], [np.inf, 1, 0, 0, 0, 0, np.nan]])
        assert xp.grad(special.stdtr, (0, 1))(3.0, -np.inf) == (0, 0)
        assert (xp.grad(special.i0e)(0.0), xp.grad(special.i1e)(0.0)) == (0, 0.5)


def test_multigammaln(backend):
    a = np.array([1.5001, 2, 40, np.nan])
    assert_allclose(special.multigammaln(a, 4), scipy.special.multigammaln(a, 4), 1e-14)
    slope = scipy.special.digamma(3 - np.arange(4) / 2).sum()
    assert_allclose(xp.grad(special.multigammaln)(3.0, 4), slope, 1e-14)
    with pytest.raises(ValueError, match=r"a > \(d - 1\) / 2"):
        special.multigammaln(a, 5).compute()
    with pytest.raises(ValueError, match="whole number"):
        special.multigammaln(a, 1.5)


@pytest.mark.parametrize("name", [*ACCURACY, "multigammaln"])
def test_scipys_function_is_traced_as_ours(name):
    function, x = getattr(scipy.special, name), np.array([0.7, 3.0])
    rest = {"multigammaln": [2], "gammainc": [2.0], "gammaincc": [2.0], "stdtr": [2.0]}.get(
        name, []
    )
    with xp.config(backend="numpy"):
        assert_allclose(xp.vmap(lambda x: function(x, *rest))(x), function(x, *rest), 1e-13)


def test_extremes_are_scipys(backend):
    edges = np.array([1e-310, 1e-305, 2, 1e305, 1.7e308])
    a, b, x = np.meshgrid(edges, edges, [1e-306, 0.5])
    assert_allclose(special.betainc(xp.asarray(a), b, x), scipy.special.betainc(a, b, x), 1e-12)
    x = np.array([-np.inf, -711, 709, 711, np.inf])
    for name in ("i0", "i1"):
        assert_allclose(getattr(special, name)(xp.asarray(x)), getattr(scipy.special, name)(x))

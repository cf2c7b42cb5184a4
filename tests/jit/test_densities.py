"""SciPy's distributions under `jit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lazyarr as xp
from lazyarr.capture.library.families import CONTINUOUS, DISCRETE

X = np.array([-np.inf, -800, -40, -1, 0, 1e-9, 0.3, 1, 2, 2.5, 7, 30, 300, 1e5, np.inf, np.nan])
SHAPES = {
    "beta": (2.0, 3.5),
    "chi2": (3.0,),
    "gamma": (3.5,),
    "gennorm": (1.5,),
    "invgamma": (2.5,),
    "lognorm": (0.7,),
    "pareto": (2.5,),
    "t": (4.0,),
    "truncnorm": (-1.5, 2.75),
    "vonmises": (2.0,),
    "weibull_min": (1.5,),
    "wrapcauchy": (0.3,),
    "bernoulli": (0.3,),
    "betabinom": (9, 2.0, 3.5),
    "binom": (40, 0.3),
    "geom": (0.2,),
    "nbinom": (3.5, 0.4),
    "poisson": (3.0,),
}
EDGES = [
    ("beta", (0.01, 1.0)),
    ("gamma", (1.0,)),
    ("t", (np.inf,)),
    ("truncnorm", (25.0, np.inf)),
    ("truncnorm", (-np.inf, 0.5)),
    ("vonmises", (80.0,)),
    ("weibull_min", (0.5,)),
    ("bernoulli", (1.0,)),
    ("binom", (7, 0.0)),
    ("binom", (7, 1.0)),
    ("geom", (1.0,)),
    ("nbinom", (2.0, 1.0)),
    ("poisson", (0.0,)),
]
FAMILIES = [(name, SHAPES.get(name, ())) for name in (*CONTINUOUS, *DISCRETE)]


@pytest.fixture(autouse=True)
def interpreted():
    with xp.config(backend="numpy"), np.errstate(all="ignore"):
        yield


def methods_of(name):
    """Return a function of the point and the parameters, which gives all six methods."""
    density = "pmf" if name in DISCRETE else "pdf"
    family, names = getattr(stats, name), (density, f"log{density}", "cdf", "logcdf", "sf", "logsf")
    return lambda *given: np.stack([getattr(family, method)(*given) for method in names])


@pytest.mark.parametrize(("name", "shapes"), FAMILIES + EDGES)
def test_values_are_scipys(name, shapes):
    plain, x = methods_of(name), X[1:-2] if name in (*DISCRETE, "vonmises") else X
    function = xp.jit(plain, strict=True)
    for place in [(), (-1,) if name in DISCRETE else (-1, 2.5)]:
        found, wanted = function(x, *shapes, *place), plain(x, *shapes, *place)
        if name in ("betabinom", "vonmises", "wrapcauchy"):  # SciPy's tails are rounding errors
            found[3::2], wanted[3::2] = np.exp(found[3::2]), np.exp(wanted[3::2])
            assert_allclose(found, wanted, rtol=1e-10, atol=1e-12)
        else:
            assert_allclose(found, wanted, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize(("name", "shapes"), FAMILIES)
def test_slopes_and_batches_match_scipy(name, shapes):
    methods = methods_of(name)
    counts = shapes[:1] if name in ("binom", "betabinom") else ()
    if name in DISCRETE:
        x, q = np.array([0, 1] if name == "bernoulli" else [1, 2, 5]), shapes[len(counts) :]
    else:
        x, q = np.array([1.7, 1.9] if name == "pareto" else [0.3, 0.9]), (*shapes, 0.1, 1.25)
    q = np.array(q)

    def model(q):
        return methods(x, *counts, *q)[:, : 1 if name == "bernoulli" else None]

    steps = 1e-6 * np.eye(len(q))
    wanted = np.stack([model(q + h) - model(q - h) for h in steps], -1) / 2e-6
    assert_allclose(xp.jacobian(model)(q), wanted, rtol=1e-6, atol=1e-8)
    rows = np.stack([q, q * 1.01])
    assert_allclose(xp.vmap(model)(rows), [model(row) for row in rows], rtol=1e-10)


Y = np.array([0.4, 1.3, 2.2, 0.9])
POINTS = np.array([[0.2, 0.8], [0.6, 0.4], [0.5, 0.5]])
PRIOR, COUNTS = stats.gamma(2.0, scale=Y[:2]), stats.nbinom(n=3, p=0.4)
CLOUD, SHARES = stats.multivariate_normal([0, 1], [[2, 1], [1, 3]]), stats.dirichlet([2, 3])
DICE, log_density = stats.multinomial(4, [0.25, 0.75]), stats.halfcauchy.logpdf


def frozen_across_a_loop(q):
    noise, total = stats.t(4, loc=q[0], scale=q[1]), 0.0
    for i in range(len(Y)):
        total += noise.logpdf(Y[i])
    return total


MODELS = [
    frozen_across_a_loop,
    lambda q: stats.norm(q[0], scale=q[1]).logcdf(x=Y),
    lambda q: stats.poisson(q[0]).logpmf(k=[1, 4]),
    lambda q: stats.poisson.cdf(k=2, mu=q[0]),
    lambda q: stats.norm.logpdf(Y.astype(np.float32), q[0], q[1]),
    lambda q: PRIOR.logpdf(q) + COUNTS.sf(2) + log_density(q, scale=5),
    lambda q: stats.multivariate_normal.logpdf(POINTS, q, np.outer(q, q) + np.eye(2)),
    lambda q: stats.multivariate_normal.pdf(x=POINTS[0], cov=q, mean=[0, 1]),
    lambda q: stats.multivariate_normal(q[0], q[1], allow_singular=True).logpdf(Y),
    lambda q: CLOUD.logpdf(q) + SHARES.pdf(q / q.sum()) + DICE.pmf([1, 3]) * q[0],
    lambda q: stats.dirichlet.logpdf(POINTS.T, q) + stats.dirichlet(q).logpdf(q[:1] / 2),
    lambda q: stats.multinomial.logpmf([1, 3], 4, q / q.sum()),
]


def assert_slopes(model, q):
    wanted = [np.sum(model(q + h) - model(q - h)) / 2e-6 for h in 1e-6 * np.eye(len(q))]
    slope = xp.grad(lambda q: np.sum(model(q)))
    for function in (slope, xp.jit(slope, strict=True)):
        assert_allclose(function(q), wanted, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_each_spelling_compiles_and_differentiates(model):
    q = np.array([0.7, 1.2])
    found, wanted = xp.jit(model, strict=True)(q), model(q)
    assert type(found) is type(wanted) and np.shape(found) == np.shape(wanted)
    assert_allclose(found, wanted, rtol=1e-12)
    assert_slopes(model, q)


def test_a_censored_likelihood_selects_its_rows(compiled):
    def model(q):
        life = stats.weibull_min(q[0], scale=q[1])
        return life.logpdf(Y[Y < 1]).sum() + life.logsf(Y[Y >= 1]).sum()

    assert_slopes(model, np.array([0.7, 1.2]))


def test_a_frozen_distribution_is_read_afresh():
    function = xp.jit(lambda prior, x: prior.logpdf(x), strict=True)
    for prior in (stats.norm(0, 2.0), stats.norm(1, 3.0), stats.laplace(1, 3.0), CLOUD):
        assert_allclose(function(prior, POINTS), prior.logpdf(POINTS), rtol=1e-12)


def test_invalid_parameters_have_no_slope():
    value, slope = xp.value_and_grad(lambda s: stats.expon.logpdf(Y, scale=s).sum())(-1.0)
    assert np.isnan(value) and np.isnan(slope)


@pytest.mark.parametrize(
    ("plain", "x", "error"),
    [
        (lambda c: stats.multivariate_normal.logpdf([0, 0], cov=c, mean=Y[:2]), [1, 1e-12], "posi"),
        (lambda c: stats.multivariate_normal(cov=np.diag(c)).logpdf([0, 0]), [1, -1.0], "posi"),
        (lambda x: SHARES.logpdf(x), [0.5, 0.6], "simplex"),
    ],
)
def test_scipy_raises_its_own_errors(plain, x, error):
    with pytest.raises(ValueError, match=error):
        xp.jit(plain)(np.array(x))


@pytest.mark.parametrize("scale", [0.0, -1.0, np.nan])
def test_a_bad_parameter_gives_scipys_nan(scale, compiled):
    with np.errstate(all="ignore"):
        assert np.isnan(xp.jit(lambda x, s: stats.norm.logpdf(x, 0, s))(X, scale)).all()


SHIFTED = type(stats.norm)(a=0, name="norm")


@pytest.mark.parametrize(
    ("plain", "x"),
    [
        (lambda x: SHIFTED.pdf(x), np.array([-1.0, 1.0])),
        (lambda x: stats.norm.logpdf(x, 2**60), 2**60 + np.arange(3)),
        (lambda x: stats.gamma.logpdf(2.0, x, scale=x), np.int8([3, 4])),
    ],
)
def test_supports_and_integers_are_scipys(plain, x, compiled):
    assert_allclose(xp.jit(plain)(x), plain(x), rtol=1e-12)


@pytest.mark.parametrize(("a", "b"), [(1e6, 1e6), (3e9, 3.0001e9), (2.5, 3.0)])
def test_the_beta_density_keeps_its_digits(a, b):
    def density(x, a, b):
        return stats.beta.pdf(x, a, b)

    x = np.array([0.49999, 0.5])
    assert_allclose(xp.jit(density, strict=True)(x, a, b), density(x, a, b), 1e-11)

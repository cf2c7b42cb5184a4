"""SciPy's distributions under `jit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lazyarr as xp

X = np.array([-np.inf, -40, -1, 0, 1e-9, 0.3, 1, 2, 2.5, 7, 300, np.inf, np.nan])
CASES = [
    *(("norm", name, ()) for name in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf")),
    *(
        (family, name, shapes)
        for family, shapes in [
            ("beta", (2.0, 3.5)),
            ("expon", ()),
            ("gamma", (1.0,)),
            ("gamma", (3.5,)),
            ("t", (4,)),
            ("uniform", ()),
        ]
        for name in ("pdf", "logpdf")
    ),
]


@pytest.mark.parametrize(("family", "name", "shapes"), CASES)
@pytest.mark.parametrize("place", [{}, {"loc": -1, "scale": 2.5}])
def test_a_continuous_distribution_is_scipys(family, name, shapes, place, compiled):
    distribution = getattr(stats, family)

    def plain(x, shapes):
        return getattr(distribution, name)(x, *shapes, **place)

    function = xp.jit(plain, strict=True)
    for x in (X, 0.4):
        with np.errstate(all="ignore"):
            found, wanted = function(x, shapes), plain(x, shapes)
        assert type(found) is type(wanted)
        assert_allclose(found, wanted, rtol=1e-12, atol=1e-300)


def test_a_discrete_distribution_is_scipys(compiled):
    def plain(k, rate):
        return stats.poisson.logpmf(k, rate), stats.poisson.pmf(k, mu=rate)

    assert_allclose(xp.jit(plain, strict=True)(X[1:-2], 3.0), plain(X[1:-2], 3.0), rtol=1e-12)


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

"""Special functions against mpmath for accuracy, and against SciPy for edge cases."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr import special

rng = np.random.default_rng(0)
EPS = np.finfo(float).eps


def spread(low, high, n=60):
    """Return numbers whose logarithms are uniform between two powers of ten."""
    return 10 ** rng.uniform(low, high, n)


def inverse_ndtr(p):
    y = mp.mpf(scipy.special.ndtri(float(p)))
    return y - (mp.ncdf(y) - p) / mp.npdf(y)


def worst_error(got, exact, *arguments):
    with mp.workdps(60):
        want = np.array([float(exact(*map(mp.mpf, row))) for row in zip(*arguments)])
    return np.max(abs(got - want) / np.maximum(abs(want), 1e-300))


UNIT = np.concatenate([spread(-300, 0), spread(-3, 0), 1 - spread(-15, 0), 0.5 + spread(-15, -1)])
POSITIVE = np.concatenate([spread(-50, 50), spread(-2, 3), 1.4616321449683622 + spread(-15, 0)])
NEGATIVE = -spread(-3, 2.2)

# The reference, its arguments, and the largest relative error in units of eps.
ACCURACY = {
    "erfinv": (mp.erfinv, [np.concatenate([UNIT[60:], -UNIT[60:], spread(-40, 0)])], 6),
    "ndtri": (inverse_ndtr, [np.append(UNIT, 5e-324)], 6),
    "ndtr": (mp.ncdf, [rng.uniform(-5, 8, 100)], 30),
    "log_ndtr": (
        lambda x: mp.log(mp.ncdf(x)),
        [np.append(-spread(-3, 6, 200), spread(-3, 0.5))],
        16,
    ),
    "gamma": (mp.gamma, [np.concatenate([spread(-300, 0), spread(-1, 2.23, 200), NEGATIVE])], 12),
    "digamma": (mp.digamma, [POSITIVE], 6),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [rng.normal(0, 100, 100)], 4),
    "logit": (lambda p: mp.log(p / (1 - p)), [UNIT], 4),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [spread(0.5, 12, 200), spread(0, 12, 200)], 40),
    "rel_entr": (
        lambda x, y: x * mp.log(x / y),
        [np.append(POSITIVE, 1e300), np.append(np.full_like(POSITIVE, 1.46), 1e-300)],
        4,
    ),
}


@pytest.mark.parametrize("name", ACCURACY)
def test_accuracy(name, backend):
    exact, arguments, bound = ACCURACY[name]
    got = getattr(special, name)(*map(xp.asarray, arguments)).compute()
    assert worst_error(got, exact, *arguments) <= bound * EPS


@pytest.mark.parametrize("order", [1, 2, 5, 30])
def test_polygamma_accuracy(order, backend):
    x = np.append(spread(-4, 6), -spread(-2, 1.5, 20))
    got = special.polygamma(order, xp.asarray(x)).compute()
    assert worst_error(got, lambda x: mp.psi(order, x), x) <= 12 * (order + 1) * EPS


def test_digamma_of_negative_numbers(backend):
    got = special.digamma(xp.asarray(NEGATIVE)).compute()
    assert_allclose(got, [float(mp.digamma(x)) for x in NEGATIVE], rtol=8 * EPS, atol=16 * EPS)


def test_gamma_of_small_integers_is_exact(backend):
    assert_array_equal(special.gamma(xp.arange(2, 18)).compute(), np.cumprod(np.arange(1, 17)))


@pytest.mark.parametrize(("low", "high", "rtol"), [(-2, 3, 2e-12), (-1, 8, 1e-9)])
def test_betainc_around_the_mean(low, high, rtol):
    a, b = spread(low, high, 500), spread(low, high, 500)
    deviation = np.sqrt(a * b / (a + b + 1)) / (a + b)
    x = np.clip(a / (a + b) + deviation * rng.normal(0, 2, 500), 0, 1)
    assert_allclose(special.betainc(a, b, x).compute(), scipy.special.betainc(a, b, x), rtol)


def test_betainc_of_huge_parameters():
    def exact(a, b, x):  # SciPy's own loses digits here
        scale = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
        start = x - 14 * mp.sqrt(a * b / (a + b) ** 3)
        return mp.quad(
            lambda t: mp.exp(scale + (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t)),
            [start, (start + x) / 2, x],
            maxdegree=5,
        )

    a, b = 10 ** np.random.default_rng(1).uniform(8, 12, (2, 12))
    x = a / (a + b) + np.sqrt(a * b / (a + b) ** 3) * np.linspace(-4, 4, 12)
    assert worst_error(special.betainc(a, b, x).compute(), exact, a, b, x) <= 2e-8


def test_betainc_in_the_tails():
    a, b, x = spread(-2, 2, 500), spread(-2, 4, 500), spread(-8, 0, 500)
    got = special.betainc(a, b, x).compute()
    assert_allclose(got, scipy.special.betainc(a, b, x), 2e-12, atol=1e-280)
    tiny = np.array([1e-20, 1e-200, 1e-300])
    assert_allclose(special.betainc(tiny, [1e20, 1e200, 1e300], tiny).compute(), 1)


EDGES = [-np.inf, -1e30, -200.5, -3, -1, -0.5, -0.0, 0, 1e-30, 0.5, 1, 2, 180, 1e30, np.inf, np.nan]
UNARY = "erf erfc erfinv ndtr log_ndtr ndtri gamma digamma psi expit logit entr"
ARITY = dict.fromkeys(UNARY.split(), 1) | {"xlogy": 2, "xlog1py": 2, "rel_entr": 2}
ARITY |= dict.fromkeys(
    ["gammasgn", "rgamma", "exprel", "erfcinv", "exp1", "expi", "expm1", "log1p", "softplus"], 1
)
ARITY |= dict.fromkeys(["inv_boxcox", "inv_boxcox1p", "kl_div", "huber"], 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ARITY)
def test_edge_cases(name, dtype, backend):
    arguments = np.array(list(itertools.product(EDGES, repeat=ARITY[name])), dtype).T
    got = getattr(special, name)(*map(xp.asarray, arguments)).compute()
    want = getattr(scipy.special, name)(*arguments)
    assert_allclose(got, want, 50 * np.finfo(dtype).eps, strict=True)


def test_edge_cases_of_the_beta_functions(backend):
    a, b = np.meshgrid(*[[-20.5, -3, -1, -0.5, 0, 1e-30, 0.5, 1, 2, 40, np.nan]] * 2)
    known = ~((a + b <= 0) & (a % 1 == 0.5) & (b % 1 == 0.5)) & ~np.isnan(a + b)
    got = special.betaln(a, b).compute()
    assert_allclose(got[known], scipy.special.betaln(a, b)[known], 1e-13, atol=1e-14)
    assert np.isnan(got[np.isnan(a + b)]).all()
    parameters = [-1, 0, 0.5, 3, np.inf, np.nan]
    a, b, x = np.meshgrid(parameters, parameters, [-1, 0, 0.3, 1, 2, np.nan])
    assert_allclose(special.betainc(a, b, x).compute(), scipy.special.betainc(a, b, x), 1e-13)


def test_polygamma_with_an_array_of_orders(backend):
    n, x = np.arange(4)[:, None], np.array([-2, -0.3, 0, 0.7, 40, np.inf, np.nan])
    assert_allclose(special.polygamma(n, x).compute(), scipy.special.polygamma(n, x), 1e-13)
    with pytest.raises(ValueError, match="integer from 0 to 170"):
        special.polygamma(-1, x)
    with pytest.raises(ValueError, match="integer from 0 to 170"):
        special.polygamma(n + 0.5, x).compute()


ROWS = np.array(
    [[0, -40, -50], [1e3, 1e3, 999], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1], [-np.inf, 2, 3]]
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
@pytest.mark.parametrize(
    ("x", "axis"), [(ROWS, 1), (ROWS[:2], None), (np.arange(6).reshape(2, 3), 0)]
)
def test_normalising_functions(name, x, axis, backend):
    got = getattr(special, name)(xp.asarray(x), axis=axis).compute()
    assert_allclose(got, getattr(scipy.special, name)(x, axis=axis), 1e-14, strict=True)


@pytest.mark.parametrize(
    ("a", "options"),
    [
        (ROWS[:2], {"b": np.array([1, -3, 0.5]), "return_sign": True, "axis": 1}),
        (ROWS[3], {"b": np.array([0, 2, 1]), "keepdims": True}),
        (ROWS[0], {"b": -1.0}),
        (ROWS[:2] * (1 + 0.5j), {"axis": 0, "return_sign": True}),
        (np.zeros((2, 0)), {"axis": 1}),
        (np.float32(3), {}),
    ],
)
def test_logsumexp_options(a, options, backend):
    got, want = special.logsumexp(a, **options), scipy.special.logsumexp(a, **options)
    for ours, theirs in zip(got, want) if options.get("return_sign") else [(got, want)]:
        assert_allclose(ours.compute(), theirs, 1e-13, strict=True)


def test_operands_promote_and_broadcast():
    single = xp.ones((2, 1), dtype=xp.float32)
    assert special.betainc(0.5, single, 0.25).compute().dtype == np.float32
    assert special.xlogy(single, [1, 2, 3]).compute().shape == (2, 3)
    assert special.erf(xp.ones(2, dtype=xp.int8)).dtype == np.float64
    assert_allclose(special.xlogy([0, 2], [0, 1j]).compute(), [0, np.pi * 1j])
    with pytest.raises(TypeError, match=r"special\.gamma takes real numbers"):
        special.gamma(1j)


def test_scipy_finds_the_functions_and_stays_lazy():
    def program(x):
        return scipy.special.digamma(x) + scipy.special.betainc(x, 2 * x, scipy.special.expit(x))

    assert_allclose(xp.jit(program)(POSITIVE[-9:]), program(POSITIVE[-9:]), 1e-13)

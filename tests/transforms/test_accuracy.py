"""First and second derivatives against mpmath: near zeros, in the tails and at ties.

A derivative may be off by a multiple of eps times its size plus its change under a relative
nudge of the arguments. Nothing can do better than that where the arguments are rounded.
"""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from lazyarr import special
from tests.processes import run_python

SMALL = [1e-30, 5.6e-17, 1e-8, 1e-3, 0.3]
UNIT = [*SMALL, 0.5, 0.9, 1 - 1e-6, 1 - 1e-15]
MODERATE = [*SMALL, 0.7, 1.0, 2.4, 3.7, 9.0, 20.0]
POSITIVE = [*MODERATE, 300.0, 1e8, 1e17, 1e100]


def signed(values):
    return [0.0, *values, *(-x for x in values)]


def expit(x):
    return 1 / (1 + mp.exp(-x))


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


TAILS = signed([*MODERATE, 40.0, 300.0])
FEW = [1e-9, 0.4, 1.0, 30.0, 1e12]
COMPLEX = [1e-20 + 1e-20j, 0.3 - 0.4j, -2 + 1j, 1 + 1e-9j, 1e-9 - 1j, 25 + 1j, 1 - 25j, -40 - 40j]

# Ours, the reference, and the values of each argument.
CASES = {
    **{
        name: (getattr(xp, name), getattr(mp, name), values)
        for names, values in [
            ("exp expm1 sin cos tan sinh cosh tanh", TAILS),
            ("asin acos atanh", signed(UNIT)),
            ("atan asinh", signed(POSITIVE)),
            ("sqrt cbrt log log10", POSITIVE),
            ("log1p", [*signed(UNIT), 1e17, 1e100]),
            ("acosh", [1 + 1e-15, 1 + 1e-6, 2.0, 1e17, 1e100]),
        ]
        for name in names.split()
    },
    **{
        f"complex {name}": (getattr(xp, name), getattr(mp, name), COMPLEX)
        for name in "expm1 log1p sqrt tan tanh asin acos atan asinh acosh atanh".split()  # noqa: SIM905
    },
    "complex sinc": (xp.sinc, mp.sincpi, COMPLEX),
    "sinc": (xp.sinc, mp.sincpi, TAILS),
    "exp2": (xp.exp2, lambda x: 2**x, TAILS),
    "log2": (xp.log2, lambda x: mp.log(x, 2), POSITIVE),
    "reciprocal": (xp.reciprocal, lambda x: 1 / x, POSITIVE),
    "modf": (lambda x: xp.modf(x)[0], lambda x: x, signed(SMALL)),
    **{
        f"power {n}": (lambda x, n=n: x**n, lambda x, n=n: x**n, [1e-15, 0.3, 1.0, 7.0, 1e15])
        for n in (-12, -6, -3, -2, -1.5, -0.5, 1e-9, 0.5, 1.5, 2.5, 3, 7)
    },
    "power": (xp.pow, lambda x, y: x**y, FEW, [-3.0, 0.0, 1e-12, 0.5, 1.0, 2.0]),
    "divide": (xp.divide, lambda x, y: x / y, signed(FEW), FEW),
    "hypot": (xp.hypot, mp.hypot, signed(FEW), [*FEW, 1e-30, 1e100]),
    "atan2": (xp.atan2, mp.atan2, signed(FEW), [*FEW, 1e-20, 1e100]),
    "logaddexp": (
        xp.logaddexp,
        lambda x, y: mp.log(mp.exp(x) + mp.exp(y)),
        *[[-300.0, -1.0, 0.0, 1e-20, 40.0, 1e17]] * 2,
    ),
    "erf": (special.erf, mp.erf, signed(MODERATE)),
    "erfc": (special.erfc, mp.erfc, signed(MODERATE)),
    "erfinv": (special.erfinv, mp.erfinv, signed(UNIT)),
    "ndtr": (special.ndtr, mp.ncdf, signed(MODERATE)),
    "log_ndtr": (special.log_ndtr, log_ndtr, [*TAILS, -19.0, -1e4, -1e9]),
    "ndtri": (special.ndtri, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), UNIT),
    "gamma": (special.gamma, mp.gamma, [*MODERATE, 160.0, -0.5, -1e-8, -20.3]),
    "gammaln": (special.gammaln, lambda x: mp.loggamma(x).real, [*POSITIVE, -0.5, -20.3]),
    "digamma": (special.digamma, mp.digamma, [*MODERATE[::2], 1e17, -0.5, -20.3]),
    "betaln": (special.betaln, lambda a, b: mp.log(mp.beta(a, b)), FEW, FEW),
    "expit": (special.expit, expit, TAILS),
    "logit": (special.logit, lambda p: mp.log(p / (1 - p)), UNIT),
    "entr": (special.entr, lambda x: -x * mp.log(x), POSITIVE),
    "xlogy": (special.xlogy, lambda x, y: x * mp.log(y), signed(FEW), FEW),
    "xlog1py": (special.xlog1py, lambda x, y: x * mp.log1p(y), signed(FEW), [0.0, -0.9, *FEW]),
    "rel_entr": (special.rel_entr, lambda x, y: x * mp.log(x / y), FEW, FEW),
    "softmax": (
        lambda x: special.softmax(xp.stack([x, 0 * x]))[0],
        expit,
        signed([1.0, 30.0, 300.0]),
    ),
    "log_softmax": (
        lambda x, y: special.log_softmax(xp.stack([x, y]))[0],
        lambda x, y: mp.log(expit(x - y)),
        *[[-1.0, 30.0, 300.0]] * 2,
    ),
    "std": (
        lambda x, y: xp.std(xp.stack([x, y, 0 * x])),
        lambda x, y: mp.sqrt(2 * (x * x + y * y - x * y)) / 3,
        [0.5, 3.0],
        [-1.0, 2.0],
    ),
}


def partial(f, point, indices):
    """Differentiate by central differences, in so many digits that they are exact."""
    if not indices:
        return f(*point)
    i, *rest = indices
    step = mp.mpf(10) ** -45 * (min(abs(point[i]), 1) or 1)
    up, down = ([*point[:i], point[i] + d, *point[i + 1 :]] for d in (step, -step))
    return (partial(f, up, rest) - partial(f, down, rest)) / (2 * step)


def reference(f, point, indices, digits):
    """Return a derivative, and the scale of its rounding errors."""
    with mp.workdps(digits):
        point = [mp.mpmathify(x) for x in point]
        exact, nudge = partial(f, point, indices), mp.mpf(10) ** -25
        scale = abs(exact)
        for i in range(len(point)):
            moved = [*point[:i], point[i] * (1 + nudge), *point[i + 1 :]]
            scale += abs(partial(f, moved, indices) - exact) / nudge
        return complex(exact), float(scale)


def forward(f, i):
    return lambda *xs: xp.jvp(
        lambda x: f(*xs[:i], x, *xs[i + 1 :]), (xs[i],), (xp.ones_like(xs[i]),)
    )[1]


def reverse(f, i):
    return lambda *xs: xp.grad(f, i, holomorphic=xs[i].dtype.kind == "c")(*xs)


def check_derivatives(f, exact, points, *, bound=100, digits=450, orders=(1, 2), backend="numpy"):
    """Check every partial derivative of these orders, in every order of the two modes."""
    arguments = [np.array(column) for column in zip(*points)]
    for order in orders:
        for indices in itertools.combinations_with_replacement(range(len(arguments)), order):
            want, scale = map(
                np.array, zip(*(reference(exact, p, indices, digits) for p in points))
            )
            for modes in itertools.product((forward, reverse), repeat=order):
                derivative = f
                for mode, i in zip(modes, indices):
                    derivative = mode(derivative, i)
                with xp.config(backend=backend):
                    got = xp.vmap(derivative)(*arguments)
                wrong = ~(abs(got - want) <= bound * 2.2e-16 * scale + 1e-250)
                rows = [(points[i], got[i], want[i]) for i in np.flatnonzero(wrong)[:4]]
                assert not rows, (indices, [mode.__name__ for mode in modes], rows)


@pytest.mark.parametrize("name", CASES)
def test_two_derivatives_keep_their_digits(name):
    f, exact, *values = CASES[name]
    digits = 150 if name in ("erfinv", "ndtri", "betaln") else 450
    check_derivatives(f, exact, list(itertools.product(*values)), digits=digits)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tails_in_kernels(dtype):
    x = np.array([-30, -9, 1e-12, 0.4, 20], dtype)
    functions = xp.tanh, special.expit, xp.sinc, special.log_ndtr, lambda x: xp.logaddexp(x, 0)

    def derivatives(x):
        return [xp.vmap(g)(x) for f in functions for g in (xp.grad(f), xp.grad(xp.grad(f)))]

    with xp.config(backend="numpy"):
        want = derivatives(x.astype(float))
    assert_allclose(xp.jit(derivatives)(x), want, rtol=800 * np.finfo(dtype).eps, atol=1e-37)


@pytest.mark.parametrize("name", ["asin", "acos", "acosh", "asinh"])
def test_the_sign_of_zero_picks_the_side_of_a_branch_cut(name):
    slope = xp.vmap(xp.grad(getattr(xp, name), holomorphic=True))
    pairs = list(itertools.product([-2, 2], [-1.0, 1.0]))
    on, beside = (
        np.array([complex(*(x, side * gap)[:: -1 if name == "asinh" else 1]) for x, side in pairs])
        for gap in (0.0, 1e-30)
    )
    assert_allclose(slope(on), slope(beside))


def test_higher_derivatives_of_sinc():
    check_derivatives(
        xp.sinc, mp.sincpi, [(x,) for x in (0.0, 1e-9, 0.6, 0.81, 5.2)], orders=(3, 4)
    )


def test_logaddexp_of_large_numbers_shares_exactly():
    slopes = xp.grad(xp.logaddexp, (0, 1))
    assert slopes(1e17, 1e17) == (0.5, 0.5)
    assert_allclose(slopes(1e12 + 1, 1e12), [float(expit(1)), float(expit(-1))], rtol=1e-15)


def norm(v):
    return xp.hypot(v[0], v[1])


def matern(r):
    return 3 * (1 + r) * xp.exp(-r)


def huber(r):
    inner = xp.minimum(r, 1.5)
    return 0.5 * inner**2 + 1.5 * (r - inner)


def in_a_loop(v):
    return xp.scan(lambda total, w: (total + norm(w * v) ** 2, None), xp.zeros(()), xp.arange(3.0))[
        0
    ]


def written(v):
    residuals = xp.ones(3)
    residuals[1] = norm(v)
    return xp.sum(residuals**2)


EYE, ONES = np.eye(2), np.ones((2, 2))
SMOOTH_IN_A_KINK = {
    "abs": (lambda v: xp.sum(xp.abs(v) ** 2), 2 * EYE),
    "twice recorded": (lambda v: xp.sum(0.5 * xp.abs(v) * xp.abs(v)), EYE),
    "complex abs": (lambda v: xp.square(xp.abs(v[0] + 2j * v[1])), np.diag([2, 8])),
    "spectrum": (lambda v: xp.sum(xp.abs(xp.fft.fft(v)) ** 2), 4 * EYE),
    "copysign": (lambda v: xp.sum(xp.copysign(v, -1) ** 2), 2 * EYE),
    "hypot": (lambda v: norm(v) ** 2, 2 * EYE),
    "norm": (lambda v: xp.linalg.norm(v) ** 2, 2 * EYE),
    "norms of rows": (
        lambda v: xp.sum(xp.linalg.norm(ONES * v, axis=1, keepdims=True) ** 2),
        4 * EYE,
    ),
    "std": (lambda v: xp.std(v) ** 2, EYE - ONES / 2),
    "nanstd": (lambda v: xp.nanstd(v) ** 2, EYE - ONES / 2),
    "nested": (lambda v: norm(xp.abs(v)) ** 2 + xp.hypot(xp.abs(v[0]), 1), np.diag([3, 2])),
    "scaled": (lambda v: xp.exp(-((norm(v) / xp.asarray(np.array(2.0))) ** 2)), -EYE / 2),
    "moved": (lambda v: xp.sum(xp.abs(v)[np.array([0, 0, 1])][:, None] ** 2), np.diag([4, 2])),
    "array power": (
        lambda v: xp.sum(xp.abs(v) ** xp.asarray(np.array([2.0, 3.0]))),
        np.diag([2, 0]),
    ),
    "joined": (lambda v: xp.sum(xp.stack([norm(v), v[0] + 1, xp.abs(v[1])]) ** 2), 4 * EYE),
    "written": (written, 2 * EYE),
    "dot": (lambda v: (3 * xp.abs(v)) @ xp.abs(v), 6 * EYE),
    "cube": (lambda v: norm(v) ** 3, 0 * EYE),
    "cos": (lambda v: xp.cos(2 * norm(v)), -4 * EYE),
    "sinc": (lambda v: xp.sinc(norm(v)), -(np.pi**2) / 3 * EYE),
    "matern": (lambda v: matern(norm(v)), -3 * EYE),
    "huber": (lambda v: xp.sum(huber(xp.abs(v))), EYE),
    "softplus": (lambda v: xp.sum(xp.maximum(v, 0) + xp.log1p(xp.exp(-xp.abs(v)))), EYE / 4),
    "in a loop": (in_a_loop, 10 * EYE),
    "true kink": (lambda v: xp.sum(xp.abs(v)) + norm(v), 0 * EYE),
}


@pytest.mark.parametrize("name", SMOOTH_IN_A_KINK)
def test_curvature_at_a_kink(name):
    f, want = SMOOTH_IN_A_KINK[name]
    zero, units = np.zeros(2), np.eye(2)

    def along(f, unit):
        return lambda v: xp.jvp(f, (v,), (unit,))[1]

    with xp.config(backend="numpy"):
        assert_allclose(xp.hessian(f)(zero), want, atol=1e-15)
        assert_allclose([xp.grad(along(f, u))(zero) for u in units], want, atol=1e-15)
        assert_allclose(along(along(f, units[0]), units[0])(zero), want[0, 0], atol=1e-15)
        if name != "true kink":
            assert_allclose(xp.hessian(f)(np.array([1e-7, -2e-7])), want, atol=1e-5)


def test_a_squared_kink_in_kernels_and_to_fourth_order():
    assert_allclose(xp.jit(xp.hessian(lambda v: matern(norm(v))))(np.zeros(2)), -3 * EYE)
    assert xp.grad(xp.grad(xp.grad(xp.grad(lambda x: xp.abs(x) ** 4))))(0.0) == 24
    assert xp.grad(lambda x: xp.exp(-xp.abs(x)))(np.inf) == 0


def test_the_rules_are_there_in_a_fresh_process():
    assert run_python("import lazyarr as xp; print(xp.grad(xp.tanh)(0.0))").strip() == "1.0"

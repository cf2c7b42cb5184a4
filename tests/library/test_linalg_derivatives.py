"""First and second derivatives against mpmath: in general, at ties and near singularity."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from lazyarr import linalg


def sample(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_spectrum(values, rows=None, symmetric=False):
    n = len(values)
    left = np.linalg.qr(sample(rows or n, n))[0]
    return (left * values) @ (left if symmetric else np.linalg.qr(sample(n, n, seed=1))[0]).T


def along(ours, exact, a, direction=None, rtol=1e-7, orders=(1, 2)):
    """Compare the derivatives of `f(a + t * direction)` at zero."""
    direction = sample(*a.shape, seed=2) if direction is None else direction

    def line(t):
        return exact(mp.matrix(a.tolist()) + t * mp.matrix(direction.tolist()))

    def f(t):
        return ours(a + t * direction)

    for order in range(1, max(orders) + 1):
        f = xp.grad(f)
        with mp.workdps(60):
            want = float(mp.re(mp.diff(line, 0, order, h=mp.mpf(10) ** -25)))
        assert_allclose(f(0.0), want, rtol, 1e-11)


def symmetric(a):
    return (a + a.T) / 2


def singular_values(a):
    return mp.svd(a, compute_uv=False)


def truncated_inverse(a, rank):
    u, s, v = mp.svd(a)
    return v.H * mp.diag([1 / x if i < rank else 0 for i, x in enumerate(s)]) * u.H


ONES = np.ones(3)
PAIRS = {
    "inv": (lambda a: linalg.inv(a)[0, 1], lambda a: (a**-1)[0, 1]),
    "solve": (lambda a: linalg.solve(a, ONES)[2], lambda a: mp.lu_solve(a, ONES.tolist())[2]),
    "det": (linalg.det, mp.det),
    "slogdet": (lambda a: linalg.slogdet(a)[1], lambda a: mp.log(abs(mp.det(a)))),
    "pinv": (lambda a: linalg.pinv(a)[0, 1], lambda a: (a**-1)[0, 1]),
    "power": (lambda a: linalg.matrix_power(a, -2)[1, 0], lambda a: (a**-2)[1, 0]),
    "qr": (lambda a: linalg.qr(a)[0][1, 2] ** 2, lambda a: mp.qr(a)[0][1, 2] ** 2),
    "expm": (lambda a: linalg.expm(3 * a)[2, 0], lambda a: mp.expm(3 * a)[2, 0]),
    "nuclear": (lambda a: linalg.norm(a, "nuc"), lambda a: sum(singular_values(a))),
    "cond": (lambda a: linalg.cond(a, 1), lambda a: mp.mnorm(a, 1) * mp.mnorm(a**-1, 1)),
    "cholesky": (
        lambda a: linalg.cholesky(a @ a.T + 1e-3 * np.eye(3))[2, 2],
        lambda a: mp.cholesky(a * a.T + 1e-3 * mp.eye(3))[2, 2],
    ),
    "triangular": (
        lambda a: linalg.solve_triangular(a, ONES, lower=True)[1],
        lambda a: (1 - a[1, 0] / a[0, 0]) / a[1, 1],
    ),
    "singular values": (
        lambda a: xp.sum(xp.cos(linalg.svdvals(a))),
        lambda a: sum(map(mp.cos, singular_values(a))),
    ),
}


@pytest.mark.parametrize("spectrum", [[3, 2, 1], [2, 2, 2], [2, 2 + 1e-9, 1], [2, 1, 1e-7]])
@pytest.mark.parametrize("name", PAIRS)
def test_functions_of_a_matrix(name, spectrum):
    along(*PAIRS[name], with_spectrum(spectrum), rtol=1e-6)


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-12, 1e-9, 1e-7, 1e-4, 1])
def test_symmetric_functions_of_eigenvalues_are_smooth_at_ties(gap):
    def ours(a):
        w = linalg.eigvalsh(symmetric(a))
        return xp.log(xp.sum(xp.exp(w))) * xp.sum(w * linalg.eigvalsh(symmetric(a)))

    def exact(a):
        w = mp.eigsy(symmetric(a), eigvals_only=True)
        return mp.log(sum(map(mp.exp, w))) * sum(x**2 for x in w)

    along(ours, exact, with_spectrum([1, 1 + gap, 0, gap, 3], symmetric=True))


@pytest.mark.parametrize("spectrum", [[2, 2, 0], [1, 0, 0], [0, 0, 0]])
@pytest.mark.parametrize("shape", ["tall", "wide", "complex"])
def test_even_functions_of_singular_values_are_smooth_at_zero(spectrum, shape):
    a, direction = with_spectrum(spectrum, 4), sample(4, 3, seed=3)
    if shape == "complex":
        a, direction = a * [1j, 1, -1j], direction + 1j * sample(4, 3, seed=4)
    pair = (a.T, direction.T) if shape == "wide" else (a, direction)
    along(*PAIRS["singular values"], *pair)


def test_the_whole_hessian_at_a_tie(backend):
    def energy(a):
        return xp.sum(linalg.svdvals(a) ** 2) + xp.sum(linalg.eigh(symmetric(a))[0] ** 2)

    want = xp.hessian(lambda a: xp.sum(a**2) + xp.sum(symmetric(a) ** 2))(np.eye(2))
    assert_allclose(xp.jit(xp.vmap(xp.hessian(energy)))(np.eye(2)[None])[0], want, atol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.eigvalsh(a)[1],
        lambda a: (linalg.eigvalsh(a)[1] - 2) ** 2,
        lambda a: linalg.eigvalsh(a) @ linalg.eigvalsh(2 * a),
        lambda a: xp.sum(xp.scan(lambda c, m: (c, linalg.eigvalsh(m)), 0.0, a[None])[1] ** 2),
        lambda a: xp.sum(xp.abs(linalg.eigvals(a)) ** 2),
    ],
)
def test_curvature_that_is_out_of_reach_is_not_made_up(f):
    def line(t):
        return f(2 * np.eye(2) + t * np.array([[0.0, 1], [1, 0]]))

    assert not np.isfinite(xp.grad(xp.grad(line))(0.0))


@pytest.mark.parametrize(
    ("shape", "order"),
    [((3,), 1), ((3,), 3), ((3,), np.inf), ((2, 2), 2), ((2, 2), "nuc"), ((2, 2), 1)],
)
def test_only_a_euclidean_norm_has_a_smooth_square(shape, order):
    def square(x, order=order):
        return linalg.norm(x, order) ** 2

    assert not xp.grad(square)(np.zeros(shape)).any()
    assert np.isnan(xp.hessian(square)(np.zeros(shape))).any()
    assert np.isfinite(xp.hessian(square)(sample(*shape))).all()
    assert_allclose(
        xp.hessian(square, packed=True)(np.zeros(shape), None), 2 * np.eye(np.prod(shape))
    )
    assert_allclose(xp.hessian(square)(np.zeros((1,) * len(shape))), 2)


def test_norms_that_are_flat_at_zero_stay_so():
    assert not xp.hessian(lambda x: linalg.norm(x, 4) ** 4 + linalg.norm(x, 1))(np.zeros(3)).any()


def test_a_defective_matrix_has_no_slope_of_its_eigenvalues():
    slope = xp.grad(lambda a: xp.sum(linalg.eigvals(a) ** 2).real)(np.array([[1.0, 1], [0, 1]]))
    assert np.isnan(slope).any()


def test_a_third_derivative_at_a_tie_is_not_made_up():
    def line(t):
        return xp.sum(xp.exp(linalg.eigvalsh(np.eye(2) + t * np.array([[1.0, 1], [1, 0]]))))

    assert np.isnan(xp.grad(xp.grad(xp.grad(line)))(0.0))


@pytest.mark.parametrize("spectrum", [[3, 2, 0.6, 0.1], [2, 2, 0.5, 0.5], [3, 2, 0, 0]])
@pytest.mark.parametrize("shape", ["tall", "wide", "complex"])
def test_a_truncated_inverse(spectrum, shape):
    a = with_spectrum(spectrum, 5)
    a = {"tall": a, "wide": a.T, "complex": a * [1j, 1, 1, -1j]}[shape]
    b = np.eye(len(a))[1]
    along(
        lambda a: (linalg.pinv(a, 0.3)[0, 1] + linalg.lstsq(a, b, 0.3)[0][2]).real,
        lambda a: (lambda x: x[0, 1] + x[2, 1])(truncated_inverse(a, 2)),
        a,
    )


@pytest.mark.parametrize("size", [4, 7])
@pytest.mark.parametrize("least", [1e-4, 1e-10, 1e-15, 0])
def test_curvature_of_a_nearly_singular_determinant(size, least):
    along(linalg.det, mp.det, with_spectrum([*np.linspace(1, 2, size - 2), least, least]))
    along(linalg.det, mp.det, with_spectrum([*np.linspace(1, 2, size - 1), least]))


def test_higher_derivatives_of_a_large_determinant():
    along(linalg.det, mp.det, sample(6, 6), orders=(4,))
    a = with_spectrum([1, 2, 3, 4, 5, 1e-12])
    assert np.isnan(xp.grad(xp.grad(xp.grad(lambda t: linalg.det(a + t * sample(6, 6)))))(0.0))
    a = with_spectrum([1, 2, 3, 4, 5, 0]) * [1j, 1, 1, 1, 1, 1]
    along(lambda a: (linalg.det(a) * (1 + 2j)).real, lambda a: mp.det(a) * (1 + 2j), a)


@pytest.mark.parametrize("spectrum", [[1, 1, 3], [1, 2, 3]])
def test_symmetric_functions_of_general_eigenvalues(spectrum):
    a = (sample(3, 3) * spectrum) @ np.linalg.inv(sample(3, 3))
    for values in (linalg.eigvals, lambda a: linalg.eig(a)[0]):
        along(
            lambda a, values=values: xp.sum(xp.exp(values(a))).real,
            lambda a: sum(mp.expm(a)[i, i] for i in range(3)),
            a,
        )


def test_expm_to_the_third_order_and_in_forward_mode():
    a = sample(3, 3)
    along(*PAIRS["expm"], a, orders=(3,))
    tangent = xp.jvp(linalg.expm, (a,), (a * 1e100,))[1]
    assert_allclose(tangent, 1e100 * a @ linalg.expm(a).compute(), 1e-12)

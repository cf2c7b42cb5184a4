"""The functions of SciPy that models call, under `jit` and the transforms."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, special

import lazyarr as xp

Q = np.array([0.7, 1.2, 2.6])
A = np.array([[1.0, 4.0, 2.0], [3.0, 1.5, 0.5], [2.0, -1.0, 5.0]])
X = np.array([0.0, 0.3, 0.5, 1.2, 1.4, 2.0])
STRUCTURES = ["gen", "sym", "her", "pos", "diagonal", "tridiagonal", "upper triangular", "banded"]


def lopsided(q):
    """Return a matrix of which each triangle stands for another positive definite one."""
    return np.outer(q, q) + 9 * np.eye(3) + np.triu(A * q, 1) / 4


COMPILED = [
    lambda q: special.log1p(q) + special.expm1(q) + special.beta(q, q[0]) + special.binom(5, q),
    lambda q: special.boxcox(X[1:4], q - 0.7) + special.poch(q * 9, q[1]) + special.exprel(q - 0.7),
    lambda q: special.exp1(q) + special.expi(q * 5) + special.betaincc(q, 2, 0.3),
    lambda q: linalg.block_diag(q, A * q[0], q[1]) ** 2,
    lambda q: linalg.toeplitz(q) @ linalg.toeplitz(q, X) + linalg.hankel(q, X * q[0]),
    lambda q: linalg.circulant(q) @ linalg.hankel(q) * A,
    lambda q: linalg.lu_factor(A * q)[0],
    lambda q: np.stack(linalg.lu(A * q)) * A,
    lambda q: linalg.lu_solve(linalg.lu_factor(A * q), q**2),
    lambda q: linalg.lu_solve(linalg.lu_factor(A * q), A, trans=1),
    *(
        lambda q, form=form, lower=lower: linalg.solve(lopsided(q), X[1:4], lower, assume_a=form)
        for form, lower in itertools.product(STRUCTURES, [False, True])
    ),
    lambda q: linalg.solve(A * q, q, transposed=True),
    lambda q: integrate.trapezoid(np.exp(q[:, None] * X), X * q[0]),
    lambda q: integrate.cumulative_trapezoid(np.exp(X[:, None] * q), dx=q[1], axis=0, initial=0),
    *(
        lambda q, n=n: integrate.simpson(np.exp(q[0] * X[:n]), X[:n] * q[1])
        for n in (2, 3, 4, 5, 6)
    ),
    *(lambda q, n=n: integrate.simpson(np.exp(X[:n, None] * q), dx=q[1], axis=0) for n in (5, 6)),
]
TRANSFORMED = [
    lambda q: special.zeta(q) + special.zeta(-q) + special.zeta(1 + q, q),
    lambda q: special.factorial(q) + special.comb(4, q) + special.perm(2, q),
    lambda q: linalg.eigh(lopsided(q), lower=False)[1] ** 2 * A,
    lambda q: linalg.eigh(lopsided(q), lopsided(q**2))[1] ** 2 * A,
    lambda q: linalg.eigvalsh(lopsided(q)) * linalg.svdvals(A * q) * linalg.svd(A + q)[1],
    lambda q: linalg.qr(A[:, :2] + q[:2], mode="economic")[1] ** 2 * linalg.norm(q),
    lambda q: linalg.pinv(A[:2] * q),
]


@pytest.fixture(autouse=True)
def interpreted():
    with xp.config(backend="numpy"):
        yield


@pytest.mark.parametrize("function", COMPILED)
def test_jit_gives_scipys_values(function):
    assert_allclose(xp.jit(function, strict=True)(Q), function(Q), 1e-12, 1e-14, strict=True)


@pytest.mark.parametrize("function", COMPILED + TRANSFORMED)
def test_slopes_and_batches_match_scipy(function):
    slopes = [(function(Q + h) - function(Q - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(xp.jacobian(function)(Q), np.stack(slopes, -1), 1e-6, 1e-7)
    rows = np.stack([Q, Q[::-1]])
    assert_allclose(xp.vmap(function)(rows), [*map(function, rows)], 1e-11, 1e-13)


@pytest.mark.parametrize("name", ["beta", "binom", "poch", "boxcox", "boxcox1p", "pseudo_huber"])
def test_special_values_are_scipys(name):
    function = getattr(special, name)
    jitted = xp.jit(lambda a, b: function(a, b))
    for pair in itertools.product([-3, -1, -0.5, 0, 1e-30, 2, 7, 35.2, 1e30, np.inf], repeat=2):
        a, b = np.array(pair)[:, None]
        assert_allclose(jitted(a, b), function(a, b), 1e-12, err_msg=str(pair))


def test_a_compiled_gradient_of_a_pivoted_solve(compiled):
    def total(q):
        return linalg.lu_solve(linalg.lu_factor(A * q), special.beta(q, 2)).sum()

    wanted = [(total(Q + h) - total(Q - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(xp.jit(xp.grad(total), strict=True)(Q), wanted, 1e-6)

"""Larger factorisations inside loops, which native code hands to LAPACK."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import lazyarr as xp
from lazyarr import linalg
from lazyarr.cpu.routine import lapack
from tests.processes import run_python


def everything(la, triangular, a):
    positive = a @ a.conj().mT + np.eye(a.shape[-1], dtype=a.dtype)
    return (
        la.solve(a.mT, a[..., ::-3]),
        la.solve(a, (xp if la is linalg else np).ones(a.shape[-1], dtype=a.dtype)),
        la.inv(a),
        la.det(a),
        *la.slogdet(a),
        la.cholesky(positive),
        la.cholesky(positive, upper=True),
        triangular(positive, a, lower=True),
        triangular(positive, a[..., :2]),
    )


def each(f):
    return xp.jit(lambda many: xp.scan(lambda _, a: (None, f(a)), None, many)[1])


@pytest.fixture
def without_numpy(monkeypatch):
    """Return a function after which no factorisation may go through Python."""

    def forbid():
        for name in ("SOLVE", "SOLVE_TRIANGULAR", "CHOLESKY", "DET", "SLOGDET"):
            monkeypatch.setattr(getattr(lapack, name), "numpy", None)

    return forbid


@pytest.mark.parametrize(
    ("shape", "dtype"), [((11, 11), "f8"), ((2, 9, 9), "f4"), ((2, 1, 3, 3), "c16")]
)
def test_results_agree_with_numpy(shape, dtype, compiled, without_numpy):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 3, *shape))
    a = (real + 1j * imaginary if dtype == "c16" else real).astype(dtype)
    wanted = everything(np.linalg, scipy.linalg.solve_triangular, a)
    without_numpy()
    for got, want in zip(each(lambda a: everything(linalg, linalg.solve_triangular, a))(a), wanted):
        tolerance = 1e-3 if dtype == "f4" else 1e-11
        assert_allclose(got, want, tolerance, tolerance / 100, strict=True)


@pytest.mark.parametrize(
    "f", [linalg.inv, linalg.cholesky, lambda a: linalg.solve_triangular(a, a)]
)
def test_failures(f, compiled, without_numpy):
    a = np.stack([np.eye(10), np.diag(np.arange(10.0)), np.eye(10)])
    without_numpy()
    with pytest.raises(linalg.LinAlgError, match=r"recorded at .*test_lapack_in_loops\.py"):
        each(lambda a: f(a))(a)
    with xp.config(linalg_errors="nan"):
        assert_allclose(each(f)(a), a * [[[1]], [[np.nan]], [[1]]])
    assert each(linalg.det)(a).tolist() == [1, 0, 1]


def test_everything_works_without_scipy():
    run_python(
        """
import sys
sys.modules["scipy"] = None
import numpy as np, lazyarr as xp

def step(b, a):
    return xp.linalg.cho_solve(xp.linalg.cho_factor(xp.linalg.expm(a)), b), None

got = xp.jit(lambda b, a: xp.scan(step, b, a)[0])(np.ones(10), np.stack([np.eye(10)] * 3))
assert np.allclose(got, np.exp(-3))
"""
    )

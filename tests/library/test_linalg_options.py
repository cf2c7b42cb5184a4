"""Options and defaults that decide which matrix NumPy sees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp

LOPSIDED, NEARLY_SINGULAR = np.array([[1.0, 0], [1, 1]]), np.diag([1, 7e-16])


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.linalg.svd(a, hermitian=True).S, LOPSIDED),
        (lambda a: np.linalg.pinv(a, hermitian=True), LOPSIDED),
        (lambda a: np.linalg.matrix_rank(a, hermitian=True), LOPSIDED),
        (lambda a: np.linalg.pinv(a), NEARLY_SINGULAR),
        (lambda a: np.linalg.pinv(a, None), NEARLY_SINGULAR),
        (lambda a: np.linalg.pinv(a, rtol=None), NEARLY_SINGULAR),
    ],
)
def test_jit_gives_numpys_result(f, a):
    assert_allclose(xp.jit(f, strict=True)(a), f(a), atol=1e-15)

"""A transform of one of NumPy's own functions is not that function."""

import numpy as np

import lazyarr as xp


def test_grad():
    slope = xp.grad(np.sin)
    assert xp.jit(slope, strict=True)(0.0) == xp.jit(lambda x: slope(x), strict=True)(0.0) == 1


def test_vmap():
    assert xp.jit(xp.vmap(np.sum), strict=True)(np.ones((2, 3))).tolist() == [3, 3]


def test_vectorize():
    assert xp.jit(xp.vectorize(np.sin, [np.float32]), strict=True)(np.ones(2)).dtype == np.float32

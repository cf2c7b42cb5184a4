"""A transform of one of NumPy's own functions is not that function."""

import numpy as np
import pytest

import lazyarr as xp


def test_grad():
    slope = xp.grad(np.sin)
    assert xp.jit(slope, strict=True)(0.0) == xp.jit(lambda x: slope(x), strict=True)(0.0) == 1


def test_vmap():
    assert xp.jit(xp.vmap(np.sum), strict=True)(np.ones((2, 3))).tolist() == [3, 3]


def test_vectorize():
    assert xp.jit(xp.vectorize(np.sin, [np.float32]), strict=True)(np.ones(2)).dtype == np.float32


@pytest.mark.parametrize("start", [0, False, np.int32(0), 0.0])
def test_a_total_may_start_as_any_number(start):
    def positive_part(x):
        total = start
        for value in x:
            if value > 0:
                total += value
        return total

    rows = np.arange(-5.0, 7).reshape(2, 6)
    assert xp.vmap(positive_part)(rows).tolist() == [0, 21]
    assert xp.grad(positive_part)(rows[:, 2]).tolist() == [0, 1]

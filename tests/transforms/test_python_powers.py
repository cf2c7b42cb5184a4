"""Powers and shifts of a loop's counter are Python's under a transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp


@pytest.mark.parametrize(
    "weight",
    [lambda i: 2**-i, lambda i: 1 / 2**i, lambda i: (-1) ** -i, lambda i: 1 / (1 << i)],
)
def test_weights_of_a_series(weight):
    def series(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * weight(i)
        return total

    for slope in (xp.grad(series), xp.jit(xp.grad(series))):
        assert_allclose(slope(np.ones(70)), [weight(i) for i in range(70)])

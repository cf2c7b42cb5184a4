"""A long `add.at` goes through partial sums, which must not change the sign of a zero."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("size", [3, 40])
def test_add_at_keeps_negative_zeros(dtype, size):
    def added(x, places, values):
        np.add.at(x, places, values)
        return np.signbit(x.real), np.signbit(x.imag)

    places = np.arange(1_000_000) % 2
    values = np.where(places, 0.0, -0.0).astype(dtype)
    ours, theirs = (
        f(-np.zeros(size, dtype), places, values) for f in (xp.jit(added, strict=True), added)
    )
    assert_array_equal(ours, theirs)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import lazyarr as xp


def test_runs_between_kernels_at_every_call(backend):
    @xp.jit
    def program(x, order):
        return xp.callback(special.jv, order, x * 2, shape=x.shape, dtype=x.dtype) + 1

    for order in (0.5, 1.5):
        x = np.linspace(order, 3, 5, dtype=np.float32)
        assert_allclose(program(x, order), special.jv(order, x * 2) + 1)


def test_cannot_change_or_keep_our_memory(backend):
    kept = []

    def meddle(x):
        x[:] = 7
        kept.append(x)
        return x

    data = np.zeros(3)
    x = xp.asarray(data)
    y = xp.callback(meddle, x, shape=3, dtype=float)
    values, after = xp.compute(y, x + y)
    kept[0][:] = -1
    assert_array_equal([data, values, after], [[0] * 3, [7] * 3, [7] * 3])


def test_plans_tell_functions_apart(backend):
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def __eq__(self, other):
            return True

        def __call__(self, x):
            return x * self.factor

    for factor in range(3):
        for f in (Scale(factor), Scale(factor).__call__):
            assert float(xp.callback(f, xp.ones(()), shape=(), dtype=float) + 1) == factor + 1


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (np.sum, ValueError, r"shape \(\), but"),
        (np.fft.fft, TypeError, "dtype complex128, but"),
        (lambda x: None, TypeError, "returned NoneType"),
        (lambda x: 1 // 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_wrong_result_names_the_line(backend, f, error, message):
    y = xp.callback(f, xp.ones(3), shape=3, dtype=float)
    with pytest.raises(error, match=f"{message}.*test_callback.py"):
        (y + 1).compute()


def test_other_arguments_are_refused():
    with pytest.raises(TypeError, match="partial"):
        xp.callback(np.pad, xp.ones(3), "edge", shape=3, dtype=float)

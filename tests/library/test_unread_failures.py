"""A matrix that fails raises, whichever part of its stack's result is read."""

import numpy as np
import pytest

import lazyarr as xp

PARTS = {
    "one": lambda x: x[0],
    "ends": lambda x: x[::5] * 2,
    "gathered": lambda x: x[np.array([0, 5])],
    "summed": lambda x: (x + 1)[3:, 0, 0].sum(),
}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("name", ["inv", "cholesky"])
def test_a_matrix_whose_result_is_not_read_raises(name, part, backend):
    stack = np.tile(np.eye(2) + 0.5, (6, 1, 1))
    f = xp.jit(lambda a: PARTS[part](getattr(xp.linalg, name)(a)))
    np.testing.assert_allclose(f(stack), PARTS[part](getattr(np.linalg, name)(stack)))
    stack[2] = 0
    with pytest.raises(np.linalg.LinAlgError):
        f(stack)


def test_a_stack_that_is_read_all_along_is_not_stored(compiled):
    factors = xp.linalg.cholesky(xp.asarray(np.tile(np.eye(2), (600, 1, 1))))
    assert str(xp.explain(factors[:, 0, 0] * factors[:, 1, 1])).startswith("1 kernel,")

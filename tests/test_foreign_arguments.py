"""A transform refuses only the foreign arrays that it would have to trace."""

import numpy as np
import pandas as pd
import pytest

import lazyarr as xp

X = np.array([1.0, 2.0])
MATRIX = X.view(np.matrix)


@pytest.mark.parametrize(
    ("data", "column"),
    [
        (pd.DataFrame({"a": X}), lambda data: data["a"].to_numpy()),
        (np.rec.fromarrays([X], names="a"), lambda data: data.a),
        (MATRIX, lambda data: np.asarray(data)[0]),
    ],
)
def test_an_argument_that_is_not_transformed_is_passed_on(data, column):
    def loss(w, data):
        return xp.sum(w * column(data))

    assert xp.grad(loss)(X, data).tolist() == [1, 2]
    assert xp.vmap(loss, in_axes=(0, None))(X, data).tolist() == [3, 6]


@pytest.mark.parametrize(
    "call",
    [
        lambda: xp.grad(lambda w, m: xp.sum(w * m))(X, MATRIX),
        lambda: xp.grad(xp.sum)(MATRIX),
        lambda: xp.vmap(xp.sum)(MATRIX),
        lambda: xp.scan(lambda c, x: (c, x * x), 0.0, MATRIX),
        lambda: xp.while_loop(lambda m: m.sum() < 9, lambda m: m * m, MATRIX),
        lambda: xp.cond(True, lambda m: m * m, lambda m: m, MATRIX),
    ],
)
def test_own_arithmetic_is_never_lost(call):
    with pytest.raises(TypeError, match="matrix"):
        call()

"""The benchmark programs, at small sizes, against NumPy."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from benchmarks import measure


def lazily(function, inputs):
    results = measure.as_tuple(function(xp, *map(xp.asarray, inputs)))
    return measure.as_tuple(xp.compute(*results))


def under_jit(function, inputs):
    return measure.as_tuple(xp.jit(functools.partial(function, xp))(*inputs))


@pytest.mark.parametrize("run", [lazily, under_jit])
@pytest.mark.parametrize("name", measure.EVERYTHING)
def test_program_gives_numpys_answer(compiled, name, run):
    function = measure.EVERYTHING[name][0]
    inputs, untouched = (measure.make_inputs(name, scale=0.0037) for _ in range(2))
    expected = measure.as_tuple(function(np, *inputs))
    for result, wanted in zip(run(function, inputs), map(np.asarray, expected), strict=True):
        if wanted.dtype.kind in "fc":
            tolerance = 500 * np.finfo(wanted.dtype).eps
            atol = tolerance * np.abs(wanted).mean()
            assert_allclose(result, wanted, rtol=tolerance, atol=atol, strict=True)
        else:
            assert_array_equal(result, wanted, strict=True)
    for array, original in zip(inputs, untouched):
        assert_array_equal(array, original)


def test_the_race_notices_wrong_answers():
    right = np.linspace(1, 2, 10)
    assert measure.wrong_share(right * (1 + 1e-14), right) == 0
    assert measure.wrong_share(np.where(right > 1, right, 1.0001), right) == pytest.approx(0.1)
    assert measure.wrong_share(right[:1], right) == 1

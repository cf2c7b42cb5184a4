"""Slices at run-time positions, and selections, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyarr
from tests.ragged.compare import assert_same, one_liner
from tests.ragged.programs import PROGRAMS

POSITIONS = st.integers(0, 4) | st.integers(-10, 10)


def inputs(seed, positions):
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(size=shape) for shape in (7, 9, (5, 6), (6, 6))]
    return [*arrays, rng.integers(-2, 5, 7), *map(np.int64, positions)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("program", PROGRAMS)
def test_agrees_with_numpy(program, tmp_path):
    plain = one_liner("x, y, a, b, p, i, j, k", program, tmp_path)
    compiled = lazyarr.jit(plain, strict=True)

    @settings(max_examples=25)
    @given(st.integers(0, 9), st.tuples(POSITIONS, POSITIONS, POSITIONS))
    def check(seed, positions):
        mine, theirs = inputs(seed, positions), inputs(seed, positions)
        try:
            wanted = plain(*theirs)
        except (IndexError, ValueError) as error:
            with pytest.raises(type(error)):
                compiled(*mine)
        else:
            assert_same(compiled(*mine), wanted)
            assert_same(mine, theirs)

    check()

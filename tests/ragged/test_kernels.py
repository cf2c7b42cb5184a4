import numpy as np
import pytest

import lazyarr
from benchmarks.slice_kernels import PROGRAMS
from tests.ragged.compare import assert_same


@pytest.mark.parametrize("name", PROGRAMS)
def test_kernel_compiles_whole_and_agrees_with_python(name):
    function, make_inputs = PROGRAMS[name]
    mine, theirs = (make_inputs(np.random.default_rng(0), 1) for _ in range(2))
    assert_same(lazyarr.jit(function, strict=True)(*mine), function(*theirs))
    assert_same(mine, theirs)

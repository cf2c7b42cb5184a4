"""Programs on chunked arrays, run in this process."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal

import lazyarr
import lazyarr as xp
from tests.dask.programs import WORKLOAD_NAMES, check_program, check_workload, programs

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize("name", WORKLOAD_NAMES)
def test_workload_through_numpy(name):
    with xp.config(backend="numpy"):
        check_workload(name)


@settings(max_examples=300)
@given(programs())
def test_random_programs_through_numpy(program):
    with xp.config(backend="numpy"):
        check_program(program)


def test_a_long_program_does_not_recurse_or_evaluate_itself(counted):
    x = xp.asarray(counted(np.arange(6), 2))
    for _ in range(5000):
        x = x + 1
    assert not counted.reads
    with xp.config(backend="numpy"):
        assert_array_equal(x.compute(), np.arange(6) + 5000)


def test_tasks_on_several_threads_of_one_process():
    with dask.config.set(scheduler="threads", num_workers=3):
        check_workload("standardize_columns")


def test_a_view_is_returned_in_a_shape_that_dask_cannot_make():
    def turned(x):
        y = x + 1
        return y, y.reshape(4, 3, 2)

    x = np.arange(24.0).reshape(2, 3, 4)
    _, found = lazyarr.jit(turned, strict=True)(da.from_array(x, ((2,), (3,), (0, 4))))
    np.testing.assert_array_equal(found.compute(), turned(x)[1])

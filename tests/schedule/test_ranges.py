"""An index goes unchecked only if it cannot be out of range."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp
from tests.plans import stages

pytestmark = pytest.mark.usefixtures("compiled")
EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", "100")) // 2
TABLE = np.arange(256.0)
EXTREMES = np.array([0, 1, -1, 127, -128, 255, 256, 2**62, 2**63 - 1, -(2**63)])


@pytest.mark.parametrize(
    ("index", "is_checked"),
    [
        (lambda i: xp.astype(i, xp.uint8), False),
        (lambda i: xp.clip(i, 0, 254) + 1, False),
        (lambda i: i % 256, False),
        (lambda i: i & 255, False),
        (lambda i: xp.clip(i, 0, 255) + 1, True),
        (lambda i: xp.astype(i, xp.int8), True),
        (lambda i: xp.minimum(xp.maximum(i, 0) + 1, 255), True),
    ],
)
def test_which_indices_are_checked(index, is_checked):
    plan = xp.jit(lambda table, i: table[index(i)]).explain(TABLE, EXTREMES)._plan
    assert any(stage.blame for stage in stages(plan)) == is_checked


STEPS = st.tuples(
    st.sampled_from(
        [
            lambda xp, i, n: i + n,
            lambda xp, i, n: n - i,
            lambda xp, i, n: i * n,
            lambda xp, i, n: i // n,
            lambda xp, i, n: i % n,
            lambda xp, i, n: i & n,
            lambda xp, i, n: xp.minimum(i, n),
            lambda xp, i, n: xp.maximum(i, n),
            lambda xp, i, n: xp.where(i > 3, i, n),
            lambda xp, i, n: i + xp.arange(i.size),
            lambda xp, i, n: xp.astype(xp.astype(i, xp.int8), xp.int64),
            lambda xp, i, n: xp.astype(xp.astype(i, xp.uint8) + n % 256, xp.int64),
        ]
    ),
    st.sampled_from([-256, -2, 1, 2, 9, 128, 255, 256, 257, 2**62]),
)


@settings(max_examples=EXAMPLES)
@given(st.lists(STEPS, min_size=1, max_size=4))
def test_gather_gives_numpys_value_or_error(steps):
    def program(xp, table, i):
        for step, number in steps:
            i = step(xp, i, number)
        return table[i]

    jitted = xp.jit(lambda table, i: program(xp, table, i))
    try:
        expected = program(np, TABLE, EXTREMES)
    except IndexError:
        with pytest.raises(IndexError):
            jitted(TABLE, EXTREMES)
    else:
        assert_array_equal(jitted(TABLE, EXTREMES), expected)

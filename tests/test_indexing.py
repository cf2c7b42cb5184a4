import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

from lazyarr.api.arrays.operands import borrow


@st.composite
def shapes_and_keys(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    key = []
    for length in shape:
        positions = st.integers(-length - 1, length)
        key.append(
            draw(
                st.slices(length)
                | positions
                | hnp.arrays(np.int16, st.sampled_from([(), (2,), (3, 1)]), elements=positions)
                | hnp.arrays(bool, length)
            )
        )
    start = draw(st.integers(0, len(key)))
    if draw(st.booleans()):
        key[start : draw(st.integers(start, len(key)))] = [...]
    for extra in draw(st.lists(st.sampled_from([None, None, True, False]), max_size=2)):
        key.insert(draw(st.integers(0, len(key))), extra)
    return shape, tuple(key)


@settings(max_examples=300)
@given(shapes_and_keys(), st.booleans())
def test_any_key_reads_and_writes_as_in_numpy(backend, shape_and_key, scalar):
    shape, key = shape_and_key
    data = np.arange(float(np.prod(shape))).reshape(shape)
    x = borrow(data.copy())
    try:
        expected = data[key].copy()
    except IndexError:
        # A result without elements reads none, so it need not check its indices.
        with contextlib.suppress(IndexError):
            assert x[key].compute().size == 0
        return
    assert_array_equal(x[key].compute(), np.asarray(expected), strict=True)
    value = -1.0 if scalar else -np.arange(expected.size).reshape(expected.shape)
    x[key] = data[key] = value
    assert_array_equal(x.compute(), data, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
@pytest.mark.parametrize("value", [300, -1, np.int64(300), np.int64(-1), np.uint8(200)])
def test_assigned_integer_that_does_not_fit(dtype, value):
    expected, x = np.zeros(2, dtype), borrow(np.zeros(2, dtype))
    try:
        expected[0] = value
    except OverflowError:
        with pytest.raises(OverflowError):
            x[0] = value
    else:
        x[0] = value
    assert_array_equal(x.compute(), expected, strict=True)

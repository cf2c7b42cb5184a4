"""Unpatched libraries give NumPy's answers on lazyarr arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from tests.consumers import CALLS, TRACEABLE

IN_TRANSFORMS = {x for x in TRACEABLE if x.startswith("scipy")}


def assert_agrees(name, got):
    expected = CALLS[name](np)
    if not isinstance(expected, tuple):
        got, expected = (got,), (expected,)
    for value, wanted in zip(got, expected, strict=True):
        assert (value.shape, value.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(np.asarray(value), wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", CALLS)
def test_call(name):
    assert_agrees(name, CALLS[name](xp))


@pytest.mark.parametrize("name", sorted(TRACEABLE))
def test_call_under_jit(name, compiled):
    function, inputs = CALLS[name]
    traced = xp.jit(lambda *arrays: function(xp, *arrays))
    assert_agrees(name, traced(*(xp.asarray(x, copy=True) for x in inputs)))


@pytest.mark.parametrize("name", sorted(IN_TRANSFORMS))
def test_scipys_source_is_traced_inside_a_transform(name, compiled):
    function, inputs = CALLS[name]
    traced = xp.jit(xp.vmap(lambda *arrays: function(xp, *arrays)), strict=True)
    found = traced(*(x[None].copy() for x in inputs))
    assert_agrees(name, tuple(x[0] for x in found) if isinstance(found, tuple) else found[0])

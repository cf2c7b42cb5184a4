"""Every program in cases.py, against NumPy."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from tests.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class WithData:
    """A namespace that hands each array that it would make from nothing to `supply`."""

    def __init__(self, namespace, supply):
        self._namespace, self._supply = namespace, supply

    def __getattr__(self, name):
        function = getattr(self._namespace, name)
        if name not in ("asarray", "arange", "zeros", "ones", "full"):
            return function

        def create(first, *args, **kwargs):
            array = function(first, *args, **kwargs)
            return array if hasattr(first, "shape") else self._supply(array)

        return create


def lazily(case, backend):
    with xp.config(backend=backend, debug=True):
        results = case(xp)
        return xp.compute(*results) if len(results) > 1 else (results[0].compute(),)


def supplied(case, arguments):
    data = [*arguments]
    return case(WithData(xp, lambda _: data.pop(0)))


def under_jit(case):
    """Pass the data as arguments, so that nothing is a constant and writes reach real memory."""
    arguments, left_by_numpy = [], []

    def keep(array):
        arguments.append(array.copy())
        left_by_numpy.append(array)
        return array

    with contextlib.suppress(getattr(case, "raises", ())):
        case(WithData(np, keep))
    with xp.config(backend="numba", debug=True):
        results = xp.jit(supplied, strict=True)(case, arguments)
    assert_same(arguments, left_by_numpy, case)
    return results


def assert_same(results, expected, case):
    for result, wanted in zip(results, map(np.asarray, expected), strict=True):
        if hasattr(case, "rtol"):
            assert_allclose(result, wanted, rtol=case.rtol, strict=True)
        else:
            assert_array_equal(result, wanted, strict=True)
        if wanted.dtype.kind == "f":
            assert_array_equal(np.signbit(result[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("mode", ["auto", "numba", "jit"])
@pytest.mark.parametrize("name", CASES)
def test_case(name, mode):
    case = CASES[name]

    def run():
        return under_jit(case) if mode == "jit" else lazily(case, mode)

    if hasattr(case, "raises"):
        with pytest.raises(case.raises):
            run()
    else:
        assert_same(run(), case(np), case)

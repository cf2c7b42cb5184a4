"""Every elementwise function, as machine code, against NumPy's warnings at special values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyarr as xp
from lazyarr.ir.node import OPS
from lazyarr.ops import elementwise
from tests.floats.outcomes import kinds_of

pytestmark = pytest.mark.usefixtures("compiled")

# NumPy reports accidents of these functions' own code, such as a comparison with NaN.
_ACCIDENTAL = {np.logaddexp, np.nextafter}
UFUNCS = sorted(
    {op.ufunc for op in OPS.values() if isinstance(op, elementwise.Elementwise) and op.ufunc},
    key=str,
)


def special_values(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return [0, 1, 3, limits.max, limits.min, *[-1] * (dtype.kind == "i")]
    if dtype.kind == "c":
        return [complex(a, b) for a in (0, 1, -1, 0.5, 800) for b in (0, 1, -800)]
    limits = np.finfo(dtype)
    sizes = [0.0, 0.5, 1, 2, 2.5, 100, 800, 1e30, limits.max, limits.tiny, np.inf]
    return [*sizes, *(-x for x in sizes), np.nan]


def cases():
    for ufunc in UFUNCS:
        for dtype in map(np.dtype, ("f8", "f4", "c16", "i8", "u1")):
            divides = ufunc in (np.floor_divide, np.remainder, np.fmod)
            takes_it = any(loop.startswith(dtype.char * ufunc.nin) for loop in ufunc.types)
            if takes_it and ufunc not in _ACCIDENTAL and (dtype.kind in "fc" or divides):
                yield pytest.param(ufunc, dtype, id=f"{ufunc.__name__}-{dtype}")


@pytest.mark.parametrize(("ufunc", "dtype"), list(cases()))
def test_a_function_warns_as_numpy_does(ufunc, dtype):
    function = getattr(xp, ufunc.__name__)

    @settings(max_examples=40)
    @given(st.tuples(*[st.sampled_from(special_values(dtype))] * ufunc.nin))
    def compare(values):
        arrays = [np.full(40, value, dtype) for value in values]
        found = kinds_of(lambda: function(*map(xp.asarray, arrays)).compute())
        assert found == kinds_of(ufunc, *arrays)

    compare()


@pytest.mark.parametrize("source", ["f8", "f4"])
@pytest.mark.parametrize("target", ["f4", "i8", "i4", "u1", "u8", "?"])
def test_a_cast_warns_as_numpy_does(source, target):
    convert = xp.jit(lambda x: x.astype(target), strict=True)
    for value in special_values(np.dtype(source)):
        if not (target == "u8" and -np.inf < value < 0):
            x = np.full(40, value, source)
            assert kinds_of(convert, x) == kinds_of(x.astype, target), value

"""The special cases that the standard lists and NumPy, and so array-api-strict, gets wrong."""

from math import inf, nan

import numpy as np
import pytest

import lazyarr as xp
from conformance.reference import differing

# Each row has the operands and then the result.
REAL = {
    "floor_divide": [
        *[(inf, 2, inf), (inf, -2, -inf), (-inf, 2, -inf), (-inf, -2, inf), (inf, inf, nan)],
        *[(1, inf, 0.0), (1, -inf, -0.0), (-1, inf, -0.0), (-1, -inf, 0.0), (nan, inf, nan)],
    ],
}
COMPLEX = {
    "expm1": [
        (complex(-0.0, 0), complex(0, 0)),
        (complex(1, inf), complex(nan, nan)),
        (complex(1, nan), complex(nan, nan)),
        (complex(inf, 0), complex(inf, 0)),
        (complex(inf, 2), complex(-inf, inf)),
        (complex(inf, inf), complex(inf, nan)),
        (complex(inf, nan), complex(inf, nan)),
        (complex(-inf, 4), complex(-1, -0.0)),
        (complex(-inf, inf), complex(-1, 0)),
        (complex(-inf, -nan), complex(-1, 0)),
        (complex(nan, 0), complex(nan, 0)),
        (complex(nan, 1), complex(nan, nan)),
    ],
    "tanh": [
        (complex(inf, 1), complex(1, 0)),
        (complex(inf, 2), complex(1, 0)),
        (complex(-inf, -2), complex(-1, -0.0)),
    ],
    "sign": [(complex(inf, nan), complex(nan, nan)), (complex(nan, -inf), complex(nan, nan))],
}
TABLES = {"float32": REAL, "float64": REAL, "complex64": COMPLEX, "complex128": COMPLEX}


@pytest.mark.parametrize(("dtype", "name"), [(key, name) for key in TABLES for name in TABLES[key]])
def test_elementwise(dtype, name, backend):
    *operands, expected = np.array(TABLES[dtype][name], dtype).T
    actual = getattr(xp, name)(*operands).compute()
    wrong = differing(actual, expected)
    assert not wrong.any(), (operands[0][wrong], actual[wrong])


def test_power_of_one_half_is_not_a_square_root(backend):
    x = xp.asarray([-inf, -0.0])
    for exponent in 0.5, xp.asarray(np.array(0.5)):
        assert not differing((x**exponent).compute(), np.array([inf, 0.0])).any()


def test_mean_keeps_the_parts_of_complex_numbers_apart(backend):
    mean = xp.mean(xp.asarray([complex(nan, 1), complex(2, 3)]))
    assert not differing(mean.compute(), np.array(complex(nan, 2))).any()


@pytest.mark.parametrize("correction", [2, 3])
def test_variance_without_degrees_of_freedom_is_nan(correction, backend):
    x = xp.asarray([1.0, 2.0])
    assert xp.isnan(xp.var(x, correction=correction)) & xp.isnan(xp.std(x, correction=correction))

"""Arithmetic and casts whose bits NumPy leaves to the CPU, the layout or the kind of operand."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.ir.graph import build, toposort
from lazyarr.ir.node import Spec
from lazyarr.ops.elementwise import POW

rng = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_products_of_arrays(dtype, backend):
    z, w = (rng.normal(size=(2, 256)) + 1j * rng.normal(size=(2, 256))).astype(dtype)
    for f in (lambda z: z * w, lambda z: (0.3 + 0.7j) * z, lambda z: z**2, lambda z: z / w):
        assert_array_equal(f(xp.asarray(z)), f(z))


def test_complex_products_of_scalars_round_each_product(backend):
    for a, b, c, d in rng.normal(size=(8, 4)).tolist():
        product = xp.asarray(np.array([complex(a, b)]))[0] * complex(c, d)
        assert complex(product) == complex(a * c - b * d, a * d + b * c)


def test_bools_with_scalars(backend):
    mask = np.array([True, False])

    def program(x):
        return x**2, x**3, x**2.0, x + True, x * True, x - 1, 2**x, x // True, x << 1, x / 2, x < 2

    for got, want in zip(xp.compute(*program(xp.asarray(mask))), program(mask), strict=True):
        assert_array_equal(got, want, strict=True)


FLOATS = [np.nan, np.inf, -np.inf, -1.5, 300.7, 3e9, -(2.0**40), 2.0**63, 2.0**70]
LOW32, LOW64 = -(2**31), -(2**63)


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(
    ("dtype", "want"),
    [
        (np.uint8, [0, 0, 0, 255, 44, 0, 0, 0, 0]),
        (np.int32, [LOW32, LOW32, LOW32, -1, 300, LOW32, LOW32, LOW32, LOW32]),
        (np.uint32, [0, 0, 0, 2**32 - 1, 300, 3 * 10**9, 0, 0, 0]),
        (np.int64, [LOW64, LOW64, LOW64, -1, 300, 3 * 10**9, -(2**40), LOW64, LOW64]),
        (np.uint64, [2**63, 0, 2**63, 2**64 - 1, 300, 3 * 10**9, 2**64 - 2**40, 2**63, 0]),
    ],
)
def test_undefined_casts_are_the_same_everywhere(dtype, want, repeats, backend):
    for source in (np.float32, np.float64):
        x = xp.asarray(np.array(FLOATS * repeats, source))
        assert x.astype(dtype).tolist() == want * repeats


@pytest.mark.parametrize("exponent", [-12, -6, 5, 6, 12])
def test_small_whole_powers_are_a_few_products(exponent):
    graph = build(lambda x: [POW.expand(*POW(x, exponent).inputs)], [Spec((9,), np.dtype(float))])
    assert sum(node.op.cost for node in toposort(graph.outputs) if node.inputs) < POW.cost / 2


def test_whole_powers_of_integers(backend):
    x = np.arange(-9, 9)
    for exponent in (0, 5, 41):
        assert_array_equal(xp.asarray(x) ** exponent, x**exponent)

"""Operators with other people's arrays, and other people's readers."""

import gc
import operator
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp

NAMES = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "matmul",
]
ARITHMETIC = [getattr(operator, name) for name in NAMES]
IN_PLACE = [getattr(operator, "i" + name.rstrip("_")) for name in NAMES]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


class Overrides:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return ufunc.__name__, [x is self for x in inputs], "out" in kwargs


class OptsOut:
    __array_ufunc__ = None

    def __radd__(self, other):
        return "theirs"

    __rdivmod__ = __lt__ = __radd__


@pytest.mark.parametrize("function", [*ARITHMETIC, *IN_PLACE, *COMPARISONS, divmod])
def test_operators_reach_array_ufunc(function):
    assert function(xp.ones(3), Overrides()) == function(np.ones(3), Overrides())


@pytest.mark.parametrize("function", [*ARITHMETIC, *COMPARISONS])
def test_reflected_operators_reach_array_ufunc(function):
    assert function(Overrides(), xp.ones(3)) == function(Overrides(), np.ones(3))


@pytest.mark.parametrize("function", [operator.add, operator.gt, divmod])
def test_operators_leave_the_job_to_a_type_that_opts_out(function):
    assert function(xp.ones(3), OptsOut()) == "theirs"


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_keeps_its_product():
    a, matrix = np.arange(4.0).reshape(2, 2), np.matrix([[1.0, 2], [3, 4]])
    assert_array_equal(matrix * xp.asarray(a), matrix * a)
    assert_array_equal(xp.asarray(a) * matrix, a * matrix)


class Reader:
    def __init__(self, x):
        self.x, self.__array_interface__ = x, x.__array_interface__


@pytest.mark.parametrize("pick", [lambda x: x, lambda x: x.T[::2], lambda x: x[1, 2]])
@pytest.mark.parametrize("read", [np.asarray, lambda x: np.asarray(Reader(x))])
def test_memory_from_the_array_interface_outlives_the_array(backend, pick, read):
    x = xp.arange(600.0).reshape(20, 30) * 2
    found = read(pick(x))
    x += 1
    x.compute()
    del x
    gc.collect()
    junk = [np.full(600, -1.0) for _ in range(20)]
    assert_array_equal(found, pick(np.arange(600.0).reshape(20, 30) * 2))
    del junk


def test_converting_a_part_does_not_keep_the_whole():
    x = xp.arange(100.0) * 2
    cell, part = weakref.ref(x._cell), np.asarray(x[:3])
    del x
    assert cell() is None
    assert part.tolist() == [0, 2, 4]


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 3)])
def test_pillow_reads_a_lazy_array(backend, shape):
    image = pytest.importorskip("PIL.Image")
    pixels = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    x = xp.asarray(pixels) * 2
    assert_array_equal(image.fromarray(x[::-1]), pixels[::-1] * 2)
    assert_array_equal(image.fromarray(x), pixels * 2)


def test_methods_take_numpys_arguments():
    a = np.asfortranarray(np.arange(6).reshape(2, 3))
    x = xp.asarray(a)
    assert_array_equal(x.reshape(6, order="A"), a.reshape(6, order="A"))
    assert_array_equal(x.T.reshape(6, order="A"), a.T.reshape(6, order="A"))
    assert x.astype(x.dtype, "K", "safe", True, False) is x
    assert type(x.view(np.ma.MaskedArray)) is np.ma.MaskedArray
    x.partition(0, axis=0, kind="introselect")
    assert_array_equal(x, a)

"""Dtype objects, other libraries' arrays, and the standard's functions while tracing."""

import array
import copy
import inspect
import pickle

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.ir.dtypes import DTYPES


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtype_object_stands_for_numpys(dtype):
    ours = getattr(xp, dtype.name)
    assert ours == dtype == ours == dtype.name
    assert {ours: 1}[dtype] == 1
    assert np.zeros(1, ours).dtype == np.dtype(ours) == dtype
    assert np.issubdtype(ours, dtype.type)
    assert (ours.kind, ours.itemsize) == (dtype.kind, dtype.itemsize)
    assert pickle.loads(pickle.dumps(ours)) is copy.deepcopy(ours) is ours
    assert isinstance(ours(1), ours) and not isinstance(xp.ones(1, ours), ours)
    assert [other for other in (*DTYPES, None, "text", 3) if ours == other] == [dtype]


def test_limits_have_numpys_names():
    assert xp.finfo(float).tiny == np.finfo(float).tiny
    assert xp.finfo(xp.ones(1, "complex64")).nmant == 23
    assert xp.iinfo(np.ones(1, np.int8)).max == 127


@pytest.mark.parametrize(
    "wrapped",
    [np.asarray, memoryview, array_api_strict.asarray, lambda memory: memory[::-1].view(">f8")],
)
def test_asarray_borrows_and_copy_snapshots(wrapped):
    memory = np.ones(3)
    borrowed, snapshot = xp.asarray(wrapped(memory)), xp.asarray(wrapped(memory), copy=True)
    memory[:] = 0
    assert not xp.any(borrowed) and xp.all(snapshot)


def test_asarray_reads_a_buffer():
    assert_array_equal(
        xp.asarray(array.array("h", [1, 2]), copy=False).compute(), np.int16([1, 2]), strict=True
    )


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
@pytest.mark.parametrize("convert", [xp.asarray, xp.from_dlpack])
def test_other_libraries_arrays_come_in_without_a_copy(library, convert):
    foreign = pytest.importorskip(library).arange(64)
    assert np.shares_memory(convert(foreign).compute(), np.from_dlpack(foreign))


def test_a_conversion_of_numpys_memory_is_a_snapshot():
    memory = np.ones(3)
    converted = xp.asarray(memory, dtype=xp.float32)
    memory[:] = 0
    assert xp.all(converted)


@pytest.mark.parametrize("value", [np.ones(1, np.float16), np.float16(1), [np.float16(1)]])
def test_unsupported_input_is_named(value):
    with pytest.raises(TypeError, match="does not support"):
        xp.asarray(value)


def test_ufunc_is_a_plain_function():
    assert inspect.isfunction(xp.add)
    assert pickle.loads(pickle.dumps(xp.add)) is xp.add


def test_at_refuses_to_truncate_its_values():
    with pytest.raises(TypeError, match="cannot cast"):
        xp.multiply.at(xp.arange(3), [1], 0.5)


def test_isin_does_not_compare_every_pair():
    members = xp.arange(1_000_000)
    with xp.config(backend="numpy"):
        assert int(xp.sum(xp.isin(2 * members, members))) == 500_000


@pytest.mark.parametrize("count", [8, 80])
def test_isin_compares_int64_and_uint64_exactly(count, backend):
    members = np.array([2**64 - 1, 2**62, *range(count)], np.uint64)
    assert_array_equal(xp.isin([-1, 2**62 + 1, 7], members).compute(), [False, False, True])


def test_traced_numbers_as_bounds_and_fill_values(backend):
    def program(xp, x, t):
        return xp.linspace(0, t, 3) + xp.full(3, t) + xp.full_like(x, x[0]), xp.where(x > 1, x, t)

    x = np.arange(3, dtype=np.float32)
    compiled = xp.jit(lambda x, t: program(xp, x, t))
    for t in 0.7, 2.5:
        for actual, expected in zip(compiled(x, t), program(np, x, t)):
            assert_array_equal(actual, expected, strict=True)


def test_roll_by_a_traced_shift(backend):
    x, compiled = np.arange(12).reshape(3, 4), xp.jit(lambda x, shift: xp.roll(x, shift, (0, 1)))
    for shift in -5, 0, 2:
        assert_array_equal(compiled(x, np.array(shift)), np.roll(x, shift, (0, 1)))


def test_functions_of_a_traced_selection_can_be_assigned_back(backend):
    def program(xp, x):
        x, mask = x * 1, x > 0
        picked = xp.astype(xp.round(x[mask], 1), xp.float32)
        x[mask] = xp.where(xp.logical_not(picked > 2), xp.clip(picked, 1, 5), xp.square(picked))
        return x

    x = np.array([-1.0, 0.26, 1.5, 3.0])
    assert_array_equal(xp.jit(lambda x: program(xp, x))(x), program(np, x))


def test_no_data_dependent_shapes_while_tracing():
    seen = []
    xp.jit(lambda x: seen.append(xp.__array_namespace_info__().capabilities()) or x)(np.ones(1))
    assert not seen[0]["boolean indexing"] and not seen[0]["data-dependent shapes"]


@pytest.mark.parametrize("name", ["nonzero", "unique_values", "unique_all", "arange"])
def test_data_dependent_shape_names_itself_while_tracing(name):
    with pytest.raises(ValueError, match=rf"{name}\(\) at .*test_lenience.py"):
        xp.vmap(lambda x: getattr(xp, name)(x))(np.array([3]))


def test_gradient_of_std_is_zero_for_equal_elements(backend):
    assert_array_equal(xp.grad(xp.std)(np.ones(4)), np.zeros(4))

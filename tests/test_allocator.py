"""Results own their memory as NumPy's do, and large blocks are reused all the same."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.cpu.driver import driver
from lazyarr.runtime import allocator
from tests.processes import run_python

BYTE = np.dtype(np.uint8)


def smoothed(x):
    for k in range(20):
        x = 0.9 * x + 0.1 * np.sqrt(x + k)
    return x


FUNCTIONS = {
    "kernel": lambda x: x * 2,
    "loop": smoothed,
    "library call": lambda x: np.sort(x),
    "over a library's result": lambda x: np.sort(x).reshape(-1) * 2,
    "transposed": lambda x: x.T * 2,
    "sum": lambda x: x.sum(axis=0),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("side", [6, 600])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_own_their_memory(compiled, name, side, order):
    x = np.random.default_rng(0).random((side, side + 1)).copy(order)
    found, expected = xp.jit(FUNCTIONS[name], strict=True)(x), FUNCTIONS[name](x)
    assert found.flags.owndata and found.base is None
    np.testing.assert_allclose(found, expected)
    in_memory = found.flatten("K")
    for size in (2 * x.size, 5):
        found.resize(size, refcheck=False)
        in_memory.resize(size, refcheck=False)
        assert_array_equal(found, in_memory)


def test_a_result_in_any_order_of_axes_owns_its_memory(compiled):
    x = np.arange(60_000.0).reshape(30, 40, 50).transpose(1, 2, 0)
    found, expected = xp.jit(lambda x: x * 2, strict=True)(x), x * 2
    assert_array_equal(found, expected)
    assert (found.strides, found.flags) == (expected.strides, expected.flags)


def test_a_block_is_reused_once_its_last_view_has_gone():
    driver()
    first = allocator.allocate((3_000_001,), BYTE)
    address, view = first.ctypes.data, first[5:]
    del first
    second = allocator.allocate((3_000_001,), BYTE)
    assert address % 64 == 0 and second.ctypes.data != address
    view[:] = 7
    del view
    assert_array_equal(allocator.allocate((3_000_001,), BYTE)[5:], 7)


def test_idle_memory_is_bounded():
    driver()
    arrays = [allocator.allocate((allocator.POOLED_BYTES,), BYTE) for _ in range(70)]
    del arrays
    assert allocator._pool.idle_count == 64
    for megabytes in (100, 104, 108, 300):
        allocator.allocate((megabytes << 20,), BYTE)
    assert allocator._pool.idle_bytes == (104 + 108) << 20


def test_arrays_of_nearly_one_size_share_a_block():
    driver()
    addresses = {allocator.allocate((n,), BYTE).ctypes.data for n in range(5_000_000, 5_000_050)}
    assert len(addresses) == 1


def test_the_users_own_arrays_keep_numpys_handler(compiled):
    xp.jit(lambda x: x * 2)(np.ones(1 << 20))
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_zeros():
    assert_array_equal(allocator.allocate_zeros((2, 3), BYTE), np.zeros((2, 3), BYTE), strict=True)
    with pytest.raises(MemoryError, match="Unable to allocate"):
        allocator.allocate_zeros((1 << 40, 1 << 20), BYTE)


def test_a_result_may_outlive_the_package():
    run_python("""
        import builtins
        import numpy as np
        import lazyarr as xp

        builtins.kept = np.kept = xp.jit(lambda x: x * 2)(np.ones(1 << 20))
    """)

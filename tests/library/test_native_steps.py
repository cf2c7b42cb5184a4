"""Sorts, transforms and products as kernels of their own, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.ops.numpy_functions import select_function
from tests.guard_pages import SIDES, guard_pages

cases = settings(max_examples=60, derandomize=True, deadline=None)
seeds = st.integers(0, 2**32)
STACKS = [(), (1,), (3,), (8,), (21,), (2, 9), (9, 2), (2, 3, 2, 3)]
REALS = ["f8", "f4", "i8", "i4", "u8", "i2", "u1", "?"]


def natively(function, *arguments, side=None):
    with guard_pages(side):
        compiled = xp.jit(function, strict=True)
        assert "0 library calls" in str(compiled.explain(*arguments, profile=True))
        return compiled(*arguments)


def laid_out(rng, x):
    """Return `x` in C order, in Fortran order, reversed or with gaps."""
    match rng.integers(5):
        case 0:
            return np.asfortranarray(x)
        case 1:
            return x[..., ::-1].copy()[..., ::-1]
        case 2:
            return np.repeat(x, 2, -1)[..., ::2]
    return x


def keys(rng, dtype, stack, length):
    x = rng.integers(-(most := rng.choice([2, 50, 10**6])), most, (*stack, length)).astype(dtype)
    if x.dtype.kind == "f" and rng.random() < 0.6:
        special = rng.random(x.shape) < 0.2
        x[special] = rng.choice([0.0, -0.0, np.nan, np.inf, -np.inf], special.sum())
    return laid_out(rng, np.sort(x) if rng.random() < 0.2 else x)


rows = given(seeds, st.sampled_from(REALS), st.sampled_from(STACKS), st.integers(33, 700))


@cases
@rows
def test_sorts(seed, dtype, stack, length):
    def sorts(x):
        return np.sort(x, stable=True), np.argsort(x, stable=True), np.argsort(x)

    x = keys(np.random.default_rng(seed), dtype, stack, length)
    found, expected = natively(sorts, x, side=SIDES[seed % 4]), sorts(x)
    for ours, theirs in zip(found, expected):
        assert_array_equal(ours, theirs, strict=True)
    assert_array_equal(np.signbit(found[0]), np.signbit(expected[0]))


@pytest.mark.skipif(not select_function(np.dtype("f8")), reason="NumPy exports no selection here")
@cases
@rows
def test_partitions_and_quantiles(seed, dtype, stack, length):
    rng = np.random.default_rng(seed)
    x = keys(rng, dtype if dtype in REALS[:5] else "f8", stack, length + 500 * (seed % 2))
    k, q = int(rng.integers(-length, length)), rng.choice([0, 0.2, 0.5, 0.501, 1], 1 + seed % 30)

    def partitions(x, q):
        return np.partition(x, k), np.argpartition(x, k), np.quantile(x, q, -1, method="lower")

    for ours, theirs in zip(natively(partitions, x, q, side=SIDES[seed % 4]), partitions(x, q)):
        assert_array_equal(ours, theirs, strict=True)


@settings(cases, max_examples=120)
@given(seeds, st.sampled_from(["fft", "ifft", "rfft", "irfft"]), st.sampled_from(["f8", "f4"]))
def test_transforms(seed, kind, dtype):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 8, 9, 16, 22, 30, 64, 70, 97, 128, 144, 210, 256, 1000, 6144]))
    stack = STACKS[rng.integers(len(STACKS))]
    axis, norm = int(rng.integers(len(stack) + 1)), rng.choice(["backward", "ortho", "forward"])
    shape = (*stack[:axis], n // 2 + 1 if kind == "irfft" else n, *stack[axis:])
    real, imag = rng.normal(size=(2, *shape)).astype(dtype)
    x, function, norm = (
        real if kind == "rfft" else real + 1j * imag,
        getattr(np.fft, kind),
        str(norm),
    )
    found = natively(lambda x: function(x, n, axis, norm), laid_out(rng, x), side=SIDES[seed % 4])
    expected = function(x, n, axis, norm)
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, 0, 8 * np.finfo(dtype).eps * abs(expected).max())


@settings(cases, max_examples=30)
@given(seeds, st.sampled_from(["c16", "c8"]), st.sampled_from([(), (3,), (20,), (2, 9)]))
def test_complex_products(seed, dtype, stack):
    rng = np.random.default_rng(seed)
    m, k, n = rng.choice([9, 16, 33, 130], 3)
    a, b = (
        laid_out(rng, rng.normal(size=(*shape, 2)).view(complex)[..., 0].astype(dtype))
        for shape in ((*stack, m, k), (*stack[seed % 2 :], k, n))
    )
    found = natively(lambda a, b: a @ b, a, b, side=SIDES[seed % 4])
    assert_allclose(found, a @ b, 0, 1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("rows", [5, 600])
def test_large_products_have_the_same_bits_on_any_threads(rows):
    a, b = (np.random.default_rng(0).normal(size=shape) for shape in ((rows, 400), (400, 530)))
    with xp.config(threads=1):
        alone = natively(lambda a, b: a @ b, a, b)
    assert_allclose(alone, a @ b, atol=1e-11)
    assert_array_equal(natively(lambda a, b: a @ b, a, b), alone)


def test_a_loop_around_them_needs_no_python():
    def steps(u, mixing, count):
        for _ in range(count):
            u = np.sort(np.fft.irfft2(np.fft.rfft2(u) @ mixing), axis=0)
        return u

    u, mixing = np.random.default_rng(0).normal(size=(48, 32)), np.eye(17)[::-1] * (1 + 0j)
    assert_allclose(natively(steps, u, mixing, 5), steps(u, mixing, 5), atol=1e-12)


def test_changing_lengths():
    def both(x):
        return np.fft.rfft(np.sort(x), norm="ortho"), np.argsort(x, stable=True)

    compiled = xp.jit(both, strict=True)
    for shape in [(9, 41), (10, 43), (11, 47), (12, 64), (13, 58), (300, 59), (7, 61), (14, 64)]:
        x = np.random.default_rng(0).normal(size=shape)
        for ours, theirs in zip(compiled(x), both(x)):
            assert_allclose(ours, theirs, atol=1e-13)


def test_a_sort_into_an_argument_is_undone_after_a_failure():
    def overwrite(x, y, i):
        x[...] = np.sort(y)
        return x[i]

    x, y = np.zeros(50), np.arange(50.0)[::-1]
    with pytest.raises(IndexError):
        xp.jit(overwrite, strict=True)(x, y, np.array([50]))
    assert_array_equal(x, y[::-1])


@settings(cases, max_examples=25)
@given(seeds, st.sampled_from([0, 0.002, 0.3, 1]), st.sampled_from([(1024,), (1500,), (37, 41)]))
def test_selections_by_long_masks(seed, density, shape):
    def selections(x, mask):
        return np.flatnonzero(mask), x[mask], *np.nonzero(mask)

    rng = np.random.default_rng(seed)
    x, mask = laid_out(rng, rng.random(shape)), laid_out(rng, rng.random(shape) < density)
    found = natively(selections, x, mask, side=SIDES[seed % 4])
    for ours, theirs in zip(found, selections(x, mask), strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_selections_by_long_masks_under_transforms():
    def ramp(x):
        return np.cumsum(x[x > 0]).sum()

    x = np.random.default_rng(0).normal(size=(3, 1100))
    later = np.cumsum((x > 0)[:, ::-1], 1)[:, ::-1]
    assert_allclose(xp.jit(xp.vmap(xp.grad(ramp)), strict=True)(x), later * (x > 0))

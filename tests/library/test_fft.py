"""`fft` against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp

REAL, IMAGINARY = np.random.default_rng(0).normal(0, 5, size=(2, 3, 4, 5))
NORMS = st.sampled_from([None, "backward", "ortho", "forward"])
DTYPES = st.sampled_from(["i2", "f4", "f8", "c8", "c16"])


def assert_agrees(name, dtype, *arguments):
    is_complex = dtype[0] == "c" and not name.startswith(("rfft", "ihfft"))
    x = (
        (REAL + 1j * IMAGINARY).astype(dtype)
        if is_complex
        else REAL.astype(dtype.replace("c8", "f4").replace("c16", "f8"))
    )
    got, want = getattr(xp.fft, name)(x, *arguments), getattr(np.fft, name)(x, *arguments)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert_allclose(got.compute(), want, atol=1000 * np.finfo(want.dtype).eps, strict=True)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@settings(max_examples=12)
@given(dtype=DTYPES, n=st.none() | st.integers(1, 9), axis=st.integers(-3, 2), norm=NORMS)
def test_one_axis(name, backend, dtype, n, axis, norm):
    assert_agrees(name, dtype, n, axis, norm)


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
@settings(max_examples=8)
@given(
    dtype=DTYPES,
    s=st.sampled_from([None, (2, 7), (6, -1)]),
    axes=st.sampled_from([(2, 0), (0, -2)]),
    norm=NORMS,
)
def test_several_axes(kind, backend, dtype, s, axes, norm):
    assert_agrees(kind + "n", dtype, s, axes, norm)
    assert_agrees(kind + "n", dtype)
    assert_agrees(kind + "2", dtype, s)


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies_and_shifts(n, backend):
    for name in ("fftfreq", "rfftfreq"):
        assert_array_equal(getattr(xp.fft, name)(n, 0.3).compute(), getattr(np.fft, name)(n, 0.3))
    x = np.arange(3 * n).reshape(3, n)
    for name in ("fftshift", "ifftshift"):
        for axes in (None, -1):
            assert_array_equal(
                getattr(xp.fft, name)(x, axes).compute(), getattr(np.fft, name)(x, axes)
            )


def test_empty_input(backend):
    assert xp.fft.rfft(xp.zeros((0, 4))).compute().shape == (0, 3)
    assert_array_equal(xp.fft.fft(xp.zeros(0), 2).compute(), [0, 0])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: xp.fft.fft(x, 0), ValueError),
        (lambda x: xp.fft.irfft(x[:1]), ValueError),
        (lambda x: xp.fft.fft(x, norm="none"), ValueError),
        (lambda x: xp.fft.fftn(x, (2, 2), (0,)), ValueError),
        (lambda x: xp.fft.fft2(x), IndexError),
        (lambda x: xp.fft.rfft(x * 1j), TypeError),
        (lambda x: xp.fft.fftfreq(2.5), ValueError),
    ],
)
def test_bad_arguments_fail_at_recording(call, error):
    with pytest.raises(error):
        call(xp.ones(4))

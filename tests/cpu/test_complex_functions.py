"""The rounded complex functions against NumPy, on branch cuts and at infinities too."""

import itertools

import mpmath
import numpy as np
import pytest

from lazyarr.cpu.math import apply
from tests.cpu.harness import assert_same_bits, literal, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_complex = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])

UNARY = """abs sign sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
tanh asinh acosh atanh""".split()  # noqa: SIM905


def join(real, imag, dtype):
    z = np.empty(len(real), dtype)
    z.real, z.imag = real, imag
    return z


def grid(sizes, dtype):
    parts = [*sizes, *np.negative(sizes)]
    return join(*np.array(list(itertools.product(parts, parts))).T, dtype)


def ordinary(dtype, seed=0):
    random = np.random.default_rng(seed)
    return join(*random.normal(size=(2, 3000)) * np.exp(random.normal(0, 2, (2, 3000))), dtype)


def expected(name, z):
    """Give NumPy's result in its highest precision, corrected where it is known to be off."""
    wide = z.astype(np.clongdouble)
    result = getattr(np, name)(wide)
    x, y = wide.real, wide.imag
    if name == "expm1":  # whose factors overflow by themselves
        result = np.where(x < np.log(np.finfo(z.dtype).max), result, np.expm1(z))
    elif name == "log1p":  # NumPy's loses all of a small real part
        result.real = np.where(abs(wide) < 0.5, np.log1p(x * (x + 2) + y * y) / 2, result.real)
    elif name == "tanh":
        result.real[x == 0] = x[x == 0]
    elif name == "tan":
        result.imag[y == 0] = y[y == 0]
    elif name == "acosh":
        result.imag[(x == 0) & np.isnan(y)] = np.pi / 2
    return result


def by_mpmath(name, z, actual):
    """Give the exact result for one number. mpmath has no -0, so zeros' signs are not judged."""
    function = {"exp2": lambda z: 2**z}.get(name) or getattr(mpmath, name)
    x, y = np.nan_to_num([z.real, abs(z.imag)], posinf=1e6, neginf=-1e6).tolist()
    with mpmath.workprec(200):
        exact = complex(function(mpmath.mpc(x, y)))
    real, imag = exact.real, -exact.imag if np.signbit(z.imag) else exact.imag
    return complex(real or np.copysign(0, actual.real), imag or np.copysign(0, actual.imag))


def are_close(actual, exact, *inputs, ulps=6, signs=True):
    """Hold each part to the result's modulus, and require the same NaNs and infinities."""
    info = np.finfo(actual.dtype)
    parts = [(actual.real, exact.real), (actual.imag, exact.imag)]
    size = sum(np.where(abs(e) <= info.max, abs(e), 0) for _, e in parts)
    # The standard leaves signs open only where the input is not finite or the result has a NaN.
    signed = np.isfinite(inputs[0]) & ~np.isnan(exact) & signs
    good = np.ones(len(actual), bool)
    for a, e in parts:
        rounded = e.astype(a.dtype)
        near = abs(a - e) <= ulps * (info.eps * size + info.smallest_subnormal)
        open_sign = np.isnan(exact) & np.isinf(a) & np.isinf(e)
        good &= near | (a == rounded) | (np.isnan(a) & np.isnan(e)) | open_sign
        good &= ~(signed & (e == 0) & (a == 0)) | (np.signbit(a) == np.signbit(e))
    return good


def assert_close(actual, exact, *inputs, **options):
    good = are_close(actual, exact, *inputs, **options)
    columns = (*inputs, actual, exact.astype(actual.dtype))
    assert good.all(), ((~good).sum(), list(zip(*(c[~good][:6].tolist() for c in columns))))


@each_complex
@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, 1e-9, 0.5, 1, 2, 30, np.inf, np.nan]
    if name not in ("exp2", "sign"):  # exp2 rounds its angle, and sign its modulus, as in NumPy
        sizes += [1e30, info.max, info.tiny, info.smallest_subnormal, np.log(info.max) + 0.2]
    z = np.concatenate([grid(sizes, dtype), ordinary(dtype)])
    (actual,) = run(lambda z: [apply(name, z)], z, lanes=8)
    ulps = 6 + (np.nan_to_num(abs(z.imag), posinf=0) if name == "exp2" else 0)
    exact = expected(name, z)
    if np.finfo(np.longdouble).bits == 64:  # as on Windows, where NumPy is wrong at the extremes
        for i in np.flatnonzero(~are_close(actual, exact, z, ulps=ulps) & ~np.isnan(z)):
            exact[i] = by_mpmath(name, z[i], actual[i])
    assert_close(actual, exact, z, ulps=ulps)


@each_complex
def test_multiply_and_divide(dtype):
    special = grid([0, 1.5, np.inf, np.nan], dtype)
    z, w = (
        np.concatenate([part.ravel(), ordinary(dtype, seed)])
        for seed, part in enumerate(np.meshgrid(special, special))
    )
    product, quotient = run(lambda z, w: [apply("multiply", z, w), apply("divide", z, w)], z, w)
    assert_close(product, z * w, z, w)
    assert_close(quotient, z / w, z, w)


@each_complex
def test_power(dtype):
    numbers = [0, 1, 2, 3, -1, -2, 7, 0.5, -1.5, 2 + 1j, -0.3j]
    bases = np.concatenate([grid([0, 0.5, 1, 2], dtype), ordinary(dtype)[:300]])
    z, w = (part.ravel() for part in np.meshgrid(bases, np.array(numbers, dtype)))
    exact = np.pow(z.astype(np.clongdouble), w)
    (actual,) = run(lambda z, w: [apply("pow", z, w)], z, w)
    assert_close(actual, exact, z, w, ulps=30, signs=False)
    known = run(lambda z: [apply("pow", z, literal(z, n)) for n in numbers[1:7]], bases)
    span = slice(len(bases), 7 * len(bases))
    assert_close(np.concatenate(known), exact[span], z[span], w[span], ulps=30, signs=False)


@each_complex
def test_lane_count_changes_nothing(dtype):
    z = np.concatenate([grid([0, 2, 1e30, np.inf, np.nan], dtype), ordinary(dtype)])
    names = ["abs", "exp", "sqrt", "tan"]
    narrow, wide = (run(lambda z: [apply(n, z) for n in names], z, lanes=k) for k in (1, 16))
    for name, one, many in zip(names, narrow, wide):
        assert_same_bits(one, many, z, name=name)

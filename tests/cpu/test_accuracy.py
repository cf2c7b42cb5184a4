"""The rounded real functions: within 4 ULP everywhere, and exact where users expect it."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import scipy.special

import lazyarr as xp
from lazyarr.cpu.math import apply
from tests.cpu.harness import assert_same_bits, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])

UNARY = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh
atanh cbrt erf erfc gammaln""".split()  # noqa: SIM905
BINARY = ["atan2", "hypot", "pow", "logaddexp"]
SPECIAL = {"erf": mpmath.erf, "erfc": mpmath.erfc, "gammaln": lambda x: mpmath.loggamma(x).real}
LIMIT = 4


def reference(name):
    return getattr(scipy.special if name in SPECIAL else np, name)


def wider(dtype):
    if dtype == np.float32:
        return np.float64
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("long double is no wider than float64 here")
    return np.longdouble


def precise(name, *inputs):
    wide = wider(inputs[0].dtype)
    if name not in SPECIAL or wide == np.float64:
        return reference(name)(*(x.astype(wide) for x in inputs))
    (x,) = inputs  # SciPy has no long double versions
    result = reference(name)(x).astype(wide)
    with mpmath.workprec(80):
        for i in np.flatnonzero((x != 0) & (abs(x) < 1e6) & ~(np.isinf(result) & (x % 1 == 0))):
            result[i] = wide(str(SPECIAL[name](mpmath.mpf(x[i]))))
    return result


def ulp_errors(actual, exact, scale=0):
    """Return errors in units of the last place of `exact`, or of `scale` if that is larger."""
    info = np.finfo(actual.dtype)
    _, exponent = np.frexp(np.clip(np.maximum(abs(exact), scale), info.tiny, info.max))
    errors = abs(actual - exact) / np.ldexp(np.ones_like(exact), exponent - 1 - info.nmant)
    rounded = exact.astype(actual.dtype)
    same = (actual == rounded) | (np.isnan(actual) & np.isnan(exact))
    return np.where(same & ~np.isfinite(rounded), 0, np.nan_to_num(errors, nan=np.inf))


def samples(dtype, count, seed=0):
    """Cover every exponent, the everyday ranges, and the edges of domains and of overflow."""
    random = np.random.default_rng(seed)
    info = np.finfo(dtype)
    sign = random.choice([-1, 1], count)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal]).astype(float)
    parts = [
        np.frombuffer(random.bytes(count * info.bits // 8), dtype),
        *(random.uniform(-size, size, count) for size in (0.6, 1, 2, 6, 30, 1.5 * edges[0])),
        sign * 2 ** random.uniform(-30, 45, count),
        sign * (1 + random.normal(size=count) * 2 ** random.uniform(-info.nmant, 0, count)),
        random.choice([*edges, *edges / math.log(2)], count) + random.normal(size=count),
        sign * info.tiny * random.random(count) ** 8,
        np.rint(2 ** random.uniform(0, 18, count)) * (2 * np.arctan(np.longdouble(1))),
    ]
    return np.concatenate([part.astype(dtype) for part in parts])


def pairs(name, dtype, count, seed=0):
    x = samples(dtype, count, seed)
    random = np.random.default_rng(seed + 1)
    if name == "pow":  # exponents that keep the result in range
        related = random.uniform(-1.1, 1.1, len(x)) * np.log(np.finfo(dtype).max) / np.log(abs(x))
        related = np.where(x < 0, np.rint(related), related)
    else:
        related = x * random.normal(size=len(x))
    return np.tile(x, 2), np.concatenate([random.permutation(x), related.astype(dtype)])


def worst_error(name, inputs):
    (actual,) = run(lambda *operands: [apply(name, *operands)], *inputs, lanes=8)
    exact = precise(name, *inputs)
    # Near its zeros logaddexp cancels, as NumPy's does: it is accurate to the term it adds.
    scale = np.nan_to_num(exact - np.maximum(*inputs)) if name == "logaddexp" else 0
    errors = ulp_errors(actual, exact, scale)
    if name == "gammaln":  # the C library's own, whose reflection formula loses another bit
        errors[inputs[0] < 0] /= 2
    return errors.max(), [x[errors.argmax()] for x in inputs]


@each_float
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_worst_error(name, dtype):
    count = 250 if name in SPECIAL and dtype == np.float64 else 10_000
    inputs = pairs(name, dtype, count // 2) if name in BINARY else [samples(dtype, count)]
    error, where = worst_error(name, inputs)
    assert error <= LIMIT, where


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, 1e30, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def assert_special_cases(actual, expected, *inputs, name):
    special = (expected == 0) | ~np.isfinite(expected)
    assert_same_bits(actual[special], expected[special], *(x[special] for x in inputs), name=name)
    assert ulp_errors(actual, expected.astype(np.longdouble)).max() <= LIMIT, name


@each_float
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_special_cases_whatever_the_other_lanes_hold(name, dtype):
    values = special_values(dtype)
    inputs = list(np.array(list(itertools.product(values, repeat=1 + (name in BINARY)))).T)
    expected = precise(name, *inputs).astype(dtype)
    count = len(expected)
    inputs = [np.concatenate([x, samples(dtype, 40, seed)]) for seed, x in enumerate(inputs)]
    (alone,) = run(lambda *operands: [apply(name, *operands)], *inputs, lanes=1)
    (together,) = run(lambda *operands: [apply(name, *operands)], *inputs, lanes=16)
    assert_same_bits(together, alone, *inputs, name=name)
    assert_special_cases(alone[:count], expected, *(x[:count] for x in inputs), name=name)


@each_float
def test_constant_exponents(dtype):
    exponents = [
        *np.arange(-4, 5.5, 0.5).tolist(),
        *range(-13, -4),
        *range(6, 14),
        -64,
        -63,
        63,
        64,
    ]
    values = special_values(dtype)
    edges = np.finfo(dtype).max ** (np.linspace(-1.06, 1.01, 500) / [[6], [12], [-7]])
    x = np.concatenate([values, samples(dtype, 500), edges.ravel().astype(dtype)])
    results = xp.jit(lambda x: [x**y for y in exponents])(x)
    for y, result in zip(exponents, results, strict=True):
        exact = precise("sqrt", x) if y == 0.5 else precise("pow", x, np.full_like(x, y))
        assert ulp_errors(result, exact).max() <= LIMIT, y
        count = len(values)
        assert_special_cases(result[:count], exact[:count].astype(dtype), values, name=f"pow {y}")


@each_float
def test_familiar_values_are_exact(dtype):
    whole = np.arange(1.0, 200.0)
    tens = np.arange(11.0 if dtype == np.float32 else 23.0)
    bases, powers = (grid.ravel() for grid in np.meshgrid(whole, np.arange(4.0)))
    cases = [
        ("exp", [[0]], [1]),
        ("cos", [[0, np.pi, 2 * np.pi]], [1, -1, 1]),
        ("sin", [[np.pi / 2, -np.pi / 2]], [1, -1]),
        ("cosh", [[0]], [1]),
        ("tanh", [[50, np.inf]], [1, 1]),
        ("erf", [[9, np.inf]], [1, 1]),
        ("erfc", [[0, -np.inf]], [1, 2]),
        ("atan", [[1, np.inf]], [np.pi / 4, np.pi / 2]),
        ("acos", [[-1, 0]], [np.pi, np.pi / 2]),
        ("exp2", [whole - 100], 2 ** (whole - 100)),
        ("log2", [2 ** (whole - 100)], whole - 100),
        ("log10", [[10 ** int(n) for n in tens]], tens),
        ("cbrt", [whole**3], whole),
        ("hypot", [3 * whole, 4 * whole], 5 * whole),
        ("pow", [bases, powers], bases**powers),
        ("pow", [tens * 0 + 10, tens], [10 ** int(n) for n in tens]),
        ("pow", [whole * 0 + 2, whole - 100], 2 ** (whole - 100)),
        ("pow", [whole**2, whole * 0 + 0.5], whole),
    ]
    for name, inputs, expected in cases:
        inputs = [np.array(x, dtype) for x in inputs]
        (actual,) = run(lambda *operands, name=name: [apply(name, *operands)], *inputs)
        assert_same_bits(actual, np.array(expected, dtype), *inputs, name=name)


@each_float
def test_bounded_functions_stay_in_bounds(dtype):
    x = np.concatenate([np.linspace(-20, 20, 20_000), np.linspace(-1e-3, 1e-3, 20_000) + np.pi / 2])
    x = np.concatenate([x, x - np.pi / 2]).astype(dtype)
    for result in run(lambda x: [apply(name, x) for name in ("sin", "cos", "tanh", "erf")], x):
        assert abs(result).max() <= 1

"""The functions that must give NumPy's very bits, on every dtype and its awkward values."""

import itertools

import numpy as np
import pytest

from lazyarr.cpu.math import apply, cast
from tests.cpu.harness import assert_same_bits, literal, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("f4"), np.dtype("f8")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, np.dtype("c8"), np.dtype("c16")]
UFUNCS = {
    name: np.rint if name == "round" else getattr(np, name)
    for name in """add subtract multiply divide floor_divide remainder fmod pow negative abs sign
    sqrt floor ceil trunc round copysign nextafter signbit maximum minimum equal not_equal less
    less_equal bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_left_shift
    bitwise_right_shift isnan isinf isfinite conj""".split()  # noqa: SIM905
}
ROUNDED = {"f": {"pow"}, "c": {"pow", "multiply", "divide", "abs", "sign", "sqrt"}}


def awkward(dtype):
    random = np.random.default_rng(0)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "c":
        parts = [0.0, -0.0, 1.5, -2.5, 0.3, np.inf, -np.inf, np.nan]
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        edges = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 300.7, 1e22, np.inf, np.nan, info.max, info.tiny]
        powers = [2.0**n + d for n in (23, 24, 31, 32, 52, 53, 63, 64) for d in (-1, -0.5, 0)]
        sizes = [*edges, *powers, info.smallest_subnormal, *np.exp(random.normal(0, 9, 60))]
        return np.array([*sizes, *np.negative(sizes)], dtype)
    edges = [2**n + d for n in (0, 2, 3, 4, 5, 6, 7, 15, 31, 50, 51, 53, 63) for d in (-1, 0, 1)]
    mixed = random.integers(0, 2**64, 60, np.uint64) >> random.integers(0, 64, 60, np.uint64)
    values = np.concatenate([np.array(edges, np.uint64), mixed])
    return np.unique(np.concatenate([values, -values]).astype(dtype))


def expect(name, x, y):
    if name == "pow":  # a negative exponent is refused before it gets here
        return np.pow(x, np.maximum(y, 0))
    result = UFUNCS[name](*(x, y)[: UFUNCS[name].nin])
    if name == "floor_divide" and x.dtype.kind == "f":  # the standard's special cases
        return np.where(np.isinf(x) | np.isinf(y), x / y, result)
    return result


def emit(name, x, y):
    if name == "pow" and x.dtype.kind == "i":
        y = apply("maximum", y, y.like(0))
    return apply(name, *(x, y)[: UFUNCS[name].nin])


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_functions(dtype, lanes):
    names = [
        name
        for name, ufunc in UFUNCS.items()
        if any(loop.startswith(dtype.char * ufunc.nin + "->") for loop in ufunc.types)
        and name not in ROUNDED.get(dtype.kind, ())
    ]
    x, y = (grid.ravel() for grid in np.meshgrid(awkward(dtype), awkward(dtype)))
    results = run(lambda x, y: [emit(name, x, y) for name in names], x, y, lanes=lanes)
    for name, result in zip(names, results, strict=True):
        assert_same_bits(result, expect(name, x, y), x, y, name=name)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS], ids=str)
def test_known_operands_change_nothing(dtype):
    names = ["floor_divide", "remainder", "maximum", "minimum"]
    if dtype.kind == "f":
        numbers = [0.0, -0.0, 2.5, np.nan]
    else:
        names += ["fmod", "bitwise_left_shift", "bitwise_right_shift"]
        numbers = [0, 1, 7, 64, np.iinfo(dtype).max, *([-1, -3] if dtype.kind == "i" else [])]
    cases = list(itertools.product(names, numbers))
    x = awkward(dtype)
    results = run(lambda x: [emit(name, x, literal(x, n)) for name, n in cases], x, lanes=2)
    for (name, n), result in zip(cases, results, strict=True):
        assert_same_bits(result, expect(name, x, np.full_like(x, n)), x, name=f"{name} {n}")


@pytest.mark.parametrize("lanes", [64, 128])
def test_rare_lanes_are_found_in_the_widest_vectors(lanes):
    x = awkward(np.dtype("f4"))
    (result,) = run(lambda x: [apply("fmod", x, x.like(7.0))], x, lanes=lanes)
    assert_same_bits(result, np.fmod(x, 7), x)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    x = awkward(source)
    for dtype, result in zip(DTYPES, run(lambda x: [cast(x, to) for to in DTYPES], x)):
        defined = np.ones(len(x), bool)
        if source.kind in "fc" and dtype.kind in "iu":  # C leaves the rest undefined
            info = np.iinfo(dtype)
            defined = np.array([info.min - 1 < t < info.max + 1 for t in x.real.tolist()])
        assert_same_bits(result[defined], x[defined].astype(dtype), x[defined], name=str(dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_where_and_parts(dtype):
    x = awkward(dtype)
    y, mask = x[::-1], np.arange(len(x)) % 3 == 0
    results = run(
        lambda m, x, y: [apply("where", m, x, y), apply("real", x), apply("imag", x)], mask, x, y
    )
    for result, expected in zip(results, [np.where(mask, x, y), x.real, x.imag], strict=True):
        assert_same_bits(result, expected)

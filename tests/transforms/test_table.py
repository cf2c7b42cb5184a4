"""Every function against finite differences, and its vmap against a loop."""

import inspect
import itertools
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from lazyarr.functional import trees
from lazyarr.ir.node import OPS, PICK
from lazyarr.ops.sources import External
from tests.transforms.table import CASES, EXCLUDED, lookup

every_case = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: case.name + "-complex" * case.is_complex
)


@pytest.fixture(autouse=True)
def interpreted():
    with xp.config(backend="numpy"):
        yield


def draws(case):
    """Yield sets of arguments. Complex ones keep clear of the cuts on the real axis."""
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))

    def draw(shape):
        x = rng.uniform(*case.domain, shape)
        return np.asarray(x + 1j * rng.uniform(0.2, 0.8, shape) if case.is_complex else x)

    while True:
        yield tuple(map(draw, case.shapes))


def results(case, *xs):
    return trees.flatten(case.function(*map(xp.asarray, xs)))[0]


def loss_of(case):
    """Return a real function in which every part of every result has a weight of its own."""

    def loss(xs):
        total = 0.0
        for index, y in enumerate(results(case, *xs)):
            weight = np.exp(1j * (np.arange(y.size) + index + 1)).reshape(y.shape)
            total += xp.sum(xp.real(y * weight) if y.dtype.kind == "c" else y * weight.real)
        return total

    return loss


def difference(function, xs, direction, step=1e-6):
    ahead, behind = (
        function(tuple(np.asarray(x + h * v) for x, v in zip(xs, direction))) for h in (step, -step)
    )
    return float(ahead - behind) / (2 * step)


def along(gradients, direction):
    return sum(xp.sum(xp.real(g * v)) for g, v in zip(gradients, direction))


def assert_close(found, expected):
    assert_allclose(float(found), float(expected), rtol=2e-5, atol=2e-6, equal_nan=False)


@every_case
def test_derivatives_match_finite_differences(case):
    xs, u, v = itertools.islice(draws(case), 3)
    loss = loss_of(case)

    def forward(xs):
        return xp.jvp(loss, (xs,), (u,))[1]

    def reverse(xs):
        return along(xp.grad(loss)(xs), u)

    first, second = difference(loss, xs, u), difference(forward, xs, v)
    for slope in (forward, reverse):
        assert_close(slope(xs), first)
        assert_close(xp.jvp(slope, (xs,), (v,))[1], second)
        assert_close(along(xp.grad(slope)(xs), v), second)


@every_case
def test_vmap_matches_a_loop(case):
    examples = list(itertools.islice(draws(case), 2))
    count = len(case.shapes)
    for mapped in {tuple(range(count)), *((i,) for i in range(count))}:
        rows = [[x[i] if i in mapped else examples[0][i] for i in range(count)] for x in examples]
        axes = [-1 if i in mapped else None for i in range(count)]
        stacks = [np.stack(xs, -1) if i in mapped else xs[0] for i, xs in enumerate(zip(*rows))]
        found = xp.vmap(lambda *xs: results(case, *xs), axes)(*stacks)
        for y, *expected in zip(found, *(results(case, *row) for row in rows), strict=True):
            assert_allclose(
                y, np.stack([np.asarray(x) for x in expected]), 1e-9, 1e-12, strict=True
            )


@every_case
def test_batched_gradient_in_single_precision(case):
    examples, gradient = list(itertools.islice(draws(case), 2)), xp.grad(loss_of(case))
    dtype = np.complex64 if case.is_complex else np.float32
    found = xp.vmap(gradient)(tuple(np.array(xs, dtype) for xs in zip(*examples)))
    for rows, expected in zip(found, gradient(examples[1]), strict=True):
        assert_allclose(rows[1], expected.astype(dtype), 1e-2, 1e-3, equal_nan=False, strict=True)


@pytest.mark.parametrize(
    "case", [*{c.name: c for c in reversed(CASES)}.values()], ids=lambda c: c.name
)
def test_compiled_gradient_matches_interpreted(case):
    xs, gradient = next(draws(case)), xp.grad(loss_of(case))
    with xp.config(backend="numba", debug=True):
        found = gradient(xs)
    for compiled, expected in zip(found, gradient(xs), strict=True):
        assert_allclose(compiled, expected, 1e-9, 1e-11, equal_nan=False, strict=True)


def test_every_primitive_has_its_rules():
    exempt = {"parameter", "buffer", "constant", "iota", "empty", "unfilled"}  # no inputs
    exempt |= {"length", "scratch_tangent"}
    exempt |= {"reserve", "extend", "save", "recall", "after"}  # only in routines
    exempt |= {"copy", "zeros"}  # only in plans
    exempt |= {"foreign", "draw", "commit"}  # effects, which happen once each and in order
    # Users' code has no derivative.
    opaque = {"vectorized", "vectorized_with_loops", "callback", "numba_function"}
    ops = [
        op
        for op in OPS.values()
        if op.name not in exempt and op is not PICK and not isinstance(op, External)
    ]
    assert [op for op in ops if op.jvp is None and op.name not in opaque] == []
    assert [op for op in ops if op.batch is None and op.name != "numba_function"] == []


def test_every_public_function_is_in_the_table_or_excluded():
    excluded = [name for names in EXCLUDED.values() for name in names.split()]
    known = [inspect.unwrap(lookup(case.name)) for case in CASES]  # aliases share what they wrap
    missing = [
        f"{module.__name__}.{name}"
        for module in (xp, xp.linalg, xp.fft, xp.special)
        for name, value in inspect.getmembers(module)
        if callable(value)
        and not name.startswith("_")
        and f"{module.__name__}.{name}".removeprefix("lazyarr.") not in excluded
        and not isinstance(value, (type, type(xp.float64)))
        and not any(inspect.unwrap(value) is function for function in known)
    ]
    assert missing == []

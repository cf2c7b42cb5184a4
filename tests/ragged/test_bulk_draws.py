"""Large draws have NumPy's bits, and leave its generators where it would."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import lazyarr as xp
from tests.guard_pages import SIDES, guard_pages


def integers(rng, *arguments):
    return (rng.randint if type(rng) is np.random.RandomState else rng.integers)(*arguments)


DRAWS = {
    "random": lambda rng, n: rng.random(n),
    "uniform": lambda rng, n: rng.uniform(-1.5, np.arange(3) + 0.1, (n, 3)),
    "standard_normal": lambda rng, n: rng.standard_normal(n),
    "normal": lambda rng, n: rng.normal(np.float32(0.1), 3.3, (2, n)),
    "exponential": lambda rng, n: rng.exponential(0.7, n),
    "few integers": lambda rng, n: integers(rng, -3, 17, n),
    "one integer": lambda rng, n: integers(rng, 4, 5, n),
    "words": lambda rng, n: integers(rng, 0, 2**32, n),
    "wide integers": lambda rng, n: integers(rng, -(2**63), 2**62, n),
}
GENERATORS = [np.random.default_rng, np.random.RandomState]


def state(rng):
    is_legacy = type(rng) is np.random.RandomState
    return rng.get_state(legacy=False) if is_legacy else rng.bit_generator.state


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("name", DRAWS)
@settings(max_examples=4, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), n=st.sampled_from([32, 47, 513, 40_001]))
def test_draws(name, generator, seed, n):
    draw = DRAWS[name]

    def steps(rng, count):
        draw(rng, n)
        for _ in range(count):
            last = draw(rng, n)
            integers(rng, 5), rng.normal()  # these leave half a word, or a spare Gaussian
        return last

    ours, theirs, compiled = generator(seed), generator(seed), xp.jit(steps, strict=True)
    with guard_pages(SIDES[seed % 4]):
        text = str(compiled.explain(generator(seed), 3, profile=True))
        assert_array_equal(compiled(ours, 3), steps(theirs, 3), strict=True)
    assert "bulk_" in text or (name, generator) == ("exponential", np.random.RandomState)
    assert_equal(state(ours), state(theirs))


def test_another_kind_of_bit_generator():
    draw = xp.jit(lambda rng: rng.normal(size=100), strict=True)
    for kind in np.random.PCG64, np.random.Philox, np.random.MT19937, np.random.PCG64DXSM:
        ours, theirs = (np.random.Generator(kind(1)) for _ in range(2))
        assert_array_equal(draw(ours), theirs.normal(size=100))


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_failure_rewinds_the_generator(generator):
    def steps(rng, totals):
        for i in range(20):
            totals[i] = rng.normal(size=701)[-1]

    ours, theirs = generator(0), generator(0)
    for function, rng in (xp.jit(steps, strict=True), ours), (steps, theirs):
        with pytest.raises(IndexError):
            function(rng, np.zeros(9))
    assert_equal(state(ours), state(theirs))

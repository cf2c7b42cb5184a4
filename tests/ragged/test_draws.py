"""Compiled draws give NumPy's numbers, and leave the generator as NumPy does."""

import threading

import numpy as np
import pytest

import lazyarr
from tests.ragged.compare import assert_same, one_liner

# `s` is 0.7, `n` is 6 and `v` has five positive elements, all known only at run time.
OF_BOTH = """
g.random(), g.random(3), g.random((2, 0)), g.uniform(), g.uniform(-s, v), g.random(5000)
g.standard_normal(), g.normal(1, s), g.normal(v, size=(2, 5)), g.lognormal(s), g.normal(size=4097)
g.exponential(s), g.standard_exponential(), g.laplace(), g.gumbel(1, s), g.logistic(s)
g.poisson(n), g.poisson(40 * v), g.binomial(n, s), g.binomial(900, s, 3), g.triangular(0, s, 2)
g.beta(s, 2), g.gamma(s, 2), g.standard_gamma(v), g.chisquare(n), g.f(3, n), g.standard_t(n)
g.geometric(s), g.pareto(s), g.power(s), g.rayleigh(s), g.standard_cauchy(), g.zipf(1 + s)
g.vonmises(0, s), g.wald(1, s), g.weibull(s), g.hypergeometric(n, 5, 4), g.logseries(s, 2)
g.choice(n), g.choice(v), g.choice([-1, 1], 3), g.choice(n, 4, False), g.choice(5, p=v / v.sum())
g.shuffle(v); v, g.permutation(4), g.permutation(v), g.dirichlet(v, 2)
g.multinomial(n, [0.5, 0.5]), g.multivariate_normal(v[:2], np.eye(2), 3)
g.normal(s, size=n), g.random((2, n))
"""
OF_GENERATOR = """
g.integers(n), g.integers(-n, n, 4), g.integers(2**40), g.integers(1), g.integers(n, endpoint=True)
g.integers(-(2**63), 2**63 - 1), g.integers(2**32), g.integers([1, 2], 9), g.integers(9, dtype=int)
g.integers(9, size=3, dtype=np.uint8), g.random(dtype=np.float32), g.random(2, np.float32)
g.standard_exponential(method="inv"), g.permuted(v)
"""
OF_RANDOM_STATE = """
g.randint(n), g.randint(-n, n, 4), g.randint(2**40), g.randint(1), g.randint(2**32)
g.randint([1, 2], 9), g.randint(9, dtype=np.int64), g.randint(9, size=3, dtype=np.int8)
g.rand(), g.rand(2, 3), g.randn(), g.randn(3), g.random_sample(), g.standard_t(2), g.randn()
"""
CASES = [
    (make, line)
    for make, own in (
        (np.random.default_rng, OF_GENERATOR),
        (np.random.RandomState, OF_RANDOM_STATE),
    )
    for line in (OF_BOTH + own).splitlines()
    if line
]


def inputs(generator):
    return generator, np.float64(0.7), np.int64(6), np.arange(1.0, 6)


@pytest.mark.parametrize(("make", "program"), CASES)
def test_stream_is_numpys(make, program, tmp_path):
    plain = one_liner("g, s, n, v", program, tmp_path)
    compiled = lazyarr.jit(plain, strict=True)
    for seed in range(3):
        mine, theirs = make(seed), make(seed)
        for _ in range(3):
            assert_same(compiled(*inputs(mine)), plain(*inputs(theirs)), tolerance=0)
        assert_same(mine, theirs)


def walk(rng, steps):
    position = 0.0
    for _ in range(steps):
        if rng.random() < 0.5:
            position += rng.normal()
        rng.random()  # unused, but it moves the stream
    return position


class Derived(np.random.PCG64):
    pass


@pytest.mark.parametrize("kind", [np.random.Generator, np.random.RandomState])
def test_loop_draws_from_any_bit_generator(kind):
    compiled = lazyarr.jit(walk, strict=True)
    for bits in (np.random.MT19937, np.random.Philox, np.random.SFC64, Derived):
        mine, theirs = kind(bits(1)), kind(bits(1))
        assert compiled(mine, 201) == walk(theirs, 201)
        assert_same(mine, theirs)


def test_global_stream_is_shared_with_python():
    def draw():
        return np.random.randn(), np.random.randint(9)

    results = []
    for function in (draw, lazyarr.jit(draw, strict=True)):
        np.random.seed(4)
        results.append([function(), np.random.randn(), function(), function(), np.random.rand()])
    assert_same(*results, tolerance=0)


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.Philox, Derived])
def test_bad_parameter_raises_after_the_earlier_draws(bits):
    def draw(rng, scale):
        return rng.normal(), rng.normal(0, scale)

    generators = np.random.RandomState(bits(0)), np.random.RandomState(bits(0))
    for function, rng in zip((draw, lazyarr.jit(draw)), generators):
        function(rng, 1.0)
        with pytest.raises(ValueError, match="scale < 0"):
            function(rng, -1.0)
    assert_same(*generators)


def test_generators_may_share_their_bits():
    def draw(first, second):
        return first.random(), second.permutation(3), first.random()

    def pair():
        bits = np.random.PCG64(2)
        return np.random.Generator(bits), np.random.Generator(bits)

    assert_same(lazyarr.jit(draw, strict=True)(*pair()), draw(*pair()))


def test_threads_draw_each_number_once():
    @lazyarr.jit(strict=True)
    def draw(rng):
        out = np.empty(500)
        for i in range(len(out)):
            out[i] = rng.random()
        return out

    rng, drawn = np.random.default_rng(0), []
    threads = [
        threading.Thread(target=lambda: drawn.extend(draw(rng) for _ in range(5))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(np.sort(drawn, axis=None), np.sort(np.random.default_rng(0).random(10_000)), 0)


def test_function_may_seed_its_own_generators():
    def draw(seed):
        np.random.seed(seed + 1)
        first, second, old = (
            np.random.default_rng(seed),
            np.random.default_rng(seed),
            np.random.RandomState(5),
        )
        return first.random(2), second.random(), old.randn(), np.random.randn(), first

    compiled = lazyarr.jit(draw, strict=True)
    for seed in (0, 0, 1, 2, 3):
        assert_same(compiled(seed), draw(seed), tolerance=0)
    with pytest.raises(ValueError, match="negative"):
        compiled(-1)


def test_draws_from_a_fixed_seed_may_set_shapes():
    def plain(x):
        rng = np.random.default_rng(7)
        rows = int(rng.choice([2, 3, 4, 6]))
        turned = x.reshape(rows, -1).sum(axis=int(rng.integers(2)))
        return turned + rng.normal(x[0]) + rng.random(), rng

    compiled = lazyarr.jit(plain, strict=True)
    for x in (np.arange(12.0), np.ones(12)):
        assert_same(compiled(x), plain(x))

import math
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lazyarr as xp
from lazyarr.api.random import philox
from lazyarr.ops.special import exact
from lazyarr.ops.special.formula import on_arrays

# Counter, key and result, from the kat_vectors file of Random123 (D. E. Shaw Research).
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


def words(rows):
    return list(xp.asarray(np.array(rows, np.uint64).T))


def test_philox_gives_the_published_answers(backend):
    columns = words([[int(word, 16) for word in line.split()] for line in KNOWN_ANSWERS])
    assert_array_equal(xp.stack(philox.block(columns[:4], columns[4:6])), xp.stack(columns[6:]))


def test_the_stream_is_fixed():
    key = xp.random.key(0)
    bits = [0xE169C58D6627E8D5, 0x9B00DBD8BC57AC4C]
    first, second = [(b >> 11) / 2**53 for b in bits]
    assert key.uniform(2).tolist() == [first, second]
    radius = math.sqrt(-2 * math.log(1 - first))
    assert float(key.normal()) == pytest.approx(radius * math.sin(math.pi * (second - 0.5)), 1e-14)
    assert int(key.integers(0, 2**64, dtype=xp.uint64)) == bits[1]
    assert_array_equal(key.normal((3, 5)).ravel(), key.normal(40)[:15])


def draws(key):
    n = 100_001
    return key.uniform(n), key.uniform(n, dtype=xp.float32), key.normal(n), key.integers(-3, 9, n)


def test_draws_have_the_same_bits_everywhere():
    with xp.config(backend="numpy"):
        expected = xp.compute(*draws(xp.random.key(7)))
    for threads in (1, 2):
        with xp.config(backend="numba", threads=threads):
            for got, wanted in zip(xp.compute(*xp.jit(draws)(xp.random.key(7))), expected):
                assert got.tobytes() == wanted.tobytes()


def test_distributions():
    with xp.config(backend="numpy"):
        uniform, single, normal, integers = xp.compute(*draws(xp.random.key(1)))
    assert stats.kstest(uniform, "uniform").pvalue > 0.001
    assert single.dtype == np.float32 and np.abs(single - uniform).max() < 2**-24
    assert stats.kstest(normal, "norm").pvalue > 0.001
    assert stats.chisquare(np.bincount(integers + 3, minlength=12)).pvalue > 0.001
    assert (integers.min(), integers.max()) == (-3, 8)
    assert abs(np.corrcoef(uniform[:-1], uniform[1:])[0, 1]) < 0.015


def test_the_logarithm_behind_normal_draws_is_accurate():
    u = np.concatenate([2.0 ** -np.linspace(0, 53, 5000), 1 - 2.0 ** -np.arange(1, 54)])
    assert_allclose(on_arrays(exact.log_of_uniform)(u), np.log(u), rtol=1e-15)


@pytest.mark.parametrize("span", [1, 3, 2**32 - 1, 2**32, 3 * 2**61 + 5, 2**64 - 1])
def test_integers_scale_128_bits_exactly(span):
    rows = [*np.random.default_rng(0).integers(2**32, size=(50, 4)).tolist(), [2**32 - 1] * 4]
    expected = [span * sum(w << 32 * i for i, w in enumerate(row)) >> 128 for row in rows]
    assert philox.below(words(rows), span).tolist() == expected
    assert philox.below(words(rows), xp.uint64(span)).tolist() == expected


def test_array_bounds_match_number_bounds():
    key = xp.random.key(3)
    got = xp.jit(lambda high: key.integers(-5, high, (4, 2)))(np.array([7, 2**62]))
    assert_array_equal(got[:, 0], key.integers(-5, 7, (4, 2))[:, 0])
    assert_array_equal(got[:, 1], key.integers(-5, 2**62, (4, 2))[:, 1])
    with pytest.raises(ValueError, match="low < high"):
        xp.jit(lambda high: key.integers(3, high))(np.int64(3))


def test_split_keys_are_distinct_and_batch():
    key = xp.random.key(5)
    keys = key.split(3)
    _, second, _ = keys
    assert_array_equal(keys.uniform(4)[1], second.uniform(4))
    assert_array_equal(xp.random.key(np.array([4, 5]))[1].data, key.data)
    assert_array_equal(pickle.loads(pickle.dumps(second)).data, second.data)
    every = [key.uniform(4), keys.uniform(4), keys.split(2).uniform(4)]
    assert len(np.unique(xp.concat(every, axis=None))) == 40


def test_a_new_key_does_not_retrace():
    @xp.jit
    def step(key):
        key, used = key.split()
        return key, used.uniform()

    key, first = step(xp.random.key(0))
    _, second = step(key)
    assert step._compiled.history.count == 1 and first != second


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda key: xp.random.key(-1), ValueError),
        (lambda key: xp.random.key(0.5), TypeError),
        (lambda key: xp.random.key(None), TypeError),
        (lambda key: key[0], TypeError),
        (lambda key: key.split(-1), ValueError),
        (lambda key: key.normal(3, dtype=int), TypeError),
        (lambda key: key.integers(3, 3), ValueError),
        (lambda key: key.integers(0, 2.5), TypeError),
        (lambda key: key.integers(0, 257, dtype=xp.uint8), ValueError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error):
        call(xp.random.key(0))


def test_numpys_names_keep_their_streams():
    def program(np):
        np.random.seed(4)
        rng = np.random.default_rng(5)
        deck = np.arange(6)
        rng.shuffle(deck)
        hands = [deck + i for i in range(5)]
        np.random.shuffle(hands)
        deck = hands[0]
        return np.random.rand(3), np.random.randint(9), rng.normal(deck), rng.choice(deck, 2), deck

    for got, expected in zip(program(xp), program(np)):
        assert_array_equal(got, expected)


def test_a_library_gets_numpy_arrays_from_our_generator():
    got = stats.norm.rvs(size=3, random_state=xp.random.default_rng(0))
    assert type(got) is np.ndarray
    assert_array_equal(got, np.random.default_rng(0).normal(size=3))


def test_a_pickled_generator_continues_its_stream():
    rng = xp.random.default_rng(0)
    assert pickle.loads(pickle.dumps(rng)).random() == rng.random()


def test_numpys_draws_are_refused_in_a_batch():
    rng = xp.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        table = xp.asarray(rng.random(4))
    assert type(rng.random(4)) is np.ndarray

    @xp.vmap
    def program(i):
        noise = xp.random.rand(2) + rng.random()
        noise[:] = table[i]
        return noise[0]

    with pytest.raises(ValueError, match="key"):
        program(np.array([3, 1]))

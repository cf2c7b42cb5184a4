"""Arrays that branches and loops pass between variables are one object where Python's are."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp
from tests import sources

NAMES = st.sampled_from("abc")
VALUES = st.sampled_from(["a", "b", "c", "a + 1", "b * 2", "x"])
LINES = st.builds("{} = {}".format, NAMES, VALUES)
TESTS = st.sampled_from(["", "if t[i] > 0: ", "if t[i] < 0.5: "])


def sharing(arrays):
    return [(a is b, np.shares_memory(a, b)) for a, b in itertools.combinations(arrays, 2)]


@settings(max_examples=25)
@given(st.lists(st.tuples(TESTS, LINES), min_size=1, max_size=4), st.booleans())
def test_random_choices(lines, is_loop):
    head = ["def f(x, t):", " a, b, i = x * 1, x * 3, 0", " c = b"]
    head += [" for i in range(len(t)):" if is_loop else " if t[1] > -1:"]
    text = [*head, *(f"  {test}{line}" for test, line in lines), " return a, b, c"]
    function = sources.execute("\n".join(text))["f"]
    jitted, x = xp.jit(function, strict=True), np.ones(3)
    for t in np.random.default_rng(0).normal(size=(8, 6)):
        found, expected = jitted(x, t), function(x, t)
        assert_array_equal(found, expected)
        assert sharing([x, *found]) == sharing([x, *expected])


def test_the_best_so_far():
    def search(x, moves):
        best, least = x * 1, np.inf
        for move in moves:
            x = x + move
            if (x * x).sum() < least:
                best, least = x, (x * x).sum()
        return x, best

    jitted = xp.jit(search, strict=True)
    for sign, is_last in (-1, True), (1, False):
        x, best = jitted(np.ones(3), np.full((200, 3), sign / 1000))
        assert (x is best) == is_last

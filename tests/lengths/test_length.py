"""A symbolic length against plain integers, for other values that meet its conditions."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lazyarr.ir.length import Length, Symbols, as_word, decided, larger, length_of, part_of, span
from lazyarr.ops.resizing import Resizing

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
OPERATIONS += [min, max, larger, operator.lt, operator.eq, operator.ne, operator.ge]
OPERATIONS += [lambda a, _: abs(a), lambda a, _: a.bit_length(), lambda a, b: a >> 2 if b else -a]
EXPRESSIONS = st.recursive(
    st.sampled_from(["n", "m"]) | st.integers(-5, 9),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=8,
)
PAIRS = list(itertools.product(range(14), repeat=2))


def evaluate(expression, n, m):
    if type(expression) is tuple:
        function, *operands = expression
        return function(*(evaluate(x, n, m) for x in operands))
    return {"n": n, "m": m}.get(expression, expression)


def assert_generalises(function, hints):
    """Return the values that are served, having checked the result for each."""
    symbols = Symbols()
    try:
        found = function(*(symbols.new(x, "") for x in hints))
    except (ZeroDivisionError, IndexError) as error:
        with pytest.raises(type(error)):
            function(*hints)
        return []
    symbols.close()
    holds = symbols.test()
    served = [values for values in PAIRS if holds(*values)]
    assert hints in served
    for values in served:
        assert Resizing(symbols, values)(found) == function(*values)
        assert type(found) is not Length or symbols.function(found)(*values) == function(*values)
    return served


@settings(max_examples=400)
@given(EXPRESSIONS, st.sampled_from(PAIRS))
def test_arithmetic(expression, hints):
    assert_generalises(lambda n, m: evaluate(expression, n, m), hints)


BOUNDS = st.none() | st.sampled_from(["m", (operator.sub, 0, "m")]) | st.integers(-4, 4)


@settings(max_examples=200)
@given(BOUNDS, BOUNDS, st.sampled_from([None, 2, -1, -3]), st.sampled_from(PAIRS))
def test_slices(start, stop, step, hints):
    def positions(n, m):
        part = part_of(span(n), slice(evaluate(start, n, m), evaluate(stop, n, m), step))
        return part, length_of(part), part[::-2], part[-1]

    assert_generalises(positions, hints)


def test_only_what_is_examined_is_a_condition():
    assert len(assert_generalises(lambda n, m: (n * m + n) // 2 - m % 3, (5, 7))) == len(PAIRS)
    assert {n for n, _ in assert_generalises(lambda n, _: 2 * n > 20, (12, 0))} == {11, 12, 13}
    assert {n for n, _ in assert_generalises(lambda n, _: 1 / n, (4, 0))} == {4}
    served = assert_generalises(lambda n, _: decided(lambda k: k**0.5 > 3, n), (12, 0))
    assert {n for n, _ in served} == {10, 11, 12, 13}


@pytest.mark.parametrize("use", [int, float, str, np.array, range, np.negative, "{:3}".format])
def test_a_closed_length_cannot_be_read(use):
    symbols = Symbols()
    n = symbols.new(7, "")
    assert n > 3
    symbols.close()
    assert n > 2
    with pytest.raises((AssertionError, TypeError)):
        use(n)


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_words(dtype):
    symbols = Symbols()
    word = symbols.function(as_word(3 - symbols.new(7, ""), np.dtype(dtype)))(1000)
    assert np.array([word]).view(dtype)[0] == -997

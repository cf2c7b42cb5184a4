"""Seeds for tests that write their own random programs, and what all such programs share."""

import os

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", "100"))
SALT = os.environ.get("LAZYARR_TEST_SEED", "")
LONG_SHARE = 1.0
"""How many programs may have their full length. A long run does better with short ones."""

_VIEWS = ["[::-1]", "[::-1]", "[::-1]", "[::2]", "[1:]"]
_PAIRS = ["{}.copy(), {}.copy()", "np.concatenate([{}, {}])", "np.stack([{}, {}])"]
_RISKS = [
    "1.0 / np.floor({})",
    "np.log(np.floor({}))",
    "np.sqrt(np.floor({}))",
    "np.exp(np.floor({}) * 800.0)",
    "np.floor({}) * 1e308",
]


def seeds(share):
    """Hypothesis supplies seeds. It cannot shrink a program through one."""
    count = max(int(EXAMPLES * share), 1)
    limits = settings(max_examples=count, phases=[Phase.generate], report_multiple_bugs=False)
    return lambda test: pytest.mark.fuzzer(limits(given(seed=st.integers(0, 2**32))(test)))


def sized(rng, short, long):
    return long if rng.random() < LONG_SHARE else short


def twins(rng, name):
    """Return two copies that differ only in reading a vector of int64, or positions.

    A routine plans each result apart, so its copies meet only if they are joined.
    """
    view = rng.choice(_VIEWS)
    return rng.choice(_PAIRS).format(*rng.sample([name + view, f"np.arange(len({name})){view}"], 2))


def risky(rng, operand):
    """Return an expression that overflows, divides by zero or is invalid for some small floats."""
    return rng.choice(_RISKS).format(operand)

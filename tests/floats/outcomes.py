"""What a call shows of its floating-point errors."""

import copy
import warnings

import numpy as np

import lazyarr as xp

LARGE = 700_000
"""Enough for threads, and too many float64 for a first run to copy."""


def warnings_of(function, *args):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*args)
    assert all(warning.category is RuntimeWarning for warning in caught)
    return caught


def kinds_of(function, *args):
    return {str(w.message).partition(" encountered")[0] for w in warnings_of(function, *args)}


def assert_warns_as_numpy(function, *args, calls=3):
    """Return the kinds of warning, which each of several compiled calls must give too."""
    wanted, compiled = kinds_of(function, *copy.deepcopy(args)), xp.jit(function, strict=True)
    for _ in range(calls):
        assert kinds_of(compiled, *copy.deepcopy(args)) == wanted
    return wanted


def outcome(function, args):
    args = copy.deepcopy(args)
    try:
        return function(*args), args
    except (FloatingPointError, RuntimeWarning) as error:
        return repr(error), args


def assert_ends_as_python(function, *args):
    """Return the result or the error's repr, which with the arguments must be Python's."""
    wanted, found = (outcome(f, args) for f in (function, xp.jit(function, strict=True)))
    np.testing.assert_equal(found, wanted)
    return wanted[0]


def with_one(value, size=LARGE, dtype=float):
    x = np.ones(size, dtype)
    x[-7] = value
    return x

"""Random lazy and NumPy reads and writes of one memory give NumPy's values, or the stated error."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp

VIEWS = [
    lambda x: x,
    lambda x: x[::-1],
    lambda x: x[: len(x) // 2 + 1],
    lambda x: x[len(x) // 3 :: 2],
    lambda x: x.T,
    lambda x: x[-1] if x.ndim > 1 else x[None],
    lambda x: x.real,
    lambda x: x.imag if x.dtype.kind == "c" else x,
]
READS = [
    lambda x, y: x + 1,
    lambda x, y: x * 2 - x[::-1],
    lambda x, y: x.sum(keepdims=True) + y.sum(),
    lambda x, y: x + y.flatten()[0],
    lambda x, y: x.copy(),
    lambda x, y: x[[0, -1]],
]
WRITES = [
    "x[(0,) * x.ndim] = k",
    "x[...] = k",
    "x += k",
    "x[1:] = x[:-1]",
    "x[[0, -1]] -= k",
    "x[x.real > k] = k",
    "np.subtract(x[::-1], k, out=x)",
]
ACTIONS = ["share", "view", "read", "read", "write", "write", "numpy write", "compute", "drop"]
steps = st.tuples(st.sampled_from(ACTIONS), *[st.integers(0, 55)] * 3)


class Twins:
    """Lazy arrays, each beside the NumPy array that it must equal."""

    def __init__(self, values):
        self.memory, self.model = values, values.copy(order="K")
        self.pairs = [(xp.asarray(self.memory), self.model)]
        self.results = []
        self.may_raise = False

    def step(self, action, i, j, k):
        (x, a), (y, b) = self.pairs[i % len(self.pairs)], self.pairs[j % len(self.pairs)]
        view, read, write = (table[k % len(table)] for table in (VIEWS, READS, WRITES))
        if action == "share":
            self.pairs.append((xp.asarray(view(self.memory)), view(self.model)))
        elif action == "view":
            self.pairs.append((view(x), view(a)))
        elif action == "read":
            self.pairs.append((read(x, y), read(a, b)))
        elif action == "write":
            exec(write, {"np": np, "x": x, "k": j})
            exec(write, {"np": np, "x": a, "k": j})
        elif action == "numpy write":
            self.may_raise = True
            for memory in (self.memory, self.model):
                exec(write, {"np": np, "x": VIEWS[i % len(VIEWS)](memory), "k": j})
        elif action == "compute":
            assert_array_equal(result := x.compute(), a)
            if not np.shares_memory(result, self.memory):
                self.results.append((result, a.copy()))
        elif len(self.pairs) > 1:
            del self.pairs[i % len(self.pairs)]

    def attempt(self, *step):
        """Take a step, and return whether it succeeded."""
        try:
            self.step(*step)
        except ValueError as error:
            if not (self.may_raise and "changed before" in str(error)):
                raise
            return False
        return True


@pytest.mark.parametrize(("backend", "columns"), [("auto", 3), ("numpy", 3), ("numpy", 3000)])
@settings(max_examples=int(os.environ.get("LAZYARR_TEST_EXAMPLES", "100")))
@given(st.lists(steps, min_size=6, max_size=20), st.sampled_from([1, 1 + 2j]), st.booleans())
def test_random_reads_and_writes_of_shared_memory(backend, columns, program, unit, is_fortran):
    values = (np.arange(4 * columns).reshape(4, columns) % 61) * unit
    with xp.config(backend=backend):
        twins = Twins(np.asfortranarray(values) if is_fortran else values)
        for step in program:
            if not twins.attempt(*step) and step[0] == "write":
                break  # part of the statement may have run
            assert_array_equal(twins.memory, twins.model)
        else:
            for i in range(len(twins.pairs)):
                twins.attempt("compute", i, 0, 0)
    for result, expected in twins.results:
        assert_array_equal(result, expected)

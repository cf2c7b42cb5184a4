"""Lazy arrays that share memory, as arguments of `jit` and the transforms."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp

LARGE = 100_000


@pytest.mark.parametrize(
    "code",
    [
        "xp.asarray(a), a",
        "a, xp.asarray(a)",
        "xp.asarray(a), xp.asarray(a[::-1])",
        "(z := xp.asarray(a + 1j)).real, z",
        "(z := xp.asarray(a + 1j, copy=True)), z.real",
        "(x := xp.asarray(a, copy=True)), x.view(np.int64)",
    ],
)
def test_arguments_over_one_memory_see_each_others_writes(code):
    def bump(target, other):
        target += 1
        return other * 2

    ours, theirs = (eval(code, {"xp": m, "np": np, "a": np.arange(5.0)}) for m in (xp, np))
    assert_array_equal(np.asarray(xp.jit(bump)(*ours)), bump(*theirs))
    assert_array_equal(np.asarray(ours[0]), theirs[0])


def test_a_read_only_argument_raises_before_later_writes():
    def bump(first, second):
        first += 1
        second += 1

    frozen, other = np.broadcast_to(np.zeros(3), 3), np.zeros(3)
    with pytest.raises(ValueError, match="read-only"):
        xp.jit(bump)(xp.asarray(frozen), other)
    assert not other.any()


def test_a_pullback_keeps_the_values_of_its_call():
    a = np.ones(LARGE)
    x = xp.asarray(a)
    _, pull = xp.vjp(lambda v: xp.sum(v * v), x)
    x += 1
    assert (pull(1.0)[0].compute() == 2).all()
    _, pull = xp.vjp(lambda v: xp.sum(v * v), x)
    a += 1
    assert (pull(1.0)[0].compute() == 4).all()

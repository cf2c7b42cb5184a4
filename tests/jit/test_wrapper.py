"""What `jit` returns stands in for the function."""

import functools
import inspect
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp

X = np.array([-2.0, 1.0, 3.0])
strictly = xp.jit(strict=True)


class Model:
    gain, x = 2.0, X

    @strictly
    def step(self, x):
        return x * self.gain

    @strictly
    @classmethod
    def above(cls, x):
        return x * cls.gain

    @classmethod
    @strictly
    def below(cls, x):
        return x * cls.gain

    @strictly
    @staticmethod
    def static(x):
        return x * 2.0

    @strictly
    @property
    def doubled(self):
        return self.x * self.gain

    @strictly
    @functools.cached_property
    def kept(self):
        return self.x * self.gain


@pytest.mark.parametrize("wrap", [lambda f: f, strictly])
def test_decorators_go_in_any_order(wrap):
    def results(m):
        return m.step(X), m.above(X), Model.above(X), m.below(X), m.static(X), m.doubled, m.kept

    assert_array_equal(wrap(results)(Model()), [2 * X] * 7)


def test_bound_methods_are_like_pythons():
    model = Model()
    assert model.step in {model.step}
    assert model.step != Model().step
    assert (model.step.__name__, model.step.__self__) == ("step", model)
    assert weakref.WeakMethod(model.step)() == model.step
    assert list(inspect.signature(model.step).parameters) == ["x"]


def test_attributes_are_kept_and_updated():
    def counted(x):
        jitted.calls += 1
        return x * jitted.calls

    counted.calls = 1
    jitted = strictly(counted)
    assert [jitted(X)[1], jitted(X)[1], jitted.calls] == [2, 3, 3]
    assert strictly(lambda: jitted)() is jitted


def test_recursion_goes_as_deep_as_in_python():
    @xp.jit
    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    limit = sys.getrecursionlimit()
    assert depth(limit - 300) == limit - 300
    with pytest.raises(RecursionError):
        depth(-1)
    assert sys.getrecursionlimit() == limit


def test_strict_names_a_line_inside_a_transform():
    def energy(x):
        return np.linalg.eig(np.outer(x, x))[0].sum()

    with pytest.raises(ValueError, match=r"test_wrapper.py:\d+.*eig"):
        strictly(xp.grad(energy))(X)


def test_only_strict_shows_a_fault_of_the_compiler(monkeypatch):
    def broken(job):
        raise ImportError("part of the compiler is missing")

    monkeypatch.setattr("lazyarr.jitting.program.watched", broken)
    assert xp.jit(lambda x: x * 2)(np.ones(3)).sum() == 6
    with pytest.raises(ValueError, match="failed to compile"):
        xp.jit(lambda x: x * 2, strict=True)(np.ones(3))

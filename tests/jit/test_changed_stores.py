"""A loop sees a handler's change to an attribute that the call itself has first stored."""

import numpy as np
import pytest

import lazyarr as xp
from tests import oracle
from tests.sources import execute

SOURCE = """
class Model:
    steps = 0

class Guarded(Model):
    def __setattr__(self, name, value):
        object.__setattr__(self, name, value)

def inherits(m, n):
    for _ in range(n):
        m.steps += 1

def resets(m, n):
    m.steps = 0
    while m.steps != n and m.steps < 110:
        m.steps += 1
"""


@pytest.mark.parametrize("kind", ["Model", "Guarded"])
@pytest.mark.parametrize("name", ["inherits", "resets"])
def test_the_change_is_kept(name, kind):
    names = execute(SOURCE, __name__="program")

    def prepared(function):
        m = names[kind]()
        return oracle.Run(
            lambda: function(m, np.int64(9)), lambda: [m.steps], lambda: setattr(m, "steps", 100)
        )

    def assert_same(_, runs):
        assert runs[0].state() == runs[1].state() > [100]

    compiled, planned = prepared(xp.jit(names[name], strict=True)), oracle.Signal("change", 2, 0)
    oracle.compare(compiled, lambda: prepared(names[name]), assert_same, planned)

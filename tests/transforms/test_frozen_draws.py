"""A body that is traced once may not draw from a generator with state."""

import random
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from tests.processes import run_python

RNG, LEGACY, PYTHONS = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)


class Model:
    shared = np.random.default_rng(1)

    def __init__(self):
        self.parts = [{"rng": np.random.default_rng(2)}]

    def __call__(self):
        return self.parts[0]["rng"].integers(2)


def noise():
    return RNG.normal()


def stream(rng):
    while True:
        yield rng.random()


def frozen_distribution():
    return pytest.importorskip("scipy.stats").norm().rvs()


MODEL, STREAM, CROWD = Model(), stream(np.random.default_rng(3)), [[i] for i in range(20_000)]
CROWD.append([np.random.default_rng(4)])
GONE = weakref.proxy(Model())
DRAWS = {
    "generator": lambda: RNG.normal(),
    "legacy generator": lambda: LEGACY.normal(),
    "numpy.random": lambda: np.random.randn(),
    "random": lambda: random.gauss(0, 1),
    "Random": lambda: PYTHONS.random(),
    "helper": lambda: noise(),
    "jitted helper": xp.jit(noise),
    "bound method": RNG.random,
    "attribute": MODEL,
    "class attribute": lambda: MODEL.shared.random(),
    "iterator": lambda: next(STREAM),
    "among many objects": lambda: CROWD[-1][0].random(),
    "spawned": lambda: RNG.spawn(1)[0].random(),
    "unseeded": lambda: np.random.default_rng().random(),
    "inside a library": lambda: pytest.importorskip("scipy.sparse").rand(1, 1, 1).sum(),
    "SciPy": frozen_distribution,
}
REPEATS = {
    "vmap": lambda f: xp.vmap(f)(np.zeros(3)),
    "scan": lambda f: xp.scan(lambda x, _: (f(x), None), 0.0, length=3),
    "body": lambda f: xp.while_loop(lambda x: x < -1, f, 0.0),
    "condition": lambda f: xp.while_loop(lambda x: f(x) < -99, lambda x: x, 0.0),
    "jit of vmap": lambda f: xp.jit(xp.vmap(f))(np.zeros(3)),
    "vmap of grad": lambda f: xp.vmap(xp.grad(f))(np.zeros(3)),
    "grad of scan": lambda f: xp.grad(lambda x: xp.scan(lambda x, _: (f(x), ()), x, length=2)[0])(
        1.0
    ),
}


@pytest.mark.parametrize("repeat", REPEATS)
@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_is_refused(name, repeat):
    draw = DRAWS[name]
    for _ in range(2):  # the second normal draw comes from the first one's work
        with pytest.raises(ValueError, match=r"test_frozen_draws\.py.*key"):
            REPEATS[repeat](lambda x: x + draw())


def test_a_generator_that_is_an_argument_or_made_under_jit():
    with pytest.raises(ValueError, match="key"):
        xp.vmap(lambda x, rng: x + rng.random(), (0, None))(np.ones(2), np.random.default_rng(0))

    @xp.jit
    def seeded(x):
        rng = np.random.default_rng(0)
        return xp.vmap(lambda x: x + rng.random())(x)

    with pytest.raises(ValueError, match="key"):
        seeded(np.ones(2))


def test_an_objective_may_not_draw():
    pytest.importorskip("scipy")
    with pytest.raises(ValueError, match="under minimize"):
        xp.optimize.minimize(lambda x: (x - noise()) ** 2, 1.0)


def test_the_first_use_of_numpys_global_generator():
    program = """
        import numpy as np, lazyarr as xp
        try:
            xp.vmap(lambda x: x + np.random.rand())(np.ones(2))
        except ValueError as error:
            print("key" in str(error))
    """
    assert run_python(program) == "True"


def test_what_is_the_same_in_every_lane_is_allowed():
    def seeded(x, rng=RNG, gone=GONE):
        return x + np.random.default_rng(5).random()

    assert_array_equal(xp.vmap(seeded)(np.zeros(2)), seeded(np.zeros(2)))


def test_another_threads_draws_are_its_own():
    asked, done = threading.Event(), threading.Event()

    def other():
        asked.wait()
        np.random.rand()
        done.set()

    def body(x):
        asked.set()
        done.wait()
        return x + 1

    threading.Thread(target=other).start()
    assert_array_equal(xp.vmap(body)(np.zeros(2)), 1)

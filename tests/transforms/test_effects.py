"""A line that no differentiated value flows out of stops no derivative, and has its effect once."""

import copy
import logging
import types

import numpy as np
import pandas as pd
import pytest

import lazyarr as xp

Q = np.array([0.4, 0.7])
FRAME = pd.DataFrame({"y": np.linspace(0, 1, 6)})
WAYS = [lambda f: f, xp.jit]


def decay(q):
    levels = np.ones(6)
    for t in range(1, 6):
        levels[t] = q[0] * levels[t - 1] + q[1]
    return levels


def differences(f):
    return [(f(Q + step) - f(Q - step)) / 2e-6 for step in 1e-6 * np.eye(2)]


class Tank:
    def __init__(self):
        self.level = np.ones(3)

    def drain(self, q):
        self.level -= q[0] * self.level**2 - q[1]
        return self.level @ self.level


TANK = Tank()


def seeded(q):
    rng, price = np.random.default_rng(1), np.ones(20)
    for _ in range(6):
        price *= 1 + q[0] * rng.standard_normal(20) + rng.normal(q[0], q[1])
    return price.mean()


def logged(q):
    logging.getLogger("tests.effects").debug("at %s", q)
    return decay(q).sum()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "loss",
    [
        seeded,
        logged,
        lambda q: copy.deepcopy(TANK).drain(q),
        lambda q: decay(q) @ FRAME["y"].to_numpy(),
        lambda q: np.sum((FRAME.y - decay(q)) ** 2),
    ],
)
def test_ordinary_lines_compile(loss, way):
    slope = xp.grad(loss) if way is not xp.jit else xp.jit(xp.grad(loss), strict=True)
    assert np.allclose(slope(Q), differences(loss), rtol=1e-5)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("transform", [xp.grad, xp.hessian])
def test_effects_happen_once(way, transform, capsys):
    tank, seen = Tank(), types.SimpleNamespace(calls=0, values=[], rng=np.random.default_rng(0))

    def pure(q, noise):
        return Tank().drain(q) * decay(q).sum() * noise

    def loss(q):
        tank.level[:] = 1
        value = tank.drain(q) * decay(q).sum() * seen.rng.random()
        print(f"{q[0]:.1f}", "%.1f" % q[1])  # noqa: UP031
        seen.calls += 1
        seen.values.append(float(value))
        return value

    noises, derivative = np.random.default_rng(0).random(3), way(transform(loss))
    for noise in noises[:2]:
        assert np.allclose(derivative(Q), transform(pure)(Q, noise))
    assert capsys.readouterr().out == "0.4 0.7\n" * 2
    assert (seen.calls, seen.rng.random()) == (2, noises[2])
    assert np.allclose(seen.values, [pure(Q, noise) for noise in noises[:2]])
    assert np.allclose(tank.level, 1.3)


def test_scratch_memory_compiles():
    tank = Tank()

    def loss(q):
        tank.level[:] = 1
        return tank.drain(q)

    slope = xp.jit(xp.grad(loss), strict=True)(Q)
    assert np.allclose(tank.level, 1.3)
    assert np.allclose(slope, differences(loss))


def test_the_error_names_the_line_that_cannot_be_captured():
    def loss(q):
        eval("1")
        return decay(q).sum()

    with pytest.raises(
        ValueError, match=rf"capture stops at .*:{loss.__code__.co_firstlineno + 1}"
    ):
        xp.grad(loss)(Q)

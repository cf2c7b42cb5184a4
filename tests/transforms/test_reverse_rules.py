"""`custom_vjp` and `checkpoint`."""

import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp

X = np.array([0.3, -1.2, 2.0])


@xp.custom_vjp
def scaled_sine(x, y):
    return xp.sin(x) * y


scaled_sine.defvjp(
    lambda x, y: (scaled_sine(x, y), {"cos": xp.cos(x), "rest": (xp.sin(x), y, None, "text")}),
    lambda kept, g: (kept["cos"] * g * kept["rest"][1], xp.sum(kept["rest"][0] * g)),
)


@xp.custom_vjp
def clipped(limit, x):
    return x


clipped.defvjp(lambda limit, x: (x, limit), lambda limit, g: (None, xp.clip(g, -limit, limit)))


def looped(f):
    return lambda x: xp.sum(xp.scan(lambda c, y: (f(c, y), None), x, X)[0] ** 2)


def repeated(f):
    return lambda x: xp.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, f(c[1], 2.0)), (0, x))[
        1
    ]


TRANSFORMS = {
    "value": lambda f: f(X, 2.0),
    "grad": lambda f: xp.grad(lambda x: xp.sum(f(x, x[0]) ** 2))(X),
    "hessian": lambda f: xp.hessian(lambda x: xp.sum(f(x, x[0]) ** 2))(X),
    "third": lambda f: xp.grad(xp.grad(xp.grad(lambda x: f(x, x))))(0.4),
    "jvp": lambda f: xp.jvp(f, (X, 2.0), (X, 1.0))[1],
    "jvp of jvp": lambda f: xp.jacobian(xp.jacobian(lambda x: f(x, x[0])))(X),
    "vmap of grad": lambda f: xp.vmap(xp.grad(f, 1), (0, None))(X, 2.0),
    "grad of vmap": lambda f: xp.grad(lambda y: xp.sum(xp.vmap(f, (0, None))(X, y)))(2.0),
    "scan": lambda f: xp.jit(xp.grad(looped(f)))(X),
    "hessian of scan": lambda f: xp.hessian(looped(f))(X),
    "while": lambda f: xp.grad(repeated(f))(0.3),
}


def plain(x, y):
    return xp.sin(x) * y


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("f", [scaled_sine, xp.checkpoint(plain), xp.checkpoint(scaled_sine)])
def test_transforms_agree_with_the_plain_function(name, f):
    assert_allclose(TRANSFORMS[name](f), TRANSFORMS[name](plain), 1e-12)


def test_a_backward_function_need_not_be_linear(backend):
    slope = xp.jit(xp.grad(lambda x: xp.sum(clipped(1.0, x) ** 2)))(X)
    assert_allclose(slope, np.clip(2 * X, -1, 1))
    assert_allclose(xp.grad(lambda x: 5 * xp.sum(xp.vmap(clipped)(abs(X), x)))(X), abs(X))
    assert_allclose(xp.grad(looped(lambda c, y: clipped(1.0, c)))(X), np.clip(2 * X, -1, 1))
    with pytest.raises(TypeError, match="linear in the cotangent"):
        xp.jvp(lambda x: clipped(1.0, x), (X,), (X,))


def test_fixed_arguments_integers_and_callbacks():
    def take(name, x, i):
        return {name: xp.callback(np.take, x, i, shape=(), dtype=float), "index": i}

    f = xp.custom_vjp(take, nondiff_argnums=(0,))
    f.defvjp(
        lambda name, x, i: (f(name, x, i), i),
        lambda name, i, g: ((xp.arange(3) == i) * g[name] * 7, None),
    )
    assert xp.grad(lambda x: f("a", x, xp.argmin(x))["a"])(X).tolist() == [0, 7, 0]


@pytest.mark.parametrize(
    ("forward", "backward", "error", "message"),
    [
        (lambda x: x, lambda _, g: (g,), TypeError, "must return a pair"),
        (lambda x: (x, None), lambda _, g: g, TypeError, "a tuple of 1"),
        (lambda x: (x, None), lambda _, g: (g[:2],), ValueError, "argument 0 must have shape"),
        (lambda x: (x[0], None), lambda _, g: (None,), TypeError, "shape and dtype"),
        (None, None, AttributeError, "defvjp"),
    ],
)
def test_faulty_rules(forward, backward, error, message):
    f = xp.custom_vjp(lambda x: x)
    if forward:
        f.defvjp(forward, backward)
    with pytest.raises(error, match=message):
        xp.grad(lambda x: xp.sum(f(x)))(X)


def test_checkpoint_passes_other_arguments_and_sees_closures():
    def loss(w):
        f = xp.checkpoint(lambda x, n, *, how: {"y": getattr(xp, how)(x[:n] * w)})
        return xp.sum(f(X, 2, how="exp")["y"])

    assert_allclose(xp.grad(loss)(0.5), np.sum(X[:2] * np.exp(X[:2] / 2)))


def peak_states(f, x):
    """Return the gradient of `f`, and the most memory that it took in units of `x`."""
    slope = xp.jit(xp.grad(f))
    slope(x)
    tracemalloc.start()
    try:
        return slope(x), tracemalloc.get_traced_memory()[1] / x.nbytes
    finally:
        tracemalloc.stop()


def test_ten_thousand_steps_take_the_square_root_of_the_memory(compiled):
    def steps(x, count):
        return xp.scan(lambda x, _: (x - 1e-4 * x * x, None), x, None, length=count)[0]

    def loss(x):
        block = xp.checkpoint(steps)
        return xp.sum(xp.scan(lambda x, _: (block(x, 100), None), x, None, length=100)[0])

    x = np.linspace(0.1, 1, 256)
    slope, states = peak_states(loss, x)
    assert_allclose(slope, xp.grad(lambda x: xp.sum(steps(x, 10_000)))(x), 1e-10)
    assert states < 500


def test_repeated_work_is_not_merged_with_the_first_run(compiled):
    weights = np.random.default_rng(0).normal(size=(16, 16)) / 4

    def planned(wrap):
        def block(x):
            for _ in range(5):
                x = xp.exp(-((xp.cumsum(x, axis=0) @ weights) ** 2))
            return x

        def loss(x):
            for _ in range(5):
                x = wrap(block)(x)
            return xp.sum(x)

        text = str(xp.jit(xp.grad(loss)).explain(np.ones((10_000, 16))))
        return float(re.search(r"planned peak memory: ([\d.]+) MB", text)[1])

    assert planned(xp.checkpoint) < planned(lambda f: f) / 2

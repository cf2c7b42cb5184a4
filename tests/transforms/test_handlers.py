"""Under a transform, a handler that values decide is taken or refused, and never ignored."""

import math

import numpy as np
import pytest

import lazyarr as xp


def safe_log(x):
    try:
        return math.log(x)
    except ValueError:
        return x * x


def two_handlers(x):
    y = 2 * x
    try:
        y = y + 1
        z = math.sqrt(x) + 1 / (x - 4)
        y = y * x
    except ZeroDivisionError:
        return 10 * y
    except ValueError:
        z = x
    else:
        z = 3 * z
    return y + z


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit(strict=True)])
@pytest.mark.parametrize(
    ("function", "x", "slope"),
    [
        (safe_log, 4.0, 0.25),
        (safe_log, -3.0, -6),
        (two_handlers, 4.0, 20),
        (two_handlers, -1.0, 3),
        (two_handlers, 1.0, 5 + 3 * (0.5 - 1 / 9)),
    ],
)
def test_a_handler_is_taken(function, x, slope, wrap):
    assert wrap(xp.grad(function))(x) == pytest.approx(slope)


def test_a_handler_is_taken_for_each_item():
    found = xp.vmap(safe_log)(np.array([-3.0, 1.0]))
    assert found.tolist() == [9, 0]


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit])
def test_a_handler_around_a_loop_is_refused(wrap):
    def total(x):
        try:
            for _ in range(50):
                x = 1 / (x - 1)
        except ZeroDivisionError:
            return x
        return 2 * x

    with pytest.raises(ValueError, match=r"test_handlers.py:\d+.*cannot take the handler"):
        wrap(xp.grad(total))(1.0)


def test_a_handler_is_not_taken_for_lazyarrs_own_error():
    def noisy(x):
        eval("0")
        return safe_log(x)

    with pytest.raises(ValueError, match="float"):
        xp.grad(noisy)(3.0)


def validated(x):
    assert x[0] < 10, "too large"
    if x[1] < 0:
        raise KeyError(f"{x[1]} is negative")
    for _ in range(200):
        x = x * 1.001
        if not np.isfinite(x).all():
            raise OverflowError("it has blown up")
    return x @ x


@pytest.mark.parametrize("outer", [lambda f: f, xp.jit])
def test_a_check_that_raises_does_not_stop_a_transform(outer):
    x, slope = np.array([1.0, 2.0]), outer(xp.grad(validated))
    assert np.allclose(slope(x), 2 * x * 1.001**400)
    assert np.allclose(outer(xp.vmap(validated))(np.stack([x, x])), validated(x))
    for bad, error, text in [
        ([11.0, 1.0], AssertionError, "too large"),
        ([1.0, -1.0], KeyError, "is negative"),
        ([1.0, np.inf], OverflowError, "blown up"),
    ]:
        with pytest.raises(error, match=text):
            np.asarray(slope(np.array(bad)))

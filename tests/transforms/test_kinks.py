"""Past the first, a derivative at a kink is right or NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp

ZEROS = np.zeros(2)


def many_steps(r):
    for _ in range(14):
        r = np.sin(r)
    return r


def scaled(r, x):
    return np.sin(np.sin(np.sin(np.sin(np.sin(np.sin(np.sin(r * (1 + x * 0))))))))


# Each is `r` near zero, or keeps its sum of squares.
PASSAGES = {
    "sort": np.sort,
    "partition": lambda r: np.partition(r, 1),
    "array added": lambda r: r + ZEROS,
    "sum": lambda r: r[:, None].sum(axis=1),
    "cumsum": lambda r: r[None].cumsum(axis=0),
    "max": lambda r: np.stack([r, r]).max(axis=0),
    "matrix": lambda r: np.eye(2) @ r,
    "solve": lambda r: np.linalg.solve(np.eye(2), r),
    "Fourier": lambda r: np.fft.ifft(np.fft.fft(r)).real,
    "complex": lambda r: (r * 1j).imag,
    "scatter": lambda r: np.bincount(np.arange(2), r, 2),
    "many steps": lambda r: np.sin(np.sin(scaled(scaled(r, 0), 0))),
    "loop": many_steps,
    "scan": lambda r: xp.scan(lambda _, r: (None, r), None, r)[1],
    "cond": lambda r: xp.cond(r[0] < 9, lambda r: r, lambda r: -r, r),
    "checkpoint": xp.checkpoint(lambda r: r),
}
KINKS = {
    "abs": np.abs,
    "complex abs": lambda x: np.abs(x * 1j),
    "hypot": lambda x: np.hypot(x, 0),
    "norm": lambda x: np.linalg.norm(np.stack([x, 0 * x]), axis=0),
    "1-norm": lambda x: np.linalg.norm(x[None], 1, axis=0),
    "std": lambda x: np.std(np.stack([x, -x]), axis=0),
}


def forward(f):
    return lambda t: xp.jvp(f, (t,), (1.0,))[1]


def derivatives(f, at=0.0):
    """Return the second derivative in each order of the modes."""
    modes = forward, xp.grad
    return np.array([outer(inner(f))(at) for outer in modes for inner in modes])


def assert_right_or_nan(found, expected):
    assert_allclose(np.nan_to_num(found, nan=expected), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("kink", "passage"),
    [*(("abs", name) for name in PASSAGES), *((name, "sort") for name in KINKS if name != "abs")],
)
def test_curvature_past_what_is_followed(kink, passage):
    def f(t):
        return np.sum(PASSAGES[passage](KINKS[kink](t * np.array([1.0, 0.0]))) ** 2)

    assert xp.grad(f)(0.0) == forward(f)(0.0) == 0
    assert_right_or_nan(derivatives(f), 2)
    assert_allclose(derivatives(f, 1e-9), 2, 1e-6)


@pytest.mark.parametrize(
    "f",
    [
        lambda t: xp.scan(lambda _, x: (None, abs(x)), None, t[None])[1][0] ** 2,
        lambda t: xp.scan(lambda c, _: ((abs(t), c[0] ** 2), None), (0.0, 0.0), length=2)[0][1],
        lambda t: xp.cond(t < 1, abs, lambda t: t, t) ** 2,
        lambda t: np.outer(abs(t[None]), abs(t[None])).sum(),
        lambda t: abs(t) * abs(-t),
        lambda t: np.prod(abs(np.stack([t, t]))),
        lambda t: -2 * np.exp(1j * abs(t)).real,
    ],
)
def test_kinks_that_leave_a_body_or_meet(f):
    assert_right_or_nan(derivatives(lambda t: f(xp.asarray(t))), 2)


@pytest.mark.parametrize("kink", KINKS)
@pytest.mark.parametrize("mode", [forward, xp.grad])
@pytest.mark.parametrize(("h", "expected"), [(np.cos, 1), (lambda r: r**4, 24)])
def test_fourth_derivatives(kink, mode, h, expected):
    def f(t):
        return h(KINKS[kink](t * np.ones(1))).sum()

    assert_right_or_nan(mode(mode(mode(mode(f))))(0.0), expected)


def test_only_the_direction_of_the_kink_is_nan():
    def f(x):
        return np.sum(np.sort(np.abs(x)) ** 2)

    for function in (xp.hessian(f), xp.jit(xp.hessian(f), strict=True)):
        assert_array_equal(np.diagonal(function(np.array([0.0, 1.0]))), [np.nan, 2])


def test_a_linear_function_of_kinks_stays_flat():
    def f(t):
        r = np.abs(t * np.ones(3))
        return t**2 + (1 + t * 0) * (r.sum() + r.max() + np.sort(r)[0] + np.ones(3) @ r) / 2

    assert_array_equal(derivatives(f), 2)


def test_a_points_distance_from_itself_does_no_harm():
    points = np.random.default_rng(0).normal(size=(3, 2))

    def energy(t, distance):
        x = points + t * points[::-1] ** 2
        return np.sum((distance(x[:, None] - x) + np.eye(3)) ** -6)

    def smooth(d):
        return np.sqrt((d**2).sum(axis=-1) + np.eye(3)) - np.eye(3)

    found = derivatives(lambda t: energy(t, lambda d: np.linalg.norm(d, axis=-1)))
    assert_allclose(found, derivatives(lambda t: energy(t, smooth)))


def test_a_guard_at_zero_is_obeyed():
    def f(t):
        w = t * np.array([0.6, 0.8])
        angle = np.linalg.norm(w)
        safe = np.where(angle > 0, angle, 1.0)
        return np.sum((np.where(angle > 0, np.sin(safe) / safe, 1.0) * w + ZEROS) ** 2)

    assert_allclose(derivatives(f), 2)

"""The workloads at small sizes, and random programs, each checked against NumPy."""

import itertools
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr
from benchmarks.workloads import F32, WORKLOADS, normal, uniform


def _points_and_centres(rng):
    points = rng.standard_normal((500, 8))
    return [points, points[:7].copy()]


_SMALL_INPUTS = {
    "arithmetic": normal(*[1000] * 3),
    "black_scholes": uniform(1, 30, *[1000] * 3),
    "haversine": uniform(-1.2, 1.2, *[1000] * 4),
    "softmax": normal((100, 40), dtype=F32),
    "layer_norm_gelu": normal((100, 40), 40, 40, dtype=F32),
    "standardize_columns": normal((1000, 10)),
    "jacobi": normal((200, 30)),
    "nbody": uniform(0.1, 1, (50, 3), 50),
    "kmeans_step": _points_and_centres,
    "mandelbrot": lambda rng: [np.linspace(-2, 0.6, 60), np.linspace(-1.1, 1.1, 45)],
    "mlp": normal((100, 16), (16, 32), 32, (32, 8), 8, dtype=F32, scale=0.2),
    "attention": normal(*[(4, 20, 8)] * 3, dtype=F32),
    "pool_channels_last": normal((7, 4, 6, 6), dtype=F32),
    "additive_model": lambda rng: [
        rng.standard_normal(7 * 160),
        rng.integers(0, 8, (7, 100)),
        rng.integers(0, 20, 100),
    ],
    "rolling_sharpe": normal((10, 100)),
    "lorenz_rk4": normal(3),
}
WORKLOAD_NAMES = list(WORKLOADS)


def in_three(array):
    lengths = tuple(map(len, np.array_split(array, 3)))
    return da.from_array(array, chunks=(lengths, *array.shape[1:]))


def check_workload(name):
    function = WORKLOADS[name][0]
    inputs = _SMALL_INPUTS[name](np.random.default_rng(0))
    results = lazyarr.jit(lambda *args: function(lazyarr, *args))(*map(in_three, inputs))
    expected = function(np, *inputs)
    if not isinstance(expected, tuple):
        results, expected = (results,), (expected,)
    assert all(isinstance(result, da.Array) for result in results)
    for value, wanted in zip(dask.compute(*results), expected, strict=True):
        tolerance = 1e-5 if wanted.dtype == F32 else 1e-11
        assert_allclose(value, wanted, rtol=tolerance, atol=tolerance, strict=True)


# A step takes the namespace, two earlier values and a generator for its own choices. The values
# are integers, so that every order of summing gives the same answer.


def _axis(x, rng):
    return int(rng.integers(x.ndim))


def _slices(x, rng):
    def bound(n):
        return None if rng.random() < 0.5 else int(rng.integers(-n - 1, n + 2))

    steps = [1, 1, 1, 2, -1, -3]
    return tuple(
        slice(bound(n), bound(n), int(rng.choice(steps))) if rng.random() < 0.6 else slice(None)
        for n in x.shape
    )


def _like(xp, y, shape):
    """Return the elements of `y`, repeated or cut to fill `shape`."""
    size = int(np.prod(shape))
    flat = xp.reshape(y, (-1,)) if y.size else xp.arange(3)
    return xp.reshape(xp.tile(flat, (size // flat.size + 1,))[:size], shape)


def _indices(xp, y, shape, length):
    return _like(xp, y, shape) % (2 * length) - length


def _reshape(xp, x, y, rng):
    first = int(rng.choice([n for n in range(1, x.size + 1) if x.size % n == 0] or [0]))
    rest = x.size // max(first, 1)
    second = int(rng.choice([n for n in range(1, rest + 1) if rest % n == 0] or [2]))
    return xp.reshape(x, (first, second, rest // second) if rng.random() < 0.5 else (first, rest))


def _stencil(xp, x, y, rng):
    x = xp.moveaxis(x * 3, _axis(x, rng), 0)
    return x[2:] - x[1:-1] * x[:-2]


def _window(xp, x, y, rng):
    axis = _axis(x, rng)
    length = int(rng.integers(x.shape[axis])) + 1
    return xp.lib.stride_tricks.sliding_window_view(x, length, axis) + 1


def _assign(xp, x, y, rng):
    x, key = xp.asarray(x, copy=True), _slices(x, rng)
    x[key] = _like(xp, y, x[key].shape)
    return x


def _reduce(xp, x, y, rng):
    name = rng.choice(["sum", "prod", "max", "min"] if x.size else ["sum"])
    axes = tuple(axis for axis in range(x.ndim) if rng.random() < 0.6)
    folded = getattr(xp, name)(x, axis=axes, keepdims=True)
    return folded if rng.random() < 0.5 else x - folded


def _take_along(xp, x, y, rng):
    axis = _axis(x, rng)
    return xp.take_along_axis(x, _indices(xp, y, x.shape, x.shape[axis]), axis=axis)


def _scatter(xp, x, y, rng):
    x, rows = xp.asarray(x, copy=True), _indices(xp, y, (5,), x.shape[0])
    key, shape = (rows,), (5, *x.shape[1:])
    if x.ndim > 1 and rng.random() < 0.5:
        key = (xp.arange(x.shape[0])[:, None], _indices(xp, y, (x.shape[0], 3), x.shape[1]))
        shape = (x.shape[0], 3, *x.shape[2:])
    values = _like(xp, y + 1, shape)
    if rng.random() < 0.5:
        x[key] = values
    else:
        (xp.add, xp.maximum)[rng.integers(2)].at(x, key, values)
    return x


_STEPS = {
    "add": lambda xp, x, y, rng: x + (y if x.shape == y.shape else _like(xp, y, x.shape)),
    "scale": lambda xp, x, y, rng: x * _like(xp, y, x.shape[-1:]),
    "count": lambda xp, x, y, rng: x + xp.reshape(xp.arange(x.size), x.shape),
    "permute": lambda xp, x, y, rng: xp.permute_dims(x, tuple(map(int, rng.permutation(x.ndim)))),
    "slice": lambda xp, x, y, rng: x[_slices(x, rng)],
    "reshape": _reshape,
    "roll": lambda xp, x, y, rng: x + xp.roll(x, int(rng.integers(-3, 4)), axis=_axis(x, rng)),
    "concat": lambda xp, x, y, rng: xp.concat([x, _like(xp, y, x.shape)], axis=_axis(x, rng)),
    "stencil": _stencil,
    "window": _window,
    "assign": _assign,
    "reduce": _reduce,
    "cumulative": lambda xp, x, y, rng: xp.cumulative_sum(x, axis=_axis(x, rng)),
    "matmul": lambda xp, x, y, rng: x @ _like(xp, y, (x.shape[-1], 3)),
    "sort": lambda xp, x, y, rng: xp.sort(x, axis=_axis(x, rng)),
    "argmax": lambda xp, x, y, rng: xp.argmax(x, axis=_axis(x, rng), keepdims=True),
    "take": lambda xp, x, y, rng: xp.take(x, _indices(xp, y, (4,), x.shape[-1]), axis=-1),
    "take_along": _take_along,
    "scatter": _scatter,
}
_NEED_ELEMENTS = ("argmax", "take", "take_along", "scatter", "window")


class Program(NamedTuple):
    chunks: list
    """For each input. None is a NumPy array."""
    shape: tuple
    steps: list
    chunk_size: str

    def run(self, xp, inputs):
        values = list(inputs)
        for name, back, other, seed in self.steps:
            x, y = values[-1 - back % len(values)], values[other % len(values)]
            if x.size <= 600 and (x.size or name not in _NEED_ELEMENTS):
                values.append(_STEPS[name](xp, x, y, np.random.default_rng(seed)))
        return values[-2:]


@st.composite
def programs(draw, max_steps=6):
    shape = tuple(draw(st.lists(st.integers(1, 8), min_size=1, max_size=3)))

    def chunks():
        cuts = (sorted(draw(st.lists(st.integers(0, n), max_size=3))) for n in shape)
        return tuple(
            tuple(b - a for a, b in itertools.pairwise([0, *inner, n]))
            for inner, n in zip(cuts, shape)
        )

    step = st.tuples(
        st.sampled_from(list(_STEPS)), st.integers(0, 1), st.integers(0, 7), st.integers(0, 999)
    )
    return Program(
        [chunks() if draw(st.booleans()) else None, chunks()],
        shape,
        draw(st.lists(step, min_size=1, max_size=max_steps)),
        draw(st.sampled_from(["128MiB", "512B"])),
    )


def check_program(program):
    inputs = np.random.default_rng(0).integers(-9, 10, (2, *program.shape))
    arguments = [x if c is None else da.from_array(x, c) for x, c in zip(inputs, program.chunks)]
    with dask.config.set({"array.chunk-size": program.chunk_size}):
        results = lazyarr.jit(lambda *args: program.run(lazyarr, args), strict=True)(*arguments)
    for value, expected in zip(dask.compute(*results), program.run(np, inputs), strict=True):
        assert_array_equal(value, expected, strict=True)

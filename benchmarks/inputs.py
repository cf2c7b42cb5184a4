"""Random inputs of any size. A negative length marks an axis that grows with the work."""

import numpy as np

F32 = np.float32


def scaled(shape, scale, cost=1):
    """Return `shape` for `scale` times the work, which grows as its size to the power `cost`."""
    growing = sum(length < 0 for length in shape)
    factor = scale ** (1 / (cost * growing)) if growing else 1
    return tuple(length if length > 0 else max(round(-length * factor), 3) for length in shape)


def normal(shape, dtype=np.float64, cost=1, spread=1.0):
    def make(rng, scale):
        values = spread * rng.standard_normal(scaled(shape, scale, cost))
        if np.dtype(dtype).kind == "c":
            values = values + 1j * spread * rng.standard_normal(values.shape)
        return values.astype(dtype)

    return make


def uniform(low, high, shape, dtype=np.float64, cost=1):
    return lambda rng, scale: rng.uniform(low, high, scaled(shape, scale, cost)).astype(dtype)


def integers(low, high, shape, dtype=np.int64):
    return lambda rng, scale: rng.integers(low, high, scaled(shape, scale)).astype(dtype)


def sized(*makers):
    """Return a `make_inputs` that also takes a scale."""
    return lambda rng, scale=1.0: [make(rng, scale) for make in makers]


def _grid(low, high, length):
    return lambda rng, scale: np.linspace(low, high, *scaled((-length,), scale, cost=2))


def _points_and_centres(rng, scale=1.0):
    points = normal((-50_000, 8))(rng, scale)
    return [points, points[:32].copy()]


SIZED_WORKLOADS = {
    "arithmetic": sized(*[normal((-8_000_000,))] * 3),
    "black_scholes": sized(*[uniform(1, 30, (-2_000_000,))] * 3),
    "haversine": sized(*[uniform(-1.2, 1.2, (-1_000_000,))] * 4),
    "softmax": sized(normal((-4096, 1024), F32)),
    "layer_norm_gelu": sized(*(normal(s, F32) for s in [(-4096, 768), (768,), (768,)])),
    "standardize_columns": sized(normal((-100_000, 50))),
    "jacobi": sized(normal((-1000, -1000))),
    "nbody": sized(*(uniform(0.1, 1, s, cost=2) for s in [(-1500, 3), (-1500,)])),
    "kmeans_step": _points_and_centres,
    "mandelbrot": sized(_grid(-2, 0.6, 800), _grid(-1.1, 1.1, 600)),
    "mlp": sized(
        *(normal(s, F32, spread=0.2) for s in [(-2048, 256), (256, 512), (512,), (512, 64), (64,)])
    ),
    "attention": sized(*[normal((16, -512, 64), F32, cost=2)] * 3),
    "pool_channels_last": sized(normal((-32, 32, 96, 96), F32)),
    "additive_model": sized(
        normal((6400,)), integers(0, 8, (40, -5232)), integers(0, 20, (-5232,))
    ),
    "rolling_sharpe": sized(normal((-1000, 2500))),
    "lorenz_rk4": sized(normal((3,))),
}
"""For each of `workloads.py`, inputs like its own at any scale."""

"""Kernels whose gradients are easily far dearer than they are, in the manner of PolyBench.

`PROGRAMS[name] = (function, make_inputs)`, as in `slice_kernels.py`.
"""

import numpy as np


def gathered_blocks(x, levels):
    scores = np.zeros((levels.shape[1], 20))
    for i in range(len(levels)):
        scores = scores + x[i * 160 : (i + 1) * 160].reshape(8, 20)[levels[i]]
    return np.sum(np.log(np.exp(scores).sum(axis=1)))


def back_substitution(upper, y):
    x = np.zeros(len(y))
    for row in range(len(y) - 1, -1, -1):
        x[row] = (y[row] - upper[row, row + 1 :] @ x[row + 1 :]) / upper[row, row]
    return np.sum(x * x)


def overlaps_with_later_columns(table):
    total = 0.0
    for k in range(table.shape[1] - 1):
        total += np.sum((table[:, k] @ table[:, k + 1 :]) ** 2)
    return total


def memory_kernel(weights, signals):
    signals = signals.copy()
    for t in range(1, len(signals)):
        for channel in range(signals.shape[1]):
            signals[t, channel] += weights[:t, t] @ signals[:t, channel]
    return np.sum(signals)


def means_by_band(values, depth):
    total = 0.0
    for band in range(100):
        total += values[(depth >= band / 100) & (depth < (band + 1) / 100)].mean() ** 2
    return total


def _dominant(rng, n):
    return rng.random((n, n)) + n * np.eye(n)


PROGRAMS = {
    function.__name__: (function, make_inputs)
    for function, make_inputs in [
        (
            gathered_blocks,
            lambda rng, n: (rng.random(142 * 160) / 10, rng.integers(0, 8, (142, 523 * n))),
        ),
        (back_substitution, lambda rng, n: (_dominant(rng, 150 * n), rng.random(150 * n))),
        (overlaps_with_later_columns, lambda rng, n: (rng.random((40 * n, 30 * n)),)),
        (
            memory_kernel,
            lambda rng, n: (rng.random((8 * n, 8 * n)) / (8 * n), rng.random((8 * n, 6 * n))),
        ),
        (means_by_band, lambda rng, n: tuple(rng.random((2, 10_000 * n)))),
    ]
}

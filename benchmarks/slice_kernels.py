"""Kernels written with NumPy slices inside Python loops, as scientific codes are.

The same source runs undecorated, under `numba.njit` and under `lazyarr.jit`.
`PROGRAMS[name] = (function, make_inputs)`. `make_inputs(rng, n)` gives inputs whose work grows with
`n`: 1 suits a test, and 10 a race.
"""

import numpy as np


def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


def lu_by_updates(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def substitute(lower, b):
    """Solve `lower @ lower.T @ x = b` by rows."""
    n = len(b)
    y, x = np.zeros(n), np.zeros(n)
    for i in range(n):
        y[i] = (b[i] - lower[i, :i] @ y[:i]) / lower[i, i]
    for i in range(n - 1, -1, -1):
        x[i] = y[i] / lower[i, i]
        y[:i] -= x[i] * lower[i, :i]
    return x


def gram_schmidt(a):
    columns = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((columns, columns))
    for k in range(columns):
        r[k, k] = np.sqrt(np.sum(a[:, k] ** 2))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, columns):
            r[k, j] = np.sum(q[:, k] * a[:, j])
            a[:, j] -= r[k, j] * q[:, k]
    return q, r


def householder(a):
    for k in range(a.shape[1]):
        v = a[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        a[k:, k:] -= 2 * np.outer(v, v @ a[k:, k:])


def levinson(r):
    """Fit an autoregression to the autocorrelations `r`."""
    phi, error = np.zeros(len(r) - 1), r[0]
    for k in range(len(phi)):
        reflection = (r[k + 1] - np.sum(phi[:k] * r[1 : k + 1][::-1])) / error
        phi[:k] -= reflection * phi[:k][::-1]
        phi[k] = reflection
        error *= 1 - reflection**2
    return phi, error


def rank_update(c, a, alpha, beta):
    """Update the lower triangle of `c` to `beta * c + alpha * a @ a.T`."""
    for i in range(len(c)):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


def covariance(data):
    rows, columns = data.shape
    centred = data - data.sum(axis=0) / rows
    out = np.empty((columns, columns))
    for i in range(columns):
        out[i, i:] = centred[:, i] @ centred[:, i:] / (rows - 1)
        out[i:, i] = out[i, i:]
    return out


def alternating_directions(u, r, steps):
    """Diffuse implicitly along each axis in turn, with a tridiagonal sweep."""
    n = len(u)
    gain, carried = np.zeros(n), np.zeros((n, n))
    for j in range(1, n - 1):
        gain[j] = r / (1 + 2 * r - r * gain[j - 1])
    for _ in range(steps):
        carried[:, 0] = u[:, 0]
        for j in range(1, n - 1):
            carried[1:-1, j] = (u[1:-1, j] / r + carried[1:-1, j - 1]) * gain[j]
        for j in range(n - 2, 0, -1):
            u[1:-1, j] = carried[1:-1, j] + gain[j] * u[1:-1, j + 1]
        carried[0] = u[0]
        for i in range(1, n - 1):
            carried[i, 1:-1] = (u[i, 1:-1] / r + carried[i - 1, 1:-1]) * gain[i]
        for i in range(n - 2, 0, -1):
            u[i, 1:-1] = carried[i, 1:-1] + gain[i] * u[i + 1, 1:-1]


def gauss_seidel(u, source, sweeps):
    for _ in range(sweeps):
        for i in range(1, len(u) - 1):
            u[i, 1:-1] = (u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, 2:] + source[i, 1:-1]) / 4
            for j in range(1, u.shape[1] - 1):
                u[i, j] += u[i, j - 1] / 4


def heat_cube(u, steps):
    for _ in range(steps):
        inside = u[1:-1, 1:-1, 1:-1]
        around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
        inside += 0.1 * (around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * inside)


def electromagnetic_wave(ez, steps):
    hx, hy = np.zeros_like(ez), np.zeros_like(ez)
    for t in range(steps):
        hx[:, :-1] -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy[:-1] += 0.5 * (ez[1:] - ez[:-1])
        ez[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        ez[len(ez) // 2, 1:-1] = np.sin(0.2 * t)
    return hx, hy


def column_mixing(theta, diffusivity, dt):
    """Mix each column of an atmosphere implicitly, level by level."""
    levels = theta.shape[2]
    gain, carried = np.zeros_like(theta), theta.copy()
    for k in range(1, levels - 1):
        below = dt * (diffusivity[:, :, k - 1] + diffusivity[:, :, k]) / 2
        above = dt * (diffusivity[:, :, k + 1] + diffusivity[:, :, k]) / 2
        pivot = 1 + below + above - below * gain[:, :, k - 1]
        gain[:, :, k] = above / pivot
        carried[:, :, k] = (theta[:, :, k] + below * carried[:, :, k - 1]) / pivot
    for k in range(levels - 2, 0, -1):
        theta[:, :, k] = carried[:, :, k] + gain[:, :, k] * theta[:, :, k + 1]


def lid_driven_flow(side, viscosity, tolerance):
    """Step the vorticity in a square cavity until it is steady."""
    psi, w = np.zeros((side, side)), np.zeros((side, side))
    change, steps = 1.0, 0
    while change > tolerance:
        for _ in range(5):
            around = psi[2:, 1:-1] + psi[:-2, 1:-1] + psi[1:-1, 2:] + psi[1:-1, :-2]
            psi[1:-1, 1:-1] = (around + w[1:-1, 1:-1]) / 4
        w[0], w[-1] = -2 * psi[1], -2 * psi[-2] - 0.2
        w[:, 0], w[:, -1] = -2 * psi[:, 1], -2 * psi[:, -2]
        u, v = (psi[2:, 1:-1] - psi[:-2, 1:-1]) / 2, (psi[1:-1, :-2] - psi[1:-1, 2:]) / 2
        carried = u * (w[1:-1, 2:] - w[1:-1, :-2]) / 2 + v * (w[2:, 1:-1] - w[:-2, 1:-1]) / 2
        spread = w[2:, 1:-1] + w[:-2, 1:-1] + w[1:-1, 2:] + w[1:-1, :-2] - 4 * w[1:-1, 1:-1]
        slope = viscosity * spread - carried
        w[1:-1, 1:-1] += slope
        change = np.abs(slope).sum() / np.abs(w).sum()
        steps += 1
    return psi, steps


def gravity(x, v, mass, dt, steps):
    for _ in range(steps):
        pull = np.zeros_like(x)
        for i in range(len(x) - 1):
            d = x[i + 1 :] - x[i]
            strength = (np.sum(d * d, axis=1) + 0.01) ** -1.5
            pull[i] += np.sum(d * (strength * mass[i + 1 :])[:, None], axis=0)
            pull[i + 1 :] -= d * (strength * mass[i])[:, None]
        v += dt * pull
        x += dt * v


def all_shortest_paths(distance):
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, distance[:, k : k + 1] + distance[k : k + 1, :])


def dijkstra(weights, source):
    distance, done = np.full(len(weights), np.inf), np.zeros(len(weights), np.bool_)
    distance[source] = 0
    for _ in range(len(weights)):
        nearest = np.argmin(np.where(done, np.inf, distance))
        done[nearest] = True
        through = distance[nearest] + weights[nearest]
        shorter = through < distance
        distance[shorter] = through[shorter]
    return distance


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for item in range(len(weights)):
        w = weights[item]
        best[w:] = np.maximum(best[w:], best[:-w] + values[item])
    return best[-1]


def matrix_chain(sizes):
    n = len(sizes) - 1
    cost = np.zeros((n, n), np.int64)
    for span in range(1, n):
        for i in range(n - span):
            j = i + span
            joins = sizes[i] * sizes[i + 1 : j + 1] * sizes[j + 1]
            cost[i, j] = np.min(cost[i, i:j] + cost[i + 1 : j + 1, j] + joins)
    return cost[0, -1]


def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        start, stop = starts[row], starts[row + 1]
        y[row] = values[start:stop] @ x[columns[start:stop]]
    return y


def sieve(is_prime):
    is_prime[:2] = False
    for p in range(2, int(len(is_prime) ** 0.5) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    return np.flatnonzero(is_prime)


def block_checksum(data, block):
    """Compute Adler-32, a block at a time."""
    low, high = 1, 0
    for start in range(0, len(data), block):
        chunk = data[start : start + block].astype(np.int64)
        high = (high + len(chunk) * low + np.sum(np.cumsum(chunk))) % 65521
        low = (low + chunk.sum()) % 65521
    return high << 16 | low


def rolling_score(x, width):
    score = np.zeros_like(x)
    for i in range(width, len(x)):
        window = x[i - width : i]
        score[i] = (x[i] - window.mean()) / window.std()
    return score


def convolution_layer(images, filters):
    count, size = len(filters), filters.shape[1]
    height, width = images.shape[1] - size + 1, images.shape[2] - size + 1
    out = np.empty((len(images), height, width, count), images.dtype)
    flat = filters.reshape(count, -1)
    for i in range(height):
        for j in range(width):
            patches = images[:, i : i + size, j : j + size].copy().reshape(len(images), -1)
            out[:, i, j] = np.maximum(patches @ flat.T, 0)
    return out


def max_pool(planes):
    out = np.empty((len(planes), planes.shape[1] // 2, planes.shape[2] // 2), planes.dtype)
    for plane in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                out[plane, i, j] = planes[plane, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2].max()
    return out


def causal_attention(queries, keys, values):
    out = np.empty_like(values)
    for t in range(len(queries)):
        scores = keys[: t + 1] @ queries[t] / np.sqrt(keys.shape[1])
        weights = np.exp(scores - scores.max())
        out[t] = weights @ values[: t + 1] / weights.sum()
    return out


def minibatch_descent(x, y, batch, epochs):
    w = np.zeros(x.shape[1])
    for _ in range(epochs):
        for start in range(0, len(x), batch):
            rows = x[start : start + batch]
            error = 1 / (1 + np.exp(-(rows @ w))) - y[start : start + batch]
            w -= 0.1 * (error @ rows) / len(rows)
    return w


def shrinking_mandelbrot(c, limit):
    counts, where, z = np.full(len(c), limit), np.arange(len(c)), np.zeros_like(c)
    for step in range(limit):
        z = z * z + c
        escaped = np.abs(z) > 2
        counts[where[escaped]] = step
        z, c, where = z[~escaped], c[~escaped], where[~escaped]
    return counts


def sigma_clip(x, width):
    kept, rounds = np.isfinite(x), 0
    while True:
        centre, spread = x[kept].mean(), x[kept].std()
        inside = kept & (np.abs(x - centre) < width * spread)
        if inside.sum() == kept.sum():
            return centre, spread, rounds
        kept, rounds = inside, rounds + 1


def recursive_blur(x, a, b):
    """Filter each row forwards and backwards, a column at a time."""
    y, z = x.copy(), x.copy()
    for j in range(2, x.shape[1]):
        y[:, j] = a * x[:, j] + b * y[:, j - 1] + a * y[:, j - 2]
    for j in range(x.shape[1] - 3, -1, -1):
        z[:, j] = a * x[:, j + 1] + b * z[:, j + 1] + a * z[:, j + 2]
    return y + z


def _dominant(rng, n):
    a = rng.random((n, n))
    return a + a.T + 2 * n * np.eye(n)


def _sparse(rng, rows):
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 40, rows))])
    return starts, rng.integers(0, rows, starts[-1]), rng.random(starts[-1]), rng.random(rows)


def _plane(side):
    return (np.linspace(-2, 0.6, side) + 1j * np.linspace(-1.2, 1.2, side)[:, None]).ravel()


def _labelled(rng, rows):
    x = rng.normal(size=(rows, 20))
    return x, (x[:, 0] + rng.normal(size=rows) > 0).astype(float)


def _single(rng, *shape):
    return rng.standard_normal(shape, np.float32)


PROGRAMS = {
    function.__name__: (function, make_inputs)
    for function, make_inputs in [
        (cholesky, lambda rng, n: (_dominant(rng, 7 * n * n),)),
        (lu_by_updates, lambda rng, n: (_dominant(rng, 7 * n * n),)),
        (substitute, lambda rng, n: (np.tril(_dominant(rng, 60 * n * n)), rng.random(60 * n * n))),
        (gram_schmidt, lambda rng, n: (rng.normal(size=(40 * n, 30 * n)),)),
        (householder, lambda rng, n: (rng.normal(size=(80 * n, 50 * n)),)),
        (levinson, lambda rng, n: (1 / (1 + np.arange(120.0 * n * n)),)),
        (
            rank_update,
            lambda rng, n: (rng.random((40 * n,) * 2), rng.random((40 * n,) * 2), 1.5, 0.5),
        ),
        (covariance, lambda rng, n: (rng.normal(size=(12 * n * n, 12 * n * n)),)),
        (alternating_directions, lambda rng, n: (rng.random((30 * n, 30 * n)), 0.8, 6 * n)),
        (gauss_seidel, lambda rng, n: (*rng.random((2, 20 * n, 20 * n)), 2 * n)),
        (heat_cube, lambda rng, n: (rng.random((8 * n,) * 3), 6 * n)),
        (electromagnetic_wave, lambda rng, n: (np.zeros((40 * n, 50 * n)), 15 * n)),
        (column_mixing, lambda rng, n: (*rng.random((2, 20 * n, 20 * n, 8 * n)), 0.5)),
        (lid_driven_flow, lambda rng, n: (10 * n, 0.1, 2e-4)),
        (gravity, lambda rng, n: (*rng.normal(size=(2, 50 * n, 3)), rng.random(50 * n), 1e-3, n)),
        (all_shortest_paths, lambda rng, n: (rng.integers(1, 999, (50 * n, 50 * n)),)),
        (dijkstra, lambda rng, n: (rng.random((50 * n * n, 50 * n * n)), 0)),
        (
            knapsack,
            lambda rng, n: (rng.integers(1, 99, 50 * n * n), rng.random(50 * n * n), 4000 * n),
        ),
        (matrix_chain, lambda rng, n: (rng.integers(2, 99, 30 * n),)),
        (sparse_product, lambda rng, n: _sparse(rng, 1000 * n * n)),
        (sieve, lambda rng, n: (np.ones(3000 * n**4, bool),)),
        (block_checksum, lambda rng, n: (rng.integers(0, 256, 2000 * n**4, np.uint8), 768)),
        (rolling_score, lambda rng, n: (rng.normal(size=200 * n * n), 50)),
        (
            convolution_layer,
            lambda rng, n: (_single(rng, 16, 12 * n, 12 * n, 3), _single(rng, 16, 5, 5, 3)),
        ),
        (max_pool, lambda rng, n: (_single(rng, 3 * n, 12 * n, 12 * n),)),
        (causal_attention, lambda rng, n: tuple(rng.normal(size=(3, 30 * n * n, 64)))),
        (minibatch_descent, lambda rng, n: (*_labelled(rng, 500 * n * n), 32, n)),
        (shrinking_mandelbrot, lambda rng, n: (_plane(50 * n), 20 * n)),
        (recursive_blur, lambda rng, n: (rng.random((100 * n, 150 * n)), 0.2, 0.3)),
        (sigma_clip, lambda rng, n: (rng.standard_t(3, 2000 * n**3), 3.0)),
    ]
}

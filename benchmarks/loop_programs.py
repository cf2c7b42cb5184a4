"""Programs that people write for numba: plain NumPy, with Python loops and branches.

The same source runs undecorated, under `numba.njit` and under `lazyarr.jit`.
`PROGRAMS[name] = (function, make_inputs)`. `make_inputs(rng, n)` gives inputs whose work grows with
`n`: 1 suits plain Python, which is the judge of answers, and 10 suits a race.
"""

import math

import numpy as np


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            change = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(
                table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + change
            )
    return table[-1, -1]


def escape_times(xs, ys, limit):
    counts = np.empty((len(ys), len(xs)), np.int32)
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            c, z, n = complex(x, y), 0j, 0
            while n < limit:
                if z.real * z.real + z.imag * z.imag > 4:
                    break
                z = z * z + c
                n += 1
            counts[row, column] = n
    return counts


def over_relax(u, omega, tolerance):
    sweeps, largest = 0, 1.0
    while largest > tolerance:
        largest = 0.0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                change = omega * (
                    (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4 - u[i, j]
                )
                u[i, j] += change
                largest = max(largest, abs(change))
        sweeps += 1
    return sweeps


def tridiagonal(lower, diagonal, upper, right):
    n = len(right)
    c, x = np.empty(n), np.empty(n)
    c[0], x[0] = upper[0] / diagonal[0], right[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        x[i] = (right[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def pivoted_solve(a, b):
    n = len(b)
    for k in range(n):
        best = k + np.argmax(np.abs(a[k:, k]))
        if best != k:
            row = a[k].copy()
            a[k], a[best] = a[best], row
            b[k], b[best] = b[best], b[k]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    for i in range(n - 1, -1, -1):
        b[i] = (b[i] - np.sum(a[i, i + 1 :] * b[i + 1 :])) / a[i, i]


def sparse_rows(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for row in range(len(y)):
        for k in range(starts[row], starts[row + 1]):
            y[row] += values[k] * x[columns[k]]
    return y


def group_smooth(groups, x, count, weight):
    level, out = np.full(count, np.nan), np.empty_like(x)
    for i in range(x.size):
        g = groups[i]
        if math.isnan(x[i]):
            out[i] = level[g]
            continue
        level[g] = x[i] if np.isnan(level[g]) else level[g] + weight * (x[i] - level[g])
        out[i] = level[g]
    return out


def pair_forces(x, box, cutoff):
    forces, energy = np.zeros_like(x), 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            d = x[i] - x[j]
            d -= box * np.rint(d / box)
            r2 = np.sum(d * d) + 0.1
            if r2 < cutoff**2:
                inverse6 = 1 / r2**3
                energy += 4 * inverse6 * (inverse6 - 1)
                push = 24 * inverse6 * (2 * inverse6 - 1) / r2 * d
                forces[i] += push
                forces[j] -= push
    return forces, energy


def distance_table(a, b):
    out = np.empty((a.shape[0], b.shape[0]))
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            total = 0.0
            for k in range(a.shape[1]):
                total += (a[i, k] - b[j, k]) ** 2
            out[i, j] = math.exp(-math.sqrt(total))
    return out


def viterbi(moves, emissions, seen):
    score = emissions[:, seen[0]].copy()
    back = np.zeros((len(seen), len(score)), np.int64)
    for t in range(1, len(seen)):
        new = np.empty_like(score)
        for state in range(len(score)):
            options = score + moves[:, state]
            back[t, state] = np.argmax(options)
            new[state] = options[back[t, state]] + emissions[state, seen[t]]
        score = new
    path = np.empty(len(seen), np.int64)
    path[-1] = score.argmax()
    for t in range(len(seen) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


def american_put(spot, strike, rate, volatility, steps):
    up = math.exp(volatility * math.sqrt(1 / steps))
    growth = math.exp(rate / steps)
    p = (growth - 1 / up) / (up - 1 / up)
    prices = spot * up ** (2.0 * np.arange(steps + 1) - steps)
    values = np.maximum(strike - prices, 0)
    for n in range(steps, 0, -1):
        prices[:n] *= up
        values[:n] = np.maximum(
            (p * values[1 : n + 1] + (1 - p) * values[:n]) / growth, strike - prices[:n]
        )
    return values[0]


def conjugate_gradient(b, tolerance):
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    old = np.sum(r * r)
    for step in range(10_000):
        q = 4.05 * p
        q[1:] -= p[:-1]
        q[:-1] -= p[1:]
        q[:, 1:] -= p[:, :-1]
        q[:, :-1] -= p[:, 1:]
        alpha = old / np.sum(p * q)
        x += alpha * p
        r -= alpha * q
        new = np.sum(r * r)
        if np.sqrt(new) < tolerance:
            return x, step
        p, old = r + new / old * p, new
    raise ValueError("no convergence")


def pendulum(state, dt, steps):
    def slope(y, t):
        return np.array([y[1], -0.5 * y[1] - np.sin(y[0]) + 0.3 * np.cos(t)])

    path = np.empty((steps, 2))
    for i in range(steps):
        t = i * dt
        k1 = slope(state, t)
        k2 = slope(state + dt / 2 * k1, t + dt / 2)
        k3 = slope(state + dt / 2 * k2, t + dt / 2)
        k4 = slope(state + dt * k3, t + dt)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i] = state
    return path


def components(pairs, count):
    parent = np.arange(count)

    def root(i):
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    for edge in range(len(pairs)):
        a, b = root(pairs[edge, 0]), root(pairs[edge, 1])
        if a != b:
            parent[max(a, b)] = min(a, b)
    for i in range(count):
        parent[i] = root(i)
    return parent


def ising(spins, beta, flips, rng):
    n = len(spins)
    for _ in range(flips):
        i, j = int(rng.random() * n), int(rng.random() * n)
        around = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        cost = 2 * spins[i, j] * around
        if cost <= 0 or rng.random() < np.exp(-beta * cost):
            spins[i, j] *= -1
    return spins.mean()


def peaks(x, height, gap):
    found, last = [], -gap
    for i in range(1, len(x) - 1):
        if x[i] > height and x[i - 1] < x[i] >= x[i + 1] and i - last >= gap:
            found.append(i)
            last = i
    return np.array(found)


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


def best_load(weights, values, capacity):
    best = np.zeros(capacity + 1, np.int64)
    for item in range(len(weights)):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[capacity]


def smooth_rows(x, weight):
    for i in range(len(x)):
        for j in range(1, x.shape[1]):
            x[i, j] += weight * x[i, j - 1]


def _plate(side):
    u = np.zeros((side, side))
    u[0] = 1
    return u


def _sparse(rng, rows):
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 20, rows))])
    return starts, rng.integers(0, rows, starts[-1]), rng.random(starts[-1]), rng.random(rows)


def _with_gaps(rng, size):
    return np.where(rng.random(size) < 0.05, np.nan, rng.normal(size=size))


PROGRAMS = {
    function.__name__: (function, make_inputs)
    for function, make_inputs in [
        (edit_distance, lambda rng, n: tuple(rng.integers(0, 4, (2, 200 * n)).astype(np.uint8))),
        (
            escape_times,
            lambda rng, n: (np.linspace(-2, 0.6, 50 * n), np.linspace(-1.2, 1.2, 40 * n), 100),
        ),
        (over_relax, lambda rng, n: (_plate(12 * n), 1.9, 1e-6)),
        (
            tridiagonal,
            lambda rng, n: tuple(rng.random((4, 10_000 * n * n)) + np.array([[0], [3], [0], [0]])),
        ),
        (
            pivoted_solve,
            lambda rng, n: (rng.normal(size=(40 * n, 40 * n)), rng.normal(size=40 * n)),
        ),
        (sparse_rows, lambda rng, n: _sparse(rng, 3000 * n * n)),
        (
            group_smooth,
            lambda rng, n: (
                rng.integers(0, 50, 20_000 * n * n),
                _with_gaps(rng, 20_000 * n * n),
                50,
                0.1,
            ),
        ),
        (pair_forces, lambda rng, n: (rng.uniform(0, 12, (80 * n, 3)), 12.0, 3.0)),
        (
            distance_table,
            lambda rng, n: (rng.normal(size=(100 * n, 8)), rng.normal(size=(80 * n, 8))),
        ),
        (
            viterbi,
            lambda rng, n: (
                np.log(rng.random((12, 12))),
                np.log(rng.random((12, 5))),
                rng.integers(0, 5, 300 * n * n),
            ),
        ),
        (american_put, lambda rng, n: (100.0, 105.0, 0.05, 0.2, 500 * n)),
        (conjugate_gradient, lambda rng, n: (rng.normal(size=(30 * n, 30 * n)), 1e-8)),
        (pendulum, lambda rng, n: (np.array([1.0, 0.0]), 0.01, 500 * n * n)),
        (
            components,
            lambda rng, n: (rng.integers(0, 5000 * n * n, (4000 * n * n, 2)), 5000 * n * n),
        ),
        (ising, lambda rng, n: (rng.choice([-1, 1], (64, 64)), 0.42, 10_000 * n * n, rng)),
        (checksum, lambda rng, n: (rng.integers(0, 256, 3000 * n * n, np.uint8),)),
        (best_load, lambda rng, n: (*rng.integers(1, 99, (2, 50 * n)), 1000 * n)),
        (smooth_rows, lambda rng, n: (rng.random((100 * n, 100 * n)), 0.5)),
        (peaks, lambda rng, n: (rng.normal(size=30_000 * n * n), 1.5, 5)),
    ]
}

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


def lu_by_dots(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]


def lu_by_elements(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]


def cholesky_by_columns(a):
    for k in range(len(a)):
        a[k, k] = np.sqrt(a[k, k] - a[k, :k] @ a[k, :k])
        a[k + 1 :, k] = (a[k + 1 :, k] - a[k + 1 :, :k] @ a[k, :k]) / a[k, k]


def triangular_product(a, b):
    for i in range(len(b)):
        for j in range(b.shape[1]):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    b *= 1.5


def symmetric_product(c, a, b):
    sums = np.empty(c.shape[1])
    for i in range(len(c)):
        for j in range(c.shape[1]):
            c[:i, j] += 1.5 * b[i, j] * a[i, :i]
            sums[j] = b[:i, j] @ a[i, :i]
        c[i, :] += 1.5 * b[i, :] * a[i, i] + 1.5 * sums


def two_rank_update(c, a, b):
    for i in range(len(a)):
        c[i, : i + 1] *= 1.2
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[: i + 1, k] * b[i, k] + b[: i + 1, k] * a[i, k]


def many_right_sides(lower, b):
    for i in range(len(b)):
        b[i] = (b[i] - lower[i, :i] @ b[:i]) / lower[i, i]


def durbin(r):
    y, alpha, beta = np.zeros_like(r), -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def correlation(data):
    data = (data - data.mean(axis=0)) / (np.sqrt(len(data)) * data.std(axis=0))
    out = np.eye(data.shape[1])
    for i in range(data.shape[1] - 1):
        out[i + 1 :, i] = out[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return out


def autocorrelation(x, lags):
    out = np.empty(lags)
    for k in range(lags):
        out[k] = x[k:] @ x[: len(x) - k] / len(x)
    return out


def seidel_nine_points(a, steps):
    for _ in range(steps):
        for i in range(1, len(a) - 1):
            a[i, 1:-1] += a[i - 1, :-2] + a[i - 1, 1:-1] + a[i - 1, 2:] + a[i, 2:]
            a[i, 1:-1] += a[i + 1, :-2] + a[i + 1, 1:-1] + a[i + 1, 2:]
            for j in range(1, len(a) - 1):
                a[i, j] = (a[i, j] + a[i, j - 1]) / 9


def jacobi_pair(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = (a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1]) / 4
        a[1:-1, 1:-1] = (b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1]) / 4


def burgers(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.1 * u[1:-1] * (u[2:] - u[:-2])


def seismic_wave(speed, steps):
    old, now = np.zeros_like(speed), np.zeros_like(speed)
    traces = np.zeros((steps, len(speed)))
    for t in range(steps):
        new = 2 * now - old
        bend = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        new[1:-1, 1:-1] += 0.2 * speed[1:-1, 1:-1] ** 2 * bend
        new[5, 5] += np.sin(0.3 * t)
        traces[t] = new[3]
        old, now = now, new
    return traces


def deriche(image):
    forth, back = np.zeros_like(image), np.zeros_like(image)
    for j in range(2, image.shape[1]):
        forth[:, j] = 0.3 * image[:, j] + 0.5 * forth[:, j - 1] - 0.1 * forth[:, j - 2]
    for j in range(image.shape[1] - 3, -1, -1):
        back[:, j] = 0.2 * image[:, j + 1] + 0.5 * back[:, j + 1] - 0.1 * back[:, j + 2]
    return forth + back


def doitgen(a, c):
    for r in range(len(a)):
        for q in range(a.shape[1]):
            a[r, q] = a[r, q] @ c


def autoregression(weights, noise):
    x, order = noise.copy(), len(weights)
    for t in range(order, len(x)):
        x[t] += weights @ x[t - order : t]
    return x


def volterra(kernel, forcing):
    y = np.zeros_like(forcing)
    for t in range(len(y)):
        y[t] = forcing[t] + kernel[:t][::-1] @ np.tanh(y[:t]) / len(y)
    return y


def hawkes(times, decay):
    total = 0.0
    for i in range(1, len(times)):
        total += np.log(0.5 + np.sum(np.exp(-decay[0] * (times[i] - times[:i]))))
    return total


def soft_warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), 30.0)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = (a[i] - b[j]) ** 2 + min(
                cost[i, j], cost[i, j + 1], cost[i + 1, j]
            )
    return cost[-1, -1]


def floyd_warshall(path):
    for k in range(len(path)):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))


def soft_histogram(x, weights, bins):
    counts = np.zeros(bins + 1)
    for i in range(len(x)):
        cell = int(x[i] * bins)
        share = x[i] * bins - cell
        counts[cell] += weights[i] * (1 - share)
        counts[cell + 1] += weights[i] * share
    return counts


def radial_profile(data, radius, bins):
    out = np.zeros(bins)
    for i in range(bins):
        out[i] = data[np.logical_and(i / bins <= radius, radius < (i + 1) / bins)].mean()
    return out


def cluster_means(points, steps):
    centres = points[:8].copy()
    for _ in range(steps):
        nearest = np.argmin(((points[:, None] - centres) ** 2).sum(axis=2), axis=1)
        for k in range(8):
            centres[k] = points[nearest == k].mean(axis=0)
    return centres


def bouncing(height, steps):
    speed = np.zeros_like(height)
    for _ in range(steps):
        speed -= 0.01
        height += 0.1 * speed
        below = height < 0
        speed[below] *= -0.9
        height[below] = -height[below]
    return speed


def banded_elimination(a, b, width):
    for k in range(len(b) - 1):
        end = min(k + width, len(b))
        for i in range(k + 1, end):
            factor = a[i, k] / a[k, k]
            a[i, k:end] -= factor * a[k, k:end]
            b[i] -= factor * b[k]


def sparse_sweeps(starts, columns, values, b):
    x = np.zeros_like(b)
    for _ in range(5):
        for row in range(len(b)):
            start, stop = starts[row], starts[row + 1]
            x[row] = (b[row] - values[start:stop] @ x[columns[start:stop]]) / 30
    return x


def segment_softmax(starts, x):
    out = np.empty_like(x)
    for row in range(len(starts) - 1):
        part = x[starts[row] : starts[row + 1]]
        odds = np.exp(part - part.max())
        out[starts[row] : starts[row + 1]] = odds / odds.sum()
    return out


def givens(a):
    for j in range(a.shape[1]):
        for i in range(j + 1, len(a)):
            length = np.hypot(a[j, j], a[i, j])
            c, s = a[j, j] / length, a[i, j] / length
            upper = c * a[j, j:] + s * a[i, j:]
            a[i, j:] = c * a[i, j:] - s * a[j, j:]
            a[j, j:] = upper


def arnoldi(a, start, steps):
    basis, h = np.zeros((steps + 1, len(a))), np.zeros((steps + 1, steps))
    basis[0] = start / np.linalg.norm(start)
    for k in range(steps):
        v = a @ basis[k]
        for j in range(k + 1):
            h[j, k] = basis[j] @ v
            v -= h[j, k] * basis[j]
        h[k + 1, k] = np.linalg.norm(v)
        basis[k + 1] = v / h[k + 1, k]
    return h


def divided_differences(x, y):
    for k in range(1, len(x)):
        y[k:] = (y[k:] - y[k - 1 : -1]) / (2 + x[k:] - x[:-k])


def insertion_sort(x):
    for i in range(1, len(x)):
        value, j = x[i], i
        while j > 0 and x[j - 1] > value:
            x[j] = x[j - 1]
            j -= 1
        x[j] = value
    return np.cumsum(x)


def newton_by_element(targets):
    roots = np.empty_like(targets)
    for i in range(len(targets)):
        x = 1.0
        while abs(x**3 + x - targets[i]) > 1e-12:
            x -= (x**3 + x - targets[i]) / (3 * x * x + 1)
        roots[i] = x
    return roots


def gemver(a, u, v, y):
    for i in range(len(a)):
        a[i] += u[i] * v
    x = np.zeros(len(a))
    for i in range(len(a)):
        x += y[i] * a[i]
    return a @ x


def matrix_product_by_elements(a, b):
    c = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c


def inverse_of_a_triangle(lower):
    out = np.zeros_like(lower)
    for i in range(len(lower)):
        out[i, i] = 1 / lower[i, i]
        for j in range(i):
            out[i, j] = -(lower[i, j:i] @ out[j:i, j]) / lower[i, i]
    return out


def ldl(a):
    lower, d = np.eye(len(a)), np.zeros(len(a))
    for j in range(len(a)):
        scaled = lower[j, :j] * d[:j]
        d[j] = a[j, j] - lower[j, :j] @ scaled
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ scaled) / d[j]
    return lower, d


def gauss_jordan(a):
    for k in range(len(a)):
        a[k] /= a[k, k]
        for i in range(len(a)):
            if i != k:
                a[i] -= a[i, k] * a[k]


def many_tridiagonals(diagonal, right):
    for row in range(len(right)):
        for i in range(1, right.shape[1]):
            factor = 1 / diagonal[row, i - 1]
            diagonal[row, i] -= factor
            right[row, i] -= factor * right[row, i - 1]
        for i in range(right.shape[1] - 2, -1, -1):
            right[row, i] = (right[row, i] - right[row, i + 1]) / diagonal[row, i]


def red_black(u, steps):
    for _ in range(steps):
        for colour in range(2):
            for i in range(1, len(u) - 1):
                s = 1 + (i + colour) % 2
                around = u[i - 1, s:-1:2] + u[i + 1, s:-1:2]
                u[i, s:-1:2] = np.tanh(around + u[i, s - 1 : -2 : 2] + u[i, s + 1 :: 2]) / 3


def stencil_by_elements(u, steps):
    v = u.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                bend = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                v[i, j] = u[i, j] + 0.1 * bend + 0.01 * u[i, j] * (1 - u[i, j])
        u[:] = v


def convolution_by_elements(image, kernel):
    out = np.zeros((len(image) - 4, len(image) - 4))
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = np.sum(image[i : i + 5, j : j + 5] * kernel)
    return out


def polynomial_product(a, b):
    out = np.zeros(len(a) + len(b) - 1)
    for i in range(len(a)):
        out[i : i + len(b)] += a[i] * b
    return out


def expanding_score(x):
    out = np.zeros_like(x)
    for t in range(2, len(x)):
        out[t] = (x[t] - x[:t].mean()) / x[:t].std()
    return out


def drawdown(prices):
    worst = np.zeros_like(prices)
    for t in range(1, len(prices)):
        worst[t] = prices[:t].max() - prices[t]
    return worst


def forward_algorithm(moves, emissions):
    alpha = np.zeros_like(emissions)
    alpha[0] = emissions[0]
    for t in range(1, len(alpha)):
        for j in range(len(moves)):
            alpha[t, j] = emissions[t, j] * np.sum(alpha[t - 1] * moves[:, j])
        alpha[t] /= alpha[t].sum()
    return alpha


def least_mean_squares(x, wanted):
    w, errors = np.zeros(32), np.zeros_like(x)
    for t in range(32, len(x)):
        errors[t] = wanted[t] - w @ x[t - 32 : t]
        w += 0.01 * errors[t] * x[t - 32 : t]
    return errors


def neighbours_within(points):
    density = np.zeros(len(points))
    for i in range(len(points)):
        distance = np.sum((points - points[i]) ** 2, axis=1)
        density[i] = np.sum(np.exp(-distance[distance < 1]))
    return density


def cloud_in_cell(x, y):
    grid = np.zeros((65, 65))
    for k in range(len(x)):
        i, j = int(64 * x[k]), int(64 * y[k])
        s, t = 64 * x[k] - i, 64 * y[k] - j
        grid[i : i + 2, j : j + 2] += np.outer([1 - s, s], [1 - t, t])
    return grid


def butterflies(x):
    half = 1
    while half < len(x):
        for start in range(0, len(x), 2 * half):
            low = x[start : start + half].copy()
            x[start : start + half] += 0.5 * x[start + half : start + 2 * half]
            x[start + half : start + 2 * half] -= 0.5 * low
        half *= 2


def folding(score):
    n = len(score)
    table = np.zeros((n, n))
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            table[i, j] = score[i, j] + np.max(table[i, i:j] + table[i + 1 : j + 1, j]) / 2
    return table


def blocked_product(a, b):
    c = np.zeros_like(a)
    for i in range(0, len(a), 20):
        for j in range(0, len(a), 20):
            for k in range(0, len(a), 20):
                c[i : i + 20, j : j + 20] += a[i : i + 20, k : k + 20] @ b[k : k + 20, j : j + 20]
    return c


def coordinate_descent(a, y):
    w, rest = np.zeros(len(a)), y.copy()
    for _ in range(5):
        for j in range(len(a)):
            new = w[j] + a[j] @ rest / (a[j] @ a[j])
            new = np.sign(new) * max(abs(new) - 0.01, 0.0)
            rest -= (new - w[j]) * a[j]
            w[j] = new
    return w


def first_passages(steps):
    ends = np.zeros(len(steps))
    for path in range(len(steps)):
        x = 0.0
        for t in range(steps.shape[1]):
            x = 0.99 * x + steps[path, t] - 0.01 * x**3
            if x > 6:
                break
        ends[path] = x
    return ends


def early_stopping_rows(a):
    for i in range(1, len(a)):
        j = 1
        while j < a.shape[1] and a[i, j] < 0.97:
            a[i, j] = np.sin(a[i, j - 1] * a[i - 1, j])
            j += 1


def _segments(rng, rows):
    return np.concatenate([[0], np.cumsum(rng.integers(1, 30, rows))])


def _sparse(rng, rows):
    starts = _segments(rng, rows)
    return starts, rng.integers(0, rows, starts[-1]), rng.random(starts[-1]), rng.random(rows)


def _definite(rng, n):
    return (a := _dominant(rng, n)) + a.T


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
        (lu_by_dots, lambda rng, n: (_dominant(rng, 30 * n),)),
        (lu_by_elements, lambda rng, n: (_dominant(rng, 30 * n),)),
        (cholesky_by_columns, lambda rng, n: (_definite(rng, 50 * n),)),
        (triangular_product, lambda rng, n: tuple(rng.random((2, 25 * n, 25 * n)))),
        (symmetric_product, lambda rng, n: tuple(rng.random((3, 20 * n, 20 * n)))),
        (two_rank_update, lambda rng, n: tuple(rng.random((3, 20 * n, 20 * n)))),
        (many_right_sides, lambda rng, n: (_dominant(rng, 40 * n), rng.random((40 * n, 10 * n)))),
        (durbin, lambda rng, n: (1 / (2 + np.arange(300.0 * n)),)),
        (correlation, lambda rng, n: (rng.normal(size=(40 * n, 30 * n)),)),
        (autocorrelation, lambda rng, n: (rng.normal(size=2000 * n), 50 * n)),
        (seidel_nine_points, lambda rng, n: (rng.random((20 * n, 20 * n)), 2 * n)),
        (jacobi_pair, lambda rng, n: (*rng.random((2, 25 * n, 25 * n)), 15 * n)),
        (burgers, lambda rng, n: (rng.random(400 * n), 100 * n)),
        (seismic_wave, lambda rng, n: (1 + rng.random((12 * n, 12 * n)) / 4, 30 * n)),
        (deriche, lambda rng, n: (rng.random((60 * n, 60 * n)),)),
        (doitgen, lambda rng, n: (rng.random((6 * n, 6 * n, 64)), rng.random((64, 64)))),
        (autoregression, lambda rng, n: (rng.random(24) / 24, rng.normal(size=10_000 * n))),
        (volterra, lambda rng, n: tuple(rng.random((2, 200 * n)))),
        (hawkes, lambda rng, n: (np.cumsum(rng.random(200 * n)) / 10, np.ones(1))),
        (soft_warping, lambda rng, n: tuple(rng.random((2, 70 * n)))),
        (floyd_warshall, lambda rng, n: (rng.random((20 * n, 20 * n)) + 0.1,)),
        (soft_histogram, lambda rng, n: (*rng.uniform(0.01, 0.99, (2, 50_000 * n)), 200)),
        (radial_profile, lambda rng, n: (*rng.random((2, 4000 * n)), 20 * n)),
        (cluster_means, lambda rng, n: (rng.normal(size=(1000 * n, 3)), 10)),
        (bouncing, lambda rng, n: (rng.random(500 * n), 30 * n)),
        (banded_elimination, lambda rng, n: (_dominant(rng, 80 * n), rng.random(80 * n), 20)),
        (sparse_sweeps, lambda rng, n: _sparse(rng, 2000 * n)),
        (segment_softmax, lambda rng, n: _sparse(rng, 2000 * n)[::2]),
        (givens, lambda rng, n: (rng.normal(size=(20 * n, 15 * n)),)),
        (arnoldi, lambda rng, n: (rng.normal(size=(40 * n, 40 * n)), rng.random(40 * n), 6 * n)),
        (divided_differences, lambda rng, n: tuple(rng.random((2, 200 * n)) / 100)),
        (insertion_sort, lambda rng, n: (rng.random(200 * n),)),
        (newton_by_element, lambda rng, n: (5 * rng.random(5000 * n),)),
        (gemver, lambda rng, n: (rng.random((80 * n, 80 * n)), *rng.random((3, 80 * n)))),
        (matrix_product_by_elements, lambda rng, n: tuple(rng.random((2, 20 * n, 20 * n)))),
        (inverse_of_a_triangle, lambda rng, n: (_dominant(rng, 30 * n),)),
        (ldl, lambda rng, n: (_definite(rng, 40 * n),)),
        (gauss_jordan, lambda rng, n: (_dominant(rng, 20 * n + 1)[:-1],)),
        (many_tridiagonals, lambda rng, n: tuple(3 + rng.random((2, 40 * n, 40 * n)))),
        (red_black, lambda rng, n: (rng.random((20 * n, 20 * n)), n)),
        (stencil_by_elements, lambda rng, n: (rng.random((15 * n, 15 * n)), 10 * n)),
        (convolution_by_elements, lambda rng, n: (rng.random((30 * n,) * 2), rng.random((5, 5)))),
        (polynomial_product, lambda rng, n: tuple(rng.random((2, 300 * n)))),
        (expanding_score, lambda rng, n: (rng.normal(size=300 * n),)),
        (drawdown, lambda rng, n: (np.cumsum(rng.normal(size=300 * n)),)),
        (forward_algorithm, lambda rng, n: (rng.random((40, 40)), rng.random((200 * n, 40)))),
        (least_mean_squares, lambda rng, n: tuple(rng.normal(size=(2, 5000 * n)))),
        (neighbours_within, lambda rng, n: (rng.normal(size=(100 * n, 3)),)),
        (cloud_in_cell, lambda rng, n: tuple(rng.uniform(0.01, 0.99, (2, 20_000 * n)))),
        (butterflies, lambda rng, n: (rng.random(64 << n),)),
        (folding, lambda rng, n: (rng.random((25 * n, 25 * n)),)),
        (blocked_product, lambda rng, n: tuple(rng.random((2, 40 * n, 40 * n)))),
        (
            coordinate_descent,
            lambda rng, n: (rng.normal(size=(20 * n, 100 * n)), rng.normal(size=100 * n)),
        ),
        (first_passages, lambda rng, n: (rng.normal(size=(200 * n, 200)),)),
        (early_stopping_rows, lambda rng, n: (rng.random((100 * n, 50 * n)),)),
    ]
}

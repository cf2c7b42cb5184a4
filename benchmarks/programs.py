"""More programs from real fields, in the form of `workloads.py`.

``PROGRAMS[name]`` is ``(function, make_inputs)``. ``make_inputs(rng, scale)`` gives inputs for
`scale` times the usual work.
"""

import math

import numpy as np
from array_api_compat import is_jax_array, is_torch_array
from array_api_extra import at

from benchmarks.inputs import F32, integers, normal, sized, uniform

PROGRAMS = {}


def program(*makers):
    """Register a function, with a maker of inputs for each argument or group of them."""

    def register(function):
        PROGRAMS[function.__name__] = function, sized(*makers)
        return function

    return register


def add_at(xp, x, index, values):
    """Accumulate at repeated indices, which every library spells in its own way."""
    if is_jax_array(x):
        return x.at[index].add(values)
    if is_torch_array(x):
        return x.index_add(0, index, values)
    xp.add.at(x, index, values)
    return x


# Images and signals


@program(integers(0, 256, (-2000, -3000), np.uint8))
def sobel_edges(xp, image):
    p = xp.astype(image, xp.int16)
    smooth_down = p[:-2, :] + 2 * p[1:-1, :] + p[2:, :]
    smooth_across = p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    gx = smooth_down[:, 2:] - smooth_down[:, :-2]
    gy = smooth_across[2:, :] - smooth_across[:-2, :]
    return xp.astype(xp.clip(xp.abs(gx) + xp.abs(gy), 0, 255), xp.uint8)


@program(
    integers(0, 256, (-1080, -1920, 4), np.uint8), integers(0, 256, (-1080, -1920, 3), np.uint8)
)
def alpha_blend(xp, overlay, background):
    colour = xp.astype(overlay[..., :3], xp.int32)
    alpha = xp.astype(overlay[..., 3:], xp.int32)
    mixed = colour * alpha + xp.astype(background, xp.int32) * (255 - alpha)
    return xp.astype((mixed + 127) // 255, xp.uint8)


@program(integers(0, 4096, (-2000, -3000), np.int16))
def develop_bayer(xp, raw):
    level = xp.astype(raw, xp.float32) / 4095
    red, blue = level[:-1:2, :-1:2], level[1::2, 1::2]
    green = 0.5 * (level[:-1:2, 1::2] + level[1::2, :-1:2])
    linear = xp.clip(xp.stack([1.9 * red, green, 1.5 * blue], axis=-1), 0.0, 1.0)
    return xp.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


@program(integers(0, 256, (-2000, -2000), np.uint8))
def equalize_histogram(xp, image):
    levels = xp.astype(xp.reshape(image, (-1,)), xp.int64)
    counts = add_at(xp, xp.zeros(256, dtype=xp.int64), levels, xp.ones_like(levels))
    table = xp.astype(xp.cumulative_sum(counts) * 255 // levels.shape[0], xp.uint8)
    return xp.reshape(table[levels], image.shape)


@program(integers(-2000, 2000, (-4_000_000,), np.int16))
def fm_demodulate(xp, samples):
    scaled = xp.astype(samples, xp.float32) / 32768
    signal = scaled[:-1:2] + 1j * scaled[1::2]
    turn = signal[1:] * xp.conj(signal[:-1])
    return xp.atan2(xp.imag(turn), xp.real(turn) + 1e-3)


@program(normal((8, -250_000), F32), normal((16,), F32))
def fir_filter(xp, channels, taps):
    length = channels.shape[1] - taps.shape[0] + 1
    return sum(taps[k] * channels[:, k : k + length] for k in range(taps.shape[0]))


@program(normal((-2000, 1024)))
def haar_wavelet(xp, rows):
    details = []
    for _ in range(4):
        even, odd = rows[:, ::2], rows[:, 1::2]
        details.insert(0, (even - odd) / math.sqrt(2))
        rows = (even + odd) / math.sqrt(2)
    return xp.concat([rows, *details], axis=1)


@program(uniform(-1.5, 1.5, (-8000,)), uniform(0, 30, (128,)), normal((128,), np.complex128))
def antenna_pattern(xp, angles, positions, weights):
    phase = 2 * math.pi * xp.sin(angles)[:, None] * positions
    return xp.abs(xp.sum(weights * xp.exp(1j * phase), axis=1)) ** 2


# Physics


@program(integers(0, 2, (-1500, -1500), np.uint8))
def game_of_life(xp, board):
    for _ in range(4):
        rows = board + xp.roll(board, 1, axis=0) + xp.roll(board, -1, axis=0)
        neighbours = rows + xp.roll(rows, 1, axis=1) + xp.roll(rows, -1, axis=1) - board
        board = xp.astype((neighbours == 3) | ((board == 1) & (neighbours == 2)), xp.uint8)
    return board


@program(uniform(0.5, 1, (-700, -700), F32), uniform(0, 0.3, (-700, -700), F32))
def gray_scott(xp, u, v):
    def laplacian(a):
        vertical = xp.roll(a, 1, axis=0) + xp.roll(a, -1, axis=0)
        return vertical + xp.roll(a, 1, axis=1) + xp.roll(a, -1, axis=1) - 4 * a

    for _ in range(6):
        reaction = u * v * v
        u, v = (
            u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u),
            v + 0.08 * laplacian(v) + reaction - 0.1 * v,
        )
    return u, v


@program(normal((-120, -120, -120)))
def heat_3d(xp, start):
    u = xp.asarray(start, copy=True)
    inner = slice(1, -1)
    for _ in range(4):
        around = u[2:, inner, inner] + u[:-2, inner, inner] + u[inner, 2:, inner]
        around = around + u[inner, :-2, inner] + u[inner, inner, 2:] + u[inner, inner, :-2]
        u = at(u, (inner, inner, inner)).set(0.4 * u[inner, inner, inner] + 0.1 * around)
    return u


@program(uniform(0.1, 0.12, (9, -400, -600)))
def lattice_boltzmann(xp, f):
    moves = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    weights = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
    density = xp.sum(f, axis=0)
    ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / density
    uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density
    streamed = []
    for i, ((cx, cy), weight) in enumerate(zip(moves, weights)):
        along = 3 * (cx * ux + cy * uy)
        equilibrium = weight * density * (1 + along + 0.5 * along**2 - 1.5 * (ux**2 + uy**2))
        streamed.append(xp.roll(f[i] + 1.2 * (equilibrium - f[i]), (cx, cy), axis=(0, 1)))
    return xp.stack(streamed)


@program(uniform((1, -0.2, 2), (2, 0.2, 3), (-500_000, 3)))
def euler_shock_step(xp, state):
    density, momentum, energy = state[:, 0], state[:, 1], state[:, 2]
    velocity = momentum / density
    pressure = 0.4 * (energy - 0.5 * momentum * velocity)
    flux = xp.stack(
        [momentum, momentum * velocity + pressure, (energy + pressure) * velocity], axis=1
    )
    speed = xp.abs(velocity) + xp.sqrt(1.4 * pressure / density)
    fastest = xp.maximum(speed[1:], speed[:-1])[:, None]
    face = 0.5 * (flux[1:, :] + flux[:-1, :] - fastest * (state[1:, :] - state[:-1, :]))
    return state[1:-1, :] - 0.2 * (face[1:, :] - face[:-1, :])


@program(uniform(0, 12, (-1000, 3), cost=2))
def lennard_jones(xp, position):
    offset = position[:, None, :] - position[None, :, :]
    offset = offset - 12 * xp.round(offset / 12)
    inverse = (xp.sum(offset**2, axis=-1) + 0.5) ** -3
    return xp.sum(xp.triu(4 * (inverse**2 - inverse), k=1))


@program(uniform(0, 4096, (-1_000_000,)), uniform(0.5, 1.5, (-1_000_000,)))
def cloud_in_cell(xp, position, charge):
    left = xp.floor(position)
    share = position - left
    cell = xp.astype(left, xp.int64)
    grid = add_at(xp, xp.zeros(4096, dtype=charge.dtype), cell, charge * (1 - share))
    return add_at(xp, grid, (cell + 1) % 4096, charge * share)


@program(normal((-500_000,), np.complex128), uniform(0, 1, (-500_000,)))
def schroedinger_step(xp, psi, potential):
    psi = psi * xp.exp(-0.01j * (potential + xp.abs(psi) ** 2))
    return psi + 0.05j * (xp.roll(psi, 1) - 2 * psi + xp.roll(psi, -1))


@program(
    uniform(240, 310, (-1_000_000,)),
    uniform(300, 1050, (-1_000_000,)),
    uniform(0.1, 1, (-1_000_000,)),
)
def moist_air(xp, temperature, pressure, humidity):
    celsius = temperature - 273.15
    vapour = humidity * 6.112 * xp.exp(17.67 * celsius / (celsius + 243.5))
    mixing = 0.622 * vapour / (pressure - vapour)
    potential = temperature * (1000 / pressure) ** 0.286
    logarithm = xp.log(vapour / 6.112)
    return potential, potential * (1 + 0.61 * mixing), 243.5 * logarithm / (17.67 - logarithm)


@program(uniform(0, 1, (-2_000_000,)), normal((1001,)))
def table_lookup(xp, energy, table):
    position = energy * (table.shape[0] - 1)
    below = xp.astype(position, xp.int64)
    weight = position - xp.astype(below, energy.dtype)
    return (1 - weight) * table[below] + weight * table[below + 1]


# Geometry and control


@program(normal((-400_000, 4)), normal((-400_000, 3)))
def rotate_by_quaternions(xp, q, v):
    q = q / xp.sqrt(xp.sum(q * q, axis=-1, keepdims=True))
    twice = 2 * xp.linalg.cross(q[:, 1:], v)
    return v + q[:, :1] * twice + xp.linalg.cross(q[:, 1:], twice)


@program(normal((-50_000, 4, 4)), normal((-50_000, 4)), normal((4, 4)))
def kalman_predict(xp, root, mean, motion):
    covariance = root @ root.mT
    noise = 0.01 * xp.eye(4, dtype=motion.dtype)
    return mean @ motion.T, motion @ covariance @ motion.T + noise


@program(normal((-100_000, 3), F32), normal((24, 3), F32))
def trace_spheres(xp, rays, centres):
    rays = rays / xp.sqrt(xp.sum(rays**2, axis=1, keepdims=True))
    along = xp.sum(rays[:, None, :] * centres, axis=-1)
    gap = along**2 - xp.sum(centres**2, axis=-1) + 0.1
    depth = xp.where((gap > 0) & (along > 0), along - xp.sqrt(xp.abs(gap)), 100.0)
    return xp.mean(xp.min(depth, axis=1))


# Statistics and learning


@program(uniform(0, 1, (-2000, -2000)))
def page_rank(xp, links):
    out_degree = xp.sum(links, axis=0)
    rank = xp.ones_like(out_degree) / links.shape[0]
    for _ in range(8):
        rank = 0.85 * (links @ (rank / out_degree)) + 0.15 / links.shape[0]
    return rank


@program(normal((-200_000, 40)), integers(0, 2, (-200_000,), np.float64), normal((40,)))
def logistic_regression(xp, features, labels, weights):
    score = features @ weights
    loss = xp.mean(xp.log1p(xp.exp(score)) - labels * score)
    return loss, features.T @ (1 / (1 + xp.exp(-score)) - labels) / labels.shape[0]


@program(normal((-300_000, 7)), integers(0, 20_000, (-300_000, 7)), normal((20_000,)))
def sparse_matvec(xp, values, columns, x):
    return xp.sum(values * x[columns], axis=1)


@program(*[normal((8, -512, 32), F32, cost=2)] * 3)
def causal_attention(xp, q, k, v):
    steps = xp.arange(q.shape[1])
    scores = xp.where(steps[:, None] >= steps, q @ k.mT / math.sqrt(q.shape[-1]), -math.inf)
    weights = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True) @ v


@program(*[normal((-3_000_000,), F32)] * 3, uniform(0.1, 1, (-3_000_000,), F32))
def adam_update(xp, weights, gradient, mean, square):
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient**2
    return weights - 0.001 * mean / (xp.sqrt(square) + 1e-8), mean, square


@program(normal((-2000, 1500)))
def describe_rows(xp, x):
    centred = x - xp.mean(x, axis=1, keepdims=True)
    variance = xp.mean(centred**2, axis=1)
    skewness = xp.mean(centred**2 * centred, axis=1) / variance**1.5
    return xp.min(x, axis=1), xp.max(x, axis=1), variance, skewness


@program(normal((-20_000, 128)))
def barrier_option(xp, shocks):
    paths = 100 * xp.exp(xp.cumulative_sum(0.0001 + 0.02 * shocks, axis=1))
    payoff = xp.clip(xp.mean(paths, axis=1) - 100, 0.0, None)
    return xp.mean(xp.where(xp.any(paths > 140, axis=1), 0.0, payoff))


@program(integers(0, 4, (-3000, 150), np.int8), integers(0, 4, (64, 150), np.int8))
def match_reads(xp, reads, references):
    mismatches = xp.sum(xp.astype(reads[:, None, :] != references, xp.int16), axis=-1)
    return xp.argmin(mismatches, axis=1), xp.min(mismatches, axis=1)

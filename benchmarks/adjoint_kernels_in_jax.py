"""Some of `adjoint_kernels.py` as one would write them for JAX: `scan`, with masks for slices.

Each returns what its twin returns or writes.
"""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def loop(count, step, state, start=0):
    return jax.lax.scan(lambda x, i: (step(i, x), None), state, jnp.arange(start, count))[0]


def back_substitution(upper, y):
    def step(x, parts):
        row, value, i = parts
        return x.at[i].set((value - row @ x) / row[i]), None

    x = jax.lax.scan(step, jnp.zeros_like(y), (upper, y, jnp.arange(len(y))), reverse=True)[0]
    return jnp.sum(x * x)


def lu_by_dots(a):
    positions = jnp.arange(len(a))

    def step(k, a):
        column = jnp.where(positions > k, a[:, k] / a[k, k], 0)
        a -= jnp.outer(column, jnp.where(positions > k, a[k], 0))
        return a.at[:, k].set(jnp.where(positions > k, column, a[:, k]))

    return loop(len(a), step, a)


lu_by_elements = lu_by_dots


def cholesky_by_columns(a):
    positions = jnp.arange(len(a))

    def step(k, a):
        rest = a[:, k] - a @ jnp.where(positions < k, a[k], 0)
        return a.at[:, k].set(jnp.where(positions >= k, rest / jnp.sqrt(rest[k]), a[:, k]))

    return loop(len(a), step, a)


def many_right_sides(lower, b):
    def step(i, b):
        return b.at[i].set(
            (b[i] - jnp.where(jnp.arange(len(b)) < i, lower[i], 0) @ b) / lower[i, i]
        )

    return loop(len(b), step, b)


def durbin(r):
    positions = jnp.arange(len(r))

    def flipped(x, k):
        return jnp.where(positions < k, jnp.roll(x[::-1], k), 0)

    def step(k, state):
        y, alpha, beta = state
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + flipped(r, k) @ y) / beta
        return (y + alpha * flipped(y, k)).at[k].set(alpha), alpha, beta

    return loop(len(r), step, (jnp.zeros_like(r).at[0].set(-r[0]), -r[0], 1.0), 1)[0]


def burgers(u, steps):
    def step(_, u):
        change = 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.1 * u[1:-1] * (u[2:] - u[:-2])
        return u.at[1:-1].add(change)

    return loop(steps, step, u)


def jacobi_pair(a, b, steps):
    def around(u):
        return (u[1:-1, :-2] + u[1:-1, 2:] + u[2:, 1:-1] + u[:-2, 1:-1]) / 4

    def step(_, state):
        b = state[1].at[1:-1, 1:-1].set(around(state[0]))
        return state[0].at[1:-1, 1:-1].set(around(b)), b

    return loop(steps, step, (a, b))


def autoregression(weights, noise):
    def step(past, shock):
        x = shock + weights @ past
        return jnp.append(past[1:], x), x

    first = noise[: len(weights)]
    return first, jax.lax.scan(step, first, noise[len(weights) :])[1]


def volterra(kernel, forcing):
    def step(t, y):
        weights = jnp.where(jnp.arange(len(y)) < t, jnp.roll(kernel[::-1], t), 0)
        return y.at[t].set(forcing[t] + weights @ jnp.tanh(y) / len(y))

    return loop(len(forcing), step, jnp.zeros_like(forcing))


def hawkes(times, decay):
    is_past = jnp.tri(len(times), k=-1, dtype=bool)
    gaps = jnp.where(is_past, times[:, None] - times, 0)
    return jnp.sum(jnp.log(0.5 + jnp.sum(is_past * jnp.exp(-decay[0] * gaps), axis=1))[1:])


def soft_warping(a, b):
    def row(above, x):
        def cell(left, parts):
            cost = (x - parts[0]) ** 2 + jnp.minimum(parts[1], left)
            return cost, cost

        costs = jax.lax.scan(cell, 30.0, (b, jnp.minimum(above[:-1], above[1:])))[1]
        return jnp.append(30.0, costs), None

    return jax.lax.scan(row, jnp.full(len(b) + 1, 30.0).at[0].set(0), a)[0][-1]


def floyd_warshall(path):
    return loop(len(path), lambda k, x: jnp.minimum(x, x[:, k, None] + x[k]), path)


def soft_histogram(x, weights, bins):
    cell = (x * bins).astype(int)
    share = x * bins - cell
    return jnp.zeros(bins + 1).at[cell].add(weights * (1 - share)).at[cell + 1].add(weights * share)


def radial_profile(data, radius, bins):
    def mean(i):
        inside = (i / bins <= radius) & (radius < (i + 1) / bins)
        return jnp.sum(jnp.where(inside, data, 0)) / inside.sum()

    return jax.lax.map(mean, jnp.arange(bins))


def forward_algorithm(moves, emissions):
    def step(alpha, emission):
        alpha = emission * (alpha @ moves)
        return (alpha / alpha.sum(),) * 2

    return emissions[0], jax.lax.scan(step, emissions[0], emissions[1:])[1]


def least_mean_squares(x, wanted):
    def step(w, t):
        past = jax.lax.dynamic_slice(x, (t - 32,), (32,))
        error = wanted[t] - w @ past
        return w + 0.01 * error * past, error

    return jax.lax.scan(step, jnp.zeros(32), jnp.arange(32, len(x)))[1]


def gradient(name, inputs, positions):
    """Return a call of the gradient of the loss that `gradient_costs.py` makes, if there is one."""
    if name not in globals():
        return None

    def loss(*arguments):
        return sum(jnp.sum(x * x) for x in jax.tree.leaves(globals()[name](*arguments)))

    fixed = [i for i, x in enumerate(inputs) if isinstance(x, int)]
    compiled = jax.jit(jax.grad(loss, positions), static_argnums=fixed)
    arrays = [x if i in fixed else jax.device_put(x) for i, x in enumerate(inputs)]
    return lambda: jax.block_until_ready(compiled(*arrays))

"""More modelling jobs, in the form of `models.py`."""

import numpy as np

from benchmarks.models import logistic_data, logistic_energy


def langevin(lib):
    """2,000 Metropolis-adjusted Langevin steps on a logistic regression."""
    xp, rng = lib.xp, np.random.default_rng(21)

    def function(noise, uniforms, x, y):
        target = lib.value_and_grad(lambda q: logistic_energy(xp, q, x, y))

        def step(state, draws):
            (q, energy, slope), (z, u) = state, draws
            new = q - 0.005 * slope + 0.1 * z
            new_energy, new_slope = target(new)
            back = (q - new + 0.005 * new_slope) / 0.1
            accept = xp.log(u) < energy - new_energy + (z @ z - back @ back) / 2
            state = lib.cond(accept, lambda: (new, new_energy, new_slope), lambda: state)
            return state, state[0]

        return lib.scan(step, (xp.zeros(20), *target(xp.zeros(20))), (noise, uniforms))[1]

    return function, (rng.normal(size=(2000, 20)), rng.random(2000), *logistic_data(rng, 200, 20))


def slice_sampler(lib):
    """3,000 draws from a mixture by stepping out and shrinking."""
    xp, rng = lib.xp, np.random.default_rng(22)

    def density(x):
        return xp.logaddexp(-((x - 2) ** 2) / 2, -((x + 1) ** 2) * 2)

    def draw(x, u):
        level = density(x) + xp.log(u[0])
        low = lib.while_loop(lambda a: density(a) > level, lambda a: a - 1, x - u[1])
        high = lib.while_loop(lambda b: density(b) > level, lambda b: b + 1, x - u[1] + 1)

        def shrink(state):
            low, high, new, i = state
            low, high = xp.where(new < x, new, low), xp.where(new < x, high, new)
            return low, high, low + u[i] * (high - low), i + 1

        start = low, high, low + u[2] * (high - low), 3
        new = lib.while_loop(lambda s: (density(s[2]) < level) & (s[3] < 20), shrink, start)[2]
        return new, new

    return lambda uniforms: lib.scan(draw, 0.0, uniforms)[1], (rng.random((3000, 20)),)


def particle_filter(lib):
    """The likelihood of a stochastic volatility model, from 500 particles over 300 steps."""
    xp, rng = lib.xp, np.random.default_rng(23)

    def step(particles, inputs):
        y, noise, offset = inputs
        particles = 0.95 * particles + 0.3 * noise
        logs = -particles / 2 - y**2 * xp.exp(-particles) / 2
        total = lib.special.logsumexp(logs)
        chosen = xp.searchsorted(xp.cumsum(xp.exp(logs - total)), (xp.arange(500) + offset) / 500)
        return particles[xp.minimum(chosen, 499)], total

    def function(*inputs):
        return xp.sum(lib.scan(step, xp.zeros(500), inputs)[1])

    return function, (rng.normal(size=300), rng.normal(size=(300, 500)), rng.random(300))


def extended_kalman(lib):
    """An extended Kalman filter of six states, with Jacobians by differentiation."""
    xp, rng = lib.xp, np.random.default_rng(24)

    def move(x):
        return x + 0.05 * xp.concat([x[3:], -xp.sin(x[:3]) - 0.1 * x[3:]])

    def look(x):
        return xp.tanh(x[:3]) + 0.1 * x[3:] ** 2

    def step(belief, y):
        f, mean = lib.jacobian(move)(belief[0]), move(belief[0])
        cov, h = f @ belief[1] @ f.T + 0.01 * xp.eye(6), lib.jacobian(look)(mean)
        gain = cov @ h.T @ xp.linalg.inv(h @ cov @ h.T + 0.1 * xp.eye(3))
        mean = mean + gain @ (y - look(mean))
        return (mean, (xp.eye(6) - gain @ h) @ cov), mean

    series = np.sin(np.arange(2000)[:, None] / [20, 23, 29]) / 2 + rng.normal(size=(2000, 3)) / 9
    return lambda series: lib.scan(step, (xp.zeros(6), xp.eye(6)), series)[1], (series,)


def stiff_ode(lib):
    """Robertson's reactions by backward Euler, with Newton's method in each of 1,000 steps."""
    xp = lib.xp

    def function(rates, sizes):
        def field(y):
            a, b, c = rates[0] * y[0], rates[1] * y[1] * y[2], rates[2] * y[1] ** 2
            return xp.stack([b - a, a - b - c, c])

        def step(old, h):
            def improve(state):
                y = state[0]
                change = xp.linalg.solve(
                    xp.eye(3) - h * lib.jacobian(field)(y), old + h * field(y) - y
                )
                return y + change, xp.max(xp.abs(change))

            y, _ = lib.while_loop(lambda state: state[1] > 1e-12, improve, (old, 1.0))
            return y, y

        return lib.scan(step, xp.asarray([1.0, 0.0, 0.0]), sizes)[1]

    return function, (np.array([0.04, 1e4, 3e7]), np.geomspace(1e-6, 10, 1000))


def recurrent_network(lib):
    """The gradient of a gated recurrent network with 24 units, over 500 steps."""
    xp, rng = lib.xp, np.random.default_rng(26)

    def loss(weights, series):
        gate, update, out = weights

        def step(h, x):
            both = xp.concat([h, x])
            z = lib.special.expit(gate @ both)
            h = (1 - z) * h + z * xp.tanh(update @ both)
            return h, out @ h

        return xp.mean((lib.scan(step, xp.zeros(24), series)[1][:-1] - series[1:]) ** 2)

    weights = *rng.normal(size=(2, 24, 28)) / 6, rng.normal(size=(4, 24)) / 5
    return lambda *args: lib.grad(loss)(args[:3], args[3]), (*weights, rng.normal(size=(500, 4)))


def mixture_em(lib):
    """Expectation-maximisation for five normal components and 4,000 points, until it settles."""
    xp, rng = lib.xp, np.random.default_rng(27)

    def function(x, means):
        def step(state):
            weights, means, variances, _, count = state
            logs = (
                xp.log(weights) - xp.log(variances) / 2 - (x[:, None] - means) ** 2 / variances / 2
            )
            shares = xp.exp(logs - lib.special.logsumexp(logs, axis=1, keepdims=True))
            sizes = xp.sum(shares, axis=0)
            new = x @ shares / sizes
            variances = xp.sum(shares * (x[:, None] - new) ** 2, axis=0) / sizes
            return sizes / len(x), new, variances, xp.max(xp.abs(new - means)), count + 1

        start = xp.ones(5) / 5, means, xp.ones(5), 1.0, 0
        return lib.while_loop(lambda s: (s[3] > 1e-6) & (s[4] < 100), step, start)[:3]

    return function, (rng.normal(3 * rng.integers(5, size=4000)), np.linspace(1, 11, 5))


def option_greeks(lib):
    """The price of an Asian option under Heston's model, and its gradient: 2,000 paths of 100."""
    xp, rng = lib.xp, np.random.default_rng(28)

    def price(theta, noise):
        def step(state, z):
            s, v = state
            root = xp.sqrt(xp.maximum(v, 1e-6) / 100)
            s = s * xp.exp(-v / 200 + root * z[0])
            return (s, v + theta[0] * (theta[1] - v) / 100 + theta[2] * root * (z[1] - z[0]) / 2), s

        paths = lib.scan(step, (xp.ones(2000) * theta[3], xp.ones(2000) * theta[1]), noise)[1]
        return xp.mean(xp.maximum(xp.mean(paths, axis=0) - 1, 0))

    return lib.value_and_grad(price), (np.array([2, 0.04, 0.2, 1]), rng.normal(size=(100, 2, 2000)))


def batched_roots(lib):
    """Implied volatilities of 20,000 options, each by its own Newton iteration."""
    xp, rng = lib.xp, np.random.default_rng(29)

    def price(volatility, strike):
        d = -xp.log(strike) / volatility + volatility / 2
        return lib.special.ndtr(d) - strike * lib.special.ndtr(d - volatility)

    def implied(strike, true):
        target = price(true, strike)

        def improve(state):
            value, slope = lib.value_and_grad(price)(state[0], strike)
            return state[0] - (value - target) / slope, xp.abs(value - target)

        return lib.while_loop(lambda state: state[1] > 1e-12, improve, (0.5, 1.0))[0]

    return lib.vmap(implied), (rng.uniform(0.8, 1.25, 20_000), rng.uniform(0.15, 0.6, 20_000))


def sinkhorn(lib):
    """The gradient of 50 Sinkhorn iterations between two clouds of 100 points."""
    xp, logsumexp, rng = lib.xp, lib.special.logsumexp, np.random.default_rng(30)

    def distance(x, y):
        cost = xp.sum((x[:, None] - y) ** 2, axis=-1) / 0.5

        def step(g, _):
            f = -logsumexp(g - cost, axis=1)
            return -logsumexp(f[:, None] - cost, axis=0), xp.mean(f)

        g, means = lib.scan(step, xp.zeros(len(y)), None, length=50)
        return xp.mean(g) + means[-1]

    return lib.value_and_grad(distance), tuple(rng.normal(size=(2, 100, 2)))


MODELS = {
    model.__name__: model
    for model in (
        langevin,
        slice_sampler,
        particle_filter,
        extended_kalman,
        stiff_ode,
        recurrent_network,
        mixture_em,
        option_greeks,
        batched_roots,
        sinkhorn,
    )
}

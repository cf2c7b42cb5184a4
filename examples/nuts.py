"""Sample a hierarchical regression with the No-U-Turn sampler, written in plain NumPy.

Each group has its own intercept. Warm-up adapts the step size by dual averaging, and the scale of
each parameter from its variance. One `jit` compiles a whole chain, random draws included.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import lazyarr as xp

GROUPS, ROWS, DEEPEST = 30, 600, 10
TRUTH = {"mean": 1.0, "slope": -0.5, "log spread": np.log(0.7), "log noise": np.log(0.4)}


def simulate(rng):
    mean, slope, log_spread, log_noise = TRUTH.values()
    group, x = rng.integers(GROUPS, size=ROWS), rng.normal(size=ROWS)
    intercepts = rng.normal(mean, np.exp(log_spread), GROUPS)
    return group, x, rng.normal(intercepts[group] + slope * x, np.exp(log_noise))


def energy(q, group, x, y):
    """Minus the log posterior, with wide normal priors on the first four parameters."""
    mean, slope, log_spread, log_noise, intercepts = q[0], q[1], q[2], q[3], q[4:]
    spread = np.sum((intercepts - mean) ** 2) * np.exp(-2 * log_spread) / 2 + GROUPS * log_spread
    noise = np.sum((y - intercepts[group] - slope * x) ** 2) * np.exp(-2 * log_noise) / 2
    return np.sum(q[:4] ** 2) / 50 + spread + noise + ROWS * log_noise


def transition(q, size, scale, data, rng):
    """Return the next draw, and how likely the steps on the way were to be accepted."""
    potential, slope = xp.value_and_grad(energy)(q, *data)
    p = rng.standard_normal(len(q))
    level, total, weight, accepted, steps = potential + p @ p / 2, p.copy(), 0.0, 0.0, 0
    ends = np.stack([np.stack([q, p, slope])] * 2)
    firsts, befores = np.zeros((2, DEEPEST, len(q)))
    for depth in range(DEEPEST):
        side = int(rng.random() < 0.5)
        step, (at, p, slope) = (2 * side - 1) * size * scale, ends[side].copy()
        offer, added, stop = q, -np.inf, False
        for leaf in range(1 << depth):
            p = p - step / 2 * slope
            at = at + step * p
            potential, slope = xp.value_and_grad(energy)(at, *data)
            p = p - step / 2 * slope
            gain = level - potential - p @ p / 2
            if not gain > -1000:
                gain, stop = -np.inf, True
            accepted, steps = accepted + np.exp(min(gain, 0.0)), steps + 1
            added = np.logaddexp(added, gain)
            if np.log(rng.random()) < gain - added:
                offer = at
            for k in range(depth):  # the subtrees of 2, 4, 8... leaves that start or end here
                if leaf % (2 << k) == 0:
                    firsts[k], befores[k] = p, total
                elif (leaf + 1) % (2 << k) == 0:
                    moved = total + p - befores[k]
                    stop = stop or firsts[k] @ moved <= 0 or p @ moved <= 0
            total = total + p
            if stop:
                break
        if stop:
            break
        if np.log(rng.random()) < added - weight:
            q = offer
        weight, ends[side] = np.logaddexp(weight, added), np.stack([at, p, slope])
        if ends[0, 1] @ total <= 0 or ends[1, 1] @ total <= 0:
            break
    return q, accepted / steps


@xp.jit(strict=True)
def chain(data, rng, warm_up=1000, draws=1000):
    q, scale = rng.uniform(-2, 2, 4 + GROUPS), np.ones(4 + GROUPS)
    path = np.empty((warm_up + draws, len(q)))
    log_size, centre, average, error, count = -3.0, -1.0, 0.0, 0.0, 0
    for i in range(warm_up + draws):
        q, accepted = transition(q, np.exp(log_size if i < warm_up else average), scale, data, rng)
        path[i] = q
        if i < warm_up:
            count += 1
            error += (0.8 - accepted - error) / (count + 10)
            log_size = centre - np.sqrt(count) * error / 0.05
            average += (log_size - average) * count**-0.75
        if i in (warm_up // 5, 2 * warm_up // 5, 4 * warm_up // 5):
            scale = np.std(path[i - warm_up // 8 : i], axis=0) + 1e-3
            centre, error, count = log_size + np.log(10), 0.0, 0
    return path[warm_up:]


def sample(draws=1000):
    data = simulate(np.random.default_rng(0))
    with ThreadPoolExecutor() as threads:  # compiled loops release the GIL
        streams = np.random.default_rng(1).spawn(4)
        return np.stack(list(threads.map(lambda rng: chain(data, rng, draws=draws), streams)))


def main(picture="posterior.png"):
    from matplotlib.figure import Figure

    chains, figure = sample(), Figure(figsize=(10, 2.5), layout="constrained")
    for k, ((name, truth), axes) in enumerate(zip(TRUTH.items(), figure.subplots(1, 4))):
        draws = chains[..., k]
        print(f"{name:10} {draws.mean():6.2f} +- {draws.std():.2f}, true: {truth:.2f}")
        assert abs(draws.mean() - truth) < 3 * draws.std()
        axes.hist(list(draws), 30, histtype="step")
        axes.axvline(truth, color="black")
        axes.set(title=name, yticks=[])
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])

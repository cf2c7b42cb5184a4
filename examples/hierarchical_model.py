"""Fit a regression in which each group has its own intercept and slope.

The groups' effects are drawn towards zero by priors of unknown scale. The inner solver finds the
effects for given scales. The outer one finds the scales by the Laplace approximation to the
marginal likelihood, whose gradient passes through the inner solution.
"""

import numpy as np

import lazyarr as xp
from lazyarr.optimize import minimize

GROUPS, ROWS = 20, 1500
TRUE_COEFFICIENTS = np.array([0.5, 0.4, -0.3])
TRUE_SCALES = np.array([0.6, 0.25])


def simulate(rng):
    group = rng.integers(0, GROUPS, ROWS)
    design = np.column_stack([np.ones(ROWS), rng.normal(size=(ROWS, 2))])
    intercepts, slopes = TRUE_SCALES[:, None] * rng.normal(size=(2, GROUPS))
    log_rate = design @ TRUE_COEFFICIENTS + intercepts[group] + slopes[group] * design[:, 1]
    return design, group, rng.poisson(np.exp(log_rate))


def negative_log_posterior(effects, log_scales, design, group, counts):
    intercepts, slopes = effects["intercepts"], effects["slopes"]
    log_rate = design @ effects["coefficients"] + intercepts[group] + slopes[group] * design[:, 1]
    squares = xp.stack([xp.sum(intercepts**2), xp.sum(slopes**2)])
    prior = xp.sum(squares * xp.exp(-2 * log_scales) / 2 + GROUPS * log_scales)
    return prior + xp.sum(xp.exp(log_rate) - counts * log_rate)


def fit_effects(log_scales, *data):
    start = {
        "coefficients": np.zeros(3),
        "intercepts": np.zeros(GROUPS),
        "slopes": np.zeros(GROUPS),
    }
    return minimize(
        negative_log_posterior, start, (log_scales, *data), method="Newton-CG", hess=True
    )


def negative_log_evidence(log_scales, *data):
    effects, _ = fit_effects(log_scales, *data)
    packed, shapes = xp.pack(*effects.values())

    def objective(vector):
        parts = dict(zip(effects, xp.unpack(vector, shapes)))
        return negative_log_posterior(parts, log_scales, *data)

    return objective(packed) + xp.linalg.slogdet(xp.hessian(objective)(packed))[1] / 2


def main():
    data = simulate(np.random.default_rng(0))
    log_scales, tuned = minimize(negative_log_evidence, np.zeros(2), data, method="L-BFGS-B")
    effects, fitted = fit_effects(log_scales, *data)
    if not (tuned and fitted):
        raise SystemExit("the fit did not converge")
    print("scales      ", np.exp(log_scales).round(2), "true:", TRUE_SCALES)
    print("coefficients", effects["coefficients"].round(2), "true:", TRUE_COEFFICIENTS)
    return np.exp(log_scales), effects


if __name__ == "__main__":
    main()

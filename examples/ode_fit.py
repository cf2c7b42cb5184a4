"""Fit the rates of a predator-prey model by differentiating an adaptive ODE solver.

The solver is plain NumPy with Python loops: Bogacki-Shampine steps, whose number depends on the
rates. The derivative is that of the steps that were taken.
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import lazyarr as xp

TRUE_RATES, START, TIMES = np.array([1.1, 0.4, 0.1, 0.4]), np.array([10.0, 5.0]), np.arange(1.0, 21)


def field(y, rates):
    prey, predators = y
    eaten = prey * predators
    return np.stack([rates[0] * prey - rates[1] * eaten, rates[2] * eaten - rates[3] * predators])


def solve(rates, tolerance=1e-9):
    t, y, wish, path = 0.0, START.copy(), 0.01, np.zeros((len(TIMES), 2))
    for i, until in enumerate(TIMES):
        while t < until - 1e-12:
            h = min(wish, until - t)
            a = field(y, rates)
            b = field(y + h / 2 * a, rates)
            c = field(y + 3 * h / 4 * b, rates)
            new = y + h * (2 * a + 3 * b + 4 * c) / 9
            error = h * (-5 * a + 6 * b + 8 * c - 9 * field(new, rates)) / 72
            ratio = xp.stop_gradient(np.max(np.abs(error) / (tolerance * (1 + np.abs(y)))))
            if ratio <= 1:
                t, y = t + h, new
            wish = h * min(max(0.9 * ratio ** (-1 / 3), 0.2), 5.0)
        path[i] = y
    return path


def misfit(log_rates, counts):
    return np.mean((np.log(solve(np.exp(log_rates))) - np.log(counts)) ** 2)


def by_scipy(rates):
    span, options = (0, TIMES[-1]), {"t_eval": TIMES, "rtol": 1e-11, "atol": 1e-11}
    return solve_ivp(lambda t, y: field(y, rates), span, START, **options).y.T


def main():
    counts = by_scipy(TRUE_RATES) * np.random.default_rng(0).lognormal(0, 0.05, (len(TIMES), 2))
    objective = xp.jit(xp.value_and_grad(misfit), strict=True)
    fit = minimize(objective, np.log([1.0, 0.35, 0.12, 0.45]), (counts,), "L-BFGS-B", jac=True)
    rates = np.exp(fit.x)
    difference = np.abs(xp.jit(solve)(rates) / by_scipy(rates) - 1).max()
    print("rates", rates.round(3), "true:", TRUE_RATES)
    print(f"the path is within {difference:.0e} of solve_ivp's")
    assert difference < 1e-5 and np.allclose(rates, TRUE_RATES, 0.05)


if __name__ == "__main__":
    main()

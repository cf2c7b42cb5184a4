"""Synchronisation of Kuramoto oscillators on a random network, integrated by SciPy."""

import numpy as np
from scipy.integrate import solve_ivp

HOT = "kuramoto"


def kuramoto(t, theta, omega, adjacency, coupling):
    differences = theta[np.newaxis, :] - theta[:, np.newaxis]
    return omega + coupling * np.sum(adjacency * np.sin(differences), axis=1) / adjacency.sum(axis=1)


def main():
    rng = np.random.default_rng(21)
    n = 220
    adjacency = np.triu(rng.random((n, n)) < 0.2, 1).astype(float)
    adjacency += adjacency.T
    omega = rng.normal(0, 0.5, n)
    theta0 = rng.uniform(0, 2 * np.pi, n)
    orders = []
    for coupling in np.linspace(0.3, 2.4, 8):
        solution = solve_ivp(kuramoto, (0, 15), theta0, args=(omega, adjacency, coupling), max_step=0.4, rtol=1e-6)
        orders.append(abs(np.exp(1j * solution.y[:, -1]).mean()))
        print(f"K = {coupling:.2f}: order parameter {orders[-1]:.4f}")
    return np.array(orders)


if __name__ == "__main__":
    main()

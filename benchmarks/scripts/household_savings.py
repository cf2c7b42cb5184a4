# The income fluctuation problem, by value function iteration on a grid, then a simulated panel.
import numpy as np

beta, r, gamma = 0.96, 0.02, 2.0
assets = np.linspace(0, 20, 400)
income = np.exp(np.linspace(-0.6, 0.6, 7))
P = np.exp(-3.0 * np.abs(np.subtract.outer(np.arange(7), np.arange(7))))
P /= P.sum(axis=1, keepdims=True)

V = np.zeros((len(income), len(assets)))
distance, iteration = 1.0, 0
while distance > 1e-4:
    c = income[:, None, None] + (1 + r) * assets[None, :, None] - assets[None, None, :]
    utility = np.where(c > 0, np.maximum(c, 1e-10) ** (1 - gamma) / (1 - gamma), -1e10)
    candidates = utility + beta * (P @ V)[:, None, :]
    V_new = candidates.max(axis=2)
    distance = np.max(np.abs(V_new - V))
    V = V_new
    iteration += 1
    if iteration % 50 == 0:
        print(f"iteration {iteration}: distance {distance:.3e}")
policy = candidates.argmax(axis=2)

rng = np.random.default_rng(0)
state, wealth = np.full(2000, 3), np.zeros(2000, dtype=int)
cumulative = P.cumsum(axis=1)
for year in range(300):
    wealth = policy[state, wealth]
    state = np.minimum((rng.random(2000)[:, None] > cumulative[state]).sum(axis=1), 6)

print(f"converged after {iteration} iterations; mean assets {assets[wealth].mean():.4f}")
print(f"share at the borrowing limit {np.mean(wealth == 0):.4f}")

"""Sizes of outbreaks in a stochastic SEIR model, by Gillespie's direct method."""

import math

import numpy as np

HOT = "outbreak"


def outbreak(rng, population, beta, sigma=0.5, gamma=0.25):
    S, E, I, R = population - 5, 0, 5, 0
    t, peak = 0.0, I
    while E + I > 0:
        infection = beta * S * I / population
        onset = sigma * E
        total = infection + onset + gamma * I
        t += -math.log(1.0 - rng.random()) / total
        u = rng.random() * total
        if u < infection:
            S -= 1
            E += 1
        elif u < infection + onset:
            E -= 1
            I += 1
            peak = max(peak, I)
        else:
            I -= 1
            R += 1
    return R, peak, t


def main():
    rng = np.random.default_rng(2020)
    table = []
    for R0 in (1.2, 1.6, 2.0, 3.0):
        runs = np.array([outbreak(rng, 3000, R0 * 0.25) for _ in range(60)])
        major = runs[runs[:, 0] > 150]
        table.append(major.mean(axis=0))
        print(f"R0 = {R0}: {len(major)} major outbreaks, final size {table[-1][0]:.1f}, peak {table[-1][1]:.1f}")
    return np.array(table)


if __name__ == "__main__":
    main()

"""Calibration of a bucket model of rainfall and runoff, by random search on the Nash-Sutcliffe score."""

import numpy as np

HOT = "simulate"
BOUNDS = {"capacity": (50, 400), "shape": (1, 5), "melt": (1, 6), "fast": (0.1, 0.6), "slow": (0.005, 0.08)}


def simulate(p, rain, temperature, evaporation):
    snow, soil, upper, lower = 0.0, p["capacity"] / 2, 0.0, 10.0
    flow = np.zeros(len(rain))
    for day, (P, T) in enumerate(zip(rain, temperature)):
        if T < 0:
            snow += P
            water = 0.0
        else:
            melt = min(snow, p["melt"] * T)
            snow -= melt
            water = P + melt
        recharge = water * (soil / p["capacity"]) ** p["shape"]
        soil += water - recharge
        soil -= evaporation[day] * min(soil / p["capacity"], 1.0)
        upper += recharge
        percolation = min(upper, 1.5)
        upper -= percolation
        lower += percolation
        flow[day] = p["fast"] * upper + p["slow"] * lower
        upper *= 1 - p["fast"]
        lower *= 1 - p["slow"]
    return flow


def main():
    rng = np.random.default_rng(12)
    season = np.sin(2 * np.pi * np.arange(3650) / 365)
    rain = rng.gamma(0.4, 7, 3650)
    temperature = 6 + 11 * season + rng.normal(0, 3, 3650)
    evaporation = np.clip(1.5 + 1.5 * season, 0, None)
    truth = {"capacity": 220.0, "shape": 2.5, "melt": 3.0, "fast": 0.3, "slow": 0.03}
    observed = simulate(truth, rain, temperature, evaporation) * rng.lognormal(0, 0.1, 3650)

    best, best_score = None, -np.inf
    for trial in range(250):
        p = {name: rng.uniform(*limits) for name, limits in BOUNDS.items()}
        flow = simulate(p, rain, temperature, evaporation)
        score = 1 - np.sum((flow - observed)[365:] ** 2) / np.sum((observed[365:] - observed[365:].mean()) ** 2)
        if score > best_score:
            best, best_score = p, score
            print(f"trial {trial}: NSE {score:.4f}")
    return np.array(list(best.values())), best_score


if __name__ == "__main__":
    main()

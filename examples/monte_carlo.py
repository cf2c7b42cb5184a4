"""Price a European call by Monte Carlo, and get its Greeks by differentiating the simulation."""

import math
from statistics import NormalDist

import lazyarr as np

STRIKE, RATE, YEARS = 105.0, 0.03, 1.0
PATHS, BATCHES = 1_000_000, 10


def simulated_price(spot, volatility, key):
    drift = (RATE - volatility**2 / 2) * YEARS
    final = spot * np.exp(drift + volatility * math.sqrt(YEARS) * key.normal(PATHS))
    return math.exp(-RATE * YEARS) * np.maximum(final - STRIKE, 0).mean()


@np.jit
def simulate(spot, volatility, key):
    """Return the price, delta and vega from one batch of paths."""
    price, greeks = np.value_and_grad(simulated_price, argnums=(0, 1))(spot, volatility, key)
    return np.array([price, *greeks])


def black_scholes(spot, volatility):
    """Return the exact price, delta and vega."""
    normal, spread = NormalDist(), volatility * math.sqrt(YEARS)
    d = (math.log(spot / STRIKE) + RATE * YEARS) / spread + spread / 2
    price = spot * normal.cdf(d) - STRIKE * math.exp(-RATE * YEARS) * normal.cdf(d - spread)
    return price, normal.cdf(d), spot * normal.pdf(d) * math.sqrt(YEARS)


def main():
    spot, volatility = 100.0, 0.2
    # Each batch gets its own key, and all of them run the same compiled code.
    keys = np.random.key(2024).split(BATCHES)
    batches = np.stack([simulate(spot, volatility, key) for key in keys])
    means, errors = batches.mean(axis=0), batches.std(axis=0, ddof=1) / math.sqrt(BATCHES)
    rows = zip(("price", "delta", "vega"), means, errors, black_scholes(spot, volatility))
    for name, mean, error, exact in rows:
        print(f"{name:5} {mean:8.4f} +- {error:.4f}   Black-Scholes {exact:8.4f}")


if __name__ == "__main__":
    main()

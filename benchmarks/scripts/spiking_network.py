"""Firing rates of Hodgkin-Huxley neurons that are coupled through their mean synaptic output."""

import numpy as np

HOT = "Population.advance"


class Population:
    g_na, g_k, g_leak = 120.0, 36.0, 0.3
    e_na, e_k, e_leak = 50.0, -77.0, -54.4

    def __init__(self, size, seed=1):
        rng = np.random.default_rng(seed)
        self.drive = rng.uniform(4, 14, size)
        self.v = rng.normal(-65, 2, size)
        self.m, self.h, self.n = np.full(size, 0.05), np.full(size, 0.6), np.full(size, 0.32)
        self.s = np.zeros(size)
        self.spikes = np.zeros(size, dtype=int)

    def advance(self, dt):
        v = self.v
        self.m += dt * (0.1 * (v + 40) / (1 - np.exp(-(v + 40) / 10)) * (1 - self.m) - 4 * np.exp(-(v + 65) / 18) * self.m)
        self.h += dt * (0.07 * np.exp(-(v + 65) / 20) * (1 - self.h) - self.h / (1 + np.exp(-(v + 35) / 10)))
        self.n += dt * (0.01 * (v + 55) / (1 - np.exp(-(v + 55) / 10)) * (1 - self.n) - 0.125 * np.exp(-(v + 65) / 80) * self.n)
        current = (self.g_na * self.m**3 * self.h * (v - self.e_na) + self.g_k * self.n**4 * (v - self.e_k)
                   + self.g_leak * (v - self.e_leak) + 0.05 * self.s.mean() * v)
        self.v = v + dt * (self.drive - current)
        fired = (v < 0) & (self.v >= 0)
        self.spikes += fired
        self.s *= 1 - dt / 5.0
        self.s[fired] += 1.0


def main():
    neurons, dt, duration = Population(1000), 0.01, 100.0
    field = []
    for step in range(int(duration / dt)):
        neurons.advance(dt)
        if step % 10 == 0:
            field.append(neurons.v.mean())
    rates = neurons.spikes / duration * 1000
    print(f"mean rate {rates.mean():.2f} Hz, silent {np.sum(rates == 0)}, field sd {np.std(field):.3f} mV")
    return rates, np.array(field)


if __name__ == "__main__":
    main()

"""Calls on arrays whose length is new each time, against NumPy, with all compiling included."""

import argparse
import time

import numpy as np

import lazyarr

CALLS, LENGTH = 1000, 160_000


def distance(x, y):
    return np.sqrt((x - 0.5) ** 2 + (y - 0.5) ** 2).sum()


def standardised(x, y):
    return (x - x.mean()) / x.std() * y


def log_likelihood(x, y):
    return np.sum(y * x - np.log1p(np.exp(x))) / len(x)


def roughness(x, y):
    return np.mean(np.diff(x) ** 2 * y[1:] + (x[1:] + x[:-1]) * y[:-1])


def selected_mean(x, y):
    return np.mean(np.exp(x[y > 0.5]))


def damped(x, y):
    x[1:-1] = 0.5 * x[1:-1] + 0.25 * (y[2:] + y[:-2])


CASES = [distance, standardised, log_likelihood, roughness, selected_mean, damped]


def seconds(function):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, LENGTH + CALLS))
    lengths = (LENGTH + rng.permutation(CALLS)).tolist()
    start = time.perf_counter()
    for n in lengths:
        function(x[:n], y[:n])
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="functions to run, or all")
    names = parser.parse_args().names
    print("| Function | NumPy, ms | jit, ms | Over NumPy |\n|---|---|---|---|")
    for case in CASES:
        if not names or case.__name__ in names:
            plain, compiled = seconds(case), seconds(lazyarr.jit(case))
            cells = f"{plain * 1e3:.0f} | {compiled * 1e3:.0f} | {plain / compiled:.1f}"
            print(f"| {case.__name__} | {cells} |")


if __name__ == "__main__":
    main()

"""Sorts, transforms, products and draws in compiled loops, over plain NumPy."""

import functools
import time

import numpy as np

import lazyarr as xp
from benchmarks.scripts.spectral_vorticity import Solver


def each_row(order):
    def total(rows):
        result = 0.0
        for row in rows:
            result += order(row)[3]
        return result

    return total


def drawing(draw):
    def total(rng):
        result = 0.0
        for _ in range(50):
            result += draw(rng)[-1]
        return result

    return total


def split_step(psi, kinetic):
    for _ in range(100):
        psi = np.fft.ifft(np.fft.fft(psi) * kinetic)
        psi = psi * np.exp(1j * (psi.real**2 + psi.imag**2))
    return psi


def cases():
    rng, legacy = np.random.default_rng(0), np.random.RandomState(0)
    for n in (50, 200, 1000):
        for order in (np.sort, np.argsort, functools.partial(np.partition, kth=20)):
            name = getattr(order, "__name__", "partition")
            yield f"{name} of {n}", each_row(order), rng.random((500, n))
    yield "spectral step, 128 by 128", lambda solver: solver.step(), Solver()
    yield "split step, 1,024", split_step, *np.exp(1j * rng.random((2, 1024)))
    yield "product, 1,000", np.matmul, *rng.random((2, 1000, 1000))
    yield "complex product, 200", np.matmul, *rng.random((2, 200, 200)) * 1j
    for name, generator in (("Generator", rng), ("RandomState", legacy)):
        yield f"{name}.random", drawing(lambda rng: rng.random(10_000)), generator
        yield f"{name}.normal", drawing(lambda rng: rng.normal(size=10_000)), generator
    yield "RandomState.randint", drawing(lambda rng: rng.randint(20, size=10_000)), legacy


def best_time(function, arguments):
    times = []
    for _ in range(7):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    print(f"{'':28}{'NumPy ms':>10}{'jit ms':>10}{'speed':>8}")
    for name, function, *arguments in cases():
        plain, ours = (best_time(f, arguments) for f in (function, xp.jit(function, strict=True)))
        print(f"{name:28}{1e3 * plain:10.3f}{1e3 * ours:10.3f}{plain / ours:8.2f}", flush=True)


if __name__ == "__main__":
    main()

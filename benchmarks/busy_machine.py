"""Speed beside busy processes, over the speed of one thread beside them.

Each case runs in processes of its own, since BLAS reads its settings as it loads.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import numpy as np

import lazyarr as xp


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4


def kernels_in_a_loop(compiled=xp.jit(diffuse), u=np.ones((400, 400))):  # noqa: B008
    compiled(u, 100)


def separate_calls(squash=xp.jit(lambda x: np.tanh(x) + 1), x=np.ones((300, 300))):  # noqa: B008
    for _ in range(50):
        squash(x)


def between_plain_products(squash=xp.jit(lambda x: np.tanh(x) / 256)):  # noqa: B008
    x = np.ones((256, 256))
    for _ in range(5):
        x = squash(x @ x)


def compiled_products(square=xp.jit(lambda z: z @ z), z=np.ones((128, 128), complex)):  # noqa: B008
    for _ in range(10):
        square(z)


CASES = [kernels_in_a_loop, separate_calls, between_plain_products, compiled_products]


def calls_a_second(case):
    case()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < 1:
        case()
        count += 1
    return count / elapsed


def in_a_process(position, **variables):
    command = [sys.executable, "-m", __spec__.name, "--case", str(position)]
    return float(subprocess.check_output(command, env=os.environ | variables))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", type=int, default=1, help="how many busy processes to start")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--case", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case is not None:
        print(calls_a_second(CASES[options.case]))
        return
    spin = [sys.executable, "-c", "while True: pass"]
    busy = [subprocess.Popen(spin) for _ in range(options.busy)]
    try:
        for position, case in enumerate(CASES):
            ratios = [
                in_a_process(position)
                / in_a_process(position, LAZYARR_THREADS="1", OPENBLAS_NUM_THREADS="1")
                for _ in range(options.rounds)
            ]
            print(f"{case.__name__:24}{statistics.median(ratios):5.2f}", flush=True)
    finally:
        for process in busy:
            process.kill()


if __name__ == "__main__":
    main()

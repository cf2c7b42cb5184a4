"""Time the same source on plain `dask.array` and under `lazyarr.jit`, on one local cluster.

    python -m benchmarks.dask_race

The inputs are in the workers' memory beforehand. A timing covers building the graph and running
it, until the result is in the workers' memory too. The first run, which compiles, is shown apart.
"""

import argparse
import functools
import os
import statistics
import time

import array_api_compat.dask.array as plain
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import lazyarr
from benchmarks.workloads import black_scholes, jacobi, standardize_columns


def summed_black_scholes(xp, spot, strike, years):
    call, put = black_scholes(xp, spot, strike, years)
    return xp.sum(call + put)


def races(elements, chunks):
    """Yield each function, with inputs of about `elements` numbers in `chunks` blocks of rows."""
    rng = da.random.default_rng(0)

    def uniform(rows, *columns):
        return rng.uniform(1, 30, (rows, *columns), chunks=(-(-rows // chunks), *columns))

    side = round((elements / 2) ** 0.5)
    yield summed_black_scholes, [uniform(elements) for _ in range(3)]
    yield standardize_columns, [uniform(elements // 50, 50)]
    yield jacobi, [uniform(side, side)]


def timed(function, inputs):
    """Return the seconds that `function` took, and its result, held by the workers."""
    start = time.perf_counter()
    result = function(*inputs).persist()
    wait(result)
    return time.perf_counter() - start, result


def measure(client, function, inputs, repeats):
    """Return the first time, the median of the next `repeats`, and the answer."""
    times = []
    for _ in range(1 + repeats):
        seconds, result = timed(function, inputs)
        times.append(seconds)
        answer = result.compute()
        # Dask would reuse a result that it still holds.
        name = result.name
        del result
        while any(key[0] == name for key in client.who_has()):
            time.sleep(0.01)
    return times[0], statistics.median(times[1:]), answer


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=32_000_000, help="of black_scholes")
    parser.add_argument("--chunks", type=int, default=16)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", help="run the workloads whose names contain this")
    options = parser.parse_args()

    cluster = LocalCluster(
        n_workers=options.workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        print("| Workload | Input | `dask.array` | lazyarr | Ratio | lazyarr's first run |")
        print("|---|---|---|---|---|---|")
        for function, inputs in races(options.rows, options.chunks):
            if options.only and options.only not in function.__name__:
                continue
            inputs = client.persist(inputs)
            wait(inputs)
            run = functools.partial(measure, client, inputs=inputs, repeats=options.repeats)
            _, theirs, expected = run(functools.partial(function, plain))
            first, ours, answer = run(lazyarr.jit(functools.partial(function, lazyarr)))
            np.testing.assert_allclose(answer, expected, rtol=1e-9, atol=1e-9)
            print(
                f"| `{function.__name__}` | {' by '.join(f'{n:,}' for n in inputs[0].shape)} "
                f"| {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.1f} | {first:.2f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()

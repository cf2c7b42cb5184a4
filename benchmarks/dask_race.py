"""Time the same source on plain `dask.array` and under `lazyarr.jit`, on one local cluster.

    python -m benchmarks.dask_race

The inputs are in the workers' memory beforehand. A timing covers building the graph and running
it, until the result is in the workers' memory too. The first run, which compiles, is shown apart.
An entry repeats only while it fits the time limit, and a run that reaches the limit is stopped.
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


def timed(client, function, inputs, limit):
    """Return the seconds that `function` took and its answer, or raise after `limit` seconds."""
    start = time.perf_counter()
    result = function(*inputs).persist()
    try:
        wait(result, timeout=max(limit - (time.perf_counter() - start), 0.01))
        return time.perf_counter() - start, result.compute()
    finally:
        # Dask would reuse a result that it still holds, and go on with one that is late.
        name = result.name
        client.cancel(result)
        while any(key[0] == name for key in client.who_has()) or any(client.processing().values()):
            time.sleep(0.01)


def measure(client, function, inputs, repeats, limit):
    """Return the times of a first run and up to `repeats` more that fit `limit`, and the answer."""
    times = []
    while not times or (len(times) <= repeats and sum(times) + times[-1] < limit):
        seconds, answer = timed(client, function, inputs, limit)
        times.append(seconds)
    return times, answer


def typical(times):
    """Return the median of the runs after the first, or the first if it is alone."""
    return statistics.median(times[1:] or times)


def cell(times):
    return f"{typical(times):.2f} s ({f'median of {len(times) - 1}' if times[1:] else 'one run'})"


def race(run, function, inputs, limit):
    """Return the timing columns of one row, once the answer has been checked."""
    ours, answer = run(lazyarr.jit(functools.partial(function, lazyarr)), inputs)
    try:
        theirs, expected = run(functools.partial(function, plain), inputs)
        rival, ratio = cell(theirs), f"{typical(theirs) / typical(ours):.1f}"
    except TimeoutError:
        expected = function(np, *(x.compute() for x in inputs))
        rival, ratio = f"stopped at {limit:g} s", f"over {limit // typical(ours):.0f}"
    np.testing.assert_allclose(answer, expected, rtol=1e-9, atol=1e-9)
    return f"{rival} | {cell(ours)} | {ratio} | {ours[0]:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=32_000_000, help="of black_scholes")
    parser.add_argument("--chunks", type=int, default=16)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each table entry")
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
        run = functools.partial(measure, client, repeats=options.repeats, limit=options.limit)
        print("| Workload | Input | `dask.array` | lazyarr | Ratio | lazyarr's first run |")
        print("|---|---|---|---|---|---|")
        for function, inputs in races(options.rows, options.chunks):
            if options.only and options.only not in function.__name__:
                continue
            inputs = client.persist(inputs)
            wait(inputs)
            size = " by ".join(f"{n:,}" for n in inputs[0].shape)
            columns = race(run, function, inputs, options.limit)
            print(f"| `{function.__name__}` | {size} | {columns} |", flush=True)


if __name__ == "__main__":
    main()

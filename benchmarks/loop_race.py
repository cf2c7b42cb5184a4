"""Race Python loops under `lazyarr.jit` and `numba.njit`, each entry in a fresh process."""

import argparse
import copy
import importlib
import json
import statistics
import sys
import time

import numpy as np

from benchmarks.measure import imported_lazyarr, wrong_share
from benchmarks.race import figures_of
from benchmarks.report import number


def decorated(function, peer):
    if peer == "lazyarr":
        return imported_lazyarr().jit(function, strict=True)
    if peer == "numpy":
        return function
    import numba

    numba.njit(lambda x: x + 1)(np.ones(1))  # its first compilation imports much more of it
    return numba.njit(function)


def timed(function, inputs):
    """Return the time of one call on copies of `inputs`, and all that it gives or writes."""
    inputs = copy.deepcopy(inputs)
    start = time.perf_counter()
    result = function(*inputs)
    taken = time.perf_counter() - start
    results = result if isinstance(result, tuple) else () if result is None else (result,)
    return taken, (*results, *(x for x in inputs if isinstance(x, np.ndarray)))


def entry(programs, name, peer):
    function, make_inputs = programs[name]
    compiled, inputs = decorated(function, peer), make_inputs(np.random.default_rng(0), 10)
    try:
        first, _ = timed(compiled, inputs)
    except Exception:
        if peer != "numba":
            raise
        return None
    samples, end = [], time.perf_counter() + 0.4
    while len(samples) < (1 if peer == "numpy" else 3) or time.perf_counter() < end:
        samples.append(timed(compiled, inputs)[0])
    if peer == "lazyarr":
        small = make_inputs(np.random.default_rng(0), 1)
        assert not wrong_share(timed(compiled, small)[1], timed(function, small)[1]), name
    return {"first": first, "warm": statistics.median(samples)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--set", default="loop_programs", help="or slice_kernels")
    parser.add_argument("--entry", help=argparse.SUPPRESS)
    options = parser.parse_args()
    programs = importlib.import_module(f"benchmarks.{options.set}").PROGRAMS
    if options.entry:
        json.dump(entry(programs, *options.names, options.entry), sys.stdout)
        return
    # Plain Python would take minutes on loops of scalars.
    peers = ["numba", "numpy"] if options.set == "slice_kernels" else ["numba"]
    over = " | ".join(f"Over {peer}" for peer in peers)
    print(f"| Program | Warm, ms | {over} | First call, s | Of numba's |")
    print("|---" * (4 + len(peers)) + "|")
    speeds, waits = [], []
    for name in options.names or programs:
        ours, *theirs = (
            figures_of(__spec__.name, name, "--set", options.set, "--entry", peer)
            for peer in ("lazyarr", *peers)
        )
        ratios = [figures and figures["warm"] / ours["warm"] for figures in theirs]
        wait = theirs[0] and ours["first"] / theirs[0]["first"]
        speeds.append(min(filter(None, ratios)))
        waits += filter(None, [wait])
        row = 1e3 * ours["warm"], *ratios, ours["first"], wait
        print(f"| {name} | {' | '.join(number(x) if x else 'refused' for x in row)} |", flush=True)
    speed, wait = map(statistics.geometric_mean, (speeds, waits))
    print(f"\nGeometric means: {speed:.2g} of the best speed, {wait:.2g} of numba's wait")


if __name__ == "__main__":
    main()

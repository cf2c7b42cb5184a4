"""Race the value and gradient of each model in `posteriors.py` against JAX, in fresh processes.

With `--ode`, race the model that solves an ODE against diffrax at several tolerances, and give
each gradient's error beside its time.
"""

import argparse
import functools
import json
import statistics
import sys

import numpy as np

from benchmarks import posteriors
from benchmarks.measure import imported_lazyarr, seconds, warm_seconds
from benchmarks.race import figures_of
from benchmarks.report import number

ODE = "lynx_and_hares"


def on_lazyarr(name, arguments, **options):
    xp, model = imported_lazyarr(), functools.partial(getattr(posteriors, name), **options)
    compiled = xp.jit(xp.value_and_grad(model), strict=True)
    return lambda: compiled(*arguments)


def on_jax(name, arguments, **options):
    import jax

    from benchmarks import posteriors_in_jax

    model = functools.partial(getattr(posteriors_in_jax, name), **options)
    compiled = jax.jit(jax.value_and_grad(model))
    arguments = jax.block_until_ready(jax.device_put(arguments))
    return lambda: jax.block_until_ready(compiled(*arguments))


PEERS = {"lazyarr": on_lazyarr, "jax": on_jax}


def entry(peer, name, tolerance=None):
    options = {} if tolerance is None else {"tolerance": float(tolerance)}
    call = PEERS[peer](name, posteriors.arguments(getattr(posteriors, name)), **options)
    figures = {"first": seconds(call), "warm": warm_seconds(call)}
    return figures | {"answer": np.append(*call()).tolist()}


def measured(*arguments):
    return figures_of(__spec__.name, "--entry", *arguments)


def race(names):
    print("| Model | Warm, µs | Over JAX | First call, s | Of JAX's |\n|---|---|---|---|---|")
    speeds, waits = [], []
    for name in names:
        ours, theirs = (measured(peer, name) for peer in PEERS)
        tolerance = 1e-3 if name == ODE else 1e-8
        np.testing.assert_allclose(ours["answer"], theirs["answer"], tolerance, 1e-9, err_msg=name)
        speeds.append(theirs["warm"] / ours["warm"])
        waits.append(ours["first"] / theirs["first"])
        row = 1e6 * ours["warm"], speeds[-1], ours["first"], waits[-1]
        print(f"| {name} | {' | '.join(map(number, row))} |", flush=True)
    speed, wait = map(statistics.geometric_mean, (speeds, waits))
    print(f"| Geometric mean | | {speed:.2g} | | {wait:.2g} |")


def race_ode():
    print("| Tolerance | Library | Error | Warm, µs | First call, s |\n|---|---|---|---|---|")
    exact = np.array(measured("jax", ODE, "1e-13")["answer"][1:])
    for tolerance in ("1e-4", "1e-6", "1e-8"):
        for peer in PEERS:
            found = measured(peer, ODE, tolerance)
            error = np.linalg.norm(found["answer"][1:] - exact) / np.linalg.norm(exact)
            times = " | ".join(map(number, (1e6 * found["warm"], found["first"])))
            print(f"| {tolerance} | {peer} | {error:.1e} | {times} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--ode", action="store_true", help="race against diffrax")
    parser.add_argument("--entry", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.entry:
        json.dump(entry(options.entry, *options.names), sys.stdout)
    elif options.ode:
        race_ode()
    else:
        race(options.names or [model.__name__ for model in posteriors.POSTERIORS])


if __name__ == "__main__":
    main()

"""Race the modelling jobs under `lazyarr.jit` and `jax.jit`, each entry in a fresh process."""

import argparse
import json
import statistics
import sys
from types import SimpleNamespace

import numpy as np
import optree

from benchmarks import further_models, models
from benchmarks.measure import imported_lazyarr, seconds, warm_seconds
from benchmarks.race import figures_of
from benchmarks.report import number

MODELS = models.MODELS | further_models.MODELS
_TRANSFORMS = ("grad", "value_and_grad", "jacobian", "hessian", "vmap")
_CONTROL = ("scan", "while_loop", "cond")


def library(xp, special, transforms, control):
    functions = {name: getattr(transforms, name) for name in _TRANSFORMS}
    functions |= {name: getattr(control, name) for name in _CONTROL}
    return SimpleNamespace(xp=xp, special=special, **functions)


def on_lazyarr(model):
    xp = imported_lazyarr()
    function, arguments = model(library(xp, xp.special, xp, xp))
    compiled = xp.jit(function)
    return lambda: compiled(*arguments)


def on_jax(model):
    import jax
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)
    function, arguments = model(library(jax.numpy, jax.scipy.special, jax, jax.lax))
    compiled, arguments = jax.jit(function), jax.block_until_ready(jax.device_put(arguments))
    return lambda: jax.block_until_ready(compiled(*arguments))


def entry(name, peer):
    call = {"lazyarr": on_lazyarr, "jax": on_jax}[peer](MODELS[name])
    figures = {"first": seconds(call), "warm": warm_seconds(call)}
    leaves = [np.asarray(leaf, float).ravel() for leaf in optree.tree_leaves(call())]
    return figures | {
        "answer": np.concatenate(leaves)[:: 1 + sum(map(len, leaves)) // 999].tolist()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--further", action="store_true", help="race those of further_models.py")
    parser.add_argument("--entry", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.entry:
        json.dump(entry(*options.names, options.entry), sys.stdout)
        return
    print("| Model | Warm, ms | Over JAX | First call, s | Of JAX's |\n|---|---|---|---|---|")
    speeds, waits = [], []
    for name in options.names or (further_models if options.further else models).MODELS:
        ours, theirs = (
            figures_of(__spec__.name, name, "--entry", peer) for peer in ("lazyarr", "jax")
        )
        np.testing.assert_allclose(ours["answer"], theirs["answer"], 1e-6, 1e-8, err_msg=name)
        speeds.append(theirs["warm"] / ours["warm"])
        waits.append(ours["first"] / theirs["first"])
        row = 1e3 * ours["warm"], speeds[-1], ours["first"], waits[-1]
        print(f"| {name} | {' | '.join(map(number, row))} |", flush=True)
    speed, wait = map(statistics.geometric_mean, (speeds, waits))
    print(f"| Geometric mean | | {speed:.2g} | | {wait:.2g} |")


if __name__ == "__main__":
    main()

"""Race lazyarr and JAX on the gradients of a long model and of a long scan.

Each figure comes from a fresh process with an empty cache. Imports are outside the clock.
"""

import argparse
import functools
import json
import sys

import numpy as np

from benchmarks.measure import imported_lazyarr, seconds, warm_seconds, wrong_share
from benchmarks.race import in_fresh_process
from benchmarks.workloads import additive_model

ROWS, LEVELS, CLASSES = 5232, 8, 20
STEPS = 5000


def log_likelihood(xp, mu, observed):
    shifted = mu - xp.max(mu, axis=-1, keepdims=True)
    log_p = shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))
    return xp.sum(log_p[xp.arange(ROWS), observed])


def by_fancy_indices(xp, parameters, levels, observed):
    mu, size = xp.zeros((ROWS, CLASSES)), LEVELS * CLASSES
    for i in range(len(levels)):
        mu = mu + parameters[i * size : (i + 1) * size].reshape(LEVELS, CLASSES)[levels[i]]
    return log_likelihood(xp, mu, observed)


def by_one_gather(xp, parameters, levels, observed):
    blocks = parameters.reshape(-1, LEVELS, CLASSES)
    return log_likelihood(xp, blocks[xp.arange(len(levels))[:, None], levels].sum(0), observed)


def by_lists(xp, parameters, levels, observed):
    blocks = parameters.reshape(-1, LEVELS, CLASSES)
    return log_likelihood(xp, sum(x[level] for x, level in zip(blocks, levels)), observed)


SPELLINGS = {
    "": additive_model,
    "_fancy": by_fancy_indices,
    "_gather": by_one_gather,
    "_lists": by_lists,
}


def additive(terms, model, xp, transforms, rng):
    """Return the function to compile, its inputs, and a function that gives the right answer."""
    parameters = rng.standard_normal(terms * LEVELS * CLASSES)
    levels, observed = rng.integers(0, LEVELS, (terms, ROWS)), rng.integers(0, CLASSES, ROWS)

    def expected():
        blocks = parameters.reshape(terms, LEVELS, CLASSES)
        mu = sum(block[level] for block, level in zip(blocks, levels))
        odds = np.exp(mu - mu.max(axis=1, keepdims=True))
        surprise = np.eye(CLASSES)[observed] - odds / odds.sum(axis=1, keepdims=True)
        slope = np.ravel([np.eye(LEVELS)[level].T @ surprise for level in levels])
        return additive_model(np, parameters, levels, observed), slope

    given = list(levels) if model is by_lists else levels
    function = transforms.value_and_grad(lambda p: model(xp, p, given, observed))
    return function, [parameters], expected


def filtered_error(xp, scan, weights, series):
    def step(state, x):
        state = xp.tanh(weights[0] * state + weights[1] * x)
        return state, xp.sum((state - x) ** 2)

    return xp.sum(scan(step, xp.zeros(series.shape[1:]), series)[1])


def python_scan(step, carry, xs):
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.array(ys)


def recurrence(shape, differentiate, xp, transforms, rng):
    weights, series = rng.uniform(0.2, 0.8, (2, *shape)), rng.standard_normal((STEPS, *shape))
    reference = functools.partial(filtered_error, np, python_scan, series=series)

    def expected():
        if not differentiate:
            return reference(weights)
        # A tiny imaginary step gives a derivative to full precision.
        nudges = 1e-30j * np.eye(weights.size).reshape(-1, *weights.shape)
        slope = [1e30 * reference(weights + nudge).imag for nudge in nudges]
        return reference(weights), np.reshape(slope, weights.shape)

    function = functools.partial(filtered_error, xp, getattr(transforms, "lax", xp).scan)
    if differentiate:
        function = transforms.value_and_grad(function)
    return function, [weights, series], expected


CASES = {
    **{
        f"additive_{terms}{name}": functools.partial(additive, terms, model)
        for terms in (40, 142, 1420)
        for name, model in SPELLINGS.items()
    },
    "scan_scalar": functools.partial(recurrence, (), False),
    "scan_scalar_gradient": functools.partial(recurrence, (), True),
    "scan_vector": functools.partial(recurrence, (16,), False),
    "scan_vector_gradient": functools.partial(recurrence, (16,), True),
}
TOO_SLOW_FOR_JAX = {f"additive_1420{name}" for name in SPELLINGS}


def measure(library, case):
    rng = np.random.default_rng(0)
    if library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        function, inputs, expected = CASES[case](jax.numpy, jax, rng)
        compiled, arrays = jax.jit(function), jax.block_until_ready(jax.device_put(inputs))

        def call():
            return jax.block_until_ready(compiled(*arrays))
    else:
        xp = imported_lazyarr()
        function, inputs, expected = CASES[case](xp, xp, rng)
        call = functools.partial(xp.jit(function), *inputs)
    figures = {"first": seconds(call), "warm": warm_seconds(call)}
    if wrong := wrong_share(call(), expected()):
        return {"error": f"{wrong:.2%} of the elements are wrong"}
    return figures


def cells(ours, theirs, key):
    times = [f"{1e3 * found[key]:.3f}" if key in found else "" for found in (ours, theirs)]
    return [*times, f"{theirs[key] / ours[key]:.2f}" if all(times) else ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)} (default: all)")
    parser.add_argument("--measure", choices=["lazyarr", "jax"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}: choose from {list(CASES)}")
    if options.measure:
        print(json.dumps(measure(options.measure, *options.cases)))
        return None

    run = functools.partial(in_fresh_process, "benchmarks.gradients", "--measure")
    print("| Case | First result, ms | JAX | Speed-up | Warm, ms | JAX | Speed-up |")
    print("|---" + "|---:" * 6 + "|")
    errors = []
    for case in options.cases or CASES:
        ours, theirs = run("lazyarr", case), {} if case in TOO_SLOW_FOR_JAX else run("jax", case)
        row = [case, *cells(ours, theirs, "first"), *cells(ours, theirs, "warm")]
        print(f"| {' | '.join(row)} |", flush=True)
        for library, figures in (("lazyarr", ours), ("jax", theirs)):
            if "error" in figures:
                errors.append(f"{case} on {library}: {figures['error']}")
    return "\n".join(errors) or None


if __name__ == "__main__":
    sys.exit(main())

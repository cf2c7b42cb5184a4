"""What the gradient of a loop costs, over its function. Each gradient is checked by differences.

A program's loss is the sum of the squares of the floats that it returns or writes. The slope is
taken in all its float arrays, or if it has none, in its float numbers.
"""

import argparse
import functools
import statistics
import sys
import time

import numpy as np

from benchmarks import adjoint_kernels, loop_programs, slice_kernels
from benchmarks.measure import PeakMemory, imported_lazyarr

NO_SLOPE = {
    *("edit_distance", "escape_times", "viterbi", "components", "ising", "peaks"),
    *("all_shortest_paths", "matrix_chain", "sieve", "block_checksum", "shrinking_mandelbrot"),
    *("checksum", "best_load"),
}
"""Their inputs or their results are integers."""
PROGRAMS = {
    name: program
    for module in (adjoint_kernels, loop_programs, slice_kernels)
    for name, program in module.PROGRAMS.items()
    if name not in NO_SLOPE
}
MOST_TIMES_THE_FUNCTION = 10


def is_float_array(x):
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def squares(x):
    return np.sum(np.where(np.isnan(x), 0, x) ** 2)


def as_loss(function, inputs, name):
    """Return the loss of `function`, and the positions of the inputs to differentiate."""
    arrays = tuple(i for i, x in enumerate(inputs) if is_float_array(x))
    positions = arrays or tuple(i for i, x in enumerate(inputs) if isinstance(x, float))
    after = [x.copy() if i in arrays else x for i, x in enumerate(inputs)]
    result = imported_lazyarr().jit(function)(*after)
    written = [i for i in arrays if not np.array_equal(after[i], inputs[i], equal_nan=True)]
    is_tuple = isinstance(result, tuple)
    results = enumerate(result if is_tuple else [result])
    floats = [i for i, x in results if x is not None and np.asarray(x).dtype.kind == "f"]
    if not positions or not (written or floats):
        raise ValueError(f"{name} has no slope")

    def loss(*arguments):
        arguments = [x.copy() if i in written else x for i, x in enumerate(arguments)]
        result, total = function(*arguments), 0.0
        for i in written:
            total += squares(arguments[i])
        for i in floats:
            total += squares(result[i] if is_tuple else result)
        return total

    return loss, positions


def error_by_differences(loss, inputs, positions, slopes):
    """Return the least relative error of the slope in one random direction, over some steps."""
    rng = np.random.default_rng(1)
    is_single = any(np.asarray(inputs[i]).dtype == np.float32 for i in positions)
    moves = {i: rng.uniform(0.5, 1, np.shape(inputs[i])) for i in positions}
    along = sum(np.vdot(slope, moves[i]) for i, slope in zip(positions, slopes))

    def moved(step):
        arguments = list(inputs)
        for i, move in moves.items():
            value = inputs[i] + step * move
            arguments[i] = value.astype(inputs[i].dtype) if value.ndim else float(value)
        return float(loss(*arguments))

    steps = (1e-2, 1e-3) if is_single else (1e-4, 1e-6, 1e-8)
    differences = [(moved(step) - moved(-step)) / (2 * step) for step in steps]
    return min(abs(x - along) / (abs(x) + abs(along) + 1e-9) for x in differences)


def least_seconds(call, clock, budget=0.15):
    times, end = [], time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < end:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def measure(name, size, clock):
    xp, (function, make_inputs) = imported_lazyarr(), PROGRAMS[name]
    inputs = make_inputs(np.random.default_rng(0), size)
    loss, positions = as_loss(function, inputs, name)
    value, gradient = (xp.jit(f, strict=True) for f in (loss, xp.grad(loss, positions)))
    value(*inputs)
    start = clock()
    slopes = gradient(*inputs)
    first = clock() - start
    memory = PeakMemory()
    times = [least_seconds(lambda f=f: f(*inputs), clock) for f in (value, gradient)]
    peak = (memory.bytes() or 0) + sum(np.asarray(slope).nbytes for slope in slopes)
    return *times, first, peak, error_by_differences(value, inputs, positions, slopes)


def race_jax(names, size, clock):
    from benchmarks.adjoint_kernels_in_jax import gradient

    xp, ratios = imported_lazyarr(), []
    print("| Program | Gradient, ms | JAX | Speed-up |\n|---|---:|---:|---:|")
    for name in names:
        function, make_inputs = PROGRAMS[name]
        inputs = make_inputs(np.random.default_rng(0), size)
        loss, positions = as_loss(function, inputs, name)
        if theirs := gradient(name, inputs, positions):
            ours = functools.partial(xp.jit(xp.grad(loss, positions), strict=True), *inputs)
            for found, expected in zip(ours(), theirs()):
                np.testing.assert_allclose(found, expected, atol=1e-7 * np.abs(expected).max())
            mine, other = (1e3 * least_seconds(call, clock) for call in (ours, theirs))
            ratios.append(other / mine)
            print(f"| {name} | {mine:.2f} | {other:.2f} | {ratios[-1]:.1f} |", flush=True)
    print(f"| **Geometric mean** | | | {statistics.geometric_mean(ratios):.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(PROGRAMS)} (default: all)")
    parser.add_argument("--size", type=int, default=10, help="1 suits a test, and 10 a race")
    parser.add_argument("--serial", action="store_true", help="one thread, timed by its CPU time")
    parser.add_argument("--jax", action="store_true", help="race those that have a twin in JAX")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"unknown programs {sorted(unknown)}")
    if options.serial:
        imported_lazyarr().config(threads=1)
    clock, faults = time.process_time if options.serial else time.perf_counter, []
    if options.jax:
        return race_jax(options.names or adjoint_kernels.PROGRAMS, options.size, clock)
    print(
        "| Program | Function, ms | Gradient, ms | Ratio | First result, s | Memory, MB | Error |"
    )
    print("|---" + "|---:" * 6 + "|")
    for name in options.names or PROGRAMS:
        function, gradient, first, peak, error = measure(name, options.size, clock)
        times = f"{1e3 * function:.2f} | {1e3 * gradient:.2f} | {gradient / function:.1f}"
        print(f"| {name} | {times} | {first:.2f} | {peak / 1e6:.0f} | {error:.0e} |", flush=True)
        if not error < 1e-2 or gradient > MOST_TIMES_THE_FUNCTION * function:
            faults.append(name)
    return f"wrong, or too dear: {', '.join(faults)}" if faults else None


if __name__ == "__main__":
    sys.exit(main())

"""Figures beyond the race: overheads, long-running programs, caches and growth.

Each is measured in a fresh process, with an empty kernel cache.
"""

import argparse
import functools
import json
import operator
import re
import tempfile

import numpy as np

from benchmarks import measure, report
from benchmarks.measure import PeakMemory, seconds, warm_seconds
from benchmarks.race import in_fresh_process
from benchmarks.workloads import WORKLOADS

xp = measure.imported_lazyarr()
FIGURES = {}


def figure(function):
    """Register a generator of table rows. It takes a scale, which is 1 for the real figure."""
    FIGURES[function.__name__] = function
    return function


def kernels_compiled(call):
    from lazyarr.cpu.llvm.toolchain import statistics

    before = statistics.compiled
    call()
    return statistics.compiled - before


def megabytes(size):
    return "" if size is None else size / 1e6


class Spring:
    def __init__(self):
        self.x, self.v, self.time = np.ones(8), np.zeros(8), 0.0

    def step(self, dt):
        self.v += dt * -self.x
        self.x = self.x + dt * self.v
        self.time += dt


@figure
def call_overhead(scale):
    """Warm calls on arrays of 8 elements."""
    a, b = np.ones(8), np.ones(8)
    many = {f"w{i}": np.ones(8) for i in range(142)}

    def in_place(a, b):
        a += b

    def tally(words):
        counts = {}
        for word in re.findall(r"\w+", words):
            counts[word] = counts.get(word, 0) + 1
        return sorted(counts)

    calls = {
        "a * b + a": (lambda a, b: a * b + a, (a, b)),
        "a * b + a, with a float": (lambda a, b: a * b + a, (a, 0.5)),
        "a += b": (in_place, (a, b)),
        "a method that updates three attributes": (Spring.step, (Spring(), 1e-9)),
        "counting words, with nothing to compile": (tally, ("to be or not to be " * 10,)),
        "sum of a dict of 142": (lambda parts: sum(parts.values()), (many,)),
    }
    for name, (function, args) in calls.items():
        plain, ours = (
            warm_seconds(functools.partial(f, *args), 0.3 * scale)
            for f in (function, xp.jit(function))
        )
        yield {
            "Call": name,
            "NumPy (µs)": plain * 1e6,
            "jit (µs)": ours * 1e6,
            "Ratio": ours / plain,
        }


@figure
def awkward_calls(scale):
    """Calls that give a compiler little to work with, and the gradient of a Python loop."""

    def spread(x):
        return np.sqrt(np.mean((x - x.mean()) ** 2))

    def interrupted(x):
        y = np.exp(-x * x) * np.sin(3 * x) + np.sqrt(np.abs(x))
        shift = float(f"{y[0]:.3f}")
        return np.tanh(y - shift) * y + np.cos(x) ** 2

    def filtered(x):
        y = np.zeros(len(x))
        for i in range(1, len(x)):
            y[i] = 0.9 * y[i - 1] + x[i] * x[i]
        return np.sum(y * y)

    def row(case, plain, ours):
        return {"Case": case, "Before (ms)": plain * 1e3, "After (ms)": ours * 1e3}

    arrays = [np.ones(n) for n in range(1, round(5000 * scale) + 1)]
    times = (seconds(lambda f=f: list(map(f, arrays))) for f in (spread, xp.jit(spread)))
    yield row("Adding jit, for one call on each of 5,000 lengths", *times)
    x = np.linspace(-2, 2, round(1_000_000 * scale))
    pairs = {
        "Adding jit, with a plain line amid elementwise work": (interrupted, xp.jit(interrupted)),
        "Adding grad, to a jitted recurrence of a million steps": (
            xp.jit(filtered),
            xp.jit(xp.grad(filtered)),
        ),
    }
    for case, functions in pairs.items():
        yield row(case, *(warm_seconds(functools.partial(f, x), scale) for f in functions))


@figure
def sparse_products(scale):
    """A matrix of 200,000 rows with 20 entries in each, times a vector."""
    from scipy import sparse

    rows, rng = round(200_000 * scale), np.random.default_rng(0)
    matrix, x = sparse.random_array((rows, rows), density=20 / rows, rng=rng), rng.random(rows)
    for name in ("csr", "csc", "coo"):
        plain, ours = (
            warm_seconds(functools.partial(f, matrix.asformat(name), x), scale)
            for f in (operator.matmul, xp.jit(lambda a, x: a @ x, strict=True))
        )
        yield {"Format": name.upper(), "SciPy (ms)": plain * 1e3, "Over SciPy": plain / ours}


@figure
def checkpoints(scale):
    """The gradient through 10,000 steps of a state of 160 kB."""

    def step(u, _):
        return u + 1e-4 * (xp.roll(u, 1) - u) * u, None

    def block(u, _):
        return xp.scan(step, u, None, length=100)[0], None

    u = np.linspace(0, 1, round(20_000 * scale))
    for name, body in {"With": xp.checkpoint(block), "Without": block}.items():
        slope = xp.jit(xp.grad(lambda u, body=body: xp.sum(xp.scan(body, u, None, length=100)[0])))
        memory = PeakMemory()
        slope(u)
        peak, taken = megabytes(memory.bytes()), seconds(functools.partial(slope, u))
        yield {"`checkpoint`": name, "Peak (MB)": peak, "Time (s)": taken}


@figure
def recording_overhead(scale):
    """Recording one line on a small array."""
    x = xp.asarray(np.ones((8, 8)))
    lines = {
        "x + x": lambda: x + x,
        "x * 2.0": lambda: x * 2.0,
        "x[1:, :-1]": lambda: x[1:, :-1],
        "sum(x, axis=0)": lambda: xp.sum(x, axis=0),
        "(x * x + x).compute()": lambda: (x * x + x).compute(),
    }
    for name, line in lines.items():
        yield {"Line": name, "Time (µs)": warm_seconds(line, 0.3 * scale) * 1e6}


@figure
def heat_equation(scale):
    """300 x 300, 3,000 steps, written lazily, with a test for convergence at each step."""

    def solve(xp, steps):
        u = xp.zeros((300, 300))
        u[0, :] = 100.0
        for _ in range(steps):
            new = xp.asarray(u, copy=True)
            new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
            change = float(xp.max(xp.abs(new - u)))
            u = new
        return change

    steps = round(3000 * scale)
    for name, namespace in [("NumPy", np), ("lazyarr, first", xp), ("lazyarr, warm", xp)]:
        memory = PeakMemory()
        time = seconds(functools.partial(solve, namespace, steps))
        yield {"Run": name, "Time (s)": time, "Memory growth (MB)": megabytes(memory.bytes())}
    assert solve(xp, steps // 10) == solve(np, steps // 10)


@figure
def unread_total(scale):
    """Adding fresh 80 kB arrays to a total that is read only at the end."""
    count = round(100_000 * scale)

    def add_up(xp):
        total = xp.zeros(10_000)
        for i in range(count):
            total = total + np.full(10_000, float(i))
        assert float(total[0]) == count * (count - 1) / 2

    for name, namespace in [("NumPy", np), ("lazyarr", xp)]:
        memory = PeakMemory()
        time = seconds(functools.partial(add_up, namespace))
        yield {
            "Run": name,
            "Arrays": count,
            "Time (s)": time,
            "Peak (MB)": megabytes(memory.bytes()),
        }


def stencil(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def elimination(a, steps):
    for k in range(steps):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]


def recurrence(x, steps):
    for i in range(1, steps):  # five operations a step
        x[i] = 0.5 * x[i - 1] + x[i]


@figure
def python_loops(scale):
    """Python loops under jit."""
    rng = np.random.default_rng(0)
    loops = [
        (stencil, rng.random((200, 200)), 1000),
        (elimination, rng.random((201, 201)) + 201 * np.eye(201), 200),
        (recurrence, rng.random(20_000), 20_000),
    ]
    for loop, start, steps in loops:
        steps, ours, theirs = round(steps * scale), start.copy(), start.copy()
        jitted = xp.jit(loop)
        kernels = []
        call = functools.partial(jitted, ours, steps)
        first = seconds(lambda: kernels.append(kernels_compiled(call)))  # noqa: B023
        loop(theirs, steps)
        np.testing.assert_array_equal(ours, theirs)
        plain, warm = (
            warm_seconds(lambda: f(start.copy(), steps), 0.3 * scale)  # noqa: B023
            for f in (loop, jitted)
        )
        yield {
            "Loop": loop.__name__,
            "Steps": steps,
            "Kernels": kernels[0],
            "First call (s)": first,
            "Warm (ms)": warm * 1e3,
            "NumPy / jit": plain / warm,
        }


def first_calls(scale):
    """Return how many kernels the first call of each workload compiles."""
    return {
        name: kernels_compiled(measure.on_jit(function, measure.make_inputs(name, scale)))
        for name, (function, _) in WORKLOADS.items()
    }


@figure
def kernel_cache(scale):
    """Kernels compiled by three processes that share one cache."""
    with tempfile.TemporaryDirectory() as cache:
        runs = {
            title: in_child("first_calls", size * scale, cache=cache)
            for title, size in [("Empty cache", 1), ("Warm cache", 1), ("New length", 1.37)]
        }
    for name in WORKLOADS:
        yield {"Workload": name} | {title: counts[name] for title, counts in runs.items()}


@figure
def growth(scale):
    """Warm time and peak memory under jit at ten times the work, as multiples."""
    for name in WORKLOADS:
        small, large = (
            in_child("jit", name, size * scale, 0.2 * scale, module="benchmarks.measure")
            for size in (0.4, 4)
        )
        memory = large["peak"] and max(large["peak"], 1e6) / max(small["peak"], 1e6)
        yield {"Workload": name, "Time": large["warm"] / small["warm"], "Memory": memory or ""}


@figure
def bandwidth(scale):
    """Bytes of arguments and results, over the warm time."""
    source = np.ones(round(8_000_000 * scale))
    calls = {
        "numpy.copyto": (functools.partial(np.copyto, source.copy(), source), 2 * source.nbytes),
        "copy under jit": (functools.partial(xp.jit(lambda x: x), source), 2 * source.nbytes),
    }
    for name in ("arithmetic", "softmax", "layer_norm_gelu", "standardize_columns",
                 "pool_channels_last", "rolling_sharpe"):  # fmt: skip
        inputs = measure.make_inputs(name, scale)
        call = measure.on_jit(WORKLOADS[name][0], inputs)
        calls[name] = call, sum(array.nbytes for array in (*inputs, call()))
    for name, (call, size) in calls.items():
        yield {"Program": name, "GB/s": size / warm_seconds(call, 0.3 * scale) / 1e9}


def in_child(*arguments, module=None, cache=None):
    arguments = arguments if module else ("--child", arguments[0], "--scale", arguments[1])
    result = in_fresh_process(module or "benchmarks.figures", *arguments, cache=cache)
    if "error" in result:
        raise SystemExit(f"{' '.join(map(str, arguments))}: {result['error']}")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(FIGURES)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="of the work, for a quick try")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(FIGURES):
        parser.error(f"unknown figures {sorted(unknown)}")
    if options.child == "first_calls":
        print(json.dumps(first_calls(options.scale)))
    elif options.child:
        print(json.dumps(list(FIGURES[options.child](options.scale))))
    else:
        for name in options.names or FIGURES:
            rows = in_child(name, options.scale)
            cells = [
                [report.number(v) if type(v) is float else v for v in r.values()] for r in rows
            ]
            print(
                f"## {name}\n\n{FIGURES[name].__doc__}\n\n{report.table(list(rows[0]), cells)}",
                flush=True,
            )


if __name__ == "__main__":
    main()

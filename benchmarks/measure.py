"""Measure one program on one library, in this process, and print the figures as JSON."""

import ctypes
import functools
import importlib
import json
import pkgutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.inputs import SIZED_WORKLOADS
from benchmarks.programs import PROGRAMS
from benchmarks.workloads import WORKLOADS

EVERYTHING = WORKLOADS | PROGRAMS


def make_inputs(name, scale=1.0):
    rng = np.random.default_rng(0)
    if scale == 1:
        return EVERYTHING[name][1](rng)
    return (SIZED_WORKLOADS.get(name) or PROGRAMS[name][1])(rng, scale)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def imported_lazyarr():
    """Return lazyarr, with what it imports at its first compile already imported."""
    import llvmlite.binding  # noqa: F401

    import lazyarr

    for module in pkgutil.walk_packages(lazyarr.__path__, "lazyarr."):
        if not any(part in module.name for part in ("dask", "__main__", "ipython")):
            importlib.import_module(module.name)
    return lazyarr


def on_numpy(function, inputs):
    return functools.partial(function, np, *inputs)


def on_jit(function, inputs):
    xp = imported_lazyarr()
    return functools.partial(xp.jit(functools.partial(function, xp)), *inputs)


def on_lazy(function, inputs):
    xp = imported_lazyarr()
    return lambda: xp.compute(*as_tuple(function(xp, *map(xp.asarray, inputs))))


def on_trusting(function, inputs):
    imported_lazyarr().config(trust_inputs=True)
    return on_lazy(function, inputs)


def on_jax(function, inputs):
    import jax

    jax.config.update("jax_enable_x64", True)
    arrays = jax.block_until_ready(jax.device_put(inputs))
    compiled = jax.jit(functools.partial(function, jax.numpy))
    return lambda: jax.block_until_ready(compiled(*arrays))


def on_torch(function, inputs):
    import array_api_compat.torch as xp
    import torch
    import torch._inductor.compile_fx

    tensors = [torch.from_numpy(array) for array in inputs]
    return functools.partial(torch.compile(lambda *args: function(xp, *args)), *tensors)


LIBRARIES = {
    "numpy": on_numpy,
    "jit": on_jit,
    "lazy": on_lazy,
    "trusting": on_trusting,
    "jax": on_jax,
    "torch": on_torch,
}


def seconds(call, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def warm_seconds(call, budget=0.3):
    """Return the median time of a call, from at least five samples of a millisecond or more."""
    call()
    repeats = max(1, int(1e-3 / seconds(call)))
    samples, end = [], time.perf_counter() + budget
    while len(samples) < 5 or time.perf_counter() < end:
        samples.append(seconds(call, repeats))
    return statistics.median(samples)


class PeakMemory:
    """How far resident memory rises from now, leaving out the libraries' code. Linux only."""

    def __init__(self):
        if sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
            self._start = self._high_water()

    @staticmethod
    def _high_water():
        lines = Path("/proc/self/status").read_text().splitlines()
        fields = dict(line.split(":", 1) for line in lines)
        return 1024 * (int(fields["VmHWM"].split()[0]) - int(fields["RssFile"].split()[0]))

    def bytes(self):
        return max(self._high_water() - self._start, 0) if sys.platform == "linux" else None


def wrong_share(results, expected):
    """Return the largest share of a result's elements that differ by more than rounding would."""
    shares = []
    for result, wanted in zip(as_tuple(results), as_tuple(expected), strict=True):
        result, wanted = np.asarray(result), np.asarray(wanted)
        if result.shape != wanted.shape:
            return 1.0
        tolerance = np.finfo(wanted.dtype).eps ** 0.6 if wanted.dtype.kind in "fc" else 0
        typical = np.mean(np.abs(wanted[np.isfinite(wanted)]))
        close = np.isclose(result, wanted, tolerance, tolerance * typical, equal_nan=True)
        shares.append(1 - close.mean())
    return float(max(shares))


def measure(library, name, scale, budget):
    function, inputs = EVERYTHING[name][0], make_inputs(name, scale)
    call = LIBRARIES[library](function, inputs)
    memory = PeakMemory()
    figures = {"first": seconds(call), "warm": warm_seconds(call, budget), "peak": memory.bytes()}
    # The peers contract multiplications and additions, which flips a few comparisons.
    allowed = 1e-3 if library in ("jax", "torch") else 0
    if (wrong := wrong_share(call(), function(np, *inputs))) > allowed:
        return {"error": f"{wrong:.2%} of the elements are wrong"}
    return figures


if __name__ == "__main__":
    library, name, scale, budget = sys.argv[1:]
    print(json.dumps(measure(library, name, float(scale), float(budget))))

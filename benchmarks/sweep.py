"""Time each function that lazyarr shares with NumPy, alone under `jit`, and print the worst first.

python -m benchmarks.sweep                # a million elements
python -m benchmarks.sweep median 'fft*'  # only these names
python -m benchmarks.sweep --size 1000    # check the answers quickly
"""

import argparse
import fnmatch
import functools
import sys
import time
import warnings

import numpy as np

import lazyarr as xp
from benchmarks.sweep_cases import cases

SECONDS_EACH = 0.02
"""Each side of a case is called at least twice, and until this much time has passed."""


def best_time(function, inputs):
    times = []
    while len(times) < 2 or (sum(times) < SECONDS_EACH and len(times) < 20):
        start = time.perf_counter()
        function(*inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def check(found, wanted):
    if isinstance(wanted, tuple | list):
        for pair in zip(found, wanted, strict=True):
            check(*pair)
        return
    found, wanted = np.asarray(found), np.asarray(wanted)
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        raise AssertionError(f"{found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}")
    if not np.array_equal(found, wanted):
        is_exact = wanted.dtype.kind not in "fc"
        if is_exact or not np.allclose(found, wanted, rtol=1e-7, atol=1e-7, equal_nan=True):
            raise AssertionError("the values differ")


def measure(case):
    """Return the seconds that NumPy and `jit` take, after checking that they agree."""
    plain, compiled = functools.partial(case.call, np), xp.jit(lambda *args: case.call(xp, *args))
    ours, theirs = ([x.copy("K") if case.writes else x for x in case.inputs] for _ in range(2))
    check(case.essence(compiled(*ours)), case.essence(plain(*theirs)))
    if case.writes:
        check(ours, theirs)
    return best_time(plain, theirs), best_time(compiled, ours)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["*"], help="names or shell patterns")
    parser.add_argument("--size", type=int, default=1_000_000, help="elements, at least 1000")
    options = parser.parse_args(arguments)
    if options.size < 1000:
        parser.error("--size must be at least 1000")
    rows, failures = [], []
    for case in cases(options.size):
        if not any(fnmatch.fnmatchcase(case.name, pattern) for pattern in options.names):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs, ours = measure(case)
        except Exception as error:
            failures.append(f"FAILED {case.name}, {case.layout}: {type(error).__name__}: {error}")
        else:
            rows.append((theirs / ours, case.name, case.layout, 1e3 * theirs, 1e3 * ours))
    if not rows and not failures:
        parser.error(f"no function matches {' '.join(options.names)}")
    print(f"{'speed':>7}  {'function':<24}{'input':<18}{'NumPy ms':>10}{'jit ms':>10}")
    for row in sorted(rows):
        print("{:7.2f}  {:<24}{:<18}{:10.3f}{:10.3f}".format(*row))
    print(*failures, f"{len(rows)} timed, {len(failures)} failed", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

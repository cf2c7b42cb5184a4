"""Time calls of SciPy, scikit-learn, xarray and einops on lazy arrays and under jit, against NumPy.

Each call has a small size, and a large one that takes NumPy a few milliseconds or more. A lazy call
starts from `asarray` of NumPy's inputs, and ends with NumPy arrays. Answers are checked.
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"

import argparse
import fnmatch
import statistics
import time
import warnings

import einops.array_api as einops
import numpy as np
import sklearn
import xarray as xr
from scipy import integrate, signal, special, stats
from scipy.optimize import elementwise
from scipy.spatial.transform import Rotation
from sklearn import metrics, preprocessing
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import lazyarr

sklearn.set_config(array_api_dispatch=True)
SMALL = 64


def vectors(count):
    return lambda rng, n: list(rng.uniform(0.1, 0.9, (count, n)))


def rows(*widths):
    return lambda rng, n: [rng.uniform(0.1, 0.9, (n, width)) for width in widths]


def regression(rng, n):
    return [rng.normal(size=(n, 8)), rng.normal(size=n)]


def classes(rng, n):
    return [rng.normal(size=(n, 8)), np.arange(n) % 3]


def labels(rng, n):
    return list(rng.integers(0, 3, (2, n)))


def root(c):
    return elementwise.find_root(lambda x, c: x**3 - c, (0 * c, 0 * c + 2), args=(c,)).x


def minimum(c):
    bracket = c - 1, c + 0.1, c + 2
    return elementwise.find_minimum(lambda x, c: (x - c) ** 2 + c, bracket, args=(c,)).f_x


def labelled(x):
    return xr.DataArray(x, dims=("time", "place"))


def anomaly(x):
    data = labelled(x)
    return ((data - data.mean("time")) / data.std("time")).data


def weighted_mean(x, weights):
    return labelled(x).weighted(labelled(weights)).mean("place").data


CALLS = {
    "stats.zscore": (lambda x: stats.zscore(x, axis=1), rows(16), 60_000),
    "stats.skew": (stats.skew, rows(16), 60_000),
    "stats.describe": (lambda x: stats.describe(x)[2:], rows(16), 30_000),
    "stats.gmean": (stats.gmean, vectors(1), 2_000_000),
    "stats.entropy": (stats.entropy, vectors(2), 500_000),
    "stats.ttest_ind": (lambda x, y: stats.ttest_ind(x, y).pvalue, vectors(2), 1_000_000),
    "stats.pearsonr": (lambda x, y: stats.pearsonr(x, y).statistic, vectors(2), 500_000),
    "stats.circmean": (stats.circmean, vectors(1), 500_000),
    "stats.variation": (stats.variation, rows(16), 60_000),
    "special.logsumexp": (lambda x: special.logsumexp(x, axis=1), rows(16), 30_000),
    "special.softmax": (lambda x: special.softmax(x, axis=1), rows(16), 60_000),
    "special.erf": (special.erf, vectors(1), 1_000_000),
    "special.xlogy": (special.xlogy, vectors(2), 1_000_000),
    "signal.welch": (lambda x: signal.welch(x, nperseg=32)[1], vectors(1), 50_000),
    "signal.fftconvolve": (lambda x: signal.fftconvolve(x, x[:31]), vectors(1), 250_000),
    "signal.hilbert": (signal.hilbert, vectors(1), 1 << 18),
    "signal.detrend": (lambda x: signal.detrend(x, type="constant"), rows(16), 100_000),
    "integrate.trapezoid": (integrate.trapezoid, vectors(2), 1_000_000),
    "integrate.simpson": (lambda y: integrate.simpson(y, dx=0.1), rows(17), 60_000),
    "integrate.cumulative": (integrate.cumulative_trapezoid, vectors(1), 1_000_000),
    "integrate.tanhsinh": (
        lambda b: integrate.tanhsinh(lambda x: 1 / (1 + x * x), 0 * b, b).integral,
        vectors(1),
        3_000,
    ),
    "optimize.find_root": (root, vectors(1), 20_000),
    "optimize.find_minimum": (minimum, vectors(1), 20_000),
    "Rotation.apply": (lambda q, v: Rotation.from_quat(q).apply(v), rows(4, 3), 100_000),
    "Rotation.as_rotvec": (lambda q: Rotation.from_quat(q).as_rotvec(), rows(4), 100_000),
    "sklearn.StandardScaler": (
        lambda x: preprocessing.StandardScaler().fit_transform(x),
        rows(8),
        60_000,
    ),
    "sklearn.PCA": (
        lambda x: PCA(2, svd_solver="full").fit(x).explained_variance_,
        rows(8),
        60_000,
    ),
    "sklearn.Ridge": (lambda x, y: Ridge(solver="svd").fit(x, y).predict(x), regression, 60_000),
    "sklearn.LDA": (
        lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
        classes,
        30_000,
    ),
    "sklearn.r2_score": (metrics.r2_score, vectors(2), 1_000_000),
    "sklearn.accuracy_score": (metrics.accuracy_score, labels, 300_000),
    "sklearn.rbf_kernel": (lambda x: metrics.pairwise.rbf_kernel(x, x[:50]), rows(8), 20_000),
    "xarray.anomaly": (anomaly, rows(16), 60_000),
    "xarray.weighted": (weighted_mean, rows(16, 16), 60_000),
    "einops.reduce": (lambda x: einops.reduce(x, "(h 2) (w 2) -> h w", "max"), rows(16), 60_000),
    "einops.rearrange": (
        lambda x: einops.rearrange(x, "(h a) (w b) -> (a b) h w", a=2, b=2) * 2,
        rows(16),
        200_000,
    ),
}


def as_numpy(answer):
    return [np.asarray(x) for x in (answer if isinstance(answer, tuple) else (answer,))]


def prepared(name, size, way):
    """Return a function without arguments that makes the call, and gives NumPy arrays."""
    function, make, large = CALLS[name]
    inputs = make(np.random.default_rng(0), SMALL if size == "small" else large)
    if way == "lazy":
        return lambda: as_numpy(function(*map(lazyarr.asarray, inputs)))
    run = lazyarr.jit(function) if way == "jit" else function
    return lambda: as_numpy(run(*inputs))


def best_time(run, seconds, clock):
    """Return the least time of a call, among those of about `seconds`."""
    times, end = [], clock() + seconds
    while len(times) < 3 or clock() < end:
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="calls, or patterns such as 'stats.*'")
    add("--sizes", nargs="*", choices=["small", "large"], default=["small", "large"])
    add("--ways", nargs="*", choices=["lazy", "jit"], default=["lazy", "jit"])
    add("--seconds", type=float, default=0.5, help="spent on each time")
    add("--cpu", action="store_true", help="count CPU time on one thread, for a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # scikit-learn silences some of its own only for NumPy
    clock = time.thread_time if options.cpu else time.perf_counter
    if options.cpu:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    speeds = {(size, way): [] for size in options.sizes for way in options.ways}
    print(f"{'Speed over NumPy':24}", *(f"{size} {way}".rjust(11) for size, way in speeds))
    for name in CALLS:
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.names):
            continue
        for size in options.sizes:
            plain = prepared(name, size, "numpy")
            expected, seconds = plain(), best_time(plain, options.seconds, clock)
            for way in options.ways:
                run = prepared(name, size, way)
                for found, wanted in zip(run(), expected, strict=True):
                    np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-8, err_msg=name)
                speeds[size, way].append(seconds / best_time(run, options.seconds, clock))
        print(f"{name:24}", *(f"{column[-1]:11.2f}" for column in speeds.values()), flush=True)
    for title, summary in ("Geometric mean", statistics.geometric_mean), ("Least", min):
        print(f"{title:24}", *(f"{summary(column):11.2f}" for column in speeds.values()))


if __name__ == "__main__":
    main()

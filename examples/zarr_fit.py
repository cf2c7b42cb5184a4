"""Fit a logistic regression to a Zarr store, one chunk of rows at a time.

    python examples/zarr_fit.py [rows]

Each step of the optimiser is one pass over the store, so memory does not grow with the rows.
"""

import sys
import tempfile
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import scipy.optimize
from distributed import Client, LocalCluster

import lazyarr as xp

TRUE_WEIGHTS = np.array([1.5, -2.0, 0.5, 0.0, 1.0])


def write_store(store, rows):
    rng = da.random.default_rng(0)
    chunk = min(-(-rows // 4), 1_000_000)
    features = rng.standard_normal((rows, len(TRUE_WEIGHTS)), chunks=(chunk, -1))
    labels = rng.logistic(size=rows, chunks=chunk) < features @ TRUE_WEIGHTS
    features.to_zarr(store / "features")
    labels.to_zarr(store / "labels")


def loss(weights, features, labels):
    logits = features @ weights
    return xp.mean(xp.logaddexp(0.0, logits) - labels * logits)


def fit(store):
    features, labels = da.from_zarr(store / "features"), da.from_zarr(store / "labels")
    loss_and_gradient = xp.jit(xp.value_and_grad(loss))
    return scipy.optimize.minimize(
        # Computed together, the loss and its gradient share one task for each chunk.
        lambda weights: dask.compute(*loss_and_gradient(weights, features, labels)),
        np.zeros(features.shape[1]),
        jac=True,
        method="L-BFGS-B",
    ).x


def main(rows):
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        write_store(Path(directory), rows)
        print("fitted:", fit(Path(directory)).round(2))
        print("true:  ", TRUE_WEIGHTS)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400_000)

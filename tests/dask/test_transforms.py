"""Derivatives, batching and loops on chunked data."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from benchmarks import workloads
from examples import zarr_fit
from tests.dask.graphs import result_sizes, tasks

pytestmark = pytest.mark.usefixtures("in_process")

RNG = np.random.default_rng(0)
ROWS, LABELS = RNG.standard_normal((600, 5)), RNG.integers(0, 3, 600)


def squared_error(w, rows, labels):
    return xp.mean((rows @ w[:, 0] - labels) ** 2)


def cross_entropy(w, rows, labels):
    p = workloads.softmax(xp, xp.tanh(rows) @ w)
    return -xp.sum(xp.log(p[xp.arange(rows.shape[0]), labels]))


def embedding(w, rows, labels):
    return xp.sum(xp.sin(w.T[labels] * rows))


def reweighted(w, rows, labels):
    fitted = rows @ w
    return xp.sum(xp.stop_gradient(1 / (1 + fitted**2)) * fitted**2)


@pytest.mark.parametrize("loss", [squared_error, cross_entropy, embedding, reweighted])
def test_a_loss_and_its_gradient_take_one_task_per_chunk(loss, tiny_limit, compiled):
    w = RNG.standard_normal((5, 3))
    chunked = da.from_array(ROWS, (60, 5)), da.from_array(LABELS, 60)
    results = xp.value_and_grad(loss)(w, *chunked)
    assert 10 <= tasks(*results)[1]["run"] <= 13
    values, sizes = result_sizes(*results)
    assert max(sizes["lazyarr"] + sizes["partial"]) == w.nbytes
    with xp.config(backend="numpy"):
        for value, expected in zip(values, xp.value_and_grad(loss)(w, ROWS, LABELS), strict=True):
            assert_allclose(value, expected, rtol=1e-10)


def test_a_gradient_with_respect_to_chunked_data_is_chunked():
    def roughness(x):
        return xp.log(xp.sum(xp.diff(x, axis=0) ** 2))

    gradient = xp.grad(roughness)(da.from_array(ROWS, (200, 5)))
    assert gradient.numblocks == (3, 1)
    assert_allclose(gradient.compute(), xp.grad(roughness)(ROWS), atol=1e-15)


def test_vmap_and_hessian(tiny_limit):
    chunked = da.from_array(ROWS, (20, 5))
    with xp.config(backend="numpy"):
        medians = xp.vmap(lambda row: xp.sort(row)[2])(chunked)
        curvature = xp.hessian(lambda w, rows: xp.sum((rows @ w) ** 2))(np.ones(5), chunked)
    assert_allclose(medians.compute(), np.median(ROWS, axis=1))
    assert_allclose(curvature.compute(), 2 * ROWS.T @ ROWS)


def test_a_mapped_callback_runs_on_each_chunk(tiny_limit):
    def spread(row):
        return xp.callback(lambda values: np.ptp(values), row, shape=(), dtype=float)

    spreads = xp.vmap(spread)(da.from_array(ROWS, (20, 5)))
    assert spreads.numblocks == (30,)
    assert_allclose(spreads.compute(), np.ptp(ROWS, axis=1))


def test_a_loop_gathers_its_operand():
    total, running = xp.scan(lambda c, row: (c + row, c), np.zeros(5), da.from_array(ROWS, 100))
    total, running = dask.compute(total, running)
    assert_allclose(total, ROWS.sum(0))
    assert_allclose(running[1:], ROWS.cumsum(0)[:-1])


def test_the_example_recovers_its_weights(tmp_path):
    zarr_fit.write_store(tmp_path, 20_000)
    assert_allclose(zarr_fit.fit(tmp_path), zarr_fit.TRUE_WEIGHTS, atol=0.1)


@pytest.mark.parametrize("divide", [xp.linalg.solve, lambda a, b: xp.linalg.lstsq(a, b)[0]])
def test_a_normal_density_is_fitted_without_gathering_the_rows(divide, tiny_limit):
    def loss(covariance, rows):
        whitened = divide(xp.linalg.cholesky(covariance), rows.T)
        return xp.sum(whitened**2) + rows.shape[0] * xp.linalg.slogdet(covariance)[1]

    covariance = np.eye(5) + 0.3
    with xp.config(backend="numpy"):
        found = xp.grad(loss)(covariance, da.from_array(ROWS, (70, 5))).compute()
        assert_allclose(found, xp.grad(loss)(covariance, ROWS), rtol=1e-10)

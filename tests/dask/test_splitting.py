"""The tasks that a program turns into."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from benchmarks import workloads
from tests.dask.graphs import plans, result_sizes, tasks

pytestmark = pytest.mark.usefixtures("in_process")

RNG = np.random.default_rng(0)


def test_a_fused_region_is_one_task_per_chunk_with_one_plan_per_shape():
    inputs = [da.ones(1050, chunks=100)] * 3
    results = xp.jit(lambda *a: workloads.black_scholes(xp, *a))(*inputs)
    graph, calls = tasks(*results)
    assert calls["run"] == 11
    assert len(plans(graph)) == 2


def test_a_reduction_is_a_partial_for_each_chunk_and_a_tree():
    total = xp.to_dask(xp.sum(xp.asarray(da.ones(100, chunks=1)) * 2))
    graph, calls = tasks(total)
    assert (calls["run"], calls["combine"]) == (100, 13 + 2 + 1)
    assert max(len(getattr(task, "dependencies", ())) for task in graph.values()) == 8
    assert total.compute() == 200


def test_a_stencil_moves_only_halos():
    start = RNG.standard_normal((1200, 40))
    with xp.config(backend="numpy"):
        result = xp.jit(lambda u: workloads.jacobi(xp, u))(da.from_array(start, (300, 40)))
    (value,), sizes = result_sizes(result)
    assert tasks(result)[1]["run"] == 4
    assert sizes["halo"] == [20 * 40 * 8] * 6
    assert_array_equal(value, workloads.jacobi(np, start))


def test_a_long_stencil_is_cut_before_its_halos_outgrow_the_chunks():
    def smooth(xp, u):
        for _ in range(60):
            u = u + xp.roll(u, 1) - xp.roll(u, -1)
        return u

    start = RNG.integers(0, 9, 400)
    with xp.config(backend="numpy"):
        result = xp.to_dask(smooth(xp, xp.asarray(da.from_array(start, 40))))
    graph, calls = tasks(result)
    assert 10 < calls["run"] < 100
    assert max(p.size for plan in plans(graph) for p in plan.graph.parameters) <= 80
    assert_array_equal(result.compute(), smooth(np, start))


def test_two_passes_recompute_rather_than_store():
    data = RNG.standard_normal((300, 4))
    standardize = xp.jit(lambda x: xp.sum(workloads.standardize_columns(xp, xp.exp(x)) ** 3))
    (value,), sizes = result_sizes(standardize(da.from_array(data, (100, 4))))
    assert max(sizes["lazyarr"] + sizes["partial"]) == 4 * 8
    assert_allclose(value, (workloads.standardize_columns(np, np.exp(data)) ** 3).sum())


def test_counting_and_constants_are_generated_in_the_tasks():
    n = 100 << 24
    result = xp.to_dask(xp.arange(n) * 2 + xp.ones(n, dtype=xp.int64))
    graph, calls = tasks(result)
    assert (calls["run"], len(plans(graph))) == (100, 1)
    assert len(pickle.dumps(graph)) < 30_000
    tail = xp.to_dask(xp.arange(n)[-6:] * 2, chunks=2)
    assert_array_equal(tail.compute(), np.arange(n - 6, n) * 2)


def test_blocks_that_outgrow_the_chunk_size_are_cut():
    x = xp.asarray(da.arange(64.0, chunks=32))
    with dask.config.set({"array.chunk-size": "1KiB"}):
        outer = xp.to_dask(x[:, None] * np.arange(64.0))
    assert np.prod(outer.chunksize) * 8 <= 1024
    assert_array_equal(outer.compute(), np.outer(np.arange(64.0), np.arange(64.0)))


def test_a_large_numpy_operand_is_sent_once_in_pieces():
    plain = RNG.standard_normal(40_000)
    result = xp.jit(xp.add)(da.zeros(plain.shape, chunks=10_000), plain)
    data = [task.value for key, task in tasks(result)[0].items() if key_split(key) == "data"]
    assert [piece.size for piece in data] == [10_000] * 4
    assert_array_equal(result.compute(), plain)


def test_keys_are_the_same_for_the_same_work_and_differ_otherwise():
    x = da.ones(4, chunks=2)

    def name(other, chunks=None, source=x):
        return xp.to_dask(xp.asarray(source) * other, chunks).name

    assert name(np.arange(4)) == name(np.arange(4))
    names = [name(0.0), name(-0.0), name(1), name(1, 1), name(1, source=x + 1)]
    names += [name(np.arange(4)), name(np.arange(4)[::-1])]
    with xp.config(backend="numpy"):
        names.append(name(1))
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(("asked", "used"), [("numpy", "numpy"), ("auto", "numba")])
def test_tasks_take_the_callers_back_end_and_one_thread(asked, used):
    with xp.config(backend=asked, threads=8):
        (plan,) = plans(tasks(xp.to_dask(xp.exp(da.ones(4, chunks=2))))[0])
    assert (plan.settings.backend, plan.settings.threads) == (used, 1)


@pytest.mark.parametrize("left", [(4, 3), (9, 3), (2, 7)])
@pytest.mark.parametrize("right", [(3, 2), (7, 5)])
def test_matrix_products_are_blocked(left, right, tiny_limit):
    a, b = RNG.integers(-9, 9, (45, 35)), RNG.integers(-9, 9, (35, 10))
    with xp.config(backend="numpy"):
        product = xp.to_dask(xp.asarray(da.from_array(a, left)) @ da.from_array(b, right))
    assert product.chunksize == (left[0], right[1])
    assert_array_equal(product.compute(), a @ b)


def test_running_products_do_not_overflow_within_a_chunk():
    values = np.array([1e-200, 1e-100, 1e200, 1e200, 0.0, 1.0, 1e300, 1e300])
    result = xp.cumulative_prod(da.from_array(values, 2))
    assert_array_equal(result.compute(), np.cumprod(values))


def test_every_reader_of_a_sum_sees_the_same_bits():
    sums = xp.sum(xp.sin(da.from_array(RNG.standard_normal((30, 333), "f4"), (7, -1))), axis=1)
    assert int(xp.sum(sums == xp.max(sums))) == 1


STACK = RNG.standard_normal((40, 3, 3)) + 3 * np.eye(3)
LIBRARY_CALLS = {
    "sort": lambda xp, x: xp.sort(x, axis=1),
    "fft": lambda xp, x: xp.fft.rfft(x, axis=1),
    "solve": lambda xp, x: xp.linalg.solve(x, x.mT + 1),
    "slogdet": lambda xp, x: xp.multiply(*xp.linalg.slogdet(x)),
    "qr": lambda xp, x: xp.matmul(*xp.linalg.qr(x)),
    "searchsorted": lambda xp, x: xp.searchsorted(xp.linspace(-2, 2, 9), x),
    "take_along_axis": lambda xp, x: xp.take_along_axis(x, xp.argsort(x, axis=2), axis=2),
}


@pytest.mark.parametrize("name", LIBRARY_CALLS)
def test_library_calls_run_on_each_chunk_of_their_batch_axes(name, tiny_limit):
    call = LIBRARY_CALLS[name]
    with xp.config(backend="numpy"):
        result = xp.to_dask(call(xp, xp.asarray(da.from_array(STACK, (10, 2, 3)))))
    assert result.numblocks[0] == 4
    assert_allclose(result.compute(), call(np, STACK), atol=1e-12)


UNSPLITTABLE = {
    "sort": lambda xp, x: xp.sort(x, axis=0),
    "cholesky": lambda xp, x: xp.linalg.cholesky(x),
    "gather": lambda xp, x: x[xp.asarray([5, 0, 5])],
}


@pytest.mark.parametrize("name", UNSPLITTABLE)
def test_what_cannot_be_split_gathers_a_small_operand(name):
    matrix = np.eye(20) + 0.25
    result = UNSPLITTABLE[name](xp, xp.asarray(da.from_array(matrix, (6, 20))))
    assert_allclose(result.compute(), UNSPLITTABLE[name](np, matrix))


@pytest.mark.parametrize("name", UNSPLITTABLE)
def test_what_cannot_be_split_refuses_a_large_operand_until_it_is_rechunked(name):
    large = da.ones((10_000, 10_000), chunks=(1000, -1))
    call = xp.jit(lambda x: UNSPLITTABLE[name](xp, x))
    advice = {0: -1, 1: -1 if name == "cholesky" else "auto"}
    with pytest.raises(ValueError, match=f"{name} at .*test_splitting.py.*256 MiB") as refusal:
        call(large)
    assert f"rechunk({advice})" in str(refusal.value)
    assert isinstance(call(large.rechunk(advice)), da.Array)

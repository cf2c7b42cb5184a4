"""Programs on a cluster of two worker processes."""

import os

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, Event, LocalCluster
from hypothesis import given, settings
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.cpu.llvm import toolchain
from tests.dask.programs import WORKLOAD_NAMES, check_program, check_workload, programs


@pytest.fixture(scope="module")
def client():
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="2GB",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", WORKLOAD_NAMES)
def test_workload_in_three_chunks(client, compiled, name):
    check_workload(name)


@settings(max_examples=40)
@given(programs(max_steps=4))
def test_random_programs_in_random_chunks(client, program):
    with xp.config(backend="numba", debug=True):
        check_program(program)


def test_a_worker_compiles_a_kernel_once_for_uneven_chunks(client):
    def compiled():
        return client.run(lambda: toolchain.statistics.compiled + toolchain.statistics.loaded)

    lengths = tuple(range(100_000, 100_120, 10))
    data = np.linspace(0, 1, sum(lengths))
    before = compiled()
    result = xp.jit(lambda x: x * 1.25 + xp.arange(x.size))(da.from_array(data, (lengths,)))
    assert_array_equal(result.compute(), data * 1.25 + np.arange(data.size))
    assert max(count - before[worker] for worker, count in compiled().items()) == 1


def test_a_reduction_over_16_gb_fits_in_two_workers_of_2_gb(client):
    n = 2_000_000_000
    data = da.arange(n, chunks=8_000_000, dtype=np.int64)
    assert data.nbytes == 16 * 10**9
    workers = client.run(os.getpid)
    assert xp.jit(lambda x: xp.sum(2 * x + 1))(data).compute() == n * n
    assert client.run(os.getpid) == workers  # neither was restarted for its memory
    traffic = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics)
    assert {place for metrics in traffic.values() for place, _ in metrics} == {"memory-read"}


def test_a_worker_killed_in_mid_run_changes_no_answer(client):
    start = np.random.default_rng(0).standard_normal((800, 20))

    def program(u):
        u[1:] += u[:-1]
        return u / xp.sum(u * u, axis=0)

    def pause_at_the_end(chunk, block_id=None):
        if block_id == (7, 0) and not Event("killed").is_set():
            Event("reached").set()
            Event("killed").wait(60)
        return chunk

    chunked = da.from_array(start, (100, 20))
    undisturbed = xp.jit(program)(chunked.copy()).compute()
    paused = chunked.map_blocks(pause_at_the_end, meta=chunked._meta)
    future = client.compute(xp.jit(program)(paused))
    assert Event("reached").wait(60)
    pids = client.run(os.getpid)
    while not (holders := [worker for worker, keys in client.has_what().items() if _ours(keys)]):
        assert not future.done()
    psutil.Process(pids[holders[0]]).kill()
    Event("killed").set()
    assert_array_equal(future.result(timeout=120), undisturbed)
    client.wait_for_workers(2, timeout=120)
    assert pids[holders[0]] not in client.run(os.getpid).values()


def _ours(keys):
    return any(key[0].startswith("partial") for key in keys)

"""Dask arrays going in and coming out."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp

pytestmark = pytest.mark.usefixtures("in_process")

DATA = np.arange(24.0).reshape(6, 4)


def test_numpy_programs_do_not_import_dask():
    program = (
        "import sys, lazyarr as xp; xp.config(backend='numpy');"
        "print(xp.jit(xp.sum)(xp.asarray([1, 2]) + 1), 'dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "5 False\n"


def test_nothing_is_computed_until_asked(counted):
    chunked = counted(DATA, 2)
    x = xp.asarray(chunked, copy=True)
    y = xp.stack([x + chunked, chunked * x, xp.asarray([chunked, x], dtype=xp.float32)[0]])
    handed = xp.to_dask(y)
    jitted = xp.jit(lambda a, b, scale: {"out": xp.sum(a * b) * scale})(chunked, DATA[0], 0.5)
    assert isinstance(jitted["out"], da.Array) and not counted.reads
    assert_array_equal(handed.compute(), [2 * DATA, DATA**2, DATA])
    assert jitted["out"].compute() == (DATA * DATA[0]).sum() / 2


def test_evaluation_uses_the_active_scheduler():
    calls = []

    def scheduler(graph, keys, **options):
        calls.append(keys)
        return dask.get(graph, keys)

    x = xp.asarray(da.from_array(DATA, 2))
    with dask.config.set(scheduler=scheduler):
        assert float(xp.sum(x)) == DATA.sum()
        assert str(x * 2) == str(DATA * 2)
        low, high = xp.compute(xp.min(x, axis=0), x + 1)
    assert len(calls) == 3
    assert_array_equal(low, DATA[0])
    assert_array_equal(high, DATA + 1)


def test_a_result_shares_no_memory_with_a_persisted_chunk():
    chunked = da.from_array(DATA, -1).persist()
    xp.asarray(chunked).compute()[...] = 0
    assert_array_equal(chunked.compute(), np.arange(24.0).reshape(6, 4))


def test_printing_computes_only_the_edges(counted):
    values = np.arange(5000).reshape(500, 10)
    x = xp.asarray(counted(values, (50, 10))) * 2
    assert str(x) == str(values * 2)
    assert sorted(counted.reads) == [(0, 0), (9, 0)]
    assert repr(x).endswith("9998]], shape=(500, 10), dtype=int64)")


def test_a_small_held_value_is_computed_at_most_twice(counted):
    total = xp.sum(xp.asarray(counted(DATA, (3, 4))))
    assert [float(total + i) for i in range(5)] == [DATA.sum() + i for i in range(5)]
    assert len(counted.reads) <= 2 * 2


def test_a_large_held_value_stays_chunked():
    x = xp.asarray(da.ones(1 << 21, chunks=1 << 19)) * 2
    assert [float(xp.sum(x) + i) for i in range(3)] == [2**22 + i for i in range(3)]
    assert xp.to_dask(x).numblocks == (4,)


@pytest.mark.parametrize("chunks", [None, 5, (2, -1), {0: 4, 1: 1}, "auto", ((1, 5), (4,))])
@pytest.mark.parametrize("source", [DATA, da.from_array(DATA, 3)], ids=["numpy", "dask"])
def test_to_dask_takes_any_form_of_chunks(source, chunks):
    result = xp.to_dask(xp.cumulative_sum(xp.asarray(source), axis=0), chunks=chunks)
    if chunks is not None:
        assert result.chunks == da.empty(DATA.shape, chunks=chunks).chunks
    assert_array_equal(result.compute(), DATA.cumsum(0))


def test_to_dask_refuses_chunks_that_do_not_fit():
    with pytest.raises(ValueError, match="Chunks do not add up"):
        xp.to_dask(DATA, chunks=((1, 2), (4,)))


def test_later_writes_do_not_change_a_result():
    plain, chunked = DATA.copy(), da.from_array(DATA, 2)
    recorded = xp.asarray(chunked)
    results = xp.to_dask(xp.asarray(plain) + recorded), xp.jit(xp.add)(plain, chunked)
    plain[...] = chunked[...] = 0
    assert_array_equal(dask.compute(*results), [2 * DATA] * 2)
    assert_array_equal(recorded.compute(), DATA)


@pytest.mark.parametrize("mutable", [(), "u"])
def test_a_written_argument_is_rebound_and_its_chunks_are_untouched(mutable):
    def step(u, total):
        u[1:] += u[:-1]
        total += xp.sum(u, axis=0)
        return u

    u, total = da.from_array(DATA.copy(), (2, 4)).persist(), np.ones(4)
    before = u.copy()
    assert xp.jit(step, mutable=mutable)(u, total) is u
    expected = np.vstack([DATA[:1], DATA[1:] + DATA[:-1]])
    assert u.chunks == before.chunks
    assert_array_equal(dask.compute(u, before), [expected, DATA])
    assert_array_equal(total, 1 + expected.sum(0))


def test_a_written_argument_may_be_passed_twice():
    def add_into(a, b):
        a += b

    u = da.ones(4, chunks=2)
    xp.jit(add_into, strict=True)(u, u)
    assert_array_equal(u.compute(), np.full(4, 2))


def test_jit_may_capture_a_dask_array_or_get_one_inside_a_lazy_array(counted):
    chunked = counted(DATA, 3)
    lazy = xp.jit(lambda x: x * 2)(xp.asarray(chunked))
    assert isinstance(lazy, xp.Array) and not counted.reads
    assert_array_equal(lazy.compute(), DATA * 2)
    project = xp.jit(lambda w: xp.asarray(chunked) @ w)
    for w in (DATA[0], DATA[1]):
        assert_array_equal(project(w), DATA @ w, strict=True)


def test_xarray_and_zarr_data_flow_in_and_out(tmp_path):
    da.from_array(DATA, (2, 4)).to_zarr(tmp_path / "in")
    labelled = xarray.DataArray(da.from_zarr(tmp_path / "in"), dims=("time", "site"))
    anomaly = xarray.apply_ufunc(xp.jit(lambda x: x - xp.mean(x, axis=0)), labelled, dask="allowed")
    anomaly.data.to_zarr(tmp_path / "out")
    assert_allclose(da.from_zarr(tmp_path / "out").compute(), DATA - DATA.mean(0))


def test_a_chunked_data_array_is_not_computed_on_the_way_in(counted):
    labelled = xarray.DataArray(counted(DATA, (2, 4)), dims=("time", "site"))
    result = xp.to_dask(xp.add(xp.asarray(labelled), labelled.data))
    assert not counted.reads
    assert result.chunks == labelled.chunks
    assert_array_equal(result.compute(), 2 * DATA)


@pytest.mark.parametrize(
    "chunked",
    [
        da.from_array(np.asfortranarray(DATA), 3),
        da.from_array(DATA.astype(">f8"), 3),
        da.from_array(DATA, ((0, 2, 0, 4), (4, 0))),
        da.from_array(DATA[::-1], 4)[::-1],
        da.from_array(DATA, 3).map_blocks(np.int16, dtype=float),
    ],
    ids=["fortran", "big-endian", "empty chunks", "reversed", "misdeclared dtype"],
)
def test_untidy_chunks(chunked, compiled):
    assert_array_equal((xp.asarray(chunked) / 7).compute(), DATA / 7, strict=True)


def test_scalars_and_empty_arrays():
    empty = xp.asarray(da.zeros((0, 3), chunks=2))
    assert_array_equal(xp.sum(empty, axis=0).compute(), np.zeros(3))
    assert xp.to_dask(empty + 1).compute().shape == (0, 3)
    assert float(xp.asarray(da.ones(5, chunks=2).sum()) * 2) == 10


def test_a_selection_can_be_compacted():
    def low(x):
        return np.percentile(x[x > 3], 30) + np.cumsum(x[x > 3])[-2]

    assert xp.jit(low, strict=True)(da.from_array(DATA, 2)).compute() == low(DATA)


def test_unknown_chunk_sizes_are_refused():
    chunked = da.arange(6, chunks=2)
    for call in (xp.asarray, xp.jit(xp.sum)):
        with pytest.raises(ValueError, match=r"unknown chunk sizes.*compute_chunk_sizes"):
            call(chunked[chunked > 2])


def test_explain_refuses_rather_than_compute_a_dask_array(counted):
    chunked = counted(DATA, 3)
    for explain in (xp.explain, xp.jit(xp.exp).explain, xp.jit(lambda _: xp.exp(chunked)).explain):
        for x in (chunked, xp.asarray(chunked) + 1):
            with pytest.raises(TypeError, match="give it one chunk"):
                explain(x)
    assert not counted.reads


def test_unsupported_chunks_are_refused():
    with pytest.raises(TypeError, match="masked"):
        xp.asarray(da.ma.masked_less(da.arange(4), 2))
    with pytest.raises(TypeError, match="masked"):
        xp.asarray(da.arange(4).map_blocks(np.ma.masked_less, 2, meta=np.empty(0, int))).compute()
    with pytest.raises(TypeError, match="float16"):
        xp.asarray(da.ones(4, dtype="f2"))
    with pytest.raises(ValueError, match=r"declares a chunk of shape \(2,\).*\(1,\)"):
        xp.sum(da.ones(4, chunks=2).map_blocks(lambda chunk: chunk[1:])).compute()


def test_an_error_in_a_task_names_the_users_line():
    table, indices = xp.arange(3), da.from_array(np.array([0, 1, 2, 7]), 2)
    picked, line = table[xp.asarray(indices)], sys._getframe().f_lineno
    with pytest.raises(IndexError, match=rf"test_interface.py:{line}\b"):
        picked.compute()

import dask
import dask.array as da
import pytest

from lazyarr.dask import chunking


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def counted():
    """Make Dask arrays that list, in `reads`, the chunks that are computed."""

    def make(values, chunks):
        def read(chunk, block_id=None):
            make.reads.append(block_id)
            return chunk

        array = da.from_array(values, chunks)
        return array.map_blocks(read, meta=array._meta, name=f"read-{next(names)}")

    make.reads, names = [], iter(range(1000))
    return make


@pytest.fixture
def tiny_limit(monkeypatch):
    """Let no task gather more than 1,000 bytes."""
    monkeypatch.setattr(chunking, "GATHER_LIMIT", 1000)

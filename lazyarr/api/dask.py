"""Handing a recorded graph back to Dask, which is imported only then."""

from collections.abc import Sequence
from typing import Any

from lazyarr.api import operands
from lazyarr.api.array import Array
from lazyarr.api.cell import without_parameters


def to_dask(x: Any, /, chunks: Any = None) -> Any:
    """Return `x` as a Dask array whose tasks run fused kernels. Nothing is computed.

    `chunks` takes any form that `dask.array` does. By default the chunks follow those of the
    Dask arrays that `x` is made from. NumPy arrays that `x` reads are copied into the graph.
    """
    return dask_arrays([operands.as_array(x)], chunks)[0]


def dask_arrays(arrays: Sequence[Array], chunks: Any = None) -> list[Any]:
    """Return Dask arrays that share their common tasks."""
    from lazyarr.chunked.tasks import to_dask

    return to_dask([without_parameters(x._node, "to_dask()") for x in arrays], chunks)

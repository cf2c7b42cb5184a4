"""Arrays made from Dask's: handing them back, and printing them. Dask is imported only then."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node
from lazyarr.lazy import borrowed
from lazyarr.lazy.concrete import value_of, without_parameters
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.assembly import concat
from lazyarr.ops.movement import slice_axis
from lazyarr.ops.sources import external_among


def to_dask(x: Any, /, chunks: Any = None) -> Any:
    """Return `x` as a Dask array whose tasks run fused kernels. Nothing is computed.

    `chunks` takes any form that `dask.array` does. By default the chunks follow those of the
    Dask arrays that `x` is made from. NumPy arrays that `x` reads are copied into the graph.
    """
    return dask_arrays([operands.as_array(x)], chunks)[0]


def rebind(target: Any, value: Any) -> None:
    """Make the Dask array `target` stand for `value`, in its own chunks, as assignment does."""
    from dask.array.core import handle_out

    handle_out(target, value.rechunk(target.chunks))


def is_chunked(nodes: Sequence[Node]) -> bool:
    """Return whether any of `nodes` is made from a Dask array."""
    with graph_lock:
        return external_among(toposort(nodes)) is not None


def refuse_to_explain(nodes: Sequence[Node]) -> None:
    """Raise if any of `nodes` is made from a Dask array, which a plan would need whole."""
    if is_chunked(nodes):
        raise TypeError(
            "explain shows a plan for arrays in memory, not for Dask arrays: give it one chunk, "
            "such as x.blocks[0].compute(), and see the tasks with to_dask(result).dask"
        )


def summary(x: Array, separator: str = " ", prefix: str = "") -> str | None:
    """Return the printed form of a large array made from Dask's, computing only its edges."""
    options = np.get_printoptions()
    if x.size <= options["threshold"] or not is_chunked([x._cell.node]):
        return None
    node, edge = x._node, options["edgeitems"]
    for axis, length in enumerate(x.shape):
        if length > 2 * edge:  # one element more, which NumPy prints as "..."
            ends = range(edge + 1), range(length - edge, length)
            node = concat([slice_axis(node, axis, end) for end in ends], axis)
    values = value_of(node, "printing")
    return np.array2string(values, threshold=0, separator=separator, prefix=prefix)


def dask_arrays(arrays: Sequence[Array], chunks: Any = None) -> list[Any]:
    """Return Dask arrays that share their common tasks."""
    from lazyarr.dask.tasks import to_dask

    roots = [without_parameters(x._node, "to_dask()") for x in arrays]
    with graph_lock:
        borrowed.verify(borrowed.checks_for(toposort(roots)))
    return to_dask(roots, chunks)

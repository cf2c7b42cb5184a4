"""The primitive that stands for a Dask array. Importing this does not import Dask."""

import math
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from lazyarr.ir.dtypes import NDArray, as_dtype
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.sources import External


class _DaskArray(External):
    def key(self, node: Node) -> Hashable:
        return str(node.params["array"].name)

    def evaluate(self, roots: Sequence[Node]) -> list[NDArray]:
        from lazyarr.dask.tasks import evaluate

        return evaluate(roots)


def _spec(*, array: Any) -> Spec:
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            f"this Dask array has unknown chunk sizes (shape {array.shape}), and lazyarr needs "
            "every shape: call its compute_chunk_sizes() first"
        )
    if isinstance(array._meta, np.ma.MaskedArray):
        raise TypeError(
            "lazyarr does not support masked chunks: use dask.array.ma.filled(x, value)"
        )
    return Spec(tuple(map(int, array.shape)), as_dtype(array.dtype))


def _is_not_local(*, array: Any) -> NoReturn:
    raise AssertionError("a graph that reads a Dask array is split into tasks before it runs")


DASK_ARRAY = _DaskArray(name="dask_array", infer=_spec, numpy=_is_not_local)


def is_dask_array(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("dask.array"), "Array", ()))


def holds_dask_array(value: Any) -> bool:
    """Return whether `value` is a Dask array, or wraps one as xarray's objects do."""
    is_collection = hasattr(value, "__dask_graph__")
    return is_collection and (is_dask_array(value) or is_dask_array(getattr(value, "data", None)))


def dask_source(holder: Any) -> Node:
    """Return a node for the value that the Dask array in `holder` has now."""
    array = holder if is_dask_array(holder) else holder.data
    # Assignment rebinds a Dask array's graph, so keep an object of our own.
    return DASK_ARRAY(array=array.copy())

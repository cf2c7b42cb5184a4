"""Finding the values of given ranks along the last axis, without sorting. NaN ranks last."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.native import Native, along
from lazyarr.ir.node import Node, Op
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import no_slope
from lazyarr.ops.movement import all_batched, broadcast, reshape
from lazyarr.ops.numpy_functions import select_function, sort_function
from lazyarr.ops.sorting import ARGSORT, ordering
from lazyarr.ops.sources import IOTA

_MOST_RANKS = 24
"""For more distinct ranks than this, one sort is quicker than a partition for each."""


def _settle(rows: NDArray, ranks: list[int]) -> None:
    """Put the value of each of the ascending `ranks` at that position. Others may be lost.

    NumPy partitions with vector instructions only around a single rank, so this bisects them.
    """
    last = rows.shape[-1] - 1
    if inner := [rank for rank in ranks if 0 < rank < last]:
        pivot = inner[(len(inner) - 1) // 2]
        rows.partition(pivot)
        _settle(rows[..., :pivot], [rank for rank in ranks if rank < pivot])
        _settle(rows[..., pivot + 1 :], [rank - pivot - 1 for rank in ranks if rank > pivot])
        return
    ends = {rank: (np.maximum if rank else np.fmin).reduce(rows, axis=-1) for rank in ranks}
    for rank, values in ends.items():
        rows[..., rank] = values


def _select(x: NDArray, ranks: NDArray) -> NDArray:
    rows, distinct = np.array(x, order="C"), np.unique(ranks)
    if distinct.size > _MOST_RANKS:
        rows.sort()
    else:
        _settle(rows, distinct.tolist())
    return np.take_along_axis(rows, ranks, -1)


def _native_select(x: Node, ranks: Node) -> Native | None:
    # Where NumPy has no vectorised selection, its sort of wide numbers is the quicker.
    if ranks.shape[-1] > _MOST_RANKS or (x.dtype.itemsize > 2 and not select_function(x.dtype)):
        step = ordering("select_by_sorting", x, sort_function(x.dtype))
    else:
        step = ordering("select", x, select_function(x.dtype))
    rows, picks = (along(x.shape, x.ndim - 1, loop) for loop in range(2))
    return step and replace(step, loops=(rows, picks, picks))


def _in_each_row(x: Node, positions: Node) -> Node:
    rows = [
        broadcast(reshape(IOTA(length=n), (n,) + (1,) * (x.ndim - 1 - axis)), positions.shape)
        for axis, n in enumerate(x.shape[:-1])
    ]
    return GATHER(x, *rows, positions)


def _select_jvp(tangents: Sequence[Node], out: Node, x: Node, ranks: Node) -> Node:
    return _in_each_row(tangents[0], _in_each_row(ARGSORT(x, stable=True), ranks))


def _leading_axes(call: Node, position: int | None) -> range:
    return range(call.ndim - 1)


# `take_along_axis(sort(x), ranks, -1)` for real `x`. The two have the same leading axes.
SELECT: Op = Op(
    name="select",
    infer=lambda x, ranks: (ranks.shape, x.dtype),
    numpy=_select,
    native=_native_select,
    jvp=_select_jvp,
    batch=lambda batched, *inputs: SELECT(*all_batched(batched, inputs)),
    work=lambda x, ranks: x.size,
    mapped_axes=_leading_axes,
)


def _native_partition(x: Node, *, kth: tuple[int, ...], of_indices: bool = False) -> Native | None:
    """NumPy has vectorised functions for a single rank only."""
    if len(kth) != 1:
        return None
    method = "argpartition" if of_indices else "partition"
    function = select_function(x.dtype, of_indices=of_indices)
    return ordering(method, x, function, kth[0] + x.shape[-1] * (kth[0] < 0), copies=of_indices)


def _partition_jvp(tangents: Sequence[Node], out: Node, x: Node, *, kth: tuple[int, ...]) -> Node:
    # The order may not be that of `argpartition`, so each result finds its source by rank.
    return _select_jvp(tangents, out, x, ARGSORT(ARGSORT(out, stable=True), stable=False))


PARTITION: Op = Op(
    name="partition",
    infer=lambda x, *, kth: x.spec,
    numpy=lambda x, *, kth: np.partition(x, np.array(kth, INT64)),
    native=_native_partition,
    jvp=_partition_jvp,
    batch=lambda batched, x, *, kth: PARTITION(x, kth=kth),
    mapped_axes=_leading_axes,
)

ARGPARTITION: Op = Op(
    name="argpartition",
    infer=lambda x, *, kth: (x.shape, INT64),
    numpy=lambda x, *, kth: np.argpartition(x, np.array(kth, INT64)),
    native=lambda x, *, kth: _native_partition(x, kth=kth, of_indices=True),
    jvp=no_slope,
    batch=lambda batched, x, *, kth: ARGPARTITION(x, kth=kth),
    mapped_axes=_leading_axes,
)

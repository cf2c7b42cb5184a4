"""Finding the values of given ranks along the last axis, without sorting. NaN ranks last."""

from collections.abc import Sequence

import numpy as np

from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.node import Node, Op
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import no_slope
from lazyarr.ops.movement import all_batched, broadcast, reshape
from lazyarr.ops.rows import across_rows
from lazyarr.ops.sorting import ARGSORT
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
    def select(rows: NDArray, wanted: NDArray, out: NDArray) -> None:
        rows, distinct = np.array(rows, order="C"), np.unique(wanted)
        if distinct.size > _MOST_RANKS:
            rows.sort()
        else:
            _settle(rows, distinct.tolist())
        out[...] = np.take_along_axis(rows, wanted, -1)

    values = np.empty(ranks.shape, x.dtype)
    across_rows(select, x, ranks, values)
    return values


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
    jvp=_select_jvp,
    batch=lambda batched, *inputs: SELECT(*all_batched(batched, inputs)),
    work=lambda x, ranks: x.size,
    mapped_axes=_leading_axes,
)


def _partition(x: NDArray, *, kth: tuple[int, ...]) -> NDArray:
    def partition(rows: NDArray, out: NDArray) -> None:
        out[...] = rows
        out.partition(np.array(kth, INT64))

    values = np.empty(x.shape, x.dtype)
    across_rows(partition, x, values)
    return values


def _partition_jvp(tangents: Sequence[Node], out: Node, x: Node, *, kth: tuple[int, ...]) -> Node:
    # The order may not be that of `argpartition`, so each result finds its source by rank.
    return _select_jvp(tangents, out, x, ARGSORT(ARGSORT(out, stable=True), stable=False))


def _argpartition(x: NDArray, *, kth: tuple[int, ...]) -> NDArray:
    def argpartition(rows: NDArray, out: NDArray) -> None:
        out[...] = rows.argpartition(np.array(kth, INT64))

    order = np.empty(x.shape, INT64)
    across_rows(argpartition, x, order)
    return order


PARTITION: Op = Op(
    name="partition",
    infer=lambda x, *, kth: x.spec,
    numpy=_partition,
    jvp=_partition_jvp,
    batch=lambda batched, x, *, kth: PARTITION(x, kth=kth),
    mapped_axes=_leading_axes,
)

ARGPARTITION: Op = Op(
    name="argpartition",
    infer=lambda x, *, kth: (x.shape, INT64),
    numpy=_argpartition,
    jvp=no_slope,
    batch=lambda batched, x, *, kth: ARGPARTITION(x, kth=kth),
    mapped_axes=_leading_axes,
)

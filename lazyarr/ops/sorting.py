"""Sorting and binary search, along the last axis. NaN sorts last."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.node import Node, Op
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import no_slope
from lazyarr.ops.movement import all_batched, broadcast, reshape
from lazyarr.ops.sources import IOTA


def _sort(x: NDArray, *, stable: bool) -> NDArray:
    # The stable sort is many times slower. It matters only where equal values can be told apart.
    if stable and x.dtype.kind == "f":
        stable = bool(np.signbit(x[x == 0]).any())
    return np.sort(x, stable=stable and x.dtype.kind in "fc")


def _sort_jvp(tangents: Sequence[Node], out: Node, x: Node, *, stable: bool) -> Node:
    rows = [
        broadcast(reshape(IOTA(length=n), (n,) + (1,) * (x.ndim - 1 - axis)), x.shape)
        for axis, n in enumerate(x.shape[:-1])
    ]
    return GATHER(tangents[0], *rows, ARGSORT(x, stable=True))


SORT: Op = Op(
    name="sort",
    infer=lambda x, *, stable: x.spec,
    numpy=_sort,
    jvp=_sort_jvp,
    batch=lambda batched, x, *, stable: SORT(x, stable=stable),
    mapped_axes=lambda call, position: range(call.ndim - 1),
)

ARGSORT: Op = Op(
    name="argsort",
    infer=lambda x, *, stable: (x.shape, INT64),
    numpy=lambda x, *, stable: np.argsort(x, stable=stable).astype(INT64, copy=False),
    jvp=no_slope,
    batch=lambda batched, x, *, stable: ARGSORT(x, stable=stable),
    mapped_axes=lambda call, position: range(call.ndim - 1),
)


def _search(table: NDArray, values: NDArray, *, side: Any) -> NDArray:
    positions = np.empty(values.shape, INT64)
    for row in np.ndindex(table.shape[:-1]):
        positions[row] = np.searchsorted(table[row], values[row], side)
    return positions


def _search_batch(batched: Sequence[bool], table: Node, values: Node, *, side: str) -> Node:
    if batched[0] or table.ndim > 1:  # otherwise one table serves any shape of values
        table, values = all_batched(batched, (table, values))
    return SEARCHSORTED(table, values, side=side)


# The leading axes of `table` are the first axes of `values` too.
SEARCHSORTED: Op = Op(
    name="searchsorted",
    infer=lambda table, values, *, side: (values.shape, INT64),
    numpy=_search,
    jvp=no_slope,
    batch=_search_batch,
    mapped_axes=lambda call, position: range(
        call.inputs[0].ndim - 1 if position == 0 else call.ndim
    ),
)

"""Sorting and binary search, along the last axis. NaN sorts last."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import INT64, NDArray, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.native import Native, along
from lazyarr.ir.node import Node, Op
from lazyarr.ops.assembly import GATHER, concat
from lazyarr.ops.elementwise import MAXIMUM, no_slope
from lazyarr.ops.movement import all_batched, broadcast, reshape
from lazyarr.ops.numpy_functions import sort_function
from lazyarr.ops.reductions import identity, reduce
from lazyarr.ops.sources import IOTA, constant
from lazyarr.ops.terms import Term, count, isnan, on_terms, where

# Short rows are ranked by comparing all pairs, which is little code. Rows in bulk repay the code
# of a sorting network, which vectorises across them. Past these lengths, NumPy takes fewer steps.
_MAX_LENGTH, _MAX_RANKED_IN_BULK, _MAX_STABLE_NETWORK = 32, 16, 12
_BULK = 1024
_SAMPLE = 1024
_WORK = 40
"""The time for each element of a sort, in additions."""


def _precedes(x: Term, y: Term, *, or_equal: bool) -> Term:
    if x.dtype.kind != "f":
        return x <= y if or_equal else x < y
    return (x <= y) | isnan(y) if or_equal else ~((y <= x) | isnan(x))


def _is_bulk(x: Term | Node) -> bool:
    return math.prod(x.shape[:-1]) >= _BULK


def _is_short(x: Term | Node, most: int) -> bool:
    return x.dtype.kind != "c" and x.shape[-1] <= most


def _in_order(x: Term, items: Term) -> Term:
    """Return `items` in the stable order of `x`, without a branch or a computed address."""
    position = count(x.shape[-1])
    other, own = x.column(), x.row()
    ahead = where(
        position.column() < position.row(),
        _precedes(other, own, or_equal=True),
        _precedes(other, own, or_equal=False),
    )
    rank = ahead.astype(INT64).sum(-2)
    lowest = identity(MAXIMUM, items.dtype).item()
    chosen = where(rank.column().equals(position.row()), items.column(), lowest)
    return Term(reduce(chosen.node, [len(x.shape) - 1], MAXIMUM))


def _merge_exchanges(n: int) -> Iterator[tuple[int, int]]:
    """Yield the pairs of Batcher's odd-even merge sort."""
    for run in (1 << level for level in range((n - 1).bit_length())):
        for distance in (run >> level for level in range(run.bit_length())):
            for i in range(distance % run, n - distance):
                is_lower = (i - distance % run) // distance % 2 == 0
                if is_lower and i // (2 * run) == (i + distance) // (2 * run):
                    yield i, i + distance


def _neighbour_exchanges(n: int) -> Iterator[tuple[int, int]]:
    """Yield more pairs than that, but those of a stable sort."""
    return ((i, i + 1) for turn in range(n) for i in range(turn % 2, n - 1, 2))


def _by_network(x: Term, exchanges: Iterable[tuple[int, int]]) -> Term:
    items = [x.part(-1, i, i + 1) for i in range(x.shape[-1])]
    for i, j in exchanges:
        stays = _precedes(first := items[i], second := items[j], or_equal=True)
        items[i], items[j] = where(stays, first, second), where(stays, second, first)
    return Term(concat([item.node for item in items], len(x.shape) - 1))


def _sorts_inline(x: Term | Node, *, stable: bool) -> bool:
    tells_ties = stable and x.dtype.kind == "f"  # by the sign of zero
    return _is_short(x, _MAX_STABLE_NETWORK if tells_ties and _is_bulk(x) else _MAX_LENGTH)


def _ranks_inline(x: Term | Node, *, stable: bool) -> bool:
    """Only NumPy's own code knows the order that its unstable sort gives to ties."""
    return stable and _is_short(x, _MAX_RANKED_IN_BULK if _is_bulk(x) else _MAX_LENGTH)


def _expand_sort(x: Term, *, stable: bool) -> Term | None:
    if not _sorts_inline(x, stable=stable):
        return None
    if not _is_bulk(x):
        return _in_order(x, x)
    exchanges = _neighbour_exchanges if stable and x.dtype.kind == "f" else _merge_exchanges
    return _by_network(x, exchanges(x.shape[-1]))


def _expand_argsort(x: Term, *, stable: bool) -> Term | None:
    return _in_order(x, count(x.shape[-1])) if _ranks_inline(x, stable=stable) else None


def _sort(x: NDArray, *, stable: bool) -> NDArray:
    # The stable sort is many times slower. It matters only where equal values can be told apart.
    kind, out = x.dtype.kind, np.array(x, order="C")
    out.sort(stable=stable and (kind == "c" or (kind == "f" and bool(np.signbit(x[x == 0]).any()))))
    return out


def _argsort(x: NDArray, *, stable: bool) -> NDArray:
    # Floats are seldom equal, and without ties the quicker sort gives the same order.
    guesses = stable and x.dtype.kind == "f" and _ascends(np.sort(x[..., :_SAMPLE]))
    order = np.argsort(x, stable=stable and not guesses)
    if guesses and not _ascends(np.take_along_axis(x, order, -1)):
        return np.argsort(x, stable=True)
    return order


@exact_equality
class Ordering(NamedTuple):
    """Code that orders each row. Its first numbers are NumPy's functions."""

    method: str


def ordering(method: str, x: Node, *numbers: int | None, copies: bool = True) -> Native | None:
    """Return the native step for the rows of `x`, if none of the `numbers` is missing."""
    found = tuple([number for number in numbers if number is not None])
    if x.dtype.kind == "c" or len(found) < len(numbers):
        return None
    loops, scratch = along(x.shape, x.ndim - 1), x.shape[-1] * x.dtype.itemsize * copies
    return Native(Ordering(method), (loops, loops), x.ndim - 1, _WORK * x.size, found, scratch)


def _native_sort(x: Node, *, stable: bool) -> Native | None:
    method = "stable_sort" if stable and x.dtype.kind == "f" else "sort"
    return ordering(method, x, sort_function(x.dtype), copies=False)


def _native_argsort(x: Node, *, stable: bool) -> Native | None:
    quick, merging = (sort_function(x.dtype, of_indices=True, stable=s) for s in (False, True))
    method = "stable_argsort" if stable else "argsort"
    return ordering(method, x, quick, merging, sort_function(INT64))


def _ascends(rows: NDArray) -> bool:
    return bool((rows[..., 1:] > rows[..., :-1]).all())


def _sort_jvp(tangents: Sequence[Node], out: Node, x: Node, *, stable: bool) -> Node:
    return GATHER(tangents[0], *_counting(x.ndim - 1, x.shape), ARGSORT(x, stable=True))


def _counting(axes: int, shape: Shape) -> list[Node]:
    """Return the position of each element on each of the first `axes`."""
    return [
        broadcast(reshape(IOTA(length=n), (n,) + (1,) * (len(shape) - 1 - axis)), shape)
        for axis, n in enumerate(shape[:axes])
    ]


SORT: Op = Op(
    name="sort",
    infer=lambda x, *, stable: x.spec,
    numpy=_sort,
    native=_native_sort,
    expand=on_terms(_expand_sort),
    expands=_sorts_inline,
    jvp=_sort_jvp,
    batch=lambda batched, x, *, stable: SORT(x, stable=stable),
    mapped_axes=lambda call, position: range(call.ndim - 1),
)

ARGSORT: Op = Op(
    name="argsort",
    infer=lambda x, *, stable: (x.shape, INT64),
    numpy=_argsort,
    native=_native_argsort,
    expand=on_terms(_expand_argsort),
    expands=_ranks_inline,
    jvp=no_slope,
    batch=lambda batched, x, *, stable: ARGSORT(x, stable=stable),
    mapped_axes=lambda call, position: range(call.ndim - 1),
)


def _search(table: NDArray, values: NDArray, *, side: Any) -> NDArray:
    positions = np.empty(values.shape, INT64)
    for row in np.ndindex(table.shape[:-1]):
        positions[row] = np.searchsorted(table[row], values[row], side)
    return positions


def _bisect(table: Term, values: Term, *, side: str) -> Term | None:
    """Halve a range whose length is known, so that every value takes the same steps."""
    if table.dtype.kind == "c":
        return None
    rows, length = _counting(len(table.shape) - 1, values.shape), table.shape[-1]
    start = Term(constant(0, INT64, values.shape))
    while length:  # the answer is from `start` to `start + length`
        step = (length + 1) // 2
        probe = Term(GATHER(table.node, *rows, (start + (step - 1)).node))
        start = start + where(_precedes(probe, values, or_equal=side == "right"), step, 0)
        length //= 2
    return start


def _search_batch(batched: Sequence[bool], table: Node, values: Node, *, side: str) -> Node:
    if batched[0] or table.ndim > 1:  # otherwise one table serves any shape of values
        table, values = all_batched(batched, (table, values))
    return SEARCHSORTED(table, values, side=side)


# The leading axes of `table` are the first axes of `values` too.
SEARCHSORTED: Op = Op(
    name="searchsorted",
    infer=lambda table, values, *, side: (values.shape, INT64),
    numpy=_search,
    expand=on_terms(_bisect),
    expands=lambda table, values, *, side: table.dtype.kind != "c",
    jvp=no_slope,
    batch=_search_batch,
    mapped_axes=lambda call, position: range(
        call.inputs[0].ndim - 1 if position == 0 else call.ndim
    ),
)

"""Loops that fold, scan or compress a delayed array."""

import math
from collections.abc import Callable, Sequence

from lazyarr.capture.ragged import delayed, layout
from lazyarr.capture.ragged.delayed import Delayed
from lazyarr.capture.ragged.integers import ZERO, Linear, bounded
from lazyarr.capture.ragged.layout import Extent
from lazyarr.capture.ragged.nests import MAX_UNROLLED, Counters, State, nest
from lazyarr.ir.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType
from lazyarr.ir.node import Node
from lazyarr.ir.trace import quietly
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.reductions import identity
from lazyarr.ops.sources import constant, full_like

_ROWS_PER_PASS, _MAX_JAMMED_NODES = 4, 8
_LONG = 1024
_WIDER = {"float32": FLOAT64, "complex64": COMPLEX128}


def for_dtype(combine: Elementwise, dtype: DType) -> Elementwise:
    if dtype != BOOL:
        return combine
    is_any = combine in (scalar.ADD, scalar.MAXIMUM, scalar.BITWISE_OR)
    return scalar.BITWISE_OR if is_any else scalar.BITWISE_AND


def fold(x: Delayed, axes: Sequence[int], combine: Elementwise) -> Delayed:
    """Reduce `axes` of `x`, and keep its dtype."""
    from lazyarr.control.body import UNORDERED_ADD

    dtype, combine = x.dtype, for_dtype(combine, x.dtype)
    order, kept = x.loop_order(), [axis for axis in range(len(x.extents)) if axis not in axes]
    extents = tuple(x.extents[axis] for axis in kept)
    looped = [axis for axis in order if (x.extents[axis].fixed or math.inf) > MAX_UNROLLED]
    if combine is scalar.ADD:  # one running total in single precision would lose digits
        x = x.astype(_WIDER.get(dtype.name, dtype))
    start = constant(identity(combine, x.dtype), x.dtype)

    def step(counters: Counters, state: State) -> State:
        add = UNORDERED_ADD if combine is scalar.ADD else combine
        return [add(state[0], x.at(counters))]

    def one_result(counters: Counters, state: State) -> State:
        inner = x.lengths([axis for axis in order if axis in axes])
        (total,) = nest(inner, [start], step, counters)
        return [delayed.put(state[0], cast(total, dtype), [counters[axis] for axis in kept])]

    if looped and looped[-1] in kept and not set(axes).isdisjoint(looped):
        filled = delayed.evaluated(delayed.whole(start)._replace(extents=extents))
        return delayed.corner(_row_by_row(x, kept, combine, filled), extents).astype(dtype)
    (storage,) = nest(x.lengths(kept), [delayed.new_storage(extents, dtype)], one_result)
    return delayed.corner(storage, extents)


def extremum(x: Delayed, axes: Sequence[int], combine: Elementwise) -> Delayed:
    """Like `fold`, with the slope that is shared among ties. That needs no running extremum."""
    best = fold(x, axes, combine)
    kept = iter(range(len(x.extents)))
    spread = best.with_axes(
        [None if axis in axes else next(kept) for axis in range(len(x.extents))]
    )

    def among_winners(value: Callable[[Node], Node]) -> Delayed:
        def term(element: Node, most: Node) -> Node:
            wins = scalar.BITWISE_OR(scalar.EQUAL(element, most), scalar.ISNAN(element))
            return scalar.WHERE(wins, value(element), 0)

        terms = delayed.combine(term, [x, spread._replace(extents=x.extents)], x.extents)
        return fold(terms, axes, scalar.ADD)

    def sloped(most: Node, total: Node, count: Node) -> Node:
        return scalar.SLOPED_AS(scalar.STOP_GRADIENT(most), scalar.DIVIDE(total, count))

    with quietly():
        parts = among_winners(lambda x: x), among_winners(lambda x: full_like(x, 1))
        return delayed.combine(sloped, [best, *parts], best.extents)


def _row_by_row(x: Delayed, kept: list[int], combine: Elementwise, totals: Node) -> Node:
    """Fold rows into a row of `totals`, which reads them in the order of their memory.

    Each pass over the totals takes several rows, as `gemv` does, and a last loop takes the rest.
    """
    order = x.loop_order()
    axis = next(axis for axis in order if axis not in kept)

    def passes(totals: Node, first: Linear, count: Linear, rows: int) -> Node:
        def step(counters: Counters, state: State) -> State:
            index = [counters[a] for a in kept]
            total = GATHER(state[0], *(i.node for i in index))
            for row in range(rows):
                total = combine(total, x.at(counters | {axis: first + counters[axis] * rows + row}))
            return [delayed.put(state[0], total, index)]

        return nest(x.lengths(order) | {axis: count}, [totals], step)[0]

    length = x.extents[axis].length
    if len(x.element.nodes) > _MAX_JAMMED_NODES:
        return passes(totals, ZERO, length, 1)
    whole = length // Linear(_ROWS_PER_PASS)
    done = whole * _ROWS_PER_PASS
    return passes(passes(totals, ZERO, whole, _ROWS_PER_PASS), done, length - done, 1)


def position_of(x: Delayed, axes: Sequence[int], extremum: Elementwise) -> Delayed:
    """Return the flat index along `axes` of the first extreme element, or of the first NaN."""
    kept = [axis for axis in range(len(x.extents)) if axis not in axes]
    extents = tuple(x.extents[axis] for axis in kept)
    if len(x.extents) == 1 and x.extents[0].capacity > _LONG:  # two passes that take vectors
        parts = [x, delayed.whole(fold(x, axes, extremum).at({})), delayed.coordinate(x.extents, 0)]
        return fold(delayed.combine(_position_if_best, parts, x.extents), axes, scalar.MINIMUM)

    def compare(counters: Counters, state: State) -> State:
        (best, position), value, flat = state, x.at(counters), ZERO
        for axis in axes:
            flat = flat * x.extents[axis].length + counters[axis]
        pair = (value, best) if extremum is scalar.MAXIMUM else (best, value)
        stays = scalar.LESS_EQUAL(*pair)
        if x.dtype.kind in "fc":
            stays = scalar.BITWISE_OR(stays, scalar.ISNAN(best))
        return [scalar.WHERE(stays, best, value), scalar.WHERE(stays, position, flat.node)]

    def one_result(counters: Counters, state: State) -> State:
        start = [constant(identity(extremum, x.dtype), x.dtype), ZERO.node]
        _, position = nest(x.lengths(axes), start, compare, counters)
        return [delayed.put(state[0], position, [counters[axis] for axis in kept])]

    (storage,) = nest(x.lengths(kept), [delayed.new_storage(extents, INT64)], one_result)
    return delayed.corner(storage, extents)


def _position_if_best(value: Node, best: Node, position: Node) -> Node:
    is_best = scalar.BITWISE_OR(scalar.EQUAL(value, best), scalar.NOT_EQUAL(value, value))
    return scalar.WHERE(is_best, position, constant(identity(scalar.MINIMUM, INT64), INT64))


def running(x: Delayed, axis: int, combine: Elementwise) -> Delayed:
    """Return the running totals along `axis`, in order."""
    axes = range(len(x.extents))

    def step(counters: Counters, state: State) -> State:
        total = combine(state[1], x.at(counters))
        return [delayed.put(state[0], total, [counters[a] for a in axes]), total]

    def one_row(counters: Counters, state: State) -> State:
        is_sum = combine is scalar.ADD and x.dtype.kind == "f"
        start = constant(-0.0 if is_sum else identity(combine, x.dtype), x.dtype)
        return nest(x.lengths([axis]), [state[0], start], step, counters)[:1]

    others = x.lengths([a for a in axes if a != axis])
    (storage,) = nest(others, [delayed.new_storage(x.extents, x.dtype)], one_row)
    return delayed.corner(storage, x.extents)


def compress(parts: Sequence[Delayed], mask: Delayed, count: Node | None = None) -> list[Delayed]:
    """Return `part[mask]` for each of `parts`, whose leading axes are those of the mask.

    Each element is written to the next free place, which moves on if it is selected: no branch.
    """
    ndim, capacity = len(mask.extents), math.prod(extent.capacity for extent in mask.extents)
    rest = range(ndim, len(parts[0].extents))
    trailing = parts[0].extents[ndim:]
    room = (*layout.fixed_extents((max(capacity, 1),)), *trailing)

    def step(counters: Counters, state: State) -> State:
        free, *storages = state

        def copy(inner: Counters, targets: State) -> State:
            index = [Linear(0, ((free, 1),)), *(inner[axis] for axis in rest)]
            return [delayed.put(target, x.at(inner), index) for target, x in zip(targets, parts)]

        moved = scalar.ADD(free, cast(mask.at(counters), INT64))
        return [moved, *nest(parts[0].lengths(rest), storages, copy, counters)]

    start = [ZERO.node, *(delayed.new_storage(room, part.dtype) for part in parts)]
    found, *storages = nest(mask.lengths(range(ndim)), start, step)
    extents = (Extent(bounded(count or found, 0, capacity), capacity), *trailing)
    return [delayed.corner(storage, extents) for storage in storages]

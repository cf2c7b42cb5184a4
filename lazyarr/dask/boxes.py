"""Boxes, which are regions without steps, and the grids that cut an array into them."""

import itertools
import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from lazyarr.ir.dtypes import Shape
from lazyarr.ops.movement import Region

Box = Region
Bounds = tuple[int, ...]
"""Where the blocks along one axis start, and then the axis's length."""
Grid = tuple[Bounds, ...]
Index = tuple[int, ...]
"""The position of a block in its grid."""


def grid_of(chunks: Iterable[Iterable[int]]) -> Grid:
    """Return the grid of Dask's `chunks`."""
    return tuple((0, *itertools.accumulate(lengths)) for lengths in chunks)


def chunks_of(grid: Grid) -> tuple[Shape, ...]:
    return tuple(tuple(map(operator.sub, bounds[1:], bounds)) for bounds in grid)


def indices(grid: Grid) -> Iterable[Index]:
    return itertools.product(*(range(len(bounds) - 1) for bounds in grid))


def block(grid: Grid, index: Index) -> Box:
    return tuple(range(bounds[i], bounds[i + 1]) for bounds, i in zip(grid, index))


def largest_block(grid: Grid) -> Shape:
    return tuple(map(max, chunks_of(grid)))


def blocks_meeting(grid: Grid, box: Box) -> Iterable[Index]:
    """Return the blocks that hold some of `box`."""
    return itertools.product(
        *(
            [
                i
                for i in range(bisect_right(bounds, span.start) - 1, bisect_left(bounds, span.stop))
                if bounds[i] < bounds[i + 1]
            ]
            for bounds, span in zip(grid, box)
        )
    )


def volume(box: Box) -> int:
    return math.prod(map(len, box))


def hull(first: Box, second: Box) -> Box:
    return tuple(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second))


def overlap(first: Box, second: Box) -> Box:
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second))


def relative(region: Region, box: Box) -> Region:
    """Return `region` as counted from the corner of `box`."""
    return tuple(
        range(r.start - span.start, r.stop - span.start, r.step) for r, span in zip(region, box)
    )


def crossing(positions: range, bound: int) -> int:
    """Return how many of `positions` come before they cross from one side of `bound`."""
    if positions.step > 0:
        return bisect_left(positions, bound)
    return bisect_right(positions, -bound, key=operator.neg)


def matched_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Pair the runs of axes that a reshape turns into each other. Unit axes are in none."""
    old_axes, new_axes = ((a for a, n in enumerate(shape) if n != 1) for shape in (old, new))
    runs = []
    for first in old_axes:
        before, after = [first], []
        old_size, new_size = old[first], 1
        while old_size != new_size:
            if old_size < new_size:
                before.append(next(old_axes))
                old_size *= old[before[-1]]
            else:
                after.append(next(new_axes))
                new_size *= new[after[-1]]
        runs.append((before, after))
    return runs


def flat_span(box: Box, shape: Shape) -> range:
    """Return the C-order positions from the first element of `box` to its last."""
    first = last = 0
    for span, length in zip(box, shape):
        first, last = first * length + span[0], last * length + span[-1]
    return range(first, last + 1)


def slab(span: range, shape: Shape) -> Box:
    """Return the least box that is contiguous in C order and holds the flat `span`."""
    first, last, stride = span[0], span[-1], math.prod(shape)
    box = []
    for length in shape:
        stride //= length
        box.append(range(first // stride, last // stride + 1))
        first, last = (first % stride, last % stride) if len(box[-1]) == 1 else (0, stride - 1)
    return tuple(box)

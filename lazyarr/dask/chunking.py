"""The blocks of each node, propagated from the Dask arrays beneath it.

A task can read any box of any node, so these choices decide only speed and memory.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lazyarr.dask.axes import aligned_axes, is_opaque, loop_axes
from lazyarr.dask.boxes import Bounds, Grid, crossing, grid_of, largest_block, matched_axes
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import PICK, MultiOp, Node, Op
from lazyarr.ir.trace import format_origin
from lazyarr.ops.assembly import CONCAT, GATHER, SCATTER, UPDATE, piece_regions
from lazyarr.ops.movement import PERMUTE, RESHAPE, Movement, index_map
from lazyarr.ops.reductions import MATMUL, REDUCE
from lazyarr.ops.sources import BUFFER, External

GATHER_LIMIT = 256 << 20
"""The most bytes of a chunked operand that are brought together for one task."""
_SLIVER = 8
"""A block this many times shorter than the longest joins its neighbour."""


@exact_equality
class Cuts(NamedTuple):
    """The blocks along one axis."""

    bounds: Bounds
    weight: int
    """The bytes that are laid out this way. Where operands disagree, the heavier one stays."""


Chunking = tuple[Cuts | None, ...]
"""None is an axis that can be had in any blocks: it is generated, broadcast or in memory."""


def as_grid(chunking: Chunking, shape: Shape) -> Grid:
    return tuple(cuts.bounds if cuts else (0, n) for cuts, n in zip(chunking, shape))


def _is_cut(cuts: Cuts | None) -> bool:
    return cuts is not None and len(cuts.bounds) > 2


def _agreed(candidates: Iterable[Cuts | None]) -> Cuts | None:
    """Follow the heaviest operand, or the finest of those that are too large to gather."""
    return max(
        filter(None, candidates),
        key=lambda cuts: (min(cuts.weight, GATHER_LIMIT), len(cuts.bounds)),
        default=None,
    )


def _unified(*chunkings: Chunking) -> Chunking:
    return tuple(map(_agreed, zip(*chunkings)))


def _tidy(bounds: Iterable[int], length: int, weight: int) -> Cuts:
    """Return cuts at about `bounds`, without empty blocks or slivers."""
    ordered = sorted({0, length, *bounds})
    least = max((b - a for a, b in itertools.pairwise(ordered)), default=0) // _SLIVER
    kept = [0]
    for bound in ordered[1:-1]:
        if bound - kept[-1] >= least <= length - bound:
            kept.append(bound)
    return Cuts((*kept, length), weight)


def _moved(movement: Node, chunking: Chunking) -> Chunking:
    """Cut each axis of the result where it passes from one block of the operand to the next."""
    result: list[Cuts | None] = [None] * movement.ndim
    for cuts, position in zip(chunking, index_map(movement)):
        if cuts and position.terms:
            axis, step = position.terms[0]
            length = movement.shape[axis]
            reached = range(position.constant, position.constant + step * length, step)
            if reached != range(cuts.bounds[-1]):
                cuts = _tidy((crossing(reached, b) for b in cuts.bounds), length, cuts.weight)
            result[axis] = cuts
    return tuple(result)


class Chunker:
    """Gives blocks to `nodes`, which come inputs first."""

    def __init__(self, nodes: Sequence[Node], chunk_bytes: int) -> None:
        self._chunk_bytes = chunk_bytes
        self._chunkings: dict[Node, Chunking] = {}
        self.folded: dict[Node, Grid] = {}
        """For each node that folds chunked axes away: the blocks along all that it folds."""
        self._largest_input = 0
        for node in nodes:
            if isinstance(node.op, External):
                grid = grid_of(node.params["array"].chunks)
                self._largest_input = max(self._largest_input, math.prod(largest_block(grid)))
        self._largest_buffer = max((n.nbytes for n in nodes if n.op is BUFFER), default=0)
        for node in nodes:
            if not isinstance(node.op, MultiOp):
                self._chunkings[node] = tuple(
                    cuts._replace(weight=node.nbytes)
                    if cuts and cuts.weight > node.nbytes
                    else cuts
                    for cuts in (self._propagate(node) if node.size else (None,) * node.ndim)
                )

    def grid(self, node: Node) -> Grid:
        """Return the blocks in which to compute `node`."""
        chunking = self._chunkings[node]
        return as_grid(chunking if is_opaque(node) else self._bounded(node, chunking), node.shape)

    def _propagate(self, node: Node) -> Chunking:
        op, params = node.op, node.params
        if isinstance(op, External):
            grid = grid_of(params["array"].chunks)
            return tuple(Cuts(tuple(dict.fromkeys(bounds)), node.nbytes) for bounds in grid)
        if not node.inputs:
            return (None,) * node.ndim
        if is_opaque(node):
            return self._opaque(node)
        inputs = [self._chunkings[source] for source in node.inputs]
        first, source = inputs[0], node.inputs[0]
        if isinstance(op, Movement) and op.resized:
            return _moved(node, first)
        if op is RESHAPE:
            return self._reshape(node, first)
        if op is REDUCE:
            cuts = self._bounded(source, first)
            self._fold(node, source, cuts, params["axes"])
            return tuple(c for axis, c in enumerate(cuts) if axis not in params["axes"])
        by_op: dict[Op, Callable[..., Chunking]] = {
            CONCAT: self._concat,
            UPDATE: self._update,
            MATMUL: self._matmul,
            GATHER: self._gather,
            SCATTER: self._scatter,
        }
        return self._bounded(node, by_op[op](node, *inputs) if op in by_op else _unified(*inputs))

    def _bounded(self, node: Node, chunking: Chunking, *, in_order: bool = False) -> Chunking:
        """Cut blocks that outgrew the inputs' and Dask's chunk size, longest axis first."""
        limit = max(self._chunk_bytes // node.dtype.itemsize, self._largest_input, 1)
        if node.size <= limit:
            return chunking
        grid, finer = as_grid(chunking, node.shape), list(chunking)
        extents = list(largest_block(grid))
        for axis in sorted(range(node.ndim), key=lambda a: a if in_order else -extents[a]):
            if math.prod(extents) <= limit:
                break
            extents[axis] = longest = max(limit * extents[axis] // math.prod(extents), 1)
            bounds = [0]
            for start, stop in itertools.pairwise(grid[axis]):
                count = -((start - stop) // longest)
                bounds += [start + (stop - start) * (i + 1) // count for i in range(count)]
            cuts = chunking[axis]
            finer[axis] = Cuts(tuple(bounds), cuts.weight if cuts else 0)
        return tuple(finer)

    def _fold(self, node: Node, operand: Node, chunking: Chunking, axes: Sequence[int]) -> None:
        if operand.size and any(_is_cut(chunking[axis]) for axis in axes):
            grid = as_grid(chunking, operand.shape)
            self.folded[node] = tuple(grid[axis] for axis in axes)

    def _reshape(self, node: Node, chunking: Chunking) -> Chunking:
        old, new = node.inputs[0].shape, node.shape
        result: list[Cuts | None] = [None] * node.ndim
        for before, after in matched_axes(old, new):
            if len(before) == len(after) == 1:
                result[after[0]] = chunking[before[0]]
            elif heaviest := _agreed(chunking[axis] for axis in before):
                for axis in after:
                    result[axis] = Cuts((0, new[axis]), heaviest.weight)
                if cuts := chunking[before[0]]:
                    length = new[after[0]]
                    scaled = (bound * length // old[before[0]] for bound in cuts.bounds)
                    result[after[0]] = _tidy(scaled, length, heaviest.weight)
        return self._bounded(node, tuple(result), in_order=True) if any(result) else tuple(result)

    def _concat(self, node: Node, *pieces: Chunking) -> Chunking:
        axis = node.params["axis"]
        result = list(_unified(*pieces))
        if heaviest := result[axis]:
            bounds = (
                region[axis].start + bound
                for source, piece, region in zip(node.inputs, pieces, piece_regions(node))
                for bound in as_grid(piece, source.shape)[axis]
            )
            result[axis] = _tidy(bounds, node.shape[axis], heaviest.weight)
        return tuple(result)

    def _update(self, node: Node, base: Chunking, value: Chunking) -> Chunking:
        placed = (
            cuts and _tidy((positions[b] for b in cuts.bounds[1:-1]), length, cuts.weight)
            for cuts, positions, length in zip(value, node.params["region"], node.shape)
        )
        return tuple(own or other for own, other in zip(base, placed))

    def _matmul(self, node: Node, left: Chunking, right: Chunking) -> Chunking:
        a, b = node.inputs
        left, right = self._bounded(a, left), self._bounded(b, right)
        self._fold(node, a, (*left[:-1], _agreed((left[-1], right[-2]))), [a.ndim - 1])
        return (*_unified(left[:-2], right[:-2]), left[-2], right[-1])

    def _gather(self, node: Node, table: Chunking, *indices: Chunking) -> Chunking:
        source, count = node.inputs[0], len(indices)
        aligned = aligned_axes(source, node.inputs[1:])
        self._check_whole(node, source, table, [a for a in range(count) if a not in aligned])
        result = list(_unified(*indices))
        for axis, position in aligned.items():
            result[position] = _agreed((table[axis], result[position]))
        return (*result, *table[count:])

    def _scatter(
        self, node: Node, base: Chunking, values: Chunking, *indices: Chunking
    ) -> Chunking:
        target, written, *arrays = node.inputs
        count, rank = len(arrays), arrays[0].ndim
        aligned = aligned_axes(target, arrays)
        rows = (*_unified(values[:rank], *indices), *values[rank:])
        result = [*base[:count], *_unified(base[count:], values[rank:])]
        for axis, position in aligned.items():
            result[axis] = _agreed((base[axis], rows[position]))
        addressed = [axis for axis in range(count) if axis not in aligned]
        self._check_whole(node, target, tuple(result), addressed)
        for axis in addressed:
            result[axis] = Cuts((0, node.shape[axis]), node.nbytes) if base[axis] else None
        others = [position for position in range(rank) if position not in aligned.values()]
        if (combine := node.params["combine"]) and combine.associative:
            self._fold(node, written, rows, others)
        else:
            self._check_whole(node, written, rows, others)
        return tuple(result)

    def _opaque(self, node: Node) -> Chunking:
        call = node.inputs[0] if node.op is PICK else node
        result: list[Cuts | None] = [None] * node.ndim
        for position, source in enumerate(call.inputs):
            loops, chunking = loop_axes(call, position), self._chunkings[source]
            core = [axis for axis in range(source.ndim) if axis not in loops]
            self._check_whole(call, source, chunking, core)
            for axis in loops:
                result[axis] = _agreed((result[axis], chunking[axis]))
        return tuple(result)

    def _check_whole(self, node: Node, operand: Node, chunking: Chunking, axes: list[int]) -> None:
        """Refuse `node` if it would take too much memory to have `axes` of `operand` whole."""
        cut = [axis for axis in axes if _is_cut(chunking[axis])]
        if not cut:
            return
        extents = largest_block(as_grid(chunking, operand.shape))
        needed = operand.dtype.itemsize * math.prod(
            operand.shape[axis] if axis in axes else n for axis, n in enumerate(extents)
        )
        if needed <= max(GATHER_LIMIT, self._largest_buffer):
            return
        while operand.op is PERMUTE:  # speak of the axes as the user knows them
            axes, cut = ([operand.params["axes"][a] for a in group] for group in (axes, cut))
            operand = operand.inputs[0]
        advice = {axis: -1 if axis in axes else "auto" for axis in range(operand.ndim)}
        raise ValueError(
            f"{node.op.name} at {format_origin(node.origin)} cannot be split along axis "
            f"{cut[0]} of its operand of shape {operand.shape}, which is chunked there. One task "
            f"would gather {needed / 2**20:,.0f} MiB, and the limit is {GATHER_LIMIT >> 20} MiB. "
            f"If a worker has the memory, give it a Dask array after rechunk({advice})"
        )

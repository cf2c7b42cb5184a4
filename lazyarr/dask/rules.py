"""For one box of a node: the box of each input that it needs, and how it is made from those.

The box of a reduction, a matrix product or a scatter may go on with a span of each axis that the
node folds. It then stands for the partial result over those spans.
"""

import functools
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from lazyarr.dask.axes import aligned_axes, loop_axes
from lazyarr.dask.boxes import Box, crossing, flat_span, matched_axes, relative, slab
from lazyarr.ir.affine import Index
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.ops.assembly import CONCAT, GATHER, SCATTER, UPDATE, concat, update
from lazyarr.ops.callback import CALLBACK
from lazyarr.ops.movement import (
    RESHAPE,
    Movement,
    Region,
    broadcast,
    compose,
    index_map,
    region_shape,
    reshape,
    select,
    whole,
)
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE, identity
from lazyarr.ops.sources import IOTA, constant


@exact_equality
class BoxStep(NamedTuple):
    """How to make one box of a node."""

    needs: dict[int, Box]
    """By the position of the input. An input that is not needed is left out."""
    make: Callable[..., Node]
    """Takes the node, the shape of the box, the nodes for `needs`, and then `details`."""
    details: tuple[Hashable, ...] = ()
    """These never say where the box lies, so that like blocks share one graph."""


Rule = Callable[[Box], BoxStep]


def rule_for(node: Node) -> Rule:
    if node.op is CONCAT:
        axis = node.params["axis"]
        starts = [0, *itertools.accumulate(piece.shape[axis] for piece in node.inputs)]
        return functools.partial(_concat, axis, starts)
    if isinstance(node.op, Movement) and node.op.resized:
        return functools.partial(_moved, index_map(node))
    return functools.partial(_RULES.get(node.op, _opaque), node)


def same(node: Node, shape: Shape, inputs: list[Node]) -> Node:
    return Node(node.op, tuple(inputs), node.params, shape, node.dtype)


def crop(node: Node, shape: Shape, inputs: list[Node], region: Region) -> Node:
    return select(inputs[0], region)


def _replaced(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def _moved(index: Index, box: Box) -> BoxStep:
    """Read the least box that holds all that the movement's `index` map reaches from `box`."""
    needed = []
    for position in index:
        low = high = position.constant
        for axis, step in position.terms:
            ends = step * box[axis][0], step * box[axis][-1]
            low, high = low + min(ends), high + max(ends)
        needed.append(range(low, high + 1))
    return BoxStep({0: tuple(needed)}, _make_moved)


def _make_moved(node: Node, shape: Shape, inputs: list[Node]) -> Node:
    op = node.op
    assert isinstance(op, Movement)
    assert op.resized is not None
    return op(*inputs, **op.resized(shape, **node.params))


def _reshape(node: Node, box: Box) -> BoxStep:
    """In each run of axes, read a contiguous slab that holds the box, and cut the box from it."""
    old, new = node.inputs[0].shape, node.shape
    needed, made = list(whole(old)), list(box)
    read, used = [], []
    for before, after in matched_axes(old, new):
        old_run, new_run = tuple(old[a] for a in before), tuple(new[a] for a in after)
        new_slab = slab(flat_span(tuple(box[a] for a in after), new_run), new_run)
        used.append(flat_span(new_slab, new_run))
        old_slab = slab(used[-1], old_run)
        read.append(flat_span(old_slab, old_run))
        for axis, span in zip(before, old_slab):
            needed[axis] = span
        for axis, span in zip(after, new_slab):
            made[axis] = span
    flat, slabs = tuple(read), tuple(made)
    details = region_shape(flat), relative(tuple(used), flat), region_shape(slabs)
    return BoxStep({0: tuple(needed)}, _make_reshape, (*details, relative(box, slabs)))


def _make_reshape(
    node: Node, shape: Shape, inputs: list[Node], flat: Shape, used: Box, slabs: Shape, box: Box
) -> Node:
    (x,) = inputs
    if used != whole(flat):
        x = select(reshape(x, flat), used)
    return select(reshape(x, slabs), box)


def _concat(axis: int, starts: list[int], box: Box) -> BoxStep:
    span, needs = box[axis], {}
    for piece in range(bisect_right(starts, span.start) - 1, bisect_left(starts, span.stop)):
        start, stop = starts[piece : piece + 2]
        if part := range(max(span.start, start) - start, min(span.stop, stop) - start):
            needs[piece] = _replaced(box, axis, part)
    return BoxStep(needs, _make_concat)


def _make_concat(node: Node, shape: Shape, inputs: list[Node]) -> Node:
    return concat(inputs, node.params["axis"])


def _update(node: Node, box: Box) -> BoxStep:
    part = tuple(
        range(*sorted(crossing(positions, bound) for bound in (span.start, span.stop)))
        for positions, span in zip(node.params["region"], box)
    )
    everything = whole(region_shape(box))
    if not all(part):
        return BoxStep({0: box}, crop, (everything,))
    region = relative(compose(node.params["region"], part), box)
    if region == everything:
        return BoxStep({1: part}, crop, (everything,))
    return BoxStep({0: box, 1: part}, _make_update, (region,))


def _make_update(node: Node, shape: Shape, inputs: list[Node], region: Region) -> Node:
    return update(inputs[0], inputs[1], region)


def _reduce(node: Node, box: Box) -> BoxStep:
    shape, axes = node.inputs[0].shape, node.params["axes"]
    kept = iter(box)
    folded = iter(box[node.ndim :] or [range(shape[axis]) for axis in axes])
    return BoxStep({0: tuple(next(folded if a in axes else kept) for a in range(len(shape)))}, same)


def _matmul(node: Node, box: Box) -> BoxStep:
    *batch, rows, columns = box[: node.ndim]
    (inner,) = box[node.ndim :] or [range(node.inputs[0].shape[-1])]
    return BoxStep({0: (*batch, rows, inner), 1: (*batch, inner, columns)}, same)


def _cumulative(node: Node, box: Box) -> BoxStep:
    axis = node.params["axis"]
    needed = _replaced(box, axis, range(box[axis].stop))
    return BoxStep({0: needed}, _make_and_crop, (relative(box, needed),))


def _make_and_crop(node: Node, shape: Shape, inputs: list[Node], region: Region) -> Node:
    return select(node.op(*inputs, **node.params), region)


def _gather(node: Node, box: Box) -> BoxStep:
    table, *indices = node.inputs
    rank, aligned = indices[0].ndim, aligned_axes(table, indices)
    rows = [box[aligned[a]] if a in aligned else range(table.shape[a]) for a in range(len(indices))]
    needs = {0: (*rows, *box[rank:])}
    needs.update((1 + axis, box[:rank]) for axis in range(len(indices)) if axis not in aligned)
    return BoxStep(needs, _make_gather, (rank, tuple(aligned.items())))


def _make_gather(
    node: Node, shape: Shape, inputs: list[Node], rank: int, aligned: tuple[tuple[int, int], ...]
) -> Node:
    return GATHER(inputs[0], *_with_counters(inputs[1:], shape[:rank], aligned))


def _with_counters(
    indices: list[Node], shape: Shape, aligned: tuple[tuple[int, int], ...]
) -> list[Node]:
    """Put back the aligned indices, now counting from the start of the block."""
    indices = list(indices)
    for axis, position in aligned:
        column = (shape[position], *(1,) * (len(shape) - position - 1))
        indices.insert(axis, broadcast(reshape(IOTA(length=shape[position]), column), shape))
    return indices


def _scatter(node: Node, box: Box) -> BoxStep:
    base, _, *indices = node.inputs
    count, aligned = len(indices), aligned_axes(base, indices)
    box, folded = box[: node.ndim], box[node.ndim :]
    target = tuple(
        span if axis in aligned or axis >= count else range(node.shape[axis])
        for axis, span in enumerate(box)
    )
    rows = list(whole(indices[0].shape))
    for position, span in zip([p for p in range(len(rows)) if p not in aligned.values()], folded):
        rows[position] = span
    for axis, position in aligned.items():
        rows[position] = box[axis]
    # Only the first partial result starts from the base.
    has_base = not any(span.start for span in folded)
    needs = {0: target} if has_base else {}
    needs[1] = (*rows, *box[count:])
    needs.update((2 + axis, tuple(rows)) for axis in range(count) if axis not in aligned)
    blank = None if has_base else region_shape(target)
    details = blank, len(rows), tuple(aligned.items()), relative(box, target)
    return BoxStep(needs, _make_scatter, details)


def _make_scatter(
    node: Node,
    shape: Shape,
    inputs: list[Node],
    blank: Shape | None,
    rank: int,
    aligned: tuple[tuple[int, int], ...],
    region: Region,
) -> Node:
    if blank is not None:
        inputs = [
            constant(identity(node.params["combine"], node.dtype), node.dtype, blank),
            *inputs,
        ]
    base, values, *indices = inputs
    indices = _with_counters(indices, values.shape[:rank], aligned)
    return select(SCATTER(base, values, *indices, **node.params), region)


def _pick(node: Node, box: Box) -> BoxStep:
    return BoxStep({0: tuple(box[axis] for axis in loop_axes(node.inputs[0]))}, same)


def _opaque(node: Node, box: Box) -> BoxStep:
    """The box of a call with several results has only its loop axes."""
    spans = dict(zip(loop_axes(node), box) if isinstance(node.op, MultiOp) else enumerate(box))
    needs = {}
    for position, source in enumerate(node.inputs):
        loops = loop_axes(node, position)
        needs[position] = tuple(
            spans[axis] if axis in loops else range(n) for axis, n in enumerate(source.shape)
        )
    return BoxStep(needs, _make_callback if node.op is CALLBACK else same)


def _make_callback(node: Node, shape: Shape, inputs: list[Node]) -> Node:
    batch = shape[: len(node.params["batch"])]
    return CALLBACK(*inputs, callee=node.params["callee"], batch=batch)


_RULES: dict[Any, Callable[[Node, Box], BoxStep]] = {
    RESHAPE: _reshape,
    UPDATE: _update,
    REDUCE: _reduce,
    MATMUL: _matmul,
    CUMULATIVE: _cumulative,
    GATHER: _gather,
    SCATTER: _scatter,
    PICK: _pick,
}

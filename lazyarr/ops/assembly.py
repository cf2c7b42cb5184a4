"""Primitives that put arrays together, or address them by other arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.ir.dtypes import INT64, NDArray, Shape, checked_shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import equivalent
from lazyarr.ir.length import span
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.counting import counting_axes
from lazyarr.ops.elementwise import (
    ADD,
    DIVIDE,
    EQUAL,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    NEGATIVE,
    SUBTRACT,
    WHERE,
    Elementwise,
    Tangents,
    cast,
    folds_exactly,
    masked,
)
from lazyarr.ops.movement import (
    RESHAPE,
    Region,
    all_batched,
    along,
    as_index,
    broadcast,
    flip,
    move_axis,
    reshape,
    select,
    slice_axis,
    whole,
)
from lazyarr.ops.sources import IOTA, constant, full_like, or_zeros


@exact_equality
class Scattered(NamedTuple):
    """A cotangent that is zero but for `values`, which add up at `indices`."""

    values: Node
    indices: tuple[Node, ...]


def _concat_spec(*pieces: Node, axis: int) -> Spec:
    shape = pieces[0].shape
    length = sum(piece.shape[axis] for piece in pieces)
    return Spec(checked_shape((*shape[:axis], length, *shape[axis + 1 :])), pieces[0].dtype)


def _split(cotangent: Node, linear: Sequence[bool], *pieces: Node, axis: int) -> list[Node]:
    parts, start = [], 0
    for piece in pieces:
        parts.append(slice_axis(cotangent, axis, span(start, start + piece.shape[axis])))
        start += piece.shape[axis]
    return parts


CONCAT = Op(
    name="concat",
    infer=_concat_spec,
    numpy=lambda *pieces, axis: np.concatenate(pieces, axis=axis),
    jvp=lambda tangents, out, *pieces, axis: concat(list(map(or_zeros, tangents, pieces)), axis),
    transpose=_split,
    batch=lambda batched, *pieces, axis: concat(all_batched(batched, pieces), axis + 1),
    generated=True,
    exact=True,
)


def concat(pieces: Sequence[Node], axis: int) -> Node:
    return pieces[0] if len(pieces) == 1 else CONCAT(*pieces, axis=axis)


def piece_regions(joined: Node) -> list[Region]:
    """Return where each input of a concat lies in the result."""
    axis, start, regions = joined.params["axis"], 0, []
    for piece in joined.inputs:
        regions.append(along(joined.shape, axis, span(start, start + piece.shape[axis])))
        start += piece.shape[axis]
    return regions


def _update(base: NDArray, value: NDArray, *, region: Region) -> NDArray:
    result = np.array(base, order="C")
    result[as_index(region)] = value
    return result


def _transpose_update(
    cotangent: Node, linear: Sequence[bool], base: Node, value: Node, *, region: Region
) -> list[Node]:
    written = select(cotangent, region)  # recorded first, so that the update can be in place
    return [update(cotangent, full_like(value, 0), region), written]


def _batch_update(batched: Sequence[bool], *inputs: Node, region: Region) -> Node:
    base, value = all_batched(batched, inputs)
    return update(base, value, (span(base.shape[0]), *region))


# `base` with `region` replaced by `value`, which has the region's shape.
UPDATE = Op(
    name="update",
    infer=lambda base, value, *, region: base.spec,
    numpy=_update,
    jvp=lambda tangents, out, *inputs, region: out.with_inputs(
        list(map(or_zeros, tangents, inputs))
    ),
    transpose=_transpose_update,
    batch=_batch_update,
    generated=True,
    exact=True,
)


def update(base: Node, value: Node, region: Region) -> Node:
    return value if region == whole(base.shape) else UPDATE(base, value, region=region)


def _with_batch_index(batched: Sequence[bool], indices: Sequence[Node]) -> list[Node]:
    """Return batched indices, after one that addresses the batch axis."""
    indices = all_batched(batched, indices)
    size, *rest = shape = indices[0].shape
    return [broadcast(reshape(IOTA(length=size), (size, *[1] * len(rest))), shape), *indices]


def indices_of(node: Node) -> Sequence[Node]:
    """Return the indices of a gather or a scatter. Any other node has none."""
    return node.inputs[1 + (node.op is SCATTER) :] if node.op in (GATHER, SCATTER) else ()


def _out_of_bounds(x: Node, axes: int) -> IndexError:
    sizes = " or ".join(map(str, dict.fromkeys(x.shape[:axes])))
    return IndexError(f"an index is out of bounds for an axis with size {sizes}")


def _zero_indices(x: Node, first: int, count: int) -> dict[int, int] | None:
    return dict.fromkeys(range(first, first + count), 0) if x.size else None


def _batch_gather(batched: Sequence[bool], x: Node, *indices: Node) -> Node:
    if not batched[0]:
        return GATHER(x, *all_batched(batched[1:], indices))
    if any(batched[1:]):
        return GATHER(x, *_with_batch_index(batched[1:], indices))
    return move_axis(GATHER(move_axis(x, 0, len(indices)), *indices), indices[0].ndim, 0)


# `x[indices]`: int64 arrays of one shape index the leading axes. Negative indices count from the
# end, and any out of range raises IndexError.
GATHER: Op = Op(
    name="gather",
    infer=lambda x, *indices: (checked_shape(indices[0].shape + x.shape[len(indices) :]), x.dtype),
    numpy=lambda x, *indices: x[indices],
    jvp=lambda tangents, out, x, *indices: GATHER(tangents[0], *indices),
    transpose=lambda cotangent, linear, x, *indices: (
        [Scattered(cotangent, indices)] + [None] * len(indices)
    ),
    batch=_batch_gather,
    fallible=True,
    generated=True,
    exact=True,
    error=lambda x, *indices: _out_of_bounds(x, len(indices)),
    safe_operands=lambda x, *indices: _zero_indices(x, 1, len(indices)),
)


def scatter_into(
    target: NDArray, values: NDArray, *indices: NDArray, combine: Elementwise | None
) -> NDArray:
    """Scatter in place. An index out of range raises before anything is written."""
    # Contiguous, because NumPy visits repeated indices in memory order.
    indices = tuple(np.array(index, order="C") for index in indices)
    if combine is None:
        target[indices] = np.array(values, order="C")
    else:
        assert combine.ufunc is not None
        combine.ufunc.at(target, indices, np.array(values, order="C"))
    return target


def _scatter(base: NDArray, *operands: NDArray, combine: Elementwise | None) -> NDArray:
    return scatter_into(np.array(base, order="C"), *operands, combine=combine)


def _scatter_jvp(
    tangents: Tangents,
    out: Node,
    base: Node,
    values: Node,
    *indices: Node,
    combine: Elementwise | None,
) -> Node:
    d_base, d_values = or_zeros(tangents[0], base), or_zeros(tangents[1], values)
    change = None if combine else _change_to(d_base, d_values, indices)
    if change and not may_repeat(base, indices):  # the transpose of a sum need not write
        combine, d_values = ADD, change
    if combine in (None, ADD, SUBTRACT):
        return SCATTER(d_base, d_values, *indices, combine=combine)

    def added(first: Node, rest: Node) -> Node:
        return SCATTER(first, rest, *indices, combine=ADD)

    if combine in (MAXIMUM, MINIMUM):
        kept = cast(EQUAL(base, out), out.dtype)
        won = cast(EQUAL(values, GATHER(out, *indices)), out.dtype)
        return DIVIDE(added(masked(kept, d_base), masked(won, d_values)), added(kept, won))
    if combine not in (MULTIPLY, DIVIDE):
        raise TypeError(f"cannot differentiate {combine}.at: use add, multiply, maximum or minimum")
    factor = SCATTER(full_like(base, 1), values, *indices, combine=MULTIPLY)
    others = _product_of_others(base, values, indices)
    d_factor = added(full_like(base, 0), MULTIPLY(d_values, others))
    if combine is MULTIPLY:
        return ADD(MULTIPLY(d_base, factor), MULTIPLY(base, d_factor))
    return DIVIDE(SUBTRACT(d_base, MULTIPLY(out, d_factor)), factor)


def _change_to(array: Node, new: Node, indices: Sequence[Node]) -> Node | None:
    """Return `v`, if `new` is `array[indices] + v`."""
    total = _unshaped(new)
    if total.op not in (ADD, SUBTRACT):
        return None
    old, change = _unshaped(total.inputs[0]), total.inputs[1]
    if old.op is not GATHER or old.inputs[0] is not array or len(old.inputs) != 1 + len(indices):
        return None
    if not all(map(equivalent, old.inputs[1:], indices)):
        return None
    return reshape(change if total.op is ADD else NEGATIVE(change), new.shape)


def _unshaped(node: Node) -> Node:
    while node.op is RESHAPE:
        (node,) = node.inputs
    return node


def _product_of_others(base: Node, values: Node, indices: Sequence[Node]) -> Node:
    """Return, for each value, the product of the others that have its index.

    It only multiplies, so that zeros keep their slopes to every order.
    """
    from lazyarr.ops.sorting import ARGSORT  # which is built on this module

    count, places = indices[0].size, base.shape[: len(indices)]
    targets = GATHER(reshape(IOTA(length=math.prod(places)), places), *indices)
    order = ARGSORT(targets := reshape(targets, (count,)), stable=True)
    rows = reshape(values, (count, *base.shape[len(indices) :]))
    keys, rows = GATHER(targets, order), GATHER(rows, order)
    before = _product_before(rows, keys)
    after = flip(_product_before(flip(rows, 0), flip(keys, 0)), 0)
    unsorted = SCATTER(full_like(rows, 0), MULTIPLY(before, after), order, combine=ADD)
    return reshape(unsorted, values.shape)


def _product_before(rows: Node, keys: Node) -> Node:
    """Return the product of the earlier rows in each run of equal `keys`, by doubling its reach."""
    count = keys.size

    def earlier(x: Node, distance: int) -> Node:
        early, late = range(count - distance), range(distance, count)
        same = EQUAL(slice_axis(keys, 0, early), slice_axis(keys, 0, late))
        moved = slice_axis(x, 0, early)
        same = broadcast(reshape(same, same.shape + (1,) * (x.ndim - 1)), moved.shape)
        return update(full_like(x, 1), WHERE(same, moved, 1), along(x.shape, 0, late))

    if count < 2:
        return full_like(rows, 1)
    product = earlier(rows, 1)
    for level in range((count - 2).bit_length()):
        product = MULTIPLY(product, earlier(product, 2**level))
    return product


def may_repeat(base: Node, indices: Sequence[Node]) -> bool:
    """Return False only if no two of the writes at `indices` go to one element."""
    separated = {index.terms[0][0] for index in counting_axes(base, indices).values()}
    shape = indices[0].shape
    return 0 not in shape and any(n > 1 and axis not in separated for axis, n in enumerate(shape))


def _is_last_write(shape: Shape, indices: Sequence[Node]) -> Node:
    """Return which of the writes at `indices` no later one replaces."""
    turn = reshape(IOTA(length=indices[0].size), indices[0].shape)
    last = SCATTER(constant(0, INT64, shape[: len(indices)]), turn, *indices, combine=None)
    return EQUAL(GATHER(last, *indices), turn)


def _transpose_scatter(
    cotangent: Node,
    linear: Sequence[bool],
    base: Node,
    values: Node,
    *indices: Node,
    combine: Elementwise | None,
) -> list[Node | None]:
    picked = GATHER(cotangent, *indices)
    if combine is SUBTRACT:
        picked = NEGATIVE(picked)
    elif combine is None:
        cotangent = SCATTER(cotangent, full_like(values, 0), *indices, combine=None)
        if may_repeat(base, indices):
            last = _is_last_write(base.shape, indices)
            last = reshape(last, last.shape + (1,) * (picked.ndim - last.ndim))
            picked = masked(broadcast(cast(last, picked.dtype), picked.shape), picked)
    return [cotangent, picked, *[None] * len(indices)]


def _batch_scatter(batched: Sequence[bool], *inputs: Node, combine: Elementwise | None) -> Node:
    base, values = all_batched(batched, inputs)[:2]
    indices = inputs[2:]
    if any(batched[2:]):
        return SCATTER(base, values, *_with_batch_index(batched[2:], indices), combine=combine)
    base, values = move_axis(base, 0, len(indices)), move_axis(values, 0, indices[0].ndim)
    return move_axis(SCATTER(base, values, *indices, combine=combine), len(indices), 0)


# `base` with `base[indices] = values`, indexed as by GATHER: the last write to an element wins.
# With `combine`, each value is folded into its element, as by `ufunc.at`.
SCATTER: Op = Op(
    name="scatter",
    infer=lambda base, values, *indices, combine: base.spec,
    numpy=_scatter,
    jvp=_scatter_jvp,
    transpose=_transpose_scatter,
    batch=_batch_scatter,
    fallible=True,
    generated=True,
    exact=folds_exactly,
    error=lambda base, values, *indices, combine: _out_of_bounds(base, len(indices)),
    safe_operands=lambda base, values, *indices, combine: _zero_indices(base, 2, len(indices)),
)

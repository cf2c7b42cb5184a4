"""Index arrays that only count, such as `2 * arange(n)[:, None] + 1`: strides in disguise."""

from collections.abc import Sequence

from lazyarr.ir.affine import Affine, Index, counters
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import ADD, MULTIPLY
from lazyarr.ops.movement import Movement, through
from lazyarr.ops.sources import CONSTANT, IOTA

_MAX_DEPTH = 16


def counted(x: Node, at: Index, extents: Sequence[int]) -> Affine | None:
    """Return the element of the int64 array `x` at an index, if it is a constant plus a multiple
    of at most one variable."""
    factor, offset = 1, 0
    for _ in range(_MAX_DEPTH):
        if x.op is IOTA:
            return at[0].scaled(factor, offset) if factor and len(at[0].terms) <= 1 else None
        if isinstance(x.op, Movement):
            if (inner := through(x, at, extents)) is None:
                return None
            x, at = x.inputs[0], inner
            continue
        if x.op is not ADD and x.op is not MULTIPLY:
            return None
        operand, number = sorted(x.inputs, key=lambda node: node.op is CONSTANT)
        if number.op is not CONSTANT:
            return None
        if x.op is ADD:
            offset += factor * int(number.params["value"])
        else:
            factor *= int(number.params["value"])
        x = operand
    return None


def counted_within(x: Node, at: Index, extents: Sequence[int], length: int) -> Affine | None:
    """Like `counted`, if all the values are positions from the front of an axis of `length`."""
    position = counted(x, at, extents)
    if position is None:
        return None
    low, high = position.bounds(extents)
    return position if low >= 0 and high < length else None


def counting_axes(table: Node, indices: Sequence[Node]) -> dict[int, Affine]:
    """Map each axis of `table` whose index counts to that index, in terms of its own axes."""
    shape = indices[0].shape
    if 0 in shape:
        return {}
    at = tuple(i if n > 1 else Affine(0) for i, n in zip(counters(len(shape)), shape))
    found = (counted_within(x, at, shape, length) for x, length in zip(indices, table.shape))
    return {axis: position for axis, position in enumerate(found) if position and position.terms}

"""Where the elements of a view lie in the memory of its array."""

from collections.abc import Sequence
from typing import Any

from lazyarr.ir.affine import counters, dot
from lazyarr.ir.dtypes import BOOL, Shape, c_strides
from lazyarr.ir.length import Length, hint, same
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.movement import RESHAPE, Movement

Strided = tuple[int, Shape]
"""An offset and strides, in elements."""


def moved(movement: Node, source: Strided) -> Strided | None:
    """Return where a movement's elements are, or None if strides cannot say."""
    return after(movement.op, movement.params, movement.inputs[0].shape, movement.shape, source)


def after(
    op: Op, params: dict[str, Any], old: Shape, new: Shape, source: Strided
) -> Strided | None:
    """Do what `moved` does, for a movement from the shape `old` to the shape `new`."""
    offset, strides = source
    if op is RESHAPE:
        found = reshaped_strides(old, strides, new)
        return None if found is None else (offset, found)
    assert isinstance(op, Movement)
    index = op.index(counters(len(new)), new, Spec(old, BOOL), **params)
    assert index is not None
    start, terms = dot(index, strides)
    steps = dict(terms)
    return offset + (start if all(new) else 0), tuple([steps.get(i, 0) for i in range(len(new))])


def reshaped_strides(old: Shape, strides: Shape, new: Shape) -> Shape | None:
    """Return the strides of a reshape, or None if NumPy would have to copy."""
    if not all(new):
        return c_strides(new)
    runs: list[tuple[int, int]] = []
    for length, stride in zip(old, strides):
        if length != 1:
            is_merged = runs and runs[-1][1] == length * stride
            runs.append((length * (runs.pop()[0] if is_merged else 1), stride))
    found, (left, stride) = [], runs.pop() if runs else (1, 1)
    for length in reversed(new):
        if left == 1 and length != 1:
            left, stride = runs.pop()
        if left % length:
            return None
        found.append(stride)
        left, stride = left // length, stride * length
    return tuple(found[::-1])


def strides_like(shape: Shape, symbols: Sequence[int]) -> Shape:
    """Return strides that equal `symbols`, in terms of `shape` where rows have no gaps.

    Only a stride that steps over a changing length and a gap stays a symbol of its own.
    """
    strides, inner = list(symbols), list[int]()
    for axis in sorted(range(len(shape)), key=lambda axis: (abs(hint(symbols[axis])), -axis)):
        dense = (x for x in inner[::-1] if abs(hint(x)) == abs(hint(symbols[axis])))
        if (found := next(dense, None)) is not None:
            strides[axis] = same(
                symbols[axis], found if hint(symbols[axis] * found) > 0 else -found
            )
        elif Length not in map(type, inner):
            strides[axis] = int(symbols[axis])
        inner.append(strides[axis] * shape[axis])
    return tuple(strides)

"""Keeping the zeros that a selection made from turning into NaN.

The branch that `where` did not pick has a zero cotangent, but zero times an infinite slope is NaN.
So past anything that makes such zeros, a derivative uses products in which they win. Elsewhere it
keeps plain arithmetic, which is cheaper and does not hide a slope that really is undefined.
"""

import enum

import numpy as np

from lazyarr.ir.graph import toposort
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ir.trace import blaming, recording
from lazyarr.ops.assembly import CONCAT, SCATTER, UPDATE
from lazyarr.ops.elementwise import (
    BITWISE_OR,
    DIVIDE,
    ISFINITE,
    MULTIPLY,
    NOT_EQUAL,
    PRODUCT,
    QUOTIENT,
    WHERE,
    Tangents,
)
from lazyarr.ops.movement import RESHAPE, broadcast
from lazyarr.ops.reductions import MATMUL, matrix_transpose, reduce
from lazyarr.ops.sources import CONSTANT


class Zeros(enum.IntEnum):
    """What the zeros in a tangent or cotangent may mean."""

    INCIDENTAL = 0
    STRUCTURAL = 1
    """An element was left out by indexing, a write, a maximum or the caller."""
    UNPICKED = 2
    """`where` left it out. Only this is worth the cost of guarding matrix products."""


def distinct(tangents: Tangents) -> list[Node | None]:
    """Return new nodes for `tangents`, so that `protect` takes no primal value for one of them."""
    return [x and RESHAPE(x, shape=x.shape) for x in tangents]


def protect(
    inputs: Tangents, outputs: Tangents, zeros: Zeros, *, matrices: bool = False
) -> list[Node | None]:
    """Return `outputs`, linear in the `distinct` inputs, with products in which masked zeros win.

    With `matrices`, matrix products are guarded too, and the result cannot be transposed.
    """
    levels = dict.fromkeys(filter(None, inputs), zeros)
    if not levels:
        return list(outputs)
    oldest = min(node.serial for node in levels)
    order = toposort(filter(None, outputs), stop=lambda x: x in levels or x.serial < oldest)
    new: dict[Node, Node] = {}
    with blaming(None):
        for node in order:
            linear = [x in levels for x in node.inputs]
            if node in levels or not any(linear):
                continue
            recording.origin = node.origin
            level = max(levels[x] for x in node.inputs if x in levels)
            levels[node] = max(level, _zeros_made(node, linear))
            operands = [new.get(x, x) for x in node.inputs]
            if level and node.op in (MULTIPLY, DIVIDE, PRODUCT) and not _has_tame_factor(node):
                new[node] = _masked_product(node, linear, *operands)
            elif matrices and level is Zeros.UNPICKED and node.op is MATMUL:
                new[node] = _masked_matmul(linear, *operands)
            elif any(x in new for x in node.inputs):
                new[node] = node.with_inputs(operands)
    return [node and new.get(node, node) for node in outputs]


def _zeros_made(node: Node, linear: list[bool]) -> Zeros:
    op = node.op
    if op is WHERE:
        return Zeros.UNPICKED
    if op is PRODUCT:
        masks = node.params["absorbing"][linear[0]]
    else:
        masks = op in (CONCAT, UPDATE, SCATTER) or isinstance(op, MultiOp)
    return Zeros.STRUCTURAL if masks else Zeros.INCIDENTAL


def _has_tame_factor(node: Node) -> bool:
    return any(x.op is CONSTANT and 0 < abs(x.params["value"]) < np.inf for x in node.inputs)


def _masked_product(node: Node, linear: list[bool], x: Node, y: Node) -> Node:
    if node.op is DIVIDE:
        return QUOTIENT(x, y)
    first, second = node.params.get("absorbing", (False, False))
    return PRODUCT(x, y, absorbing=(first or linear[0], second or linear[1]))


def _masked_matmul(linear: list[bool], a: Node, b: Node) -> Node:
    """Drop the infinities and NaNs that meet nothing but zeros, such as rows of missing data."""

    def cleaned(factor: Node, cotangent: Node) -> Node:
        used = reduce(NOT_EQUAL(cotangent, 0), [cotangent.ndim - 1], BITWISE_OR, keepdims=True)
        return WHERE(BITWISE_OR(broadcast(used, factor.shape), ISFINITE(factor)), factor, 0)

    if linear[0]:
        return MATMUL(a, cleaned(b, matrix_transpose(a)))
    return MATMUL(matrix_transpose(cleaned(matrix_transpose(a), b)), b)

"""Algebra that keeps every bit: NaN, infinities and the sign of zero included."""

import math

import numpy as np

from lazyarr.ir.facts import can_fail, is_reproducible
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import (
    ADD,
    CAST,
    DIVIDE,
    MULTIPLY,
    NEGATIVE,
    SUBTRACT,
    WHERE,
    Elementwise,
    cast,
)
from lazyarr.ops.movement import BROADCAST, broadcast
from lazyarr.ops.reductions import REDUCE
from lazyarr.ops.sources import CONSTANT, constant
from lazyarr.rewrite.engine import Rule, rule

RULES: list[Rule] = []


def _is(node: Node, number: float) -> bool:
    """Return whether `node` is filled with exactly this real number."""
    if node.op is not CONSTANT or node.dtype.kind == "c":
        return False
    return bool(node.params["value"].tobytes() == node.dtype.type(number).tobytes())


@rule(RULES, Elementwise)
def fold_constants(node: Node) -> Node | None:
    if any(x.op is not CONSTANT for x in node.inputs) or can_fail(node):
        return None
    if not is_reproducible(node):
        return None
    operands = [np.asarray(x.params["value"]) for x in node.inputs]
    try:
        with np.errstate(all="raise", under="ignore"):
            value = node.op.numpy(*operands, **node.params)
    except FloatingPointError:  # left to run, so that it warns
        return None
    return constant(np.asarray(value)[()], node.dtype, node.shape)


@rule(RULES, Elementwise)
def compute_before_broadcast(node: Node) -> Node | None:
    small = [x.inputs[0].shape for x in node.inputs if x.op is BROADCAST]
    if not small or any(x.op not in (BROADCAST, CONSTANT) for x in node.inputs):
        return None
    shape = tuple(map(max, zip(*small)))
    if shape == node.shape:
        return None
    operands = tuple(
        broadcast(x.inputs[0], shape) if x.inputs else constant(x.params["value"], x.dtype, shape)
        for x in node.inputs
    )
    return broadcast(Node(node.op, operands, node.params, shape, node.dtype), node.shape)


@rule(RULES, ADD, SUBTRACT, MULTIPLY, DIVIDE)
def drop_neutral_operand(node: Node) -> Node | None:
    """x + 0.0 stays, because it turns -0.0 into 0.0."""
    left, right = node.inputs
    neutral = {ADD: -0.0, SUBTRACT: 0.0}.get(node.op, 1.0)  # type: ignore[call-overload]
    if _is(right, neutral):
        return left
    return right if node.op in (ADD, MULTIPLY) and _is(left, neutral) else None


@rule(RULES, DIVIDE)
def divide_by_power_of_two(node: Node) -> Node | None:
    """The one case in which the reciprocal is exact."""
    x, divisor = node.inputs
    if divisor.op is not CONSTANT or node.dtype.kind != "f":
        return None
    mantissa, exponent = math.frexp(divisor.params["value"])
    if abs(mantissa) != 0.5 or abs(exponent) > 100:
        return None
    return MULTIPLY(x, 1 / divisor.params["value"])


@rule(RULES, REDUCE)
def count_in_narrow_integers(node: Node) -> Node | None:
    """Sum small integers in a type that cannot overflow, but has more lanes than int64.

    Counting matches, as `match_reads` does, is then three times as fast.
    """
    (terms,) = node.inputs
    if node.params["combine"] is not ADD or terms.op is not CAST or node.dtype.itemsize != 8:
        return None
    small = terms.inputs[0]
    while (
        small.op is CAST
        and small.dtype.kind in "iu"
        and np.can_cast(small.inputs[0].dtype, small.dtype)
    ):
        small = small.inputs[0]
    if node.dtype.kind not in "iu" or small.dtype.kind not in "biu":
        return None
    steps = terms.size // node.size
    largest = steps << (0 if small.dtype.kind == "b" else 8 * small.dtype.itemsize)
    if largest >= 2**31:
        return None
    narrow = np.dtype(np.int16 if largest < 2**15 and steps < 256 else np.int32)
    return cast(REDUCE(cast(small, narrow), **node.params), node.dtype)


@rule(RULES, NEGATIVE)
def cancel_negations(node: Node) -> Node | None:
    (x,) = node.inputs
    return x.inputs[0] if x.op is NEGATIVE else None


@rule(RULES, WHERE)
def take_known_branch(node: Node) -> Node | None:
    condition, chosen, otherwise = node.inputs
    if condition.op is CONSTANT:
        return chosen if condition.params["value"] else otherwise
    return chosen if chosen is otherwise else None

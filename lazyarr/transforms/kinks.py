"""The curvature of a smooth function of a kink, such as `norm(x)**2` or `cos(abs(x))`, at zero.

A kink `r` has a slope of zero where it is zero, so there the chain rule finds `h(r)` flat. But near
there, `h(r) = h(0) + h'(0) r + h''(0) r**2 / 2`, and `r**2` is smooth. So where `r` is zero, the
tangent of `h(r)` gets one more term: `h''(0) / 2` times the tangent of `r**2`. The term is zero,
and its own derivative is the missing curvature.

Each elementwise step of `h` adds its part, so the first two terms of the series are followed from
step to step. They are mostly constants, which are folded here and cost nothing at run time.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.ir.graph import equivalent
from lazyarr.ir.keys import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import CONCAT, GATHER, UPDATE
from lazyarr.ops.elementwise import Elementwise, Tangents, add_tangents
from lazyarr.ops.movement import RESHAPE, Movement, reshape
from lazyarr.ops.reductions import MATMUL, reduce
from lazyarr.ops.sources import CONSTANT, constant, full_like
from lazyarr.ops.special.formula import made_since, slope_of

# These bound the work, however long a program goes on with a kink or however many it combines.
_MAX_STEPS, _MAX_KINKS = 12, 3
# With other arrays, only these go on. After `r - rest`, say, nothing is smooth in `r` at zero.
_SCALING = (scalar.MULTIPLY, scalar.DIVIDE, scalar.WHERE, scalar.MINIMUM, scalar.MAXIMUM)


@exact_equality
class Series(NamedTuple):
    """A node as `value + slope * kink`, near where `kink` is zero."""

    kink: Node
    square_tangent: Node
    value: Node
    slope: Node
    steps: int = 0


class Kinks:
    """What one forward sweep knows of the kinks that it has passed."""

    def __init__(self) -> None:
        self._series: dict[Node, list[Series]] = {}

    def mend(self, node: Node, given: Tangents, tangent: Node | None) -> Node | None:
        """Return the `tangent` of `node` with the extra terms. `given` are its inputs' tangents."""
        op = node.op
        square_jvp = op.square_jvp if isinstance(op, Elementwise) else None
        if square_jvp is None and not any(x in self._series for x in node.inputs):
            return tangent
        if tangent is None or node.dtype.kind != "f":
            return tangent
        found = []
        each = [self._series.get(x, []) for x in node.inputs]
        if isinstance(op, Movement) or op in (GATHER, CONCAT, UPDATE, scalar.CAST):
            found = [_placed(node, operands) for operands in itertools.zip_longest(*each)]
        elif op is MATMUL and node.shape[-2:] == (1, 1):
            for left, right in itertools.product(*each):
                tangent = add_tangents(tangent, _dot_bend(left, right))
        elif isinstance(op, Elementwise):
            square_tangent = square_jvp and square_jvp(given, node, *node.inputs)
            for operands in self._by_kink(node):
                step, bend = _step(node, operands)
                tangent = add_tangents(tangent, bend)
                found += [step] if step else []
                if square_jvp:  # as in hypot(abs(x), y), whose square holds that of abs(x)
                    square_tangent = add_tangents(square_tangent, _inner_squares(operands))
            if square_tangent:
                found.insert(
                    0, Series(node, square_tangent, full_like(node, 0), full_like(node, 1))
                )
        if found:
            self._series[node] = found
        return tangent

    def _by_kink(self, node: Node) -> list[list[Series | None]]:
        """Return, for each kink that `node` depends on, the series of each operand that does."""
        groups: list[tuple[Node, list[Series | None]]] = []
        for position, x in enumerate(node.inputs):
            for series in self._series.get(x, ()):
                operands = next((g for kink, g in groups if equivalent(kink, series.kink)), None)
                if operands is None:
                    operands = [None] * len(node.inputs)
                    groups.append((series.kink, operands))
                operands[position] = series
        return [operands for _, operands in groups[:_MAX_KINKS]]


def _placed(node: Node, operands: Sequence[Series | None]) -> Series:
    """Return the series of a `node` that only moves, selects or joins its float operands."""
    fills = {"kink": 1, "square_tangent": 0, "slope": 0}  # for operands with no series

    def place(field: str) -> Node:
        inputs = []
        for series, x in zip(operands, node.inputs):
            is_filled = x.dtype.kind == "f" and field in fills
            other = full_like(x, fills[field]) if is_filled else x
            inputs.append(getattr(series, field) if series else other)
        numbers = {_number(x) for x in inputs if x.dtype.kind == "f"}
        if len(numbers) == 1 and None not in numbers:
            return full_like(node, numbers.pop())
        return node.with_inputs(inputs)

    steps = max(series.steps for series in operands if series)
    return Series(place("kink"), place("square_tangent"), place("value"), place("slope"), steps)


def _dot_bend(left: Series, right: Series) -> Node | None:
    """Return the extra term of `r @ r`, given the series of the row and of the column."""
    if not equivalent(*(_unshaped(series.kink) for series in (left, right))):
        return None
    factor = scalar.MULTIPLY(left.slope, reshape(right.slope, left.slope.shape))
    terms = _at_kink(left, factor)
    return terms and reduce(terms, [terms.ndim - 1], keepdims=True)


def _unshaped(node: Node) -> Node:
    while node.op is RESHAPE:
        (node,) = node.inputs
    return node


def _step(node: Node, operands: Sequence[Series | None]) -> tuple[Series | None, Node | None]:
    """Return the series of an elementwise `node`, if it goes on, and the extra term."""
    op, known = node.op, list(filter(None, operands))
    # Copies, so that each is a leaf of its own in `slope_of`.
    values = [
        series.value.with_inputs(series.value.inputs) if series else x
        for series, x in zip(operands, node.inputs)
    ]
    if op is scalar.DIVIDE and _number(values[1]) == 0:
        return None, None
    slopes = {x: series.slope for x, series in zip(values, operands) if series}
    newest = max(x.serial for x in slopes)
    at_zero = node.with_inputs(values)
    first = slope_of(at_zero, slopes, newest)
    if first is None:
        return None, None
    second = slope_of(first, slopes, newest)
    value, slope = _folded(at_zero, newest), _folded(first, newest)
    if not all(np.isfinite(_number(x) or 0) for x in (value, slope)):
        return None, None
    kink, square_tangent = known[0][:2]
    bend = second and _at_kink(known[0], _folded(scalar.MULTIPLY(second, 0.5), newest))
    steps = 1 + max(series.steps for series in known)
    others = [x for x, series in zip(node.inputs, operands) if not series]
    goes_on = op in _SCALING or all(x.op is CONSTANT for x in others)
    if not goes_on or steps > _MAX_STEPS or _number(slope) == 0:
        return None, bend
    return Series(kink, square_tangent, value if value.op is CONSTANT else node, slope, steps), bend


def _inner_squares(operands: Sequence[Series | None]) -> Node | None:
    total = None
    for series in filter(None, operands):
        total = add_tangents(total, _at_kink(series, scalar.MULTIPLY(series.slope, series.slope)))
    return total


def _at_kink(series: Series, factor: Node) -> Node | None:
    """Return `factor` times the tangent of the kink's square where that is zero, and else zero."""
    number, chosen = _number(factor), scalar.EQUAL(series.kink, 0)
    if number is None:
        chosen = scalar.BITWISE_AND(chosen, scalar.ISFINITE(factor))
    elif number == 0 or not np.isfinite(number):
        return None
    return scalar.MULTIPLY(series.square_tangent, scalar.WHERE(chosen, factor, 0))


def _number(x: Node) -> float | None:
    return x.params["value"] if x.op is CONSTANT else None


def _folded(root: Node, serial: int) -> Node:
    new: dict[Node, Node] = {}
    for x in made_since(root, serial):
        inputs = [new.get(source, source) for source in x.inputs]
        if inputs and all(source.op is CONSTANT for source in inputs):
            with np.errstate(all="ignore"):
                value = x.op.numpy(*(np.asarray(_number(y)) for y in inputs), **x.params)
            new[x] = constant(np.asarray(value)[()], x.dtype, x.shape)
        elif any(source in new for source in x.inputs):
            new[x] = x.with_inputs(inputs)
    return new.get(root, root)

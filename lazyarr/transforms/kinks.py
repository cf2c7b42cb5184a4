"""The curvature of a smooth function of a kink, such as `norm(x)**2` or `cos(abs(x))`, at zero.

A kink `r` has a slope of zero where it is zero, so there the chain rule finds `h(r)` flat. But near
there, `h(r) = h(0) + h'(0) r + h''(0) r**2 / 2`, and `r**2` is smooth. So where `r` is zero, the
tangent of `h(r)` gets one more term: `h''(0) / 2` times the tangent of `r**2`. The term is zero,
and its own derivative is the missing curvature.

Each elementwise step of `h` adds its part, so the first two terms of the series are followed from
step to step. They are mostly constants, which are folded here and cost nothing at run time.

Where the series is lost, as at a sum or a sort, the slope of zero stays right as long as all that
follows is linear. If something bends, the curvature is not known, and `doubts.py` makes it NaN. So
it does for the fourth derivative, which two terms give only for products.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import equivalent
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Derived, blaming
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import CONCAT, GATHER, UPDATE
from lazyarr.ops.elementwise import Elementwise, Tangents, add_tangents
from lazyarr.ops.movement import RESHAPE, Movement, reshape
from lazyarr.ops.reductions import MATMUL, reduce
from lazyarr.ops.sorting import SORT
from lazyarr.ops.sources import CONSTANT, constant, full_like
from lazyarr.ops.special.formula import made_since, slope_of
from lazyarr.transforms.doubts import doubted, with_replaced

# These bound the work, however long a program goes on with a kink or however many it combines.
_MAX_STEPS, _MAX_KINKS = 12, 3
# With other arrays, only these go on. After `r - rest`, say, nothing is smooth in `r` at zero.
_SCALING = (scalar.MULTIPLY, scalar.DIVIDE, scalar.WHERE, scalar.MINIMUM, scalar.MAXIMUM)
_PIECEWISE_LINEAR = (scalar.MINIMUM, scalar.MAXIMUM, scalar.ABS, scalar.COPYSIGN, SORT)
_PRODUCTS = (scalar.MULTIPLY, scalar.PRODUCT, MATMUL)

Sources: TypeAlias = frozenset[tuple[Node, Node]]
"""Kinks, each with a factor of its shape. Its elements have no effect where that is zero."""
_NONE: Sources = frozenset()


@exact_equality
class Series(NamedTuple):
    """A node as `value + slope * kink`, near where `kink` is zero."""

    kink: Node
    square_tangent: Node
    value: Node
    slope: Node
    steps: int = 0
    placed: Sources = _NONE
    """Where `kink` comes from, if its elements have been moved."""

    @property
    def sources(self) -> Sources:
        return self.placed or frozenset([(self.kink, self.slope)])


class Kinks:
    """What one forward sweep knows of the kinks that it has passed."""

    def __init__(self) -> None:
        self._series: dict[Node, list[Series]] = {}
        self._lost: dict[Node, Sources] = {}
        """The kinks that each node may have a slope in, apart from those of its series."""
        self._given: dict[Node, Tangents] = {}
        self._tangents: dict[Node, Node] = {}
        """Each kink's, by its own rule."""
        self._doubts: dict[int, set[tuple[Node, Node]]] = {1: set(), 3: set()}
        """By the first derivative of the tangent that is not known."""

    def mend(self, node: Node, given: Tangents, tangent: Node | None) -> Node | None:
        """Return the `tangent` of `node` with the extra terms. `given` are its inputs' tangents."""
        op, self._given[node] = node.op, given
        square_jvp = op.square_jvp if isinstance(op, Elementwise) else None
        meets_kinks = any(x in self._series or x in self._lost for x in node.inputs)
        if tangent is None or not (square_jvp or meets_kinks):
            return tangent
        found, each = [], [self._series.get(x, []) for x in node.inputs]
        unfollowed = [self._lost.get(x, _NONE) for x in node.inputs]
        ended, is_real = _NONE, node.dtype.kind == "f"
        if is_real and (isinstance(op, Movement) or op in (GATHER, CONCAT, UPDATE, scalar.CAST)):
            found = [_placed(node, operands) for operands in itertools.zip_longest(*each)]
        elif is_real and op is MATMUL and node.shape[-2:] == (1, 1) and _is_one_kink(each):
            (left,), (right,) = each
            tangent = add_tangents(tangent, _dot_bend(left, right))
            if not _are_zero([left, right]):
                ended = left.sources | right.sources
        elif is_real and isinstance(op, Elementwise):
            square_tangent = square_jvp and square_jvp(given, node, *node.inputs)
            if square_tangent:  # a node of its own, which can be replaced
                tangent = self._tangents[node] = RESHAPE(tangent, shape=tangent.shape)
            groups = self._by_kink(node)
            for operands in groups[:_MAX_KINKS]:
                step, bend = _step(node, operands)
                tangent = add_tangents(tangent, bend)
                if step and _goes_on(node, operands, step):
                    found.append(step)
                elif step and not (square_jvp and _are_zero(operands)):  # a new kink holds it
                    ended |= step.sources
                if square_jvp:  # as in hypot(abs(x), y), whose square holds that of abs(x)
                    square_tangent = add_tangents(square_tangent, _inner_squares(operands))
            for operands in groups[_MAX_KINKS:]:
                unfollowed = [x | _sources([series]) for x, series in zip(unfollowed, operands)]
            if square_tangent:
                found.insert(
                    0, Series(node, square_tangent, full_like(node, 0), full_like(node, 1))
                )
            self._doubt_what_bends(node, groups)
            if op.name == "corner":  # it knows its square, whatever its value was made from
                unfollowed = []
        else:
            unfollowed = [x | _sources(series) for x, series in zip(unfollowed, each)]
        lost = _NONE.union(*unfollowed)
        if lost and _bends(node, [bool(x or series) for x, series in zip(unfollowed, each)]):
            self._doubts[1] |= lost
            lost = _NONE
        if found:
            self._series[node] = found
        if lost or ended:
            self._lost[node] = lost | ended
        return tangent

    def _doubt_what_bends(self, node: Node, groups: list[list[Series | None]]) -> None:
        """Note the terms that the series of an elementwise `node` leave out."""
        varies = [x in self._series for x in node.inputs]
        if node.op.name == "corner" or not _bends(node, varies):
            return
        sources = _sources(itertools.chain(*groups))
        is_square = node.op is scalar.POW and _number(node.inputs[1]) == 2
        if len(groups) > 1 and node.op is not scalar.HYPOT:  # two kinks may be one, in places
            self._doubts[1] |= sources
        elif not (is_square or node.op in _PRODUCTS):
            self._doubts[3] |= sources

    def abandon(self, nodes: Iterable[Node]) -> None:
        """Give up on `nodes`, which go where this sweep does not, as into or out of a loop."""
        for node in nodes:
            self._doubts[1] |= self._lost.get(node, _NONE) | _sources(self._series.get(node, ()))

    def with_doubts(self, roots: Sequence[Node | None]) -> Sequence[Node | None]:
        """Return the sweep's results, with NaN for the derivatives of theirs that are not known."""
        slopes: dict[Node, tuple[int, list[Node]]] = {}
        for order, sources in self._doubts.items():
            for kink, slope in sorted(sources, key=lambda pair: (pair[0].serial, pair[1].serial)):
                if slopes.setdefault(kink, (order, []))[0] == order:
                    slopes[kink][1].append(slope)
        changes = {}
        for kink, (order, factors) in slopes.items():
            with blaming(Derived(kink.origin)):
                mask = scalar.EQUAL(kink, 0)
                if all(factor.op is not CONSTANT for factor in factors):
                    counts = (scalar.NOT_EQUAL(factor, 0) for factor in factors)
                    mask = scalar.BITWISE_AND(mask, functools.reduce(scalar.BITWISE_OR, counts))
                changes[self._tangents[kink]] = doubted(kink, mask, order, self._given)
        return with_replaced(roots, changes) if changes else roots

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
        return [operands for _, operands in groups]


def _sources(each: Iterable[Series | None]) -> Sources:
    return _NONE.union(*(series.sources for series in each if series))


def _are_zero(each: Iterable[Series | None]) -> bool:
    return all(_number(series.value) == 0 for series in each if series)


def _bends(node: Node, varies: Sequence[bool]) -> bool:
    """Return whether `node` may have curvature in the flagged inputs."""
    op = node.params.get("combine") or node.op
    if op in _PRODUCTS:
        return op is not node.op or all(varies)
    if op in (scalar.DIVIDE, scalar.QUOTIENT):
        return op is not node.op or varies[1]
    return op.transpose is None and (
        op not in _PIECEWISE_LINEAR or node.inputs[0].dtype.kind == "c"
    )


def _is_one_kink(each: Sequence[Sequence[Series]]) -> bool:
    kinks = [_unshaped(series[0].kink) for series in each if len(series) == 1]
    return len(kinks) == 2 and equivalent(*kinks)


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
    parts = place("kink"), place("square_tangent"), place("value"), place("slope")
    return Series(*parts, steps, _sources(operands))


def _dot_bend(left: Series, right: Series) -> Node | None:
    """Return the extra term of `r @ r`, given the series of the row and of the column."""
    factor = scalar.MULTIPLY(left.slope, reshape(right.slope, left.slope.shape))
    terms = _at_kink(left, factor)
    return terms and reduce(terms, [terms.ndim - 1], keepdims=True)


def _unshaped(node: Node) -> Node:
    while node.op is RESHAPE:
        (node,) = node.inputs
    return node


def _step(node: Node, operands: Sequence[Series | None]) -> tuple[Series | None, Node | None]:
    """Return the series of an elementwise `node`, if it has a slope, and the extra term."""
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
    if _number(slope) == 0:
        return None, bend
    value = value if value.op is CONSTANT else node
    placed = _sources(known) if known[0].placed else _NONE
    return Series(kink, square_tangent, value, slope, steps, placed), bend


def _goes_on(node: Node, operands: Sequence[Series | None], step: Series) -> bool:
    others = [x for x, series in zip(node.inputs, operands) if not series]
    is_plain = node.op in _SCALING or all(x.op is CONSTANT for x in others)
    return is_plain and step.steps <= _MAX_STEPS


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

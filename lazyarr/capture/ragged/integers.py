"""Lengths and positions as sums of multiples of nodes, so that most can be compared at capture."""

from __future__ import annotations

import operator
import weakref
from typing import Any

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import current
from lazyarr.ir.bounds import RULES, Bounds, limits, of_result, within
from lazyarr.ir.dtypes import BOOL, INT64
from lazyarr.ir.graph import equivalent
from lazyarr.ir.length import Length, as_length
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.effects import REQUIRE
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import RESHAPE
from lazyarr.ops.python_numbers import CHECKED_ADD, CHECKED_MULTIPLY, CHECKED_SUBTRACT
from lazyarr.ops.sources import CONSTANT, constant, known_integer

ANY_INT64 = limits(INT64)

_MAX_DEPTH = 8
_EXACT: dict[Any, Any] = {
    scalar.ADD: operator.add,
    scalar.SUBTRACT: operator.sub,
    scalar.MULTIPLY: operator.mul,
    scalar.NEGATIVE: operator.neg,
    scalar.MINIMUM: lambda x, y: minimum(x, y),
    scalar.MAXIMUM: lambda x, y: maximum(x, y),
    CHECKED_ADD: operator.add,
    CHECKED_SUBTRACT: operator.sub,
    CHECKED_MULTIPLY: operator.mul,
}
_known_bounds: weakref.WeakKeyDictionary[Node, Bounds] = weakref.WeakKeyDictionary()
_tile_sizes: weakref.WeakKeyDictionary[Node, int] = weakref.WeakKeyDictionary()


class Linear:
    """An int64: `offset`, plus a multiple of each of some nodes.

    With `k` in `range(n)`, the slice `a[k + 1 : n]` has the length `n - 1 - k`, which is known to
    lie in `[0, n - 1]`. So it needs no clipping, and no check against the length of `b[k + 1 :]`.
    """

    __slots__ = ("offset", "terms")

    def __init__(self, offset: int, terms: tuple[tuple[Node, int], ...] = ()) -> None:
        self.offset, self.terms = offset, terms

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def bounds(self) -> Bounds:
        low = high = self.offset
        for node, factor in self.terms:
            ends = [factor * end for end in _known_bounds.get(node, ANY_INT64)]
            low, high = low + min(ends), high + max(ends)
        return within(INT64, (low, high))

    @property
    def node(self) -> Node:
        """Its value. The newest terms are added last, so the rest is invariant in inner loops."""
        total = constant(_wrapped(self.offset), INT64) if self.offset or not self.terms else None
        for node, factor in sorted(self.terms, key=lambda term: term[0].serial):
            term = node if factor == 1 else scalar.MULTIPLY(node, _wrapped(factor))
            total = term if total is None else scalar.ADD(total, term)
        assert total is not None
        return total

    @property
    def number(self) -> Any:
        """What the user's code gets for it: a Python integer, traced if it must be."""
        if not self.terms and type(self.offset) is not Length:
            return self.offset
        return wrap(self.node, Kind.WEAK)

    def equals(self, other: Linear | int) -> bool:
        """Return whether the two are known to be equal."""
        return (self - other).constant == 0

    def __add__(self, other: Linear | int) -> Linear:
        if not isinstance(other, Linear):
            return Linear(self.offset + other, self.terms)
        terms = dict(self.terms)
        for node, factor in other.terms:
            known = next((mine for mine in terms if equivalent(mine, node)), node)
            terms[known] = terms.get(known, 0) + factor
        return Linear(self.offset + other.offset, tuple(term for term in terms.items() if term[1]))

    def __neg__(self) -> Linear:
        return self * -1

    def __sub__(self, other: Linear | int) -> Linear:
        return self + -other

    def __mul__(self, other: Linear | int) -> Linear:
        if not isinstance(other, Linear):
            terms = tuple((node, factor * other) for node, factor in self.terms if other)
            return Linear(self.offset * other, terms)
        if not self.terms or not other.terms:
            return self * other.offset if self.terms else other * self.offset
        return _applied(scalar.MULTIPLY, self, other)

    def __floordiv__(self, divisor: Linear) -> Linear:
        """Divide by a positive number."""
        if divisor.constant == 1:
            return self
        if not self.terms and not divisor.terms:
            return Linear(self.offset // divisor.offset)
        bounds = of_result(
            "floor_divide",
            INT64,
            self.bounds,
            (max(divisor.bounds[0], 1), max(divisor.bounds[1], 1)),
        )
        return bounded(scalar.FLOOR_DIVIDE(self.node, divisor.node), *bounds)


ZERO, ONE = Linear(0), Linear(1)


def _wrapped(value: int) -> int:
    if ANY_INT64[0] <= value <= ANY_INT64[1]:
        return value
    return (value - ANY_INT64[0]) % (1 << 64) + ANY_INT64[0]


def _applied(op: scalar.Elementwise, *operands: Linear) -> Linear:
    bounds = of_result(op.name, INT64, *(x.bounds for x in operands))
    return bounded(op(*(x.node for x in operands)), *bounds)


def bounded(node: Node, low: int, high: int) -> Linear:
    """Return `node` as one term, and remember that it lies in `[low, high]`."""
    if low == high:
        return Linear(low)
    _known_bounds[node] = low, high
    return Linear(0, ((node, 1),))


def linear(value: Any) -> Linear:
    """Return an integer, traced or not. One beyond 64 bits becomes the nearest that is not."""
    if not isinstance(value, Array):
        return Linear(min(max(as_length(value), ANY_INT64[0]), ANY_INT64[1]))
    if value.ndim or value.dtype.kind not in ("biu" if value._kind is Kind.WEAK else "iu"):
        raise TypeError("only integer scalar arrays can be converted to a scalar index")
    node = value._node
    if node.dtype == "uint64":
        node = scalar.MINIMUM(node, ANY_INT64[1])
    return _analysed(cast(node, INT64), _MAX_DEPTH)


def _analysed(node: Node, depth: int) -> Linear:
    if (number := known_integer(node)) is not None:
        return Linear(number)
    op = node.op
    if not depth or (node in _known_bounds and op is not REQUIRE):
        return Linear(0, ((node, 1),))
    if op is REQUIRE or (op is RESHAPE and node.inputs[0].spec == node.spec):
        return _analysed(node.inputs[0], depth - (op is REQUIRE))
    inputs = node.inputs[op is scalar.WHERE :]
    if (op not in _EXACT and op.name not in RULES) or any(x.spec != node.spec for x in inputs):
        return Linear(0, ((node, 1),))
    parts = [_analysed(source, depth - 1) for source in inputs]
    if op in _EXACT:
        return _EXACT[op](*parts)  # type: ignore[no-any-return]
    if op is scalar.FLOOR_DIVIDE and parts[1].bounds[0] > 0:
        return parts[0] // parts[1]
    condition = [(0, 1)] * (op is scalar.WHERE)
    return bounded(node, *of_result(op.name, INT64, *condition, *(x.bounds for x in parts)))


def _is_at_most(first: Linear, second: Linear) -> bool:
    if first.bounds[1] <= second.bounds[0]:
        return True
    may_wrap = ANY_INT64 in (first.bounds, second.bounds)
    return first.equals(second) or (not may_wrap and (second - first).bounds[0] >= 0)


def less(first: Linear, second: Linear) -> Node:
    """Return whether `first < second`, as a constant where that is known."""
    if _is_at_most(second, first):
        return constant(False, BOOL)
    if _is_at_most(first, second) and (
        first.bounds[1] < second.bounds[0] or (second - first).bounds[0] > 0
    ):
        return constant(True, BOOL)
    return scalar.LESS(first.node, second.node)


def equal(first: Linear, second: Linear) -> Node:
    low, high = (first - second).bounds
    if low > 0 or high < 0 or low == high:
        return constant(low == high == 0, BOOL)
    return scalar.EQUAL(first.node, second.node)


def known(condition: Node) -> bool | None:
    return bool(condition.params["value"]) if condition.op is CONSTANT else None


def both(first: Node, second: Node) -> Node:
    if known(first) is None and known(second) is None:
        return scalar.BITWISE_AND(first, second)
    return second if known(first) or known(second) is False else first


def either(first: Node, second: Node) -> Node:
    if known(first) is None and known(second) is None:
        return scalar.BITWISE_OR(first, second)
    return second if known(first) is False or known(second) else first


def choose(condition: Node, first: Linear, second: Linear) -> Linear:
    if known(condition) is not None:
        return first if known(condition) else second
    bounds = of_result("where", INT64, (0, 1), first.bounds, second.bounds)
    return bounded(scalar.WHERE(condition, first.node, second.node), *bounds)


def minimum(first: Linear, second: Linear) -> Linear:
    if _is_at_most(first, second):
        return first
    if _is_at_most(second, first):
        return second
    return _applied(scalar.MINIMUM, first, second)


def maximum(first: Linear, second: Linear) -> Linear:
    if _is_at_most(first, second):
        return second
    if _is_at_most(second, first):
        return first
    return _applied(scalar.MAXIMUM, first, second)


def note_counter(counter: Array, start: Any, stop: Any, step: Any) -> None:
    """Remember the bounds of the variable of a loop over `range(start, stop, step)`."""
    first, last, stride = linear(start).bounds, linear(stop).bounds, linear(step).bounds
    if stride[0] > 0:
        low, high = first[0], last[1] - 1
        if first[0] == first[1] and stride[0] == stride[1]:
            high -= (high - low) % stride[0]
            if last[0] == last[1]:
                _tile_sizes[counter._node] = stride[0]
    elif stride[1] < 0:
        low, high = last[0] + 1, first[1]
    else:
        return
    if low <= high:
        _known_bounds[counter._node] = low, high
        current().loop_lengths.append(high - low + 1)


def tile_size(start: Linear) -> int:
    """Return the step of the loop over a fixed range whose variable `start` is, or else zero."""
    if start.offset or len(start.terms) != 1 or start.terms[0][1] != 1:
        return 0
    return _tile_sizes.get(start.terms[0][0], 0)

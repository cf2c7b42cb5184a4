"""What is known of integers before a routine runs: bounds, and sums of multiples of others.

In `for i in range(n): for j in range(i + 1, n)`, with counters `s` and `t`, `j` is `s + t + 1`,
and `t` is below `n - s - 1`. So `j` is from 1 to `n - 1`, and indexes `n` elements with no check.
"""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from lazyarr.ir.bounds import RULES, Bounds, limits, of_result
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.movement import viewed
from lazyarr.ops.sources import CONSTANT, IOTA, known_integer

ENDLESS = 1 << 62
"""More steps than any loop takes."""


@exact_equality
class LinearForm(NamedTuple):
    """A constant plus multiples of int64 nodes. It equals its node, but for wrapping around."""

    constant: int
    terms: frozenset[tuple[Node, int]] = frozenset()

    def plus(self, other: LinearForm, factor: int = 1) -> LinearForm:
        sums = dict(self.terms)
        for atom, coefficient in other.terms:
            sums[atom] = sums.get(atom, 0) + factor * coefficient
        terms = frozenset([term for term in sums.items() if term[1]])
        return LinearForm(self.constant + factor * other.constant, terms)

    def coefficient(self, atom: Node) -> int:
        return dict(self.terms).get(atom, 0)

    def without(self, atom: Node) -> LinearForm:
        return LinearForm(self.constant, frozenset([t for t in self.terms if t[0] is not atom]))


ZERO = LinearForm(0)


class Ranges:
    """Facts about integers without axes, which hold wherever those can be read."""

    def __init__(self) -> None:
        self._bounds: dict[Node, Bounds] = {}
        self._forms: dict[Node, LinearForm] = {}
        self._last_steps: dict[Node, LinearForm] = {}
        """For each counter, the most that it can be. Inner loops come later."""

    def bounds(self, node: Node) -> Bounds:
        if (number := known_integer(node)) is not None:
            return number, number
        return self._bounds.get(node) or limits(node.dtype)

    def element_bounds(self, node: Node, depth: int = 6) -> Bounds:
        """Return the bounds of all elements of an array of integers."""
        node = viewed(node)
        if node.op is IOTA:
            return 0, node.size - 1
        is_followed = node.shape and depth and node.op.name in RULES
        if not is_followed or any(x.dtype.kind not in "biu" for x in node.inputs):
            return self.bounds(node)
        operands = (self.element_bounds(x, depth - 1) for x in node.inputs)
        return of_result(node.op.name, node.dtype, *operands)

    def form(self, node: Node) -> LinearForm:
        if (number := known_integer(node)) is not None:
            return LinearForm(number)
        return self._forms.get(node) or LinearForm(0, frozenset([(node, 1)]))

    def is_within(self, index: Node, length: int) -> bool:
        low, high = self.bounds(index)
        return low >= 0 and high < length

    def is_form_within(self, form: LinearForm, length: int) -> bool:
        return self._extreme(form, -1) >= 0 and self._extreme(form, 1) < length

    def assume(self, node: Node, bounds: Bounds) -> None:
        self._bounds[node] = bounds

    def add_counter(self, counter: Node, count: Node | None) -> None:
        most = ENDLESS if count is None else min(self.bounds(count)[1], ENDLESS)
        self._bounds[counter] = 0, max(most - 1, 0)
        if count is not None:
            count = without_floor(count)
            if self._cannot_wrap(form := self.form(count)):
                self._last_steps[counter] = form.plus(LinearForm(-1))

    def add(self, node: Node) -> bool:
        """Learn about a new node. Return whether its exact value is known to fit its dtype."""
        name = _rule_name(node)
        if node.shape or node.dtype.kind not in "iu" or name not in RULES:
            return False
        if any(x.dtype.kind not in "biu" for x in node.inputs):
            return False
        least, most = limits(node.dtype)
        bounds = RULES[name](*map(self.bounds, node.inputs))
        if node.dtype == INT64 and (form := self._combined(node)) is not None:
            self._forms[node] = form
            if bounds and self._cannot_wrap(form) and self._is_exact(node):
                bounds = (
                    max(bounds[0], self._extreme(form, -1)),
                    min(bounds[1], self._extreme(form, 1)),
                )
        if bounds is None:
            return False
        fits = least <= bounds[0] and bounds[1] <= most
        if fits or name != node.op.name:  # a checked result that does not fit is never read
            self._bounds[node] = max(bounds[0], least), min(bounds[1], most)
        return fits

    def restrict(self, computed: Container[Node]) -> None:
        """See through only the `computed` nodes: no register may hold the operands of others."""
        nodes, self._forms = self._forms, {}
        for node in nodes:
            if node in computed and (form := self._combined(node)) is not None:
                self._forms[node] = form

    def _is_exact(self, node: Node) -> bool:
        return all(self._cannot_wrap(self.form(x)) for x in node.inputs if x.dtype == INT64)

    def _cannot_wrap(self, form: LinearForm) -> bool:
        least, most = limits(INT64)
        return least <= self._extreme(form, -1) and self._extreme(form, 1) <= most

    def _combined(self, node: Node) -> LinearForm | None:
        name = _rule_name(node)
        if name == "check":
            return self.form(node.inputs[1])
        if name == "negative":
            return ZERO.plus(self.form(node.inputs[0]), -1)
        if name not in ("add", "subtract", "multiply", "maximum", "minimum"):
            return None
        left, right = map(self.form, node.inputs)
        if name in ("add", "subtract"):
            return left.plus(right, 1 if name == "add" else -1)
        if name == "multiply":
            scaled, factor = (left, right) if left.terms else (right, left)
            return None if factor.terms else ZERO.plus(scaled, factor.constant)
        if not self._is_exact(node):
            return None
        gap = left.plus(right, -1)
        if self._extreme(gap, -1) >= 0:
            return left if name == "maximum" else right
        if self._extreme(gap, 1) <= 0:
            return right if name == "maximum" else left
        return None

    def _extreme(self, form: LinearForm, sign: int) -> int:
        """Return an upper bound of `form`, or with `sign=-1` a lower one."""
        plain = form.constant + sum([c * self.bounds(x)[c * sign > 0] for x, c in form.terms])
        rising = [(x, c) for x, c in form.terms if c * sign > 0 and x in self._last_steps]
        if not rising:
            return plain
        counter, coefficient = max(rising, key=lambda term: term[0].serial)
        at_end = form.without(counter).plus(self._last_steps[counter], coefficient)
        return sign * min(sign * plain, sign * self._extreme(at_end, sign))


def _rule_name(node: Node) -> str:
    return node.op.name.removeprefix("checked_")


def without_floor(count: Node) -> Node:
    """Inside a loop of `maximum(n, 0)` steps, that is `n`."""
    if count.op.name == "maximum":
        for floor, other in (count.inputs, count.inputs[::-1]):
            if floor.op is CONSTANT and floor.params["value"] <= 0:
                return other
    return count

"""Index arithmetic: where in a node each point of a loop nest reads."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape, c_strides
from lazyarr.ir.equality import exact_equality


@exact_equality
class Affine(NamedTuple):
    """A constant plus multiples of variables. Variable `v` counts from 0 up to `extents[v]`."""

    constant: int
    terms: tuple[tuple[int, int], ...] = ()
    """Sorted pairs of a variable and its coefficient, which is not zero."""

    def scaled(self, factor: int, offset: int) -> Affine:
        terms = self.terms if factor == 1 else tuple([(v, c * factor) for v, c in self.terms])
        return Affine(self.constant * factor + offset, terms)

    def bounds(self, extents: Sequence[int]) -> tuple[int, int]:
        """Return the lowest and highest value."""
        low = high = self.constant
        for variable, coefficient in self.terms:
            reach = coefficient * (extents[variable] - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
        return low, high


ZERO = Affine(0)
Index = tuple[Affine, ...]


def counters(count: int, first: int = 0) -> Index:
    """Return the index whose positions are `count` consecutive variables."""
    return tuple([Affine(0, ((variable, 1),)) for variable in range(first, first + count)])


def dot(index: Iterable[Affine], weights: Iterable[int]) -> Affine:
    constant = 0
    sums: dict[int, int] = {}
    for position, weight in zip(index, weights):
        constant += position.constant * weight
        for variable, coefficient in position.terms:
            sums[variable] = sums.get(variable, 0) + coefficient * weight
    return Affine(constant, tuple(sorted([term for term in sums.items() if term[1]])))


def flatten(index: Index, shape: Shape) -> Affine:
    return dot(index, c_strides(shape))


def within(index: Index, region: Sequence[range]) -> Index:
    """Return the positions in an array of the elements at `index` in its `region`."""
    return tuple([i.scaled(r.step, r.start) for i, r in zip(index, region)])


def reshaped(index: Index, shape: Shape, source: Shape, extents: Sequence[int]) -> Index | None:
    """Return the index into `source` with the same C-order position as `index` into `shape`.

    With `i < 4` and `j < 6`, `(6 i + j,)` in shape (24,) is `(i, j)` in shape (4, 6). In shape
    (6, 4) it would take a division, and the result is None.
    """
    long = [length for length in source if length != 1]
    if not long:
        return (ZERO,) * len(source)
    if long == [length for length in shape if length != 1]:
        digits = [position for position, length in zip(index, shape) if length != 1]
    else:
        flat, digits = flatten(index, shape), []
        for stride in c_strides(tuple(long)):
            quotients = ((v, abs(c) // stride * (1 if c > 0 else -1)) for v, c in flat.terms)
            digit = Affine(flat.constant // stride, tuple([term for term in quotients if term[1]]))
            flat = dot((flat, digit), (1, -stride))
            digits.append(digit)
        for digit, length in zip(digits[1:], long[1:]):
            low, high = digit.bounds(extents)
            if low < 0 or high >= length:  # it would carry into the digit before it
                return None
    remaining = iter(digits)
    return tuple([ZERO if length == 1 else next(remaining) for length in source])


def are_disjoint(first: Index, second: Index, extents: Sequence[int]) -> bool:
    """Return True only if no point of `first` is the same element as any point of `second`."""
    for a, b in zip(first, second):
        (a_low, a_high), (b_low, b_high) = a.bounds(extents), b.bounds(extents)
        step = math.gcd(*(coefficient for _, coefficient in a.terms + b.terms))
        if a_high < b_low or b_high < a_low or (step and (a.constant - b.constant) % step):
            return True
    return False

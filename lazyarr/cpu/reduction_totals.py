"""The parts of a reduction's code that concern its totals: long sums, and the lanes at the end."""

from collections.abc import Callable, Sequence

from lazyarr.cpu import math
from lazyarr.cpu.llvm.builder import Function, Value
from lazyarr.cpu.nest_loops import Vector, joined, loop, parts, smaller
from lazyarr.ops.elementwise import Elementwise

_BLOCK = 32
"""Steps that a long sum adds plainly before it adds them, compensated, to its total."""


def across_lanes(combine: Elementwise, total: Vector) -> Vector:
    """Return the lanes of `total` combined into one, by halves."""
    while half := total.lanes // 2:
        halves = ([part.shuffle(range(i, i + half)) for part in parts(total)] for i in (0, half))
        total = math.apply(combine.name, *map(joined, halves))
    return total


def compensated_loop(
    function: Function,
    bounds: tuple[str, int],
    totals: Sequence[Value],
    sums: Sequence[int],
    body: Callable[[str, list[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """Run `body` up to an extent in steps, so that the error of its sums does not grow with it.

    `sums` are the positions of the totals that are sums, and `totals` ends with the rounding error
    of each. For a maximum and a sum it is `[maximum, sum, error]`, and `body` sees the first two.
    """
    (extent, step), count = bounds, len(totals) - len(sums)

    def block(first: str, carried: list[Value]) -> Sequence[Value]:
        stop = smaller(function, function.emit(f"add i64 {first}, {_BLOCK * step}"), extent)
        start = [t.like(-0.0) if i in sums else t for i, t in enumerate(carried[:count])]
        results, errors = list(loop(function, (first, stop, step), start, body)), []
        for i, error in zip(sums, carried[count:]):
            total = carried[i] + results[i]  # Knuth's two-sum
            added = total - carried[i]
            errors.append(error + ((carried[i] - (total - added)) + (results[i] - added)))
            results[i] = total
        return results + errors

    return loop(function, ("0", extent, _BLOCK * step), totals, block)

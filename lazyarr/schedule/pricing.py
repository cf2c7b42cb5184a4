"""The cost model for a stage's loops: what one choice of order, vectors and unrolling takes."""

import math
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.schedule.group import NestKind

MAX_SHUFFLED_STRIDE = 4
"""Up to this stride, a vector is cut out of contiguous loads instead of loaded lane by lane."""

# Longer loops count as this long, so that a new length of a long axis chooses the same code.
LONG = 256
ENOUGH_STREAMS = 4
_MISS_LATENCY = 3
"""In half-cycles for each line: the part of a lone stream's waiting that prefetching leaves."""


@exact_equality
class LoopChoice(NamedTuple):
    order: tuple[int, ...]
    """The loops from outermost to innermost. Folded ones come last."""
    vector: int | None
    """The loop that takes `lanes` steps at a time. It is at least that long."""
    lanes: int
    jam: int = 1
    """How many steps of the loop around the innermost are unrolled and jammed into one."""
    unrolled: int = 0
    """If not zero, the vector loop is innermost and takes this many steps, all written out."""


@exact_equality
class AccessProfile(NamedTuple):
    """An access, as far as cost goes."""

    loops: int
    """A bit for each loop that it varies with."""
    lookup_loops: int
    strides: Shape
    itemsize: int
    writes: bool


@exact_equality
class StageProfile(NamedTuple):
    kind: NestKind
    extents: Shape
    folded: tuple[bool, ...]
    arithmetic: tuple[tuple[int, int], ...]
    """Pairs of a set of loops, and the cost of what varies with exactly those."""
    touches: tuple[AccessProfile, ...]
    native_lanes: int
    cache_line: int
    live: int
    """The most real values that are needed at one time."""
    totals: int
    """How many of those are the running totals of folds."""
    instructions: int
    is_transcendental: bool
    is_small: bool
    """Whether the whole stage is so little work that compiling variants of it would not pay."""


def is_by_lane(touch: AccessProfile, vector: int) -> bool:
    stride = touch.strides[vector]
    return bool(touch.lookup_loops >> vector & 1) or not -1 <= stride <= MAX_SHUFFLED_STRIDE


def price(profile: StageProfile, choice: LoopChoice) -> float:
    """Estimate half-cycles for one call: of the loops, the arithmetic, and each access."""
    order, vector, lanes, jam, unrolled = choice
    registers, line = max(1, lanes // profile.native_lanes), profile.cache_line
    jammed = order[-2] if jam > 1 else None
    trips, total = [1], 0.0
    for loop in order:
        step = lanes if loop == vector else jam if loop == jammed else 1
        trips.append(trips[-1] * -(-profile.extents[loop] // step))
        if not (unrolled and loop == vector):
            total += 8 * trips[-2] + 3 * trips[-1]

    def copies(loops: int) -> int:
        return jam if jammed is not None and loops >> jammed & 1 else 1

    def innermost(loops: int) -> int:
        return max((depth + 1 for depth, loop in enumerate(order) if loops >> loop & 1), default=0)

    def is_vector(loops: int) -> bool:
        return vector is not None and bool(loops >> vector & 1)

    # One register's worth of a long expression waits on its own results.
    stall = {1: 1.5, 2: 1.15}.get(registers, 1.0)
    for loops, weight in profile.arithmetic:
        each = weight * (registers * stall if is_vector(loops) else 1)
        total += trips[innermost(loops)] * copies(loops) * each
    for touch in profile.touches:
        depth = innermost(touch.loops)
        each, run = 1.0, touch.itemsize
        if vector is not None and is_vector(touch.loops):
            stride = abs(touch.strides[vector])
            if is_by_lane(touch, vector):
                each, run = 2.5 * lanes, line
            else:
                each, run = registers * (1 if stride == 1 else 3), run * lanes * stride
        jump = abs(touch.strides[order[depth - 1]]) * touch.itemsize if depth else 0
        if depth and order[depth - 1] == vector:
            # Lanes far apart each bring in a line, which a long loop evicts before its next use.
            each += 3 * lanes * (jump >= line and profile.extents[vector] >= LONG // 2)
        elif jump > max(run, line):
            each += 4 + 4 * (run < line)  # a jump, which prefetching follows less well
        total += trips[depth] * copies(touch.loops) * each
    if profile.kind is NestKind.SCATTER and vector is not None and not unrolled:
        # Testing for an overlap; then blending it, and loading across a recent store.
        total += (12 if profile.extents[vector] % lanes else 4) * trips[-1]
    if any(profile.folded):
        total += trips[-1] * max(0, 6 - 2 * registers * jam)  # the accumulator's latency
        if vector is not None and profile.folded[vector]:
            total += trips[profile.folded.count(False)] * jam * (16 + 2 * registers)
    return total - _overlapped_misses(profile, jam)


def _overlapped_misses(profile: StageProfile, jam: int) -> float:
    """Return the waiting that `jam` saves: one stream of loads does not keep memory busy."""
    everything = (1 << len(profile.extents)) - 1
    streams = [t.itemsize for t in profile.touches if t.loops == everything and jam > 1]
    if not streams:
        return 0
    before, after = (min(len(streams) * count, ENOUGH_STREAMS) for count in (1, jam))
    lines = math.prod(profile.extents) * sum(streams) / profile.cache_line
    return lines * _MISS_LATENCY * (1 / before - 1 / after)

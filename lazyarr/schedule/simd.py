"""Choosing a stage's vector axis, vector width and loop order, by estimated cost."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape, real_dtype
from lazyarr.ops.elementwise import TRANSCENDENTAL
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.stage import Stage, cost

MAX_SHUFFLED_STRIDE = 4
"""Up to this stride, a vector is cut out of contiguous loads instead of loaded lane by lane."""

# Longer loops count as this long, so that a new length of a long axis chooses the same code.
LONG = 256
_CACHE_LINE = 64
_SMALL_WORK = 30_000
_MAX_LANES = 64
_STREAMS = 4
_MAX_SEPARATE_LANES = 8


class Choice(NamedTuple):
    order: tuple[int, ...]
    """The loops from outermost to innermost. Folded ones come last."""
    vector: int | None
    """The loop that takes `lanes` steps at a time. It is at least that long."""
    lanes: int
    rows: int = 1
    """How many steps of the loop around the innermost are done side by side."""


class _Touch(NamedTuple):
    """An access, as far as cost goes."""

    loops: int
    """A bit for each loop that it varies with."""
    lookup_loops: int
    strides: Shape
    itemsize: int
    writes: bool


class _Profile(NamedTuple):
    kind: NestKind
    extents: Shape
    folded: tuple[bool, ...]
    arithmetic: tuple[tuple[int, int], ...]
    """Pairs of a set of loops, and the cost of what varies with exactly those."""
    touches: tuple[_Touch, ...]
    native_lanes: int
    live: int
    """The most real values that are needed at one time."""
    is_transcendental: bool
    is_small: bool
    """Whether the whole stage is so little work that compiling variants of it would not pay."""


def choose(stage: Stage, extents: Shape, vector_bytes: int, *, may_repeat: bool) -> Choice:
    """Choose for `stage`, when a call runs its loops to `extents`.

    `may_repeat` allows rows side by side, of which the last few may be done twice.
    """
    if not extents:
        return Choice((), None, 1)
    if stage.sums_chunks:  # the same code for any number of chunks, one after another
        profile = _profile(stage, (*extents[:-1], LONG), vector_bytes)
        return _cheapest(profile._replace(kind=NestKind.CUMULATIVE))
    if stage.kind is NestKind.MATMUL:
        order = sorted(range(len(extents)), key=stage.folded.__getitem__)
        lanes = 2 * vector_bytes // stage.instructions[0].dtype.itemsize
        while lanes > extents[order[-2]]:
            lanes //= 2
        return Choice(tuple(order), order[-2], lanes)
    profile = _profile(stage, extents, vector_bytes)
    choice = _cheapest(profile)
    if may_repeat and _waits_for_memory(profile, choice):
        # One stream of loads does not keep memory busy, and several do.
        return choice._replace(lanes=min(choice.lanes, 2 * profile.native_lanes), rows=_STREAMS)
    return choice


def _waits_for_memory(profile: _Profile, choice: Choice) -> bool:
    """Return whether the stage does little but fold long rows."""
    if (
        profile.kind is not NestKind.REDUCE
        or profile.folded.count(True) != 1
        or len(choice.order) < 2
    ):
        return False
    *_, outer, inner = choice.order
    return (
        choice.vector == inner
        and profile.extents[outer] >= _STREAMS
        and profile.extents[inner] >= LONG
        and sum(weight for _, weight in profile.arithmetic) <= 3
        and profile.live <= 3
        and not any(_is_by_lane(touch, inner) for touch in profile.touches)
    )


def _bits(strides: Shape) -> int:
    return sum([1 << loop for loop, stride in enumerate(strides) if stride])


def _profile(stage: Stage, extents: Shape, vector_bytes: int) -> _Profile:
    varies: list[int] = []
    arithmetic: Counter[int] = Counter()
    touches = []
    widest = 1
    everything = (1 << len(extents)) - 1

    def limited(strides: Shape) -> Shape:
        return tuple([max(-LONG, min(stride, LONG)) for stride in strides])

    for instruction in stage.instructions:
        loops = 0
        for operand in instruction.operands:
            loops |= varies[operand]
        access = instruction.detail
        if instruction.code == "load":
            lookup_loops, loops = loops, loops | _bits(access.strides)
            if access.storage is not None:
                size = instruction.dtype.itemsize
                touches.append(_Touch(loops, lookup_loops, limited(access.strides), size, False))
        elif instruction.code == "fold":
            loops = everything
        if instruction.code != "load" or access.storage is None:
            arithmetic[loops] += cost(instruction)
        if loops and instruction.code != "check":
            widest = max(widest, real_dtype(instruction.dtype).itemsize)
        varies.append(loops)
    for access, *_ in stage.stores:
        assert access.storage is not None
        lookup_loops = functools.reduce(
            int.__or__, (varies[x.instruction] for x in access.lookups), 0
        )
        loops = everything if stage.kind is NestKind.SCATTER else _bits(access.strides)
        size = access.storage.dtype.itemsize
        touches.append(_Touch(loops, lookup_loops, limited(access.strides), size, True))
        widest = max(widest, real_dtype(access.storage.dtype).itemsize)
    clamped = tuple([min(extent, LONG) for extent in extents])
    native = vector_bytes // widest
    polynomials = sum(c for c in map(cost, stage.instructions) if c >= TRANSCENDENTAL)
    return _Profile(
        stage.kind,
        clamped,
        stage.folded,
        tuple(arithmetic.items()),
        tuple(touches),
        native,
        _most_live(stage, varies) // (2 if vector_bytes == 64 else 1),  # twice the registers
        3 * polynomials > arithmetic.total(),
        not (polynomials or stage.sums_chunks)
        and max(stage.extents) < LONG
        and stage.work < _SMALL_WORK,
    )


def _most_live(stage: Stage, varies: list[int]) -> int:
    last_use = {operand: i for i, x in enumerate(stage.instructions) for operand in x.operands}
    last_use.update((store.operands[0], len(varies)) for store in stage.stores)
    changes = [0] * (len(varies) + 1)
    for i, (code, dtype, _, _) in enumerate(stage.instructions):
        if varies[i] and i in last_use:
            width = 2 if dtype.kind == "c" else 1
            changes[0 if code == "fold" else i] += width
            changes[last_use[i]] -= width
    return max(itertools.accumulate(changes))


@functools.lru_cache(maxsize=1024)
def _cheapest(profile: _Profile) -> Choice:
    return min(_candidates(profile), key=functools.partial(_cost, profile))


def _candidates(profile: _Profile) -> Iterator[Choice]:
    loops = range(len(profile.extents))
    kept = [loop for loop in loops if not profile.folded[loop]]
    folded = [loop for loop in loops if profile.folded[loop]]
    yield Choice((*kept, *folded), None, 1)
    if profile.is_small:
        last, lanes = len(loops) - 1, profile.native_lanes
        is_plain = not any(_is_by_lane(touch, last) for touch in profile.touches)
        if is_plain and _can_be_vector(profile, last) and profile.extents[last] >= lanes:
            yield Choice((*kept, *folded), last, lanes)
        return
    for vector in reversed(loops):
        if not _can_be_vector(profile, vector):
            continue
        if profile.folded[vector]:
            orders = [(*kept, *(loop for loop in folded if loop != vector), vector)]
        else:
            others = [loop for loop in kept if loop != vector]
            orders = [(*others, vector, *folded)]
            if others:
                orders.append((*others[:-1], vector, others[-1], *folded))
        most = min(profile.native_lanes * _most_registers(profile, vector), _MAX_LANES)
        if any(_is_by_lane(touch, vector) for touch in profile.touches):
            most = min(most, _MAX_SEPARATE_LANES)
        most = min(most, 1 << profile.extents[vector].bit_length() - 1)
        # Few choices for a long axis, so that a loop over shrinking slices compiles few kernels.
        widths = {most, min(most, profile.native_lanes)}
        if profile.extents[vector] < LONG // 4:
            widths.add(min(most, 2 * profile.native_lanes))
        for order in orders:
            yield from (Choice(order, vector, lanes) for lanes in sorted(widths) if lanes > 1)


def _most_registers(profile: _Profile, vector: int) -> int:
    """Return how many registers wide a vector may be before its values no longer fit in them."""
    irregular = sum(
        _is_by_lane(touch, vector) or touch.strides[vector] > 1 for touch in profile.touches
    )
    if profile.is_transcendental:  # long chains of dependent steps, each with few values
        return 2 if irregular > 1 else 4
    live = profile.live + 2 * min(irregular, 3)
    return 4 if live <= 4 else 2 if live <= 12 else 1


def _can_be_vector(profile: _Profile, loop: int) -> bool:
    if profile.kind is NestKind.CUMULATIVE:
        return not profile.folded[loop]
    if profile.kind is NestKind.SCATTER:  # lanes must not meet in one element
        target = profile.touches[-1]
        return bool(target.strides[loop]) and not target.lookup_loops >> loop & 1
    return True


def _is_by_lane(touch: _Touch, vector: int) -> bool:
    stride = touch.strides[vector]
    return bool(touch.lookup_loops >> vector & 1) or not -1 <= stride <= MAX_SHUFFLED_STRIDE


def _cost(profile: _Profile, choice: Choice) -> float:
    """Estimate half-cycles for one call."""
    order, vector, lanes, _ = choice
    registers = max(1, lanes // profile.native_lanes)
    trips, total = [1], 0.0
    for loop in order:
        trips.append(trips[-1] * -(-profile.extents[loop] // (lanes if loop == vector else 1)))
        total += 8 * trips[-2] + 3 * trips[-1]

    def innermost(loops: int) -> int:
        return max((depth + 1 for depth, loop in enumerate(order) if loops >> loop & 1), default=0)

    def is_vector(loops: int) -> bool:
        return vector is not None and bool(loops >> vector & 1)

    # One register's worth of a long expression waits on its own results.
    stall = {1: 1.5, 2: 1.15}.get(registers, 1.0)
    for loops, weight in profile.arithmetic:
        total += trips[innermost(loops)] * weight * (registers * stall if is_vector(loops) else 1)
    for touch in profile.touches:
        depth = innermost(touch.loops)
        each, run = 1.0, touch.itemsize
        if vector is not None and is_vector(touch.loops):
            stride = abs(touch.strides[vector])
            if _is_by_lane(touch, vector):
                each, run = 2.5 * lanes, _CACHE_LINE
            else:
                each, run = registers * (1 if stride == 1 else 3), run * lanes * stride
        step = abs(touch.strides[order[depth - 1]]) * touch.itemsize if depth else 0
        if depth and order[depth - 1] == vector:
            # Lanes far apart each bring in a line, which a long loop evicts before its next use.
            each += 3 * lanes * (step >= _CACHE_LINE and profile.extents[vector] >= LONG // 2)
        elif step > max(run, _CACHE_LINE):
            each += 4 + 4 * (run < _CACHE_LINE)  # a jump, which prefetching follows less well
        total += trips[depth] * each
    if profile.kind is NestKind.SCATTER and vector is not None and profile.extents[vector] % lanes:
        total += 12 * trips[-1]  # blending the overlap, and loading across a recent store
    if any(profile.folded):
        total += trips[-1] * max(0, 6 - 2 * registers)  # the accumulator's latency
        if vector is not None and profile.folded[vector]:
            total += trips[profile.folded.count(False)] * (16 + 2 * registers)
    return total

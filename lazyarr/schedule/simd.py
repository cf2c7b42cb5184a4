"""Choosing a stage's vector axis, vector width and loop order, by estimated cost."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape, real_dtype
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import Length, decided
from lazyarr.ops.elementwise import TRANSCENDENTAL
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    BoundsCheck,
    Fold,
    LoadElement,
    cost,
)
from lazyarr.schedule.pricing import (
    ENOUGH_STREAMS,
    LONG,
    AccessProfile,
    LoopChoice,
    StageProfile,
    is_by_lane,
    price,
)
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.target import Target

_SMALL_WORK = 30_000
_MAX_LANES = 64
_USUAL_REGISTERS = 16
"""Counts of live values are scaled to a machine with this many registers."""
_MAX_UNROLLED = 32
_CODE_PENALTY = 1.2
_MAX_SEPARATE_LANES = 8


@exact_equality
class Freedom(NamedTuple):
    """What the kernel around a stage allows."""

    may_jam: bool = False
    """The last few jammed rows may be done twice."""
    has_fixed_last_loop: bool = False
    """Its length is the same in every tile."""


def choose(stage: Stage, extents: Shape, target: Target, freedom: Freedom) -> LoopChoice:
    """Choose for `stage`, when a call runs its loops to `extents`.

    For a sum along rows of 1,000, that is vectors along each row, and four rows at a time. For
    rows of 5, it is vectors across the rows.
    """
    if not extents:
        return LoopChoice((), None, 1)
    if stage.sums_chunks:  # the same code for any number of chunks, one after another
        profile = _profile(stage, (*extents[:-1], LONG), target)
        return _cheapest(profile._replace(kind=NestKind.CUMULATIVE), Freedom())
    if stage.kind is NestKind.MATMUL:
        order = sorted(range(len(extents)), key=stage.folded.__getitem__)
        lanes = 2 * target.vector_bytes // stage.instructions[0].dtype.itemsize
        while lanes > extents[order[-2]]:
            lanes //= 2
        return LoopChoice(tuple(order), order[-2], lanes)
    return _cheapest(_profile(stage, extents, target), freedom)


def _bits(strides: Shape) -> int:
    return sum([1 << loop for loop, stride in enumerate(strides) if stride])


def _profile(stage: Stage, extents: Shape, target: Target) -> StageProfile:
    varies: list[int] = []
    arithmetic: dict[int, int] = {}
    touches = []
    widest, polynomials, folds = 1, 0, 0
    everything = (1 << len(extents)) - 1

    def limited(strides: Shape) -> Shape:
        return tuple([max(-LONG, min(stride, LONG)) for stride in strides])

    for instruction in stage.instructions:
        loops, weight = 0, cost(instruction)
        for operand in instruction.operands:
            loops |= varies[operand]
        if isinstance(instruction, LoadElement):
            access, size = instruction.access, instruction.dtype.itemsize
            lookup_loops, loops = loops, loops | _bits(access.strides)
            if access.storage is not None:
                touches.append(
                    AccessProfile(loops, lookup_loops, limited(access.strides), size, False)
                )
                weight = 0
        elif isinstance(instruction, Fold):
            loops, folds = everything, folds + 1 + (instruction.dtype.kind == "c")
        if weight:
            arithmetic[loops] = arithmetic.get(loops, 0) + weight
            polynomials += weight * (weight >= TRANSCENDENTAL)
        if loops and not isinstance(instruction, BoundsCheck):
            widest = max(widest, real_dtype(instruction.dtype).itemsize)
        varies.append(loops)
    for access in (store.access for store in stage.stores):
        assert access.storage is not None
        lookup_loops = functools.reduce(
            int.__or__, (varies[x.instruction] for x in access.lookups), 0
        )
        loops = everything if stage.kind is NestKind.SCATTER else _bits(access.strides)
        size = access.storage.dtype.itemsize
        touches.append(AccessProfile(loops, lookup_loops, limited(access.strides), size, True))
        widest = max(widest, real_dtype(access.storage.dtype).itemsize)
    is_short = max(stage.extents) < LONG and stage.work < _SMALL_WORK
    return StageProfile(
        kind=stage.kind,
        extents=tuple([min(extent, LONG) for extent in extents]),
        folded=stage.folded,
        arithmetic=tuple(arithmetic.items()),
        touches=tuple(touches),
        native_lanes=target.vector_bytes // widest,
        cache_line=target.cache_line,
        live=_most_live(stage, varies) * _USUAL_REGISTERS // target.registers,
        totals=folds * _USUAL_REGISTERS // target.registers,
        instructions=len(stage.instructions),
        is_transcendental=3 * polynomials > sum(arithmetic.values()),
        is_small=is_short and not (polynomials or stage.sums_chunks),
    )


def _most_live(stage: Stage, varies: list[int]) -> int:
    last_use = {operand: i for i, x in enumerate(stage.instructions) for operand in x.operands}
    last_use.update((store.operands[0], len(varies)) for store in stage.stores)
    changes = [0] * (len(varies) + 1)
    for i, instruction in enumerate(stage.instructions):
        if varies[i] and i in last_use:
            width = 2 if instruction.dtype.kind == "c" else 1
            changes[0 if isinstance(instruction, Fold) else i] += width
            changes[last_use[i]] -= width
    return max(itertools.accumulate(changes))


@functools.lru_cache(maxsize=1024)
def _cheapest(profile: StageProfile, freedom: Freedom) -> LoopChoice:
    """Short loops may have any length for which the choice is the same."""
    touches = profile.touches

    def choice(*numbers: int) -> LoopChoice:
        if Length not in map(type, given):
            return _search(profile, freedom)
        count = len(profile.extents)
        extents, *strides = (numbers[i : i + count] for i in range(0, len(numbers), count))
        plain = tuple([touch._replace(strides=x) for touch, x in zip(touches, strides)])
        return _cheapest(profile._replace(extents=extents, touches=plain), freedom)

    given = [*profile.extents, *(stride for touch in touches for stride in touch.strides)]
    return decided(choice, *given)


def _search(profile: StageProfile, freedom: Freedom) -> LoopChoice:
    priced = functools.partial(price, profile)
    rolled = list(_candidates(profile))
    best = min(rolled, key=priced)
    if profile.is_small:
        return best
    longer = [*_jammed(profile, best)] if freedom.may_jam else []
    longer += _unrolled(profile, rolled) if freedom.has_fixed_last_loop else ()
    if not longer:
        return best
    # Longer code takes longer to compile, and is shared by fewer stages.
    return min([best, *longer], key=lambda c: priced(c) * (1 if c is best else _CODE_PENALTY))


def _jammed(profile: StageProfile, choice: LoopChoice) -> Iterator[LoopChoice]:
    """Yield the ways to unroll and jam the loop around a long fold that fit in the registers."""
    if profile.kind is not NestKind.REDUCE or profile.folded.count(True) != 1:
        return
    *others, inner = choice.order
    if not others or choice.vector != inner or profile.extents[inner] < LONG:
        return
    lanes = min(choice.lanes, 2 * profile.native_lanes)
    for jam in (2, ENOUGH_STREAMS):
        needed = max(1, lanes // profile.native_lanes) * (profile.live + (jam - 1) * profile.totals)
        if jam <= profile.extents[others[-1]] and needed < _USUAL_REGISTERS:
            yield choice._replace(lanes=lanes, jam=jam)


def _unrolled(profile: StageProfile, choices: list[LoopChoice]) -> Iterator[LoopChoice]:
    """Yield the choices whose innermost loop is a few whole vectors, with those written out."""
    last = len(profile.extents) - 1
    most = _MAX_UNROLLED
    if last and any(touch.lookup_loops and touch.strides[last] == 1 for touch in profile.touches):
        # Rows that are looked up gain the most, even from vectors of half the width.
        most, half = 6 * most, profile.native_lanes // 2
        choices = choices + [x._replace(lanes=half) for x in choices if x.lanes == 2 * half > 2]
    for choice in choices if last and not profile.folded[last] else ():
        steps, rest = divmod(profile.extents[last], choice.lanes)
        is_short = (
            profile.extents[last] < LONG // 4
            and steps * max(profile.instructions, 4) <= most
            and 4 * steps <= _MAX_UNROLLED
        )
        if choice.vector == choice.order[-1] == last and is_short and not rest:
            yield choice._replace(unrolled=steps)


def _candidates(profile: StageProfile) -> Iterator[LoopChoice]:
    loops = range(len(profile.extents))
    kept = [loop for loop in loops if not profile.folded[loop]]
    folded = [loop for loop in loops if profile.folded[loop]]
    yield LoopChoice((*kept, *folded), None, 1)
    if profile.is_small:
        last, lanes = len(loops) - 1, profile.native_lanes
        is_plain = not any(is_by_lane(touch, last) for touch in profile.touches)
        if is_plain and _can_be_vector(profile, last) and profile.extents[last] >= lanes:
            yield LoopChoice((*kept, *folded), last, lanes)
        return
    for vector in reversed(loops):
        if not _can_be_vector(profile, vector):
            continue
        if profile.folded[vector]:
            others = [loop for loop in folded if loop != vector]
            orders = [(*kept, *others, vector)]
            if others:
                orders.append((*kept, *others[:-1], vector, others[-1]))
        else:
            others = [loop for loop in kept if loop != vector]
            orders = [(*others, vector, *folded)]
            if others:
                orders.append((*others[:-1], vector, others[-1], *folded))
        most = min(profile.native_lanes * _most_registers(profile, vector), _MAX_LANES)
        if any(is_by_lane(touch, vector) for touch in profile.touches):
            most = min(most, _MAX_SEPARATE_LANES)
        most = min(most, 1 << profile.extents[vector].bit_length() - 1)
        # Few choices for a long axis, so that a loop over shrinking slices compiles few kernels.
        widths = {most, min(most, profile.native_lanes)}
        if profile.extents[vector] < LONG // 4:
            widths.add(min(most, 2 * profile.native_lanes))
        for order in orders:
            yield from (LoopChoice(order, vector, lanes) for lanes in sorted(widths) if lanes > 1)


def _most_registers(profile: StageProfile, vector: int) -> int:
    """Return how many registers wide a vector may be before its values no longer fit in them."""
    irregular = sum(
        is_by_lane(touch, vector) or touch.strides[vector] > 1 for touch in profile.touches
    )
    if profile.is_transcendental:  # long chains of dependent steps, each with few values
        return 2 if irregular > 1 else 4
    live = profile.live + 2 * min(irregular, 3)
    return 4 if live <= 4 else 2 if live <= 12 else 1


def _can_be_vector(profile: StageProfile, loop: int) -> bool:
    if profile.kind is NestKind.CUMULATIVE:
        return not profile.folded[loop]
    if profile.kind is NestKind.SCATTER:  # lanes must not meet in one element
        target = profile.touches[-1]
        return bool(target.strides[loop]) and not target.lookup_loops >> loop & 1
    return True

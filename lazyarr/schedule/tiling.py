"""Cutting a kernel's shared loops into tiles that fit in cache, and chunks that threads claim.

Both depend on shapes alone, so that a sum's bits do not depend on the number of threads.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.schedule.chains import Chain, alone, scatters_apart
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    StoreElement,
)
from lazyarr.schedule.partials import size_of, through_partials
from lazyarr.schedule.pricing import LoopChoice
from lazyarr.schedule.simd import Freedom, choose
from lazyarr.schedule.stage import Stage, runs
from lazyarr.schedule.target import Target

_ENOUGH_ROWS = 32
_ENOUGH_TILES = 32
_REUSED_ROWS = 16
"""Rows in a tile whose row loop runs inside another. Wide column sums gain threefold."""
_MATMUL_ROWS = 96
_MATMUL_STEPS = 256
_CHUNK_WORK = 40_000
_MAX_CHUNKS = 256
MOST_CHUNKS = 1 << 19
_USUAL_CHUNK_WORK = 1 << 24
"""Beyond this, more chunks are made so that Ctrl-C is noticed between them."""
_SCALAR_SLOWDOWN = 4
_PARTIAL_BYTES = 1 << 20


@exact_equality
class Part(NamedTuple):
    """A stage in its kernel."""

    stage: Stage
    """Its first loop is the kernel's batch, and its second the kernel's rows."""
    loops: list[list[int]]
    """The runs of the stage's loops that a call goes through, each as one loop."""
    choice: LoopChoice
    """Refers to positions in `loops`."""
    target: Target


@dataclass(eq=False)
class Kernel:
    """For each of `batch` and each tile of its `rows`, every part in turn.

    The last tile of a batch also takes the rows left over, so none is shorter than `tile`.
    """

    parts: list[Part]
    batch: int
    rows: int
    tile: int
    tiles_per_chunk: int
    work: int
    strip_of: Chain | None = None
    """If this is one of several kernels that were cut from a longer one: that one's stages."""

    @property
    def stages(self) -> list[Stage]:
        return [part.stage for part in self.parts]

    @property
    def tiles(self) -> int:
        return self.batch * (self.rows // self.tile)

    @property
    def chunks(self) -> int:
        return -(-self.tiles // self.tiles_per_chunk)


def tile(chain: Chain, target: Target) -> list[Kernel]:
    """Return the kernel for `chain`, between any that clear and combine its partial results."""
    if chain.stages[0].native:
        return [_native_kernel(chain.stages[0], target)]
    if not chain.stages[0].extents:  # one element: long traces have tens of thousands of these
        part = Part(chain.stages[0].with_loops([[], []]), [], LoopChoice((), None, 1), target)
        return [Kernel([part], 1, 1, 1, 1, part.stage.work)]
    kernel = _cut_into_tiles(_with_batch_and_rows(chain, target), chain.passes_values, target)
    shared = [
        (position, i, stage, store)
        for position, stage in enumerate(kernel.stages)
        for i, store in enumerate(stage.stores)
        if _is_shared(kernel, stage, store)
    ]
    interruptible = _interruptible_chunks(kernel.work)
    chunks = min(kernel.work // _CHUNK_WORK, max(_MAX_CHUNKS, interruptible))
    budget = _PARTIAL_BYTES * (64 if interruptible > _MAX_CHUNKS else 1)
    for _, _, stage, store in shared:
        # Partial results must stay small, in memory and beside the work that makes them.
        size = size_of(stage, store)
        most = min(max(4, budget // (8 * size)), max(2, stage.iterations // (32 * size)))
        chunks = min(chunks, _power_of_two(most))
    kernel.tiles_per_chunk = -(-kernel.tiles // max(chunks, 1))

    if kernel.work > _USUAL_CHUNK_WORK:  # it decides how long one call may keep Python waiting
        scalar = sum(part.stage.work for part in kernel.parts if part.choice.lanes == 1)
        kernel.work += (_SCALAR_SLOWDOWN - 1) * scalar

    before, after = [], []
    for position, i, stage, store in shared:
        if stage.kind is not NestKind.SCATTER or kernel.chunks > 1:
            partials, part = through_partials(stage, store, kernel.chunks), kernel.parts[position]
            stores = [*part.stage.stores[:i], partials.store, *part.stage.stores[i + 1 :]]
            kernel.parts[position] = part._replace(stage=replace(stage, stores=stores))
            before += tile(alone(partials.clear), target)
            after += tile(alone(partials.combine), target)
    return [*before, kernel, *after]


def _native_kernel(stage: Stage, target: Target) -> Kernel:
    assert stage.native is not None
    (batch, rows, *_), loops = stage.extents, range(len(stage.extents) - 1)
    chunks = max(min(stage.work // _CHUNK_WORK, _ENOUGH_TILES), _interruptible_chunks(stage.work))
    length = rows
    if chunks > 1:
        length = min(rows, max(_power_of_two(batch * rows // chunks), stage.native.least_tile))
    part = Part(stage, [[loop + 1] for loop in loops], LoopChoice(tuple(loops), None, 1), target)
    kernel = Kernel([part], batch, rows, length, 1, stage.work)
    kernel.tiles_per_chunk = -(-kernel.tiles // max(chunks, 1))
    return kernel


def _tile_bytes(target: Target, passes_values: bool) -> int:
    """Return how much memory one access may cover in a tile.

    What one stage passes to the next should stay in the first-level cache. Otherwise a tile only
    has to be long enough to repay a call.
    """
    return target.l1_bytes // 2 if passes_values else target.l2_bytes // 4


def _cut_into_tiles(stages: list[Stage], passes_values: bool, target: Target) -> Kernel:
    batch, rows = stages[0].extents[:2]
    work = sum(stage.work for stage in stages)
    length = _power_of_two(_tile_bytes(target, passes_values) // max(map(_row_bytes, stages)))
    likely_rows = min(rows, max(length, _ENOUGH_ROWS))
    parts = [
        _part(stage, likely_rows, target, is_most=8 * stage.work > 7 * work) for stage in stages
    ]
    # Much arithmetic on little memory needs short tiles too, to be shared out evenly.
    wanted = max(min(work // _CHUNK_WORK, _ENOUGH_TILES), _interruptible_chunks(work))
    if wanted > 1:
        length = min(length, _power_of_two(batch * rows // wanted))
    length = min(rows, max(length, *map(_least_rows, parts)))
    return Kernel(parts, batch, rows, length, 1, work)


def _interruptible_chunks(work: int) -> int:
    return min(work // _USUAL_CHUNK_WORK, MOST_CHUNKS)


def _power_of_two(at_most: int) -> int:
    return 1 << max(at_most, 1).bit_length() - 1


def _row_bytes(stage: Stage, skip: int = 2) -> int:
    """Return the most memory that one access covers while the first `skip` loops stand still."""
    widest = 1
    for storage, access, _ in stage.accesses():
        if any(access.strides[:skip]):
            lengths = (n for n, step in zip(stage.extents[skip:], access.strides[skip:]) if step)
            widest = max(widest, math.prod(lengths) * storage.dtype.itemsize)
    return widest


def _with_batch_and_rows(chain: Chain, target: Target) -> list[Stage]:
    """Return the stages with exactly two shared loops, which may have length one.

    Shared loops (4, 70) that step through memory as one become a batch of 1 with 280 rows. If they
    do not, they become 4 batches of 70 rows, provided that 4 rows would be too few or too long.
    """
    depth, stages = chain.depth, chain.stages
    grid = runs(depth, [all(s.can_merge(loop) for s in stages) for loop in range(depth - 1)])
    stages = [s.with_loops(grid + [[i] for i in range(depth, len(s.extents))]) for s in stages]
    dummies = 2 - min(len(grid), 1)
    if len(grid) > 1:
        row_bytes = max(_row_bytes(stage, 1) for stage in stages)
        row_work = sum(stage.work for stage in stages) // stages[0].extents[0]
        few_rows = stages[0].extents[0] < _ENOUGH_ROWS and row_work > _CHUNK_WORK
        if few_rows or (len(stages) > 1 and row_bytes > target.l2_bytes):
            dummies = 0
    return [
        stage.with_loops([[]] * dummies + [[i] for i in range(len(stage.extents))])
        for stage in stages
    ]


def _part(stage: Stage, rows: int, target: Target, *, is_most: bool) -> Part:
    """Choose the loops of a stage in tiles of `rows`. It `is_most` of its kernel's work, or not."""
    first = 1 if stage.extents[1] > 1 else 2
    count = len(stage.extents) - first
    mergeable = [
        stage.kind is not NestKind.MATMUL and stage.can_merge(first + i) for i in range(count - 1)
    ]
    loops = [[first + i for i in run] for run in runs(count, mergeable)]
    lengths = (1, rows, *stage.extents[2:])
    extents = tuple([math.prod([lengths[i] for i in run]) for run in loops])
    may_repeat = is_most and not any(stage.folded[:2]) and not stage.blame
    may_repeat = may_repeat and not any(store.combine for store in stage.stores)
    may_repeat = may_repeat and not any(access.lookups for access in stage.loads)
    is_fixed = bool(loops) and loops[-1][0] != 1
    freedom = Freedom(may_jam=may_repeat, has_fixed_last_loop=is_fixed)
    return Part(stage, loops, choose(stage.with_loops(loops), extents, target, freedom), target)


def _least_rows(part: Part) -> int:
    """Return the shortest tile that suits the loops of `part`."""
    stage, loops, choice, _ = part
    if not loops or loops[0][0] != 1:
        return 1
    inner = math.prod(stage.extents[i] for i in loops[0][1:])
    if stage.kind is NestKind.MATMUL:
        if len(loops) > 3:
            return 1
        if stage.folded[1]:
            return _MATMUL_STEPS
        # Each tile packs the right factor anew, but a few long tiles would not share out evenly.
        return max(_MATMUL_ROWS // 4, min(_MATMUL_ROWS, stage.extents[0] * stage.extents[1] // 4))
    least = choice.lanes if choice.vector == 0 else choice.jam
    if choice.order[0] != 0:
        least = max(least, _REUSED_ROWS // (2 if stage.folded[1] else 1))
    return 1 << (-(-least // inner) - 1).bit_length()


def _is_shared(kernel: Kernel, stage: Stage, store: StoreElement) -> bool:
    """Return whether several tiles contribute to one element of this store."""
    if stage.kind is NestKind.SCATTER:
        return kernel.tiles > 1 and not scatters_apart(stage, 2)
    across_rows = kernel.rows // kernel.tile > 1 and not store.access.strides[1]
    return across_rows or (kernel.batch > 1 and not store.access.strides[0])

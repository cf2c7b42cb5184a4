"""Cutting a kernel's shared loops into tiles that fit in cache, and chunks that threads claim.

Both depend on shapes alone, so that a sum's bits do not depend on the number of threads.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape
from lazyarr.ops.elementwise import ADD, Elementwise
from lazyarr.ops.reductions import identity
from lazyarr.schedule.chains import Chain, alone, scatters_apart
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.simd import LONG, Choice, choose
from lazyarr.schedule.stage import Access, Instruction, Stage, Storage, Store, runs

_TILE_BYTES = 16 << 10
_LONE_TILE_BYTES = 64 << 10
_MAX_ROW_BYTES = 256 << 10
_ENOUGH_ROWS = 32
_ENOUGH_TILES = 32
_REUSED_ROWS = 16
"""Rows in a tile whose row loop runs inside another."""
_MATMUL_ROWS = 96
_MATMUL_STEPS = 256
_CHUNK_WORK = 40_000
_MAX_CHUNKS = 256
_MAX_CHUNK_WORK = 1 << 24
"""Beyond this, more chunks are made so that Ctrl-C is noticed between them."""
_PARTIAL_BYTES = 1 << 20


class Part(NamedTuple):
    """A stage in its kernel."""

    stage: Stage
    """Its first loop is the kernel's batch, and its second the kernel's rows."""
    loops: list[list[int]]
    """The runs of the stage's loops that a call goes through, each as one loop."""
    choice: Choice
    """Refers to positions in `loops`."""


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

    @property
    def tiles(self) -> int:
        return self.batch * (self.rows // self.tile)

    @property
    def chunks(self) -> int:
        return -(-self.tiles // self.tiles_per_chunk)


def tile(chain: Chain, vector_bytes: int) -> list[Kernel]:
    """Return the kernel for `chain`, between any that prepare and gather its partial results."""
    if not chain.stages[0].extents:  # one element: long traces have tens of thousands of these
        part = Part(chain.stages[0].regrouped([[], []]), [], Choice((), None, 1))
        return [Kernel([part], 1, 1, 1, 1, part.stage.work)]
    kernel = _cut_into_tiles(_with_batch_and_rows(chain), vector_bytes)
    shared = [
        (stage, i)
        for stage, _, _ in kernel.parts
        for i, store in enumerate(stage.stores)
        if _is_shared(kernel, stage, store)
    ]
    interruptible = _interruptible_chunks(kernel.work)
    chunks = min(kernel.work // _CHUNK_WORK, max(_MAX_CHUNKS, interruptible))
    budget = _PARTIAL_BYTES * (64 if interruptible > _MAX_CHUNKS else 1)
    for stage, i in shared:
        # Partial results must stay small, in memory and beside the work that makes them.
        size = _window_size(stage, stage.stores[i])
        most = min(max(4, budget // (8 * size)), max(2, stage.iterations // (32 * size)))
        chunks = min(chunks, _power_of_two(most))
    kernel.tiles_per_chunk = -(-kernel.tiles // max(chunks, 1))

    before, after = [], []
    for stage, i in shared:
        if stage.kind is not NestKind.SCATTER or kernel.chunks > 1:
            fill, stage.stores[i], gather = _through_partials(stage, stage.stores[i], kernel.chunks)
            before += tile(alone(fill), vector_bytes)
            after += tile(alone(gather), vector_bytes)
    return [*before, kernel, *after]


def _cut_into_tiles(stages: list[Stage], vector_bytes: int) -> Kernel:
    batch, rows = stages[0].extents[:2]
    is_alone, work = len(stages) == 1, sum(stage.work for stage in stages)
    row_bytes = max(map(_row_bytes, stages))
    length = _power_of_two((_LONE_TILE_BYTES if is_alone else _TILE_BYTES) // row_bytes)
    likely_rows = min(rows, max(length, _ENOUGH_ROWS))
    parts = [_part(stage, likely_rows, vector_bytes, is_alone=is_alone) for stage in stages]
    # Much arithmetic on little memory needs short tiles too, to be shared out evenly.
    wanted = max(min(work // _CHUNK_WORK, _ENOUGH_TILES), _interruptible_chunks(work))
    if wanted > 1:
        length = min(length, _power_of_two(batch * rows // wanted))
    length = min(rows, max(length, *map(_least_rows, parts)))
    return Kernel(parts, batch, rows, length, 1, work)


def _interruptible_chunks(work: int) -> int:
    return min(work // _MAX_CHUNK_WORK, 1 << 19)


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


def _with_batch_and_rows(chain: Chain) -> list[Stage]:
    """Return the stages with exactly two shared loops, which may have length one."""
    depth, stages = chain.depth, chain.stages
    grid = runs(depth, [all(s.can_merge(loop) for s in stages) for loop in range(depth - 1)])
    stages = [s.regrouped(grid + [[i] for i in range(depth, len(s.extents))]) for s in stages]
    dummies = 2 - min(len(grid), 1)
    if len(grid) > 1:
        row_bytes = max(_row_bytes(stage, 1) for stage in stages)
        row_work = sum(stage.work for stage in stages) // stages[0].extents[0]
        few_rows = stages[0].extents[0] < _ENOUGH_ROWS and row_work > _CHUNK_WORK
        if few_rows or (len(stages) > 1 and row_bytes > _MAX_ROW_BYTES):
            dummies = 0
    return [
        stage.regrouped([[]] * dummies + [[i] for i in range(len(stage.extents))])
        for stage in stages
    ]


def _part(stage: Stage, rows: int, vector_bytes: int, *, is_alone: bool) -> Part:
    first = 1 if stage.extents[1] > 1 else 2
    count = len(stage.extents) - first
    mergeable = [
        stage.kind is not NestKind.MATMUL and stage.can_merge(first + i) for i in range(count - 1)
    ]
    loops = [[first + i for i in run] for run in runs(count, mergeable)]
    lengths = (1, rows, *stage.extents[2:])
    extents = tuple([math.prod([lengths[i] for i in run]) for run in loops])
    may_repeat = is_alone and not any(stage.folded[:2]) and not stage.blame
    choice = choose(stage.regrouped(loops), extents, vector_bytes, may_repeat=may_repeat)
    return Part(stage, loops, choice)


def _least_rows(part: Part) -> int:
    stage, loops, choice = part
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
    least = choice.lanes if choice.vector == 0 else choice.rows
    if choice.order[0] != 0:
        least = max(least, _REUSED_ROWS // (2 if stage.folded[1] else 1))
    return 1 << (-(-least // inner) - 1).bit_length()


def _is_shared(kernel: Kernel, stage: Stage, store: Store) -> bool:
    """Return whether several tiles contribute to one element of this store."""
    if stage.kind is NestKind.SCATTER:
        return kernel.tiles > 1 and not scatters_apart(stage, 2)
    across_rows = kernel.rows // kernel.tile > 1 and not store.access.strides[1]
    return across_rows or (kernel.batch > 1 and not store.access.strides[0])


def _window_size(stage: Stage, store: Store) -> int:
    low, high = store.access.bounds(stage.extents)
    return high - low + 1


def _through_partials(stage: Stage, store: Store, chunks: int) -> tuple[Stage, Store, Stage]:
    """Give each chunk its own copy of a shared result.

    Return the stage that clears the copies, the new store, and the stage that combines them.
    """
    target, size = store.access, _window_size(stage, store)
    assert target.storage is not None
    dtype = target.storage.dtype
    last = stage.instructions[store.operands[0]]
    combine: Elementwise = store.combine or (ADD if stage.kind is NestKind.MATMUL else last.detail)
    # Whole cache lines, so that threads do not write to one.
    pitch = -(-size // 16) * 16
    partials = Storage(dtype, max(chunks * pitch, LONG))
    start = target.bounds(stage.extents)[0]
    access = target._replace(storage=partials, offset=target.offset - start, value=None)

    neutral = Instruction("number", dtype, (), identity(combine, dtype).tobytes())
    everything = [Store(Access(partials, 0, (1,)), (0,))]
    fill = Stage(NestKind.MAP, (partials.size,), (False,), [neutral], everything, {}, stage.origins)

    loops = [(n, step) for n, step in zip(stage.extents, target.strides) if step and n > 1]
    extents: Shape = tuple(n for n, _ in loops)
    strides: Shape = tuple(step for _, step in loops)
    if stage.kind is NestKind.SCATTER:
        extents, strides, target = (size,), (1,), target._replace(offset=start, lookups=())
    instructions = [
        Instruction("load", dtype, (), Access(partials, target.offset - start, (*strides, pitch))),
        Instruction("fold", dtype, (0,), combine),
    ]
    result = Store(target._replace(strides=(*strides, 0)), (1,), store.combine)
    folded = (False,) * len(extents) + (True,)
    gather = Stage(
        NestKind.REDUCE, (*extents, chunks), folded, instructions, [result], {}, stage.origins
    )
    gather.sums_chunks = True
    return fill, Store(access, store.operands, combine, chunk_stride=pitch), gather

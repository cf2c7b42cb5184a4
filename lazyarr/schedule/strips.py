"""Strip mining, so that Ctrl-C stops any kernel: it is noticed only between chunks.

Tiling alone cannot always make chunks short. A row may be long, a scatter must keep its order,
and a sum across rows has only as many chunks as there is room for partial results. Then one loop
is cut into strips, which become kernels that run one after another.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from lazyarr.ir.dtypes import BOOL
from lazyarr.ops.elementwise import ADD
from lazyarr.schedule.chains import Chain, chain_stages, window
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import Access, Fold, Immediate, LoadElement, Storage
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.target import Target
from lazyarr.schedule.tiling import MOST_CHUNKS, Kernel, tile

MAX_CHUNK_WORK = 1 << 27
_MAX_STRIPS = 1 << 14
"""So that planning stays quick. It is reached only by a kernel that runs for many minutes."""
_MAX_LOCAL_BYTES = 256 << 20
_MIN_MATMUL_STRIP = 8


def into_kernels(
    steps: Sequence[Stage | NumpyStep],
    target: Target,
    is_internal: Callable[[Storage], bool],
    budget: int = _MAX_STRIPS,
) -> list[Kernel | NumpyStep]:
    """Chain and tile the stages. `is_internal` says whether only they touch a storage."""
    chains = chain_stages(steps)
    result: list[Kernel | NumpyStep] = []
    users = Counter[Storage]()
    for chain in chains:
        if isinstance(chain, NumpyStep):
            result.append(chain)
            continue
        kernels = tile(chain, target)
        main = kernels[0] if len(kernels) == 1 else max(kernels, key=lambda kernel: kernel.work)
        is_whole = chain.stages[0].native is not None
        if is_whole or chunk_work(main) <= MAX_CHUNK_WORK or 2 * main.chunks >= MOST_CHUNKS:
            result += kernels
            continue
        if not users:
            users.update(s for c in chains if isinstance(c, Chain) for s in c.reads | c.writes)
        local = [s for s in chain.writes if users[s] == 1 and is_internal(s)]
        strips = _shortened(chain, main, local, target, budget)
        for kernel in strips:
            kernel.strip_of = chain
        result += strips or kernels
    return result


def chunk_work(kernel: Kernel) -> int:
    return sum([part.stage.work for part in kernel.parts]) * kernel.tiles_per_chunk // kernel.tiles


def _shortened(
    chain: Chain, kernel: Kernel, local: Sequence[Storage], target: Target, budget: int
) -> list[Kernel]:
    """Return kernels with shorter chunks than `kernel`, or none if its loops cannot be cut.

    `local` storages hold values that pass from one of its stages to another, and no further.
    """
    stages, loop = chain.stages, 0
    if not stages[0].extents:
        return []
    count = -(-2 * chunk_work(kernel) // MAX_CHUNK_WORK)
    has_long_tiles = chunk_work(kernel) > MAX_CHUNK_WORK * kernel.tiles_per_chunk
    unchains = has_long_tiles and len(stages) > 1
    if unchains:  # each stage will be cut by itself, and local values are then stored whole
        count = -(-sum(storage.nbytes for storage in local) // _MAX_LOCAL_BYTES)
    elif has_long_tiles:
        loop = _inner_loop(stages[0], kernel.batch * kernel.rows)
    extent = stages[0].extents[loop]
    count = max(1, min(count, budget, extent // max(_shortest(stage, loop) for stage in stages)))
    if count == 1 and not unchains:
        return []
    kernels: list[Kernel | NumpyStep] = []
    for start, stop in itertools.pairwise([extent * i // count for i in range(count + 1)]):
        strip, own = _localised([_strip(stage, loop, start, stop) for stage in stages], local)
        for steps in [[stage] for stage in strip] if unchains else [strip]:
            is_internal = (set() if unchains else own).__contains__
            kernels += into_kernels(steps, target, is_internal, budget // count)
    return [kernel for kernel in kernels if isinstance(kernel, Kernel)]


def _inner_loop(stage: Stage, tiled_steps: int) -> int:
    """Return the loop to cut, among those inside the first ones, which take `tiled_steps`."""
    extents = stage.extents
    first = next(i for i in range(len(extents) + 1) if math.prod(extents[:i]) >= tiled_steps)
    loops = range(min(first, len(extents) - 1), len(extents))
    if stage.kind is NestKind.SCATTER:  # writes to one element keep their order
        return loops[0]
    if stage.kind is NestKind.CUMULATIVE and any(stage.folded):  # and so do a running sum's terms
        loops = range(loops[0], max(loops[0], stage.folded.index(True)) + 1)
    return max(loops, key=extents.__getitem__)


def _shortest(stage: Stage, loop: int) -> int:
    """Return the least length of a strip. A loop of length one is dropped, and some must stay."""
    if stage.sums_chunks and stage.folded[loop]:
        return stage.extents[loop]
    if stage.kind is NestKind.MATMUL and loop >= len(stage.extents) - 3:
        return _MIN_MATMUL_STRIP
    return 2 if stage.folded[loop] and stage.folded.count(True) == 1 else 1


def _strip(stage: Stage, loop: int, start: int, stop: int) -> Stage:
    """Return the steps of `stage` from `start` to `stop` along `loop`, given the earlier ones."""
    extents = (*stage.extents[:loop], stop - start, *stage.extents[loop + 1 :])
    stage = stage.with_accesses(lambda access: access.advanced(loop, start), extents, stage.folded)
    if start and stage.folded[loop]:
        stage = _resumed(stage) if stage.kind is NestKind.CUMULATIVE else _accumulating(stage)
    return stage.with_loops([[i] for i, extent in enumerate(extents) if extent > 1])


def _folds(stage: Stage) -> Iterator[tuple[int, Fold]]:
    """Yield the position of each store whose value is a fold, with that fold."""
    for position, store in enumerate(stage.stores):
        if isinstance(fold := stage.instructions[store.operands[0]], Fold):
            yield position, fold


def _accumulating(stage: Stage) -> Stage:
    """Return a reduction or product that combines its result with what earlier strips stored."""
    stores = list(stage.stores)
    if stage.kind is NestKind.MATMUL:
        stores[0] = stores[0]._replace(combine=ADD)
    for position, fold in _folds(stage):
        stores[position] = stores[position]._replace(combine=fold.combine)
    return dataclasses.replace(stage, stores=stores)


def _resumed(stage: Stage) -> Stage:
    """Return a cumulative stage whose folds start from the last element that was stored."""
    instructions, stores = list(stage.instructions), list(stage.stores)
    new: dict[int, int] = {}
    for position, fold in _folds(stage):
        access, (old,) = stores[position].access, stores[position].operands
        if old not in new:
            strides = tuple(s * (not folded) for s, folded in zip(access.strides, stage.folded))
            previous = access.advanced(len(strides) - 1, -1)._replace(strides=strides)
            instructions.append(LoadElement(fold.dtype, previous))
            instructions.append(fold._replace(operands=(fold.operands[0], len(instructions) - 1)))
            new[old] = len(instructions) - 1
        stores[position] = stores[position]._replace(operands=(new[old],))
    # Positions must not change, since errors are known by them. What is unused costs nothing.
    for old in new:
        instructions[old] = Immediate(BOOL, 0)
    return dataclasses.replace(stage, instructions=instructions, stores=stores)


def _localised(stages: list[Stage], local: Sequence[Storage]) -> tuple[list[Stage], set[Storage]]:
    """Give a strip its own storages in place of the `local` ones, no larger than it needs."""
    new: dict[Storage | None, tuple[Storage, int]] = {}
    for old in local:
        touches = [
            (a, s.extents) for s in stages for storage, a, _ in s.accesses() if storage is old
        ]
        low, high = window(touches, 0)
        new[old] = Storage(old.dtype, high - low + 1), low

    def moved(access: Access) -> Access:
        storage, low = new.get(access.storage, (access.storage, 0))
        return access._replace(storage=storage, offset=access.offset - low)

    own = {storage for storage, _ in new.values()}
    return [s.with_accesses(moved, s.extents, s.folded) if new else s for s in stages], own

"""Partial results: where several tiles add to one element, each chunk gets a copy of its own."""

from typing import NamedTuple

from lazyarr.ir.dtypes import Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.elementwise import ADD
from lazyarr.ops.reductions import identity
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    Access,
    Fold,
    Guard,
    Instruction,
    LoadElement,
    RunTimeConstant,
    Storage,
    StoreElement,
)
from lazyarr.schedule.pricing import LONG
from lazyarr.schedule.stage import Stage

_PITCH = 16
"""Copies start this many elements apart at least, so that threads do not write to one line."""


@exact_equality
class Partials(NamedTuple):
    clear: Stage
    store: StoreElement
    """What the kernel does in place of its shared store."""
    combine: Stage


def size_of(stage: Stage, store: StoreElement) -> int:
    """Return how many elements one copy of a store's result has."""
    low, high = store.access.bounds(stage.extents)
    return high - low + 1


def through_partials(stage: Stage, store: StoreElement, chunks: int) -> Partials:
    """For `sum(x, axis=0)` in 8 chunks: clear 8 rows, add each chunk to its row, and sum those."""
    target, size = store.access, size_of(stage, store)
    assert target.storage is not None
    dtype, is_callers = target.storage.dtype, target.storage.parameter is not None
    last = stage.instructions[store.operands[0]]
    combine = store.combine or (last.combine if isinstance(last, Fold) else ADD)
    pitch = -(-size // _PITCH) * _PITCH
    partials = Storage(dtype, max(chunks * pitch, LONG))
    start = target.bounds(stage.extents)[0]
    access = target._replace(storage=partials, offset=target.offset - start, value=None)

    # Adding -0.0 changes nothing, so an element that a scatter leaves out keeps a zero's sign.
    keeps_signs = stage.kind is NestKind.SCATTER and combine is ADD and dtype.kind in "fc"
    number = identity(combine, dtype)
    neutral = RunTimeConstant(dtype, (-number if keeps_signs else number).tobytes())
    everything = [StoreElement(Access(partials, 0, (1,)), (0,))]
    clear = Stage(
        NestKind.MAP, (partials.size,), (False,), [neutral], everything, {}, stage.origins
    )

    loops = [(n, step) for n, step in zip(stage.extents, target.strides) if step and n > 1]
    extents: Shape = tuple(n for n, _ in loops)
    strides: Shape = tuple(step for _, step in loops)
    if stage.kind is NestKind.SCATTER:
        extents, strides, target = (size,), (1,), target._replace(offset=start, lookups=())
    instructions: list[Instruction] = [
        LoadElement(dtype, Access(partials, target.offset - start, (*strides, pitch))),
        *([neutral, Fold(dtype, combine, (0, 1))] if keeps_signs else [Fold(dtype, combine, (0,))]),
    ]
    result = StoreElement(target._replace(strides=(*strides, 0)), (1 + keeps_signs,), store.combine)
    if stage.kind is NestKind.SCATTER and is_callers:  # it leaves out what no index names
        instructions += [] if keeps_signs else [neutral]
        operands = (*result.operands, instructions.index(neutral))
        result = result._replace(operands=operands, guard=Guard.CHANGED)
    total = Stage(
        NestKind.REDUCE,
        (*extents, chunks),
        (False,) * len(extents) + (True,),
        instructions,
        [result],
        origins=stage.origins,
        sums_chunks=True,
    )
    return Partials(clear, StoreElement(access, store.operands, combine, chunk_stride=pitch), total)

"""Finds the stores of a plan that a failure must be able to undo: those that a check follows."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

from lazyarr.ir.dtypes import INT64
from lazyarr.ir.facts import work
from lazyarr.ir.graph import parameter
from lazyarr.ir.node import Spec
from lazyarr.ops.elementwise import MAXIMUM
from lazyarr.ops.vectorized import VECTORIZED
from lazyarr.schedule.buffers import Buffer, BufferLayout
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    Access,
    BoundsCheck,
    Fold,
    LoadElement,
    Storage,
    StoreElement,
)
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.tiling import Kernel

_SECOND_OF_WORK = 1 << 32
_LONG_SCATTER = 4096
_WRITE_UNSEEN = (NestKind.MATMUL, NestKind.NATIVE)


@dataclass
class Journaling:
    by_store: dict[Stage, set[Buffer]] = field(default_factory=dict)
    """The buffers whose elements each stage saves as it overwrites them."""
    ahead: set[Buffer] = field(default_factory=set)
    """Those saved before the plan: a product or native step fills them, or a long scatter."""
    final: set[Kernel] = field(default_factory=set)
    """The kernels whose stores to those buffers cannot be undone."""

    def __bool__(self) -> bool:
        return bool(self.by_store or self.ahead)


def can_fail(step: Kernel | NumpyStep) -> bool:
    return isinstance(step, NumpyStep) or any(part.stage.blame for part in step.parts)


def _work(step: Kernel | NumpyStep) -> int:
    return step.work if isinstance(step, Kernel) else work(step.node)


def may_run_long(steps: Sequence[Kernel | NumpyStep]) -> bool:
    """Return whether a signal may not be able to wait for the end of `steps`."""
    stages = (part.stage for step in steps if isinstance(step, Kernel) for part in step.parts)
    calls = (step.node for step in steps if isinstance(step, NumpyStep))
    return (
        sum(map(_work, steps)) > _SECOND_OF_WORK // 4
        or any(node.op is VECTORIZED for stage in stages for node in stage.blame.values())
        or any(node.op.runs_users_code for node in calls)
    )


def checked_first(stage: Stage) -> list[Stage]:
    """Return `stage`, after a pass that only checks its indices if that can save a journal."""
    store, checks = stage.stores[0], [stage.instructions[i] for i in stage.blame]
    assert store.access.storage is not None
    is_long = (
        store.access.lookups and _LONG_SCATTER <= stage.iterations <= store.access.storage.size
    )
    if not (is_long and checks and all(isinstance(x, BoundsCheck) for x in checks)):
        return [stage]
    everything, count = (True,) * len(stage.extents), len(stage.instructions)
    largest = Access(Storage(INT64, 1), 0, (0,) * len(everything), (), parameter(Spec((), INT64)))
    fold = Fold(INT64, MAXIMUM, (min(stage.blame),))
    instructions, stores = [*stage.instructions, fold], [StoreElement(largest, (count,))]
    check = replace(
        stage, kind=NestKind.REDUCE, folded=everything, instructions=instructions, stores=stores
    )
    # Reading its result makes the scatter wait for all of it.
    waiting = [*stage.instructions, LoadElement(INT64, largest)]
    return [check, replace(stage, instructions=waiting, blame={})]


def journaling(
    steps: Sequence[Kernel | NumpyStep],
    memory: BufferLayout,
    kept: Set[Buffer],
    *,
    fails_later: bool,
) -> Journaling:
    """Return how to keep the `kept` buffers restorable while a failure or long work is ahead."""
    found, work_ahead = Journaling(), 0
    for step in reversed(steps):
        fails_later = fails_later or can_fail(step) or work_ahead > _SECOND_OF_WORK
        work_ahead += _work(step)
        if not (kept and isinstance(step, Kernel)):
            continue
        for part in step.parts:
            stage = part.stage
            for storage, access, writes in stage.accesses():
                if writes and (buffer := memory.buffers[storage]) in kept:
                    is_long = access.lookups and stage.iterations > storage.size
                    if not fails_later:
                        found.final.add(step)
                    elif stage.kind in _WRITE_UNSEEN or (is_long and not storage.strides):
                        found.ahead.add(buffer)
                    else:
                        found.by_store.setdefault(stage, set()).add(buffer)
    return found

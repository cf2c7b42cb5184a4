"""Kernels: runs of stages that share their outer loops, and so can go tile by tile."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lazyarr.ir.dtypes import Shape
from lazyarr.ops.elementwise import MULTIPLY, SUBTRACT
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import (
    Access,
    Storage,
)
from lazyarr.schedule.stage import Stage

_MIN_ROWS = 8
_WINDOW = 3
"""A stage may move back past this many kernels."""
_MAX_TOUCHES = 64

Touch = tuple[Access, Shape]
"""An access, and the extents of its stage."""


def window(touches: Iterable[Touch], depth: int) -> tuple[int, int]:
    """Return the lowest and highest element touched while the first `depth` counters are zero."""
    lows, highs = zip(*(access.bounds(extents, depth) for access, extents in touches))
    return min(lows), max(highs)


def are_aligned(touches: Sequence[Touch], depth: int) -> bool:
    """Return whether each step of the first `depth` loops touches elements that no other does.

    `y[i, j]` and `y[i, 0]` are aligned at depth 1. `y[i, j]` and `y[i + 1, j]` are not.
    """
    first, extents = touches[0]
    strides = first.strides[:depth]
    if any(access.strides[:depth] != strides for access, _ in touches):
        return False
    low, high = window(touches, depth)
    span = high - low + 1
    for stride, extent in sorted(zip(map(abs, strides), extents)):
        if extent > 1 and stride < span:
            return False
        span += stride * (extent - 1)
    return True


def _are_apart(first: Touch, second: Touch) -> bool:
    (a_low, a_high), (b_low, b_high) = first[0].bounds(first[1]), second[0].bounds(second[1])
    return a_high < b_low or b_high < a_low


def _shareable_loops(stage: Stage) -> int:
    """Return how many of the stage's leading loops may be cut into tiles."""
    if stage.native:
        return 0
    if stage.kind is NestKind.MATMUL:
        return len(stage.extents) - 2
    if stage.kind is NestKind.CUMULATIVE or stage.sums_chunks:
        return stage.folded.count(False)
    if stage.kind is NestKind.SCATTER:
        apart = 0
        while apart < len(stage.extents) and scatters_apart(stage, apart + 1):
            apart += 1
        if math.prod(stage.extents[:apart]) >= _MIN_ROWS or not _can_use_partials(stage):
            return apart
    return len(stage.extents)


def scatters_apart(stage: Stage, depth: int) -> bool:
    """Return whether each step of a scatter's first `depth` loops has its own part of the target,
    as each row has in `x[:, columns] = v`."""
    return are_aligned([(stage.stores[0].access, stage.extents)], depth)


def _can_use_partials(scatter: Stage) -> bool:
    """Return whether threads may each fill a copy of the target, to be combined at the end."""
    (store,) = scatter.stores
    target, combine = store.access.storage, store.combine
    assert target is not None
    if combine is None or target.strides or 16 * target.size > scatter.iterations:
        return False
    # An element that no index names is combined with the identity, and must stay as it is.
    if combine is MULTIPLY and target.dtype.kind == "c":
        return False
    return combine.associative or combine is SUBTRACT


@dataclass(eq=False)
class Chain:
    """A kernel under construction. All its stages share their first `depth` loops."""

    stages: list[Stage] = field(default_factory=list)
    depth: int = 0
    reads: dict[Storage, list[Touch]] = field(default_factory=dict)
    writes: dict[Storage, list[Touch]] = field(default_factory=dict)

    def add(self, stage: Stage, depth: int) -> None:
        self.stages.append(stage)
        self.depth = depth
        for storage, access, writes in stage.accesses():
            touches = (self.writes if writes else self.reads).setdefault(storage, [])
            touches.append((access, stage.extents))

    @property
    def passes_values(self) -> bool:
        """Whether one stage may find in the cache what another has written, or read in full."""
        if len(self.stages) == 1:
            return False
        second, first = sorted(stage.iterations for stage in self.stages)[-2:]
        return 8 * second > first or not self.reads.keys().isdisjoint(self.writes)

    def must_precede(self, stage: Stage) -> bool:
        return any(
            storage in self.writes or (writes and storage in self.reads)
            for storage, _, writes in stage.accesses()
        )

    def depth_with(self, stage: Stage) -> int:
        """Return how many loops would still be shared if `stage` joined: zero if it cannot."""
        grid = self.stages[0].extents[: min(self.depth, _shareable_loops(stage))]
        depth = next((i for i, (a, b) in enumerate(zip(grid, stage.extents)) if a != b), len(grid))
        for storage, access, writes in stage.accesses():
            if not depth:
                return 0
            earlier = self.writes.get(storage, []) + (self.reads.get(storage, []) if writes else [])
            if len(earlier) > _MAX_TOUCHES:
                return 0
            for other in earlier:
                pair = (access, stage.extents), other
                if not (are_aligned(pair, depth) or _are_apart(*pair)):
                    depth = next((d for d in range(depth - 1, 0, -1) if are_aligned(pair, d)), 0)
        return depth if math.prod(grid[:depth]) >= _MIN_ROWS else 0


def alone(stage: Stage) -> Chain:
    chain = Chain()
    chain.add(stage, _shareable_loops(stage))
    return chain


def chain_stages(steps: Iterable[Stage | NumpyStep]) -> list[Chain | NumpyStep]:
    """Put each stage in the earliest recent kernel that can take it, or in a new one."""
    result: list[Chain | NumpyStep] = []
    for step in steps:
        if isinstance(step, NumpyStep):
            result.append(step)
            continue
        recent: list[Chain] = []
        passed = 0
        for earlier in reversed(result[-_WINDOW:]):
            if isinstance(earlier, NumpyStep):
                break
            recent.append(earlier)
            if earlier.must_precede(step):
                break
            passed += 1
        for chain in reversed(recent):
            if depth := chain.depth_with(step):
                chain.add(step, depth)
                break
        else:
            # A small stage goes ahead of large kernels, so that their next stages can still join.
            small = [8 * step.iterations <= chain.stages[0].iterations for chain in recent[:passed]]
            ahead = max((i + 1 for i, is_small in enumerate(small) if is_small), default=0)
            result.insert(len(result) - ahead, alone(step))
    return result

"""Policies for memory traffic: how far ahead to prefetch, and which stores bypass the cache."""

from lazyarr.schedule.group import NestKind
from lazyarr.schedule.instructions import Access
from lazyarr.schedule.stage import Stage
from lazyarr.schedule.target import Target

_LIGHT_WORK = 40
_FAR_STEP_BYTES = 2048
_STEPS_AHEAD = 32
_LONG_RUN_LINES = 64


def prefetch_distance(step_bytes: int, streams: int, target: Target) -> int:
    """Return how many bytes ahead to prefetch one of `streams` loads, which share a budget.

    Where the innermost loop jumps from row to row, that is some rows down, or else further along.
    """
    budget = target.l1_bytes // 4
    if step_bytes >= _FAR_STEP_BYTES:
        return budget // 16
    return max(budget // min(streams, 8), _STEPS_AHEAD * step_bytes)


def may_bypass_cache(stage: Stage, store: Access) -> bool:
    """Amid long arithmetic, non-temporal stores are slower than plain ones."""
    is_light = stage.kind is NestKind.MAP and stage.work <= _LIGHT_WORK * stage.iterations
    return is_light and store.storage is not None and store.storage.is_output


def should_bypass_cache(stage: Stage, store: Access, run: int, target: Target) -> bool:
    """Return whether a result would only push other data out of the cache, and is written in whole
    lines: a line that is partly written past the cache has to be read back and merged.

    The innermost loop writes `run` consecutive elements.
    """
    assert store.storage is not None
    itemsize, line = store.storage.dtype.itemsize, target.cache_line
    # The stage may write one of a few pieces, as of a concatenation.
    written = store.storage.size if 4 * stage.iterations >= store.storage.size else stage.iterations
    if written * itemsize < target.shared_cache_bytes:
        return False
    starts = (store.offset, run, *(stride for stride in store.strides if abs(stride) >= run))
    return run * itemsize >= _LONG_RUN_LINES * line or not any(n * itemsize % line for n in starts)

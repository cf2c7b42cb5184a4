"""Hands out slots, reuses those that are free, and moves values between them."""

from collections.abc import Sequence

from lazyarr.ir.dtypes import DType
from lazyarr.routine.steps import STACK_BYTES, Copy, Slot, Step, Swap


class SlotPool:
    """Only large slots are reused: LLVM does best when each small one has a single purpose."""

    def __init__(self) -> None:
        self.busy: set[Slot] = set()
        self._reusable: dict[tuple[DType, int], list[Slot]] = {}

    def take(self, dtype: DType, size: int) -> Slot:
        if size * dtype.itemsize <= STACK_BYTES:
            return Slot(dtype, size)
        alike = self._reusable.setdefault((dtype, size), [])
        slot = next((slot for slot in alike if slot not in self.busy), None)
        if slot is None:
            alike.append(slot := Slot(dtype, size))
        self.busy.add(slot)
        return slot


def parallel_move(sources: Sequence[Slot], targets: Sequence[Slot]) -> list[Step]:
    """Return steps that put what each of the distinct `sources` holds into its target.

    Large slots swap their memory. So a stencil that makes its next state in a second slot
    alternates between two arrays, and copies neither.
    """
    steps: list[Step] = []
    pending = {target: source for source, target in zip(sources, targets) if source is not target}
    while pending:
        needed = set(pending.values())
        target = next((slot for slot in pending if slot not in needed), next(iter(pending)))
        source = pending.pop(target)
        if target not in needed and target.nbytes <= STACK_BYTES:
            steps.append(Copy(source, target))
            continue
        steps.append(Swap(source, target))
        source.is_swapped = target.is_swapped = True
        moved = ((t, source if s is target else s) for t, s in pending.items())
        pending = {t: s for t, s in moved if t is not s}
    return steps

"""Finds the loops whose steps do not depend on each other, and so can use vectors and threads.

Steps are independent if every carry in registers only accumulates, and each step touches its own
part of every array that the loop writes. Vectors also allow a total that must keep its order, and
elements that two steps touch, if the earlier step gets there first when they go side by side.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Derived
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.elementwise import ADD
from lazyarr.routine.accumulators import accumulations
from lazyarr.routine.ranges import ENDLESS, ZERO, LinearForm, Ranges
from lazyarr.routine.steps import (
    Accumulation,
    Branch,
    Carry,
    Compute,
    Copy,
    Kernels,
    Load,
    Loop,
    OutsideCall,
    Slot,
    Step,
    Store,
    Swap,
    Taping,
    View,
    Write,
    walk,
    written_slots,
)

_SERIAL = Kernels | OutsideCall
MAX_LANES = 32
MAX_STRIDE = 1 << 20
"""An index that moves faster could wrap around between the first step and the last."""


@exact_equality
class Indexing(NamedTuple):
    """A gather or a scatter."""

    view: View
    shape: Shape
    indices: Sequence[Node]
    writes: bool
    commutes: bool = False
    """Whether it adds to a cotangent, whose terms have no order of their own."""


def adds_cotangent(step: Step) -> bool:
    if not isinstance(step, Write) or step.node.op is not SCATTER:
        return False
    return step.node.params["combine"] is ADD and isinstance(step.node.origin, Derived)


def indexing(step: Step) -> Indexing | None:
    if isinstance(step, Compute) and step.table is not None:
        table, *indices = step.node.inputs
        return Indexing(step.table, table.shape, indices, False)
    if isinstance(step, Write) and step.node.op is SCATTER:
        return Indexing(
            step.view, step.node.shape, step.node.inputs[2:], True, adds_cotangent(step)
        )
    return None


def defined(steps: Sequence[Step]) -> Iterator[Node]:
    """Yield the values in registers that `steps` make, at any depth."""
    for step in walk(steps):
        if isinstance(step, Compute | Load | Taping):
            yield step.node
        elif isinstance(step, OutsideCall):
            yield from step.results.values()
        elif isinstance(step, Branch):
            yield from step.results
        elif isinstance(step, Loop):
            yield from (step.counter, step.steps_taken)
            yield from (x for carry in step.carries for x in (carry.leaf, carry.last))


@exact_equality
class Independence(NamedTuple):
    folds: dict[Carry, Accumulation]
    reads_ahead: bool
    """Whether two steps touch one element, so that they must keep their order."""
    preconditions: list[tuple[LinearForm, int]]
    """The indices that tell steps apart, with their axes' lengths. They must not wrap around."""
    private: set[Slot]
    """The slots that each step needs for itself."""
    gaps: list[tuple[LinearForm, int]]
    """As in `Vectors`."""


@exact_equality
class _Axis(NamedTuple):
    """The axis of an access along which the loop moves."""

    form: LinearForm
    stride: int
    length: int


def independence(loop: Loop, ranges: Ranges) -> Independence | None:
    steps = list(walk(loop.body))
    if loop.count is None or loop.again or any(isinstance(s, _SERIAL) for s in steps):
        return None
    if (folds := accumulations(loop)) is None:
        return None
    written = {slot for step in steps for slot in written_slots(step)}
    shared = written.intersection(loop.carried_slots)
    accesses: dict[Slot, list[Indexing]] = {
        slot: [] for slot in loop.carried_slots if slot in shared
    }
    loads = [step for step in steps if isinstance(step, Load) and step.source.slot in shared]
    for step in steps:
        if (access := indexing(step)) is None:
            if not shared.isdisjoint(_touched_whole(step)):
                return None
        elif access.view.slot in shared:
            accesses[access.view.slot].append(access)

    inside = set(defined(loop.body)).union(carry.leaf for carry in loop.carries)
    is_flat = not any(isinstance(step, Loop) for step in steps)
    reads_ahead, preconditions = any(isinstance(step, Taping) for step in steps), []
    packed = {x.target for how in folds.values() if how.packing for x in how.packing.writes}
    if any(len(accesses.pop(slot, ())) != 1 for slot in packed):
        return None
    if any(load.source.slot in packed for load in loads):
        return None
    gaps = []
    for touching in accesses.values():
        writes = [access for access in touching if access.writes]
        if any(_may_meet(load, write, ranges) for load in loads for write in writes):
            return None
        varying = inside | {loop.counter}
        group = [
            access
            for access in touching
            if access.writes
            or not all(is_beside(access, write, varying, ranges) for write in writes)
        ]
        axes = [_moving_axis(access, loop.counter, inside, ranges) for access in group]
        verdict = _overlap(group, axes, loop.counter)
        if verdict is not False and all(access.commutes for access in group):
            reads_ahead = True
            continue
        if verdict is None and (apart := _gaps(group, axes, loop.counter)) is not None:
            verdict = True
            gaps += apart
        if verdict is None or (verdict and not is_flat):
            return None
        reads_ahead |= verdict
        preconditions += [(axis.form, axis.length) for axis in filter(None, axes)]
    private = {
        slot for slot in written - shared if not (slot in loop.row_slots or slot.whole.is_tape)
    }
    return Independence(folds, reads_ahead, list(dict.fromkeys(preconditions)), private, gaps)


def _touched_whole(step: Step) -> list[Slot | None]:
    """Return the slots that `step` writes, copies or scans with no index."""
    match step:
        case Store() | Write():
            return [step.target]
        case Copy():
            return [step.source, step.target]
        case Swap():
            return [step.first, step.second]
        case Loop():
            return [slot.row_of for slot in step.row_slots]
    return []


def _may_meet(load: Load, write: Indexing, ranges: Ranges) -> bool:
    """Return whether `write` may reach the fixed elements of `load`, as `x[i]` may `x[0]`."""
    slot, offset, strides = load.source
    if slot is not write.view.slot:
        return False
    if slot.strides or not ranges.is_within(write.indices[0], write.shape[0]):
        return True
    reaches = [stride * (length - 1) for stride, length in zip(strides, load.node.shape)]
    lowest, highest = (offset + sum(f(reach, 0) for reach in reaches) for f in (min, max))
    (first, last), row = ranges.bounds(write.indices[0]), write.view.strides[0]
    return lowest < (last + 1) * row and highest >= first * row


def is_beside(read: Indexing, write: Indexing, varying: set[Node], ranges: Ranges) -> bool:
    """Return whether `read` stays in a row that `write` never reaches, as a pivot's does."""
    if (read.view, read.shape) != (write.view, write.shape):
        return False
    for ours, theirs, length in zip(read.indices, write.indices, read.shape):
        form = ranges.form(ours)
        is_fixed = varying.isdisjoint(x for x, _ in form.terms)
        if is_fixed and ranges.is_within(ours, length) and ranges.is_within(theirs, length):
            gap = ranges.form(theirs).plus(form, -1)
            if any(
                ranges.is_form_within(LinearForm(-1).plus(gap, sign), ENDLESS) for sign in (1, -1)
            ):
                return True
    return False


def _moving_axis(
    access: Indexing, counter: Node, inside: set[Node], ranges: Ranges
) -> _Axis | None:
    for index, stride, length in zip(access.indices, access.view.strides, access.shape):
        form = ranges.form(index)
        is_regular = 0 < abs(form.coefficient(counter)) <= MAX_STRIDE and inside.isdisjoint(
            x for x, _ in form.terms
        )
        if is_regular and stride > 0 and not index.shape:
            return _Axis(form, stride, length)
    return None


def _gaps(
    group: list[Indexing], axes: list[_Axis | None], counter: Node
) -> list[tuple[LinearForm, int]] | None:
    """Return how far each access is ahead of each earlier one, if all move together.

    Lanes may take `best[c] = best[c - w] + v` if `w` is not positive, or is at least their number.
    """
    moving = [axis for axis in axes if axis is not None]
    motions = {(a.stride, a.length, a.form.coefficient(counter)) for a in moving}
    if len(moving) < len(axes) or len(motions) > 1 or len({(a.view, a.shape) for a in group}) > 1:
        return None
    speed, gaps = moving[0].form.coefficient(counter), []
    for (first, behind), (second, ahead) in itertools.combinations(zip(group, moving), 2):
        if first.writes or second.writes:
            gap = ZERO.plus(ahead.form.plus(behind.form, -1), 1 if speed > 0 else -1)
            if gap.terms:
                gaps.append((gap, abs(speed)))
            elif 0 < gap.constant < MAX_LANES * abs(speed):
                return None
    return list(dict.fromkeys(gaps))


def _overlap(group: list[Indexing], axes: list[_Axis | None], counter: Node) -> bool | None:
    """Return False if steps touch different elements, True if lanes may take them, else None.

    Memory is taken as periods, each one step of the axes outside the moving one. In each period,
    step `t` touches a window that starts at `t` times a fixed distance. With rows of 10,
    `a[i, t]` and `a[k, t + 1]` have a period of 10, and the windows `[t, t]` and `[t + 1, t + 1]`.
    """
    moving = [axis for axis in axes if axis is not None]
    if len(moving) < len(axes) or len({(a.form.terms, a.stride) for a in moving}) > 1:
        return None
    stride = moving[0].stride
    spans = [[(s, n) for s, n in zip(a.view.strides, a.shape) if n > 1] for a in group]
    period = math.gcd(*(s for axes_of in spans for s, _ in axes_of if abs(s) > stride))
    windows = []
    for access, axis, others in zip(group, moving, spans):
        if axis.length > 1:
            others.remove((stride, axis.length))
        reaches = [s * (n - 1) for s, n in others if abs(s) <= stride]
        start = access.view.offset % period if period else access.view.offset
        low, high = (
            start + sum(r for r in reaches if r < 0),
            start + sum(r for r in reaches if r > 0),
        )
        if low < 0 or (period and high + stride * (axis.length - 1) >= period):
            return None
        windows.append((low + stride * axis.form.constant, high + stride * axis.form.constant))

    distance = stride * moving[0].form.coefficient(counter)
    if distance < 0:
        distance, windows = -distance, [(-high, -low) for low, high in windows]
    if max(high for _, high in windows) < min(low for low, _ in windows) + distance:
        return False
    # Lanes take each access together, so none may meet what an earlier one does in a later step.
    for (first, (low, _)), (second, (_, high)) in itertools.combinations_with_replacement(
        zip(group, windows), 2
    ):
        commute = first is not second and first.commutes and second.commutes
        if (first.writes or second.writes) and not commute and high >= low + distance:
            return None
    return True

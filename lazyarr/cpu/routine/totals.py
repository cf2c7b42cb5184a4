"""Carries that accumulate: how lanes and threads start their own, and how those are combined."""

import functools

from lazyarr.cpu.math.failing_lanes import attempt
from lazyarr.cpu.nest_loops import Vector, filled, joined, parts
from lazyarr.cpu.routine.frame import RoutineFrame
from lazyarr.cpu.routine.registers import combined, select
from lazyarr.routine.steps import Accumulation


def partial_start(frame: RoutineFrame, how: Accumulation, total: Vector) -> Vector:
    """Return what a partial result starts from, if the whole stands at `total`."""
    if how.name in ("add", "bitwise_xor"):
        return filled(frame.function, total.dtype, 1, -0.0)  # which changes no float's bits
    return total  # the others may meet a value twice


def merged(frame: RoutineFrame, how: Accumulation, total: Vector, partial: Vector) -> Vector:
    """Return `total` with every lane of `partial` folded in."""
    if how.packing:
        return parts(total)[0] + (parts(partial)[0] != 0).count()
    if how.in_order:
        lanes = [
            joined([part.shuffle([i]) for part in parts(partial)]) for i in range(partial.lanes)
        ]
        return functools.reduce(functools.partial(_pair, frame, how), lanes, total)
    while half := partial.lanes // 2:
        halves = ([part.shuffle(range(i, i + half)) for part in parts(partial)] for i in (0, half))
        partial = _pair(frame, how, *map(joined, halves))
    return _pair(frame, how, total, partial)


def _pair(frame: RoutineFrame, how: Accumulation, left: Vector, right: Vector) -> Vector:
    if how.name in ("larger", "smaller"):
        (low,), (high,) = map(parts, (left, right) if how.name == "larger" else (right, left))
        return select(low < high, right, left)
    if how.setting is not None:
        is_set = combined("equal", right, frame.value(how.setting)[0])
        return select(parts(is_set)[0], right, left)
    if how.checked is None:
        return combined(how.name, left, right)
    result, wrong = attempt("checked_add", {}, left.dtype, [left, right])
    assert wrong is not None
    frame.fail_if(wrong, how.checked)
    return result

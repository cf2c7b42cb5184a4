"""Chooses which independent loops use vectors, how wide, and which are shared among threads."""

from collections.abc import Sequence

from lazyarr.ir.dtypes import real_dtype
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.vectorized import VECTORIZED
from lazyarr.routine.independence import (
    MAX_LANES,
    MAX_STRIDE,
    Independence,
    defined,
    independence,
    indexing,
)
from lazyarr.routine.ranges import LinearForm, Ranges
from lazyarr.routine.steps import (
    Branch,
    CommitPoint,
    Compute,
    Load,
    Loop,
    Seek,
    Step,
    Taping,
    Threads,
    Vectors,
    bodies,
    walk,
)
from lazyarr.routine.tapes import EXTEND
from lazyarr.routine.work import own_work, step_work, typical_steps

REPAYS_THREADS = 30_000
"""The least work, in additions, that is quicker on threads which are already awake."""
_BY_LANE = (scalar.FLOOR_DIVIDE, scalar.REMAINDER, scalar.FMOD, scalar.POW)
"""On integers, vector units lack these."""
_LONG = 16
_ACROSS_LANES = 4
_PACKED_LANES = 8
"""AVX-512 packs this many in one instruction. Narrower vector units have none for it."""
_WAITS_FOR_ADDITIONS = 14
"""A step with less work than this takes as long as its addition to a running total does."""
_OUT_OF_SIGHT = 64
"""The CPU cannot overlap one inner loop of this many steps with the next."""


def parallelise(
    steps: Sequence[Step], ranges: Ranges, vector_bytes: int, *, threaded: bool = False
) -> bool:
    """Set `vectors` and `threads` on loops. Return whether a long loop got vectors.

    Threads go to the outermost independent loop, and vectors to the innermost long one.
    """
    has_vectors = False
    for step in steps:
        found = independence(step, ranges) if isinstance(step, Loop) else None
        if (
            isinstance(step, Loop)
            and found
            and not threaded
            and _suits_threads(step, found, ranges)
        ):
            step.threads = Threads(found.preconditions, found.private, found.folds)
        is_shared = threaded or (isinstance(step, Loop) and step.threads is not None)
        inner = [
            parallelise(body, ranges, vector_bytes, threaded=is_shared) for body in bodies(step)
        ]
        has_vectors |= any(inner)
        if isinstance(step, Loop) and found and not any(inner):
            step.vectors = _Lanes(step, ranges).vectors(found, vector_bytes)
            has_vectors |= step.vectors is not None and typical_steps(step, ranges) >= _LONG
    return has_vectors


def _suits_threads(loop: Loop, found: Independence, ranges: Ranges) -> bool:
    is_ordered = found.reads_ahead or any(how.in_order for how in found.folds.values())
    if is_ordered or not all(slot.is_on_stack for slot in found.private):
        return False
    most = ranges.bounds(loop.counter)[1] + 1
    return most > 1 and most * step_work(loop, ranges) >= 4 * REPAYS_THREADS


def _is_recurrence(loop: Loop) -> bool:
    """Return whether `loop` stores floats, and reads their array elsewhere, as in `x[j - 1]`."""
    accesses = [x for x in map(indexing, loop.body) if x and x.view.slot.dtype.kind == "f"]
    pairs = ((a, b) for a in accesses for b in accesses if a.writes and a.view == b.view)
    return loop.vectors is None and any([*a.indices] != [*b.indices] for a, b in pairs)


class _Lanes:
    """Works out which values differ between a loop's lanes, and what vectors would gain."""

    def __init__(self, loop: Loop, ranges: Ranges) -> None:
        self._loop, self._ranges = loop, ranges
        self._varying = {loop.counter, *(c.leaf for c in loop.carries if c.update is not c.leaf)}
        self._inside = set(defined(loop.body)).union(carry.leaf for carry in loop.carries)
        self._affine: dict[Node, LinearForm] = {}
        self._preconditions: list[tuple[LinearForm, int]] = []
        self._packed: set[Step] = set()
        self._irregular: set[Node] = set()
        self._scalar_cost = self._vector_cost = self._lane_cost = 0.0
        self._widest, self._diverges = 1, False

    def vectors(self, found: Independence, vector_bytes: int) -> Vectors | None:
        loop = self._loop
        # A user's function might never return from what the idle lanes hold.
        is_opaque = any(isinstance(s, Compute) and s.node.op is VECTORIZED for s in walk(loop.body))
        has_rows = loop.row_slots or any(
            isinstance(step, Seek) or (isinstance(step, Taping) and step.node.op is EXTEND)
            for step in walk(loop.body)
        )
        self._packed = {x for h in found.folds.values() if h.packing for x in h.packing.writes}
        cannot_pack = self._packed and vector_bytes != 8 * _PACKED_LANES
        if found.private or has_rows or is_opaque or cannot_pack:
            return None
        self._visit(loop.body, 1.0, 1.0, in_divergent_loop=False)
        ordered = sum(c.leaf.size for c, h in found.folds.items() if h.in_order and not h.packing)
        if self._scalar_cost < ordered * _WAITS_FOR_ADDITIONS:
            return None
        self._vector_cost += 4 * ordered
        native = vector_bytes // max(self._widest, 8 if self._packed else 2)
        if self._vector_cost + native * self._lane_cost > 0.75 * native * self._scalar_cost:
            return None
        # More registers hide the latency of a total, or of an inner loop's carries.
        is_chained = len(found.folds) > ordered or any(
            isinstance(step, Loop) for step in walk(loop.body)
        )
        lanes = native * (4 if is_chained and not (self._lane_cost or self._diverges) else 2)
        lanes = min(lanes, 8 if self._lane_cost or self._packed else MAX_LANES)
        while lanes > max(native, typical_steps(loop, self._ranges) // 2):
            lanes //= 2
        if not 1 < lanes <= self._ranges.bounds(loop.counter)[1] + 1:
            return None
        affine = {x: form for x, form in self._affine.items() if x not in self._irregular}
        conditions = list(dict.fromkeys(found.preconditions + self._preconditions))
        return Vectors(lanes, found.folds, affine, conditions, found.gaps)

    def _visit(
        self, steps: Sequence[Step], scalar_runs: float, runs: float, in_divergent_loop: bool
    ) -> None:
        varying = self._varying
        for step in steps:
            if isinstance(step, Loop):
                diverges = bool(step.again) or step.count in varying or step.start in varying
                self._diverges |= diverges
                changing = [c for c in step.carries if c.update is not c.leaf or c.first in varying]
                varying.update(x for carry in changing for x in (carry.leaf, carry.last))
                varying.update([step.steps_taken] * diverges)
                count = typical_steps(step, self._ranges)
                if count >= _OUT_OF_SIGHT and _is_recurrence(step):
                    self._scalar_cost += scalar_runs * count * _WAITS_FOR_ADDITIONS
                slack = 1.5 if diverges else 1
                self._visit(
                    step.body,
                    scalar_runs * count,
                    runs * count * slack,
                    in_divergent_loop or diverges,
                )
            elif isinstance(step, Branch):
                share = 1 if step.predicate in varying else 0.5
                for arm in step.arms:
                    self._visit(arm.body, scalar_runs / 2, runs * share, in_divergent_loop)
                for result, *values in zip(step.results, *(arm.results for arm in step.arms)):
                    if not varying.isdisjoint([step.predicate, *values]):
                        varying.add(result)
            elif isinstance(step, Taping):
                varying.add(step.node)
            elif not isinstance(step, CommitPoint):
                self._scalar_cost += scalar_runs * own_work(step)
                if step in self._packed:
                    self._vector_cost += runs * _ACROSS_LANES
                elif self._is_by_lane(step, runs, in_divergent_loop):
                    self._lane_cost += runs * (own_work(step) + 0.5)
                else:
                    self._vector_cost += runs * own_work(step)

    def _is_by_lane(self, step: Step, runs: float, in_divergent_loop: bool) -> bool:
        if isinstance(step, Load):
            return False
        node: Node = step.node  # type: ignore[union-attr]
        if self._varying.isdisjoint(node.inputs):
            return False
        if isinstance(step, Compute):
            self._varying.add(node)
        if (access := indexing(step)) is None:
            if node.dtype.kind in "fc":
                self._widest = max(self._widest, real_dtype(node.dtype).itemsize)
            is_integer = node.dtype.kind in "iu"
            converts = node.op is scalar.CAST and is_integer and node.inputs[0].dtype.kind == "f"
            return converts or (is_integer and node.op in _BY_LANE)
        self._widest = max(self._widest, real_dtype(node.dtype).itemsize)
        distance, is_regular = 0, True
        for index, stride, length in zip(access.indices, access.view.strides, access.shape):
            if index in self._varying:
                is_regular &= self._note_index(index, length, in_divergent_loop)
                distance += stride * self._ranges.form(index).coefficient(self._loop.counter)
        if access.commutes and is_regular and not distance:  # the lanes are added up first
            self._vector_cost += runs * _ACROSS_LANES
        return not is_regular or abs(distance) > 1 or (distance < 0 and node.dtype.kind == "c")

    def _note_index(self, index: Node, length: int, in_divergent_loop: bool) -> bool:
        """Return whether a varying index is affine, and can go without a check in each lane."""
        form, counter = self._ranges.form(index), self._loop.counter
        others = [x for x, _ in form.without(counter).terms]
        is_affine = (
            abs(form.coefficient(counter)) <= MAX_STRIDE
            and not index.shape
            and self._varying.isdisjoint(others)
        )
        # Where lanes leave a loop at different steps, its counter's bounds hold only for some.
        if is_affine and not (self._ranges.is_within(index, length) and not in_divergent_loop):
            # One that is known to start below zero counts from the end there.
            starts_below = not others and form.constant < 0
            is_affine = self._inside.isdisjoint(others) and not starts_below
            self._preconditions += [(form, length)] * is_affine
        if is_affine:
            self._affine[index] = form
        else:
            self._irregular.add(index)
        return is_affine

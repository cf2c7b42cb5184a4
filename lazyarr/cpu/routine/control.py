"""Emits steps in order: straight ones, branches, and loops by ones, by vectors and on threads.

Vectors are made as a compiler for GPUs would: the body is emitted once, on values with a lane
for each step. Where lanes disagree on a branch or a loop, all of them go on under a mask.
"""

import functools
import operator
from collections.abc import Sequence

from lazyarr.cpu import memory
from lazyarr.cpu.driver import shared_steps_tables
from lazyarr.cpu.llvm.builder import BOOL, Function, Phi, Value, constant
from lazyarr.cpu.nest_loops import INT64, Vector, counting, joined, parts
from lazyarr.cpu.nest_loops import loop as counted
from lazyarr.cpu.routine import call_outs
from lazyarr.cpu.routine.access import Accesses
from lazyarr.cpu.routine.frame import RoutineFrame, ThreadFrame
from lazyarr.cpu.routine.growing_tapes import GrowingTapes
from lazyarr.cpu.routine.handover import Callbacks, Commits
from lazyarr.cpu.routine.registers import compute, select
from lazyarr.cpu.routine.totals import merged, partial_start
from lazyarr.ir.dtypes import UINT64
from lazyarr.routine import steps as s
from lazyarr.routine.independence import MAX_LANES
from lazyarr.routine.parallel import REPAYS_THREADS
from lazyarr.routine.ranges import LinearForm
from lazyarr.routine.work import is_watched, step_work, unwatched_work

_BATCH_WORK, _SHARED_BATCH_WORK = 1 << 24, 1 << 27
_BATCH_JOURNAL_BYTES, _LONGEST_BATCH = 1 << 20, 1 << 32
_MAX_CHUNKS = 32
_BY_ONES = MAX_LANES
"""How many steps a loop takes before it asks again whether vectors are safe."""

Carried = dict[s.Carry, list[Vector]]


def _phis(
    function: Function, values: Sequence[Vector], block: str
) -> tuple[list[Vector], list[Phi]]:
    """Return values that are `values` on coming from `block`, and their phi nodes."""
    phis, joint = [], []
    for value in values:
        own = [function.phi(part.type, (part.name, block)) for part in parts(value)]
        joint.append(
            joined(
                [Value(function, x.dtype, x.lanes, phi.name) for x, phi in zip(parts(value), own)]
            )
        )
        phis += own
    return joint, phis


def _add_edges(phis: Sequence[Phi], values: Sequence[Vector], block: str) -> None:
    for phi, part in zip(phis, (part for value in values for part in parts(value)), strict=True):
        phi.add(part.name, block)


def _flat(vectors: s.Vectors, carried: Carried) -> list[Vector]:
    return [element for carry in vectors.folds for element in carried[carry]]


def _with_folds(vectors: s.Vectors, carried: Carried, flat: Sequence[Vector]) -> Carried:
    remaining = iter(flat)
    return carried | {carry: [next(remaining) for _ in carried[carry]] for carry in vectors.folds}


def _all(conditions: Sequence[Value | None]) -> Value:
    given = [condition for condition in conditions if condition is not None]
    lanes = max(condition.lanes for condition in given)
    return functools.reduce(operator.and_, [condition.splat(lanes) for condition in given])


def _less(left: Value, right: Value) -> Value:
    lanes = max(left.lanes, right.lanes)
    return left.splat(lanes) < right.splat(lanes)


class StepEmitter:
    def __init__(self, frame: RoutineFrame, callbacks: Callbacks) -> None:
        self.frame, self.function, self.callbacks = frame, frame.function, callbacks
        self.commits = Commits(frame, callbacks)
        self.accesses = Accesses(frame, self.commits)
        self.tapes = GrowingTapes(frame, callbacks.pool)

    def emit(self, steps: Sequence[s.Step]) -> None:
        frame, accesses = self.frame, self.accesses
        for step in steps:
            self.commits.before(step)
            match step:
                case s.Compute(node=node, table=None):
                    frame.values[node] = compute(frame, node)
                case s.Compute(node=node, table=s.View() as table):
                    frame.values[node] = accesses.gather(node, table)
                case s.Load():
                    frame.values[step.node] = accesses.load(step.node, step.source)
                case s.Store():
                    accesses.store(step.node, step.target)
                case s.Write():
                    accesses.write(step)
                case s.Copy():
                    frame.copy(
                        frame.pointer(step.target), frame.pointer(step.source), step.target.nbytes
                    )
                case s.Swap():
                    pointers = frame.pointer(step.first), frame.pointer(step.second)
                    for slot, pointer in zip((step.second, step.first), pointers):
                        self.function.do(f"store ptr {pointer}, ptr {frame.cell(slot)}")
                case s.Taping():
                    frame.values[step.node] = [self.tapes.reserve(step)]
                case s.Seek():
                    self._seek(step.row, frame.scalar(step.position))
                case s.Kernels():
                    call_outs.kernels(frame, step, self.commits)
                case s.OutsideCall():
                    call_outs.external(frame, step, self.callbacks.outside)
                case s.CommitPoint():
                    self.commits.commit(step)
                case s.Branch():
                    predicate = frame.scalar(step.predicate)
                    results = (self._branch if predicate.lanes == 1 else self._both_arms)(
                        step, predicate
                    )
                    remaining = iter(results)
                    frame.values.update(
                        {x: [next(remaining) for _ in range(x.size)] for x in step.results}
                    )
                case s.Loop():
                    self._loop(step)

    def _arm(self, arm: s.Arm) -> list[Vector]:
        self.emit(arm.body)
        return [element for node in arm.results for element in self.frame.value(node)]

    def _branch(self, branch: s.Branch, predicate: Value) -> list[Vector]:
        function = self.function
        *starts, after = (function.new_block() for _ in range(3))
        ends = function.new_block(), function.new_block()
        function.branch(predicate.name, *starts)
        results = []
        for arm, start, end in zip(branch.arms, starts, ends):
            function.start_block(start)
            results.append(self._arm(arm))
            function.jump(end)
        lanes = [max(a.lanes, b.lanes) for a, b in zip(*results)]
        for values, end in zip(results, ends):
            function.start_block(end)
            values[:] = [value.splat(count) for value, count in zip(values, lanes)]
            function.jump(after)
        function.start_block(after)
        joint, phis = _phis(function, results[0], ends[0])
        _add_edges(phis, results[1], ends[1])
        return joint

    def _both_arms(self, branch: s.Branch, predicate: Value) -> list[Vector]:
        """Run each arm that some lane takes."""
        function, frame, results = self.function, self.frame, []
        for arm, taken in zip(branch.arms, (predicate, ~predicate)):
            mask = _all([frame.mask, taken])
            if not arm.body:
                results.append(self._arm(arm))
                continue
            before = function.block
            with function.when(mask.any()), frame.masked(mask):
                values, end = self._arm(arm), function.block
            joint, phis = _phis(function, values, end)
            for phi in phis:
                phi.add("zeroinitializer", before)
            results.append(joint)
        return [select(predicate, a, b) for a, b in zip(*results)]

    def _loop(self, loop: s.Loop) -> None:
        frame = self.frame
        first, count = frame.integer(0), frame.scalar(loop.count) if loop.count else None
        carried = {carry: frame.value(carry.first) for carry in loop.carries}
        outer = self.commits.entering(loop)
        if frame.lanes > 1 or count is None or not (loop.threads or loop.vectors):
            carried, taken = self._steps(loop, first, count, carried)
        else:
            taken = count.intrinsic("smax", 0)
            if loop.head:
                carried = self._in_batches(loop, taken, carried)
            else:
                carried = self._side_by_side(loop, first, taken, carried)
        self.commits.leaving(outer)
        frame.values[loop.steps_taken] = [taken]
        frame.values.update((carry.last, elements) for carry, elements in carried.items())

    def _side_by_side(self, loop: s.Loop, first: Value, end: Value, carried: Carried) -> Carried:
        if loop.threads:
            return self._on_threads(loop, loop.threads, first, end, carried)
        return self.in_vectors(loop, first, end, carried)

    def _in_batches(self, loop: s.Loop, count: Value, carried: Carried) -> Carried:
        """Commit, take some steps side by side, and so on.

        A batch that fails is undone and halved, until the earliest step that fails stands alone.
        No float is added out of order in a loop that commits, so batches change no bit.
        """
        function, frame, work = self.function, self.frame, step_work(loop, self.frame.ranges)
        journaled = self.commits.journaled_bytes(loop.body)
        least = _MAX_CHUNKS * (loop.vectors.lanes if loop.vectors else 1)
        guess = (_SHARED_BATCH_WORK if loop.threads else _BATCH_WORK) // work
        most = _BATCH_JOURNAL_BYTES // journaled if journaled else _LONGEST_BATCH
        start, most = (-(-(x + 1) // least) * least for x in (min(guess, most), most))
        changing = [carry for carry in loop.carries if carry.update is not carry.leaf]
        state = [frame.integer(0), frame.integer(start)]
        before, (head, retry, after) = function.block, (function.new_block() for _ in range(3))
        function.jump(head)
        function.start_block(head)
        current, phis = _phis(
            function, [*state, *(x for c in changing for x in carried[c])], before
        )
        (first,), (length,), remaining = parts(current[0]), parts(current[1]), iter(current[2:])
        carried = carried | {c: [next(remaining) for _ in carried[c]] for c in changing}
        frame.values.update({c.leaf: x for c, x in carried.items()} | {loop.counter: [first]})
        self.emit(loop.head)
        self.commits.lose_batch(loop)
        end = first + length.intrinsic("smin", count - first)
        retries = loop.commit is not None and loop.commit.is_recorded
        with frame.catching(retry if retries else None) as failures:
            last = self._side_by_side(loop, first, end, carried)
        following = length
        if loop.commit is not None and loop.commit.pauses:
            self.commits.spend((end - first) * frame.integer(work), polls=False)
            following = self.commits.paced(length, least, most)
        is_more, latch = end < count, function.block
        _add_edges(phis, [end, following, *(x for c in changing for x in last[c])], latch)
        function.branch(is_more.name, head, after)
        if failures:
            function.start_block(retry)
            status = Value(function, INT64, 1, function.phi("i64", *failures).name)
            frame.leave_if(((status < 0) | (end - first <= 1)).name, status.name)
            self.commits.undo()
            _add_edges(phis, [first, (end - first) >> 1, *current[2:]], function.block)
            function.jump(head)
        function.start_block(after)
        return last

    def _seek(self, row: s.Slot, position: Value) -> None:
        assert row.row_of is not None
        frame, offset = self.frame, position * self.frame.integer(row.size)
        frame.rows[row] = memory.advance(
            self.function, frame.pointer(row.row_of), row.dtype, offset.name
        )

    def _steps(
        self, loop: s.Loop, first: Value, end: Value | None, carried: Carried, lanes: int = 1
    ) -> tuple[Carried, Value]:
        """Emit the steps from `first` up to `end`, `lanes` at a time.

        Return the last carries, and the counter after the last step. Inside a vector loop, lanes
        may stop at different steps: those that have stopped keep their carries, under a mask.
        """
        function, frame = self.function, self.frame
        changing = [carry for carry in loop.carries if carry.update is not carry.leaf]
        width = max(frame.lanes, lanes)
        start = frame.scalar(loop.start) if loop.start else None
        going = _all(
            [constant(function, BOOL, 1, True), start, None if end is None else _less(first, end)]
        )
        diverges = frame.lanes > 1 and (going.lanes > 1 or loop.again is not None)
        folds = loop.vectors.folds if loop.vectors and lanes > 1 else {}
        ordered = {carry: how for carry, how in folds.items() if how.in_order}
        state = [x if c in ordered else x.splat(width) for c in changing for x in carried[c]]
        if diverges:
            going = _all([going.splat(width), frame.mask])
            state += first.splat(width), going
        state.append(first)
        before, head, after = function.block, function.new_block(), function.new_block()
        function.branch(going.any(), head, after)

        function.start_block(head)
        current, phis = _phis(function, state, before)
        (counter,), mask = parts(current[-1]), parts(current[-2])[0] if diverges else frame.mask
        remaining = iter(current)
        leaves = carried | {c: [next(remaining) for _ in carried[c]] for c in changing}
        frame.values.update((carry.leaf, elements) for carry, elements in leaves.items())
        for carry, how in ordered.items():  # so that each lane ends up with its own term
            frame.values[carry.leaf] = [partial_start(frame, how, x) for x in leaves[carry]]
            if how.packing:
                places = parts(leaves[carry][0])[0], how.packing.increment
                self.accesses.packed |= dict.fromkeys(how.packing.writes, places)
        frame.loops += 1
        with frame.masked(mask):
            self._step(loop, counter, lanes)
        frame.loops -= 1
        following = counter.derive(f"add nuw nsw {counter}, {lanes}")
        again = frame.scalar(loop.again) if loop.again else None
        going = _all(
            [
                constant(function, BOOL, 1, True),
                again,
                None if end is None else _less(following, end),
            ]
        )
        updated = [
            merged(frame, ordered[c], old, new.splat(width)) if c in ordered else new.splat(width)
            for c in changing
            for old, new in zip(leaves[c], frame.value(c.update))
        ]
        if diverges:
            assert mask is not None
            updated = [select(mask, new, old) for new, old in zip([*updated, following], current)]
            updated.append(going := _all([mask, going]))
        updated.append(following)
        is_going, latch = going.any(), function.block
        _add_edges(phis, updated, latch)
        function.branch(is_going, head, after)

        function.start_block(after)
        last, phis = _phis(function, state, before)
        _add_edges(phis, updated, latch)
        remaining = iter(last)
        finals = {c: [next(remaining) for _ in carried[c]] for c in changing}
        return carried | finals, parts(next(remaining))[0]

    def _step(self, loop: s.Loop, counter: Value, lanes: int) -> None:
        frame, accesses = self.frame, self.accesses
        if is_watched(loop, frame.ranges) and not loop.head:
            work = frame.integer(1 + unwatched_work(loop.body, frame.ranges))
            self.commits.spend(work, polls=loop.commit is None)
        row = counter
        if loop.reverse and loop.row_slots:
            assert loop.count is not None
            row = frame.scalar(loop.count) - counter - 1
        for slot in loop.row_slots:
            self._seek(slot, row)
        if lanes == 1:
            frame.values[loop.counter] = [counter]
            self.emit(loop.body)
            return
        assert loop.vectors is not None
        frame.values[loop.counter] = [counter.splat(lanes) + counting(self.function, INT64, lanes)]
        frame.lanes, accesses.affine, accesses.first_lane = (
            lanes,
            loop.vectors.affine,
            {loop.counter: counter},
        )
        self.emit(loop.body)
        frame.lanes, accesses.affine, accesses.first_lane, accesses.packed = 1, {}, {}, {}

    def _steps_within(
        self, loop: s.Loop, indices: Sequence[tuple[LinearForm, int]], first: Value, end: Value
    ) -> Value:
        """Return how many steps from `first` on keep each index from zero to below its length."""
        frame, steps = self.frame, end - first
        for form, length in indices:
            if not frame.ranges.is_form_within(form, length):
                index = self.accesses.evaluate(form, {loop.counter: first})
                steps = self._until_outside(index, form.coefficient(loop.counter), length, steps)
        return steps

    def _until_outside(self, index: Value, speed: int, length: int, steps: Value) -> Value:
        size = self.frame.integer(length)
        if speed:
            room = size - 1 - index if speed > 0 else index
            room = room.bitcast(UINT64) // self.frame.integer(abs(speed))
            steps = steps.intrinsic("smin", room + 1)
        return (index.bitcast(UINT64) < size.bitcast(UINT64)).select(steps, 0)

    def in_vectors(self, loop: s.Loop, first: Value, end: Value, carried: Carried) -> Carried:
        """Take whole vectors of steps while the loop can, then a few by ones, and so on."""
        if (vectors := loop.vectors) is None:
            return self._steps(loop, first, end, carried)[0]
        function, frame = self.function, self.frame
        packings = {carry: how.packing for carry, how in vectors.folds.items() if how.packing}
        is_proved = all(frame.ranges.is_form_within(*x) for x in vectors.preconditions)
        if is_proved and not (vectors.gaps or packings):
            first, carried = self._whole_vectors(loop, vectors, first, end - first, carried)
            return self._steps(loop, first, end, carried)[0]

        before, head, after = function.block, function.new_block(), function.new_block()
        function.jump(head)
        function.start_block(head)
        (start, *current), phis = _phis(function, [first, *_flat(vectors, carried)], before)
        (first,), carried = parts(start), _with_folds(vectors, carried, current)
        steps = self._steps_within(loop, vectors.preconditions, first, end)
        for form, speed in vectors.gaps:
            gap = self.accesses.evaluate(form, {})
            steps = ((gap > 0) & (gap < frame.integer(speed * vectors.lanes))).select(0, steps)
        for carry, packing in packings.items():
            for write in packing.writes:
                steps = self._until_outside(parts(carried[carry][0])[0], 1, write.node.size, steps)
        first, carried = self._whole_vectors(loop, vectors, first, steps, carried)
        stop = end.intrinsic("smin", first + _BY_ONES)
        carried = self._steps(loop, first, stop, carried)[0]
        _add_edges(phis, [stop, *_flat(vectors, carried)], function.block)
        function.branch((stop < end).name, head, after)
        function.start_block(after)
        return carried

    def _whole_vectors(
        self, loop: s.Loop, vectors: s.Vectors, first: Value, steps: Value, carried: Carried
    ) -> tuple[Value, Carried]:
        """Take up to `steps`. Return the next step, and the carries."""
        function, before = self.function, self.function.block
        stop = first + (steps & -vectors.lanes)
        with function.when((first < stop).name):  # a short row has no lanes to add up
            partial = {carry: how for carry, how in vectors.folds.items() if not how.in_order}
            starts = self._partial_starts(partial, carried)
            totals = self._steps(loop, first, stop, starts, vectors.lanes)[0]
            for c, how in partial.items():
                totals[c] = [merged(self.frame, how, *pair) for pair in zip(carried[c], totals[c])]
            last = function.block
        joint, phis = _phis(function, _flat(vectors, carried), before)
        _add_edges(phis, _flat(vectors, totals), last)
        return stop, _with_folds(vectors, carried, joint)

    def _partial_starts(self, folds: dict[s.Carry, s.Accumulation], carried: Carried) -> Carried:
        return carried | {
            carry: [partial_start(self.frame, how, x) for x in carried[carry]]
            for carry, how in folds.items()
        }

    def _on_threads(
        self, loop: s.Loop, threads: s.Threads, start: Value, end: Value, carried: Carried
    ) -> Carried:
        """Make a function of the loop's steps, and have the driver share out chunks of them.

        Chunks depend on the count alone, so a total's bits do not depend on the threads.
        """
        function, frame = self.function, self.frame
        inner, count = ThreadFrame(frame, threads.private, start), end - start
        emitter = StepEmitter(inner, self.callbacks)
        if self.commits.journaled_bytes(loop.body):
            self.commits.lend_journal()
        starts = emitter._partial_starts(
            threads.folds, {c: inner.value(c.first) for c in loop.carries}
        )
        totals = emitter.in_vectors(loop, inner.first, inner.end, starts)
        results = [parts(x)[0] for carry in threads.folds for x in totals[carry]]
        for position, result in enumerate(results):
            memory.store(result, memory.advance(inner.function, inner.partials, INT64, position))
        inner.finish()
        function.include(inner.function)
        frame.tables.is_parallel = True

        work, lanes = step_work(loop, frame.ranges), loop.vectors.lanes if loop.vectors else 1
        least = frame.integer(-(-REPAYS_THREADS // work))
        length = ((count // _MAX_CHUNKS).intrinsic("smax", least) + (lanes - 1)) & -lanes
        is_safe = self._steps_within(loop, threads.preconditions, start, end) == count
        length = is_safe.select(length.intrinsic("smin", count), count).intrinsic("smax", 1)
        chunks = (count // length).intrinsic("smax", 1)
        partials = function.alloca(f"[{2 * _MAX_CHUNKS * len(results)} x i64]")
        pointers = ["null", call_outs.table_of(frame, inner.captured), partials]
        bases = call_outs.table_of(frame, [("ptr", pointer) for pointer in pointers])
        table_of = functools.partial(call_outs.table_of, frame)
        sizes = count.name, length.name, chunks.name, 8 * len(results)
        segment = shared_steps_tables(table_of, inner.function.name, *sizes)
        frame.leave_on(call_outs.run_segment(frame, bases, segment))
        if is_watched(loop, frame.ranges) and not loop.head:
            self.commits.spend(count * frame.integer(work), polls=True)

        def fold_in(chunk: str, totals: list[Value]) -> list[Value]:
            first = function.emit(
                f"getelementptr [{len(results)} x i64], ptr {partials}, i64 {chunk}"
            )
            hows = (how for carry, how in threads.folds.items() for _ in carried[carry])
            pointers = (memory.advance(function, first, INT64, i) for i in range(len(results)))
            return [
                parts(merged(frame, how, total, memory.load(function, pointer, total.dtype, 1)))[0]
                for how, total, pointer in zip(hows, totals, pointers)
            ]

        wholes = [parts(x)[0] for carry in threads.folds for x in carried[carry]]
        remaining = iter(
            counted(function, ("0", chunks.name, 1), wholes, fold_in) if wholes else ()
        )
        return carried | {c: [next(remaining) for _ in carried[c]] for c in threads.folds}

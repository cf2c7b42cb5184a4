"""Gives each value of a routine its registers or its slot, writing in place wherever it can.

A body *owns* the slots of the values that it makes, of its loop's carries, and of the values
whose last use is its branch. The last reader of an owned value may overwrite it. Any other
writer works on a copy.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from lazyarr.ir.dtypes import c_strides
from lazyarr.ir.graph import Graph, toposort
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import GATHER, SCATTER
from lazyarr.ops.effects import FOREIGN
from lazyarr.ops.movement import Movement
from lazyarr.ops.sources import CONSTANT, IOTA
from lazyarr.routine.nesting import UNFILLED
from lazyarr.routine.slots import SlotPool, parallel_move
from lazyarr.routine.steps import (
    TINY,
    Branch,
    CommitPoint,
    Compute,
    Copy,
    Kernels,
    Load,
    Loop,
    OutsideCall,
    Seek,
    Slot,
    Step,
    Store,
    Taping,
    View,
    Write,
    walk,
)
from lazyarr.routine.tapes import RECALL, Reel, Tape
from lazyarr.routine.values import Fused, Task, Values
from lazyarr.routine.versions import Versions
from lazyarr.routine.written import NeedsCopy, WrittenArgument
from lazyarr.schedule.hazards import is_write
from lazyarr.schedule.job import Job, Layout
from lazyarr.schedule.partial_writes import keeping, masked_part
from lazyarr.schedule.plan import Plan
from lazyarr.schedule.strided import moved
from lazyarr.schedule.tiling import Kernel


class Planner:
    """What all the bodies of one routine share."""

    def __init__(
        self,
        body: Sequence[Step],
        values: Values,
        versions: Versions,
        written: Mapping[Slot, WrittenArgument],
        make_plan: Callable[[Job], Plan],
    ) -> None:
        self.values, self.written, self.make_plan = values, written, make_plan
        self._versions = versions
        self.strided = {
            x: slot for slot in written if slot.strides for x in written[slot].residents
        }
        """The values whose layout is that of a strided argument, with its slot."""
        self.loops = 0
        """How many loops the steps that are being planned are in."""
        self.pool = SlotPool()
        self.slots: dict[Node, Slot] = {}
        self.in_registers: set[Node] = set()
        self.homes: dict[Node, list[Step]] = {}
        """The steps among which each value is made. It is loaded or spilled there too, and so
        only once for all the steps of an inner loop."""
        self.outermost: list[Step] = []
        self.reservations: dict[Reel, list[Taping]] = {}
        self._tapes: dict[Tape, Slot] = {}
        self._spent_tapes: set[Slot] = set()
        self._read_last: dict[Step, list[Tape]] = defaultdict(list)
        taping = ((step, x) for step in body for x in walk([step]) if isinstance(x, Taping))
        readers = {x.node.params["tape"]: step for step, x in taping if x.node.op is RECALL}
        for tape, step in readers.items():
            self._read_last[step].append(tape)

    def tape(self, tape: Tape) -> Slot:
        if tape not in self._tapes:
            steps = tape.reel.steps
            size = math.prod(tape.row.shape) * tape.rows_per_step * (steps or 1)
            alike = (x for x in self._tapes.values() if (x.dtype, x.size) == (tape.row.dtype, size))
            slot = next((x for x in alike if x in self._spent_tapes and steps), None)
            slot = slot or Slot(tape.row.dtype, size, is_tape=True, grows=not steps)
            self._tapes[tape] = slot
            self._spent_tapes.discard(slot)
            self.reservations[tape.reel][-1].slots += [slot] * slot.grows
        return self._tapes[tape]

    def note_reads(self, step: Step) -> None:
        """Let later loops use the fixed tapes that a `step` outside all loops is last to read."""
        for tape in self._read_last.pop(step, ()):
            if not self._tapes[tape].grows:
                self._spent_tapes.add(self._tapes[tape])

    def registers(self, node: Node) -> None:
        """Have a tiny `node` in registers. A constant is always at hand."""
        if node not in self.in_registers and node.op is not CONSTANT:
            self.homes[node].append(Load(node, self.view(node)))
            self.in_registers.add(node)

    def starts_zeroed(self, node: Node) -> bool:
        """Return whether `node` is zeros that need only a slot which nothing has used."""
        return not self.loops and self._versions.stays_untouched(node)

    def view(self, node: Node) -> View:
        """Have `node` in memory, for reading."""
        root = self.values.root(node)
        if root not in self.slots:
            self.slots[root] = slot = Slot(root.dtype, root.size)
            if root in self.in_registers:
                self.homes[root].append(Store(root, slot))
            elif root.op is not UNFILLED:
                plan = self.make_plan(_stretch_job([], [root], ()))
                self.outermost.append(Kernels(plan, [], [slot], []))
        return View(self.slots[root], *self.values.layout(node))


class BodyPlanner:
    """Plans one list of steps, which gives `results`."""

    def __init__(
        self, planner: Planner, body: list[Step], results: Sequence[Node], owned: Sequence[Node]
    ) -> None:
        self.planner, self.values, self.pool = planner, planner.values, planner.pool
        self.steps: list[Step] = []
        self._tasks = self.values.tasks(body)
        self._owned = set(owned)
        self._unread = Counter(map(self.values.root, results))
        """How many reads of each value are still to come."""
        for task in self._tasks:
            self._unread.update(self.values.reads(task))

    def define(self, node: Node, slot: Slot | None = None, *, owned: bool = True) -> None:
        """Note that `node` is now in `slot`, or else in registers."""
        self.planner.homes[node] = self.steps
        expected = self.planner.strided.get(node)
        if expected is not slot and (wrong := expected or (slot and slot.strides and slot)):
            raise NeedsCopy(wrong)
        if slot is None:
            self.planner.in_registers.add(node)
            return
        self.planner.slots[node] = slot
        if owned:
            self._owned.add(node)

    def run(self) -> None:
        self._release()
        for task in self._tasks:
            reads = Counter(self.values.reads(task))
            self._plan(task, reads)
            self._unread.subtract(reads)
            self._release()

    def _release(self) -> None:
        for node in [node for node in self._owned if not self._unread[node]]:
            self._owned.remove(node)
            self.pool.busy.discard(self.planner.slots[node])

    def _plan(self, task: Task, reads: Counter[Node]) -> None:
        if isinstance(task, Fused):
            self._kernels(task.nodes, self._read_elsewhere(task.nodes), self._dying(reads))
        elif isinstance(task, OutsideCall):
            self._external(task)
        elif isinstance(task, Taping):
            (self._reserve if "reel" in task.node.params else self._access_tape)(task)
        elif isinstance(task, CommitPoint):
            self._commit(task)
        elif isinstance(task, Loop):
            self._loop(task, reads)
            self.planner.note_reads(task)
        elif isinstance(task, Branch):
            self._branch(task, self._dying(reads))
        elif task in self.values.in_registers:
            self._compute(task)
        else:
            for operand in task.inputs[1:]:
                self.planner.registers(operand)
            slot = self.take(task.inputs[0], reads[self.values.root(task.inputs[0])])
            where = masked_part(task) if slot.argument is not None else None
            mask = where.inputs[0] if where and where in self.values.in_registers else None
            self.steps.append(Write(task, slot, mask))
            self.define(task, slot)

    def _dying(self, reads: Counter[Node]) -> list[Node]:
        return [x for x, count in reads.items() if x in self._owned and self._unread[x] == count]

    def take(self, node: Node, reads: int = 1) -> Slot:
        """Return a slot that holds `node` and may be overwritten: its own, after its last reads."""
        root = self.values.root(node)
        is_all = self.values.is_whole(node) or node in self.planner.strided
        if self.planner.starts_zeroed(node):
            return Slot(node.dtype, node.size, is_zeroed=True)
        if root in self._owned and self._unread[root] == reads and is_all:
            self._owned.remove(root)
            return self.planner.slots[root]
        is_stored = root in self.planner.slots and self.values.is_whole(node)
        if not (is_stored or node.size <= TINY or root.op is UNFILLED):
            return self._kernels([], [node], [])[0]
        slot = self.pool.take(node.dtype, node.size)
        if root.op is not UNFILLED:
            self.put(node, slot)
        return slot

    def put(self, node: Node, slot: Slot) -> None:
        if node in self.planner.in_registers or (node.op is CONSTANT and node.size <= TINY):
            self.steps.append(Store(node, slot))
        elif self.values.is_whole(node):
            self.steps.append(Copy(self.planner.view(node).slot, slot))
        else:
            (source,) = self._kernels([], [node], [])
            self.steps.append(Copy(source, slot))
            self.pool.busy.discard(source)

    def put_result(self, node: Node, slot: Slot) -> None:
        self.put(node, slot)
        self._unread[self.values.root(node)] -= 1

    def take_results(self, results: Sequence[Node]) -> list[Slot]:
        """Return a different slot for each of the body's `results`, once all else is planned."""
        slots = []
        for node in results:
            slots.append(self.take(node))
            self._unread[self.values.root(node)] -= 1
        return slots

    def settle(self, results: Sequence[Node]) -> None:
        """Have some of the body's results in registers."""
        for node in results:
            self.planner.registers(node)
            self._unread[node] -= 1

    def _compute(self, node: Node) -> None:
        planner, first = self.planner, node.inputs[:1]
        if (
            isinstance(node.op, Movement)
            and first[0].size > TINY
            and first[0] not in planner.in_registers
        ):
            slot, *source = planner.view(first[0])
            layout = moved(node, tuple(source))  # type: ignore[arg-type]
            assert layout is not None
            self.steps.append(Load(node, View(slot, *layout)))
        else:
            for operand in node.inputs[node.op is GATHER :]:
                planner.registers(operand)
            self.steps.append(Compute(node, planner.view(first[0]) if node.op is GATHER else None))
        self.define(node)

    def _read_elsewhere(self, nodes: list[Node]) -> list[Node]:
        """Return the `nodes` to store. One that nothing reads is there for its checks."""
        return [node for node in nodes if self._unread[node] or not self.values.uses[node]]

    def _kernels(self, nodes: list[Node], outputs: list[Node], dying: list[Node]) -> list[Slot]:
        """Add a plan for `outputs`, which are among `nodes`, or else are views to copy."""
        roots = self.values.reads(Fused(nodes)) if nodes else map(self.values.root, outputs)
        leaves = [x for x in dict.fromkeys(roots) if x.op not in (CONSTANT, IOTA)]
        bases = dict.fromkeys(node.inputs[0] for node in nodes if is_write(node))
        leaves += filter(self.planner.starts_zeroed, bases)
        blank = [x for x in leaves if x.op in (UNFILLED, CONSTANT)]
        arguments = [
            View(self.take(x), 0, c_strides(x.shape)) if x in blank else self.planner.view(x)
            for x in leaves
        ]
        donated = [i for i, x in enumerate(leaves) if x in dying or x in blank]
        layouts = [
            Layout(self.values.layouts[x][1]) if x in self.values.layouts else None for x in leaves
        ]
        slots = {i: arguments[i].slot for i in donated}
        callers = {i: x for i, x in slots.items() if x in self.planner.written and not x.is_swapped}
        writes = {
            output: i
            for i, slot in callers.items()
            if (output := self._next_version(slot, leaves[i], nodes, outputs)) is not None
        }
        # In a loop, a value that cannot be made in place swaps with its slot instead.
        copies_back = not self.planner.loops or any(callers[i].strides for i in writes.values())
        job = _stretch_job(leaves, outputs, layouts)._replace(
            writes=tuple(writes.items()),
            mutable=frozenset(donated).difference(callers),
            copies_back=copies_back and bool(writes),
        )
        plan = self.planner.make_plan(job)
        plan.steps, plan.copies_back = plan.steps + plan.copies_back, []
        results = []
        for node, place in zip(outputs, plan.results):
            position = plan.memory.buffers[place.storage].parameter
            if position is None:
                results.append(self.pool.take(node.dtype, node.size))
            else:
                results.append(arguments[position].slot)
        for position in donated:
            self._owned.discard(leaves[position])
            if arguments[position].slot not in results:
                self.pool.busy.discard(arguments[position].slot)
        overwritten = [arguments[position].slot for position in _overwritten(plan)]
        self.steps.append(Kernels(plan, arguments, results, overwritten, nodes))
        for node, slot in zip(outputs, results) if nodes else ():
            self.define(node, slot)
        return results

    def _next_version(
        self, slot: Slot, leaf: Node, nodes: list[Node], outputs: list[Node]
    ) -> int | None:
        """Return the output, if any, that may take the place of `leaf` in an argument's `slot`."""
        argument = self.planner.written[slot]
        inside = set(nodes)

        def is_outside(node: Node) -> bool:
            return node not in inside and node not in self.values.virtual

        own = keeping(leaf, toposort(outputs, stop=is_outside))
        for position, node in reversed(list(enumerate(outputs))):
            is_version = node in argument.versions and node.spec == leaf.spec
            if is_version and (node in own or node not in argument.keeps):
                if slot.strides and self.planner.loops and _is_across_memory(slot, nodes):
                    raise NeedsCopy(slot)
                return position
        return None

    def _external(self, call: OutsideCall) -> None:
        is_foreign = call.node.op is FOREIGN
        for x in call.node.inputs:
            if is_foreign and not x.shape:
                self.planner.registers(x)
            is_at_hand = (is_foreign and not x.shape) or x.op is CONSTANT
            call.operands.append(None if is_at_hand else self.planner.view(x))
        self.steps.append(call)
        for position, result in call.results.items():
            if not is_foreign or result.shape:
                call.targets[position] = self.pool.take(result.dtype, result.size)
            self.define(result, call.targets.get(position))

    def _reserve(self, step: Taping) -> None:
        planner, reel = self.planner, step.node.params["reel"]
        planner.registers(step.node.inputs[0])
        planner.reservations.setdefault(reel, []).append(step)
        planner.reservations[reel.root or reel][0].rewinds.append(reel)
        self.steps.append(step)
        self.define(step.node)

    def _access_tape(self, step: Taping) -> None:
        planner, node, tape = self.planner, step.node, step.node.params["tape"]
        (table, position, *saved), slot = node.inputs, planner.tape(tape)
        planner.registers(position)
        if (size := math.prod(tape.row.shape)) > TINY:
            self.steps.append(Seek(row := Slot(slot.dtype, size, row_of=slot), position))
            if node.op is RECALL:
                self.define(node, row, owned=False)
            else:
                self.put(saved[0], row)
        elif node.op is RECALL:
            self.steps.append(Compute(node, View(slot, 0, c_strides(table.shape))))
            self.define(node)
        else:
            planner.registers(saved[0])
            self.steps.append(Write(SCATTER(table, saved[0], position, combine=None), slot))

    def _commit(self, commit: CommitPoint) -> None:
        planner = self.planner
        for node in filter(None, [commit.unless, *(address for address, _ in commit.marks)]):
            planner.registers(node)
        for x in commit.state:
            is_stored = self.values.root(x) in planner.slots and x in self.values.written
            is_at_hand = x.op is CONSTANT or (x in planner.in_registers and not is_stored)
            commit.places.append(None if is_at_hand else planner.view(x))
        self.steps.append(commit)

    def _loop(self, loop: Loop, reads: Counter[Node]) -> None:
        planner, values = self.planner, self.values
        stored = [carry for carry in loop.carries if values.needs_memory(carry.leaf)]
        loop.carries = [carry for carry in loop.carries if carry not in stored]
        for node in filter(None, [loop.count, loop.start, *(c.first for c in loop.carries)]):
            planner.registers(node)
        # A first value that the loop also reads otherwise has more than this one read to come.
        loop.carried_slots = [self.take(carry.first) for carry in stored]
        copies = {leaf: self.take(x, 0) for leaf, x in loop.rows.items() if not values.is_whole(x)}
        stacks = {stack: self.pool.take(stack.dtype, stack.size) for stack in loop.stacks}

        busy = set(self.pool.busy)
        in_registers = [*(c.update for c in loop.carries), *filter(None, [loop.again])]
        results = [*loop.stacks.values(), *in_registers, *(c.update for c in stored)]
        body = BodyPlanner(planner, loop.body, results, [])
        for node in (loop.counter, *(carry.leaf for carry in loop.carries)):
            body.define(node)
        for carry, slot in zip(stored, loop.carried_slots):
            body.define(carry.leaf, slot)
        for leaf, sequence in loop.rows.items():
            whole = copies.get(leaf) or planner.view(sequence).slot
            loop.row_slots.append(Slot(leaf.dtype, leaf.size, row_of=whole))
            body.define(leaf, loop.row_slots[-1], owned=False)
        planner.loops += 1
        body.run()
        for stack, row in loop.stacks.items():
            loop.row_slots.append(Slot(row.dtype, row.size, row_of=stacks[stack]))
            body.put_result(row, loop.row_slots[-1])
        body.settle(in_registers)
        sources = body.take_results([carry.update for carry in stored])
        planner.loops -= 1
        loop.body = body.steps + parallel_move(sources, loop.carried_slots)
        self.pool.busy = busy - set(copies.values())

        self.steps.append(loop)
        for node in (loop.steps_taken, *(carry.last for carry in loop.carries)):
            self.define(node)
        for node, slot in [*zip((c.last for c in stored), loop.carried_slots), *stacks.items()]:
            self.define(node, slot)

    def _branch(self, branch: Branch, dying: list[Node]) -> None:
        self.planner.registers(branch.predicate)
        stored = [self.values.needs_memory(result) for result in branch.results]
        given = [self.planner.slots[node] for node in dying]
        busy, sources = set(self.pool.busy), []
        for arm in branch.arms:
            body = BodyPlanner(self.planner, arm.body, arm.results, dying)
            body.run()
            in_memory = [x for x, is_stored in zip(arm.results, stored) if is_stored]
            arm.results = [x for x, is_stored in zip(arm.results, stored) if not is_stored]
            body.settle(arm.results)
            sources.append(body.take_results(in_memory))
            arm.body, self.pool.busy = body.steps, set(busy)
        self._owned.difference_update(dying)

        # Where an arm passes an array on, or writes it in place, the result stays in that slot.
        targets: list[Slot] = []
        for pair in zip(*sources):
            free = [
                slot for slot in sorted(pair, key=lambda s: s not in given) if slot not in targets
            ]
            targets.append(free[0] if free else Slot(pair[0].dtype, pair[0].size))
        for arm, slots in zip(branch.arms, sources):
            arm.body += parallel_move(slots, targets)
        self.pool.busy = busy.difference(given).union(targets)
        self.steps.append(branch)
        remaining = iter(targets)
        for result, is_stored in zip(branch.results, stored):
            self.define(result, next(remaining) if is_stored else None)
        branch.results = [x for x, is_stored in zip(branch.results, stored) if not is_stored]


def _stretch_job(leaves: list[Node], outputs: list[Node], layouts: Sequence[Layout | None]) -> Job:
    return Job(Graph(leaves, outputs), tuple(layouts), copies_back=False, allocates_zeros=False)


def _is_across_memory(slot: Slot, nodes: list[Node]) -> bool:
    """Return whether `nodes` work on most of a strided `slot`, so that a loop repays a copy."""
    assert slot.strides
    sizes = (x.inputs[1].size if is_write(x) else x.size for x in nodes)
    return slot.strides[-1] != 1 and 2 * max(sizes) >= slot.size


def _overwritten(plan: Plan) -> list[int]:
    """Return the parameters whose memory the kernels of `plan` write to."""
    stages = (part.stage for step in plan.steps if isinstance(step, Kernel) for part in step.parts)
    buffers = (
        plan.memory.buffers[s] for stage in stages for s, _, writes in stage.accesses() if writes
    )
    return sorted({buffer.parameter for buffer in buffers if buffer.parameter is not None})

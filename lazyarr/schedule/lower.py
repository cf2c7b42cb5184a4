"""From a group to stages: one for each box between its cuts, with short axes unrolled."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from lazyarr.ir.affine import Affine, dot
from lazyarr.ir.dtypes import INT64, Shape, c_strides
from lazyarr.ir.facts import can_fail
from lazyarr.ir.length import length_of, span
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import CONCAT, GATHER
from lazyarr.ops.reductions import CUMULATIVE, REDUCE
from lazyarr.ops.sources import CONSTANT, IOTA, LENGTH
from lazyarr.schedule.group import Computation, Element, Group, NestKind, Sink
from lazyarr.schedule.instructions import (
    Access,
    Apply,
    BoundsCheck,
    Fold,
    Immediate,
    Instruction,
    LoadElement,
    Lookup,
    RunTimeConstant,
    Storage,
    StoreElement,
)
from lazyarr.schedule.ranges import IndexRanges
from lazyarr.schedule.stage import Stage, runs

Locate = Callable[[Node], tuple[Node, Storage]]
"""Gives the node that owns a stored node's memory, and that memory."""

# Known at compile time, a whole right operand of these makes far faster code.
_SPECIALISED = (
    scalar.FLOOR_DIVIDE,
    scalar.REMAINDER,
    scalar.FMOD,
    scalar.BITWISE_LEFT_SHIFT,
    scalar.BITWISE_RIGHT_SHIFT,
)


def lower(group: Group, locate: Locate) -> list[Stage]:
    """Return the stages of `group`.

    `roll(p, 1, axis=0) * w`, of shape (n, 3), gives one stage for the first row and one for the
    others. The axis of three is unrolled unless all the accesses run straight through it.
    """
    if group.native:
        return [_native_stage(group, locate)]
    if not any(group.cuts.get(variable) for variable in group.short):
        stages = _boxes(group, locate, unrolled=())
        if not group.short or all(_needs_no_unrolling(stage, group) for stage in stages):
            return [_in_memory_order(stage) for stage in stages]
    return [_in_memory_order(stage) for stage in _boxes(group, locate, sorted(group.short))]


def _native_stage(group: Group, locate: Locate) -> Stage:
    """Return a stage with a batch, rows, any other loops over problems, and all inner loops."""
    assert group.native is not None
    (stage,), count = _boxes(group, locate, unrolled=()), group.native.separate
    loops = [[variable for variable, _ in position.terms] for position in group.index]
    separate = sum(map(len, loops[:count]))
    outer = runs(separate, [stage.can_merge(loop) for loop in range(separate - 1)])
    rows, batch = (outer.pop() if outer else [] for _ in range(2))
    stage = stage.with_loops([batch, rows, *outer, *loops[count:]])
    folded = (False,) * (2 + len(outer)) + (True,) * len(loops[count:])
    loads = [stage.instructions[operand] for operand in stage.stores[0].operands]
    node = group.sinks[0].target.node
    blame = {0: node} if can_fail(node) else {}
    return replace(stage, folded=folded, instructions=loads, blame=blame, native=group.native)


def _needs_no_unrolling(stage: Stage, group: Group) -> bool:
    """Return whether the short loops merge with the one around them, or with each other."""
    last = len(stage.extents) - 1
    if len(group.short) == len(group.extents):
        repeats = len({c.element.node for c in group.computations}) < len(group.computations)
        return not repeats and all(map(stage.can_merge, range(last)))
    first = last - len(group.short)
    return first >= 0 and all(map(stage.can_merge, range(first, last)))


def _boxes(group: Group, locate: Locate, unrolled: Sequence[int]) -> list[Stage]:
    ranges = []
    for variable, extent in enumerate(group.extents):
        cuts = () if variable in unrolled else sorted(group.cuts.get(variable, ()))
        ranges.append([span(a, b) for a, b in itertools.pairwise([0, *cuts, extent]) if a < b])
    stages = []
    addresses: dict[Element, Affine] = {}
    for box in itertools.product(*ranges):
        writer = _StageWriter(group, locate, box, unrolled, addresses)
        for point in itertools.product(*(box[variable] for variable in unrolled)):
            for variable, value in zip(unrolled, point):
                writer.start[variable] = value
            writer.write_body()
        stages.append(writer.stage)
    return stages


class _StageWriter:
    def __init__(
        self,
        group: Group,
        locate: Locate,
        box: Sequence[range],
        unrolled: Sequence[int],
        addresses: dict[Element, Affine],
    ) -> None:
        """`addresses` remembers where elements lie in memory, for all the boxes of the group."""
        self.group, self.locate, self.addresses = group, locate, addresses
        self.start = [positions.start for positions in box]
        """The value of each of the group's variables when the stage's counters are zero."""
        self.loops = [
            v for v, positions in enumerate(box) if length_of(positions) > 1 and v not in unrolled
        ]
        extents = tuple([length_of(box[variable]) for variable in self.loops])
        folded = tuple([variable in group.folded for variable in self.loops])
        self.stage = Stage(group.kind, extents, folded, [], [])
        self.has_concat = any(c.element.node.op is CONCAT for c in group.computations)
        self.ranges = IndexRanges(self.stage.instructions, extents)
        self.numbers: dict[Instruction, int] = {}
        self.values: dict[Element, int] = {}

    def write_body(self) -> None:
        """Append the instructions and stores for the current values of the unrolled variables."""
        self.values = {}
        for computation in reversed(self._needed()):
            self.values[computation.element] = self._compute(computation)
            self.stage.origins[computation.element.node.origin] = None
        self.stage.stores += [self._store(sink) for sink in self.group.sinks]

    def _needed(self) -> list[Computation]:
        """Return the computations that this box uses, with each concat reduced to one piece."""
        if not self.has_concat:
            return self.group.computations
        needed = {operand for sink in self.group.sinks for operand in sink.operands}
        kept = []
        for computation in self.group.computations:
            if computation.element in needed:
                node, index = computation.element
                if node.op is CONCAT:
                    axis = node.params["axis"]
                    stops = list(itertools.accumulate(x.shape[axis] for x in node.inputs))
                    piece = bisect.bisect_right(stops, self._first(index[axis]))
                    computation = computation._replace(operands=(computation.operands[piece],))
                needed.update(computation.operands)
                kept.append(computation)
        return kept

    def _first(self, position: Affine) -> int:
        known = len(self.start)
        return position.constant + sum([c * self.start[v] for v, c in position.terms if v < known])

    def _add(self, instruction: Instruction) -> int:
        number = self.numbers.setdefault(instruction, len(self.numbers))
        if number == len(self.stage.instructions):
            self.stage.instructions.append(instruction)
        return number

    def _value(self, element: Element) -> int:
        number = self.values.get(element)
        if number is None:
            load = LoadElement(element.node.dtype, self._access(element))
            number = self.values[element] = self._add(load)
        return number

    def _compute(self, computation: Computation) -> int:
        (node, index), operands, table, lengths = computation
        op = node.op
        if op is CONSTANT:
            return self._add(RunTimeConstant(node.dtype, node.params["value"].tobytes()))
        if op is IOTA:
            return self._add(
                LoadElement(INT64, Access(None, self._first(index[0]), self._strides(index[0])))
            )
        if op is LENGTH:
            return self._add(RunTimeConstant(node.dtype, node.params["length"]))
        if op is GATHER:
            assert table is not None
            access = self._access(table, self._checked(node, operands, lengths))
            checks = tuple([lookup.instruction for lookup in access.lookups])
            return self._add(LoadElement(node.dtype, access, checks))
        values = [self._value(operand) for operand in operands]
        if op is CONCAT:
            return values[0]
        if op is REDUCE:
            return self._unrolled_fold(node, values)
        right = operands[-1].node
        if op in _SPECIALISED and right.op is CONSTANT and right.dtype.kind in "iu":
            values[-1] = self._add(Immediate(right.dtype, right.params["value"].item()))
        assert isinstance(op, scalar.Elementwise)
        fails = can_fail(node)
        number = self._add(Apply(node.dtype, op, tuple(values), tuple(node.params.items()), fails))
        if fails:
            self.stage.blame[number] = node
        return number

    def _unrolled_fold(self, node: Node, values: list[int]) -> int:
        combine = node.params["combine"]

        def fold(left: int, right: int) -> int:
            return self._add(Apply(node.dtype, combine, (left, right)))

        total = functools.reduce(fold, values)
        if combine is scalar.ADD and node.dtype.kind in "fc":  # a sum is never -0.0
            zero = bytes(node.dtype.itemsize)
            total = fold(total, self._add(RunTimeConstant(node.dtype, zero)))
        return total

    def _checked(
        self, node: Node, positions: Sequence[Element], lengths: Shape
    ) -> list[tuple[int, int]]:
        """For each index of `node`, return an instruction that is in range, and that range."""
        checks = []
        for position, length in zip(positions, lengths, strict=True):
            number = self._value(position)
            if not self.ranges.is_position(number, length):
                number = self._add(BoundsCheck(INT64, length, (number,)))
                self.stage.blame.setdefault(number, node)
            checks.append((number, length))
        return checks

    def _access(self, element: Element, checks: Sequence[tuple[int, int]] = ()) -> Access:
        owner, storage = self.locate(element.node)
        address = self.addresses.get(element)
        if address is None:
            steps = storage.strides or c_strides(element.node.shape)
            address = self.addresses[element] = dot(element.index, steps)
        lookups = tuple[Lookup, ...]()
        if checks:
            terms, first = dict(address.terms), len(self.start)
            lookups = tuple(
                [Lookup(n, terms.get(first + i, 0), size) for i, (n, size) in enumerate(checks)]
            )
        return Access(storage, self._first(address), self._strides(address), lookups, owner)

    def _strides(self, address: Affine) -> Shape:
        steps = dict(address.terms)
        return tuple([steps.get(variable, 0) for variable in self.loops])

    def _store(self, sink: Sink) -> StoreElement:
        target, operands, lengths = sink
        node = target.node
        self.stage.origins[node.origin] = None
        if self.group.kind is NestKind.SCATTER:
            positions, guards = operands[1 : 1 + len(lengths)], operands[1 + len(lengths) :]
            access = self._access(target, self._checked(node, positions, lengths))
            value, combine = self._value(operands[0]), node.params["combine"]
            if combine and combine.fallible and can_fail(trial := combine(*node.inputs[1:2] * 2)):
                # `power.at` fails for a negative exponent, whatever the element that it meets.
                check = Apply(node.dtype, combine, (value, value), can_fail=True)
                self.stage.blame[self._add(check)] = trial
            return self._guarded(
                StoreElement(access, (value, *map(self._value, guards)), combine), node
            )
        values = tuple([self._value(operand) for operand in operands])
        is_fold = node.op in (REDUCE, CUMULATIVE) and operands[0] != target
        if is_fold and any(self.stage.folded):
            values = (self._add(Fold(node.dtype, node.params["combine"], values)),)
        return self._guarded(StoreElement(self._access(target), values), node)

    def _guarded(self, store: StoreElement, node: Node) -> StoreElement:
        """Only an argument needs its guard: elsewhere, storing the old value again is quicker."""
        if "guard" not in node.params:
            return store
        if self.locate(node)[1].parameter is None:
            return store._replace(operands=store.operands[:1])
        return store._replace(guard=node.params["guard"])


_LONG = 64
_MANY_RESULTS = 4096


def _in_memory_order(stage: Stage) -> Stage:
    """Order the loops so that the first is a good one to share out among threads."""
    loops = list(range(len(stage.extents)))
    if not any(stage.folded):
        return stage
    kept = math.prod(n for n, folded in zip(stage.extents, stage.folded) if not folded)
    steps = stage.iterations // kept
    if stage.kind is NestKind.MATMUL:
        rows, columns = stage.extents[-3:-1]
        if steps > 8 * max(rows, columns, _LONG):
            loops.insert(-2, loops.pop())
    elif stage.kind is NestKind.CUMULATIVE or (stage.folded[0] and steps < _LONG < kept):
        loops.sort(key=stage.folded.__getitem__)
    else:
        dense = [a for a in stage.loads if a.storage is not None and all(a.strides)]
        if dense:
            loops.sort(key=lambda loop: -abs(dense[0].strides[loop]))
        elif kept > _MANY_RESULTS:  # no order suits memory better, and this needs no partials
            loops.sort(key=stage.folded.__getitem__)
    return stage.with_loops([[loop] for loop in loops])

"""What a routine is made of. Nodes name its values; a step may read those of any step around it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.keys import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin
from lazyarr.routine.ranges import LinearForm, Ranges
from lazyarr.schedule.job import Job
from lazyarr.schedule.plan import Plan

TINY = 16
"""An array of up to this many elements is kept in registers, one number in each."""
STACK_BYTES = 512
"""A slot up to this large is on the stack, where each thread has its own."""


@dataclass(eq=False)
class Slot:
    """The memory of one array at a time. Two slots of one size may swap their memory."""

    dtype: DType
    size: int
    argument: int | None = None
    """The parameter of the job whose memory it is."""
    result: int | None = None
    """The output that it holds in the end."""
    row_of: Slot | None = None
    """If it is the current row of a sequence: that sequence's slot."""
    is_tape: bool = False
    """Whether it grows at run time, by `size` elements for each step of the loop that fills it."""
    is_swapped: bool = False

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def whole(self) -> Slot:
        """The slot whose memory this is part of, through any rows of rows."""
        return self.row_of.whole if self.row_of else self

    @property
    def is_on_stack(self) -> bool:
        is_own = self.argument is None and self.result is None and self.row_of is None
        return is_own and not self.is_tape and self.nbytes <= STACK_BYTES


@exact_equality
class View(NamedTuple):
    """Where an array's elements are in a slot. Offset and strides count elements."""

    slot: Slot
    offset: int
    strides: Shape


@dataclass(eq=False)
class Compute:
    """Compute a node in registers. A gather reads `table`."""

    node: Node
    table: View | None = None


@dataclass(eq=False)
class Load:
    node: Node
    source: View


@dataclass(eq=False)
class Store:
    """Put a node that is in registers into a slot."""

    node: Node
    target: Slot


@dataclass(eq=False)
class Write:
    """Do a scatter or an update of a few elements, in place."""

    node: Node
    target: Slot


@dataclass(eq=False)
class Copy:
    source: Slot
    target: Slot
    is_final: bool = False
    """Whether nothing can fail after it."""


@dataclass(eq=False)
class Swap:
    first: Slot
    second: Slot


@dataclass(eq=False)
class Kernels:
    """Run a plan that has no library call."""

    plan: Plan
    arguments: list[View]
    results: list[Slot]
    """One for each output. It is an argument's slot if the output is made in place."""
    overwritten: list[Slot]


@dataclass(eq=False)
class OutsideCall:
    """Call a C function, or a library: natively if the back end can, or else through Python."""

    node: Node
    results: dict[int, Node]
    """The results that are used, by position."""
    operands: list[View | None] = field(default_factory=list)
    """None for one that is in registers, or is a constant."""
    targets: dict[int, Slot] = field(default_factory=dict)


@dataclass(eq=False)
class Carry:
    """`leaf` is `first` in the first step, then the last step's `update`, and ends as `last`."""

    leaf: Node
    first: Node
    update: Node
    last: Node


@exact_equality
class Accumulation(NamedTuple):
    """How a carry takes in a value from each step."""

    name: str
    """An elementwise primitive, "larger" or "smaller" for Python's `max` and `min`, or "set"."""
    in_order: bool = False
    """Whether the terms, though computed side by side, are added one after another."""
    checked: Node | None = None
    """The addition to blame if a total of Python's integers overflows."""
    setting: Node | None = None
    """The one constant that some steps set it to, as they do a flag."""


@exact_equality
class Vectors(NamedTuple):
    """How a loop takes several steps at a time."""

    lanes: int
    folds: dict[Carry, Accumulation]
    affine: dict[Node, LinearForm]
    """Indices that move by a fixed amount from lane to lane, and need no check of their own."""
    preconditions: list[tuple[LinearForm, int]]
    """Indices that must be from zero to below a length, in the first step and the last."""


@exact_equality
class Threads(NamedTuple):
    """How a loop's steps are shared among threads."""

    preconditions: list[tuple[LinearForm, int]]
    private: set[Slot]
    folds: dict[Carry, Accumulation]


@dataclass(eq=False)
class Loop:
    """Steps up to `count` times, if `start`, and for as long as `again`. None imposes nothing."""

    origin: Origin
    counter: Node
    steps_taken: Node
    count: Node | None = None
    start: Node | None = None
    again: Node | None = None
    reverse: bool = False
    """Whether the first step takes the last row."""
    carries: list[Carry] = field(default_factory=list)
    """Once planned, only those in registers. The others stay in their slots."""
    rows: dict[Node, Node] = field(default_factory=dict)
    """For each leaf that is the current row of a sequence: the sequence."""
    stacks: dict[Node, Node] = field(default_factory=dict)
    """For each array that the loop fills: the value of its current row."""
    body: list[Step] = field(default_factory=list)
    row_slots: list[Slot] = field(default_factory=list)
    tapes: list[Slot] = field(default_factory=list)
    carried_slots: list[Slot] = field(default_factory=list)
    vectors: Vectors | None = None
    threads: Threads | None = None
    is_watched: bool | None = None
    """Whether it looks out for Ctrl-C, once `work.is_watched` has worked that out."""


@dataclass(eq=False)
class Arm:
    body: list[Step]
    results: list[Node]


@dataclass(eq=False)
class Branch:
    origin: Origin
    predicate: Node
    arms: tuple[Arm, Arm]
    """For a predicate that is true, and for one that is false."""
    results: list[Node]
    """Once planned, only those in registers, as in the arms."""


Step = Compute | Load | Store | Write | Copy | Swap | Kernels | OutsideCall | Loop | Branch


@dataclass(eq=False)
class Routine:
    job: Job
    body: list[Step]
    arguments: list[Slot]
    results: list[Slot]
    """For each output, its own slot or that of the argument which it is written to."""
    ranges: Ranges
    fired: Counter[str]
    snapshots: list[Slot] = field(default_factory=list)
    """Written arguments that are saved whole before a run, to be restored if it fails."""
    logged: list[Slot] = field(default_factory=list)
    """Written arguments whose overwritten elements are saved one by one."""


def bodies(step: Step) -> list[list[Step]]:
    if isinstance(step, Loop):
        return [step.body]
    return [arm.body for arm in step.arms] if isinstance(step, Branch) else []


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield each step, and then the steps inside it."""
    for step in steps:
        yield step
        for body in bodies(step):
            yield from walk(body)


def operands(step: Step) -> Sequence[Node]:
    """Return the values that `step` itself reads. A loop or branch reads its bodies' results."""
    match step:
        case Compute() | OutsideCall() | Write():
            return step.node.inputs
        case Store():
            return [step.node]
        case Loop():
            carried = (x for carry in step.carries for x in (carry.first, carry.update))
            conditions = filter(None, (step.count, step.start, step.again))
            return [*conditions, *carried, *step.rows.values(), *step.stacks.values()]
        case Branch():
            return [step.predicate, *step.arms[0].results, *step.arms[1].results]
    return []


def written_slots(step: Step) -> Sequence[Slot]:
    """Return the slots that `step` itself changes."""
    match step:
        case Store() | Write() | Copy():
            return [step.target]
        case Swap():
            return [step.first, step.second]
        case Kernels():
            return [*step.results, *step.overwritten]
        case OutsideCall():
            return list(step.targets.values())
    return []

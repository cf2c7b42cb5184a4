"""What a routine is made of. Nodes name its values; a step may read those of any step around it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lazyarr.ir.dtypes import DType, Shape, c_strides
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin
from lazyarr.ops.movement import Region
from lazyarr.routine.ranges import LinearForm, Ranges
from lazyarr.routine.tapes import Reel
from lazyarr.schedule.job import Job, Layout
from lazyarr.schedule.plan import Plan

TINY = 16
"""An array of up to this many elements is kept in registers, one number in each."""
STACK_BYTES = 512
"""A slot up to this large is on the stack, where each thread has its own."""


@exact_equality
class Footprint(NamedTuple):
    """The boxes of an array that each step of a loop writes. Nothing writes the rest."""

    shape: Shape
    boxes: list[Region]
    steps_taken: Node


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
    """Whether each step of a loop has rows of its own in it."""
    grows: bool = False
    """Whether it does so at run time, by `size` elements for each step."""
    is_swapped: bool = False
    strides: Shape | None = None
    """In elements, for a written argument that is not C-ordered."""
    is_copy: bool = False
    """Whether a written argument is worked on elsewhere, and gets its changes in the end."""
    footprint: Footprint | None = None
    """Of such a copy, if it is known. Otherwise a second copy shows what has changed."""
    is_zeroed: bool = False
    """Whether its memory must start as zeros, which no step writes."""
    is_committed: bool = False
    """Whether a commit holds it, so that Python may read it after the routine has returned."""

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
        return is_own and not (self.is_tape or self.is_committed) and self.nbytes <= STACK_BYTES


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
    mask: Node | None = None
    """Which elements of its value to store, if the others are there already."""

    @property
    def view(self) -> View:
        return View(self.target, 0, self.target.strides or c_strides(self.node.shape))


@dataclass(eq=False)
class Copy:
    source: Slot
    target: Slot


@dataclass(eq=False)
class Swap:
    first: Slot
    second: Slot


@dataclass(eq=False)
class Taping:
    """A primitive of `tapes.py`. Once planned, it is one that reserves rows."""

    node: Node
    slots: list[Slot] = field(default_factory=list)
    """Those that must grow."""
    rewinds: list[Reel] = field(default_factory=list)


@dataclass(eq=False)
class Seek:
    """Make `row` the part of its tape that is at a position."""

    row: Slot
    position: Node


@dataclass(eq=False)
class Kernels:
    """Run a plan that has no library call."""

    plan: Plan
    arguments: list[View]
    results: list[Slot]
    """One for each output. It is an argument's slot if the output is made in place."""
    overwritten: list[Slot]
    nodes: Sequence[Node] = ()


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
class CommitPoint:
    """A state from which Python can take over."""

    node: Node
    untouched: Sequence[Node]
    """The written arguments that must still be as they came."""
    places: list[View | None] = field(default_factory=list)
    """For each value of the `state`. None for one that is in registers, or is a constant."""
    is_recorded: bool = False
    """Whether each pass stores where its values are, for a failure that may follow."""
    pauses: bool = False
    """Whether it now and then lets Python look at the state."""

    @property
    def is_head(self) -> bool:
        return bool(self.node.params["role"] == "head")

    @property
    def unless(self) -> Node | None:
        """For an exit: the condition on which the run goes on."""
        return self.node.inputs[1] if self.node.params["role"] == "exit" else None

    @property
    def state(self) -> Sequence[Node]:
        return self.node.inputs[2 : len(self.node.inputs) - len(self.node.params["marks"])]

    @property
    def marks(self) -> list[tuple[Node, int]]:
        """The addresses of more state, each with its length in words."""
        return list(zip(self.node.inputs[2 + len(self.state) :], self.node.params["marks"]))


@dataclass(eq=False)
class Carry:
    """`leaf` is `first` in the first step, then the last step's `update`, and ends as `last`."""

    leaf: Node
    first: Node
    update: Node
    last: Node


@exact_equality
class Compaction(NamedTuple):
    """The writes at a carry that is the next free place of their arrays."""

    writes: tuple[Write, ...]
    increment: Node | None
    """Zero or one, if every step writes. None if the steps that write are those that add one."""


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
    packing: Compaction | None = None


@exact_equality
class Vectors(NamedTuple):
    """How a loop takes several steps at a time."""

    lanes: int
    folds: dict[Carry, Accumulation]
    affine: dict[Node, LinearForm]
    """Indices that move by a fixed amount from lane to lane, and need no check of their own."""
    preconditions: list[tuple[LinearForm, int]]
    """Indices that must be from zero to below a length, in all the steps that vectors take."""
    gaps: list[tuple[LinearForm, int]]
    """Distances at which a step meets a later one, and how far a step moves. None of them may be
    within a vector."""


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
    carried_slots: list[Slot] = field(default_factory=list)
    vectors: Vectors | None = None
    threads: Threads | None = None
    is_watched: bool | None = None
    """Whether it looks out for signals, once `work.is_watched` has worked that out."""
    head: list[Step] = field(default_factory=list)
    """If its steps run side by side: what commits before each batch of them."""

    @property
    def commit(self) -> CommitPoint | None:
        """The commit that starts each step, or each batch."""
        commits = (x for x in (*self.head, *self.body) if isinstance(x, CommitPoint) and x.is_head)
        return next(commits, None)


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


Statement = Compute | Load | Store | Write | Copy | Swap | Taping | Seek
Step = Statement | Kernels | OutsideCall | CommitPoint | Loop | Branch


@dataclass(eq=False)
class Routine:
    job: Job
    body: list[Step]
    arguments: list[Slot]
    results: list[Slot]
    """For each output, its own slot or that of the argument which it is written to."""
    ranges: Ranges
    fired: Counter[str]
    exposed: set[Step] = field(default_factory=set)
    """The steps after which it can fail before the next commit."""
    overwrites: dict[Step, set[Slot]] = field(default_factory=dict)
    """The slots in which each step changes what the last commit holds."""

    @property
    def is_careful(self) -> bool:
        return self.job.is_careful or bool(self.job.writes)

    @property
    def kept_arguments(self) -> frozenset[Slot]:
        """The written arguments that it works on in the caller's memory."""
        layouts, written = self.job.layouts, (i for _, i in self.job.writes)
        slots = (self.arguments[i] for i in written if layouts[i] != Layout(None))
        return frozenset(slot for slot in slots if not slot.is_copy)


def bodies(step: Step) -> list[list[Step]]:
    if isinstance(step, Loop):
        return [step.body]
    return [arm.body for arm in step.arms] if isinstance(step, Branch) else []


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield each step, and then the steps inside it."""
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from step.head[-1:]
        for body in bodies(step):
            yield from walk(body)


def operands(step: Step) -> Sequence[Node]:
    """Return the values that `step` itself reads. A loop or branch reads its bodies' results."""
    match step:
        case Compute() | OutsideCall() | Write() | Taping():
            return step.node.inputs
        case Store():
            return [step.node]
        case Seek():
            return [step.position]
        case CommitPoint():
            return [*step.node.inputs[1:], *step.untouched]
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

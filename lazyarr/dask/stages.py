"""Which nodes are stored between tasks, and what each task computes.

One sweep runs from the outputs to the inputs. At each node it knows every box that later tasks
need. It either passes those needs on to the node's inputs, which fuses the node into the tasks,
or stores the node, which starts a new stage.
"""

from __future__ import annotations

import enum
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from lazyarr.dask.axes import is_opaque
from lazyarr.dask.boxes import Box, Grid, block, hull, indices, largest_block, relative, volume
from lazyarr.dask.chunking import Chunker
from lazyarr.dask.rules import BoxStep, crop, rule_for, same
from lazyarr.ir.facts import is_reproducible
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.ops.elementwise import MULTIPLY, Elementwise
from lazyarr.ops.movement import SLICE, Movement
from lazyarr.ops.reductions import CUMULATIVE
from lazyarr.ops.sources import External

# A node is stored rather than fused when:
_MAX_OVERLAP = 1.5  # the tasks of one stage would compute it more than this many times,
_MAX_PASSES = 4  # or those of all stages would,
_MAX_USES = 64  # or they need it in more pieces than this,
_MAX_BLOCKS = 4  # or one task would compute more than this many of its blocks.
_TINY = 64
"""An elementwise node of at most this many elements costs less to repeat than a task does."""
_MERGE_TRIES = 4


class Boxes(dict[int, Box]):
    """A box for each task of a stage that needs one. A stage makes equal ones identical."""

    total: int
    largest: int


@dataclass(eq=False)
class Demand:
    """The boxes of one node that the tasks of one stage need."""

    node: Node
    stage: TaskGroup
    boxes: Boxes
    inputs: dict[int, Demand] = field(default_factory=dict)
    steps: dict[int, BoxStep] | None = None
    """For each task. None for a leaf, and for an elementwise node, which needs the same boxes."""
    stored: Result | None = None
    """Where to read the boxes, if another stage computes them."""


@dataclass(eq=False)
class TaskGroup:
    """Tasks, one for each block of a grid, that compute the same results."""

    results: list[Result] = field(default_factory=list)
    uses: list[Demand] = field(default_factory=list)
    """Readers first."""
    distinct: dict[Hashable, Boxes] = field(default_factory=dict)

    def interned(self, boxes: dict[int, Box]) -> Boxes:
        key = frozenset(boxes.items())
        if key not in self.distinct:
            new = self.distinct[key] = Boxes(boxes)
            volumes = list(map(volume, boxes.values()))
            new.total, new.largest = sum(volumes), max(volumes)
        return self.distinct[key]


class Finish(enum.Enum):
    """What turns the values that a stage's tasks return into the blocks of a node."""

    NOTHING = enum.auto()
    TREE = enum.auto()
    """They are partial results, to be combined."""
    OFFSETS = enum.auto()
    """They are accumulated within each block, and lack the total of the blocks before."""
    CHAIN = enum.auto()
    """They are the operand, to be accumulated one block after another."""


@dataclass(eq=False)
class Result:
    """A node in the blocks of `grid`. There is a task for each block of `grid + folded`."""

    node: Node
    grid: Grid
    folded: Grid
    finish: Finish
    use: Demand


class Splitter:
    """Splits `nodes`, which come inputs first, into stages."""

    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[tuple[Node, Grid | None]], chunk_bytes: int
    ) -> None:
        self._chunker = Chunker(nodes, chunk_bytes)
        self._stages: dict[Hashable, TaskGroup] = defaultdict(TaskGroup)
        self._needed: dict[Node, dict[int, Demand]] = defaultdict(dict)
        self._stored: dict[Node, Result] = {}
        self._passes = _passes(nodes, self._chunker)
        self.results = [self._output(node, grid) for node, grid in outputs]
        """One for each output."""
        for node in reversed(nodes):
            self._visit(node)
        self.stages = list(self._stages.values())

    def _output(self, node: Node, grid: Grid | None) -> Result:
        own = self._chunker.grid(node)
        if grid in (None, own) and self._must_store(node):
            return self._store(node)
        stage, grid = self._shared_stage(node, grid or own), grid or own
        result = Result(
            node, grid, (), Finish.NOTHING, self._need(node, _blocks(stage, grid), stage)
        )
        stage.results.append(result)
        return result

    def _shared_stage(self, node: Node, grid: Grid) -> TaskGroup:
        """Results that pass over the same blocks of the same data at the same time share tasks."""
        return self._stages[self._passes[node], tuple(b for b in grid if len(b) > 2)]

    def _need(self, node: Node, boxes: Boxes, stage: TaskGroup) -> Demand:
        uses = self._needed[node]
        if id(boxes) not in uses:
            uses[id(boxes)] = Demand(node, stage, boxes)
        return uses[id(boxes)]

    def _visit(self, node: Node) -> None:
        uses = list(self._needed.pop(node, {}).values())
        if node.inputs or isinstance(node.op, External):
            uses = _merged(uses)
        for use in uses:
            use.stage.uses.append(use)
        if not node.inputs or not node.size:
            return
        if node in self._stored or (uses and (self._must_store(node) or self._wastes(node, uses))):
            result = self._store(node)
            for use in uses:
                use.stored = result
            if result.finish is Finish.CHAIN:
                return
            uses = [result.use]
            result.use.stage.uses.append(result.use)
        for use in uses:
            self._pass_on(use)

    def _must_store(self, node: Node) -> bool:
        if not node.size or isinstance(node.op, MultiOp):
            return False
        return node in self._chunker.folded or is_opaque(node) or self._carries(node)

    def _carries(self, node: Node) -> bool:
        return node.op is CUMULATIVE and len(self._chunker.grid(node)[node.params["axis"]]) > 2

    def _wastes(self, node: Node, uses: list[Demand]) -> bool:
        """Return whether fusing `node` into all its readers costs too much time or memory."""
        op = node.op
        if isinstance(op, MultiOp):
            return False
        if len(uses) > _MAX_USES:
            return True
        if isinstance(op, Movement) and op is not SLICE:
            return False
        own = math.prod(largest_block(self._chunker.grid(node)))
        if any(use.boxes.largest > _MAX_BLOCKS * own for use in uses):
            return True
        if op is SLICE or (isinstance(op, Elementwise) and node.size <= _TINY):
            return False
        work: Counter[TaskGroup] = Counter()
        for use in uses:
            work[use.stage] += use.boxes.total
        # Another kernel may add in another order, and every reader must see the same bits.
        if len(work) > 1 and not isinstance(op, Elementwise) and not is_reproducible(node):
            return True
        return (
            max(work.values()) > _MAX_OVERLAP * node.size or work.total() > _MAX_PASSES * node.size
        )

    def _store(self, node: Node) -> Result:
        if node in self._stored:
            return self._stored[node]
        grid, folded = self._chunker.grid(node), self._chunker.folded.get(node, ())
        if folded:
            stage, finish = self._shared_stage(node, grid + folded), Finish.TREE
        else:
            stage, finish = (
                self._stages[node.inputs[0] if node.op is PICK else node],
                Finish.NOTHING,
            )
        boxes = _blocks(stage, grid + folded)
        use = Demand(node, stage, boxes)
        if self._carries(node):
            finish = Finish.OFFSETS
            # One block's product may overflow where the running product does not.
            if node.params["combine"] is MULTIPLY and node.dtype.kind in "fc":
                finish, use = Finish.CHAIN, self._need(node.inputs[0], boxes, stage)
            else:
                use.steps = {task: BoxStep({0: box}, same) for task, box in boxes.items()}
        result = self._stored[node] = Result(node, grid, folded, finish, use)
        stage.results.append(result)
        return result

    def _pass_on(self, use: Demand) -> None:
        node, stage = use.node, use.stage
        if isinstance(node.op, Elementwise):
            use.inputs = {i: self._need(x, use.boxes, stage) for i, x in enumerate(node.inputs)}
            return
        if use.steps is None:
            rule = rule_for(node)
            use.steps = {task: rule(box) for task, box in use.boxes.items()}
        needs: dict[int, dict[int, Box]] = defaultdict(dict)
        for task, step in use.steps.items():
            for position, box in step.needs.items():
                needs[position][task] = box
        for position, boxes in needs.items():
            use.inputs[position] = self._need(node.inputs[position], stage.interned(boxes), stage)


def _blocks(stage: TaskGroup, grid: Grid) -> Boxes:
    return stage.interned({task: block(grid, index) for task, index in enumerate(indices(grid))})


def _passes(nodes: Sequence[Node], chunker: Chunker) -> dict[Node, tuple[int, tuple[int, int]]]:
    """For each node: how many trees in a row it waits for, and its largest Dask array."""
    passes: dict[Node, tuple[int, tuple[int, int]]] = {}
    for position, node in enumerate(nodes):
        own = (node.nbytes, position) if isinstance(node.op, External) else (0, 0)
        passes[node] = (
            max((passes[x][0] + (x in chunker.folded) for x in node.inputs), default=0),
            max((passes[x][1] for x in node.inputs), default=own),
        )
    return passes


def _merged(uses: list[Demand]) -> list[Demand]:
    """Replace uses that overlap, as those of a stencil do, by their hull, and crop them from it."""
    groups: dict[TaskGroup, list[tuple[dict[int, Box], list[Demand]]]] = defaultdict(list)
    for use in uses:
        for boxes, members in groups[use.stage][-_MERGE_TRIES:]:
            hulls = {
                task: hull(boxes[task], box) for task, box in use.boxes.items() if task in boxes
            }
            if hulls and all(
                volume(box) <= volume(boxes[task]) + volume(use.boxes[task])
                for task, box in hulls.items()
            ):
                boxes.update(use.boxes | hulls)
                members.append(use)
                break
        else:
            groups[use.stage].append((dict(use.boxes), [use]))
    merged = []
    for stage, found in groups.items():
        for boxes, members in found:
            shared = members[0]
            if len(members) > 1:
                shared = Demand(shared.node, stage, stage.interned(boxes))
                for use in members:
                    use.inputs = {0: shared}
                    use.steps = {
                        task: BoxStep({0: boxes[task]}, crop, (relative(box, boxes[task]),))
                        for task, box in use.boxes.items()
                    }
                    stage.uses.append(use)
            merged.append(shared)
    return merged

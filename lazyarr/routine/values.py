"""Which values of a routine are in registers, which in memory, and which are only views."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lazyarr.ir.dtypes import c_strides
from lazyarr.ir.node import Node
from lazyarr.ops.movement import Movement
from lazyarr.routine.steps import (
    TINY,
    Branch,
    CommitPoint,
    Compute,
    Loop,
    OutsideCall,
    Step,
    Taping,
    bodies,
    operands,
    walk,
)
from lazyarr.routine.stretches import divide, is_element_write, unrolled
from lazyarr.schedule.strided import Strided, moved


@dataclass(eq=False)
class Fused:
    """Nodes that become one plan."""

    nodes: list[Node]


Task = Node | Fused | Taping | OutsideCall | CommitPoint | Loop | Branch


class Values:
    """Classifies the nodes of nested steps, and turns each body into a list of tasks."""

    def __init__(
        self, body: list[Step], outputs: Sequence[Node], strided: dict[Node, Strided]
    ) -> None:
        self.layouts = strided
        """Where a strided parameter or a view lies in its memory."""
        self.virtual: set[Node] = set()
        """Large views and sources. Whoever reads one works it out."""
        self.in_registers: set[Node] = set()
        self.written: set[Node] = set()
        """Values that come from writing elements, and so stay in memory even if they are tiny."""
        self.uses = Counter(itertools.chain(outputs, *map(operands, walk(body))))
        self._tasks: dict[int, list[Task]] = {}
        self._free: dict[Loop | Branch, list[Node]] = {}
        self._classify(body)

    def tasks(self, body: list[Step]) -> list[Task]:
        return self._tasks[id(body)]

    def root(self, node: Node) -> Node:
        """Return the value whose memory `node` is a view of."""
        while node in self.virtual and node.inputs:
            node = node.inputs[0]
        return node

    def layout(self, node: Node) -> Strided:
        return self.layouts.get(node) or (0, c_strides(node.shape))

    def is_whole(self, node: Node) -> bool:
        """Return whether `node` is all of its root's memory, in C order."""
        offset, strides = self.layout(node)
        axes = zip(node.shape, strides, c_strides(node.shape))
        is_ordered = all(length == 1 or stride == usual for length, stride, usual in axes)
        return is_ordered and not offset and node.size == self.root(node).size

    def needs_memory(self, node: Node) -> bool:
        return node.size > TINY or node in self.written

    def reads(self, task: Task) -> list[Node]:
        """Return the values from outside that `task` reads, each as often as it does."""
        if isinstance(task, Node):
            return self._roots(task.inputs)
        if isinstance(task, Fused):
            inside = set(task.nodes)
            return [x for node in task.nodes for x in self._roots(node.inputs) if x not in inside]
        if isinstance(task, Taping | OutsideCall | CommitPoint):
            return self._roots(operands(task))
        if task not in self._free:  # this also lists values of its own, which is harmless
            inner = [
                x for body in bodies(task) for each in self.tasks(body) for x in self.reads(each)
            ]
            self._free[task] = self._roots(operands(task)) + inner
        return self._free[task]

    def _roots(self, nodes: Iterable[Node]) -> list[Node]:
        return [self.root(node) for node in nodes]

    def _classify(self, body: list[Step]) -> None:
        tasks = self._tasks[id(body)] = []
        for is_straight, steps in itertools.groupby(body, lambda step: isinstance(step, Compute)):
            if is_straight:
                tasks += self._stretch([step.node for step in steps])  # type: ignore[union-attr]
                continue
            for step in steps:
                assert isinstance(step, Taping | OutsideCall | CommitPoint | Loop | Branch)
                tasks.append(step)
                for inner in bodies(step):
                    self._classify(inner)
                self._pass_on_writes(step)

    def _pass_on_writes(self, step: Step) -> None:
        if isinstance(step, Loop):
            for carry in step.carries:
                if carry.update in self.written:
                    self.written.update((carry.leaf, carry.last))
        elif isinstance(step, Branch):
            for result, *values in zip(step.results, *(arm.results for arm in step.arms)):
                if not self.written.isdisjoint(values):
                    self.written.add(result)

    def _stretch(self, nodes: list[Node]) -> list[Task]:
        inside = Counter(x for node in nodes for x in node.inputs)
        small = unrolled(nodes, {node for node in nodes if self.uses[node] > inside[node]})
        large = set()
        for node in nodes:
            if isinstance(node.op, Movement) and not (
                node in small and self._is_small(node.inputs[0], small)
            ):
                layout = moved(node, self.layout(node.inputs[0]))
                if layout is None:
                    large.add(node)
                elif node not in small:
                    self.virtual.add(node)
                    self.layouts[node] = layout
            elif is_element_write(node):
                self.written.add(node)
            elif node not in small:
                (large if node.inputs else self.virtual).add(node)
        real = [node for node in nodes if node not in self.virtual]
        before, fused, after = divide(real, large, self.reads)
        self.in_registers |= small.difference(fused)
        return [*before, *([Fused(fused)] if fused else []), *after]

    @staticmethod
    def _is_small(node: Node, small: set[Node]) -> bool:
        return node.size <= TINY or node in small

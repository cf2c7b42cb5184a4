"""Follows an array through its writes, and through the loops and branches that pass it on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import WHERE
from lazyarr.ops.movement import Movement
from lazyarr.routine.ranges import Ranges
from lazyarr.routine.steps import Branch, CommitPoint, Compute, Loop, Step, bodies
from lazyarr.routine.work import typical_steps
from lazyarr.schedule.hazards import is_write
from lazyarr.schedule.partial_writes import passed_on
from lazyarr.schedule.zeros import is_large_zeros, stays_untouched, touched_bytes


def _reached(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    pending = list(starts)
    found = set(pending)
    for node in pending:
        fresh = set(following(node)) - found
        pending += fresh
        found |= fresh
    return found


class Versions:
    """Of steps that are not yet planned."""

    def __init__(self, body: Sequence[Step], ranges: Ranges, *, allocates_zeros: bool) -> None:
        self._ranges, self._allocates_zeros = ranges, allocates_zeros
        self._earlier: dict[Node, Sequence[Node]] = defaultdict(tuple)
        self._touched = Counter[Node]()
        self.commits: list[CommitPoint] = []
        self._visit(body, 1)
        self._later: dict[Node, list[Node]] = defaultdict(list)
        for node, sources in self._earlier.items():
            for source in sources:
                self._later[source].append(node)

    def _visit(self, steps: Sequence[Step], runs: int) -> None:
        for step in steps:
            if isinstance(step, Compute):
                if sources := passed_on(step.node):
                    self._earlier[step.node] = sources
                if is_write(step.node):
                    self._touched[step.node] = runs * touched_bytes(step.node)
            elif isinstance(step, CommitPoint):
                self.commits.append(step)
            elif isinstance(step, Branch):
                for result, *values in zip(step.results, *(arm.results for arm in step.arms)):
                    self._earlier[result] = values
            elif isinstance(step, Loop):
                for carry in step.carries:
                    self._earlier[carry.leaf] = carry.first, carry.update
                    self._earlier[carry.last] = (carry.leaf,)
            count = typical_steps(step, self._ranges) if isinstance(step, Loop) else 1
            for body in bodies(step):
                self._visit(body, runs * count)

    def keeping(self, array: Node) -> set[Node]:
        """Return the values that may hold elements of `array` which nothing has written."""
        return _reached([array], self._later.__getitem__)

    def leading_to(self, values: Iterable[Node], keeps: set[Node]) -> set[Node]:
        """Return `values` of an array, and its earlier ones. `keeps` is the array's `keeping`."""

        def earlier(node: Node) -> Iterable[Node]:
            is_choice = node.op is WHERE or isinstance(node.op, Movement)
            return keeps.intersection(self._earlier[node]) if is_choice else self._earlier[node]

        return _reached(values, earlier)

    def stays_untouched(self, node: Node) -> bool:
        """Return whether `node` is zeros that are best left to the operating system."""
        if not (self._allocates_zeros and is_large_zeros(node)):
            return False
        return stays_untouched(node, sum(self._touched[x] for x in self.keeping(node)))

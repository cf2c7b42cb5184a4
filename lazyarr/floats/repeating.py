"""Which floating-point errors a second run would meet again, after the first has written."""

from collections.abc import Sequence, Set

from lazyarr.control.cond import COND
from lazyarr.control.scan import SCAN
from lazyarr.control.while_loop import WHILE
from lazyarr.floats.events import holds_users_graphs, possible_kinds, rebuilt
from lazyarr.floats.uses import discardable
from lazyarr.ir.errstate import IGNORED
from lazyarr.ir.facts import at_any_depth, inner_graphs
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import under
from lazyarr.ops.effects import COMMIT, FOREIGN
from lazyarr.ops.elementwise import WHERE


def _has_open_end(node: Node) -> bool:
    return node.op is WHILE or (node.op is SCAN and node.params["loop"].steps is None)


class Repetition:
    """Divides a graph's errors by whether they depend on the `lost` values of some parameters."""

    def __init__(self, graph: Graph, lost: Set[int]) -> None:
        nodes = at_any_depth(graph.nodes)
        self._may_run = not any(x.op is FOREIGN or x.op.runs_users_code for x in nodes)
        self._affected: set[Node] = set()
        if lost:
            self._follow(graph, lost)
        self.repeatable: Graph | None = graph
        """The graph with only those errors that a second run would meet, if it may have one."""
        self.unrepeatable: Graph | None = None
        """The graph with only the others, if there are any."""
        if not self._may_run:
            self.repeatable, self.unrepeatable = None, graph
        elif any(map(possible_kinds, self._affected)):
            self.unrepeatable = self._only(graph, affected=True)
            is_mixed = any(map(possible_kinds, set(at_any_depth(graph.nodes)) - self._affected))
            self.repeatable = self._only(graph, affected=False) if is_mixed else None

    def _follow(self, graph: Graph, positions: Set[int]) -> set[int]:
        """Note the nodes that these parameters affect, and return the outputs that they do."""
        found = {graph.parameters[i] for i in positions}
        results: dict[Node, Set[int]] = {}
        for node in graph.nodes:
            given = {i for i, x in enumerate(node.inputs) if x in found}
            if node.op is PICK and node.inputs[0] in results:
                given = {0} if node.params["index"] in results[node.inputs[0]] else set()
            elif given and holds_users_graphs(node):
                results[node] = self._through(node, given)
            elif given and node.op.graphs:  # on other values it may never end
                self._may_run = False
            elif node.op is WHERE and 0 in given:  # other elements would be thrown away
                self._affected |= discardable(graph.nodes, graph.outputs)
            if given and node.op is not COMMIT:
                found.add(node)
        self._affected |= found
        return {i for i, x in enumerate(graph.outputs) if x in found}

    def _through(self, node: Node, given: Set[int]) -> Set[int]:
        """Like `_follow`, for a primitive that holds graphs."""
        bodies: Sequence[Graph] = inner_graphs(node)
        if node.op in (WHILE, COND, SCAN):
            if 0 in given:
                inside = set(at_any_depth([node]))
                self._affected |= inside
                self._may_run &= not any(map(_has_open_end, inside))
                return set(range(len(bodies[0].outputs)))
            given = {i - 1 for i in given}
        first = int(node.op is SCAN)  # which also takes an index
        if node.op not in (WHILE, SCAN):
            return set[int]().union(*(self._follow(body, given) for body in bodies))
        (body,) = bodies
        carries = node.params["loop"].carries if node.op is SCAN else len(body.outputs) - 1
        while True:
            outputs = self._follow(body, {first + i for i in given})
            if outputs & set(range(carries)) <= given:
                break
            given = {*given, *(i for i in outputs if i < carries)}
        self._may_run &= not (node.op is WHILE and carries in outputs)
        return outputs | {i for i in given if i < carries}

    def _only(self, graph: Graph, *, affected: bool) -> Graph:
        def make(node: Node, copy: Node) -> Node:
            if (node in self._affected) != affected:
                copy.origin = under(node.origin, IGNORED)
            return copy

        return rebuilt(graph, make)

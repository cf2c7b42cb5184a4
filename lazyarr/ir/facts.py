"""Questions about a node, which its primitive answers."""

from collections.abc import Iterable, Iterator, Sequence

from lazyarr.ir.graph import Graph
from lazyarr.ir.native import Native
from lazyarr.ir.node import Fact, Node


def _holds(fact: Fact, node: Node) -> bool:
    return fact if isinstance(fact, bool) else fact(*node.inputs, **node.params)


def is_generated(node: Node) -> bool:
    """Return whether generated code computes `node` as it stands."""
    return not node.inputs or _holds(node.op.generated, node)


def native_step(node: Node) -> Native | None:
    rule = node.op.native
    return None if rule is None else rule(*node.inputs, **node.params)


def is_library_call(node: Node) -> bool:
    """Return whether `node` is a native step or a call of NumPy, which nothing fuses with."""
    expands = node.op.expand is not None and _holds(node.op.expands, node)
    return not expands and not is_generated(node)


def can_fail(node: Node) -> bool:
    """Return whether evaluating `node` can raise."""
    return _holds(node.op.fallible, node) or (not node.op.native and is_library_call(node))


def is_reproducible(node: Node) -> bool:
    """Return whether `node` has the same bits on every back end and in every schedule."""
    return not node.inputs or _holds(node.op.exact, node)


def work(node: Node) -> int:
    """Return about how many elements NumPy would pass over to evaluate `node`."""
    if node.op.work is not None:
        return node.op.work(*node.inputs, **node.params)
    return node.size if node.inputs else 0


def inner_graphs(node: Node) -> Sequence[Graph]:
    return node.op.graphs(**node.params) if node.op.graphs else ()


def at_any_depth(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield `nodes`, and those of all the graphs that they hold."""
    for node in nodes:
        yield node
        for graph in inner_graphs(node):
            yield from at_any_depth(graph.nodes)

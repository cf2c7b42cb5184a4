"""The order of nodes: the user's own, but with readers of an array before the write to it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence

from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Movement, viewed
from lazyarr.schedule.hazards import is_write


def readers_first(nodes: Sequence[Node]) -> list[Node]:
    """Reorder `nodes` so that a write waits for its array's other readers, where it can.

    Recorded as `y = update(x, v)` and then `s = sum(x)`, the sum goes first, and the update can
    then overwrite `x`. A write that some reader depends on is forced, and copies its array.
    """
    target = {n: viewed(n.inputs[0]) for n in nodes if is_write(n)}
    if not target:
        return list(nodes)
    written = set(target.values())
    position = {node: i for i, node in enumerate(nodes)}
    consumers: dict[Node, list[Node]] = defaultdict(list)
    missing = {}
    reads: dict[Node, set[Node]] = {}
    unread: Counter[Node] = Counter()
    for node in nodes:
        # A leaf delays nothing: it is placed with its first reader.
        sources = [source for source in dict.fromkeys(node.inputs) if source.inputs]
        missing[node] = len(sources)
        for source in sources:
            consumers[source].append(node)
        if arrays := written.intersection(map(viewed, node.inputs)) - {target.get(node)}:
            reads[node] = arrays
            unread.update(arrays)

    # A heap of (can_wait, position). An expression that has begun to read an array whose write is
    # waiting cannot wait: it is likely to be fused, and then reads that array only where it ends.
    ready = [(True, position[node]) for node in nodes if not missing[node]]
    waiting: dict[Node, list[int]] = defaultdict(list)
    oldest_waiting: list[int] = []
    order: dict[Node, None] = {}
    while len(order) < len(nodes):
        forced = not ready
        can_wait, index = (True, heapq.heappop(oldest_waiting)) if forced else heapq.heappop(ready)
        node = nodes[index]
        if node in order:
            continue
        if not forced and node in target and unread[target[node]]:
            waiting[target[node]].append(index)
            heapq.heappush(oldest_waiting, index)
            continue
        order.update((source, None) for source in node.inputs if not source.inputs)
        order[node] = None
        for array in reads.get(node, ()):
            unread[array] -= 1
            can_wait = can_wait and array not in waiting
            if not unread[array]:
                for writer in waiting.pop(array, ()):
                    heapq.heappush(ready, (True, writer))
        can_wait = can_wait or not isinstance(node.op, Elementwise | Movement)
        for consumer in consumers[node]:
            missing[consumer] -= 1
            if not missing[consumer]:
                heapq.heappush(ready, (can_wait, position[consumer]))
    return list(order)

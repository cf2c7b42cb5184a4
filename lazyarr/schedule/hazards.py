"""What fusion must know so that writes can be done in place: who reads an array too late."""

from collections.abc import Sequence, Set
from dataclasses import replace

from lazyarr.ir.affine import are_disjoint, flatten
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE
from lazyarr.ops.movement import RESHAPE, viewed
from lazyarr.ops.sources import CONSTANT
from lazyarr.schedule.costs import Requests
from lazyarr.schedule.group import Element, Group, NestKind

# Writes with a `guard`, which their last operand is for. Where that fails, the value is the old.
GUARDED_UPDATE = replace(
    UPDATE,
    name="guarded_update",
    infer=lambda base, *_, **__: base.spec,
    numpy=lambda base, value, _, *, region, guard: UPDATE.numpy(base, value, region=region),
)
GUARDED_SCATTER = replace(
    SCATTER,
    name="guarded_scatter",
    infer=lambda base, *_, **__: base.spec,
    numpy=lambda *operands, combine, guard: SCATTER.numpy(*operands[:-1], combine=combine),
    error=lambda *operands, combine, guard: SCATTER.error(*operands[:-1], combine=combine),  # type: ignore[misc]
)
_WRITES = frozenset([UPDATE, SCATTER, GUARDED_UPDATE, GUARDED_SCATTER])


def is_write(node: Node) -> bool:
    return node.op in _WRITES


def owner(node: Node, strided: Set[Node]) -> Node:
    """Return the node whose memory a stored `node` is. A reshape shares its input's, unless that
    is one of the `strided` nodes, which may not be C-ordered."""
    while node.op is RESHAPE and node.inputs[0] not in strided:
        node = node.inputs[0]
    return node


def clashes(group: Group, read: Element) -> bool:
    """Return whether the write that `group` does in place could change what it reads.

    `x[1:] = x[1:] * 2` and `x[::2] = x[1::2]` are safe, and `x[1:] = x[:-1]` is not.
    """
    written = group.sinks[0].target
    if group.kind is NestKind.SCATTER or group.has_lookup(read.index):
        return True
    if not group.extents:  # its one element is written last
        return False
    ours, theirs = (flatten(index, node.shape) for node, index in (read, written))
    if ours == theirs or are_disjoint((ours,), (theirs,), group.extents):
        return False
    same_axes = read.node.shape == written.node.shape
    return not (same_axes and are_disjoint(read.index, written.index, group.extents))


class Hazards:
    """Follows fusion's sweep, from the outputs backwards. Its answers decide only speed."""

    def __init__(self, nodes: Sequence[Node], strided: Set[Node]) -> None:
        self._strided = strided
        writes = (node for node in nodes if is_write(node) and node.inputs[0].op is not CONSTANT)
        self._last_write = {owner(node.inputs[0], strided): node for node in writes}
        """For each array that is written: the one write that may be in place."""
        self._writing_group: dict[Node, Group] = {}

    def add_write(self, write: Node, group: Group) -> None:
        array = owner(write.inputs[0], self._strided)
        if self._last_write.get(array) is write:
            self._writing_group[array] = group

    def would_delay_read(self, node: Node, requests: Requests) -> bool:
        """Return whether inlining `node` would delay a read until after the array is written."""
        for source in node.inputs if self._writing_group else ():
            array = viewed(source)
            writer = self._writing_group.get(array)
            if writer is None:
                continue
            if node.op is GATHER and node.size <= array.size:  # it clashes with any write
                return any(group.from_end <= writer.from_end for group, _ in requests)
            if node.size <= array.size <= 2 * source.size:
                return any(group.from_end < writer.from_end for group, _ in requests)
        return False

    def should_copy_early(self, view: Node, group: Group, read: Element) -> bool:
        """Return whether `group` should read a copy of a small `view`, made before its array is
        written. `read` is the same element in that array."""
        array = owner(read.node, self._strided)
        if array not in self._last_write or 2 * view.size > array.size:
            return False
        writer = self._writing_group.get(array)
        too_late = writer is None or writer.from_end > group.from_end
        return too_late or (writer is group and clashes(group, read))

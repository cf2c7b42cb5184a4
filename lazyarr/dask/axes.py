"""Along which axes a primitive can be split."""

from collections.abc import Sequence

from lazyarr.ir.node import PICK, Node
from lazyarr.ops.counting import counting_axes


def is_opaque(node: Node) -> bool:
    """Return whether `node` is a library call or a loop, or a result of one."""
    op = node.op
    return bool(node.inputs) and (op is PICK or op.generated is False or bool(op.mapped_axes))


def loop_axes(call: Node, position: int | None = None) -> Sequence[int]:
    """Return the axes that an opaque `call` maps over: of its results, or of one operand."""
    return call.op.mapped_axes(call, position) if call.op.mapped_axes else ()


def aligned_axes(table: Node, indices: Sequence[Node]) -> dict[int, int]:
    """Map each axis of `table` whose index just counts along it to the index's axis that does.

    In `x[arange(n), labels]`, a block of labels then needs only the same block of rows.
    """
    found: dict[int, int] = {}
    for axis, index in counting_axes(table, indices).items():
        ((position, step),) = index.terms
        is_whole = step == 1 and indices[0].shape[position] == table.shape[axis]
        if is_whole and position not in found.values():
            found[axis] = position
    return found

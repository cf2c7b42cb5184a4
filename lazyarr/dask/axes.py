"""Along which axes a primitive can be split."""

from collections.abc import Sequence

from lazyarr.dask.boxes import matched_axes
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import CONCAT, GATHER, SCATTER, UPDATE
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import BROADCAST, PERMUTE, RESHAPE, Movement
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE
from lazyarr.ops.sources import IOTA
from lazyarr.ops.windows import WINDOW

FOLDS = (
    scalar.ADD,
    scalar.MULTIPLY,
    scalar.MAXIMUM,
    scalar.MINIMUM,
    scalar.BITWISE_AND,
    scalar.BITWISE_OR,
    scalar.BITWISE_XOR,
)
"""The functions whose partial results can be combined in a tree."""

_UNDERSTOOD = (CONCAT, UPDATE, GATHER, SCATTER, REDUCE, CUMULATIVE, MATMUL, WINDOW)


def is_opaque(node: Node) -> bool:
    """Return whether `node` is a library call or a loop, or a result of one."""
    op = node.op
    return (
        bool(node.inputs) and not isinstance(op, Elementwise | Movement) and op not in _UNDERSTOOD
    )


def loop_axes(call: Node, position: int | None = None) -> Sequence[int]:
    """Return the axes that an opaque `call` maps over: of its results, or of one operand."""
    return call.op.mapped_axes(call, position) if call.op.mapped_axes else ()


def aligned_axes(table: Node, indices: Sequence[Node]) -> dict[int, int]:
    """Map each axis of `table` whose index just counts along it to the index's axis that does.

    In `x[arange(n), labels]`, a block of labels then needs only the same block of rows.
    """
    found: dict[int, int] = {}
    for axis, index in enumerate(indices):
        position = _counting_axis(index)
        if position is None or position in found.values():
            continue
        if index.shape[position] == table.shape[axis]:
            found[axis] = position
    return found


def _counting_axis(index: Node) -> int | None:
    """Return the axis along which `index` is 0, 1, 2 and so on, if it varies along no other."""
    steps = []
    while index.op in (BROADCAST, RESHAPE, PERMUTE):
        steps.append(index)
        index = index.inputs[0]
    if index.op is not IOTA or index.size < 2:
        return None
    axis = 0
    for step in reversed(steps):
        if step.op is PERMUTE:
            axis = step.params["axes"].index(axis)
        elif step.op is RESHAPE:
            runs = matched_axes(step.inputs[0].shape, step.shape) if step.size else []
            after = next((after for before, after in runs if before == [axis]), [])
            if len(after) != 1:
                return None
            (axis,) = after
    return axis

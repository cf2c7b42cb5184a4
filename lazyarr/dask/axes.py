"""Along which axes a primitive can be split."""

from collections.abc import Sequence

from lazyarr.dask.boxes import matched_axes
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops import linalg, linalg_factors
from lazyarr.ops.assembly import CONCAT, GATHER, SCATTER, UPDATE
from lazyarr.ops.callback import CALLBACK, REQUIRE
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.fft import FFT
from lazyarr.ops.movement import BROADCAST, PERMUTE, RESHAPE, Movement
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE
from lazyarr.ops.sorting import ARGSORT, SEARCHSORTED, SORT
from lazyarr.ops.sources import IOTA
from lazyarr.ops.special.beta import BETAINC
from lazyarr.ops.special.gamma import POLYGAMMAS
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
_ON_MATRICES = (
    linalg.SOLVE,
    linalg.LEAST_SQUARES,
    linalg.SLOGDET,
    linalg.DET,
    linalg.COFACTORS,
    linalg_factors.CHOLESKY,
    linalg_factors.EIGH,
    linalg_factors.EIG,
    linalg_factors.SVD,
    linalg_factors.QR,
)


def is_opaque(node: Node) -> bool:
    """Return whether `node` is a library call or a loop, or a result of one."""
    op = node.op
    return (
        bool(node.inputs) and not isinstance(op, Elementwise | Movement) and op not in _UNDERSTOOD
    )


def loop_axes(call: Node, position: int | None = None) -> Sequence[int]:
    """Return the axes that an opaque `call` maps over: of its results, or of one operand."""
    op, first = call.op, call.inputs[0]
    if op is FFT:
        return [axis for axis in range(first.ndim) if axis != call.params["axis"]]
    if op is CALLBACK:
        return range(len(call.params["batch"]))
    if op in (POLYGAMMAS, BETAINC):
        return range(call.ndim)
    if (op is SEARCHSORTED and position != 0) or (op is REQUIRE and position != 1):
        return range(call.ndim)
    if op in (SORT, ARGSORT, SEARCHSORTED):
        return range(first.ndim - 1)
    if op in (linalg.SOLVE, linalg.LEAST_SQUARES) and position in (None, 1):
        return [*range(first.ndim - 2), first.ndim - 1]  # each right-hand side stands alone
    if op in _ON_MATRICES:
        return range(first.ndim - 2)
    return ()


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

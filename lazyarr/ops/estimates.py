"""Rough facts about nodes, for deciding how to evaluate them."""

from lazyarr.ir.node import PICK, Node
from lazyarr.ops.assembly import CONCAT, GATHER, SCATTER, UPDATE
from lazyarr.ops.elementwise import ADD, MULTIPLY, POW, TRANSCENDENTAL, Elementwise
from lazyarr.ops.movement import Movement
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE

_COPYING = (CONCAT, UPDATE, GATHER, SCATTER)


def is_library_call(node: Node) -> bool:
    """Return whether `node` runs as a NumPy call on every back end."""
    op = node.op
    if not node.inputs or op.expand is not None or isinstance(op, Elementwise | Movement):
        return False
    if op is MATMUL:
        return _needs_blas(node)
    return op not in (*_COPYING, REDUCE, CUMULATIVE, PICK)


def is_thin(product: Node) -> bool:
    """Return whether a matrix product cannot fill register tiles, and is better as a sum."""
    *_, rows, steps = product.inputs[0].shape
    columns = product.shape[-1]
    too_small = min(rows, steps) == 1 or columns < 4 or max(steps, columns) < 8
    return too_small or product.dtype.kind not in "fc"


def _needs_blas(product: Node) -> bool:
    """Our tiles are real, and fall behind BLAS once a wide right factor outgrows the cache."""
    *_, steps, columns = product.inputs[1].shape
    is_large = columns >= 128 and steps * columns * product.dtype.itemsize > 1 << 20
    return not is_thin(product) and (is_large or product.dtype.kind == "c")


def work(node: Node) -> int:
    """Return about how many elements NumPy would pass over to evaluate `node`."""
    op = node.op
    if op.work is not None:
        return op.work(*node.inputs, **node.params)
    if not node.inputs or isinstance(op, Movement):
        return 0
    return node.inputs[0].size if op is REDUCE else node.size


def can_fail(node: Node) -> bool:
    """Return whether evaluating `node` can raise."""
    if node.op is POW:
        return node.dtype.kind == "i"
    return node.op.fallible or is_library_call(node)


def is_reproducible(node: Node) -> bool:
    """Return whether `node` has the same bits on every back end and in every schedule."""
    op = node.op
    if not node.inputs or isinstance(op, Movement) or op in (CONCAT, UPDATE, GATHER):
        return True
    if not isinstance(op, Elementwise) and "combine" not in node.params:
        return op is MATMUL and node.dtype.kind in "biu"
    kinds = {node.dtype.kind, node.inputs[-1].dtype.kind}
    if "c" in kinds:
        return False
    if isinstance(op, Elementwise):
        return op.cost < TRANSCENDENTAL or "f" not in kinds
    return "f" not in kinds or node.params["combine"] not in (ADD, MULTIPLY)

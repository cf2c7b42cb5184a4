"""Rules that the scheduler relies on: no empty array, no composite, no thin matrix product."""

from weakref import WeakKeyDictionary

from lazyarr.ir.node import PICK, MultiOp, Node, Op
from lazyarr.ops.assembly import CONCAT, SCATTER, UPDATE, concat
from lazyarr.ops.elementwise import ADD, MULTIPLY
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.reductions import MATMUL, REDUCE, identity, is_thin, reduce
from lazyarr.ops.sources import CONSTANT, full_like
from lazyarr.rewrite.engine import Rule, rule

RULES: list[Rule] = []

_expansions: WeakKeyDictionary[Node, list[Node] | None] = WeakKeyDictionary()


@rule(RULES, Op)
def drop_empty(node: Node) -> Node | None:
    op = node.op
    if 0 in node.shape:
        return None if op is CONSTANT else full_like(node, 0)
    if not any(0 in x.shape for x in node.inputs):
        return None
    if op is CONCAT:
        return concat([piece for piece in node.inputs if piece.size], node.params["axis"])
    if op is REDUCE:
        return full_like(node, identity(node.params["combine"], node.dtype))
    if op is MATMUL:
        return full_like(node, 0)
    return node.inputs[0] if op in (UPDATE, SCATTER) else None


@rule(RULES, Op)
def expand(node: Node) -> Node | None:
    if node.op is PICK:
        (whole,) = node.inputs
        if whole.op.expand is None:
            return None
        if whole not in _expansions:
            _expansions[whole] = whole.op.expand(*whole.inputs, **whole.params)
        results = _expansions[whole]
        return None if results is None else results[node.params["index"]]
    if node.op.expand is None or isinstance(node.op, MultiOp):
        return None
    return node.op.expand(*node.inputs, **node.params)  # type: ignore[no-any-return]


@rule(RULES, MATMUL)
def matmul_as_reduction(node: Node) -> Node | None:
    """Integer, tiny and matrix-vector products fuse as sums."""
    a, b = node.inputs
    *batch, rows, steps = a.shape
    columns = b.shape[-1]
    if not is_thin(a, b):
        return None
    shape = (*batch, rows, steps, columns)
    terms = MULTIPLY(
        broadcast(reshape(a, (*batch, rows, steps, 1)), shape),
        broadcast(reshape(b, (*batch, 1, steps, columns)), shape),
    )
    return reduce(terms, [len(batch) + 1], ADD)

"""The operations for which NumPy reports floating-point errors, and the values at which it does."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.errstate import DIVIDE_BY_ZERO, INVALID, KINDS, OVERFLOW, UNDERFLOW, Event
from lazyarr.ir.facts import inner_graphs
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import Line, modes_of
from lazyarr.nested import map_nested
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.elementwise import BITWISE_AND, BITWISE_INVERT, CAST, EQUAL, LESS, Elementwise
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE, reduce
from lazyarr.ops.sources import CONSTANT, constant

POWERS = (scalar.POW, scalar.POW_BY_SCALAR)
_RANGE = OVERFLOW | UNDERFLOW
_ANY = sum(KINDS)
_OF_REALS = {
    **dict.fromkeys(["add", "subtract"], OVERFLOW | INVALID),
    **dict.fromkeys(["multiply", "matmul", "fft", "det"], _RANGE | INVALID),
    **dict.fromkeys(["divide", "pow", "pow_by_scalar"], _ANY),
    "floor_divide": DIVIDE_BY_ZERO | OVERFLOW | INVALID,
    "times_root": _RANGE | INVALID,
    **dict.fromkeys(["exp", "exp2"], _RANGE),
    **dict.fromkeys(["expm1", "sinh", "cosh", "hypot"], OVERFLOW),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "atanh"], DIVIDE_BY_ZERO | INVALID),
    **dict.fromkeys(["sqrt", "remainder", "fmod", "sin", "cos", "tan"], INVALID),
    **dict.fromkeys(["asin", "acos", "acosh"], INVALID),
}
LOUD_FUNCTIONS = frozenset(_OF_REALS)
_OF_COMPLEXES = {
    **{name: kinds | OVERFLOW | INVALID for name, kinds in _OF_REALS.items()},
    **dict.fromkeys(["tanh", "asinh"], INVALID),
    "atan": DIVIDE_BY_ZERO | INVALID,
}
_OF_INTEGERS = {
    "floor_divide": DIVIDE_BY_ZERO | OVERFLOW,
    **dict.fromkeys(["remainder", "fmod"], DIVIDE_BY_ZERO),
}
_BY_DTYPE = {"f": _OF_REALS, "c": _OF_COMPLEXES, "i": _OF_INTEGERS, "u": _OF_INTEGERS, "b": {}}
_FOLDS = {REDUCE: "reduce", CUMULATIVE: "accumulate", SCATTER: "at"}
_OPERATORS = ("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power")


def possible_kinds(node: Node) -> int:
    """Return the errors that NumPy's function for `node` can report, whatever the settings."""
    if not node.inputs or not node.size:
        return 0
    op, given = node.op, node.inputs[0].dtype
    if op is CAST:
        if given.kind not in "fc" or node.dtype.kind == "b":
            return 0
        if node.dtype.kind in "iu":
            return INVALID
        return _RANGE if np.finfo(node.dtype).bits < np.finfo(given).bits else 0
    if op in _FOLDS and (op := node.params["combine"]) is None:
        return 0
    kinds = _BY_DTYPE[given.kind].get(op.name, 0)
    return kinds & ~_ruled_out(node) if kinds and op is node.op else kinds


def _ruled_out(node: Node) -> int:
    """Return the errors that an operand makes impossible, as in `x / 3` or `sqrt(abs(x))`."""
    op, (*others, last) = node.op, node.inputs
    if op in (scalar.SQRT, scalar.LOG) and last.op in (scalar.ABS, scalar.EXP):
        return INVALID * (node.dtype.kind == "f")
    if not others or op in POWERS or not isinstance(op, Elementwise):
        return 0
    if op in (scalar.ADD, scalar.SUBTRACT, scalar.MULTIPLY) and others[0].op is CONSTANT:
        last = others[0]
    if last.op is not CONSTANT or not 0 < abs(value := last.params["value"].item()) < np.inf:
        return 0
    if node.dtype.kind in "iu":
        return DIVIDE_BY_ZERO if value == -1 else _ANY
    is_arithmetic = op in (scalar.ADD, scalar.SUBTRACT, scalar.MULTIPLY, scalar.DIVIDE)
    return DIVIDE_BY_ZERO | INVALID * (is_arithmetic and node.dtype.kind == "f")


def watched_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield `nodes` and those of the graphs that they hold, as `holds_users_graphs` says."""
    for node in nodes:
        yield node
        if holds_users_graphs(node):
            for graph in inner_graphs(node):
                yield from watched_nodes(graph.nodes)


def holds_users_graphs(node: Node) -> bool:
    return node.op.name in ("scan", "while_loop", "cond", "custom_jvp", "checkpoint")


def with_graphs(node: Node, change: Callable[[Graph], Graph]) -> dict[str, Any]:
    """Return the params of `node`, with a `change` to each of the user's graphs among them."""
    return map_nested(change, Graph, node.params) if holds_users_graphs(node) else node.params


def rebuilt(
    graph: Graph, make: Callable[[Node, Node], Node], inner: Callable[[Graph], Graph] | None = None
) -> Graph:
    """Return `graph` with `make(node, copy)` for each node. The copy is new, and has new inputs.

    The user's graphs within it are rebuilt too, by `inner` if that is given.
    """
    inner = inner or functools.partial(rebuilt, make=make)
    new = {x: x for x in graph.parameters}
    for node in graph.nodes:
        inputs = tuple(new[x] for x in node.inputs)
        copy = Node(node.op, inputs, with_graphs(node, inner), *node.spec, node.origin)
        new[node] = make(node, copy)
    return Graph(graph.parameters, [new[x] for x in graph.outputs])


def event_at(node: Node, kind: int, operation: str | None = None) -> Event:
    """Return the event with NumPy's name for the operation, if that is not given."""
    if node.op in _FOLDS:
        operation = _FOLDS[node.op]
    elif isinstance(node.origin, Line) and node.origin.operation:
        operation = node.origin.operation
    elif operation is None:
        ufunc = getattr(node.op, "ufunc", None)
        operation = ufunc.__name__ if ufunc else node.op.name
    if operation in _OPERATORS and not node.shape:
        operation = f"scalar {operation}"
    return Event(kind, operation, *node.origin, modes_of(node.origin))


def _all(*conditions: Node) -> Node:
    return functools.reduce(BITWISE_AND, conditions)


def _is_number(x: Node) -> Node:
    return BITWISE_INVERT(scalar.ISNAN(x))


def _pole(node: Node) -> Node:
    """Return where finite operands give an infinity that is exact."""
    name, x = node.op.name, node.inputs[0]
    if name in ("divide", "floor_divide"):
        return EQUAL(node.inputs[1], 0)
    if name in ("atanh", "atan"):
        return EQUAL(scalar.ABS(x), 1)
    return EQUAL(x, -1 if name == "log1p" else 0)


def _everywhere(x: Node, shape: Sequence[int]) -> Node:
    return broadcast(reduce(x, range(x.ndim), BITWISE_AND), tuple(shape))


def _of_operands(test: Callable[[Node], Node], node: Node, result: Node) -> Node:
    """Return, for each element of the result, whether all that it is made of passes `test`."""
    op, inputs = node.op, node.inputs
    if isinstance(op, Elementwise):
        return _all(*map(test, inputs))
    if op in (REDUCE, CUMULATIVE):
        return op(test(inputs[0]), **node.params | {"combine": BITWISE_AND})
    if op is SCATTER:
        return SCATTER(test(inputs[0]), test(inputs[1]), *inputs[2:], combine=BITWISE_AND)
    if op is MATMUL:
        *stack, rows, columns = node.shape
        left = reshape(reduce(test(inputs[0]), [node.ndim - 1], BITWISE_AND), (*stack, rows, 1))
        right = reduce(test(inputs[1]), [node.ndim - 2], BITWISE_AND)
        right = reshape(right, (*stack, 1, columns))
        return BITWISE_AND(broadcast(left, node.shape), broadcast(right, node.shape))
    return _all(*(_everywhere(test(x), result.shape) for x in inputs))


def _does_not_fit(x: Node, dtype: np.dtype[np.integer]) -> Node:
    """NumPy converts through int32 or int64, and reports only what does not fit those."""
    x = scalar.REAL(x) if x.dtype.kind == "c" else x
    bound = 2.0**31 if np.can_cast(dtype, np.int32) else 2.0**63
    high = 2 * bound if dtype == np.uint64 else bound
    return BITWISE_INVERT(BITWISE_AND(scalar.LESS_EQUAL(-bound, scalar.TRUNC(x)), LESS(x, high)))


def where_it_happens(result: Node, kind: int) -> Node:
    """Return the elements of `result` that are an error of this kind, which must be possible."""
    node = result.inputs[0] if result.op is PICK else result
    if result.dtype.kind in "iu":
        if node.op is CAST:
            return _does_not_fit(node.inputs[0], node.dtype)
        if not isinstance(node.op, Elementwise):
            return constant(False, np.dtype(bool), result.shape)
        x, y = node.inputs
        if kind == DIVIDE_BY_ZERO:
            return EQUAL(y, 0)
        lowest = np.iinfo(node.dtype).min
        return BITWISE_AND(EQUAL(x, lowest), EQUAL(y, -1)) if lowest else LESS(y, 0)
    if kind == INVALID:
        return BITWISE_AND(scalar.ISNAN(result), _of_operands(_is_number, node, result))
    finite = _of_operands(scalar.ISFINITE, node, result)
    is_scalar = isinstance(node.op, Elementwise)
    if kind == UNDERFLOW:
        is_tiny = LESS(scalar.ABS(result), np.finfo(result.dtype).tiny)
        if node.op in (scalar.EXP, scalar.EXP2):
            return _all(is_tiny, finite)
        if not is_scalar and node.params.get("combine") is None:  # its terms may simply cancel
            return _all(is_tiny, scalar.NOT_EQUAL(result, 0))
        return _all(is_tiny, finite, _of_operands(lambda x: scalar.NOT_EQUAL(x, 0), node, result))
    if not is_scalar:  # an infinity in a sum may go on to become NaN
        return BITWISE_AND(BITWISE_INVERT(scalar.ISFINITE(result)), finite)
    is_new = BITWISE_AND(scalar.ISINF(result), finite)
    if not possible_kinds(node) & DIVIDE_BY_ZERO:
        return is_new
    pole = _pole(node)
    return BITWISE_AND(is_new, pole if kind == DIVIDE_BY_ZERO else BITWISE_INVERT(pole))

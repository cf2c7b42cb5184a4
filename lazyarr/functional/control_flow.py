"""Loops and branches whose bodies are traced once, however often they run."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Kind
from lazyarr.api.arrays.foreign import refuse_foreign
from lazyarr.capture.entry import evaluated
from lazyarr.control import cond as branching
from lazyarr.control import scan as scanning
from lazyarr.control.body import Body
from lazyarr.control.while_loop import repeat
from lazyarr.functional import trees
from lazyarr.functional.frozen_draws import repeated
from lazyarr.functional.tracing import (
    Placeholder,
    Staged,
    deliver,
    destination,
    is_numeric,
    kind_of,
    stage,
    to_nodes,
)
from lazyarr.ir.dtypes import BOOL, DType, as_dtype
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import cast
from lazyarr.ops.sources import CONSTANT, constant


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`. Return the last carry and all `y`.

    Args:
        f: One step. The carry must keep its nesting, shapes and dtypes.
        init: The first carry: an array or number, or any nest of them.
        xs: Arrays with equally long first axes, in any nest, or None.
        length: The number of steps, which is needed if `xs` holds no array.
        reverse: Go from the last row to the first. Each `y` stays at the index of its `x`.
    """
    sequences, rows_tree = trees.flatten(xs)
    carry = _LoopState("scan", init, sequences)
    _require_numbers(sequences, rows_tree, "xs")
    inputs = to_nodes(sequences, carry.to)
    steps = _number_of_steps(inputs, rows_tree, length)
    body = Body()
    rows = [body.row(x) for x in inputs]

    def step(state: Any, row: Any) -> tuple[list[Any], Any]:
        result = repeated("scan", f)(state, row)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(
                "the function under scan must return a pair (carry, y), where y may be None, "
                f"not {trees.describe(trees.flatten(result)[1])}"
            )
        return carry.flatten_next(result[0]), result[1]

    placeholders = [Placeholder(x.spec, Kind.ARRAY if x.shape else Kind.SCALAR) for x in rows]
    staged = carry.settle(step, trees.flatten((init, xs))[1], placeholders)
    carries, stacked = carry.install(body, staged, rows)
    body.sweeps = dict.fromkeys(carries, int(bool(reverse)))
    results = scanning.scan(body, carries, stacked, steps)
    finals, ys = staged.rebuild(carry.deliver(results))
    return trees.unflatten(carry.tree, finals), ys


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any) -> Any:
    """Replace the carry by `body(carry)` while `cond(carry)` is true, and return the last one.

    The carry starts as `init`: an array or number, or any nest of them. It must keep its nesting,
    shapes and dtypes.
    """
    carry = _LoopState("while_loop", init, [])
    arguments = trees.flatten((init,))[1]
    body, cond = repeated("while_loop", body), repeated("while_loop", cond)
    step = carry.settle(lambda state: carry.flatten_next(body(state)), arguments, [])
    test = stage("while_loop", cond, arguments, carry.placeholders())
    if not test.tree.is_leaf() or test.passed or test.graph.outputs[0].spec != Spec((), BOOL):
        found = test.graph.outputs[0] if test.tree.is_leaf() and not test.passed else None
        raise TypeError(
            "the condition of while_loop must return one boolean without axes, not "
            f"{_describe(found) if found else trees.describe(test.tree)}: compare values, and "
            "reduce them with any or all"
        )
    loop = Body()
    carries, _ = carry.install(loop, step, [])
    (start,) = test.graph(*carry.nodes, *test.captured)
    updates = [loop.updates[leaf] for leaf in carries]
    (again,) = test.graph(*updates, *map(loop.constant, test.captured))
    return trees.unflatten(carry.tree, carry.deliver(repeat(loop, carries, start, again)[:-1]))


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """Return `true_fun(*operands)` if the scalar `pred` is true, and else `false_fun(*operands)`.

    Both functions are traced, and must return the same nesting, shapes and dtypes.
    """
    leaves, tree = trees.flatten(operands)
    for leaf in filter(is_numeric, leaves):
        refuse_foreign(leaf, "cond")
    to = destination([pred, *leaves])
    predicate, *inputs = to_nodes([pred, *filter(is_numeric, leaves)], to)
    if predicate.shape:
        raise TypeError(
            f"the predicate of cond must have no axes, not shape {predicate.shape}: reduce it "
            "with any or all, or choose for each element with where"
        )
    specs = (x.spec for x in inputs)
    arguments = [Placeholder(next(specs), kind_of(x)) if is_numeric(x) else x for x in leaves]
    first = stage("cond", evaluated(true_fun), tree, arguments)

    def like_first(*args: Any) -> list[Any]:
        return trees.flatten_like(
            first.tree, evaluated(false_fun)(*args), "the result of false_fun"
        )

    second = stage("cond", like_first, tree, arguments)
    dtypes = _common_dtypes(first, second)
    inputs += [*first.captured, *second.captured]
    parameters = [parameter(x.spec) for x in inputs]
    shared, end = (
        len(inputs) - len(first.captured) - len(second.captured),
        len(first.graph.parameters),
    )
    one, other = (
        Graph(parameters, [*map(cast, outputs, dtypes)])
        for outputs in (
            first.graph(*parameters[:end]),
            second.graph(*parameters[:shared], *parameters[end:]),
        )
    )
    results = branching.cond(cast(predicate, BOOL), inputs, (one, other))
    kinds = [b if a is Kind.WEAK else a for a, b in zip(first.kinds, second.kinds)]
    return first.rebuild(deliver(results, to, kinds))


class _LoopState:
    """The state of a loop, whose Python numbers take the types that the body gives them."""

    def __init__(self, name: str, init: Any, other_arguments: Sequence[Any]) -> None:
        leaves, self.tree = trees.flatten(init)
        _require_numbers(leaves, self.tree, "init")
        for leaf in (*leaves, *other_arguments):
            refuse_foreign(leaf, name)
        self.name = name
        self.to = destination([*leaves, *other_arguments])
        self.nodes = to_nodes(leaves, self.to)
        self.kinds = [kind_of(leaf) for leaf in leaves]

    def placeholders(self) -> list[Placeholder]:
        return [Placeholder(node.spec, kind) for node, kind in zip(self.nodes, self.kinds)]

    def flatten_next(self, state: Any) -> list[Any]:
        leaves = trees.flatten_like(self.tree, state, f"the carry that {self.name}'s body returns")
        _require_numbers(leaves, self.tree, "the returned carry")
        return leaves

    def settle(
        self, step: Callable[..., Any], arguments: trees.Tree, rows: Sequence[Placeholder]
    ) -> Staged:
        """Trace `step`, whose first results are the next carry, until the types stay the same."""
        while True:
            staged = stage(self.name, step, arguments, [*self.placeholders(), *rows])
            # Beside Python's own types alone, a weak number acts like a strong one.
            dtypes = {x.dtype for x in (*staged.graph.parameters, *staged.graph.nodes)}
            weakness_shows = any(dtype != as_dtype(type(dtype.type().item())) for dtype in dtypes)
            stale = False
            for i, (old, new) in enumerate(zip(self.nodes, staged.graph.outputs)):
                if self.kinds[i] is Kind.WEAK and _takes(old.dtype, new.dtype):
                    is_strong = staged.kinds[i] is not Kind.WEAK
                    stale |= old.dtype != new.dtype or (is_strong and weakness_shows)
                    self.nodes[i] = _converted(old, new.dtype)
                    self.kinds[i] = Kind.SCALAR if is_strong else Kind.WEAK
            if not stale:
                return staged

    def install(
        self, body: Body, staged: Staged, rows: Sequence[Node]
    ) -> tuple[list[Node], list[Node]]:
        """Make `staged` the step of `body`. Return the carries, and the step's other results."""
        carries = [body.carry(node) for node in self.nodes]
        outputs = staged.graph(*carries, *rows, *map(body.constant, staged.captured))
        for i, (old, path) in enumerate(zip(carries, trees.paths(self.tree, "carry"))):
            if staged.kinds[i] is Kind.WEAK and _takes(outputs[i].dtype, old.dtype):
                outputs[i] = _converted(outputs[i], old.dtype)
            if outputs[i].spec != old.spec:
                raise TypeError(
                    f"the body of {self.name} changes {path} from {_describe(old)} to "
                    f"{_describe(outputs[i])}, but a carry must keep its shape and dtype: give "
                    "init those that the body returns, or convert the result"
                )
        return carries, body.advance(carries, outputs)

    def deliver(self, results: Sequence[Node]) -> list[Any]:
        kinds = self.kinds + [Kind.ARRAY] * (len(results) - len(self.kinds))
        return deliver(results, self.to, kinds)


def _takes(weak: DType, other: DType) -> bool:
    """Return whether a Python number, held as `weak`, takes the dtype `other` when they meet."""
    return bool(np.result_type(weak.type().item(), other) == other)


def _converted(weak: Node, dtype: DType) -> Node:
    """Cast a Python number, which raises as in NumPy if it is an integer that does not fit."""
    if weak.op is CONSTANT:
        return constant(weak.params["value"].item(), dtype)
    return cast(weak, dtype)


def _describe(node: Node) -> str:
    return f"{node.dtype} with shape {node.shape}"


def _require_numbers(leaves: Sequence[Any], tree: trees.Tree, root: str) -> None:
    for position, leaf in enumerate(leaves):
        if not is_numeric(leaf):
            path = trees.paths(tree, root)[position]
            raise TypeError(f"{path} must be an array or a number, not {type(leaf).__name__}")


def _number_of_steps(sequences: Sequence[Node], tree: trees.Tree, length: int | None) -> int:
    lengths = {} if length is None else {"length": operator.index(length)}
    for sequence, path in zip(sequences, trees.paths(tree, "xs")):
        if not sequence.shape:
            raise ValueError(
                f"{path} has no axis to scan over. A list is a nest of separate sequences: to scan "
                "over its items, convert it with asarray"
            )
        lengths[f"len({path})"] = sequence.shape[0]
    if not lengths:
        raise ValueError("scan needs an array in xs, or length=, to know the number of steps")
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} is {value}" for name, value in lengths.items())
        raise ValueError(f"scan needs one number of steps, but {listed}")
    (steps,) = set(lengths.values())
    if not 0 <= steps < 2**63:
        raise ValueError(f"length must be from 0 to 2**63 - 1, not {steps}")
    return steps


def _common_dtypes(first: Staged, second: Staged) -> list[DType]:
    """Return the dtype of each result of two branches, or refuse them if they disagree."""
    paths = trees.paths(first.tree, "result")
    for position in first.passed | second.passed:
        if first.passed.get(position, first) != second.passed.get(position, second):
            raise TypeError(
                f"the branches of cond disagree on {paths[position]}: only arrays and numbers "
                "may depend on the predicate"
            )
    dtypes = []
    for i, path in enumerate(p for position, p in enumerate(paths) if position not in first.passed):
        a, b = first.graph.outputs[i], second.graph.outputs[i]
        gives_way = first.kinds[i] is Kind.WEAK and _takes(a.dtype, b.dtype)
        holds = a.dtype == b.dtype or (second.kinds[i] is Kind.WEAK and _takes(b.dtype, a.dtype))
        if a.shape != b.shape or not (gives_way or holds):
            raise TypeError(
                f"the branches of cond must return the same shapes and dtypes, but {path} is "
                f"{_describe(a)} from true_fun and {_describe(b)} from false_fun"
            )
        dtypes.append(b.dtype if gives_way else a.dtype)
    return dtypes

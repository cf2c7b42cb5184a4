"""What all transforms share: from arguments to nodes, from a function to a graph, and back.

A typical transform:

    leaves, tree = trees.flatten(args)
    nodes = to_nodes(leaves)
    staged = stage("name", function, tree, [Placeholder(node.spec) for node in nodes])
    outputs = staged.graph(*nodes, *staged.captured)
    return staged.rebuild(deliver(outputs, destination(leaves)))
"""

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from lazyarr.api.arrays import captures, operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.api.dask import dask_arrays
from lazyarr.capture.source.ownership import FROZEN_PACKAGES
from lazyarr.dask.source import is_dask_array
from lazyarr.functional import trees
from lazyarr.functional.trees import Tree
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import Graph, parameter, tracing
from lazyarr.ir.node import Node, Spec
from lazyarr.ir.trace import NeedsValue, recording
from lazyarr.lazy.evaluate import evaluate
from lazyarr.ops.sources import buffer, close_over


def is_array(leaf: Any) -> bool:
    """Return whether `leaf` is an array of any library, or a NumPy number."""
    if isinstance(leaf, np.generic):
        return leaf.dtype.kind in "biufc"
    if isinstance(leaf, Array | np.ndarray):
        return True
    return not isinstance(leaf, type) and bool(is_array_api_obj(leaf))


def is_numeric(leaf: Any) -> bool:
    """Return whether `leaf` is an array or a Python number."""
    return isinstance(leaf, operands.NUMBERS) or is_array(leaf)


def kind_of(leaf: Any) -> Kind:
    """Return the kind of array that stands for a numeric leaf."""
    if isinstance(leaf, Array):
        return leaf._kind
    if isinstance(leaf, np.generic):
        return Kind.SCALAR
    return Kind.WEAK if isinstance(leaf, operands.NUMBERS) else Kind.ARRAY


class Destination(enum.Enum):
    """The type of a transformed function's results."""

    NUMPY = enum.auto()
    LAZY = enum.auto()
    DASK = enum.auto()


def destination(leaves: Iterable[Any]) -> Destination:
    """Return the type of results that a call gives, from the leaves of all its arguments."""
    if recording.trace is not None:
        return Destination.LAZY
    samples = {type(leaf): leaf for leaf in leaves}.values()
    if any(map(is_dask_array, samples)):
        return Destination.DASK
    if any(isinstance(leaf, Array) for leaf in samples):
        return Destination.LAZY
    return Destination.NUMPY


def to_nodes(leaves: Sequence[Any], to: Destination | None = None) -> list[Node]:
    """Return the values of numeric leaves, for a call whose results go `to` that destination.

    NumPy's memory is borrowed if the results are evaluated at once. Otherwise it is an operand
    like any other, and so is snapshotted.
    """
    at_once = (to or destination(leaves)) is Destination.NUMPY
    nodes = []
    for leaf in leaves:
        if not is_numeric(leaf):
            raise TypeError(f"expected an array or a number, not {type(leaf).__name__}")
        if at_once and kind_of(leaf) is Kind.ARRAY and not isinstance(leaf, Array):
            nodes.append(buffer(operands.to_numpy(leaf), borrowed=True))
        else:
            nodes.append(operands.as_node(leaf))
    return nodes


def deliver(
    nodes: Sequence[Node], to: Destination, kinds: Sequence[Kind] | None = None
) -> list[Any]:
    """Return result nodes as arrays that alias nothing.

    `kinds` says what stands for each one without axes. By default those are scalars.
    """
    if kinds is None:
        kinds = [Kind.ARRAY if node.shape else Kind.SCALAR for node in nodes]
    if to is Destination.NUMPY:
        roots = list(dict.fromkeys(nodes))
        values = dict(zip(roots, evaluate(roots))) if roots else {}
        unused = dict(values)
        found = [unused.pop(node) if node in unused else values[node].copy() for node in nodes]
        return [_as_kind(value, kind) for value, kind in zip(found, kinds, strict=True)]
    arrays = [
        wrap(operands.snapshot(node), Kind.ARRAY if node.shape else kind)
        for node, kind in zip(nodes, kinds, strict=True)
    ]
    return dask_arrays(arrays) if to is Destination.DASK else arrays


def _as_kind(value: NDArray, kind: Kind) -> Any:
    if value.ndim or kind is Kind.ARRAY:
        return value
    return value.item() if kind is Kind.WEAK else value[()]


@dataclass(frozen=True)
class Placeholder:
    """An argument that the function gets as a traced array."""

    spec: Spec
    kind: Kind = Kind.ARRAY
    stand_in: Callable[[], Node] | None = None
    """Gives its value, if the function may look at that, as `if x > 0` does."""


@dataclass(frozen=True)
class Staged:
    """A traced function."""

    graph: Graph
    """From the placeholders and then `captured`, to the numeric results."""
    captured: list[Node]
    tree: Tree
    """The containers of the result."""
    kinds: list[Kind]
    """One for each result that the graph computes."""
    passed: dict[int, Any]
    """The other leaves of the result, by position."""

    def rebuild(self, values: Iterable[Any]) -> Any:
        """Return the function's result, from a value for each of `kinds`."""
        given, passed = iter(values), self.passed
        leaves = [passed[i] if i in passed else next(given) for i in range(self.tree.num_leaves)]
        return trees.unflatten(self.tree, leaves)


def stage(
    name: str,
    function: Callable[..., Any],
    tree: Tree,
    leaves: Sequence[Any],
    *,
    computes: Callable[[Any], bool] = is_numeric,
) -> Staged:
    """Trace `function(*unflatten(tree, leaves))` for the transform called `name`.

    Each `Placeholder` or `Spec` among the leaves becomes a parameter, and other leaves are passed
    as they are. The graph `computes` some leaves of the result, and the rest pass through.
    Writes to arguments stay inside the function.
    """
    with captures.capturing(borrow=False), tracing(name) as trace:
        arguments, parameters = list(leaves), []
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, Spec):
                leaf = Placeholder(leaf)
            if isinstance(leaf, Placeholder):
                node = parameter(leaf.spec, trace)
                if leaf.stand_in is not None:
                    trace.stand_ins[node] = leaf.stand_in
                arguments[position] = wrap(node, leaf.kind)
                parameters.append(node)
        results, result_tree = trees.flatten(_call(function, trees.unflatten(tree, arguments)))

        passed = {i: x for i, x in enumerate(results) if not computes(x)}
        computed = [x for i, x in enumerate(results) if i not in passed]
        outputs = list(map(operands.as_node, computed))
        graph, captured = close_over(trace, parameters, outputs)
    kinds = [kind_of(x) for x in computed]
    return Staged(graph, captured, result_tree, kinds, passed)


_IMPORT_ADVICE = (
    ". If this line writes to an array that NumPy made, or indexes one, change the import to "
    "`import lazyarr as np`"
)


def _call(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Call `function`. If NumPy asks for a traced value there, undo its rewording of the error."""
    trace, refusals = recording.trace, list[NeedsValue]()
    assert trace is not None
    trace.refusals = refusals
    try:
        result = function(*arguments)
        for caught in filter(_was_caught_by_the_user, refusals):
            raise caught  # Python would not have raised it, so the handler has taken a wrong path
        return result
    except ValueError as error:
        refusal = next((e for e in (error, error.__cause__) if isinstance(e, NeedsValue)), None)
        is_branch = refusal is error and refusal.action == "bool()"
        if refusal is not None and refusal.action and not is_branch:
            error.args = (str(refusal).removesuffix(_IMPORT_ADVICE) + _IMPORT_ADVICE,)
            error.__cause__ = None
        raise
    finally:
        trace.refusals = None


def _was_caught_by_the_user(error: NeedsValue) -> bool:
    catcher = error.__traceback__.tb_frame.f_globals if error.__traceback__ else globals()
    return str(catcher.get("__name__")).partition(".")[0] not in FROZEN_PACKAGES

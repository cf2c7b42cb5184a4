"""Tracing one call of a user's function, with only some of its arguments as parameters."""

import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Kind, wrap
from lazyarr.api.arrays.foreign import is_foreign, refuse_foreign
from lazyarr.capture.entry import evaluated
from lazyarr.functional import trees
from lazyarr.functional.tracing import (
    Destination,
    Placeholder,
    Staged,
    deliver,
    destination,
    is_array,
    is_numeric,
    kind_of,
    stage,
    to_nodes,
)
from lazyarr.functional.trees import Tree
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Trace, recording


class Transformed:
    """What a transform returns. It pickles as the call that made it."""

    def __init__(
        self, function: Callable[..., Any], transform: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> None:
        functools.update_wrapper(self, args[0], updated=())
        self._function = function
        self._remake = functools.partial(transform, *args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: Any = sys.modules.get(getattr(self, "__module__", ""))
        name: str = getattr(self, "__qualname__", "")
        for part in name.split("."):
            found = getattr(found, part, None)
        # As a decorator, it has taken the name by which pickle would look for the function.
        return name if found is self else (self._remake, ())

    def __repr__(self) -> str:
        return f"<{self._remake.func.__name__} of {self._remake.args[0]!r}>"


def require_callable(name: str, function: Any) -> None:
    if not callable(function):
        raise TypeError(f"{name} takes a function, not {type(function).__name__}")


def is_data(leaf: Any) -> bool:
    """Return whether `leaf` is an array that has a lazyarr counterpart, and is no scalar."""
    numeric = is_array(leaf) and getattr(leaf.dtype, "kind", "f") in "biufc"
    return numeric and kind_of(leaf) is Kind.ARRAY


def as_fixed(argument: Any, to: Destination) -> Any:
    """Return an argument that is not transformed, with lazyarr arrays of its own in it."""
    leaves, tree = trees.flatten(argument)
    plain = [is_data(leaf) and not is_foreign(type(leaf)) for leaf in leaves]
    if not any(plain):
        return argument
    arrays = [wrap(to_nodes([x], to)[0]) if is_plain else x for x, is_plain in zip(leaves, plain)]
    return trees.unflatten(tree, arrays)


def stage_on(
    name: str,
    function: Callable[..., Any],
    tree: Tree,
    nodes: Sequence[Node],
    kinds: Iterable[Kind],
    *,
    known: int | None = None,
) -> Staged:
    """Trace `function` for the values `nodes`. It may branch on them, unless they are abstract.

    Only the first `known` nodes stand for values, and the others for their shapes and dtypes.
    """
    eager = known != 0 and (recording.trace is None or recording.trace.eager)

    def traced(*arguments: Any) -> Any:
        assert recording.trace is not None
        recording.trace.eager = eager
        return function(*arguments)

    def placeholder(index: int, node: Node, kind: Kind) -> Placeholder:
        has_value = eager and (known is None or index < known)
        return Placeholder(node.spec, kind, (lambda: node) if has_value else None)

    leaves = list(map(placeholder, itertools.count(), nodes, kinds))
    return stage(name, traced, tree, leaves, computes=is_array)


def as_arrays(name: str, result: Any) -> Any:
    """Return a function's result with arrays in place of its Python numbers."""
    leaves, tree = trees.flatten(result)
    for leaf in leaves:
        if not is_numeric(leaf):
            raise TypeError(
                f"the function under {name} must return arrays, not {type(leaf).__name__}"
            )
    return trees.unflatten(tree, [x if is_array(x) else wrap(to_nodes([x])[0]) for x in leaves])


@dataclass(frozen=True)
class TracedCall:
    """A function traced for differentiation. Its result is the pair of its value and `aux`."""

    staged: Staged
    primals: list[Node]
    """The leaves of the differentiated arguments."""
    tree: Tree
    """The tuple of those arguments."""
    to: Destination

    @property
    def graph(self) -> Graph:
        return self.staged.graph

    @property
    def inputs(self) -> list[Node]:
        return [*self.primals, *self.staged.captured]

    @property
    def active(self) -> list[bool]:
        return [True] * len(self.primals) + [False] * len(self.staged.captured)

    @property
    def value_tree(self) -> Tree:
        return self.staged.tree.child(0)

    @property
    def values(self) -> Sequence[Node]:
        """The leaves of the value, for their shapes and dtypes."""
        return self.staged.graph.outputs[: self.value_tree.num_leaves]

    def finish(
        self, outputs: Sequence[Node], derived: Sequence[Node]
    ) -> tuple[Any, Any, list[Any]]:
        """Return the value, `aux` and the `derived` arrays, evaluated together if at all."""
        arrays = deliver([*outputs, *derived], self.to)
        value, aux = self.staged.rebuild(arrays[: len(outputs)])
        return value, aux, arrays[len(outputs) :]

    def finish_without_value(
        self, outputs: Sequence[Node], derived: Sequence[Node]
    ) -> tuple[Any, list[Any]]:
        """Return `aux` and the `derived` arrays. The value is not evaluated for its own sake."""
        count = len(self.values)
        arrays = deliver([*derived, *outputs[count:]], self.to)
        _, aux = self.staged.rebuild([*[None] * count, *arrays[len(derived) :]])
        return aux, arrays[: len(derived)]


def trace_call(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
    *,
    has_aux: bool,
    others: Any = (),
    keep: bool = False,
) -> TracedCall:
    """Trace `function` in the arguments at `positions`.

    `others` counts towards the type of the results. With `keep`, NumPy's memory is snapshotted,
    so that the nodes stay right after the call.
    """
    given = trees.flatten((args, kwargs, others))[0]
    to = destination(given)
    reading = Destination.LAZY if keep else to
    leaves, tree = trees.flatten(tuple(args[i] for i in positions))
    for leaf in (*leaves, *trees.flatten(others)[0]):
        refuse_foreign(leaf, name)
    nodes = [to_nodes([leaf], reading)[0] if is_numeric(leaf) else None for leaf in leaves]
    for index, (leaf, node) in enumerate(zip(leaves, nodes)):
        if node is None or node.dtype.kind not in "fc":
            labels = (
                trees.paths(part, f"argument {i}") for i, part in zip(positions, tree.children())
            )
            label = [path for paths in labels for path in paths][index]
            raise TypeError(
                f"{name} needs floating-point or complex inputs, but {label} is "
                f"{node.dtype if node else type(leaf).__name__}: convert it to a float, or do not "
                "differentiate with respect to it"
            )

    traces: list[Trace] = []

    def partial(*chosen: Any) -> tuple[Any, Any]:
        assert recording.trace is not None
        traces.append(recording.trace)
        recording.trace.skips_effects = True
        given = dict(zip(positions, chosen))
        arguments = [given[i] if i in given else as_fixed(x, reading) for i, x in enumerate(args)]
        result = evaluated(function)(*arguments, **as_fixed(kwargs, reading))
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"with has_aux=True, the function under {name} must return a pair")
        value, aux = result if has_aux else (result, None)
        return as_arrays(name, value), aux

    primals = list(filter(None, nodes))
    staged = stage_on(name, partial, tree, primals, map(kind_of, leaves))
    has_effects = any(trace.has_skipped for trace in traces)
    if (keep or has_effects) and recording.trace is None:
        primals = list(map(operands.snapshot, primals))
        staged.captured[:] = map(operands.snapshot, staged.captured)
    if has_effects:
        _run_for_effects(function, args, kwargs)
    return TracedCall(staged, primals, tree, to)


def _run_for_effects(function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> None:
    """Make the prints, draws and writes that tracing has left out, on copies of the arguments."""

    def copied(argument: Any) -> Any:
        leaves, tree = trees.flatten(argument)
        if not any(map(is_data, leaves)):
            return argument
        return trees.unflatten(tree, [x.copy() if is_data(x) else x for x in leaves])

    evaluated(function)(*map(copied, args), **{name: copied(x) for name, x in kwargs.items()})

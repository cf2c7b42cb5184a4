"""`vmap`: a function of one example, applied to a whole batch at once."""

import operator
from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from lazyarr import transforms
from lazyarr.api.arrays.array import Kind
from lazyarr.api.arrays.foreign import refuse_foreign
from lazyarr.api.arrays.operands import as_shape
from lazyarr.functional import trees
from lazyarr.functional.frozen_draws import repeated
from lazyarr.functional.traced_calls import Transformed, as_fixed, require_callable
from lazyarr.functional.tracing import Placeholder, deliver, destination, stage, to_nodes
from lazyarr.functional.trees import Tree
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.movement import broadcast, move_axis


def _axis_of_each_leaf(what: str, axes: Any, tree: Tree) -> list[int | None]:
    """Spread `axes`, whose containers are the outer ones of `tree`, over its leaves."""
    given, outer = trees.flatten_with_none(axes)
    if not all(axis is None or hasattr(axis, "__index__") for axis in given):
        raise TypeError(f"vmap's {what} may hold only integers and None, not {axes!r}")
    try:
        groups = outer.flatten_up_to(trees.unflatten(tree, range(tree.num_leaves)))
    except ValueError:
        raise ValueError(
            f"vmap's {what} is {axes!r}, which does not fit values nested as {trees.describe(tree)}"
        ) from None
    found = {i: axis for axis, group in zip(given, groups) for i in trees.flatten(group)[0]}
    return [None if found[i] is None else operator.index(found[i]) for i in range(len(found))]


def _batch_size(sizes: dict[str, int]) -> int:
    if not sizes:
        raise ValueError("vmap needs an argument to map over, or axis_size")
    examples = {size: label for label, size in reversed(sizes.items())}
    if len(examples) > 1:
        listed = ", ".join(f"{label} has {size}" for size, label in reversed(examples.items()))
        raise ValueError(f"vmap got inconsistent sizes for the mapped axes: {listed}")
    return next(iter(examples))


def _placed(result: Node, is_batched: bool, axis: int | None, size: int) -> Node:
    if axis is None:
        if is_batched:
            raise ValueError("vmap's out_axes is None for a result that depends on a mapped input")
        return result
    result = result if is_batched else broadcast(result, (size, *result.shape))
    return move_axis(result, 0, normalize_axis_index(axis, result.ndim, "vmap's out_axes"))


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Return a function that applies `fun` to each slice along an axis, without a loop.

    Args:
        fun: Takes arrays, or nests of them.
        in_axes: The axis to map over, or None for an argument that all slices share. A tuple
            has an entry for each positional argument, which may be nested as that argument is.
            Keyword arguments are mapped over axis 0.
        out_axes: Where the mapped axis goes in the results, in the same form.
        axis_size: The length of the mapped axis, if no argument shows it.
    """
    require_callable("vmap", fun)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = trees.flatten((args, kwargs))
        positional, keywords = tree.children()
        axes = _axis_of_each_leaf("in_axes", in_axes, positional) + [0] * keywords.num_leaves
        labels = trees.paths(positional, "args") + trees.paths(keywords, "kwargs")
        to = destination(leaves)
        nodes, sizes = [], {} if axis_size is None else {"axis_size": as_shape(axis_size)[0]}
        for index, (axis, label) in enumerate(zip(axes, labels)):
            if axis is not None:
                refuse_foreign(leaves[index], "vmap")
                (node,) = to_nodes([leaves[index]], to)
                axis = normalize_axis_index(axis, node.ndim, f"vmap's in_axes for {label}")
                nodes.append(node := move_axis(node, axis, 0))
                sizes[label] = node.shape[0]
                kind = Kind.ARRAY if node.ndim > 1 else Kind.SCALAR
                leaves[index] = Placeholder(Spec(node.shape[1:], node.dtype), kind)
        size = _batch_size(sizes)

        def call(args: Any, kwargs: Any) -> Any:
            return repeated("vmap", fun)(*(as_fixed(x, to) for x in args), **kwargs)

        staged = stage("vmap", call, tree, leaves)
        batched = [True] * len(nodes) + [False] * len(staged.captured)
        results, flags = transforms.batch(staged.graph, [*nodes, *staged.captured], batched)
        places = _axis_of_each_leaf("out_axes", out_axes, staged.tree)
        places = [axis for index, axis in enumerate(places) if index not in staged.passed]
        placed = [_placed(*each, size) for each in zip(results, flags, places)]
        return staged.rebuild(deliver(placed, to))

    return Transformed(mapped, vmap, fun, in_axes, out_axes, axis_size=axis_size)

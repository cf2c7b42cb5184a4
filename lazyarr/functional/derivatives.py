"""Gradients, and products with the Jacobian from either side."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr import transforms
from lazyarr.api.arrays.operands import as_integers
from lazyarr.functional import trees
from lazyarr.functional.traced_calls import TracedCall, Transformed, require_callable, trace_call
from lazyarr.functional.tracing import Destination, deliver, destination, to_nodes
from lazyarr.functional.trees import Tree
from lazyarr.ir.node import Node
from lazyarr.lazy.evaluate import materialise
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import viewed
from lazyarr.ops.sources import constant, or_zeros
from lazyarr.transforms.forward import is_differentiable
from lazyarr.transforms.masking import Zeros
from lazyarr.transforms.reverse import pull_back

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def positions_of(name: str, argnums: Argnums, count: int) -> list[int]:
    """Return `argnums` as distinct positions among `count` arguments."""
    numbers = as_integers(argnums)
    if not all(-count <= number < count for number in numbers):
        raise TypeError(
            f"{name} has argnums={argnums}, but was called with {count} positional arguments"
        )
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{name} has argnums={argnums}, which names an argument twice")
    return positions


def like_arguments(call: TracedCall, argnums: Argnums, leaves: Sequence[Any]) -> Any:
    """Return `leaves` nested as the differentiated argument, or as the tuple of them."""
    nested = trees.unflatten(call.tree, leaves)
    return nested if np.ndim(argnums) else nested[0]


def check_complex(
    name: str, call: TracedCall, holomorphic: bool, *, real_inputs_suffice: bool
) -> None:
    """Refuse dtypes for which one number cannot describe the derivative of another."""
    inputs, outputs = ({x.dtype.kind for x in side} for side in (call.primals, call.values))
    for value in call.values:
        if not is_differentiable(value):
            raise TypeError(f"{name} needs a floating-point result, not {value.dtype}")
    if holomorphic and "f" in inputs | outputs:
        raise TypeError(f"{name} with holomorphic=True needs complex inputs and results")
    if not holomorphic and "c" in outputs and ("c" in inputs or not real_inputs_suffice):
        raise TypeError(
            f"{name} needs a real result: pass holomorphic=True for a complex-differentiable "
            "function, or use jvp or vjp"
        )


def _gradient(
    name: str,
    fun: Function,
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    args: Any,
    kwargs: Any,
) -> tuple[TracedCall, Sequence[Node], list[Node]]:
    positions = positions_of(name, argnums, len(args))
    call = trace_call(name, fun, args, kwargs, positions, has_aux=has_aux)
    if not call.value_tree.is_leaf():
        raise TypeError(
            f"{name} needs a scalar result, not {trees.describe(call.value_tree)}: to return "
            "more beside it, pass has_aux=True"
        )
    (value,) = call.values
    if value.shape:
        raise TypeError(
            f"{name} needs a scalar result, not one of shape {value.shape}: sum it, or use jacobian"
        )
    check_complex(name, call, holomorphic, real_inputs_suffice=False)
    outputs, backwards = transforms.vjp(call.graph, call.inputs, call.active, 1)
    found = backwards([constant(1, value.dtype), *[None] * (len(outputs) - 1)], Zeros.INCIDENTAL)
    return call, outputs, list(map(or_zeros, found, call.primals))


def grad(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """Return a function that gives the gradient of the scalar function `fun`.

    Args:
        fun: Takes arrays, numbers or nests of them.
        argnums: The position of the argument to differentiate, or a tuple of positions, which
            gives a tuple of gradients. Each gradient is nested as its argument is.
        has_aux: `fun` returns `(value, aux)`, and the new function `(gradient, aux)`.
        holomorphic: `fun` is complex-differentiable, so it may have a complex result.
    """
    require_callable("grad", fun)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        call, outputs, found = _gradient("grad", fun, argnums, has_aux, holomorphic, args, kwargs)
        aux, arrays = call.finish_without_value(outputs, found)
        result = like_arguments(call, argnums, arrays)
        return (result, aux) if has_aux else result

    return Transformed(gradient, grad, fun, argnums, has_aux, holomorphic)


def value_and_grad(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """As `grad`, but the function gives `(value, gradient)`, or `((value, aux), gradient)`."""
    name = "value_and_grad"
    require_callable(name, fun)

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call, outputs, found = _gradient(name, fun, argnums, has_aux, holomorphic, args, kwargs)
        value, aux, arrays = call.finish(outputs, found)
        return (value, aux) if has_aux else value, like_arguments(call, argnums, arrays)

    return Transformed(both, value_and_grad, fun, argnums, has_aux, holomorphic)


def tangent_nodes(
    what: str, given: Any, tree: Tree, primals: Sequence[Node], to: Destination
) -> list[Node | None]:
    """Return the leaves of `given`, which must be nested and shaped as `primals` are."""
    tangents: list[Node | None] = []
    for index, (leaf, primal) in enumerate(zip(trees.flatten_like(tree, given, what), primals)):
        if not is_differentiable(primal):
            tangents.append(None)
            continue
        (node,) = to_nodes([leaf], to)
        if node.shape != primal.shape:
            label = trees.paths(tree, what)[index]
            raise ValueError(f"{label} must have shape {primal.shape}, not {node.shape}")
        if not np.can_cast(node.dtype, primal.dtype, "same_kind"):
            raise TypeError(f"{trees.paths(tree, what)[index]} must be real, not {node.dtype}")
        tangents.append(cast(node, primal.dtype))
    return tangents


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `fun(*primals)` and its derivative in the direction `tangents`, in forward mode.

    With `has_aux`, `fun` returns `(value, aux)`, and `aux` is a third result.
    """
    require_callable("jvp", fun)
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp takes a tuple of primals and a tuple of tangents: jvp(f, (x,), (t,))")
    positions = range(len(primals))
    call = trace_call("jvp", fun, primals, {}, positions, has_aux=has_aux, others=tangents)
    given = tangent_nodes("tangents", tuple(tangents), call.tree, call.primals, call.to)
    given += [None] * len(call.staged.captured)
    outputs, found = transforms.jvp(call.graph, call.inputs, given, len(call.values))
    value, aux, arrays = call.finish(outputs, list(map(or_zeros, found, call.values)))
    tangent = trees.unflatten(call.value_tree, arrays)
    return (value, tangent, aux) if has_aux else (value, tangent)


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fun(*primals)`, and a function from its cotangent to a tuple of theirs.

    With `has_aux`, `fun` returns `(value, aux)`, and `aux` is a third result.
    """
    require_callable("vjp", fun)
    call = trace_call("vjp", fun, primals, {}, range(len(primals)), has_aux=has_aux, keep=True)
    linearized = transforms.linearize(call.graph, call.inputs, call.active, len(call.values))
    outputs = linearized.outputs
    if call.to is Destination.NUMPY:  # the forward pass runs once, however many follow it back
        materialise([x for x in map(viewed, [*outputs, *linearized.residuals]) if x.inputs])
    value, aux, _ = call.finish(outputs, [])

    def backwards(cotangent: Any) -> Any:
        to = max(
            call.to, destination(trees.flatten(cotangent)[0]), key=operator.attrgetter("value")
        )
        given = tangent_nodes("cotangent", cotangent, call.value_tree, call.values, to)
        found = pull_back(linearized, call.active, given + [None] * (len(outputs) - len(given)))
        return trees.unflatten(call.tree, deliver(list(map(or_zeros, found, call.primals)), to))

    return (value, backwards, aux) if has_aux else (value, backwards)

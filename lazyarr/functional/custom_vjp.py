"""A function with a rule of its own for reverse mode."""

import functools
from collections.abc import Sequence
from typing import Any

from lazyarr.api.arrays.array import wrap
from lazyarr.capture.entry import evaluated
from lazyarr.control.graphs import spread
from lazyarr.control.pullback import PULLBACK
from lazyarr.functional import trees
from lazyarr.functional.custom_rules import CustomDerivative
from lazyarr.functional.derivatives import Function, tangent_nodes
from lazyarr.functional.traced_calls import require_callable
from lazyarr.functional.tracing import (
    Destination,
    Placeholder,
    is_array,
    kind_of,
    stage,
    to_nodes,
)
from lazyarr.ir.graph import build
from lazyarr.ir.node import Node
from lazyarr.ops.sources import full_like, or_zeros
from lazyarr.transforms.forward import is_differentiable


class custom_vjp(CustomDerivative):
    """A function whose derivative is given by a rule for reverse mode.

    Args:
        fun: The function. Its arguments are arrays, numbers or nests of them.
        nondiff_argnums: The positions of other arguments. `backward` gets these first.
    """

    _name, _setter = "custom_vjp", "defvjp"

    def defvjp(self, forward: Function, backward: Function) -> None:
        """Set the rule.

        Args:
            forward: Takes the function's arguments, and returns its value and any residuals.
            backward: Takes the residuals and the value's cotangent. Returns a tuple with a
                cotangent for each argument, or None for zero.
        """
        require_callable("defvjp", forward)
        require_callable("defvjp", backward)

        def rule(*arguments: Any) -> tuple[Any, Any]:
            *fixed, primals, tangents = arguments
            args = list(primals)
            for position, x in zip(self._fixed, fixed):
                args.insert(position, x)
            pair = evaluated(forward)(*args)
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise TypeError(
                    "a custom_vjp's forward must return a pair: the value and residuals"
                )
            value, residuals = pair
            pull = functools.partial(evaluated(backward), *fixed)
            return value, _tangent(pull, residuals, value, tangents)

        self._rule = rule


def _tangent(backward: Function, residuals: Any, value: Any, tangents: Sequence[Any]) -> Any:
    """Return the tangent of `value`, as the linear function whose transpose is `backward`."""
    kept = trees.flatten(residuals)[0]
    values, value_tree = trees.flatten(value)
    outputs, moving = to_nodes(values), to_nodes(trees.flatten(tangents)[0])

    def pulled(residuals: Any, cotangent: Any) -> list[Any]:
        found = _cotangents(backward(residuals, cotangent), tangents)
        return [wrap(x) for x in found if is_differentiable(x)]

    known = to_nodes(list(filter(is_array, kept)))
    specs = (x.spec for x in known)
    leaves = [Placeholder(next(specs), kind_of(x)) if is_array(x) else x for x in kept]
    tree = trees.flatten((residuals, value))[1]
    staged = stage("custom_vjp", pulled, tree, [*leaves, *(x.spec for x in outputs)])

    def graph(*nodes: Node) -> list[Node]:
        count, flags = len(known) + len(staged.captured), list(map(is_differentiable, outputs))
        seeds = map(or_zeros, spread(nodes[count:], flags), outputs)
        return staged.graph(*nodes[: len(known)], *seeds, *nodes[len(known) : count])

    inputs = [*known, *staged.captured]
    transposed = build(graph, (x.spec for x in (*inputs, *filter(is_differentiable, outputs))))
    found = iter(PULLBACK.results(*inputs, *filter(is_differentiable, moving), backward=transposed))
    parts = [next(found) if is_differentiable(x) else full_like(x, 0) for x in outputs]
    return trees.unflatten(value_tree, map(wrap, parts))


def _cotangents(given: Any, arguments: Sequence[Any]) -> list[Node]:
    """Return what a backward function returned as a node for each leaf of `arguments`."""
    if not isinstance(given, tuple | list) or len(given) != len(arguments):
        raise TypeError(
            f"a custom_vjp's backward must return a tuple of {len(arguments)}: a cotangent for "
            "each argument, or None"
        )
    nodes: list[Node] = []
    for position, (cotangent, argument) in enumerate(zip(given, arguments)):
        leaves, tree = trees.flatten(argument)
        like, what = to_nodes(leaves), f"the cotangent of argument {position}"
        if cotangent is None:
            nodes += [full_like(x, 0) for x in like]
        else:
            nodes += map(
                or_zeros, tangent_nodes(what, cotangent, tree, like, Destination.LAZY), like
            )
    return nodes

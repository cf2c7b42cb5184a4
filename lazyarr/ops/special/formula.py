"""Scalar functions that are defined by a formula, and differentiated by a rule of their own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import FLOAT64, DType, NDArray
from lazyarr.ir.graph import Graph, build, toposort
from lazyarr.ir.interpret import interpret
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import TRANSCENDENTAL, Elementwise
from lazyarr.ops.sources import full_like, or_zeros
from lazyarr.ops.terms import Term, apply, on_terms, total

# NumPy evaluates a formula in blocks of this many elements, so that its steps stay in cache.
_BLOCK = 16384


def formula(
    name: str,
    value: Callable[..., Term],
    jvp: Callable[..., Term | None],
    cost: int = TRANSCENDENTAL,
    *,
    exact: bool = False,
) -> Elementwise:
    """Return a primitive that kernels compute as `value`. Both functions take terms."""
    return Elementwise(
        name=name,
        infer=lambda *inputs, **params: inputs[0].spec,
        numpy=on_arrays(value),
        expand=on_terms(value),
        jvp=on_terms(jvp),
        cost=cost,
        exact=exact,
    )


def on_arrays(value: Callable[..., Term]) -> Callable[..., NDArray]:
    """Turn a scalar function of terms into one of NumPy arrays, which share a shape and dtype."""
    expand = on_terms(value)

    @functools.lru_cache(maxsize=64, typed=True)
    def steps(dtype: DType, arity: int, **params: int | str) -> Graph:
        return build(lambda *inputs: [expand(*inputs, **params)], [Spec((), dtype)] * arity)

    def numpy(*arrays: NDArray, **params: Any) -> NDArray:
        graph = steps(arrays[0].dtype, len(arrays), **params)
        flat = [np.ravel(array) for array in arrays]
        result = np.empty(arrays[0].shape, arrays[0].dtype)
        for start in range(0, result.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            given = {leaf: array[block] for leaf, array in zip(graph.parameters, flat)}
            (result.reshape(-1)[block],) = interpret(graph.nodes, given, graph.outputs)
        return result

    return numpy


def by_slopes(*slopes: Callable[..., Term]) -> Callable[..., Term | None]:
    """Return the jvp rule of a function whose partial derivatives are `slope(out, *inputs)`.

    Inputs beyond the last slope are not differentiated.
    """

    def jvp(tangents: Sequence[Term | None], *values: Term, **params: Any) -> Term | None:
        terms = [t * slope(*values, **params) for t, slope in zip(tangents, slopes) if t]
        return total(*terms) if terms else None

    return jvp


def in_double(value: Callable[..., Term]) -> Callable[..., Term]:
    """Return `value`, computed in float64 and rounded to its operands' dtype."""
    return lambda *inputs, **params: value(*(x.astype(FLOAT64) for x in inputs), **params).astype(
        inputs[0].dtype
    )


def polynomial(coefficients: Sequence[Any], x: Term) -> Term:
    """Return a polynomial in `x`, given its constant term first."""
    result: Term = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def made_since(root: Node, serial: int) -> list[Node]:
    """Return `root` and the nodes beneath it that are newer than `serial`, inputs first."""
    return [x for x in toposort([root], stop=lambda x: x.serial <= serial) if x.serial > serial]


def slope_of(root: Node, slopes: dict[Node, Node], serial: int) -> Node | None:
    """Return the slope of a formula that was made since `serial`, given those of its leaves."""
    found: dict[Node, Node | None] = dict(slopes)
    for x in made_since(root, serial):
        given = [found.get(source) for source in x.inputs]
        if any(given) and x.dtype.kind == "f" and x.op.jvp:
            found[x] = x.op.jvp(given, x, *x.inputs, **x.params)
    return found.get(root)


def derivative(value: Callable[..., Term], inputs: Sequence[Term], orders: Sequence[int]) -> Term:
    """Return `value(*inputs)`, differentiated step by step, `orders[i]` times by input `i`."""

    def differentiate(*leaves: Node) -> list[Node]:
        result, newest = value(*map(Term, leaves)).node, leaves[-1].serial
        for leaf, order in zip(leaves, orders, strict=True):
            for _ in range(order):
                result = or_zeros(slope_of(result, {leaf: full_like(leaf, 1)}, newest), result)
        return [result]

    nodes = [x.node for x in inputs]
    return Term(build(differentiate, [x.spec for x in nodes])(*nodes)[0])


def family(name: str, value: Callable[..., Term], cost: int) -> Elementwise:
    """Return a primitive for a function and all its partial derivatives, computed in float64.

    `value` takes `orders`, which says how often to differentiate by each input.
    """

    def jvp(
        tangents: Sequence[Term | None],
        out: Term,
        *inputs: Term,
        orders: tuple[int, ...],
        **params: Any,
    ) -> Term:
        def slope(i: int) -> Term:
            return apply(
                op, *inputs, orders=(*orders[:i], orders[i] + 1, *orders[i + 1 :]), **params
            )

        return total(*(tangent and tangent * slope(i) for i, tangent in enumerate(tangents)))

    op = formula(name, in_double(value), jvp, cost)
    return op

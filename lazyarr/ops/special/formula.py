"""Scalar functions that are defined by a formula, and differentiated by a rule of their own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import FLOAT64, DType, NDArray
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import TRANSCENDENTAL, Elementwise
from lazyarr.ops.sources import CONSTANT
from lazyarr.ops.terms import Term, on_terms, total

# NumPy evaluates a formula in blocks of this many elements, so that its steps stay in cache.
_BLOCK = 4096


def formula(
    name: str,
    value: Callable[..., Term],
    jvp: Callable[..., Term],
    cost: int = TRANSCENDENTAL,
) -> Elementwise:
    """Return a primitive that kernels compute as `value`. Both functions take terms."""
    return Elementwise(
        name=name,
        infer=lambda *inputs, **params: inputs[0].spec,
        numpy=on_arrays(value),
        expand=on_terms(value),
        jvp=on_terms(jvp),
        cost=cost,
    )


def on_arrays(value: Callable[..., Term]) -> Callable[..., NDArray]:
    """Turn a scalar function of terms into one of NumPy arrays, which share a shape and dtype."""
    expand = on_terms(value)

    @functools.lru_cache(maxsize=64)
    def steps(dtype: DType, arity: int, **params: Any) -> Graph:
        return build(lambda *inputs: [expand(*inputs, **params)], [Spec((), dtype)] * arity)

    def numpy(*arrays: NDArray, **params: Any) -> NDArray:
        graph = steps(arrays[0].dtype, len(arrays), **params)
        flat = [np.ravel(array) for array in arrays]
        result = np.empty(arrays[0].shape, arrays[0].dtype)
        for start in range(0, result.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            result.reshape(-1)[block] = _evaluate(graph, [array[block] for array in flat])
        return result

    return numpy


def _evaluate(graph: Graph, arrays: list[NDArray]) -> Any:
    values: dict[Node, Any] = dict(zip(graph.parameters, arrays))
    for node in graph.nodes:
        if node.op is CONSTANT:
            values[node] = node.params["value"]
        else:
            values[node] = node.op.numpy(*map(values.get, node.inputs), **node.params)
    return values[graph.outputs[0]]


def by_slopes(*slopes: Callable[..., Term]) -> Callable[..., Term]:
    """Return the jvp rule of a function whose partial derivatives are `slope(out, *inputs)`."""

    def jvp(tangents: Sequence[Term | None], *values: Term, **params: Any) -> Term:
        return total(*(t and t * slope(*values, **params) for t, slope in zip(tangents, slopes)))

    return jvp


def in_double(value: Callable[..., Term]) -> Callable[..., Term]:
    """Return `value`, computed in float64 and rounded to its operands' dtype."""
    return lambda *inputs, **params: value(*(x.astype(FLOAT64) for x in inputs), **params).astype(
        inputs[0].dtype
    )


def polynomial(coefficients: Sequence[float], x: Term) -> Term:
    """Return a polynomial in `x`, given its constant term first."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result

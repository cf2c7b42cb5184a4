"""Scalar functions that are defined by a formula, and differentiated by a rule of their own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import FLOAT64, DType, NDArray
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.interpret import interpret
from lazyarr.ir.node import Spec
from lazyarr.ops.elementwise import TRANSCENDENTAL, Elementwise
from lazyarr.ops.terms import Term, on_terms, total

# NumPy evaluates a formula in blocks of this many elements, so that its steps stay in cache.
_BLOCK = 16384


def formula(
    name: str,
    value: Callable[..., Term],
    jvp: Callable[..., Term | None],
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


def polynomial(coefficients: Sequence[float], x: Term) -> Term:
    """Return a polynomial in `x`, given its constant term first."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result

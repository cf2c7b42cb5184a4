"""Scalar functions that are defined by a formula, and differentiated by a rule of their own."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import TRANSCENDENTAL, Elementwise
from lazyarr.ops.sources import CONSTANT
from lazyarr.ops.terms import Term, on_terms

# NumPy evaluates a formula in blocks of this many elements, so that its steps stay in cache.
_BLOCK = 4096


def formula(
    name: str,
    value: Callable[..., Term],
    jvp: Callable[..., Term],
    cost: int = TRANSCENDENTAL,
    **rules: Any,
) -> Elementwise:
    """Return a primitive that kernels compute as `value`. Both functions take terms."""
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

    return Elementwise(
        name=name,
        infer=lambda *inputs, **params: inputs[0].spec,
        numpy=numpy,
        expand=expand,
        jvp=on_terms(jvp),
        cost=cost,
        **rules,
    )


def _evaluate(graph: Graph, arrays: list[NDArray]) -> Any:
    values: dict[Node, Any] = dict(zip(graph.parameters, arrays))
    for node in graph.nodes:
        if node.op is CONSTANT:
            values[node] = node.params["value"]
        else:
            values[node] = node.op.numpy(*map(values.get, node.inputs), **node.params)
    return values[graph.outputs[0]]

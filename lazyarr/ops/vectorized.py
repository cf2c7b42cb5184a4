"""A user's own function that numba has compiled, as a primitive."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.native import Native
from lazyarr.ir.node import Node, Op
from lazyarr.ops.elementwise import TRANSCENDENTAL, Elementwise
from lazyarr.ops.movement import all_batched

USERS_LOOP = 1 << 16
"""The work that is assumed of a call of a function with loops."""

# `function` is compiled for the operands' dtypes, which may differ. It maps over NumPy arrays when
# called, and has the `dtype` of its result.
VECTORIZED = Elementwise(
    name="vectorized",
    infer=lambda *inputs, function: (inputs[0].shape, function.dtype),
    numpy=lambda *arrays, function: function(*arrays),
    fallible=True,
    runs_users_code=True,
    cost=8 * TRANSCENDENTAL,
    error=lambda *inputs, function: ValueError(
        f"the vectorized function {function} raised an error"
    ),
)

# The same for a function with loops. It runs between kernels, where signals can be served.
LONG_VECTORIZED: Op = Op(
    name="vectorized_with_loops",
    infer=VECTORIZED.infer,
    numpy=VECTORIZED.numpy,
    batch=lambda batched, *inputs, function: LONG_VECTORIZED(
        *all_batched(batched, inputs), function=function
    ),
    work=lambda *inputs, function: inputs[0].size * VECTORIZED.cost,
    exact=True,
    runs_users_code=True,
    mapped_axes=lambda node, position: range(node.ndim),
)


@dataclass(frozen=True)
class ArrayFunction:
    """A numba function that only reads its arrays, which are in C order, and gives a number."""

    name: str
    symbol: str
    dtype: DType
    call: Callable[..., Any] = field(compare=False)

    def __repr__(self) -> str:
        return self.name


@exact_equality
class NumbaCall(NamedTuple):
    symbol: str
    ranks: Shape


def _call_natively(*inputs: Node, function: ArrayFunction) -> Native:
    counter = itertools.count()
    loops = [tuple([next(counter) for _ in x.shape]) for x in inputs]
    code = NumbaCall(function.symbol, tuple([x.ndim for x in inputs]))
    copies = sum([(x.size + 16) * x.dtype.itemsize for x in inputs])
    return Native(code, (*loops, ()), 0, USERS_LOOP, scratch=copies)


OF_ARRAYS = Op(
    name="numba_function",
    infer=lambda *inputs, function: ((), function.dtype),
    numpy=lambda *arrays, function: np.array(
        function.call(*(np.array(x, order="C")[()] for x in arrays)), function.dtype
    ),
    native=_call_natively,
    fallible=True,
    runs_users_code=True,
    error=lambda *inputs, function: ValueError(f"the numba function {function} raised an error"),
)

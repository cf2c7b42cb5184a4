"""A user's own scalar function, as an elementwise primitive."""

from lazyarr.ir.node import Op
from lazyarr.ops.elementwise import TRANSCENDENTAL, Elementwise
from lazyarr.ops.movement import all_batched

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

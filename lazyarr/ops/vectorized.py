"""A user's own scalar function, as an elementwise primitive."""

from lazyarr.ops.elementwise import TRANSCENDENTAL, Elementwise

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

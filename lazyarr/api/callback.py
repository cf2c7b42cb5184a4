"""The way out of a graph, into any Python function."""

from collections.abc import Callable
from typing import Any

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.ir.dtypes import as_dtype
from lazyarr.ops.callback import CALLBACK, Callee
from lazyarr.ops.effects import REQUIRE


def callback(f: Callable[..., Any], /, *args: Any, shape: Any, dtype: Any) -> Array:
    """Record a call to `f`, which runs on NumPy arrays when the result is evaluated.

    `f` gets copies of `args`, and must return an array of `shape` whose dtype casts safely to
    `dtype`. It should be pure: equal calls may be merged, and unused ones are dropped. `vmap`
    calls it in a loop. To differentiate it, use `custom_jvp`.
    """
    if not callable(f):
        raise TypeError(f"callback needs a function first, not {type(f).__name__}")
    for value in args:
        if not operands.is_operand(value):
            raise TypeError(
                f"callback passes arrays and numbers, not {type(value).__name__}: bind other "
                "arguments with functools.partial"
            )
    numbers = tuple(
        value._is_python_number if isinstance(value, Array) else type(value) in operands.NUMBERS
        for value in args
    )
    callee = Callee(f, numbers, operands.as_shape(shape), as_dtype(dtype))
    return result(CALLBACK(*map(operands.as_node, args), callee=callee, batch=()))


def required(
    x: Array, condition: Array, message: str, error: type[Exception] = ValueError
) -> Array:
    """Return a copy of `x` whose evaluation raises unless all of `condition` is true."""
    return wrap(REQUIRE(x._node, condition._node, message=message, error=error), x._kind)

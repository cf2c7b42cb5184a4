"""Primitives that do more than give a value: checks that raise, and calls of C functions.

The graph is pure, so only data orders them. A *token* is a bool without axes that each effect
takes and gives back. It is always true.
"""

import ctypes
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import BOOL, DType, NDArray, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import MultiOp, Node, Op, Spec
from lazyarr.ops.elementwise import BITWISE_AND, BITWISE_OR, NOT_EQUAL, Elementwise, no_slope
from lazyarr.ops.movement import all_batched, broadcast
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant


def new_token() -> Node:
    return constant(True, BOOL)


def _check(condition: NDArray, x: NDArray, *, message: str, error: type[Exception]) -> NDArray:
    if not condition.all():
        raise error(message)
    return x


# What REQUIRE becomes in a kernel: its operands have one shape.
CHECK = Elementwise(
    name="check",
    infer=lambda condition, x, **_: x.spec,
    numpy=_check,
    jvp=lambda tangents, out, condition, x, **_: tangents[1],
    exact=True,
    fallible=True,
    error=lambda condition, x, *, message, error: error(message),
    safe_operands=lambda condition, x, **_: {0: True},
)


def _expand_require(x: Node, condition: Node, **params: Any) -> Node:
    if condition.shape != x.shape or x.size > 1:  # a reader of part of `x` must still raise
        condition = broadcast(reduce(condition, range(condition.ndim), BITWISE_AND), x.shape)
    return CHECK(condition, x, **params)


# `x`, but evaluating it raises `error(message)` unless all of `condition` is true.
REQUIRE: Op = Op(
    name="require",
    infer=lambda x, condition, **_: x.spec,
    numpy=lambda x, condition, **params: _check(condition, x, **params),
    jvp=lambda tangents, out, x, condition, **_: tangents[0],
    batch=lambda batched, *inputs, **params: REQUIRE(*all_batched(batched, inputs), **params),
    expand=_expand_require,
    fallible=True,
    safe_operands=lambda x, condition, **_: {1: True},
    mapped_axes=lambda call, position: () if position == 1 else range(call.ndim),
)

# The token, once the other operand has been evaluated.
KEEP = Elementwise(
    name="keep",
    infer=lambda value, token: token.spec,
    numpy=lambda value, token: token,
    jvp=no_slope,
    exact=True,
)


def keep(token: Node, value: Node) -> Node:
    """Return the next token, which keeps a `value` that can fail from being dropped as unused."""
    if value.shape:
        value = reduce(NOT_EQUAL(value, value), range(value.ndim), BITWISE_OR)
    return KEEP(value, token)


class _Interpreting(threading.local):
    on_commit: Callable[[int, Sequence[NDArray], list[bytes]], None] | None = None
    """Told of each commit that the interpreter passes: its number, state and marks."""


interpreting = _Interpreting()


def _commit(
    token: NDArray, passes: NDArray, *arrays: NDArray, number: int, marks: Shape, role: str
) -> list[NDArray]:
    if interpreting.on_commit is not None and not (role == "exit" and passes):
        count = len(arrays) - len(marks)
        marked = [ctypes.string_at(int(x), 8 * words) for x, words in zip(arrays[count:], marks)]
        interpreting.on_commit(number, arrays[:count], marked)
    return [token]


# A place from which Python can take over. It takes a token, a condition, the values of the
# program's state there, and the addresses of some more state, of `marks` words each. It gives the
# next token. Its `role` is "head" at the start of a loop's step, and otherwise "plain" or "exit".
# An exit applies only if its condition is false, and a check of that condition follows it.
COMMIT = MultiOp(
    name="commit",
    infer=lambda token, *state, **_: [token.spec],
    numpy=_commit,
    work=lambda *inputs, **_: 0,
    sequential=True,
    fallible=True,
    error=lambda *inputs, **_: RuntimeError("the function raises here"),
)


@exact_equality
class CFunction(NamedTuple):
    """A C function of real numbers that returns one. A pointer passes as a 64-bit integer."""

    name: str
    address: int
    result: DType
    fills: bool = False
    """Whether it returns nothing, and also takes a count and the address of that many results."""


@functools.cache
def _callable(function: CFunction, dtypes: tuple[DType, ...]) -> Callable[..., Any]:
    result, *types = map(np.ctypeslib.as_ctypes_type, (function.result, *dtypes))
    if function.fills:
        return ctypes.CFUNCTYPE(None, *types, ctypes.c_int64, ctypes.c_void_p)(function.address)
    return ctypes.CFUNCTYPE(result, *types)(function.address)


def _call(token: NDArray, *arrays: NDArray, function: CFunction, shape: Shape) -> Sequence[NDArray]:
    call, result = (
        _callable(function, tuple(x.dtype for x in arrays)),
        np.empty(shape, function.result),
    )
    if function.fills:
        call(*(x.item() for x in arrays), result.size, result.ctypes.data)
        return token, result
    operands = [np.broadcast_to(x, shape) for x in arrays]
    for index in np.ndindex(shape):
        result[index] = call(*(x[index].item() for x in operands))
    return token, result


# Takes a token and the arguments, each with `shape` or no axes. Calls `function` for each element
# of `shape` in C order, and gives the next token and the results. It has no derivative or batch.
FOREIGN = MultiOp(
    name="foreign",
    infer=lambda token, *arguments, function, shape: [token.spec, Spec(shape, function.result)],
    numpy=_call,
    work=lambda *inputs, function, shape: 8 * math.prod(shape),
    sequential=True,
    fallible=True,
)

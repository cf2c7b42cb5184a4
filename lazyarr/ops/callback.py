"""The primitive that runs a Python function of the user's between kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray, Shape
from lazyarr.ir.node import Node, Op
from lazyarr.ops.movement import all_batched


@dataclass(eq=False)
class Callee:
    """A user's function and what it promises. It equals only one that holds the same function."""

    function: Callable[..., Any]
    numbers: tuple[bool, ...]
    """Which arguments it takes as Python numbers."""
    shape: Shape
    dtype: DType

    def _key(self) -> tuple[Any, ...]:
        function = self.function
        # A bound method is a new object at each look-up.
        bound = isinstance(function, MethodType)
        parts = (function.__self__, function.__func__) if bound else (function,)  # type: ignore[attr-defined]
        return *map(id, parts), self.numbers, self.shape, self.dtype

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Callee) and self._key() == other._key()

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __call__(self, arrays: Sequence[NDArray]) -> NDArray:
        # Copies, since the function may change or keep them.
        arguments = [x.item() if number else x.copy() for x, number in zip(arrays, self.numbers)]
        returned = self.function(*arguments)
        value = np.asarray(returned)
        if not np.can_cast(value.dtype, self.dtype):
            what = type(returned).__name__ if value.dtype == object else f"dtype {value.dtype}"
            raise TypeError(
                f"the callback {self} returned {what}, but was declared with dtype {self.dtype}"
            )
        if value.shape != self.shape:
            raise ValueError(
                f"the callback {self} returned shape {value.shape}, but was declared with shape "
                f"{self.shape}"
            )
        return value


def _call_back(*arrays: NDArray, callee: Callee, batch: Shape) -> NDArray:
    result = np.empty(batch + callee.shape, callee.dtype)
    for index in np.ndindex(batch):
        result[index] = callee([x[(*index, ...)] for x in arrays])
    return result


def _batch_callback(batched: Sequence[bool], *inputs: Node, callee: Callee, batch: Shape) -> Node:
    stacked = all_batched(batched, inputs)
    return CALLBACK(*stacked, callee=callee, batch=(stacked[0].shape[0], *batch))


def _no_derivative(*_: Any, callee: Callee, batch: Shape) -> NoReturn:
    raise TypeError(
        f"cannot differentiate through the callback {callee}: give it a derivative with "
        "`custom_jvp`, or pass its arguments through `stop_gradient`"
    )


# Calls `callee` once for each position in the leading `batch` axes of all the inputs.
CALLBACK = Op(
    name="callback",
    infer=lambda *inputs, callee, batch: (batch + callee.shape, callee.dtype),
    numpy=_call_back,
    jvp=_no_derivative,
    batch=_batch_callback,
    fallible=True,
    runs_users_code=True,
    mapped_axes=lambda call, position: range(len(call.params["batch"])),
)

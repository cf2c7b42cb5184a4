"""The least and the greatest value that an operation on integers can give."""

import functools
from collections.abc import Callable

import numpy as np

from lazyarr.ir.dtypes import DType

Bounds = tuple[int, int]


@functools.cache
def limits(dtype: DType) -> Bounds:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _product(x: Bounds, y: Bounds) -> Bounds:
    corners = [a * b for a in x for b in y]
    return min(corners), max(corners)


def _quotient(x: Bounds, y: Bounds) -> Bounds | None:
    if y[0] <= 0:
        return None
    corners = [a // b for a in x for b in y]
    return min(corners), max(corners)


def _masked(x: Bounds, y: Bounds) -> Bounds | None:
    tops = [high for low, high in (x, y) if low >= 0]
    return (0, min(tops)) if tops else None


RULES: dict[str, Callable[..., Bounds | None]] = {
    "add": lambda x, y: (x[0] + y[0], x[1] + y[1]),
    "subtract": lambda x, y: (x[0] - y[1], x[1] - y[0]),
    "negative": lambda x: (-x[1], -x[0]),
    "multiply": _product,
    "floor_divide": _quotient,
    "remainder": lambda x, y: (0, y[1] - 1) if y[0] > 0 else None,
    "bitwise_and": _masked,
    "bitwise_right_shift": lambda x, y: (min(x[0], 0), max(x[1], 0)),
    "abs": lambda x: (0, max(-x[0], x[1])),
    "maximum": lambda x, y: (max(x[0], y[0]), max(x[1], y[1])),
    "minimum": lambda x, y: (min(x[0], y[0]), min(x[1], y[1])),
    "where": lambda condition, x, y: (min(x[0], y[0]), max(x[1], y[1])),
    "check": lambda condition, x: x,
    "cast": lambda x: x,
}
"""By a primitive's name, the bounds of its result from those of its operands, if nothing wraps."""


def within(dtype: DType, exact: Bounds | None) -> Bounds:
    """Return `exact` if `dtype` holds all of that. If not, the result may wrap around."""
    least, most = limits(dtype)
    return exact if exact and least <= exact[0] and exact[1] <= most else (least, most)


def of_result(name: str, dtype: DType, *operands: Bounds) -> Bounds:
    return within(dtype, RULES[name](*operands) if name in RULES else None)

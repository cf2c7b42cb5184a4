"""The three forms of an array of run-time shape, and elementwise work on any mix of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result
from lazyarr.capture.context import current, refuse
from lazyarr.capture.ragged import delayed, layout, masks, slices
from lazyarr.capture.ragged.delayed import Delayed
from lazyarr.capture.ragged.layout import Extents
from lazyarr.capture.ragged.masks import Masked
from lazyarr.capture.ragged.slices import Slice
from lazyarr.ir.node import PICK, Node
from lazyarr.lazy.pending import has_had_holder

Form = Slice | Delayed | Masked

SHORT = range(17, 2049)
"""Fewer elements stay in registers, and more repay the start of a kernel."""


def is_looped(x: Form) -> bool:
    """Return whether work on `x` is done by loops: it must be, or `x` is a short part of a step."""
    shape, capture = layout.fixed_shape(x.extents), current()
    if shape is None or isinstance(x, Masked):
        return True
    may_be_batched = any(x.is_transform and "grad" not in x.trace.name for x in capture.scopes)
    return math.prod(shape) in SHORT and capture.loop_depth > 0 and not may_be_batched


def ordinary(value: Any) -> Any:
    """Return a form whose shape is fixed as an `Array`, and anything else as it is."""
    shape = layout.fixed_shape(value.extents) if isinstance(value, Slice | Delayed) else None
    if shape is None:
        return value
    return (
        slices.fixed_view(value, shape) if isinstance(value, Slice) else result(storage_of(value))
    )


def operand(value: Any) -> Any:
    """Return a form that loops work on, an `Array` or a number."""
    if isinstance(value, Form) and not is_looped(value):
        return ordinary(value)
    if isinstance(value, Form | Array | np.generic) or type(value) in operands.NUMBERS:
        return value
    if type(value) not in (np.ndarray, list, tuple, range):
        refuse(f"it combines an array of run-time shape with a {type(value).__name__}")
    return operands.as_array(value)


def extents_of(value: Any) -> Extents:
    return value.extents if isinstance(value, Form) else layout.fixed_extents(np.shape(value))


def as_slice(x: Slice | Array) -> Slice:
    return x if isinstance(x, Slice) else slices.located(x)


def as_delayed(value: Any) -> Delayed:
    """Return the present value of any operand."""
    if isinstance(value, Delayed):
        return value
    if isinstance(value, Masked):
        return value.compacted()
    if isinstance(value, Slice):
        return value.now()
    array = operands.as_array(operand(value))
    return slices.located(array).now() if array.ndim else delayed.whole(array._node)


def storage_of(x: Delayed) -> Node:
    """Return `delayed.evaluated(x)`, without a copy if a loop has just filled an array with `x`."""
    source, placement = x.reads[0]
    is_new = source is not None and source.op is PICK and not has_had_holder(source)
    if source is None or not is_new or len(x.reads) > 1 or x.element.nodes:
        return delayed.evaluated(x)
    fits = source.shape == tuple(extent.capacity for extent in x.extents)
    is_corner = placement is not None and placement.equals(layout.identity(source.ndim))
    return source if fits and is_corner else delayed.evaluated(x)


def finished(x: Delayed) -> Delayed | Array:
    """Return a result, which is an ordinary array unless loops work on it."""
    return x if is_looped(x) else result(storage_of(x))


def apply(function: Callable[..., Any], *values: Any) -> Any:
    """Apply an elementwise function of arrays, with its broadcasting and promotion."""
    given = [None if value is None else operand(value) for value in values]
    if not any(isinstance(value, Form) for value in given):
        return function(*given)
    return masks.elementwise(function, given) or finished(
        delayed.elementwise(function, _with_arrays_delayed(given))
    )


def _with_arrays_delayed(values: Sequence[Any]) -> list[Any]:
    return [as_delayed(x) if isinstance(x, Form) or extents_of(x) else x for x in values]


def with_axes(x: Form, axes: Sequence[int | None]) -> Slice | Delayed:
    """Return a view with these axes, where None is a new one."""
    source = x if isinstance(x, Slice) else as_delayed(x)
    return source.viewed(*delayed.with_axes(source.extents, axes))

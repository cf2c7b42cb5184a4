"""The rules of `scipy.integrate` that add up samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.capture.context import refuse
from lazyarr.capture.library.row_format import LibraryCall


def _samples(call: LibraryCall) -> tuple[Any, Any, int]:
    """Return the samples and the steps between them, both along the last axis, and the axis."""
    y: Any = operands.as_array(call.named["y"])
    x: Any = call.named.get("x")
    (axis,) = operands.as_axes(call.named.get("axis", -1), y.ndim)
    y = np.moveaxis(y, axis, -1)
    if not y.shape[-1] or y.dtype.kind == "b":
        refuse(f"it gives `{call.name}` booleans, or no samples")
    if x is None:
        if np.ndim(step := call.named.get("dx", 1.0)):
            refuse(f"it gives `{call.name}` an array for `dx`")
        return y, step, axis
    x = operands.as_array(x)
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if x.ndim not in (1, y.ndim) or x.shape[-1] != y.shape[-1]:
        refuse(f"it gives `{call.name}` points and samples of different lengths")
    return y, np.diff(x), axis


def trapezoid(call: LibraryCall) -> Any:
    y, steps, _ = _samples(call)
    return (steps * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)


def cumulative_trapezoid(call: LibraryCall) -> Any:
    y, steps, axis = _samples(call)
    initial = call.named.get("initial")
    if initial is not None and initial != 0:
        refuse("it gives `cumulative_trapezoid` an `initial` that is not zero")
    areas = steps * (y[..., 1:] + y[..., :-1]) / 2.0
    totals = np.cumulative_sum(areas, axis=-1, include_initial=initial is not None)
    return np.moveaxis(totals, -1, axis)


def _ratio(top: Any, bottom: Any) -> Any:
    """As in SciPy, a point that is given twice adds nothing."""
    return np.where(bottom != 0, top / np.where(bottom != 0, bottom, 1), 0)


def simpson(call: LibraryCall) -> Any:
    """A parabola through each three points. Of an even number, the last three make another."""
    y, steps, _ = _samples(call)
    count = y.shape[-1]
    if count < 3:
        return trapezoid(call)
    end = count - 3 + count % 2
    first, middle, last = (y[..., start : start + end : 2] for start in range(3))
    if np.ndim(steps):
        steps = steps.astype(float)
        left, right = steps[..., :end:2], steps[..., 1 : end + 1 : 2]
        width = left + right
        sides = first * (2 - _ratio(right, left)) + last * (2 - _ratio(left, right))
        total = (width / 6 * (sides + middle * (width * _ratio(width, left * right)))).sum(-1)
        left, right = steps[..., -2], steps[..., -1]
    else:
        total = (first + 4.0 * middle + last).sum(-1) * (steps / 3.0)
        left = right = operands.as_array(steps).astype(float)
    if count % 2:
        return total
    ends = _ratio(right * (2 * right + 3 * left), left + right) * y[..., -1]
    ends = ends + _ratio(right * (right + 3 * left), left) * y[..., -2]
    return total + (ends - _ratio(right**3, left * (left + right)) * y[..., -3]) / 6

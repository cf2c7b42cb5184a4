"""Functions known at sample points: interpolation, derivatives, integrals and filters."""

import functools
import math
import operator
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.arrays.operands import as_array, as_axes, promoted
from lazyarr.api.numpy.averages import as_inexact
from lazyarr.api.numpy.editing import pad
from lazyarr.api.numpy.metadata import iscomplexobj
from lazyarr.api.numpy.shapes import (
    atleast_1d,
    flat_or_along,
    part,
    ravel,
    sliding_window_view,
)
from lazyarr.api.standard.creation import ones_like, zeros_like
from lazyarr.api.standard.data_types import result_type
from lazyarr.api.standard.elementwise import isfinite, isnan
from lazyarr.api.standard.manipulation import concat
from lazyarr.api.standard.searching import where
from lazyarr.api.standard.sorting import argsort, searchsorted
from lazyarr.api.standard.statistical import cumulative_sum
from lazyarr.api.standard.utility import diff
from lazyarr.ir.trace import quiet

# Up to this many taps, a filter is a sum of shifted slices, and beyond it a reduction.
_UNROLLED_TAPS = 16


@quiet
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    """Interpolate linearly between the points (`xp`, `fp`), where `xp` increases."""
    x, xp = (as_array(a).astype(float, casting="same_kind") for a in (x, xp))
    fp = as_array(fp).astype(complex if iscomplexobj(fp) else float)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"xp and fp must be vectors of one length above 0, not shapes {xp.shape} and {fp.shape}"
        )
    if period is not None:
        if not isinstance(period, Array) and period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, order = x % period, argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp, fp = concat([xp[-1:] - period, xp, xp[:1] + period]), concat([fp[-1:], fp, fp[:1]])
    y = fp[-1] if xp.size == 1 else where(x == xp[-1], fp[-1], _between(x, xp, fp))
    y = where(x < xp[0], fp[0] if left is None else left, y)
    return result(where(x > xp[-1], fp[-1] if right is None else right, y)._node)


def _between(x: Array, xp: Array, fp: Array) -> Array:
    i = searchsorted(xp[1:-1], x, side="right")
    x0, x1, y0, y1 = xp[:-1], xp[1:], fp[:-1], fp[1:]
    slope = (y1 - y0) / where(x1 == x0, 1, x1 - x0)
    # Beside an infinite sample the line gives NaN, and NumPy tries from the other end. What that
    # gives is the same all along the interval.
    retried = where(y0 == y1, y0, slope * where(isfinite(x1), -1, -math.inf) + y1)
    start, value = x0[i], y0[i]
    y = slope[i] * (x - start) + value
    return where(isnan(y) & ~isnan(x), where(x == start, value, retried[i]), y)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Return central differences along each axis, given steps or coordinates for them."""
    f = as_array(f)
    f = f if f.dtype.kind in "fc" else f.astype(float)
    axes = as_axes(axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order}")
    slopes = [_slopes(f, along, step, edge_order) for along, step in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Array, axis: int, spacing: Any, edge_order: int) -> Array:
    n = f.shape[axis]
    if n <= edge_order:
        raise ValueError(f"a gradient needs at least {edge_order + 1} points along axis {axis}")

    def at(start: int, stop: int | None, values: Array = f) -> Array:
        return part(values, axis, slice(start, stop))

    if np.ndim(spacing):
        if np.shape(spacing) != (n,):
            raise ValueError(f"the coordinates for axis {axis} must have shape {(n,)}")
        steps = diff(as_inexact(spacing)).reshape(
            [n - 1 if i == axis else 1 for i in range(f.ndim)]
        )
        secants = (at(1, None) - at(0, -1)) / steps
        before, after = at(0, -1, steps), at(1, None, steps)
        bend = (after - before) * (at(0, -1, secants) - at(1, None, secants))
        # Among even steps the centre point has no weight, even if it is not finite.
        bend = where(~isfinite(bend) & (steps == at(0, 1, steps)).all(), 0, bend)
        inside = (at(2, None) - at(0, -2) + bend) / (before + after)
        first, last = at(0, 1, secants), at(-1, None, secants)
    else:
        inside = (at(2, None) - at(0, -2)) / (2.0 * spacing)
        first, last = (at(1, 2) - at(0, 1)) / spacing, (at(-1, None) - at(-2, -1)) / spacing
    if edge_order == 2:
        # A parabola's secant is the mean of its slopes at the two ends.
        first, last = 2 * first - at(0, 1, inside), 2 * last - at(-1, None, inside)
    return concat([first, inside, last], axis=axis).astype(f.dtype)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """Integrate along `axis` by the trapezoidal rule, at the points `x` or in steps of `dx`."""
    y, axis = flat_or_along(y, axis)
    if x is not None and np.ndim(x) == 1:
        dx = diff(as_array(x))[(slice(None), *[None] * (y.ndim - axis - 1))]
    elif x is not None:
        dx = diff(as_array(x), axis=axis - y.ndim)
    areas: Array = (part(y, axis, slice(1, None)) + part(y, axis, slice(-1))) * dx / 2.0
    return areas.sum(axis=axis)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    """Return the differences between consecutive elements, between optional extra values."""
    x = ravel(ary)
    pieces = [ravel(p) for p in (to_begin, x[1:] - x[:-1], to_end) if p is not None]
    return concat(pieces, dtype=x.dtype)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    """Add multiples of `period` so that no step along `axis` exceeds `discont`."""
    p, axis = flat_or_along(p, axis)
    steps = diff(p, axis=axis)
    dtype = result_type(steps, period if np.isscalar(period) else as_array(period))
    half, discont = period / 2, period / 2 if discont is None else discont
    if dtype.kind in "iu":  # floats would lose the low bits of large values
        p, steps, period = (as_array(value).astype(int) for value in (p, steps, period))
        half = period // 2
    wrapped = (steps + half) % period - half
    wrapped = where((2 * wrapped == -period) & (steps > 0), half, wrapped)
    jumps = where(abs(steps) < discont, 0, wrapped - steps)
    unwrapped: Array = p + cumulative_sum(jumps, axis=axis, include_initial=True)
    return unwrapped.astype(dtype)


def polyval(p: Any, x: Any) -> Any:
    """Evaluate the polynomial whose coefficients, highest power first, are `p`."""
    if isinstance(x, np.poly1d):
        return np.polyval(np.asarray(p), x)
    x = as_array(x)
    return functools.reduce(lambda y, term: y * x + term, as_array(p), zeros_like(x))


@quiet
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    """Return the convolution of two vectors: "full", "same" length as the longer, or "valid"."""
    signal, taps = sorted(_vectors(a, v), key=lambda x: x.size, reverse=True)
    return _filtered(signal, taps[::-1], mode)


@quiet
def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    """Return the cross-correlation of two vectors, with modes as in `convolve`."""
    a, v = _vectors(a, v)
    v = v.conj() if v.dtype.kind == "c" else v
    return _filtered(a, v, mode) if a.size >= v.size else _filtered(v, a, mode)[::-1]


def _vectors(*values: Any) -> list[Array]:
    vectors = [atleast_1d(value) for value in values]
    if any(x.ndim > 1 or not x.size for x in vectors):
        raise ValueError(f"expected non-empty vectors, not shapes {[x.shape for x in vectors]}")
    return [wrap(node) for node in promoted(*vectors)]


def _filtered(signal: Array, taps: Array, mode: str) -> Array:
    """Slide `taps` along a `signal` that is at least as long, summing the products."""
    n, m = signal.size, taps.size
    overhangs = {"valid": (0, 0), "same": (m // 2, (m - 1) // 2), "full": (m - 1, m - 1)}
    if mode not in overhangs:
        raise ValueError(f"mode must be 'valid', 'same' or 'full', not {mode!r}")
    before, after = overhangs[mode]

    def summed(products: Array) -> Array:
        return products.sum(axis=-1, dtype=signal.dtype)

    def edge(end: Array, widths: tuple[int, int]) -> Array:
        # Masked, since a zero from the padding times an infinite tap is NaN.
        inside = sliding_window_view(pad(ones_like(end, dtype=bool), widths), m)
        products = sliding_window_view(pad(end, widths), m) * taps
        return summed(where(inside, products, signal.dtype.type(0)))

    if m <= _UNROLLED_TAPS:
        shifted = (signal[k : n - m + 1 + k] * taps[k] for k in range(m))
        middle = functools.reduce(operator.add, shifted)
    else:
        middle = summed(sliding_window_view(signal, m) * taps)
    head = [edge(signal[: m - 1], (before, 0))] if before else []
    tail = [edge(signal[n - m + 1 :], (0, after))] if after else []
    return concat([*head, middle, *tail])

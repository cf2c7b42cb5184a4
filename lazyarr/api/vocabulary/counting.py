"""Counting values into bins, and finding their positions."""

import math
import operator
from typing import Any

import numpy as np

from lazyarr.api.array import Array, result, wrap
from lazyarr.api.callback import required
from lazyarr.api.indexing import set_item
from lazyarr.api.operands import as_array, as_shape, promoted
from lazyarr.api.standard.creation import arange, zeros
from lazyarr.api.standard.elementwise import isfinite
from lazyarr.api.standard.manipulation import stack
from lazyarr.api.standard.searching import where
from lazyarr.api.standard.sorting import searchsorted
from lazyarr.api.standard.utility import diff
from lazyarr.api.vocabulary.fallback import evaluating
from lazyarr.api.vocabulary.shapes import ravel
from lazyarr.api.vocabulary.statistics import as_inexact
from lazyarr.ir.dtypes import c_strides
from lazyarr.ops.elementwise import ADD


def _tallied(bins: Array, length: int, weights: Array | None) -> Array:
    totals = zeros(length, dtype=int if weights is None else weights.dtype)
    set_item(totals, bins, 1 if weights is None else weights, combine=ADD)
    return totals


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """Count how often each integer from 0 up occurs, or add up its `weights`.

    The largest value decides the length, so `x` is evaluated. While tracing, `minlength` is the
    length, and a value that is not below it raises when the function runs.
    """
    x, length = as_array(x), operator.index(minlength)
    weights = None if weights is None else as_array(weights).astype(float, casting="safe")
    if x.ndim != 1 or length < 0 or (weights is not None and weights.shape != x.shape):
        raise ValueError("bincount takes a vector, a weight for each element, and minlength >= 0")
    if not x.size:
        return zeros(length, dtype=int)
    x = x.astype(int, casting="same_kind")
    if x._node.trace is None or not length:
        lowest, highest = stack([x.min(), x.max()])._values("bincount without minlength=")
        if lowest < 0:
            raise ValueError("bincount takes no negative values")
        return _tallied(x, max(length, int(highest) + 1), weights)
    message = f"while tracing, bincount needs values from 0 up to below minlength={length}"
    valid = ((x >= 0) & (x < length)).all()
    return required(_tallied(x.clip(0, length - 1), length, weights), valid, message)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array]:
    """Return the count in each bin, and the edges. `bins` is their number, or the edges."""
    if isinstance(bins, str):
        call = evaluating(np.histogram, f"numpy.histogram with bins={bins!r}")
        counts, edges = call(a, bins, range, density, weights)
        return counts, edges
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    x = ravel(a)
    x = x.astype(np.uint8) if x.dtype == bool else x
    if np.ndim(bins) == 0:
        edges = _even_edges(x, operator.index(bins), range)
        inside = (x >= edges[0]) & (x <= edges[-1])
        index = _even_bins(where(inside, x, edges[0]), edges)
    else:
        edges = as_array(bins)
        if edges.ndim != 1:
            raise ValueError("`bins` must be 1d, when an array")
        edges = required(edges, edges[:-1] <= edges[1:], "`bins` must increase monotonically")
        inside = (x >= edges[0]) & (x <= edges[-1])
        index = searchsorted(edges[1:-1], x, side="right")
    count = edges.size - 1
    # One more bin takes whatever lies outside.
    weights = None if weights is None else ravel(weights)
    counts = _tallied(where(inside, index, count), count + 1, weights)[:count]
    return (counts / diff(edges).astype(float) / counts.sum() if density else counts), edges


def _even_edges(x: Array, count: int, bounds: Any) -> Array:
    """Return the edges of `count` equal bins."""
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if bounds is None:
        bounds = (x.min(), x.max()) if x.size else (0, 1)
    dtype = as_inexact(wrap(promoted(x, *bounds)[0])).dtype
    low, high = map(as_inexact, map(wrap, promoted(*bounds)))
    valid = isfinite(low) & isfinite(high) & (low <= high)
    low, high = where(low == high, low - 0.5, low), where(low == high, high + 0.5, high)
    steps = arange(count + 1, dtype=low.dtype)
    edges = where(steps == count, high, steps * ((high - low) / count) + low).astype(dtype)
    message = "a histogram's range must be finite, and wide enough for its bins"
    return required(edges, valid & (edges[:-1] < edges[1:]), message)


def _even_bins(x: Array, edges: Array) -> Array:
    last = edges.size - 2
    guess = ((x - edges[0]) / (edges[-1] - edges[0]) * (last + 1)).astype(int).clip(0, last)
    # Rounding can put a value near an edge on the wrong side of it.
    return (guess - (x < edges[guess]) + (x >= edges[1:][guess])).clip(0, last)


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    """Return the bin of each value, among edges that increase or decrease."""
    edges, side = as_array(bins), "left" if right else "right"
    if edges.ndim != 1:
        raise ValueError(f"bins must be a vector, not shape {edges.shape}")
    rising = (edges[:-1] <= edges[1:]).all()
    monotonic = rising | (edges[:-1] >= edges[1:]).all()
    edges = required(edges, monotonic, "bins must be monotonically increasing or decreasing")
    index = searchsorted(where(rising, edges, edges[::-1]), as_array(x), side=side)
    return result(where(rising, index, edges.size - index)._node)


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """Return the index along each axis for flat positions in an array of `shape`."""
    lengths, flat = as_shape(shape), as_array(indices).astype(int, casting="same_kind")
    if order == "F":
        return unravel_index(flat, lengths[::-1])[::-1]
    size = math.prod(lengths)
    valid = ((flat >= 0) & (flat < size)).all()
    flat = required(flat, valid, f"an index is out of bounds for an array with size {size}")
    return tuple(flat // stride % n for stride, n in zip(c_strides(lengths), lengths))

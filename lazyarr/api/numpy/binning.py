"""Counting values into bins, and finding their positions."""

import math
import operator
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.arrays.indexing import set_item
from lazyarr.api.arrays.operands import as_array, as_shape, promoted
from lazyarr.api.callback import required
from lazyarr.api.numpy.fallback import by_numpy, evaluating
from lazyarr.api.numpy.shapes import ravel
from lazyarr.api.standard.creation import arange, zeros
from lazyarr.api.standard.elementwise import isfinite
from lazyarr.api.standard.manipulation import stack
from lazyarr.api.standard.searching import where
from lazyarr.api.standard.sorting import searchsorted
from lazyarr.api.standard.utility import diff
from lazyarr.ir.dtypes import FLOAT64, c_strides
from lazyarr.ir.trace import quiet
from lazyarr.ops.elementwise import ADD, cast


def _tallied(bins: Array, length: int, weights: Array | None) -> Array:
    totals = zeros(length, dtype=int if weights is None else weights.dtype)
    set_item(totals, bins, 1 if weights is None else weights, combine=ADD)
    return totals


@quiet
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
        lowest, highest = stack([x.min(), x.max()])._peek("bincount without minlength=")
        if lowest < 0:
            raise ValueError("bincount takes no negative values")
        return _tallied(x, max(length, int(highest) + 1), weights)
    message = f"while tracing, bincount needs values from 0 up to below minlength={length}"
    valid = ((x >= 0) & (x < length)).all()
    return required(_tallied(x.clip(0, length - 1), length, weights), valid, message)


@quiet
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
    counts, edges = _histogram([ravel(a)], [bins], [range], density, weights)
    return counts, edges


@quiet
def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> tuple[Array, ...]:
    """Return the count of points in each cell, then the edges along `x` and along `y`."""
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError("x and y must be vectors of the same length")
    is_pair = isinstance(bins, list | tuple) or np.ndim(bins)
    pair = bins if is_pair and len(bins) == 2 else (bins, bins)
    ranges = (None, None) if range is None else range
    # Unlike in one dimension, NumPy spaces the edges of a given range in float64.
    points = [
        wrap(node if bounds is None else cast(node, FLOAT64))
        for node, bounds in zip(promoted(x, y), ranges, strict=True)
    ]
    counts, *edges = _histogram(points, pair, ranges, density, weights)
    return counts.astype(float), *edges


def _histogram(
    coordinates: list[Array], bins: Any, ranges: Any, density: bool | None, weights: Any
) -> tuple[Array, ...]:
    located = [_located(*axis) for axis in zip(coordinates, bins, ranges, strict=True)]
    shape = tuple(edges.size - 1 for edges, _ in located)
    cell, inside, volume = as_array(0), as_array(True), as_array(1.0)
    for x, (edges, index), count in zip(coordinates, located, shape):
        cell = cell * count + index
        inside = inside & (x >= edges[0]) & (x <= edges[-1])
        volume = volume[..., None] * diff(edges)
    size, weights = math.prod(shape), None if weights is None else ravel(weights)
    # One more bin takes whatever lies outside.
    counts = _tallied(where(inside, cell, size), size + 1, weights)[:size].reshape(shape)
    return (counts / volume / counts.sum() if density else counts), *(e for e, _ in located)


def _located(x: Array, bins: Any, bounds: Any) -> tuple[Array, Array]:
    """Return the edges of the bins, and the nearest bin to each value."""
    if np.ndim(bins) == 0:
        x = x.astype(np.uint8) if x.dtype == bool else x
        edges = _even_edges(x, operator.index(bins), bounds)
        return edges, _even_bins(x, edges)
    edges = as_array(bins)
    if edges.ndim != 1:
        raise ValueError("`bins` must be 1d, when an array")
    edges = required(edges, edges[:-1] <= edges[1:], "`bins` must increase monotonically")
    return edges, searchsorted(edges[1:-1], x, side="right")


def _even_edges(x: Array, count: int, bounds: Any) -> Array:
    """Return the edges of `count` equal bins."""
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if bounds is None:
        bounds = (x.min(), x.max()) if x.size else (0, 1)
    # The bounds need not fit the integers that they bin, as in (0, 256) for bytes.
    dtype = promoted(x, *bounds, 0.0)[0].dtype
    low, high = map(wrap, promoted(*bounds, 0.0)[:2])
    valid = isfinite(low) & isfinite(high) & (low <= high)
    low, high = where(low == high, low - 0.5, low), where(low == high, high + 0.5, high)
    steps = arange(count + 1, dtype=low.dtype)
    edges = where(steps == count, high, steps * ((high - low) / count) + low).astype(dtype)
    message = "a histogram's range must be finite, and wide enough for its bins"
    return required(edges, valid & (edges[:-1] < edges[1:]), message)


def _even_bins(x: Array, edges: Array) -> Array:
    last = edges.size - 2
    scaled = (x - edges[0]) / (edges[-1] - edges[0]) * (last + 1)
    guess = scaled.astype(int).clip(0, last)
    # Rounding can put a value near an edge on the wrong side of it.
    return (guess - (x < edges[guess]) + (x >= edges[1:][guess])).clip(0, last)


@quiet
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


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    """Return the flat positions, in an array of shape `dims`, of an index along each axis."""
    lengths = as_shape(dims)
    if mode not in ("raise", "wrap", "clip") or order != "C" or len(multi_index) != len(lengths):
        return by_numpy("these options", np.ravel_multi_index, multi_index, dims, mode, order)
    flat, valid = zeros((), dtype=int), as_array(True)
    for given, n in zip(multi_index, lengths):
        index = as_array(given).astype(int, casting="same_kind")
        valid = valid & ((index >= 0) & (index < n)).all()
        flat = flat * n + (index % n if mode == "wrap" else index.clip(0, n - 1))
    return required(flat, valid, "invalid entry in coordinates array") if mode == "raise" else flat

"""What is read from a sorted order: medians, quantiles and partitions."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.arrays.moving import broadcasted, permuted
from lazyarr.api.arrays.operands import NUMBERS, as_array, as_axes, as_integers, common_shape
from lazyarr.api.callback import required
from lazyarr.api.numpy.averages import as_inexact
from lazyarr.api.numpy.creation import indices
from lazyarr.api.numpy.fallback import by_numpy
from lazyarr.api.numpy.shapes import flat_or_along, split
from lazyarr.api.standard.arguments import deliver_exactly
from lazyarr.api.standard.creation import full
from lazyarr.api.standard.elementwise import ceil, floor, isnan, minimum
from lazyarr.api.standard.manipulation import concat, moveaxis
from lazyarr.api.standard.searching import where
from lazyarr.api.standard.sorting import argsort, sort
from lazyarr.api.standard.taking import take_along_axis
from lazyarr.ir.length import Length
from lazyarr.ir.node import Op
from lazyarr.ops.movement import move_axis
from lazyarr.ops.order_statistics import ARGPARTITION, PARTITION, SELECT

_LONG_ROW = 512
"""From this length on, selecting a few values is quicker than sorting them all."""

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "lower": floor,
    "higher": ceil,
    "nearest": lambda position: position.round(),
}


class _Ranked:
    """The values that each result is drawn from, along a last axis. NaNs rank last."""

    def __init__(self, a: Any, axis: Any, keepdims: bool, *, skip_nan: bool) -> None:
        x = as_array(a)
        axes = as_axes(axis, x.ndim)
        kept = [i for i in range(x.ndim) if i not in axes]
        self.shape = tuple(
            1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i in kept
        )
        length = math.prod(x.shape[i] for i in axes)
        rows = permuted(x, [*kept, *axes]).reshape(*self.shape, length)
        if not length:
            rows = full((*self.shape, 1), math.nan, dtype=as_inexact(x).dtype)
        self.rows = rows
        self.skip_nan = skip_nan and rows.dtype.kind in "fc"
        self.last: Any = rows.shape[-1] - 1
        """The rank of the largest value."""
        if self.skip_nan:
            self.last = ((~isnan(rows)).sum(axis=-1) - 1).clip(0, None)

    def at(self, *ranks: Any) -> list[Array]:
        """Return the values with each rank, which may have extra leading axes."""
        length, kind = self.rows.shape[-1], self.rows.dtype.kind
        pick = self._sorted if length < _LONG_ROW or kind == "c" else self._selected
        if self.skip_nan or kind not in "fc":
            return pick(ranks)
        *found, largest = pick((*ranks, length - 1))
        return [where(isnan(largest), largest, values) for values in found]

    def _sorted(self, ranks: tuple[Any, ...]) -> list[Array]:
        rows, grid = sort(self.rows, stable=False), indices(self.shape, sparse=True)
        return [
            rows[..., rank] if isinstance(rank, int | Length) else rows[(*grid, rank.astype(int))]
            for rank in ranks
        ]

    def _selected(self, ranks: tuple[Any, ...]) -> list[Array]:
        shapes = [common_shape(as_array(rank).shape, self.shape) for rank in ranks]
        counts = [math.prod(shape[: len(shape) - len(self.shape)]) for shape in shapes]
        pieces = [
            broadcasted(as_array(rank).astype(int), shape).reshape(count, *self.shape)
            for rank, shape, count in zip(ranks, shapes, counts)
        ]
        found = wrap(SELECT(self.rows._node, moveaxis(concat(pieces), 0, -1)._node))
        parts = split(moveaxis(found, -1, 0), [*itertools.accumulate(counts[:-1])])
        return [part.reshape(shape) for part, shape in zip(parts, shapes)]

    def median(self) -> Array:
        low, high = map(as_inexact, self.at(self.last // 2, (self.last + 1) // 2))
        return result(where(self.last % 2 == 0, low, (low + high) / 2)._node)

    def quantile(self, q: Any, method: str) -> Array:
        if self.rows.dtype.kind in "bc":
            raise TypeError(f"quantiles need real numbers, not {self.rows.dtype}")
        weak = type(q) in NUMBERS or q._is_python_number
        fraction = _checked(q)
        position = fraction.astype(float).reshape(fraction.shape + (1,) * len(self.shape))
        position = position * self.last
        if method in _ROUNDINGS:
            return result(self.at(_ROUNDINGS[method](position))[0]._node)
        dtype = as_inexact(self.rows).dtype
        dtype = dtype if weak else np.result_type(dtype, fraction.dtype)
        rank = floor(position)
        low, high = (x.astype(dtype) for x in self.at(rank, minimum(rank + 1, self.last)))
        t = (position - rank if method == "linear" else (position > rank) / 2).astype(dtype)
        return result(where(t < 0.5, low + (high - low) * t, high - (high - low) * (1 - t))._node)


def _checked(q: Any) -> Array:
    message = "quantiles must be in the range [0, 1], and percentiles in [0, 100]"
    fraction = as_array(q)
    valid = (fraction >= 0) & (fraction <= 1)
    if valid._node.trace is not None:
        return required(fraction, valid, message)
    if not valid.all():
        raise ValueError(message)
    return fraction


def _median_function(name: str) -> Callable[..., Array]:
    def median(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        return deliver_exactly(_Ranked(a, axis, keepdims, skip_nan="nan" in name).median(), out)

    return _named(median, name, "Return the middle value, or the mean of the middle two")


def _quantile_function(name: str, whole: int) -> Callable[..., Array]:
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Array:
        if weights is not None or method not in ("linear", "midpoint", *_ROUNDINGS):
            options = {"method": method, "keepdims": keepdims, "weights": weights}
            what = f"method={method!r}"
            return deliver_exactly(by_numpy(what, getattr(np, name), a, q, axis, **options), out)
        fraction = (q if type(q) in NUMBERS else as_array(q)) / whole
        ranked = _Ranked(a, axis, keepdims, skip_nan="nan" in name)
        return deliver_exactly(ranked.quantile(fraction, method), out)

    return _named(quantile, name, f"Return the values at the positions `q` in [0, {whole}]")


def _named(function: Callable[..., Array], name: str, summary: str) -> Callable[..., Array]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary + (", ignoring NaNs." if "nan" in name else ".")
    return function


median = _median_function("median")
nanmedian = _median_function("nanmedian")
quantile = _quantile_function("quantile", 1)
nanquantile = _quantile_function("nanquantile", 1)
percentile = _quantile_function("percentile", 100)
nanpercentile = _quantile_function("nanpercentile", 100)


def _partitioned(op: Op, a: Any, kth: Any, axis: int | None, order: None) -> Array:
    if order is not None:
        raise ValueError("cannot specify order: lazyarr arrays have no fields")
    x, axis = flat_or_along(a, axis)
    n, last = x.shape[axis], x.ndim - 1
    if x.size and not all(-n <= k < n for k in as_integers(kth)):
        raise ValueError(f"kth(={kth}) out of bounds ({n})")
    return wrap(move_axis(op(move_axis(x._node, axis, last), kth=as_integers(kth)), last, axis))


def partition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """Return `a` with the values of rank `kth` in their sorted places, in NumPy's order."""
    return _partitioned(PARTITION, a, kth, axis, order)


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """Return the indices that would partition `a`."""
    return _partitioned(ARGPARTITION, a, kth, axis, order)


def lexsort(keys: Any, axis: int = -1) -> Array:
    """Return the indices that sort by the last key, then among its ties by the one before."""
    if not len(keys):
        raise TypeError("lexsort needs at least one key")
    first, *others = map(as_array, keys)
    order = argsort(first, axis)
    for key in others:
        if key.shape != first.shape:
            raise ValueError("all keys need to be the same shape")
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order

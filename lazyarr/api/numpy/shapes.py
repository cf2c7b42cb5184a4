"""NumPy's ways to rearrange, join and split arrays. They give views where NumPy's do."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lazyarr.api.arrays import moving
from lazyarr.api.arrays.array import Array, view_of
from lazyarr.api.arrays.cell import is_capturing
from lazyarr.api.arrays.moving import broadcasted, copied, permuted, with_unit_axes
from lazyarr.api.arrays.operands import as_array, as_integers, as_shape, for_viewing
from lazyarr.api.arrays.part_views import diagonal_of
from lazyarr.api.arrays.views import ViewStep
from lazyarr.api.numpy.fallback import by_numpy
from lazyarr.api.standard.creation import zeros
from lazyarr.api.standard.manipulation import concat, flip, moveaxis, stack, tile
from lazyarr.ir.dtypes import Shape
from lazyarr.lazy.checksum import memory_order
from lazyarr.ops.windows import WINDOW, windowed_shape


def part(x: Array, axis: int, index: Any) -> Array:
    """Return `x` indexed on one axis, counted from the front."""
    return x[(slice(None),) * axis + (index,)]


def flat_or_along(a: Any, axis: int | None) -> tuple[Array, int]:
    """Return an array and its axis counted from the front. None means the flattened array."""
    x = as_array(a)
    return (ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def ravel(a: Any, order: str = "C") -> Array:
    """Return the elements along one axis: a view if they lie one after another."""
    if order in ("K", "A") and not isinstance(a, Array):
        return by_numpy(f"order={order!r}", np.ravel, a, order)
    x = as_array(a)
    cell = x._cell
    if (order == "C" and not x._view and cell.strides is None) or not x.size:
        return x.reshape(x.size)
    layout = moving.layout(x)
    if order == "K":
        axes = memory_order(layout)
        if layout.transpose(axes).flags.c_contiguous and not is_capturing():
            return permuted(x, axes).reshape(x.size)
        return by_numpy("order='K'", np.ravel, a, order)
    is_f = order == "F" or (order == "A" and layout.flags.fnc)
    is_view = layout.flags.f_contiguous if is_f else layout.flags.c_contiguous
    return x.reshape(x.size, order=order, copy=None if is_view or is_capturing() else True)


def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    """Return a view with two axes exchanged."""
    x = as_array(a)
    axes = list(range(x.ndim))
    first, second = (normalize_axis_index(axis, x.ndim) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return permuted(x, axes)


def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    """Return a view with `axis` moved to lie before the axis that is now at `start`."""
    x = as_array(a)
    axis = normalize_axis_index(axis, x.ndim)
    start = start if start == x.ndim else normalize_axis_index(start, x.ndim)
    return moveaxis(x, axis, start - (axis < start))


def fliplr(m: Any) -> Array:
    """Return a view with the second axis reversed."""
    return flip(m, axis=1)


def flipud(m: Any) -> Array:
    """Return a view with the first axis reversed."""
    return flip(m, axis=0)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """Return a view turned `k` quarter turns, from the first of `axes` towards the second."""
    x = as_array(m)[...]
    first, second = normalize_axis_tuple(axes, x.ndim)
    for _ in range(operator.index(k) % 4):
        x = swapaxes(flip(x, axis=second), first, second)
    return x


def writable_diagonal(x: Array, offset: int, axis1: int, axis2: int) -> Array:
    """Return a diagonal as the last axis: a view."""
    return diagonal_of(moveaxis(x, (axis1, axis2), (-2, -1)), offset)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Return a diagonal of two axes as the last axis, read-only."""
    x = as_array(a)
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs at least two axes, but the shape is {x.shape}")
    elements = writable_diagonal(x, operator.index(offset), axis1, axis2)
    return broadcasted(elements, elements.shape)


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """Return a read-only view of every window of `window_shape`, with the window's axes last."""
    if writeable:
        raise ValueError("sliding windows are read-only: write to the array itself")
    windows, lengths = as_array(for_viewing(x)), as_integers(window_shape)
    ndim = windows.ndim
    axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim, allow_duplicate=True)
    if len(lengths) != len(axes):
        raise ValueError(f"window_shape has {len(lengths)} lengths, for {len(axes)} axes")
    for along, length in zip(axes, lengths):
        if not 0 <= length <= windows.shape[along]:
            raise ValueError(f"a window of {length} does not fit an axis of {windows.shape[along]}")
        params = {"axis": along, "length": length}
        windows = view_of(
            windows, ViewStep(WINDOW, params, windowed_shape(windows.shape, along, length))
        )
    return broadcasted(windows, windows.shape)


def _each_at_least(arrays: Sequence[Any], shapes: Callable[[Shape], Shape]) -> Any:
    views = [with_unit_axes(x, shapes(x.shape)) for x in map(as_array, arrays)]
    return views[0] if len(views) == 1 else tuple(views)


def atleast_1d(*arys: Any) -> Any:
    """Return a view of each argument with at least one axis."""
    return _each_at_least(arys, lambda shape: shape or (1,))


def atleast_2d(*arys: Any) -> Any:
    """Return a view of each argument with at least two axes."""
    return _each_at_least(arys, lambda shape: (1,) * (2 - len(shape)) + shape)


def atleast_3d(*arys: Any) -> Any:
    """Return a view of each argument with at least three axes."""
    return _each_at_least(
        arys, lambda shape: (1,) * (2 - len(shape)) + shape + (1,) * (len(shape) < 3)
    )


def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    """Join arrays along the second axis, or vectors end to end."""
    pieces = [atleast_1d(x) for x in tup]
    axis = 0 if pieces and pieces[0].ndim == 1 else 1
    return concat(pieces, axis, dtype=dtype, casting=casting)


def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    """Join arrays along the first axis, with vectors as rows."""
    return concat([atleast_2d(x) for x in tup], 0, dtype=dtype, casting=casting)


def dstack(tup: Any) -> Array:
    """Join arrays along the third axis."""
    return concat([atleast_3d(x) for x in tup], 2)


def column_stack(tup: Any) -> Array:
    """Join arrays along the second axis, with vectors as columns."""
    return concat([x if x.ndim > 1 else atleast_2d(x).T for x in map(as_array, tup)], 1)


def block(arrays: Any) -> Array:
    """Assemble nested lists of blocks. The innermost lists are joined along the last axis."""
    level, depth = [arrays], 0
    while level and all(type(item) is list and item for item in level):
        level, depth = list(itertools.chain(*level)), depth + 1
    if any(isinstance(item, list | tuple) for item in level):
        raise ValueError("block takes non-empty lists, all nested to the same depth")
    ndim = max(depth, *map(np.ndim, level))

    def assembled(item: Any, depth: int) -> Array:
        if depth:
            return concat([assembled(inner, depth - 1) for inner in item], axis=-depth)
        x = as_array(item)
        return copied(x, (1,) * (ndim - x.ndim) + x.shape)

    return assembled(arrays, depth)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Return views that split `axis` at the given positions, or into that many near-equal parts."""
    x, axis = flat_or_along(ary, axis)
    if np.ndim(indices_or_sections):
        cuts = [0, *as_integers(indices_or_sections), x.shape[axis]]
    else:
        if (count := int(indices_or_sections)) <= 0:
            raise ValueError("number sections must be larger than 0.")
        length, longer = divmod(x.shape[axis], count)
        cuts = [i * length + min(i, longer) for i in range(count + 1)]
    return [part(x, axis, slice(*bounds)) for bounds in itertools.pairwise(cuts)]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Return views that split `axis` at the given positions, or into that many equal parts."""
    x, axis = flat_or_along(ary, axis)
    if not np.ndim(indices_or_sections) and x.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division: use array_split")
    return array_split(x, indices_or_sections, axis)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the second axis, or a vector."""
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the first axis."""
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the third axis."""
    return split(ary, indices_or_sections, 2)


def resize(a: Any, new_shape: Any) -> Array:
    """Return an array of `new_shape`, filled by repeating the elements of `a`."""
    elements, shape = ravel(a), as_shape(new_shape)
    size = math.prod(shape)
    if not elements.size:
        return zeros(shape, dtype=elements.dtype)
    return copied(tile(elements, (-(-size // elements.size),))[:size], shape)


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Array:
    """Call `func1d` on each vector along `axis`. This records every call: `vmap` records one."""
    x, axis = flat_or_along(arr, axis)
    vectors = moveaxis(x, axis, -1)
    others = vectors.shape[:-1]
    each = [as_array(func1d(vectors[index], *args, **kwargs)) for index in np.ndindex(others)]
    results = stack([result.astype(each[0].dtype) for result in each])
    results = results.reshape(others + results.shape[1:])
    own = range(len(others), results.ndim)
    return moveaxis(results, own, range(axis, axis + len(own)))

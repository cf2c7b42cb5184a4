"""Adding, removing, choosing and overwriting elements."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.arrays.dispatch import refuse_traced, through_numpy, tracer_among
from lazyarr.api.arrays.moving import copied
from lazyarr.api.arrays.operands import NUMBERS, as_array, as_node, promoted
from lazyarr.api.callback import required
from lazyarr.api.numpy.fallback import by_numpy
from lazyarr.api.numpy.shapes import flat_or_along, part, ravel, resize
from lazyarr.api.standard import searching
from lazyarr.api.standard.arguments import deliver_exactly
from lazyarr.api.standard.creation import arange, eye
from lazyarr.api.standard.manipulation import (
    broadcast_arrays,
    broadcast_to,
    concat,
    flip,
    moveaxis,
    stack,
)
from lazyarr.api.standard.searching import where
from lazyarr.ir.dtypes import BOOL, NDArray, Shape, c_strides
from lazyarr.ir.length import Length
from lazyarr.ops.effects import REQUIRE
from lazyarr.ops.sources import full_like

_FEW_RUNS = 8
_REPEATING_MODES = ("edge", "reflect", "symmetric", "wrap")


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """Return `array` with elements added before and after each axis.

    The modes "constant", "edge", "reflect", "symmetric" and "wrap" are lazy. Others call NumPy.
    """
    x = as_array(array)
    options = {"constant_values"} if mode == "constant" else set()
    if mode not in ("constant", *_REPEATING_MODES) or set(kwargs) - options:
        return by_numpy(f"mode={mode!r} and these options", np.pad, x, pad_width, mode, **kwargs)
    if mode == "constant":
        fills = broadcast_to(wrap(as_node(kwargs.get("constant_values", 0), x.dtype)), (x.ndim, 2))
    padded = x
    for axis, widths in enumerate(_widths(pad_width, x.ndim)):
        if not any(widths):
            continue
        if mode == "constant":
            shapes = [(*padded.shape[:axis], n, *padded.shape[axis + 1 :]) for n in widths]
            before, after = map(broadcast_to, fills[axis], shapes)
        else:
            before, after = _repeated_margins(padded, axis, widths, mode)
        padded = concat(
            [piece for piece in (before, padded, after) if piece.shape[axis]], axis=axis
        )
    return copied(padded)


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): pair for axis, pair in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError(f"pad_width cannot be negative: {pad_width}")
    return list(np.broadcast_to(widths, (ndim, 2)).tolist())


def _repeated_margins(x: Array, axis: int, widths: list[int], mode: str) -> list[Array]:
    n, (before, after) = x.shape[axis], widths
    if not n:
        raise ValueError(f"can't extend empty axis {axis} with mode {mode!r}")
    if mode == "edge" or n == 1:
        ends = part(x, axis, slice(1)), part(x, axis, slice(-1, None))
        shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in widths]
        return list(map(broadcast_to, ends, shapes))
    if max(widths) >= n:
        positions = np.pad(np.arange(n), widths, mode)  # type: ignore[call-overload]
        return [part(x, axis, positions[:before]), part(x, axis, positions[before + n :])]
    source = x if mode == "wrap" else flip(x, axis=axis)
    skip = int(mode == "reflect")
    margins = slice(n - skip - before, n - skip), slice(skip, skip + after)
    return [part(source, axis, margin) for margin in margins]


def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    """Return `arr` followed by `values`, both flattened unless there is an `axis`."""
    return concat([arr, values], axis)


def _rearranged(x: Array, axis: int, positions: NDArray) -> Array:
    """Return a copy of the slices at `positions`. A few runs of them need no table of indices."""
    cuts = np.flatnonzero(np.diff(positions) != 1) + 1
    if not positions.size or cuts.size >= _FEW_RUNS:
        return part(x, axis, positions)
    runs = (slice(run[0], run[-1] + 1) for run in np.split(positions, cuts))
    return concat([part(x, axis, run) for run in runs], axis=axis)


def _traced_position(obj: Any, length: int, beyond: int) -> Array | None:
    """Return one integer that is being traced as a position from the front, or else None."""
    if type(obj) is not Array or obj.ndim or obj.dtype.kind != "i" or not tracer_among(obj):
        return None
    index = obj.astype(int)
    if not length + beyond:
        raise IndexError("an index is out of bounds for an axis with size 0")
    is_inside = (index >= -length) & (index < length + beyond)
    index = wrap(
        REQUIRE(index._node, is_inside._node, error=IndexError, message="an index is out of bounds")
    )
    return where(index < 0, index + length, index)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    """Return `arr` without the positions `obj`, which are evaluated if there are several."""
    x, axis = flat_or_along(arr, axis)
    if type(obj) in (int, Length) and -x.shape[axis] <= obj < x.shape[axis]:
        start = obj % x.shape[axis]
        return concat([part(x, axis, slice(start)), part(x, axis, slice(start + 1, None))], axis)
    if (start := _traced_position(obj, x.shape[axis], 0)) is not None:
        places = arange(x.shape[axis] - 1)
        return x[(*[slice(None)] * axis, places + (places >= start))]
    kept = through_numpy(
        "numpy.delete at traced positions", np.delete, np.arange(x.shape[axis]), obj
    )
    return _rearranged(x, axis, kept)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    """Return `arr` with `values` before the positions `obj`, which are evaluated if several."""
    x, axis = flat_or_along(arr, axis)
    n, new = x.shape[axis], wrap(as_node(values, x.dtype))
    start = _traced_position(obj, n, 1)
    if start is not None or (type(obj) in (int, Length) and -n <= obj <= n):
        new = moveaxis(new.reshape((1,) * (x.ndim - new.ndim) + new.shape), 0, axis)
        new = broadcast_to(new, (*x.shape[:axis], new.shape[axis], *x.shape[axis + 1 :]))
        if start is not None:
            places, count = arange(n + new.shape[axis]) - start, new.shape[axis]
            places = where(
                places < 0,
                places + start,
                where(places < count, places + n, places + start - count),
            )
            return concat([x, new], axis)[(*[slice(None)] * axis, places)]
        return concat([part(x, axis, slice(obj)), new, part(x, axis, slice(obj, None))], axis)
    name = "numpy.insert at traced positions"
    positions = np.arange(n)[obj] if isinstance(obj, slice) else through_numpy(name, np.array, obj)
    if positions.dtype == bool:
        positions = np.flatnonzero(positions)
    count = positions.size
    if count == 1:
        new = new.reshape((1,) * (x.ndim - new.ndim) + new.shape)
        new = new if positions.ndim else moveaxis(new, 0, axis)
        count = new.shape[axis]
    new = broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    order = np.insert(np.arange(n), positions.tolist(), np.arange(n, n + count))
    return _rearranged(concat([x, new], axis=axis), axis, order)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    """Return, for each element, the choice whose condition is the first to hold."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs one choice for each condition, and at least one")
    *choices, chosen = map(wrap, promoted(*choicelist, default))
    for condition, choice in zip(map(as_array, condlist[::-1]), choices[::-1]):
        if condition.dtype != bool:
            raise TypeError(f"the conditions of select must be boolean, not {condition.dtype}")
        chosen = where(condition, choice, chosen)
    return chosen


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Array:
    """Return, for each element, the choice with the index in `a`."""
    options = stack(broadcast_arrays(*map(wrap, promoted(*choices))))
    index = _within(as_array(a), len(options), mode)
    if mode == "raise":
        valid = ((index >= 0) & (index < len(options))).all()
        index = required(index, valid, "invalid entry in choice array")
    return deliver_exactly(options[(index, *_grid(options.shape[1:]))], out)


def _grid(shape: Shape) -> list[Array]:
    """Return an index for each axis, which together pick every element in its place."""
    return [arange(n).reshape((n,) + (1,) * (len(shape) - i - 1)) for i, n in enumerate(shape)]


def _within(index: Array, length: int, mode: str) -> Array:
    """Return `index` in 64 bits, and unless `mode` is "raise", brought into `range(length)`."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    index = index.astype(int, casting="same_kind", copy=False)
    if mode == "raise":
        return index
    return index % length if mode == "wrap" else index.clip(0, length - 1)


def _writes_to(target: Any, function: Any, *args: Any, **kwargs: Any) -> bool:
    """Let NumPy's `function` write to a `target` that is not ours, and return whether it did."""
    if isinstance(target, Array):
        return False
    refuse_traced((args, kwargs))
    through_numpy(function.__name__, function, target, *args, **kwargs)
    return True


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Write `src` into `dst`, where the mask `where` holds."""
    if _writes_to(dst, np.copyto, src, casting, where):
        return
    values = wrap(promoted(src, dst)[0]) if type(src) in NUMBERS else as_array(src)
    values = values.astype(dst.dtype, casting=casting)
    dst[...] = values if where is True else searching.where(where, values, dst)


def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    """Write `v`, repeated as needed, at the flat positions `ind`."""
    if _writes_to(a, np.put, ind, v, mode) or not np.size(v) or not np.size(ind):
        return
    a.flat[_within(ravel(ind), a.size, mode)] = v


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Write `values`, repeated to the size of `a`, where `mask` holds."""
    if not _writes_to(a, np.putmask, mask, values) and np.size(values):
        new = resize(wrap(as_node(values, a.dtype)), a.shape)
        a[...] = searching.where(as_array(mask).astype(bool).reshape(a.shape), new, a)


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """Write `values` where `take_along_axis` would read."""
    if _writes_to(arr, np.put_along_axis, indices, values, axis):
        return
    if axis is None:
        arr.flat[indices] = values
        return
    if np.ndim(indices) != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = _grid(arr.shape)
    key[normalize_axis_index(axis, arr.ndim)] = indices
    arr[tuple(key)] = values


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Write `val`, repeated as needed, on the main diagonal."""
    if _writes_to(a, np.fill_diagonal, val, wrap):
        return
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal takes a matrix or equally long axes, not {a.shape}")
    if a.ndim == 2 and not wrap and not np.ndim(val):
        if a._cell.node.inputs:
            a[eye(a.shape[0], a.shape[1], dtype=bool)] = val  # a `where`, which fuses
        else:
            a[(arange(min(a.shape)),) * 2] = val
    else:
        end = a.shape[1] ** 2 if a.ndim == 2 and not wrap else None
        a.flat[: end : sum(c_strides(a.shape))] = val


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kwargs: Any) -> Array:
    """Return, for each element, the last function or number whose condition holds.

    One more function than conditions gives the default. Each is called on its own elements.
    """
    x = as_array(x)
    chosen = wrap(full_like(x._node, 0))
    for mask, piece in zip(masks_of_pieces(x, condlist, len(funclist)), funclist):
        if not callable(piece):
            chosen[mask] = piece
        elif (own := x[mask]).size:
            chosen[mask] = piece(own, *args, **kwargs)
    return chosen


def masks_of_pieces(x: Array, condlist: Any, count: int) -> list[Array]:
    is_many = isinstance(condlist, list | tuple) or np.ndim(condlist)
    is_one = not is_many or (x.ndim and not np.ndim(condlist[0]))
    conditions = [condlist] if is_one else list(condlist)
    if count - len(conditions) not in (0, 1):
        raise ValueError(f"{len(conditions)} conditions need that many functions, or one more")
    masks = [wrap(as_node(condition, BOOL)) for condition in conditions]
    return [*masks, ~functools.reduce(operator.or_, masks, as_array(False))]

"""Joining axes and arrays into one, and taking them apart again."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.exceptions import AxisError
from numpy.lib.array_utils import normalize_axis_index

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.ir.dtypes import Shape
from lazyarr.ops.assembly import concat
from lazyarr.ops.movement import along, reshape

KeepAxes = int | Sequence[int] | None


def join_dims(x: Any, /, start_axis: int = 0, n_axes: int | None = None) -> Array:
    """Reshape `x` so that `n_axes` axes from `start_axis` are one.

    By default all the remaining axes are joined. Joining none inserts an axis of length one.
    """
    x = operands.as_array(x)
    start = operator.index(start_axis) + (max(x.ndim, 1) if start_axis < 0 else 0)
    if not 0 <= start <= x.ndim:
        raise AxisError(start_axis, x.ndim, "start_axis")
    end = x.ndim if n_axes is None else start + operator.index(n_axes)
    if not start <= end <= x.ndim:
        raise ValueError(
            f"cannot join {n_axes} axes from axis {start} of shape {x.shape}: n_axes must be "
            f"from 0 to {x.ndim - start}"
        )
    return moving.reshaped(x, (*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:]))


def split_dims(x: Any, /, shape: int | Sequence[int], axis: int = 0) -> Array:
    """Return a view of `x` with `axis` split into `shape`, in which one length may be -1."""
    x, shape = operands.as_array(x), operands.as_integers(shape)
    axis = normalize_axis_index(axis, x.ndim)
    length, known = x.shape[axis], math.prod(n for n in shape if n != -1)
    lengths = tuple(length // known if n == -1 and known else n for n in shape)
    if shape.count(-1) > 1 or math.prod(lengths) != length or min(lengths, default=0) < 0:
        raise ValueError(
            f"cannot split axis {axis} into {shape}: the sizes must multiply to {length}"
        )
    return moving.reshaped(x, (*x.shape[:axis], *lengths, *x.shape[axis + 1 :]))


def _kept(keep_axes: KeepAxes) -> tuple[int, int]:
    """Return how many leading and trailing axes `keep_axes` names."""
    if keep_axes is None:
        return 0, 0
    axes = operands.as_integers(keep_axes)
    leading = sum(axis >= 0 for axis in axes)
    trailing = len(axes) - leading
    if not axes or axes != (*range(leading), *range(-trailing, 0)):
        raise ValueError(
            "keep_axes must be None, or leading axes from 0 and then trailing axes up to -1, "
            f"such as (0, 1, -1), not {keep_axes}"
        )
    return leading, trailing


def pack(*arrays: Any, keep_axes: KeepAxes = None) -> tuple[Array, list[Shape]]:
    """Flatten each array but for `keep_axes`, and concatenate them along the flattened axis.

    Returns the packed array, and the shape that each array's flattened axes had, for `unpack`.
    """
    if not arrays:
        raise ValueError("pack needs at least one array")
    leading, trailing = _kept(keep_axes)
    pieces, shapes, kept = [], [], None
    for index, x in enumerate(operands.promoted(*arrays)):
        end = x.ndim - trailing
        if end < leading:
            raise ValueError(f"array {index} has shape {x.shape}: too few axes for {keep_axes=}")
        before, shape, after = x.shape[:leading], x.shape[leading:end], x.shape[end:]
        kept = kept or before + after
        if before + after != kept:
            raise ValueError(
                f"the kept axes must be alike, but are {kept} in array 0 and {before + after} "
                f"in array {index}"
            )
        pieces.append(reshape(x, (*before, math.prod(shape), *after)))
        shapes.append(shape)
    return wrap(operands.snapshot(concat(pieces, leading))), shapes


def unpack(packed: Any, shapes: Iterable[Any], keep_axes: KeepAxes = None) -> list[Array]:
    """Undo `pack`: return views of `packed`, with its packed axis cut and split into `shapes`."""
    packed, shapes = operands.as_array(packed), list(map(operands.as_shape, shapes))
    leading, trailing = _kept(keep_axes)
    if packed.ndim != leading + 1 + trailing:
        raise ValueError(
            f"with {keep_axes=}, a packed array has {leading + 1 + trailing} axes, not "
            f"{packed.ndim}: pass the keep_axes that it was packed with"
        )
    ends = list(itertools.accumulate(map(math.prod, shapes), initial=0))
    if ends[-1] != packed.shape[leading]:
        raise ValueError(
            f"the shapes hold {ends[-1]} elements, but the packed axis has {packed.shape[leading]}"
        )
    regions = (along(packed.shape, leading, range(*span)) for span in itertools.pairwise(ends))
    return [
        split_dims(moving.sliced(packed, region), shape, leading)
        for region, shape in zip(regions, shapes)
    ]
